//! A project: an ordered list of tasks with one goal, and the rules that guard its checkpoints.

use serde::{Deserialize, Serialize};

use super::{Job, Place, ProjectId, State, Task};
use crate::{
    base::{Code, Error, Result, Time},
    say,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Project {
    pub id: ProjectId,
    pub prompt: String,
    pub plan: String,
    pub auto_approve: bool,
    pub finalized: bool,
    /// Its tasks wait in the bin until a person restores them.
    pub deleted: bool,
    /// Once handed to the queue: where and how its tasks run.
    pub handed_over: Option<(Place, Job)>,
    pub created_at: Time,
}

/// How many tasks are in each state.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally([i64; State::ALL.len()]);

impl Tally {
    pub fn add(&mut self, state: State, count: i64) {
        self.0[state as usize] += count;
    }

    pub fn of(&self, states: &[State]) -> i64 {
        states.iter().map(|state| self.0[*state as usize]).sum()
    }

    pub fn total(&self) -> i64 {
        self.of(State::ALL)
    }

    /// Finished, whether approved or not.
    pub fn finished(&self) -> i64 {
        self.of(&[State::Approval, State::Done])
    }

    pub fn approved(&self) -> i64 {
        self.of(&[State::Done])
    }
}

// The English messages are taskqueue-mcp's contract, word for word.
impl Project {
    pub fn expect_open(&self) -> Result<()> {
        if self.finalized {
            return Err(Error::conflict(
                Code::ProjectCompleted,
                say!("Project is already completed", "プロジェクトは完了済みです"),
            ));
        }
        Ok(())
    }

    pub fn expect_finalizable(&self, tally: Tally) -> Result<()> {
        self.expect_open()?;
        if tally.finished() < tally.total() {
            return Err(Error::conflict(
                Code::NotAllDone,
                say!("Not all tasks are done", "完了していないタスクがあります"),
            ));
        }
        if tally.approved() < tally.total() {
            return Err(Error::conflict(
                Code::NotAllApproved,
                say!("Not all done tasks are approved", "未承認のタスクがあります"),
            ));
        }
        Ok(())
    }
}

impl Task {
    /// Refuses what an agent may not change: queue tasks, and approved tasks of a project.
    pub fn expect_open_to_agents(&self) -> Result<()> {
        let id = self.id;
        if self.state == State::Done && self.project.is_some() {
            return Err(Error::conflict(
                Code::Approved,
                say!("Cannot modify an approved task", "承認済みのタスクは変更できません"),
            ));
        }
        if self.job.is_some() {
            return Err(Error::forbidden(
                Code::QueueTask,
                say!(
                    "{id} belongs to the offpeak queue, which only the user can change",
                    "{id} はキューのタスクのため、本人だけが変更できます"
                ),
            ));
        }
        Ok(())
    }

    pub fn expect_deletable_by_agents(&self) -> Result<()> {
        let id = self.id;
        if self.state == State::Done {
            return Err(Error::conflict(
                Code::Approved,
                say!("Cannot delete an approved task", "承認済みのタスクは削除できません"),
            ));
        }
        if self.checkpoint {
            return Err(Error::forbidden(
                Code::AwaitsApproval,
                say!(
                    "{id} awaits the user's approval and cannot be deleted. The user can run: offpeak approve {id}",
                    "{id} は承認待ちのため削除できません。本人が実行してください: offpeak approve {id}"
                ),
            ));
        }
        self.expect_open_to_agents()
    }
}
