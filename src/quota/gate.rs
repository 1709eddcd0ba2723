//! What the gate decides on, and what it can answer. `decision` has the rules.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Habits, Hours, MINUTE, Reading, Window};

/// No task starts on a reading older than this.
const FRESH_FOR: i64 = 10 * MINUTE;
/// A reading dated further ahead than this was taken before the clock was set back, so its age is unknown.
pub(super) const CLOCK_SLACK: i64 = MINUTE;

/// The person's settings. Caps are in percent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub five_hour_cap: f64,
    pub weekly_cap: f64,
    pub pause_at: f64,

    pub pacing: bool,
    pub hours: Hours,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { five_hour_cap: 50.0, weekly_cap: 80.0, pause_at: 90.0, pacing: true, hours: Hours::default() }
    }
}

/// Why the queue waits and, if known, until when. The pacer's times are estimates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub why: Why,
    pub until: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Why {
    OutsideHours,
    UsageUnknown,
    UsageStale { read_at: i64 },
    FiveHourCap { used: f64, cap: f64 },
    WeeklyCap { used: f64, cap: f64 },
    ModelCap { model: String, used: f64, cap: f64 },
    // The pacer keeps this much of the week, or of the five-hour window, for the person.
    WeekReserve { percent: f64 },
    SessionReserve { percent: f64 },
    // Less is left than a usual task takes.
    WontFit,
}

/// When every condition of the gate is met at once.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Opening {
    /// Absent if some condition has no known end.
    pub at: Option<i64>,
    /// It rests on the pacer's forecast.
    pub is_estimate: bool,
    /// The last thing to wait for is the start of the allowed hours.
    pub awaits_hours: bool,
}

impl Why {
    pub fn is_pacing(&self) -> bool {
        matches!(self, Self::WeekReserve { .. } | Self::SessionReserve { .. } | Self::WontFit)
    }

    /// Whether a new reading is all that it takes.
    pub fn wants_reading(&self) -> bool {
        matches!(self, Self::UsageUnknown | Self::UsageStale { .. })
    }
}

/// Everything that a decision depends on.
#[derive(Debug, Clone, Copy)]
pub struct Gate<'a> {
    pub now: i64,
    pub zone: &'a TimeZone,
    pub limits: &'a Limits,
    pub reading: Option<&'a Reading>,
    pub habits: &'a Habits,
}

impl Gate<'_> {
    pub(super) fn usable_reading(&self) -> Option<&Reading> {
        self.reading.filter(|reading| reading.five_hour.used >= 0.0 && reading.weekly.used >= 0.0)
    }

    pub(super) fn is_recent(&self, reading: &Reading) -> bool {
        (-CLOCK_SLACK..=FRESH_FOR).contains(&(self.now - reading.at))
    }

    /// Whether the window is known to be at least as full now as it was when it was read.
    pub(super) fn still_holds(&self, window: &Window) -> bool {
        match window.resets_at {
            Some(reset) => reset > self.now,
            None => self.reading.is_some_and(|reading| self.is_recent(reading)),
        }
    }
}

/// Of several reasons to wait, the one that lasts longest is the one worth telling.
pub(super) fn longest(waits: impl IntoIterator<Item = Option<Wait>>) -> Option<Wait> {
    waits.into_iter().flatten().max_by_key(|wait| wait.until.unwrap_or(i64::MAX))
}
