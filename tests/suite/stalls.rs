//! Nothing stands still without saying why.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Process, World, text, until};

#[test]
fn a_suspended_run_is_named_and_its_agent_waits_with_it() {
    let world = World::new();
    world.script(json!([{ "run": ["echo $$ > ~/pid; while [ -d ~ ]; do sleep 0.05; done"] }]));
    let [first, second] = ["One", "Two"].map(|prompt| world.add(prompt, &[]));
    let mut run = Process::spawn(world.offpeak(&["run", &first]).stdout(Stdio::null()));
    let agent = until(|| world.read("pid"), |pid| pid.ends_with('\n'));
    let pid = Pid::from_child(&run.0);
    kill_process(pid, Signal::STOP).unwrap();
    let way_out = format!("kill -CONT {}", run.0.id());
    assert!(text(&world.reaches(&first, "reason_code", "suspended")["reason"]).contains(&way_out));
    until(|| world.sh(&format!("ps -o stat= -p {agent}")), |state| state.starts_with('T'));

    assert!(world.ok(&["cancel", &first]).contains(&way_out));
    world.expect(&world.show(&second), "queued", "suspended");
    world.refuses(&way_out, &["doctor"]);
    kill_process(pid, Signal::CONT).unwrap();
    run.0.wait().unwrap();
    world.expect(&world.show(&first), "cancelled", "cancelled");
}

#[test]
fn a_check_that_loops_while_printing_is_flagged_and_then_ended() {
    let world = World::new();
    world.set("check.overrun_seconds", "4");
    world.script(json!([{ "when": "Loop", "run": ["touch loop"] }, { "run": ["touch other"] }]));
    let looping = world.add("Loop", &["--check", "while [ -e loop ]; do echo again; sleep 0.1; done"]);
    let next = world.add("Next", &["--check", "true"]);
    let daemon = world.serve();
    world.reaches(&next, "state", "done");
    world.expect(&world.show(&looping), "failed", "check_overran");
    assert_eq!(daemon.notices("slow").len(), 1);
}

#[test]
fn a_landing_that_meets_trouble_shows_it_and_goes_on_afterwards() {
    let world = World::new();
    world.set("approve", "ask");
    let id = world.expect(&world.change("echo new > README"), "approval", "ask");
    let output = world.offpeak(&["approve", &id]).env("PATH", "/nowhere").output().unwrap();
    assert!(!output.status.success());
    world.expect(&world.show(&id), "approval", "no_git");
    let _daemon = world.serve();
    world.reaches(&id, "state", "done");
}
