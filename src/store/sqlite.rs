//! SQLite: one file, in WAL mode, synced at every commit.

use std::{
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{
    ErrorCode, ToSql,
    config::DbConfig,
    types::{ToSqlOutput, ValueRef},
};

use super::{
    change_signal, migrate,
    schema::{self, Dialect},
    sql::{Connection, Row, Value, damaged},
};
use crate::{
    base::{Code, Error, Result, Time, log, time},
    say,
};

const DIALECT: Dialect = Dialect {
    key: "INTEGER PRIMARY KEY",
    serial: "INTEGER PRIMARY KEY",
    keyed: "WITHOUT ROWID",
    binary: "",
    search: super::search::SCHEMA,
};

const SHORT_WAL_BYTES: u64 = 128 * 1024;

pub struct Sqlite {
    db: rusqlite::Connection,
    signal: PathBuf,
    wal: PathBuf,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let named = |error: Error| {
            let path = path.display();
            error
                .clone()
                .hint(error.hint.clone().unwrap_or_default().then(&say!("The file is {path}", "ファイル: {path}")))
        };
        let db = rusqlite::Connection::open(path).map_err(Error::from).map_err(named)?;
        let mut store = Self { db, signal: change_signal::beside(path), wal: path.with_extension("db-wal") };
        store.prepare(path).map_err(named)?;
        Ok(store)
    }

    fn prepare(&mut self, path: &Path) -> Result<()> {
        self.db.busy_handler(Some(wait_for_turn))?;
        self.db.set_prepared_statement_cache_capacity(128);
        // A checkpoint at every exit would cost each command two more syncs, and would write to a file that we refuse.
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Reading the version first leaves a damaged or newer file as it was.
        let outdated = schema::is_outdated(self.version()?)?;
        self.db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
        self.db.execute_batch("PRAGMA wal_autocheckpoint = 800; PRAGMA journal_size_limit = 2000000")?;
        if outdated { self.migrate(path) } else { Ok(()) }
    }

    fn migrate(&mut self, path: &Path) -> Result<()> {
        // Switching to WAL does not wait for other processes, so first starts take turns on a file.
        let turn = std::fs::File::create(path.with_extension("lock"))?;
        turn.lock()?;
        let found = self.version()?;
        if !schema::is_outdated(found)? {
            return Ok(());
        }
        if self.db.query_row("SELECT count(*) > 0 FROM sqlite_schema", [], |row| row.get(0))? {
            if found == 0 {
                return Err(damaged(&"it is another program's database"));
            }
            self.back_up(path, &format!("before-format-{}", schema::VERSION))?;
        }
        // A commit touches a row in each of several tables, and writes each one's whole page.
        self.db.execute_batch("PRAGMA page_size = 2048; PRAGMA journal_mode = WAL")?;
        self.db.execute_batch("BEGIN IMMEDIATE")?;
        migrate::upgrade(self, found, &DIALECT)?;
        self.db.execute_batch(&format!("PRAGMA user_version = {}; COMMIT", schema::VERSION))?;
        Ok(self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    pub fn back_up(&self, path: &Path, name: &str) -> Result<()> {
        let folder = path.with_file_name("backups");
        std::fs::create_dir_all(&folder)?;
        // Under another name until it is whole. One that was cut short is replaced by the next try.
        let partial = folder.join(format!("{name}.partial"));
        for leftover in [partial.clone(), folder.join(format!("{name}.partial-journal"))] {
            if leftover.exists() {
                std::fs::remove_file(leftover)?;
            }
        }
        std::fs::File::options().write(true).create_new(true).mode(0o600).open(&partial)?;
        self.db.backup(rusqlite::MAIN_DB, &partial, None::<fn(_)>)?;
        Ok(std::fs::rename(partial, folder.join(format!("{name}.db")))?)
    }

    pub fn verify(&self) -> Result<()> {
        let verdict: String = self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" { Ok(()) } else { Err(damaged(&verdict)) }
    }

    fn version(&self) -> Result<i64> {
        Ok(self.db.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?)
    }

    fn begin(&mut self, sql: &str) -> Result<Time> {
        self.execute(sql, &[])?;
        schema::is_outdated(self.version()?)?;
        Ok(time::now())
    }
}

impl Drop for Sqlite {
    /// With no daemon, each command reads the whole WAL first, and none can start it over. The last one out folds it in.
    fn drop(&mut self) {
        if self.db.total_changes() > 0 && self.wal.metadata().is_ok_and(|wal| wal.len() > SHORT_WAL_BYTES) {
            let allowed = self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false);
            log::failure("shortening the WAL", allowed);
        }
    }
}

/// Asks often, for about a minute: SQLite's own back-off would starve one writer beside a busy one.
fn wait_for_turn(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_micros(500));
    attempts < 100_000
}

impl Connection for Sqlite {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(rusqlite::params_from_iter(params))?;
        Ok(())
    }

    fn execute_batch(&mut self, sql: &str) -> Result<()> {
        Ok(self.db.execute_batch(sql)?)
    }

    fn query(&mut self, sql: &str, params: &[Value], each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql)?;
        let width = statement.column_count();
        let mut rows = statement.query(rusqlite::params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            let values = (0..width).map(|column| match row.get_ref_unwrap(column) {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => Value::Int(number),
                ValueRef::Real(number) => Value::Real(number),
                ValueRef::Text(text) | ValueRef::Blob(text) => Value::Text(String::from_utf8_lossy(text)),
            });
            each(Row(&values.collect::<Vec<_>>()))?;
        }
        Ok(())
    }

    fn begin_write(&mut self) -> Result<Time> {
        self.begin("BEGIN IMMEDIATE")
    }

    fn try_begin_write(&mut self) -> Option<Time> {
        self.db.busy_timeout(Duration::ZERO).ok()?;
        let begun = self.begin_write();
        log::failure("restoring the busy handler", self.db.busy_handler(Some(wait_for_turn)));
        // The caller then writes in the usual way, which meets the error again unless it was only another writer.
        if begun.is_err() && !self.db.is_autocommit() {
            log::failure("rolling back", self.execute("ROLLBACK", &[]));
        }
        begun.ok()
    }

    fn begin_read(&mut self) -> Result<Time> {
        self.begin("BEGIN")
    }

    fn commit(&mut self, news: bool) -> Result<()> {
        self.execute("COMMIT", &[])?;
        if news {
            change_signal::send(&self.signal);
        }
        Ok(())
    }

    fn has_search_index(&self) -> bool {
        true
    }

    fn is_broken(&self) -> bool {
        !self.db.is_autocommit()
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Int(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
        }))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::disk_full(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(&error),
            _ => {
                Self::trouble(Code::Store, say!("The store cannot be used: {error}.", "ストアを使えません: {error}。"))
                    .hint(say!(
                        "Check that the data folder is writable and the disk has room.",
                        "データフォルダが書き込み可能で、ディスクに空きがあるか確認してください。"
                    ))
            }
        }
        .with_source(error)
    }
}
