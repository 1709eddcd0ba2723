//! Having a task's change delivered, undone or discarded, and storing how that went.

use super::{changes, usage};
use crate::{
    base::{Code, Error, Kind, Result, panics},
    context::{Context, LANDING_LOCK},
    delivery::{self, Attempt},
    say,
    task::{GitAction, Outcome, Problem, State, Task, TaskId},
};

/// The tasks with a pending git action for this machine.
pub fn pending(context: &Context) -> Result<Vec<TaskId>> {
    let busy = context.store.read(|tx| tx.busy())?;
    Ok(busy.iter().filter(|task| is_pending_here(context, task)).map(|task| task.id).collect())
}

pub fn is_pending_here(context: &Context, task: &Task) -> bool {
    task.progress().is_some_and(|progress| {
        progress.landing.pending_action.is_some() && progress.machine.as_ref() == Some(&context.machine)
    })
}

/// Carries out a task's pending git action. A refused undo or discard is an error; a refused landing is the task's reason.
pub fn run_git_action(context: &Context, id: TaskId) -> Result<()> {
    let head = |task: &Task| task.progress().map(|progress| progress.work.head().to_owned());
    let mut before = context.task(id)?;
    // A rebased change with no check to run again stays pending, and lands at the next attempt.
    loop {
        let after = attempt(context, id, None)?;
        if head(&after) == head(&before) {
            return Ok(());
        }
        before = after;
    }
}

/// The landing step of a run.
pub fn land(context: &Context, id: TaskId, run_id: &str) -> Result<Task> {
    attempt(context, id, Some(run_id))
}

fn attempt(context: &Context, id: TaskId, run_id: Option<&str>) -> Result<Task> {
    let _lock = context.home.lock(LANDING_LOCK)?;
    let task = context.task(id)?;
    let Some(job) = task.job() else { return Ok(task) };
    let action = job.progress.landing.pending_action;
    let is_due = match run_id {
        Some(run_id) => task.state() == State::Running && task.expect_lease(run_id).is_ok(),
        None => action.is_some(),
    };
    if !is_due {
        return Ok(task);
    }

    let mut attempt = Attempt {
        home: &context.home,
        task: &task,
        job,
        place: context.local_place(&job.place),
        store_pending: &|commit| store_pending(context, &task, commit),
        pending_commit: job.progress.landing.pending_commit.clone(),
        diff: None,
    };
    let delivery = delivery::of(&job.destination);
    let is_reverting = matches!(action, Some(GitAction::Undo | GitAction::Discard));
    let result =
        panics::catch(|| if is_reverting { delivery.take_back(&mut attempt) } else { delivery.deliver(&mut attempt) })
            .flatten();
    let outcome = match &result {
        Ok(outcome) => outcome.clone(),
        Err(error) if error.code == Code::Superseded => return Err(error.clone()),
        Err(error) => refusal(error, is_reverting, attempt.pending_commit.is_some()),
    };
    let after = store_outcome(context, &attempt, outcome, run_id.is_some())?;
    if is_reverting {
        result?;
    }
    Ok(after)
}

fn store_pending(context: &Context, before: &Task, commit: &str) -> Result<()> {
    changes::write(context, before.id, |task, _| {
        expect_unchanged(before, task)?;
        task.job_mut()?.progress.landing.pending_commit = Some(commit.to_owned());
        Ok(None)
    })?;
    Ok(())
}

fn store_outcome(context: &Context, attempt: &Attempt, outcome: Outcome, is_run: bool) -> Result<Task> {
    let before = attempt.task;
    let policy = context.settings().policy();
    changes::write(context, before.id, |task, tx| {
        expect_unchanged(before, task)?;
        if let Some(diff) = &attempt.diff {
            tx.set_diff(task.id, diff)?;
        }
        task.job_mut()?.progress.landing.pending_commit.clone_from(&attempt.pending_commit);
        let event = task.advance(outcome, policy)?;
        if task.state() != State::Running {
            task.end_lease(tx.now);
            if is_run {
                usage::sample(context, tx, |account| account.runs_finished += 1)?;
            }
        }
        // The same refusal, met again, is no news.
        let is_over = task.job_mut()?.progress.landing.pending_action.is_none();
        Ok((is_over || task.status != before.status).then_some(event))
    })
}

/// What can pass by itself is tried again, and so is whatever left it unknown whether the branch has moved.
fn refusal(error: &Error, is_reverting: bool, may_have_moved: bool) -> Outcome {
    let can_pass = matches!(error.kind, Kind::Conflict | Kind::Trouble);
    let retry = may_have_moved || (can_pass && !is_reverting);
    let text = match (retry, is_reverting) {
        (false, _) => error.text(),
        (true, false) => error.text().then(&say!("It then lands by itself.", "その後、自動で反映されます。")),
        (true, true) => error.text().then(&say!("The undo then goes on by itself.", "その後、自動で元に戻します。")),
    };
    Outcome::Refused { problem: Problem { code: error.code, text }, retry }
}

/// Refuses if the task was cancelled, sent back, redirected or superseded while git was at work.
fn expect_unchanged(before: &Task, now: &Task) -> Result<()> {
    let intent = |task: &Task| {
        let job = task.job()?;
        let run_id = job.progress.lease.as_ref().map(|lease| lease.run_id.clone());
        Some((task.state(), job.destination.clone(), job.progress.landing.pending_action, run_id))
    };
    if intent(now) == intent(before) {
        return Ok(());
    }
    Err(Error::conflict(Code::Superseded, say!("The task changed meanwhile.", "その間にタスクが変更されました。")))
}
