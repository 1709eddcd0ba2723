//! Parallel workers.

mod batcher;
mod requests;

pub use self::{
    batcher::WriteBatcher,
    requests::{LISTED, Scope, WorkerRequest, lapse_claims, list, scope, take_from, tally},
};
