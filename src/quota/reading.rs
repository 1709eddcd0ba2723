//! What Claude reports about usage, and what offpeak records with it.

use serde::{Deserialize, Serialize};

use super::MINUTE;

/// The usage sources round a reset time differently, so nearby times name the same reset.
const RESET_JITTER: i64 = 30 * MINUTE;
/// From 1970 to beyond the year 5000.
pub(super) const TIMES: std::ops::Range<i64> = 0..100_000_000_000;

/// One usage window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// Percent, 0 to 100.
    pub used: f64,
    /// `None` while the window is not open.
    pub resets_at: Option<i64>,
}

impl Window {
    /// A reset that lies in no real year counts as unknown.
    pub fn new(used: f64, resets_at: Option<i64>) -> Self {
        Self { used, resets_at: resets_at.filter(|reset| TIMES.contains(reset)) }
    }

    pub(super) fn has_reset(&self, now: i64) -> bool {
        self.resets_at.is_some_and(|reset| reset <= now)
    }

    /// Whether this is still the window that `earlier` described. One that was not open yet counts as the same.
    pub(super) fn continues(&self, earlier: &Window) -> bool {
        match (earlier.resets_at, self.resets_at) {
            (Some(before), Some(after)) => before.abs_diff(after) <= RESET_JITTER.unsigned_abs(),
            _ => self.used >= earlier.used && (earlier.resets_at.is_none() || self.used > 0.0),
        }
    }
}

/// A weekly window that counts one model only.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelWindow {
    /// Lower case, such as `opus`.
    pub model: String,
    pub window: Window,
}

impl ModelWindow {
    /// Whether use of `model`, an alias or a full name, counts towards it.
    pub fn counts(&self, model: &str) -> bool {
        model.to_lowercase().contains(&self.model)
    }
}

/// Every window at one instant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub at: i64,
    pub five_hour: Window,
    pub weekly: Window,
    #[serde(default)]
    pub models: Vec<ModelWindow>,
}

/// One entry of the usage history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub reading: Reading,
    /// The cost that offpeak's own runs have reported on this account, in total.
    pub queue_dollars: f64,
    /// Tasks finished, in total.
    pub runs_finished: u64,
    /// Whether an offpeak run was active at some time since the previous sample.
    pub running: bool,
}

impl Sample {
    /// Fit to learn from, or `None`. One bad number would stay in the habits for good.
    pub(super) fn sanitised(&self) -> Option<Sample> {
        let Reading { at, five_hour, weekly, .. } = self.reading;
        let window = |Window { used, resets_at }| {
            let sane = used >= 0.0 && resets_at.is_none_or(|reset| TIMES.contains(&reset));
            sane.then_some(Window { used: f64::min(used, 100.0), resets_at })
        };
        let reading = Reading { at, five_hour: window(five_hour)?, weekly: window(weekly)?, models: Vec::new() };
        (TIMES.contains(&at) && self.queue_dollars.is_finite()).then_some(Sample { reading, ..*self })
    }
}
