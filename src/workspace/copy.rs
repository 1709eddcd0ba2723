//! The working copy of a repository: putting a task's commit into it, and reading the agent's edits back.

use std::{
    fs,
    path::{Component, Path, PathBuf},
    process::Command,
};

use super::{Workspace, git, git::Git, provide::Ledger, remove};
use crate::{base::Result, task::TaskId};

impl Workspace {
    /// A local clone links the objects rather than copying them. That is safe because no run can write the vault.
    pub(super) fn make_clone_vault(&self, fresh: &Path) -> Result<()> {
        let origin = Git::at(&self.place.root);
        git::text(origin.command(&["clone", "-q", "--bare", "--template=", "--single-branch", "."]).arg(fresh), &[])?;
        let vault = Git { tree: fresh.to_owned(), git_dir: Some(fresh.to_owned()) };
        let common = origin.run(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?;
        let fixed = [
            ("core.bare", "false"),
            ("core.sparseCheckout", "false"),
            ("core.splitIndex", "false"),
            ("lfs.storage", &format!("{common}/lfs")),
        ];
        for (key, value) in fixed.iter() {
            vault.run(&["config", key, value])?;
        }
        Ok(())
    }

    /// Brings a commit of the person's repository into the vault.
    pub fn obtain(&self, commit: &str) -> Result<()> {
        self.git.fetch(&self.place.root, commit)
    }

    /// Takes over a task's commits from the workspace that the repository had at its old path.
    pub fn take_work(&self, old: &Self, task: TaskId, head: &str) -> Result<()> {
        self.git.fetch(&old.vault(), head)?;
        self.keep(task, head)
    }

    /// Makes the copy hold exactly `head`, plus what is provided and the build caches. Returns notes for the log.
    pub fn check_out(&self, task: TaskId, head: &str) -> Result<Vec<String>> {
        self.withdraw_provisions()?;
        self.git.run(&["read-tree", "--reset", "-u", head])?;
        self.git.run(&["clean", "-ffdq"])?;
        fs::create_dir_all(self.dir())?;
        self.restore_spelling()?;
        let notes = self.provide()?;
        self.renew_agents_repository(task, head)?;
        Ok(notes)
    }

    /// Gives the agent a disposable `.git` that borrows the vault's objects. Whatever it did to the last one,
    /// commit messages included, is gone.
    fn renew_agents_repository(&self, task: TaskId, head: &str) -> Result<()> {
        let (own, vault) = (self.root().join(".git"), self.vault());
        remove(&own)?;
        for folder in ["objects/info", "refs/heads/offpeak", "info", "hooks"] {
            fs::create_dir_all(own.join(folder))?;
        }
        let format =
            if head.len() == 64 { "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256" } else { "" };
        fs::write(
            own.join("config"),
            format!("[core]\n{format}\n[user]\nname = offpeak\nemail = offpeak@localhost\n[commit]\ngpgsign = false\n"),
        )?;
        fs::write(own.join("objects/info/alternates"), vault.join("objects").as_os_str().as_encoded_bytes())?;
        fs::write(own.join(format!("refs/heads/offpeak/{task}")), head)?;
        fs::write(own.join("HEAD"), format!("ref: refs/heads/offpeak/{task}\n"))?;
        let exclude = fs::read_to_string(vault.join("info/exclude")).unwrap_or_default();
        fs::write(own.join("info/exclude"), exclude + &self.placeholder_patterns())?;
        // The packed refs carry the tags, from which some builds take their version.
        for file in ["index", "shallow", "packed-refs"].into_iter().filter(|file| vault.join(file).exists()) {
            fs::copy(vault.join(file), own.join(file))?;
        }
        // git trusts an index entry only if the index is newer than the file, so the copy keeps its age.
        Ok(fs::File::open(own.join("index"))?.set_modified(vault.join("index").metadata()?.modified()?)?)
    }

    /// git on the agent's index, if the agent has staged anything. Its repository's settings play no part.
    pub(super) fn agents_index(&self) -> Option<Command> {
        let index = self.root().join(".git/index");
        let own = index.symlink_metadata().ok().filter(|file| file.is_file())?;
        if own.modified().ok() == self.vault().join("index").metadata().ok()?.modified().ok() {
            return None;
        }
        let mut command = self.git.command(&[]);
        command.env("GIT_INDEX_FILE", index);
        Some(command)
    }

    /// What the agent staged although it is ignored, as with `git add -f`, or although it was a submodule's.
    fn forced(&self, mut agents_index: Command, ledger: &Ledger) -> Vec<PathBuf> {
        agents_index.args(["ls-files", "-z", "--cached"]);
        // With no submodule, the ignored ones are all that can be missing from the change.
        if !ledger.has_submodules() {
            agents_index.args(["--ignored", "--exclude-standard"]);
        }
        // An index that the agent damaged forces nothing, and its ignored files are named instead.
        let mut paths = git::paths(&mut agents_index).unwrap_or_default();
        paths.retain(|path| {
            let is_the_persons = ledger.is_provided(path) && self.place.root.join(path).symlink_metadata().is_ok();
            let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
            let is_new = ledger.is_in_submodule(path) || (!is_the_persons && self.was_written(path));
            is_plain && is_new && !self.is_tool_made(path) && !self.root().join(path).is_dir()
        });
        paths
    }

    /// What differs from the vault's index, less what was provided. Also returns the submodules.
    pub(super) fn files_in_copy(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let ledger = self.ledger();
        let forced = self.agents_index().map(|index| self.forced(index, &ledger)).unwrap_or_default();
        let submodules = self.save_submodules()?;
        let mut paths = self.git.paths(&["ls-files", "-z", "--modified", "--others", "--exclude-standard"])?;
        paths.retain(|path| !ledger.is_provided(path));
        paths.extend(forced);
        paths.retain(|path| !submodules.iter().any(|submodule| path.starts_with(submodule)));
        // git lists a repository that the agent made inside the copy as one folder. Its files are work too.
        let nested: Vec<_> = paths.extract_if(.., |path| path.as_os_str().as_encoded_bytes().ends_with(b"/")).collect();
        for folder in nested {
            paths.extend(self.walk(&self.root().join(folder), true));
        }
        Ok((paths, submodules))
    }

    /// Those of `files` that still hold a conflict marker.
    pub fn still_conflicted(&self, files: &[String]) -> Vec<String> {
        let marked = |file: &&String| {
            let content = fs::read(self.root().join(file)).unwrap_or_default();
            [b"<<<<<<< ", b">>>>>>> "]
                .iter()
                .any(|marker| content.split(|byte| *byte == b'\n').any(|line| line.starts_with(*marker)))
        };
        files.iter().filter(marked).cloned().collect()
    }
}
