//! The event log: each task's timeline, and the source of notifications.

use serde::{Deserialize, Serialize};

use super::{
    Tx,
    sql::{Row, params},
};
use crate::{
    base::{Result, Text, Time},
    task::{Event, TaskId},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(skip)]
    pub id: i64,
    pub at: Time,
    /// Absent for an event of the queue as a whole.
    pub task: Option<TaskId>,
    pub notable: bool,
    pub kind: String,
    pub note: Text,
}

const SELECT: &str = "SELECT id, at, task, notable, kind, en, ja FROM events";

fn read(row: Row) -> Result<Entry> {
    Ok(Entry {
        id: row.int(0),
        at: row.int(1),
        task: Some(TaskId(row.int(2))).filter(|id| id.0 > 0),
        notable: row.int(3) == 1,
        kind: row.text(4).to_owned(),
        note: Text { en: row.text(5).to_owned(), ja: row.text(6).to_owned() },
    })
}

impl Tx<'_> {
    pub fn record(&mut self, task: Option<TaskId>, Event { kind, note, notable }: Event) -> Result<()> {
        self.append(&Entry { id: 0, at: self.now, task, notable, kind: kind.to_owned(), note })
    }

    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        self.news = true;
        let Entry { at, task, notable, kind, note, .. } = entry;
        self.execute(
            "INSERT INTO events (at, task, notable, kind, en, ja) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![
                *at,
                task.unwrap_or_default().0,
                i64::from(*notable),
                kind.as_str(),
                note.en.as_str(),
                note.ja.as_str()
            ],
        )
    }

    pub fn timeline(&mut self, task: TaskId) -> Result<Vec<Entry>> {
        self.all(&format!("{SELECT} WHERE task = ?1 ORDER BY id"), params![task.0], read)
    }

    pub fn events_after(&mut self, id: i64, limit: i64) -> Result<Vec<Entry>> {
        self.all(&format!("{SELECT} WHERE id > ?1 ORDER BY id LIMIT ?2"), params![id, limit], read)
    }

    pub fn notable_after(&mut self, id: i64, limit: i64) -> Result<Vec<Entry>> {
        self.all(&format!("{SELECT} WHERE id > ?1 AND notable = 1 ORDER BY id LIMIT ?2"), params![id, limit], read)
    }

    pub fn last_event(&mut self) -> Result<i64> {
        self.number("SELECT max(id) FROM events", &[])
    }

    pub fn was_used(&mut self, task: TaskId) -> Result<bool> {
        Ok(self.number("SELECT max(id) FROM events WHERE task = ?1", params![task.0])? > 0)
    }

    /// Drops a deleted task's timeline, but for the last event, which keeps its id taken.
    pub fn forget_timeline(&mut self, task: TaskId) -> Result<()> {
        self.execute(
            "DELETE FROM events WHERE task = ?1 AND id < (SELECT max(id) FROM events WHERE task = ?1)",
            params![task.0],
        )
    }
}
