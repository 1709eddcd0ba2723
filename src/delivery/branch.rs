//! A change that lands as one commit on a branch of the person's repository.

use super::{Attempt, Delivery};
use crate::{
    base::{Error, Result, clip, first_line},
    task::{Commits, Outcome, brief},
    workspace::{self, Advance, SavedWork, Workspace, repo::Repo},
};

/// How often one attempt starts over because the person moved or switched the branch at that very moment.
const RACES: usize = 3;

pub struct OnBranch<'a> {
    pub name: &'a str,
    pub may_create: bool,
}

/// How putting a commit on the branch went.
enum Put {
    Done(Outcome),
    /// Nothing has changed, and another try may do better.
    Missed(Error),
}

impl Delivery for OnBranch<'_> {
    fn deliver(&self, attempt: &mut Attempt) -> Result<Outcome> {
        if !attempt.job.progress.has_change() {
            return Ok(Outcome::Landed { commit: None });
        }
        let repo = Repo::expect(&attempt.place.root)?;
        if let Some(commit) = self.settle(attempt)? {
            return Ok(Outcome::Landed { commit: Some(commit) });
        }
        despite_races(|| self.land(attempt, &repo))
    }

    fn take_back(&self, attempt: &mut Attempt) -> Result<Outcome> {
        let Some(landed) = &attempt.job.progress.landing.commit else { return Ok(Outcome::Reverted) };
        let repo = Repo::expect(&attempt.place.root)?;
        if self.settle(attempt)?.is_some() {
            return Ok(Outcome::Reverted);
        }
        despite_races(|| self.undo(attempt, &repo, landed))
    }
}

impl OnBranch<'_> {
    /// Clears up after an attempt that was cut short. Returns its commit if that reached the branch.
    fn settle(&self, attempt: &mut Attempt) -> Result<Option<String>> {
        let Some(commit) = attempt.pending_commit.clone() else { return Ok(None) };
        if self.advance(attempt, &commit, false).settle(attempt.home)? {
            return Ok(Some(commit));
        }
        attempt.pending_commit = None;
        Ok(None)
    }

    fn land(&self, attempt: &mut Attempt, repo: &Repo) -> Result<Put> {
        let job = attempt.job;
        let (base, head) = (job.progress.work.base(), job.progress.work.head());
        let workspace = Workspace::open(attempt.home, &attempt.place, false)?;
        let tip = workspace::target(repo, job)?;
        if tip != base {
            return rebase(attempt, &workspace, tip).map(Put::Done);
        }
        repo.git.fetch(&workspace.vault(), head)?;
        let changes = repo.changes(base, head)?;
        repo.expect_clear(self.name, &changes)?;
        workspace.expect_filtered(repo, [base, head], &changes)?;
        let commit = repo.commit(head, base, &brief::commit_message(attempt.task, job))?;
        self.put(attempt, repo, &commit, Outcome::Landed { commit: Some(commit.clone()) })
    }

    fn undo(&self, attempt: &mut Attempt, repo: &Repo, landed: &str) -> Result<Put> {
        let tip = repo.expect_tip(self.name)?;
        let content = repo.without(landed, &tip)?;
        let changes = repo.changes(&tip, &content)?;
        // The person may have taken it out already.
        if changes.is_empty() {
            return Ok(Put::Done(Outcome::Reverted));
        }
        repo.expect_clear(self.name, &changes)?;
        let (id, title) = (attempt.task.id, clip(first_line(&attempt.task.title), 60));
        let message = format!("Revert \"{title}\"\n\nThis reverts commit {landed}.\n\nOffpeak-Undo: {id}");
        self.put(attempt, repo, &repo.commit(&content, &tip, &message)?, Outcome::Reverted)
    }

    /// The commit is stored as pending before the branch moves, so that a restart can tell whether it got there.
    fn put(&self, attempt: &mut Attempt, repo: &Repo, commit: &str, success: Outcome) -> Result<Put> {
        let creates = self.may_create && repo.tip(self.name)?.is_none();
        (attempt.store_pending)(commit)?;
        attempt.pending_commit = Some(commit.to_owned());
        let refusal = self.advance(attempt, commit, creates).run(attempt.home)?;
        attempt.pending_commit = None;
        Ok(refusal.map_or(Put::Done(success), Put::Missed))
    }

    fn advance(&self, attempt: &Attempt, commit: &str, creates: bool) -> Advance {
        Advance { root: attempt.place.root.clone(), branch: self.name.to_owned(), commit: commit.to_owned(), creates }
    }
}

fn despite_races(mut try_once: impl FnMut() -> Result<Put>) -> Result<Outcome> {
    let mut misses = Vec::new();
    loop {
        match try_once()? {
            Put::Done(outcome) => return Ok(outcome),
            // The same refusal twice is no race, and each try signs another commit.
            Put::Missed(error) if misses.len() == RACES || misses.contains(&error) => return Err(error),
            Put::Missed(error) => misses.push(error),
        }
    }
}

fn rebase(attempt: &mut Attempt, workspace: &Workspace, tip: String) -> Result<Outcome> {
    let job = attempt.job;
    workspace.obtain(&tip)?;
    let replayed = workspace.git.replay(job.progress.work.base(), job.progress.work.head(), &tip)?;
    let head = workspace.commit_on(&tip, &replayed.tree)?;
    let SavedWork { base, head, change, diff } = workspace.describe(tip, head, job.check.as_deref())?;
    workspace.keep(attempt.task.id, &head)?;
    attempt.diff = Some(diff);
    Ok(Outcome::Rebased { commits: Commits { base, head }, change, conflicts: replayed.conflicts })
}
