//! A project, as JSON.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{task::ProjectId, view::ProjectView};

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Project")]
pub struct ProjectJson {
    id: ProjectId,
    prompt: String,
    plan: String,
    auto_approve: bool,
    finalized: bool,
    deleted: bool,
    /// Where its tasks run, once it has been handed to the queue.
    dir: Option<PathBuf>,
    /// How many tasks it has, how many of them are finished, and how many of those are approved.
    total: i64,
    done: i64,
    approved: i64,
}

impl ProjectView {
    pub fn json(&self) -> ProjectJson {
        let Self { project, tally } = self;
        ProjectJson {
            id: project.id,
            prompt: project.prompt.clone(),
            plan: project.plan.clone(),
            auto_approve: project.auto_approve,
            finalized: project.finalized,
            deleted: project.deleted,
            dir: project.handed_over.as_ref().map(|job| job.place.dir()),
            total: tally.total(),
            done: tally.finished(),
            approved: tally.approved(),
        }
    }
}
