//! Instants are stored in UTC and shown in the person's zone.

use jiff::tz::TimeZone;

use super::Text;
use crate::say;

/// An instant, in Unix seconds.
pub type Time = i64;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub fn timestamp(time: Time) -> jiff::Timestamp {
    jiff::Timestamp::from_second(time).unwrap_or_default()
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
