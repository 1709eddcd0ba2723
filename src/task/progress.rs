//! How far a queue task has come.

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use crate::{
    base::{Text, Time},
    keywords, say,
};

pub const MAX_FIXES: u32 = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Progress {
    pub step: Step,
    /// The machine that has the work and the conversation.
    pub machine: Option<String>,
    pub lease: Option<Lease>,
    pub conversation: Conversation,
    pub work: Work,
    pub landing: Landing,
    pub attempts: Attempts,
    pub evidence: Evidence,
    pub spent: Spent,
}

keywords! {
    #[derive(Default)]
    Step { #[default] Prepare = "preparing", Work = "working", Check = "checking", Review = "reviewing", Land = "landing" }
}

impl Step {
    pub fn uses_agent(self) -> bool {
        matches!(self, Self::Work | Self::Review)
    }
}

/// One run's right to the task. Every process of the run carries its id, and only that run may report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lease {
    pub run_id: String,
    pub since: Time,
    /// Since when the agent has printed nothing, once that is long enough to flag.
    pub silent_since: Option<Time>,
    /// Since when a command has been running, once that is well past its usual time.
    pub slow_since: Option<Time>,
}

/// The conversation with the author.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conversation {
    pub session: Option<String>,
    /// What the agent is to be told next.
    pub inbox: Option<String>,
    /// The agent has begun on the inbox, so after a pause it only has to go on.
    pub delivered: bool,
    /// Answers and notes so far, as (the agent's question, the person's words).
    pub exchanges: Vec<(Option<String>, String)>,
}

/// What the agent has made so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Work {
    /// Absent until the task is prepared.
    pub commits: Option<Commits>,
    /// The workspace may hold edits that the commits lack.
    pub unsaved: bool,
    /// Files left with conflict markers for the agent to resolve.
    pub conflicted: Vec<String>,
    /// In place: files where the person's edits and the agent's can no longer be told apart.
    pub entangled: Vec<String>,
}

/// The change is the difference between these two.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Commits {
    pub base: String,
    pub head: String,
}

/// How far the change is on its way to its destination, or back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Landing {
    /// A person has approved the change as it stands.
    pub approved: bool,
    pub pending_action: Option<GitAction>,
    /// The commit about to be put on the branch, stored first so that a restart can tell whether it got there.
    pub pending_commit: Option<String>,
    /// The commit as which the change has landed.
    pub commit: Option<String>,
}

keywords! {
    /// Something that only the machine with the task's work can do, and that needs no agent.
    GitAction { Land = "land", Undo = "undo", Discard = "discard" }
}

/// Counters for the bounded loops. A person's retry or note starts them again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    pub fixes: u32,
    pub review_rounds: u32,
    pub empty_verdicts: u32,
    pub conflicts: u32,
    pub rebases: u32,
    pub crashes: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    /// What the API would have charged. On a subscription this measures quota, not money.
    pub dollars: f64,
    /// The part of `dollars` from the current conversation, which reports a running total.
    pub session_dollars: f64,
    pub seconds: i64,
    pub agent_turns: u32,
    pub checks: u32,
    pub reviews: u32,
}

impl Work {
    /// Empty until the task is prepared.
    pub fn base(&self) -> &str {
        self.commits.as_ref().map_or("", |commits| &commits.base)
    }

    /// Empty until the task is prepared.
    pub fn head(&self) -> &str {
        self.commits.as_ref().map_or("", |commits| &commits.head)
    }
}

impl Progress {
    pub fn is_underway(&self) -> bool {
        self.step != Step::Prepare
    }

    /// Its machine has something to finish before the task can be left alone.
    pub fn is_busy(&self) -> bool {
        self.lease.is_some() || self.landing.pending_action.is_some() || self.work.unsaved
    }

    pub fn flag_slow(&mut self, since: Option<Time>) {
        if let Some(lease) = &mut self.lease {
            lease.slow_since = since;
        }
    }

    pub fn flag_silent(&mut self, since: Option<Time>) {
        if let Some(lease) = &mut self.lease {
            lease.silent_since = since;
        }
    }

    pub fn has_change(&self) -> bool {
        self.evidence.change.file_count > 0
    }

    /// Whether going on from here begins with spending quota.
    pub fn needs_quota(&self) -> bool {
        matches!(self.step, Step::Prepare | Step::Work | Step::Review)
    }

    pub fn phase(&self) -> Text {
        let fixes = self.attempts.fixes;
        match self.step {
            Step::Prepare => say!("preparing", "準備中"),
            Step::Work if !self.work.conflicted.is_empty() => say!("resolving conflicts", "競合を解消中"),
            Step::Work if fixes > 0 => say!("fixing {fixes} of {MAX_FIXES}", "修正中 {fixes}/{MAX_FIXES}"),
            Step::Work => say!("working", "作業中"),
            Step::Check => say!("checking", "チェック中"),
            Step::Review => say!("reviewing", "レビュー中"),
            Step::Land => say!("landing", "反映中"),
        }
    }

    /// A check or a review that was merely cut short can simply run again.
    pub(super) fn retry_needs_author(&self) -> bool {
        match self.step {
            Step::Prepare | Step::Review => false,
            Step::Check => self.evidence.check.as_ref().is_some_and(|run| !run.passed()),
            Step::Work | Step::Land => true,
        }
    }

    /// Sends the task back to its author. Whatever proved the old change no longer counts.
    pub(super) fn send_back(&mut self, message: String) {
        self.step = Step::Work;
        self.conversation.inbox = Some(message);
        self.conversation.delivered = false;
        self.landing.approved = false;
        self.landing.pending_action = None;
        self.evidence.review = None;
    }

    /// Adds to what the agent is told next, keeping a message that it has not seen yet.
    pub(super) fn tell_also(&mut self, message: String) {
        match self.conversation.inbox.take() {
            Some(unread) if !self.conversation.delivered => self.send_back(format!("{unread}\n\n{message}")),
            _ => self.send_back(message),
        }
    }

    pub(super) fn forget_conversation(&mut self) {
        self.conversation.session = None;
        self.spent.session_dollars = 0.0;
    }

    /// Forgets the work and the conversation, but not what they cost.
    pub(super) fn start_over(&mut self) {
        let spent = Spent { session_dollars: 0.0, ..self.spent.clone() };
        let exchanges = std::mem::take(&mut self.conversation.exchanges);
        *self = Self { spent, conversation: Conversation { exchanges, ..Conversation::default() }, ..Self::default() };
    }
}
