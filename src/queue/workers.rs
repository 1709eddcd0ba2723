//! Parallel workers. Their requests pass one batcher, where all that arrive together share one commit and one sync.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{Queue, add::insert, added, change, obstacles::prerequisite_wait, projects};
use crate::{
    base::{Code, Error, Result, panics, typed},
    say,
    store::{Lane, Tx},
    task::{Place, Priority, ProjectId, State, Tally, Task, TaskId, Wording},
};

const MAX_BATCH: usize = 256;
const FEW: usize = 4;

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

type Ticket = (Scope, WorkerRequest, oneshot::Sender<Result<Option<Task>>>);
/// Each request's own result, unless their commit failed.
type Results = Result<Vec<Result<Option<Task>>>>;

#[derive(Clone)]
pub struct WriteBatcher(mpsc::UnboundedSender<Ticket>);

impl WriteBatcher {
    pub fn open(queue: Arc<Queue>) -> Self {
        let (batcher, mut tickets) = mpsc::unbounded_channel::<Ticket>();
        tokio::spawn(async move {
            while let Some(first) = tickets.recv().await {
                // Lets the other requests that have arrived join in.
                tokio::task::yield_now().await;
                let others = std::iter::from_fn(|| tickets.try_recv().ok()).take(MAX_BATCH);
                let mut batch: Vec<_> = std::iter::once(first).chain(others).collect();
                // A task must not be given to a caller that has hung up.
                batch.retain(|(_, request, reply)| {
                    !(matches!(request, WorkerRequest::Take { .. }) && reply.is_closed())
                });
                // A panic is this batch's error, and the batcher stays open.
                if let Some(results) =
                    panics::catch(|| queue.serve_at_once(&batch)).unwrap_or_else(|bug| Some(Err(bug)))
                {
                    answer(batch, results);
                } else {
                    let queue = queue.clone();
                    let _ = tokio::task::spawn_blocking(move || {
                        let results = panics::catch(|| queue.serve(&batch)).flatten();
                        answer(batch, results);
                    })
                    .await;
                }
            }
        });
        Self(batcher)
    }

    /// Answers once the request's change, if any, is on disk.
    pub async fn submit(&self, scope: Scope, request: WorkerRequest) -> Result<Option<Task>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send((scope, request, reply));
        answer.await.unwrap_or_else(|_| {
            Err(Error::trouble(Code::Stopping, say!("offpeak is stopping.", "offpeak は停止中です。")))
        })
    }
}

fn carry_out_all(tx: &mut Tx, batch: &[Ticket]) -> Results {
    batch.iter().map(|(scope, request, _)| tx.step(|tx| scope.carry_out(tx, request))).collect()
}

fn answer(batch: Vec<Ticket>, results: Results) {
    let results = results.unwrap_or_else(|error| vec![Err(error); batch.len()]);
    for ((_, _, reply), result) in batch.into_iter().zip(results) {
        let _ = reply.send(result);
    }
}

impl Queue {
    /// A project's tasks have no folder of their own, so `project` decides alone.
    pub fn scope(&self, project: Option<ProjectId>, dir: Option<&str>) -> Result<Scope> {
        let dir =
            dir.filter(|dir| !dir.trim().is_empty() && project.is_none()).map(|dir| typed::path(dir, &self.home.user));
        if dir.as_ref().is_some_and(|dir| !dir.is_absolute()) {
            return Err(Error::invalid(
                Code::NoFolder,
                say!("dir must be a full path", "dir は絶対パスで指定してください"),
            ));
        }
        Ok(Scope { project, place: dir.map(|dir| self.workers_place(&dir)) })
    }

    fn serve(&self, batch: &[Ticket]) -> Results {
        let work = |tx: &mut Tx| carry_out_all(tx, batch);
        let only_reads = batch.iter().all(|(_, request, _)| matches!(request, WorkerRequest::Next));
        if only_reads { self.store.read(work) } else { self.store.write(work) }
    }

    /// Waking another thread costs more than a few requests do. `None` if there are many, or they would have to wait.
    fn serve_at_once(&self, batch: &[Ticket]) -> Option<Results> {
        // Reads go this way too, since only the writer's cache outlasts a commit.
        (batch.len() <= FEW).then(|| self.store.try_write(|tx| carry_out_all(tx, batch)))?
    }

    pub fn worker_tally(&self, scope: &Scope) -> Result<Tally> {
        self.store.read(|tx| scope.expect_project(tx).and_then(|()| tx.lane_tally(&scope.lane())))
    }

    /// In order of id, from just past `after`.
    pub fn worker_tasks(
        &self,
        scope: &Scope,
        states: &[State],
        after: TaskId,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<Task>> {
        self.store.read(|tx| {
            scope.expect_project(tx).and_then(|()| tx.by_id(Some(&scope.lane()), states, after, offset, limit))
        })
    }

    /// Takes the next task of a project, for a caller that is not at the batcher.
    pub fn take_from(&self, project: ProjectId, agent: &str) -> Result<Option<Task>> {
        let scope = Scope { project: Some(project), place: None };
        // An MCP client sends no heartbeats, so its claim must not lapse.
        self.store.write(|tx| {
            scope.next(tx)?.map(|task| change(tx, task, |task, tx| task.claim(Some(agent), false, tx.now))).transpose()
        })
    }
}

impl Scope {
    fn lane(&self) -> Lane {
        Lane::workers(self.project, self.place.as_ref())
    }

    fn expect_project(&self, tx: &mut Tx) -> Result<()> {
        self.project.map_or(Ok(()), |project| tx.project(project).map(drop))
    }

    fn next(&self, tx: &mut Tx) -> Result<Option<Task>> {
        if self.is_at_checkpoint(tx)? { Ok(None) } else { Ok(tx.pending(&self.lane(), 1)?.pop()) }
    }

    /// Nothing more of a project is offered while one of its tasks waits for the person's approval.
    fn is_at_checkpoint(&self, tx: &mut Tx) -> Result<bool> {
        let Some(project) = self.project else { return Ok(false) };
        Ok(!tx.project(project)?.auto_approve && tx.lane_tally(&self.lane())?.of(&[State::Approval]) > 0)
    }

    fn task(&self, tx: &mut Tx, id: TaskId) -> Result<Task> {
        let task = tx.find(id)?.filter(|task| Lane::of(task) == self.lane() && LISTED.contains(&task.state));
        task.ok_or_else(|| Error::not_found(Code::NoTask, say!("not found", "見つかりません")))
    }

    fn carry_out(&self, tx: &mut Tx, request: &WorkerRequest) -> Result<Option<Task>> {
        let task = match request {
            WorkerRequest::Next => return self.next(tx),
            WorkerRequest::Add { title, description, priority, after } => {
                let mut task = Task { priority: *priority, place: self.place.clone(), ..Task::default() };
                task.reword(Wording {
                    title: Some(title.clone()),
                    prompt: Some(description.clone()),
                    ..Wording::default()
                })?;
                return match self.project {
                    Some(project) => tx
                        .project(project)
                        .and_then(|project| projects::append(tx, &project, task, after, super::Caller::Agent)),
                    None => insert(tx, task, after, added()),
                }
                .map(Some);
            }
            WorkerRequest::Take { .. } => self.next(tx)?,
            WorkerRequest::Claim { id, .. }
            | WorkerRequest::Heartbeat { id, .. }
            | WorkerRequest::Done { id, .. }
            | WorkerRequest::Reset { id } => Some(self.task(tx, *id)?),
        };
        let decide = |task: &mut Task, tx: &mut Tx| match request {
            WorkerRequest::Claim { agent, .. } => {
                match (task.state == State::Queued).then(|| prerequisite_wait(tx, task)).transpose()?.flatten() {
                    Some(wait) => Err(Error::conflict(Code::Blocked, wait.text)),
                    None => task.claim(Some(agent), false, tx.now),
                }
            }
            WorkerRequest::Take { agent } => task.claim(Some(agent), true, tx.now),
            WorkerRequest::Heartbeat { agent, .. } => task.heartbeat(agent, tx.now).map(|()| None),
            WorkerRequest::Done { agent, details, .. } => {
                let needs_approval = task
                    .project
                    .map(|project| tx.project(project))
                    .transpose()?
                    .is_some_and(|project| !project.auto_approve);
                task.finish(agent.as_deref(), details.as_deref(), needs_approval)
            }
            _ => task.expect_open_to_agents().and_then(|()| task.reset().map(Some)),
        };
        task.map(|task| change(tx, task, decide)).transpose()
    }
}
