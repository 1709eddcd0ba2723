//! The machines of a queue: who is there, what holds each of them, and the caps that they share.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Queue, change};
use crate::{
    base::{Result, Time, log},
    schedule::{models::Models, trouble::Troubles},
    settings::Settings,
    store::{Record, Tx},
    task::{Reason, Task},
};

/// The settings that belong to an account rather than to a machine.
const SHARED_KEYS: [&str; 4] = ["quota.five_hour_cap", "quota.weekly_cap", "quota.pause_at", "quota.pacing"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Machine {
    pub name: String,
    pub account: String,
    pub models: Models,
    /// The places of waiting tasks that this machine does not have.
    pub lacks: Vec<String>,
    /// The code of the hold that the person has been told about.
    pub reported: Option<String>,
    /// When a part of its daemon last crashed, and how.
    pub crashed: Option<(Time, crate::base::Text)>,
    /// When it last woke, and for how many seconds it had slept while work was waiting.
    pub slept: Option<(Time, i64)>,
}

impl Record for Machine {
    const KIND: &str = "machine";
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

/// An account's values of the shared settings, by key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Caps(BTreeMap<String, String>);

impl Record for Caps {
    const KIND: &str = "caps";
}

/// The shared settings as a machine's file last had them, which tells an edit made there from one made elsewhere.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Synced(Caps);

impl Record for Synced {
    const KIND: &str = "local:synced";
    const IS_NEWS: bool = false;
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
            let Machine { name, account, lacks, .. } = machine;
            let this = id == self.machine;
            let mut holds = tx.get_or_default::<Troubles>(&id)?.holds.into_iter();
            let trouble = holds.find(|hold| hold.is_shared() && hold.is_active(tx.now)).map(|hold| hold.reason);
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

    /// Says that this machine is here. An error means that the others may not know it.
    pub fn heartbeat(&self) -> Result<()> {
        let lease = self.settings().machine.lease_seconds;
        self.store.write(|tx| {
            if tx.get_or_default::<Presence>(&self.machine)?.until <= tx.now {
                tx.announce();
            }
            tx.put(&self.machine, &Presence { seen_at: tx.now, until: tx.now + lease })?;
            self.update_machine(tx, |_| ())
        })?;
        self.catch_up();
        Ok(())
    }

    /// Takes in what has happened on the other machines. Every command begins with it, since the machine that a
    /// person sits at may have no daemon. What fails here is tried again by the next command or heartbeat.
    pub fn catch_up(&self) {
        if self.is_shared() {
            log::failure("superseding lapsed runs", self.supersede_lapsed_runs());
            log::failure("sharing the caps", self.share_caps());
        }
    }

    fn supersede_lapsed_runs(&self) -> Result<()> {
        if self.store.read(|tx| self.lapsed_runs(tx))?.is_empty() {
            return Ok(());
        }
        self.store.write(|tx| {
            let mut lapsed = self.lapsed_runs(tx)?.into_iter();
            lapsed.try_for_each(|task| change(tx, task, |task, tx| Ok(Some(task.revoke_lease(tx.now)))).map(drop))
        })
    }

    /// The tasks under a lease of another machine that is no longer present.
    fn lapsed_runs(&self, tx: &mut Tx) -> Result<Vec<Task>> {
        let mut lapsed = Vec::new();
        for task in tx.busy()? {
            let holder = task.progress().and_then(|progress| progress.lease.as_ref().and(progress.machine.as_ref()));
            if let Some(holder) = holder.filter(|holder| **holder != self.machine)
                && tx.get_or_default::<Presence>(holder)?.until <= tx.now
            {
                lapsed.push(task);
            }
        }
        Ok(lapsed)
    }

    /// A value that was edited here becomes the account's. For the rest, this machine's file follows the account.
    fn share_caps(&self) -> Result<()> {
        let settings = self.settings();
        // A default that stands in for an unreadable value is not an edit.
        settings.expect_valid()?;
        let own = SHARED_KEYS.iter().map(|key| Ok((key.to_string(), settings.get(&self.home, key)?.shown())));
        let (own, account) = (Caps(own.collect::<Result<_>>()?), &settings.machine.account);
        let stored =
            |tx: &mut Tx| Ok((tx.get_or_default::<Caps>(account)?, tx.get_or_default::<Synced>(&self.machine)?.0));
        if self.store.read(stored)? == (own.clone(), own.clone()) {
            return Ok(());
        }
        let _turn = self.home.lock("caps")?;
        // Another process of this machine may just have brought the file up to date.
        if !Arc::ptr_eq(&settings, &self.settings()) {
            return Ok(());
        }
        let shared = self.store.write(|tx| {
            let (mut shared, synced) = stored(tx)?;
            for (key, value) in &own.0 {
                if !shared.0.contains_key(key) || synced.0.get(key).is_some_and(|last| last != value) {
                    shared.0.insert(key.clone(), value.clone());
                }
            }
            tx.update(account, |caps: &mut Caps| caps.clone_from(&shared))?;
            tx.put(&self.machine, &Synced(own.clone())).map(|()| shared)
        })?;
        let changes = shared.0.iter().filter(|(key, value)| own.0.get(*key) != Some(value));
        let changes: Vec<_> = changes.map(|(key, value)| (key.as_str(), Some(value.as_str()))).collect();
        if changes.is_empty() {
            return Ok(());
        }
        match Settings::set(&self.home, &changes) {
            Ok(()) => self.store.write(|tx| tx.put(&self.machine, &Synced(shared))),
            // A machine that cannot take the account's caps must not run by its own.
            Err(error) => self.note_trouble(&error),
        }
    }
}
