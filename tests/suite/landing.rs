//! Landing and undoing in a repository that the person goes on using.

use serde_json::json;

use crate::support::{Sleeper, World, assert_matches, text};

/// A verified change to `a.txt` and `new.txt` that waits for approval.
fn waiting(check: &str) -> (World, String) {
    let world = World::new();
    world.set("approve", "ask");
    world.sh("echo old | tee a.txt b.txt; git add .; git commit -q --amend --no-edit");
    world.script(json!([{ "run": ["echo agent > a.txt; echo agent > new.txt"], "say": "Changed it." }]));
    let id = world.expect(&world.work("Change", &["--check", check]), "approval", "ask");
    (world, id)
}

#[test]
fn on_a_branch_that_has_moved_the_check_runs_again_first() {
    let (world, id) = waiting("test ! -e poison");
    world.script(json!([{ "when": "Fix the cause", "run": ["rm poison"] }]));
    world.commit(&[("poison", "")]);
    world.expect(&world.task(&["approve", &id]), "approval", "ask");
    assert_eq!(world.subjects("HEAD"), ["Mine", "Start"]);
    world.sh("echo mine > b.txt; git commit -qam Harmless");
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!(world.subjects("HEAD"), ["Change", "Harmless", "Mine", "Start"]);
    assert_eq!([world.read("app/a.txt"), world.read("app/b.txt")], ["agent\n", "mine\n"]);
}

#[test]
fn conflicts_go_back_to_the_agent_and_the_result_is_reviewed_again() {
    let (world, id) = waiting("true");
    let keep_both = "grep -v '^[<=>]' a.txt > both; mv both a.txt";
    world.script(json!([{ "when": "conflicts with it in: a.txt", "run": [keep_both], "say": "Resolved." }]));
    world.commit(&[("a.txt", "mine\n")]);
    // Resolving spends quota, so it takes its turn in the queue.
    assert_matches(&world.refuses("queued", &["approve", &id]), r"(?s)queued.*Conflicts +a\.txt");
    world.expect(&world.task(&["run"]), "approval", "ask");
    assert_matches(&world.ok(&["show", &id]), "review 2×");
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!(world.read("app/a.txt"), "mine\nagent\n");
    assert_eq!(world.sh("git log -1 --format=%b"), "Resolved.\n\nOffpeak-Task: task-1\nOffpeak-Check: true");
}

#[test]
fn conflict_markers_never_land() {
    let (world, id) = waiting("true");
    world.script(json!([{ "when": "conflicts with it" }]));
    world.commit(&[("a.txt", "mine\n")]);
    world.task(&["approve", &id]);
    world.expect(&world.task(&["run"]), "failed", "conflicts");
    assert_matches(&world.ok(&["show", &id]), "agent 3×");
    assert_eq!(world.subjects("HEAD"), ["Mine", "Start"]);
    assert_eq!(world.read("app/a.txt"), "mine\n");
}

#[test]
fn uncommitted_work_blocks_landing_only_where_it_overlaps_and_landing_retries_by_itself() {
    let (world, id) = waiting("true");
    world.sh("echo dirty > a.txt; echo staged > b.txt; echo untracked > new.txt; git add b.txt");
    let refused = world.task(&["approve", &id]);
    world.expect(&refused, "approval", "uncommitted_work");
    assert_matches(text(&refused["reason"]), r"in a\.txt, new\.txt\.");
    assert_matches(&world.ok(&["show", &id]), "Next +Commit or stash");
    assert_eq!([world.read("app/a.txt"), world.read("app/new.txt")], ["dirty\n", "untracked\n"]);
    let _daemon = world.serve();
    world.sh("echo old > a.txt; rm new.txt");
    world.reaches(&id, "state", "done");
    assert_eq!([world.read("app/a.txt"), world.sh("git status --porcelain")], ["agent\n", "M  b.txt"]);
}

#[test]
fn a_branch_in_mid_rebase_refuses_until_that_is_over() {
    let (world, id) = waiting("true");
    world.sh("! git rebase --root --exec false");
    world.expect(&world.task(&["approve", &id]), "approval", "branch_busy");
    world.git(&["rebase", "--abort"]);
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!(world.subjects("HEAD"), ["Change", "Start"]);
}

#[test]
fn it_lands_on_the_recorded_branch_wherever_that_is_checked_out() {
    let (world, id) = waiting("true");
    world.sh("git switch -qc feature; git worktree add -q ~/elsewhere main");
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!([world.read("elsewhere/a.txt"), world.sh("git -C ~/elsewhere status --porcelain")], ["agent\n", ""]);
    world.sh("git worktree remove ~/elsewhere");
    world.expect(&world.task(&["undo", &id]), "cancelled", "undone");
    assert_eq!(world.subjects("main"), ["Revert \"Change\"", "Change", "Start"]);
    assert_eq!(world.subjects("HEAD"), ["Start"]);
    assert_eq!(world.read("app/a.txt"), "old\n");
}

#[test]
fn a_branch_that_is_gone_refuses_and_the_change_can_be_sent_to_another() {
    let (world, id) = waiting("true");
    world.git(&["branch", "-m", "trunk"]);
    world.expect(&world.task(&["approve", &id]), "approval", "no_branch");
    world.ok(&["edit", &id, "--branch", "trunk"]);
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!(world.subjects("trunk"), ["Change", "Start"]);
}

#[test]
fn neither_a_signing_prompt_nor_a_hook_makes_landing_hang() {
    let ((world, id), sleeper) = (waiting("true"), Sleeper::new());
    for name in ["prompt", "pre-commit", "commit-msg", "post-merge", "reference-transaction"] {
        world.program(&format!("app/.git/hooks/{name}"), &sleeper.command);
    }
    world.sh("git config gpg.program ~/app/.git/hooks/prompt; git config commit.gpgsign true");
    std::thread::scope(|threads| {
        let approving = threads.spawn(|| world.task(&["approve", &id]));
        sleeper.wait_for(1);
        world.expect(&approving.join().unwrap(), "approval", "signing");
    });
    sleeper.wait_for(0);
    world.git(&["config", "commit.gpgsign", "false"]);
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!(world.subjects("HEAD"), ["Change", "Start"]);
}

#[test]
fn undo_takes_out_one_task_among_later_commits_and_refuses_by_name_where_it_cannot() {
    let (world, id) = waiting("true");
    world.ok(&["approve", &id]);
    world.write("app/a.txt", "mine\n");
    world.refuses("uncommitted changes in a.txt", &["undo", &id]);
    world.commit(&[("a.txt", "mine\n")]);
    world.refuses("same lines in a.txt", &["undo", &id]);
    world.expect(&world.show(&id), "done", "");
    world.commit(&[("a.txt", "agent\n"), ("b.txt", "later\n")]);
    world.expect(&world.task(&["undo", &id]), "cancelled", "undone");
    assert_eq!([world.read("app/a.txt"), world.read("app/b.txt")], ["old\n", "later\n"]);
    assert!(!world.app.join("new.txt").exists());
}
