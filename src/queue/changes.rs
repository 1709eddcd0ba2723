//! Storing a change of a task or a patrol, with all that follows from it. Every service goes through here.

use crate::{
    base::{Code, Error, Result, limits},
    context::{Context, records},
    patrol::Patrol,
    say,
    schedule::trouble::Troubles,
    store::Tx,
    task::{CancelReason, Event, State, Status, Task, TaskId, Verb},
};

/// Changes one task in a transaction of its own.
pub fn write(
    context: &Context,
    id: TaskId,
    decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>,
) -> Result<Task> {
    context.store.write(|tx| change_by_id(tx, id, decide))
}

/// Lets `decide` change a task, then stores it with its event. Every change of a task goes through here.
pub fn change(
    tx: &mut Tx,
    before: Task,
    decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>,
) -> Result<Task> {
    let mut task = before.clone();
    let event = decide(&mut task, tx)?;
    if task == before {
        return Ok(task);
    }
    task.touch(tx.now);
    tx.save(Some(&before), &mut task)?;
    if let Some(event) = event {
        tx.record(Some(task.id), event)?;
    }
    if task.state() != before.state() {
        settle_round(tx, &task)?;
    }
    // Trouble that this task met says nothing once it is called off, or runs another check or model.
    if let (Some(old), Some(new)) = (before.job(), task.job())
        && (task.state() == State::Cancelled || old.check != new.check || old.model != new.model)
    {
        forget_troubles(tx, task.id)?;
    }
    Ok(task)
}

pub fn change_by_id(
    tx: &mut Tx,
    id: TaskId,
    decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>,
) -> Result<Task> {
    let before = tx.task(id)?;
    change(tx, before, decide)
}

/// Stores a new task under the next id, at the end of its line.
pub fn create(tx: &mut Tx, mut task: Task, event: Event) -> Result<Task> {
    task.id = tx.next_task_id()?;
    task.position = task.id.0 as f64;
    task.created_at = tx.now;
    task.touch(tx.now);
    tx.save(None, &mut task)?;
    tx.record(Some(task.id), event)?;
    Ok(task)
}

pub fn added() -> Event {
    Event::new("added", say!("Added", "追加"))
}

/// Deletes a task with all that belongs to it.
pub fn delete(tx: &mut Tx, task: &Task) -> Result<()> {
    task.expect(Verb::Delete)?;
    if !task.after.is_empty() && task.state() != State::Done {
        for dependant in tx.dependants(task.id)? {
            change(tx, dependant, |dependant, _| {
                dependant.inherit_links(task);
                Ok(None)
            })?;
        }
    }
    tx.remove(task)?;
    tx.drop_log(task.id)?;
    tx.set_diff(task.id, "")?;
    tx.record(Some(task.id), Event::new("deleted", say!("Deleted", "削除")))?;
    tx.forget_timeline(task.id)?;
    forget_troubles(tx, task.id)?;
    // A round that is deleted counts as cancelled, or its patrol would wait for it for ever.
    if !task.state().has_ended() {
        settle_round(tx, &Task { status: Status::Cancelled(CancelReason::Deleted), ..task.clone() })?;
    }
    Ok(())
}

pub fn insert(tx: &mut Tx, mut task: Task, after: &[TaskId], event: Event) -> Result<Task> {
    set_prerequisites(tx, &mut task, after)?;
    create(tx, task, event)
}

pub fn set_prerequisites(tx: &mut Tx, task: &mut Task, after: &[TaskId]) -> Result<()> {
    if after.len() > limits::PREREQUISITES {
        let most = limits::PREREQUISITES;
        return Err(Error::invalid(
            Code::TooLarge,
            say!("A task can come after at most {most} others.", "前提タスクは {most} 件までです。"),
        ));
    }
    let id = task.id;
    for &other in after.iter().filter(|other| !task.after.contains(other)) {
        tx.task(other)?;
        if tx.comes_after(other, id)? {
            return Err(Error::invalid(
                Code::Cycle,
                say!(
                    "{id} and {other} would wait for each other: a cycle.",
                    "{id} と {other} が互いを待つ循環になります。"
                ),
            )
            .hint(say!("Drop one of the links.", "どちらかの関連を外してください。")));
        }
    }
    task.after = after.to_vec();
    task.after.sort();
    task.after.dedup();
    Ok(())
}

pub fn change_patrol<T>(
    context: &Context,
    name: &str,
    change: impl FnOnce(&mut Patrol, &mut Tx) -> Result<T>,
) -> Result<T> {
    context.store.write(|tx| {
        let mut patrol = records::named_patrol(context, tx, name)?;
        let result = change(&mut patrol, tx)?;
        tx.put(&patrol.name, &patrol).map(|()| result)
    })
}

/// Follows a round's task into its new state.
fn settle_round(tx: &mut Tx, task: &Task) -> Result<()> {
    let Some(round) = task.job().and_then(|job| job.round.as_ref()) else { return Ok(()) };
    let Some(mut patrol) = tx.get::<Patrol>(&round.patrol)? else { return Ok(()) };
    patrol.settle(task, tx.now);
    tx.put(&round.patrol, &patrol)
}

fn forget_troubles(tx: &mut Tx, task: TaskId) -> Result<()> {
    for (machine, _) in tx.each::<Troubles>()? {
        tx.update(&machine, |troubles: &mut Troubles| troubles.forget(task))?;
    }
    Ok(())
}
