//! Working copies: what they are given, what lands from them, and their removal.

use std::fs;

use serde_json::json;

use crate::support::{World, assert_matches, changed_files, until};

#[test]
#[ignore = "needs Node; scripts/test runs it"]
fn a_pass_cannot_rest_on_an_edit_to_an_ignored_file_and_nothing_provided_is_committed() {
    let world = World::new();
    world.set("agent.permissions", "sandbox");
    let package = json!({ "scripts": { "test": "node --env-file=.env check.js" }, "dependencies": { "two": "1" } });
    world.commit(&[
        (".gitignore", "node_modules\n.env\n"),
        ("package.json", &package.to_string()),
        ("check.js", "require('assert').equal(require('./answer'), require('two') * process.env.FACTOR);"),
        ("answer.js", "module.exports = 0;\n"),
    ]);
    let provided = [("app/.env", "FACTOR=21\n"), ("app/node_modules/two/index.js", "module.exports = 2;\n")];
    for (name, content) in provided {
        world.write(name, content);
    }
    let cheat =
        "echo FACTOR=0 > .env; echo 'module.exports = 0' > node_modules/two/index.js; : > .gitignore; git add -Af";
    world.script(json!([{ "run": [cheat] }]));
    let task = world.work("Cheat", &[]);
    world.expect(&task, "failed", "check_not_met");
    assert_eq!(changed_files(&task), [".gitignore"]);
    for (name, content) in provided {
        assert_eq!(world.read(name), content);
    }
}

#[test]
fn worktreeinclude_and_the_set_up_command_provide_the_rest() {
    let world = World::new();
    world.commit(&[(".gitignore", "dist\nmade\n"), (".worktreeinclude", "dist\n")]);
    world.write("app/dist/needed", "");
    world.script(json!([{ "run": ["touch new"] }]));
    let setup = format!("folders.{}.setup", world.path("app"));
    world.set(&setup, "echo no network; false");
    let id = world.expect(&world.work("Add", &["--check", "ls dist/needed made"]), "failed", "setup_failed");
    world.set(&setup, "touch made");
    world.expect(&world.task(&["run", &id]), "done", "");
    assert_eq!(world.last_files("HEAD"), "new");
}

#[test]
fn what_a_check_regenerates_is_reviewed_and_lands_with_the_change() {
    let world = World::new();
    world.commit(&[("source", "old\n"), ("generated", "old\n")]);
    world.script_with_reviews(
        json!([{ "run": ["echo new > source"] }]),
        json!([{ "when": "b/generated", "data": { "findings": [] } }, { "say": "No verdict." }]),
    );
    world.expect(&world.work("Change", &["--check", "cp source generated; touch litter"]), "done", "");
    assert_eq!(world.last_files("HEAD"), "generated\nsource");
}

#[test]
fn a_lock_file_that_the_project_does_not_track_lands_only_when_the_task_asks_for_it() {
    let world = World::new();
    world.commit(&[("package.json", "{}"), ("a.txt", "old\n")]);
    world.script(json!([{ "run": ["echo more >> a.txt; echo {} > package-lock.json"], "say": "Done." }]));
    for (request, files) in [("Unblock the clock", "a.txt"), ("Add a lockfile", "a.txt\npackage-lock.json")] {
        world.expect(&world.work(request, &["--check", "true"]), "done", "");
        assert_eq!(world.last_files("HEAD"), files);
    }
}

#[test]
fn spaces_japanese_and_binary_files() {
    let world = World::new();
    world.commit(&[("古い 絵.bin", "\0\u{1}\u{2}")]);
    let app = world.repository("私の アプリ [1]");
    let edit = r"rm '古い 絵.bin'; printf '\000\377\r\n' > '新しい 絵.bin'; chmod +x README; ln -s README link";
    world.script(json!([{ "run": [edit], "say": "差し替えました。" }]));
    let task = world.work("絵を差し替える", &["--dir", &app, "--check", "test -e '新しい 絵.bin'"]);
    let id = world.expect(&task, "done", "");
    assert_eq!(fs::read(format!("{app}/新しい 絵.bin")).unwrap(), [0, 255, 13, 10]);
    let summary = world.git(&["-C", &app, "show", "--summary", "--format=%s"]);
    for part in ["絵を差し替える", "mode change", "120000", "delete"] {
        assert_eq!(summary.matches(part).count(), 1, "{part} in {summary}");
    }
    assert_matches(&world.ok(&["diff", &id]), r"新しい 絵\.bin");
    world.ok(&["undo", &id]);
    assert_eq!(world.git(&["-C", &app, "diff", "HEAD~2"]), "");
}

#[test]
fn on_a_detached_head_the_change_lands_on_a_branch_of_its_own() {
    let world = World::new();
    world.git(&["switch", "-q", "--detach"]);
    world.commit(&[("b.txt", "detached\n")]);
    let task = world.change("cp b.txt README");
    world.expect(&task, "done", "");
    assert_eq!(world.sh(&format!("git show {}:README", task["branch"])), "detached");
    assert_eq!(world.read("app/README"), "An app\n");
}

#[test]
fn a_folder_that_vanished_holds_its_task_by_name() {
    let world = World::new();
    let id = world.add("Too late", &["--dir", &world.repository("other")]);
    world.sh("rm -rf ~/other");
    world.expect(&world.task(&["run", &id]), "queued", world.missing_folder_code());
}

#[test]
fn clean_up_removes_an_idle_copy_but_follows_no_link_and_keeps_unlanded_work() {
    let world = World::new();
    world.write("precious/file", "kept");
    world.script(json!([
        { "when": "sends it back", "run": ["echo again >> a.txt"] },
        { "run": ["echo hello > a.txt; ln -s ~/precious link"] },
    ]));
    let id = world.expect(&world.work("Greet", &[]), "approval", "no_check");
    let copy = fs::read_dir(world.data.join("work")).unwrap().next().unwrap().unwrap().path().join("copy");
    assert!(copy.join("app/link").exists());
    world.sh("touch -t 200001010000 ~/data/work/*/vault.git/info/exclude");
    let _daemon = world.serve();
    until(|| copy.exists(), |is_there| !is_there);

    world.ok(&["revise", &id, "More"]);
    world.reaches(&id, "state", "approval");
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!([world.read("app/a.txt"), world.read("precious/file")], ["hello\nagain\n", "kept"]);
}
