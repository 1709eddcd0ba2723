//! A model of the subscription's two windows.

use super::trace::{Trace, WEEK_MINUTES};
use crate::quota::{MINUTE, Reading, SESSION, WEEK, Window};

/// Keeps a sum of floats that should be whole from being rounded down a percent.
const CRUMB: f64 = 1e-9;

pub(super) struct Account {
    start: i64,
    pub now: i64,
    week_points: f64,
    week_used: f64,
    week_resets_at: i64,
    session_used: f64,
    session_resets_at: Option<i64>,
}

impl Account {
    pub fn new(trace: &Trace) -> Self {
        Account {
            start: trace.start,
            now: trace.start,
            week_points: trace.week_points,
            week_used: 0.0,
            week_resets_at: trace.start + WEEK,
            session_used: 0.0,
            session_resets_at: None,
        }
    }

    pub fn advance_to(&mut self, minute: u64) {
        self.now = self.start + minute as i64 * MINUTE;
        if minute.is_multiple_of(WEEK_MINUTES) {
            self.week_used = 0.0;
            self.week_resets_at = self.now + WEEK;
        }
        if self.session_resets_at.is_some_and(|reset| reset <= self.now) {
            self.session_used = 0.0;
            self.session_resets_at = None;
        }
    }

    /// Uses as many of the points as both windows allow, and returns how many that was.
    pub fn spend(&mut self, wanted: f64) -> f64 {
        let points = wanted.min(100.0 - self.session_used).min(self.week_points - self.week_used);
        if points < CRUMB {
            return 0.0;
        }
        self.session_resets_at.get_or_insert(self.now + SESSION);
        self.session_used += points;
        self.week_used += points;
        points
    }

    /// Both windows in whole percent, as Claude reports them.
    pub fn read(&self) -> Reading {
        let window = |percent: f64, resets_at| Window { used: (percent + CRUMB).floor(), resets_at };
        Reading {
            at: self.now,
            five_hour: window(self.session_used, self.session_resets_at),
            weekly: window(100.0 * self.week_used / self.week_points, Some(self.week_resets_at)),
            models: Vec::new(),
        }
    }
}
