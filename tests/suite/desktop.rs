//! Desktop notices, keeping awake and the system service, against stand-ins for Linux's programs.
#![cfg(target_os = "linux")]

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Listener, World, assert_matches, column, offpeak_program, succeeded, until};

const SERVE: &[&str] = &["serve", "--port", "0", "--no-open"];

/// Programs that note their arguments in `~/calls`, and then run `script`.
fn stand_in(world: &World, names: &[&str], script: &str) {
    for name in names {
        world.program(&format!("bin/{name}"), &format!("echo \"{name} $*\" >> ~/calls\n{script}"));
    }
}

fn among_stand_ins(world: &World, args: &[&str]) -> Command {
    let mut command = world.offpeak(args);
    command.env("PATH", world.path_with_bin());
    command
}

#[track_caller]
fn wait_for_call(world: &World, words: &str) -> String {
    until(|| world.read("calls"), |calls| calls.contains(words))
}

#[test]
fn a_question_reaches_the_desktop_ntfy_and_a_webhook_that_fails_at_first() {
    let (world, ntfy, webhook) = (World::new(), Listener::start(0), Listener::start(1));
    world.set("notify.ntfy", &format!("{}/my-topic", ntfy.url));
    world.set("notify.webhook", &format!("{}/hook", webhook.url));
    world.set("notify.desktop", "true");
    stand_in(&world, &["notify-send"], "");
    world.script(json!([{ "say": "OFFPEAK_QUESTION: どちらにしますか？" }]));
    let daemon = world.serve_by(&mut among_stand_ins(&world, SERVE));
    world.add("色を選ぶ", &[]);

    let (title, message, url) = ("task-1: 色を選ぶ", "どちらにしますか？", format!("{}/task/task-1", daemon.url));
    assert_eq!(
        webhook.wait_for(1),
        json!([{ "path": "/hook", "event": "question", "task": "task-1", "title": title, "message": message, "url": url }])
    );
    assert_eq!(
        ntfy.wait_for(1),
        json!([{ "path": "/", "topic": "my-topic", "title": title, "message": message, "click": url }])
    );
    assert_eq!(wait_for_call(&world, "\n"), format!("notify-send --app-name=offpeak -- {title} {message}\n{url}\n"));
    let tried: Value = serde_json::from_str(&succeeded(&mut among_stand_ins(&world, &["--json", "notify"]))).unwrap();
    assert_eq!(column(&tried, "name"), ["desktop", "ntfy", "webhook"]);
    assert!(tried.as_array().unwrap().iter().all(|channel| channel["ok"] == true), "{tried}");
}

#[test]
fn the_machine_is_kept_awake_while_a_task_is_due_within_hours_and_only_then() {
    let world = World::new();
    world.set("keep_awake", "true");
    world.set("quota.five_hour_cap", "5");
    stand_in(&world, &["systemd-inhibit"], "cat; echo released >> ~/calls");
    let _daemon = world.serve_by(&mut among_stand_ins(&world, SERVE));
    until(|| world.json(&["status"]), |status| !status["usage"]["read_at"].is_null());
    assert_eq!(world.read("calls"), "");
    let id = world.add("After the reset", &[]);
    wait_for_call(&world, "--what=idle:sleep");
    world.ok(&["hold", &id]);
    wait_for_call(&world, "released");
}

#[test]
fn the_service_records_path_and_reports_what_it_finds_from_inside() {
    // A service does not get the variable that names the test's PostgreSQL.
    let world = World::on_sqlite();
    world.set("agent.command", "claude-here");
    world.set("port", "0");
    stand_in(&world, &["systemctl", "loginctl", "claude-here"], r#"echo '{"loggedIn":true,"authMethod":"claude.ai"}'"#);
    let service = |action| among_stand_ins(&world, &["service", action]);
    let unit = ".config/systemd/user/offpeak.service";

    let _daemon = std::thread::scope(|threads| {
        let installing = threads.spawn(|| succeeded(&mut service("install")));
        wait_for_call(&world, "systemctl --user enable --now offpeak.service");
        assert!(world.read(unit).contains(&format!("ExecStart=\"{}\" serve --no-link", offpeak_program())));
        // Started as systemd would: with the unit's variables and a bare PATH beneath them.
        let mut serve = world.offpeak(SERVE);
        serve.env("PATH", "/usr/bin:/bin").env("OFFPEAK_HOME", "");
        for line in world.read(unit).lines() {
            if let Some(variable) = line.strip_prefix("Environment=") {
                serve.envs(variable.trim_matches('"').split_once('='));
            }
        }
        let daemon = world.serve_by(&mut serve);
        assert_matches(&installing.join().unwrap(), r"login +✓ claude\.ai");
        daemon
    });
    succeeded(&mut service("status"));
    succeeded(&mut service("uninstall"));
    assert!(!world.home.join(unit).exists() && world.read("calls").contains("disable --now"));
    assert_eq!(service("status").output().unwrap().status.code(), Some(1));
}
