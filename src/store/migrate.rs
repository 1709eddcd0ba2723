//! Brings a store of an earlier format up to date, inside the caller's transaction.
//!
//! To change what is stored, add an entry to `schema::CHANGES`. If a document changes, also copy its old shape into a
//! module like `format1`, and read it through that here. Stored tasks refuse a field that they do not know, so a
//! forgotten migration fails the tests on the kept stores.

use std::io::IsTerminal;

use super::{
    Record, Trash, Tx,
    format1::{ProjectDocument, TaskDocument},
    schema::{self, Dialect},
    sql::{Connection, params},
};
use crate::{base::Result, task::Task};

const PAGE: i64 = 1000;

/// The tables whose documents a migration may rewrite.
pub const DOCUMENT_TABLES: [&str; 3] = ["tasks", "projects", "records"];

pub fn upgrade(db: &mut dyn Connection, found: i64, dialect: &Dialect) -> Result<()> {
    if found > 0 {
        tracing::info!(from = found, to = schema::VERSION, "migrating the store");
        // It takes a while for a large store.
        if std::io::stderr().is_terminal() {
            eprintln!("Upgrading the store to format {}. A backup has been made.", schema::VERSION);
        }
    }
    db.execute_batch(&schema::changes_since(found, dialect))?;
    if found == 1 {
        let mut tx = Tx::new(db, 0);
        rewrite_tasks(&mut tx)?;
        rewrite_projects(&mut tx)?;
    }
    Ok(())
}

fn rewrite_tasks(tx: &mut Tx) -> Result<()> {
    let mut after = 0;
    loop {
        let sql = "SELECT doc FROM tasks WHERE id > ?1 ORDER BY id LIMIT ?2";
        let page = tx.all(sql, params![after, PAGE], |row| row.json::<TaskDocument>(0))?;
        if page.is_empty() {
            return Ok(());
        }
        for task in page.into_iter().map(Task::from) {
            after = task.id.0;
            let sql = "UPDATE tasks SET rank = ?2, doc = ?3 WHERE id = ?1";
            tx.execute(sql, params![task.id.0, task.rank(), serde_json::to_string(&task)?])?;
        }
    }
}

fn rewrite_projects(tx: &mut Tx) -> Result<()> {
    for project in tx.all("SELECT doc FROM projects", &[], |row| row.json::<ProjectDocument>(0))? {
        tx.save_project(&project.into())?;
    }
    let sql = "SELECT name, doc FROM records WHERE kind = ?1";
    let deleted =
        tx.all(sql, params![Trash::KIND], |row| Ok((row.text(0).to_owned(), row.json::<Vec<TaskDocument>>(1)?)))?;
    for (name, tasks) in deleted {
        tx.put(&name, &Trash(tasks.into_iter().map(Task::from).collect()))?;
    }
    Ok(())
}
