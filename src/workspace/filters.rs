//! git's content filters. A file must reach the person's repository as their own git would have stored it.

use std::{collections::BTreeSet, fs, path::Path};

use super::{
    Workspace,
    checkout::Changed,
    git::{self, Git},
    remove,
    repo::Repo,
};
use crate::{
    base::{Code, Error, Result},
    say,
};

impl Workspace {
    /// Gives the vault the repository's own LFS filter and attributes. Other filters of its own, such as git-crypt's,
    /// would need its keys.
    pub(super) fn follow_filters(&self) -> Result<()> {
        let Some(repo) = Repo::at(&self.place.root) else { return Ok(()) };
        let attributes = fs::read(repo.common_dir().join("info/attributes")).unwrap_or_default();
        fs::write(self.vault().join("info/attributes"), attributes)?;

        let wanted = config(&repo.git, r"^filter\.lfs\.")?;
        if wanted.is_empty() || wanted == config(&self.git, r"^filter\.lfs\.")? {
            return Ok(());
        }
        for (key, value) in &wanted {
            self.git.run(&["config", key, value])?;
        }
        // The copy may hold pointers. Without an index, every file is written anew.
        remove(&self.vault().join("index"))
    }

    /// Refuses a change to a file whose filter has not seen it: git-crypt's would land in plain text.
    pub fn expect_filtered(&self, repo: &Repo, commits: [&str; 2], changes: &[Changed]) -> Result<()> {
        for commit in commits {
            let filtered = self.filtered(repo, commit, changes)?;
            for filter in filtered.iter().map(|(_, filter)| filter).collect::<BTreeSet<_>>() {
                let keys = format!(r"^filter\.{}\.(clean|process)$", regex_lite::escape(filter));
                let theirs = config(&repo.git, &keys)?;
                // A locked git-crypt repository has no filter configured.
                let has_run =
                    if theirs.is_empty() { !filter.contains("crypt") } else { theirs == config(&self.git, &keys)? };
                if !has_run && let Some((path, _)) = filtered.iter().find(|(_, name)| name == filter) {
                    return Err(unfiltered(path, filter));
                }
            }
        }
        Ok(())
    }

    /// The changed paths that have a filter, by the attributes of `commit` and not by those that are checked out.
    fn filtered(&self, repo: &Repo, commit: &str, changes: &[Changed]) -> Result<Vec<(String, String)>> {
        let paths: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        let folders: BTreeSet<&Path> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let files: Vec<_> = folders.iter().map(|folder| folder.join(".gitattributes")).collect();
        let mut entries = Vec::new();
        for files in files.chunks(1000) {
            entries.extend(git::bytes(repo.git.command(&["ls-tree", "-z", commit, "--"]).args(files), &[])?);
        }
        let scratch = tempfile::tempdir_in(&self.base)?;
        let with_index = |args: &[&str], input: &[u8]| {
            git::bytes(repo.git.command(args).env("GIT_INDEX_FILE", scratch.path().join("index")), input)
        };
        if !entries.is_empty() {
            with_index(&["-c", "core.splitIndex=false", "update-index", "-z", "--index-info"], &entries)?;
        }
        let answer = with_index(&["check-attr", "--cached", "-z", "--stdin", "filter"], &git::joined(&paths))?;
        let fields: Vec<_> = git::split(&answer).map(String::from_utf8_lossy).collect();
        let mut filtered = Vec::new();
        for [path, _, filter] in fields.as_chunks().0 {
            if !matches!(&**filter, "unspecified" | "unset" | "set") {
                filtered.push((path.to_string(), filter.to_string()));
            }
        }
        Ok(filtered)
    }
}

/// The settings that match `pattern` and are in effect, whichever file they come from.
fn config(git: &Git, pattern: &str) -> Result<std::collections::BTreeMap<String, String>> {
    let listing = git.ask(&["config", "-z", "--get-regexp", pattern])?.unwrap_or_default();
    let entries = listing.split('\0').filter_map(|entry| entry.split_once('\n'));
    Ok(entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
}

fn unfiltered(path: &str, filter: &str) -> Error {
    let message = say!(
        "{path} goes through the git filter {filter}, which offpeak does not run.",
        "{path} は git フィルタ {filter} の対象ですが、offpeak は実行しません。"
    );
    Error::failed(Code::GitFilter, message).hint(say!(
        "Apply the diff yourself, or add the task with --in-place.",
        "差分を手で適用するか、--in-place で追加してください。"
    ))
}
