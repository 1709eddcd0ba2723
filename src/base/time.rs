//! Instants are stored in UTC and shown in the person's zone.

use std::{
    ffi::OsString,
    sync::LazyLock,
    time::{Duration, Instant},
};

use jiff::tz::TimeZone;

use super::Text;
use crate::say;

/// An instant, in Unix seconds.
pub type Time = i64;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub fn now() -> Time {
    jiff::Timestamp::now().as_second() + test_offset()
}

/// Tests move the clock by writing a number of seconds to the file that `OFFPEAK_TEST_CLOCK` names.
pub fn test_offset() -> i64 {
    static FILE: LazyLock<Option<OsString>> = LazyLock::new(|| std::env::var_os("OFFPEAK_TEST_CLOCK"));
    let Some(file) = FILE.as_ref() else { return 0 };
    std::fs::read_to_string(file).unwrap_or_default().trim().parse().unwrap_or_default()
}

/// Measures running time, which leaves out sleep. It follows the test clock too.
#[derive(Debug, Clone, Copy)]
pub struct Stopwatch {
    started: Instant,
    offset: i64,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { started: Instant::now(), offset: test_offset() }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed() + Duration::from_secs((test_offset() - self.offset).max(0).unsigned_abs())
    }
}

pub fn timestamp(time: Time) -> jiff::Timestamp {
    jiff::Timestamp::from_second(time).unwrap_or_default()
}

pub fn rfc3339(time: Time) -> String {
    timestamp(time).to_string()
}

/// The local time, with as much of the date as it takes to be clear from `now`.
pub fn clock(at: Time, now: Time, zone: &TimeZone) -> Text {
    let [local, today] = [at, now].map(|time| zone.to_datetime(timestamp(time)));
    let time = local.strftime("%H:%M");
    if local.date() == today.date() {
        Text::verbatim(time)
    } else if (0..6 * DAY).contains(&(at - now)) {
        let ja = ["月", "火", "水", "木", "金", "土", "日"][local.weekday().to_monday_zero_offset() as usize];
        let en = local.strftime("%a");
        say!("{en} {time}", "{ja}曜 {time}")
    } else {
        let (en, ja) = (local.strftime("%b %-d"), local.strftime("%-m月%-d日"));
        say!("{en} {time}", "{ja} {time}")
    }
}

pub fn duration(seconds: i64) -> Text {
    let seconds = seconds.max(0);
    let (days, hours, minutes) = (seconds / DAY, seconds % DAY / HOUR, seconds % HOUR / MINUTE);
    match seconds {
        ..MINUTE => say!("{seconds} s", "{seconds} 秒"),
        MINUTE..HOUR => say!("{minutes} min", "{minutes} 分"),
        HOUR..DAY => say!("{hours} h {minutes} min", "{hours} 時間 {minutes} 分"),
        DAY.. => say!("{days} d {hours} h", "{days} 日 {hours} 時間"),
    }
}
