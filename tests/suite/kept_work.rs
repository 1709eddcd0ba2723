//! What the agent made either lands, on the branch that was named, or is kept and named.

use serde_json::{Value, json};

use crate::support::{World, text, until};

fn left_out(task: &Value) -> &Value {
    &task["evidence"]["left_out"]["files"]
}

fn kept(task: &Value, file: &str) -> String {
    std::fs::read_to_string(format!("{}/{file}", text(&task["evidence"]["left_out"]["folder"]))).unwrap()
}

#[test]
fn a_stale_branch_lock_leaves_the_checkout_as_it_was_and_it_lands_later() {
    let world = World::new();
    world.write("app/.git/refs/heads/main.lock", "");
    let task = world.change("echo new > README");
    assert_eq!(world.sh("git status --porcelain"), "");
    let id = world.expect(&task, "approval", "git_locked");
    assert!(text(&task["reason"]).contains("main.lock"));
    world.sh("rm .git/refs/heads/main.lock");
    let _daemon = world.serve();
    world.reaches(&id, "state", "done");
    assert_eq!(world.read("app/README"), "new\n");
}

#[test]
fn a_switch_of_branches_during_signing_does_not_move_the_change() {
    let world = World::new();
    let signature = r"cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\n-----END PGP SIGNATURE-----\n'";
    world.program("gpg", &format!("git -C ~/app switch -qc other; {signature}"));
    world.sh("git config gpg.program ~/gpg; git config commit.gpgsign true");
    world.expect(&world.change("echo new > README"), "done", "");
    assert_eq!([world.sh("git show main:README"), world.sh("git show other:README")], ["new", "An app"]);
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn an_edit_that_git_was_told_to_overlook_is_not_overwritten() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let world = World::new();
        world.sh(&format!("git update-index {flag} README; echo mine > README"));
        let id = world.expect(&world.change("echo new > README"), "approval", "uncommitted_work");
        world.write("app/README", "An app\n");
        world.expect(&world.task(&["approve", &id]), "done", "");
        assert_eq!(world.read("app/README"), "new\n");
    }
}

#[test]
fn an_ignored_file_lands_if_forced() {
    let world = World::new();
    world.write(".config/git/ignore", "*.sql\n");
    world.expect(&world.change("echo x > 002.sql; git add -f 002.sql; touch code"), "done", "");
    assert_eq!(world.sh("git show --format= --name-only"), "002.sql\ncode");
}

#[test]
fn other_ignored_work_is_kept_and_named_and_comes_back_for_a_revision() {
    let world = World::new();
    world.commit(&[(".gitignore", "*.sql\n.env\nbuild/\n")]);
    world.write("app/.env", "A=1\n");
    let task =
        world.change("echo x > 002.sql; echo B=2 >> .env; mkdir -p src/build; echo y > src/build/steps.py; touch code");
    let id = world.expect(&task, "approval", "left_out");
    assert_eq!(left_out(&task), &json!([".env", "002.sql", "src/build/steps.py"]));
    assert_eq!([kept(&task, "002.sql"), kept(&task, ".env")], ["x\n", "A=1\nB=2\n"]);

    world.script(json!([{ "run": ["git add -f 002.sql src/build"] }]));
    assert_eq!(left_out(&world.task(&["revise", &id, "Add them"])), &json!([".env"]));
    let task = world.task(&["approve", &id]);
    assert_eq!(world.sh("git show --format= --name-only"), "002.sql\ncode\nsrc/build/steps.py");
    assert_eq!((kept(&task, ".env"), world.read("app/.env")), ("A=1\nB=2\n".into(), "A=1\n".into()));
    assert!(world.ok(&["show", &id]).contains("Left out  .env"));
}

#[test]
fn build_output_and_what_the_check_writes_hold_nothing_up() {
    let world = World::new();
    world.commit(&[(".gitignore", "*.o\ndist\nprogram\nreport.xml\n")]);
    world.script(json!([{ "run": ["mkdir dist; touch code a.o dist/app.js report.xml; cp /bin/sh program"] }]));
    world.expect(&world.work("Build", &["--check", "touch report.xml"]), "done", "");
}

fn with_submodule() -> World {
    let world = World::new();
    world.sh("git init -q ~/lib; cd ~/lib; echo 42 | tee answer other; git add .; git commit -qm Lib");
    world.sh("git -c protocol.file.allow=always submodule -q add ~/lib lib; git commit -qm Lib");
    world
}

#[test]
fn edits_in_a_submodule_are_kept_and_named() {
    let world = with_submodule();
    let task = world.change("echo 43 > lib/answer; touch code");
    world.expect(&task, "approval", "left_out");
    assert_eq!((left_out(&task), kept(&task, "lib/answer")), (&json!(["lib/answer"]), "43\n".into()));
    assert_eq!(left_out(&world.change("rm lib/other")), &json!(["lib/other"]));
    world.script(json!([{ "run": ["touch more"] }]));
    assert_eq!(left_out(&world.task(&["revise", "2", "More"])), &json!(["lib/other"]));
}

#[test]
fn a_submodule_s_edits_are_kept_also_under_a_name_that_suggests_output() {
    let world = with_submodule();
    world.sh("mkdir vendor; git mv lib vendor/lib; git commit -qm Move");
    assert_eq!(left_out(&world.change("echo 43 > vendor/lib/answer; touch code")), &json!(["vendor/lib/answer"]));
}

#[test]
fn an_ignored_fixture_is_named_to_the_agent_and_what_looks_like_output_is_still_kept() {
    let world = World::new();
    world.commit(&[(".gitignore", "*.log\nbuild\n.yarn\n")]);
    world.script(json!([
   { "when": "without these, which are not part of your change: tests/a.log", "run": ["git add -f tests/a.log"] },
   { "run": ["mkdir -p tests build; echo x | tee tests/a.log build/release.sh; touch code"] }]));

    let id = world.expect(&world.work("Test", &["--check", "test ! -e code || cat tests/a.log"]), "done", "");
    assert_eq!(world.sh("git ls-files tests"), "tests/a.log");
    assert_eq!(world.read(&format!("data/work/kept/{id}/build/release.sh")), "x\n");
    assert!(world.ok(&["log", &id]).contains("build/release.sh"));
    world.expect(&world.change("mkdir -p .yarn; touch .yarn/y.patch; git add -f .yarn/y.patch"), "done", "");
    assert!(world.sh("git ls-files .yarn").contains("y.patch"));
}

#[test]
fn what_is_only_in_the_agent_s_stash_side_branch_or_index_is_kept_as_a_patch() {
    for (command, patch, line) in [
        ("echo fix >> README; git stash -q", "stash", "+fix"),
        ("git switch -qc fix; echo fix >> README; git commit -qam Fix; git switch -q -", "heads-fix", "+fix"),
        ("git rm -q --cached README", "index", "deleted file"),
        ("git update-index --chmod=+x README", "index", "new mode 100755"),
    ] {
        let world = World::new();
        let task = world.change(&format!("{command}; touch code"));
        world.expect(&task, "approval", "left_out");
        assert!(kept(&task, &format!(".git/left-out/{patch}.patch")).contains(line), "{command}");
    }
    let world = World::new();
    world.expect(
        &world.change("git switch -qc fix; echo fix >> README; git commit -qam Fix; git branch copy"),
        "done",
        "",
    );
}

#[test]
fn a_private_file_stays_private() {
    let world = World::new();
    world.sh("chmod 600 README");
    let id = world.expect(&world.change("echo new > README"), "done", "");
    world.ok(&["undo", &id]);
    assert!(world.sh("ls -l README").starts_with("-rw-------"));
}

#[test]
fn a_submodule_is_removed_whole_however_the_agent_goes_about_it() {
    for removal in ["rm -r lib .gitmodules", "rm -r lib", "git rm -q --cached lib; rm .gitmodules", ": > .gitmodules"] {
        let world = with_submodule();
        world.expect(&world.change(removal), "done", "");
        assert_eq!(world.sh("git ls-files lib; git grep submodule || true"), "", "{removal}");
    }
}

#[test]
fn a_file_whose_filter_did_not_run_is_refused() {
    for setup in [
        "git config filter.secret.clean 'tr a-z n-za-m'; git switch -qc old HEAD^",
        "git config -f ~/extra filter.secret.clean 'tr a-z n-za-m'; git config include.path ~/extra",
    ] {
        let world = World::new();
        world.commit(&[(".gitattributes", "*.key filter=secret\n")]);
        world.sh(setup);
        world.script(json!([{ "when": "One", "run": ["echo plain > a.key"] }, { "run": ["echo plain > b.key; rm .gitattributes"] }]));
        for prompt in ["One", "Two"] {
            world.expect(&world.work(prompt, &["--check", "true", "--branch", "main"]), "approval", "git_filter");
        }
    }
}

#[test]
fn a_deleted_project_s_change_outlasts_clean_up() {
    let world = World::new();
    world.script(json!([{ "run": ["echo new > README"] }]));
    world.ok(&["project", "new", "Ship", "--task", "Build", "--manual"]);
    world.ok(&["project", "hand-over", "proj-1", "--check", "true"]);
    world.expect(&world.task(&["run", "1"]), "approval", "ask");
    world.ok(&["project", "rm", "proj-1"]);
    // As long unused as if twelve other repositories had taken its place.
    world.sh("touch -t 200001010000 ~/data/work/*/vault.git/info/exclude");
    let daemon = world.serve();
    until(|| world.sh("ls -d ~/data/work/*/copy 2>/dev/null || true"), String::is_empty);
    drop(daemon);
    world.ok(&["project", "restore", "proj-1"]);
    world.expect(&world.task(&["approve", "1"]), "done", "");
    assert_eq!(world.read("app/README"), "new\n");
}

#[test]
fn stopped_work_in_place_is_named_when_cancelled_and_when_deleted() {
    let world = World::new();
    world.script(json!([{ "run": ["echo new >> README"], "say": "OFFPEAK_QUESTION: More?" }]));
    let id = world.expect(&world.work("Edit", &["--in-place"]), "question", "question");
    assert!(text(&world.json(&["cancel", &id])["reason"]).contains("discard"));
    assert!(world.ok(&["rm", &id]).contains("stay in your folder: README"));
}
