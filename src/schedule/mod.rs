//! Pure rules for what may run, with the time passed in.

pub mod models;
pub mod trouble;
