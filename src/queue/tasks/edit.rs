//! Changing what a task says, and its place in the line.

use serde::Deserialize;

use super::{NewTask, add};
use crate::{
    base::{Result, typed},
    context::{Context, LANDING_LOCK},
    queue::{
        changes::{self, change},
        places,
    },
    say,
    store::Tx,
    task::{Commits, Event, Job, Priority, State, Task, TaskId, Verb, Wording},
    workspace::{Workspace, repo::Repo},
};

#[derive(Debug, Clone, Copy, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Up,
    Down,
    Top,
    Before(TaskId),
}

/// What is absent stays; an empty check or model removes it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Edit {
    pub title: Option<String>,
    pub prompt: Option<String>,
    pub check: Option<String>,
    pub model: Option<String>,
    pub priority: Option<Priority>,
    pub after: Option<Vec<TaskId>>,
    pub dir: Option<String>,
    pub branch: Option<String>,
}

/// Moves a task just ahead of another, taking that one's priority.
pub fn reposition(tx: &mut Tx, id: TaskId, to: Position) -> Result<Task> {
    let task = tx.task(id)?;
    task.expect(Verb::Move)?;
    let (mover, target) = match to {
        Position::Up => (Some(task.clone()), tx.neighbour(&task, true)?),
        Position::Down => (tx.neighbour(&task, false)?, Some(task.clone())),
        Position::Top => (Some(task.clone()), tx.first_in_line(&task)?),
        Position::Before(other) => (Some(task.clone()), Some(tx.task(other)?)),
    };
    let Some((mover, target)) = mover.zip(target).filter(|(mover, target)| mover.id != target.id) else {
        return Ok(task);
    };
    target.expect(Verb::Move)?;
    let floor = tx.neighbour(&target, true)?.map_or(target.position - 2.0, |ahead| ahead.position);
    let mut position = f64::midpoint(floor, target.position);
    // With no number left between the two, they trade places.
    if position <= floor || position >= target.position {
        position = target.position;
        change(tx, target.clone(), |target, _| Ok(Some(target.move_to(target.priority, mover.position))))?;
    }
    change(tx, mover, |mover, _| Ok(Some(mover.move_to(target.priority, position))))?;
    tx.task(id)
}

/// Points a task that has begun at its repository's new path, if that is all that `edit` asks for.
fn follow_moved_folder(context: &Context, task: &Task, edit: &Edit) -> Result<Option<Task>> {
    let (Some(job), Some(dir)) = (task.job(), typed::filled(edit.dir.as_deref())) else { return Ok(None) };
    let Some(Commits { base, head }) = &job.progress.work.commits else { return Ok(None) };
    let old = &job.place;
    let is_all = Edit { dir: None, ..edit.clone() } == Edit::default();
    let is_here = job.progress.machine.as_ref() == Some(&context.machine);
    if !is_all || !is_here || job.in_place() || old.root.exists() {
        return Ok(None);
    }
    let new = places::resolve(context, &dir)?;
    if Repo::expect(&new.root)?.git.resolve(&format!("{base}^{{commit}}"))?.is_none() {
        return Ok(None);
    }
    let _landing = context.home.lock(LANDING_LOCK)?;
    if task.state() != State::Done {
        Workspace::open(&context.home, &new, false)?.take_work(
            &Workspace::open(&context.home, old, false)?,
            task.id,
            head,
        )?;
    }
    changes::write(context, task.id, |task, _| task.follow_folder(new).map(Some)).map(Some)
}

pub fn edit(context: &Context, id: TaskId, edit: &Edit) -> Result<Task> {
    let current = context.task(id)?;
    if let Some(task) = follow_moved_folder(context, &current, edit)? {
        return Ok(task);
    }
    let relocated = match current.job() {
        Some(job) => relocated(context, job, edit)?,
        None => None,
    };
    let is_only_landing = Edit { title: None, branch: None, ..edit.clone() } == Edit::default();
    changes::write(context, id, |task, tx| {
        let is_finished_change = task.state() == State::Approval && task.job().is_some();
        task.expect(if is_only_landing && is_finished_change { Verb::EditLanding } else { Verb::Edit })?;
        let title = edit.title.as_deref().map(typed::prose).filter(|title| *title != task.title);
        task.reword(Wording { title, prompt: edit.prompt.as_deref().map(typed::prose), ..Wording::default() })?;
        task.priority = edit.priority.unwrap_or(task.priority);
        if let Some(job) = relocated {
            task.relocate(job)?;
        }
        if edit.check.is_some() {
            task.set_check(add::command(edit.check.as_deref())?)?;
        }
        if edit.model.is_some() {
            task.job_mut()?.model = add::model(edit.model.as_deref())?;
        }
        if let Some(after) = &edit.after {
            changes::set_prerequisites(tx, task, after)?;
        }
        Ok(Some(Event::new("edited", say!("Edited", "編集"))))
    })
}

/// A new job for the folder or the branch that `edit` names, if either differs from the job's own.
fn relocated(context: &Context, job: &Job, edit: &Edit) -> Result<Option<Job>> {
    let own_dir = job.place.dir().to_string_lossy().into_owned();
    let dir = typed::filled(edit.dir.as_deref()).filter(|dir| *dir != own_dir);
    let branch = typed::filled(edit.branch.as_deref()).filter(|branch| Some(branch.as_str()) != job.branch());
    if dir.is_none() && branch.is_none() {
        return Ok(None);
    }
    let new = NewTask { branch, in_place: job.in_place() && dir.is_none(), ..NewTask::default() };
    let place = places::resolve(context, &dir.unwrap_or(own_dir))?;
    add::new_job(context, &place, &new, &mut Vec::new()).map(Some)
}
