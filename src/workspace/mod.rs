//! Where a task's files are worked on, and how its change is kept.
//!
//! Each folder has a *vault*: a git repository of offpeak's own that no run can write. Every git command of ours
//! uses the vault, never the `.git` inside a workspace, so nothing that an agent configures there is ever run.
//! A repository's tasks share one working copy, which keeps build caches warm; between runs, each task's work is
//! a commit on its own branch in the vault.

mod advance;
mod change;
mod checkout;
mod copy;
pub mod detect;
mod environment;
mod filters;
pub mod git;
mod in_place;
mod left_out;
mod placeholders;
mod provide;
pub mod repo;
mod side_work;
mod spelling;
mod submodules;
mod swap;
mod tidy;

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use self::git::Git;
pub use self::{
    advance::Advance,
    change::SavedWork,
    environment::environment,
    in_place::expect_manageable,
    left_out::Kept,
    tidy::{Needs, tidy},
};
use crate::{
    base::{Cause, Code, Error, Result, digest, log},
    say,
    settings::Home,
    task::{Destination, Job, Place, TaskId},
};

const VAULT: &str = "vault.git";
const COPY: &str = "copy";

/// Never part of a change, even in a project that forgot to ignore them.
const ALWAYS_IGNORED: &str = "node_modules/\n.venv/\n__pycache__/\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\n.DS_Store\n**/.claude/.cc-writes/\n";

/// What a build writes beside each manifest. A project that does not track it does not get it unasked.
const LOCK_FILES: [(&str, &str); 3] =
    [("Cargo.toml", "Cargo.lock"), ("package.json", "package-lock.json"), ("pyproject.toml", "uv.lock")];

pub struct Workspace {
    pub git: Git,
    /// The task's folder as this machine has it.
    place: Place,
    /// Holds the vault, the working copy and scratch files.
    base: PathBuf,
    in_place: bool,
}

impl Workspace {
    pub fn open(home: &Home, place: &Place, in_place: bool) -> Result<Self> {
        let name = place.root.file_name().unwrap_or_default();
        let key = digest([place.root.as_os_str().as_encoded_bytes(), &[u8::from(in_place)]]);
        let base = home.work.join(&key[..12]);
        // A copy's work can be saved while the original is away.
        if !place.root.is_dir() && (in_place || !base.join(VAULT).exists()) {
            return Err(folder_away(&place.root));
        }
        // The copy has the original's name, which some tools take for the project's.
        let tree = if in_place { place.root.clone() } else { base.join(COPY).join(name) };
        fs::create_dir_all(&base).and_then(|()| fs::create_dir_all(&tree)).map_err(Error::at(&base))?;
        let workspace =
            Self { git: Git { tree, git_dir: Some(base.join(VAULT)) }, place: place.clone(), base, in_place };
        if !workspace.vault().exists() {
            // Made under another name, so that a vault is either whole or absent.
            let fresh = tempfile::tempdir_in(&workspace.base)?;
            if in_place {
                workspace.make_snapshot_vault(fresh.path())?
            } else {
                workspace.make_clone_vault(fresh.path())?
            }
            fs::rename(fresh.keep(), workspace.vault())?;
        }
        Ok(workspace)
    }

    /// Takes the workspace for a run of `request`. Only the holder of the runner's lock may call this.
    pub fn occupy(&self, request: &str) -> Result<()> {
        self.unlock()?;
        remove(&self.scratch())?;
        fs::create_dir_all(self.scratch())?;
        let own = fs::read_to_string(self.place.root.join(".git/info/exclude")).unwrap_or_default();
        // Only beside a manifest, since `src/target/` is source.
        let beside = |(manifest, name): (&str, &str)| -> String {
            let subs = self.place.sub.ancestors().filter(|sub| self.place.root.join(sub).join(manifest).exists());
            subs.map(|sub| format!("/{}\n", literal_pattern(&sub.join(name).to_string_lossy()))).collect()
        };
        let names_lock =
            request.to_lowercase().split(|c: char| !c.is_ascii_alphabetic()).any(|word| word.starts_with("lock"));
        let may_want_lock = self.in_place || names_lock || request.contains("ロック");
        let locks = if may_want_lock { &[][..] } else { &LOCK_FILES }.iter().copied();
        let generated: String = locks.chain([("Cargo.toml", "target/")]).map(beside).collect();
        fs::create_dir_all(self.vault().join("info"))?;
        fs::write(self.vault().join("info/exclude"), format!("{ALWAYS_IGNORED}{generated}{own}"))?;
        if self.in_place { Ok(()) } else { self.follow_filters() }
    }

    /// A git of ours that was killed leaves its lock behind. Only the holder of the runner's lock may call this.
    pub fn unlock(&self) -> Result<()> {
        remove(&self.vault().join("index.lock"))
    }

    /// Moves a copy whose work could not be saved out of the next task's way. Returns where the files are.
    pub fn set_aside(&self, task: TaskId) -> Result<PathBuf> {
        if self.in_place {
            return Ok(self.root().to_owned());
        }
        let aside = tempfile::Builder::new()
            .prefix(&format!("unsaved-{task}-"))
            .tempdir_in(self.base.parent().unwrap_or(&self.base))?
            .keep();
        fs::rename(self.root(), &aside).map(|()| aside).map_err(Error::at(self.root()))
    }

    /// For the settings of the agent's shell. No run can write it.
    pub fn shell_file(&self) -> PathBuf {
        self.base.join("shell-env")
    }

    pub fn root(&self) -> &Path {
        &self.git.tree
    }

    /// Where the agent and the check run.
    pub fn dir(&self) -> PathBuf {
        self.root().join(&self.place.sub).components().collect()
    }

    /// The run's temporary folder.
    pub fn scratch(&self) -> PathBuf {
        self.base.join("tmp")
    }

    pub fn is_out_of_space(&self) -> bool {
        rustix::fs::statvfs(self.root()).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < 100 << 20)
    }

    pub fn vault(&self) -> PathBuf {
        self.base.join(VAULT)
    }

    /// Puts a task's work on its branch in the vault, from where no clean-up takes it.
    pub fn keep(&self, task: TaskId, head: &str) -> Result<()> {
        let branch = format!("refs/heads/offpeak/{task}");
        remove(&self.vault().join(format!("{branch}.lock")))?;
        self.git.run(&["update-ref", &branch, head]).map(drop)
    }

    /// The commit for `tree` as a change on `base`; `base` itself if there is no change.
    pub fn commit_on(&self, base: &str, tree: &str) -> Result<String> {
        if self.git.resolve(&format!("{base}^{{tree}}"))?.as_deref() == Some(tree) {
            return Ok(base.to_owned());
        }
        self.git.snapshot_commit(tree, Some(base))
    }

    /// Records the files as the agent left them. Returns them as a change on `base`, and what that had to leave out.
    pub fn save(&self, task: TaskId, base: &str) -> Result<(String, Kept)> {
        self.clear_placeholders()?;
        let (mut paths, submodules) =
            if self.in_place { (self.files_in_place()?, Vec::new()) } else { self.files_in_copy()? };
        paths.retain(|path| !self.is_placeholder(path));
        let (old_names, new_names): (Vec<_>, Vec<_>) = self.respelled()?.into_iter().unzip();
        self.update_index("--force-remove", &old_names)?;
        let old_names: HashSet<_> = old_names.into_iter().collect();
        paths.retain(|path| !old_names.contains(path));
        paths.extend(new_names);
        let head = self.commit_on(base, &self.stage(paths)?)?;
        if self.in_place {
            return Ok((head, Kept::default()));
        }
        self.write_side_work(base, &head)?;
        Ok((head, self.keep_left_out(task, &submodules)?))
    }

    /// Records what a command did to tracked files, as a change on `base`. `None` if it left them alone.
    pub fn save_tracked(&self, base: &str) -> Result<Option<String>> {
        let paths = self.git.paths(&["ls-files", "-z", "--modified"])?;
        if paths.is_empty() {
            return Ok(None);
        }
        self.commit_on(base, &self.stage(paths)?).map(Some)
    }

    /// Brings the vault's index up to date for `paths`, and returns its tree.
    fn stage(&self, paths: Vec<PathBuf>) -> Result<String> {
        // Removals go first, and by force: a file may have become a folder, or lie beyond a new link.
        let exists = |path: &PathBuf| {
            is_inside(self.root(), path)
                && self.root().join(path).symlink_metadata().is_ok_and(|file| file.is_file() || file.is_symlink())
        };
        let (present, gone): (Vec<_>, Vec<_>) = paths.into_iter().partition(exists);
        self.update_index("--force-remove", &gone)?;
        self.update_index("--add", &present)?;
        self.git.run(&["write-tree"])
    }

    fn update_index(&self, flag: &str, paths: &[PathBuf]) -> Result<()> {
        if !paths.is_empty() {
            let settings = ["-c", "core.fsyncMethod=batch", "-c", "core.ignoreCase=false"];
            self.git.feed(&[&settings[..], &["update-index", flag, "--replace", "-z", "--stdin"]].concat(), paths)?;
        }
        Ok(())
    }
}

/// The commit that a task's change should stand on now.
pub fn target(repo: &repo::Repo, job: &Job) -> Result<String> {
    match &job.destination {
        Destination::Branch { name, start: Some(start) } => Ok(repo.tip(name)?.unwrap_or(start.clone())),
        _ => repo.expect_tip(job.branch().unwrap_or_default()),
    }
}

/// For a folder that was there once, and so may be back.
pub fn folder_away(dir: &Path) -> Error {
    let dir = dir.display();
    let message = say!(
        "The folder {dir} is not there, or is no longer a repository.",
        "フォルダ {dir} が見つからないか、リポジトリではなくなっています。"
    );
    let hint =
        say!("Bring it back, or edit the task's folder.", "元の場所に戻すか、タスクのフォルダを編集してください。");
    Error::trouble(Code::NoFolder, message).hint(hint).caused_by(Cause::Repository)
}

pub fn missing_folder(dir: &Path) -> Error {
    let dir = dir.display();
    Error::invalid(
        Code::NoFolder,
        say!("The folder {dir} does not exist, or is no longer what it was.", "フォルダ {dir} が見つかりません。"),
    )
    .hint(say!("Check the path, or give another folder.", "パスを確認するか、別のフォルダを指定してください。"))
}

/// A gitignore pattern that matches just `path`.
pub fn literal_pattern(path: &str) -> String {
    path.chars().flat_map(|c| "\\*?[]".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Whether `path` can be reached from `root` without passing through a link.
fn is_inside(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).all(|folder| folder.as_os_str().is_empty() || !root.join(folder).is_symlink())
}

/// Removes a file, a link or a folder, if it is there. Links are never followed.
fn remove(path: &Path) -> Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if !found.is_dir() {
        return fs::remove_file(path).map_err(Error::at(path));
    }
    fs::remove_dir_all(path).or_else(|_| {
        // Some tools, Go among them, leave read-only folders.
        for folder in walkdir::WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            let opened = fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700));
            log::failure("opening a read-only folder", opened);
        }
        fs::remove_dir_all(path).map_err(Error::at(path))
    })
}
