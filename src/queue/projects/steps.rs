//! A project's tasks: adding and finding them, and the changes that an agent may make.

use serde::Deserialize;

use super::{ProjectFilter, Status};
use crate::{
    base::{Code, Error, Result},
    queue::{Caller, Queue, add, added, change, delete},
    say,
    store::Tx,
    task::{Event, Project, ProjectId, State, Task, TaskId, Wording},
};

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewProjectTask {
    pub title: String,
    #[serde(default)]
    pub description: String,
    pub tool_recommendations: Option<String>,
    pub rule_recommendations: Option<String>,
}

#[derive(Debug, Default)]
pub struct TaskUpdate {
    pub wording: Wording,
    pub status: Option<Status>,
    pub details: Option<String>,
    /// Lets a task that was never started be marked done.
    pub may_skip: bool,
}

impl NewProjectTask {
    pub(super) fn task(self) -> Result<Task> {
        let advice = |text: Option<String>| text.filter(|text| !text.is_empty());
        let (tools, rules) = (advice(self.tool_recommendations), advice(self.rule_recommendations));
        let mut task = Task::default();
        task.reword(Wording { title: Some(self.title), prompt: Some(self.description), tools, rules }).map(|()| task)
    }
}

/// Adds a task at a project's end. In one that was handed over it joins the queue, held if an agent adds it.
pub(in crate::queue) fn append(
    tx: &mut Tx,
    project: &Project,
    mut task: Task,
    after: &[TaskId],
    by: Caller,
) -> Result<Task> {
    project.expect_open()?;
    task.project = Some(project.id);
    let Some((place, job)) = project.handed_over.clone() else { return add::insert(tx, task, after, added()) };
    task.hand_over(place, job)?;
    let event = if by == Caller::Agent { add::mark_proposed(&mut task) } else { added() };
    let open = tx.of_projects(Some(project.id), &ProjectFilter::Open.states(), 0, i64::MAX)?;
    let last = open.iter().rfind(|last| last.state != State::Cancelled).map(|last| last.id);
    add::insert(tx, task, &[after, last.as_slice()].concat(), event)
}

fn task_of(tx: &mut Tx, project: &Project, id: TaskId) -> Result<Task> {
    let task = tx.find(id)?.filter(|task| task.project == Some(project.id));
    task.ok_or_else(|| Error::not_found(Code::NoTask, say!("Task {id} not found", "{id} が見つかりません")))
}

impl Queue {
    pub fn add_steps(&self, id: ProjectId, steps: Vec<NewProjectTask>, by: Caller) -> Result<Vec<Task>> {
        let tasks = steps.into_iter().map(NewProjectTask::task).collect::<Result<Vec<_>>>()?;
        self.store.write(|tx| {
            let project = tx.project(id)?;
            project.expect_open()?;
            tasks.into_iter().map(|task| append(tx, &project, task, &[], by)).collect()
        })
    }

    /// A page of one project's tasks, or of all projects', and how many there are.
    pub fn project_tasks(
        &self,
        id: Option<ProjectId>,
        filter: ProjectFilter,
        offset: i64,
        limit: i64,
    ) -> Result<(Vec<Task>, i64)> {
        let states = filter.states();
        self.store.read(|tx| {
            let total = match id {
                Some(id) => tx.project(id).and_then(|_| tx.tally(None, Some(id)))?.of(&states),
                None => tx.projects(false)?.iter().map(|(_, tally)| tally.of(&states)).sum(),
            };
            Ok((tx.of_projects(id, &states, offset, limit)?, total))
        })
    }

    pub fn project_task(&self, project: ProjectId, id: TaskId) -> Result<Task> {
        self.store.read(|tx| tx.project(project).and_then(|project| task_of(tx, &project, id)))
    }

    /// The first task that is not both done and approved, so that an agent waits at a checkpoint.
    pub fn next_step(&self, id: ProjectId) -> Result<Option<Task>> {
        self.store.read(|tx| {
            tx.project(id)?.expect_open()?;
            let next = tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, 1)?.pop();
            if next.is_none() && tx.tally(None, Some(id))?.total() == 0 {
                return Err(Error::not_found(
                    Code::NoTask,
                    say!("Project has no tasks", "プロジェクトにタスクがありません"),
                ));
            }
            Ok(next)
        })
    }

    /// An agent's change to a task, within the allowed transitions.
    pub fn update_step(&self, project: ProjectId, id: TaskId, update: TaskUpdate) -> Result<Task> {
        self.store.write(|tx| {
            let project = tx.project(project)?;
            project.expect_open()?;
            let before = task_of(tx, &project, id)?;
            before.expect_open_to_agents()?;
            change(tx, before, |task, tx| {
                task.reword(update.wording)?;
                let from = Status::of(task.state);
                match (from, update.status.unwrap_or(from)) {
                    (Status::Done, Status::Done) => {
                        task.details = update.details.unwrap_or(task.details.clone());
                        let approves = project.auto_approve && update.status.is_some();
                        if approves {
                            task.approve(false).map(Some)
                        } else {
                            Ok(Some(Event::new("edited", say!("Edited after it was done", "完了後に編集"))))
                        }
                    }
                    (from, to) if from == to => Ok(Some(Event::new("edited", say!("Edited", "編集")))),
                    (Status::NotStarted, Status::InProgress) => {
                        task.expect_offered().and_then(|()| task.claim(None, false, tx.now))
                    }
                    (Status::Done, Status::InProgress) => task.reset().and_then(|_| task.claim(None, false, tx.now)),
                    (Status::InProgress, Status::NotStarted) => task.reset().map(Some),
                    (from, Status::Done) if from == Status::InProgress || update.may_skip => {
                        task.finish(None, update.details.as_deref(), !project.auto_approve)
                    }
                    (from, to) => Err(Error::conflict(
                        Code::BadTransition,
                        say!(
                            "Invalid status transition from '{from}' to '{to}'. The allowed step is 'in progress'",
                            "'{from}' から '{to}' には変更できません。可能なのは 'in progress' です"
                        ),
                    )),
                }
            })
        })
    }

    pub fn delete_step(&self, project: ProjectId, id: TaskId) -> Result<()> {
        self.store.write(|tx| {
            let project = tx.project(project)?;
            project.expect_open()?;
            let task = task_of(tx, &project, id)?;
            self.expect_agent_may_delete(&task)?;
            delete(tx, &task)
        })
    }

    /// An agent's approval, which counts only where the project approves by rule.
    pub fn approve_step(&self, project: ProjectId, id: TaskId) -> Result<Task> {
        self.store.write(|tx| {
            let project = tx.project(project)?;
            let task = task_of(tx, &project, id)?;
            match task.state {
                State::Done if project.auto_approve => Ok(task),
                State::Done => {
                    Err(Error::conflict(Code::Approved, say!("Task is already approved", "タスクは承認済みです")))
                }
                State::Approval if project.auto_approve && task.job.is_none() => {
                    change(tx, task, |task, _| task.approve(false).map(Some))
                }
                State::Approval => Err(self.persons_to_do(&format!("approve {} {id}", project.id))),
                _ => Err(Error::conflict(Code::NotDone, say!("Task not done yet", "タスクはまだ完了していません"))),
            }
        })
    }
}
