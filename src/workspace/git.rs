//! The `git` program, run so that it starts no hook, asks nothing and never hangs.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use crate::{
    base::{Cause, Code, Error, Result, Text, clip},
    process::{Captured, ask, capture},
    say,
};

const PATIENCE: Duration = Duration::from_secs(20 * 60);
const MAX_OUTPUT: usize = 256 << 20;
const SAFE_CONFIG: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsync=committed,reference",
    "core.fsyncMethod=fsync",
];

/// The oldest git with `merge-tree --write-tree`.
const OLDEST: (u32, u32) = (2, 38);

#[derive(Debug, Clone)]
pub struct Git {
    pub tree: PathBuf,
    /// A repository of offpeak's own, used instead of whatever `.git` the tree holds.
    pub git_dir: Option<PathBuf>,
}

/// The result of replaying a change onto another commit.
pub struct Replayed {
    pub tree: String,
    pub conflicts: Vec<String>,
}

impl Git {
    pub fn at(tree: &Path) -> Self {
        Self { tree: tree.to_owned(), git_dir: None }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        for name in [
            "GIT_DIR",
            "GIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_COMMON_DIR",
            "GIT_OBJECT_DIRECTORY",
            "GIT_DIFF_OPTS",
            "GPG_TTY",
        ] {
            command.env_remove(name);
        }
        if let Some(git_dir) = &self.git_dir {
            command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &self.tree);
        }
        command.envs([
            ("LC_ALL", "C"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
        ]);
        command
            .arg("-C")
            .arg(&self.tree)
            .args(SAFE_CONFIG.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        text(&mut self.command(args), &[])
    }

    /// `None` when git answers no, as it does for a name that does not exist. A git that was killed has not answered.
    pub fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let ran = attempt(&mut self.command(args), &[], MAX_OUTPUT)?;
        match ran.code {
            Some(0) => Ok(Some(String::from_utf8_lossy(&ran.out).trim_end().to_owned())),
            Some(..=128) => Ok(None),
            _ => Err(failure(&ran)),
        }
    }

    pub fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "-q", "--verify", "--end-of-options", name])
    }

    /// Runs a command that prints NUL-separated paths.
    pub fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        paths(&mut self.command(args))
    }

    pub fn changed(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        self.paths(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to])
    }

    /// Runs a command that reads NUL-separated paths.
    pub fn feed(&self, args: &[&str], paths: &[PathBuf]) -> Result<Vec<u8>> {
        bytes(&mut self.command(args), &joined(paths))
    }

    /// A commit for offpeak's own bookkeeping. The same tree and parent always give the same commit.
    pub fn snapshot_commit(&self, tree: &str, parent: Option<&str>) -> Result<String> {
        let mut command = self.command(&["commit-tree", "--no-gpg-sign", "-m", "Work so far", tree]);
        for role in ["AUTHOR", "COMMITTER"] {
            let identity = [("NAME", "offpeak"), ("EMAIL", "offpeak@localhost"), ("DATE", "@1700000000 +0000")];
            command.envs(identity.map(|(field, value)| (format!("GIT_{role}_{field}"), value)));
        }
        text(command.args(parent.into_iter().flat_map(|parent| ["-p", parent])), &[])
    }

    /// Applies the difference between `from` and `to` to `onto`, touching no file.
    pub fn replay(&self, from: &str, to: &str, onto: &str) -> Result<Replayed> {
        // Giving both sides the same parent makes it their merge base, whatever the real history.
        let base = self.snapshot_commit(&format!("{from}^{{tree}}"), None)?;
        let side = |commit: &str| self.snapshot_commit(&format!("{commit}^{{tree}}"), Some(&base));
        let args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &side(onto)?, &side(to)?];
        let ran = attempt(&mut self.command(&args), &[], MAX_OUTPUT)?;
        let mut fields = split(&ran.out).map(|field| String::from_utf8_lossy(field).into_owned());
        match (ran.code, fields.next()) {
            (Some(0 | 1), Some(tree)) => Ok(Replayed { tree, conflicts: fields.collect() }),
            _ => Err(failure(&ran)),
        }
    }

    /// Copies `commit` and its history from another repository on this machine. No ref changes.
    pub fn fetch(&self, from: &Path, commit: &str) -> Result<()> {
        let flags = "-c protocol.version=2 -c protocol.file.allow=always fetch -q --no-tags --no-write-fetch-head --no-recurse-submodules";
        let mut command = self.command(&flags.split(' ').collect::<Vec<_>>());
        text(command.args(self.git_dir.as_ref().map(|_| "--update-shallow")).arg(from).arg(commit), &[]).map(drop)
    }
}

pub fn joined(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).flatten().copied().collect()
}

pub fn split(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub fn attempt(command: &mut Command, input: &[u8], max_bytes: usize) -> Result<Captured> {
    capture(command, input, PATIENCE, max_bytes).map_err(|error| unusable(&error))
}

pub fn bytes(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let ran = attempt(command, input, MAX_OUTPUT)?;
    if ran.code == Some(0) { Ok(ran.out) } else { Err(failure(&ran)) }
}

pub fn paths(command: &mut Command) -> Result<Vec<PathBuf>> {
    Ok(split(&bytes(command, &[])?).map(|path| OsStr::from_bytes(path).into()).collect())
}

pub fn text(command: &mut Command, input: &[u8]) -> Result<String> {
    Ok(String::from_utf8_lossy(&bytes(command, input)?).trim_end().to_owned())
}

pub fn failure(ran: &Captured) -> Error {
    if ["No space left on device", "Out of diskspace", "Disk quota exceeded"].iter().any(|sign| ran.err.contains(sign))
    {
        return Error::disk_full();
    }
    if ran.code.is_none_or(|code| code > 128) && ran.err.is_empty() {
        return Error::trouble(
            Code::GitKilled,
            say!("git was ended before it had finished.", "git が途中で終了しました。"),
        )
        .caused_by(Cause::Repository);
    }
    let said = ran.err.split_whitespace().collect::<Vec<_>>().join(" ");
    Error::failed(
        Code::Git,
        Text::verbatim(format_args!(
            "git: {}",
            if said.is_empty() { "no answer".to_owned() } else { clip(&said, 500) }
        )),
    )
}

fn unusable(cause: &dyn std::fmt::Display) -> Error {
    let (major, minor) = OLDEST;
    Error::trouble(Code::NoGit, say!("git cannot be used: {cause}.", "git を使えません: {cause}。"))
        .hint(say!("Install git {major}.{minor} or newer.", "git {major}.{minor} 以降をインストールしてください。"))
}

pub fn version() -> Result<String> {
    let version =
        String::from_utf8_lossy(&ask("git", &["--version"]).map_err(|error| unusable(&error))?.out).trim().to_owned();
    let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()) < Some(OLDEST) {
        return Err(unusable(&format_args!("{version} is too old")));
    }
    Ok(version)
}
