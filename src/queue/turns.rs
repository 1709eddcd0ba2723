//! What the runner should do next.

use crate::{
    base::{Result, Time},
    context::{Context, Scheduler, records},
    patrol::Patrol,
    schedule::{Ask, Choice, Stage, When},
    store::Tx,
    task::{Job, State, Task, TaskId},
};

pub enum Turn {
    Start(TaskId),
    Ask(Ask),
    Patrol(String),
    /// Nothing; work is expected at this time, if that is known.
    Rest(Option<Time>),
}

/// With `only`, a manual run: nothing but what a person asked for now is started.
pub fn turn(context: &Context, only: Option<TaskId>) -> Result<Turn> {
    let (turn, new_lacks) = context.store.read(|tx| {
        let scheduler = Scheduler::load(context, tx)?;
        let snapshot = &scheduler.snapshot;
        if snapshot.occupant().is_some() {
            return Ok((Turn::Rest(Some(snapshot.now)), None));
        }
        if let Some(task) = scheduler.first(tx, When::Now)?.task {
            let needs_reading = task.job().is_some_and(|job| snapshot.needs_reading_first(snapshot.demand(job)));
            let turn = if needs_reading {
                Turn::Ask(Ask::Probe)
            } else if only.is_none() || task.rank() == 0 {
                Turn::Start(task.id)
            } else {
                Turn::Rest(None)
            };
            return Ok((turn, None));
        }
        let Choice { task: waiting, lacks } = scheduler.first(tx, When::OnceOpen)?;
        let turn = if only.is_some() {
            Turn::Rest(None)
        } else {
            idle_turn(context, tx, &scheduler, waiting.as_ref().and_then(Task::job))?
        };
        Ok((turn, (lacks != scheduler.machine.lacks).then_some(lacks)))
    })?;
    if let Some(lacks) = new_lacks {
        context.store.write(|tx| records::update_machine(context, tx, |machine| machine.lacks = lacks))?;
    }
    Ok(turn)
}

/// Whether a task runs, or was asked for now and waits only for its turn.
pub fn is_moving(context: &Context, id: TaskId) -> Result<bool> {
    context.store.read(|tx| {
        let task = tx.task(id)?;
        let Some(job) = task.job() else { return Ok(false) };
        if job.progress.lease.is_some() {
            return Ok(true);
        }
        if task.state() != State::Queued || task.rank() != 0 {
            return Ok(false);
        }
        let wait = Scheduler::load(context, tx)?.wait(tx, &task)?;
        Ok(wait.is_none_or(|wait| wait.is_for_other_machine()))
    })
}

/// The turn when no task can start. `waiting` is the one that would, were the gate open.
fn idle_turn(context: &Context, tx: &mut Tx, scheduler: &Scheduler, waiting: Option<&Job>) -> Result<Turn> {
    let snapshot = &scheduler.snapshot;
    if snapshot.general_trouble().is_some() {
        return Ok(Turn::Rest(None));
    }
    let patrol = if waiting.is_none() && !snapshot.paused { due_patrol(context, tx, scheduler)? } else { None };
    let has_work = (waiting.is_some() || patrol.is_some()) && !snapshot.paused;
    if let Some(ask) = snapshot.ask(has_work) {
        return Ok(Turn::Ask(ask));
    }
    if !has_work {
        return Ok(Turn::Rest(None));
    }
    let demand = waiting.map_or_else(|| snapshot.new_demand(None), |job| snapshot.demand(job));
    Ok(match (snapshot.gate_wait(demand, Stage::Starting), patrol) {
        (None, Some(name)) => Turn::Patrol(name),
        (wait, _) => Turn::Rest(wait.and_then(|wait| wait.until())),
    })
}

/// The patrol whose turn it is, by its own rules.
fn due_patrol(context: &Context, tx: &mut Tx, scheduler: &Scheduler) -> Result<Option<String>> {
    let patrols = records::all_patrols(context, tx)?;
    let due = Patrol::due(&patrols, &scheduler.snapshot.day());
    Ok(due.into_iter().find(|patrol| scheduler.upcoming(patrol, false).is_some()).map(|patrol| patrol.name.clone()))
}
