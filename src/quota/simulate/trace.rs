//! Weeks of demand to replay: from a file, or rebuilt from the usage history.

use serde::{Deserialize, Serialize};

use crate::{
    base::Result,
    quota::{
        DAY, MINUTE, Sample, WEEK,
        meter::{Meter, Use},
        reading::TIMES,
    },
};

pub(super) const WEEK_MINUTES: u64 = (WEEK / MINUTE) as u64;
const MOST_WEEKS: u64 = 260;
const MOST_ROWS: usize = 500_000;
const LARGEST_AMOUNT: f64 = 1e6;

/// One person's own use of Claude, and their tasks. Minutes count from `start`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// A weekly reset, in Unix seconds.
    pub start: i64,
    pub weeks: u64,
    /// The first weeks, which are left out of the figures.
    pub warm_up_weeks: u64,
    /// The size of the weekly window.
    pub week_points: f64,
    /// Minute, minutes, and points a minute that the person wants. Overlaps add up.
    pub person: Vec<(u64, u64, f64)>,
    /// Minute of arrival, points and minutes. They run in this order.
    pub tasks: Vec<(u64, f64, u64)>,
    pub dollars_per_point: f64,
}

impl Trace {
    /// Names the first thing that makes the trace unfit to replay.
    pub fn validate(&self) -> Result<(), String> {
        let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
        let positive = |amount: f64| amount > 0.0 && amount <= LARGEST_AMOUNT;
        let length = |minutes: u64| (1..=MOST_WEEKS * WEEK_MINUTES).contains(&minutes);
        require(TIMES.contains(&self.start), "start must be a time in Unix seconds")?;
        require((1..=MOST_WEEKS).contains(&self.weeks), &format!("weeks must be from 1 to {MOST_WEEKS}"))?;
        require(self.warm_up_weeks < self.weeks, "warm_up_weeks must be less than weeks")?;
        require(positive(self.week_points), "week_points must be above 0 and at most a million")?;
        require(positive(self.dollars_per_point), "dollars_per_point must be above 0 and at most a million")?;
        let rows = self.person.len().max(self.tasks.len());
        require(rows <= MOST_ROWS, &format!("person and tasks may each have at most {MOST_ROWS} rows"))?;
        let sitting = |&(_, minutes, rate): &(u64, u64, f64)| length(minutes) && (rate == 0.0 || positive(rate));
        if let Some(row) = self.person.iter().position(|row| !sitting(row)) {
            return Err(format!("person[{row}] needs 1 minute to {MOST_WEEKS} weeks, and a rate from 0 to a million"));
        }
        if let Some(row) = self.tasks.iter().position(|&(_, points, minutes)| !positive(points) || !length(minutes)) {
            return Err(format!(
                "tasks[{row}] needs points above 0, up to a million, and 1 minute to {MOST_WEEKS} weeks"
            ));
        }
        Ok(())
    }

    /// The finished weeks of a history, or `None` if it does not cover one.
    ///
    /// The history holds only what happened: a task arrives when it began to run, and blocked demand is missing.
    pub fn from_history(history: &[Sample]) -> Option<Trace> {
        let last = history.iter().rev().find_map(Sample::sanitised)?.reading.at;
        let samples = history.iter().filter_map(Sample::sanitised);
        let samples: Vec<_> =
            samples.filter(|sample| sample.reading.at > last - (MOST_WEEKS as i64 - 1) * WEEK).collect();
        let first = samples.first()?.reading.at;
        let reset = samples.iter().rev().find_map(|sample| sample.reading.weekly.resets_at)?;
        let start = first - (first - reset).rem_euclid(WEEK);
        let weeks = u64::try_from((last - start) / WEEK).ok()?;
        // A first week that was seen only in part is good for learning, but not for figures.
        let warm_up_weeks = u64::from(first - start > DAY || weeks > 2);

        let minute = |at: i64| ((at - start).max(0) / MINUTE) as u64;
        let length = |used: &Use| minute(used.to).saturating_sub(minute(used.from)).max(1);
        let (mut meter, mut person, mut tasks) = (Meter::default(), Vec::new(), Vec::new());
        let mut open_task = None;
        for sample in &samples {
            let step = meter.step(sample);
            person.extend(
                step.person.iter().map(|used| (minute(used.from), length(used), used.points / length(used) as f64)),
            );
            if let Some(run) = step.queue {
                let (_, points, minutes) = open_task.get_or_insert((minute(run.from), 0.0, 0));
                *points += run.points;
                *minutes += length(&run);
            }
            if step.tasks_finished > 0 {
                tasks.extend(open_task.take());
            }
        }
        tasks.extend(open_task);
        tasks.retain(|&(_, points, _)| points > 0.0);

        let trace = Trace {
            name: "history".to_owned(),
            start,
            weeks,
            warm_up_weeks,
            week_points: 100.0 * meter.points_per_percent(),
            person,
            tasks,
            dollars_per_point: meter.points_per_dollar().map_or(1.0, f64::recip),
        };
        trace.validate().is_ok().then_some(trace)
    }

    /// The points that the person wants in each minute.
    pub(super) fn demand(&self) -> Vec<f64> {
        let end = self.weeks * WEEK_MINUTES;
        let mut changes = vec![0.0; end as usize + 1];
        for &(minute, minutes, rate) in &self.person {
            changes[minute.min(end) as usize] += rate;
            changes[minute.saturating_add(minutes).min(end) as usize] -= rate;
        }
        let mut rate = 0.0;
        let rates = changes[..end as usize].iter().map(|change| {
            rate += change;
            // Sums of floats leave crumbs, and a crumb would open a five-hour window.
            if rate > 1e-7 { rate } else { 0.0 }
        });
        rates.collect()
    }
}
