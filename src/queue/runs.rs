//! What the runner asks of the service. Every write names the run's id, so a superseded run changes nothing.

use std::path::{Path, PathBuf};

use super::{Ask, Queue, change, change_by_id, outlook::Outlook};
use crate::{
    base::{Result, Text, Time, typed},
    process::confine::{self, Access},
    quota::Limits,
    settings::Settings,
    store::Tx,
    task::{Event, Outcome, Place, Progress, Reason, State, Task, TaskId, evidence::LeftOut},
    workspace::SavedWork,
};

/// Held by whichever process runs a task on this machine.
pub const RUNNER_LOCK: &str = "runner";

/// What the runner should do next.
pub enum Turn {
    Start(TaskId),
    Ask(Ask),
    Patrol(String),
    /// Nothing; work is expected at this time, if that is known.
    Rest(Option<Time>),
}

/// Why a run has to let go of its task.
#[derive(Debug, Clone, PartialEq)]
pub enum Pause {
    /// It is no longer this run's: cancelled, or superseded.
    Gone,
    Because(Text),
}

impl Queue {
    /// With `only`, a manual run: nothing but that task is started.
    pub fn turn(&self, only: Option<TaskId>) -> Result<Turn> {
        let (turn, lacks) = self.store.read(|tx| {
            let outlook = self.outlook(tx)?;
            if outlook.occupant().is_some() {
                return Ok((Turn::Rest(Some(outlook.now)), None));
            }
            let (startable, _) = outlook.first(tx, false)?;
            let (waiting, lacks) = if startable.is_some() {
                (None, None)
            } else {
                outlook.first(tx, true).map(|(task, lacks)| (task, Some(lacks)))?
            };
            let turn = match (startable, only) {
                (Some(task), _) if task.job.as_ref().is_some_and(|job| outlook.needs_reading_first(job)) => {
                    Turn::Ask(Ask::Probe)
                }
                (Some(task), _) if only.is_none() || task.rank() == 0 => Turn::Start(task.id),
                (_, Some(_)) => Turn::Rest(None),
                _ => self.idle_turn(tx, &outlook, waiting.as_ref())?,
            };
            Ok((turn, lacks.filter(|lacks| *lacks != outlook.machine.lacks)))
        })?;
        if let Some(lacks) = lacks {
            self.store.write(|tx| self.update_machine(tx, |machine| machine.lacks = lacks))?;
        }
        Ok(turn)
    }

    fn idle_turn(&self, tx: &mut Tx, outlook: &Outlook, waiting: Option<&Task>) -> Result<Turn> {
        if outlook.hold().is_some() {
            return Ok(Turn::Rest(None));
        }
        let patrol = if waiting.is_none() && !outlook.control.paused { self.due_patrol(tx, outlook)? } else { None };
        if let Some(ask) = outlook.ask((waiting.is_some() || patrol.is_some()) && !outlook.control.paused) {
            return Ok(Turn::Ask(ask));
        }
        let closed = waiting.map_or_else(|| outlook.closed(), |task| outlook.closed_for_task(task, false));
        Ok(match (patrol, closed) {
            (Some(name), None) => Turn::Patrol(name),
            (patrol, closed) => {
                Turn::Rest(closed.and_then(|reason| reason.until).filter(|_| waiting.is_some() || patrol.is_some()))
            }
        })
    }

    /// Whether a task runs, or was asked for now and waits only for its turn.
    pub fn is_moving(&self, id: TaskId) -> Result<bool> {
        self.store.read(|tx| {
            let (task, outlook) = (tx.task(id)?, self.outlook(tx)?);
            let Some(job) = task.job.as_deref() else { return Ok(false) };
            let closed = outlook.closed_for_task(&task, false).filter(|_| !outlook.needs_reading_first(job));
            let is_free = outlook.blocker(tx, &task)?.or(closed).is_none_or(|reason| reason.code == "other_machine");
            Ok(job.progress.lease.is_some() || (task.state == State::Queued && task.rank() == 0 && is_free))
        })
    }

    /// Takes the lease on a task, unless someone else has got in first.
    pub fn start(&self, id: TaskId, run_id: &str) -> Result<Option<Task>> {
        self.store.write(|tx| {
            let outlook = self.outlook(tx)?;
            let present =
                !outlook.shared || outlook.machine_named(&self.machine).is_some_and(|machine| machine.present);
            match outlook.first(tx, false)?.0.filter(|task| task.id == id && present && outlook.occupant().is_none()) {
                Some(task) => {
                    change(tx, task, |task, tx| task.start(&self.machine, run_id, tx.now).map(Some)).map(Some)
                }
                None => Ok(None),
            }
        })
    }

    /// The tasks that a process on this machine left in mid-run. Only for the holder of the runner's lock.
    pub fn abandoned(&self) -> Result<Vec<Task>> {
        let mut tasks = self.store.read(|tx| tx.busy())?;
        let left = |progress: &Progress| {
            progress.machine.as_ref() == Some(&self.machine) && (progress.lease.is_some() || progress.unsaved)
        };
        tasks.retain(|task| task.progress().is_some_and(left));
        Ok(tasks)
    }

    /// Takes over an abandoned task, in order to put it in order.
    pub fn adopt(&self, id: TaskId, run_id: &str) -> Result<Task> {
        self.store.write(|tx| {
            change_by_id(tx, id, |task, tx| {
                // The time until its last sign of life was work; the rest was not.
                task.end_lease(task.updated_at);
                task.adopt(&self.machine, run_id, tx.now).map(|()| None)
            })
        })
    }

    fn under_lease(
        &self,
        id: TaskId,
        run_id: &str,
        decide: impl FnOnce(&mut Task, &mut Tx) -> Result<Option<Event>>,
    ) -> Result<Task> {
        self.store
            .write(|tx| change_by_id(tx, id, |task, tx| task.expect_lease(run_id).and_then(|()| decide(task, tx))))
    }

    /// Stores a step's outcome. If the task was cancelled meanwhile, it stays so.
    pub fn report(&self, id: TaskId, run_id: &str, outcome: Outcome) -> Result<Task> {
        let policy = self.settings().policy();
        self.under_lease(id, run_id, |task, tx| {
            let mut event = None;
            if task.state == State::Running {
                let outcome = self.attribute(tx, task, outcome)?;
                event = Some(task.advance(outcome, policy)?);
            }
            // In one write with the outcome, so that whoever sees the new state can act on it at once.
            if task.state != State::Running && task.progress().is_some_and(|progress| !progress.unsaved) {
                task.end_lease(tx.now);
                if !matches!(task.state, State::Queued | State::Question) {
                    self.sample(tx, |account| account.runs_finished += 1)?;
                }
            }
            Ok(event)
        })
    }

    /// Notes facts of a run that decide nothing by themselves.
    pub fn note(
        &self,
        id: TaskId,
        run_id: &str,
        event: Option<Event>,
        note: impl FnOnce(&mut Progress, Time),
    ) -> Result<Task> {
        self.under_lease(id, run_id, |task, tx| {
            note(&mut task.job_mut()?.progress, tx.now);
            Ok(event)
        })
    }

    pub fn save_work(&self, id: TaskId, run_id: &str, snapshot: SavedWork, left_out: Option<LeftOut>) -> Result<Task> {
        let SavedWork { base, head, change, diff } = snapshot;
        self.under_lease(id, run_id, |task, tx| {
            task.save_work(base, head, change)?;
            task.job_mut()?.progress.evidence.left_out = left_out;
            tx.set_diff(id, &diff).map(|()| None)
        })
    }

    pub fn append_log(&self, id: TaskId, run_id: &str, chunks: &[&str]) -> Result<()> {
        self.store.write(|tx| {
            tx.task(id)?.expect_lease(run_id)?;
            chunks.iter().try_for_each(|chunk| tx.append_log(id, chunk))
        })
    }

    /// Whether a run has to stop. `starting` judges by the gate for new work, not by the one for work under way.
    pub fn pause(&self, id: TaskId, run_id: &str, starting: bool) -> Result<Option<Pause>> {
        self.store.read(|tx| {
            let task = tx.find(id)?.filter(|task| task.state == State::Running && task.expect_lease(run_id).is_ok());
            let Some(task) = task else { return Ok(Some(Pause::Gone)) };
            let outlook = self.outlook(tx)?;
            let word = |reason: Reason| Pause::Because(reason.sentence(outlook.now, &outlook.zone));
            Ok(outlook.closed_for_task(&task, !starting).map(word))
        })
    }

    /// Whether the gate now keeps a task like this one waiting.
    pub fn gate_is_shut(&self, task: &Task) -> Result<bool> {
        self.store.read(|tx| {
            let outlook = self.outlook(tx)?;
            let model = task.job.as_deref().and_then(|job| outlook.model(job, task.place.as_ref()));
            if outlook.billed(model).is_some() {
                return Ok(true);
            }
            let limits = Limits { hours: Default::default(), ..outlook.limits.clone() };
            Ok(crate::quota::Gate { limits: &limits, ..outlook.gate() }
                .may_start(model)
                .is_err_and(|wait| wait.until.is_some()))
        })
    }

    /// What no run may read.
    pub(super) fn hidden_paths(&self) -> Vec<PathBuf> {
        let usual =
            self.home.seed.as_ref().and_then(|_| self.home.work.parent()?.parent()).map(|data| data.join("private"));
        let own = [self.home.private.clone(), self.home.settings_file.clone()].into_iter().chain(usual);
        own.chain(confine::credentials(&self.home.user)).collect()
    }

    /// What a run that works in `root` may touch.
    pub fn access(&self, settings: &Settings, place: &Place, root: &Path, scratch: &Path) -> Access {
        let folder = settings.folder(place);
        let mut writable = confine::download_caches(&self.home.user);
        writable.extend([root, scratch].map(Path::to_owned));
        let granted = settings.agent.allow_paths.iter().chain(&folder.allow_paths);
        let granted: Vec<_> = granted.map(|path| typed::path(path, &self.home.user)).collect();
        // In the person's own folder, their branches, stash and Claude Code's settings stay theirs.
        let mut read_only = vec![place.root.join(".git"), place.root.join(".claude"), place.dir().join(".claude")];
        // Otherwise all of it does, even if their own Claude Code settings allow every edit.
        if !writable.iter().chain(&granted).any(|open| open.starts_with(&place.root)) {
            read_only = vec![place.root.clone()];
        }
        read_only.retain(|path| path.exists());
        Access {
            writable,
            granted,
            read_only,
            hidden: self.hidden_paths(),
            hosts: [settings.agent.allow_hosts.clone(), folder.allow_hosts].concat(),
        }
    }
}
