//! Replays a [`Trace`] minute by minute through the same gate and habits that schedule real runs.

mod account;
mod scheduler;
mod trace;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use self::trace::Trace;
use self::{account::Account, scheduler::Scheduler, trace::WEEK_MINUTES};
use super::{Limits, Sample};

/// The points that it costs to read a paused conversation in again.
const RESUME_POINTS: f64 = 1.0;

/// What came of a replay, without its warm-up weeks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// The share of the person's demand that met a full window.
    pub blocked_pct: f64,
    /// The share of the weekly windows that was left at their resets.
    pub expired_pct: f64,
    /// The share of the weekly windows that tasks used.
    pub queue_pct: f64,
    /// From arrival to start. A task that never starts waits until the trace ends.
    pub median_wait_hours: f64,
}

/// How well the scheduler can see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// Usage and its own cost are known every minute.
    EveryMinute,
    /// As in real life: usage is known from probes and during runs, and a run's cost only when it stops.
    Probes,
    /// Likewise, on a machine that sleeps from midnight to 08:00.
    ProbesAndSleep,
}

/// A replay with what the scheduler recorded on the way.
#[derive(Debug, Clone, Default)]
pub struct Replay {
    pub figures: Figures,
    /// Empty with [`Sight::EveryMinute`], where it would be a sample a minute.
    pub history: Vec<Sample>,
    pub probes: u64,
    pub pauses: u64,
    pub tasks_finished: u64,
}

/// Replays a trace. One that fails [`Trace::validate`] gives zeros.
pub fn replay(trace: &Trace, limits: &Limits, zone: &TimeZone) -> Figures {
    replay_with(trace, limits, zone, Sight::EveryMinute).figures
}

pub fn replay_with(trace: &Trace, limits: &Limits, zone: &TimeZone, sight: Sight) -> Replay {
    if trace.validate().is_err() {
        return Replay::default();
    }
    let mut account = Account::new(trace);
    let mut scheduler = Scheduler::new(limits, zone, sight);
    let warm_up = trace.warm_up_weeks * WEEK_MINUTES;
    let (mut wanted, mut person, mut queue) = (0.0, 0.0, 0.0);
    let mut starts = Vec::new();
    // The points that the task at the head of the queue still needs, once it has started.
    let mut to_do: Option<f64> = None;

    for (minute, demand) in (0..).zip(trace.demand()) {
        account.advance_to(minute);
        let task = trace.tasks.get(scheduler.finished as usize).filter(|&&(arrival, ..)| arrival <= minute);
        let was_running = scheduler.running;
        let runs = scheduler.decide(account.read(), task.is_some());
        let by_person = account.spend(demand);
        let mut by_queue = 0.0;
        if runs && let Some(&(_, points, minutes)) = task {
            if to_do.is_none() {
                starts.push(minute);
            }
            let left = to_do.map_or(points, |left| if was_running { left } else { left + RESUME_POINTS });
            by_queue = account.spend(left.min(points / minutes as f64));
            to_do = Some(left - by_queue).filter(|&left| left > 1e-6);
            scheduler.worked(by_queue * trace.dollars_per_point, to_do.is_none());
        }
        if minute >= warm_up {
            wanted += demand;
            person += by_person;
            queue += by_queue;
        }
    }

    let quota = (trace.weeks - trace.warm_up_weeks) as f64 * trace.week_points;
    let percent = |part: f64, whole: f64| if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 };
    let figures = Figures {
        blocked_pct: percent(wanted - person, wanted),
        expired_pct: percent(quota - person - queue, quota),
        queue_pct: percent(queue, quota),
        median_wait_hours: median_wait_hours(trace, &starts),
    };
    let Scheduler { history, probes, pauses, finished, .. } = scheduler;
    Replay { figures, history, probes, pauses, tasks_finished: finished }
}

/// Over the tasks that arrive after the warm-up or, if none does, over all.
fn median_wait_hours(trace: &Trace, starts: &[u64]) -> f64 {
    let end = trace.weeks * WEEK_MINUTES;
    let waits_from = |first: u64| -> Vec<u64> {
        let counted = trace.tasks.iter().enumerate().filter(|(_, task)| (first..end).contains(&task.0));
        counted.map(|(index, task)| starts.get(index).unwrap_or(&end) - task.0).collect()
    };
    let mut waits = waits_from(trace.warm_up_weeks * WEEK_MINUTES);
    if waits.is_empty() {
        waits = waits_from(0);
    }
    waits.sort_unstable();
    match waits.len() {
        0 => 0.0,
        count => (waits[(count - 1) / 2] + waits[count / 2]) as f64 / 2.0 / 60.0,
    }
}
