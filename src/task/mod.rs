//! The task model and its state machine. Pure: time comes in as an argument.
//!
//! A change is a method on [`Task`] that returns the [`Event`] to record, or a refusal. What a person decides is
//! in `decide`, what a worker does in `claim`, and the way of a queue task in `way`.

mod approval;
pub mod brief;
mod claim;
mod decide;
mod edit;
pub mod evidence;
mod id;
mod job;
mod lease;
mod lifecycle;
mod project;
#[cfg(test)]
mod properties;
pub mod reply;
pub mod tamper;

use std::path::PathBuf;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use self::{
    approval::Policy,
    claim::Claim,
    edit::Wording,
    id::{ProjectId, TaskId},
    job::{Candidate, GitAction, Job, Lease, MAX_FIXES, Progress, Round, RoundKind, Step, Suite},
    lifecycle::Outcome,
    project::{Project, Tally},
};
use crate::{
    base::{Code, Error, Result, Text, Time, clock, digest, is_default},
    keywords, say,
};

keywords! {
    #[derive(Default)]
    State {
        Held = "held",
        #[default]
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

keywords! {
    #[derive(Default)]
    Priority { High = "high", #[default] Normal = "normal", Low = "low" }
}

keywords! {
    /// Who does a task: the agent that offpeak launches, or agents that someone else launched.
    #[derive(Default)]
    Audience { #[default] Queue = "queue", Workers = "workers" }
}

/// The folder that a task is about.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The repository's root, or the folder itself outside a repository, on the machine that added the task.
    pub root: PathBuf,
    /// The folder below the root, in a monorepo.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sub: PathBuf,
    /// The name by which other machines find their own copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
}

impl Place {
    pub fn dir(&self) -> PathBuf {
        self.root.join(&self.sub).components().collect()
    }

    /// The same for every task of one repository, on every machine.
    pub fn key(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.root.to_string_lossy().into_owned())
    }
}

/// Why a task waits or stopped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub code: String,
    pub text: Text,
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<Time>,
}

impl Reason {
    pub fn new(code: &str, text: Text) -> Self {
        Self { code: code.to_owned(), text, until: None }
    }

    /// The reason as a sentence, with its end in local time.
    pub fn sentence(&self, now: Time, zone: &TimeZone) -> Text {
        let Some(until) = self.until else { return self.text.clone() };
        let Text { en, ja } = clock(until, now, zone);
        // The pacer's times are forecasts.
        let lead = if self.code.starts_with("pacing") {
            say!("Waiting until about {en}: ", "{ja} ごろまで待機: ")
        } else {
            say!("Waiting until {en}: ", "{ja} まで待機: ")
        };
        lead.joined(&self.text)
    }
}

impl From<&Error> for Reason {
    fn from(error: &Error) -> Self {
        Self::new(error.code.as_str(), error.text())
    }
}

/// One line of a task's timeline. The same log feeds live updates and notifications.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub kind: &'static str,
    pub note: Text,
    /// The person should hear of this without looking.
    pub notable: bool,
}

impl Event {
    pub fn new(kind: &'static str, note: Text) -> Self {
        Self { kind, note, notable: false }
    }

    pub fn notable(kind: &'static str, note: Text) -> Self {
        Self { kind, note, notable: true }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: TaskId,
    #[serde(skip_serializing_if = "is_default")]
    pub title: String,
    #[serde(skip_serializing_if = "is_default")]
    pub prompt: String,
    pub state: State,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Priority,
    /// Order among tasks of one priority, and within a project.
    pub position: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<ProjectId>,
    #[serde(skip_serializing_if = "is_default")]
    pub place: Option<Place>,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<TaskId>,
    /// Why it stopped. Why a queued task waits changes by the minute, so the scheduler works that out.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    /// Present on queue tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub job: Option<Box<Job>>,
    /// The worker that holds the task, or that finished it.
    #[serde(skip_serializing_if = "is_default")]
    pub claim: Option<Claim>,
    /// What the worker or agent said when it finished.
    #[serde(skip_serializing_if = "is_default")]
    pub details: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Option<String>,
    /// It has been put before a person, so no agent may delete it, even after reopening it.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: bool,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Time>,
}

impl Task {
    pub fn audience(&self) -> Audience {
        if self.job.is_some() { Audience::Queue } else { Audience::Workers }
    }

    pub fn progress(&self) -> Option<&Progress> {
        self.job.as_ref().map(|job| &job.progress)
    }

    pub fn is_proposal(&self) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.code == "proposed")
    }

    /// Proposals head the held tasks. Otherwise lower runs sooner: what a person asked for now, then unfinished work, the priorities, and last patrols.
    pub fn rank(&self) -> i64 {
        match self.job.as_deref() {
            Some(_) if self.is_proposal() => -1,
            Some(job) if job.urgent || job.progress.approved => 0,
            Some(job) if job.is_standing_round() => 5,
            Some(job) if job.progress.is_underway() => 1,
            _ => 2 + self.priority as i64,
        }
    }

    /// Identifies what a person was shown, so that a decision applies to those words, that question and that diff only.
    pub fn fingerprint(&self) -> String {
        let advice = [&self.tools, &self.rules].map(|text| text.as_deref().unwrap_or_default());
        let mut shown = vec![self.title.as_str(), &self.prompt, advice[0], advice[1]];
        // The same question, asked again, is another question.
        let turns = self.progress().map_or(0, |progress| progress.spent.agent_turns).to_string();
        if let Some(job) = self.job.as_ref().filter(|job| job.progress.is_underway()) {
            let landing = [&job.progress.head, &job.branch].map(|name| name.as_deref().unwrap_or_default());
            shown.extend([&turns, landing[0], landing[1]]);
        }
        if !self.details.is_empty() {
            shown.push(&self.details);
        }
        digest(shown)[..16].to_owned()
    }

    /// Stamps a change that has been decided.
    pub fn touch(&mut self, now: Time) {
        self.updated_at = now;
        self.ended_at = self.state.has_ended().then(|| self.ended_at.unwrap_or(now));
        if self.state == State::Running {
            self.started_at.get_or_insert(now);
        }
    }

    fn enter(&mut self, state: State, reason: Option<Reason>) {
        if state != self.state {
            self.ended_at = None;
        }
        self.state = state;
        self.reason = reason;
    }

    /// Refuses a change unless the task is in one of `states`, and names what can be done instead.
    fn expect(&self, states: &[State]) -> Result<(), Error> {
        if states.contains(&self.state) {
            return Ok(());
        }
        let (id, Text { en, ja }) = (self.id, self.state.label());
        let verbs = match self.state {
            State::Held => "release, edit, rm",
            State::Queued => "run, edit, hold, cancel",
            State::Running if self.job.is_none() => "reset, cancel",
            State::Running => "log, cancel",
            State::Question => "answer, cancel",
            State::Approval => "approve, revise, discard",
            State::Done => "undo, rm",
            State::Failed | State::Cancelled => "retry, edit, rm",
        };
        Err(Error::conflict(
            Code::WrongState,
            say!("That cannot be done while {id} is {en}.", "{id} は{ja}のため、この操作はできません。"),
        )
        .hint(say!("What you can do now: {verbs}.", "いま可能な操作: {verbs}。")))
    }
}
