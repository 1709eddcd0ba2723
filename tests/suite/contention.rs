//! Many processes at once.

use std::{collections::BTreeSet, thread};

use serde_json::json;

use crate::support::{World, column, text, together};

#[test]
fn first_commands_that_start_together_make_one_store() {
    let world = World::new();
    let ids: BTreeSet<_> = together(8, |n| world.add(&format!("Task {n}"), &[])).into_iter().collect();
    assert_eq!(ids, (1..=8).map(|n| format!("task-{n}")).collect());
}

#[test]
fn exactly_one_task_runs_at_a_time() {
    let world = World::new();
    // The pause gives a second agent time to show up, if there can be one.
    world.script(json!([{ "run": ["echo in >> ~/runs; sleep 0.2; echo x >> x.txt; echo out >> ~/runs"] }]));
    let ids: Vec<_> = (0..5).map(|n| world.add(&format!("Task {n}"), &["--check", "true", "--hold"])).collect();
    let _daemon = thread::scope(|threads| {
        threads.spawn(|| together(4, |n| world.ok(&["run", &ids[n]])));
        world.ok(&["release", &ids[4]]);
        world.serve()
    });
    assert_eq!(world.refused(&["serve", "--port", "0", "--no-open"])["code"], "daemon_runs");
    ids.iter().for_each(|id| drop(world.reaches(id, "state", "done")));
    assert_eq!(world.read("runs"), "in\nout\n".repeat(5));
    assert_eq!(world.read("app/x.txt"), "x\n".repeat(5));
}

#[test]
fn twenty_writers_through_all_doors_lose_nothing() {
    const EACH: usize = 5;
    let world = World::new();
    world.ok(&["project", "new", "Shared", "--task", "first"]);
    let daemon = world.serve();
    let written = together(20, |writer| {
        let mut mcp = (writer % 4 == 3).then(|| world.mcp());
        let write = |n| {
            let title = format!("{writer}.{n}");
            let id =
                match (&mut mcp, writer % 4) {
                    (Some(mcp), _) => {
                        let new = json!({ "projectId": "proj-1", "title": title, "description": "d" });
                        text(&mcp.call("create_task", new)["newTasks"][0]["id"]).to_owned()
                    }
                    (_, 0) => text(&world.json(&["edit", &world.add("Draft", &["--hold"]), "--title", &title])["id"])
                        .to_owned(),
                    (_, 1) => text(&daemon.post("/api/v1/tasks", &json!({ "prompt": title, "for": "workers" }))["id"])
                        .to_owned(),
                    _ => format!("task-{}", daemon.get(&format!("/tasks/add?title={title}"))["id"]),
                };
            (id, title)
        };
        (0..EACH).map(write).collect::<Vec<_>>()
    });
    let written: BTreeSet<_> = written.into_iter().flatten().chain([("task-1".into(), "first".into())]).collect();
    let listed = world.json(&["list", "--all"]);
    assert_eq!(column(&listed, "id").into_iter().zip(column(&listed, "title")).collect::<BTreeSet<_>>(), written);
    assert_eq!(daemon.get("/api/v1/tasks")["total"], 20 * EACH + 1);
}

#[test]
fn each_task_has_one_claimant() {
    let world = World::new();
    let tasks: Vec<_> = (1..=40).map(|n| json!({ "title": format!("{n}"), "description": "d" })).collect();
    world.mcp().call("create_project", json!({ "initialPrompt": "Shared", "tasks": tasks }));
    let daemon = world.serve();
    let claimed = together(20, |agent| {
        let mut mcp = (agent % 2 == 0).then(|| world.mcp());
        let claim = || {
            let task = match &mut mcp {
                Some(mcp) => mcp
                    .call("claim_next_task", json!({ "projectId": "proj-1", "agent": format!("a{agent}") }))["task"]
                    .take(),
                None => daemon.get(&format!("/tasks/take?project=proj-1&agent=a{agent}")),
            };
            let number: u32 = task["title"].as_str()?.parse().unwrap();
            daemon.get(&format!("/tasks/done?project=proj-1&id={number}&agent=a{agent}"));
            Some(number)
        };
        std::iter::from_fn(claim).collect::<Vec<_>>()
    });
    let mut claimed = claimed.concat();
    claimed.sort_unstable();
    assert_eq!(claimed, (1..=40).collect::<Vec<_>>());
}
