//! The command line, given what people really type and paste.

use serde_json::json;

use crate::support::{World, assert_matches, column, offpeak_program, succeeded};

#[test]
fn approve_takes_several_tasks_and_a_project_only_where_one_is_named() {
    let world = World::new();
    world.set("approve", "ask");
    world.script(json!([{ "run": ["echo new > README"] }]));
    for name in ["a", "b", "c", "d"] {
        world.work("Change", &["--dir", &world.repository(name), "--check", "true"]);
    }
    world.refuses("task-9 not found", &["approve", "1", "9"]);
    world.refuses("proj-1 not found", &["approve", "proj-1", "2"]);
    assert_eq!(world.json(&["list", "--state", "done"]), json!([]));
    world.ok(&["approve", "1", "2"]);
    world.ok(&["approve", "task-3", "task-4"]);
    let mut done = column(&world.json(&["list", "--state", "done"]), "id");
    done.sort();
    assert_eq!(done, ["task-1", "task-2", "task-3", "task-4"]);
}

#[test]
fn a_suggested_command_can_be_pasted_whatever_the_folder_is_called() {
    let world = World::new();
    let app = world.repository("Ann's app");
    let refusal = world.refuses("articles patrol is off", &["patrol", "run", "articles"]);
    assert_matches(&refusal, "(?s)is off.*patrol target articles FOLDER");
    world.ok(&["patrol", "target", "articles", &app]);
    let hints = [
        ("check", world.ok(&["checks", "--dir", &app])),
        ("publish", world.refuses("config set", &["patrol", "publish"])),
    ];
    for (key, hint) in hints {
        let suggested = hint[hint.find("config set ").unwrap()..].lines().next().unwrap();
        succeeded(&mut world.offpeak_at("/bin/sh", &["-c", &format!("\"$0\" {suggested}"), &offpeak_program()]));
        assert_eq!(world.json(&["config", "get", &format!("folders.{app}.{key}")]), "COMMAND");
    }
}

#[test]
fn what_an_input_method_gives_is_understood_and_an_empty_listing_says_why() {
    let world = World::new();
    assert_matches(&world.ok(&["list"]), r"No tasks\. Add one");
    for title in ["VERSION 定数を公開する", "ＡＰＩ を直す"] {
        world.add(title, &["--dir", "～/app"]);
    }
    assert_matches(&world.ok(&["list", "--search", "ＶＥＲＳＩＯＮ"]), "task-1");
    assert_matches(&world.ok(&["list", "--search", "ＡＰＩ"]), "task-2");
    assert_matches(&world.ok(&["list", "--state", "question"]), "No task matches");
    assert!(!world.ok(&["list"]).contains("PRI"));
    assert!(!world.refuses("", &["patrol", "pick", "usability", "１", "3"]).contains("invalid digit"));
}
