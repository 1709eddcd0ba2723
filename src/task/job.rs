//! What a queue task has beyond a worker task: how to run it, and how far it has come.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{evidence::Evidence, reply::Question};
use crate::{
    base::{Text, Time, is_default},
    keywords, say,
};

pub const MAX_FIXES: u32 = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub check: Option<String>,
    /// The check came from the folder, so the person may not have had it in mind.
    pub check_inherited: bool,
    pub model: Option<String>,
    /// Where the change lands; `None` means that the agent works in the folder itself.
    pub branch: Option<String>,
    /// The commit at which `branch` begins if it does not exist yet, for a task added on a detached HEAD.
    #[serde(skip_serializing_if = "is_default")]
    pub branch_start: Option<String>,
    /// It belongs to a project whose every task a person approves.
    #[serde(skip_serializing_if = "is_default")]
    pub ask: bool,
    /// A person asked for it now, whatever the caps and hours.
    pub urgent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub round: Option<Round>,
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Progress,
}

impl Job {
    pub fn in_place(&self) -> bool {
        self.branch.is_none()
    }

    /// Its own model, else the configured one, else none: Claude Code's choice.
    pub fn model_or<'a>(&'a self, configured: &'a str) -> Option<&'a str> {
        Some(self.model.as_deref().unwrap_or(configured)).filter(|model| !model.is_empty())
    }

    pub fn round_kind(&self) -> Option<RoundKind> {
        self.round.as_ref().map(|round| round.kind)
    }

    /// A round that a schedule began, as opposed to a fix that a person picked.
    pub fn is_standing_round(&self) -> bool {
        matches!(self.round_kind(), Some(RoundKind::Direct | RoundKind::Survey))
    }
}

keywords! {
    RoundKind { Direct = "direct", Survey = "survey", Fix = "fix" }
}

/// Marks a task as one round of a patrol.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub patrol: String,
    pub kind: RoundKind,
    /// The repository's whole test suite, if one is configured.
    pub suite: Option<String>,
    /// The repository's other apps, which must pass before the round may touch anything.
    pub neighbours: Vec<Suite>,
    /// The one that did not.
    pub broken: Option<Suite>,
    /// What the reviewer treats as serious, beyond the usual.
    pub review_focus: String,
    /// What a survey found.
    pub candidates: Vec<Candidate>,
}

impl Round {
    pub fn new(patrol: &str, kind: RoundKind) -> Self {
        let (patrol, review_focus) = (patrol.to_owned(), String::new());
        Self { patrol, kind, suite: None, neighbours: Vec::new(), broken: None, review_focus, candidates: Vec::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Candidate {
    pub title: String,
    #[serde(default)]
    pub detail: String,
}

/// A test command, and the folder below the repository's root where it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    pub sub: PathBuf,
    pub command: String,
}

impl Suite {
    pub fn name(&self) -> String {
        if self.sub.as_os_str().is_empty() { "The repository".to_owned() } else { self.sub.display().to_string() }
    }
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

keywords! {
/// Something that only the machine with the task's work can do, and that needs no agent.
    GitAction { Land = "land", Undo = "undo", Discard = "discard" }
}

/// One stretch of running. Every process of it carries the run id, and only its holder may report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    #[serde(rename = "marker")]
    pub run_id: String,
    pub since: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub step: Step,
    /// The machine that has the work and the conversation.
    pub machine: Option<String>,
    pub lease: Option<Lease>,
    #[serde(rename = "errand")]
    pub git_action: Option<GitAction>,
    /// Since when the agent has printed nothing, once that is long enough to flag.
    pub silent_since: Option<Time>,

    /// Since when a command has been running, once that is well past its usual time.
    #[serde(skip_serializing_if = "is_default")]
    pub slow_since: Option<Time>,
    pub session: Option<String>,
    /// What the agent is to be told next.
    pub inbox: Option<String>,
    /// The agent has begun on the inbox, so after a pause it only has to go on.
    pub delivered: bool,
    pub question: Option<Question>,
    /// Answers and notes so far, as (the agent's question, the person's words).
    pub exchanges: Vec<(Option<String>, String)>,

    /// The change is the difference between these two commits.
    pub base: Option<String>,
    pub head: Option<String>,
    /// The workspace may hold edits that `head` lacks.
    pub unsaved: bool,
    /// Files left with conflict markers for the agent to resolve.
    pub conflicted: Vec<String>,
    /// In place: files where the person's edits and the agent's can no longer be told apart.
    pub entangled: Vec<String>,
    /// The commit about to be put on the branch, stored first so that a restart can tell whether it got there.
    pub pending: Option<String>,
    pub landed: Option<String>,
    pub approved: bool,

    pub attempts: Attempts,
    pub evidence: Evidence,
    pub spent: Spent,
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

impl Progress {
    pub fn is_underway(&self) -> bool {
        self.step != Step::Prepare
    }

    /// Its machine has something to finish before the task can be left alone.
    pub fn is_busy(&self) -> bool {
        self.lease.is_some() || self.git_action.is_some() || self.unsaved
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
            Step::Work if !self.conflicted.is_empty() => say!("resolving conflicts", "競合を解消中"),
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
        self.inbox = Some(message);
        self.delivered = false;
        self.approved = false;
        self.git_action = None;
        self.evidence.review = None;
    }

    /// Adds to what the agent is told next, keeping a message that it has not seen yet.
    pub(super) fn tell_also(&mut self, message: String) {
        let unread = self.inbox.take().filter(|_| !self.delivered);
        self.send_back(unread.into_iter().chain([message]).collect::<Vec<_>>().join("\n\n"));
    }

    pub(super) fn forget_conversation(&mut self) {
        self.session = None;
        self.spent.session_dollars = 0.0;
    }

    /// Forgets the work and the conversation, but not what they cost.
    pub(super) fn start_over(&mut self) {
        let spent = Spent { session_dollars: 0.0, ..self.spent.clone() };
        *self = Self { spent, exchanges: std::mem::take(&mut self.exchanges), ..Self::default() };
    }
}
