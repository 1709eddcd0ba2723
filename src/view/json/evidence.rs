//! The evidence on a change, as JSON.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::task::{
    evidence::{Change, CheckRun, Denial, DenialKind, Evidence, FileChange, Finding, LeftOut, Severity},
    tamper::{Hit, HitKind},
};

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Evidence")]
pub struct EvidenceJson {
    change: ChangeJson,
    /// The check before the agent started.
    baseline: Option<CheckRunJson>,
    /// The check on the change as it stands.
    check: Option<CheckRunJson>,
    /// The reviewer's findings on the change as it stands; absent without a verdict.
    review: Option<Vec<FindingJson>>,
    /// What the sandbox refused.
    denials: Vec<DenialJson>,
    /// What the agent made that cannot land with the change.
    left_out: Option<LeftOutJson>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Change")]
struct ChangeJson {
    file_count: usize,
    added: u64,
    removed: u64,
    /// The first of the changed files; the diff has them all.
    files: Vec<FileJson>,
    /// The diff is larger than the tamper guard and a reviewer can read.
    oversized: bool,
    tamper: Vec<HitJson>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "FileChange")]
struct FileJson {
    path: String,
    /// Lines added and removed; absent for a binary file.
    lines: Option<(u64, u64)>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Hit")]
struct HitJson {
    kind: HitKind,
    file: String,
    /// Diff lines, each with its `+` or `-`.
    lines: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "CheckRun")]
pub struct CheckRunJson {
    /// Absent if it was ended for silence or by a signal.
    exit_code: Option<i32>,
    /// The useful part of what it printed.
    output: String,
    seconds: i64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Finding")]
struct FindingJson {
    severity: Severity,
    file: Option<String>,
    summary: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Denial")]
struct DenialJson {
    kind: DenialKind,
    name: String,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "LeftOut")]
struct LeftOutJson {
    files: Vec<String>,
    /// Where they are kept, on the machine that ran the task.
    folder: PathBuf,
}

impl From<&Evidence> for EvidenceJson {
    fn from(evidence: &Evidence) -> Self {
        let Evidence { change, baseline, check, review, denials, left_out } = evidence.clone();
        let finding = |Finding { severity, file, summary }| FindingJson { severity, file, summary };
        Self {
            change: change.into(),
            baseline: baseline.map(Into::into),
            check: check.map(Into::into),
            review: review.map(|findings| findings.into_iter().map(finding).collect()),
            denials: denials.into_iter().map(|Denial { kind, name }| DenialJson { kind, name }).collect(),
            left_out: left_out.map(|LeftOut { files, folder }| LeftOutJson { files, folder }),
        }
    }
}

impl From<Change> for ChangeJson {
    fn from(Change { file_count, added, removed, files, oversized, tamper }: Change) -> Self {
        let files = files.into_iter().map(|FileChange { path, lines }| FileJson { path, lines }).collect();
        let tamper = tamper.into_iter().map(|Hit { kind, file, lines }| HitJson { kind, file, lines }).collect();
        Self { file_count, added, removed, files, oversized, tamper }
    }
}

impl From<CheckRun> for CheckRunJson {
    fn from(CheckRun { exit_code, output, seconds }: CheckRun) -> Self {
        Self { exit_code, output, seconds }
    }
}
