//! Splits the growth of usage between the person and the queue, and learns the rates that this takes.
//!
//! Usage is counted in points, because the five-hour window is about ten times finer than the weekly one.

use serde::{Deserialize, Serialize};

use super::{MINUTE, SESSION, Sample, WEEK, Window, minutes};

/// Readings this close together miss nothing, even across a reset.
const CLOSE: i64 = 10 * MINUTE;
/// A reading may come from a cache. A fall of up to this many percent is taken for that, not for a reset.
const CACHE_LAG: f64 = 3.0;
/// The size of the week is judged by this much of its recent use.
const PERCENT_KEPT: f64 = 100.0;
/// Runs must add up to this many points to give a price, or whole-percent readings would swamp it.
const QUOTE_POINTS: f64 = 15.0;
const QUOTES_KEPT: usize = 24;
/// This many prices in a row, all this many times higher or lower than before, mean another plan.
const PLAN_QUOTES: usize = 6;
const PLAN_STEP: f64 = 2.5;
/// Points during runs that their cost leaves unexplained are the person's only beyond these errors.
const ROUNDING: f64 = 1.2;
const PRICE_ERROR: f64 = 0.04;

/// Points used over a stretch of time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Use {
    pub from: i64,
    pub to: i64,
    pub points: f64,
}

impl Use {
    pub fn minutes(&self) -> f64 {
        minutes(self.to - self.from)
    }
}

/// What one sample adds to the one before.
#[derive(Debug, Default)]
pub(super) struct Interval {
    /// When the person could have used Claude and we would know of it.
    pub watched: Option<(i64, i64)>,
    pub person: Vec<Use>,
    pub queue: Option<Use>,
    pub tasks_finished: u64,
    pub new_session: bool,
    pub new_week: bool,
    /// After a change of plan, the same work takes this many times the points.
    pub rescale: Option<f64>,
}

/// A running `amount / per` that forgets, so that it follows change.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Ratio {
    amount: f64,
    per: f64,
}

impl Ratio {
    /// Starts from a guess that counts as `weight` of `per`.
    pub fn guess(value: f64, weight: f64) -> Self {
        Ratio { amount: value * weight, per: weight }
    }

    /// Adds a measurement, and keeps only about the last `memory` of `per`.
    pub fn add(&mut self, amount: f64, per: f64, memory: f64) {
        let keep = (memory / (self.per + per)).min(1.0);
        *self = Ratio { amount: (self.amount + amount) * keep, per: (self.per + per) * keep };
    }

    pub fn value(self) -> f64 {
        self.amount / self.per
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Meter {
    last: Option<Sample>,
    points_per_percent: Ratio,
    /// Growth during a run that has not reported its cost yet.
    unbilled: Option<Use>,
    /// Growth during runs, less their cost, that is still too small to tell from rounding.
    unexplained: f64,
    /// Points per dollar of recent runs, oldest first, and the points and dollars towards the next.
    quotes: Vec<f64>,
    next_quote: (f64, f64),
}

impl Default for Meter {
    fn default() -> Self {
        Meter {
            last: None,
            points_per_percent: Ratio::guess(9.0, 3.0),
            unbilled: None,
            unexplained: 0.0,
            quotes: Vec::new(),
            next_quote: (0.0, 0.0),
        }
    }
}

impl Meter {
    /// The points in 1% of the week.
    pub fn points_per_percent(&self) -> f64 {
        self.points_per_percent.value().clamp(1.0, 34.0)
    }

    pub fn unbilled_points(&self) -> f64 {
        self.unbilled.map_or(0.0, |run| run.points)
    }

    /// The person's use can only add to what a run seems to cost, so the true price is among the low ones.
    pub fn points_per_dollar(&self) -> Option<f64> {
        low_quartile(&self.quotes)
    }

    pub fn step(&mut self, sample: &Sample) -> Interval {
        let mut sample = sample.clone();
        let Some(last) = self.last.take() else {
            self.last = Some(sample);
            return Interval::default();
        };
        let (before, now) = (&last.reading, &mut sample.reading);
        if (before.at - CLOSE..before.at).contains(&now.at) {
            // Out of order: its cost is news, but its reading is not.
            now.clone_from(before);
        }
        let (session_growth, new_session) = growth(&before.five_hour, &mut now.five_hour);
        let (week_growth, new_week) = growth(&before.weekly, &mut now.weekly);
        let tasks_finished = sample.runs_finished.saturating_sub(last.runs_finished);
        let mut step = Interval { tasks_finished, new_session, new_week, ..Interval::default() };
        if now.at < before.at {
            // The clock was set back, so there is no telling when anything happened.
            self.last = Some(sample);
            self.unbilled = None;
            return step;
        }

        let opened = |window: &Window, length: i64| window.resets_at.map_or(before.at, |reset| reset - length);
        let to = now.at;
        // What was used before an unseen weekly reset is lost.
        let from = if new_week { opened(&now.weekly, WEEK) } else { before.at }.max(to - WEEK).clamp(before.at, to);
        let locked_out = !new_session && before.five_hour.used >= 100.0 || !new_week && before.weekly.used >= 100.0;
        step.watched = (!locked_out).then_some((from, to));

        let in_session = Use { from: opened(&now.five_hour, SESSION).clamp(from, to), to, points: session_growth };
        let mut earlier = Use { from, to: if session_growth > 0.0 { in_session.from } else { to }, points: 0.0 };
        let saw_all = to - before.at <= CLOSE || !new_session && to - before.at < SESSION;
        if saw_all && !new_week {
            self.points_per_percent.add(session_growth, week_growth, PERCENT_KEPT);
        } else if !saw_all {
            // Five-hour windows may have come and gone. The week counted them, though only to a whole percent.
            let missed = week_growth * self.points_per_percent() - session_growth;
            let rounding = if to - before.at < SESSION { self.points_per_percent() } else { 0.0 };
            earlier.points = if missed > rounding { missed } else { 0.0 };
        }

        let dollars = (sample.queue_dollars - last.queue_dollars).max(0.0);
        if sample.running {
            let run = self.unbilled.get_or_insert(Use { from, to, points: 0.0 });
            run.to = to;
            run.points = run.points + earlier.points + in_session.points;
        } else {
            step.person.extend([earlier, in_session].into_iter().filter(|used| used.points > 0.0));
        }
        if (dollars > 0.0 || !sample.running)
            && let Some(run) = self.unbilled.take()
        {
            self.bill(run, dollars, &mut step);
        }
        self.last = Some(sample);
        step
    }

    /// Gives the queue as much of the growth during a run as its cost explains, and the person the rest.
    fn bill(&mut self, run: Use, dollars: f64, step: &mut Interval) {
        if dollars > 0.0 {
            step.rescale = self.quote(run.points, dollars);
        }
        // With no price yet, or from a run that died without reporting its cost, it is all the queue's.
        let cost = match self.points_per_dollar() {
            Some(price) if dollars > 0.0 => price * dollars,
            _ => run.points,
        };
        self.unexplained = (self.unexplained + run.points - cost * (1.0 + PRICE_ERROR)).max(-ROUNDING / 2.0);
        let person = if self.unexplained > ROUNDING { self.unexplained.min(run.points) } else { 0.0 };
        if person > 0.0 {
            self.unexplained -= person;
            step.person.push(Use { points: person, ..run });
        }
        step.queue = Some(Use { points: run.points - person, ..run });
    }

    /// Learns the price. Returns the factor by which it moved, if that can only be another plan.
    fn quote(&mut self, points: f64, dollars: f64) -> Option<f64> {
        let (points, dollars) = (self.next_quote.0 + points, self.next_quote.1 + dollars);
        self.next_quote = (points, dollars);
        if points < QUOTE_POINTS {
            return None;
        }
        self.next_quote = (0.0, 0.0);
        self.quotes.push(points / dollars);
        if self.quotes.len() > QUOTES_KEPT {
            self.quotes.remove(0);
        }
        let older = self.quotes.len().checked_sub(PLAN_QUOTES).filter(|&older| older >= PLAN_QUOTES)?;
        let (old, new) = self.quotes.split_at(older);
        let old_price = low_quartile(old)?;
        let moved = new.iter().all(|&price| price > old_price * PLAN_STEP)
            || new.iter().all(|&price| price < old_price / PLAN_STEP);
        if !moved {
            return None;
        }
        self.quotes.drain(..older);
        Some(self.points_per_dollar()? / old_price)
    }
}

/// How much a window grew, and whether it is a new one. Undoes a small fall, so that it is not counted twice.
fn growth(before: &Window, now: &mut Window) -> (f64, bool) {
    if !now.continues(before) {
        return (now.used, true);
    }
    if now.used < before.used - CACHE_LAG {
        // Wiped or rescaled in place, as by an early reset or a larger plan.
        return (0.0, true);
    }
    now.used = now.used.max(before.used);
    (now.used - before.used, false)
}

fn low_quartile(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(values.len() / 4).copied()
}
