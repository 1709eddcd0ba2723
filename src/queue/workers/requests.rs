//! The tasks that workers see, and what they may ask for.

use jiff::tz::TimeZone;

use crate::{
    auth::{Caller, Deed},
    base::{Code, Error, Result, typed},
    context::{self, Context},
    queue::{changes, places, projects},
    say,
    store::{Among, Lane, Tx},
    task::{Audience, Event, Place, Priority, ProjectId, State, Tally, Task, TaskId, Wording},
};

pub fn lapse_claims(context: &Context) -> Result<()> {
    let patience = context.settings().workers.lease_seconds;
    let among = Among { audience: Some(Audience::Workers), ..Among::default() };
    let silent = context.store.read(|tx| {
        let mut held = tx.in_line(State::Running, &among, 0, i64::MAX)?;
        held.retain_mut(|task| task.lapse(tx.now, patience).is_some());
        Ok(held)
    })?;
    for task in silent {
        changes::write(context, task.id, |task, tx| Ok(task.lapse(tx.now, patience)))?;
    }
    Ok(())
}

/// The states that workers see.
pub const LISTED: [State; 5] = [State::Queued, State::Running, State::Question, State::Approval, State::Done];

/// The worker tasks of one project, or of none, in one repository, or in none.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    project: Option<ProjectId>,
    place: Option<Place>,
}

#[derive(Debug)]
pub enum WorkerRequest {
    Next,
    Add { title: String, description: String, priority: Priority, after: Vec<TaskId> },
    Claim { id: TaskId, agent: String },
    Take { agent: String },
    Heartbeat { id: TaskId, agent: String },
    Done { id: TaskId, agent: Option<String>, details: Option<String> },
    Reset { id: TaskId },
}

/// A project's tasks have no folder of their own, so `project` decides alone.
pub fn scope(context: &Context, project: Option<ProjectId>, dir: Option<&str>) -> Result<Scope> {
    let dir =
        dir.filter(|dir| !dir.trim().is_empty() && project.is_none()).map(|dir| typed::path(dir, &context.home.user));
    if dir.as_ref().is_some_and(|dir| !dir.is_absolute()) {
        return Err(Error::invalid(
            Code::NoFolder,
            say!("dir must be a full path", "dir は絶対パスで指定してください"),
        ));
    }
    Ok(Scope { project, place: dir.map(|dir| places::for_workers(context, &dir)) })
}

pub fn tally(context: &Context, scope: &Scope) -> Result<Tally> {
    context.store.read(|tx| scope.expect_project(tx).and_then(|()| tx.lane_tally(&scope.lane())))
}

/// In order of id, from just past `after`.
pub fn list(
    context: &Context,
    scope: &Scope,
    states: &[State],
    after: TaskId,
    offset: i64,
    limit: i64,
) -> Result<Vec<Task>> {
    context
        .store
        .read(|tx| scope.expect_project(tx).and_then(|()| tx.by_id(Some(&scope.lane()), states, after, offset, limit)))
}

/// Takes the next task of a project, for a caller that is not at the batcher.
pub fn take_from(context: &Context, project: ProjectId, agent: &str) -> Result<Option<Task>> {
    let scope = Scope { project: Some(project), place: None };
    // An MCP client sends no heartbeats, so its claim must not lapse.
    context.store.write(|tx| {
        scope
            .next(tx)?
            .map(|task| changes::change(tx, task, |task, tx| task.claim(Some(agent), false, tx.now)))
            .transpose()
    })
}

impl Scope {
    fn lane(&self) -> Lane {
        Lane::workers(self.project, self.place.as_ref())
    }

    fn expect_project(&self, tx: &mut Tx) -> Result<()> {
        if let Some(project) = self.project {
            tx.project(project)?;
        }
        Ok(())
    }

    fn next(&self, tx: &mut Tx) -> Result<Option<Task>> {
        if self.is_at_checkpoint(tx)? { Ok(None) } else { Ok(tx.pending(&self.lane(), 1)?.pop()) }
    }

    /// Nothing more of a project is offered while one of its tasks waits for the person's approval.
    fn is_at_checkpoint(&self, tx: &mut Tx) -> Result<bool> {
        let Some(project) = self.project else { return Ok(false) };
        Ok(!tx.project(project)?.auto_approve && tx.lane_tally(&self.lane())?.of(&[State::Approval]) > 0)
    }

    /// Changes a task that this scope lists.
    fn change(
        &self,
        tx: &mut Tx,
        id: TaskId,
        decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>,
    ) -> Result<Task> {
        match tx.find(id)? {
            Some(task) if Lane::of(&task) == self.lane() && LISTED.contains(&task.state()) => {
                changes::change(tx, task, decide)
            }
            _ => Err(Error::not_found(Code::NoTask, say!("not found", "見つかりません"))),
        }
    }

    pub(super) fn carry_out(&self, tx: &mut Tx, request: &WorkerRequest) -> Result<Option<Task>> {
        let task = match request {
            WorkerRequest::Next => return self.next(tx),
            WorkerRequest::Add { title, description, priority, after } => {
                let mut task = Task { priority: *priority, ..Task::for_workers(self.place.clone()) };
                task.reword(Wording {
                    title: Some(title.clone()),
                    prompt: Some(description.clone()),
                    ..Wording::default()
                })?;
                self.add(tx, task, after)?
            }
            WorkerRequest::Take { agent } => {
                let Some(task) = self.next(tx)? else { return Ok(None) };
                changes::change(tx, task, |task, tx| task.claim(Some(agent), true, tx.now))?
            }
            WorkerRequest::Claim { id, agent } => self.change(tx, *id, |task, tx| {
                if task.state() == State::Queued
                    && let Some(wait) = context::prerequisites(tx, task)?.prerequisite_wait(task.id)
                {
                    return Err(Error::conflict(Code::Blocked, wait.explain(tx.now, &TimeZone::UTC).text));
                }
                task.claim(Some(agent), false, tx.now)
            })?,
            WorkerRequest::Heartbeat { id, agent } => {
                self.change(tx, *id, |task, tx| task.heartbeat(agent, tx.now).map(|()| None))?
            }
            WorkerRequest::Done { id, agent, details } => self.change(tx, *id, |task, tx| {
                let needs_approval = match task.project {
                    Some(project) => !Caller::Agent.may(Deed::PassCheckpoint(&tx.project(project)?)),
                    None => false,
                };
                task.finish(agent.as_deref(), details.as_deref(), needs_approval)
            })?,
            WorkerRequest::Reset { id } => self.change(tx, *id, |task, _| {
                Caller::Agent.expect_may_change(task)?;
                task.reset().map(Some)
            })?,
        };
        Ok(Some(task))
    }

    fn add(&self, tx: &mut Tx, task: Task, after: &[TaskId]) -> Result<Task> {
        let Some(project) = self.project else { return changes::insert(tx, task, after, changes::added()) };
        let project = tx.project(project)?;
        projects::append(tx, &project, task, after, Caller::Agent)
    }
}
