//! Looking after the store and the working copies: retention, the search index and backups.

use std::time::Duration;

use crate::{
    base::{DAY, MINUTE, Result},
    context::{Context, LANDING_LOCK, records},
    store::Trash,
    task::{Audience, State},
    workspace::{self, Needs},
};

/// Records time lost to sleep, if there was work to do.
pub fn note_sleep(context: &Context, seconds: i64) -> Result<()> {
    context.store.write(|tx| {
        if tx.tally(Some(Audience::Queue), None)?.of(&[State::Queued, State::Running]) == 0 {
            return Ok(());
        }
        let now = tx.now;
        records::update_machine(context, tx, |machine| {
            // A laptop wakes briefly many times in one night.
            let earlier =
                machine.slept.filter(|(woke, _)| now - seconds - woke < 10 * MINUTE).map_or(0, |(_, slept)| slept);
            machine.slept = Some((now, earlier + seconds));
        })
    })
}

/// Drops old logs, usage history and working copies. Only for the holder of the runner's lock.
pub fn tidy(context: &Context) -> Result<()> {
    let keep = context.settings().keep_days * DAY;
    for id in context.store.read(|tx| tx.ended_with_logs(tx.now - keep))? {
        context.store.write(|tx| tx.drop_log(id))?;
    }
    context.store.write(|tx| tx.drop_samples(tx.now - 365 * DAY))?;
    let _turn = context.home.lock(LANDING_LOCK)?;
    workspace::tidy(&context.home, Duration::from_secs(keep.unsigned_abs()), &|id| {
        context.store.read(|tx| {
            let mut task = tx.find(id)?;
            if task.is_none() {
                // A deleted project can be restored, with all of its work.
                task = tx.each::<Trash>()?.into_iter().flat_map(|(_, trash)| trash.0).find(|task| task.id == id);
            }
            let Some(task) = task else {
                // An id that this store never issued belongs to another store, whose work is not ours to drop.
                let is_foreign = !tx.was_used(id)?;
                return Ok(Needs { commits: is_foreign, left_out: is_foreign });
            };
            let is_old = task.ended_at.is_some_and(|ended| tx.now - ended > keep);
            let is_done = task.state() == State::Done;
            let landed = is_done && task.job().is_some_and(|job| !job.in_place());
            let left_out = !(is_old && task.was_thrown_away());
            Ok(Needs { commits: left_out && !landed && !(is_old && is_done), left_out })
        })
    })
}

/// Brings the search index up to date, a batch at a time, for as long as `may_go_on` says.
pub fn index_for_search(context: &Context, may_go_on: &dyn Fn() -> bool) -> Result<()> {
    while may_go_on() && context.store.read(|tx| tx.index_lags())? {
        context.store.write(|tx| tx.index_a_batch())?;
    }
    Ok(())
}

/// Keeps one copy of a SQLite store for each day of the last week.
pub fn back_up(context: &Context) -> Result<()> {
    context.store.back_up(&jiff::ZonedDateTime::now().strftime("%A").to_string().to_lowercase())
}

pub fn verify_store(context: &Context) -> Result<()> {
    context.store.verify()
}
