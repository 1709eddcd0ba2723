use super::{
    weeks::{Backlog, Person, generate},
    *,
};
use crate::quota::simulate::{Figures, Sight, replay, replay_with};

fn fixed_caps() -> Limits {
    Limits { pause_at: 100.0, ..unpaced() }
}

fn one_week(person: Vec<(u64, u64, f64)>, tasks: Vec<(u64, f64, u64)>) -> Trace {
    let name = String::new();
    Trace {
        name,
        start: MONDAY,
        weeks: 1,
        warm_up_weeks: 0,
        week_points: 1000.0,
        person,
        tasks,
        dollars_per_point: 0.5,
    }
}

fn stored(name: &str) -> Trace {
    let path = format!("{}/tests/data/pacing/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn in_utc(trace: &Trace, limits: &Limits) -> Figures {
    replay(trace, limits, &TimeZone::UTC)
}

fn without_queue(trace: &Trace) -> Figures {
    in_utc(&Trace { tasks: Vec::new(), ..trace.clone() }, &unpaced())
}

#[test]
fn a_small_week_comes_out_as_worked_by_hand() {
    // The first task takes 60 points, so the person gets 40 of their 80. The second waits for the reset at minute 300.
    let figures =
        in_utc(&one_week(vec![(100, 40, 1.0), (120, 40, 1.0)], vec![(0, 60.0, 60), (0, 10.0, 5)]), &fixed_caps());
    assert_eq!(figures, Figures { blocked_pct: 50.0, expired_pct: 89.0, queue_pct: 7.0, median_wait_hours: 2.5 });
}

#[test]
fn a_pause_costs_a_point() {
    assert_near(in_utc(&one_week(Vec::new(), vec![(0, 95.0, 95)]), &unpaced()).queue_pct, 9.6, 1e-6);
}

#[test]
fn a_task_that_never_starts_counts_as_waiting() {
    let closed = Limits { weekly_cap: 0.0, ..unpaced() };
    assert_eq!(in_utc(&one_week(Vec::new(), vec![(0, 5.0, 5)]), &closed).median_wait_hours, 168.0);
}

#[test]
fn fixed_caps_match_an_independent_simulator() {
    for (name, expected) in [
        ("light-deep", [7.4, 7.7, 73.2]),
        ("heavy-deep", [41.9, 0.0, 58.7]),
        ("erratic-deep", [43.6, 2.1, 73.8]),
        ("office-trickle", [3.1, 39.5, 17.2]),
    ] {
        let Figures { blocked_pct, expired_pct, queue_pct, .. } = in_utc(&stored(name), &fixed_caps());
        for (got, expected) in [blocked_pct, expired_pct, queue_pct].into_iter().zip(expected) {
            assert_near(got, expected, 1.0);
        }
    }
}

#[test]
fn pacing_uses_the_week_and_spares_the_person_on_probes_alone() {
    let trace = Trace { weeks: 5, ..stored("office-deep") };
    let paced = replay_with(&trace, &uncapped(), &TimeZone::UTC, Sight::Probes);
    let added = |figures: Figures| figures.blocked_pct - without_queue(&trace).blocked_pct;
    assert!(added(paced.figures) < added(in_utc(&trace, &fixed_caps())) / 10.0, "{:?}", paced.figures);
    assert!(paced.figures.expired_pct < 4.0, "{:?}", paced.figures);
    assert!(paced.probes < 5 * 7 * 40, "{} probes", paced.probes);
    assert!(paced.pauses < paced.tasks_finished / 4, "{} pauses", paced.pauses);
}

#[test]
fn a_trickle_of_tasks_is_not_put_off() {
    let trace = Trace { weeks: 5, ..generate(Person::Evening, Backlog::Trickle, 1) };
    let figures = replay_with(&trace, &Limits::default(), &TimeZone::UTC, Sight::Probes).figures;
    assert!(figures.median_wait_hours < 3.0 && figures.queue_pct > 5.0, "{figures:?}");
}

#[test]
fn a_history_replays_like_the_weeks_that_made_it() {
    for person in Person::ALL {
        let lived = Trace { weeks: 4, warm_up_weeks: 1, ..generate(person, Backlog::Trickle, 2) };
        let history = replay_with(&lived, &unpaced(), &TimeZone::UTC, Sight::Probes).history;
        let rebuilt = Trace::from_history(&history).unwrap();
        assert_eq!((rebuilt.start, rebuilt.weeks), (lived.start, 3));
        assert_near(rebuilt.week_points, lived.week_points, 0.1 * lived.week_points);
        let (got, expected) = (in_utc(&rebuilt, &unpaced()), in_utc(&Trace { weeks: 3, ..lived }, &unpaced()));
        assert_near(got.expired_pct, expected.expired_pct, 5.0);
        assert_near(got.queue_pct, expected.queue_pct, 5.0);
        assert_eq!(Trace::from_history(&history[..50]), None);
    }
    assert_eq!(Trace::from_history(&[]), None);
}

#[test]
fn nonsense_is_refused_by_name() {
    let good = one_week(vec![(u64::MAX, 10, 1.0)], vec![(u64::MAX, 5.0, 5)]);
    assert_eq!(in_utc(&good, &unpaced()).expired_pct, 100.0);
    for (bad, named) in [
        (Trace { start: i64::MAX, ..good.clone() }, "start"),
        (Trace { weeks: u64::MAX, ..good.clone() }, "weeks"),
        (Trace { warm_up_weeks: 1, ..good.clone() }, "warm_up_weeks"),
        (Trace { week_points: 0.0, ..good.clone() }, "week_points"),
        (Trace { dollars_per_point: f64::NAN, ..good.clone() }, "dollars_per_point"),
        (one_week(vec![(0, 5, 1.0), (0, 5, -1.0)], Vec::new()), "person[1]"),
        (one_week(Vec::new(), vec![(0, 5.0, 0)]), "tasks[0]"),
    ] {
        assert!(bad.validate().unwrap_err().starts_with(named), "{named}");
        assert_eq!(in_utc(&bad, &unpaced()), Figures::default());
    }
}
