//! Projects, with their tasks counted.

use super::ProjectFilter;
use crate::{
    base::{Result, digest},
    context::{Context, records::Finalizing},
    task::{Project, ProjectId, Tally, Task},
};

#[derive(Debug, Clone)]
pub struct ProjectView {
    pub project: Project,
    pub tally: Tally,
}

pub fn projects(context: &Context, filter: ProjectFilter, deleted: bool) -> Result<Vec<ProjectView>> {
    let projects = context.store.read(|tx| tx.projects(deleted))?.into_iter();
    Ok(projects
        .filter(|(project, tally)| filter.admits(project, *tally))
        .map(|(project, tally)| ProjectView { project, tally })
        .collect())
}

pub fn project(context: &Context, id: ProjectId) -> Result<ProjectView> {
    context.store.read(|tx| Ok(ProjectView { project: tx.project(id)?, tally: tx.tally(None, Some(id))? }))
}

/// The projects that an agent has asked the person to finalize.
pub fn awaiting_finalization(context: &Context) -> Result<Vec<ProjectView>> {
    let ids = context.store.read(|tx| tx.each::<Finalizing>())?;
    ids.iter().map(|(id, _)| project(context, id.parse()?)).collect()
}

/// Identifies the words of all of a project's open tasks.
pub fn project_fingerprint(context: &Context, id: ProjectId) -> Result<String> {
    context
        .store
        .read(|tx| Ok(fingerprint_of(&tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)?)))
}

pub fn fingerprint_of(tasks: &[Task]) -> String {
    digest(tasks.iter().map(Task::fingerprint))[..16].to_owned()
}

/// A page of one project's tasks, or of all projects', and how many there are.
pub fn project_tasks(
    context: &Context,
    id: Option<ProjectId>,
    filter: ProjectFilter,
    offset: i64,
    limit: i64,
) -> Result<(Vec<Task>, i64)> {
    let states = filter.states();
    context.store.read(|tx| {
        let total = match id {
            Some(id) => tx.project(id).and_then(|_| tx.tally(None, Some(id)))?.of(&states),
            None => tx.projects(false)?.iter().map(|(_, tally)| tally.of(&states)).sum(),
        };
        Ok((tx.of_projects(id, &states, offset, limit)?, total))
    })
}
