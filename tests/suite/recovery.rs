//! Being stopped or killed: nothing of a run survives, and no work is lost or taken for another's.

use std::{os::unix::fs::MetadataExt, process::Stdio};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Process, Sleeper, World, assert_matches, until, within};

/// Kills the daemon once the agent has written `agent.txt` in `folder`.
fn crash_in_mid_work(world: &World, folder: &str) -> String {
    let work = json!({ "run": ["true", "touch agent.txt ~/started; sleep 600"] });
    world.script(json!([{ "when": "interrupted", "say": "Finished." }, work]));
    let _daemon = world.serve();
    let id = world.add("Work", &["--dir", &world.path(folder)]);
    until(|| world.ok(&["log", &id]), |log| log.contains("sleep 600") && world.home.join("started").exists());
    id
}

fn start(world: &World, args: &[&str]) -> Process {
    Process::spawn(world.offpeak(args).stdout(Stdio::null()).stderr(Stdio::null()))
}

#[test]
fn what_the_person_writes_in_place_after_a_crash_is_not_taken_for_the_agent_s() {
    let world = World::new();
    world.write("notes/a.txt", "a\n");
    let id = crash_in_mid_work(&world, "notes");
    let write_thesis = || {
        world.write("notes/thesis.txt", "mine");
        world.home.join("notes/thesis.txt").metadata().unwrap().ctime()
    };
    // An edit in the first seconds could still be the agent's.
    let crashed = jiff::Timestamp::now().as_second();
    until(write_thesis, |written| *written > crashed + 5);
    world.expect(&world.task(&["run", &id]), "approval", "no_check");
    world.ok(&["discard", &id]);
    assert_eq!(world.read("notes/thesis.txt"), "mine");
    assert!(!world.home.join("notes/agent.txt").exists());
}

#[test]
fn unsaved_work_survives_a_restart_while_the_repository_is_away() {
    let world = World::new();
    world.repository("other");
    let id = crash_in_mid_work(&world, "other");
    world.sh("mv ~/other ~/away");
    world.expect(&world.task(&["run", &id]), "queued", world.missing_folder_code());
    world.sh("mv ~/away ~/other");
    assert_matches(&world.ok(&["diff", &id]), r"agent\.txt");
}

#[test]
fn an_orphan_that_dropped_its_marker_is_ended_too() {
    let (world, orphan) = (World::new(), Sleeper::new());
    // The agent stays long enough for the watcher, which looks once a second, to note its child.
    world.script(json!([{ "run": [format!("env -i {} >/dev/null 2>&1 & sleep 2.5", orphan.command)] }]));
    let mut run = start(&world, &["run", &world.add("Leave something behind", &[])]);
    orphan.wait_for(1);
    run.wait_for_end();
    within(5, || orphan.wait_for(0));
}

#[test]
fn with_no_sandbox_to_contain_them_cancel_and_kill_9_still_leave_no_orphan() {
    let (world, sleeper) = (World::new(), Sleeper::new());
    world.set("agent.permissions", "auto");
    world.script(json!([{ "run": [sleeper.twice()] }]));
    let id = world.add("Sleep", &[]);
    for is_killed in [false, true] {
        let mut run = start(&world, &["run", &id]);
        sleeper.wait_for(2);
        if is_killed {
            run.signal(Signal::KILL);
        } else {
            world.ok(&["cancel", &id]);
        }
        sleeper.wait_for(0);
        run.wait_for_end();
    }
}

fn interrupt_the_check(permissions: &str) {
    let (world, sleeper) = (World::new(), Sleeper::new());
    world.set("agent.permissions", permissions);
    world.script(json!([{ "run": ["echo once >> a.txt"] }]));
    let id =
        world.add("Edit", &["--check", &format!("if [ -s a.txt ] && [ ! -e ~/go ]; then {}; fi", sleeper.twice())]);
    let mut run = start(&world, &["run"]);
    sleeper.wait_for(2);
    run.signal(Signal::INT);
    run.wait_for_end();
    assert_eq!(sleeper.alive(), 0);
    assert_eq!(world.show(&id)["state"], "queued");
    world.write("go", "");
    world.expect(&world.task(&["run"]), "done", "");
    assert_eq!(world.read("app/a.txt"), "once\n");
}

#[test]
fn ctrl_c_pauses_a_manual_run_in_its_check_and_the_next_goes_on_from_there() {
    interrupt_the_check("full");
}

#[test]
#[ignore = "needs the sandbox's programs; scripts/test runs it"]
fn ctrl_c_reaches_a_confined_check_too() {
    interrupt_the_check("sandbox");
}

/// A git in front of the real one kills its caller around the step that matters.
fn kill_in_landing(command: &str, approve: &str) {
    let (git, kill) = (r#"PATH=${PATH#*:} git "$@""#, "touch ~/killed; kill -9 $PPID");
    let moments = [
        // Before the commit, as the branch is locked, and once the files have moved.
        (r"commit-tree\ *{tree}\ -p", kill, git),
        (r"update-ref\ -m\ offpeak", kill, git),
        ("--refresh", git, kill),
    ];
    for (step, first, second) in moments {
        let world = World::new();
        world.set("approve", approve);
        world.script(json!([{ "run": ["echo hello > README"] }]));
        let id = world.add("Greet", &["--check", "true"]);
        if command == "approve" {
            world.ok(&["run"]);
        }
        world.program("bin/git", &format!(r#"case "$*" in *{step}*) {first}; {second};; *) {git};; esac"#));
        world.offpeak(&[command, &id]).env("PATH", world.path_with_bin()).output().unwrap();
        assert!(world.home.join("killed").exists(), "{step}");

        let _daemon = world.serve();
        world.reaches(&id, "state", "done");
        assert_eq!(world.subjects("HEAD"), ["Greet", "Start"], "{step}");
        assert_eq!(world.sh("git status --porcelain"), "", "{step}");
        world.git(&["fsck", "--strict"]);
    }
}

#[test]
fn kill_9_of_approve_in_landing_leaves_the_repository_whole_and_the_task_lands_once() {
    kill_in_landing("approve", "ask");
}

#[test]
fn kill_9_of_run_in_landing_leaves_the_repository_whole_and_the_task_lands_once() {
    kill_in_landing("run", "verified");
}

#[test]
#[cfg(target_os = "linux")] // macOS finds the new file.
fn the_daemon_goes_on_after_its_binary_is_replaced() {
    let world = World::new();
    // Copied by a child, for the reason that `World::program` gives.
    world.sh(&format!("cp '{}' ~/offpeak", crate::support::offpeak_program()));
    let mut daemon =
        world.serve_by(&mut world.offpeak_at(&world.path("offpeak"), &["serve", "--port", "0", "--no-link"]));
    assert_eq!(daemon.read_line(), "To pair a browser, run: offpeak open\n");
    assert!(!daemon.url.contains("pair#"));
    world.sh("rm ~/offpeak");
    world.reaches(&world.add("Look", &[]), "state", "approval");
}
