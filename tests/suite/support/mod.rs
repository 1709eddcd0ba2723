//! One test's world: a fresh home and store, a repository, and the scripted stand-in for the agent.

mod database;
mod doors;
mod listener;
mod processes;
mod released;
mod story;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub use self::{
    database::Database,
    doors::{Answer, Daemon},
    listener::Listener,
    processes::{Process, Sleeper},
};

const PATIENCE: Duration = Duration::from_secs(60);

/// `OFFPEAK_BIN` tries another build, such as a release's.
pub fn offpeak_program() -> String {
    std::env::var("OFFPEAK_BIN").unwrap_or(env!("CARGO_BIN_EXE_offpeak").to_owned())
}

pub struct World {
    pub database: Database,
    /// The `HOME` of every process, so that a script can leave notes in `~`.
    pub home: PathBuf,
    pub data: PathBuf,
    /// A repository with one commit, and the folder in which commands run.
    pub app: PathBuf,
    _folder: tempfile::TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::with(Database::under_test)
    }

    /// For what only a file can show, and for the other end of an export.
    pub fn on_sqlite() -> Self {
        Self::with(Database::sqlite)
    }

    fn with(database: fn(&Path) -> Database) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let (data, app) = (home.join("data"), home.join("app"));
        let world = Self { database: database(&data), home, data, app, _folder: folder };
        let agent = json!(shlex::try_join([&offpeak_program(), "scripted-agent", &world.path("script.json")]).unwrap());
        let settings = format!(
            "keep_awake = false\nnotify.desktop = false\nquota.pacing = false\nmachine.name = 'laptop'\n\
             agent.permissions = 'full'\nagent.command = {agent}\n"
        );
        world.write("data/config.toml", &settings);
        world.write(".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
        world.write("app/README", "An app\n");
        world.script(json!([]));
        world.git(&["init", "-q", "-b", "main"]);
        world.git(&["add", "-A"]);
        world.git(&["commit", "-qm", "Start"]);
        world
    }

    pub fn path(&self, name: &str) -> String {
        self.home.join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, content: &str) {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    /// What the agent does as an author, with usage well below the caps.
    pub fn script(&self, turns: Value) {
        self.script_with_reviews(turns, json!([]));
    }

    /// What it does as an author, and what it answers as a reviewer.
    pub fn script_with_reviews(&self, turns: Value, answers: Value) {
        self.write("script.json", &json!({ "usage": [10, 10], "turns": turns, "answers": answers }).to_string());
    }

    /// Makes a further repository in the home, with one commit, and returns its path.
    pub fn repository(&self, name: &str) -> String {
        let path = self.path(name);
        self.git(&["clone", "-q", ".", &path]);
        path
    }

    /// The subjects of a branch's commits, newest first.
    pub fn subjects(&self, branch: &str) -> Vec<String> {
        self.git(&["log", "--format=%s", branch]).lines().map(str::to_owned).collect()
    }

    /// The files of the newest commit on a branch, one on each line.
    pub fn last_files(&self, branch: &str) -> String {
        self.git(&["show", "--format=", "--name-only", branch]).trim_end().to_owned()
    }

    /// A `PATH` on which the programs in `~/bin` come first.
    pub fn path_with_bin(&self) -> String {
        format!("{}:{}", self.path("bin"), std::env::var("PATH").unwrap())
    }

    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.app).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home).env("TZ", "UTC");
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        succeeded(&mut self.command("git", args))
    }

    /// Runs a shell script in the repository, as the person would.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        succeeded(&mut self.command("sh", &["-ec", script])).trim_end().to_owned()
    }

    /// Writes and commits files of the repository.
    #[track_caller]
    pub fn commit(&self, files: &[(&str, &str)]) {
        for (name, content) in files {
            self.write(&format!("app/{name}"), content);
            self.git(&["add", "--", name]);
        }
        self.git(&["commit", "-qm", "Mine"]);
    }

    /// Writes a shell script that can be run.
    pub fn program(&self, name: &str, script: &str) {
        // Written by a child: a file that this process had open could still be open in another thread's fork.
        self.write(&format!("{name}.text"), &format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("install -m 755 ~/{name}.text ~/{name}"));
    }

    #[track_caller]
    pub fn set(&self, key: &str, value: &str) {
        self.ok(&["config", "set", key, value]);
    }

    /// Runs a command that prints a task, and returns that task however it fared.
    #[track_caller]
    pub fn task(&self, args: &[&str]) -> Value {
        let output = self.offpeak(&[&["--json"], args].concat()).output().unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{args:?}: {}", String::from_utf8_lossy(&output.stderr)))
    }

    /// Adds a task and runs it until it stops.
    #[track_caller]
    pub fn work(&self, prompt: &str, options: &[&str]) -> Value {
        self.task(&["run", &self.add(prompt, options)])
    }

    /// Has the agent run `command` for a task whose check passes.
    #[track_caller]
    pub fn change(&self, command: &str) -> Value {
        self.script(json!([{ "run": [command], "say": "Changed it." }]));
        self.work("Change", &["--check", "true"])
    }

    /// Asserts a task's state and the code of its reason, and returns its id.
    #[track_caller]
    pub fn expect(&self, task: &Value, state: &str, code: &str) -> String {
        let id = text(&task["id"]);
        let found = (text(&task["state"]), task["reason_code"].as_str().unwrap_or_default());
        assert_eq!(found, (state, code), "{}{}", self.ok(&["show", id]), self.ok(&["log", id]));
        id.to_owned()
    }

    /// Why a task waits whose folder is away. In a shared queue, another machine might have it.
    pub fn missing_folder_code(&self) -> &'static str {
        if self.database.url().is_some() { "no_machine" } else { "no_folder" }
    }

    /// Asserts that a command is refused, with `words` among what it prints, and returns all of that.
    #[track_caller]
    pub fn refuses(&self, words: &str, args: &[&str]) -> String {
        let output = self.offpeak(args).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.code() == Some(1) && said.contains(words), "{args:?} gave {}: {said}", output.status);
        said
    }

    pub fn offpeak(&self, args: &[&str]) -> Command {
        self.offpeak_at(&offpeak_program(), args)
    }

    /// For a program that is an offpeak, or starts one, in this world.
    pub fn offpeak_at(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.command(program, args);
        command.env("OFFPEAK_HOME", &self.data).envs(self.database.url().map(|url| ("OFFPEAK_DATABASE_URL", url)));
        command
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        succeeded(&mut self.offpeak(args))
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], args].concat())).unwrap()
    }

    /// The refusal of a command that must fail: its `code`, `error` and `hint`.
    #[track_caller]
    pub fn refused(&self, args: &[&str]) -> Value {
        let output = self.offpeak(&[&["--json"], args].concat()).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{args:?}: {complaint}");
        serde_json::from_str(complaint.lines().last().unwrap()).unwrap()
    }

    #[track_caller]
    pub fn add(&self, prompt: &str, options: &[&str]) -> String {
        text(&self.json(&[&["add", prompt], options].concat())["id"]).to_owned()
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.json(&["show", id])
    }

    #[track_caller]
    pub fn titles(&self, options: &[&str]) -> Vec<String> {
        column(&self.json(&[&["list"], options].concat()), "title")
    }

    /// Waits until the task's `field` has this value, and returns the task.
    #[track_caller]
    pub fn reaches(&self, id: &str, field: &str, value: &str) -> Value {
        until(|| self.show(id), |task| task[field] == value)
    }
}

/// Looks until what it sees is `enough`, and returns that.
#[track_caller]
pub fn until<T: std::fmt::Debug>(mut look: impl FnMut() -> T, enough: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if enough(&seen) {
            return seen;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting; last seen: {seen:#?}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// For a wait that must end sooner than `until` would give up.
#[track_caller]
pub fn within<T>(seconds: u64, wait: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = wait();
    assert!(started.elapsed() < Duration::from_secs(seconds), "it took {:?}", started.elapsed());
    result
}

/// What `count` threads return, all at work together.
pub fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|threads| {
        let running: Vec<_> = (0..count).map(|n| threads.spawn(move || work(n))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// In the pattern, `(?s)` lets a dot cross lines.
#[track_caller]
pub fn assert_matches(text: &str, pattern: &str) {
    assert!(regex_lite::Regex::new(pattern).unwrap().is_match(text), "{pattern} is not in:\n{text}");
}

/// The paths in a task's change.
#[track_caller]
pub fn changed_files(task: &Value) -> Vec<String> {
    column(&task["evidence"]["change"]["files"], "path")
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One text field of each object in an array.
#[track_caller]
pub fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array()
        .unwrap_or_else(|| panic!("{rows} is no array"))
        .iter()
        .map(|row| text(&row[field]).to_owned())
        .collect()
}

/// The output of a command that must succeed.
#[track_caller]
pub fn succeeded(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{:?}\n{out}{err}", command.get_args());
    out.into_owned()
}
