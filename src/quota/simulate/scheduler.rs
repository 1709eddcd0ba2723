//! Stands in for the daemon: it probes, records samples and asks the gate.

use jiff::tz::TimeZone;

use super::Sight;
use crate::quota::{DAY, Gate, HOUR, Habits, Limits, Reading, Sample, utc_offset};

/// The local hours in which a machine with [`Sight::ProbesAndSleep`] sleeps.
const NIGHT: std::ops::Range<i64> = 0..8;

/// It is never shown the trace, so it cannot know more than the daemon would.
pub(super) struct Scheduler<'a> {
    limits: &'a Limits,
    zone: &'a TimeZone,
    sight: Sight,
    habits: Habits,
    pub history: Vec<Sample>,
    reading: Option<Reading>,
    last_probe: Option<i64>,
    pub probes: u64,
    pub pauses: u64,
    pub running: bool,
    ran_since_sample: bool,
    dollars: f64,
    dollars_reported: f64,
    pub finished: u64,
}

impl<'a> Scheduler<'a> {
    pub fn new(limits: &'a Limits, zone: &'a TimeZone, sight: Sight) -> Self {
        Scheduler {
            limits,
            zone,
            sight,
            habits: Habits::default(),
            history: Vec::new(),
            reading: None,
            last_probe: None,
            probes: 0,
            pauses: 0,
            running: false,
            ran_since_sample: false,
            dollars: 0.0,
            dollars_reported: 0.0,
            finished: 0,
        }
    }

    /// Whether the queue runs in this minute. `actual` is what a look at the usage would show.
    pub fn decide(&mut self, actual: Reading, has_task: bool) -> bool {
        let now = actual.at;
        let night = self.sight == Sight::ProbesAndSleep
            && NIGHT.contains(&((now + utc_offset(now, self.zone)).rem_euclid(DAY) / HOUR));
        // A run keeps the machine awake until it ends.
        if night && !self.ran_since_sample {
            return false;
        }
        if self.sight == Sight::EveryMinute || self.ran_since_sample {
            self.record(&actual);
        } else if self.gate(now).probe_due(has_task, self.last_probe, 0) {
            self.last_probe = Some(now);
            self.probes += 1;
            self.record(&actual);
        }

        let was_running = self.running;
        self.running = if was_running {
            self.gate(now).may_continue(None).is_ok()
        } else {
            has_task && !night && self.gate(now).may_start(None).is_ok()
        };
        self.pauses += u64::from(was_running && !self.running);
        if self.running != was_running && self.sight != Sight::EveryMinute {
            self.record(&actual);
        }
        self.running
    }

    pub fn worked(&mut self, dollars: f64, finished: bool) {
        self.dollars += dollars;
        self.ran_since_sample = true;
        if finished {
            self.finished += 1;
            self.running = false;
        }
    }

    fn record(&mut self, reading: &Reading) {
        if self.sight == Sight::EveryMinute || !self.running {
            self.dollars_reported = self.dollars;
        }
        let sample = Sample {
            reading: reading.clone(),
            queue_dollars: self.dollars_reported,
            runs_finished: self.finished,
            running: std::mem::take(&mut self.ran_since_sample),
        };
        self.habits.observe(&sample);
        if self.sight != Sight::EveryMinute {
            self.history.push(sample);
        }
        self.reading = Some(reading.clone());
    }

    fn gate(&self, now: i64) -> Gate<'_> {
        Gate { now, zone: self.zone, limits: self.limits, reading: self.reading.as_ref(), habits: &self.habits }
    }
}
