//! The everyday commands on tasks that wait.

use serde_json::json;

use crate::support::{World, column, text};

#[test]
fn a_task_gets_its_defaults_and_can_be_edited() {
    let world = World::new();
    let added = world.json(&["add", "# Fix the sign\n\nIt says 'helo'?"]);
    assert_eq!([&added["id"], &added["title"], &added["branch"]], ["task-1", "Fix the sign", "main"]);
    assert_eq!([&added["dir"], &added["reason_code"]], [&world.path("app"), "no_daemon"]);
    assert_eq!(added["next"], true);

    world.ok(&["edit", "1", "--prompt", "看板 $1 ?1", "--check", "true", "--model", "opus", "--priority", "low"]);
    let task = world.show("task-1");
    assert_eq!(
        [&task["title"], &task["check"], &task["model"], &task["priority"]],
        ["看板 $1 ?1", "true", "opus", "low"]
    );
    assert_eq!(column(&task["timeline"], "kind"), ["added", "edited"]);
}

#[test]
fn holding_and_cancelling_are_each_undone_by_one_action() {
    let world = World::new();
    let id = world.add("One", &[]);
    for (action, state) in [("hold", "held"), ("release", "queued"), ("cancel", "cancelled"), ("retry", "queued")] {
        assert_eq!(world.json(&[action, &id])["state"], state);
        let counts = world.json(&["status"])["queue"].take();
        let counted: Vec<_> = counts.as_object().unwrap().iter().filter(|(_, count)| **count != 0).collect();
        assert_eq!(counted, [(&state.to_owned(), &json!(1))]);
    }
}

#[test]
fn the_id_of_a_deleted_task_is_not_used_again() {
    let world = World::new();
    world.ok(&["rm", &world.add("One", &[])]);
    assert_eq!(world.refused(&["show", "1"])["code"], "no_task");
    assert_eq!(world.add("Two", &[]), "task-2");
    assert_eq!(world.json(&["status"])["queue"]["queued"], 1);
}

#[test]
fn the_line_goes_by_priority_and_can_be_reordered() {
    let world = World::new();
    for (title, priority) in [("low", "low"), ("a", "normal"), ("b", "normal"), ("c", "normal"), ("high", "high")] {
        world.add(title, &["--priority", priority]);
    }
    assert_eq!(world.titles(&[]), ["high", "a", "b", "c", "low"]);
    for (id, to, line) in [
        ("4", "up", ["high", "a", "c", "b", "low"]),
        ("2", "down", ["high", "c", "a", "b", "low"]),
        ("1", "2", ["high", "c", "low", "a", "b"]),
        ("3", "top", ["b", "high", "c", "low", "a"]),
        ("3", "up", ["b", "high", "c", "low", "a"]),
    ] {
        world.ok(&["move", id, to]);
        assert_eq!(world.titles(&[]), line, "after moving {id} {to}");
    }
    assert_eq!(world.json(&["status"])["next"]["title"], "b");
}

#[test]
fn moving_into_the_same_gap_never_runs_out_of_room() {
    let world = World::new();
    let [_, second, third] = ["first", "second", "third"].map(|title| world.add(title, &["--hold"]));
    let daemon = world.serve();
    for mover in [&third, &second].into_iter().cycle().take(120) {
        daemon.post(&format!("/api/v1/tasks/{mover}"), &json!({ "action": "move", "to": "up" }));
        assert_eq!(column(&daemon.get("/api/v1/tasks")["tasks"], "id")[..2], ["task-1", mover]);
    }
}

#[test]
fn prerequisites_hold_a_task_and_cycles_are_refused() {
    let world = World::new();
    world.add("One", &["--priority", "low"]);
    world.add("Two", &["--after", "1"]);
    world.add("Three", &["--after", "2"]);
    assert_eq!(world.json(&["status"])["next"]["id"], "task-1");
    assert_eq!(world.refused(&["edit", "1", "--after", "3"])["code"], "cycle");
    assert_eq!(world.refused(&["edit", "1", "--after", "1"])["code"], "cycle");
    assert_eq!(world.refused(&["add", "Four", "--after", "9"])["code"], "no_task");
    assert_eq!(world.show("2")["reason_code"], "after");

    for ending in ["cancel", "rm"] {
        world.ok(&[ending, "1"]);
        assert_eq!(world.json(&["status"])["reason_code"], "after_dead");
    }
    assert_eq!(world.json(&["unlink", "2"])["next"], true);
}

#[test]
fn bad_input_is_refused_and_changes_nothing() {
    let world = World::new();
    let missing = world.path("missing");
    assert!(text(&world.refused(&["add", "One", "--dir", &missing])["error"]).contains("missing"));
    world.write("long.txt", &"x".repeat(300 * 1024));
    let long = std::fs::File::open(world.path("long.txt")).unwrap();
    let complaint = world.offpeak(&["--json", "add", "-"]).stdin(long).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&complaint).contains("too_large"));
    assert_eq!(world.refused(&["config", "set", "quota.weekly_cap", "120"])["code"], "bad_setting");
    assert_eq!(world.json(&["config", "get", "quota.weekly_cap"]), 80);
    assert_eq!(world.add("One", &[]), "task-1");
}

#[test]
fn an_agents_proposal_waits_for_a_person() {
    let world = World::new();
    world.add("Parked", &["--hold"]);
    world.mcp().call("propose_task", json!({ "prompt": "Tonight", "dir": world.app }));
    assert_eq!(world.show("2")["reason_code"], "proposed");
    assert_eq!(world.json(&["status"])["needs_you"], 1);
    assert_eq!(world.json(&["release", "2"])["state"], "queued");
    assert_eq!(world.json(&["status"])["needs_you"], 0);
}

#[test]
fn doctor_examines_the_store_and_the_folders_of_its_tasks() {
    let world = World::new();
    world.add("One", &[]);
    let report = world.offpeak(&["--json", "doctor"]).output().unwrap().stdout;
    let findings: Vec<serde_json::Value> = serde_json::from_slice(&report).unwrap();
    let finding = |name: &str| findings.iter().find(|finding| finding["name"] == name).unwrap();
    assert_eq!(finding("store")["detail"], if world.database.url().is_some() { "PostgreSQL" } else { "SQLite" });
    assert_eq!(finding("folders")["ok"], true);
}
