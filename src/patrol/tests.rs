use std::collections::HashSet;

use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::*;
use crate::{
    base::{DAY, HOUR, MINUTE, timestamp},
    quota::Window,
    task::{Destination, Job, Progress, Round, Step},
};

const THREE: [(&str, Frequency); 3] =
    [("/often", Frequency::Often), ("/normally", Frequency::Normally), ("/rarely", Frequency::Rarely)];

fn patrol(name: &str, targets: &[(&str, Frequency)], now: Time) -> Patrol {
    let mut patrol = Patrol::named(name);
    for (dir, frequency) in targets {
        patrol.add_target(Place { root: dir.into(), ..Place::default() }, now).frequency = *frequency;
    }
    patrol
}

/// Plays a whole round that finds nothing, and returns where it went.
fn make_round(patrol: &mut Patrol, now: Time) -> String {
    let (id, place) = (TaskId(now), patrol.upcoming(&|_| true).unwrap().place.clone());
    patrol.open = Some(Visit { task: id, at: now, dir: place.dir(), ..Visit::default() });
    let round: Round = Round::new(&patrol.name, RoundKind::Direct);
    let job = Job {
        round: Some(round),
        progress: Progress { step: Step::Land, ..Progress::default() },
        ..Job::new(place.clone(), Destination::InPlace)
    };
    patrol.settle(&Task { id, status: Status::DONE, ..Task::for_queue(job) }, now);
    place.key()
}

proptest! {
    #![proptest_config(crate::testing::seeded(12))]

    /// Ninety days from 1 February 2027 in Berlin, across the change to summer time.
    #[test]
    fn over_ninety_days_the_daily_rule_holds_and_visits_are_three_two_one(seed: u64) {
        let (zone, mut dice) = (TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(), fastrand::Rng::with_seed(seed));
        let start = 1_801_440_000;
        let mut patrols = vec![patrol("bugs", &THREE, start), patrol("usability", &THREE, start)];
        let (mut now, mut window, mut opened_at, mut days) = (start, Window::default(), None, HashSet::new());
        while now < start + 90 * DAY {
            now += if dice.u32(..150) == 0 { dice.i64(HOUR..50 * HOUR) } else { 10 * MINUTE };
            if dice.u32(..100) == 0 {
                patrols = serde_json::from_str(&serde_json::to_string(&patrols).unwrap()).unwrap();
            }
            let local = zone.to_datetime(timestamp(now));
            window = if window.resets_at.is_some_and(|reset| reset > now) { window } else { Window::default() };
            let mut spent = if (9..23).contains(&local.hour()) && dice.bool() { 1.0 } else { 0.0 };
            let day = Day { now, zone: &zone, five_hour: Some(window), opened_at };
            if let Some(name) = Patrol::due(&patrols, &day).first().map(|patrol| patrol.name.clone()) {
                let is_first = !days.iter().any(|(_, date)| *date == local.date());
                prop_assert!(!is_first || window.used == 0.0, "the day's first round began at {}%", window.used);
                prop_assert!(days.insert((name.clone(), local.date())), "{name} ran twice on {}", local.date());
                opened_at = if day.is_untouched() { Some(now) } else { opened_at };
                make_round(patrols.iter_mut().find(|patrol| patrol.name == name).unwrap(), now);
                spent += 8.0;
            }
            if spent > 0.0 {
                window = Window { used: window.used + spent, resets_at: window.resets_at.or(Some(now + 5 * HOUR)) };
            }
        }
        prop_assert!(patrols[0].rounds.abs_diff(patrols[1].rounds) <= 3);
        for patrol in &patrols {
            prop_assert!(patrol.rounds >= 45, "only {} rounds", patrol.rounds);
            for (target, share) in patrol.targets.iter().zip([3.0, 2.0, 1.0]) {
                prop_assert!((f64::from(target.visits) - f64::from(patrol.rounds) * share / 6.0).abs() <= 1.0);
            }
        }
    }
}

#[test]
fn visits_stay_even_when_targets_come_and_go() {
    let mut patrol = patrol("bugs", &[THREE[0], ("/gone", Frequency::Often), THREE[1]], 0);
    for now in 1..=101 {
        make_round(&mut patrol, now);
    }
    patrol.remove_target("/gone".as_ref()).unwrap();
    patrol.add_target(Place { root: "/rarely".into(), ..Place::default() }, 0).frequency = Frequency::Rarely;
    let visits: Vec<_> = (200..260).map(|now| make_round(&mut patrol, now)).collect();
    for stretch in visits[6..].windows(6) {
        assert_eq!(THREE.map(|(dir, _)| stretch.iter().filter(|visit| *visit == dir).count()), [3, 2, 1]);
    }
    patrol.next_target = Some("/rarely".into());
    assert_eq!((make_round(&mut patrol, 300), patrol.next_target), ("/rarely".to_owned(), None));
}

#[test]
fn unknown_usage_is_not_zero_and_lateness_is_named() {
    let (patrol, zone) = (patrol("bugs", &THREE, 0), TimeZone::UTC);
    let day = Day { now: 4 * DAY, zone: &zone, five_hour: None, opened_at: None };
    assert_eq!(patrol.wait(&day).unwrap().explain().code, "window_in_use");
    assert_eq!(patrol.lateness(&day).unwrap().en, "Overdue by 4 days.");
    assert_eq!(Patrol { anytime: true, ..patrol }.wait(&day), None);
}

#[test]
fn articles_go_on_where_the_last_round_stopped() {
    let all = || ["e", "a", "c", "b", "d"].map(String::from).to_vec();
    let after =
        |cursor: Option<&str>| Target { cursor: cursor.map(String::from), ..Target::default() }.next_articles(all());
    assert_eq!([after(None), after(Some("c")), after(Some("e"))].map(|next| next.concat()), ["abc", "de", "abc"]);
}

#[test]
fn paces_are_read_as_typed() {
    for (typed, pace) in
        [("Every ３ days", Pace::Days(3)), ("3", Pace::Days(3)), ("by-hand", Pace::ByHand), ("weekly", Pace::Days(7))]
    {
        assert_eq!(typed.parse(), Ok(pace));
        assert_eq!(pace.to_string().parse(), Ok(pace));
    }
    assert!("0".parse::<Pace>().is_err() && "-1".parse::<Pace>().is_err());
}
