//! A task's public JSON shape.

use serde::Serialize;

use super::evidence::EvidenceJson;
use crate::{
    base::{Lang, rfc3339},
    store::Entry,
    task::{Audience, Job, Priority, ProjectId, State, TaskId, Verb},
    view::{Detail, TaskView},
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
    reason_code: Option<&'static str>,
    /// When the wait ends, if that is known.
    until: Option<String>,
    question: Option<String>,
    choices: Vec<String>,
    /// What a person can do to it now.
    actions: Vec<Verb>,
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
    evidence: Option<EvidenceJson>,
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

/// One line of a task's timeline.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Event")]
pub struct EventJson {
    at: String,
    kind: String,
    note: String,
}

impl Detail {
    pub fn timeline_json(&self, lang: Lang) -> Vec<EventJson> {
        let event = |entry: &Entry| EventJson {
            at: rfc3339(entry.at),
            kind: entry.kind.clone(),
            note: entry.note.get(lang).to_owned(),
        };
        self.timeline.iter().map(event).collect()
    }
}

impl TaskView {
    pub fn json(&self, lang: Lang) -> TaskJson {
        let task = &self.task;
        let (job, progress) = (task.job(), task.progress());
        let question = task.question();
        TaskJson {
            id: task.id,
            title: task.title.clone(),
            prompt: task.prompt.clone(),
            state: task.state(),
            reason: self.reason.as_ref().map(|reason| reason.text.get(lang).to_owned()),
            reason_code: self.reason.as_ref().map(|reason| reason.code),
            until: self.reason.as_ref().and_then(|reason| reason.until).map(rfc3339),
            question: question.map(|question| question.text.clone()),
            choices: question.map(|question| question.choices.clone()).unwrap_or_default(),
            actions: self.actions.clone(),
            next: self.next,
            phase: self.phase().map(|phase| phase.get(lang).to_owned()),
            audience: task.audience(),
            priority: task.priority,
            after: task.after.clone(),
            project: task.project,
            patrol: job.and_then(|job| Some(job.round.as_ref()?.patrol.clone())),
            dir: task.place().map(|place| place.dir().to_string_lossy().into_owned()),
            branch: job.and_then(Job::branch).map(str::to_owned),
            in_place: job.is_some_and(|job| job.in_place()),
            check: job.and_then(|job| job.check.clone()),
            model: job.and_then(|job| job.model.clone()),
            agent: task.holder().map(str::to_owned),
            machine: self.machine.clone(),
            result: task.details.clone(),
            evidence: progress
                .filter(|progress| progress.is_underway())
                .map(|progress| EvidenceJson::from(&progress.evidence)),
            fixes: progress.map_or(0, |progress| progress.attempts.fixes),
            review_rounds: progress.map_or(0, |progress| progress.attempts.review_rounds),
            commit: progress.and_then(|progress| progress.landing.commit.clone()),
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
