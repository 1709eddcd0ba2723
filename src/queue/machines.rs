//! The machines of a shared queue: who is there, and the caps that they share.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{changes::change, troubles};
use crate::{
    base::{Result, log},
    context::{
        Context,
        records::{self, Presence},
    },
    settings::{Home, Settings},
    store::{Record, Tx},
    task::Task,
};

/// The settings that belong to an account rather than to a machine.
const SHARED_KEYS: [&str; 4] = ["quota.five_hour_cap", "quota.weekly_cap", "quota.pause_at", "quota.pacing"];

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

/// Opens the queue, and takes in what has happened on the other machines.
pub fn join(home: Home) -> Result<Context> {
    let context = Context::open(home)?;
    catch_up(&context);
    Ok(context)
}

/// Says that this machine is here. An error means that the others may not know it.
pub fn heartbeat(context: &Context) -> Result<()> {
    let lease = context.settings().machine.lease_seconds;
    context.store.write(|tx| {
        if tx.get_or_default::<Presence>(&context.machine)?.until <= tx.now {
            tx.announce();
        }
        tx.put(&context.machine, &Presence { seen_at: tx.now, until: tx.now + lease })?;
        records::update_machine(context, tx, |_| ())
    })?;
    catch_up(context);
    Ok(())
}

/// Takes in what has happened on the other machines. Every command begins with it, since the machine that a
/// person sits at may have no daemon. What fails here is tried again by the next command or heartbeat.
pub fn catch_up(context: &Context) {
    if context.is_shared() {
        log::failure("superseding lapsed runs", supersede_lapsed_runs(context));
        log::failure("sharing the caps", share_caps(context));
    }
}

fn supersede_lapsed_runs(context: &Context) -> Result<()> {
    if context.store.read(|tx| lapsed_runs(context, tx))?.is_empty() {
        return Ok(());
    }
    context.store.write(|tx| {
        for task in lapsed_runs(context, tx)? {
            change(tx, task, |task, tx| Ok(Some(task.revoke_lease(tx.now))))?;
        }
        Ok(())
    })
}

/// The tasks under a lease of another machine that is no longer present.
fn lapsed_runs(context: &Context, tx: &mut Tx) -> Result<Vec<Task>> {
    let mut lapsed = Vec::new();
    for task in tx.busy()? {
        let holder = task.progress().and_then(|progress| progress.lease.as_ref().and(progress.machine.as_ref()));
        if let Some(holder) = holder.filter(|holder| **holder != context.machine)
            && tx.get_or_default::<Presence>(holder)?.until <= tx.now
        {
            lapsed.push(task);
        }
    }
    Ok(lapsed)
}

/// A value that was edited here becomes the account's. For the rest, this machine's file follows the account.
fn share_caps(context: &Context) -> Result<()> {
    let settings = context.settings();
    // A default that stands in for an unreadable value is not an edit.
    settings.expect_valid()?;
    let own = SHARED_KEYS.iter().map(|key| Ok((key.to_string(), settings.get(&context.home, key)?.shown())));
    let (own, account) = (Caps(own.collect::<Result<_>>()?), &settings.machine.account);
    let stored =
        |tx: &mut Tx| Ok((tx.get_or_default::<Caps>(account)?, tx.get_or_default::<Synced>(&context.machine)?.0));
    if context.store.read(stored)? == (own.clone(), own.clone()) {
        return Ok(());
    }
    let _turn = context.home.lock("caps")?;
    // Another process of this machine may just have brought the file up to date.
    if !Arc::ptr_eq(&settings, &context.settings()) {
        return Ok(());
    }
    let shared = context.store.write(|tx| {
        let (mut shared, synced) = stored(tx)?;
        for (key, value) in &own.0 {
            if !shared.0.contains_key(key) || synced.0.get(key).is_some_and(|last| last != value) {
                shared.0.insert(key.clone(), value.clone());
            }
        }
        tx.update(account, |caps: &mut Caps| caps.clone_from(&shared))?;
        tx.put(&context.machine, &Synced(own.clone())).map(|()| shared)
    })?;
    let changes = shared.0.iter().filter(|(key, value)| own.0.get(*key) != Some(value));
    let changes: Vec<_> = changes.map(|(key, value)| (key.as_str(), Some(value.as_str()))).collect();
    if changes.is_empty() {
        return Ok(());
    }
    match Settings::set(&context.home, &changes) {
        Ok(()) => context.store.write(|tx| tx.put(&context.machine, &Synced(shared))),
        // A machine that cannot take the account's caps must not run by its own.
        Err(error) => troubles::note_trouble(context, &error),
    }
}
