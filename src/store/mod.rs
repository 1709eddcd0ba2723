//! The store: every query, written once, over SQLite or PostgreSQL.
//!
//! A change is one durable transaction that also appends to the event log. Writers take turns, so a rule that
//! reads several rows (cycles, checkpoints, one run at a time) holds without further locks.

mod change_signal;
mod events;
pub mod format1;
mod migrate;
mod postgres;
mod projects;
mod queries;
mod records;
mod schema;
mod search;
mod sql;
mod sqlite;
mod tasks;
mod texts;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Condvar, Mutex},
    time::Duration,
};

use tokio::sync::watch;

pub use self::{
    events::Entry,
    projects::Trash,
    records::Record,
    schema::VERSION as FORMAT,
    tasks::{Among, Lane},
    texts::LogPart,
};
use self::{
    postgres::Postgres,
    sql::{Connection, Row, Value},
    sqlite::Sqlite,
};
use crate::{
    base::{Result, Time, lock, log},
    task::{ProjectId, State},
};

const IDLE_READERS: usize = 3;

#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(String),
}

pub struct Store {
    location: Location,
    /// Made anew after it breaks.
    writer: Mutex<Option<Box<dyn Connection>>>,
    readers: Mutex<Vec<Box<dyn Connection>>>,
    news: watch::Sender<u64>,
    /// The same signal, for threads.
    wake: (Mutex<()>, Condvar),
}

/// One transaction. The queries are its methods, in this module's other files.
pub struct Tx<'a> {
    db: &'a mut dyn Connection,
    pub now: Time,
    news: bool,
    /// Counts writes, so that a refused step of a shared commit can be told from a half-made one.
    writes: u64,
    /// Changes to the tallies, not yet written: PostgreSQL slows with each update of one row in one transaction.
    uncounted: HashMap<(Lane, ProjectId, State), i64>,
}

impl Store {
    pub fn open(location: Location) -> Result<Self> {
        let store = Self {
            location,
            writer: Mutex::default(),
            readers: Mutex::default(),
            news: watch::Sender::new(0),
            wake: Default::default(),
        };
        *lock(&store.writer) = Some(store.connect()?);
        Ok(store)
    }

    /// Whether other machines may use this store too.
    pub fn is_shared(&self) -> bool {
        matches!(self.location, Location::Postgres(_))
    }

    fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(match &self.location {
            Location::Sqlite(path) => Box::new(Sqlite::open(path)?),
            Location::Postgres(url) => Box::new(Postgres::open(url)?),
        })
    }

    /// Takes an idle connection, or a new one if the server has dropped it meanwhile, and begins on it.
    fn begin(
        &self,
        idle: Option<Box<dyn Connection>>,
        begin: impl Fn(&mut dyn Connection) -> Result<Time>,
    ) -> Result<(Box<dyn Connection>, Time)> {
        if let Some(mut db) = idle {
            match begin(db.as_mut()) {
                Ok(begun) => return Ok((db, begun)),
                Err(error) if !self.is_shared() => return Err(error),
                Err(_) => {}
            }
        }
        let mut db = self.connect()?;
        let begun = begin(db.as_mut())?;
        Ok((db, begun))
    }

    pub fn read<T>(&self, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        // A one-off command should not pay for a second connection.
        let idle = lock(&self.readers).pop().or_else(|| self.writer.try_lock().ok()?.take());
        let (mut db, now) = self.begin(idle, |db| db.begin_read())?;
        let result = work(&mut Tx::new(db.as_mut(), now));
        if db.execute("ROLLBACK", &[]).is_ok() && !db.is_broken() {
            let mut readers = lock(&self.readers);
            if readers.len() < IDLE_READERS {
                readers.push(db);
            }
        }
        result
    }

    /// Runs `work` as the only writer. When this returns `Ok`, the change is on disk.
    pub fn write<T>(&self, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let mut writer = lock(&self.writer);
        let idle = writer.take().or_else(|| lock(&self.readers).pop());
        let (db, now) = self.begin(idle, |db| db.begin_write())?;
        self.complete(&mut writer, db, now, work)
    }

    /// As `write`, or `None` if that would have to wait for another writer.
    pub fn try_write<T>(&self, work: impl FnOnce(&mut Tx) -> Result<T>) -> Option<Result<T>> {
        let mut writer = self.writer.try_lock().ok()?;
        let now = writer.as_mut()?.try_begin_write()?;
        let db = writer.take()?;
        Some(self.complete(&mut writer, db, now, work))
    }

    fn complete<T>(
        &self,
        writer: &mut Option<Box<dyn Connection>>,
        mut db: Box<dyn Connection>,
        now: Time,
        work: impl FnOnce(&mut Tx) -> Result<T>,
    ) -> Result<T> {
        let mut tx = Tx::new(db.as_mut(), now);
        let result = work(&mut tx).and_then(|value| tx.write_tallies().map(|()| value));
        let news = tx.news;
        let result = result.and_then(|value| db.commit(news).map(|()| value));
        match &result {
            Ok(_) if news => self.announce(),
            Ok(_) => {}
            Err(_) => {
                log::failure("rolling back", db.execute("ROLLBACK", &[]));
            }
        }
        *writer = Some(db).filter(|db| !db.is_broken());
        result
    }

    /// Changes whenever something was written that a screen or a waiting worker should see.
    pub fn news(&self) -> watch::Receiver<u64> {
        self.news.subscribe()
    }

    pub fn announce(&self) {
        self.news.send_modify(|count| *count += 1);
        let _ordered = lock(&self.wake.0);
        self.wake.1.notify_all();
    }

    /// Blocks until there is news since `seen`, for at most `patience`. Returns what has now been seen.
    pub fn wait_for_news(&self, seen: u64, patience: Duration) -> u64 {
        drop(self.wake.1.wait_timeout_while(lock(&self.wake.0), patience, |()| *self.news.borrow() == seen));
        *self.news.borrow()
    }

    /// Turns other processes' writes into news, for as long as this process lives.
    pub fn listen(&self) -> ! {
        loop {
            let heard = || self.announce();
            let listened = match &self.location {
                Location::Sqlite(path) => {
                    change_signal::listen(&change_signal::beside(path), &heard).map_err(Into::into)
                }
                Location::Postgres(url) => Postgres::open(url).and_then(|db| db.listen(&heard)),
            };
            log::failure("listening for changes", listened);
            // Until listening works again, looking every second stands in for it.
            std::thread::sleep(Duration::from_secs(1));
            heard();
        }
    }

    /// Reads the whole file for damage. A server looks after its own.
    pub fn verify(&self) -> Result<()> {
        match &self.location {
            Location::Sqlite(path) => Sqlite::open(path)?.verify(),
            Location::Postgres(_) => self.write(|_| Ok(())),
        }
    }

    /// Keeps a copy of a sound SQLite store under `name`.
    pub fn back_up(&self, name: &str) -> Result<()> {
        let Location::Sqlite(path) = &self.location else { return Ok(()) };
        let db = Sqlite::open(path)?;
        db.verify()?;
        db.back_up(path, name)
    }
}

impl<'a> Tx<'a> {
    fn new(db: &'a mut dyn Connection, now: Time) -> Self {
        Self { db, now, news: false, writes: 0, uncounted: HashMap::new() }
    }

    /// Runs one of several steps that share a commit. A refusal that wrote nothing is that step's own result;
    /// an error after a write, or from the database, fails the commit for all.
    pub fn step<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Result<T>> {
        let writes = self.writes;
        match work(self) {
            Err(error) if self.writes != writes || error.kind == crate::base::Kind::Trouble => Err(error),
            result => Ok(result),
        }
    }

    /// Makes news of this transaction, for a change that happened outside the store.
    pub fn announce(&mut self) {
        self.news = true;
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        self.writes += 1;
        self.db.execute(sql, params)
    }

    fn all<T>(&mut self, sql: &str, params: &[Value], read: impl Fn(Row) -> Result<T>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.db.query(sql, params, &mut |row| read(row).map(|value| rows.push(value)))?;
        Ok(rows)
    }

    fn one<T>(&mut self, sql: &str, params: &[Value], read: impl Fn(Row) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    fn number(&mut self, sql: &str, params: &[Value]) -> Result<i64> {
        Ok(self.one(sql, params, |row| Ok(row.int(0)))?.unwrap_or_default())
    }
}
