//! Deleting a project, so that a person can bring it back.

use serde::{Deserialize, Serialize};

use super::Finalizing;
use crate::{
    base::{Code, Error, Result, Text},
    queue::{Caller, Queue},
    say,
    store::Record,
    task::{Project, ProjectId, State, Task},
};

/// The tasks of a deleted project.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::queue) struct Trash(pub Vec<Task>);

impl Record for Trash {
    const KIND: &str = "bin";
}

impl Queue {
    /// Moves a project to the bin, from where a person can restore it.
    pub fn delete_project(&self, id: ProjectId, by: Caller) -> Result<()> {
        self.store.write(|tx| {
            let project = tx.find_project(id)?.filter(|project| !project.deleted);
            let project = project.ok_or_else(|| {
                Error::not_found(Code::NoProject, say!("Project not found: {id}", "{id} が見つかりません"))
            })?;
            let tasks = tx.of_projects(Some(id), State::ALL, 0, i64::MAX)?;
            if by == Caller::Agent {
                tasks
                    .iter()
                    .filter(|task| task.state != State::Done || task.job.is_some())
                    .try_for_each(|task| self.expect_agent_may_delete(task))?;
                if tx.get::<Finalizing>(&id.to_string())?.is_some() {
                    return Err(self.persons_to_do(&format!("finalize {id}")));
                }
            }
            tasks.iter().try_for_each(|task| task.expect_deletable().and_then(|()| tx.remove(task)))?;
            tx.put(&id.to_string(), &Trash(tasks))?;
            tx.delete::<Finalizing>(&id.to_string())?;
            tx.save_project(&Project { deleted: true, ..project })
        })
    }

    pub(super) fn restore_project(&self, id: ProjectId) -> Result<Text> {
        self.store.write(|tx| {
            let project = tx.find_project(id)?.filter(|project| project.deleted);
            let project = project.ok_or_else(|| {
                Error::not_found(
                    Code::NoProject,
                    say!("{id} is not among the deleted projects.", "{id} は削除済みのプロジェクトにありません。"),
                )
            })?;
            tx.get_or_default::<Trash>(&id.to_string())?.0.iter_mut().try_for_each(|task| tx.save(None, task))?;
            tx.delete::<Trash>(&id.to_string())?;
            tx.save_project(&Project { deleted: false, ..project })
                .map(|()| say!("Restored {id}", "{id} を復元しました"))
        })
    }
}
