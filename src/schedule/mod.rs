//! The scheduler. Pure: a [`Snapshot`] goes in, and what starts, and why each other task waits, come out.

mod conditions;
mod explain;
pub mod models;
mod next;
#[cfg(test)]
mod properties;
mod snapshot;
pub mod trouble;
mod wait;

pub use self::{
    conditions::Demand,
    explain::Processes,
    next::{Ask, Choice, Exclusions, Line, When},
    snapshot::{Circumstances, Peer, Prerequisite, Rules, Snapshot, Stage},
    wait::{Bill, Stall, Wait},
};
