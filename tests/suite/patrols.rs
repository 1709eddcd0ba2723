//! Patrols, whose state is kept as records beside their rounds.

use serde_json::json;

use crate::support::{World, column};

#[test]
fn a_survey_waits_for_picks_and_remembers_what_was_declined() {
    let world = World::new();
    let candidates =
        json!([{ "title": "teh", "detail": "In the README" }, { "title": "colour", "detail": "Spelling" }]);
    let survey = json!({ "when": "Find typos", "data": { "candidates": candidates, "findings": [] } });
    let script = json!({ "usage": [10, 10], "turns": [{ "run": ["touch fixed"] }], "answers": [survey] });
    world.write("script.json", &script.to_string());
    world.ok(&["patrol", "set", "typos", "--instructions", "Find typos", "--pace", "by hand"]);
    world.ok(&["patrol", "target", "typos", ".", "--check", "true"]);
    let patrol = || world.json(&["patrol", "list"])[3].take();

    world.ok(&["patrol", "run", "typos"]);
    assert_eq!(column(&patrol()["candidates"], "title"), ["teh", "colour"]);
    assert_eq!(world.json(&["status"])["needs_you"], 1);
    assert_eq!(world.json(&["patrol", "pick", "typos", "1"])["title"], "teh");
    assert_eq!(world.json(&["run"])["state"], "done");
    world.ok(&["patrol", "run", "typos"]);
    assert_eq!(column(&patrol()["candidates"], "title"), ["teh"]);

    world.ok(&["patrol", "rm", "typos"]);
    assert_eq!(column(&world.json(&["patrol", "list"]), "name"), ["bugs", "usability", "articles"]);
}
