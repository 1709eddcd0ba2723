//! Ending a run's processes. They are known by the run's marker in their environment, never by name.

use std::{
    collections::HashMap,
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

pub const MARKER_VARIABLE: &str = "OFFPEAK_RUN";

const GRACE: Duration = Duration::from_millis(1500);
const GIVE_UP: Duration = Duration::from_secs(10);

/// Asks the run's processes and their descendants to end, then kills those that remain.
/// `root` is a live child of ours, named in case it cleared its environment. Returns whether all are gone.
pub fn sweep(marker: &str, root: Option<u32>) -> bool {
    let mark = OsString::from(format!("{MARKER_VARIABLE}={marker}"));
    let started = Instant::now();
    // By pid and start time, since a descendant loses its place in the tree when its parent ends.
    let mut known: HashMap<Pid, u64> = HashMap::new();
    loop {
        let Ok(mut system) = System::new() else { return false };
        let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let is_root = |process: &sysinfo::Process| {
            known.get(&process.pid()) == Some(&process.start_time())
                || Some(process.pid().as_u32()) == root
                || process.environ().contains(&mark)
        };
        let ours = system.processes().values().filter(|process| {
            let mut lineage =
                std::iter::successors(Some(*process), |process| system.process(process.parent()?)).take(256);
            !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead) && lineage.any(is_root)
        });
        let ours: Vec<_> = ours.collect();
        if ours.is_empty() || started.elapsed() > GIVE_UP {
            return ours.is_empty();
        }
        for process in ours {
            let first_seen = known.insert(process.pid(), process.start_time()).is_none();
            if started.elapsed() > GRACE {
                process.kill();
            } else if first_seen {
                process.kill_with(Signal::Term);
            }
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A watcher that sweeps a run the moment this process dies, so that no agent goes on with nobody minding the quota.
pub struct Reaper(Child);

impl Reaper {
    /// The hidden subcommand that calls [`Reaper::wait_and_sweep`].
    pub const COMMAND: &str = "reap";

    pub fn post(marker: &str) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([Self::COMMAND, marker]).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    /// Standard input ends only when the process that posted us is gone.
    pub fn wait_and_sweep(marker: &str) {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        sweep(marker, None);
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
