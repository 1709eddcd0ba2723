//! Everything that scheduling depends on, read at one moment.

use std::{cell::RefCell, collections::HashMap};

use jiff::tz::TimeZone;

use super::{
    Wait,
    models::Models,
    trouble::{Hold, Subject},
};
use crate::{
    base::Time,
    patrol::Day,
    quota::{Account, Gate, Limits},
    task::{Job, Problem, State, Task, TaskId},
};

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub now: Time,
    pub zone: TimeZone,
    pub rules: Rules,
    pub account: Account,
    pub paused: bool,
    /// When a patrol's round last began in an untouched five-hour window.
    pub patrols_opened_at: Option<Time>,
    /// This machine's id.
    pub machine: String,
    pub models: Models,
    /// Whether other machines may use this queue too.
    pub shared: bool,
    /// All machines, this one included.
    pub machines: Vec<Peer>,
    pub disk_full: bool,
    pub holds: Vec<Hold>,
    /// Unfinished tasks that hold work somewhere.
    pub begun: Vec<Task>,
    /// Starts empty.
    pub quota_waits: QuotaWaits,
}

/// Work that is under way is held to looser limits than work that has yet to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    Starting,
    Running,
}

/// What the gate has already said at this moment, by model.
#[derive(Debug, Clone, Default)]
pub struct QuotaWaits(pub(super) RefCell<HashMap<ModelAtStage, Option<Wait>>>);

type ModelAtStage = (Option<String>, Stage);

/// The settings that bear on scheduling.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub limits: Limits,
    pub allow_paid: bool,
    /// Empty for the agent's own choice.
    pub model: String,
    pub account: String,
    /// Machines on one account may run at the same time.
    pub parallel: bool,
    /// How many changes of one repository may wait for approval before no new task begins there.
    pub max_waiting: usize,
    /// How long a worker may be silent before its claim is stale.
    pub claim_seconds: i64,
    /// What is wrong with the settings file.
    pub problem: Option<Problem>,
}

/// One machine of the queue.
#[derive(Debug, Clone, Default)]
pub struct Peer {
    pub id: String,
    pub name: String,
    pub account: String,
    pub this: bool,
    pub present: bool,
    pub seen_at: Time,
    pub trouble: Option<Problem>,
    /// The places of waiting tasks that it does not have.
    pub lacks: Vec<String>,
}

/// What has to be looked up for each task, and so is not in the snapshot.
#[derive(Debug, Clone, Default)]
pub struct Circumstances {
    pub prerequisites: Vec<Prerequisite>,
    /// This machine has the task's folder right now.
    pub has_folder: bool,
}

#[derive(Debug, Clone)]
pub struct Prerequisite {
    pub id: TaskId,
    /// Absent if it was deleted.
    pub state: Option<State>,
    /// The machine on which it landed, if it did so in the same repository.
    pub landed_on: Option<String>,
}

impl Snapshot {
    pub fn gate(&self) -> Gate<'_> {
        Gate {
            now: self.now,
            zone: &self.zone,
            limits: &self.rules.limits,
            reading: self.account.reading.as_ref(),
            habits: &self.account.habits,
        }
    }

    pub fn day(&self) -> Day<'_> {
        let five_hour = self.account.reading.as_ref().map(|reading| reading.five_hour);
        Day { now: self.now, zone: &self.zone, five_hour, opened_at: self.patrols_opened_at }
    }

    /// The model that `job` would run on, as far as is known.
    pub fn model<'a>(&'a self, job: &'a Job) -> Option<&'a str> {
        self.models.actual(job.model_or(&self.rules.model), &job.place.key())
    }

    pub fn subject(&self, id: TaskId, job: &Job) -> Subject {
        Subject { task: id, repository: job.place.key(), model: self.model(job).unwrap_or_default().to_owned() }
    }

    pub fn peer(&self, id: &str) -> Option<&Peer> {
        self.machines.iter().find(|machine| machine.id == id)
    }

    /// The running task that keeps this machine from starting another.
    pub fn occupant(&self) -> Option<&Task> {
        self.begun.iter().filter(|task| task.state() == State::Running).find(|task| {
            let machine = task.progress().and_then(|progress| progress.machine.as_deref()).unwrap_or_default();
            let shares_account =
                self.peer(machine).is_some_and(|peer| peer.present && peer.account == self.rules.account);
            machine == self.machine || (shares_account && !self.rules.parallel)
        })
    }
}
