//! What an agent made that a commit cannot hold: ignored files, and edits in submodules. It is kept, and named.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{LOCK_FILES, Workspace, detect::MANIFESTS, is_inside, provide::ignored, remove, side_work::PATCHES};
use crate::{base::Result, task::TaskId};

/// In the work folder; it has a folder for each task.
pub(super) const KEPT: &str = "kept";

/// Made by tools, wherever they are, and never meant to be committed.
const TOOL_NAMES: &str = "node_modules .venv venv __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox \
    .nox .eggs .nyc_output .vite .vite-temp .next .nuxt .svelte-kit .turbo .parcel-cache .eslintcache .gradle \
    .dart_tool .terraform CMakeFiles .DS_Store .cc-writes .git";
/// Usually made by tools, wherever they are.
const BY_PRODUCTS: &str =
    ".cache .yarn .build .bundle htmlcov coverage.xml coverage.out junit.xml lcov.info .npmignore";
/// Usually made by tools where they lie beside a manifest. Elsewhere they may be source that a rule happens to match.
const OUTPUT_NAMES: &str = "target build _build dist out obj coverage vendor deps Pods tmp log logs test-results";
const OUTPUT_EXTENSIONS: &str = "o pyc pyo class egg-info pid swp tsbuildinfo gcda gcno";
/// Output too, except among the files that tests read.
const FIXTURE_EXTENSIONS: &str = "a d so dylib obj jar log tmp bak orig map";
const FIXTURE_FOLDERS: &str = "test tests spec __tests__ fixtures __fixtures__ testdata resources assets examples";
/// Output of up to this many files, each up to this size, may be written by hand, so a copy is kept.
const FEW_FILES: usize = 20;
const SMALL_BYTES: u64 = 1 << 20;
const BUILD_FILES: [&str; 6] =
    ["Makefile", "CMakeLists.txt", "pom.xml", "build.gradle", "build.gradle.kts", "setup.py"];

/// The paths of what was kept.
#[derive(Default)]
pub struct Kept {
    /// The agent's own, on which a person has to decide.
    pub work: Vec<String>,
    /// What only looks like a build's.
    pub output: Vec<String>,
}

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
            let (kept, file) = (self.kept_folder(task).join(name), self.root().join(name));
            // A name with no kept file is one that the agent deleted from a submodule.
            if kept.symlink_metadata().is_ok() {
                copy(&kept, &file)?;
            } else {
                remove(&file)?;
            }
        }
        Ok(())
    }

    /// Keeps what was written since the start and is not in the vault's index.
    pub(super) fn keep_left_out(&self, task: TaskId, submodules: &[PathBuf]) -> Result<Kept> {
        let ledger = self.ledger();
        let mut tops = ignored(&self.git, &["--exclude-standard"])?;
        tops.retain(|top| !self.is_tool_made(top));
        tops.extend_from_slice(submodules);
        tops.retain(|top| !ledger.is_as_sealed(self.root(), top));
        let mut work = Vec::new();
        let mut output = Vec::new();
        for top in &tops {
            // A submodule may itself lie in a folder such as vendor.
            let origin = if submodules.contains(top) { top } else { Path::new("") };
            let mut its_output = Vec::new();
            for path in self.written_under(top) {
                if ledger.is_tracked_in_submodule(&path) || !self.looks_generated(&path, origin) {
                    work.push(path);
                } else if self.root().join(&path).metadata().is_ok_and(|file| file.len() <= SMALL_BYTES) {
                    its_output.push(path);
                }
            }
            if its_output.len() <= FEW_FILES {
                output.append(&mut its_output);
            }
        }
        if is_inside(self.root(), Path::new(PATCHES)) {
            work.extend(self.written_under(Path::new(PATCHES)));
        }
        for path in work.iter().chain(&output) {
            copy(&self.root().join(path), &self.kept_folder(task).join(path))?;
        }
        for path in ledger.lost_from_submodules(self.root(), submodules) {
            remove(&self.kept_folder(task).join(&path))?;
            work.push(path);
        }
        Ok(Kept { work: sorted_names(&work), output: sorted_names(&output) })
    }

    /// The files at or below `top` that were written since the start, less what only tools make.
    fn written_under(&self, top: &Path) -> Vec<PathBuf> {
        let entries = WalkDir::new(self.root().join(top)).follow_root_links(false).into_iter();
        let is_wanted =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_among(Some(entry.file_name()), TOOL_NAMES);
        let mut paths = Vec::new();
        for entry in entries.filter_entry(is_wanted).flatten().filter(|entry| !entry.file_type().is_dir()) {
            let path = entry.path().strip_prefix(self.root()).unwrap_or(entry.path());
            if self.was_written(path) && !is_program(entry.path()) && !self.is_placeholder(path) {
                paths.push(path.to_owned());
            }
        }
        paths
    }

    /// Whether a file was written since the start.
    pub fn was_written(&self, path: &Path) -> bool {
        let changed = |path: PathBuf| path.symlink_metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        changed(self.base.join("started")).is_some_and(|start| changed(self.root().join(path)) >= Some(start))
    }

    /// Whether a path is in one of the places that only tools write.
    pub(super) fn is_tool_made(&self, path: &Path) -> bool {
        path.iter().any(|part| is_among(Some(part), TOOL_NAMES))
            || path.ancestors().any(|folder| folder.ends_with("target") && self.is_beside_manifest(folder))
    }

    /// Judges by the part of `path` below `origin`.
    fn looks_generated(&self, path: &Path, origin: &Path) -> bool {
        let below = || path.ancestors().take_while(|above| *above != origin);
        let is_output = |part: &Path| {
            let name = part.file_name();
            is_among(name, BY_PRODUCTS)
                || is_among(part.extension(), OUTPUT_EXTENSIONS)
                || name.is_some_and(|name| name.as_encoded_bytes().starts_with(b".coverage"))
                || (is_among(name, OUTPUT_NAMES) && self.is_beside_manifest(part))
        };
        let is_among_fixtures = below().any(|part| is_among(part.file_name(), FIXTURE_FOLDERS));
        below().any(is_output)
            || (is_among(path.extension(), FIXTURE_EXTENSIONS) && !is_among_fixtures)
            || LOCK_FILES.iter().any(|(_, lock)| path.ends_with(lock))
    }

    fn is_beside_manifest(&self, path: &Path) -> bool {
        let folder = path.parent().unwrap_or(path);
        let has = |name: &&str| self.root().join(folder).join(name).exists();
        folder.as_os_str().is_empty() || folder == self.place.sub || MANIFESTS.iter().chain(&BUILD_FILES).any(has)
    }
}

fn is_among(name: Option<&OsStr>, names: &str) -> bool {
    name.is_some_and(|name| names.split_whitespace().any(|known| known == name))
}

fn sorted_names(paths: &[PathBuf]) -> Vec<String> {
    let names: BTreeSet<_> = paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    names.into_iter().collect()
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
