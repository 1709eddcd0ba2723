//! What a person can do to a task. The CLI, the page and the API all send these.

use serde::Deserialize;

use super::{
    Edit, NewTask, Position, Queue, TaskView, change_by_id, delete, edit::reposition, obstacles::prerequisite_wait,
};
use crate::{
    base::{Code, Error, Result, typed},
    say,
    store::{Record, Tx},
    task::{Event, Reason, State, Task, TaskId},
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

#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Control {
    pub paused: bool,
    /// When a patrol's round last began in an untouched five-hour window.
    pub patrols_opened_at: Option<i64>,
}

impl Record for Control {
    const KIND: &str = "control";
}

impl Queue {
    /// Returns the task as it stands afterwards: for `FixFoundation`, the new one.
    pub fn act(&self, id: TaskId, request: impl Into<Request>) -> Result<TaskView> {
        let Request { action, fingerprint } = request.into();
        let expect_unchanged = |task: &Task| expect_shown(&task.fingerprint(), fingerprint.as_deref());
        if fingerprint.is_some() {
            expect_unchanged(&self.task(id)?)?;
        }
        // A decision checks again, in the transaction that makes it.
        let simple = |decide: &dyn Fn(&mut Task) -> Result<Event>| {
            self.store.write(|tx| {
                change_by_id(tx, id, |task, _| expect_unchanged(task).and_then(|()| decide(task)).map(Some))
            })
        };
        let task = match action {
            Action::Edit(edit) => self.edit(id, &edit)?,
            Action::Move { to } => self.store.write(|tx| reposition(tx, id, to))?,
            Action::Hold => simple(&Task::hold)?,
            Action::Release => simple(&Task::release)?,
            Action::Run => self.store.write(|tx| change_by_id(tx, id, |task, tx| self.run_now(tx, task).map(Some)))?,
            Action::Cancel => simple(&Task::cancel)?,
            Action::Retry { fresh } => simple(&|task| task.retry(fresh))?,
            Action::Answer { text, later } => simple(&|task| task.answer(&text, later))?,
            Action::Approve { force } => simple(&|task| task.approve(force))?,
            Action::Revise { text, later } => simple(&|task| task.revise(&text, later))?,
            Action::Discard => simple(&Task::discard)?,
            Action::Undo => simple(&Task::undo)?,
            Action::Reset => self.store.write(|tx| {
                change_by_id(tx, id, |task, tx| {
                    task.project.map_or(Ok(()), |project| tx.project(project)?.expect_open())?;
                    task.reset().map(Some)
                })
            })?,
            Action::Unlink { from } => {
                self.store.write(|tx| change_by_id(tx, id, |task, tx| unlink(tx, task, from).map(Some)))?
            }
            Action::HandOver { dir, check } => {
                let own = self.task(id)?.place.and_then(|place| self.settings().localise(&place));
                let dir = typed::filled(dir.as_deref()).or(own.map(|place| place.dir().to_string_lossy().into_owned()));
                let place = self.place(&dir.unwrap_or_default())?;
                let job = self.job(&place, &NewTask { check, ..NewTask::default() }, &mut Vec::new())?;
                simple(&|task| task.hand_over(place.clone(), job.clone()))?
            }
            Action::Allow { name, everywhere } => self.allow(id, name.as_deref(), everywhere)?,
            Action::FixFoundation => self.fix_foundation(id)?,
            Action::Delete => {
                let mut view = self.view(id)?;
                view.reason = view.task.has_edits_in_place().then(|| edits_stay(&view.task));
                return self.store.write(|tx| tx.task(id).and_then(|task| delete(tx, &task))).map(|()| view);
            }
        };
        if task
            .progress()
            .is_some_and(|progress| progress.git_action.is_some() && progress.machine.as_ref() == Some(&self.machine))
        {
            self.run_git_action(task.id)?;
        }
        self.view(task.id)
    }

    /// Pausing also pauses the task that runs. Resuming tries again at once whatever trouble held the queue.
    pub fn set_paused(&self, paused: bool) -> Result<()> {
        self.store.write(|tx| {
            tx.update("", |control: &mut Control| control.paused = paused)?;
            if !paused {
                return self.try_again(tx);
            }
            let mut urgent = tx.in_line(
                State::Queued,
                &crate::store::Among { audience: Some(crate::task::Audience::Queue), ..Default::default() },
                0,
                100,
            )?;
            urgent.extend(tx.busy()?);
            urgent.into_iter().try_for_each(|task| {
                let calmed = change_by_id(tx, task.id, |task, _| {
                    task.clear_urgency();
                    Ok(None)
                });
                calmed.map(drop)
            })
        })
    }

    /// Refuses a task that cannot start, or "now" would spend past the caps at some unforeseen hour.
    fn run_now(&self, tx: &mut Tx, task: &mut Task) -> Result<Event> {
        let event = task.run_now()?;
        let busy = self.outlook(tx)?.obstacle(task).filter(|reason| reason.code == "folder_busy");
        let Some(reason) = prerequisite_wait(tx, task)?.or(busy).filter(|_| task.state == State::Queued) else {
            return Ok(event);
        };
        let id = task.id;
        Err(Error::conflict(
            Code::CannotRunNow,
            say!("{id} cannot run yet.", "{id} はまだ実行できません。").then(&reason.text),
        )
        .hint(say!("Settle that task first.", "先にそのタスクを片付けてください。")))
    }
}

pub(super) fn expect_shown(fingerprint: &str, shown: Option<&str>) -> Result<()> {
    if shown.is_some_and(|shown| shown != fingerprint) {
        return Err(Error::conflict(
            Code::TextChanged,
            say!("It has changed since it was shown to you.", "表示した後に内容が変更されています。"),
        )
        .hint(say!("Read it again first.", "もう一度読んでから操作してください。")));
    }
    Ok(())
}

fn edits_stay(task: &Task) -> Reason {
    let files: Vec<_> =
        task.progress().iter().flat_map(|progress| &progress.evidence.change.files).map(|file| &file.path).collect();
    let (id, files) = (task.id, crate::base::named(&files));
    Reason::new(
        "edits_stay",
        say!("The edits of {id} stay in your folder: {files}", "{id} の編集はフォルダに残ります: {files}"),
    )
}

/// What a dead prerequisite came after, the task comes after in its place.
fn unlink(tx: &mut Tx, task: &mut Task, from: Option<TaskId>) -> Result<Event> {
    let mut dropped = Vec::new();
    let mut seen = std::collections::HashSet::new();
    while let Some(id) = task.after.iter().copied().find(|id| seen.insert(*id)) {
        let other = tx.find(id)?;
        let is_dead = other.as_ref().is_none_or(|other| matches!(other.state, State::Failed | State::Cancelled));
        if from.map_or(is_dead, |from| from == id) {
            dropped.push(id);
            if is_dead && let Some(other) = other {
                task.inherit_links(&other);
            }
        }
    }
    task.unlink(&dropped)
}
