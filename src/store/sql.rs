//! The seam between our queries and a database. Queries are written once, with `?1`-style parameters.

use std::borrow::Cow;

use crate::{
    base::{Code, Error, Result, Time},
    say,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::sql::Value::from($value)),*] };
}
pub(super) use params;

pub struct Row<'a>(pub &'a [Value<'a>]);

impl Row<'_> {
    /// NULL reads as 0, which is what every aggregate here wants.
    pub fn int(&self, column: usize) -> i64 {
        if let Value::Int(number) = self.0[column] { number } else { 0 }
    }

    pub fn text(&self, column: usize) -> &str {
        if let Value::Text(text) = &self.0[column] { text } else { "" }
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.text(column)).map_err(|error| damaged(&error))
    }
}

/// What differs between databases: how statements run, how writers take turns, and how others are woken.
pub trait Connection: Send {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<()>;
    /// Several statements, without parameters.
    fn execute_batch(&mut self, sql: &str) -> Result<()>;
    fn query(&mut self, sql: &str, params: &[Value], each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;
    /// Starts a transaction that sees every earlier write and keeps other writers out. Returns the database's time.
    /// Refuses a store that a newer offpeak has migrated since this one connected.
    fn begin_write(&mut self) -> Result<Time>;
    /// Likewise, if it can start without any wait.
    fn try_begin_write(&mut self) -> Option<Time> {
        None
    }
    /// Likewise, but on one consistent view that keeps no one out.
    fn begin_read(&mut self) -> Result<Time>;
    /// Makes the transaction durable, then wakes the other processes if `news`.
    fn commit(&mut self, news: bool) -> Result<()>;
    fn is_broken(&self) -> bool;
    fn has_search_index(&self) -> bool;
}

pub fn damaged(cause: &dyn std::fmt::Display) -> Error {
    Error::trouble(Code::StoreDamaged, say!("The store is damaged ({cause}); offpeak has not touched it.", "ストアが壊れています（{cause}）。内容には触れていません。"))
        .hint(say!(
            "Stop offpeak and move the file aside, with its -wal and -shm files. Then put a copy from the backups folder beside it in its place, or start empty and import an export.",
            "offpeak を止めて、ファイルを -wal・-shm ファイルと一緒に別の場所へ移し、同じ場所の backups フォルダのコピーで置き換えるか、空の状態からエクスポートを読み込んでください。"
        ))
}
