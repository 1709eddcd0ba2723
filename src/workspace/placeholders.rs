//! On Linux, Claude Code's sandbox plants empty files over the names that it guards. A kill leaves them behind.

use std::{fs, path::Path};

use super::{Workspace, is_inside, literal_pattern, remove};
use crate::base::Result;

const GUARDED: &[&str] = &[
    ".bash_profile",
    ".bashrc",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
    ".claude",
];

impl Workspace {
    pub(super) fn is_placeholder(&self, path: &Path) -> bool {
        let guarded = path.iter().any(|part| part == ".claude") || GUARDED.iter().any(|name| path.ends_with(name));
        let is_stub = |file: fs::Metadata| file.is_file() && file.len() == 0 && file.permissions().readonly();
        guarded && self.root().join(path).symlink_metadata().is_ok_and(is_stub)
    }

    /// Ignore rules for the agent's own git, whose `git add -A` would otherwise fail on them.
    pub(super) fn placeholder_patterns(&self) -> String {
        let paths = self.place.sub.ancestors().flat_map(|folder| GUARDED.iter().map(|name| folder.join(name)));
        paths.map(|path| format!("\n/{}", literal_pattern(&path.to_string_lossy()))).collect()
    }

    /// Removes those that were not there before the run. In a person's folder they would break git and editors.
    pub(super) fn clear_placeholders(&self) -> Result<()> {
        for folder in self.place.sub.ancestors() {
            let settings = folder.join(".claude");
            let inner = fs::read_dir(self.root().join(&settings)).into_iter().flatten().flatten();
            let inner = inner.map(|entry| settings.join(entry.file_name()));
            for path in GUARDED.iter().map(|name| folder.join(name)).chain(inner) {
                let is_left = is_inside(self.root(), &path) && self.is_placeholder(&path);
                if is_left && self.git.paths(&["ls-files", "-z", "--", &path.to_string_lossy()])?.is_empty() {
                    remove(&self.root().join(path))?;
                }
            }
            // Even a run that ends well leaves these folders, which go only while they are empty.
            for path in [settings.join(".cc-writes"), settings].iter().filter(|path| is_inside(self.root(), path)) {
                let _ = fs::remove_dir(self.root().join(path));
            }
        }
        Ok(())
    }
}
