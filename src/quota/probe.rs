//! When to ask Claude for a new reading. A probe starts a large process and its source throttles, so ask rarely.

use super::{Gate, HOUR, MINUTE, Wait, Why, gate::CLOCK_SLACK};

/// With nothing to decide, readings only feed the habits.
const WHEN_IDLE: i64 = HOUR;
/// A wait with a known end can still be cut short by an early reset or a change of plan.
const WHEN_WAITING: i64 = 30 * MINUTE;
/// Claude Code answers from its cache for about this long.
const AT_MOST_EVERY: i64 = MINUTE;
/// For a source that still reports a window whose reset has passed.
const WHEN_SOURCE_LAGS: i64 = 5 * MINUTE;
const LONGEST_BACKOFF: i64 = HOUR;
/// One reading this close to the weekly reset tells how much expired.
const LAST_LOOK: i64 = 10 * MINUTE;

impl Gate<'_> {
    /// Whether to probe now. `failures` counts the probes in a row that gave no reading.
    pub fn probe_due(&self, task_waiting: bool, last_attempt: Option<i64>, failures: u32) -> bool {
        let backoff = (AT_MOST_EVERY << failures.min(10)).min(LONGEST_BACKOFF);
        let pause = if task_waiting || failures == 0 { backoff } else { WHEN_IDLE };
        if last_attempt.is_some_and(|attempt| self.age(attempt) < pause) {
            return false;
        }
        let Some(reading) = self.usable_reading() else {
            return task_waiting || last_attempt.is_none_or(|attempt| self.age(attempt) >= WHEN_IDLE);
        };
        let age = self.age(reading.at);
        let week_ends_soon = reading.weekly.resets_at.is_some_and(|end| (1..=LAST_LOOK).contains(&(end - self.now)));
        if week_ends_soon && age >= LAST_LOOK {
            return true;
        }
        if !task_waiting {
            // An attempt counts too, as it may have brought back an old reading.
            return age.min(last_attempt.map_or(i64::MAX, |attempt| self.age(attempt))) >= WHEN_IDLE;
        }
        // The waiting task's model is not known here, so no model's window may put the probe off.
        match self.may_start_unless(None) {
            Ok(()) => false,
            Err(Wait { why: Why::UsageStale { .. }, .. }) => {
                let lags = reading.five_hour.has_reset(reading.at) || reading.weekly.has_reset(reading.at);
                !lags || age >= WHEN_SOURCE_LAGS
            }
            Err(Wait { until: Some(until), .. }) if until - self.now > HOUR => age >= WHEN_IDLE,
            Err(_) => age >= WHEN_WAITING,
        }
    }

    /// A time in the future dates from before the clock was set back, and may be of any age.
    fn age(&self, at: i64) -> i64 {
        if at > self.now + CLOCK_SLACK { i64::MAX } else { self.now - at }
    }
}
