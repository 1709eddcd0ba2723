//! The usual check and set-up commands of a folder, by the files in it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::task::Place;

/// The files that say what a project depends on.
pub const MANIFESTS: &[&str] = &[
    "package.json",
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "pyproject.toml",
    "uv.lock",
    "requirements.txt",
    "Cargo.toml",
    "Cargo.lock",
    "go.mod",
    "go.sum",
];

struct Folder<'a> {
    place: &'a Place,
    dir: PathBuf,
}

impl<'a> Folder<'a> {
    fn of(place: &'a Place) -> Self {
        Self { place, dir: place.dir() }
    }

    fn has(&self, name: &str) -> bool {
        self.dir.join(name).exists()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.join(name)).unwrap_or_default()
    }

    /// In a monorepo, lock files and installed dependencies are often further up.
    fn has_above(&self, name: &str) -> bool {
        self.place.sub.ancestors().any(|sub| self.place.root.join(sub).join(name).exists())
    }

    fn package(&self) -> Value {
        serde_json::from_str(self.read("package.json").trim_start_matches('\u{feff}')).unwrap_or_default()
    }

    fn package_manager(&self) -> &'static str {
        let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
        locks.into_iter().find(|(lock, _)| self.has_above(lock)).map_or("npm", |(_, manager)| manager)
    }

    fn has_recipe(&self, files: &[&str], recipe: &str) -> bool {
        let names = |line: &str| {
            line.trim_start_matches('@')
                .strip_prefix(recipe)
                .is_some_and(|rest| rest.starts_with([':', ' ']) && !rest.contains('=') && rest.contains(':'))
        };
        files.iter().any(|file| self.read(file).lines().any(names))
    }

    fn has_python_tests(&self) -> bool {
        let holds_tests = |dir: &Path| {
            let mut names = fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name().to_string_lossy().into_owned());
            names.any(|name| {
                (name.starts_with("test_") && name.ends_with(".py"))
                    || name.ends_with("_test.py")
                    || name == "conftest.py"
            })
        };
        self.has("pytest.ini")
            || self.read("pyproject.toml").contains("pytest")
            || ["", "tests", "test"].iter().any(|dir| holds_tests(&self.dir.join(dir)))
    }
}

/// The likely checks, the best first.
pub fn checks(place: &Place) -> Vec<String> {
    let folder = Folder::of(place);
    let mut checks = Vec::new();
    let mut offer = |applies: bool, command: &str| checks.extend(applies.then(|| command.to_owned()));
    let (package, manager) = (folder.package(), folder.package_manager());
    let script = |name: &str| package["scripts"][name].as_str().is_some_and(|body| !body.contains("no test specified"));
    offer(folder.has("Cargo.toml"), "cargo test");
    // `bun test` is Bun's own runner, not the script.
    offer(script("test"), &format!("{manager} {}", if manager == "bun" { "run test" } else { "test" }));
    offer(folder.has_python_tests(), if folder.has_above("uv.lock") { "uv run pytest" } else { "python3 -m pytest" });
    offer(folder.has("go.mod"), "go test ./...");
    for recipe in ["test", "check"] {
        offer(folder.has_recipe(&["Makefile", "makefile", "GNUmakefile"], recipe), &format!("make {recipe}"));
        offer(folder.has_recipe(&["justfile", "Justfile", ".justfile"], recipe), &format!("just {recipe}"));
    }
    for name in ["check", "typecheck", "build", "lint"] {
        offer(script(name), &format!("{manager} run {name}"));
    }
    checks
}

/// What fetches a folder's dependencies, which the agent cannot do without a network. Empty if nothing is needed.
/// `manifest_changed` says that the task itself changed the dependencies, so those provided no longer suffice.
pub fn setup(place: &Place, manifest_changed: bool) -> String {
    let folder = Folder::of(place);
    let package = folder.package();
    let has_dependencies = ["dependencies", "devDependencies"]
        .iter()
        .any(|key| package[key].as_object().is_some_and(|all| !all.is_empty()));
    let install = match folder.package_manager() {
        "npm" => "npm install --no-audit --no-fund",
        "pnpm" => "pnpm install --no-frozen-lockfile",
        "yarn" => "yarn install",
        _ => "bun install",
    };
    let steps = [
        (has_dependencies && (manifest_changed || !folder.has_above("node_modules")), install),
        (folder.has("pyproject.toml") && folder.has_above("uv.lock"), "uv sync"),
        (folder.has("Cargo.toml"), "cargo fetch"),
        (folder.has("go.mod"), "go mod download"),
    ];
    steps.iter().filter(|(applies, _)| *applies).map(|(_, command)| *command).collect::<Vec<_>>().join(" && ")
}

/// A site's articles, by their paths from `dir`.
pub fn articles(dir: &Path) -> Vec<String> {
    const NOT_ARTICLES: [&str; 6] = ["readme", "license", "changelog", "contributing", "claude", "agents"];
    let files = ignore::WalkBuilder::new(dir)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != "node_modules")
        .build();
    let names: Vec<String> =
        files.flatten().filter_map(|file| Some(file.path().strip_prefix(dir).ok()?.to_str()?.to_owned())).collect();
    let ending_in = |extensions: &[&str]| -> Vec<String> {
        let is_article = |(stem, extension): (&str, &str)| {
            extensions.contains(&extension) && !NOT_ARTICLES.contains(&stem.to_lowercase().as_str())
        };
        names
            .iter()
            .filter(|name| name.rsplit('/').next().and_then(|file| file.rsplit_once('.')).is_some_and(is_article))
            .cloned()
            .collect()
    };
    // Where there are sources, the HTML is their output or their templates.
    Some(ending_in(&["md", "mdx", "markdown", "rst", "adoc", "org"]))
        .filter(|sources| !sources.is_empty())
        .unwrap_or_else(|| ending_in(&["html"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    type Files<'a> = &'a [(&'a str, &'a str)];

    fn folder(files: Files, sub: &str) -> (tempfile::TempDir, Place) {
        let dir = tempfile::tempdir().unwrap();
        for (name, content) in files {
            fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
            fs::write(dir.path().join(name), content).unwrap();
        }
        let place = Place { root: dir.path().to_owned(), sub: sub.into(), name: None };
        (dir, place)
    }

    #[test]
    fn each_ecosystem_is_recognised() {
        let cases: [(Files, &[&str]); 7] = [
            (&[("Cargo.toml", "")], &["cargo test"]),
            (&[("package.json", r#"{"scripts":{"test":"echo \"Error: no test specified\""}}"#)], &[]),
            (
                &[("package.json", r#"{"scripts":{"test":"x","lint":"y"}}"#), ("bun.lock", "")],
                &["bun run test", "bun run lint"],
            ),
            (&[("tests/test_a.py", ""), ("uv.lock", "")], &["uv run pytest"]),
            (&[("go.mod", ""), ("Makefile", "test := 1\ncheck: all\n")], &["go test ./...", "make check"]),
            (&[("justfile", "test *args:\n  true\n")], &["just test"]),
            (&[("notes.md", "")], &[]),
        ];
        for (files, expected) in cases {
            assert_eq!(checks(&folder(files, "").1), expected);
        }
    }

    #[test]
    fn a_monorepo_package_uses_the_roots_manager() {
        let package = r#"{"scripts":{"test":"x"},"dependencies":{"a":"1"}}"#;
        let (_dir, place) = folder(&[("pnpm-lock.yaml", ""), ("apps/web/package.json", package)], "apps/web");
        assert_eq!(checks(&place), ["pnpm test"]);
        assert!(setup(&place, false).starts_with("pnpm install"));
    }
}
