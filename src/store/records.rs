//! Small named documents (machines, accounts, patrols, paired browsers), and the history of usage.

use serde::{Serialize, de::DeserializeOwned};

use super::{Tx, sql::params};
use crate::{
    base::{Result, Time},
    quota::Sample,
};

pub trait Record: Serialize + DeserializeOwned {
    const KIND: &'static str;
    /// Bookkeeping that no screen shows sets this to false, so that writing it wakes no one.
    const IS_NEWS: bool = true;
}

impl Tx<'_> {
    pub fn get<R: Record>(&mut self, name: &str) -> Result<Option<R>> {
        self.one("SELECT doc FROM records WHERE kind = ?1 AND name = ?2", params![R::KIND, name], |row| row.json(0))
    }

    pub fn get_or_default<R: Record + Default>(&mut self, name: &str) -> Result<R> {
        Ok(self.get(name)?.unwrap_or_default())
    }

    pub fn each<R: Record>(&mut self) -> Result<Vec<(String, R)>> {
        let sql = "SELECT name, doc FROM records WHERE kind = ?1 ORDER BY name";
        self.all(sql, params![R::KIND], |row| Ok((row.text(0).to_owned(), row.json(1)?)))
    }

    pub fn put<R: Record>(&mut self, name: &str, record: &R) -> Result<()> {
        self.news |= R::IS_NEWS;
        self.put_raw(R::KIND, name, &serde_json::to_string(record)?)
    }

    /// Changes a record, or its default, and writes it if it differs.
    pub fn update<R: Record + Default + Clone + PartialEq, T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut R) -> T,
    ) -> Result<T> {
        let before: Option<R> = self.get(name)?;
        let mut record = before.clone().unwrap_or_default();
        let result = change(&mut record);
        if before.as_ref() != Some(&record) {
            self.put(name, &record)?;
        }
        Ok(result)
    }

    pub fn delete<R: Record>(&mut self, name: &str) -> Result<()> {
        self.news |= R::IS_NEWS;
        self.execute("DELETE FROM records WHERE kind = ?1 AND name = ?2", params![R::KIND, name])
    }

    /// Every record as (kind, name, document), for an export.
    pub fn raw_records(&mut self) -> Result<Vec<(String, String, serde_json::Value)>> {
        let sql = "SELECT kind, name, doc FROM records ORDER BY kind, name";
        self.all(sql, &[], |row| Ok((row.text(0).to_owned(), row.text(1).to_owned(), row.json(2)?)))
    }

    pub fn put_raw(&mut self, kind: &str, name: &str, doc: &str) -> Result<()> {
        self.execute(
            "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (kind, name) DO UPDATE SET doc = ?3",
            params![kind, name, doc],
        )
    }

    pub fn add_sample(&mut self, account: &str, sample: &Sample) -> Result<()> {
        let sql = "INSERT INTO samples (account, at, doc) VALUES (?1, ?2, ?3)";
        self.execute(sql, params![account, sample.reading.at, serde_json::to_string(sample)?])
    }

    pub fn samples(&mut self, account: &str) -> Result<Vec<Sample>> {
        self.all("SELECT doc FROM samples WHERE account = ?1 ORDER BY at, id", params![account], |row| row.json(0))
    }

    pub fn drop_samples(&mut self, before: Time) -> Result<()> {
        self.execute("DELETE FROM samples WHERE at < ?1", params![before])
    }
}
