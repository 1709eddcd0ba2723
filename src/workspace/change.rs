//! Describes a change: its files, its diff, and what the tamper guard makes of it.

use super::{Workspace, git};
use crate::{
    base::{Result, limits},
    task::{
        evidence::{Change, FileChange},
        tamper::{self, Judge, Side},
    },
};

const LISTED_FILES: usize = 100;

/// A change, ready to be stored.
pub struct SavedWork {
    pub base: String,
    pub head: String,
    pub change: Change,
    pub diff: String,
}

impl Workspace {
    pub fn describe(&self, base: String, head: String, check: Option<&str>) -> Result<SavedWork> {
        let mut change = Change::default();
        if base == head {
            return Ok(SavedWork { base, head, change, diff: String::new() });
        }
        // Run beside the vault, so that no `.gitattributes` in the change can pass text off as binary.
        let vault = git::Git { tree: self.vault(), ..self.git.clone() };
        let diff_tree = |args: &[&str]| {
            let mut command = vault
                .command(&[&["diff-tree", "-r", "--no-ext-diff", "--no-textconv"], args, &[&base, &head]].concat());
            command.env("GIT_INDEX_FILE", self.base.join("no-index"));
            command
        };
        for entry in git::text(&mut diff_tree(&["--numstat", "-z", "--no-renames"]), &[])?.split('\0') {
            let mut fields = entry.splitn(3, '\t');
            let (Some(added), Some(removed), Some(path)) = (fields.next(), fields.next(), fields.next()) else {
                continue;
            };
            let lines: Option<(u64, u64)> = added.parse().ok().zip(removed.parse().ok());
            change.file_count += 1;
            change.added += lines.unwrap_or_default().0;
            change.removed += lines.unwrap_or_default().1;
            if change.files.len() < LISTED_FILES {
                change.files.push(FileChange { path: path.to_owned(), lines });
            }
        }
        let ran = git::attempt(&mut diff_tree(&["-p", "-M", "-U5"]), &[], limits::STORED_DIFF_BYTES)?;
        let mut diff = String::from_utf8_lossy(&ran.out).replace('\0', "\u{fffd}");
        if ran.out.len() > limits::STORED_DIFF_BYTES {
            let (size, vault) = (limits::size(limits::STORED_DIFF_BYTES as u64), self.vault());
            diff += &format!(
                "\n[Cut at {size}. See all of it with: git --git-dir {} diff {base} {head}]\n",
                vault.display()
            );
        } else if ran.code != Some(0) {
            return Err(git::failure(&ran));
        }
        change.oversized = diff.len() > limits::REVIEW_DIFF_BYTES;
        if !change.oversized {
            let read = |side, path: &str| {
                let commit = if side == Side::Before { &base } else { &head };
                vault.ask(&["cat-file", "blob", &format!("{commit}:{path}")]).ok().flatten()
            };
            let judge =
                Judge { command: check.unwrap_or_default(), sub: &self.place.sub.to_string_lossy(), read: &read };
            change.tamper = tamper::inspect(&diff, &judge);
        }
        Ok(SavedWork { base, head, change, diff })
    }
}
