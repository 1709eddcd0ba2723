//! What a person can do to a task. The CLI, the page and the API all send these.

use serde::Deserialize;

use super::{
    Edit, NewTask, Position, Queue, TaskView, change_by_id, delete, edit::reposition, obstacles::prerequisite_wait,
};
use crate::{
    base::{Error, Result, typed},
    say,
    store::{Record, Tx},
    task::{Event, State, Task, TaskId},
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
    /// With the `fingerprint` of the text that was shown, it is refused if the text has changed since.
    Release {
        fingerprint: Option<String>,
    },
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
        fingerprint: Option<String>,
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
    pub fn act(&self, id: TaskId, action: Action) -> Result<TaskView> {
        let simple = |decide: &dyn Fn(&mut Task) -> Result<Event>| {
            self.store.write(|tx| change_by_id(tx, id, |task, _| decide(task).map(Some)))
        };
        let task = match action {
            Action::Edit(edit) => self.edit(id, &edit)?,
            Action::Move { to } => self.store.write(|tx| reposition(tx, id, to))?,
            Action::Hold => simple(&Task::hold)?,
            Action::Release { fingerprint } => {
                simple(&|task| expect_shown(&task.fingerprint(), fingerprint.as_deref()).and_then(|()| task.release()))?
            }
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
            Action::HandOver { dir, check, fingerprint } => {
                let own = self.task(id)?.place.and_then(|place| self.settings().localise(&place));
                let dir = typed::filled(dir.as_deref()).or(own.map(|place| place.dir().to_string_lossy().into_owned()));
                let place = self.place(&dir.unwrap_or_default())?;
                let job = self.job(&place, &NewTask { check, ..NewTask::default() }, &mut Vec::new())?;
                simple(&|task| {
                    expect_shown(&task.fingerprint(), fingerprint.as_deref())
                        .and_then(|()| task.hand_over(place.clone(), job.clone()))
                })?
            }
            Action::Allow { name, everywhere } => self.allow(id, name.as_deref(), everywhere)?,
            Action::FixFoundation => self.fix_foundation(id)?,
            Action::Delete => {
                let view = self.view(id)?;
                return self.store.write(|tx| tx.task(id).and_then(|task| delete(tx, &task))).map(|()| view);
            }
        };
        if task
            .progress()
            .is_some_and(|progress| progress.errand.is_some() && progress.machine.as_ref() == Some(&self.machine))
        {
            self.run_errand(task.id)?;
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
                    task.calm();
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
            "cannot_run_now",
            say!("{id} cannot run yet.", "{id} はまだ実行できません。").then(&reason.text),
        )
        .hint(say!("Settle that task first.", "先にそのタスクを片付けてください。")))
    }
}

pub(super) fn expect_shown(fingerprint: &str, shown: Option<&str>) -> Result<()> {
    if shown.is_some_and(|shown| shown != fingerprint) {
        return Err(Error::conflict(
            "text_changed",
            say!("The text has changed since it was shown to you.", "表示した後に内容が変更されています。"),
        )
        .hint(say!("Read it again first.", "もう一度読んでから操作してください。")));
    }
    Ok(())
}

fn unlink(tx: &mut Tx, task: &mut Task, from: Option<TaskId>) -> Result<Event> {
    let mut dropped = Vec::new();
    for &id in &task.after {
        let is_dead = tx.find(id)?.is_none_or(|other| matches!(other.state, State::Failed | State::Cancelled));
        dropped.extend(from.map_or(is_dead, |from| from == id).then_some(id));
    }
    task.unlink(&dropped)
}
