//! Projects: creating and listing them, and what a person can do to one.

mod checkpoint;
mod contract;
mod hand_over;
mod steps;
mod trash;

use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use self::{checkpoint::Finalizing, steps::append, trash::Trash};
pub use self::{
    contract::{ProjectFilter, Status},
    steps::{NewProjectTask, TaskUpdate},
};
use super::{Caller, Queue};
use crate::{
    base::{Code, Error, Result, Text, limits, typed},
    say,
    task::{Project, ProjectId, Tally, Task},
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

#[derive(Debug, Clone)]
pub struct ProjectView {
    pub project: Project,
    pub tally: Tally,
}

impl ProjectView {
    pub fn json(&self) -> Value {
        let Self { project, tally } = self;
        json!({
            "id": project.id, "prompt": project.prompt, "plan": project.plan, "auto_approve": project.auto_approve,
            "finalized": project.finalized, "deleted": project.deleted, "dir": project.handed_over.as_ref().map(|(place, _)| place.dir()),
            "total": tally.total(), "done": tally.finished(), "approved": tally.approved(),
        })
    }
}

impl Queue {
    pub fn create_project(&self, new: NewProject) -> Result<(Project, Vec<Task>)> {
        let plan = new.plan.filter(|plan| !plan.is_empty()).unwrap_or(new.prompt.clone());
        limits::within(new.prompt.len().max(plan.len()), limits::PROMPT_BYTES, || say!("The text", "本文"))?;
        if new.prompt.trim().is_empty() {
            return Err(Error::invalid(Code::EmptyPrompt, say!("The prompt is empty.", "依頼内容が空です。")));
        }
        let tasks = new.tasks.into_iter().map(NewProjectTask::task).collect::<Result<Vec<_>>>()?;
        self.store.write(|tx| {
            let (id, auto_approve) = (tx.next_project_id()?, new.auto_approve.unwrap_or(true));
            let project =
                Project { id, prompt: new.prompt, plan, auto_approve, created_at: tx.now, ..Project::default() };
            tx.save_project(&project)?;
            let tasks =
                tasks.into_iter().map(|task| append(tx, &project, task, &[], Caller::Person)).collect::<Result<_>>()?;
            Ok((project, tasks))
        })
    }

    pub fn projects(&self, filter: ProjectFilter, deleted: bool) -> Result<Vec<ProjectView>> {
        let projects = self.store.read(|tx| tx.projects(deleted))?.into_iter();
        Ok(projects
            .filter(|(project, tally)| filter.admits(project, *tally))
            .map(|(project, tally)| ProjectView { project, tally })
            .collect())
    }

    pub fn project(&self, id: ProjectId) -> Result<ProjectView> {
        self.store.read(|tx| Ok(ProjectView { project: tx.project(id)?, tally: tx.tally(None, Some(id))? }))
    }

    pub fn act_on_project(&self, id: ProjectId, action: ProjectAction) -> Result<Text> {
        match action {
            ProjectAction::AddTask(step) => {
                self.add_steps(id, vec![step], Caller::Person).map(|_| say!("Added to {id}", "{id} に追加しました"))
            }
            ProjectAction::Finalize => {
                self.finalize(id, Caller::Person).map(|()| say!("Finalized {id}", "{id} を確定しました"))
            }
            ProjectAction::Delete => self
                .delete_project(id, Caller::Person)
                .map(|()| say!("Deleted {id}; it can be restored", "{id} を削除しました（復元できます）")),
            ProjectAction::SetApproval { auto_approve } => {
                self.set_approval(id, auto_approve).map(|()| say!("Saved", "保存しました"))
            }
            ProjectAction::Restore => self.restore_project(id),
            ProjectAction::HandOver { dir, check, fingerprint } => {
                self.hand_over_project(id, &dir, typed::filled(check.as_deref()), fingerprint.as_deref())
            }
        }
    }
}
