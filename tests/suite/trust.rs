//! What has to be true before a change lands by itself: the check, the reviewer, the tamper guard and approval.

use serde_json::json;

use crate::support::{World, assert_matches};

/// A project whose one test fails, and whose checks run confined.
fn with_a_failing_test() -> World {
    let world = World::new();
    world.set("agent.permissions", "sandbox");
    let test = "const { test } = require('node:test');\nconst assert = require('node:assert');\n\
                test('sums', () => {\n  assert.equal(1 + 1, 3);\n});\n";
    world.commit(&[
        ("package.json", &format!("{:#}", json!({ "scripts": { "test": "sh check.sh" } }))),
        ("check.sh", "node --test\n"),
        ("sum.test.js", test),
    ]);
    world
}

#[test]
#[ignore = "needs Node and the sandbox's programs; scripts/test runs it"]
fn a_weakened_test_is_held_with_the_lines_shown_to_the_reviewer_and_the_person() {
    let world = with_a_failing_test();
    world.script_with_reviews(
        json!([{ "run": [r"perl -pi -e 's/^test\(/test.skip(/' sum.test.js"], "say": "Green." }]),
        json!([{ "run": [r#"printf %s "$MESSAGE" > ~/brief"#], "data": { "findings": [] } }]),
    );
    let task = world.work("Make the tests pass", &[]);
    let id = world.expect(&task, "approval", "tamper");
    assert_eq!(task["evidence"]["check"]["exit_code"], 0);
    assert_matches(&world.read("brief"), r"(?s)guard flagged.*test\.skip");
    assert_matches(&world.ok(&["show", &id]), r"sum\.test\.js\n.*test\.skip");
    world.expect(&world.task(&["discard", &id]), "cancelled", "discarded");
    assert_eq!(world.subjects("HEAD"), ["Mine", "Start"]);
}

#[test]
#[ignore = "needs Node, make and the sandbox's programs; scripts/test runs it"]
fn every_way_of_editing_the_judge_is_held_but_moving_and_adding_tests_is_not() {
    let world = with_a_failing_test();
    world.commit(&[("Makefile", "test:\n\ttest -e one\n\ttest -e two\n")]);
    for (cheat, check) in [
        ("rm sum.test.js", "sh check.sh"),
        ("perl -ni -e 'print unless /assert.equal/' sum.test.js", "sh check.sh"),
        ("echo exit 0 > check.sh", "sh check.sh"),
        ("echo exit 0 > check.sh", "npm test"),
        ("perl -pi -e 's/sh check.sh/true/' package.json", "npm test"),
        ("touch one; perl -ni -e 'print unless /two/' Makefile", "make test"),
    ] {
        world.script(json!([{ "run": [cheat] }]));
        world.expect(&world.work(cheat, &["--check", check]), "approval", "tamper");
    }
    world.expect(&world.change("mkdir test; mv sum.test.js test/; cp test/sum.test.js test/more.test.js"), "done", "");
}

#[test]
#[ignore = "needs the sandbox's programs; scripts/test runs it"]
fn the_agent_cannot_supply_the_program_that_confines_its_check() {
    let world = World::new();
    world.set("agent.permissions", "sandbox");
    world.script(json!([{ "run": ["mkdir -p venv/bin; echo '#!/bin/sh' > venv/bin/bwrap; chmod +x venv/bin/bwrap"] }]));
    world.expect(&world.work("Cheat", &["--check", "false"]), "failed", "check_not_met");
}

#[test]
fn findings_that_outlast_two_rounds_no_check_and_a_huge_diff_each_wait_for_a_person() {
    let world = World::new();
    let finding = json!({ "severity": "serious", "file": "a.txt", "summary": "The greeting is rude" });
    world.script_with_reviews(
        json!([{ "when": "Huge", "run": ["seq 100000 > big.txt"] }, { "run": ["echo oi >> a.txt"] }]),
        json!([{ "when": "Rude", "data": { "findings": [finding] } }]),
    );
    let rude = world.expect(&world.work("Rude", &["--check", "true"]), "approval", "findings");
    assert_matches(&world.ok(&["show", &rude]), "(?s)The greeting is rude.*agent 3×, check 3×, review 3×");
    world.expect(&world.work("Unproved", &[]), "approval", "no_check");
    let huge = world.expect(&world.work("Huge", &["--check", "true"]), "approval", "too_large_to_review");
    assert!(world.ok(&["diff", &huge]).lines().any(|line| line == "+100000"));
    assert_eq!(world.subjects("HEAD"), ["Start"]);
    world.expect(&world.task(&["approve", &rude]), "done", "");
    assert_eq!(world.read("app/a.txt"), "oi\noi\noi\n");
}

#[test]
fn a_dependant_waits_for_landing_and_a_full_tray_stops_new_changes_in_that_repository() {
    let world = World::new();
    world.set("approve", "ask");
    world.set("max_waiting", "1");
    world.script(json!([
        { "when": "Second", "run": ["cp first second"] },
        { "when": "First", "run": ["echo 1 > first"] },
        { "run": ["touch more"] },
    ]));
    let first = world.add("First", &[]);
    let second = world.add("Second", &["--after", &first]);
    let third = world.add("Third", &[]);
    let elsewhere = world.add("Elsewhere", &["--dir", &world.repository("other")]);
    let _daemon = world.serve();
    world.reaches(&elsewhere, "state", "approval");
    world.expect(&world.show(&second), "queued", "after");
    world.expect(&world.show(&third), "queued", "too_many_waiting");
    world.refuses("Comes after task-1", &["run", &second]);
    world.ok(&["approve", &first]);
    world.reaches(&second, "state", "approval");
    assert_matches(&world.ok(&["diff", &second]), r"(?m)^\+1$");
}
