//! A patrol, as JSON.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    base::{Lang, Time, rfc3339},
    context::records::Publication,
    patrol::{Frequency, Kind, Patrol, Target, Visit},
    task::{Candidate, Place, TaskId},
    view::PatrolView,
};

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Patrol")]
pub struct PatrolJson {
    name: String,
    kind: Kind,
    instructions: String,
    pace: String,
    anytime: bool,
    rounds: u32,
    /// When and why it runs next, or does not.
    reason: String,
    reason_code: &'static str,
    until: Option<String>,
    next_target: Option<PathBuf>,
    /// The round or fix that is under way.
    task: Option<TaskId>,
    last: Option<RoundJson>,
    targets: Vec<TargetJson>,
    /// What waits for the person to pick.
    candidates: Vec<CandidateJson>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Round")]
struct RoundJson {
    task: TaskId,
    at: String,
    dir: PathBuf,
    articles: Vec<String>,
    result: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Target")]
struct TargetJson {
    dir: PathBuf,
    check: Option<String>,
    frequency: Frequency,
    visits: u32,
    last_article: Option<String>,
    declined: Vec<String>,
    unpublished: Vec<UnpublishedJson>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Unpublished")]
struct UnpublishedJson {
    id: TaskId,
    title: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Candidate")]
struct CandidateJson {
    title: String,
    detail: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Publication")]
pub struct PublicationJson {
    /// In Unix seconds.
    at: Time,
    /// Absent while it runs.
    succeeded: Option<bool>,
    /// The end of what it printed.
    output: String,
}

impl PatrolView {
    pub fn json(&self, lang: Lang) -> PatrolJson {
        let Patrol { name, instructions, kind, pace, anytime, targets, rounds, last, open, picks, .. } =
            self.patrol.clone();
        let last = last.map(|Visit { task, at, dir, articles, result }| RoundJson {
            task,
            at: rfc3339(at),
            dir,
            articles,
            result: result.map(|result| result.get(lang).to_owned()),
        });
        let candidates = picks.into_iter().flat_map(|picks| picks.candidates);
        PatrolJson {
            name,
            kind,
            instructions,
            pace: pace.to_string(),
            anytime,
            rounds,
            reason: self.reason.text.get(lang).to_owned(),
            reason_code: self.reason.code,
            until: self.reason.until.map(rfc3339),
            next_target: self.upcoming.as_ref().map(Place::dir),
            task: open.map(|open| open.task),
            last,
            targets: targets.into_iter().map(Into::into).collect(),
            candidates: candidates.map(|Candidate { title, detail }| CandidateJson { title, detail }).collect(),
        }
    }
}

impl From<Target> for TargetJson {
    fn from(Target { place, check, frequency, visits, cursor, declined, unpublished, .. }: Target) -> Self {
        let unpublished = unpublished.into_iter().map(|(id, title)| UnpublishedJson { id, title }).collect();
        Self { dir: place.dir(), check, frequency, visits, last_article: cursor, declined, unpublished }
    }
}

impl From<Publication> for PublicationJson {
    fn from(Publication { at, succeeded, output }: Publication) -> Self {
        Self { at, succeeded, output }
    }
}
