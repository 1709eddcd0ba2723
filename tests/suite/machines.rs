//! Several machines on one PostgreSQL, each a world with its own home and repository.
//! With no PostgreSQL to share, these tests end at once.

use std::{fs::File, process::Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Database, Process, World, assert_matches, column, text, together, until, within};

const QUICK: &str = r#"echo work > "$(mktemp workXXXXXXXX)""#;
/// Goes on until the test writes `go` in this machine's home.
const WAIT: &str = "echo $$ > ~/pid; while [ -d ~ ] && [ ! -e ~/go ]; do sleep 0.05; done";

fn patient_turn() -> Value {
    json!({ "run": [format!("echo begun > work.txt; {WAIT}")] })
}

/// A machine that has the repository "app" at a path of its own.
fn machine(shared: &Database, name: &str) -> World {
    let world = World::on_sqlite();
    world.script(json!([{ "run": [QUICK] }]));
    world.set("machine.name", name);
    world.set("machine.lease_seconds", "8");
    world.set(&format!("folders.{}.name", world.path("app")), "app");
    world.set("database_url", &shared.url().unwrap());
    world
}

fn laptop_and_server(shared: &Database) -> [World; 2] {
    ["laptop", "server"].map(|name| machine(shared, name))
}

/// A repository that no other machine has.
fn own_repository(world: &World, name: &str) -> String {
    let path = world.repository(name);
    world.set(&format!("folders.{path}.name"), name);
    path
}

fn add(world: &World) -> String {
    world.add("Work", &["--check", "test -f README"])
}

/// The pid of the command that waits on this machine, once there is one.
#[track_caller]
fn waiting_process(world: &World) -> u32 {
    until(|| world.read("pid"), |pid| pid.ends_with('\n')).trim().parse().unwrap()
}

/// The ids of the tasks that have a commit in the repository, once for each commit, newest first.
fn landed(world: &World) -> Vec<String> {
    let trailers = world.git(&["log", "--format=%(trailers:key=Offpeak-Task,valueonly)"]);
    trailers.split_whitespace().map(str::to_owned).collect()
}

fn presence(world: &World) -> Value {
    let machines = world.json(&["status"])["machines"].take();
    machines.as_array().unwrap().iter().map(|machine| (text(&machine["name"]), machine["present"].clone())).collect()
}

#[test]
fn a_task_runs_where_its_repository_is_and_says_so_when_that_is_nowhere() {
    let Some(shared) = Database::postgres() else { return };
    let [laptop, server] = laptop_and_server(&shared);
    let _on_server = server.serve();
    let id = add(&laptop);
    assert_eq!(laptop.reaches(&id, "state", "done")["machine"], "server");
    assert_eq!([landed(&laptop), landed(&server)], [vec![], vec![id]]);
    assert_matches(&laptop.ok(&["status"]), "server");

    let notes = own_repository(&laptop, "notes");
    let homeless = laptop.add("Tidy", &["--dir", &notes, "--check", "true", "--priority", "high"]);
    assert_matches(text(&server.reaches(&homeless, "reason_code", "no_machine")["reason"]), "notes");
    laptop.reaches(&add(&laptop), "state", "done");
    within(10, || laptop.reaches(&homeless, "reason_code", "no_daemon"));

    let _on_laptop = laptop.serve();
    assert_eq!(server.reaches(&homeless, "state", "done")["machine"], "laptop");
    assert_eq!(presence(&server), json!({ "laptop": true, "server": true }));
}

#[test]
fn machines_on_one_account_take_turns_and_on_two_accounts_do_not() {
    let Some(shared) = Database::postgres() else { return };
    let machines = laptop_and_server(&shared);
    let [laptop, server] = &machines;
    let journal = laptop.path("journal");
    let noted_work = format!("echo in >> '{journal}'; {QUICK}; sleep 0.5; echo out >> '{journal}'");
    let mut ids = Vec::new();
    for world in [laptop, server, laptop, server] {
        world.script(json!([{ "run": [noted_work] }]));
        // Only this machine has the folder, so both have to run.
        let own = own_repository(world, &format!("own-{}", ids.len()));
        ids.push(world.add("Work", &["--dir", &own, "--check", "true"]));
    }
    let _daemons = together(2, |n| machines[n].serve());
    for id in &ids {
        laptop.reaches(id, "state", "done");
    }
    assert_eq!(laptop.read("journal"), "in\nout\n".repeat(4));

    server.set("machine.account", "work");
    for world in &machines {
        world.script(json!([patient_turn()]));
    }
    together(2, |n| add(&machines[n]));
    for world in &machines {
        waiting_process(world);
    }
    let mut running = column(&laptop.json(&["status"])["running"], "machine");
    running.sort();
    assert_eq!(running, ["laptop", "server"]);
}

#[test]
fn caps_and_usage_belong_to_the_account_also_on_a_machine_with_no_daemon() {
    let Some(shared) = Database::postgres() else { return };
    let [laptop, server] = laptop_and_server(&shared);
    server.set("quota.five_hour_cap", "5");
    let _daemon = server.serve();
    let id = add(&laptop);
    laptop.reaches(&id, "reason_code", "five_hour_cap");
    let window = &laptop.json(&["status"])["usage"]["five_hour"];
    assert_eq!([&window["used"], &window["cap"]], [10.0, 5.0]);

    laptop.set("quota.five_hour_cap", "60");
    within(20, || server.reaches(&id, "state", "done"));
    assert_eq!(server.json(&["config", "get", "quota.five_hour_cap"]), 60);
}

#[test]
fn any_machine_follows_answers_cancels_lands_and_undoes_and_for_an_away_machine_it_waits_visibly() {
    let Some(shared) = Database::postgres() else { return };
    let [laptop, server] = laptop_and_server(&shared);
    for world in [&laptop, &server] {
        world.script(json!([{ "when": "Paint", "say": "OFFPEAK_QUESTION: Which colour?" }, patient_turn()]));
    }
    let daemon = server.serve();
    let id = laptop.add("Paint", &["--no-check"]);
    laptop.reaches(&id, "state", "question");
    let followed = File::create(laptop.path("followed")).unwrap();
    let mut answering = Process::spawn(laptop.offpeak(&["answer", &id, "Blue"]).stdout(followed).stderr(Stdio::null()));
    let agent = waiting_process(&server);
    until(|| laptop.read("followed"), |log| log.contains("echo begun"));
    laptop.ok(&["cancel", &id]);
    assert!(!server.processes().contains(&agent));
    assert_matches(&laptop.ok(&["diff", &id]), r"\+begun");
    answering.wait_for_end();

    server.write("go", "");
    laptop.ok(&["retry", &id]);
    laptop.reaches(&id, "state", "approval");
    drop(daemon);
    laptop.ok(&["approve", &id]);
    assert_matches(text(&laptop.reaches(&id, "reason_code", "stranded")["reason"]), "server");
    assert_eq!(presence(&laptop)["server"], false);
    let _daemon = server.serve();
    laptop.reaches(&id, "state", "done");
    assert_eq!(server.read("app/work.txt"), "begun\n");

    laptop.ok(&["undo", &id]);
    laptop.reaches(&id, "reason_code", "undone");
    assert!(!server.app.join("work.txt").exists());
}

#[test]
fn a_task_whose_machine_dies_before_the_work_begins_is_offered_again() {
    let Some(shared) = Database::postgres() else { return };
    let [laptop, server] = laptop_and_server(&shared);
    let daemon = server.serve();
    let id = laptop.add("Work", &["--check", WAIT]);
    waiting_process(&server);
    drop(daemon);
    laptop.write("go", "");
    let _daemon = laptop.serve();
    assert_eq!(server.reaches(&id, "state", "done")["machine"], "laptop");
}

#[test]
fn a_superseded_run_can_neither_report_nor_land() {
    let Some(shared) = Database::postgres() else { return };
    let [laptop, server] = laptop_and_server(&shared);
    for world in [&laptop, &server] {
        world.script(json!([patient_turn()]));
    }
    let on_server = server.serve();
    let id = add(&laptop);
    waiting_process(&server);
    // Like a lid being closed, except that the agent gets to finish.
    on_server.process.signal(Signal::STOP);
    server.write("go", "");
    laptop.reaches(&id, "reason_code", "stranded");
    laptop.ok(&["retry", "--fresh", &id]);
    let _on_laptop = laptop.serve();
    waiting_process(&laptop);
    on_server.process.signal(Signal::CONT);

    until(|| server.processes(), |left| *left == [on_server.process.0.id()]);
    let task = server.show(&id);
    assert_eq!([&task["state"], &task["machine"], &task["result"]], ["running", "laptop", ""]);
    laptop.write("go", "");
    laptop.reaches(&id, "state", "done");
    assert_eq!([landed(&laptop), landed(&server)], [vec![id], vec![]]);
}

#[test]
fn a_patrol_s_round_happens_once() {
    let Some(shared) = Database::postgres() else { return };
    let machines = laptop_and_server(&shared);
    for world in &machines {
        world.set("machine.parallel", "true");
    }
    let _daemons = together(2, |n| machines[n].serve());
    let laptop = &machines[0];
    let terms = ["--instructions", "Fix typos", "--kind", "direct", "--pace", "daily", "--anytime"];
    laptop.ok(&[&["patrol", "set", "typos"], &terms[..]].concat());
    laptop.ok(&["patrol", "target", "typos", ".", "--check", "true"]);
    for world in &machines {
        let is_over = |patrols: &Value| patrols.as_array().unwrap().last().unwrap()["reason_code"] == "not_due";
        until(|| world.json(&["patrol", "list"]), is_over);
    }
    assert_eq!(column(&laptop.json(&["list"]), "patrol"), ["typos"]);
}

#[test]
fn machines_that_start_together_set_the_database_up_once_and_refuse_it_once_it_is_newer() {
    let Some(shared) = Database::postgres() else { return };
    let machines = ["a", "b", "c"].map(|name| machine(&shared, name));
    assert_eq!(shared.number("SELECT count(to_regclass('tasks'))"), 0);
    let ids: std::collections::HashSet<_> = together(6, |n| add(&machines[n % 3])).into_iter().collect();
    assert_eq!(ids.len(), 6);

    shared.shift_format(1);
    machines[0].refuses("newer offpeak", &["serve", "--port", "0", "--no-open"]);
}

#[test]
fn a_queue_moves_to_postgres_and_back_with_work_under_way() {
    let Some(shared) = Database::postgres() else { return };
    let world = machine(&shared, "laptop");
    let file = world.path("export.json");
    world.ok(&["config", "unset", "database_url"]);
    let [one, two] = ["One", "Two"].map(|prompt| world.add(prompt, &["--no-check"]));
    world.ok(&["run", &one]);
    world.ok(&["export", &file]);
    world.set("database_url", &shared.url().unwrap());
    world.ok(&["import", &file]);
    assert_eq!(world.json(&["approve", &one])["state"], "done");
    world.ok(&["run", &two]);

    world.ok(&["export", &file]);
    world.ok(&["config", "unset", "database_url"]);
    world.sh("cd ~/data/private; mkdir old; mv offpeak.db* old");
    world.ok(&["import", &file]);
    world.ok(&["approve", &two]);
    assert_eq!(landed(&world), [two, one]);
}
