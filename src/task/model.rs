//! A task, and what can be read from it.

use serde::{Deserialize, Serialize};

use super::{
    CancelReason, Explanation, HoldReason, Job, Place, Progress, ProjectId, State, Status, TaskId, reply::Question,
};
use crate::{
    base::{Code, Error, Result, Time, digest, is_default},
    keywords, say,
};

keywords! {
    #[derive(Default)]
    Priority { High = "high", #[default] Normal = "normal", Low = "low" }
}

keywords! {
    /// Who does a task: the agent that offpeak launches, or agents that someone else launched.
    #[derive(Default)]
    Audience { #[default] Queue = "queue", Workers = "workers" }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub id: TaskId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt: String,
    pub kind: TaskKind,
    pub status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Priority,
    /// Order among tasks of one priority, and within a project.
    pub position: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: Option<ProjectId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Vec<TaskId>,
    /// What the worker or agent said when it finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tools: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Option<String>,
    /// It has been put before a person, so no agent may delete it, even after reopening it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: bool,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// Done by an agent that someone else launched.
    Worker(Assignment),
    /// Done by the agent that offpeak launches.
    Queue(Box<Job>),
}

impl Default for TaskKind {
    fn default() -> Self {
        Self::Worker(Assignment::default())
    }
}

/// What only a worker task has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Assignment {
    /// The repository whose workers share it.
    #[serde(skip_serializing_if = "is_default")]
    pub place: Option<Place>,
    /// The worker that holds it, or that finished it.
    #[serde(skip_serializing_if = "is_default")]
    pub claim: Option<Claim>,
    /// The worker whose silence has just put it back in the queue.
    #[serde(skip_serializing_if = "is_default")]
    pub lapsed: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Absent for an MCP client that only set the status.
    pub agent: Option<String>,
    pub since: Time,
    pub heard_at: Time,
    /// The worker knows about heartbeats, so its silence means that it is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leased: bool,
}

impl Task {
    pub fn for_workers(place: Option<Place>) -> Self {
        Self { kind: TaskKind::Worker(Assignment { place, ..Assignment::default() }), ..Self::default() }
    }

    pub fn for_queue(job: Job) -> Self {
        Self { kind: TaskKind::Queue(Box::new(job)), ..Self::default() }
    }

    pub fn state(&self) -> State {
        self.status.state()
    }

    pub fn audience(&self) -> Audience {
        match self.kind {
            TaskKind::Worker(_) => Audience::Workers,
            TaskKind::Queue(_) => Audience::Queue,
        }
    }

    pub fn job(&self) -> Option<&Job> {
        match &self.kind {
            TaskKind::Worker(_) => None,
            TaskKind::Queue(job) => Some(job),
        }
    }

    pub fn job_mut(&mut self) -> Result<&mut Job> {
        match &mut self.kind {
            TaskKind::Worker(_) => Err(not_in_queue(self.id)),
            TaskKind::Queue(job) => Ok(job),
        }
    }

    pub fn progress(&self) -> Option<&Progress> {
        self.job().map(|job| &job.progress)
    }

    pub fn place(&self) -> Option<&Place> {
        match &self.kind {
            TaskKind::Worker(assignment) => assignment.place.as_ref(),
            TaskKind::Queue(job) => Some(&job.place),
        }
    }

    pub fn current_claim(&self) -> Option<&Claim> {
        match &self.kind {
            TaskKind::Worker(assignment) => assignment.claim.as_ref(),
            TaskKind::Queue(_) => None,
        }
    }

    pub fn question(&self) -> Option<&Question> {
        match &self.status {
            Status::Question(question) => Some(question),
            _ => None,
        }
    }

    /// Why it has stopped, or why it is back in the queue.
    pub fn explain(&self) -> Option<Explanation> {
        if let TaskKind::Worker(Assignment { lapsed: Some(agent), .. }) = &self.kind {
            let text =
                say!("{agent} fell silent, so its claim lapsed", "{agent} から応答がないため、担当を解除しました");
            return Some(Explanation::new("lapsed", text));
        }
        self.status.explain()
    }

    pub fn is_proposal(&self) -> bool {
        self.status == Status::Held(HoldReason::Proposed)
    }

    pub fn was_thrown_away(&self) -> bool {
        matches!(self.status, Status::Cancelled(CancelReason::Discarded | CancelReason::Undone))
    }

    /// Whether the person's own folder holds edits of this task.
    pub(super) fn has_edited_in_place(&self) -> bool {
        self.job().is_some_and(|job| job.in_place() && job.progress.has_change()) && !self.was_thrown_away()
    }

    /// Whether it has stopped with its edits still in the person's folder.
    pub fn has_left_edits_in_place(&self) -> bool {
        self.has_edited_in_place() && matches!(self.state(), State::Failed | State::Cancelled)
    }

    /// A lower rank runs sooner: what a person asked for now, then unfinished work, the three priorities, and last
    /// the patrols' own rounds, unless what is left of one needs no quota.
    /// Proposals rank below zero, which lists them first among held tasks.
    pub fn rank(&self) -> i64 {
        match self.job() {
            Some(_) if self.is_proposal() => -1,
            Some(job) if job.urgent || job.progress.landing.approved => 0,
            Some(job) if job.is_standing_round() && job.progress.needs_quota() => 5,
            Some(job) if job.progress.is_underway() => 1,
            _ => 2 + self.priority as i64,
        }
    }

    /// Identifies what a person was shown, so that a decision applies to those words, that question and that diff only.
    pub fn fingerprint(&self) -> String {
        let [tools, rules] = [&self.tools, &self.rules].map(|text| text.as_deref().unwrap_or_default());
        let mut shown = vec![self.title.as_str(), &self.prompt, tools, rules];
        // The same question, asked again, is another question.
        let turns = self.progress().map_or(0, |progress| progress.spent.agent_turns).to_string();
        if let Some(job) = self.job()
            && job.progress.is_underway()
        {
            shown.extend([&turns, job.progress.work.head(), job.branch().unwrap_or_default()]);
        }
        if !self.details.is_empty() {
            shown.push(&self.details);
        }
        digest(shown)[..16].to_owned()
    }

    /// Stamps a change that has been decided.
    pub fn touch(&mut self, now: Time) {
        self.updated_at = now;
        if self.state().has_ended() {
            self.ended_at.get_or_insert(now);
        } else {
            self.ended_at = None;
        }
        if self.state() == State::Running {
            self.started_at.get_or_insert(now);
        }
    }

    /// Puts the task under the caps and hours again.
    pub fn clear_urgency(&mut self) {
        if let TaskKind::Queue(job) = &mut self.kind {
            job.urgent = false;
        }
    }

    pub(super) fn enter(&mut self, status: Status) {
        if status.state() != self.state() {
            self.ended_at = None;
        }
        if let TaskKind::Worker(assignment) = &mut self.kind {
            assignment.lapsed = None;
        }
        self.status = status;
    }
}

pub(super) fn not_in_queue(id: TaskId) -> Error {
    Error::conflict(Code::WorkerTask, say!("{id} is a task for workers.", "{id} はワーカー用のタスクです。")).hint(
        say!(
            "Hand it to the queue first: offpeak hand-over {id}",
            "先にキューへ渡してください: offpeak hand-over {id}"
        ),
    )
}
