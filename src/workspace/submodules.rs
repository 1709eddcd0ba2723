//! Submodules. The copy has their files as plain files; what lands is which submodules there are, and at which commits.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    Workspace,
    git::{self, Git},
    remove,
};
use crate::base::Result;

const LIST: &str = ".gitmodules";

impl Workspace {
    /// Writes out a submodule's files at `commit`, from the person's own copy of it. Returns notes for the log.
    pub(super) fn export_submodule(&self, path: &Path, commit: &str) -> Result<Vec<String>> {
        let (source, target) = (Git::at(&self.place.root.join(path)), self.root().join(path));
        fs::create_dir_all(&target)?;
        if !source.tree.join(".git").exists() || source.resolve(&format!("{commit}^{{commit}}"))?.is_none() {
            return Ok(vec![format!("The submodule {} is not checked out in your repository.", path.display())]);
        }
        let scratch = tempfile::tempdir_in(&self.base)?;
        let command = |args: &[&str]| {
            let mut command = source.command(args);
            command.env("GIT_INDEX_FILE", scratch.path().join("index"));
            command
        };
        git::text(&mut command(&["read-tree", commit]), &[])?;
        git::text(&mut command(&["checkout-index", "-a", "-f", &format!("--prefix={}/", target.display())]), &[])?;
        let mut notes = Vec::new();
        for (inner, commit) in gitlinks(&mut command(&[]))? {
            notes.extend(self.export_submodule(&path.join(inner), &commit)?);
        }
        Ok(notes)
    }

    /// Brings the vault's index in line with the submodules that the agent removed, moved or repointed. A removal that
    /// it left half done is completed. Returns the folders of the submodules that there are now.
    pub(super) fn save_submodules(&self) -> Result<Vec<PathBuf>> {
        let had_some = self.ledger().has_submodules();
        if !had_some && !self.root().join(LIST).is_file() {
            return Ok(Vec::new());
        }
        let before = gitlinks(&mut self.git.command(&[]))?;
        let listed_before = self.listed(&["--blob", ":.gitmodules"])?;
        let listed =
            if self.root().join(LIST).is_symlink() { BTreeMap::new() } else { self.listed(&["--file", LIST])? };
        let mut after = match self.agents_index() {
            Some(mut command) => gitlinks(&mut command).unwrap_or_else(|_| before.clone()),
            None => before.clone(),
        };
        after.retain(|path, _| {
            let was_never_listed = before.contains_key(path) && !listed_before.contains_key(path);
            self.root().join(path).is_dir() && (listed.contains_key(path) || was_never_listed)
        });

        for path in before.keys().filter(|path| !after.contains_key(*path)) {
            self.git.feed(&["update-index", "--force-remove", "-z", "--stdin"], std::slice::from_ref(path))?;
            if let Some(name) = listed.get(path) {
                self.git.run(&["config", "--file", LIST, "--remove-section", &format!("submodule.{name}")])?;
                if fs::read_to_string(self.root().join(LIST))?.trim().is_empty() {
                    remove(&self.root().join(LIST))?;
                }
            }
        }
        for (path, commit) in after.iter().filter(|(path, commit)| before.get(*path) != Some(commit)) {
            let entry = format!("160000,{commit},{}", path.display());
            self.git.run(&["update-index", "--add", "--replace", "--cacheinfo", &entry])?;
        }
        Ok(after.into_keys().collect())
    }

    /// The name of each submodule in a `.gitmodules`, by its path.
    fn listed(&self, source: &[&str]) -> Result<BTreeMap<PathBuf, String>> {
        let args = [&["config", "-z"], source, &["--get-regexp", r"^submodule\..*\.path$"]].concat();
        let mut listed = BTreeMap::new();
        for entry in self.git.ask(&args)?.unwrap_or_default().split('\0') {
            if let Some((name, path)) = entry.strip_prefix("submodule.").and_then(|entry| entry.split_once(".path\n")) {
                listed.insert(path.into(), name.to_owned());
            }
        }
        Ok(listed)
    }
}

/// The commit of each submodule in the index that `git` uses.
pub(super) fn gitlinks(git: &mut Command) -> Result<BTreeMap<PathBuf, String>> {
    let listing = git::text(git.args(["ls-files", "-z", "--stage"]), &[])?;
    let entries = listing.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once(" 0\t"));
    Ok(entries.map(|(commit, path)| (path.into(), commit.to_owned())).collect())
}
