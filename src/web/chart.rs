//! The week as a chart: the person's use, the queue's use, the reserve and the forecast.

use maud::{Markup, html};

use super::{Cx, parts::heading};
use crate::{
    base::{DAY, Time, timestamp},
    quota::WeekChart,
    say,
};

const WIDTH: f64 = 320.0;
const HEIGHT: f64 = 120.0;
/// Room for the scale, and for a line of labels above and below.
const LEFT: f64 = 34.0;
const LABEL: f64 = 16.0;

pub fn week(cx: &Cx, week: &WeekChart) -> Markup {
    let x = |at: Time| ((at - week.start) as f64 / (week.end - week.start).max(1) as f64).clamp(0.0, 1.0) * WIDTH;
    let point =
        |(at, percent): (Time, f64)| format!("{:.1},{:.1}", x(at), HEIGHT * (1.0 - percent.clamp(0.0, 100.0) / 100.0));
    let line = |points: &[(Time, f64)]| points.iter().copied().map(point).collect::<Vec<_>>().join(" ");
    // A line closed along the bottom edge, or the top.
    let area = |points: Vec<(Time, f64)>, edge: f64| {
        let corners = [points.last(), points.first()].into_iter().flatten().map(|(at, _)| (*at, edge));
        line(&points.iter().copied().chain(corners).collect::<Vec<_>>())
    };
    let past = |height: fn(f64, f64) -> f64| {
        let points = week.points.iter().map(|point| (point.at, height(point.person, point.queue)));
        // Nothing was used at the reset, and nothing is known to have been since the last reading.
        let latest = points.clone().next_back().map(|(_, percent)| (cx.now, percent));
        area([(week.start, 0.0)].into_iter().chain(points).chain(latest).collect(), 0.0)
    };
    let (person, queue) = week.points.last().map_or((0.0, 0.0), |point| (point.person, point.queue));
    let reserve = week.outlook.first().map_or(0.0, |point| point.reserve);
    let forecast = week.outlook.last().map_or(person + queue, |point| point.forecast);
    let legend = [
        ("person", say!("You {person:.0}%", "あなた {person:.0}%")),
        ("queue", say!("Queue {queue:.0}%", "キュー {queue:.0}%")),
        ("reserve", say!("Kept for you {reserve:.0}%", "確保中 {reserve:.0}%")),
        ("forecast", say!("Forecast {forecast:.0}%", "予測 {forecast:.0}%")),
    ];
    let weekday = |at: Time| {
        let day = cx.zone.to_datetime(timestamp(at)).weekday().to_monday_zero_offset() as usize;
        cx.lang.pick(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], ["月", "火", "水", "木", "金", "土", "日"])[day]
    };
    html! {
        section.card #week {
            (heading(cx.t("This week", "今週"), None))
            svg.chart viewBox={ (-LEFT) " " (-LABEL) " " (LEFT + WIDTH) " " (HEIGHT + 2.0 * LABEL) } role="img" aria-label=(cx.t("The week's usage; the figures follow", "週間の使用量。数値は下にあります")) {
                rect.track width=(WIDTH) height=(HEIGHT) rx="4" {}
                polygon.reserve points=(area(week.outlook.iter().map(|point| (point.at, 100.0 - point.reserve)).collect(), 100.0)) {}
                polygon.queue points=(past(|person, queue| person + queue)) {}
                polygon.person points=(past(|person, _| person)) {}
                polyline.forecast points=(line(&week.outlook.iter().map(|point| (point.at, point.forecast)).collect::<Vec<_>>())) {}
                line.half x1="0" x2=(WIDTH) y1=(HEIGHT / 2.0) y2=(HEIGHT / 2.0) {}
                @for percent in [0.0, 50.0, 100.0] { text.scale x="-4" y=(HEIGHT * (1.0 - percent / 100.0) + 3.0) { (percent) "%" } }
                text x=(x(cx.now).round().clamp(12.0, WIDTH - 12.0)) y="-4" { (cx.t("now", "現在")) }
                line.now x1=(x(cx.now).round()) x2=(x(cx.now).round()) y1="0" y2=(HEIGHT) {}
                @for middle in (0..7).map(|day| week.start + day * DAY + DAY / 2) { text x=(x(middle).round()) y=(HEIGHT + 13.0) { (weekday(middle)) } }
            }
            ul.legend { @for (class, text) in legend { li class=(class) { (cx.s(&text)) } } }
        }
    }
}
