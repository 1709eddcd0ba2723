//! Slow programs and odd input, none of which may crash offpeak or keep it in a loop.

use serde_json::{Value, json};

use crate::support::{World, offpeak_program, until};

/// Makes git quiet for 17 seconds, once, when it next writes a file that has the attribute.
fn arm_slow_filter(world: &World) {
    world.write("slow", "");
    world.git(&["config", "--global", "filter.slow.smudge", "if rm ~/slow 2>/dev/null; then sleep 17; fi; cat"]);
}

#[test]
fn a_git_command_that_is_long_quiet_finishes() {
    let world = World::new();
    world.commit(&[(".gitattributes", "README filter=slow\n")]);
    arm_slow_filter(&world);
    world.expect(&world.change("touch new"), "done", "");
}

#[test]
fn a_slow_landing_in_the_daemon_touches_the_checkout_only_at_its_end() {
    let world = World::new();
    world.commit(&[(".gitattributes", "z filter=slow\n"), ("z", "old\n")]);
    world.write("app/README", "Mine\n");
    let id = world.expect(&world.change("echo new | tee README z"), "approval", "uncommitted_work");
    world.git(&["checkout", "README"]);
    arm_slow_filter(&world);
    let _daemon = world.serve();
    until(|| world.home.join("slow").exists(), |is_waiting| !is_waiting);
    assert_eq!([world.read("app/README"), world.read("app/z")], ["An app\n", "old\n"]);
    world.reaches(&id, "state", "done");
    assert_eq!((world.read("app/z"), world.sh("git status --porcelain")), ("new\n".into(), String::new()));
    assert!(!world.app.join(".git/index.lock").exists());
}

#[test]
fn the_export_can_be_compressed() {
    let world = World::new();
    world.add("One", &["--hold"]);
    std::fs::write(world.home.join("export.gz"), world.serve().get_compressed("/api/v1/export")).unwrap();
    let export: Value = serde_json::from_str(&world.sh("gzip -dc ~/export.gz")).unwrap();
    assert_eq!(export["tasks"][0]["title"], "One");
}

#[test]
fn millions_of_items_are_refused_in_little_memory() {
    let world = World::on_sqlite();
    let items = |item: &str| format!("{}{item}", format!("{item},").repeat(3_000_000));
    let task = r#"{"id":1,"title":"x"}"#;
    for (name, content) in [
        ("list.md", "- x\n".repeat(3_000_000)),
        ("export.json", format!(r#"{{"offpeak":1,"tasks":[{}]}}"#, items("{}"))),
        (
            "tasks.json",
            format!(
                r#"{{"projects":[{{"projectId":"1","initialPrompt":"p","tasks":[{}]}}]}}"#,
                std::iter::repeat_n(task, 300_000).collect::<Vec<_>>().join(",")
            ),
        ),
    ] {
        world.write(name, &content);
        let limit = if cfg!(target_os = "linux") { "ulimit -v 2000000" } else { ":" };
        let said =
            world.sh(&format!("{limit}; OFFPEAK_HOME=~/data '{}' import ~/{name} 2>&1 || echo $?", offpeak_program()));
        assert!(said.contains("more tasks than the limit") && said.ends_with("\n1"), "{name}: {said}");
    }
}

#[test]
fn an_export_that_offpeak_cannot_have_written_is_refused() {
    let world = World::new();
    let place = json!({ "root": world.path("app") });
    for export in [
        json!({ "offpeak": 1, "tasks": [{ "title": "x", "job": {} }] }),
        json!({ "offpeak": 1, "tasks": [{ "title": "x", "place": place, "job": { "progress": { "head": "--output=x" } } }] }),
        json!({ "offpeak": 1, "tasks": [{ "title": "x", "created_at": 1, "started_at": i64::MIN }] }),
        json!({ "offpeak": 1, "records": [["control", "", { "paused": "yes" }]] }),
    ] {
        world.write("export.json", &export.to_string());
        assert_eq!(world.refused(&["import", &world.path("export.json")])["code"], "bad_import", "{export}");
    }
    assert_eq!(world.json(&["list"]), json!([]));
}

#[test]
#[ignore = "takes a minute; scripts/test runs it"]
fn a_task_lands_in_a_repository_of_200_000_files() {
    let world = World::on_sqlite();
    for folder in 0..400 {
        for file in 0..500 {
            world.write(&format!("app/src/{folder}/{file}.txt"), &format!("{}\n", file % 50));
        }
    }
    world.sh("git add -A; git -c gc.auto=0 commit -qm Many");
    world.expect(&world.change("echo new > src/7/7.txt; rm src/8/8.txt"), "done", "");
    assert_eq!((world.read("app/src/7/7.txt"), world.sh("git status --porcelain")), ("new\n".into(), String::new()));
}
