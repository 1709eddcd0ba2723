//! The week as the page shows it.

use serde::{Deserialize, Serialize};

use super::{ChartPoint, Gate, HOUR, Limits, Reading, WEEK, pacer::Pacer};

/// Less than this percent of a week is not worth advice.
const WORTH_MENTIONING: f64 = 5.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WeekChart {
    pub start: i64,
    pub end: i64,
    /// The week so far, at most one point an hour.
    pub points: Vec<ChartPoint>,
    /// From now to the reset, hourly.
    pub outlook: Vec<ForecastPoint>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ForecastPoint {
    pub at: i64,
    /// Percent of the week that is kept for the person then. Zero with pacing off.
    pub reserve: f64,
    /// Percent used by then, if the person keeps to their habits and the queue adds nothing.
    pub forecast: f64,
}

impl Gate<'_> {
    /// `None` without a reading of the current week.
    pub fn week(&self) -> Option<WeekChart> {
        let (reading, end) = self.open_week()?;
        let (start, used) = (end - WEEK, reading.weekly.used.min(100.0));
        let mut points = self.habits.week_of(&reading.weekly).map(|week| week.points()).unwrap_or_default();
        points.retain(|point| (start..=self.now).contains(&point.at));
        if points.is_empty() {
            points.push(ChartPoint { at: reading.at.clamp(start, end), person: used, queue: 0.0 });
        }
        let pacer = Pacer::new(self, reading);
        let outlook = (self.now.max(start)..end).step_by(HOUR as usize).chain([end]).map(|at| {
            let forecast = (used + pacer.week_expected(at)).min(100.0);
            let reserve = if self.limits.pacing { pacer.week_reserve(at).min(100.0 - forecast) } else { 0.0 };
            ForecastPoint { at, reserve, forecast }
        });
        Some(WeekChart { start, end, points, outlook: outlook.collect() })
    }

    /// Whether higher caps would save quota that is now set to expire, given enough tasks.
    pub fn caps_waste_quota(&self) -> bool {
        let Some((reading, end)) = self.open_week() else { return false };
        let under = |limits: &Limits| {
            let gate = Gate { limits, ..*self };
            let pacer = Pacer::new(&gate, reading);
            let spare = 100.0 - reading.weekly.used - pacer.week_expected(end);
            spare.min(limits.weekly_cap - reading.weekly.used).min(pacer.week_capacity()).max(0.0)
        };
        let uncapped = Limits { five_hour_cap: 100.0, weekly_cap: 100.0, ..self.limits.clone() };
        under(&uncapped) - under(self.limits) >= WORTH_MENTIONING
    }

    fn open_week(&self) -> Option<(&Reading, i64)> {
        let reading = self.usable_reading()?;
        Some((reading, reading.weekly.resets_at.filter(|&end| end > self.now)?))
    }
}
