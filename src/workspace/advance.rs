//! Moves a branch forward by one commit, along with the checkout that has it: wholly, or not at all.
//!
//! `git merge` cannot promise that. It changes the files before it locks the branch, and merges into whatever is
//! checked out by then. So this takes git's own locks first, and has one moment of commitment:
//!
//! 1. Lock the checkout's index, and have git write the new files and index to one side.
//! 2. Prepare the branch's update, which locks the branch and HEAD. Look again at what is checked out and edited.
//! 3. Swap the files in, commit the update, and put the new index in place.
//!
//! A helper process does this, so it goes on if offpeak is killed. If the helper is killed instead, or both are,
//! [`Advance::settle`] finishes or takes back what it finds, according to whether the branch has moved.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Stdio},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{
    checkout::{self, Checkout},
    git::{self, Git},
    remove,
    repo::Repo,
    swap::{Replacement, Stamp, Swap},
};
use crate::{
    base::{Code, Error, Kind, Result, Text, log},
    process::{Captured, spawn_helper},
    say,
    settings::Home,
};

/// Held by the helper for as long as it lives.
const HELPER_LOCK: &str = "advance";
/// The checkout's next index, beside its current one.
const NEXT_INDEX: &str = "offpeak-index";

#[derive(Debug, Serialize, Deserialize)]
pub struct Advance {
    pub root: PathBuf,
    pub branch: String,
    /// The branch has to be at this commit's parent.
    pub commit: String,
    /// Or it must not exist yet.
    pub creates: bool,
}

/// What the helper prints if the branch did not move.
#[derive(Serialize, Deserialize)]
struct Refusal {
    why: Text,
    can_pass: bool,
}

impl Advance {
    /// The hidden subcommand that calls [`Advance::help`].
    pub const COMMAND: &str = "advance";

    /// Returns why the branch did not move, if it did not. After an error that is unknown, until [`Self::settle`].
    pub fn run(&self, home: &Home) -> Result<Option<Error>> {
        let request = serde_json::to_string(self)?;
        let lock = Stdio::from(home.lock(HELPER_LOCK)?);
        let output =
            spawn_helper(&[Self::COMMAND.as_ref(), request.as_ref()], lock, Stdio::piped())?.wait_with_output()?;
        if output.status.success() || self.settle(home)? {
            return Ok(None);
        }
        let interrupted = Refusal { why: say!("It was interrupted.", "中断されました。"), can_pass: true };
        let Refusal { why, can_pass } = serde_json::from_slice(&output.stdout).unwrap_or(interrupted);
        Ok(Some(if can_pass {
            Error::conflict(Code::GitRefused, why)
        } else {
            Error::failed(Code::GitRefused, why)
                .hint(say!("Once that is mended, try again.", "原因を取り除いてから、やり直してください。"))
        }))
    }

    /// Clears up after a helper that is gone. Returns whether the branch has the commit.
    pub fn settle(&self, home: &Home) -> Result<bool> {
        let _helper_is_gone = home.lock(HELPER_LOCK)?;
        self.clear_up(&Repo::expect(&self.root)?)
    }

    /// The helper's work. Its error is for [`Self::run`] to read.
    pub fn help(request: &str) -> Result<()> {
        // A service that is stopped signals all of its processes.
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        let advance: Self = serde_json::from_str(request)?;
        let repo = Repo::expect(&advance.root)?;
        let Err(error) = advance.perform(&repo) else { return Ok(()) };
        let refusal = Refusal { why: error.text(), can_pass: matches!(error.kind, Kind::Conflict | Kind::Trouble) };
        let cleared = advance.clear_up(&repo);
        serde_json::to_writer(std::io::stdout(), &refusal)?;
        // If clearing up failed too, whoever waits for us settles it.
        cleared.and(Err(error))
    }

    fn perform(&self, repo: &Repo) -> Result<()> {
        let checkouts = repo.checkouts()?;
        match checkout::holder(&checkouts, &self.branch)? {
            Some(checkout) => self.with_files(repo, checkout),
            None => self.without_files(repo, &checkouts),
        }
    }

    fn without_files(&self, repo: &Repo, checkouts: &[Checkout]) -> Result<()> {
        // Keeps anyone from switching to the branch meanwhile. A lock that is taken already does that too.
        let locked: Vec<_> = checkouts.iter().filter(|checkout| self.lock_index(checkout).is_ok()).collect();
        let update = Update::prepare(&repo.git, self)?;
        self.expect_holder(repo, None)?;
        update.commit()?;
        for checkout in locked.iter() {
            remove(&checkout.index_lock())?;
        }
        Ok(())
    }

    fn with_files(&self, repo: &Repo, checkout: &Checkout) -> Result<()> {
        self.lock_index(checkout)?;
        let swap = Swap::for_landing(&checkout.git.tree);
        // What an older landing left behind is no longer ours to take back.
        swap.finish()?;
        let staged = self.stage(checkout, &swap)?;
        let changes = repo.changes(&self.parent(), &self.commit)?;

        let update = Update::prepare(&checkout.git, self)?;
        self.expect_holder(repo, Some(checkout))?;
        let mut paths = Vec::new();
        for change in &changes {
            let old = if change.is_new { None } else { Stamp::of(&checkout.git.tree.join(&change.path)) };
            paths.push(Replacement { path: change.path.clone(), old, is_removal: change.is_removed });
        }
        checkout.expect_untouched(&changes)?;
        swap.apply(&staged, &paths)?;
        // The moved files have new change times, which plumbing such as `git diff-index` would take for edits.
        let mut refresh =
            checkout.git.command(&["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"]);
        git::bytes(refresh.env("GIT_INDEX_FILE", checkout.git_dir.join(NEXT_INDEX)), &[])?;
        update.commit()?;
        self.release(checkout, true)
    }

    /// Has git update a copy of the index in an empty folder, where it then writes just the changed files, with the
    /// checkout's own filters and sparse patterns. Returns that folder.
    fn stage(&self, checkout: &Checkout, swap: &Swap) -> Result<PathBuf> {
        let (files, index) = (swap.new_folder()?, swap.new_folder()?.join("index"));
        let current = checkout.git_dir.join("index");
        fs::copy(&current, &index).map_err(Error::at(&current))?;
        let aside = Git { tree: files.clone(), git_dir: Some(checkout.git_dir.clone()) };
        git::bytes(
            aside.command(&["read-tree", "-m", "-u", &self.parent(), &self.commit]).env("GIT_INDEX_FILE", &index),
            &[],
        )?;

        let next = checkout.git_dir.join(NEXT_INDEX);
        remove(&next.with_extension("lock"))?;
        fs::copy(&index, &next)?;
        // git distrusts entries that are no older than the index, and a newer index would hide an edit to one.
        File::open(&next)?.set_modified(current.metadata()?.modified()?)?;
        Ok(files)
    }

    fn expect_holder(&self, repo: &Repo, expected: Option<&Checkout>) -> Result<()> {
        let checkouts = repo.checkouts()?;
        let holder = checkout::holder(&checkouts, &self.branch)?;
        if holder.map(|checkout| &checkout.git_dir) == expected.map(|checkout| &checkout.git_dir) {
            return Ok(());
        }
        Err(Error::conflict(
            Code::BranchBusy,
            say!("You switched branches meanwhile.", "その間にブランチが切り替わりました。"),
        ))
    }

    fn clear_up(&self, repo: &Repo) -> Result<bool> {
        let checkouts = repo.checkouts()?;
        // First, so that a git which is still committing the update either has done so or no longer can.
        let branch_lock = repo.branch_lock(&self.branch);
        if fs::read_to_string(&branch_lock).is_ok_and(|content| content.trim() == self.commit) {
            for checkout in checkouts.iter().filter(|checkout| checkout.has(&self.branch)) {
                remove(&checkout.head_lock())?;
            }
            remove(&branch_lock)?;
        }
        let moved = repo.contains(&self.branch, &self.commit)?;
        for checkout in &checkouts {
            if self.holds_index(checkout) {
                self.release(checkout, moved)?;
            } else if !moved
                && checkout.has(&self.branch)
                && repo.tip(&self.branch)? == repo.git.resolve(&self.parent())?
            {
                // The person has removed our lock after a crash, and has not yet built on what it left.
                Swap::for_landing(&checkout.git.tree).roll_back()?;
            } else if moved && checkout.has(&self.branch) {
                self.catch_up_index(repo, checkout)?;
            }
        }
        Ok(moved)
    }

    /// After a crash the person may remove our lock, and keep an index from before the branch moved. Their next commit
    /// would then take the change out again.
    fn catch_up_index(&self, repo: &Repo, checkout: &Checkout) -> Result<()> {
        if !checkout.git_dir.join(NEXT_INDEX).exists() {
            return Ok(());
        }
        let staged: HashSet<_> =
            checkout.git.paths(&["diff-index", "--cached", "-z", "--name-only", &self.parent()])?.into_iter().collect();
        let mut behind = repo.git.changed(&self.parent(), &self.commit)?;
        behind.retain(|path| !staged.contains(path));
        if behind.is_empty() {
            return Ok(());
        }
        checkout.git.feed(&["reset", "-q", "HEAD", "--pathspec-from-file=-", "--pathspec-file-nul"], &behind)?;
        Swap::for_landing(&checkout.git.tree).finish()?;
        remove(&checkout.git_dir.join(NEXT_INDEX))
    }

    /// Makes the checkout match its branch, and unlocks it.
    fn release(&self, checkout: &Checkout, moved: bool) -> Result<()> {
        let (swap, next) = (Swap::for_landing(&checkout.git.tree), checkout.git_dir.join(NEXT_INDEX));
        if moved {
            if next.exists() && checkout.has(&self.branch) {
                fs::rename(&next, checkout.git_dir.join("index"))?;
            }
            swap.finish()?;
        } else {
            swap.roll_back()?;
        }
        for file in [next.with_extension("lock"), next, checkout.index_lock()].iter() {
            remove(file)?;
        }
        Ok(())
    }

    /// Takes git's lock on the index. Its content shows whose it is.
    fn lock_index(&self, checkout: &Checkout) -> Result<()> {
        let lock = checkout.index_lock();
        let mut file = File::create_new(&lock).map_err(|error| match error.kind() {
            std::io::ErrorKind::AlreadyExists => checkout::locked(&lock),
            _ => Error::at(&lock)(error),
        })?;
        if let Err(error) = file.write_all(self.signature().as_bytes()) {
            remove(&lock)?;
            return Err(error.into());
        }
        Ok(())
    }

    fn holds_index(&self, checkout: &Checkout) -> bool {
        has_content(&checkout.index_lock(), &self.signature())
    }

    fn signature(&self) -> String {
        format!("offpeak is landing {}\n", self.commit)
    }

    fn parent(&self) -> String {
        format!("{}^", self.commit)
    }
}

fn has_content(file: &Path, content: &str) -> bool {
    fs::read(file).is_ok_and(|found| found == content.as_bytes())
}

/// A branch's update, as a git transaction. It is dropped unless committed, also if this process dies.
struct Update {
    git: Child,
    answers: BufReader<ChildStdout>,
}

impl Update {
    fn prepare(git: &Git, advance: &Advance) -> Result<Self> {
        let mut command = git.command(&["update-ref", "-m", "offpeak", "--stdin"]);
        let mut git = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let answers = BufReader::new(git.stdout.take().expect("piped above"));
        let mut update = Self { git, answers };
        let Advance { branch, commit, creates, .. } = advance;
        let change = if *creates {
            format!("create refs/heads/{branch} {commit}")
        } else {
            format!("update refs/heads/{branch} {commit} {commit}^")
        };
        update.send(&format!("start\n{change}\nprepare\n"), "prepare: ok")?;
        Ok(update)
    }

    fn commit(mut self) -> Result<()> {
        self.send("commit\n", "commit: ok")
    }

    fn send(&mut self, lines: &str, expected: &str) -> Result<()> {
        let sent = self.git.stdin.as_mut().is_some_and(|input| input.write_all(lines.as_bytes()).is_ok());
        if sent && (&mut self.answers).lines().map_while(Result::ok).any(|answer| answer == expected) {
            return Ok(());
        }
        let mut failed = Captured::default();
        if let Some(mut errors) = self.git.stderr.take() {
            errors.read_to_string(&mut failed.err)?;
        }
        Err(git::failure(&failed))
    }
}

impl Drop for Update {
    fn drop(&mut self) {
        // Waiting closes its input, upon which git drops the transaction and its locks.
        log::failure("waiting for git", self.git.wait());
    }
}
