//! Generates synthetic weeks from a seed, for the tests and for `examples/pacing.rs`.

use fastrand::Rng;

use super::Trace;

const WEEKS: u64 = 10;
const WEEK_MINUTES: u64 = 7 * 24 * 60;
/// Monday 4 January 2027, 00:00 UTC.
const A_MONDAY: i64 = 1_799_020_800;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Person {
    /// Now and then, on any day.
    Light,
    /// Three sittings on working days.
    Office,
    /// Evenings and weekends.
    Evening,
    /// Office hours, often up to the limits.
    Heavy,
    /// At any hour, in weeks that differ a lot.
    Erratic,
    /// Office hours, with quiet weeks and crunch weeks.
    Deadline,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Backlog {
    /// More tasks than the quota can ever take.
    Deep,
    /// About two tasks a day, added while the person works.
    Trickle,
}

impl Person {
    pub const ALL: [Person; 6] =
        [Person::Light, Person::Office, Person::Evening, Person::Heavy, Person::Erratic, Person::Deadline];

    /// The hours at which sittings start on one day.
    fn sittings(self, weekend: bool, rng: &mut Rng) -> Vec<f64> {
        let (hours, chance): (&[f64], f64) = match (self, weekend) {
            (Person::Erratic, _) => return (0..rng.u8(0..=3)).map(|_| 7.0 + 18.0 * rng.f64()).collect(),
            (Person::Light, _) => (&[10.0, 15.0, 21.0], 0.35),
            (Person::Evening, false) => (&[20.5], 0.85),
            (Person::Evening, true) => (&[10.0, 15.0, 20.0], 0.85),
            (_, false) => (&[9.5, 13.5, 16.0], 0.87),
            (_, true) => (&[14.0], 0.17),
        };
        let sitting = |hour: &f64| if rng.f64() < chance { Some(hour + 0.5 * normal(rng)) } else { None };
        hours.iter().filter_map(sitting).collect()
    }

    /// The share of the quota that the person wants, over all weeks.
    fn appetite(self) -> f64 {
        match self {
            Person::Light => 0.2,
            Person::Evening => 0.35,
            Person::Erratic | Person::Deadline => 0.4,
            Person::Office => 0.45,
            Person::Heavy => 0.7,
        }
    }

    fn busyness_of_a_week(self, rng: &mut Rng) -> f64 {
        match self {
            Person::Erratic => (0.5 * normal(rng)).exp(),
            Person::Deadline if rng.f64() < 0.3 => 2.2 * (0.15 * normal(rng)).exp(),
            _ => (0.2 * normal(rng)).exp(),
        }
    }
}

pub fn generate(person: Person, backlog: Backlog, seed: u64) -> Trace {
    let rng = &mut Rng::with_seed(seed.wrapping_mul(16) + 2 * person as u64 + backlog as u64);
    let reset_hour = rng.u64(0..7 * 24);
    let week_points = [700.0, 900.0, 1200.0][rng.usize(0..3)];
    let busyness: Vec<f64> = (0..=WEEKS).map(|_| person.busyness_of_a_week(rng)).collect();

    let mut sittings = Vec::new();
    for day in 0..7 * (WEEKS + 1) {
        for hour in person.sittings(day % 7 >= 5, rng) {
            let minute = (day * 24 * 60 + (hour * 60.0) as u64).checked_sub(reset_hour * 60);
            if let Some(minute) = minute.filter(|&minute| minute < WEEKS * WEEK_MINUTES) {
                let rate = busyness[(day / 7) as usize] * (0.38 * normal(rng)).exp();
                sittings.push((minute, rng.u64(45..=150), rate));
            }
        }
    }
    let wanted: f64 = sittings.iter().map(|&(_, minutes, rate)| minutes as f64 * rate).sum();
    for sitting in sittings.iter_mut() {
        sitting.2 *= person.appetite() * week_points * WEEKS as f64 / wanted;
    }

    let mut arrivals = if backlog == Backlog::Deep { vec![0; 1500] } else { Vec::new() };
    while arrivals.len() < 14 * WEEKS as usize {
        let (minute, minutes, _) = sittings[rng.usize(..sittings.len())];
        arrivals.extend(std::iter::repeat_n(minute + rng.u64(0..minutes), rng.usize(1..=3)));
    }
    arrivals.sort_unstable();
    let tasks = arrivals.into_iter().map(|arrival| {
        let points = (7.0 * (0.8 * normal(rng)).exp()).min(60.0);
        (arrival, points, ((points / (0.4 + 0.7 * rng.f64())) as u64).max(2))
    });

    Trace {
        name: format!("{person:?}-{backlog:?}-{seed}").to_lowercase(),
        start: A_MONDAY + reset_hour as i64 * 3600,
        weeks: WEEKS,
        warm_up_weeks: 2,
        week_points,
        person: sittings,
        tasks: tasks.collect(),
        dollars_per_point: 0.25 + 0.6 * rng.f64(),
    }
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}
