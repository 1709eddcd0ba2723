//! Stores a bundle beside what is here already.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    Bundle, Imported,
    ids::{Origins, place_projects, place_tasks},
};
use crate::{
    base::Result,
    context::records::Finalizing,
    patrol::Patrol,
    quota::{Account, Sample},
    say,
    store::{Entry, Record, Trash, Tx},
    task::{Event, Outcome, Policy, State, TaskId},
};

pub(super) fn store(tx: &mut Tx, mut bundle: Bundle, policy: Policy) -> Result<Imported> {
    let mut report = Imported { notes: std::mem::take(&mut bundle.notes), ..Imported::default() };
    let mut origins: Origins = tx.get_or_default("")?;

    let projects = place_projects(tx, bundle.projects, &bundle.tasks, &mut origins, &mut report)?;
    let (ids, mut fresh) = place_tasks(tx, bundle.tasks, &projects, &mut origins, &mut report)?;

    // Renumbering and gaps must not change the order, so a list's ids, sorted, become its positions.
    let mut positions: Vec<_> = fresh.iter().map(|task| task.id).collect();
    positions.sort();
    let mut trashes = HashMap::new();
    for (project, _) in projects.values().filter(|(_, deleted)| *deleted) {
        trashes.insert(*project, tx.get_or_default::<Trash>(&project.to_string())?);
    }
    let mut is_new = HashMap::new();
    for (task, position) in fresh.iter_mut().zip(positions) {
        let has_history = task.created_at != 0;
        if !has_history {
            task.position = position.0 as f64;
            task.created_at = tx.now;
            task.touch(tx.now);
            tx.record(Some(task.id), Event::new("added", say!("Imported", "読み込み")))?;
        }
        task.after = task.after.iter().map(|id| ids.get(id).copied().unwrap_or(*id)).collect();
        task.after.sort();
        task.after.dedup();
        task.end_lease(task.updated_at);
        if task.job().is_some() && task.state() == State::Running {
            task.advance(Outcome::Interrupted, policy)?;
        }
        is_new.insert(task.id, has_history);
        match task.project.and_then(|project| trashes.get_mut(&project)) {
            Some(trash) => trash.0.push(task.clone()),
            None => tx.save(None, task)?,
        }
    }
    for (project, trash) in &trashes {
        tx.put(&project.to_string(), trash)?;
    }

    let new_id = |old: TaskId| ids.get(&old).copied().filter(|id| is_new.contains_key(id));
    for entry in bundle.events {
        let task = match entry.task {
            // A deleted task's last event keeps its id from being used again.
            Some(old) if !ids.contains_key(&old) && !tx.was_used(old)? => Some(old),
            Some(old) if new_id(old).is_some() => new_id(old),
            None if report.skipped == 0 && report.tasks > 0 => None,
            _ => continue,
        };
        tx.append(&Entry { task, notable: false, ..entry })?;
    }
    for id in is_new.iter().filter(|(_, has_history)| **has_history).map(|(id, _)| *id) {
        if !tx.was_used(id)? {
            tx.record(Some(id), Event::new("added", say!("Imported", "読み込み")))?;
        }
    }
    for (old, text) in &bundle.logs {
        if let Some(id) = new_id(*old)
            && !text.is_empty()
        {
            tx.append_log(id, text)?;
        }
    }
    for (old, text) in &bundle.diffs {
        if let Some(id) = new_id(*old) {
            tx.set_diff(id, text)?;
        }
    }
    store_rest(tx, bundle.samples, bundle.records, &mut origins, !report.renumbered.is_empty())?;
    tx.put("", &origins).map(|()| report)
}

/// Usage history, patrols and the like. What this store has already, it keeps.
fn store_rest(
    tx: &mut Tx,
    samples: Vec<(String, Sample)>,
    records: Vec<(String, String, Value)>,
    origins: &mut Origins,
    renumbered: bool,
) -> Result<()> {
    let mut known: HashMap<String, Vec<Sample>> = HashMap::new();
    for (account, sample) in samples {
        if !known.contains_key(&account) {
            known.insert(account.clone(), tx.samples(&account)?);
        }
        if known[&account].binary_search_by_key(&sample.reading.at, |here| here.reading.at).is_err() {
            tx.add_sample(&account, &sample)?;
        }
    }
    let here = tx.raw_records()?;
    for (kind, name, mut doc) in records {
        if kind == Origins::KIND {
            let theirs: Origins = serde_json::from_value(doc)?;
            if !renumbered {
                origins.0.extend(theirs.0);
            }
            continue;
        }
        // An id in it may now be another task's or project's.
        if renumbered && kind == Patrol::KIND {
            doc["open"] = Value::Null;
        }
        let is_here = here.iter().any(|(other, its_name, doc)| {
            *other == kind && *its_name == name && (kind != Account::KIND || !doc["reading"].is_null())
        });
        let may_be_anothers = renumbered && kind == Finalizing::KIND;
        if !is_here && !may_be_anothers {
            tx.put_raw(&kind, &name, &doc.to_string())?;
        }
    }
    Ok(())
}
