//! What is known about a change: the facts that approval rests on.

use serde::{Deserialize, Serialize};

use super::tamper::Hit;
use crate::{base::Text, keywords, say};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub change: Change,
    /// The check before the agent started.
    pub baseline: Option<CheckRun>,
    /// The check on the change as it stands.
    pub check: Option<CheckRun>,
    /// The reviewer's findings on the change as it stands; absent without a verdict.
    pub review: Option<Vec<Finding>>,
    /// What the sandbox refused.
    pub denials: Vec<Denial>,
    /// What the agent made that cannot land with the change.
    pub left_out: Option<LeftOut>,
}

/// Ignored files, and edits in submodules.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub files: Vec<String>,
    /// Where they are kept, on the machine that ran the task.
    pub folder: std::path::PathBuf,
}

impl LeftOut {
    pub fn summary(&self) -> Text {
        let (files, folder) = (crate::base::named(&self.files), self.folder.display());
        say!(
            "{files} (ignored by git, in a submodule, or set aside by the agent); kept in {folder}",
            "{files}（git の無視対象、サブモジュール内、またはエージェントが退避した変更）。{folder} に保存しています"
        )
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub file_count: usize,
    pub added: u64,
    pub removed: u64,
    /// The first of the changed files; the diff has them all.
    pub files: Vec<FileChange>,
    /// The diff is larger than the tamper guard and a reviewer can read.
    pub oversized: bool,
    pub tamper: Vec<Hit>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// Lines added and removed; absent for a binary file.
    pub lines: Option<(u64, u64)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    /// Absent if it was ended for silence or by a signal.
    pub exit_code: Option<i32>,
    /// The useful part of what it printed.
    pub output: String,
    pub seconds: i64,
}

impl CheckRun {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }

    /// The line that shows that the command never got as far as checking anything.
    pub fn could_not_start(&self) -> Option<&str> {
        const SIGNS: &[&str] = &[
            "bwrap: ",
            "sandbox-exec: ",
            ": No module named pytest",
            "Missing script: ",
            "could not find `Cargo.toml`",
            "No targets specified and no makefile",
            "No rule to make target 'test'.",
            "No rule to make target `test'.",
            "Could not read package.json",
            "go.mod file not found",
            "Failed to spawn: `",
        ];
        let is_sign = |line: &&str| {
            SIGNS.iter().any(|sign| line.contains(sign))
                || (line.starts_with("/bin/sh: ") && line.contains("yntax error"))
        };
        match self.exit_code {
            Some(0) => None,
            // The shell's codes for a program that is missing or cannot be executed.
            Some(126 | 127) => {
                Some(self.output.lines().rfind(|line| line.contains(": ")).unwrap_or("command not found"))
            }
            _ => self.output.lines().take(10).find(is_sign),
        }
    }

    pub fn label(&self) -> Text {
        match self.exit_code {
            Some(0) => say!("passed", "成功"),
            Some(code) => say!("failed (exit {code})", "失敗（終了コード {code}）"),
            None => say!("did not finish", "完了せず"),
        }
    }
}

keywords! {
    Severity { Serious = "serious", Minor = "minor" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    #[serde(default)]
    pub file: Option<String>,
    pub summary: String,
}

keywords! {
    DenialKind { Path = "path", Host = "host", Tool = "tool" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub kind: DenialKind,
    pub name: String,
}

impl Evidence {
    pub fn serious_findings(&self) -> impl Iterator<Item = &Finding> {
        self.review.iter().flatten().filter(|finding| finding.severity == Severity::Serious)
    }

    /// The denials that a person can lift.
    pub fn allowable_denials(&self) -> impl Iterator<Item = &Denial> {
        self.denials.iter().filter(|denial| denial.kind != DenialKind::Tool)
    }

    /// One line each for the change, the check and the review, as every door shows them.
    pub fn change_summary(&self) -> Text {
        let Change { file_count, added, removed, .. } = self.change;
        let s = if file_count == 1 { "" } else { "s" };
        match file_count {
            0 => say!("nothing", "なし"),
            _ => say!("{file_count} file{s}, +{added} −{removed}", "{file_count} ファイル、+{added} −{removed}"),
        }
    }

    pub fn check_summary(&self) -> Text {
        let label = |run: &Option<CheckRun>| run.as_ref().map_or(say!("not run", "未実行"), CheckRun::label);
        let (Text { en: before, ja: ja_before }, Text { en: after, ja: ja_after }) =
            (label(&self.baseline), label(&self.check));
        say!("before: {before}; after: {after}", "変更前: {ja_before}、変更後: {ja_after}")
    }

    pub fn review_summary(&self) -> Text {
        let serious = self.serious_findings().count();
        match self.review.as_ref().map(|findings| findings.len() - serious) {
            None => say!("no verdict", "判定なし"),
            Some(0) if serious == 0 => say!("clean", "指摘なし"),
            Some(minor) => say!("{serious} serious, {minor} minor", "重大 {serious} 件、軽微 {minor} 件"),
        }
    }

    pub fn denied_names(&self) -> String {
        self.denials.iter().map(|denial| denial.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}
