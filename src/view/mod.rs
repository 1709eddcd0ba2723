//! What the doors show: typed outputs, read from one consistent view of the store.

mod contract;
pub mod json;
mod listing;
mod patrols;
mod projects;
mod status;
mod task;

pub use self::{
    contract::{ContractStatus, ProjectFilter},
    listing::{Detail, Filter, Listing, detail, diff, list, list_all, lists, log, notices},
    patrols::{PatrolView, patrols},
    projects::{
        ProjectView, awaiting_finalization, fingerprint_of, project, project_fingerprint, project_tasks, projects,
    },
    status::{QueueStatus, needs_you, proposals, status, week},
    task::{TaskView, task},
};
