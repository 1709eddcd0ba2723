//! What a person's actions do to a task.

use super::{
    ApprovalReason, Attempts, CancelReason, Event, Explanation, GitAction, HoldReason, Job, State, Status, Step, Task,
    TaskKind, Verb, Wording, brief, edit::within_prompt_limit, reply::Question,
};
use crate::{
    base::{Code, Error, Result, clip, typed},
    say,
};

impl Task {
    pub fn hold(&mut self) -> Result<Event> {
        self.expect(Verb::Hold)?;
        self.clear_urgency();
        self.enter(Status::Held(HoldReason::ByPerson));
        Ok(Event::new("held", say!("Held", "保留")))
    }

    /// Holds a new task that an agent has suggested, until a person releases it.
    pub fn mark_proposed(&mut self) -> Event {
        self.enter(Status::Held(HoldReason::Proposed));
        Event::notable("proposed", HoldReason::Proposed.explain().text)
    }

    pub fn release(&mut self) -> Result<Event> {
        self.expect(Verb::Release)?;
        self.enter(Status::Queued);
        Ok(Event::new("released", say!("Released", "保留を解除")))
    }

    pub fn run_now(&mut self) -> Result<Event> {
        self.expect(Verb::Run)?;
        if self.state().has_ended() {
            self.retry(false)?;
        } else if self.state() == State::Held {
            self.enter(Status::Queued);
        }
        self.job_mut()?.urgent = true;
        Ok(Event::new("run_now", say!("Asked to run now", "今すぐ実行を指示")))
    }

    /// Stops the task and keeps its work. A run that holds the lease sees the state and lets go.
    pub fn cancel(&mut self) -> Result<Event> {
        self.expect(Verb::Cancel)?;
        Ok(self.end_as_cancelled(CancelReason::ByPerson))
    }

    /// Requeues with the work and the conversation kept, unless `fresh`.
    pub fn retry(&mut self, fresh: bool) -> Result<Event> {
        self.expect(if fresh { Verb::StartOver } else { Verb::Retry })?;
        let starts_over = fresh || self.was_thrown_away();
        match &mut self.kind {
            TaskKind::Worker(assignment) => assignment.claim = None,
            TaskKind::Queue(job) if starts_over => {
                job.progress.start_over();
                self.details.clear();
            }
            TaskKind::Queue(job) => {
                if job.progress.retry_needs_author() {
                    job.progress.tell_also(brief::another_try(job));
                }
                job.progress.attempts = Attempts::default();
            }
        }
        self.enter(Status::Queued);
        Ok(Event::new("requeued", say!("Back in the queue", "キューに戻しました")))
    }

    pub fn answer(&mut self, words: &str, later: bool) -> Result<Event> {
        self.expect(Verb::Answer)?;
        let question = self.question().cloned().ok_or_else(|| self.wrong_state())?;
        let words = chosen(&question, spoken(words)?);
        let job = self.job_mut()?;
        job.progress.tell_also(brief::answer(&words));
        job.progress.conversation.exchanges.push((Some(question.text), words.clone()));
        job.urgent = !later;
        self.enter(Status::Queued);
        let words = clip(&words, 200);
        Ok(Event::new("answered", say!("Answered: {words}", "回答: {words}")))
    }

    /// A queue task is done only once its change has landed. With `force`, a worker task is done in any state.
    pub fn approve(&mut self, force: bool) -> Result<Event> {
        if self.job().is_some() || !force {
            self.expect(Verb::Approve)?;
        }
        if let TaskKind::Queue(job) = &mut self.kind {
            job.progress.step = Step::Land;
            job.progress.landing.approved = true;
            job.progress.landing.pending_action = Some(GitAction::Land);
            job.progress.attempts.rebases = 0;
            self.enter(Status::Approval(ApprovalReason::Approved));
        } else {
            self.enter(Status::DONE);
        }
        Ok(Event::new("approved", say!("Approved", "承認")))
    }

    pub fn revise(&mut self, words: &str, later: bool) -> Result<Event> {
        self.expect(Verb::Revise)?;
        let words = spoken(words)?;
        match &mut self.kind {
            TaskKind::Queue(job) => {
                if job.progress.is_underway() {
                    job.progress.tell_also(brief::revision(&words));
                }
                job.progress.conversation.exchanges.push((None, words.clone()));
                job.progress.attempts = Attempts::default();
                job.urgent = !later;
            }
            TaskKind::Worker(assignment) => {
                assignment.claim = None;
                let prompt = format!("{}\n\nSent back by the user: {words}", self.prompt);
                self.reword(Wording { prompt: Some(prompt), ..Wording::default() })?;
            }
        }
        self.enter(Status::Queued);
        let words = clip(&words, 200);
        Ok(Event::new("sent_back", say!("Sent back: {words}", "差し戻し: {words}")))
    }

    pub fn discard(&mut self) -> Result<Event> {
        self.expect(Verb::Discard)?;
        if !self.has_edited_in_place() {
            return Ok(self.end_as_cancelled(CancelReason::Discarded));
        }
        self.job_mut()?.progress.landing.pending_action = Some(GitAction::Discard);
        Ok(Event::new("discarding", say!("Asked to discard", "破棄を指示")))
    }

    pub fn undo(&mut self) -> Result<Event> {
        self.expect(Verb::Undo)?;
        self.job_mut()?.progress.landing.pending_action = Some(GitAction::Undo);
        Ok(Event::new("undoing", say!("Asked to undo", "元に戻すよう指示")))
    }

    /// Turns a worker task into a queue task that waits to run.
    pub fn hand_over(&mut self, job: Job) -> Result<Event> {
        let event = self.hand_over_as_it_is(job)?;
        self.enter(Status::Queued);
        Ok(event)
    }

    /// Turns a worker task into a queue task. One that a person held or stopped stays so.
    pub fn hand_over_as_it_is(&mut self, job: Job) -> Result<Event> {
        self.expect(Verb::HandOver)?;
        self.kind = TaskKind::Queue(Box::new(job));
        Ok(Event::new("handed_over", say!("Handed to the queue", "キューに渡しました")))
    }

    pub(super) fn end_as_cancelled(&mut self, reason: CancelReason) -> Event {
        if let TaskKind::Queue(job) = &mut self.kind {
            job.urgent = false;
            job.progress.landing.pending_action = None;
            job.progress.landing.approved = false;
        }
        self.enter(Status::Cancelled(reason));
        let Explanation { code, text, .. } = reason.explain();
        Event::new(code, text)
    }
}

fn spoken(words: &str) -> Result<String> {
    within_prompt_limit(words)?;
    typed::filled(Some(words)).ok_or_else(|| {
        Error::invalid(Code::EmptyText, say!("The text is empty.", "本文が空です。"))
            .hint(say!("Write what the agent should hear.", "エージェントに伝えることを書いてください。"))
    })
}

/// "2" means the second choice, unless the choices are numbers themselves.
fn chosen(question: &Question, words: String) -> String {
    let are_numbers = question.choices.iter().any(|choice| choice.starts_with(char::is_numeric));
    match typed::keyword(&words).parse::<usize>() {
        Ok(number @ 1..) if !are_numbers => question.choices.get(number - 1).cloned().unwrap_or(words),
        _ => words,
    }
}
