//! The person's use by hour of the week, and what that predicts.

use serde::{Deserialize, Serialize};

use super::{HOUR, WEEK, meter::Use};

const WEEK_HOURS: usize = 7 * 24;
/// Unix time starts on a Thursday, so these days of its weeks are Saturday and Sunday.
const WEEKEND: [i64; 2] = [2, 3];
/// The weight that an hour's past keeps each time that hour comes round.
const MEMORY: f64 = 0.9;
// How many watched hours each broader average counts for, beside the narrower one that leans on it.
const GUESS_HOURS: f64 = 48.0;
const ANY_HOUR_HOURS: f64 = 1.0;
const ANY_DAY_HOURS: f64 = 1.5;
const LIKE_DAYS_HOURS: f64 = 16.0;
/// The share of an hour's use that may as well fall in the hour before, and likewise after.
const DRIFT: f64 = 0.15;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    points: f64,
    hours: f64,
}

impl Tally {
    fn add(&mut self, other: Tally) {
        self.points += other.points;
        self.hours += other.hours;
    }

    /// Points per hour, pulled towards a broader average while there is little to go on.
    fn rate(self, broader: f64, weight: f64) -> f64 {
        (self.points + broader * weight) / (self.hours + weight)
    }
}

/// What the person used, and how long we watched, in each hour of the week in UTC.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Rhythm([[Tally; 24]; 7]);

impl Rhythm {
    pub fn watch(&mut self, from: i64, to: i64) {
        self.each_hour(from, to, |tally, seconds| {
            let hours = seconds as f64 / HOUR as f64;
            let keep = MEMORY.powf(hours);
            *tally = Tally { points: tally.points * keep, hours: tally.hours * keep + hours };
        });
    }

    pub fn record(&mut self, used: Use) {
        let from = used.from.clamp(used.to - WEEK, used.to - 1);
        let per_second = used.points / (used.to - from) as f64;
        self.each_hour(from, used.to, |tally, seconds| tally.points += per_second * seconds as f64);
    }

    pub fn rescale(&mut self, factor: f64) {
        for tally in self.0.as_flattened_mut().iter_mut() {
            tally.points *= factor;
        }
    }

    fn each_hour(&mut self, mut from: i64, to: i64, mut visit: impl FnMut(&mut Tally, i64)) {
        while from < to {
            let next = (from - from.rem_euclid(HOUR) + HOUR).min(to);
            visit(&mut self.0.as_flattened_mut()[(from.rem_euclid(WEEK) / HOUR) as usize], next - from);
            from = next;
        }
    }

    /// A few weeks say little about one hour, so each hour leans on the same hour of like days (working days or the
    /// weekend), that on the same hour of any day, that on the overall average, and that on `guess` points a week.
    pub fn forecast(&self, utc_offset: i64, guess: f64) -> Forecast {
        let tallies = self.0.as_flattened();
        let mut weekend = [0; WEEK_HOURS];
        for day in WEEKEND {
            let midnight = (day * 24 - utc_offset / HOUR).rem_euclid(WEEK_HOURS as i64) as usize;
            for hour in midnight..midnight + 24 {
                weekend[hour % WEEK_HOURS] = 1;
            }
        }
        let mut like_days = [[Tally::default(); 2]; 24];
        for (hour, &tally) in tallies.iter().enumerate() {
            like_days[hour % 24][weekend[hour]].add(tally);
        }
        let mut all = Tally::default();
        for &tally in like_days.as_flattened().iter() {
            all.add(tally);
        }
        let any_hour = all.rate(guess / WEEK_HOURS as f64, GUESS_HOURS);
        let like_days = like_days.map(|kinds| {
            let mut any_day = kinds[0];
            any_day.add(kinds[1]);
            let any_day = any_day.rate(any_hour, ANY_HOUR_HOURS);
            kinds.map(|kind| kind.rate(any_day, ANY_DAY_HOURS))
        });
        let rates: [f64; WEEK_HOURS] =
            std::array::from_fn(|hour| tallies[hour].rate(like_days[hour % 24][weekend[hour]], LIKE_DAYS_HOURS));

        let mut before = [0.0; WEEK_HOURS + 1];
        for hour in 0..WEEK_HOURS {
            let neighbours = rates[(hour + WEEK_HOURS - 1) % WEEK_HOURS] + rates[(hour + 1) % WEEK_HOURS];
            before[hour + 1] = before[hour] + rates[hour] * (1.0 - 2.0 * DRIFT) + neighbours * DRIFT;
        }
        Forecast { before }
    }
}

/// The person's usual week.
pub(super) struct Forecast {
    /// Points used before each hour of the week.
    before: [f64; WEEK_HOURS + 1],
}

impl Forecast {
    /// The points that the person usually uses between two instants.
    pub fn between(&self, from: i64, to: i64) -> f64 {
        let weeks = to.div_euclid(WEEK) - from.div_euclid(WEEK);
        (weeks as f64 * self.before[WEEK_HOURS] + self.since_week_began(to) - self.since_week_began(from)).max(0.0)
    }

    fn since_week_began(&self, at: i64) -> f64 {
        let hour = (at.rem_euclid(WEEK) / HOUR) as usize;
        let part = at.rem_euclid(HOUR) as f64 / HOUR as f64;
        self.before[hour] + (self.before[hour + 1] - self.before[hour]) * part
    }
}
