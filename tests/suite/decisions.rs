//! A decision applies to what was shown, and nothing that a person stopped or stored is undone by another action.

use serde_json::{Value, json};

use crate::support::{World, column, text};

fn states(world: &World, ids: &[&str]) -> Vec<String> {
    ids.iter().map(|id| text(&world.show(id)["state"]).to_owned()).collect()
}

#[test]
fn approving_a_diff_that_has_changed_is_refused() {
    let world = World::new();
    world.script(json!([{ "run": ["echo more >> README"] }]));
    let seen = world.work("Edit", &[]);
    let now = world.task(&["revise", "1", "More"]);
    let daemon = world.serve();
    let approve = |task: &Value| {
        daemon.try_post("/api/v1/tasks/1", &json!({ "action": "approve", "fingerprint": task["fingerprint"] }))
    };
    assert_eq!(approve(&seen).0, 409);
    world.refuses("has changed", &["approve", "1", "--fingerprint", text(&seen["fingerprint"])]);
    assert_eq!(approve(&now).1["state"], "done");
}

#[test]
fn an_answer_does_not_go_to_a_later_question_even_in_the_same_words() {
    let world = World::new();
    world.script(json!([{ "say": "OFFPEAK_QUESTION: Go on?" }]));
    let seen = world.work("Ask", &[]);
    world.expect(&world.task(&["answer", "1", "No"]), "question", "question");
    let answer = json!({ "action": "answer", "text": "Yes", "fingerprint": seen["fingerprint"] });
    assert_eq!(world.serve().try_post("/api/v1/tasks/1", &answer).0, 409);
}

#[test]
fn the_agent_hears_a_new_prompt_and_the_note_that_follows_it() {
    let world = World::new();
    world.script(json!([{ "run": ["echo \"$MESSAGE\" >> ~/heard; echo x >> README"] }]));
    world.expect(&world.work("Old words", &["--check", "false"]), "failed", "check_not_met");
    world.ok(&["edit", "1", "--prompt", "New words"]);
    world.task(&["revise", "1", "A note"]);
    assert!(["New words", "A note"].iter().all(|words| world.read("heard").contains(words)));
}

#[test]
fn every_action_takes_several_tasks_or_all_in_a_state() {
    let world = World::new();
    world.ok(&["pause"]);
    for prompt in ["One", "Two", "Three"] {
        world.add(prompt, &[]);
    }
    world.refuses("task-9 not found", &["cancel", "1", "9"]);
    assert_eq!(column(&world.json(&["cancel", "1", "2"]), "state"), ["cancelled", "cancelled"]);
    world.ok(&["edit", "cancelled", "--priority", "low"]);
    world.refuses("while task-1 is cancelled", &["hold", "1,3"]);
    assert_eq!(column(&world.json(&["retry", "cancelled"]), "priority"), ["low", "low"]);
    assert_eq!(states(&world, &["1", "2", "3"]), ["queued", "queued", "held"]);

    let outcome = world.serve().post(
        "/api/v1/actions",
        &json!({ "action": "discard", "tasks": ["queued", 3], "fingerprints": { "task-2": "old" } }),
    );
    assert_eq!(
        (column(&outcome["tasks"], "id"), column(&outcome["refused"], "id")),
        (vec!["task-1".into(), "task-3".into()], vec!["task-2".into()])
    );
}

#[test]
fn handing_over_a_project_leaves_stopped_tasks_stopped() {
    let world = World::new();
    world.script(json!([{ "run": ["echo step >> steps.txt"] }]));
    world.ok(&["project", "new", "Ship", "--task", "Never", "--task", "Now", "--task", "Later"]);
    world.ok(&["cancel", "1"]);
    world.ok(&["hold", "3"]);
    world.ok(&["project", "hand-over", "proj-1", "--check", "true"]);
    let _daemon = world.serve();
    world.reaches("2", "state", "done");
    assert_eq!(states(&world, &["1", "3"]), ["cancelled", "held"]);
    world.ok(&["release", "3"]);
    world.reaches("3", "state", "done");
}

#[test]
fn a_chain_keeps_its_order_without_its_middle() {
    for removal in ["rm", "cancel"] {
        let world = World::new();
        world.add("First", &["--hold"]);
        world.add("Second", &["--after", "1"]);
        world.add("Third", &["--after", "2"]);
        world.ok(&[removal, "2"]);
        let third = world.json(&["unlink", "3"]);
        assert_eq!((&third["after"], &third["reason_code"]), (&json!(["task-1"]), &json!("after")), "{removal}");
    }
}

#[test]
fn a_patrol_is_not_overwritten_by_a_new_one_and_a_built_in_one_can_be_reset() {
    let world = World::new();
    let built_in = world.json(&["patrol", "target", "bugs", "."]);
    world.refuses("already", &["patrol", "add", "Bugs", "--instructions", "Mine"]);
    world.ok(&["patrol", "set", "bugs", "--instructions", "Mine"]);
    let reset = world.json(&["patrol", "reset", "bugs"]);
    assert_eq!((&reset["instructions"], &reset["targets"]), (&built_in["instructions"], &built_in["targets"]));
}

#[test]
fn publishing_is_refused_while_the_checkout_lacks_a_listed_change() {
    let world = World::new();
    let survey = json!([{ "when": "survey", "data": { "candidates": [{ "title": "Explain", "detail": "It" }] } }]);
    world.write(
        "script.json",
        &json!({ "usage": [10, 10], "answers": survey, "turns": [{ "run": ["echo more >> README"] }] }).to_string(),
    );
    world.set(&format!("folders.{}.publish", world.path("app")), "cp README ~/published");
    world.ok(&["patrol", "target", "articles", ".", "--check", "true"]);
    world.ok(&["patrol", "run", "articles"]);
    world.ok(&["run", text(&world.json(&["patrol", "pick", "articles", "1"])["id"])]);
    world.sh("git switch -qc draft HEAD^");
    world.refuses("lacks task-2", &["patrol", "publish"]);
    world.sh("git merge -q --squash main; git commit -qm Squashed");
    world.ok(&["patrol", "publish"]);
    assert_eq!(world.read("published"), "An app\nmore\n");
}

#[test]
fn another_project_with_the_same_id_and_prompt_is_imported_as_its_own() {
    let world = World::new();
    let import = |titles: &[&str]| {
        let tasks: Vec<_> =
            (1..).zip(titles).map(|(id, title)| json!({ "id": format!("task-{id}"), "title": title })).collect();
        world.write(
            "tasks.json",
            &json!({ "projects": [{ "projectId": "proj-1", "initialPrompt": "Ship", "tasks": tasks }] }).to_string(),
        );
        world.json(&["import", &world.path("tasks.json")])["projects"].take()
    };
    let files: [&[&str]; 4] =
        [&["Set up", "Build"], &["Set up", "Paint"], &["Set up", "Build", "Tag"], &["Set up", "Paint"]];
    assert_eq!(files.map(import), [1, 1, 0, 0]);
    assert_eq!(world.titles(&["--project", "proj-1"]), ["Set up", "Build", "Tag"]);
    assert_eq!(world.titles(&["--project", "proj-2"]), ["Set up", "Paint"]);
}

#[test]
fn running_now_is_not_offered_while_a_prerequisite_rules_it_out() {
    let world = World::new();
    let first = world.add("First", &[]);
    let second = world.add("Second", &["--after", &first, "--hold"]);
    let offers_run = |id: &str| world.show(id)["actions"].as_array().unwrap().contains(&"run".into());
    assert!(offers_run(&first) && !offers_run(&second));
    assert_eq!(world.refused(&["run", &second])["code"], "cannot_run_now");
}
