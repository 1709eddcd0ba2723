use proptest::prelude::*;

use super::*;

#[test]
fn working_hours_are_learned_in_the_persons_zone() {
    for zone in [TimeZone::UTC, tokyo(), new_york()] {
        let scene = Scene::office(zone, uncapped());
        assert_near(scene.usual(0, WEEK), 400.0, 60.0);
        assert_near(scene.usual(9 * HOUR, 17 * HOUR), 80.0, 20.0);
        assert_near(scene.usual(0, 7 * HOUR), 0.0, 2.0);
        assert!(scene.usual(5 * DAY, 6 * DAY) < scene.usual(0, DAY) / 4.0);
    }
}

#[test]
fn habits_follow_a_change_of_the_clocks() {
    let mut scene = Scene::office(new_york(), uncapped());
    scene.work_office_hours(12 * 7 * 24 - 1);
    assert_eq!(scene.now, instant("2027-04-26T00:00-04:00"));
    assert!(scene.usual(9 * HOUR, 10 * HOUR) > scene.usual(17 * HOUR, 18 * HOUR));
}

#[test]
fn runs_are_not_taken_for_the_person_but_use_beside_them_is() {
    let mut scene = Scene::at(MONDAY, uncapped());
    for _ in 0..8 {
        scene.run_task(8.3, 4.0);
    }
    let last = |scene: &Scene| *scene.gate().week().unwrap().points.last().unwrap();
    assert_near(last(&scene).person, 0.0, 0.5);
    assert_near(scene.habits.task_points(), 8.3, 0.5);

    scene.run_task(8.3 + 20.0, 4.0);
    assert_near(last(&scene).person, 2.0, 0.8);
    assert!(scene.habits.person_pace(scene.now) > 0.3);
}

#[test]
fn use_during_sleep_is_counted_from_the_weekly_window() {
    let mut scene = Scene::office(TimeZone::UTC, uncapped());
    let before = scene.usual(0, WEEK);
    scene.spend(90.0, 9 * HOUR);
    scene.observe(false);
    assert_eq!(scene.reading.five_hour.used, 0.0);
    // One week among about four.
    assert_near(scene.usual(0, WEEK) - before, 90.0 / 4.0, 8.0);
}

#[test]
fn weeks_switched_off_do_not_count_as_idle() {
    let mut scene = Scene::office(TimeZone::UTC, uncapped());
    let before = scene.usual(0, WEEK);
    scene.spend(0.0, 10 * WEEK);
    scene.observe(false);
    assert_near(scene.usual(0, WEEK), before, 1.0);
}

#[test]
fn a_reading_from_a_cache_is_not_counted_twice() {
    let learned = |readings: [f64; 4]| {
        let mut scene = Scene::new(uncapped(), (20.0, HOUR), (10.0, DAY));
        for used in readings {
            scene.spend(0.0, MINUTE);
            scene.reading.five_hour.used = used;
            scene.observe(false);
        }
        scene.habits
    };
    assert_eq!(learned([20.0, 22.0, 20.0, 22.0]), learned([20.0, 22.0, 22.0, 22.0]));
}

#[test]
fn a_change_of_plan_rescales_the_habits() {
    for (dollars_after, factor) in [(16.0, 0.25), (1.0, 4.0), (5.0, 1.0)] {
        let mut scene = Scene::office(TimeZone::UTC, uncapped());
        let before = scene.usual(2 * DAY, 3 * DAY);
        for task in 0..16 {
            scene.run_task(16.0, if task < 8 { 4.0 } else { dollars_after });
            scene.spend(0.0, HOUR);
        }
        let wednesday = MONDAY + 4 * WEEK + 2 * DAY - scene.now;
        assert_near(scene.usual(wednesday, wednesday + DAY) / before, factor, 0.25 * factor);
    }
}

#[test]
fn a_finished_week_is_summed_up() {
    let mut scene = Scene::at(MONDAY, uncapped());
    for _ in 0..5 {
        scene.run_task(20.0, 4.0);
    }
    scene.spend(0.0, 10 * MINUTE);
    scene.work_office_hours(7 * 24 - 2);
    assert_eq!(scene.habits.last_week(), None);
    scene.work_office_hours(3);
    let week = scene.habits.last_week().unwrap();
    assert_eq!((week.ended_at, week.tasks_done), (MONDAY + WEEK, 5));
    assert_near(week.expired_pct, 50.0, 0.01);
    assert_near(week.queue_pct, 10.0, 1.0);
}

#[test]
fn an_early_reset_ends_the_week_and_keeps_the_habits() {
    for moves_the_reset in [false, true] {
        let mut scene = Scene::office(TimeZone::UTC, uncapped());
        scene.work_office_hours(3 * 24);
        let before = scene.usual(0, WEEK);
        scene.spend(0.0, MINUTE);
        scene.reading.weekly = window(0.0, if moves_the_reset { scene.now + WEEK } else { MONDAY + 5 * WEEK });
        scene.observe(false);
        let week = scene.habits.last_week().unwrap();
        assert_eq!((week.ended_at, week.person_pct), (scene.now, 24.0));
        assert_near(scene.usual(0, WEEK), before, 1.0);
        assert_eq!(scene.start(), Ok(()));
    }
}

#[test]
fn the_record_stays_small() {
    let mut scene = Scene::office(TimeZone::UTC, uncapped());
    for _ in 0..1000 {
        scene.run_task(0.77, 0.31);
    }
    let json = serde_json::to_string(&scene.habits).unwrap();
    assert!(json.len() < 20_000, "{} bytes", json.len());
    let loaded: Habits = serde_json::from_str(&json).unwrap();
    assert_eq!(Gate { habits: &loaded, ..scene.gate() }.may_start(None), scene.start());
}

fn any_gap() -> impl Strategy<Value = i64> {
    prop_oneof![Just(0), -DAY..DAY, 0..HOUR, 0..3 * WEEK]
}

fn any_window() -> impl Strategy<Value = (f64, Option<i64>)> {
    (prop_oneof![8 => 0.0..110.0, 1 => Just(0.0), 1 => Just(f64::NAN)], prop::option::weighted(0.8, -HOUR..2 * WEEK))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_history_leaves_the_habits_unusable(
        steps in prop::collection::vec(
            (any_gap(), any_window(), any_window(), 0.0..9.0, any::<bool>()),
            1..30,
        ),
    ) {
        let mut scene = Scene::at(MONDAY, uncapped());
        for (gap, five_hour, weekly, dollars, running) in steps {
            let at = scene.now + gap;
            let [five_hour, weekly] =
                [five_hour, weekly].map(|(used, reset)| Window { used, resets_at: reset.map(|reset| at + reset) });
            scene.reading = Reading { at, five_hour, weekly, models: Vec::new() };
            scene.now = at; scene.dollars = dollars; scene.finished = dollars as u64;
            scene.observe(running);
            prop_assert!(scene.start().err().and_then(|wait| wait.until).is_none_or(|until| until > at));
        }
        // JSON has no NaN or infinity, so one of those would fail to load.
        let json = serde_json::to_string(&scene.habits).unwrap();
        prop_assert!(serde_json::from_str::<Habits>(&json).is_ok());
        // However grim the forecast, an empty window is used before it expires.
        scene.now += DAY;
        let empty = window(0.0, scene.now + MINUTE);
        scene.reading = Reading { at: scene.now, five_hour: empty, weekly: empty, models: Vec::new() };
        prop_assert_eq!(scene.start(), Ok(()));
    }
}
