//! taskqueue-mcp's statuses and filters, in terms of our states.

use serde::{Deserialize, Serialize};

use crate::{
    keywords,
    task::{Project, State, Tally},
};

/// A task's state as taskqueue-mcp names it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ContractStatus {
    #[serde(rename = "not started")]
    NotStarted,
    #[serde(rename = "in progress")]
    InProgress,
    #[serde(rename = "done")]
    Done,
}

impl ContractStatus {
    pub fn of(state: State) -> Self {
        match state {
            State::Held | State::Queued | State::Failed | State::Cancelled => Self::NotStarted,
            State::Running | State::Question => Self::InProgress,
            State::Approval | State::Done => Self::Done,
        }
    }
}

impl std::fmt::Display for ContractStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

keywords! {
    #[derive(Default)]
    ProjectFilter { Open = "open", PendingApproval = "pending_approval", Completed = "completed", #[default] All = "all" }
}

impl ProjectFilter {
    pub fn states(self) -> Vec<State> {
        let wanted = |state: &State| match self {
            Self::Open => *state != State::Done,
            Self::PendingApproval => *state == State::Approval,
            Self::Completed => *state == State::Done,
            Self::All => true,
        };
        State::ALL.iter().copied().filter(wanted).collect()
    }

    pub fn admits(self, project: &Project, tally: Tally) -> bool {
        match self {
            Self::Open => !project.finalized,
            Self::PendingApproval => !project.finalized && tally.finished() == tally.total(),
            Self::Completed => project.finalized,
            Self::All => true,
        }
    }
}
