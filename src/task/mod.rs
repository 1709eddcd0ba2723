//! The task model and its state machine. Pure: time comes in as an argument.
//!
//! A change is a method on [`Task`] that returns the [`Event`] to record, or a refusal. `verb` says which of a
//! person's actions a task allows, and `decide` carries them out. What a worker does is in `claim`, and a queue task's
//! steps are in `lifecycle`.
//!
//! These types are what the store holds, so a change to a field needs a migration: see `store::migrate`.

mod approval;
pub mod brief;
mod claim;
mod decide;
mod edit;
mod event;
pub mod evidence;
mod id;
mod job;
mod lease;
mod lifecycle;
mod model;
mod place;
mod progress;
mod project;
#[cfg(test)]
mod properties;
mod reason;
pub mod reply;
mod status;
pub mod tamper;
mod verb;

pub use self::{
    approval::Policy,
    edit::Wording,
    event::Event,
    id::{ProjectId, TaskId},
    job::{Candidate, Destination, Job, Round, RoundKind, Suite},
    lifecycle::Outcome,
    model::{Assignment, Audience, Claim, Priority, Task, TaskKind},
    place::Place,
    progress::{Attempts, Commits, Conversation, GitAction, Landing, Lease, MAX_FIXES, Progress, Spent, Step, Work},
    project::{Project, Tally},
    reason::{ApprovalReason, CancelReason, Explanation, FailureReason, HoldReason, Problem},
    status::{State, Status},
    verb::Verb,
};
