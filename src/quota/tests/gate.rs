use proptest::prelude::*;

use super::*;

#[test]
fn unknown_usage_is_not_zero() {
    let mut scene = Scene::at(MONDAY, Limits::default());
    assert_eq!(Gate { reading: None, ..scene.gate() }.may_start(None).unwrap_err().why, Why::UsageUnknown);
    scene.reading.weekly.used = f64::NAN;
    assert_eq!(scene.why(), Some(Why::UsageUnknown));
}

#[test]
fn a_reading_goes_stale_with_age_a_reset_or_a_clock_set_back() {
    for (later, reset_in) in [(11 * MINUTE, HOUR), (9 * HOUR, HOUR), (2 * MINUTE, MINUTE), (-HOUR, HOUR)] {
        let mut scene = Scene::new(Limits::default(), (5.0, reset_in), (5.0, 3 * DAY));
        assert_eq!(scene.start(), Ok(()));
        scene.now += later;
        assert_eq!(scene.why(), Some(Why::UsageStale { read_at: MONDAY }));
        assert_eq!(scene.gate().may_continue(None), Ok(()));
    }
}

#[test]
fn an_old_reading_still_proves_a_cap_until_its_reset() {
    let mut scene = Scene::new(Limits::default(), (60.0, 77 * MINUTE), (10.0, DAY));
    scene.now += HOUR;
    let why = Why::FiveHourCap { used: 60.0, cap: 50.0 };
    assert_eq!(scene.start(), Err(Wait { why, until: Some(MONDAY + 77 * MINUTE) }));
    scene.now += HOUR;
    assert_eq!(scene.why(), Some(Why::UsageStale { read_at: MONDAY }));
}

#[test]
fn of_two_caps_the_one_that_ends_later_is_reported() {
    let why = |week_ends_in| Scene::new(Limits::default(), (50.0, 2 * HOUR), (80.0, week_ends_in)).why();
    assert_eq!(why(DAY), Some(Why::WeeklyCap { used: 80.0, cap: 80.0 }));
    assert_eq!(why(HOUR), Some(Why::FiveHourCap { used: 50.0, cap: 50.0 }));
}

#[test]
fn the_hours_stop_a_start_but_not_a_run() {
    let mut scene = Scene::at(MONDAY, Limits { hours: "22-7".parse().unwrap(), ..Limits::default() });
    scene.zone = tokyo();
    assert_eq!(scene.start(), Err(Wait { why: Why::OutsideHours, until: Some(instant("2027-01-04T22:00+09:00")) }));
    assert_eq!(scene.gate().may_continue(None), Ok(()));
}

#[test]
fn a_model_window_holds_only_its_model() {
    let mut scene = Scene::at(MONDAY, Limits::default());
    scene.reading.models.push(ModelWindow { model: "opus".into(), window: window(85.0, MONDAY + DAY) });
    let why = Why::ModelCap { model: "opus".into(), used: 85.0, cap: 80.0 };
    assert_eq!(scene.gate().may_start(Some("Claude-Opus-4")), Err(Wait { why, until: Some(MONDAY + DAY) }));
    assert_eq!(scene.gate().may_continue(Some("opus")), Ok(()));
    assert_eq!(scene.start(), Ok(()));

    scene.reading.models[0].window.used = 100.0;
    assert!(scene.start().is_ok() && scene.gate().may_continue(Some("opus")).is_err());
    assert_eq!(scene.gate().may_start(Some("sonnet")), Ok(()));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn without_pacing_the_caps_alone_decide(used in [0..=10u8, 0..=10], caps in [0..=10u8, 0..=10, 0..=10]) {
        let [session, week] = used.map(|tens| f64::from(tens) * 10.0);
        let [five_hour_cap, weekly_cap, pause_at] = caps.map(|tens| f64::from(tens) * 10.0);
        let limits = Limits { five_hour_cap, weekly_cap, pause_at, ..unpaced() };
        let scene = Scene::new(limits, (session, HOUR), (week, DAY));
        prop_assert_eq!(scene.start().is_ok(), session < five_hour_cap && week < weekly_cap);
        let goes_on = session < five_hour_cap.max(pause_at) && week < weekly_cap.max(pause_at);
        prop_assert_eq!(scene.gate().may_continue(None).is_ok(), goes_on);
    }
}
