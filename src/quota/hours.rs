//! The hours of the day, in local time, in which tasks may start.

use std::{fmt, str::FromStr};

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{DAY, MINUTE, utc_offset};
use crate::base::Result;

const DAY_MINUTES: usize = 24 * 60;
const NOON: usize = 12 * 60;
const DASHES: [char; 6] = ['-', '–', '—', '−', '~', '〜'];

/// Ranges of local time. The default allows the whole day.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hours {
    /// Sorted, and apart from each other. Empty means all day.
    ranges: Vec<Range>,
}

/// Minutes of the day. It crosses midnight when `end` is not after `start`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Range {
    start: usize,
    end: usize,
}

impl Range {
    fn len(self) -> usize {
        (self.end + DAY_MINUTES - self.start - 1) % DAY_MINUTES + 1
    }

    fn contains(self, minute: usize) -> bool {
        (minute + DAY_MINUTES - self.start) % DAY_MINUTES < self.len()
    }
}

impl Hours {
    pub fn allows(&self, now: i64, zone: &TimeZone) -> bool {
        self.ranges.is_empty() || self.minutes_to_go(now, zone) == 0
    }

    /// The first instant from `now` on that is allowed.
    pub fn next_start(&self, now: i64, zone: &TimeZone) -> i64 {
        let mut at = now;
        // A change of the clocks can skip a range or repeat it, so look again at each one on the way.
        while !self.allows(at, zone) {
            let into_minute = (at + utc_offset(at, zone)).rem_euclid(MINUTE);
            let by_this_clock = at - into_minute + self.minutes_to_go(at, zone) as i64 * MINUTE;
            let change = jiff::Timestamp::from_second(at).ok().and_then(|at| zone.following(at).next());
            at = change.map_or(by_this_clock, |change| by_this_clock.min(change.timestamp().as_second()));
        }
        at
    }

    /// How many seconds between two instants are allowed, by the clock in force at the first.
    pub(super) fn seconds_between(&self, from: i64, to: i64, zone: &TimeZone) -> i64 {
        if self.ranges.is_empty() {
            return to - from;
        }
        let offset = utc_offset(from, zone);
        let allowed_before = |at: i64, range: &Range| {
            let (since, len) = (at + offset - range.start as i64 * MINUTE, range.len() as i64 * MINUTE);
            since.div_euclid(DAY) * len + since.rem_euclid(DAY).min(len)
        };
        self.ranges.iter().map(|range| allowed_before(to, range) - allowed_before(from, range)).sum()
    }

    fn minutes_to_go(&self, at: i64, zone: &TimeZone) -> usize {
        let minute = ((at + utc_offset(at, zone)).rem_euclid(DAY) / MINUTE) as usize;
        let to_go =
            |range: &Range| if range.contains(minute) { 0 } else { (range.start + DAY_MINUTES - minute) % DAY_MINUTES };
        self.ranges.iter().map(to_go).min().unwrap_or(0)
    }

    /// Joins ranges that touch, so that equal hours compare and print alike.
    fn merged(ranges: &[Range]) -> Hours {
        let allowed = |minute: usize| ranges.iter().any(|range| range.contains(minute % DAY_MINUTES));
        let starts = (0..DAY_MINUTES).filter(|&minute| allowed(minute) && !allowed(minute + DAY_MINUTES - 1));
        let ranges = starts.map(|start| {
            let len = (start..).take_while(|&minute| allowed(minute)).count();
            Range { start, end: (start + len - 1) % DAY_MINUTES + 1 }
        });
        Hours { ranges: ranges.collect() }
    }
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text == "終日" || text.eq_ignore_ascii_case("all day") {
            return Ok(Hours::default());
        }
        let ranges = text.split([',', '、']).map(|part| parse_range(part.trim()));
        Ok(Hours::merged(&ranges.collect::<Result<Vec<_>, _>>()?))
    }
}

fn parse_range(text: &str) -> Result<Range, String> {
    let (start, end) = text.split_once(DASHES).ok_or_else(|| format!("{text:?} is not a range such as 22:00-07:00"))?;
    // The 1 of "1-5pm" could be either.
    if half_of_day(start).is_some() != half_of_day(end).is_some() {
        return Err(format!("{text:?} needs am or pm on both times"));
    }
    let time = |part: &str| {
        let part = part.trim();
        parse_time(part).ok_or_else(|| format!("{part:?} in {text:?} is not a time from 00:00 to 24:00"))
    };
    let range = Range { start: time(start)? % DAY_MINUTES, end: time(end)? };
    if range.start == range.end {
        return Err(format!("{text:?} starts when it ends; for no restriction write \"all day\""));
    }
    Ok(range)
}

/// The time before an "am" or "pm", and the minute at which that half of the day begins.
fn half_of_day(text: &str) -> Option<(&str, usize)> {
    [("am", 0), ("pm", NOON)].into_iter().find_map(|(half, from)| Some((text.trim().strip_suffix(half)?.trim(), from)))
}

fn parse_time(text: &str) -> Option<usize> {
    if let Some((time, from)) = half_of_day(text) {
        return parse_clock(time).filter(|time| (60..NOON + 60).contains(time)).map(|time| time % NOON + from);
    }
    match text.split_once('時') {
        Some((hour, "半")) => parse_clock(&format!("{hour}:30")),
        Some((hour, minute)) => parse_clock(&format!("{hour}:{:0>2}", minute.trim_end_matches('分'))),
        None => parse_clock(text),
    }
}

fn parse_clock(text: &str) -> Option<usize> {
    let (hour, minute) = text.split_once(':').unwrap_or((text, "00"));
    let digits = hour.bytes().chain(minute.bytes()).all(|byte| byte.is_ascii_digit());
    if !digits || hour.len() > 2 || minute.len() != 2 {
        return None;
    }
    let (hour, minute): (usize, usize) = (hour.parse().ok()?, minute.parse().ok()?);
    Some(hour * 60 + minute).filter(|&total| minute < 60 && total <= DAY_MINUTES)
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranges.is_empty() {
            return f.write_str("all day");
        }
        for (index, Range { start, end }) in self.ranges.iter().enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            write!(f, "{comma}{:02}:{:02}-{:02}:{:02}", start / 60, start % 60, end / 60, end % 60)?;
        }
        Ok(())
    }
}

impl From<Hours> for String {
    fn from(hours: Hours) -> String {
        hours.to_string()
    }
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
