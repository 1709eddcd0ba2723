//! A home that a released offpeak left with work in every state, which this one has to carry on.
//!
//! `tests/data/upgrade/make` tells how each task came to be.

use serde_json::{Value, json};

use crate::support::{World, column, text};

const CLAIMED: &str = "task-1";
const FINISHED: &str = "task-2";
const REPORTED: &str = "task-3";
const LANDED: &str = "task-4";
const ASKING: &str = "task-5";
const WAITING: &str = "task-6";
const FAILED: &str = "task-7";
const IN_PLACE: &str = "task-8";
const CANCELLED: &str = "task-9";
const HELD: &str = "task-10";
const PROPOSED: &str = "task-11";
const QUEUED: &str = "task-12";
const AFTER_ASKING: &str = "task-13";
const LANDED_ON_RELEASE: &str = "task-14";
const IN_DELETED_PROJECT: &str = "task-15";
const KILLED: &str = "task-16";

#[test]
fn every_task_shows_its_state_reason_and_branch() {
    let world = World::left_by_format_1();
    let mut expected = vec![
        json!([CLAIMED, "Claimed", "running", null, null]),
        json!([FINISHED, "Finished", "done", null, null]),
        json!([REPORTED, "Reported", "approval", "manual_approval", null]),
        json!([LANDED, "Greet", "done", null, "main"]),
        json!([ASKING, "Paint", "question", "question", "main"]),
        json!([WAITING, "Wave", "approval", "no_check", "main"]),
        json!([FAILED, "Stumble", "failed", "check_not_met", "main"]),
        json!([IN_PLACE, "Tidy", "approval", "no_check", null]),
        json!([CANCELLED, "Never mind", "cancelled", "cancelled", "main"]),
        json!([HELD, "Parked", "held", "held", "main"]),
        json!([PROPOSED, "Proposed", "held", "proposed", "main"]),
        json!([QUEUED, "Queued", "queued", "no_daemon", "main"]),
        json!([AFTER_ASKING, "看板を直す", "queued", "after", "main"]),
        json!([LANDED_ON_RELEASE, "Build", "done", null, "release"]),
        json!([KILLED, "Dig", "running", "interrupted", "main"]),
    ];
    let outline = |task: &Value| json!(["id", "title", "state", "reason_code", "branch"].map(|field| &task[field]));
    let shown: Vec<_> = expected.iter().map(|row| outline(&world.show(text(&row[0])))).collect();
    assert_eq!(shown, expected);

    let mut listed: Vec<_> = world.json(&["list", "--all"]).as_array().unwrap().iter().map(outline).collect();
    listed.sort_by_key(Value::to_string);
    expected.sort_by_key(Value::to_string);
    assert_eq!(listed, expected);
}

#[test]
fn what_was_recorded_about_a_task_is_still_there() {
    let world = World::left_by_format_1();
    let (landed, queued) = (world.show(LANDED), world.show(QUEUED));
    assert_eq!([&landed["result"], &landed["check"]], ["Greeted.", "test -f README"]);
    assert_eq!(landed["evidence"]["check"]["exit_code"], 0);
    assert!(world.ok(&["log", LANDED]).contains("echo hello > hello.txt"));
    assert!(world.ok(&["diff", LANDED]).contains("\n+hello\n"));
    assert_eq!([&queued["priority"], &queued["model"]], ["high", "opus"]);
    assert_eq!(world.show(AFTER_ASKING)["after"], json!([ASKING]));
    assert_eq!(world.titles(&["--search", "看板"]), ["看板を直す"]);
    assert_eq!(world.add("New", &[]), "task-17");
}

#[test]
fn the_question_is_answered_and_the_task_lands_with_its_saved_work() {
    let world = World::left_by_format_1();
    world.script(json!([{ "when": "blue", "run": ["echo blue >> wall.txt"] }]));
    world.expect(&world.task(&["answer", ASKING, "2"]), "done", "");
    assert_eq!([world.read("app/wall.txt"), world.last_files("main")], ["primer\nblue\n", "wall.txt"]);
    assert_ne!(world.show(AFTER_ASKING)["reason_code"], "after");
}

#[test]
fn the_waiting_change_lands() {
    let world = World::left_by_format_1();
    world.expect(&world.task(&["approve", WAITING]), "done", "");
    assert_eq!([world.read("app/wave.txt"), world.last_files("main")], ["wave\n", "wave.txt"]);
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn the_landed_change_is_undone() {
    let world = World::left_by_format_1();
    world.expect(&world.task(&["undo", LANDED]), "cancelled", "undone");
    assert!(!world.app.join("hello.txt").exists());
    assert_eq!(world.sh("git log --format=%s"), "Revert \"Greet\"\nGreet\nStart");
}

#[test]
fn the_failed_task_is_retried_with_its_work() {
    let world = World::left_by_format_1();
    world.script(json!([{ "run": ["touch mended.txt"] }]));
    world.ok(&["retry", FAILED]);
    world.expect(&world.task(&["run", FAILED]), "done", "");
    assert_eq!(world.last_files("main"), "attempt.txt\nmended.txt");
}

#[test]
fn the_killed_run_s_edits_are_recovered() {
    let world = World::left_by_format_1();
    world.script(json!([{ "when": "interrupted", "run": ["echo whole >> half.txt"] }]));
    let _daemon = world.serve();
    world.reaches(KILLED, "state", "done");
    assert_eq!([world.read("app/half.txt"), world.read("app/README")], ["half\nwhole\n", "An app\nDug\n"]);
}

#[test]
fn the_killed_run_s_edits_outlast_another_task_in_the_working_copy() {
    let world = World::left_by_format_1();
    world.script(json!([{ "when": "Queued", "run": ["touch other.txt"] }]));
    world.expect(&world.task(&["run", QUEUED]), "done", "");
    assert_eq!(world.last_files("main"), "other.txt");
    world.expect(&world.task(&["run", KILLED]), "done", "");
    assert_eq!(world.last_files("main"), "README\nhalf.txt");
}

#[test]
fn the_edits_in_place_are_discarded() {
    let world = World::left_by_format_1();
    assert_eq!(world.sh("cd ~/notes; grep . *"), "a.txt:agent\nnew.txt:agent");
    world.expect(&world.task(&["discard", IN_PLACE]), "cancelled", "discarded");
    assert_eq!(world.sh("cd ~/notes; grep . *"), "a.txt:old\ngone.txt:old");
}

#[test]
fn the_held_the_proposed_and_the_cancelled_can_run() {
    let world = World::left_by_format_1();
    world.script(json!([{ "run": ["echo more >> more.txt"] }]));
    for (command, id) in [("release", HELD), ("release", PROPOSED), ("retry", CANCELLED)] {
        world.ok(&[command, id]);
        world.expect(&world.task(&["run", id]), "done", "");
    }
    assert_eq!(world.read("app/more.txt"), "more\nmore\nmore\n");
}

#[test]
fn the_deleted_project_is_restored_with_its_change() {
    let world = World::left_by_format_1();
    world.refuses("not found", &["show", IN_DELETED_PROJECT]);
    world.ok(&["project", "restore", "proj-3"]);
    world.expect(&world.show(IN_DELETED_PROJECT), "approval", "ask");
    world.expect(&world.task(&["approve", IN_DELETED_PROJECT]), "done", "");
    assert_eq!(world.read("app/someday.txt"), "someday\n");
}

#[test]
fn a_task_added_to_the_handed_over_project_lands_on_its_branch() {
    let world = World::left_by_format_1();
    world.script(json!([{ "run": ["cp built.txt tag.txt"] }]));
    world.ok(&["project", "add", "proj-2", "Tag"]);
    world.expect(&world.task(&["run", "task-17"]), "done", "");
    assert_eq!(world.sh("git show release:tag.txt"), "built");
    assert_eq!(world.sh("git ls-tree main built.txt tag.txt"), "");
}

#[test]
fn workers_go_on_where_they_were() {
    let world = World::left_by_format_1();
    let token = world.read("data/private/agent-token");
    assert_eq!(world.ok(&["token", "--agent"]).trim(), token.trim());
    world.ok(&["pause"]);
    let (daemon, app) = (world.serve(), world.path("app"));
    assert_eq!(column(&daemon.get(&format!("/tasks?dir={app}")), "agent"), ["ann"]);
    assert_eq!(daemon.try_get(&format!("/tasks/claim?id=1&agent=bob&dir={app}")).0, 409);
    assert_eq!(daemon.get(&format!("/tasks/done?id=1&agent=ann&dir={app}"))["status"], "done");
    assert_eq!(column(&daemon.get("/tasks"), "details"), ["Did it"]);
    assert_eq!(daemon.get("/tasks/status"), json!({ "total": 1, "pending": 0, "in_progress": 0, "done": 1 }));
    world.ok(&["approve", REPORTED]);
    world.ok(&["finalize", "proj-1"]);
}

#[test]
fn the_settings_still_hold() {
    let world = World::left_by_format_1();
    assert_eq!(world.json(&["config", "get", "keep_days"]), 3650);
    assert_eq!(world.json(&["config", "get", "machine.name"]), "laptop");
    assert_eq!(world.json(&["config", "get", "quota.weekly_cap"]), 70);
    assert_eq!(world.json(&["status"])["usage"]["weekly"]["cap"], 70.0);
    assert_eq!(world.json(&["add", "New"])["check"], "test -f README");
}

#[test]
fn a_backup_from_before_the_migration_can_be_put_back() {
    let world = World::left_by_format_1();
    let migrated = world.contents();
    if world.database.url().is_some() {
        let manual = include_str!("../../docs/machines.md");
        world.database.execute(manual.split("```sql").nth(1).unwrap().split("```").next().unwrap());
    } else {
        world.sh("cd ~/data/private; rm offpeak.db*; cp backups/before-format-2.db offpeak.db");
    }
    assert_eq!(world.database.number(r#"SELECT count(*) FROM tasks WHERE doc LIKE '%"state":"question"%'"#), 1);
    assert_eq!(world.contents(), migrated);
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let world = World::left_by_format_1();
    world.database.execute(r#"UPDATE tasks SET doc = replace(doc, '"branch":', '"brunch":') WHERE id = 12"#);
    assert_eq!(world.refused(&["list"])["code"], "store_damaged");
    world.database.execute(r#"UPDATE tasks SET doc = replace(doc, '"brunch":', '"branch":')"#);
    assert_eq!(world.show(QUEUED)["branch"], "main");
    assert_eq!(world.show(ASKING)["state"], "question");
}

#[test]
fn a_daemon_of_the_old_format_that_still_runs_is_named() {
    let world = World::left_by_format_1();
    // All that shows of it is the lock that every daemon holds.
    let lock = std::fs::File::create(world.data.join("private/daemon.lock")).unwrap();
    lock.lock().unwrap();
    assert_eq!(world.json(&["status"])["reason_code"], "outdated_daemon");
    assert_eq!(world.show(QUEUED)["reason_code"], "outdated_daemon");
    world.refuses("older offpeak", &["doctor"]);
    world.refuses("older offpeak", &["serve", "--port", "0"]);
}
