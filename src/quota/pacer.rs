//! How much of each window to keep for the person.
//!
//! In both windows the reserve is what the person is expected to use before the reset, plus a margin for a busy
//! stretch. Waiting costs nothing while the queue could still use the quota later, so the margins start wide and melt
//! as that chance runs out. `examples/pacing.rs` measures what a change to these constants does.

use super::{
    Gate, HOUR, MINUTE, Reading, SESSION, WEEK, Wait, Why, Window, forecast::Forecast, gate::longest, minutes,
    utc_offset,
};

/// The percent of a week that a person is taken to use until their habits are known.
const GUESSED_WEEK: f64 = 30.0;
/// How much whole weeks differ from the usual, as a share of it.
const WEEKS_VARY: f64 = 0.25;
/// A person at work is expected to go on for this many minutes.
const GOES_ON_FOR: f64 = 60.0;

// Margins, in standard deviations of the person's use before the reset.
const NARROW: f64 = 0.3;
const MODERATE: f64 = 1.3;
const WIDE: f64 = 5.5;

/// The week's margin melts to this part of what the queue could still use before the reset.
const CATCH_UP: f64 = 0.45;
/// The queue is behind once the week's spare quota is more than this part of what it could still use.
const BEHIND: f64 = 0.65;

// A little work should not wait for the end of a window, so the queue's first share needs only the narrow margin.
/// Percent of the week: at its start, and added evenly over its course.
const WEEK_SHARE_AT_ONCE: f64 = 10.0;
const WEEK_SHARE_OVER_TIME: f64 = 20.0;
/// Points of a five-hour window.
const SESSION_SHARE: f64 = 30.0;
/// A queue that used more than this percent of last week has a backlog, which is in no hurry.
const BACKLOG_ABOVE: f64 = 35.0;
/// A week in which less than this percent expired was tight.
const TIGHT_BELOW: f64 = 12.0;
/// The part of the week's share that is given after either.
const SHRUNK_SHARE: f64 = 0.3;

/// A pause costs quota too, so a running task may eat into a reserve until this part of it is left.
const PAUSE_BELOW: f64 = 0.8;
/// For the same reason it may run this many usual tasks' worth past the point where a wider margin would apply.
const GRACE_TASKS: f64 = 2.0;
/// Readings are rounded down, by this many percent on average.
const ROUNDED_OFF: f64 = 0.5;

#[derive(Clone, Copy)]
enum Span {
    Session,
    Week,
}

/// The reserves as they stand at one instant. Amounts are in points unless they say otherwise.
pub(super) struct Pacer<'a> {
    gate: &'a Gate<'a>,
    reading: &'a Reading,
    forecast: Forecast,
    points_per_percent: f64,
    /// Points that the queue has used this week.
    queue_in_week: f64,
    /// Points of the queue's use to overlook when choosing a margin.
    grace: f64,
}

impl<'a> Pacer<'a> {
    pub fn new(gate: &'a Gate<'a>, reading: &'a Reading) -> Self {
        let habits = gate.habits;
        let points_per_percent = habits.meter.points_per_percent();
        let forecast = habits.rhythm.forecast(utc_offset(gate.now, gate.zone), GUESSED_WEEK * points_per_percent);
        let week = habits.week_of(&reading.weekly);
        let queue_in_week = week.map_or(0.0, |week| week.queue_points + habits.meter.unbilled_points());
        Pacer { gate, reading, forecast, points_per_percent, queue_in_week, grace: 0.0 }
    }

    /// Why a task should not start now, if it should not.
    pub fn hold(&self) -> Option<Wait> {
        // However old the reading, a window has no more room than it showed, until its reset.
        let now = self.gate.now;
        self.wait_for(|span| !self.window(span).has_reset(now) && !self.has_room(span, now))
    }

    /// Why a running task should pause now, if it should.
    pub fn pause(mut self) -> Option<Wait> {
        self.grace = GRACE_TASKS * self.gate.habits.task_points();
        let crowded = |span| self.left(span) < PAUSE_BELOW * self.reserve(span, self.gate.now);
        let short = [Span::Session, Span::Week].map(|span| self.gate.still_holds(self.window(span)) && crowded(span));
        // A paused task continues on the terms of a new one, so those say how long it will wait.
        self.grace = 0.0;
        self.wait_for(|span| short[span as usize])
    }

    /// Percent of the week that is kept for the person at a time to come.
    pub fn week_reserve(&self, at: i64) -> f64 {
        self.reserve(Span::Week, at) / self.points_per_percent
    }

    /// Percent of the week that the person is expected to use from now until then.
    pub fn week_expected(&self, until: i64) -> f64 {
        self.expected(self.gate.now, until) / self.points_per_percent
    }

    /// Percent of the week that the queue could use before the reset, were the five-hour cap all that held it.
    pub fn week_capacity(&self) -> f64 {
        self.capacity(self.gate.now) / self.points_per_percent
    }

    fn wait_for(&self, is_short: impl Fn(Span) -> bool) -> Option<Wait> {
        longest([Span::Session, Span::Week].map(|span| is_short(span).then(|| self.explain(span))))
    }

    fn explain(&self, span: Span) -> Wait {
        let (now, left) = (self.gate.now, self.left(span));
        let kept = self.reserve(span, now).min(left);
        let why = match span {
            _ if left < self.task(span, now) => Why::WontFit,
            Span::Session => Why::SessionReserve { percent: kept.ceil() },
            Span::Week => Why::WeekReserve { percent: (kept / self.points_per_percent).ceil() },
        };
        Wait { why, until: Some(self.room_at(span)) }
    }

    /// When the margin will have melted enough, if the person uses what is expected.
    fn room_at(&self, span: Span) -> i64 {
        let (mut early, mut late) = (self.gate.now, self.reset(span, self.gate.now));
        if self.window(span).resets_at.is_none() {
            // The reset of an unopened window moves with its start, so room comes and goes with the hour of the day.
            let mut starts = (early - early.rem_euclid(HOUR) + HOUR..early + WEEK).step_by(HOUR as usize);
            late = starts.find(|&at| self.has_room(span, at)).unwrap_or(early + WEEK);
            early = early.max(late - HOUR);
        }
        while late - early > MINUTE {
            let middle = early + (late - early) / 2;
            if self.has_room(span, middle) { late = middle } else { early = middle }
        }
        self.gate.limits.hours.next_start(late, self.gate.zone)
    }

    fn has_room(&self, span: Span, at: i64) -> bool {
        let meanwhile = if self.window(span).resets_at.is_some() { self.expected(self.gate.now, at) } else { 0.0 };
        self.left(span) - meanwhile >= self.reserve(span, at) + self.task(span, at)
    }

    fn reserve(&self, span: Span, at: i64) -> f64 {
        let expected = self.expected(at, self.reset(span, at));
        // Use comes in sittings, which even out over a long stretch. How busy the whole week is does not.
        let deviation =
            (expected * self.gate.habits.sitting_points() + (WEEKS_VARY * expected).powi(2)).max(0.0).sqrt();
        let with = |margin: f64| expected + margin * deviation;
        match span {
            Span::Session if self.within_session_share(at) => with(NARROW),
            Span::Session if self.is_behind(at) => with(MODERATE),
            // With time to spare, use only the windows that the person is very unlikely to want.
            Span::Session => with(WIDE),
            Span::Week if self.within_week_share(at) => with(NARROW),
            Span::Week => {
                let melting = (expected + CATCH_UP * self.capacity(at)).max(with(NARROW)).min(with(WIDE));
                // Under a weekly cap the queue cannot catch up: the person's use fills the room below the cap too.
                // So once the part above the cap is a fair reserve, ask for no more.
                let above_cap = (100.0 - self.gate.limits.weekly_cap) * self.points_per_percent;
                if with(MODERATE) <= above_cap { melting.min(with(MODERATE)) } else { melting }
            }
        }
    }

    fn within_week_share(&self, at: i64) -> bool {
        let gone = 1.0 - (self.reset(Span::Week, at) - at) as f64 / WEEK as f64;
        let last_week = self.gate.habits.last_week();
        let shrunk = last_week.is_some_and(|week| week.queue_pct > BACKLOG_ABOVE || week.expired_pct < TIGHT_BELOW);
        let share = (WEEK_SHARE_AT_ONCE + WEEK_SHARE_OVER_TIME * gone) * if shrunk { SHRUNK_SHARE } else { 1.0 };
        self.queue_in_week - self.grace < share * self.points_per_percent
    }

    fn within_session_share(&self, at: i64) -> bool {
        self.gate.habits.queue_points_in_session() - self.grace < SESSION_SHARE && self.within_week_share(at)
    }

    fn is_behind(&self, at: i64) -> bool {
        let spare = self.left(Span::Week) - self.expected(self.gate.now, self.reset(Span::Week, at));
        spare + self.grace > BEHIND * self.capacity(at)
    }

    /// The person's usual use between two times to come, and more if they are at work now.
    fn expected(&self, from: i64, to: i64) -> f64 {
        let now = self.gate.now;
        let still_to_come = |at: i64| GOES_ON_FOR * (-minutes(at - now) / GOES_ON_FOR).exp();
        let at_work = self.gate.habits.person_pace(now) * (still_to_come(from) - still_to_come(to));
        self.forecast.between(from, to) + at_work.max(0.0)
    }

    /// What the queue could use between `at` and the weekly reset, within the hours and the five-hour cap.
    fn capacity(&self, at: i64) -> f64 {
        let Gate { limits, habits, zone, .. } = *self.gate;
        let reset = self.reset(Span::Week, at);
        let flat_out = habits.queue_pace() * minutes(limits.hours.seconds_between(at, reset, zone));
        let sessions = (reset - at) as f64 / SESSION as f64;
        flat_out.min(sessions * limits.five_hour_cap - self.expected(at, reset)).max(0.0)
    }

    /// What a usual task would take of this window. The rest of it falls after the reset.
    fn task(&self, span: Span, at: i64) -> f64 {
        let habits = self.gate.habits;
        habits.task_points().min(habits.queue_pace() * minutes(self.reset(span, at) - at))
    }

    fn left(&self, span: Span) -> f64 {
        let percent = (100.0 - self.window(span).used - ROUNDED_OFF).max(0.0);
        match span {
            Span::Session => percent,
            Span::Week => percent * self.points_per_percent,
        }
    }

    fn window(&self, span: Span) -> &Window {
        match span {
            Span::Session => &self.reading.five_hour,
            Span::Week => &self.reading.weekly,
        }
    }

    /// A window that is not open would open with a task started `at` that time.
    fn reset(&self, span: Span, at: i64) -> i64 {
        let length = match span {
            Span::Session => SESSION,
            Span::Week => WEEK,
        };
        self.window(span).resets_at.map_or(at + length, |reset| reset.clamp(at, at + length))
    }
}
