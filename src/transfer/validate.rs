//! An export may have been edited or made up. What offpeak could not have written is refused before it is stored.

use serde_json::Value;

use super::Bundle;
use crate::{
    base::Result,
    context::records::{Control, Machine, Publication},
    patrol::Patrol,
    quota::Account,
    store::Record,
    task::{Commits, Destination, Task},
};

/// From 1970 to beyond the year 5000, which keeps all arithmetic on times in range.
const LATEST_TIME: i64 = 100_000_000_000;

impl Bundle {
    pub(super) fn validate(&self) -> Result<(), String> {
        self.tasks.iter().try_for_each(validate_task)?;
        for (kind, name, doc) in &self.records {
            let read = match kind.as_str() {
                Account::KIND => parse::<Account>(doc).map(drop),
                Control::KIND => parse::<Control>(doc).map(drop),
                Machine::KIND => parse::<Machine>(doc).map(drop),
                Patrol::KIND => parse::<Patrol>(doc).map(drop),
                Publication::KIND => parse::<Publication>(doc).map(drop),
                _ if kind.starts_with("local:") => Err("it belongs to one machine".to_owned()),
                _ => Ok(()),
            };
            read.and_then(|()| expect_sane_numbers(doc))
                .map_err(|cause| format!("the {kind} record \"{name}\": {cause}"))?;
        }
        Ok(())
    }
}

fn parse<R: Record>(doc: &Value) -> Result<R, String> {
    R::deserialize(doc).map_err(|error| error.to_string())
}

fn expect_sane_numbers(doc: &Value) -> Result<(), String> {
    match doc {
        Value::Array(items) => items.iter().try_for_each(expect_sane_numbers),
        Value::Object(fields) => fields.values().try_for_each(expect_sane_numbers),
        Value::Number(number) if number.as_f64().is_some_and(|number| number.abs() > (1u64 << 53) as f64) => {
            Err(format!("{number} is out of range"))
        }
        _ => Ok(()),
    }
}

fn validate_task(task: &Task) -> Result<(), String> {
    let fault = |what: &str| Err(format!("the task \"{}\" {what}", crate::base::clip(&task.title, 40)));
    let mut times = vec![Some(task.created_at), Some(task.updated_at), task.started_at, task.ended_at];
    times.extend(task.current_claim().iter().flat_map(|claim| [Some(claim.since), Some(claim.heard_at)]));
    if let Some(job) = task.job() {
        let progress = &job.progress;
        let is_commit = |name: &String| name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut commits: Vec<_> = progress.landing.pending_commit.iter().chain(&progress.landing.commit).collect();
        if let Some(Commits { base, head }) = &progress.work.commits {
            commits.extend([base, head]);
        }
        if let Destination::Branch { start, .. } = &job.destination {
            commits.extend(start);
        }
        if !job.place.root.is_absolute() {
            return fault("is for the queue, but has no folder");
        }
        if !commits.into_iter().all(is_commit) {
            return fault("names a commit that cannot be one");
        }
        times.push(Some(progress.spent.seconds));
        if let Some(lease) = &progress.lease {
            times.extend([Some(lease.since), lease.silent_since]);
        }
    }
    if task.title.is_empty() {
        return fault("has no title");
    }
    if task.created_at != 0 && task.state().has_ended() != task.ended_at.is_some() {
        return fault("has an end time that does not fit its state");
    }
    if times.into_iter().flatten().any(|time| !(0..LATEST_TIME).contains(&time)) {
        return fault("has a time that is out of range");
    }
    Ok(())
}
