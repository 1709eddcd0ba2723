//! The tables, as a list of changes that is only ever added to. Each entry makes a new format.

use crate::{
    base::{Code, Error, Result},
    say,
};

/// The names in braces stand for the few spellings that differ between the databases.
const CHANGES: &[&str] = &[
    r"
    -- The document holds the task; the other columns repeat what queries filter and sort by.
    CREATE TABLE tasks (
        id {key},
        state TEXT NOT NULL,
        lane TEXT {binary} NOT NULL,
        rank BIGINT NOT NULL,
        position DOUBLE PRECISION NOT NULL,
        project BIGINT NOT NULL,
        ended_at BIGINT,
        machine TEXT,
        busy BIGINT NOT NULL,
        place TEXT NOT NULL,
        model TEXT NOT NULL,
        title TEXT NOT NULL,
        prompt TEXT NOT NULL,
        doc TEXT NOT NULL
    );
    CREATE INDEX tasks_in_line ON tasks (state, lane, rank, position, id) WHERE ended_at IS NULL;
    CREATE INDEX tasks_ended ON tasks (ended_at, id, state, lane) WHERE ended_at IS NOT NULL;
    CREATE INDEX tasks_of_project ON tasks (project, position, id, state) WHERE project > 0;
    CREATE INDEX tasks_with_work ON tasks (busy, machine) WHERE machine IS NOT NULL;

    CREATE TABLE links (task BIGINT NOT NULL, prerequisite BIGINT NOT NULL, PRIMARY KEY (task, prerequisite)) {keyed};
    CREATE TABLE tallies (
        lane TEXT {binary} NOT NULL, project BIGINT NOT NULL, state TEXT NOT NULL, n BIGINT NOT NULL,
        PRIMARY KEY (lane, project, state)
    ) {keyed};
    CREATE TABLE projects (id {key}, deleted BIGINT NOT NULL, doc TEXT NOT NULL);

    CREATE TABLE events (
        id {serial}, at BIGINT NOT NULL, task BIGINT NOT NULL, notable BIGINT NOT NULL,
        kind TEXT NOT NULL, en TEXT NOT NULL, ja TEXT NOT NULL
    );
    CREATE INDEX events_of_task ON events (task, id);

    CREATE TABLE logs (task BIGINT NOT NULL, start BIGINT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (task, start));
    CREATE TABLE diffs (task {key}, text TEXT NOT NULL);
    CREATE TABLE samples (id {serial}, account TEXT NOT NULL, at BIGINT NOT NULL, doc TEXT NOT NULL);
    CREATE TABLE records (kind TEXT NOT NULL, name TEXT {binary} NOT NULL, doc TEXT NOT NULL, PRIMARY KEY (kind, name));
    {search}
",
    // Only the documents differ.
    "",
];

pub const VERSION: i64 = CHANGES.len() as i64;

pub struct Dialect {
    pub key: &'static str,
    pub serial: &'static str,
    pub keyed: &'static str,
    pub binary: &'static str,
    pub search: &'static str,
}

/// Whether a store of format `found` has to be migrated. Refuses one that is newer.
pub fn is_outdated(found: i64) -> Result<bool> {
    if !(0..=VERSION).contains(&found) {
        return Err(Error::trouble(
            Code::StoreNewer,
            say!(
                "The store was written by a newer offpeak (format {found}; this one reads up to {VERSION}), and is untouched.",
                "ストアは新しい offpeak で書かれています（形式 {found}、この版は {VERSION} まで）。内容には触れていません。"
            ),
        )
        .hint(say!("Upgrade offpeak on this machine.", "このマシンの offpeak を更新してください。")));
    }
    Ok(found < VERSION)
}

pub fn changes_since(found: i64, dialect: &Dialect) -> String {
    CHANGES[found as usize..]
        .concat()
        .replace("{key}", dialect.key)
        .replace("{serial}", dialect.serial)
        .replace("{keyed}", dialect.keyed)
        .replace("{binary}", dialect.binary)
        .replace("{search}", dialect.search)
}
