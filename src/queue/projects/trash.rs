//! Deleting a project, so that a person can bring it back.

use super::checkpoint;
use crate::{
    auth::Caller,
    base::{Code, Error, Result, Text},
    context::{Context, records::Finalizing},
    say,
    store::Trash,
    task::{Project, ProjectId, State, Verb},
};

/// Moves a project to the trash, from where a person can restore it.
pub fn delete_project(context: &Context, id: ProjectId, by: Caller) -> Result<()> {
    context.store.write(|tx| {
        let project = tx.find_project(id)?.filter(|project| !project.deleted);
        let project = project.ok_or_else(|| {
            Error::not_found(Code::NoProject, say!("Project not found: {id}", "{id} が見つかりません"))
        })?;
        let tasks = tx.of_projects(Some(id), State::ALL, 0, i64::MAX)?;
        if by == Caller::Agent {
            for task in &tasks {
                if task.state() != State::Done || task.job().is_some() {
                    checkpoint::expect_agent_may_delete(context, task)?;
                }
            }
            if tx.get::<Finalizing>(&id.to_string())?.is_some() {
                return Err(checkpoint::persons_to_do(context, &format!("finalize {id}")));
            }
        }
        for task in &tasks {
            task.expect(Verb::Delete)?;
            tx.remove(task)?;
        }
        tx.put(&id.to_string(), &Trash(tasks))?;
        tx.delete::<Finalizing>(&id.to_string())?;
        tx.save_project(&Project { deleted: true, ..project })
    })
}

pub fn restore_project(context: &Context, id: ProjectId) -> Result<Text> {
    context.store.write(|tx| {
        let project = tx.find_project(id)?.filter(|project| project.deleted);
        let project = project.ok_or_else(|| {
            Error::not_found(
                Code::NoProject,
                say!("{id} is not among the deleted projects.", "{id} は削除済みのプロジェクトにありません。"),
            )
        })?;
        for mut task in tx.get_or_default::<Trash>(&id.to_string())?.0 {
            tx.save(None, &mut task)?;
        }
        tx.delete::<Trash>(&id.to_string())?;
        tx.save_project(&Project { deleted: false, ..project }).map(|()| say!("Restored {id}", "{id} を復元しました"))
    })
}
