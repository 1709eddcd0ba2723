//! Gives a working copy the ignored files that its project needs, and takes back every edit made to them.
//!
//! After set-up the ignored files are *sealed* with a fingerprint. Before each step, whatever no longer matches is
//! removed and provided anew, so a pass cannot rest on an edit that will not land.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Workspace, detect::MANIFESTS, environment::relocated, git::Git, is_inside, remove, submodules::gitlinks};
use crate::base::{Error, Result, digest};

/// Left alone from task to task, to keep builds warm. Their tools check them against the sources.
const CACHES: &[&str] = &[
    "target",
    ".cache",
    ".vite",
    ".vite-temp",
    ".next",
    ".turbo",
    ".gradle",
    ".parcel-cache",
    ".mypy_cache",
    ".ruff_cache",
];
/// Made from the sources, so the original's copy would stand for the wrong code.
const OUTPUTS: &[&str] = &["__pycache__", ".pytest_cache", "dist", "build", "out", "coverage", ".tox", ".DS_Store"];
const DEPENDENCIES: &[&str] = &["node_modules", ".venv", "venv", "vendor", ".yarn", "Pods"];
/// Anything else that is ignored is copied up to this size; `.worktreeinclude` lifts the limit.
const OTHER_BYTES: u64 = 32 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// What was copied in, with the fingerprint of its source.
    provided: BTreeMap<PathBuf, u64>,
    /// The ignored files of the copy after set-up.
    sealed: BTreeMap<PathBuf, u64>,
    /// The command and manifests that set-up last succeeded with.
    set_up_for: Option<String>,
    submodules: Vec<PathBuf>,
    /// The files that each submodule was given.
    #[serde(default)]
    tracked: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

impl Ledger {
    pub(super) fn has_submodules(&self) -> bool {
        !self.submodules.is_empty()
    }

    pub(super) fn is_provided(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.provided.contains_key(above))
    }

    pub(super) fn is_in_submodule(&self, path: &Path) -> bool {
        self.submodules.iter().any(|submodule| path.starts_with(submodule))
    }

    pub(super) fn is_as_sealed(&self, root: &Path, path: &Path) -> bool {
        self.sealed.get(path).is_some_and(|print| fingerprint(&root.join(path), u64::MAX) == Some(*print))
    }

    pub(super) fn is_tracked_in_submodule(&self, path: &Path) -> bool {
        self.tracked.values().any(|files| files.contains(path))
    }

    pub(super) fn lost_from_submodules(&self, root: &Path, submodules: &[PathBuf]) -> Vec<PathBuf> {
        let given = submodules.iter().filter_map(|submodule| self.tracked.get(submodule)).flatten();
        given.filter(|file| root.join(file).symlink_metadata().is_err()).cloned().collect()
    }
}

fn is_one_of(path: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| path.ends_with(name))
}

impl Workspace {
    pub(super) fn ledger(&self) -> Ledger {
        fs::read(self.base.join("provided.json"))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    fn store_ledger(&self, ledger: &Ledger) -> Result<()> {
        crate::settings::replace_file(&self.base.join("provided.json"), &serde_json::to_vec(ledger)?)
    }

    /// Removes ignored files that were edited or added since the seal, and provisions whose source has changed.
    pub(super) fn withdraw_provisions(&self) -> Result<()> {
        let mut ledger = self.ledger();
        let current = self.fingerprints(&ledger)?;
        let edited =
            current.iter().filter(|(path, print)| ledger.sealed.get(*path) != Some(print)).map(|(path, _)| path);
        let missing = ledger.sealed.keys().filter(|path| !current.contains_key(*path));
        let is_outdated = |path: &PathBuf, print: u64| match ledger.submodules.contains(path) {
            // One that could not be provided is tried again.
            true => contents(&self.root().join(path)).nth(1).is_none(),
            false => fingerprint(&self.place.root.join(path), u64::MAX) != Some(print),
        };
        let outdated = ledger.provided.iter().filter(|(path, print)| is_outdated(path, **print)).map(|(path, _)| path);
        let withdrawn: Vec<PathBuf> = edited.chain(missing).chain(outdated).cloned().collect();
        let mut changed = false;
        for path in withdrawn {
            if is_inside(self.root(), &path) {
                remove(&self.root().join(&path))?;
            }
            changed |= ledger.sealed.remove(&path).is_some() | ledger.provided.remove(&path).is_some();
        }
        if changed { self.store_ledger(&Ledger { set_up_for: None, ..ledger }) } else { Ok(()) }
    }

    /// Copies in what is missing. Returns notes on what was left out.
    pub(super) fn provide(&self) -> Result<Vec<String>> {
        let (mut ledger, mut notes) = (self.ledger(), Vec::new());
        let before = ledger.provided.clone();
        for (path, limit) in self.wanted()? {
            let (from, to) = (self.place.root.join(&path), self.root().join(&path));
            if to.symlink_metadata().is_ok() || !is_inside(self.root(), &path) {
                continue;
            }
            match fingerprint(&from, limit) {
                Some(print) => {
                    self.copy_in(&from, &to)?;
                    ledger.provided.insert(path, print);
                }
                None => notes.push(format!(
                    "Not copied, for its size: {}. List it in .worktreeinclude if it is needed.",
                    path.display()
                )),
            }
        }
        let has_list = self.root().join(".gitmodules").exists();
        let submodules = if has_list { gitlinks(&mut self.git.command(&[]))? } else { BTreeMap::new() };
        for gone in ledger.submodules.extract_if(.., |path| !submodules.contains_key(path)) {
            ledger.provided.remove(&gone);
        }
        for (path, commit) in submodules.into_iter().filter(|(path, _)| is_inside(self.root(), path)) {
            let print = hash(&commit);
            if ledger.provided.get(&path) != Some(&print) {
                remove(&self.root().join(&path))?;
                notes.extend(self.export_submodule(&path, &commit)?);
                ledger.provided.insert(path.clone(), print);
                let files = contents(&self.root().join(&path)).filter(|entry| !entry.file_type().is_dir());
                // The ledger is JSON, which cannot hold a name that is not UTF-8.
                let names =
                    files.filter_map(|entry| Some(entry.path().strip_prefix(self.root()).ok()?.to_str()?.into()));
                ledger.tracked.insert(path.clone(), names.collect());
                ledger.submodules.retain(|known| *known != path);
                ledger.submodules.push(path);
            }
        }
        if ledger.provided != before {
            self.store_ledger(&Ledger { set_up_for: None, ..ledger })?;
        }
        Ok(notes)
    }

    /// The ignored paths of the person's checkout that are worth having, each with a limit on its size.
    fn wanted(&self) -> Result<Vec<(PathBuf, u64)>> {
        let origin = Git::at(&self.place.root);
        let exclude = format!("--exclude-from={}", self.vault().join("info/exclude").display());
        let all = ignored(&origin, &["--exclude-standard", &exclude])?;
        let mut wanted = Vec::new();
        if self.place.root.join(".worktreeinclude").is_file() {
            let listed = ignored(&origin, &["--exclude-from=.worktreeinclude"])?.into_iter();
            wanted.extend(
                listed.filter(|path| all.iter().any(|ignored| path.starts_with(ignored))).map(|path| (path, u64::MAX)),
            );
        }
        let useful = all.into_iter().filter(|path| !is_one_of(path, CACHES) && !is_one_of(path, OUTPUTS));
        wanted.extend(useful.map(|path| {
            let is_dependency =
                is_one_of(&path, DEPENDENCIES) || self.place.root.join(&path).join("pyvenv.cfg").exists();
            (path, if is_dependency { u64::MAX } else { OTHER_BYTES })
        }));
        Ok(wanted)
    }

    /// Copy-on-write where the disk can. What points into the original checkout is made to point into the copy.
    fn copy_in(&self, from: &Path, to: &Path) -> Result<()> {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        let is_venv = from.join("pyvenv.cfg").exists();
        for entry in contents(from) {
            let target: PathBuf =
                to.join(entry.path().strip_prefix(from).unwrap_or(Path::new(""))).components().collect();
            let copied = match entry.file_type() {
                kind if kind.is_dir() => fs::create_dir_all(&target),
                kind if kind.is_symlink() => fs::read_link(entry.path()).and_then(|link| {
                    // A relative link that leaves the checkout has to be spelled out.
                    let outside = entry
                        .path()
                        .canonicalize()
                        .ok()
                        .filter(|real| entry.depth() == 0 && !real.starts_with(&self.place.root));
                    std::os::unix::fs::symlink(
                        outside.unwrap_or_else(|| relocated(&link, &self.place.root, self.root())),
                        &target,
                    )
                }),
                kind if kind.is_file() => {
                    reflink_copy::reflink_or_copy(entry.path(), &target).and_then(|_| self.repoint(&target, is_venv))
                }
                _ => Ok(()),
            };
            // Like a file that vanished meanwhile, one that we may not read is simply not provided.
            match copied {
                Err(error)
                    if matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::PermissionDenied) => {}
                copied => copied.map_err(Error::at(&target))?,
            }
        }
        Ok(())
    }

    /// Rewrites the checkout's path in launchers and in the files behind an editable install.
    fn repoint(&self, file: &Path, is_venv: bool) -> std::io::Result<()> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_launcher = file.parent().is_some_and(|folder| folder.ends_with(if is_venv { "bin" } else { ".bin" }));
        let is_editable = is_venv
            && ([".pth", ".egg-link", "direct_url.json"].iter().any(|end| name.ends_with(end))
                || name.contains("editable"));
        if !(is_launcher || is_editable) || file.metadata()?.len() > 1 << 20 {
            return Ok(());
        }
        let (old, new) = (self.place.root.to_string_lossy(), self.root().to_string_lossy());
        let Some(text) = fs::read_to_string(file).ok().filter(|text| text.contains(&*old)) else { return Ok(()) };
        let text = text.replace(&*old, &new);
        match text.split_once('\n').and_then(|(first, rest)| Some((first.strip_prefix("#!")?, rest))) {
            // A shebang cannot hold spaces. This form is both a shell script and Python.
            Some((python, rest)) if python.starts_with(&*new) && new.contains(' ') => {
                fs::write(file, format!("#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n{rest}"))
            }
            _ => fs::write(file, text),
        }
    }

    fn fingerprints(&self, ledger: &Ledger) -> Result<BTreeMap<PathBuf, u64>> {
        let paths = ignored(&self.git, &["--exclude-standard"])?.into_iter().filter(|path| !is_one_of(path, CACHES));
        let paths: std::collections::BTreeSet<_> = paths.chain(ledger.provided.keys().cloned()).collect();
        Ok(paths
            .into_iter()
            .filter_map(|path| Some((path.clone(), fingerprint(&self.root().join(path), u64::MAX)?)))
            .collect())
    }

    fn setup_key(&self, command: &str) -> String {
        let manifests = self
            .place
            .sub
            .ancestors()
            .flat_map(|sub| MANIFESTS.iter().map(move |name| self.root().join(sub).join(name)));
        let folder = self.place.sub.as_os_str().as_encoded_bytes().to_vec();
        digest(
            manifests
                .filter(|file| file.is_file())
                .map(|file| fs::read(file).unwrap_or_default())
                .chain([command.into(), folder]),
        )
    }

    /// Runs `set_up` unless it has succeeded with these manifests and provisions, then seals the ignored files.
    /// With `keep_edits`, what it does to tracked files, such as a lock file, stays.
    pub fn ensure_set_up(&self, command: &str, keep_edits: bool, set_up: impl FnOnce() -> Result<bool>) -> Result<()> {
        let (mut ledger, key) = (self.ledger(), Some(self.setup_key(command)));
        if ledger.set_up_for == key {
            return Ok(());
        }
        let succeeded = set_up()?;
        if !command.is_empty() {
            if !keep_edits {
                self.git.run(&["checkout-index", "-a", "-f", "-u"])?;
            }
            self.git.run(&["clean", "-ffdq"])?;
        }
        ledger.sealed = self.fingerprints(&ledger)?;
        ledger.set_up_for = if succeeded { key } else { None };
        self.store_ledger(&ledger)
    }

    /// The submodules that could not be provided.
    pub fn empty_submodules(&self) -> Vec<PathBuf> {
        let is_empty =
            |path: &PathBuf| fs::read_dir(self.root().join(path)).is_ok_and(|mut entries| entries.next().is_none());
        self.ledger().submodules.into_iter().filter(is_empty).collect()
    }
}

/// The topmost paths that `rules` ignore.
pub(super) fn ignored(git: &Git, rules: &[&str]) -> Result<Vec<PathBuf>> {
    let listed = git.paths(&[&["ls-files", "-z", "--others", "--ignored", "--directory"], rules].concat())?;
    let mut paths: Vec<PathBuf> =
        listed.iter().filter(|path| path.to_str().is_some()).map(|path| path.components().collect()).collect();
    paths.sort();
    // git also lists a folder that merely has nothing but ignored files, and then those files.
    let is_wrapper = |at: usize| paths.get(at + 1).is_some_and(|next| next.starts_with(&paths[at]));
    Ok((0..paths.len()).filter(|at| !is_wrapper(*at)).map(|at| paths[at].clone()).collect())
}

/// Everything at and below `path`, less the caches that tools keep among dependencies.
fn contents(path: &Path) -> impl Iterator<Item = walkdir::DirEntry> + use<> {
    let is_cache = |entry: &walkdir::DirEntry| {
        entry.depth() > 0 && is_one_of(entry.path(), &["__pycache__", ".git"])
            || entry.depth() == 1 && is_one_of(entry.path(), &CACHES[1..])
    };
    WalkDir::new(path).follow_root_links(false).into_iter().filter_entry(move |entry| !is_cache(entry)).flatten()
}

/// Changes when any file does. `None` if there is nothing at `path`, or more than `limit` bytes.
fn fingerprint(path: &Path, limit: u64) -> Option<u64> {
    path.symlink_metadata().ok()?;
    let (mut print, mut bytes) = (0u64, 0u64);
    for entry in contents(path).filter(|entry| !entry.file_type().is_dir()) {
        let Ok(file) = entry.path().symlink_metadata() else { continue };
        // The change time cannot be set back, unlike the modification time.
        print = print.wrapping_add(hash(&(entry.path(), file.len(), file.ctime(), file.ctime_nsec())));
        bytes = Some(bytes.saturating_add(file.len().max(4096))).filter(|bytes| *bytes <= limit)?;
    }
    Some(print)
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
