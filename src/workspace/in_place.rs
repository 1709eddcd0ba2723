//! Working in the person's own folder, with a snapshot around each agent run so that diff, review and undo work.

use std::{
    collections::{HashMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use super::{
    Workspace,
    git::{self, Git},
    is_inside,
    swap::{Replacement, Stamp, Swap},
};
use crate::{
    base::{Code, Error, Kind, Result, limits, named},
    say,
};

/// An ignored file beside the sources, such as `.env`, is snapshotted up to this size.
const LOOSE_IGNORED_BYTES: u64 = 1 << 20;

/// An agent that has just lost its runner may still finish a write.
const ALIVE_GRACE: Duration = Duration::from_secs(3);

/// The files below `from`, without the usual heaps of generated ones; with `by_rules`, by its `.gitignore` files too.
fn files(from: &Path, by_rules: bool) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    let mut walk = ignore::WalkBuilder::new(from);
    walk.standard_filters(false).git_ignore(by_rules).require_git(false).filter_entry(move |entry| {
        let name = entry.file_name().to_string_lossy();
        let generated = super::ALWAYS_IGNORED.lines().any(|ignored| ignored.trim_end_matches('/') == name);
        let is_cache =
            || entry.file_type().is_some_and(|kind| kind.is_dir()) && entry.path().join("CACHEDIR.TAG").exists();
        !(name == ".git" || generated || (by_rules && is_cache()))
    });
    walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
}

/// Refuses a folder that is too wide to hand to an agent, or too large to snapshot.
pub fn expect_manageable(root: &Path, user_home: &Path) -> Result<()> {
    let (dir, narrower) =
        (root.display(), say!("Choose the project's own folder.", "プロジェクトのフォルダを指定してください。"));
    if user_home.starts_with(root) {
        let message = say!("offpeak does not work in place in {dir}.", "{dir} では直接作業できません。");
        return Err(Error::invalid(Code::FolderTooWide, message).hint(narrower));
    }
    let mut bytes = 0;
    for (count, file) in files(root, true).enumerate() {
        bytes = file.metadata().map_or(0, |file| file.len()).saturating_add(bytes);
        if count >= limits::IN_PLACE_FILES || bytes > limits::IN_PLACE_BYTES {
            let (files, size) = (limits::IN_PLACE_FILES, limits::size(limits::IN_PLACE_BYTES));
            let message = say!(
                "{dir} is too large to snapshot (over {files} files or {size}).",
                "{dir} は大きすぎます（{files} ファイルまたは {size} 超）。"
            );
            return Err(Error::new(Kind::TooLarge, Code::FolderTooLarge, message).hint(narrower));
        }
    }
    Ok(())
}

impl Workspace {
    pub(super) fn make_snapshot_vault(&self, fresh: &Path) -> Result<()> {
        Git::at(fresh).run(&["init", "-q", "--bare", "--template="])?;
        fs::create_dir_all(fresh.join("info"))?;
        // Snapshots must give back the very bytes, whatever the folder's attributes say.
        Ok(fs::write(fresh.join("info/attributes"), "* -text -filter -ident -working-tree-encoding\n")?)
    }

    /// The files below `from`, by their paths from the workspace's root.
    pub(super) fn walk(&self, from: &Path, by_rules: bool) -> Vec<PathBuf> {
        files(from, by_rules).filter_map(|file| Some(file.path().strip_prefix(self.root()).ok()?.to_owned())).collect()
    }

    /// Notes that the agent is at work. What changes long after the last such note is the person's doing.
    pub fn mark_alive(&self) -> Result<()> {
        Ok(fs::write(self.base.join("alive"), "")?)
    }

    /// The paths that the agent may have changed since the last snapshot.
    pub(super) fn files_in_place(&self) -> Result<Vec<PathBuf>> {
        // A file that was there and merely ignored is not the agent's creation, even if it has rewritten the rules.
        let listed = fs::read(self.base.join("present"))?;
        let earlier: HashSet<&[u8]> = git::split(&listed).collect();
        let mut paths = self.walk(self.root(), true);
        paths.retain(|path| !earlier.contains(path.as_os_str().as_encoded_bytes()));
        paths.extend(self.git.paths(&["ls-files", "-z"])?);
        let until = (self.base.join("alive").metadata()?.modified()? + ALIVE_GRACE)
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        paths.retain(|path| {
            !self.root().join(path).symlink_metadata().is_ok_and(|file| file.ctime() > until.as_secs() as i64)
        });
        Ok(paths)
    }

    /// The folder as it is now.
    pub fn snapshot(&self) -> Result<String> {
        crate::settings::replace_file(&self.base.join("present"), &git::joined(&self.walk(self.root(), false)))?;
        let is_small = |path: &PathBuf| {
            self.root()
                .join(path)
                .symlink_metadata()
                .is_ok_and(|file| file.is_file() && file.len() <= LOOSE_IGNORED_BYTES)
        };
        let ignored =
            self.git.paths(&["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"])?;
        let mut paths = [self.walk(self.root(), true), self.git.paths(&["ls-files", "-z"])?].concat();
        paths.extend(ignored.into_iter().filter(is_small));
        paths.sort();
        paths.dedup();
        self.git.snapshot_commit(&self.stage(paths)?, None)
    }

    /// Moves what the person changed since `head` into the base, so that the change stays the agent's alone.
    /// Returns the new base and head, and the files where the two cannot be told apart.
    pub fn absorb_persons_edits(&self, base: &str, head: &str) -> Result<(String, String, Vec<String>)> {
        let now = self.snapshot()?;
        if self.git.changed(head, &now)?.is_empty() {
            return Ok((base.to_owned(), head.to_owned(), Vec::new()));
        }
        let replayed = self.git.replay(head, &now, base)?;
        let base = self.git.snapshot_commit(&replayed.tree, None)?;
        let head = self.commit_on(&base, &self.git.run(&["rev-parse", &format!("{now}^{{tree}}")])?)?;
        Ok((base, head, replayed.conflicts))
    }

    /// Puts the files that the agent changed back as they were, or refuses without touching any.
    pub fn revert(&self, base: &str, head: &str, entangled: &[String]) -> Result<()> {
        let swap = Swap::for_reverting(self.root());
        swap.roll_back()?;
        let changed = self.git.changed(base, head)?;
        let stamps: HashMap<_, _> =
            changed.iter().map(|path| (path.clone(), Stamp::of(&self.root().join(path)))).collect();
        // An index of its own, since a task may be running in this folder.
        let scratch = tempfile::tempdir_in(&self.base)?;
        let git = |args: &[&str], paths: &[PathBuf]| {
            git::text(self.git.command(args).env("GIT_INDEX_FILE", scratch.path().join("index")), &git::joined(paths))
        };
        let present = |path: &&PathBuf| {
            self.root().join(path).symlink_metadata().is_ok_and(|file| !file.is_dir()) && is_inside(self.root(), path)
        };
        git(&["update-index", "--add", "-z", "--stdin"], &changed.iter().filter(present).cloned().collect::<Vec<_>>())?;
        let now = git(&["write-tree"], &[])?;
        let [off_head, off_base] =
            [head, base].map(|side| self.git.changed(side, &now).map(HashSet::<PathBuf>::from_iter));
        let (off_head, off_base) = (off_head?, off_base?);
        // A file that is as it was before has been put back already, by the person or by an undo that was cut short.
        let todo: Vec<_> = changed.into_iter().filter(|path| off_base.contains(path)).collect();
        let is_entangled = |path: &Path| entangled.iter().any(|name| Path::new(name) == path);
        let in_the_way = |path: &Path| {
            let mut inside = walkdir::WalkDir::new(self.root().join(path))
                .follow_root_links(false)
                .min_depth(1)
                .into_iter()
                .flatten();
            let foreign = |file: &Path| !todo.iter().any(|own| self.root().join(own) == file);
            inside.any(|entry| !entry.file_type().is_dir() && foreign(entry.path()))
        };
        let touched: Vec<_> =
            todo.iter().filter(|path| off_head.contains(*path) || is_entangled(path) || in_the_way(path)).collect();
        if !touched.is_empty() {
            let files = named(&touched);
            return Err(Error::failed(
                Code::ChangedSince,
                say!(
                    "{files} changed since the agent's edit, so nothing was reversed.",
                    "エージェントの編集後に {files} が変更されているため、何も戻していません。"
                ),
            )
            .hint(say!(
                "Take out your own edits first, or reverse the diff by hand.",
                "先に自分の変更を戻すか、差分を見て手で戻してください。"
            )));
        }
        let created: HashSet<_> = self
            .git
            .paths(&["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", base, head])?
            .into_iter()
            .collect();
        let restored: Vec<_> = todo.iter().filter(|path| !created.contains(*path)).cloned().collect();
        let paths: Vec<_> = todo
            .iter()
            .map(|path| Replacement {
                path: path.clone(),
                old: if is_inside(self.root(), path) { stamps[path] } else { None },
                is_removal: created.contains(path),
            })
            .collect();
        git(&["read-tree", base], &[])?;
        let staged = swap.new_folder()?;
        let prefix = format!("--prefix={}/", staged.display());
        match git(&["checkout-index", &prefix, "-z", "--stdin"], &restored).and_then(|_| swap.apply(&staged, &paths)) {
            Ok(()) => swap.finish(),
            Err(error) => swap.roll_back().and(Err(error)),
        }
    }
}
