//! Trouble holds what shares its cause, and fails no task.

use serde_json::json;

use crate::support::{World, until};

#[test]
fn the_tasks_of_a_folder_that_is_away_wait_while_others_run() {
    // In a shared queue another machine might have the folder, which `machines` tests.
    let world = World::on_sqlite();
    world.script(json!([{ "run": ["echo x >> README"] }]));
    let other = world.repository("other");
    let away = ["One", "Two"].map(|prompt| world.add(prompt, &["--dir", &other, "--check", "true"]));
    world.sh("mv ~/other ~/unmounted");
    let daemon = world.serve();
    world.reaches(&world.add("Here", &["--check", "true"]), "state", "done");
    for id in &away {
        world.expect(&world.show(id), "queued", "no_folder");
    }
    assert_eq!(until(|| daemon.notices("stuck"), |notices| !notices.is_empty()).len(), 1);
    world.sh("mv ~/unmounted ~/other");
    world.reaches(&away[1], "state", "done");
}

#[test]
fn a_set_up_that_fails_for_two_tasks_holds_their_repository_only() {
    let world = World::new();
    world.script(json!([{ "run": ["echo x >> README"] }]));
    world.set(&format!("folders.{}.setup", world.path("app")), "echo tried >> ~/tries; test -e ~/mended");
    let ids = ["One", "Two", "Three", "Four"].map(|prompt| world.add(prompt, &["--check", "true"]));
    let elsewhere = world.add("Elsewhere", &["--dir", &world.repository("other"), "--check", "true"]);
    let daemon = world.serve();
    world.reaches(&elsewhere, "state", "done");
    for id in &ids {
        world.expect(&world.show(id), "queued", "setup_failed");
    }
    assert_eq!(until(|| daemon.notices("stuck"), |notices| !notices.is_empty()).len(), 1);
    assert_eq!((daemon.notices("failed").len(), world.read("tries").lines().count()), (0, 2));
    world.refuses("set-up command", &["doctor"]);
    world.write("mended", "");
    world.ok(&["resume"]);
    world.reaches(&ids[3], "state", "done");
}

#[test]
fn a_task_that_failed_waits_again_once_another_meets_the_same_failure() {
    let world = World::new();
    world.script(json!([{ "crash": true }]));
    let first = world.expect(&world.work("One", &[]), "failed", "agent_crashed");
    world.expect(&world.work("Two", &[]), "queued", "agent_crashed");
    world.expect(&world.show(&first), "queued", "agent_crashed");
}

#[test]
fn two_tasks_that_fail_where_a_third_succeeds_are_at_fault_themselves() {
    let world = World::new();
    world.script(json!([{ "when": "Good", "run": ["touch good"] }, { "crash": true }]));
    let ids = ["Bad", "Worse", "Good"].map(|prompt| world.add(prompt, &["--check", "true"]));
    let _daemon = world.serve();
    world.reaches(&ids[2], "state", "done");
    for id in &ids[..2] {
        world.reaches(id, "state", "failed");
    }
}

#[test]
fn a_hold_ends_with_the_tasks_that_caused_it() {
    let world = World::new();
    world.script(json!([{ "run": ["touch good"] }]));
    for prompt in ["One", "Two"] {
        world.work(prompt, &["--check", "nosuchcommand"]);
    }
    let third = world.add("Three", &["--check", "true"]);
    world.expect(&world.show(&third), "queued", "check_cannot_run");
    world.ok(&["cancel", "1", "2"]);
    world.expect(&world.show(&third), "queued", "no_daemon");
}
