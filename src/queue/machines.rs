//! The machines of a queue: who is there, what holds each of them, and the caps that they share.

use serde::{Deserialize, Serialize};

use super::{Queue, change, usage::Account};
use crate::{
    base::{Error, MINUTE, Result, Time},
    settings::Settings,
    store::{Record, Tx},
    task::Reason,
};

/// The settings that belong to an account rather than to a machine.
const SHARED_KEYS: [&str; 4] = ["quota.five_hour_cap", "quota.weekly_cap", "quota.pause_at", "quota.pacing"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Machine {
    pub name: String,
    pub account: String,
    pub trouble: Option<Trouble>,
    /// The places of waiting tasks that this machine does not have.
    pub lacks: Vec<String>,
    /// The code of the hold that the person has been told about.
    pub reported: Option<String>,
    /// When it last woke, and for how many seconds it had slept while work was waiting.
    pub slept: Option<(Time, i64)>,
    /// The shared settings as this machine last had them.
    synced: Vec<String>,
}

impl Record for Machine {
    const KIND: &str = "machine";
}

/// Something wrong with a machine's surroundings. It holds that machine's queue and is tried again, ever more rarely.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Trouble {
    pub reason: Reason,
    pub retry_at: Time,
    failures: u32,
}

/// Until when a machine counts as present, by the database's clock.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Presence {
    pub seen_at: Time,
    pub until: Time,
}

impl Record for Presence {
    const KIND: &str = "local:presence";
    const IS_NEWS: bool = false;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct SharedSettings(Vec<String>);

impl Record for SharedSettings {
    const KIND: &str = "caps";
}

#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
pub struct MachineView {
    #[serde(skip)]
    pub id: String,
    pub name: String,
    pub account: String,
    pub this: bool,
    pub present: bool,
    #[serde(skip)]
    pub seen_at: Time,
    #[serde(skip)]
    pub trouble: Option<Reason>,
    #[serde(skip)]
    pub lacks: Vec<String>,
}

impl Queue {
    pub(super) fn machines(&self, tx: &mut Tx) -> Result<Vec<MachineView>> {
        let mut views = Vec::new();
        for (id, machine) in tx.each::<Machine>()? {
            let Presence { seen_at, until } = tx.get_or_default(&id)?;
            let Machine { name, account, trouble, lacks, .. } = machine;
            let (this, trouble) = (id == self.machine, trouble.map(|trouble| trouble.reason));
            let present = if self.is_shared() { until > tx.now } else { this };
            views.push(MachineView { id, name, account, this, present, seen_at, trouble, lacks });
        }
        Ok(views)
    }

    pub(super) fn update_machine<T>(&self, tx: &mut Tx, change: impl FnOnce(&mut Machine) -> T) -> Result<T> {
        let settings = self.settings();
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        tx.update(&self.machine, |machine: &mut Machine| {
            machine.name = Some(settings.machine.name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(host);
            machine.account.clone_from(&settings.machine.account);
            change(machine)
        })
    }

    /// Notes trouble, or its absence. Only something that reached the model (`proved`) shows that all is well;
    /// anything less shows only that the program is there.
    pub(super) fn set_trouble(&self, tx: &mut Tx, error: Option<&Error>, proved: bool) -> Result<()> {
        let now = tx.now;
        self.update_machine(tx, |machine| match error {
            Some(error) => {
                let failures = machine.trouble.as_ref().map_or(0, |trouble| trouble.failures + 1);
                let retry_at = now + (15 << failures.min(6)).min(15 * MINUTE);
                machine.trouble = Some(Trouble { reason: error.into(), retry_at, failures });
            }
            None => drop(machine.trouble.take_if(|trouble| proved || trouble.reason.code == "no_agent")),
        })
    }

    pub fn note_trouble(&self, error: Option<&Error>) -> Result<()> {
        self.store.write(|tx| self.set_trouble(tx, error, true))
    }

    /// Forgets back-offs, because the person has done something that may have helped.
    pub(super) fn try_again(&self, tx: &mut Tx) -> Result<()> {
        self.update_machine(tx, |machine| machine.trouble = None)?;
        tx.update(&self.settings().machine.account, |account: &mut Account| {
            if account.probe_failures > 0 {
                (account.last_probe, account.probe_failures) = (None, 0);
            }
        })
    }

    /// Says that this machine is here, and supersedes the runs of those that no longer are.
    pub fn heartbeat(&self) -> Result<()> {
        let settings = self.settings();
        let local =
            SHARED_KEYS.iter().map(|key| Ok(settings.get(&self.home, key)?.shown())).collect::<Result<Vec<_>>>()?;
        let (shared, was_away) = self.store.write(|tx| {
            let was_away = tx.get_or_default::<Presence>(&self.machine)?.until <= tx.now;
            tx.put(&self.machine, &Presence { seen_at: tx.now, until: tx.now + settings.machine.lease_seconds })?;
            let away: Vec<_> =
                self.machines(tx)?.into_iter().filter(|machine| !machine.present).map(|machine| machine.id).collect();
            for task in tx.busy()? {
                if task.progress().is_some_and(|progress| {
                    progress.lease.is_some() && away.iter().any(|id| progress.machine.as_ref() == Some(id))
                }) {
                    change(tx, task, |task, tx| Ok(Some(task.revoke_lease(tx.now))))?;
                }
            }
            // An edit made here wins; otherwise this machine follows the account.
            let synced = self.update_machine(tx, |machine| std::mem::replace(&mut machine.synced, local.clone()))?;
            let edited = !synced.is_empty() && synced != local && settings.problem.is_none();
            let shared = tx.update(&settings.machine.account, |shared: &mut SharedSettings| {
                if edited || shared.0.is_empty() {
                    shared.0.clone_from(&local);
                }
                shared.0.clone()
            })?;
            Ok((shared, was_away))
        })?;
        if shared != local {
            let changes: Vec<_> =
                SHARED_KEYS.into_iter().zip(shared.iter().map(|value| Some(value.as_str()))).collect();
            Settings::set(&self.home, &changes)?;
            self.store.write(|tx| self.update_machine(tx, |machine| machine.synced = shared))?;
        }
        if was_away {
            self.store.announce();
        }
        Ok(())
    }
}
