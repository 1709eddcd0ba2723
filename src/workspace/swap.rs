//! Replaces files in a person's folder, all of them or none.
//!
//! The new files are written elsewhere first, since that is the part that can be slow or fail. Only renames touch the
//! folder, and each old file is moved aside rather than overwritten, so that all of it can be taken back, also by
//! another process after a crash.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{is_inside, remove};
use crate::{
    base::{Code, Error, Kind, Result},
    say,
    settings::replace_file,
};

/// Changes when a file is written, and not when it is renamed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    /// `None` unless `path` is a file or a link.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok().filter(|file| !file.is_dir())?;
        Some(Self(file.len(), file.mtime(), file.mtime_nsec()))
    }
}

/// One path to replace, add or remove.
pub struct Replacement {
    pub path: PathBuf,
    /// The file to be replaced, from before the caller made sure that nothing of the person's is in it.
    pub old: Option<Stamp>,
    /// A disk that ignores case cannot tell this by looking for the new file.
    pub is_removal: bool,
}

/// The same, as the plan on disk has it.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// As bytes, since a name need not be UTF-8.
    path: Vec<u8>,
    old: Option<Stamp>,
    new: Option<Stamp>,
}

impl Entry {
    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }
}

pub struct Swap {
    folder: PathBuf,
    /// On the folder's own disk, which renaming needs.
    scratch: PathBuf,
}

impl Swap {
    pub fn for_landing(folder: &Path) -> Self {
        Self::named(folder, "offpeak-swap")
    }

    /// For taking back edits made in place, which must not replay what a landing left.
    pub fn for_reverting(folder: &Path) -> Self {
        Self::named(folder, "offpeak-revert")
    }

    fn named(folder: &Path, name: &str) -> Self {
        let git_dir = folder.join(".git");
        let is_on_its_disk = git_dir.symlink_metadata().is_ok_and(|found| found.is_dir());
        let scratch = if is_on_its_disk { git_dir.join(name) } else { folder.join(format!(".{name}")) };
        Self { folder: folder.to_owned(), scratch }
    }

    /// Makes an empty folder for the caller's use, which goes when the swap ends.
    pub fn new_folder(&self) -> Result<PathBuf> {
        fs::create_dir_all(self.scratch.join("old")).map_err(Error::at(&self.scratch))?;
        fs::write(self.scratch.join(".gitignore"), "*\n")?;
        Ok(tempfile::tempdir_in(&self.scratch)?.keep())
    }

    /// Gives each path what `staged` has there, or removes it. After an error, call [`Self::roll_back`].
    pub fn apply(&self, staged: &Path, replacements: &[Replacement]) -> Result<()> {
        let mut entries = Vec::new();
        for Replacement { path, old, is_removal } in replacements {
            let new = if *is_removal { None } else { Stamp::of(&staged.join(path)) };
            if new.is_some() && old.is_some() {
                keep_private(&self.folder.join(path), &staged.join(path))?;
            }
            entries.push(Entry { path: path.as_os_str().as_bytes().to_vec(), old: *old, new });
        }
        replace_file(&self.plan(), &serde_json::to_vec(&entries)?)?;

        // Every old file goes first: a file may become a folder, or differ from its successor only in case.
        for (number, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.old.is_some()) {
            let (file, aside) = (self.folder.join(entry.path()), self.aside(number));
            fs::rename(&file, &aside).map_err(Error::at(&file))?;
            if Stamp::of(&aside) != entry.old {
                return Err(in_the_way(entry.path()));
            }
        }
        for entry in entries.iter().filter(|entry| entry.new.is_none()) {
            self.prune(entry.path());
        }
        for (entry, replacement) in entries.iter().zip(replacements) {
            if entry.new.is_some() {
                self.place(&staged.join(entry.path()), entry.path())?;
            } else if !replacement.is_removal && staged.join(entry.path()).is_dir() {
                // A submodule is an empty folder until the person checks it out.
                fs::create_dir_all(self.folder.join(entry.path()))?;
            }
        }
        Ok(())
    }

    /// Takes back whatever [`Self::apply`] did, however far it came. What the person has written since stays.
    pub fn roll_back(&self) -> Result<()> {
        let Ok(plan) = fs::read(self.plan()) else { return self.finish() };
        let entries: Vec<Entry> = serde_json::from_slice(&plan)?;
        for entry in entries.iter().filter(|entry| entry.new.is_some()) {
            let file = self.folder.join(entry.path());
            if is_inside(&self.folder, entry.path()) && Stamp::of(&file) == entry.new {
                remove(&file)?;
                self.prune(entry.path());
            }
        }
        for (number, entry) in entries.iter().enumerate() {
            if Stamp::of(&self.aside(number)).is_some() {
                match self.place(&self.aside(number), entry.path()) {
                    Err(error) if error.kind == Kind::Conflict => {}
                    restored => restored?,
                }
            }
        }
        self.finish()
    }

    /// Makes the swap final.
    pub fn finish(&self) -> Result<()> {
        // First, so that a crash cannot leave a plan whose old files are gone.
        remove(&self.plan())?;
        remove(&self.scratch)
    }

    /// For a second, a network or FUSE disk still reports a name that has left under another spelling.
    fn place(&self, from: &Path, path: &Path) -> Result<()> {
        self.try_to_place(from, path).or_else(|_| {
            std::thread::sleep(std::time::Duration::from_millis(1100));
            self.try_to_place(from, path)
        })
    }

    fn try_to_place(&self, from: &Path, path: &Path) -> Result<()> {
        let file = self.folder.join(path);
        if !is_inside(&self.folder, path) || Stamp::of(&file).is_some() {
            return Err(in_the_way(path));
        }
        // Folders with nothing in them mean nothing to git. A file among them makes this fail.
        for folder in WalkDir::new(&file).contents_first(true).into_iter().flatten() {
            fs::remove_dir(folder.path()).map_err(Error::at(&file))?;
        }
        fs::create_dir_all(file.parent().unwrap_or(&self.folder))
            .and_then(|()| fs::rename(from, &file))
            .map_err(Error::at(&file))
    }

    /// Removes `path` and the folders above it, for as long as they are empty folders.
    fn prune(&self, path: &Path) {
        for folder in
            path.ancestors().filter(|folder| !folder.as_os_str().is_empty() && is_inside(&self.folder, folder))
        {
            let folder = self.folder.join(folder);
            if folder.exists() && fs::remove_dir(folder).is_err() {
                return;
            }
        }
    }

    fn plan(&self) -> PathBuf {
        self.scratch.join("plan.json")
    }

    fn aside(&self, number: usize) -> PathBuf {
        self.scratch.join(format!("old/{number}"))
    }
}

/// Keeps others from reading `new` if they cannot read `old`, since git does not record that.
fn keep_private(old: &Path, new: &Path) -> Result<()> {
    let (old_file, new_file) = (old.symlink_metadata()?, new.symlink_metadata()?);
    let closed = [0o070, 0o007].into_iter().filter(|class| old_file.mode() & class == 0).sum::<u32>();
    if old_file.is_file() && new_file.is_file() && closed != 0 {
        fs::set_permissions(new, fs::Permissions::from_mode(new_file.mode() & !closed))?;
    }
    Ok(())
}

fn in_the_way(path: &Path) -> Error {
    let path = path.display();
    Error::conflict(Code::UncommittedWork, say!("You have just changed {path}.", "{path} がたった今変更されました。"))
}
