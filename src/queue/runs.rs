//! What a run stores. Every write names the run's id, so a superseded run changes nothing.

use super::{
    changes::{self, change},
    troubles, usage,
};
use crate::{
    base::{Result, Text, Time},
    context::{Context, Scheduler},
    quota::{Gate, Hours, Limits},
    schedule::{Stage, When},
    store::Tx,
    task::{Commits, Event, Job, Outcome, Progress, State, Task, TaskId, evidence::LeftOut},
    workspace::SavedWork,
};

/// Why a run has to let go of its task.
#[derive(Debug, Clone, PartialEq)]
pub enum Pause {
    /// It is no longer this run's: cancelled, or superseded.
    Gone,
    Because(Text),
}

/// Takes the lease on a task, unless someone else has got in first.
pub fn start(context: &Context, id: TaskId, run_id: &str) -> Result<Option<Task>> {
    context.store.write(|tx| {
        let scheduler = Scheduler::load(context, tx)?;
        let snapshot = &scheduler.snapshot;
        let is_present = !snapshot.shared || snapshot.peer(&context.machine).is_some_and(|peer| peer.present);
        if !is_present || snapshot.occupant().is_some() {
            return Ok(None);
        }
        match scheduler.first(tx, When::Now)?.task {
            Some(task) if task.id == id => {
                change(tx, task, |task, tx| task.start(&context.machine, run_id, tx.now).map(Some)).map(Some)
            }
            _ => Ok(None),
        }
    })
}

/// The tasks that a process on this machine left in mid-run. Only for the holder of the runner's lock.
pub fn abandoned(context: &Context) -> Result<Vec<Task>> {
    let mut tasks = context.store.read(|tx| tx.busy())?;
    let left = |progress: &Progress| {
        progress.machine.as_ref() == Some(&context.machine) && (progress.lease.is_some() || progress.work.unsaved)
    };
    tasks.retain(|task| task.progress().is_some_and(left));
    Ok(tasks)
}

/// Takes over an abandoned task, in order to recover its work.
pub fn adopt(context: &Context, id: TaskId, run_id: &str) -> Result<Task> {
    changes::write(context, id, |task, tx| {
        // The time until its last sign of life was work; the rest was not.
        task.end_lease(task.updated_at);
        task.adopt(&context.machine, run_id, tx.now)?;
        Ok(None)
    })
}

fn under_lease(
    context: &Context,
    id: TaskId,
    run_id: &str,
    decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>,
) -> Result<Task> {
    changes::write(context, id, |task, tx| {
        task.expect_lease(run_id)?;
        decide(task, tx)
    })
}

/// Stores a step's outcome. If the task was cancelled meanwhile, it stays so.
pub fn report(context: &Context, id: TaskId, run_id: &str, outcome: Outcome) -> Result<Task> {
    let policy = context.settings().policy();
    under_lease(context, id, run_id, |task, tx| {
        let mut event = None;
        if task.state() == State::Running {
            let outcome = troubles::attribute(context, tx, task, outcome)?;
            event = Some(task.advance(outcome, policy)?);
        }
        // In one write with the outcome, so that whoever sees the new state can act on it at once.
        if task.state() != State::Running && task.progress().is_some_and(|progress| !progress.work.unsaved) {
            task.end_lease(tx.now);
            if !matches!(task.state(), State::Queued | State::Question) {
                usage::sample(context, tx, |account| account.runs_finished += 1)?;
            }
        }
        Ok(event)
    })
}

/// Notes facts of a run that decide nothing by themselves.
pub fn note(
    context: &Context,
    id: TaskId,
    run_id: &str,
    event: Option<Event>,
    note: impl FnOnce(&mut Progress, Time),
) -> Result<Task> {
    under_lease(context, id, run_id, |task, tx| {
        note(&mut task.job_mut()?.progress, tx.now);
        Ok(event)
    })
}

pub fn save_work(
    context: &Context,
    id: TaskId,
    run_id: &str,
    saved: SavedWork,
    left_out: Option<LeftOut>,
) -> Result<Task> {
    let SavedWork { base, head, change, diff } = saved;
    under_lease(context, id, run_id, |task, tx| {
        task.save_work(Commits { base, head }, change)?;
        task.job_mut()?.progress.evidence.left_out = left_out;
        tx.set_diff(id, &diff).map(|()| None)
    })
}

pub fn append_log(context: &Context, id: TaskId, run_id: &str, chunks: &[&str]) -> Result<()> {
    context.store.write(|tx| {
        tx.task(id)?.expect_lease(run_id)?;
        for chunk in chunks.iter() {
            tx.append_log(id, chunk)?;
        }
        Ok(())
    })
}

/// Why a run has to stop, if it has to.
pub fn pause(context: &Context, id: TaskId, run_id: &str, stage: Stage) -> Result<Option<Pause>> {
    context.store.read(|tx| {
        let task = tx.find(id)?.filter(|task| task.state() == State::Running && task.expect_lease(run_id).is_ok());
        let Some(job) = task.as_ref().and_then(Task::job) else { return Ok(Some(Pause::Gone)) };
        let scheduler = Scheduler::load(context, tx)?;
        let wait = scheduler.snapshot.gate_wait(scheduler.snapshot.demand(job), stage);
        Ok(wait.map(|wait| Pause::Because(scheduler.explain(&wait).text)))
    })
}

/// Whether what is known of the usage now keeps a job like this one waiting, for a bill or until a reset.
pub fn gate_is_shut(context: &Context, job: &Job) -> Result<bool> {
    let snapshot = context.store.read(|tx| Scheduler::load(context, tx))?.snapshot;
    let model = snapshot.model(job);
    let limits = Limits { hours: Hours::default(), ..snapshot.rules.limits.clone() };
    let gate = Gate { limits: &limits, ..snapshot.gate() };
    Ok(snapshot.bill(model).is_some() || gate.may_start(model).is_err_and(|wait| wait.until.is_some()))
}
