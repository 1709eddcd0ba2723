//! Reads what the pure scheduler needs from the store, the settings and the disk.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::{
    Context,
    records::{Control, Machine, Presence},
};
use crate::{
    base::Result,
    patrol::{Patrol, Target},
    quota::{Account, PAID_MARGIN},
    schedule::{
        Choice, Circumstances, Exclusions, Line, Peer, Prerequisite, Rules, Snapshot, Wait, When,
        trouble::{Hold, Scope, Troubles},
    },
    settings::Settings,
    store::Tx,
    task::{Explanation, Place, Problem, Task},
};

pub struct Scheduler {
    pub snapshot: Snapshot,
    pub settings: Arc<Settings>,
    /// This machine's own record.
    pub machine: Machine,
}

struct StoredLine<'a, 'b> {
    scheduler: &'a Scheduler,
    tx: &'a mut Tx<'b>,
}

impl Scheduler {
    pub fn load(context: &Context, tx: &mut Tx) -> Result<Self> {
        let settings = context.settings();
        let account: Account = tx.get_or_default(&settings.machine.account)?;
        let control: Control = tx.get_or_default("")?;
        let machines = tx.each::<Machine>()?;
        let troubles = tx.each::<Troubles>()?;
        let machine = of_machine(&machines, &context.machine).cloned().unwrap_or_default();
        let snapshot = Snapshot {
            now: tx.now,
            zone: TimeZone::system(),
            rules: rules(&settings, &account),
            account,
            paused: control.paused,
            patrols_opened_at: control.patrols_opened_at,
            machine: context.machine.clone(),
            models: machine.models.clone(),
            shared: context.is_shared(),
            machines: peers(context, tx, &machines, &troubles)?,
            disk_full: context.home.is_disk_full(),
            holds: holds(context, &settings.machine.account, &machines, troubles),
            begun: tx.begun()?,
            quota_waits: Default::default(),
        };
        Ok(Self { snapshot, settings, machine })
    }

    /// The first task that could start on this machine.
    pub fn first(&self, tx: &mut Tx, when: When) -> Result<Choice> {
        self.snapshot.first(&mut StoredLine { scheduler: self, tx }, when)
    }

    pub fn circumstances(&self, tx: &mut Tx, task: &Task) -> Result<Circumstances> {
        let has_folder = task.job().is_some_and(|job| self.has_folder(&job.place));
        Ok(Circumstances { has_folder, ..prerequisites(tx, task)? })
    }

    /// Why a queue task cannot start now.
    pub fn wait(&self, tx: &mut Tx, task: &Task) -> Result<Option<Wait>> {
        let Some(job) = task.job() else { return Ok(None) };
        let own = self.snapshot.own_wait(task.id, job, &self.circumstances(tx, task)?);
        Ok(own.or_else(|| self.snapshot.start_wait(job)))
    }

    pub fn explain(&self, wait: &Wait) -> Explanation {
        wait.explain(self.snapshot.now, &self.snapshot.zone)
    }

    /// Where a patrol's next round goes. One that a person asks for goes there even if the target is crowded.
    pub fn upcoming<'a>(&self, patrol: &'a Patrol, by_hand: bool) -> Option<&'a Target> {
        let snapshot = &self.snapshot;
        let is_free = |target: &Target| {
            snapshot.day().can_visit(target)
                && snapshot.trouble_of(&Scope::Repository(target.place.key())).is_none()
                && snapshot.crowding(&target.place, None).is_none()
        };
        patrol.upcoming(&|target| self.has_folder(&target.place) && (by_hand || is_free(target)))
    }

    fn has_folder(&self, place: &Place) -> bool {
        match self.settings.localise(place) {
            Some(local) => local.root.is_dir(),
            None => !self.snapshot.shared && place.root.is_dir(),
        }
    }
}

impl Line for StoredLine<'_, '_> {
    fn page(&mut self, exclusions: &Exclusions, offset: i64, limit: i64) -> Result<Vec<(Task, Circumstances)>> {
        let mut page = Vec::new();
        for task in self.tx.contenders(exclusions, offset, limit)? {
            let circumstances = self.scheduler.circumstances(self.tx, &task)?;
            page.push((task, circumstances));
        }
        Ok(page)
    }
}

/// A task's circumstances, as far as its prerequisites go.
pub fn prerequisites(tx: &mut Tx, task: &Task) -> Result<Circumstances> {
    let mut prerequisites = Vec::new();
    for &id in &task.after {
        let other = tx.find(id)?;
        let landed_on = match other.as_ref().and_then(Task::job) {
            Some(job)
                if job.progress.landing.commit.is_some()
                    && task.place().is_some_and(|own| own.key() == job.place.key()) =>
            {
                job.progress.machine.clone()
            }
            _ => None,
        };
        prerequisites.push(Prerequisite { id, state: other.as_ref().map(Task::state), landed_on });
    }
    Ok(Circumstances { prerequisites, has_folder: false })
}

fn rules(settings: &Settings, account: &Account) -> Rules {
    let mut limits = settings.limits();
    if account.paid_extra && !settings.quota.allow_paid {
        for cap in [&mut limits.five_hour_cap, &mut limits.weekly_cap, &mut limits.pause_at] {
            *cap = cap.min(PAID_MARGIN);
        }
    }
    Rules {
        limits,
        allow_paid: settings.quota.allow_paid,
        model: settings.agent.model.clone(),
        account: settings.machine.account.clone(),
        parallel: settings.machine.parallel,
        max_waiting: settings.max_waiting,
        claim_seconds: settings.workers.lease_seconds,
        problem: settings.problem.as_ref().map(Problem::from),
    }
}

/// Records, each under a machine's id.
type ByMachine<R> = [(String, R)];

fn of_machine<'a, R>(records: &'a ByMachine<R>, id: &str) -> Option<&'a R> {
    records.iter().find(|(name, _)| name == id).map(|(_, record)| record)
}

fn peers(
    context: &Context,
    tx: &mut Tx,
    machines: &ByMachine<Machine>,
    troubles: &ByMachine<Troubles>,
) -> Result<Vec<Peer>> {
    let mut peers = Vec::new();
    for (id, Machine { name, account, lacks, .. }) in machines.iter().cloned() {
        let this = id == context.machine;
        let Presence { seen_at, until } =
            if context.is_shared() { tx.get_or_default(&id)? } else { Presence::default() };
        let present = if context.is_shared() { until > tx.now } else { this };
        let mut holds = of_machine(troubles, &id).into_iter().flat_map(|troubles| &troubles.holds);
        let trouble = holds.find(|hold| hold.is_shared() && hold.is_active(tx.now)).map(|hold| hold.reason.clone());
        peers.push(Peer { id, name, account, this, present, seen_at, trouble, lacks });
    }
    Ok(peers)
}

/// The holds that count here: this machine's, and those that other machines found on its account.
fn holds(
    context: &Context,
    account: &str,
    machines: &ByMachine<Machine>,
    troubles: Vec<(String, Troubles)>,
) -> Vec<Hold> {
    let mut holds = Vec::new();
    for (id, troubles) in troubles {
        if id == context.machine {
            holds.extend(troubles.holds);
        } else if of_machine(machines, &id).is_some_and(|machine| machine.account == account) {
            holds.extend(
                troubles.holds.into_iter().filter(|hold| matches!(hold.scope, Scope::Account | Scope::Model(_))),
            );
        }
    }
    holds
}
