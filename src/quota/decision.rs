//! The gate's decision: may a task start, and may a running one go on?

use super::{Gate, Limits, Opening, Reading, Wait, Why, Window, gate::longest, pacer::Pacer};
use crate::base::Result;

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

    /// Of the reasons why a task may not start, the one that lasts longest.
    pub fn main_reason(&self, model: Option<&str>) -> Option<Why> {
        let wait = self.may_start(model).err()?;
        let Limits { five_hour_cap, weekly_cap, .. } = *self.limits;
        let waits = [
            self.five_hour_cap(five_hour_cap),
            self.weekly_cap(weekly_cap),
            self.model_cap(model, weekly_cap),
            Some(wait),
        ];
        Some(longest(waits)?.why)
    }

    /// The first moment from `earliest` on at which a task may start, as far as today's reading tells. One wait may
    /// end in another, as when a window resets outside the allowed hours.
    pub fn opening(&self, model: Option<&str>, earliest: i64) -> Opening {
        let mut opening = Opening { at: Some(earliest), ..Opening::default() };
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
                    opening.awaits_hours = why == Why::OutsideHours;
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

    fn pacer(&self) -> Option<Pacer<'_>> {
        if !self.limits.pacing {
            return None;
        }
        self.usable_reading().map(|reading| Pacer::new(self, reading))
    }

    fn is_fresh(&self, reading: &Reading) -> bool {
        self.is_recent(reading) && !reading.five_hour.has_reset(self.now) && !reading.weekly.has_reset(self.now)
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
