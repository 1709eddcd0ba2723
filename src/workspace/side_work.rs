//! What an agent left only in its disposable repository: on a side branch, in a stash, or in the index.
//!
//! It is turned into patches, which are then kept and named like any other file that cannot land.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use walkdir::WalkDir;

use super::{Workspace, git, is_inside, remove};
use crate::base::Result;

/// Where the patches lie in the working copy, so that the agent can apply them in a later turn.
pub(super) const PATCHES: &str = ".git/left-out";

impl Workspace {
    /// Writes a patch for whatever the agent's repository changes in files that `head` leaves as they were.
    pub(super) fn write_side_work(&self, base: &str, head: &str) -> Result<()> {
        let landing: HashSet<PathBuf> = self.git.changed(base, head)?.into_iter().collect();
        for (name, commit) in self.side_commits() {
            let list = &mut on_agents_objects(self.git.command(&[]));
            // A commit that the agent damaged holds nothing to keep.
            let mut paths =
                git::paths(list.args(["diff-tree", "-r", "-z", "--name-only", base, &commit])).unwrap_or_default();
            paths.retain(|path| !landing.contains(path));
            self.write_patch(&name, self.git.command(&["diff-tree", "-r", "-p", "--binary", base, &commit]), &paths)?;
        }
        let (Some(list), Some(mut diff)) = (self.agents_index(), self.agents_index()) else { return Ok(()) };
        let mut paths = untracked_or_chmodded(list, base);
        paths.retain(|path| !landing.contains(path));
        diff.args(["diff-index", "--cached", "-p", "--binary", base]);
        self.write_patch("index", diff, &paths)
    }

    /// The stash, and the branches other than the one that is checked out, each with its commit.
    fn side_commits(&self) -> Vec<(String, String)> {
        let own = self.root().join(".git");
        let current = fs::read_to_string(own.join("HEAD")).unwrap_or_default();
        let mut commits = Vec::new();
        for start in ["refs/stash", "refs/heads"] {
            for entry in WalkDir::new(own.join(start)).follow_root_links(false).into_iter().flatten() {
                let name = entry.path().strip_prefix(&own).unwrap_or(entry.path()).to_string_lossy();
                if !entry.file_type().is_file() || current.trim_end() == format!("ref: {name}") {
                    continue;
                }
                let commit = fs::read_to_string(entry.path()).unwrap_or_default().trim_end().to_owned();
                if commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    commits.push((name.trim_start_matches("refs/").replace('/', "-"), commit));
                }
            }
        }
        commits
    }

    fn write_patch(&self, name: &str, diff: Command, paths: &[PathBuf]) -> Result<()> {
        let patch = Path::new(PATCHES).join(format!("{name}.patch"));
        if paths.is_empty() || !is_inside(self.root(), &patch) {
            return Ok(());
        }
        // Past some number the names no longer fit on a command line, and the patch is then the whole difference.
        let named = if paths.len() <= 500 { paths } else { &[] };
        let content = git::bytes(on_agents_objects(diff).arg("--").args(named), &[])?;
        fs::create_dir_all(self.root().join(PATCHES))?;
        remove(&self.root().join(&patch))?;
        Ok(fs::write(self.root().join(patch), content)?)
    }
}

/// What `git rm --cached` and `git update-index --chmod` did, which the files do not show.
fn untracked_or_chmodded(agents_index: Command, base: &str) -> Vec<PathBuf> {
    let list = &mut on_agents_objects(agents_index);
    let listing = git::bytes(list.args(["diff-index", "--cached", "-z", base]), &[]).unwrap_or_default();
    let fields: Vec<_> = git::split(&listing).collect();
    let mut paths = Vec::new();
    for [facts, path] in fields.as_chunks().0 {
        let mode_differs = facts.ends_with(b"M") && facts.get(1..7) != facts.get(8..14);
        if facts.ends_with(b"D") || mode_differs {
            paths.push(OsStr::from_bytes(path).into());
        }
    }
    paths
}

/// Lets the vault's git read the agent's objects. The agent's settings play no part.
fn on_agents_objects(mut command: Command) -> Command {
    command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", ".git/objects");
    command
}
