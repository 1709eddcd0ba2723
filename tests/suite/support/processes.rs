//! Processes that a test starts, or has the agent start.

use std::process::{Child, Command};

use rustix::process::{Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{World, succeeded, until};

impl World {
    /// The pids of the live processes that were started in this world.
    pub fn processes(&self) -> Vec<u32> {
        let mark = format!("HOME={}", self.home.display()).into();
        let mut system = System::new().unwrap();
        let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let ours = system.processes().values().filter(|process| process.environ().contains(&mark));
        ours.map(|process| process.pid().as_u32()).collect()
    }
}

/// A child that is killed, as by `kill -9`, when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    #[track_caller]
    pub fn wait_for_end(&mut self) {
        until(|| self.0.try_wait().unwrap(), Option::is_some);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A long sleep whose length is unique, so that its processes can be counted wherever they have gone.
pub struct Sleeper {
    pub command: String,
}

impl Sleeper {
    pub fn new() -> Self {
        Self { command: format!("sleep 1000.{}", fastrand::u32(..1_000_000_000)) }
    }

    /// Sleeps twice: as an orphan in a session of its own, and in the foreground.
    pub fn twice(&self) -> String {
        let sleep = &self.command;
        format!("perl -MPOSIX -e 'fork and exit; setsid; exec qw({sleep})' >/dev/null 2>&1; {sleep}")
    }

    pub fn alive(&self) -> usize {
        let commands = succeeded(Command::new("ps").args(["-axo", "command="]));
        commands.lines().filter(|line| line.trim() == self.command).count()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        until(|| self.alive(), |alive| *alive == count);
    }
}
