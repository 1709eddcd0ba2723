//! Edits to the check's own scripts and configuration.

use serde_json::Value;

use super::{FileDiff, Flag, HitKind, Judge, Side, file_name, suite::is_test_file};

/// Files that exist only to configure a test runner, by the start of their name.
const RUNNER_FILES: &[&str] = &[
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "noxfile.py",
    ".coveragerc",
    "jest.config.",
    "vitest.config.",
    "vitest.workspace.",
    ".mocharc",
    "playwright.config.",
    "karma.conf.",
    "ava.config.",
    "bunfig.toml",
    "nextest.toml",
];

/// Files that configure the check when it mentions the tool.
const TOOL_FILES: &[(&str, &[&str])] = &[
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("eslint", &["eslint.config.", ".eslintrc", ".eslintignore"]),
    ("tsc", &["tsconfig."]),
    ("clippy", &["clippy.toml", ".clippy.toml"]),
    ("ruff", &["ruff.toml", ".ruff.toml"]),
    ("mypy", &["mypy.ini"]),
    ("golangci-lint", &[".golangci."]),
];

/// The parts of each manifest that decide which tests run. Dependencies are not among them.
const MANIFEST_PARTS: &[(&str, &[&str])] = &[
    ("package.json", &["/jest", "/mocha", "/ava", "/vitest", "/c8", "/nyc"]),
    ("pyproject.toml", &["/tool/pytest", "/tool/tox", "/tool/coverage"]),
    (
        "Cargo.toml",
        &[
            "/package/autotests",
            "/lib/test",
            "/lib/doctest",
            "/lib/harness",
            "/workspace/default-members",
            "/workspace/exclude",
        ],
    ),
];

impl Judge<'_> {
    pub(super) fn edits<'a>(&self, files: &[FileDiff<'a>]) -> Vec<Flag<'a>> {
        let commands = self.commands();
        let mut flags = Vec::new();
        for file in files {
            let path = file.old_path.unwrap_or(file.path());
            let changed = || file.signed("+-").map(str::to_owned).collect::<Vec<_>>();
            let mut lines = self.manifest_edits(path, &commands);
            if self.is_judge(path, &commands) {
                lines = Some(changed()).filter(|lines| !lines.is_empty()).unwrap_or_else(|| vec![format!("-{path}")]);
            } else if let Some(words) = runner_options(file_name(path)) {
                lines
                    .extend(changed().into_iter().filter(|line| words.iter().any(|word| squeeze(line).contains(word))));
            }
            flags.extend(lines.into_iter().map(|line| (HitKind::Check, path, line)));
        }
        flags
    }

    /// The check, and what it reaches through package scripts, recipes and shell scripts.
    fn commands(&self) -> String {
        let mut commands = self.command.to_owned();
        let mut sources: Vec<(String, String)> =
            scripts(self.parsed(Side::Before, &self.beside("package.json")).as_ref());
        for (tool, names) in &TOOL_FILES[..2] {
            let recipes = names.iter().find_map(|name| (self.read)(Side::Before, &self.beside(name)));
            sources.extend(recipes.map(|recipes| ((*tool).to_owned(), recipes)));
        }
        for script in words(self.command).filter(|word| word.ends_with(".sh")) {
            sources.extend((self.read)(Side::Before, &self.beside(script)).map(|text| (script.to_owned(), text)));
        }
        while let Some(at) = sources.iter().position(|(name, _)| runs_script(&commands, name)) {
            commands = format!("{commands}\n{}", sources.swap_remove(at).1);
        }
        commands
    }

    fn is_judge(&self, path: &str, commands: &str) -> bool {
        let named = |names: &[&str]| names.iter().any(|name| file_name(path).starts_with(name));
        let configures = named(RUNNER_FILES)
            || path.ends_with(".cargo/config.toml")
            || TOOL_FILES.iter().any(|(tool, names)| named(names) && words(commands).any(|word| word == *tool));
        let is_it = |script: &str| self.beside(script) == path;
        // What the check's scripts run in turn may be the very program under test.
        let is_run = executed(self.command).any(is_it)
            || executed(commands).filter(|script| looks_like_tooling(script)).any(is_it);
        configures || (!is_test_file(path) && is_run)
    }

    fn manifest_edits(&self, path: &str, commands: &str) -> Vec<String> {
        let Some((_, parts)) = MANIFEST_PARTS.iter().find(|(name, _)| *name == file_name(path)) else {
            return Vec::new();
        };
        let [before, after] = [Side::Before, Side::After].map(|side| self.parsed(side, path));
        let is_own = path == self.beside(file_name(path));
        if before.is_none() && !is_own {
            return Vec::new();
        }
        let mut parts: Vec<String> = parts.iter().map(|part| (*part).to_owned()).collect();
        for (name, _) in [scripts(before.as_ref()), scripts(after.as_ref())].concat() {
            let part = format!("/scripts/{}", name.replace('~', "~0").replace('/', "~1"));
            if runs_script(commands, &name) && !parts.contains(&part) {
                parts.push(part);
            }
        }
        let value = |manifest: &Option<Value>, part: &str| manifest.as_ref().and_then(|m| m.pointer(part)).cloned();
        let mut lines = Vec::new();
        for part in parts.iter().filter(|part| value(&before, part) != value(&after, part)) {
            let shown = [('-', &before), ('+', &after)].into_iter();
            lines.extend(
                shown.filter_map(|(sign, side)| Some(format!("{sign}{} = {}", &part[1..], value(side, part)?))),
            );
        }
        // Adding a member to a workspace adds tests; removing one drops its tests.
        for part in ["/workspace/members", "/workspaces"] {
            let members = |side| value(side, part).and_then(|list| list.as_array().cloned()).unwrap_or_default();
            let kept = members(&after);
            lines.extend(
                members(&before).iter().filter(|m| !kept.contains(m)).map(|m| format!("-{} has {m}", &part[1..])),
            );
        }
        lines
    }

    fn parsed(&self, side: Side, path: &str) -> Option<Value> {
        let text = (self.read)(side, path)?;
        if path.ends_with(".toml") { toml_edit::de::from_str(&text).ok() } else { serde_json::from_str(&text).ok() }
    }

    /// The path from the root of a file named relative to the check's folder.
    fn beside(&self, relative: &str) -> String {
        let mut parts: Vec<&str> = Vec::new();
        for part in self.sub.split('/').chain(relative.split('/')).filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { parts.truncate(parts.len().saturating_sub(1)) } else { parts.push(part) }
        }
        parts.join("/")
    }
}

/// Options that narrow a test run, in files that mostly do other things.
fn runner_options(name: &str) -> Option<&'static [&'static str]> {
    match name {
        "Cargo.toml" => Some(&["test=false", "required-features"]),
        "setup.cfg" => Some(&["addopts", "testpaths", "python_files", "norecursedirs"]),
        ".npmrc" => Some(&["script-shell", "ignore-scripts", "node-options"]),
        _ if name.starts_with("vite.config.") => Some(&["test:", "exclude:", "include:", "passWithNoTests"]),
        _ => None,
    }
}

fn scripts(package: Option<&Value>) -> Vec<(String, String)> {
    let scripts = package.and_then(|package| package["scripts"].as_object()).into_iter().flatten();
    scripts.map(|(name, body)| (name.clone(), body.as_str().unwrap_or_default().to_owned())).collect()
}

/// Package managers also run `pretest` and `posttest` around `test`.
fn runs_script(commands: &str, name: &str) -> bool {
    let main = name.strip_prefix("pre").or(name.strip_prefix("post"));
    words(commands).any(|word| word == name || Some(word) == main)
}

/// The files that commands run, as opposed to the files that they examine.
fn executed(commands: &str) -> impl Iterator<Item = &str> {
    commands.split(['\n', ';', '&', '|', '(']).filter_map(|command| {
        let mut words = words(command).filter(|word| !word.starts_with('-') && !word.contains('='));
        let first = words.next()?.trim_start_matches('@');
        match file_name(first) {
            "sh" | "bash" | "zsh" | "source" | "." => words.next(),
            "node" | "python" | "python3" | "tsx" | "ruby" | "perl" => {
                words.next().filter(|path| looks_like_tooling(path))
            }
            _ => Some(first).filter(|program| program.contains('/')),
        }
    })
}

fn looks_like_tooling(path: &str) -> bool {
    ["check", "test", "verify", "lint", "run", "ci.", "ci/", "script", "tools/"].iter().any(|sign| path.contains(sign))
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| c.is_whitespace() || "\"';&|()".contains(c)).filter(|word| !word.is_empty())
}

fn squeeze(line: &str) -> String {
    line.split_whitespace().collect()
}
