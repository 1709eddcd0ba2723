//! Ending a run's processes. They are known by the run's id, or by descent from one that has it, never by name.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    io,
    process::{Child, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

use crate::base::{Result, log};

pub const RUN_ID_VARIABLE: &str = "OFFPEAK_RUN";

const GRACE: Duration = Duration::from_millis(1500);
const GIVE_UP: Duration = Duration::from_secs(10);
const WATCH_EVERY: Duration = Duration::from_secs(1);

/// The processes of one run.
pub(super) struct Family {
    mark: String,
    /// A live child of ours, named in case it cleared its environment.
    root: Option<u32>,
    /// By pid and start time, since a descendant loses its place in the tree when its parent ends.
    known: HashMap<Pid, u64>,
}

impl Family {
    pub(super) fn new(run_id: &str, root: Option<u32>) -> Self {
        Self { mark: format!("{RUN_ID_VARIABLE}={run_id}"), root, known: HashMap::new() }
    }

    /// Finds those that live now, and calls `each` with every one, and whether its parent is among them.
    pub(super) fn members(&mut self, mut each: impl FnMut(&Process, bool)) -> Vec<u32> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        let details = if cfg!(target_os = "macos") { details.with_cmd(UpdateKind::Always) } else { details };
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let variable = OsString::from(&self.mark);
        let is_root = |process: &Process| {
            self.known.get(&process.pid()) == Some(&process.start_time())
                || Some(process.pid().as_u32()) == self.root
                || process.environ().contains(&variable)
                || process
                    .cmd()
                    .iter()
                    .any(|word| word.to_string_lossy().starts_with(&format!("exec 2>&1 # {}", self.mark)))
        };
        let ours = system.processes().values().filter(|process| {
            let mut lineage =
                std::iter::successors(Some(*process), |process| system.process(process.parent()?)).take(256);
            !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead) && lineage.any(is_root)
        });
        let ours: Vec<_> = ours.collect();
        self.known = ours.iter().map(|process| (process.pid(), process.start_time())).collect();
        for process in ours.iter() {
            each(process, process.parent().is_some_and(|parent| self.known.contains_key(&parent)));
        }
        self.known.keys().map(|pid| pid.as_u32()).collect()
    }

    /// Asks them to end, then kills those that remain. Parents are asked first: an agent that saw its command end
    /// would take one more turn.
    fn end(&mut self) {
        let (started, mut asked) = (Instant::now(), HashSet::new());
        while started.elapsed() < GIVE_UP {
            let alive = self.members(|process, has_parent| {
                if started.elapsed() > GRACE {
                    process.kill();
                } else if !has_parent && asked.insert(process.pid()) {
                    process.kill_with(Signal::Term);
                }
            });
            if alive.is_empty() {
                return;
            }
            std::thread::sleep(Duration::from_millis(25));
        }
    }
}

/// Ends a run's processes and their descendants.
pub fn sweep(run_id: &str, root: Option<u32>) {
    Family::new(run_id, root).end();
}

/// Whether a process has been stopped, as by Ctrl-Z.
pub fn is_suspended(pid: u32) -> bool {
    let Ok(mut system) = System::new() else { return false };
    let pid = Pid::from_u32(pid);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    system.process(pid).is_some_and(|process| process.status() == ProcessStatus::Stop)
}

/// A watcher that sweeps a run when it is over, or the moment this process dies, so that no agent goes on with nobody
/// minding the quota. Meanwhile it notes the run's descendants, and so also finds orphans whose run id cannot be read.
pub struct Reaper(Child);

impl Reaper {
    /// The hidden subcommand that calls [`Reaper::watch`].
    pub const COMMAND: &str = "reap";

    pub fn post(run_id: &str) -> Result<Self> {
        super::spawn_helper(&[Self::COMMAND.as_ref(), run_id.as_ref()], Stdio::piped(), Stdio::null()).map(Self)
    }

    /// Standard input ends when the process that posted us closes it, or is gone.
    pub fn watch(run_id: &str) {
        let (done, ended) = mpsc::channel();
        std::thread::spawn(move || done.send(io::copy(&mut io::stdin(), &mut io::sink()).is_ok()));
        let mut family = Family::new(run_id, None);
        let parent = std::os::unix::process::parent_id();
        let mut was_suspended = false;
        while ended.recv_timeout(WATCH_EVERY) == Err(RecvTimeoutError::Timeout) {
            // A suspended offpeak cannot stop an agent that starts to cost money, so the run is suspended with it.
            let suspended = is_suspended(parent);
            family.members(|process, _| {
                if suspended {
                    process.kill_with(Signal::Stop);
                } else if was_suspended {
                    process.kill_with(Signal::Continue);
                }
            });
            was_suspended = suspended;
        }
        family.end();
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        log::failure("waiting for the reaper", self.0.wait());
    }
}
