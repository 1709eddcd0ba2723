//! The queue's status, its notices and its diagnosis, as JSON.

use schemars::JsonSchema;
use serde::Serialize;

use super::TaskJson;
use crate::{
    base::{Lang, Result, Text, rfc3339},
    schedule::Peer,
    store::Entry,
    task::{State, Tally, TaskId},
    view::QueueStatus,
};

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Status")]
pub struct StatusJson {
    /// What the queue is doing, or why it is not.
    summary: String,
    reason_code: &'static str,
    until: Option<String>,
    paused: bool,
    daemon: bool,
    usage: UsageJson,
    hours: String,
    running: Vec<TaskJson>,
    next: Option<TaskJson>,
    /// Questions, approvals, failures, proposals and patrols' picks.
    needs_you: i64,
    queue: CountsJson,
    workers: CountsJson,
    /// Empty unless the queue is shared.
    machines: Vec<MachineJson>,
    notes: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Usage")]
struct UsageJson {
    five_hour: WindowJson,
    weekly: WindowJson,
    read_at: Option<String>,
}

/// In percent.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Window")]
struct WindowJson {
    used: Option<f64>,
    cap: f64,
    resets_at: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Counts")]
struct CountsJson {
    held: i64,
    queued: i64,
    running: i64,
    question: i64,
    approval: i64,
    done: i64,
    failed: i64,
    cancelled: i64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Machine")]
struct MachineJson {
    name: String,
    account: String,
    this: bool,
    present: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Notice")]
pub struct NoticeJson {
    id: i64,
    at: String,
    kind: String,
    task: Option<TaskId>,
    title: Option<String>,
    message: String,
}

/// One thing that `doctor` looked at.
#[derive(Debug, Serialize, serde::Deserialize, JsonSchema)]
#[schemars(rename = "Diagnosis")]
pub struct DiagnosisJson {
    pub name: String,
    pub ok: bool,
    pub detail: String,
    pub fix: Option<String>,
}

impl QueueStatus {
    pub fn json(&self, lang: Lang) -> StatusJson {
        let windows = self.windows();
        let [five_hour, weekly] = [&windows[0], &windows[1]].map(|(_, window, cap)| WindowJson {
            used: window.map(|window| window.used),
            cap: *cap,
            resets_at: window.and_then(|window| window.resets_at).map(rfc3339),
        });
        let machine = |Peer { name, account, this, present, .. }| MachineJson { name, account, this, present };
        StatusJson {
            summary: self.summary.text.get(lang).to_owned(),
            reason_code: self.summary.code,
            until: self.summary.until.map(rfc3339),
            paused: self.paused,
            daemon: self.daemon,
            usage: UsageJson { five_hour, weekly, read_at: self.reading.as_ref().map(|reading| rfc3339(reading.at)) },
            hours: self.limits.hours.to_string(),
            running: self.running.iter().map(|view| view.json(lang)).collect(),
            next: self.next.as_ref().map(|view| view.json(lang)),
            needs_you: self.needs_you,
            queue: self.queue.into(),
            workers: self.workers.into(),
            machines: self.machines.iter().cloned().map(machine).collect(),
            notes: self.notes.iter().map(|note| note.get(lang).to_owned()).collect(),
        }
    }
}

impl From<Tally> for CountsJson {
    fn from(tally: Tally) -> Self {
        let count = |state| tally.of(&[state]);
        Self {
            held: count(State::Held),
            queued: count(State::Queued),
            running: count(State::Running),
            question: count(State::Question),
            approval: count(State::Approval),
            done: count(State::Done),
            failed: count(State::Failed),
            cancelled: count(State::Cancelled),
        }
    }
}

impl NoticeJson {
    pub fn new(entry: Entry, title: Option<String>, lang: Lang) -> Self {
        Self {
            id: entry.id,
            at: rfc3339(entry.at),
            kind: entry.kind,
            task: entry.task,
            title,
            message: entry.note.get(lang).to_owned(),
        }
    }
}

impl DiagnosisJson {
    pub fn new(name: &str, result: &Result<Text>, lang: Lang) -> Self {
        let (detail, fix) = match result {
            Ok(detail) => (detail, None),
            Err(error) => (&error.message, error.hint.as_ref()),
        };
        Self {
            name: name.to_owned(),
            ok: result.is_ok(),
            detail: detail.get(lang).to_owned(),
            fix: fix.map(|fix| fix.get(lang).to_owned()),
        }
    }
}
