//! Landing and undoing, interrupted at each git command in turn. `OFFPEAK_SEED` draws other variants.

use std::{fs::File, process::Stdio};

use crate::support::World;

/// Edits, adds and removes files, and turns a file into a folder.
const CHANGE: &str =
    "echo agent | tee a.txt z.txt; mkdir new; echo agent > new/file; rm gone.txt shape; mkdir shape; touch shape/file";
const FILES: &str = "find . -name .git -prune -o -type f -print | sort | xargs cksum";

/// A git in front of the real one runs `~/fault` before or after its nth call.
const GIT: &str = r#"PATH=${PATH#*:}
echo >> ~/calls
[ $(($(wc -l < ~/calls))) = "$STEP" ] || exec git "$@"
fault() (unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd ~/app; touch ~/struck; GIT=$$ CALLER=$PPID sh ~/fault >/dev/null 2>&1 </dev/null)
[ "$WHEN" = after ] || { fault; exec git "$@"; }
git "$@"; code=$?; fault; exit $code"#;

struct Trial {
    world: World,
    random: fastrand::Rng,
    faults: &'static [&'static str],
}

impl Trial {
    fn run(faults: &'static [&'static str]) {
        let world = World::on_sqlite();
        world.set("approve", "ask");
        world.commit(&[("a.txt", "old\n"), ("z.txt", "old\n"), ("gone.txt", "old\n"), ("shape", "old\n")]);
        world.program("bin/git", GIT);
        let seed = std::env::var("OFFPEAK_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut trial = Self { world, random: fastrand::Rng::with_seed(seed), faults };
        for step in 1.. {
            let before = trial.world.sh(FILES);
            let id = trial.world.expect(&trial.world.change(CHANGE), "approval", "ask");
            let struck =
                [trial.interrupt("approve", &id, "done", step), trial.interrupt("undo", &id, "cancelled", step)];
            assert_eq!(trial.world.sh(FILES), before);
            if struck == [false, false] {
                return assert!(step > 10, "only {step} git commands were seen");
            }
        }
    }

    /// Returns whether the command had that many steps.
    fn interrupt(&mut self, command: &str, id: &str, end: &str, step: u32) -> bool {
        let world = &self.world;
        let fault = *self.random.choice(self.faults).unwrap();
        let when = if self.random.bool() { "before" } else { "after" };
        let context = format!("{command}, {when} git command {step}: {fault}");
        let tip = world.sh("git rev-parse main");
        world.write("fault", fault);
        let mut offpeak = world.offpeak(&[command, id]);
        offpeak.env("PATH", format!("{}:{}", world.path("bin"), std::env::var("PATH").unwrap()));
        offpeak.env("STEP", step.to_string()).env("WHEN", when).stdout(Stdio::null()).stderr(Stdio::null());
        let mut offpeak = offpeak.spawn().unwrap();
        world.write("offpeak.pid", &offpeak.id().to_string());
        offpeak.wait().unwrap();
        // What was left to finish by itself holds one of these locks.
        for lock in ["landing", "advance"] {
            File::create(world.data.join(format!("private/{lock}.lock"))).unwrap().lock().unwrap();
        }
        let struck = world.home.join("struck").exists();

        // As after a power cut, nothing was left that could put things in order, until offpeak runs again.
        if fault == KILL_ALL {
            // git itself tells the person to remove such a lock.
            if self.random.bool() {
                world.sh("rm -f .git/index.lock");
            }
            self.complete(command, id, end);
        }
        let status = world.sh("git status --porcelain --ignored -uall");
        match world.read("edited").trim() {
            "" => assert_eq!(status, "", "{context}"),
            edited => {
                assert_eq!(status.get(3..), Some(edited), "{context}");
                assert!(status.starts_with([' ', '?']), "{context}: {status}");
                assert!(world.read(&format!("app/{edited}")).ends_with("mine\n"), "{context}");
            }
        }
        let has_moved = world.sh("git rev-parse main") != tip;
        let state = world.show(id)["state"].take();
        assert!(has_moved || state != end, "{context}: it says {state}, and main has not moved");
        assert_eq!(world.sh("git log --branches --not main --format=%s"), "", "{context}");

        world.sh("[ ! -e ~/lock ] || rm $(cat ~/lock); rm -f ~/lock ~/edited ~/calls ~/struck; git reset -q --hard; git clean -qfd; git switch -q main");
        self.complete(command, id, end);
        assert_eq!(world.sh("git rev-parse main^"), tip, "{context}");
        assert_eq!(world.sh("git status --porcelain; find .git -name '*.lock' -o -name 'offpeak-*'"), "", "{context}");
        struck
    }

    fn complete(&self, command: &str, id: &str, end: &str) {
        if self.world.show(id)["state"] != end {
            assert_eq!(self.world.task(&[command, id])["state"], end, "{}", self.world.ok(&["show", id]));
        }
    }
}

const KILL_ALL: &str = "kill -9 $(cat ~/offpeak.pid) $CALLER $GIT";

#[test]
fn by_a_kill() {
    Trial::run(&["kill -9 $(cat ~/offpeak.pid)", "kill -9 $CALLER", "kill -9 $GIT", KILL_ALL]);
}

#[test]
fn by_a_held_lock() {
    Trial::run(&[
        "set -C; true > .git/index.lock && echo .git/index.lock > ~/lock",
        "set -C; true > .git/HEAD.lock && echo .git/HEAD.lock > ~/lock",
        "set -C; true > .git/refs/heads/main.lock && echo .git/refs/heads/main.lock > ~/lock",
    ]);
}

#[test]
fn by_a_branch_switch() {
    Trial::run(&["git switch -c other-$$", "git switch --detach", "git branch other-$$; git switch other-$$"]);
}

#[test]
fn by_a_new_edit() {
    Trial::run(&[
        "echo mine >> a.txt; echo a.txt > ~/edited",
        "echo mine > ~/saved; mv ~/saved z.txt; echo z.txt > ~/edited",
        "echo mine >> gone.txt; echo gone.txt > ~/edited",
        "mkdir -p new; echo mine >> new/file; echo new/file > ~/edited",
    ]);
}
