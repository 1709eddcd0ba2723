//! The way of a queue task: prepare, work, check, review, land. Each outcome decides the next step.

use super::{
    Candidate, Event, GitAction, Job, MAX_FIXES, Policy, Reason, RoundKind, State, Step, Suite, Task,
    approval::doubt,
    brief,
    evidence::{Change, CheckRun, Denial, Finding},
    reply::Question,
};
use crate::{
    base::{Error, Result, Text, clip},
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
        base: String,
        head: String,
        change: Change,
        conflicts: Vec<String>,
    },
    Landed {
        commit: Option<String>,
    },
    /// Landing was refused. It is tried again by itself if the cause can pass.
    Refused {
        reason: Reason,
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
    pub fn save_work(&mut self, base: String, head: String, change: Change) -> Result<()> {
        let progress = &mut self.job_mut()?.progress;
        if progress.head.as_ref() != Some(&head) {
            (progress.evidence.check, progress.evidence.review, progress.approved) = (None, None, false);
        }
        (progress.base, progress.head, progress.unsaved) = (Some(base), Some(head), false);
        progress.evidence.change = change;
        Ok(())
    }

    /// Requeues a task that failed with `code`, once that has turned out to be no fault of its own.
    pub fn excuse(&mut self, code: &str) -> Option<Event> {
        if self.state != State::Failed || self.reason.as_ref()?.code != code {
            return None;
        }
        self.job.as_mut()?.progress.attempts.crashes = 0;
        self.enter(State::Queued, None);
        Some(Event::new(
            "excused",
            say!(
                "Another task met the same failure, so this one waits again",
                "別のタスクも同じ理由で止まったため、待機に戻しました"
            ),
        ))
    }

    /// Takes the outcome of the current step, or of a pending git action, and decides what comes next.
    pub fn advance(&mut self, outcome: Outcome, policy: Policy) -> Result<Event> {
        let git_action = self.job_mut()?.progress.git_action;
        // A commit that is on the branch has landed, whatever was decided meanwhile.
        if git_action.is_none() && !matches!(outcome, Outcome::Landed { .. }) {
            self.expect(&[State::Running])?;
        }
        let job = self.job_mut()?;
        let progress = &mut job.progress;
        Ok(match outcome {
            Outcome::Prepared { base, baseline } => {
                let note = match &baseline {
                    Some(run) if run.passed() => {
                        say!("Ready; the check passes so far", "準備完了。現状でチェックは成功")
                    }
                    Some(_) => say!("Ready; the check was already failing", "準備完了。チェックは開始前から失敗"),
                    None => say!("Ready", "準備完了"),
                };
                (progress.base, progress.head) = (Some(base.clone()), Some(base));
                (progress.evidence.baseline, progress.step) = (baseline, Step::Work);
                Event::new("prepared", note)
            }
            Outcome::Replied { reply, denials } => self.after_reply(reply, denials, policy)?,
            Outcome::ConversationLost(error) => {
                progress.forget_conversation();
                let afresh = say!(
                    "Starting afresh with the task, the answers and the change so far",
                    "依頼・回答・ここまでの変更を渡して新しく始めます"
                );
                let mut event = self.after_crash("conversation_lost", error.text())?;
                if self.state == State::Running {
                    event.note = event.note.then(&afresh);
                }
                event
            }
            Outcome::Crashed(_) if progress.step == Step::Review => self.after_review(None, policy)?,
            Outcome::Crashed(error) => {
                // The conversation itself may be what fails, so the last try is made in a new one.
                if progress.attempts.crashes + 2 == MAX_CRASHES {
                    progress.forget_conversation();
                }
                self.after_crash("agent_crashed", error.text())?
            }
            Outcome::Checked(run) => self.after_check(run, policy)?,
            Outcome::Unchecked => {
                self.review_or_decide(Event::new("unchecked", say!("No check", "チェックなし")), policy)?
            }
            Outcome::Reviewed(findings) => self.after_review(findings, policy)?,
            Outcome::Surveyed(candidates) if candidates.is_empty() => self.complete(found_nothing()),
            Outcome::FoundationBroken(suite) => {
                let (app, command) = (suite.name(), &suite.command);
                let why = say!(
                    "{app} fails its tests ({command}), so nothing was touched",
                    "{app} のテスト（{command}）が失敗しているため、何も変更していません"
                );
                job.round.iter_mut().for_each(|round| round.broken = Some(suite.clone()));
                self.stop(State::Failed, Reason::new("foundation", why))
            }
            Outcome::Surveyed(candidates) => {
                let found = candidates.len();
                job.round.iter_mut().for_each(|round| round.candidates.clone_from(&candidates));
                self.complete(Event::notable(
                    "picks",
                    say!("Found {found} to pick from", "候補が {found} 件見つかりました"),
                ))
            }
            Outcome::Rebased { base, head, change, conflicts } => {
                (progress.base, progress.head, progress.evidence.change) = (Some(base), Some(head), change);
                self.after_rebase(conflicts)?
            }
            Outcome::Landed { commit } => {
                let note = match (&commit, &job.branch) {
                    (Some(commit), Some(branch)) => {
                        say!("Landed on {branch} as {commit:.8}", "{branch} に反映（{commit:.8}）")
                    }
                    _ => say!("Done", "完了"),
                };
                let notable = !progress.approved;
                progress.landed = commit;
                self.complete(Event { kind: "done", note, notable })
            }
            Outcome::Refused { reason, retry } => {
                progress.git_action = retry.then_some(git_action.unwrap_or(GitAction::Land));
                if git_action == Some(GitAction::Undo) {
                    self.reason = retry.then(|| reason.clone());
                }
                if matches!(git_action, Some(GitAction::Undo | GitAction::Discard)) {
                    return Ok(Event::new("refused", reason.text));
                }
                self.stop(State::Approval, reason)
            }
            Outcome::Reverted => {
                (progress.pending, progress.landed) = (None, None);
                match git_action {
                    Some(GitAction::Undo) => self.end_as_cancelled("undone", say!("Undone", "元に戻しました")),
                    _ => self.end_as_cancelled("discarded", say!("Discarded", "破棄しました")),
                }
            }
            Outcome::Paused(why) => {
                self.clear_urgency();
                self.enter(State::Queued, None);
                Event::new("paused", say!("Paused.", "一時停止。").then(&why))
            }
            Outcome::Interrupted => {
                self.enter(State::Queued, None);
                Event::new(
                    "interrupted",
                    say!("Interrupted; it continues at this step", "中断されました。この段階から再開します"),
                )
            }
            Outcome::Failed(error) => self.stop(State::Failed, (&error).into()),
        })
    }

    fn after_reply(&mut self, reply: String, denials: Vec<Denial>, policy: Policy) -> Result<Event> {
        let question = Question::find(&reply);
        self.details = clip(&reply, 64 * 1024);
        let job = self.job_mut()?;
        let progress = &mut job.progress;
        (progress.inbox, progress.delivered, progress.attempts.crashes) = (None, false, 0);
        progress.spent.agent_turns += 1;
        for denial in denials {
            if !progress.evidence.denials.contains(&denial) && progress.evidence.denials.len() < 20 {
                progress.evidence.denials.push(denial);
            }
        }
        if let Some(question) = question {
            let asked = Text::verbatim(clip(&question.text, 200));
            progress.question = Some(question);
            self.stop(State::Question, Reason::new("question", say!("The agent asks you", "エージェントからの質問")));
            return Ok(Event::notable("question", asked));
        }
        if !progress.conflicted.is_empty() {
            return self.send_conflicts_back();
        }
        // An answer that changed nothing is not made to repair tests that the person never mentioned.
        if job.check.is_some() && (job.progress.has_change() || !job.check_inherited) {
            job.progress.step = Step::Check;
            return Ok(Event::new("worked", say!("The agent finished", "エージェントが作業を終了")));
        }
        self.review_or_decide(Event::new("worked", say!("The agent finished", "エージェントが作業を終了")), policy)
    }

    fn after_crash(&mut self, code: &'static str, why: Text) -> Result<Event> {
        let attempts = &mut self.job_mut()?.progress.attempts;
        attempts.crashes += 1;
        if attempts.crashes < MAX_CRASHES {
            return Ok(Event::new(code, why));
        }
        let gave_up = say!(
            "The agent broke off {MAX_CRASHES} times in a row.",
            "エージェントが {MAX_CRASHES} 回続けて中断しました。"
        );
        Ok(self.stop(State::Failed, Reason::new(code, gave_up.then(&why))))
    }

    fn after_check(&mut self, run: CheckRun, policy: Policy) -> Result<Event> {
        let Job { check, progress, .. } = self.job_mut()?;
        progress.spent.checks += 1;
        progress.evidence.check = Some(run.clone());
        if run.passed() {
            return self.review_or_decide(Event::new("check_passed", say!("Check passed", "チェック成功")), policy);
        }
        if progress.attempts.fixes >= MAX_FIXES {
            let why = say!("Check not met after {MAX_FIXES} fixes", "{MAX_FIXES} 回修正してもチェック未達です");
            return Ok(self.stop(State::Failed, Reason::new("check_not_met", why)));
        }
        progress.attempts.fixes += 1;
        progress.send_back(brief::failed_check(check.as_deref().unwrap_or_default(), &run, progress));
        Ok(Event::new("check_failed", say!("Check failed; back to the agent", "チェック失敗。エージェントに差し戻し")))
    }

    fn review_or_decide(&mut self, event: Event, policy: Policy) -> Result<Event> {
        let progress = &mut self.job_mut()?.progress;
        let unreviewed = progress.evidence.review.is_none() && !progress.approved;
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
        if progress.evidence.review.is_none() {
            progress.attempts.empty_verdicts += 1;
            if progress.attempts.empty_verdicts < MAX_EMPTY_VERDICTS {
                return Ok(event);
            }
        } else if progress.evidence.serious_findings().next().is_some()
            && progress.attempts.review_rounds < MAX_REVIEW_ROUNDS
        {
            progress.attempts.review_rounds += 1;
            (progress.attempts.fixes, progress.attempts.empty_verdicts) = (0, 0);
            progress.send_back(brief::findings(progress.evidence.serious_findings()));
            return Ok(event);
        }
        self.decide(event, policy)
    }

    /// Goes on to land only what a person approved or the evidence proves.
    fn decide(&mut self, event: Event, policy: Policy) -> Result<Event> {
        let job = self.job_mut()?;
        job.progress.step = Step::Land;
        if job.round_kind() == Some(RoundKind::Direct)
            && !job.progress.has_change()
            && job.progress.evidence.denials.is_empty()
            && job.progress.evidence.left_out.is_none()
        {
            return Ok(self.complete(found_nothing()));
        }
        Ok(match doubt(job, policy).filter(|_| !job.progress.approved) {
            Some(reason) => self.stop(State::Approval, reason),
            None => event,
        })
    }

    fn after_rebase(&mut self, conflicts: Vec<String>) -> Result<Event> {
        let Job { check, progress, .. } = self.job_mut()?;
        (progress.pending, progress.evidence.check) = (None, None);
        progress.attempts.rebases += 1;
        progress.conflicted = conflicts;
        let (conflicted, restless) = (!progress.conflicted.is_empty(), progress.attempts.rebases > MAX_REBASES);
        let needs_runner = check.is_some() || conflicted || restless;
        if needs_runner {
            (progress.step, progress.git_action) = (Step::Check, None);
        }
        if needs_runner && self.state == State::Approval {
            self.enter(State::Queued, None);
        }
        if conflicted {
            return self.send_conflicts_back();
        }
        if restless {
            let why = say!(
                "The branch moves faster than the check runs; requeue it when the branch is quiet",
                "チェック中にブランチが進み続けています。落ち着いてからキューに戻してください"
            );
            return Ok(self.stop(State::Failed, Reason::new("branch_keeps_moving", why)));
        }
        Ok(Event::new(
            "rebased",
            say!("The branch had moved; rebased onto it", "ブランチが進んでいたため、リベースしました"),
        ))
    }

    fn send_conflicts_back(&mut self) -> Result<Event> {
        let progress = &mut self.job_mut()?.progress;
        let files = progress.conflicted.join(", ");
        progress.send_back(brief::conflicts(&progress.conflicted));
        if progress.attempts.conflicts >= MAX_CONFLICTS {
            let why = say!("Conflicts remain in {files}", "{files} に競合が残っています");
            return Ok(self.stop(State::Failed, Reason::new("conflicts", why)));
        }
        progress.attempts.conflicts += 1;
        progress.attempts.fixes = 0;
        Ok(Event::new(
            "conflicts",
            say!("Conflicts in {files}; back to the agent", "{files} で競合。エージェントに差し戻し"),
        ))
    }

    fn stop(&mut self, state: State, reason: Reason) -> Event {
        self.clear_urgency();
        self.enter(state, Some(reason.clone()));
        Event::notable(state.as_str(), reason.text)
    }

    fn complete(&mut self, event: Event) -> Event {
        self.clear_urgency();
        if let Some(job) = &mut self.job {
            (job.progress.git_action, job.progress.pending) = (None, None);
        }
        self.enter(State::Done, None);
        event
    }
}

fn found_nothing() -> Event {
    Event::new("done", say!("Found nothing", "何も見つかりませんでした"))
}
