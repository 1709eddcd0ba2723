//! A task's long texts, its log and its diff. They live in the store so that every machine can show them.

use serde::Serialize;

use super::{Tx, sql::params};
use crate::{
    base::{Result, limits::LOG_BYTES},
    task::TaskId,
};

/// A stretch of a log. Offsets count bytes from the log's very beginning, dropped parts included.
#[derive(Debug, Clone, Default, Serialize, schemars::JsonSchema)]
pub struct LogPart {
    pub start: i64,
    /// Where to go on reading.
    pub end: i64,
    pub text: String,
}

const CHUNKS_PER_READ: i64 = 64;

impl Tx<'_> {
    pub fn log_end(&mut self, task: TaskId) -> Result<i64> {
        self.number(
            "SELECT start + octet_length(text) FROM logs WHERE task = ?1 ORDER BY start DESC LIMIT 1",
            params![task.0],
        )
    }

    /// Appends a chunk, and drops the oldest ones past the limit.
    pub fn append_log(&mut self, task: TaskId, text: &str) -> Result<()> {
        let end = self.log_end(task)?;
        self.execute("INSERT INTO logs VALUES (?1, ?2, ?3)", params![task.0, end, text])?;
        self.news = true;
        self.execute("DELETE FROM logs WHERE task = ?1 AND start < ?2", params![task.0, end - LOG_BYTES as i64])
    }

    /// The next stretch of whole chunks, from the one that holds `offset`.
    pub fn log_from(&mut self, task: TaskId, offset: i64) -> Result<LogPart> {
        let first =
            self.number("SELECT max(start) FROM logs WHERE task = ?1 AND start <= ?2", params![task.0, offset])?;
        let mut part = LogPart { start: offset, end: offset, text: String::new() };
        let sql = "SELECT start, text FROM logs WHERE task = ?1 AND start >= ?2 ORDER BY start LIMIT ?3";
        self.db.query(sql, params![task.0, first, CHUNKS_PER_READ], &mut |row| {
            let (start, text) = (row.int(0), row.text(1));
            if start + text.len() as i64 > offset {
                part.start = if part.text.is_empty() { start } else { part.start };
                part.text += text;
                part.end = start + text.len() as i64;
            }
            Ok(())
        })?;
        Ok(part)
    }

    pub fn drop_log(&mut self, task: TaskId) -> Result<()> {
        self.execute("DELETE FROM logs WHERE task = ?1", params![task.0])
    }

    pub fn diff(&mut self, task: TaskId) -> Result<String> {
        let diff =
            self.one("SELECT text FROM diffs WHERE task = ?1", params![task.0], |row| Ok(row.text(0).to_owned()))?;
        Ok(diff.unwrap_or_default())
    }

    pub fn set_diff(&mut self, task: TaskId, diff: &str) -> Result<()> {
        self.execute("DELETE FROM diffs WHERE task = ?1", params![task.0])?;
        if diff.is_empty() { Ok(()) } else { self.execute("INSERT INTO diffs VALUES (?1, ?2)", params![task.0, diff]) }
    }

    /// The tasks that have a log or a diff.
    pub fn with_texts(&mut self) -> Result<Vec<TaskId>> {
        self.all("SELECT task FROM logs UNION SELECT task FROM diffs ORDER BY 1", &[], |row| Ok(TaskId(row.int(0))))
    }
}
