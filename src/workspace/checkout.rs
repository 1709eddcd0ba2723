//! The checkouts of a person's repository, and what in them stands in the way of moving a branch.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    git::{self, Git},
    is_inside,
    repo::Repo,
};
use crate::{
    base::{Code, Error, Result, named},
    say,
};

/// Up to this many files are named to git, which spares it a look at all the others.
const NAMED_FILES: usize = 100;

pub struct Checkout {
    pub git: Git,
    /// Holds its index and its HEAD.
    pub git_dir: PathBuf,
    /// Absent when detached.
    pub branch: Option<String>,
    /// It was moved or deleted, or its disk is not there.
    is_away: bool,
}

/// A path that differs between two commits.
pub struct Changed {
    pub path: PathBuf,
    pub is_new: bool,
    pub is_removed: bool,
    was_submodule: bool,
    is_submodule: bool,
}

impl Repo {
    /// The main checkout and the linked ones.
    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        let listing = self.git.run(&["worktree", "list", "--porcelain", "-z"])?;
        let own = git_dir(&self.git.tree).unwrap_or_default();
        // Only a linked checkout has this record of where it is, which git goes by even after a move.
        let recorded = fs::read_to_string(own.join("gitdir")).ok().map(|dot_git| PathBuf::from(dot_git.trim_end()));
        let mut checkouts = Vec::new();
        for (number, entry) in listing.split("\0\0").enumerate() {
            let field = |key: &str| entry.split('\0').find_map(|field| field.strip_prefix(key));
            let Some(listed) = field("worktree ").map(Path::new) else { continue };
            // For a submodule, or a separate git folder, the first entry names the git folder and not the files.
            let is_own = recorded.as_ref().map_or(number == 0, |dot_git| dot_git.parent() == Some(listed));
            let tree = if is_own { &self.git.tree } else { listed };
            let found = git_dir(tree);
            checkouts.push(Checkout {
                git: Git::at(tree),
                is_away: found.is_none(),
                git_dir: found.unwrap_or(tree.join(".git")),
                branch: field("branch refs/heads/").map(str::to_owned),
            });
        }
        Ok(checkouts)
    }

    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<Changed>> {
        let listing = git::bytes(&mut self.git.command(&["diff-tree", "-r", "-z", "--no-renames", from, to]), &[])?;
        let fields: Vec<_> = git::split(&listing).collect();
        let changed = |[modes, path]: &[&[u8]; 2]| Changed {
            path: OsStr::from_bytes(path).into(),
            is_new: modes.starts_with(b":000000"),
            is_removed: modes.ends_with(b"D"),
            was_submodule: modes.starts_with(b":160000"),
            is_submodule: modes.get(8..14) == Some(b"160000"),
        };
        Ok(fields.as_chunks().0.iter().map(changed).collect())
    }

    /// Refuses unless `branch` can take `changes` without touching anyone's work.
    pub fn expect_clear(&self, branch: &str, changes: &[Changed]) -> Result<()> {
        let mut locks = vec![self.branch_lock(branch), self.common_dir().join("reftable/tables.list.lock")];
        let checkouts = self.checkouts()?;
        let holder = holder(&checkouts, branch)?;
        locks.extend(holder.iter().flat_map(|checkout| [checkout.index_lock(), checkout.head_lock()]));
        if let Some(lock) = locks.iter().find(|lock| lock.exists()) {
            return Err(locked(lock));
        }
        holder.map_or(Ok(()), |checkout| checkout.expect_untouched(changes))
    }

    pub fn branch_lock(&self, branch: &str) -> PathBuf {
        self.common_dir().join(format!("refs/heads/{branch}.lock"))
    }

    /// The git folder that all checkouts share.
    pub fn common_dir(&self) -> PathBuf {
        let own = git_dir(&self.git.tree).unwrap_or_else(|| self.git.tree.join(".git"));
        match fs::read_to_string(own.join("commondir")) {
            Ok(common) => own.join(common.trim_end()),
            Err(_) => own,
        }
    }
}

/// The checkout that has `branch`, if any. Refuses a branch that the person is rebasing, merging or bisecting.
pub fn holder<'a>(checkouts: &'a [Checkout], branch: &str) -> Result<Option<&'a Checkout>> {
    if checkouts.iter().any(|checkout| checkout.is_busy_with(branch)) {
        let message = say!(
            "{branch} is in the middle of a rebase, merge or bisect.",
            "{branch} はリベース・マージ・bisect の途中です。"
        );
        return Err(Error::conflict(Code::BranchBusy, message)
            .hint(say!("Finish or abort it.", "完了するか中止してください。")));
    }
    let holder = checkouts.iter().find(|checkout| checkout.has(branch));
    if let Some(away) = holder.filter(|holder| holder.is_away) {
        let tree = away.git.tree.display();
        let message = say!(
            "{branch} is checked out in {tree}, which is not there.",
            "{branch} をチェックアウトしている {tree} が見つかりません。"
        );
        return Err(Error::conflict(Code::BranchBusy, message).hint(say!(
    "Bring it back, run git worktree repair in it if it has moved, or git worktree prune if it is gone.",
    "元に戻すか、移動した場合はその中で git worktree repair を、削除した場合は git worktree prune を実行してください。")));
    }
    Ok(holder)
}

pub fn locked(lock: &Path) -> Error {
    let lock = lock.display();
    Error::conflict(
        Code::GitLocked,
        say!("Another git command holds {lock}.", "別の git コマンドが {lock} を使用中です。"),
    )
    .hint(say!("If none is running, remove that file.", "実行中のものがなければ、そのファイルを削除してください。"))
}

fn git_dir(tree: &Path) -> Option<PathBuf> {
    let dot_git = tree.join(".git");
    if dot_git.is_dir() {
        return dot_git.canonicalize().ok();
    }
    tree.join(fs::read_to_string(dot_git).ok()?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()
}

impl Checkout {
    pub fn has(&self, branch: &str) -> bool {
        self.branch.as_deref() == Some(branch)
    }

    pub fn index_lock(&self) -> PathBuf {
        self.git_dir.join("index.lock")
    }

    pub fn head_lock(&self) -> PathBuf {
        self.git_dir.join("HEAD.lock")
    }

    fn is_busy_with(&self, branch: &str) -> bool {
        let names_branch = |file: &&str| {
            let held = fs::read_to_string(self.git_dir.join(file)).unwrap_or_default();
            held.trim().trim_start_matches("refs/heads/") == branch
        };
        let unfinished = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply"];
        ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"].iter().any(names_branch)
            || (self.has(branch) && unfinished.iter().any(|file| self.git_dir.join(file).exists()))
    }

    /// Refuses if the person has work of their own where `changes` would go.
    pub fn expect_untouched(&self, changes: &[Changed]) -> Result<()> {
        let edited = self.edited(changes)?;
        let old = changes.iter().filter(|change| !change.is_new);
        let replaced: HashSet<_> = old.map(|change| folded(&change.path)).collect();
        let mut overlap = Vec::new();
        for change in changes {
            if edited.contains(&change.path) || self.is_occupied(change, &replaced) {
                overlap.push(&change.path);
            }
        }
        if overlap.is_empty() {
            return Ok(());
        }
        let mut submodules = changes.iter().filter(|change| change.was_submodule).map(|change| &change.path);
        if let Some(submodule) =
            submodules.find(|submodule| overlap.iter().any(|path| path.starts_with(submodule) && path != submodule))
        {
            let name = submodule.display();
            let message = say!(
                "The change replaces the submodule {name}, which is checked out.",
                "チェックアウト中のサブモジュール {name} を置き換える変更です。"
            );
            return Err(Error::conflict(Code::SubmoduleInTheWay, message)
                .hint(say!("Run: git submodule deinit {name}", "git submodule deinit {name} を実行してください。")));
        }
        let files = named(&overlap);
        let message = say!("You have uncommitted changes in {files}.", "{files} に未コミットの変更があります。");
        Err(Error::conflict(Code::UncommittedWork, message).hint(say!(
            "Commit them, or set them aside with git stash -u.",
            "コミットするか、git stash -u で退避してください。"
        )))
    }

    /// The tracked files with changes, staged or not.
    fn edited(&self, changes: &[Changed]) -> Result<HashSet<PathBuf>> {
        let list = |args: &[&str]| {
            let mut command = self.git.command(args);
            if changes.len() <= NAMED_FILES {
                command.arg("--").args(changes.iter().map(|change| &change.path));
            }
            git::bytes(&mut command, &[])
        };
        let mut edited = HashSet::new();
        let status = list(&["status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=dirty"])?;
        for entry in git::split(&status) {
            edited.insert(OsStr::from_bytes(entry.get(3..).unwrap_or_default()).into());
        }
        // `git status` does not look at a file that is marked assume-unchanged or skip-worktree.
        for entry in git::split(&list(&["ls-files", "-z", "-v", "--stage"])?).filter(|entry| !entry.starts_with(b"H")) {
            let mut halves = entry.splitn(2, |byte| *byte == b'\t');
            let (Some(facts), Some(path)) = (halves.next(), halves.next().map(OsStr::from_bytes)) else { continue };
            if changes.iter().any(|change| change.path == path) && self.git.tree.join(path).is_file() {
                let content = git::text(self.git.command(&["hash-object", "--"]).arg(path), &[])?;
                if !String::from_utf8_lossy(facts).contains(&content) {
                    edited.insert(path.into());
                }
            }
        }
        Ok(edited)
    }

    /// Whether a file that git does not track lies at a new path, above it or below it.
    fn is_occupied(&self, change: &Changed, replaced: &HashSet<String>) -> bool {
        if !change.is_new {
            return false;
        }
        let tree = &self.git.tree;
        let is_foreign = |path: &Path| {
            is_inside(tree, path)
                && tree.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir())
                && !replaced.contains(&folded(path))
        };
        let mut below = walkdir::WalkDir::new(tree.join(&change.path)).follow_root_links(false).into_iter().flatten();
        change.path.ancestors().any(is_foreign)
            || (!change.is_submodule && below.any(|entry| entry.path().strip_prefix(tree).is_ok_and(is_foreign)))
    }
}

/// On many disks, a file that is renamed only in case is already there under its new name.
fn folded(path: &Path) -> String {
    path.to_string_lossy().to_lowercase()
}
