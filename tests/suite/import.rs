//! Importing taskqueue-mcp's files, plain exports and jotted lists.

use serde_json::{Value, json};

use crate::support::{World, assert_matches, column, succeeded, together};

const CURRENT: &str = include_str!("../data/taskqueue/current-1.4.1.json");
const JAPANESE: &str = include_str!("../data/taskqueue/japanese-id-gaps.json");
const LEGACY: &str = include_str!("../data/taskqueue/legacy-requests.json");

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn import_as(world: &World, name: &str, content: &str, options: &[&str]) -> Value {
    world.write(name, content);
    world.json(&[&["import", &world.path(name)], options].concat())
}

fn import(world: &World, content: &str) -> Value {
    import_as(world, "tasks.json", content, &[])
}

fn exported(world: &World) -> Value {
    parse(&world.ok(&["export", "--format", "taskqueue"]))
}

/// The projects and the tasks that an import added, and how many of both it skipped.
fn counts(report: &Value) -> [u64; 3] {
    ["projects", "tasks", "skipped"].map(|field| report[field].as_u64().unwrap())
}

fn project(number: u64, tasks: &[u64]) -> Value {
    let tasks: Vec<_> =
        tasks.iter().map(|n| json!({ "id": format!("task-{n}"), "title": format!("Task {n}") })).collect();
    json!({ "projectId": format!("proj-{number}"), "initialPrompt": format!("Goal {number}"), "tasks": tasks })
}

fn file(projects: &[Value]) -> String {
    json!({ "projects": projects }).to_string()
}

#[test]
fn a_file_comes_back_as_it_went_in_with_a_bom_and_repeated_too() {
    for sample in [CURRENT, JAPANESE] {
        let world = World::new();
        let content = format!("\u{feff}{}", sample.replace('\n', "\r\n"));
        let [projects, tasks, _] = counts(&import(&world, &content));
        assert_eq!(counts(&world.json(&["import", &world.path("tasks.json")])), [0, 0, projects + tasks]);
        assert_eq!(exported(&world), parse(sample));
        assert_eq!(world.read("tasks.json"), content);
    }
}

#[test]
fn the_older_shapes_are_read_as_manual_approval() {
    let world = World::new();
    import(&world, LEGACY);
    let projects = &exported(&world)["projects"];
    let (blog, domain) = (&projects[0], &projects[1]);
    assert_eq!([&blog["projectId"], &blog["projectPlan"]], ["proj-1", "Export, import, redirect."]);
    assert_eq!([&blog["autoApprove"], &domain["completed"]], [false, true]);
    let states: Value =
        blog["tasks"].as_array().unwrap().iter().map(|task| json!([task["status"], task["approved"]])).collect();
    assert_eq!(states, json!([["done", true], ["done", false], ["not started", false]]));

    import(&world, &file(&[project(1741234567890, &[1741234567891])]));
    assert_eq!(exported(&world)["projects"][2]["autoApprove"], false);
    assert_eq!(world.add("Next", &["--for", "workers"]), "task-1741234567892");
}

#[test]
fn ids_that_are_taken_are_replaced_and_reported_and_the_order_stays() {
    let world = World::new();
    world.ok(&["project", "new", "Mine", "--task", "One", "--task", "Two"]);
    let renumbered = json!([["proj-1", "proj-5"], ["task-1", "task-7"], ["task-2", "task-8"]]);
    assert_eq!(import(&world, CURRENT)["renumbered"], renumbered);
    let projects = &exported(&world)["projects"];
    assert_eq!(column(&projects[0]["tasks"], "title"), ["One", "Two"]);
    assert_eq!(column(&projects[4]["tasks"], "title"), column(&parse(CURRENT)["projects"][0]["tasks"], "title"));
    world.ok(&["rm", "task-4"]);
    assert_eq!(counts(&import(&world, CURRENT)), [0, 0, 10], "what was deleted since stays deleted");
}

#[test]
fn an_id_that_a_file_holds_twice_costs_neither_holder_nor_anyone_else_their_id() {
    let world = World::new();
    let mut twin = project(1, &[2]);
    twin["initialPrompt"] = "Twin".into();
    let content = file(&[project(1, &[1, 1]), twin, project(2, &[3])]);
    assert_eq!(counts(&import(&world, &content)), [3, 4, 0]);
    assert_eq!(column(&exported(&world)["projects"], "initialPrompt"), ["Goal 1", "Goal 2", "Twin"]);
    assert_eq!(counts(&import(&world, &content)), [0, 0, 7]);
}

#[test]
fn a_file_with_any_fault_is_refused_whole() {
    let world = World::new();
    let (bad_id, bad_status) = (CURRENT.replacen("task-6", "six", 1), CURRENT.replacen("not started", "later", 1));
    for content in ["", &CURRENT[..CURRENT.len() - 40], &bad_id, &bad_status, "{}", r#"{"offpeak":99}"#] {
        world.write("app/bad.json", content);
        let refusal = world.refuses("bad.json cannot be imported", &["import", "bad.json"]);
        assert_matches(&refusal, "(?s)cannot be imported.*Nothing was changed");
    }
    assert_eq!(exported(&world), json!({ "projects": [] }));
}

#[test]
fn taskqueue_mcp_s_own_file_is_imported_on_first_use_once_also_by_four_servers_together() {
    let world = World::new();
    let data = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let own_file = format!("{data}/taskqueue-mcp/tasks.json");
    world.write(&own_file, CURRENT);
    for mut mcp in together(4, |_| world.mcp()) {
        assert_eq!(column(&mcp.call("list_tasks", json!({}))["tasks"], "id").len(), 6);
    }
    world.write(&own_file, &file(&[project(9, &[])]));
    assert_eq!(exported(&world), parse(CURRENT));
}

#[test]
fn task_manager_file_path_selects_a_store_of_its_own_and_every_reminder_names_it() {
    let world = World::new();
    world.commit(&[("tasks.json", CURRENT)]);
    let path = world.path("app/tasks.json");
    let mut mcp = world.mcp_by(world.offpeak(&["mcp"]).env("TASK_MANAGER_FILE_PATH", &path));
    let waiting = json!({ "projectId": "proj-1", "taskId": "task-2" });
    assert!(mcp.refusal("delete_task", waiting.clone()).contains(&format!("offpeak --file-path {path} approve")));
    let reminder = mcp.refusal("approve_task", waiting.clone());
    world.ok(&reminder.split_once("run: offpeak ").unwrap().1.split(' ').collect::<Vec<_>>());
    assert_eq!(mcp.call("read_task", waiting)["task"]["approved"], true);
    assert_eq!(world.json(&["-f", &path, "list-tasks"]).as_array().unwrap().len(), 4);
    assert_eq!(world.json(&["list-tasks"]), json!([]));
    assert_eq!(world.sh("git status --porcelain"), "");

    let mut with_both = world.offpeak(&["--json", "list-tasks", "--file-path", "new/tasks.json"]);
    let listed = parse(&succeeded(with_both.env("TASK_MANAGER_FILE_PATH", &path)));
    assert_eq!(listed, json!([]), "the option beats the variable, and the file need not exist");
}

#[test]
fn a_plain_export_carries_everything_to_another_store_and_is_harmless_in_its_own() {
    let (world, other) = (World::new(), World::new());
    import(&world, CURRENT);
    world.ok(&["project", "new", "Binned", "--task", "Kept in the bin"]);
    world.ok(&["project", "rm", "proj-5"]);
    let first = world.add("First", &["--check", "true", "--priority", "high", "--hold"]);
    world.add("Second", &["--after", &first]);
    world.ok(&["rm", &world.add("Deleted", &[])]);
    let path = world.path("all.json");
    world.ok(&["export", &path]);
    let before = parse(&world.read("all.json"));

    other.ok(&["import", &path]);
    for store in [&world, &other] {
        assert_eq!(counts(&store.json(&["import", &path]))[..2], [0, 0]);
        let after = parse(&store.ok(&["export"]));
        for part in ["projects", "tasks", "events"] {
            assert_eq!(after[part], before[part], "{part}");
        }
        store.ok(&["project", "restore", "proj-5"]);
        assert_eq!(store.show("task-7")["title"], "Kept in the bin");
        assert_eq!(store.add("Next", &[]), "task-11");
    }
}

#[test]
fn a_task_that_ran_keeps_its_log_diff_and_evidence_also_under_a_new_id() {
    let (world, other) = (World::new(), World::new());
    let turns = json!([{ "run": ["echo new > README"], "say": "Rewrote it." }]);
    world.write("script.json", &json!({ "usage": [7, 9], "turns": turns }).to_string());
    world.add("Rewrite", &["--check", "grep new README"]);
    world.ok(&["run"]);
    world.add("Later", &["--after", "task-1"]);
    other.add("Mine", &["--for", "workers"]);
    assert_eq!(import(&other, &world.ok(&["export"]))["renumbered"], json!([["task-1", "task-3"]]));
    assert_matches(&other.ok(&["log", "task-3"]), "Rewrote it");
    assert_matches(&other.ok(&["diff", "task-3"]), r"(?m)^\+new$");
    assert_eq!(other.show("task-3")["evidence"]["check"]["exit_code"], 0);
    assert_eq!(other.show("task-2")["after"], json!(["task-3"]));
    assert_eq!(other.json(&["status"])["usage"]["five_hour"]["used"], 7.0);
}

#[test]
fn an_import_that_adds_to_a_deleted_project_keeps_what_is_in_the_bin() {
    let world = World::new();
    import(&world, &file(&[project(1, &[1])]));
    world.ok(&["project", "rm", "proj-1"]);
    import(&world, &file(&[project(1, &[1, 2])]));
    world.ok(&["project", "restore", "proj-1"]);
    assert_eq!(column(&exported(&world)["projects"][0]["tasks"], "title"), ["Task 1", "Task 2"]);
}

#[test]
fn a_jotted_list_becomes_tasks_and_what_is_left_out_is_counted() {
    let world = World::new();
    let list = "# Tonight\nSome words.\n- [ ] Run the tests\n- [x] Old\n1. Fix this config\n```yaml\n- not a task\n```\n\
                ・索引を張る\n- Run the tests\n";
    let notes = json!(["Left out 1 ticked as done.", "Left out 1 lines that are not list items."]);
    assert_eq!(import_as(&world, "todo.md", list, &["--dir", ".", "--hold"])["notes"], notes);
    let tasks = world.json(&["list"]);
    assert_eq!(column(&tasks, "title"), ["Run the tests", "Fix this config", "索引を張る", "Run the tests"]);
    assert_eq!([&tasks[1]["state"], &tasks[1]["prompt"]], ["held", "Fix this config\n```yaml\n- not a task\n```"]);
    assert_eq!(counts(&import_as(&world, "todo.md", list, &["--dir", "."])), [0, 0, 4]);
    assert_eq!(counts(&import_as(&world, "todo.txt", "One\r\n\r\nTwo\r\n", &["--for", "workers"])), [0, 2, 0]);
}
