//! One test's world: a fresh home and store, a repository, and the scripted stand-in for the agent.

mod database;
mod doors;
mod story;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use self::database::Database;

const OFFPEAK: &str = env!("CARGO_BIN_EXE_offpeak");
const PATIENCE: Duration = Duration::from_secs(60);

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
        let agent = json!(shlex::try_join([OFFPEAK, "scripted-agent", &world.path("script.json")]).unwrap());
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
        self.write("script.json", &json!({ "usage": [10, 10], "turns": turns }).to_string());
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.app).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home).env("TZ", "UTC");
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        succeeded(&mut self.command("git", args))
    }

    pub fn offpeak(&self, args: &[&str]) -> Command {
        let mut command = self.command(OFFPEAK, args);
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

#[track_caller]
fn succeeded(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{:?}\n{out}{err}", command.get_args());
    out.into_owned()
}

/// A child that is killed, as by `kill -9`, when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
