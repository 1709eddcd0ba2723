//! Manual approval and finalizing, and what an agent is told where only the person may go on.

use serde::{Deserialize, Serialize};

use super::{ProjectFilter, ProjectView};
use crate::{
    base::{Code, Error, Result},
    queue::{Caller, Queue, change},
    say,
    store::Record,
    task::{Event, Project, ProjectId, Task},
};

/// Present while an agent's request to finalize waits for the person.
#[derive(Serialize, Deserialize)]
pub(in crate::queue) struct Finalizing;

impl Record for Finalizing {
    const KIND: &str = "finalizing";
}

impl Queue {
    /// The projects that an agent has asked the person to finalize.
    pub fn awaiting_finalization(&self) -> Result<Vec<ProjectView>> {
        let ids = self.store.read(|tx| tx.each::<Finalizing>())?;
        ids.iter().map(|(id, _)| self.project(id.parse()?)).collect()
    }

    /// The command line by which a person reaches this store.
    pub fn command_line(&self, rest: &str) -> String {
        let file = self
            .home
            .seed
            .as_ref()
            .and_then(|file| Some(format!("--file-path {} ", shlex::try_quote(file.to_str()?).ok()?)));
        format!("offpeak {}{rest}", file.unwrap_or_default())
    }

    pub(super) fn persons_to_do(&self, command: &str) -> Error {
        let command = self.command_line(command);
        Error::forbidden(
            Code::NeedsPerson,
            say!(
                "This requires human approval. The user has been notified, and should run: {command}",
                "本人の承認が必要です。次を実行してください: {command}"
            ),
        )
    }

    /// The rule's own refusal cannot know which store the person must name.
    pub(super) fn expect_agent_may_delete(&self, task: &Task) -> Result<()> {
        task.expect_deletable_by_agents().map_err(|error| match error.code {
            Code::AwaitsApproval => self.persons_to_do(&format!("approve {}", task.id)),
            _ => error,
        })
    }

    /// Also reaches the tasks that were handed to the queue, which carry the choice with them.
    pub(super) fn set_approval(&self, id: ProjectId, auto_approve: bool) -> Result<()> {
        self.store.write(|tx| {
            let mut project = Project { auto_approve, ..tx.project(id)? };
            project.handed_over.iter_mut().for_each(|(_, job)| job.ask = !auto_approve);
            for task in tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)? {
                change(tx, task, |task, _| {
                    task.job.iter_mut().for_each(|job| job.ask = !auto_approve);
                    Ok(None)
                })?;
            }
            tx.save_project(&project)
        })
    }

    pub fn finalize(&self, id: ProjectId, by: Caller) -> Result<()> {
        self.store.write(|tx| {
            let project = tx.project(id)?;
            project.expect_finalizable(tx.tally(None, Some(id))?)?;
            if by == Caller::Person || project.auto_approve {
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
            Ok(Err(self.persons_to_do(&format!("finalize {id}"))))
        })?
    }
}
