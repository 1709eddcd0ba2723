//! One stretch of running one task: step after step, each outcome stored before the next begins.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::journal::Journal;
use crate::{
    base::{Cause, Code, Error, Kind, Result, named, panics},
    context::Context,
    process::{
        Reaper,
        confine::{self, Access},
    },
    queue::{
        landing,
        runs::{self, Pause},
        sandbox,
    },
    say,
    schedule::Stage,
    settings::{Permissions, Settings},
    task::{Job, Outcome, Place, RoundKind, State, Step, Task, TaskId, evidence::LeftOut},
    workspace::{self, Kept, Workspace, repo::Repo},
};

pub struct Run<'a> {
    pub context: &'a Context,
    pub id: TaskId,
    pub run_id: &'a str,
    pub journal: Journal<'a>,
    /// The commit that the working copy holds untouched, if any.
    pub clean_at: Option<String>,
}

/// Where a step works, and with what.
pub struct StepContext<'a> {
    pub task: &'a Task,
    pub job: &'a Job,
    pub place: &'a Place,
    pub workspace: &'a Workspace,
    pub settings: Arc<Settings>,
    pub access: Access,
}

/// The error with which a step gives up because the run has to stop; the journal knows why.
pub fn halted() -> Error {
    Error::conflict(Code::Halted, say!("Stopped.", "停止しました。"))
}

impl<'a> Run<'a> {
    pub fn new(context: &'a Context, id: TaskId, run_id: &'a str, stop: &'a AtomicBool) -> Self {
        Self { context, id, run_id, journal: Journal::new(context, id, run_id, stop), clean_at: None }
    }

    /// Returns when the task no longer runs. After an error, the next turn finds the task abandoned.
    /// A step whose processes were `cut_off` from outside says nothing about the task, and is done again.
    pub fn execute(mut self, cut_off: &AtomicBool) -> Result<()> {
        let result = Reaper::post(self.run_id).and_then(|_reaper| panics::catch(|| self.steps(cut_off)).flatten());
        let outcome = match (result, self.journal.pause.take()) {
            (Ok(()), _) => return Ok(()),
            (Err(error), _) if error.code == Code::Superseded => return Err(error),
            (Err(error), Some(Pause::Because(why))) if error.code == Code::Halted => Outcome::Paused(why),
            (Err(error), _) if error.code == Code::Halted || cut_off.load(Ordering::SeqCst) => Outcome::Interrupted,
            (Err(error), _) => Outcome::Failed(error),
        };
        match &outcome {
            Outcome::Paused(why) => self.journal.heading(&format!("Stopped: {why}")),
            Outcome::Failed(error) => {
                tracing::warn!(task = %self.id, code = %error.code, "a run has stopped");
                self.journal.heading(&format!("Stopped: {error}"));
            }
            _ => {}
        }
        self.report(outcome).map(drop)
    }

    /// Saves what an abandoned run left in the workspace, and puts its task back in the queue at the same step.
    pub fn recover(mut self) -> Result<()> {
        let task = self.context.task(self.id)?;
        if task.progress().is_some_and(|progress| progress.work.unsaved) {
            match self.rescue(&task) {
                Err(error) if error.kind == Kind::Trouble => return Err(error),
                Err(error) => {
                    runs::note(self.context, self.id, self.run_id, None, |progress, _| progress.work.unsaved = false)?;
                    return self.report(Outcome::Failed(error.caused_by(Cause::Task))).map(drop);
                }
                Ok(()) => {}
            }
        }
        // A landing that was cut short is seen through, so that no one decides on a task that may have landed.
        let landing = task.progress().is_some_and(|progress| progress.landing.pending_commit.is_some());
        if landing && landing::land(self.context, self.id, self.run_id)?.expect_lease(self.run_id).is_err() {
            return Ok(());
        }
        self.report(Outcome::Interrupted).map(drop)
    }

    fn report(&mut self, outcome: Outcome) -> Result<Task> {
        self.journal.flush();
        runs::report(self.context, self.id, self.run_id, outcome)
    }

    /// Saves unsaved work, or else puts its files where nothing will clean them away.
    fn rescue(&mut self, task: &Task) -> Result<()> {
        let (place, workspace) = self.workspace(task)?;
        let save = || workspace.unlock().and_then(|()| self.save(&self.step_context(task, &place, &workspace)?));
        match panics::catch(save).flatten() {
            Err(error) if error.kind != Kind::Trouble => {
                let files = workspace.set_aside(self.id)?;
                let files = files.display();
                Err(error.hint(say!(
                    "Its latest edits could not be saved, and are in {files}",
                    "直近の編集は保存できず、{files} に残しています"
                )))
            }
            saved => saved.map(drop),
        }
    }

    fn workspace(&self, task: &Task) -> Result<(Place, Workspace)> {
        let job = task.job().ok_or_else(halted)?;
        let place = self.context.local_place(&job.place);
        let workspace = Workspace::open(&self.context.home, &place, job.in_place())?;
        Ok((place, workspace))
    }

    fn step_context<'s>(&self, task: &'s Task, place: &'s Place, workspace: &'s Workspace) -> Result<StepContext<'s>> {
        let settings = self.context.settings();
        let access = sandbox::access(self.context, &settings, place, workspace.root(), &workspace.scratch());
        Ok(StepContext { task, job: task.job().ok_or_else(halted)?, place, workspace, settings, access })
    }

    fn steps(&mut self, cut_off: &AtomicBool) -> Result<()> {
        let mut task = self.context.task(self.id)?;
        workspace::git::version()?;
        if self.context.settings().agent.permissions == Permissions::Sandbox {
            confine::verify()?;
        }
        let (place, workspace) = self.workspace(&task)?;
        if workspace.root() != place.root {
            Repo::expect(&place.root)?;
        }
        workspace.occupy(&format!("{} {}", task.title, task.prompt))?;
        // A run that began with a check or a landing has not been through the gate.
        let mut admitted = task.progress().is_some_and(|progress| progress.needs_quota());
        while task.expect_lease(self.run_id).is_ok() {
            let step = self.step_context(&task, &place, &workspace)?;
            let progress = &step.job.progress;
            self.journal.look(if !admitted && progress.needs_quota() { Stage::Starting } else { Stage::Running });
            admitted |= progress.needs_quota();
            if self.journal.pause.is_some() || task.state() != State::Running {
                return Err(halted());
            }
            self.journal.heading(&progress.phase().en);
            let outcome = match progress.step {
                Step::Prepare => self.prepare(&step)?,
                Step::Work if step.job.round_kind() == Some(RoundKind::Survey) => self.survey(&step)?,
                Step::Work => self.work(&step)?,
                Step::Check => self.check(&step)?,
                Step::Review => self.review(&step)?,
                Step::Land => {
                    self.journal.flush();
                    task = landing::land(self.context, self.id, self.run_id)?;
                    continue;
                }
            };
            if cut_off.load(Ordering::SeqCst) {
                return Err(halted());
            }
            task = self.report(outcome)?;
        }
        Ok(())
    }

    fn prepare(&mut self, step: &StepContext) -> Result<Outcome> {
        let StepContext { job, place, workspace, .. } = step;
        let base = if job.in_place() {
            workspace::expect_manageable(&place.root, &self.context.home.user)?;
            workspace.snapshot()?
        } else {
            let tip = workspace::target(&Repo::expect(&place.root)?, job)?;
            workspace.obtain(&tip).map(|()| tip)?
        };
        workspace.keep(self.id, &base)?;
        self.check_out(step, &base)?;
        let baseline = self.baseline(step)?;
        Ok(match self.broken_neighbour(step, baseline.as_ref())? {
            Some(suite) => Outcome::FoundationBroken(suite),
            None => Outcome::Prepared { base, baseline },
        })
    }

    /// Makes the working copy hold exactly `head`, ready to run. The person's own folder is left as it is.
    pub fn check_out(&mut self, step: &StepContext, head: &str) -> Result<()> {
        if step.job.in_place() || self.clean_at.as_deref() == Some(head) {
            return Ok(());
        }
        for note in step.workspace.check_out(self.id, head)? {
            if step.job.progress.step == Step::Prepare {
                self.journal.line(&note);
            }
        }
        self.set_up(step)?;
        self.clean_at = Some(head.to_owned());
        Ok(())
    }

    /// Commits the workspace to the task's branch and stores what changed.
    pub fn save(&mut self, step: &StepContext) -> Result<Task> {
        let base =
            self.context.task(self.id)?.progress().map(|progress| progress.work.base().to_owned()).unwrap_or_default();
        let (head, Kept { work, output }) = step.workspace.save(self.id, &base)?;
        let folder = step.workspace.kept_folder(self.id);
        if !output.is_empty() {
            let (files, folder) = (named(&output), folder.display());
            self.journal.line(&format!("Ignored, and taken for build output: {files}. Copies are in {folder}"));
        }
        let left_out = (!work.is_empty()).then_some(LeftOut { files: work, folder });
        self.store(step, base, head, left_out)
    }

    pub fn store(&mut self, step: &StepContext, base: String, head: String, left_out: Option<LeftOut>) -> Result<Task> {
        step.workspace.keep(self.id, &head)?;
        runs::save_work(
            self.context,
            self.id,
            self.run_id,
            step.workspace.describe(base, head, step.job.check.as_deref())?,
            left_out,
        )
    }
}
