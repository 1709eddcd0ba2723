//! Writes the store out, a page at a time, from one consistent view.

use std::io::Write;

use serde::Serialize;

use super::{EXPORT_VERSION, Format, taskqueue};
use crate::{
    base::Result,
    queue::{Queue, usage::Account},
    store::Tx,
    task::{State, TaskId},
};

const PAGE: i64 = 1000;

/// A JSON object of arrays, written one item to a line.
struct Sections<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl Sections<'_> {
    fn section(&mut self, name: &str, items: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        write!(self.out, ",\n\"{name}\":[")?;
        self.separator = "\n";
        items(self)?;
        Ok(write!(self.out, "]")?)
    }

    fn item(&mut self, item: &impl Serialize) -> Result<()> {
        self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut *self.out, item)?)
    }
}

impl Queue {
    pub fn export(&self, format: Format, out: &mut dyn Write) -> Result<()> {
        self.store.read(|tx| match format {
            Format::Offpeak => everything(tx, out),
            Format::Taskqueue => taskqueue::write(tx, out),
        })?;
        Ok(out.flush()?)
    }
}

/// All but what means nothing in another store: browsers' pairings, machines' presence, the last notice sent.
fn everything(tx: &mut Tx, out: &mut dyn Write) -> Result<()> {
    write!(out, "{{\"offpeak\":{EXPORT_VERSION}")?;
    let mut out = Sections { out, separator: "" };
    out.section("projects", |out| {
        [tx.projects(false)?, tx.projects(true)?].concat().iter().try_for_each(|(project, _)| out.item(project))
    })?;
    out.section("tasks", |out| {
        let mut after = TaskId(0);
        while let page @ [.., last] = &tx.by_id(None, State::ALL, after, 0, PAGE)?[..] {
            page.iter().try_for_each(|task| out.item(task))?;
            after = last.id;
        }
        Ok(())
    })?;
    out.section("events", |out| {
        let mut after = 0;
        while let page @ [.., last] = &tx.events_after(after, PAGE)?[..] {
            page.iter().try_for_each(|entry| out.item(entry))?;
            after = last.id;
        }
        Ok(())
    })?;
    let with_texts = tx.with_texts()?;
    out.section("logs", |out| {
        with_texts.iter().try_for_each(|&id| {
            let mut part = tx.log_from(id, 0)?;
            while !part.text.is_empty() {
                out.item(&(id, &part.text))?;
                part = tx.log_from(id, part.end)?;
            }
            Ok(())
        })
    })?;
    out.section("diffs", |out| with_texts.iter().try_for_each(|&id| out.item(&(id, tx.diff(id)?))))?;
    out.section("samples", |out| {
        tx.each::<Account>()?.iter().try_for_each(|(account, _)| {
            tx.samples(account)?.iter().try_for_each(|sample| out.item(&(account, sample)))
        })
    })?;
    out.section("records", |out| {
        tx.raw_records()?
            .iter()
            .filter(|(kind, ..)| !kind.starts_with("local:"))
            .try_for_each(|record| out.item(record))
    })?;
    Ok(writeln!(out.out, "}}")?)
}
