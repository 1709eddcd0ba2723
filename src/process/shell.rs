//! Runs a person's command: a check, a set-up command, a publish.

use std::{
    ffi::OsString,
    ops::ControlFlow,
    path::Path,
    process::{Command, Stdio},
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{
    Child, Lines, Output,
    confine::{self, Access},
    sweep,
    sweep::Family,
};
use crate::{
    base::{Error, Result, lock, printable},
    task::{evidence::CheckRun, reply::Excerpt},
};

pub struct Shell<'a> {
    pub dir: &'a Path,
    pub run_id: &'a str,
    /// `None` leaves its files unconfined.
    pub access: Option<&'a Access>,
    /// It executes an agent's code, so it gets no secrets. Publishing is the person's own and gets everything.
    pub untrusted: bool,
    pub env: &'a [(OsString, OsString)],
    pub silence: Duration,
    /// How long it may run, however much it prints.
    pub limit: Duration,
}

pub enum Ran {
    Ended(CheckRun),
    /// It printed nothing for too long and was ended.
    Silent,
    /// It ran past its limit and was ended.
    Overran,
    /// The watcher asked to stop.
    Stopped,
}

/// Counts the time for which we were watching. A machine that sleeps, or an offpeak that is suspended, adds next to none.
struct Stopwatch {
    read_at: Instant,
    total: Duration,
}

impl Stopwatch {
    const LONGEST_GAP: Duration = Duration::from_secs(1);

    fn start() -> Self {
        Self { read_at: Instant::now(), total: Duration::ZERO }
    }

    fn elapsed(&mut self) -> Duration {
        self.total += std::mem::replace(&mut self.read_at, Instant::now()).elapsed().min(Self::LONGEST_GAP);
        self.total
    }
}

/// The run ids of the untrusted commands that this process is running.
static UNTRUSTED: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Listed<'a>(&'a str);

impl<'a> Listed<'a> {
    fn new(run_id: &'a str) -> Self {
        lock(&UNTRUSTED).push(run_id.to_owned());
        Self(run_id)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        lock(&UNTRUSTED).retain(|run_id| run_id != self.0);
    }
}

/// The processes that are executing an agent's code for us right now.
pub fn untrusted_processes() -> Vec<u32> {
    let run_ids = lock(&UNTRUSTED).clone();
    run_ids.iter().flat_map(|run_id| Family::new(run_id, None).members(|_, _| ())).collect()
}

impl Shell<'_> {
    /// `watch` gets each line, and `None` several times a second.
    pub fn run(&self, script: &str, watch: &mut dyn FnMut(Option<&str>) -> ControlFlow<()>) -> Result<Ran> {
        let _listed = self.untrusted.then(|| Listed::new(self.run_id));
        let mut child = Child::spawn(&mut self.command(script)).map_err(Error::at(self.dir))?;
        let mut clock = Stopwatch::start();
        let mut heard = Duration::ZERO;
        let (mut lines, mut excerpt) = (Lines::new(64 * 1024), Excerpt::default());
        let mut stopped = false;
        let status = loop {
            let mut each = |line: &[u8], _| {
                let line = String::from_utf8_lossy(line);
                // A progress bar's last state is what a terminal would show.
                let line = printable(line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default());
                excerpt.push(&line);
                stopped |= watch(Some(&line)).is_break();
            };
            match child.next(Duration::from_millis(100))? {
                Output::Bytes(_, bytes) => {
                    heard = clock.elapsed();
                    lines.feed(bytes, &mut each);
                }
                Output::Exit(status) => {
                    lines.finish(&mut each);
                    break Some(status);
                }
                Output::Idle => {}
            }
            stopped |= watch(None).is_break();
            let elapsed = clock.elapsed();
            if stopped || elapsed - heard > self.silence || elapsed > self.limit {
                break None;
            }
        };
        // The person's own command may mean to leave a server running.
        if self.untrusted || status.is_none() {
            sweep(self.run_id, status.is_none().then(|| child.id()));
        }
        let run = CheckRun {
            exit_code: status.and_then(|status| status.code()),
            output: excerpt.finish(),
            seconds: clock.elapsed().as_secs() as i64,
        };
        Ok(match status {
            Some(_) => Ran::Ended(run),
            None if stopped => Ran::Stopped,
            None if clock.elapsed() > self.limit => Ran::Overran,
            None => Ran::Silent,
        })
    }

    fn command(&self, script: &str) -> Command {
        // One stream keeps errors in their place among the output. macOS hides the environment of its own programs,
        // so the run id is in the shell's arguments too, and the last line keeps that shell from being replaced.
        let script = format!("exec 2>&1 # {}={}\n{script}\nexit $?", super::RUN_ID_VARIABLE, self.run_id);
        let mut command = match self.access {
            Some(access) => access.shell(&script),
            None => {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", &script]);
                shell
            }
        };
        command
            .current_dir(self.dir)
            .stdin(Stdio::null())
            .envs(self.env.iter().cloned())
            .env(super::RUN_ID_VARIABLE, self.run_id);
        if self.untrusted {
            confine::prepare(&mut command, self.run_id);
            for name in confine::LOGIN_VARIABLES.iter().chain(self.access.map_or(&[][..], |_| confine::PUSH_VARIABLES))
            {
                command.env_remove(name);
            }
            // Test runners take this to mean "run once, and do not watch".
            command.env("CI", "true");
        }
        command
    }
}
