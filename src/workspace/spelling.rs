//! Renames that change only letter case. On a disk that ignores case, git takes such a file for unchanged.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::Workspace;
use crate::base::Result;

impl Workspace {
    /// The tracked files that the disk spells otherwise, each as (git's path, the disk's).
    pub(super) fn respelled(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        // The copy shares its disk with the vault, which has a file named HEAD.
        if !self.in_place && !self.vault().join("head").exists() {
            return Ok(Vec::new());
        }
        let tracked = self.git.paths(&["ls-files", "-z"])?;
        let known: HashSet<&Path> = tracked.iter().flat_map(|path| path.ancestors()).collect();
        let mut listings: HashMap<PathBuf, HashSet<OsString>> = HashMap::new();
        let mut respelled = Vec::new();
        for path in &tracked {
            let mut on_disk = PathBuf::new();
            for part in path {
                let names = listings.entry(on_disk.clone()).or_insert_with(|| names_in(&self.root().join(&on_disk)));
                let name = if names.contains(part) {
                    part
                } else {
                    // A spelling that git knows too is a clash between two tracked paths, and no rename.
                    let is_twin = |name: &&OsString| {
                        name.to_string_lossy().to_lowercase() == part.to_string_lossy().to_lowercase()
                            && !known.contains(on_disk.join(name).as_path())
                    };
                    names.iter().find(is_twin).map_or(part, OsString::as_os_str)
                };
                on_disk.push(name);
            }
            if on_disk != *path {
                respelled.push((path.clone(), on_disk));
            }
        }
        Ok(respelled)
    }

    /// A folder that ignored files kept alive still has an earlier task's spelling, which is not this task's doing.
    pub(super) fn restore_spelling(&self) -> Result<()> {
        let mut restored = HashSet::new();
        for (tracked, on_disk) in self.respelled()? {
            for (right, wrong) in tracked.ancestors().zip(on_disk.ancestors()) {
                if right.file_name() != wrong.file_name() && restored.insert(right.to_owned()) {
                    fs::rename(self.root().join(wrong), self.root().join(right))?;
                }
            }
        }
        Ok(())
    }
}

fn names_in(folder: &Path) -> HashSet<OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}
