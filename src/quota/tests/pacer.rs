use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;

static OFFICE: LazyLock<Scene> = LazyLock::new(|| Scene::office(tokyo(), uncapped()));

/// The office worker in Tokyo, this long after Monday 00:00, with a five-hour window that has `session_left` to run.
fn office_at(offset: i64, session: f64, session_left: i64, week: f64) -> Scene {
    let mut scene = OFFICE.clone();
    scene.spend(0.0, offset);
    scene.reading.five_hour = window(session, scene.now + session_left);
    scene.reading.weekly.used = week;
    scene
}

#[test]
fn a_new_user_with_room_starts_at_any_hour() {
    for hour in 0..7 * 24 {
        for (session, week, days_left) in [(0.0, 0.0, 7), (12.0, 40.0, 3), (45.0, 50.0, 6), (45.0, 75.0, 2)] {
            let mut scene = Scene::at(MONDAY + hour * HOUR, Limits::default());
            scene.reading.five_hour = window(session, scene.now + 4 * HOUR);
            scene.reading.weekly = window(week, scene.now + days_left * DAY);
            scene.observe(false);
            assert_eq!(scene.start(), Ok(()), "hour {hour}, {session}% and {week}%");
        }
    }
}

#[test]
fn the_weeks_reserve_holds_on_tuesday_and_has_melted_by_saturday() {
    let wait = office_at(DAY, 0.0, HOUR, 70.0).start().unwrap_err();
    assert_eq!(wait.why, Why::WeekReserve { percent: 30.0 });
    assert_eq!(office_at(5 * DAY, 0.0, HOUR, 70.0).start(), Ok(()));
}

#[test]
fn the_estimate_of_a_wait_comes_true_if_the_person_keeps_to_habit() {
    let mut scene = OFFICE.clone();
    scene.reading.weekly.used = 35.0;
    scene.habits.week.as_mut().unwrap().queue_points = 350.0;
    let until = scene.start().unwrap_err().until.unwrap();
    while scene.start().is_err() {
        scene.work_office_hours(1);
    }
    assert!(scene.now > OFFICE.now + 4 * DAY);
    assert_near((scene.now - until) as f64 / HOUR as f64, 0.0, 16.0);
}

#[test]
fn a_window_that_reaches_into_working_hours_is_kept() {
    assert!(matches!(office_at(8 * HOUR, 55.0, 5 * HOUR, 5.0).why(), Some(Why::SessionReserve { .. })));
    assert_eq!(office_at(HOUR, 55.0, 5 * HOUR, 5.0).start(), Ok(()));
}

#[test]
fn a_run_pauses_when_the_person_turns_up() {
    let mut scene = office_at(HOUR, 40.0, 4 * HOUR, 5.0);
    scene.observe(false);
    let mut alone = scene.clone();
    for _ in 0..3 {
        scene.spend(10.0, 10 * MINUTE);
        scene.observe(false);
    }
    alone.now = scene.now;
    alone.reading = scene.reading.clone();
    assert_eq!(alone.gate().may_continue(None), Ok(()));
    assert!(matches!(scene.gate().may_continue(None), Err(Wait { why: Why::SessionReserve { .. }, .. })));
}

#[test]
fn a_task_that_uses_up_the_first_share_may_finish() {
    let mut scene = office_at(0, 20.0, 4 * HOUR, 10.0);
    assert_eq!(scene.start(), Ok(()));
    scene.habits.week.as_mut().unwrap().queue_points = 105.0;
    assert!(matches!(scene.why(), Some(Why::WeekReserve { .. })));
    assert_eq!(scene.gate().may_continue(None), Ok(()));
}

#[test]
fn a_task_that_will_not_fit_waits_for_the_end_of_the_window() {
    let scene = office_at(HOUR, 96.0, 2 * HOUR, 5.0);
    let wait = scene.start().unwrap_err();
    assert_eq!(wait.why, Why::WontFit);
    assert_near(minutes(wait.until.unwrap() - scene.now), 115.0, 5.0);
}

#[test]
fn few_allowed_hours_make_the_reserve_melt_sooner() {
    let reserve = |hours: &str| {
        let mut scene = OFFICE.clone();
        scene.limits.hours = hours.parse().unwrap();
        scene.habits.week.as_mut().unwrap().queue_points = 300.0;
        scene.gate().week().unwrap().outlook[3 * 24].reserve
    };
    assert!(reserve("2-3") < reserve("all day") - 5.0);
}

#[test]
fn the_chart_joins_the_past_to_the_reset() {
    let mut scene = OFFICE.clone();
    scene.work_office_hours(2 * 24);
    let chart = scene.gate().week().unwrap();
    assert_eq!((chart.start, chart.end), (OFFICE.now, OFFICE.now + WEEK));
    assert_eq!(chart.points.last(), Some(&ChartPoint { at: scene.now, person: 16.0, queue: 0.0 }));
    let (first, last) = (chart.outlook[0], chart.outlook[chart.outlook.len() - 1]);
    assert_eq!((first.at, first.forecast, last.at, last.reserve), (scene.now, 16.0, chart.end, 0.0));
    assert!(first.reserve > 24.0);
    assert_near(last.forecast, 40.0, 4.0);
    scene.now = chart.end;
    assert_eq!(scene.gate().week(), None);
}

#[test]
fn the_caps_are_blamed_only_when_they_are_what_wastes_quota() {
    let blamed =
        |limits, offset, week| Scene { limits, ..office_at(offset, 0.0, HOUR, week) }.gate().caps_waste_quota();
    assert!(blamed(Limits::default(), 6 * DAY, 80.0));
    assert!(blamed(Limits { five_hour_cap: 10.0, ..uncapped() }, 6 * DAY, 30.0));
    assert!(!blamed(Limits::default(), DAY, 80.0), "the person will use the rest");
    assert!(!blamed(uncapped(), 6 * DAY, 80.0));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_pacer_is_consistent(
        offset in 0..WEEK,
        session in 0.0..100.0,
        session_left in 1..SESSION,
        week in 0.0..100.0,
        less in 0.0..1.0,
        capped: bool,
    ) {
        let limits = if capped { Limits::default() } else { uncapped() };
        let scene = Scene { limits: limits.clone(), ..office_at(offset, session, session_left, week) };
        match scene.start() {
            Ok(()) => {
                prop_assert!(session < limits.five_hour_cap && week < limits.weekly_cap, "the caps are ceilings");
                prop_assert_eq!(scene.gate().may_continue(None), Ok(()), "what may start is not paused at once");
                let emptier = Scene { limits, ..office_at(offset, session * less, session_left, week) };
                prop_assert_eq!(emptier.start(), Ok(()), "more room never closes the gate");
            }
            Err(wait) => {
                let last_reset = scene.reading.weekly.resets_at.max(scene.reading.five_hour.resets_at);
                prop_assert!(wait.until > Some(scene.now) && wait.until <= last_reset, "{wait:?}");
            }
        }
    }
}
