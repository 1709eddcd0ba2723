//! Writes the store out, a page at a time, from one consistent view.

use std::io::Write;

use serde::Serialize;

use super::{EXPORT_VERSION, Format, taskqueue};
use crate::{
    base::Result,
    context::Context,
    quota::Account,
    store::{
        Record, Trash, Tx,
        format1::{ProjectDocument, TaskDocument},
    },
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

pub fn export(context: &Context, format: Format, out: &mut dyn Write) -> Result<()> {
    context.store.read(|tx| match format {
        Format::Offpeak => everything(tx, out),
        Format::Taskqueue => taskqueue::write(tx, out),
    })?;
    Ok(out.flush()?)
}

/// All but what means nothing in another store: browsers' pairings, machines' presence, the last notice sent.
fn everything(tx: &mut Tx, out: &mut dyn Write) -> Result<()> {
    write!(out, "{{\"offpeak\":{EXPORT_VERSION}")?;
    let mut out = Sections { out, separator: "" };
    out.section("projects", |out| projects(tx, out))?;
    out.section("tasks", |out| tasks(tx, out))?;
    out.section("events", |out| events(tx, out))?;
    out.section("logs", |out| logs(tx, out))?;
    out.section("diffs", |out| diffs(tx, out))?;
    out.section("samples", |out| samples(tx, out))?;
    out.section("records", |out| records(tx, out))?;
    Ok(writeln!(out.out, "}}")?)
}

fn projects(tx: &mut Tx, out: &mut Sections) -> Result<()> {
    for (project, _) in [tx.projects(false)?, tx.projects(true)?].concat() {
        out.item(&ProjectDocument::from(project))?;
    }
    Ok(())
}

fn tasks(tx: &mut Tx, out: &mut Sections) -> Result<()> {
    let mut after = TaskId(0);
    loop {
        let page = tx.by_id(None, State::ALL, after, 0, PAGE)?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.id;
        for task in page {
            out.item(&TaskDocument::from(task))?;
        }
    }
}

fn events(tx: &mut Tx, out: &mut Sections) -> Result<()> {
    let mut after = 0;
    loop {
        let page = tx.events_after(after, PAGE)?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.id;
        for entry in &page {
            out.item(entry)?;
        }
    }
}

fn logs(tx: &mut Tx, out: &mut Sections) -> Result<()> {
    for id in tx.with_texts()? {
        let mut part = tx.log_from(id, 0)?;
        while !part.text.is_empty() {
            out.item(&(id, &part.text))?;
            part = tx.log_from(id, part.end)?;
        }
    }
    Ok(())
}

fn diffs(tx: &mut Tx, out: &mut Sections) -> Result<()> {
    for id in tx.with_texts()? {
        out.item(&(id, tx.diff(id)?))?;
    }
    Ok(())
}

fn samples(tx: &mut Tx, out: &mut Sections) -> Result<()> {
    for (account, _) in tx.each::<Account>()? {
        for sample in tx.samples(&account)? {
            out.item(&(&account, sample))?;
        }
    }
    Ok(())
}

fn records(tx: &mut Tx, out: &mut Sections) -> Result<()> {
    for (kind, name, doc) in tx.raw_records()? {
        if kind == Trash::KIND {
            let tasks: Vec<TaskDocument> =
                serde_json::from_value::<Trash>(doc)?.0.into_iter().map(Into::into).collect();
            out.item(&(kind, name, tasks))?;
        } else if !kind.starts_with("local:") {
            out.item(&(kind, name, doc))?;
        }
    }
    Ok(())
}
