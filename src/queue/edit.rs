//! Changing what a task says, and its place in the line.

use serde::Deserialize;

use super::{
    LANDING_LOCK, NewTask, Queue,
    add::{self, set_prerequisites},
    change, change_by_id,
};
use crate::{
    base::{Result, typed},
    say,
    store::Tx,
    task::{Event, Priority, State, Task, TaskId, Wording},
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
pub(super) fn reposition(tx: &mut Tx, id: TaskId, to: Position) -> Result<Task> {
    let task = tx.task(id)?;
    task.expect_waiting()?;
    let (mover, target) = match to {
        Position::Up => (Some(task.clone()), tx.neighbour(&task, true)?),
        Position::Down => (tx.neighbour(&task, false)?, Some(task.clone())),
        Position::Top => (Some(task.clone()), tx.first_in_line(&task)?),
        Position::Before(other) => (Some(task.clone()), Some(tx.task(other)?)),
    };
    let Some((mover, target)) = mover.zip(target).filter(|(mover, target)| mover.id != target.id) else {
        return Ok(task);
    };
    target.expect_waiting()?;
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

impl Queue {
    /// Points a task that has begun at its repository's new path, if that is all that `edit` asks for.
    fn follow_moved_folder(&self, task: &Task, edit: &Edit) -> Result<Option<Task>> {
        let (Some(job), Some(old), Some(dir)) = (&task.job, &task.place, typed::filled(edit.dir.as_deref())) else {
            return Ok(None);
        };
        let (Some(base), Some(head)) = (&job.progress.base, &job.progress.head) else { return Ok(None) };
        let is_all = Edit { dir: None, ..edit.clone() } == Edit::default();
        let is_here = job.progress.machine.as_ref() == Some(&self.machine);
        if !is_all || !is_here || job.in_place() || old.root.exists() {
            return Ok(None);
        }
        let new = self.place(&dir)?;
        if Repo::expect(&new.root)?.git.resolve(&format!("{base}^{{commit}}"))?.is_none() {
            return Ok(None);
        }
        let _landing = self.home.lock(LANDING_LOCK)?;
        if task.state != State::Done {
            Workspace::open(&self.home, &new, false)?.take_work(
                &Workspace::open(&self.home, old, false)?,
                task.id,
                head,
            )?;
        }
        self.store.write(|tx| change_by_id(tx, task.id, |task, _| task.follow_folder(new).map(Some))).map(Some)
    }

    pub(super) fn edit(&self, id: TaskId, edit: &Edit) -> Result<Task> {
        let current = self.task(id)?;
        if let Some(task) = self.follow_moved_folder(&current, edit)? {
            return Ok(task);
        }
        let own_dir = current.place.as_ref().map(|place| place.dir().to_string_lossy().into_owned());
        let own_branch = current.job.as_ref().and_then(|job| job.branch.clone());
        let dir = typed::filled(edit.dir.as_deref()).filter(|dir| Some(dir) != own_dir.as_ref());
        let branch = typed::filled(edit.branch.as_deref()).filter(|branch| Some(branch) != own_branch.as_ref());
        let moved = match (&current.job, dir.is_some() || branch.is_some()) {
            (Some(job), true) => {
                let new = NewTask { branch, in_place: job.in_place() && dir.is_none(), ..NewTask::default() };
                let place = self.place(&dir.or(own_dir).unwrap_or_default())?;
                Some((self.job(&place, &new, &mut Vec::new())?, place))
            }
            _ => None,
        };
        self.store.write(|tx| {
            change_by_id(tx, id, |task, tx| {
                // A finished change can still get another subject, or a branch in place of one that is gone.
                let only_landing = Edit { title: None, branch: None, ..edit.clone() } == Edit::default();
                if only_landing && task.state == State::Approval && task.job.is_some() {
                    task.expect_at_rest()?;
                } else {
                    task.expect_editable()?;
                }
                let title = edit.title.as_deref().map(typed::prose).filter(|title| *title != task.title);
                task.reword(Wording { title, prompt: edit.prompt.as_deref().map(typed::prose), ..Wording::default() })?;
                task.priority = edit.priority.unwrap_or(task.priority);
                if let Some((fresh, place)) = moved {
                    task.relocate(place, fresh)?;
                }
                if edit.check.is_some() {
                    task.set_check(add::command(edit.check.as_deref())?)?;
                }
                if edit.model.is_some() {
                    task.job_mut()?.model = add::model(edit.model.as_deref())?;
                }
                edit.after.as_ref().map_or(Ok(()), |after| set_prerequisites(tx, task, after))?;
                Ok(Some(Event::new("edited", say!("Edited", "編集"))))
            })
        })
    }
}
