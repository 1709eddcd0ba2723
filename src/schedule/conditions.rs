//! The conditions that a queue task has to meet to start: its own, and then the gate's.

use super::{Bill, Circumstances, Prerequisite, Snapshot, Stage, Wait, trouble::Scope};
use crate::{
    base::{Error, MINUTE, Time},
    quota::{self, Gate, Limits, Opening, PAID_MARGIN, Seat},
    task::{Job, Place, Problem, State, TaskId},
};

/// What a piece of work asks of the gate.
#[derive(Debug, Clone, Copy)]
pub struct Demand<'a> {
    pub model: Option<&'a str>,
    pub needs_quota: bool,
    /// A person asked for it now.
    pub urgent: bool,
    /// A person has approved it, so it lands even while the queue is paused.
    pub approved: bool,
}

impl Circumstances {
    /// Why `task` waits for the tasks that it comes after. One that can no longer finish is reported first.
    pub fn prerequisite_wait(&self, task: TaskId) -> Option<Wait> {
        let mut wait = None;
        for &Prerequisite { id, state, .. } in &self.prerequisites {
            match state {
                Some(State::Done) => {}
                None | Some(State::Failed | State::Cancelled) => {
                    return Some(Wait::AfterDead { task, prerequisite: id, state });
                }
                Some(_) => wait = wait.or(Some(Wait::After(id))),
            }
        }
        wait
    }
}

impl Snapshot {
    pub fn demand<'a>(&'a self, job: &'a Job) -> Demand<'a> {
        Demand {
            model: self.model(job),
            needs_quota: job.progress.needs_quota(),
            urgent: job.urgent,
            approved: job.progress.landing.approved,
        }
    }

    /// The demand of a new task that names this model, or none.
    pub fn new_demand<'a>(&'a self, model: Option<&'a str>) -> Demand<'a> {
        let configured = (!self.rules.model.is_empty()).then_some(self.rules.model.as_str());
        Demand {
            model: self.models.actual(model.or(configured), ""),
            needs_quota: true,
            urgent: false,
            approved: false,
        }
    }

    /// Why a queue task cannot start on this machine, whatever the gate says.
    pub fn own_wait(&self, id: TaskId, job: &Job, circumstances: &Circumstances) -> Option<Wait> {
        circumstances
            .prerequisite_wait(id)
            .or_else(|| self.landed_elsewhere(job, circumstances))
            .or_else(|| self.place_wait(id, job, circumstances.has_folder))
            .or_else(|| self.own_trouble(id, job))
    }

    /// Why the gate is closed to this demand.
    pub fn gate_wait(&self, demand: Demand, stage: Stage) -> Option<Wait> {
        if demand.needs_quota
            && let Some(bill) = self.bill(demand.model)
        {
            return Some(Wait::Billed(bill));
        }
        if demand.urgent {
            return self.rules.problem.clone().map(Wait::Trouble).or_else(|| self.paid_extra(demand));
        }
        if self.paused && !demand.approved {
            return Some(Wait::Paused);
        }
        if stage == Stage::Starting
            && let Some(problem) = self.general_trouble()
        {
            return Some(Wait::Trouble(problem));
        }
        if !demand.needs_quota {
            return None;
        }
        let model = Scope::Model(demand.model.unwrap_or_default().to_owned());
        self.trouble_of(&model).map(Wait::Trouble).or_else(|| self.quota_wait(demand.model, stage))
    }

    /// What holds every task on this machine, short of the quota.
    pub fn general_trouble(&self) -> Option<Problem> {
        if self.rules.problem.is_some() {
            return self.rules.problem.clone();
        }
        if self.disk_full {
            return Some(Problem::from(&Error::disk_full()));
        }
        self.trouble_of(&Scope::Machine).or_else(|| self.trouble_of(&Scope::Account))
    }

    pub fn trouble_of(&self, scope: &Scope) -> Option<Problem> {
        self.holds.iter().find(|hold| hold.scope == *scope && hold.is_active(self.now)).map(|hold| hold.reason.clone())
    }

    /// Why any request, or any to `model`, would cost money.
    pub fn bill(&self, model: Option<&str>) -> Option<Bill> {
        if self.rules.allow_paid {
            return None;
        }
        match self.account.seat {
            Seat::Billed => Some(Bill::Seat),
            Seat::PerhapsBilled => Some(Bill::PerhapsSeat),
            Seat::Unknown | Seat::Subscription => {
                self.account.paid_models.iter().find(|paid| Some(paid.as_str()) == model).cloned().map(Bill::Model)
            }
        }
    }

    /// Work that skips the caps still has to know whether going on would be paid for.
    pub fn needs_reading_first(&self, demand: Demand) -> bool {
        let is_recent = |at: Time| self.now.abs_diff(at) <= 10 * MINUTE as u64;
        let has_asked = self.account.reading.as_ref().is_some_and(|reading| is_recent(reading.at))
            || self.account.last_probe.is_some_and(is_recent);
        demand.urgent && demand.needs_quota && !has_asked
    }

    /// Reaching the real limit is harmless, unless the account pays for going past it.
    fn paid_extra(&self, demand: Demand) -> Option<Wait> {
        if !demand.needs_quota || !self.account.paid_extra || self.rules.allow_paid {
            return None;
        }
        let limits = Limits {
            five_hour_cap: PAID_MARGIN,
            weekly_cap: PAID_MARGIN,
            pause_at: PAID_MARGIN,
            pacing: false,
            ..Limits::default()
        };
        let wait = Gate { limits: &limits, ..self.gate() }.may_continue(demand.model).err()?;
        Some(Wait::PaidExtra { until: wait.until })
    }

    /// The pacer's forecast is costly, and the same for every task on one model, so each answer is remembered.
    fn quota_wait(&self, model: Option<&str>, stage: Stage) -> Option<Wait> {
        let mut known = self.quota_waits.0.borrow_mut();
        known.entry((model.map(str::to_owned), stage)).or_insert_with(|| self.ask_gate(model, stage)).clone()
    }

    fn ask_gate(&self, model: Option<&str>, stage: Stage) -> Option<Wait> {
        let gate = self.gate();
        let (why, until) = match stage {
            Stage::Starting => (gate.main_reason(model)?, Some(self.now)),
            Stage::Running => gate.may_continue(model).err().map(|quota::Wait { why, until }| (why, until))?,
        };
        let mut opening = match until {
            Some(earliest) if !why.wants_reading() => gate.opening(model, earliest),
            _ => Opening::default(),
        };
        opening.is_estimate |= why.is_pacing();
        let probe_error = if self.account.probe_failures > 0 { self.account.unknown_because.clone() } else { None };
        Some(Wait::Quota { why, opening, hours: self.rules.limits.hours.clone(), probe_error })
    }

    /// A prerequisite's commit is only in the copy of the repository where it landed.
    pub(super) fn landed_elsewhere(&self, job: &Job, circumstances: &Circumstances) -> Option<Wait> {
        if !self.shared || job.progress.machine.is_some() {
            return None;
        }
        // The latest decides, so that two prerequisites cannot each rule the other's machine out.
        let latest = circumstances.prerequisites.iter().rfind(|other| other.landed_on.is_some())?;
        let machine = latest.landed_on.as_deref()?;
        (machine != self.machine)
            .then(|| Wait::LandedElsewhere { machine: self.name_of(machine), prerequisite: latest.id })
    }

    /// Why the task cannot work in its place. Whatever this says of one task, it says of every new task there.
    pub fn place_wait(&self, id: TaskId, job: &Job, has_folder: bool) -> Option<Wait> {
        if let Some(wait) = self.work_elsewhere(id, job) {
            return Some(wait);
        }
        if !has_folder {
            return Some(self.missing_folder(job.place.key()));
        }
        if !job.urgent
            && let Some(problem) = self.trouble_of(&Scope::Repository(job.place.key()))
        {
            return Some(Wait::Trouble(problem));
        }
        // Work that has begun must be able to finish.
        if job.progress.is_underway() {
            return None;
        }
        match self.crowding(&job.place, Some(id)) {
            Some(Wait::TooManyWaiting(_)) if job.urgent => None,
            wait => wait,
        }
    }

    /// Why no new task may begin in `place`, given the other tasks there.
    pub fn crowding(&self, place: &Place, except: Option<TaskId>) -> Option<Wait> {
        let key = place.key();
        let mut waiting = 0;
        for task in self.begun.iter().filter(|task| Some(task.id) != except) {
            let Some(job) = task.job() else { continue };
            let is_same = job.place.key() == key;
            let overlaps =
                is_same || job.place.root.starts_with(&place.root) || place.root.starts_with(&job.place.root);
            if overlaps && job.in_place() && (job.progress.has_change() || task.state() == State::Running) {
                return Some(Wait::FolderBusy(task.id));
            }
            if is_same && task.state() == State::Approval && job.progress.has_change() {
                waiting += 1;
            }
        }
        (waiting >= self.rules.max_waiting).then_some(Wait::TooManyWaiting(waiting))
    }

    pub(super) fn work_elsewhere(&self, id: TaskId, job: &Job) -> Option<Wait> {
        let holder = job.progress.machine.as_deref().filter(|machine| *machine != self.machine)?;
        let machine = self.name_of(holder);
        let is_present = self.peer(holder).is_some_and(|peer| peer.present);
        Some(if is_present { Wait::WorkElsewhere { machine } } else { Wait::Stranded { machine, task: id } })
    }

    fn missing_folder(&self, folder: String) -> Wait {
        if !self.shared {
            return Wait::FolderAway { folder };
        }
        match self.machines.iter().find(|peer| !peer.this && peer.present && !peer.lacks.contains(&folder)) {
            Some(peer) => Wait::FolderElsewhere { machine: peer.name.clone() },
            None => Wait::NoMachine { folder },
        }
    }

    /// Trouble that holds just this task. A shared hold does so too for a moment after it ends, so that the next try
    /// is made with another task.
    pub(super) fn own_trouble(&self, id: TaskId, job: &Job) -> Option<Wait> {
        if self.holds.is_empty() || job.urgent {
            return None;
        }
        let subject = self.subject(id, job);
        let mut own = self.holds.iter().filter(|hold| !hold.is_shared() || !hold.is_active(self.now));
        own.find(|hold| hold.keeps(&subject, self.now)).map(|hold| Wait::Trouble(hold.reason.clone()))
    }

    fn name_of(&self, machine: &str) -> String {
        self.peer(machine).map_or("another machine", |peer| &peer.name).to_owned()
    }
}
