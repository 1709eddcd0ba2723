//! The decision: may a task start, and may a running one go on?

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Habits, Hours, MINUTE, Reading, Window, pacer::Pacer};
use crate::base::Result;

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
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Opening {
    /// Absent if some condition has no known end.
    pub at: Option<i64>,
    /// It rests on the pacer's forecast.
    pub is_estimate: bool,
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
    /// May a task start, or a paused one continue? With no `model`, no model's own window counts.
    pub fn may_start(&self, model: Option<&str>) -> Result<(), Wait> {
        self.may_start_unless(self.model_cap(model, self.limits.weekly_cap))
    }

    /// May a running task go on? Only what is known stops it: not a stale reading, nor the end of the hours.
    pub fn may_continue(&self, model: Option<&str>) -> Result<(), Wait> {
        let Limits { five_hour_cap, weekly_cap, pause_at, .. } = *self.limits;
        let (five_hour, weekly) = (five_hour_cap.max(pause_at), weekly_cap.max(pause_at));
        let caps = [self.five_hour_cap(five_hour), self.weekly_cap(weekly), self.model_cap(model, weekly)];
        let wait = longest(caps).or_else(|| self.pacer()?.pause());
        wait.map_or(Ok(()), Err)
    }

    /// Of the reasons why a task may not start, the one to tell a person: a cap says more than the hours do.
    pub fn main_reason(&self, model: Option<&str>) -> Option<Why> {
        let wait = self.may_start(model).err()?;
        let Limits { five_hour_cap, weekly_cap, .. } = *self.limits;
        let cap = longest([
            self.five_hour_cap(five_hour_cap),
            self.weekly_cap(weekly_cap),
            self.model_cap(model, weekly_cap),
        ]);
        Some(cap.unwrap_or(wait).why)
    }

    /// The first moment from `earliest` on at which a task may start, as far as today's reading tells. One wait may
    /// end in another, as when a window resets outside the allowed hours.
    pub fn opening(&self, model: Option<&str>, earliest: i64) -> Opening {
        let mut opening = Opening { at: Some(earliest), is_estimate: false };
        if self.limits.five_hour_cap <= 0.0 || self.limits.weekly_cap <= 0.0 {
            opening.at = None;
        }
        // A forecast can keep receding, so only this many waits are followed.
        for _ in 0..16 {
            let Some(now) = opening.at else { break };
            match (Gate { now, ..*self }).may_start(model) {
                Err(Wait { why, until }) if !why.wants_reading() && until.is_none_or(|until| until > now) => {
                    opening.at = until;
                    opening.is_estimate |= why.is_pacing();
                }
                _ => break,
            }
        }
        opening
    }

    pub(super) fn may_start_unless(&self, model_cap: Option<Wait>) -> Result<(), Wait> {
        let Limits { five_hour_cap, weekly_cap, ref hours, .. } = *self.limits;
        if !hours.allows(self.now, self.zone) {
            return Err(Wait { why: Why::OutsideHours, until: Some(hours.next_start(self.now, self.zone)) });
        }
        let Some(reading) = self.usable_reading() else { return Err(Wait { why: Why::UsageUnknown, until: None }) };
        // Usage only grows until a reset, so a reading too old to open the gate can still keep it shut.
        let caps = [self.five_hour_cap(five_hour_cap), self.weekly_cap(weekly_cap), model_cap];
        if let Some(wait) = longest(caps).or_else(|| self.pacer()?.hold()) {
            return Err(wait);
        }
        if !self.is_fresh(reading) {
            return Err(Wait { why: Why::UsageStale { read_at: reading.at }, until: None });
        }
        Ok(())
    }

    pub(super) fn usable_reading(&self) -> Option<&Reading> {
        self.reading.filter(|reading| reading.five_hour.used >= 0.0 && reading.weekly.used >= 0.0)
    }

    fn pacer(&self) -> Option<Pacer<'_>> {
        if !self.limits.pacing {
            return None;
        }
        self.usable_reading().map(|reading| Pacer::new(self, reading))
    }

    fn is_recent(&self, reading: &Reading) -> bool {
        (-CLOCK_SLACK..=FRESH_FOR).contains(&(self.now - reading.at))
    }

    fn is_fresh(&self, reading: &Reading) -> bool {
        self.is_recent(reading) && !reading.five_hour.has_reset(self.now) && !reading.weekly.has_reset(self.now)
    }

    /// Whether the window is known to be at least as full now as it was when it was read.
    pub(super) fn still_holds(&self, window: &Window) -> bool {
        match window.resets_at {
            Some(reset) => reset > self.now,
            None => self.reading.is_some_and(|reading| self.is_recent(reading)),
        }
    }

    fn capped(&self, window: &Window, cap: f64, why: impl FnOnce(f64) -> Why) -> Option<Wait> {
        (window.used >= cap && self.still_holds(window)).then(|| Wait {
            why: why(window.used),
            // No reset gets below a cap of zero.
            until: if cap > 0.0 { window.resets_at } else { None },
        })
    }

    fn five_hour_cap(&self, cap: f64) -> Option<Wait> {
        self.capped(&self.reading?.five_hour, cap, |used| Why::FiveHourCap { used, cap })
    }

    fn weekly_cap(&self, cap: f64) -> Option<Wait> {
        self.capped(&self.reading?.weekly, cap, |used| Why::WeeklyCap { used, cap })
    }

    fn model_cap(&self, model: Option<&str>, cap: f64) -> Option<Wait> {
        let model = model?;
        let applying = self.reading?.models.iter().filter(|scoped| scoped.counts(model));
        longest(applying.map(|scoped| {
            self.capped(&scoped.window, cap, |used| Why::ModelCap { model: scoped.model.clone(), used, cap })
        }))
    }
}

/// Of several reasons to wait, the one that lasts longest is the one worth telling.
pub(super) fn longest(waits: impl IntoIterator<Item = Option<Wait>>) -> Option<Wait> {
    waits.into_iter().flatten().max_by_key(|wait| wait.until.unwrap_or(i64::MAX))
}
