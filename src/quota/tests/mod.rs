//! Shared set-up: a [`Scene`] holds what a gate looks at, and can live through days of use.

mod gate;
mod habits;
mod hours;
mod pacer;
mod probe;
mod simulate;
mod weeks;

use jiff::tz::TimeZone;
use proptest::test_runner::{Config, RngSeed};

use super::{simulate::Trace, *};

/// Monday 4 January 2027, 00:00 UTC.
const MONDAY: i64 = 1_799_020_800;
/// Points in 1% of the week on a scene's plan.
const POINTS_PER_PERCENT: f64 = 10.0;

fn seeded() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

// POSIX rules, so that the tests need no zone database.
fn tokyo() -> TimeZone {
    TimeZone::posix("JST-9").unwrap()
}

fn new_york() -> TimeZone {
    TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap()
}

fn instant(text: &str) -> i64 {
    text.parse::<jiff::Timestamp>().unwrap().as_second()
}

fn window(used: f64, resets_at: i64) -> Window {
    Window { used, resets_at: Some(resets_at) }
}

fn uncapped() -> Limits {
    Limits { five_hour_cap: 100.0, weekly_cap: 100.0, ..Limits::default() }
}

fn unpaced() -> Limits {
    Limits { pacing: false, ..Limits::default() }
}

#[derive(Clone)]
struct Scene {
    now: i64,
    zone: TimeZone,
    limits: Limits,
    habits: Habits,
    /// Exact usage. The habits see it rounded down.
    reading: Reading,
    dollars: f64,
    finished: u64,
}

impl Scene {
    /// No history and nothing used, at the start of a week.
    fn at(now: i64, limits: Limits) -> Scene {
        let weekly = window(0.0, now + WEEK);
        let reading = Reading { at: now, five_hour: Window::default(), weekly, models: Vec::new() };
        Scene { now, zone: TimeZone::UTC, limits, habits: Habits::default(), reading, dollars: 0.0, finished: 0 }
    }

    /// No history. Each window is given as percent used and seconds to its reset.
    fn new(limits: Limits, five_hour: (f64, i64), weekly: (f64, i64)) -> Scene {
        let mut scene = Scene::at(MONDAY, limits);
        scene.reading.five_hour = window(five_hour.0, MONDAY + five_hour.1);
        scene.reading.weekly = window(weekly.0, MONDAY + weekly.1);
        scene
    }

    /// Monday 00:00 after four weeks of 10 points an hour, 09:00 to 17:00 on working days: 40% of each week.
    fn office(zone: TimeZone, limits: Limits) -> Scene {
        let mut scene = Scene::at(MONDAY - utc_offset(MONDAY, &zone), limits);
        scene.zone = zone;
        scene.observe(false);
        scene.work_office_hours(4 * 7 * 24);
        scene
    }

    fn work_office_hours(&mut self, hours: usize) {
        for _ in 0..hours {
            let local = self.now + utc_offset(self.now, &self.zone) - MONDAY;
            let at_work = local % WEEK < 5 * DAY && (9..17).contains(&(local % DAY / HOUR));
            self.spend(if at_work { 10.0 } else { 0.0 }, HOUR);
            self.observe(false);
        }
    }

    /// Uses points now, then lets time pass.
    fn spend(&mut self, points: f64, seconds: i64) {
        let Reading { at, five_hour, weekly, .. } = &mut self.reading;
        if points > 0.0 {
            five_hour.resets_at.get_or_insert(self.now + SESSION);
            five_hour.used += points;
            weekly.used += points / POINTS_PER_PERCENT;
        }
        self.now += seconds;
        *at = self.now;
        if five_hour.has_reset(self.now) {
            *five_hour = Window::default();
        }
        while let Some(reset) = weekly.resets_at.filter(|&reset| reset <= self.now) {
            *weekly = window(0.0, reset + WEEK);
        }
    }

    /// A ten-minute run in which usage grows by `points`. As in real life, its cost comes only at the end.
    fn run_task(&mut self, points: f64, dollars: f64) {
        self.observe(false);
        self.spend(points / 2.0, 5 * MINUTE);
        self.observe(true);
        self.spend(points / 2.0, 5 * MINUTE);
        self.dollars += dollars;
        self.finished += 1;
        self.observe(true);
    }

    fn observe(&mut self, running: bool) {
        let mut reading = self.reading.clone();
        for window in [&mut reading.five_hour, &mut reading.weekly] {
            window.used = (window.used + 1e-9).floor();
        }
        self.habits.observe(&Sample { reading, queue_dollars: self.dollars, runs_finished: self.finished, running });
    }

    /// The points that the habits expect of the person between two times from now.
    fn usual(&self, from: i64, to: i64) -> f64 {
        self.habits.rhythm.forecast(utc_offset(self.now, &self.zone), 0.0).between(self.now + from, self.now + to)
    }

    fn gate(&self) -> Gate<'_> {
        let Scene { now, zone, limits, habits, reading, .. } = self;
        Gate { now: *now, zone, limits, reading: Some(reading), habits }
    }

    fn start(&self) -> Result<(), Wait> {
        self.gate().may_start(None)
    }

    fn why(&self) -> Option<Why> {
        self.start().err().map(|wait| wait.why)
    }
}

#[track_caller]
fn assert_near(got: f64, expected: f64, tolerance: f64) {
    assert!((got - expected).abs() <= tolerance, "{got} is not within {tolerance} of {expected}");
}
