//! Tasks on their way: the gate, logs and diffs, decisions, and a daemon that dies.

use serde_json::{Value, json};

use crate::support::{World, column, text, until};

/// Notes its pid, and works until the test writes `~/go`.
fn patient_turn() -> Value {
    json!([{ "run": ["echo x >> work.txt; echo $$ > ~/pid; while [ -d ~ ] && [ ! -e ~/go ]; do sleep 0.05; done"] }])
}

fn working_process(world: &World) -> rustix::process::Pid {
    let pid = until(|| world.read("pid"), |pid| pid.ends_with('\n'));
    rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
}

fn is_gone(pid: rustix::process::Pid) -> bool {
    rustix::process::test_kill_process(pid).is_err()
}

#[test]
fn a_run_keeps_its_log_diff_and_timeline_and_can_be_undone() {
    let world = World::new();
    world.script(json!([{ "run": ["echo こんにちは > hello.txt"], "say": "Greeted." }]));
    let id = world.add("Greet", &["--check", "test -f hello.txt"]);
    let task = world.json(&["run"]);
    assert_eq!([&task["state"], &task["result"]], ["done", "Greeted."]);
    assert_eq!(task["commit"], world.git(&["rev-parse", "HEAD"]).trim());
    assert!(world.ok(&["diff", &id]).contains("+こんにちは"));
    assert_eq!(column(&world.show(&id)["timeline"], "kind")[..3], ["added", "run_now", "started"]);

    // Offsets count bytes, on both databases.
    let (daemon, log) = (world.serve(), world.ok(&["log", &id]));
    assert!(log.contains("echo こんにちは"));
    let tail = daemon.get(&format!("/api/v1/tasks/{id}/log?offset=-1"));
    assert_eq!(tail["end"], log.len());
    assert_eq!(tail["text"], log[tail["start"].as_u64().unwrap() as usize..]);
    assert_eq!(daemon.get(&format!("/api/v1/tasks/{id}/log?offset={}", log.len()))["text"], "");

    assert_eq!(world.json(&["undo", &id])["reason_code"], "undone");
    assert!(!world.app.join("hello.txt").exists());
}

#[test]
fn a_question_waits_while_others_run_and_is_announced() {
    let world = World::new();
    world.script(json!([
        { "when": "Paint", "say": "OFFPEAK_QUESTION: Which colour?\n- red\n- blue" },
        { "when": "blue", "run": ["echo blue > colour.txt"] },
        { "when": "Other", "run": ["touch other.txt"] },
    ]));
    let daemon = world.serve();
    let paint = world.add("Paint", &["--check", "grep blue colour.txt"]);
    let after = world.add("Other, afterwards", &["--after", &paint, "--no-check"]);
    world.reaches(&world.add("Other", &["--check", "test -f other.txt"]), "state", "done");
    assert_eq!(world.show(&paint)["choices"], json!(["red", "blue"]));
    assert_eq!(world.show(&after)["reason_code"], "after");
    assert_eq!(daemon.get("/api/v1/notices?after=0")["notices"][0]["title"], "Paint");

    world.ok(&["answer", &paint, "2"]);
    world.reaches(&after, "state", "approval");
    assert_eq!(world.read("app/colour.txt"), "blue\n");
}

#[test]
fn an_unmet_check_fails_after_three_fixes_and_one_action_requeues() {
    let world = World::new();
    world.script(json!([{ "run": ["echo try >> tries.txt"] }]));
    let id = world.add("Try", &["--check", "test -e ~/mended"]);
    let _daemon = world.serve();
    assert_eq!(world.reaches(&id, "state", "failed")["fixes"], 3);
    assert!(!world.app.join("tries.txt").exists());
    world.write("mended", "");
    world.ok(&["retry", &id]);
    world.reaches(&id, "state", "done");
}

#[test]
fn a_full_tray_holds_its_repository_until_a_person_decides() {
    let world = World::new();
    world.script(json!([{ "when": "One", "run": ["touch one"] }, { "when": "Two", "run": ["touch two"] }]));
    world.ok(&["config", "set", "max_waiting", "1"]);
    let [one, two] = ["One", "Two"].map(|prompt| world.add(prompt, &["--no-check"]));
    let _daemon = world.serve();
    world.reaches(&two, "reason_code", "too_many_waiting");
    assert_eq!(world.json(&["approve", &one])["state"], "done");
    world.reaches(&two, "state", "approval");
    assert_eq!(world.json(&["discard", &two])["state"], "cancelled");
    assert_eq!(world.git(&["ls-files"]), "README\none\n");
}

#[test]
fn the_cap_and_a_pause_hold_tasks_but_not_a_manual_run() {
    let world = World::new();
    world.ok(&["config", "set", "quota.five_hour_cap", "5"]);
    let [one, two] = ["One", "Two"].map(|prompt| world.add(prompt, &[]));
    let _daemon = world.serve();
    world.reaches(&one, "reason_code", "five_hour_cap");
    assert_eq!(world.json(&["run", &two])["state"], "approval");
    world.ok(&["pause"]);
    world.ok(&["config", "set", "quota.five_hour_cap", "50"]);
    assert_eq!(world.show(&one)["reason_code"], "paused");
    world.ok(&["resume"]);
    world.reaches(&one, "state", "approval");
}

#[test]
fn cancelling_ends_the_agent_and_keeps_its_work() {
    let world = World::new();
    world.script(patient_turn());
    let (id, _daemon) = (world.add("Work", &[]), world.serve());
    let pid = working_process(&world);
    assert_eq!(world.json(&["cancel", &id])["state"], "cancelled");
    until(|| is_gone(pid), |gone| *gone);
    assert!(text(&world.json(&["diff", &id])["diff"]).contains("work.txt"));
}

#[test]
fn a_task_goes_on_after_its_daemon_is_killed() {
    let world = World::new();
    world.script(patient_turn());
    let (id, daemon) = (world.add("Work", &["--check", "test -f work.txt"]), world.serve());
    let pid = working_process(&world);
    drop(daemon.process);
    until(|| is_gone(pid), |gone| *gone);
    assert_eq!(world.show(&id)["reason_code"], "interrupted");

    world.write("go", "");
    let _daemon = world.serve();
    world.reaches(&id, "state", "done");
    assert_eq!(world.read("app/work.txt"), "x\nx\n", "the work from before the kill is kept");
    assert_eq!(world.git(&["log", "--format=%s"]), "Work\nStart\n");
}

#[test]
fn a_model_over_its_cap_lets_other_tasks_pass() {
    // The stand-in reports no window for a model, so one is added to a reading on its way between two stores.
    let (source, world) = (World::on_sqlite(), World::new());
    source.ok(&["run", &source.add("Read the usage", &[])]);
    let mut records = source.contents()["records"].take();
    let account = records.as_array_mut().unwrap().iter_mut().find(|record| record[0] == "account").unwrap();
    let reading = &mut account[2]["reading"];
    reading["models"] = json!([{ "model": "opus", "window": reading["weekly"] }]);
    reading["models"][0]["window"]["used"] = 95.into();
    world.write("export.json", &json!({ "offpeak": 1, "records": records }).to_string());
    world.ok(&["import", &world.path("export.json")]);

    world.add("Hard", &["--model", "opus"]);
    world.add("Easy", &[]);
    assert_eq!(world.json(&["status"])["next"]["title"], "Easy");
}
