//! Telling the person when the queue is stuck, and remembering which notices were sent.

use crate::{
    base::{MINUTE, Result, Text},
    context::{Context, RUNNER_LOCK, Scheduler, records},
    quota::Why,
    say,
    schedule::{
        Choice, Wait, When,
        trouble::{self, Troubles},
    },
    store::{Record, Tx},
    task::{Audience, Event, State},
};

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Notified(i64);

impl Record for Notified {
    const KIND: &str = "local:notified";
    const IS_NEWS: bool = false;
}

fn stuck_notice(why: &Text) -> Event {
    Event::notable("stuck", say!("The queue is stuck.", "キューが止まっています。").then(why))
}

/// Raises one notice when tasks wait for something that will not pass by itself.
pub fn notice_if_stuck(context: &Context) -> Result<()> {
    notice_holds(context)?;
    let (stuck, reported) = context.store.read(|tx| {
        let scheduler = Scheduler::load(context, tx)?;
        let stuck = stuck_on(context, tx, &scheduler)?.map(|wait| scheduler.explain(&wait));
        Ok((stuck, scheduler.machine.reported))
    })?;
    let code = stuck.as_ref().map(|why| why.code.to_owned());
    // A run under way says nothing about whether the cause has passed.
    if code == reported || (code.is_none() && context.home.is_locked(RUNNER_LOCK)) {
        return Ok(());
    }
    context.store.write(|tx| {
        records::update_machine(context, tx, |machine| machine.reported = code)?;
        if let Some(why) = stuck {
            tx.record(None, stuck_notice(&why.text))?;
        }
        Ok(())
    })
}

/// The wait that only a person can end, and that no other notice has told them of.
fn stuck_on(context: &Context, tx: &mut Tx, scheduler: &Scheduler) -> Result<Option<Wait>> {
    let snapshot = &scheduler.snapshot;
    if let Some(stall) = context.stall() {
        return Ok(Some(Wait::Stalled(stall)));
    }
    let Some(first) = tx.first_queued()? else { return Ok(None) };
    if snapshot.paused {
        return Ok(None);
    }
    if let Some(problem) = &snapshot.rules.problem {
        return Ok(Some(Wait::Trouble(problem.clone())));
    }
    let Choice { task: next, lacks } = scheduler.first(tx, When::OnceOpen)?;
    if !snapshot.shared
        && let Some(folder) = lacks.into_iter().next()
    {
        return Ok(Some(Wait::FolderAway { folder }));
    }
    let has_pinged = snapshot.account.last_ping.is_some_and(|ping| snapshot.now - ping < 30 * MINUTE);
    let wait = scheduler.wait(tx, &next.unwrap_or(first))?;
    Ok(wait.filter(|wait| match wait {
        Wait::NoMachine { .. } | Wait::TooManyWaiting(_) | Wait::AfterDead { .. } | Wait::Billed(_) => true,
        Wait::PaidExtra { until } => until.is_none(),
        Wait::Quota { why: Why::UsageUnknown, .. } => snapshot.account.probe_failures > 0 && has_pinged,
        _ => false,
    }))
}

/// Raises one notice for each hold, once there is a task for it to hold.
fn notice_holds(context: &Context) -> Result<()> {
    let is_due = context.store.read(|tx| {
        let is_new =
            tx.get_or_default::<Troubles>(&context.machine)?.holds.iter().any(|hold| hold.deserves_notice(tx.now));
        Ok(is_new && tx.tally(Some(Audience::Queue), None)?.of(&[State::Queued]) > 0)
    })?;
    if !is_due {
        return Ok(());
    }
    context.store.write(|tx| {
        let mut troubles: Troubles = tx.get_or_default(&context.machine)?;
        for hold in &mut troubles.holds {
            if hold.deserves_notice(tx.now) {
                hold.reported = true;
                let task = if let trouble::Scope::Task(id) = hold.scope { Some(id) } else { None };
                tx.record(task, stuck_notice(&hold.reason.text))?;
            }
        }
        tx.put(&context.machine, &troubles)
    })
}

/// The last event that this machine has sent through `channel`.
pub fn notified(context: &Context, channel: &str) -> Result<i64> {
    Ok(context.store.read(|tx| tx.get_or_default::<Notified>(&format!("{} {channel}", context.machine)))?.0)
}

pub fn set_notified(context: &Context, channel: &str, event: i64) -> Result<()> {
    context.store.write(|tx| tx.put(&format!("{} {channel}", context.machine), &Notified(event)))
}
