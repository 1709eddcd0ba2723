//! The service: everything that a door or the runner can ask for. It loads, lets the rules decide, and stores.

mod access;
mod act;
mod add;
mod allow;
mod doctor;
mod edit;
mod folders;
mod json;
mod landing;
mod listing;
mod machines;
mod maintenance;
mod obstacles;
mod outlook;
mod patrols;
mod plans;
mod projects;
mod publish;
mod rounds;
mod runs;
mod selection;
mod status;
mod transfer;
mod troubles;
mod usage;
mod view;
mod workers;

use std::{
    os::unix::fs::MetadataExt,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use self::{
    access::Caller,
    act::{Action, Request},
    add::NewTask,
    doctor::examine,
    edit::{Edit, Position},
    folders::SettingChange,
    json::TaskJson,
    landing::LANDING_LOCK,
    listing::{Filter, Listing},
    machines::MachineView,
    patrols::{Definition, PatrolAction, PatrolView},
    plans::PlanRequest,
    projects::{
        NewProject, NewProjectTask, ProjectAction, ProjectFilter, ProjectView, Status as TaskStatus, TaskUpdate,
    },
    publish::Publication,
    runs::{Pause, RUNNER_LOCK, Turn},
    selection::Selector,
    status::Status,
    transfer::{Format, contract_task},
    usage::Ask,
    view::TaskView,
    workers::{LISTED, Scope, WorkerRequest, WriteBatcher},
};
pub use crate::store::{Entry, LogPart};
use crate::{
    base::{Result, lock},
    settings::{Home, Settings},
    store::{Location, Store, Tx},
    task::{Event, Task, TaskId},
};

/// Held by the daemon for as long as it lives.
pub const DAEMON_LOCK: &str = "daemon";

/// Tells one state of the settings file from another.
type Stamp = Option<(u64, i64, i64)>;

pub struct Queue {
    pub home: Home,
    /// This installation's id.
    pub machine: String,
    store: Store,
    settings: Mutex<(Stamp, Arc<Settings>)>,
}

impl Queue {
    pub fn open(home: Home) -> Result<Self> {
        let (stamp, settings) = (stamp(&home), Settings::load(&home)?);
        settings.expect_known_store()?;
        let location = match settings.database_url.as_str() {
            url if url.is_empty() || home.seed.is_some() || home.demo => {
                Location::Sqlite(home.private.join("offpeak.db"))
            }
            url => Location::Postgres(url.to_owned()),
        };
        let (store, machine) = (Store::open(location)?, home.secret("machine")?);
        let queue = Self { home, machine, store, settings: Mutex::new((stamp, Arc::new(settings))) };
        queue.catch_up();
        Ok(queue)
    }

    /// The settings as the file has them now. If it no longer parses, the last good ones, with the problem noted.
    pub fn settings(&self) -> Arc<Settings> {
        let (mut cached, stamp) = (lock(&self.settings), stamp(&self.home));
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

    pub fn daemon_runs(&self) -> bool {
        self.home.is_locked(DAEMON_LOCK)
    }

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
}

fn stamp(home: &Home) -> Stamp {
    home.settings_file.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

/// Lets `decide` change a task, then stores it with its event. Every change of a task goes through here.
fn change(tx: &mut Tx, before: Task, decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>) -> Result<Task> {
    let mut task = before.clone();
    let event = decide(&mut task, tx)?;
    if task == before {
        return Ok(task);
    }
    task.touch(tx.now);
    tx.save(Some(&before), &mut task)?;
    event.map_or(Ok(()), |event| tx.record(Some(task.id), event))?;
    if task.state != before.state {
        rounds::settle(tx, &task)?;
    }
    let commands = |task: &Task| task.job.as_ref().map(|job| (job.check.clone(), job.model.clone()));
    if task.job.is_some() && (task.state == crate::task::State::Cancelled || commands(&task) != commands(&before)) {
        troubles::forget(tx, task.id)?;
    }
    Ok(task)
}

fn change_by_id(
    tx: &mut Tx,
    id: TaskId,
    decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>,
) -> Result<Task> {
    let before = tx.task(id)?;
    change(tx, before, decide)
}

/// Stores a new task under the next id, at the end of its line.
fn create(tx: &mut Tx, mut task: Task, event: Event) -> Result<Task> {
    task.id = tx.next_task_id()?;
    (task.position, task.created_at) = (task.id.0 as f64, tx.now);
    task.touch(tx.now);
    tx.save(None, &mut task)?;
    tx.record(Some(task.id), event)?;
    Ok(task)
}

fn added() -> Event {
    Event::new("added", crate::say!("Added", "追加"))
}

/// Deletes a task with all that belongs to it.
fn delete(tx: &mut Tx, task: &Task) -> Result<()> {
    task.expect_deletable()?;
    if !task.after.is_empty() && task.state != crate::task::State::Done {
        for dependant in tx.dependants(task.id)? {
            change(tx, dependant, |dependant, _| {
                dependant.inherit_links(task);
                Ok(None)
            })?;
        }
    }
    tx.remove(task)?;
    tx.drop_log(task.id)?;
    tx.set_diff(task.id, "")?;
    tx.record(Some(task.id), Event::new("deleted", crate::say!("Deleted", "削除")))?;
    tx.forget_timeline(task.id)?;
    troubles::forget(tx, task.id)?;
    rounds::forget(tx, task)
}
