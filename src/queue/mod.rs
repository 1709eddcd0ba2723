//! The services: everything that a door or the runner can ask to have changed. Each is a module of functions over the
//! shared [`Context`], which load, let the pure rules decide, and store.

pub mod changes;
pub mod configure;
pub mod doctor;
pub mod folders;
pub mod landing;
pub mod machines;
pub mod maintenance;
pub mod notices;
pub mod patrols;
pub mod pause;
mod places;
pub mod plans;
pub mod projects;
pub mod runs;
pub mod sandbox;
pub mod tasks;
pub mod troubles;
pub mod turns;
pub mod usage;
pub mod workers;
