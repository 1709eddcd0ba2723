//! Landing in repositories that are set up unlike most.

use std::process::Command;

use serde_json::json;

use crate::support::World;

#[test]
fn a_repository_that_is_a_submodule_or_has_its_git_folder_elsewhere() {
    let world = World::new();
    world.sh("git init -q --separate-git-dir ~/elsewhere.git");
    world.expect(&world.change("echo new > README"), "done", "");
    assert_eq!(
        (world.read("app/README"), world.sh("git status --porcelain --ignored")),
        ("new\n".into(), String::new())
    );
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let world = World::new();
    world.commit(&[("in/a", "old\n"), ("out/a", "old\n")]);
    world.git(&["sparse-checkout", "set", "in"]);
    world.expect(&world.change("echo new | tee in/a in/b out/a out/b"), "done", "");
    assert_eq!(world.sh("git status --porcelain; ls . in; git show HEAD:out/b"), ".:\nREADME\nin\n\nin:\na\nb\nnew");
}

#[test]
#[ignore = "needs git-lfs; scripts/test runs it"]
fn lfs_that_is_installed_for_one_repository_works_as_if_for_all() {
    let world = World::new();
    world.sh("git lfs install --local; git lfs track '*.bin'; echo content > old.bin; git add -A; git commit -qm Lfs");
    world.script(json!([{ "run": ["head -c 5000000 /dev/zero > new.bin"] }]));
    world.expect(&world.work("Add", &["--check", "grep -x content old.bin"]), "done", "");
    assert!(world.sh("git show HEAD:new.bin | head -c 100").starts_with("version https://git-lfs"));
    assert_eq!((world.read("app/new.bin").len(), world.sh("git status --porcelain")), (5_000_000, String::new()));
}

/// An exFAT disk in a file, unmounted when dropped.
struct Disk(String);

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").args(["-l", &self.0]).status().unwrap();
    }
}

#[test]
#[ignore = "needs a disk that ignores case: a Mac's, or exfat-fuse and root; scripts/test runs it"]
fn a_rename_of_case_alone_lands_whole_on_a_disk_that_ignores_case() {
    let world = World::on_sqlite();
    let mut disks = Vec::new();
    if !world.home.join("APP").exists() {
        for folder in ["data/work", "app"] {
            let image = format!("~/{}.img", disks.len());
            world.sh(&format!("rm -rf ~/{folder}; mkdir -p ~/{folder}; cd; truncate -s 32M {image}; mkfs.exfat {image}; mount -t exfat-fuse -o loop {image} ~/{folder}"));
            disks.push(Disk(world.path(folder)));
        }
        world.git(&["init", "-q", "-b", "main"]);
    }
    world.commit(&[("button.js", "button\n"), ("Parts/a.js", "a\n"), ("main.js", "button.js\n")]);
    let task = world.change("mv button.js x; mv x Button.js; mv Parts x; mv x parts; echo Button.js > main.js");
    let id = world.expect(&task, "done", "");
    let state = "git ls-files '*.js'; ls -d *utton.js *arts; git status --porcelain";
    assert_eq!(world.sh(state), "Button.js\nmain.js\nparts/a.js\nButton.js\nparts");
    world.ok(&["undo", &id]);
    assert_eq!(world.sh(state), "Parts/a.js\nbutton.js\nmain.js\nParts\nbutton.js");
    world.expect(&world.change("touch other"), "done", "");
    assert_eq!(world.sh("git show --format= --name-only"), "other");
}

#[test]
fn a_checkout_whose_git_folder_is_a_link_or_that_was_moved_gets_its_files() {
    let world = World::new();
    world
        .sh("mv .git ~/elsewhere.git; ln -s ~/elsewhere.git .git; git worktree add -q ~/old -b side; mv ~/old ~/moved");
    world.expect(&world.change("echo new > README"), "done", "");
    world.expect(&world.work("There", &["--check", "true", "--dir", &world.path("moved")]), "done", "");
    assert_eq!([world.read("app/README"), world.read("moved/README")], ["new\n", "new\n"]);
    assert_eq!(world.sh("git status --porcelain; git -C ~/moved status --porcelain"), "");
}

#[test]
fn a_branch_whose_checkout_is_away_waits_for_it() {
    let world = World::new();
    world.sh("git worktree add -q ~/side -b side; mv ~/side ~/away");
    world.script(json!([{ "run": ["echo new > README"] }]));
    let id = world.expect(&world.work("Side", &["--check", "true", "--branch", "side"]), "approval", "branch_busy");
    world.sh("mv ~/away ~/side");
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!(world.read("side/README"), "new\n");
}

#[test]
fn a_folder_becomes_a_link_or_a_file_and_a_link_becomes_a_folder() {
    let world = World::new();
    world.commit(&[("a/b", "b\n")]);
    world.expect(&world.change("mv a c; ln -s c a"), "done", "");
    world.expect(&world.change("rm a; cp -r c a"), "done", "");
    world.sh("mkdir a/empty");
    world.expect(&world.change("rm -r a; echo file > a"), "done", "");
    assert_eq!([world.sh("git status --porcelain"), world.sh("cat a c/b")], ["", "file\nb"]);
}

#[test]
fn a_change_follows_its_repository_to_a_new_path() {
    let world = World::new();
    world.sh("git clone -q . ~/old");
    world.script(json!([{ "run": ["echo new > README"] }]));
    let id = world.expect(&world.work("Change", &["--dir", &world.path("old")]), "approval", "no_check");
    world.sh("mv ~/old ~/new");
    world.ok(&["edit", &id, "--dir", &world.path("new")]);
    world.expect(&world.task(&["approve", &id]), "done", "");
    assert_eq!(world.read("new/README"), "new\n");

    world.sh("mv ~/new ~/newer");
    world.ok(&["edit", &id, "--dir", &world.path("newer")]);
    world.ok(&["undo", &id]);
    assert_eq!(world.read("newer/README"), "An app\n");
}
