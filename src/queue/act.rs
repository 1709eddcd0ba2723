//! What a person can do to a task. The CLI, the page and the API all send these.

use std::path::Path;

use serde::Deserialize;

use super::{
    NewTask, Queue, TaskView,
    add::{self, set_prerequisites},
    added, change, change_by_id, delete,
    outlook::prerequisite_wait,
};
use crate::{
    base::{Error, Result, typed},
    say,
    settings::Settings,
    store::{Record, Tx},
    task::{Event, Place, Priority, State, Task, TaskId, Wording, evidence::DenialKind},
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

    fn edit(&self, id: TaskId, edit: &Edit) -> Result<Task> {
        let current = self.task(id)?;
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

    fn allow(&self, id: TaskId, name: Option<&str>, everywhere: bool) -> Result<Task> {
        let task = self.task(id)?;
        let mut denials = task.progress().map(|progress| progress.evidence.denials.clone()).unwrap_or_default();
        denials.retain(|denial| denial.kind != DenialKind::Tool && name.is_none_or(|name| name == denial.name));
        let place =
            task.place.as_ref().and_then(|place| self.settings().localise(place)).filter(|_| !denials.is_empty());
        let place = place.ok_or_else(|| {
            Error::conflict(
                "nothing_denied",
                say!(
                    "{id} has no such denied path or host on this machine.",
                    "{id} に該当する拒否されたパスやホストはありません。"
                ),
            )
            .hint(say!("offpeak show {id} lists them.", "offpeak show {id} で確認できます。"))
        })?;
        let table = if everywhere { "agent".to_owned() } else { format!("folders.{}", place.dir().display()) };
        // One path that has to stay closed does not keep the others from being allowed.
        let (mut allowed, mut refusal) = (Vec::new(), None);
        for denial in denials {
            let (key, value) = match denial.kind {
                DenialKind::Host => ("allow_hosts", Ok(denial.name.clone())),
                _ => ("allow_paths", self.grantable(Path::new(&denial.name), &place)),
            };
            match value {
                Ok(value) => {
                    Settings::add_to_list(&self.home, &format!("{table}.{key}"), &value)?;
                    allowed.push(denial);
                }
                Err(error) => refusal = Some(error),
            }
        }
        refusal.filter(|_| allowed.is_empty()).map_or(Ok(()), Err)?;
        self.store.write(|tx| {
            change_by_id(tx, id, |task, _| {
                let retried =
                    matches!(task.state, State::Failed | State::Cancelled | State::Approval | State::Question)
                        .then(|| task.retry(false));
                task.job_mut()?.progress.evidence.denials.retain(|denial| !allowed.contains(denial));
                retried.transpose()
            })
        })
    }

    /// What to open so that `path` can be written. A sandbox can open only what exists, so it is made.
    fn grantable(&self, path: &Path, place: &Place) -> Result<String> {
        let is_guarded = |path: &Path| {
            let hidden = self.hidden_paths().into_iter().chain([place.root.clone(), self.home.work.clone()]);
            hidden.into_iter().any(|guarded| path.starts_with(&guarded) || guarded.starts_with(path))
        };
        if !path.is_absolute()
            || path.iter().any(|part| part == "..")
            || is_guarded(&path.canonicalize().unwrap_or(path.to_owned()))
        {
            let path = path.display();
            return Err(Error::forbidden(
                "guarded_path",
                say!(
                    "{path} holds secrets or your own checkout, so it stays closed.",
                    "{path} には秘密情報か作業中のファイルがあるため、許可できません。"
                ),
            )
            .hint(say!("Send the task back with another way to do it.", "別の方法を指示して差し戻してください。")));
        }
        if !path.exists() {
            let is_file = path.extension().is_some();
            std::fs::create_dir_all(path.parent().filter(|_| is_file).unwrap_or(path)).map_err(Error::at(path))?;
            is_file.then(|| std::fs::File::create_new(path)).transpose().map_err(Error::at(path))?;
        }
        Ok(path.to_string_lossy().into_owned())
    }

    fn fix_foundation(&self, id: TaskId) -> Result<Task> {
        let round = self.task(id)?;
        let broken = round
            .job
            .as_ref()
            .and_then(|job| job.round.as_ref()?.broken.clone())
            .filter(|_| round.state == State::Failed);
        let (suite, place) =
            broken.zip(round.place.and_then(|place| self.settings().localise(&place))).ok_or_else(|| {
                Error::conflict(
                    "not_broken",
                    say!(
                        "{id} did not stop for another app's tests.",
                        "{id} は他のアプリのテスト失敗で止まったタスクではありません。"
                    ),
                )
            })?;
        let new = NewTask {
            prompt: format!("{} fails its tests. Find the cause and fix it, without weakening any test.", suite.name()),
            dir: Some(place.root.join(&suite.sub).to_string_lossy().into_owned()),
            check: Some(suite.command),
            priority: Priority::High,
            ..NewTask::default()
        };
        let fix = self.draft(&new, &mut Vec::new())?;
        self.store.write(|tx| {
            let fix = add::insert(tx, fix, &[], added())?;
            change_by_id(tx, id, |round, tx| {
                // What the person picked is still wanted once the app is mended; a standing round comes again anyway.
                if round.job.as_ref().is_some_and(|job| job.is_standing_round()) {
                    return round.discard().map(Some);
                }
                set_prerequisites(tx, round, &[fix.id])?;
                round.retry(false).map(Some)
            })?;
            Ok(fix)
        })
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

/// Moves a task just ahead of another, taking that one's priority.
fn reposition(tx: &mut Tx, id: TaskId, to: Position) -> Result<Task> {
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
