//! A task's public JSON shape.

use serde::Serialize;

use super::TaskView;
use crate::{
    base::{Lang, Time, timestamp},
    task::{Audience, Priority, ProjectId, State, TaskId, evidence::Evidence},
};

/// A task in `--json` output and in the API. Times are RFC 3339.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Task")]
pub struct TaskJson {
    id: TaskId,
    title: String,
    prompt: String,
    state: State,
    /// Why it waits or stopped.
    reason: Option<String>,
    reason_code: Option<String>,
    /// When the wait ends, if that is known.
    until: Option<String>,
    question: Option<String>,
    choices: Vec<String>,
    next: bool,
    phase: Option<String>,
    #[serde(rename = "for")]
    audience: Audience,
    priority: Priority,
    after: Vec<TaskId>,
    project: Option<ProjectId>,
    patrol: Option<String>,
    dir: Option<String>,
    branch: Option<String>,
    in_place: bool,
    check: Option<String>,
    model: Option<String>,
    /// The worker that holds it or finished it.
    agent: Option<String>,
    machine: Option<String>,
    /// What the agent or worker said when it finished.
    result: String,
    evidence: Option<Evidence>,
    fixes: u32,
    review_rounds: u32,
    commit: Option<String>,
    /// What the API would have charged; on a subscription, a measure of quota.
    cost_usd: f64,
    duration_seconds: i64,
    /// Identifies these words, this question and this diff. An action that carries it applies to them only.
    fingerprint: String,
    created_at: String,
    updated_at: String,
    started_at: Option<String>,
    ended_at: Option<String>,
}

pub(super) fn rfc3339(time: Time) -> String {
    timestamp(time).to_string()
}

impl TaskView {
    pub fn json(&self, lang: Lang) -> TaskJson {
        let task = &self.task;
        let (job, progress) = (task.job.as_deref(), task.progress());
        let question = progress.and_then(|progress| progress.question.as_ref());
        TaskJson {
            id: task.id,
            title: task.title.clone(),
            prompt: task.prompt.clone(),
            state: task.state,
            reason: self.reason.as_ref().map(|reason| reason.text.get(lang).to_owned()),
            reason_code: self.reason.as_ref().map(|reason| reason.code.clone()),
            until: self.reason.as_ref().and_then(|reason| reason.until).map(rfc3339),
            question: question.map(|question| question.text.clone()),
            choices: question.map(|question| question.choices.clone()).unwrap_or_default(),
            next: self.next,
            phase: self.phase().map(|phase| phase.get(lang).to_owned()),
            audience: task.audience(),
            priority: task.priority,
            after: task.after.clone(),
            project: task.project,
            patrol: job.and_then(|job| Some(job.round.as_ref()?.patrol.clone())),
            dir: task.place.as_ref().map(|place| place.dir().to_string_lossy().into_owned()),
            branch: job.and_then(|job| job.branch.clone()),
            in_place: job.is_some_and(|job| job.in_place()),
            check: job.and_then(|job| job.check.clone()),
            model: job.and_then(|job| job.model.clone()),
            agent: task.holder().map(str::to_owned),
            machine: self.machine.clone(),
            result: task.details.clone(),
            evidence: progress.filter(|progress| progress.is_underway()).map(|progress| progress.evidence.clone()),
            fixes: progress.map_or(0, |progress| progress.attempts.fixes),
            review_rounds: progress.map_or(0, |progress| progress.attempts.review_rounds),
            commit: progress.and_then(|progress| progress.landed.clone()),
            cost_usd: self.dollars(),
            duration_seconds: self.seconds,
            fingerprint: task.fingerprint(),
            created_at: rfc3339(task.created_at),
            updated_at: rfc3339(task.updated_at),
            started_at: task.started_at.map(rfc3339),
            ended_at: task.ended_at.map(rfc3339),
        }
    }
}
