//! Stores that this offpeak did not just write: earlier releases', later ones', and damaged ones.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{World, text};

const STORE: &str = "data/private/offpeak.db";

fn kept_stores() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/data/stores")
}

/// A later release may add fields, but has to keep every one that was there.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, at: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, then)| assert_keeps(&now[key], then, &format!("{at}.{key}")))
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{at}");
            items.iter().enumerate().for_each(|(n, then)| assert_keeps(&now[n], then, &format!("{at}[{n}]")));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

#[test]
fn the_store_and_the_export_of_every_release_open_whole() {
    let files = fs::read_dir(kept_stores()).unwrap().map(|entry| entry.unwrap().path());
    let stores: Vec<_> = files.filter(|file| file.extension().is_some_and(|kind| kind == "db")).collect();
    assert!(!stores.is_empty());
    for store in stores {
        let (opened, imported, export) = (World::on_sqlite(), World::new(), store.with_extension("json"));
        opened.write(STORE, "");
        fs::copy(&store, opened.path(STORE)).unwrap();
        imported.ok(&["import", export.to_str().unwrap()]);
        for world in [opened, imported] {
            assert_keeps(&world.contents(), &serde_json::from_slice(&fs::read(&export).unwrap()).unwrap(), "");
            assert_eq!(world.titles(&["--state", "done"]), ["Greet"]);
            assert_eq!(world.json(&["status"])["needs_you"], 3);
            assert_eq!(world.add("New", &[]), "task-11");
        }
    }
}

#[test]
#[ignore = "writes the files for the test above; run it once for each format"]
fn keep_this_format_s_store() {
    let (lived_in, kept) = (World::on_sqlite(), World::on_sqlite());
    lived_in.fill();
    let export = lived_in.contents().to_string().replace(lived_in.home.to_str().unwrap(), "/home/someone");
    let file = kept_stores().join(format!("format-{}.db", lived_in.database.number("PRAGMA user_version")));
    kept.write("export.json", &export);
    kept.ok(&["import", &kept.path("export.json")]);
    kept.database.execute(&format!("VACUUM INTO '{}'", file.display()));
    rusqlite::Connection::open(&file).unwrap().execute_batch("PRAGMA journal_mode = WAL").unwrap();
    fs::write(file.with_extension("json"), export + "\n").unwrap();
}

#[test]
fn a_newer_store_is_refused_also_by_a_daemon_that_runs() {
    let world = World::new();
    world.add("One", &["--hold"]);
    let daemon = world.serve();
    world.database.shift_format(1);
    let refusal = world.refused(&["add", "Two"]);
    assert_eq!(refusal["code"], "store_newer");
    assert!(text(&refusal["hint"]).contains("Upgrade"));
    assert_eq!(daemon.try_get("/api/v1/tasks").1["code"], "store_newer");
    assert_eq!(daemon.try_get("/tasks/add?title=Two").0, 503);
    world.database.shift_format(-1);
    assert_eq!(daemon.get("/api/v1/tasks")["total"], 1);
}

#[test]
fn a_newer_file_is_left_as_it_was_with_its_wal() {
    let world = World::on_sqlite();
    world.add("One", &[]);
    let newer = rusqlite::Connection::open(world.path(STORE)).unwrap();
    newer.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    newer.execute_batch("PRAGMA user_version = 1000").unwrap();
    drop(newer);
    let files = || ["", "-wal"].map(|suffix| fs::read(world.path(STORE) + suffix).ok());
    let before = files();
    assert_eq!(world.refused(&["list"])["code"], "store_newer");
    assert!(files() == before);
}

#[test]
fn a_damaged_or_foreign_file_is_refused_untouched_with_the_way_out() {
    let whole = fs::read(kept_stores().join("0.1.0.db")).unwrap();
    let other = World::on_sqlite();
    other.write(STORE, "");
    other.database.execute("CREATE TABLE recipes (name TEXT)");
    let overwritten = [&whole[..4096], &vec![0xAB; whole.len() - 4096]].concat();
    for content in [
        b"not a database".repeat(100),
        whole[..whole.len() / 2].to_vec(),
        overwritten,
        fs::read(other.path(STORE)).unwrap(),
    ] {
        let world = World::on_sqlite();
        world.write(STORE, "");
        fs::write(world.path(STORE), &content).unwrap();
        for command in [&["list"][..], &["add", "One"]] {
            let refusal = world.refused(command);
            assert_eq!(refusal["code"], "store_damaged");
            assert!(text(&refusal["hint"]).contains("backups"));
        }
        assert!(fs::read(world.path(STORE)).unwrap() == content);
    }
}

#[test]
fn a_bad_database_url_neither_falls_back_to_a_file_nor_is_printed() {
    let world = World::on_sqlite();
    for url in ["postgress://me:hunter2@127.0.0.1/queue", "postgres://localhost:1#hunter2@127.0.0.1/queue"] {
        world.write("data/config.toml", &format!("hours = 'whenever'\ndatabase_url = {}\n", json!(url)));
        let refusal = world.refused(&["list"]).to_string();
        assert!(refusal.contains("database_url") && !refusal.contains("hunter2"), "{refusal}");
    }
    assert!(!world.home.join(STORE).exists());
}
