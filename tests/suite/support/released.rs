//! The home that `tests/data/upgrade/make` kept from a released offpeak, moved into a test's world.

use std::{fs, path::Path};

use regex_lite::{Captures, Regex};
use rusqlite::{Connection, types::Value};
use sha2::{Digest, Sha256};

use super::{World, database::Database, offpeak_program};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/upgrade/format-1.tar.gz");
const POSTGRES_SCHEMA: &str = include_str!("../../data/upgrade/format-1.postgres.sql");
const OLD_HOME: &str = "/home/someone";

impl World {
    /// A world as the release of format 1 left it an hour ago. The offpeak under test has not opened it yet.
    pub fn left_by_format_1() -> Self {
        let world = Self::new();
        world.sh(&format!("cd; rm -r app data; tar -xzmof {}", shlex::try_quote(ARCHIVE).unwrap()));
        move_workspaces(&world);
        move_text_files(&world);

        let private = world.data.join("private");
        let store = Connection::open(private.join("offpeak.db")).unwrap();
        move_rows(&store, world.home.to_str().unwrap());
        move_times(&store);
        if world.database.url().is_some() {
            copy_to_postgres(&store, &world.database);
            drop(store);
            fs::remove_file(private.join("offpeak.db")).unwrap();
        }
        world
    }
}

/// The released rule, written out so that an offpeak that names its folders otherwise does not find the work.
fn workspace_name(root: &Path, in_place: bool) -> String {
    let hash = Sha256::digest([root.to_str().unwrap().as_bytes(), &[0, u8::from(in_place), 0]].concat());
    hash[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The name of each workspace in the old home, and in this one.
fn workspace_names(world: &World) -> [(String, String); 2] {
    [("app", false), ("notes", true)].map(|(folder, in_place)| {
        let name_in = |home: &Path| workspace_name(&home.join(folder), in_place);
        (name_in(Path::new(OLD_HOME)), name_in(&world.home))
    })
}

fn move_workspaces(world: &World) {
    let work = world.data.join("work");
    for (old, new) in workspace_names(world) {
        fs::rename(work.join(old), work.join(new)).unwrap();
    }
}

fn move_text_files(world: &World) {
    let agent = format!("{} scripted-agent", shlex::try_quote(&offpeak_program()).unwrap());
    for entry in walkdir::WalkDir::new(&world.data) {
        let path = entry.unwrap().into_path();
        // Reading the store's bell, a named pipe, would never end.
        if !path.is_file() {
            continue;
        }
        let Ok(mut text) = fs::read_to_string(&path) else { continue };
        if !text.contains(OLD_HOME) {
            continue;
        }
        for (old, new) in workspace_names(world) {
            text = text.replace(&old, &new);
        }
        let text = text.replace(OLD_HOME, world.home.to_str().unwrap()).replace("offpeak scripted-agent", &agent);
        fs::write(path, text).unwrap();
    }
}

fn move_rows(store: &Connection, home: &str) {
    let columns = [
        ("tasks", "lane"),
        ("tasks", "place"),
        ("tasks", "doc"),
        ("tallies", "lane"),
        ("projects", "doc"),
        ("records", "doc"),
    ];
    for (table, column) in columns {
        store.execute(&format!("UPDATE {table} SET {column} = replace({column}, ?1, ?2)"), [OLD_HOME, home]).unwrap();
    }
}

/// Claims go stale and logs expire, so the home must not age with the archive.
fn move_times(store: &Connection) {
    let last: i64 = store.query_row("SELECT max(at) FROM events", [], |row| row.get(0)).unwrap();
    let shift = jiff::Timestamp::now().as_second() - 3600 - last;
    for (table, column) in [("tasks", "ended_at"), ("events", "at"), ("samples", "at")] {
        store.execute(&format!("UPDATE {table} SET {column} = {column} + ?1"), [shift]).unwrap();
    }
    // In a document, every whole number of ten digits is a time.
    let time = Regex::new(r"([:,\[])(\d{10})\b").unwrap();
    let shifted = |found: &Captures| format!("{}{}", &found[1], found[2].parse::<i64>().unwrap() + shift);
    for table in ["tasks", "projects", "samples", "records"] {
        let mut select = store.prepare(&format!("SELECT doc FROM {table}")).unwrap();
        let docs: Vec<String> = select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        for doc in &docs {
            let update = format!("UPDATE {table} SET doc = ?1 WHERE doc = ?2");
            store.execute(&update, [&*time.replace_all(doc, shifted), doc]).unwrap();
        }
    }
}

fn copy_to_postgres(store: &Connection, postgres: &Database) {
    let mut sql = POSTGRES_SCHEMA.to_owned();
    for table in ["tasks", "links", "tallies", "projects", "events", "logs", "diffs", "samples", "records"] {
        let mut select = store.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let width = select.column_count();
        let mut rows = select.query([]).unwrap();
        while let Some(row) = rows.next().unwrap() {
            let values: Vec<_> = (0..width).map(|column| literal(row.get_unwrap(column))).collect();
            sql += &format!("INSERT INTO {table} OVERRIDING SYSTEM VALUE VALUES ({});", values.join(", "));
        }
    }
    for table in ["events", "samples"] {
        sql += &format!("SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table};");
    }
    postgres.execute(&sql);
}

fn literal(value: Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Value::Blob(_) => panic!("format 1 stores no blobs"),
    }
}
