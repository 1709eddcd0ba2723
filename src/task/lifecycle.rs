//! The steps of a queue task: prepare, work, check, review, land. Each outcome decides the next step.

use super::{
    ApprovalReason, CancelReason, Candidate, Commits, Event, FailureReason, GitAction, Job, MAX_FIXES, Policy, Problem,
    RoundKind, State, Status, Step, Suite, Task,
    approval::doubt,
    brief,
    evidence::{Change, CheckRun, Denial, Finding},
    reply::Question,
};
use crate::{
    base::{Code, Error, Result, Text, clip},
    say,
};

const MAX_REVIEW_ROUNDS: u32 = 2;
const MAX_EMPTY_VERDICTS: u32 = 2;
const MAX_CONFLICTS: u32 = 2;
const MAX_REBASES: u32 = 5;
const MAX_CRASHES: u32 = 3;

#[derive(Debug, Clone)]
pub enum Outcome {
    Prepared {
        base: String,
        baseline: Option<CheckRun>,
    },
    Replied {
        reply: String,
        denials: Vec<Denial>,
    },
    /// The agent's transcript is gone, or too long to continue.
    ConversationLost(Error),
    /// The agent ended without a result, for no cause that we know.
    Crashed(Error),
    Checked(CheckRun),
    /// The check was taken off the task while it waited.
    Unchecked,
    /// `None` is a reviewer that gave no verdict.
    Reviewed(Option<Vec<Finding>>),
    Surveyed(Vec<Candidate>),
    /// An app other than the round's target fails its tests.
    FoundationBroken(Suite),
    /// The branch had moved, and the change now stands on its tip.
    Rebased {
        commits: Commits,
        change: Change,
        conflicts: Vec<String>,
    },
    Landed {
        commit: Option<String>,
    },
    /// Landing was refused. It is tried again by itself if the cause can pass.
    Refused {
        problem: Problem,
        retry: bool,
    },
    /// An undo or a discard has been carried out.
    Reverted,
    /// Waiting for quota, a login or a person, which costs no attempt.
    Paused(Text),
    /// The process that ran it went away.
    Interrupted,
    Failed(Error),
}

impl Task {
    /// Records the workspace as it stands. A different change has to be proved anew.
    pub fn save_work(&mut self, commits: Commits, change: Change) -> Result<()> {
        let progress = &mut self.job_mut()?.progress;
        if progress.work.head() != commits.head {
            progress.evidence.check = None;
            progress.evidence.review = None;
            progress.landing.approved = false;
        }
        progress.work.commits = Some(commits);
        progress.work.unsaved = false;
        progress.evidence.change = change;
        Ok(())
    }

    /// Requeues a task that failed with `code`, once that has turned out to be no fault of its own.
    pub fn excuse(&mut self, code: Code) -> Option<Event> {
        if !matches!(&self.status, Status::Failed(FailureReason::Error(problem)) if problem.code == code) {
            return None;
        }
        self.job_mut().ok()?.progress.attempts.crashes = 0;
        self.enter(Status::Queued);
        let note = say!(
            "Another task met the same failure, so this one waits again",
            "別のタスクも同じ理由で止まったため、待機に戻しました"
        );
        Some(Event::new("excused", note))
    }

    /// Takes the outcome of the current step, or of a pending git action, and decides what comes next.
    pub fn advance(&mut self, outcome: Outcome, policy: Policy) -> Result<Event> {
        let action = self.job_mut()?.progress.landing.pending_action;
        // A commit that is on the branch has landed, whatever was decided meanwhile.
        let is_expected =
            self.state() == State::Running || action.is_some() || matches!(outcome, Outcome::Landed { .. });
        if !is_expected {
            return Err(self.wrong_state());
        }
        match outcome {
            Outcome::Prepared { base, baseline } => self.after_preparing(base, baseline),
            Outcome::Replied { reply, denials } => self.after_reply(reply, denials, policy),
            Outcome::ConversationLost(error) => self.after_lost_conversation(&error),
            Outcome::Crashed(error) => self.after_crash(&error, policy),
            Outcome::Checked(run) => self.after_check(run, policy),
            Outcome::Unchecked => {
                self.review_or_decide(Event::new("unchecked", say!("No check", "チェックなし")), policy)
            }
            Outcome::Reviewed(findings) => self.after_review(findings, policy),
            Outcome::Surveyed(candidates) => self.after_survey(candidates),
            Outcome::FoundationBroken(suite) => Ok(self.fail(FailureReason::Foundation(suite))),
            Outcome::Rebased { commits, change, conflicts } => self.after_rebase(commits, change, conflicts),
            Outcome::Landed { commit } => self.after_landing(commit),
            Outcome::Refused { problem, retry } => self.after_refusal(problem, retry),
            Outcome::Reverted => self.after_reverting(),
            Outcome::Paused(why) => {
                self.clear_urgency();
                self.enter(Status::Queued);
                Ok(Event::new("paused", say!("Paused.", "一時停止。").then(&why)))
            }
            Outcome::Interrupted => {
                self.enter(Status::Queued);
                Ok(Event::new(
                    "interrupted",
                    say!("Interrupted; it continues at this step", "中断されました。この段階から再開します"),
                ))
            }
            Outcome::Failed(error) => Ok(self.fail(FailureReason::Error(Problem::from(&error)))),
        }
    }

    fn after_preparing(&mut self, base: String, baseline: Option<CheckRun>) -> Result<Event> {
        let note = match &baseline {
            Some(run) if run.passed() => say!("Ready; the check passes so far", "準備完了。現状でチェックは成功"),
            Some(_) => say!("Ready; the check was already failing", "準備完了。チェックは開始前から失敗"),
            None => say!("Ready", "準備完了"),
        };
        let progress = &mut self.job_mut()?.progress;
        progress.work.commits = Some(Commits { head: base.clone(), base });
        progress.evidence.baseline = baseline;
        progress.step = Step::Work;
        Ok(Event::new("prepared", note))
    }

    fn after_reply(&mut self, reply: String, denials: Vec<Denial>, policy: Policy) -> Result<Event> {
        self.details = clip(&reply, 64 * 1024);
        let job = self.job_mut()?;
        let progress = &mut job.progress;
        progress.conversation.inbox = None;
        progress.conversation.delivered = false;
        progress.attempts.crashes = 0;
        progress.spent.agent_turns += 1;
        for denial in denials {
            if !progress.evidence.denials.contains(&denial) && progress.evidence.denials.len() < 20 {
                progress.evidence.denials.push(denial);
            }
        }
        if let Some(question) = Question::find(&reply) {
            let asked = Text::verbatim(clip(&question.text, 200));
            self.stop(Status::Question(question));
            return Ok(Event::notable("question", asked));
        }
        if !progress.work.conflicted.is_empty() {
            return self.send_conflicts_back();
        }
        let event = Event::new("worked", say!("The agent finished", "エージェントが作業を終了"));
        // An answer that changed nothing is not made to repair tests that the person never mentioned.
        if job.check.is_some() && (job.progress.has_change() || !job.check_inherited) {
            job.progress.step = Step::Check;
            return Ok(event);
        }
        self.review_or_decide(event, policy)
    }

    fn after_lost_conversation(&mut self, error: &Error) -> Result<Event> {
        self.job_mut()?.progress.forget_conversation();
        let afresh = say!(
            "Starting afresh with the task, the answers and the change so far",
            "依頼・回答・ここまでの変更を渡して新しく始めます"
        );
        self.count_crash(error, Event::new("conversation_lost", error.text().then(&afresh)))
    }

    fn after_crash(&mut self, error: &Error, policy: Policy) -> Result<Event> {
        let progress = &mut self.job_mut()?.progress;
        if progress.step == Step::Review {
            return self.after_review(None, policy);
        }
        // The conversation itself may be what fails, so the last try is made in a new one.
        if progress.attempts.crashes + 2 == MAX_CRASHES {
            progress.forget_conversation();
        }
        self.count_crash(error, Event::new("agent_crashed", error.text()))
    }

    /// Returns `trying_again` unless that was the last try.
    fn count_crash(&mut self, error: &Error, trying_again: Event) -> Result<Event> {
        let attempts = &mut self.job_mut()?.progress.attempts;
        attempts.crashes += 1;
        if attempts.crashes < MAX_CRASHES {
            return Ok(trying_again);
        }
        let gave_up = say!(
            "The agent broke off {MAX_CRASHES} times in a row.",
            "エージェントが {MAX_CRASHES} 回続けて中断しました。"
        );
        Ok(self.fail(FailureReason::Error(Problem { code: error.code, text: gave_up.then(&error.text()) })))
    }

    fn after_check(&mut self, run: CheckRun, policy: Policy) -> Result<Event> {
        let Job { check, progress, .. } = self.job_mut()?;
        progress.spent.checks += 1;
        progress.evidence.check = Some(run.clone());
        if run.passed() {
            return self.review_or_decide(Event::new("check_passed", say!("Check passed", "チェック成功")), policy);
        }
        if progress.attempts.fixes >= MAX_FIXES {
            return Ok(self.fail(FailureReason::CheckNotMet));
        }
        progress.attempts.fixes += 1;
        progress.send_back(brief::failed_check(check.as_deref().unwrap_or_default(), &run, progress));
        Ok(Event::new("check_failed", say!("Check failed; back to the agent", "チェック失敗。エージェントに差し戻し")))
    }

    fn review_or_decide(&mut self, event: Event, policy: Policy) -> Result<Event> {
        let progress = &mut self.job_mut()?.progress;
        let unreviewed = progress.evidence.review.is_none() && !progress.landing.approved;
        if policy.review && unreviewed && progress.has_change() && !progress.evidence.change.oversized {
            progress.step = Step::Review;
            return Ok(event);
        }
        self.decide(event, policy)
    }

    fn after_review(&mut self, findings: Option<Vec<Finding>>, policy: Policy) -> Result<Event> {
        let progress = &mut self.job_mut()?.progress;
        progress.spent.reviews += 1;
        progress.evidence.review = findings;
        let Text { en, ja } = progress.evidence.review_summary();
        let event = Event::new("reviewed", say!("Review: {en}", "レビュー: {ja}"));
        let is_serious = progress.evidence.serious_findings().next().is_some();
        if progress.evidence.review.is_none() {
            progress.attempts.empty_verdicts += 1;
            if progress.attempts.empty_verdicts < MAX_EMPTY_VERDICTS {
                return Ok(event);
            }
        } else if is_serious && progress.attempts.review_rounds < MAX_REVIEW_ROUNDS {
            progress.attempts.review_rounds += 1;
            progress.attempts.fixes = 0;
            progress.attempts.empty_verdicts = 0;
            progress.send_back(brief::findings(progress.evidence.serious_findings()));
            return Ok(event);
        }
        self.decide(event, policy)
    }

    fn after_survey(&mut self, candidates: Vec<Candidate>) -> Result<Event> {
        let found = candidates.len();
        if found == 0 {
            return self.complete(found_nothing());
        }
        if let Some(round) = &mut self.job_mut()?.round {
            round.candidates = candidates;
        }
        self.complete(Event::notable("picks", say!("Found {found} to pick from", "候補が {found} 件見つかりました")))
    }

    /// Goes on to land only what a person approved or the evidence proves.
    fn decide(&mut self, event: Event, policy: Policy) -> Result<Event> {
        let job = self.job_mut()?;
        job.progress.step = Step::Land;
        match doubt(job, policy) {
            Some(ApprovalReason::NoChange) if job.round_kind() == Some(RoundKind::Direct) => {
                self.complete(found_nothing())
            }
            Some(reason) if !job.progress.landing.approved => Ok(self.stop(Status::Approval(reason))),
            _ => Ok(event),
        }
    }

    fn after_rebase(&mut self, commits: Commits, change: Change, conflicts: Vec<String>) -> Result<Event> {
        let Job { check, progress, .. } = self.job_mut()?;
        let has_conflicts = !conflicts.is_empty();
        progress.work.commits = Some(commits);
        progress.work.conflicted = conflicts;
        progress.evidence.change = change;
        progress.evidence.check = None;
        progress.landing.pending_commit = None;
        progress.attempts.rebases += 1;
        let keeps_moving = progress.attempts.rebases > MAX_REBASES;
        // With nothing to check or resolve, the landing simply goes on. Otherwise the task needs a run again.
        if check.is_some() || has_conflicts || keeps_moving {
            progress.step = Step::Check;
            progress.landing.pending_action = None;
            if self.state() == State::Approval {
                self.enter(Status::Queued);
            }
        }
        if has_conflicts {
            return self.send_conflicts_back();
        }
        if keeps_moving {
            return Ok(self.fail(FailureReason::BranchKeepsMoving));
        }
        Ok(Event::new(
            "rebased",
            say!("The branch had moved; rebased onto it", "ブランチが進んでいたため、リベースしました"),
        ))
    }

    fn send_conflicts_back(&mut self) -> Result<Event> {
        let progress = &mut self.job_mut()?.progress;
        let files = progress.work.conflicted.clone();
        progress.send_back(brief::conflicts(&files));
        if progress.attempts.conflicts >= MAX_CONFLICTS {
            return Ok(self.fail(FailureReason::Conflicts { files }));
        }
        progress.attempts.conflicts += 1;
        progress.attempts.fixes = 0;
        let files = files.join(", ");
        Ok(Event::new(
            "conflicts",
            say!("Conflicts in {files}; back to the agent", "{files} で競合。エージェントに差し戻し"),
        ))
    }

    fn after_landing(&mut self, commit: Option<String>) -> Result<Event> {
        let job = self.job_mut()?;
        let note = match (&commit, job.branch()) {
            (Some(commit), Some(branch)) => say!("Landed on {branch} as {commit:.8}", "{branch} に反映（{commit:.8}）"),
            _ => say!("Done", "完了"),
        };
        // A person who has just approved it needs no notice.
        let notable = !job.progress.landing.approved;
        job.progress.landing.commit = commit;
        self.complete(Event { kind: "done", note, notable })
    }

    fn after_refusal(&mut self, problem: Problem, retry: bool) -> Result<Event> {
        let landing = &mut self.job_mut()?.progress.landing;
        let action = landing.pending_action.unwrap_or(GitAction::Land);
        landing.pending_action = retry.then_some(action);
        let event = Event::new("refused", problem.text.clone());
        match action {
            GitAction::Land => return Ok(self.stop(Status::Approval(ApprovalReason::Refused(problem)))),
            GitAction::Undo => self.enter(Status::Done { undo_refusal: retry.then_some(problem) }),
            GitAction::Discard => {}
        }
        Ok(event)
    }

    fn after_reverting(&mut self) -> Result<Event> {
        let landing = std::mem::take(&mut self.job_mut()?.progress.landing);
        let is_undo = landing.pending_action == Some(GitAction::Undo);
        Ok(self.end_as_cancelled(if is_undo { CancelReason::Undone } else { CancelReason::Discarded }))
    }

    fn fail(&mut self, reason: FailureReason) -> Event {
        self.stop(Status::Failed(reason))
    }

    /// Enters a state that only a person can take the task out of.
    fn stop(&mut self, status: Status) -> Event {
        let why = status.explain().map(|explanation| explanation.text).unwrap_or_default();
        self.clear_urgency();
        self.enter(status);
        Event::notable(self.state().as_str(), why)
    }

    fn complete(&mut self, event: Event) -> Result<Event> {
        let job = self.job_mut()?;
        job.urgent = false;
        job.progress.landing.pending_action = None;
        job.progress.landing.pending_commit = None;
        self.enter(Status::DONE);
        Ok(event)
    }
}

fn found_nothing() -> Event {
    Event::new("done", say!("Found nothing", "何も見つかりませんでした"))
}
