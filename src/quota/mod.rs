//! When may the queue spend quota? Pure rules: no I/O, and the time is passed in.
//!
//! [`Gate`] answers the question from the caps, the allowed [`Hours`] and the pacer. The pacer works from
//! [`Habits`], which learns from each [`Sample`] of usage. [`simulate`] replays weeks through both.
//!
//! Times are Unix seconds and usage is in percent. A *point* is 1% of a five-hour window.

mod account;
mod chart;
mod decision;
mod forecast;
mod gate;
mod habits;
mod hours;
mod meter;
mod news;
mod pacer;
mod probe;
mod reading;
pub mod simulate;
#[cfg(test)]
mod tests;
mod week;

pub use account::{Account, PAID_MARGIN};
pub use chart::{ForecastPoint, WeekChart};
pub use gate::{Gate, Limits, Opening, Wait, Why};
pub use habits::Habits;
pub use hours::Hours;
pub use news::{Probe, Seat, UsageNews, paid_model_words};
pub use reading::{ModelWindow, Reading, Sample, Window};
pub use week::{ChartPoint, WeekSummary};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
/// The length of the five-hour window.
const SESSION: i64 = 5 * HOUR;

fn minutes(seconds: i64) -> f64 {
    seconds as f64 / MINUTE as f64
}

/// Seconds that the zone is ahead of UTC at that instant.
fn utc_offset(at: i64, zone: &jiff::tz::TimeZone) -> i64 {
    jiff::Timestamp::from_second(at).map_or(0, |at| zone.to_offset(at).seconds().into())
}
