//! Ending a run's processes. They are known by the run's marker, or by descent from one that has it, never by name.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

use crate::{
    base::{Error, Result},
    say,
};

pub const MARKER_VARIABLE: &str = "OFFPEAK_RUN";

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
    pub(super) fn new(marker: &str, root: Option<u32>) -> Self {
        Self { mark: format!("{MARKER_VARIABLE}={marker}"), root, known: HashMap::new() }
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
        ours.iter()
            .for_each(|process| each(process, process.parent().is_some_and(|parent| self.known.contains_key(&parent))));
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
pub fn sweep(marker: &str, root: Option<u32>) {
    Family::new(marker, root).end();
}

/// A watcher that sweeps a run when it is over, or the moment this process dies, so that no agent goes on with nobody
/// minding the quota. Meanwhile it notes the run's descendants, and so also finds orphans whose marker cannot be read.
pub struct Reaper(Child);

impl Reaper {
    /// The hidden subcommand that calls [`Reaper::watch`].
    pub const COMMAND: &str = "reap";

    pub fn post(marker: &str) -> Result<Self> {
        // On Linux, this link outlives an upgrade that replaces the file.
        let program = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
        let posted = program.and_then(|program| {
            let mut command = Command::new(program);
            command.arg0("offpeak").args([Self::COMMAND, marker]).process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        posted.map(Self).map_err(|error| {
            Error::trouble(
                "cannot_spawn",
                say!("offpeak cannot start its own program: {error}.", "offpeak 自身を起動できません: {error}。"),
            )
            .hint(say!("If you upgraded it, restart it.", "更新した場合は再起動してください。"))
        })
    }

    /// Standard input ends when the process that posted us closes it, or is gone.
    pub fn watch(marker: &str) {
        let (done, ended) = mpsc::channel();
        std::thread::spawn(move || done.send(io::copy(&mut io::stdin(), &mut io::sink()).is_ok()));
        let mut family = Family::new(marker, None);
        while ended.recv_timeout(WATCH_EVERY) == Err(RecvTimeoutError::Timeout) {
            family.members(|_, _| ());
        }
        family.end();
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
