//! The daemon's loop for what must not wait for a running task.

use std::{
    collections::HashMap,
    time::{Duration, Instant, SystemTime},
};

use crate::{
    base::{Result, log},
    context::Context,
    queue::{landing, maintenance, notices, workers},
    task::TaskId,
};

const TICK: Duration = Duration::from_secs(2);
const EAGER_FOR: Duration = Duration::from_secs(600);
const BACKUP_EVERY: Duration = Duration::from_secs(24 * 3600);
/// A gap between wall time and running time that only sleep, or a clock being set, explains.
const SLEEP: Duration = Duration::from_secs(120);

pub fn serve(context: &Context) -> ! {
    let (mut seen, mut tried) = (0, HashMap::new());
    let (mut wall, mut running) = (SystemTime::now(), Instant::now());
    // Not at once: a store that was damaged just now should not replace today's good copy.
    let mut next_backup = Instant::now() + Duration::from_secs(3600);
    loop {
        let lost = wall.elapsed().unwrap_or_default().saturating_sub(running.elapsed());
        wall = SystemTime::now();
        running = Instant::now();
        // Whatever fails here is tried again at the next tick, and the runner reports a broken store.
        if lost > SLEEP {
            log::failure("noting sleep", maintenance::note_sleep(context, lost.as_secs() as i64));
        }
        log::failure("lapsing claims", workers::lapse_claims(context));
        log::failure("landing", run_git_actions(context, &mut tried));
        log::failure("noticing a stuck queue", notices::notice_if_stuck(context));
        if Instant::now() > next_backup {
            next_backup += BACKUP_EVERY;
            log::failure("backing up", maintenance::back_up(context));
        }
        std::thread::sleep(Duration::from_millis(250));
        let before = seen;
        seen = context.wait_for_news(before, TICK);
        // Only while nothing else is being written.
        log::failure("indexing", maintenance::index_for_search(context, &|| *context.news().borrow() == before));
    }
}

/// A refused landing is tried again often while the person is likely at it, and then rarely.
fn run_git_actions(context: &Context, tried: &mut HashMap<TaskId, [Instant; 2]>) -> Result<()> {
    let git_actions = landing::pending(context)?;
    tried.retain(|id, _| git_actions.contains(id));
    for id in git_actions {
        let is_due =
            |[first, last]: &[Instant; 2]| last.elapsed() > if first.elapsed() < EAGER_FOR { TICK } else { 15 * TICK };
        if tried.get(&id).is_none_or(is_due) {
            log::failure("landing", landing::run_git_action(context, id));
            tried.entry(id).or_insert([Instant::now(); 2])[1] = Instant::now();
        }
    }
    Ok(())
}
