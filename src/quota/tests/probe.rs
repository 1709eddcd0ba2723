use super::*;

/// The minutes of one day at which probes go out. A probe that works renews the reading.
fn probes_in_a_day(mut scene: Scene, task_waiting: bool, works: bool) -> Vec<i64> {
    let (mut attempts, mut failures) = (Vec::new(), 0);
    for minute in 0..24 * 60 {
        scene.now = MONDAY + minute * MINUTE;
        let gate = Gate { reading: works.then_some(&scene.reading), ..scene.gate() };
        if gate.probe_due(task_waiting, attempts.last().map(|last| MONDAY + last * MINUTE), failures) {
            attempts.push(minute);
            scene.reading.at = scene.now;
            failures += u32::from(!works);
        }
    }
    attempts
}

#[test]
fn idling_or_a_long_wait_takes_one_probe_an_hour() {
    let mut scene = Scene::at(MONDAY, Limits::default());
    assert_eq!(probes_in_a_day(scene.clone(), false, true).len(), 23);
    assert_eq!(probes_in_a_day(scene.clone(), false, false).len(), 24);
    scene.reading.weekly.used = 85.0;
    assert_eq!(probes_in_a_day(scene, true, true).len(), 23);
}

#[test]
fn failures_back_off_to_an_hour() {
    let scene = Scene::at(MONDAY, Limits::default());
    assert_eq!(probes_in_a_day(scene.clone(), true, false)[..8], [0, 2, 6, 14, 30, 62, 122, 182]);
    assert!(Gate { reading: None, ..scene.gate() }.probe_due(true, Some(MONDAY - HOUR), u32::MAX));
}

#[test]
fn a_waiting_task_gets_a_probe_as_soon_as_the_reset_passes() {
    let mut scene = Scene::new(Limits::default(), (70.0, 3 * MINUTE), (10.0, DAY));
    scene.now += 2 * MINUTE;
    assert!(!scene.gate().probe_due(true, Some(MONDAY), 0));
    scene.now += MINUTE;
    assert!(scene.gate().probe_due(true, Some(MONDAY), 0));
    assert!(!scene.gate().probe_due(false, Some(MONDAY), 0));
}

#[test]
fn a_source_stuck_on_a_past_reset_is_not_hammered() {
    let scene = Scene::new(Limits::default(), (10.0, -HOUR), (10.0, 2 * DAY));
    assert_eq!(probes_in_a_day(scene, true, true)[..3], [5, 10, 15]);
}

#[test]
fn a_clock_set_back_does_not_silence_probes() {
    let mut scene = Scene::at(MONDAY, Limits::default());
    scene.now -= DAY;
    assert!(scene.gate().probe_due(true, Some(MONDAY), 5));
    assert!(scene.gate().probe_due(false, Some(MONDAY), 0));
    assert!(!scene.gate().probe_due(true, Some(scene.now), 0));
}

#[test]
fn the_week_gets_a_last_look_before_it_resets() {
    let scene = Scene::new(Limits::default(), (0.0, HOUR), (10.0, 40 * MINUTE));
    assert_eq!(probes_in_a_day(scene, false, true)[..2], [30, 90]);
}

#[test]
fn keeping_an_unopened_window_for_the_person_needs_no_fresh_reading() {
    let mut scene = Scene::office(TimeZone::UTC, uncapped());
    scene.spend(0.0, 4 * DAY + 9 * HOUR);
    scene.habits.week.as_mut().unwrap().queue_points = 300.0;
    scene.reading.weekly.used = 30.0;
    scene.now += 20 * MINUTE;
    assert!(matches!(scene.why(), Some(Why::SessionReserve { .. })));
    assert!(!scene.gate().probe_due(true, None, 0));
}
