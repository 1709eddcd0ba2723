//! Creating a project, and what a person can do to one.

use serde::Deserialize;

use super::{NewProjectTask, checkpoint, hand_over, members, trash};
use crate::{
    auth::Caller,
    base::{Code, Error, Result, Text, limits, typed},
    context::Context,
    say,
    task::{Project, ProjectId, Task},
};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct NewProject {
    pub prompt: String,
    pub plan: Option<String>,
    #[serde(default)]
    pub tasks: Vec<NewProjectTask>,
    pub auto_approve: Option<bool>,
}

/// What a person can do to a project.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ProjectAction {
    AddTask(NewProjectTask),
    SetApproval {
        auto_approve: bool,
    },
    Finalize,
    /// Gives its open tasks to the queue, to run in order.
    HandOver {
        dir: String,
        check: Option<String>,
        fingerprint: Option<String>,
    },
    Delete,
    Restore,
}

pub fn create(context: &Context, new: NewProject) -> Result<(Project, Vec<Task>)> {
    let plan = new.plan.filter(|plan| !plan.is_empty()).unwrap_or(new.prompt.clone());
    limits::within(new.prompt.len().max(plan.len()), limits::PROMPT_BYTES, || say!("The text", "本文"))?;
    if new.prompt.trim().is_empty() {
        return Err(Error::invalid(Code::EmptyPrompt, say!("The prompt is empty.", "依頼内容が空です。")));
    }
    let tasks = new.tasks.into_iter().map(NewProjectTask::task).collect::<Result<Vec<_>>>()?;
    context.store.write(|tx| {
        let (id, auto_approve) = (tx.next_project_id()?, new.auto_approve.unwrap_or(true));
        let project = Project { id, prompt: new.prompt, plan, auto_approve, created_at: tx.now, ..Project::default() };
        tx.save_project(&project)?;
        let tasks = tasks
            .into_iter()
            .map(|task| members::append(tx, &project, task, &[], Caller::Person))
            .collect::<Result<_>>()?;
        Ok((project, tasks))
    })
}

pub fn act(context: &Context, id: ProjectId, action: ProjectAction) -> Result<Text> {
    match action {
        ProjectAction::AddTask(step) => members::add_tasks(context, id, vec![step], Caller::Person)
            .map(|_| say!("Added to {id}", "{id} に追加しました")),
        ProjectAction::Finalize => {
            checkpoint::finalize(context, id, Caller::Person).map(|()| say!("Finalized {id}", "{id} を確定しました"))
        }
        ProjectAction::Delete => trash::delete_project(context, id, Caller::Person)
            .map(|()| say!("Deleted {id}; it can be restored", "{id} を削除しました（復元できます）")),
        ProjectAction::SetApproval { auto_approve } => {
            checkpoint::set_approval(context, id, auto_approve).map(|()| say!("Saved", "保存しました"))
        }
        ProjectAction::Restore => trash::restore_project(context, id),
        ProjectAction::HandOver { dir, check, fingerprint } => {
            hand_over::hand_over_project(context, id, &dir, typed::filled(check.as_deref()), fingerprint.as_deref())
        }
    }
}
