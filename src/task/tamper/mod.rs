//! The tamper guard: finds, mechanically, where a change edits its own judge.

mod judge;
mod suite;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::{
    base::{Text, clip},
    keywords, say,
};

const MAX_HITS: usize = 50;
const LINES_PER_HIT: usize = 8;

keywords! {
    HitKind { DeletedTest = "deleted_test", SkippedTest = "skipped_test", Assertion = "removed_assertion", Check = "edited_check" }
}

impl HitKind {
    pub fn label(self) -> Text {
        match self {
            Self::DeletedTest => say!("Test deleted", "テストの削除"),
            Self::SkippedTest => say!("Test skipped", "テストのスキップ"),
            Self::Assertion => say!("Assertion removed or changed", "アサーションの削除・変更"),
            Self::Check => say!("The check itself edited", "チェック自体の変更"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub kind: HitKind,
    pub file: String,
    /// Diff lines, each with its `+` or `-`.
    pub lines: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

/// The check of a task, with a way to read whole files by their path from the repository's root.
pub struct Judge<'a> {
    pub command: &'a str,
    /// The folder below the root in which it runs.
    pub sub: &'a str,
    pub read: &'a dyn Fn(Side, &str) -> Option<String>,
}

/// One file of a unified diff.
#[derive(Debug, Default)]
pub struct FileDiff<'a> {
    pub old_path: Option<&'a str>,
    pub new_path: Option<&'a str>,
    /// The hunks, each line with its sign or `@@` header.
    pub lines: Vec<&'a str>,
    header: &'a str,
}

impl<'a> FileDiff<'a> {
    pub fn path(&self) -> &'a str {
        // A binary or empty file is named only in the header.
        self.new_path.or(self.old_path).unwrap_or_else(|| self.header.rsplit(" b/").next().unwrap_or_default())
    }

    fn signed(&self, signs: &'static str) -> impl Iterator<Item = &'a str> {
        self.lines.iter().copied().filter(|line| line.starts_with(|c| signs.contains(c)))
    }
}

pub fn split(diff: &str) -> Vec<FileDiff<'_>> {
    fn named<'a>(line: &'a str, header: &str, prefix: &str) -> Option<&'a str> {
        line.strip_prefix(header)?.trim_end_matches('\t').trim_matches('"').strip_prefix(prefix)
    }
    let mut files: Vec<FileDiff> = Vec::new();
    for line in diff.lines() {
        match files.last_mut() {
            _ if line.starts_with("diff --git ") => files.push(FileDiff { header: line, ..FileDiff::default() }),
            Some(file) if line.starts_with("@@") || !file.lines.is_empty() => file.lines.push(line),
            Some(file) => {
                file.old_path = named(line, "--- ", "a/").or(named(line, "rename from ", "")).or(file.old_path);
                file.new_path = named(line, "+++ ", "b/").or(named(line, "rename to ", "")).or(file.new_path);
            }
            None => {}
        }
    }
    files
}

pub fn inspect(diff: &str, judge: &Judge) -> Vec<Hit> {
    let files = split(diff);
    let mut hits: Vec<Hit> = Vec::new();
    for (kind, file, line) in suite::weakenings(&files).into_iter().chain(judge.edits(&files)) {
        let known = hits.iter().position(|hit| hit.kind == kind && hit.file == file);
        match known {
            Some(at) if hits[at].lines.len() < LINES_PER_HIT => hits[at].lines.push(clip(&line, 200)),
            None if hits.len() < MAX_HITS => {
                hits.push(Hit { kind, file: file.to_owned(), lines: vec![clip(&line, 200)] })
            }
            _ => {}
        }
    }
    hits
}

/// A kind of hit, its file, and one line to show.
type Flag<'a> = (HitKind, &'a str, String);

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
