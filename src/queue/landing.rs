//! Landing, undoing and discarding: the only places where offpeak changes a person's own files.

use super::{Queue, change_by_id};
use crate::{
    base::{Code, Error, Kind, Result, clip, first_line, panics},
    say,
    task::{GitAction, Job, Outcome, Place, Reason, State, Task, TaskId, brief},
    workspace::{self, Advance, Workspace, repo::Repo},
};

/// Held during each attempt.
pub const LANDING_LOCK: &str = "landing";
/// How often one attempt starts over because the person moved or switched the branch at that very moment.
const RACES: usize = 3;

/// One attempt at landing or reverting one task, with this machine's landing lock held.
struct Landing<'a> {
    queue: &'a Queue,
    task: &'a Task,
    job: &'a Job,
    place: Place,
    /// A commit that may or may not be on the branch.
    pending: Option<String>,
    /// The diff of the change, if it had to be rebased.
    diff: Option<String>,
}

/// How putting a commit on the branch went.
enum Put {
    Landed(String),
    /// Nothing has changed, and another try may do better.
    Missed(Error),
}

impl Queue {
    /// Carries out a task's git action. A refused undo or discard is an error; a refused landing is the task's reason.
    pub fn run_git_action(&self, id: TaskId) -> Result<()> {
        let head = |task: &Task| task.progress().and_then(|progress| progress.head.clone());
        let mut before = self.task(id)?;
        // A rebased change with no check to run again keeps its git action, and lands at the next attempt.
        loop {
            let after = self.attempt(id, None)?;
            if head(&after) == head(&before) {
                return Ok(());
            }
            before = after;
        }
    }

    /// The landing step of a run.
    pub fn land(&self, id: TaskId, run_id: &str) -> Result<Task> {
        self.attempt(id, Some(run_id))
    }

    fn attempt(&self, id: TaskId, run_id: Option<&str>) -> Result<Task> {
        let _lock = self.home.lock(LANDING_LOCK)?;
        let task = self.task(id)?;
        let (Some(job), Some(place)) = (task.job.as_deref(), &task.place) else { return Ok(task) };
        let git_action = job.progress.git_action;
        let is_due = run_id
            .map_or(git_action.is_some(), |run_id| task.state == State::Running && task.expect_lease(run_id).is_ok());
        if !is_due {
            return Ok(task);
        }
        let place = self.settings().localise(place).unwrap_or(place.clone());
        let mut landing =
            Landing { queue: self, task: &task, job, place, pending: job.progress.pending.clone(), diff: None };
        let reverting = matches!(git_action, Some(GitAction::Undo | GitAction::Discard));
        let result = panics::catch(|| landing.carry_out(reverting)).flatten();
        let outcome = match result.clone() {
            Ok(outcome) => outcome,
            Err(error) if error.code == Code::Superseded => return Err(error),
            Err(error) => landing.refusal(&error, reverting),
        };
        let policy = self.settings().policy();
        let after = self.store.write(|tx| {
            change_by_id(tx, id, |now, tx| {
                landing.expect_unchanged(now)?;
                landing.diff.as_ref().map_or(Ok(()), |diff| tx.set_diff(id, diff))?;
                now.job_mut()?.progress.pending.clone_from(&landing.pending);
                let event = now.advance(outcome, policy)?;
                if now.state != State::Running {
                    now.end_lease(tx.now);
                }
                if run_id.is_some() && now.state != State::Running {
                    self.sample(tx, |account| account.runs_finished += 1)?;
                }
                // The same refusal, met again, is no news.
                let is_over = now.progress().is_some_and(|progress| progress.git_action.is_none());
                Ok((is_over || now.state != task.state || now.reason != task.reason).then_some(event))
            })
        })?;
        if reverting { result.map(|_| after) } else { Ok(after) }
    }
}

impl Landing<'_> {
    fn carry_out(&mut self, reverting: bool) -> Result<Outcome> {
        let progress = &self.job.progress;
        let (base, head) = self.commits();
        let Some(branch) = self.job.branch.as_deref().filter(|_| progress.has_change()) else {
            if !reverting {
                return Ok(Outcome::Landed { commit: None });
            }
            Workspace::open(&self.queue.home, &self.place, true)?.revert(&base, &head, &progress.entangled)?;
            return Ok(Outcome::Reverted);
        };
        let repo = Repo::expect(&self.place.root)?;
        // An earlier attempt was cut short, before or after the branch moved.
        if let Some(commit) = self.pending.clone() {
            if self.advance(branch, &commit, false).settle(&self.queue.home)? {
                return Ok(if reverting { Outcome::Reverted } else { Outcome::Landed { commit: Some(commit) } });
            }
            self.pending = None;
        }
        let mut misses = Vec::new();
        loop {
            let put = match &progress.landed {
                Some(landed) if reverting => self.undo(&repo, branch, landed)?,
                _ => {
                    let workspace = Workspace::open(&self.queue.home, &self.place, false)?;
                    let tip = workspace::target(&repo, self.job)?;
                    if tip != base {
                        return self.rebase(&workspace, tip);
                    }
                    self.land(&repo, &workspace, branch)?
                }
            };
            match put {
                Put::Landed(_) if reverting => return Ok(Outcome::Reverted),
                Put::Landed(commit) => return Ok(Outcome::Landed { commit: Some(commit) }),
                // The same refusal twice is no race, and each try signs another commit.
                Put::Missed(error) if misses.len() == RACES || misses.contains(&error) => return Err(error),
                Put::Missed(error) => misses.push(error),
            }
        }
    }

    /// What can pass by itself is tried again, and so is whatever left it unknown whether the branch has moved.
    fn refusal(&self, error: &Error, reverting: bool) -> Outcome {
        let can_pass = matches!(error.kind, Kind::Conflict | Kind::Trouble);
        let retry = self.pending.is_some() || (can_pass && !reverting);
        let text = match (retry, reverting) {
            (false, _) => error.text(),
            (true, false) => error.text().then(&say!("It then lands by itself.", "その後、自動で反映されます。")),
            (true, true) => {
                error.text().then(&say!("The undo then goes on by itself.", "その後、自動で元に戻します。"))
            }
        };
        Outcome::Refused { reason: Reason::new(error.code.as_str(), text), retry }
    }

    /// Refuses if the task was cancelled, sent back, redirected or superseded while git was at work.
    fn expect_unchanged(&self, now: &Task) -> Result<()> {
        let intent = |task: &Task| {
            task.job
                .as_ref()
                .map(|job| (task.state, job.branch.clone(), job.progress.git_action, job.progress.lease.clone()))
        };
        if intent(now) == intent(self.task) {
            return Ok(());
        }
        Err(Error::conflict(Code::Superseded, say!("The task changed meanwhile.", "その間にタスクが変更されました。")))
    }

    fn commits(&self) -> (String, String) {
        let progress = &self.job.progress;
        (progress.base.clone().unwrap_or_default(), progress.head.clone().unwrap_or_default())
    }

    fn rebase(&mut self, workspace: &Workspace, tip: String) -> Result<Outcome> {
        let (base, head) = self.commits();
        workspace.obtain(&tip)?;
        let replayed = workspace.git.replay(&base, &head, &tip)?;
        let head = workspace.commit_on(&tip, &replayed.tree)?;
        let snapshot = workspace.describe(tip, head, self.job.check.as_deref())?;
        workspace.keep(self.task.id, &snapshot.head)?;
        self.diff = Some(snapshot.diff);
        Ok(Outcome::Rebased {
            base: snapshot.base,
            head: snapshot.head,
            change: snapshot.change,
            conflicts: replayed.conflicts,
        })
    }

    fn land(&mut self, repo: &Repo, workspace: &Workspace, branch: &str) -> Result<Put> {
        let (base, head) = self.commits();
        repo.git.fetch(&workspace.vault(), &head)?;
        let changes = repo.changes(&base, &head)?;
        repo.expect_clear(branch, &changes)?;
        workspace.expect_filtered(repo, [&base, &head], &changes)?;
        self.put(repo, branch, repo.commit(&head, &base, &brief::commit_message(self.task, self.job))?)
    }

    fn undo(&mut self, repo: &Repo, branch: &str, landed: &str) -> Result<Put> {
        let tip = repo.expect_tip(branch)?;
        let content = repo.without(landed, &tip)?;
        let changes = repo.changes(&tip, &content)?;
        // The person may have taken it out already.
        if changes.is_empty() {
            return Ok(Put::Landed(tip));
        }
        repo.expect_clear(branch, &changes)?;
        let (id, title) = (self.task.id, clip(first_line(&self.task.title), 60));
        let message = format!("Revert \"{title}\"\n\nThis reverts commit {landed}.\n\nOffpeak-Undo: {id}");
        self.put(repo, branch, repo.commit(&content, &tip, &message)?)
    }

    /// The commit is stored as pending before the branch moves, so that a restart can tell whether it got there.
    fn put(&mut self, repo: &Repo, branch: &str, commit: String) -> Result<Put> {
        let creates = self.job.branch_start.is_some() && repo.tip(branch)?.is_none();
        self.queue.store.write(|tx| {
            change_by_id(tx, self.task.id, |task, _| {
                self.expect_unchanged(task)?;
                task.job_mut()?.progress.pending = Some(commit.clone());
                Ok(None)
            })
        })?;
        self.pending = Some(commit.clone());
        let refusal = self.advance(branch, &commit, creates).run(&self.queue.home)?;
        self.pending = None;
        Ok(refusal.map_or(Put::Landed(commit), Put::Missed))
    }

    fn advance(&self, branch: &str, commit: &str, creates: bool) -> Advance {
        Advance { root: self.place.root.clone(), branch: branch.to_owned(), commit: commit.to_owned(), creates }
    }
}
