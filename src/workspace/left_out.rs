//! What an agent made that a commit cannot hold: ignored files, and edits in submodules. It is kept, and named.

use std::{
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{LOCK_FILES, Workspace, detect::MANIFESTS, is_inside, provide::ignored, remove};
use crate::{base::Result, task::TaskId};

/// In the work folder; it has a folder for each task.
pub(super) const KEPT: &str = "kept";

/// Made by tools, wherever they are.
const TOOL_NAMES: &str = "node_modules .venv venv __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox \
    .nox .eggs .coverage htmlcov .nyc_output .cache .vite .vite-temp .next .nuxt .svelte-kit .turbo .parcel-cache \
    .eslintcache .yarn .gradle .build .bundle .dart_tool .terraform CMakeFiles .DS_Store .cc-writes .git";
/// Made by tools where they lie beside a manifest. Elsewhere they may be source that a rule happens to match.
const OUTPUT_NAMES: &str = "target build _build dist out obj coverage vendor deps Pods tmp log logs test-results";
const OUTPUT_EXTENSIONS: &str =
    "o a d so dylib obj class jar pyc pyo egg-info log pid tmp swp bak orig tsbuildinfo map gcda gcno";
const BUILD_FILES: [&str; 6] =
    ["Makefile", "CMakeLists.txt", "pom.xml", "build.gradle", "build.gradle.kts", "setup.py"];

impl Workspace {
    pub fn kept_folder(&self, task: TaskId) -> PathBuf {
        self.base.with_file_name(KEPT).join(task.to_string())
    }

    /// Marks the moment from which a write in the copy is a run's own.
    pub fn mark_start(&self) -> Result<()> {
        remove(&self.base.join("started"))?;
        Ok(fs::write(self.base.join("started"), "")?)
    }

    /// Gives the agent back what its earlier turns left out.
    pub fn restore_left_out(&self, task: TaskId, names: &[String]) -> Result<()> {
        for name in names.iter().map(Path::new).filter(|name| is_inside(self.root(), name)) {
            copy(&self.kept_folder(task).join(name), &self.root().join(name))?;
        }
        Ok(())
    }

    /// Keeps what was written since the start and is not in the vault's index. Returns its paths.
    pub fn keep_left_out(&self, task: TaskId, submodules: &[PathBuf]) -> Result<Vec<String>> {
        let ledger = self.ledger();
        let mut names = Vec::new();
        for top in ignored(&self.git, &["--exclude-standard"])?.iter().chain(submodules) {
            let is_submodule = submodules.contains(top);
            if (!is_submodule && self.is_generated(top)) || ledger.is_as_sealed(self.root(), top) {
                continue;
            }
            let found = names.len();
            let entries = WalkDir::new(self.root().join(top)).follow_root_links(false).sort_by_file_name().into_iter();
            let is_wanted =
                |entry: &walkdir::DirEntry| entry.depth() == 0 || !self.is_generated(self.relative(entry.path()));
            for entry in entries.filter_entry(is_wanted).flatten().filter(|entry| !entry.file_type().is_dir()) {
                let path = self.relative(entry.path());
                if self.was_written(path) && !is_program(entry.path()) && !self.is_placeholder(path) {
                    copy(entry.path(), &self.kept_folder(task).join(path))?;
                    names.push(path.to_string_lossy().into_owned());
                }
            }
            if is_submodule && names.len() == found && ledger.has_lost_files(self.root(), top) {
                names.push(format!("{}/", top.display()));
            }
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Whether a file was written since the start.
    pub fn was_written(&self, path: &Path) -> bool {
        let changed = |path: PathBuf| path.symlink_metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        changed(self.base.join("started")).is_some_and(|start| changed(self.root().join(path)) >= Some(start))
    }

    /// Whether a path is in one of the places that only tools write.
    pub(super) fn is_tool_made(&self, path: &Path) -> bool {
        path.iter().any(|part| is_among(part.to_str(), TOOL_NAMES))
            || path.ancestors().any(|folder| folder.ends_with("target") && self.is_beside_manifest(folder))
    }

    fn is_generated(&self, path: &Path) -> bool {
        let is_output = |folder: &Path| {
            is_among(folder.file_name().and_then(|name| name.to_str()), OUTPUT_NAMES) && self.is_beside_manifest(folder)
        };
        self.is_tool_made(path)
            || path.ancestors().any(is_output)
            || is_among(path.extension().and_then(|extension| extension.to_str()), OUTPUT_EXTENSIONS)
            || LOCK_FILES.iter().any(|(_, lock)| path.ends_with(lock))
    }

    fn is_beside_manifest(&self, path: &Path) -> bool {
        let folder = path.parent().unwrap_or(path);
        let has = |name: &&str| self.root().join(folder).join(name).exists();
        folder.as_os_str().is_empty() || folder == self.place.sub || MANIFESTS.iter().chain(&BUILD_FILES).any(has)
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(self.root()).unwrap_or(path)
    }
}

fn is_among(name: Option<&str>, names: &str) -> bool {
    names.split_whitespace().any(|known| Some(known) == name)
}

/// A compiled program, which a build gives any name.
fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    let is_read = path.is_file() && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    // ELF, and the two kinds of Mach-O.
    is_read && matches!(&start, b"\x7fELF" | b"\xcf\xfa\xed\xfe" | b"\xca\xfe\xba\xbe")
}

/// Copies a file, or a link as a link. Anything else is passed over.
fn copy(from: &Path, to: &Path) -> Result<()> {
    if !from.is_symlink() && !from.is_file() {
        return Ok(());
    }
    // A file or a link of an earlier turn may lie where a folder is needed now.
    let blocked = to.ancestors().find(|above| above.symlink_metadata().is_ok());
    if let Some(blocked) = blocked.filter(|blocked| *blocked == to || blocked.is_symlink() || !blocked.is_dir()) {
        remove(blocked)?;
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if from.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
    } else {
        reflink_copy::reflink_or_copy(from, to)?;
    }
    Ok(())
}
