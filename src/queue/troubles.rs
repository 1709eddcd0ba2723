//! Stores the holds that trouble leads to. `schedule::trouble` has the rules.

use super::changes;
use crate::{
    base::{Code, Error, HOUR, Result},
    context::{Context, Scheduler, records},
    quota::Account,
    schedule::{
        When,
        trouble::{Troubles, Verdict},
    },
    store::Tx,
    task::{Event, Outcome, Step, Task},
};

pub fn update_troubles<T>(context: &Context, tx: &mut Tx, change: impl FnOnce(&mut Troubles) -> T) -> Result<T> {
    tx.update(&context.machine, change)
}

/// Holds the machine or the account, for an error that no task met.
pub fn hold_for(context: &Context, tx: &mut Tx, error: &Error) -> Result<()> {
    // That it can be noted shows that it has passed.
    if error.code == Code::DatabaseLost {
        return Ok(());
    }
    let now = tx.now;
    records::update_machine(context, tx, |_| ())?;
    update_troubles(context, tx, |troubles| troubles.hold(&error.clone().into_trouble(), None, Step::Work, now))
}

pub fn note_trouble(context: &Context, error: &Error) -> Result<()> {
    context.store.write(|tx| hold_for(context, tx, error))
}

/// Tells the person that a part of the daemon has crashed, though not again while it keeps doing so.
pub fn note_crash(context: &Context, error: &Error) -> Result<()> {
    context.store.write(|tx| {
        let now = tx.now;
        let last = records::update_machine(context, tx, |machine| machine.crashed.replace((now, error.text())))?;
        if last.is_some_and(|(at, _)| now - at < HOUR) {
            return Ok(());
        }
        tx.record(None, Event::notable("crashed", error.text()))
    })
}

/// Learns from how a step went. A failure that is not the task's own becomes a pause.
pub fn attribute(context: &Context, tx: &mut Tx, task: &Task, outcome: Outcome) -> Result<Outcome> {
    let Some(job) = task.job() else { return Ok(outcome) };
    let (step, now) = (job.progress.step, tx.now);
    let error = match &outcome {
        Outcome::Failed(error) | Outcome::Crashed(error) => error,
        // If a new conversation fares no better, the conversation was not at fault.
        Outcome::ConversationLost(error) if job.progress.attempts.crashes > 0 => error,
        Outcome::Prepared { .. }
        | Outcome::Replied { .. }
        | Outcome::Checked(_)
        | Outcome::Reviewed(_)
        | Outcome::Surveyed(_) => {
            if !tx.get_or_default::<Troubles>(&context.machine)?.holds.is_empty() {
                let subject = Scheduler::load(context, tx)?.snapshot.subject(task.id, job);
                update_troubles(context, tx, |troubles| troubles.clear(&subject, step, now))?;
            }
            return Ok(outcome);
        }
        _ => return Ok(outcome),
    };
    if error.code == Code::DatabaseLost {
        return Ok(Outcome::Paused(error.text()));
    }
    let scheduler = Scheduler::load(context, tx)?;
    let others_wait = !job.urgent && scheduler.first(tx, When::Now)?.task.is_some();
    let subject = scheduler.snapshot.subject(task.id, job);
    records::update_machine(context, tx, |_| ())?;
    let verdict = update_troubles(context, tx, |troubles| troubles.blame(error, &subject, step, others_wait, now))?;
    let Verdict::Waits { excused } = verdict else { return Ok(outcome) };
    for id in excused {
        if let Some(other) = tx.find(id)? {
            changes::change(tx, other, |other, _| Ok(other.excuse(error.code)))?;
        }
    }
    Ok(Outcome::Paused(error.text()))
}

/// Forgets every machine's holds, because the person has done something that may have helped.
pub fn try_again(context: &Context, tx: &mut Tx) -> Result<()> {
    for (machine, _) in tx.each::<Troubles>()? {
        tx.delete::<Troubles>(&machine)?;
    }
    records::update_machine(context, tx, |machine| machine.models.resolved.clear())?;
    tx.update(&context.settings().machine.account, |account: &mut Account| {
        if account.probe_failures > 0 {
            account.last_probe = None;
            account.probe_failures = 0;
        }
    })
}
