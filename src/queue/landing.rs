//! Landing, undoing and discarding: the only places where offpeak changes a person's own files.

use std::fs::File;

use super::{Queue, change_by_id};
use crate::{
    base::{Error, Kind, Result, clip, first_line},
    say,
    task::{Errand, Job, Outcome, Place, Reason, State, Task, TaskId, brief},
    workspace::{self, Workspace, repo::Repo},
};

/// One attempt at landing or reverting one task, with this machine's landing lock held.
struct Landing<'a> {
    queue: &'a Queue,
    task: &'a Task,
    job: &'a Job,
    place: Place,
    lock: &'a File,
    /// The diff of the change, if it had to be rebased.
    diff: Option<String>,
}

impl Queue {
    /// Carries out a task's errand. A refused undo or discard is an error; a refused landing is the task's reason.
    pub fn run_errand(&self, id: TaskId) -> Result<()> {
        let head = |task: &Task| task.progress().and_then(|progress| progress.head.clone());
        let mut before = self.task(id)?;
        // A rebased change with no check to run again keeps its errand, and lands at the next attempt.
        loop {
            let after = self.attempt(id, None)?;
            if head(&after) == head(&before) {
                return Ok(());
            }
            before = after;
        }
    }

    /// The landing step of a run.
    pub fn land(&self, id: TaskId, marker: &str) -> Result<Task> {
        self.attempt(id, Some(marker))
    }

    fn attempt(&self, id: TaskId, marker: Option<&str>) -> Result<Task> {
        let lock = self.home.lock("landing")?;
        let task = self.task(id)?;
        let (Some(job), Some(place)) = (task.job.as_deref(), &task.place) else { return Ok(task) };
        let errand = job.progress.errand;
        let is_due =
            marker.map_or(errand.is_some(), |marker| task.state == State::Running && task.expect_lease(marker).is_ok());
        if !is_due {
            return Ok(task);
        }
        let place = self.settings().localise(place).unwrap_or(place.clone());
        let mut landing = Landing { queue: self, task: &task, job, place, lock: &lock, diff: None };
        let reverting = matches!(errand, Some(Errand::Undo | Errand::Discard));
        let result = if reverting { landing.revert() } else { landing.land() };
        let outcome = match result.clone() {
            Ok(outcome) => outcome,
            Err(error) if error.kind == Kind::Trouble || error.code == "superseded" => return Err(error),
            Err(error) if error.kind == Kind::Conflict && !reverting => {
                let text = error.text().then(&say!("It then lands by itself.", "その後、自動で反映されます。"));
                Outcome::Refused { reason: Reason::new(error.code, text), retry: true }
            }
            Err(error) => Outcome::Refused { reason: (&error).into(), retry: false },
        };
        let policy = self.settings().policy();
        let after = self.store.write(|tx| {
            change_by_id(tx, id, |now, tx| {
                landing.expect_unchanged(now)?;
                landing.diff.as_ref().map_or(Ok(()), |diff| tx.set_diff(id, diff))?;
                let event = now.advance(outcome, policy)?;
                if now.state != State::Running {
                    now.end_lease(tx.now);
                }
                if marker.is_some() && now.state != State::Running {
                    self.sample(tx, |account| account.runs_finished += 1)?;
                }
                // The same refusal, met again, is no news.
                Ok((reverting || now.state != task.state || now.reason != task.reason).then_some(event))
            })
        })?;
        if reverting { result.map(|_| after) } else { Ok(after) }
    }
}

impl Landing<'_> {
    /// Refuses if the task was cancelled, sent back, redirected or superseded while git was at work.
    fn expect_unchanged(&self, now: &Task) -> Result<()> {
        let intent = |task: &Task| {
            task.job
                .as_ref()
                .map(|job| (task.state, job.branch.clone(), job.progress.errand, job.progress.lease.clone()))
        };
        if intent(now) == intent(self.task) {
            return Ok(());
        }
        Err(Error::conflict("superseded", say!("The task changed meanwhile.", "その間にタスクが変更されました。")))
    }

    fn commits(&self) -> (&str, &str) {
        let progress = &self.job.progress;
        (progress.base.as_deref().unwrap_or_default(), progress.head.as_deref().unwrap_or_default())
    }

    /// The pending commit, if an earlier attempt got it onto the branch before it was cut short.
    fn arrived(&self, repo: &Repo, branch: &str) -> Result<Option<String>> {
        let Some(pending) = &self.job.progress.pending else { return Ok(None) };
        Ok(repo.contains(branch, pending)?.then(|| pending.clone()))
    }

    fn land(&mut self) -> Result<Outcome> {
        let Some(branch) = self.job.branch.as_deref().filter(|_| self.job.progress.has_change()) else {
            return Ok(Outcome::Landed { commit: None });
        };
        let repo = Repo::expect(&self.place.root)?;
        if let Some(commit) = self.arrived(&repo, branch)? {
            return Ok(Outcome::Landed { commit: Some(commit) });
        }
        let workspace = Workspace::open(&self.queue.home, &self.place, false)?;
        let (tip, (base, head)) = (workspace::target(&repo, self.job)?, self.commits());
        if tip != base {
            workspace.obtain(&tip)?;
            let replayed = workspace.git.replay(base, head, &tip)?;
            let head = workspace.commit_on(&tip, &replayed.tree)?;
            let snapshot = workspace.describe(tip, head, self.job.check.as_deref())?;
            workspace.keep(self.task.id, &snapshot.head)?;
            self.diff = Some(snapshot.diff);
            return Ok(Outcome::Rebased {
                base: snapshot.base,
                head: snapshot.head,
                change: snapshot.change,
                conflicts: replayed.conflicts,
            });
        }
        repo.git.fetch(&workspace.vault(), head)?;
        let commit = self.put(&repo, branch, &tip, head, &brief::commit_message(self.task, self.job))?;
        Ok(Outcome::Landed { commit: Some(commit) })
    }

    fn revert(&self) -> Result<Outcome> {
        let progress = &self.job.progress;
        let (Some(branch), Some(landed)) = (&self.job.branch, &progress.landed) else {
            let (base, head) = self.commits();
            return Workspace::open(&self.queue.home, &self.place, true)?
                .revert(base, head, &progress.entangled)
                .map(|()| Outcome::Reverted);
        };
        let repo = Repo::expect(&self.place.root)?;
        if self.arrived(&repo, branch)?.is_none() {
            let tip = repo.expect_tip(branch)?;
            let content = repo.without(landed, &tip)?;
            // The person may have taken it out already.
            if !repo.git.changed(&tip, &content)?.is_empty() {
                let (id, title) = (self.task.id, clip(first_line(&self.task.title), 60));
                self.put(
                    &repo,
                    branch,
                    &tip,
                    &content,
                    &format!("Revert \"{title}\"\n\nThis reverts commit {landed}.\n\nOffpeak-Undo: {id}"),
                )?;
            }
        }
        Ok(Outcome::Reverted)
    }

    /// Commits `content` on top of `tip`. The commit is stored as pending before the branch moves.
    fn put(&self, repo: &Repo, branch: &str, tip: &str, content: &str, message: &str) -> Result<String> {
        let checkout = repo.clear_way(branch, tip, content)?;
        let commit = repo.commit(content, tip, message)?;
        self.queue.store.write(|tx| {
            change_by_id(tx, self.task.id, |task, _| {
                self.expect_unchanged(task)?;
                task.job_mut()?.progress.pending = Some(commit.clone());
                Ok(None)
            })
        })?;
        repo.advance(branch, repo.tip(branch)?.map(|_| tip), &commit, checkout.as_ref(), self.lock)?;
        Ok(commit)
    }
}
