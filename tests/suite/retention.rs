//! What is dropped with age or size, and what stays.

use serde_json::json;

use crate::support::{World, until};

#[test]
fn old_logs_and_usage_history_are_dropped() {
    let world = World::new();
    world.script(json!([{ "run": ["echo x >> x.txt"] }]));
    let [old, recent] = ["Old", "Recent"].map(|prompt| world.add(prompt, &["--check", "test -f x.txt"]));
    world.ok(&["run", &old]);
    world.ok(&["run", &recent]);
    world.database.execute("UPDATE tasks SET ended_at = ended_at - 91 * 86400 WHERE id = 1; UPDATE samples SET at = 1");
    let ancient_samples = || world.database.number("SELECT count(*) FROM samples WHERE at = 1");
    assert!(ancient_samples() > 0);

    let _daemon = world.serve();
    until(ancient_samples, |count| *count == 0);
    assert_eq!(world.json(&["log", &old])["log"], "");
    assert!(world.ok(&["diff", &old]).contains("x.txt"));
    assert!(world.ok(&["log", &recent]).contains("x.txt"));

    world.ok(&["rm", &recent]);
    let left =
        ["logs", "diffs"].map(|table| world.database.number(&format!("SELECT count(*) FROM {table} WHERE task = 2")));
    assert_eq!(left, [0, 0]);
}

#[test]
fn a_log_past_its_limit_loses_its_beginning() {
    let world = World::new();
    let id = world.add("Talk", &[]);
    // As if 40 MB had been written, of which only the two ends matter.
    world.database.execute("INSERT INTO logs VALUES (1, 0, 'the beginning'), (1, 40000000, 'the end')");
    world.ok(&["run", &id]);
    let log = world.ok(&["log", &id]);
    assert!(log.starts_with("[the first 38 MiB of this log were dropped]\nthe end"), "{log}");
}

#[test]
fn commands_with_no_daemon_keep_the_write_ahead_log_short() {
    let world = World::on_sqlite();
    for n in 0..60 {
        world.add(&format!("Task {n}"), &["--for", "workers"]);
        let wal = std::fs::metadata(world.path("data/private/offpeak.db-wal")).map_or(0, |wal| wal.len());
        assert!(wal < 200_000, "{wal} bytes after {n} commands");
    }
    assert_eq!(world.titles(&["--all"]).len(), 60);
}
