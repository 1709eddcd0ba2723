//! What a person can do to a task. The CLI, the page and the API all send these.

use serde::Deserialize;

use super::{Edit, NewTask, Position, add, allow, edit};
use crate::{
    base::{Code, Error, Result, named, typed},
    context::{Context, Scheduler},
    queue::{
        changes::{self, change_by_id},
        landing, places,
    },
    say,
    schedule::Wait,
    store::Tx,
    task::{Event, Explanation, FailureReason, Job, Priority, State, Status, Task, TaskId, Verb},
    view::{self, TaskView},
};

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Edit(Edit),
    /// Changes its place in the line.
    Move {
        to: Position,
    },
    Hold,
    Release,
    /// Runs it now, whatever the caps and hours.
    Run,
    Cancel,
    /// Requeues it; `fresh` drops the work so far.
    Retry {
        #[serde(default)]
        fresh: bool,
    },
    Answer {
        text: String,
        #[serde(default)]
        later: bool,
    },
    Approve {
        #[serde(default)]
        force: bool,
    },
    Revise {
        text: String,
        #[serde(default)]
        later: bool,
    },
    Discard,
    Undo,
    /// Drops the link to one prerequisite, or to all that can no longer finish.
    Unlink {
        from: Option<TaskId>,
    },
    /// Puts a worker task back to pending.
    Reset,
    /// Gives a worker task to the queue.
    HandOver {
        dir: Option<String>,
        check: Option<String>,
    },
    /// Allows a denied path or host (all of them, if none is named), and retries.
    Allow {
        name: Option<String>,
        #[serde(default)]
        everywhere: bool,
    },
    /// Queues a fix for the app whose failing tests stopped a patrol's round.
    FixFoundation,
    Delete,
}

impl Action {
    /// The order in which to do it to `ids`, so that they end up as if taken together.
    pub fn order(&self, mut ids: Vec<TaskId>) -> Vec<TaskId> {
        match self {
            // A later change may rest on an earlier one.
            Self::Undo => ids.sort_by_key(|id| std::cmp::Reverse(*id)),
            Self::Move { to: Position::Top | Position::Down } => ids.reverse(),
            _ => {}
        }
        ids
    }
}

/// An action, and the version of the task that it is meant for.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Request {
    #[serde(flatten)]
    pub action: Action,
    /// The task's `fingerprint` when it was shown. If its words, question or diff have changed since, nothing is done.
    pub fingerprint: Option<String>,
}

impl From<Action> for Request {
    fn from(action: Action) -> Self {
        Self { action, fingerprint: None }
    }
}

/// Returns the task as it stands afterwards: for `FixFoundation`, the new one.
pub fn act(context: &Context, id: TaskId, request: impl Into<Request>) -> Result<TaskView> {
    let Request { action, fingerprint } = request.into();
    let expect_unchanged = |task: &Task| expect_shown(&task.fingerprint(), fingerprint.as_deref());
    if fingerprint.is_some() {
        expect_unchanged(&context.task(id)?)?;
    }
    // A decision checks the fingerprint again, in the transaction that makes it.
    let decide = |decision: &dyn Fn(&mut Task, &mut Tx) -> Result<Event>| {
        changes::write(context, id, |task, tx| {
            expect_unchanged(task)?;
            decision(task, tx).map(Some)
        })
    };
    let task = match action {
        Action::Edit(edit) => edit::edit(context, id, &edit)?,
        Action::Move { to } => context.store.write(|tx| edit::reposition(tx, id, to))?,
        Action::Hold => decide(&|task, _| task.hold())?,
        Action::Release => decide(&|task, _| task.release())?,
        Action::Run => decide(&|task, tx| run_now(context, tx, task))?,
        Action::Cancel => decide(&|task, _| task.cancel())?,
        Action::Retry { fresh } => decide(&|task, _| task.retry(fresh))?,
        Action::Answer { text, later } => decide(&|task, _| task.answer(&text, later))?,
        Action::Approve { force } => decide(&|task, _| task.approve(force))?,
        Action::Revise { text, later } => decide(&|task, _| task.revise(&text, later))?,
        Action::Discard => decide(&|task, _| task.discard())?,
        Action::Undo => decide(&|task, _| task.undo())?,
        Action::Reset => decide(&|task, tx| reset(tx, task))?,
        Action::Unlink { from } => decide(&|task, tx| unlink(tx, task, from))?,
        Action::HandOver { dir, check } => {
            let job = job_to_hand_over(context, id, dir.as_deref(), check)?;
            decide(&|task, _| task.hand_over(job.clone()))?
        }
        Action::Allow { name, everywhere } => allow::allow(context, id, name.as_deref(), everywhere)?,
        Action::FixFoundation => fix_foundation(context, id)?,
        Action::Delete => return delete(context, id),
    };
    if landing::is_pending_here(context, &task) {
        landing::run_git_action(context, task.id)?;
    }
    view::task(context, task.id)
}

/// Returns the task as it was. Its reason names any edits that stay in the person's folder.
fn delete(context: &Context, id: TaskId) -> Result<TaskView> {
    let mut view = view::task(context, id)?;
    view.reason = view.task.has_left_edits_in_place().then(|| edits_stay(&view.task));
    context.store.write(|tx| {
        let task = tx.task(id)?;
        changes::delete(tx, &task)
    })?;
    Ok(view)
}

fn reset(tx: &mut Tx, task: &mut Task) -> Result<Event> {
    if let Some(project) = task.project {
        tx.project(project)?.expect_open()?;
    }
    task.reset()
}

/// With no `dir`, the job is for the folder that the worker task has.
fn job_to_hand_over(context: &Context, id: TaskId, dir: Option<&str>, check: Option<String>) -> Result<Job> {
    let own = context.task(id)?.place().and_then(|place| context.settings().localise(place));
    let dir = typed::filled(dir).or(own.map(|place| place.dir().to_string_lossy().into_owned()));
    let place = places::resolve(context, &dir.unwrap_or_default())?;
    add::new_job(context, &place, &NewTask { check, ..NewTask::default() }, &mut Vec::new())
}

/// Queues a fix for the app whose failing tests stopped a patrol's round. Returns the fix.
fn fix_foundation(context: &Context, id: TaskId) -> Result<Task> {
    let round = context.task(id)?;
    round.expect(Verb::FixFoundation)?;
    let (Status::Failed(FailureReason::Foundation(suite)), Some(place)) = (&round.status, round.place()) else {
        return Ok(round);
    };
    let new = NewTask {
        prompt: format!("{} fails its tests. Find the cause and fix it, without weakening any test.", suite.name()),
        dir: Some(context.local_place(place).root.join(&suite.sub).to_string_lossy().into_owned()),
        check: Some(suite.command.clone()),
        priority: Priority::High,
        ..NewTask::default()
    };
    let fix = add::draft(context, &new, &mut Vec::new())?;
    context.store.write(|tx| {
        let fix = changes::create(tx, fix, changes::added())?;
        change_by_id(tx, id, |round, tx| {
            // What the person picked is still wanted once the app is mended; a standing round comes again anyway.
            if round.job().is_some_and(Job::is_standing_round) {
                return round.discard().map(Some);
            }
            changes::set_prerequisites(tx, round, &[fix.id])?;
            round.retry(false).map(Some)
        })?;
        Ok(fix)
    })
}

/// Refuses a task that has to wait for another.
fn run_now(context: &Context, tx: &mut Tx, task: &mut Task) -> Result<Event> {
    let event = task.run_now()?;
    let Some(job) = task.job() else { return Ok(event) };
    let scheduler = Scheduler::load(context, tx)?;
    let wait = scheduler.snapshot.own_wait(task.id, job, &scheduler.circumstances(tx, task)?);
    let Some(wait) = wait.filter(Wait::rules_out_now) else { return Ok(event) };
    if task.state() != State::Queued {
        return Ok(event);
    }
    let id = task.id;
    Err(Error::conflict(
        Code::CannotRunNow,
        say!("{id} cannot run yet.", "{id} はまだ実行できません。").then(&scheduler.explain(&wait).text),
    )
    .hint(say!("Settle that task first.", "先にそのタスクを片付けてください。")))
}

pub fn expect_shown(fingerprint: &str, shown: Option<&str>) -> Result<()> {
    if shown.is_some_and(|shown| shown != fingerprint) {
        return Err(Error::conflict(
            Code::TextChanged,
            say!("It has changed since it was shown to you.", "表示した後に内容が変更されています。"),
        )
        .hint(say!("Read it again first.", "もう一度読んでから操作してください。")));
    }
    Ok(())
}

fn edits_stay(task: &Task) -> Explanation {
    let files: Vec<_> =
        task.progress().iter().flat_map(|progress| &progress.evidence.change.files).map(|file| &file.path).collect();
    let (id, files) = (task.id, named(&files));
    Explanation::new(
        "edits_stay",
        say!("The edits of {id} stay in your folder: {files}", "{id} の編集はフォルダに残ります: {files}"),
    )
}

/// The task inherits a dropped dead prerequisite's own prerequisites, so that a chain keeps its order.
fn unlink(tx: &mut Tx, task: &mut Task, from: Option<TaskId>) -> Result<Event> {
    let mut dropped = Vec::new();
    let mut seen = std::collections::HashSet::new();
    while let Some(id) = task.after.iter().copied().find(|id| seen.insert(*id)) {
        let other = tx.find(id)?;
        let is_dead = other.as_ref().is_none_or(|other| matches!(other.state(), State::Failed | State::Cancelled));
        if from.map_or(is_dead, |from| from == id) {
            dropped.push(id);
            if is_dead && let Some(other) = other {
                task.inherit_links(&other);
            }
        }
    }
    task.unlink(&dropped)
}
