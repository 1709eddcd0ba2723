//! A project: an ordered list of tasks with one goal.

use serde::{Deserialize, Serialize};

use super::{Job, ProjectId, State};
use crate::{
    base::{Code, Error, Result, Time},
    say,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    pub id: ProjectId,
    pub prompt: String,
    pub plan: String,
    pub auto_approve: bool,
    pub finalized: bool,
    /// Its tasks wait in the trash until a person restores them.
    pub deleted: bool,
    /// Once handed to the queue: where and how its tasks run.
    pub handed_over: Option<Job>,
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
