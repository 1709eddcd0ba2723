//! What the usage history has taught so far, in a record of bounded size.

use serde::{Deserialize, Serialize};

use super::{
    Sample, WeekSummary, Window,
    forecast::Rhythm,
    meter::{Meter, Ratio, Use},
    minutes,
    week::WeekLog,
};

/// The person's current pace is an average over about this many minutes.
const PACE_MINUTES: f64 = 20.0;
/// Points a minute. A faster jump is a late reading catching up, not a pace.
const FASTEST_PACE: f64 = 2.0;
/// A run that takes longer than this many minutes for a point was asleep or stuck for most of them.
const SLOWEST_POINT: f64 = 20.0;

// How much of the past each average keeps.
const SITTING_POINTS_KEPT: f64 = 1500.0;
const RUN_MINUTES_KEPT: f64 = 1000.0;
const TASKS_KEPT: f64 = 50.0;

/// Feed it every [`Sample`], in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    pub(super) meter: Meter,
    pub(super) rhythm: Rhythm,
    pub(super) week: Option<WeekLog>,
    last_week: Option<WeekSummary>,
    /// Points in the open five-hour window.
    session_person: f64,
    session_queue: f64,
    /// The person's points in a five-hour window, weighted by those points: large sittings are what matters.
    sitting: Ratio,
    task_points: Ratio,
    queue_pace: Ratio,
    /// The person's points a minute, and when that was.
    person_pace: (f64, i64),
}

impl Default for Habits {
    fn default() -> Self {
        Habits {
            meter: Meter::default(),
            rhythm: Rhythm::default(),
            week: None,
            last_week: None,
            session_person: 0.0,
            session_queue: 0.0,
            sitting: Ratio::guess(40.0, 60.0),
            task_points: Ratio::guess(8.0, 3.0),
            queue_pace: Ratio::guess(0.7, 30.0),
            person_pace: (0.0, 0),
        }
    }
}

impl Habits {
    pub fn observe(&mut self, sample: &Sample) {
        let Some(sample) = sample.sanitised() else { return };
        let at = sample.reading.at;
        let step = self.meter.step(&sample);
        if let Some(factor) = step.rescale {
            self.rhythm.rescale(factor);
        }
        if let Some((from, to)) = step.watched {
            self.rhythm.watch(from, to);
        }
        if step.new_session {
            self.sitting.add(self.session_person.powi(2), self.session_person, SITTING_POINTS_KEPT);
            self.session_person = 0.0;
            self.session_queue = 0.0;
        }
        if step.new_week {
            self.last_week = self.week.take().and_then(|week| week.summary(at));
        }
        let queue = step.queue.map_or(0.0, |run| run.points);
        for &used in &step.person {
            self.record_person(used, sample.reading.five_hour.used);
        }
        if let Some(run) = step.queue {
            self.session_queue += queue;
            self.queue_pace.add(queue, run.minutes().min((queue + 1.0) * SLOWEST_POINT), RUN_MINUTES_KEPT);
        }
        self.task_points.add(queue, step.tasks_finished as f64, TASKS_KEPT);

        let week = self.week.get_or_insert_default();
        week.queue_points += queue;
        week.tasks_done = week.tasks_done.saturating_add(step.tasks_finished);
        let queue_points = week.queue_points + self.meter.unbilled_points();
        week.mark(&sample.reading, queue_points / self.meter.points_per_percent());
    }

    /// The last weekly window that was seen to end.
    pub fn last_week(&self) -> Option<WeekSummary> {
        self.last_week
    }

    /// The log of that weekly window, if it is the one being logged.
    pub(super) fn week_of(&self, window: &Window) -> Option<&WeekLog> {
        self.week.as_ref().filter(|week| window.continues(&Window { used: 0.0, resets_at: week.resets_at }))
    }

    fn record_person(&mut self, used: Use, session_used: f64) {
        self.rhythm.record(used);
        self.session_person = (self.session_person + used.points).min(session_used);
        let span = used.minutes().max(1.0);
        let weight = 1.0 - (-span / PACE_MINUTES).exp();
        let pace = self.person_pace(used.to) + (used.points / span).min(FASTEST_PACE) * weight;
        self.person_pace = (pace.min(FASTEST_PACE), used.to);
    }

    /// Points a minute that the person is using now. It fades once they stop.
    pub(super) fn person_pace(&self, now: i64) -> f64 {
        let (pace, at) = self.person_pace;
        pace * (-minutes(now - at).abs() / PACE_MINUTES).exp()
    }

    pub(super) fn sitting_points(&self) -> f64 {
        self.sitting.value()
    }

    /// What a task usually takes. Capped, so that huge tasks still start, and are paused when they must be.
    pub(super) fn task_points(&self) -> f64 {
        self.task_points.value().clamp(1.0, 25.0)
    }

    /// Points a minute that a run uses.
    pub(super) fn queue_pace(&self) -> f64 {
        self.queue_pace.value().clamp(0.05, 10.0)
    }

    pub(super) fn queue_points_in_session(&self) -> f64 {
        self.session_queue + self.meter.unbilled_points()
    }
}
