//! What every service shares: this machine's home, its settings and the store.

pub mod address;
pub mod records;
mod scheduler;

use std::{
    os::unix::fs::MetadataExt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub use self::scheduler::{Scheduler, prerequisites};
use crate::{
    base::{Result, lock},
    schedule::Stall,
    settings::{Home, Settings},
    store::{self, Location, Store},
    task::{Place, Task, TaskId},
};

/// Held by the daemon for as long as it lives.
pub const DAEMON_LOCK: &str = "daemon";
/// Held by whichever process runs a task on this machine.
pub const RUNNER_LOCK: &str = "runner";
/// Held during each attempt at landing, undoing or discarding.
pub const LANDING_LOCK: &str = "landing";

/// Tells one state of the settings file from another.
type Stamp = Option<(u64, i64, i64)>;

pub struct Context {
    pub home: Home,
    /// This installation's id.
    pub machine: String,
    /// For services and views. A door goes through those.
    pub store: Store,
    settings: Mutex<(Stamp, Arc<Settings>)>,
    /// This process is the daemon, and so need not look at locks to know that one runs.
    is_daemon: AtomicBool,
}

impl Context {
    pub fn open(home: Home) -> Result<Self> {
        let stamp = stamp(&home);
        let settings = Settings::load(&home)?;
        settings.expect_known_store()?;
        let location = if settings.database_url.is_empty() || home.seed.is_some() || home.demo {
            Location::Sqlite(home.private.join("offpeak.db"))
        } else {
            Location::Postgres(settings.database_url.clone())
        };
        let store = Store::open(location)?;
        let machine = home.secret("machine")?;
        Ok(Self {
            home,
            machine,
            store,
            settings: Mutex::new((stamp, Arc::new(settings))),
            is_daemon: AtomicBool::new(false),
        })
    }

    /// The settings as the file has them now. If it no longer parses, the last good ones, with the problem noted.
    pub fn settings(&self) -> Arc<Settings> {
        let mut cached = lock(&self.settings);
        let stamp = stamp(&self.home);
        if cached.0 != stamp {
            let settings = Settings::load(&self.home).unwrap_or_else(|problem| {
                let mut last = Settings::clone(&cached.1);
                last.problem = Some(problem);
                last
            });
            *cached = (stamp, Arc::new(settings));
            self.store.announce();
        }
        cached.1.clone()
    }

    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// For the process that has taken [`DAEMON_LOCK`].
    pub fn become_daemon(&self) {
        self.is_daemon.store(true, Ordering::Relaxed);
    }

    pub fn daemon_runs(&self) -> bool {
        self.is_daemon.load(Ordering::Relaxed) || self.home.is_locked(DAEMON_LOCK)
    }

    /// Held by a daemon that can use this store format. It is taken before [`DAEMON_LOCK`], and released after it.
    pub fn format_lock() -> String {
        format!("daemon-format-{}", store::FORMAT)
    }

    pub fn stall(&self) -> Option<Stall> {
        if let Some(stall) = self.suspended_holder(RUNNER_LOCK) {
            return Some(stall);
        }
        if self.is_daemon.load(Ordering::Relaxed) || !self.daemon_runs() {
            return None;
        }
        // Asked again, since a daemon may end between the looks at its two locks.
        if !self.home.is_locked(&Self::format_lock()) && self.daemon_runs() {
            return Some(Stall::OutdatedDaemon);
        }
        self.suspended_holder(DAEMON_LOCK)
    }

    fn suspended_holder(&self, lock: &str) -> Option<Stall> {
        let pid = self.home.lock_holder(lock)?;
        (pid != std::process::id() && crate::process::is_suspended(pid)).then_some(Stall::Suspended { pid })
    }

    /// Changes whenever something was written that a screen or a waiting worker should see.
    pub fn news(&self) -> tokio::sync::watch::Receiver<u64> {
        self.store.news()
    }

    pub fn wait_for_news(&self, seen: u64, patience: Duration) -> u64 {
        self.store.wait_for_news(seen, patience)
    }

    /// Ends every wait for news in this process.
    pub fn wake(&self) {
        self.store.announce();
    }

    /// Hears other processes' changes, for as long as this one lives.
    pub fn listen(&self) -> ! {
        self.store.listen()
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.store.read(|tx| tx.task(id))
    }

    /// Where this machine has a place that another may have named.
    pub fn local_place(&self, place: &Place) -> Place {
        self.settings().localise(place).unwrap_or(place.clone())
    }
}

fn stamp(home: &Home) -> Stamp {
    home.settings_file.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}
