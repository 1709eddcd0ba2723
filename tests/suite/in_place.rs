//! Working in the person's own folder, where only the agent's edits may be reversed.

use serde_json::json;

use crate::support::{World, changed_files};

#[test]
fn discarding_spares_files_that_the_agent_only_stopped_ignoring() {
    let world = World::new();
    world.write("notes/.gitignore", "data/\n");
    world.write("notes/data/db", "precious");
    world.script(json!([{ "run": ["echo '*.tmp' > .gitignore; touch new.txt"] }]));
    let task = world.work("Tidy the rules", &["--dir", &world.path("notes")]);
    assert_eq!(changed_files(&task), [".gitignore", "new.txt"]);
    world.ok(&["discard", "1"]);
    assert_eq!([world.read("notes/data/db"), world.read("notes/.gitignore")], ["precious", "data/\n"]);
    assert!(!world.home.join("notes/new.txt").exists());
}

#[test]
fn discard_reverses_only_the_agent_s_edits_and_refuses_by_name_a_file_that_changed_since() {
    let world = World::new();
    world.sh("mkdir ~/notes; cd ~/notes; echo old | tee a.txt b.txt gone.txt .env; echo .env > .gitignore");
    world.script(json!([
        { "when": "sends it back", "run": ["touch second"] },
        { "run": ["echo agent | tee a.txt .env; rm gone.txt"] },
    ]));
    let in_notes = ["--dir", &world.path("notes")];
    let id = world.expect(&world.work("Edit", &in_notes), "approval", "no_check");
    world.refuses("unfinished work in this folder", &["run", &world.add("Kept out", &in_notes)]);
    world.write("notes/b.txt", "mine\n");
    world.task(&["revise", &id, "More"]);
    assert!(!world.ok(&["diff", &id]).contains("mine"));

    world.write("notes/a.txt", "mine\n");
    world.refuses("a.txt changed since", &["discard", &id]);
    assert!(!world.home.join("notes/gone.txt").exists(), "a refusal reverses nothing");
    world.write("notes/a.txt", "agent\n");
    world.expect(&world.task(&["discard", &id]), "cancelled", "discarded");
    let contents = ["a.txt", "b.txt", "gone.txt", ".env"].map(|name| world.read(&format!("notes/{name}")));
    assert_eq!(contents, ["old\n", "mine\n", "old\n", "old\n"]);
    assert!(!world.home.join("notes/second").exists());
}

#[test]
fn a_folder_that_its_repository_ignores_is_worked_on_in_place_since_nothing_could_land_from_it() {
    let world = World::new();
    world.commit(&[(".gitignore", "scratch\n")]);
    world.write("app/scratch/toy/a.txt", "");
    world.script(json!([{ "run": ["echo hello > a.txt"] }]));
    world.expect(&world.work("Greet", &["--dir", "scratch/toy", "--check", "true"]), "done", "");
    assert_eq!(world.read("app/scratch/toy/a.txt"), "hello\n");
}

#[test]
fn the_home_folder_and_the_root_are_refused() {
    let world = World::new();
    for folder in [world.home.to_str().unwrap(), "/"] {
        world.refuses("does not work in place", &["add", "x", "--dir", folder]);
    }
}
