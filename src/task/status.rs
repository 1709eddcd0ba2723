//! The states of a task. `docs/architecture.md` has the diagram.

use serde::{Deserialize, Serialize};

use super::{ApprovalReason, CancelReason, Explanation, FailureReason, HoldReason, Problem, reply::Question};
use crate::{base::Text, keywords, say};

keywords! {
    /// A [`Status`] without its data, as lists filter and count by it.
    State {
        Held = "held",

        Queued = "queued",
        Running = "running",
        Question = "question",
        Approval = "approval",
        Done = "done",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }

    pub fn label(self) -> Text {
        match self {
            Self::Held => say!("held", "保留"),
            Self::Queued => say!("queued", "待機中"),
            Self::Running => say!("running", "実行中"),
            Self::Question => say!("waiting for an answer", "回答待ち"),
            Self::Approval => say!("waiting for approval", "承認待ち"),
            Self::Done => say!("done", "完了"),
            Self::Failed => say!("failed", "失敗"),
            Self::Cancelled => say!("cancelled", "取り消し済み"),
        }
    }
}

/// A task's state, with the data that belongs to it.
///
/// Why a queued task waits changes by the minute, so that is not here: `schedule` works it out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Held(HoldReason),
    #[default]
    Queued,
    Running,
    Question(Question),
    Approval(ApprovalReason),
    Done {
        /// Why an undo that a person asked for has not happened yet.
        undo_refusal: Option<Problem>,
    },
    Failed(FailureReason),
    Cancelled(CancelReason),
}

impl Status {
    pub const DONE: Self = Self::Done { undo_refusal: None };

    pub fn state(&self) -> State {
        match self {
            Self::Held(_) => State::Held,
            Self::Queued => State::Queued,
            Self::Running => State::Running,
            Self::Question(_) => State::Question,
            Self::Approval(_) => State::Approval,
            Self::Done { .. } => State::Done,
            Self::Failed(_) => State::Failed,
            Self::Cancelled(_) => State::Cancelled,
        }
    }

    /// Why the task has stopped in this state, if it has.
    pub fn explain(&self) -> Option<Explanation> {
        match self {
            Self::Held(reason) => Some(reason.explain()),
            Self::Queued | Self::Running => None,
            Self::Question(_) => {
                Some(Explanation::new("question", say!("The agent asks you", "エージェントからの質問")))
            }
            Self::Approval(reason) => Some(reason.explain()),
            Self::Done { undo_refusal } => undo_refusal.as_ref().map(Problem::explain),
            Self::Failed(reason) => Some(reason.explain()),
            Self::Cancelled(reason) => Some(reason.explain()),
        }
    }
}
