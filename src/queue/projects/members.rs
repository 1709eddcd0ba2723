//! A project's tasks: adding and finding them, and the changes that an agent may make.

use serde::Deserialize;

use super::checkpoint;
use crate::{
    auth::{Caller, Deed},
    base::{Code, Error, Result},
    context::Context,
    queue::changes::{self, change},
    say,
    store::Tx,
    task::{Event, Project, ProjectId, State, Task, TaskId, Wording},
    view::{ContractStatus, ProjectFilter},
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
    pub status: Option<ContractStatus>,
    pub details: Option<String>,
    /// Lets a task that was never started be marked done.
    pub may_skip: bool,
}

impl NewProjectTask {
    pub fn task(self) -> Result<Task> {
        let advice = |text: Option<String>| text.filter(|text| !text.is_empty());
        let (tools, rules) = (advice(self.tool_recommendations), advice(self.rule_recommendations));
        let mut task = Task::default();
        task.reword(Wording { title: Some(self.title), prompt: Some(self.description), tools, rules }).map(|()| task)
    }
}

/// Adds a task at a project's end. In one that was handed over it joins the queue, held if an agent adds it.
pub fn append(tx: &mut Tx, project: &Project, mut task: Task, after: &[TaskId], by: Caller) -> Result<Task> {
    project.expect_open()?;
    task.project = Some(project.id);
    let Some(job) = project.handed_over.clone() else { return changes::insert(tx, task, after, changes::added()) };
    task.hand_over(job)?;
    let event = if by.may(Deed::Queue) { changes::added() } else { task.mark_proposed() };
    let open = tx.of_projects(Some(project.id), &ProjectFilter::Open.states(), 0, i64::MAX)?;
    let last = open.iter().rfind(|last| last.state() != State::Cancelled).map(|last| last.id);
    changes::insert(tx, task, &[after, last.as_slice()].concat(), event)
}

fn task_of(tx: &mut Tx, project: &Project, id: TaskId) -> Result<Task> {
    let task = tx.find(id)?.filter(|task| task.project == Some(project.id));
    task.ok_or_else(|| Error::not_found(Code::NoTask, say!("Task {id} not found", "{id} が見つかりません")))
}

pub fn add_tasks(context: &Context, id: ProjectId, steps: Vec<NewProjectTask>, by: Caller) -> Result<Vec<Task>> {
    let tasks = steps.into_iter().map(NewProjectTask::task).collect::<Result<Vec<_>>>()?;
    context.store.write(|tx| {
        let project = tx.project(id)?;
        project.expect_open()?;
        tasks.into_iter().map(|task| append(tx, &project, task, &[], by)).collect()
    })
}

pub fn project_task(context: &Context, project: ProjectId, id: TaskId) -> Result<Task> {
    context.store.read(|tx| tx.project(project).and_then(|project| task_of(tx, &project, id)))
}

/// The first task that is not both done and approved, so that an agent waits at a checkpoint.
pub fn next_task(context: &Context, id: ProjectId) -> Result<Option<Task>> {
    context.store.read(|tx| {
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
pub fn update_task(context: &Context, project: ProjectId, id: TaskId, update: TaskUpdate) -> Result<Task> {
    context.store.write(|tx| {
        let project = tx.project(project)?;
        project.expect_open()?;
        let before = task_of(tx, &project, id)?;
        Caller::Agent.expect_may_change(&before)?;
        change(tx, before, |task, tx| {
            task.reword(update.wording)?;
            let from = ContractStatus::of(task.state());
            match (from, update.status.unwrap_or(from)) {
                (ContractStatus::Done, ContractStatus::Done) => {
                    task.details = update.details.unwrap_or(task.details.clone());
                    let approves = project.auto_approve && update.status.is_some();
                    if approves {
                        task.approve(false).map(Some)
                    } else {
                        Ok(Some(Event::new("edited", say!("Edited after it was done", "完了後に編集"))))
                    }
                }
                (from, to) if from == to => Ok(Some(Event::new("edited", say!("Edited", "編集")))),
                (ContractStatus::NotStarted, ContractStatus::InProgress) => {
                    task.expect_offered().and_then(|()| task.claim(None, false, tx.now))
                }
                (ContractStatus::Done, ContractStatus::InProgress) => {
                    task.reset().and_then(|_| task.claim(None, false, tx.now))
                }
                (ContractStatus::InProgress, ContractStatus::NotStarted) => task.reset().map(Some),
                (from, ContractStatus::Done) if from == ContractStatus::InProgress || update.may_skip => {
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

pub fn delete_task(context: &Context, project: ProjectId, id: TaskId) -> Result<()> {
    context.store.write(|tx| {
        let project = tx.project(project)?;
        project.expect_open()?;
        let task = task_of(tx, &project, id)?;
        checkpoint::expect_agent_may_delete(context, &task)?;
        changes::delete(tx, &task)
    })
}

/// An agent's approval, which counts only where the project approves by rule.
pub fn approve_task(context: &Context, project: ProjectId, id: TaskId) -> Result<Task> {
    context.store.write(|tx| {
        let project = tx.project(project)?;
        let task = task_of(tx, &project, id)?;
        match task.state() {
            State::Done if project.auto_approve => Ok(task),
            State::Done => {
                Err(Error::conflict(Code::Approved, say!("Task is already approved", "タスクは承認済みです")))
            }
            State::Approval
                if Caller::Agent.may(Deed::PassCheckpoint(&project)) && Caller::Agent.may(Deed::Change(&task)) =>
            {
                change(tx, task, |task, _| task.approve(false).map(Some))
            }
            State::Approval => Err(checkpoint::persons_to_do(context, &format!("approve {} {id}", project.id))),
            _ => Err(Error::conflict(Code::NotDone, say!("Task not done yet", "タスクはまだ完了していません"))),
        }
    })
}
