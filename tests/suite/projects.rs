//! Projects, through MCP and the CLI.

use serde_json::json;

use crate::support::{World, column};

#[test]
fn a_manual_project_stops_at_each_approval() {
    let world = World::new();
    let mut mcp = world.mcp();
    let tasks = json!([{ "title": "Build", "description": "b" }, { "title": "Tag", "description": "t" }]);
    mcp.call("create_project", json!({ "initialPrompt": "Ship", "tasks": tasks, "autoApprove": false }));
    let project = json!({ "projectId": "proj-1" });
    for id in ["task-1", "task-2"] {
        assert_eq!(mcp.call("get_next_task", project.clone())["task"]["id"], id);
        mcp.call("mark_task_done", json!({ "projectId": "proj-1", "taskId": id, "completedDetails": "Did it" }));
        assert!(mcp.try_call("approve_task", json!({ "projectId": "proj-1", "taskId": id })).is_err());
        assert_eq!(column(&mcp.call("list_tasks", json!({ "state": "pending_approval" }))["tasks"], "id"), [id]);
        world.refused(&["finalize", "proj-1"]);
        world.ok(&["approve", id]);
    }
    let finalized = world.json(&["finalize", "proj-1"]);
    assert_eq!((&finalized["finalized"], &finalized["approved"]), (&json!(true), &json!(2)));
}

#[test]
fn a_deleted_project_comes_back_whole_and_keeps_its_ids() {
    let world = World::new();
    world.ok(&["project", "new", "First", "--task", "a", "--task", "b"]);
    let before = world.json(&["project", "list"]);
    world.ok(&["project", "rm", "proj-1"]);
    assert_eq!(world.json(&["list"]), json!([]));
    assert_eq!(column(&world.json(&["project", "list", "--deleted"]), "prompt"), ["First"]);
    let second = world.json(&["project", "new", "Second", "--task", "c"]);
    assert_eq!([&second["id"], &second["tasks"][0]["id"]], ["proj-2", "task-3"]);

    world.ok(&["project", "restore", "proj-1"]);
    assert_eq!(world.json(&["project", "list"])[0], before[0]);
    assert_eq!(world.titles(&["--project", "proj-1"]), ["a", "b"]);
    assert_eq!(world.json(&["status"])["workers"]["queued"], 3);
}

#[test]
fn a_project_that_is_handed_over_runs_in_order() {
    let world = World::new();
    world.script(json!([{ "run": ["echo step >> steps.txt"] }]));
    world.ok(&["project", "new", "Ship", "--task", "Build", "--task", "Tag"]);
    world.ok(&["project", "hand-over", "proj-1", "--check", "test -f steps.txt"]);
    let _daemon = world.serve();
    world.reaches("2", "state", "done");
    assert_eq!(world.git(&["log", "--format=%s"]), "Tag\nBuild\nStart\n");
    assert_eq!(world.json(&["project", "list"])[0]["approved"], 2);
}
