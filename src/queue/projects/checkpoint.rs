//! Manual approval and finalizing, and what an agent is told where only the person may go on.

use crate::{
    auth::{Caller, Deed},
    base::{Code, Error, Result},
    context::{Context, records::Finalizing},
    queue::changes::change,
    say,
    task::{Event, Project, ProjectId, State, Task, TaskKind},
    view::ProjectFilter,
};

/// The command line by which a person reaches this store.
pub fn command_line(context: &Context, rest: &str) -> String {
    let file = context
        .home
        .seed
        .as_ref()
        .and_then(|file| Some(format!("--file-path {} ", shlex::try_quote(file.to_str()?).ok()?)));
    format!("offpeak {}{rest}", file.unwrap_or_default())
}

pub fn persons_to_do(context: &Context, command: &str) -> Error {
    let command = command_line(context, command);
    Error::forbidden(
        Code::NeedsPerson,
        say!(
            "This requires human approval. The user has been notified, and should run: {command}",
            "本人の承認が必要です。次を実行してください: {command}"
        ),
    )
}

pub fn expect_agent_may_delete(context: &Context, task: &Task) -> Result<()> {
    if task.state() == State::Done {
        return Err(Error::conflict(
            Code::Approved,
            say!("Cannot delete an approved task", "承認済みのタスクは削除できません"),
        ));
    }
    if !Caller::Agent.may(Deed::Delete(task)) {
        return Err(persons_to_do(context, &format!("approve {}", task.id)));
    }
    Caller::Agent.expect_may_change(task)
}

/// Also reaches the tasks that were handed to the queue, which carry the choice with them.
pub fn set_approval(context: &Context, id: ProjectId, auto_approve: bool) -> Result<()> {
    context.store.write(|tx| {
        let mut project = Project { auto_approve, ..tx.project(id)? };
        if let Some(job) = &mut project.handed_over {
            job.ask = !auto_approve;
        }
        for task in tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)? {
            change(tx, task, |task, _| {
                if let TaskKind::Queue(job) = &mut task.kind {
                    job.ask = !auto_approve;
                }
                Ok(None)
            })?;
        }
        tx.save_project(&project)
    })
}

pub fn finalize(context: &Context, id: ProjectId, by: Caller) -> Result<()> {
    context.store.write(|tx| {
        let project = tx.project(id)?;
        project.expect_finalizable(tx.tally(None, Some(id))?)?;
        if by.may(Deed::PassCheckpoint(&project)) {
            tx.delete::<Finalizing>(&id.to_string())?;
            return tx.save_project(&Project { finalized: true, ..project }).map(Ok);
        }
        if tx.get::<Finalizing>(&id.to_string())?.is_none() {
            tx.put(&id.to_string(), &Finalizing)?;
            tx.record(
                None,
                Event::notable(
                    "finalize",
                    say!("{id} is done and waits for you to finalize it", "{id} が完了し、確定を待っています"),
                ),
            )?;
        }
        Ok(Err(persons_to_do(context, &format!("finalize {id}"))))
    })?
}
