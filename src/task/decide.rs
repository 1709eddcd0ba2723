//! What a person can do to a task.

use super::{
    Event, GitAction, Job, Place, Reason, State, Step, Task, TaskId, Wording, brief, edit::within_prompt_limit,
    job::Attempts,
};
use crate::{
    base::{Code, Error, Result, Text, clip, typed},
    say,
};

impl Task {
    pub fn hold(&mut self) -> Result<Event> {
        self.expect_waiting()?;
        self.clear_urgency();
        self.enter(State::Held, Some(Reason::new("held", say!("Held until you release it", "再開するまで保留します"))));
        Ok(Event::new("held", say!("Held", "保留")))
    }

    pub fn release(&mut self) -> Result<Event> {
        self.expect_waiting()?;
        self.enter(State::Queued, None);
        Ok(Event::new("released", say!("Released", "保留を解除")))
    }

    pub fn run_now(&mut self) -> Result<Event> {
        self.job_mut()?;
        match self.state {
            State::Failed | State::Cancelled => drop(self.retry(false)?),
            State::Held => self.enter(State::Queued, None),
            _ => self.expect(&[State::Queued, State::Running])?,
        }
        self.job_mut()?.urgent = true;
        Ok(Event::new("run_now", say!("Asked to run now", "今すぐ実行を指示")))
    }

    /// Stops the task and keeps its work. A runner that holds the lease sees the state and lets go.
    pub fn cancel(&mut self) -> Result<Event> {
        self.expect(&[State::Held, State::Queued, State::Running, State::Question])?;
        if self.progress().is_some_and(|progress| progress.pending.is_some()) {
            return Err(busy(self.id));
        }
        Ok(self.end_as_cancelled("cancelled", say!("Cancelled by you", "取り消しました")))
    }

    /// Requeues with the work and the conversation kept, unless `fresh`.
    pub fn retry(&mut self, fresh: bool) -> Result<Event> {
        if !fresh || self.state != State::Queued {
            self.expect(&[State::Failed, State::Cancelled, State::Approval, State::Question])?;
        }
        let thrown_away = self.was_thrown_away();
        if fresh || thrown_away {
            self.expect_at_rest()?;
        }
        if let Some(job) = &mut self.job {
            if job.progress.git_action.is_some_and(|git_action| git_action != GitAction::Land)
                || job.progress.pending.is_some()
            {
                return Err(busy(self.id));
            }
            if fresh && !thrown_away && job.in_place() && job.progress.has_change() {
                return Err(edits_in_place(self.id));
            }
            if fresh || thrown_away {
                job.progress.start_over();
                self.details.clear();
            } else if job.progress.retry_needs_author() {
                let message = brief::another_try(job);
                job.progress.tell_also(message);
            }
            (job.progress.attempts, job.progress.question) = (Attempts::default(), None);
        }
        self.claim = None;
        self.enter(State::Queued, None);
        Ok(Event::new("requeued", say!("Back in the queue", "キューに戻しました")))
    }

    pub fn answer(&mut self, words: &str, later: bool) -> Result<Event> {
        self.expect(&[State::Question])?;
        let words = spoken(words)?;
        let job = self.job_mut()?;
        let question = job.progress.question.take();
        // "2" means the second choice, unless the choices are numbers themselves.
        let choices = question.iter().flat_map(|question| &question.choices);
        let numeric = choices.clone().any(|choice| choice.starts_with(char::is_numeric));
        let index = typed::keyword(&words).parse::<usize>().ok().filter(|_| !numeric).and_then(|n| n.checked_sub(1));
        let words = index.and_then(|index| choices.clone().nth(index)).cloned().unwrap_or(words);
        job.progress.tell_also(brief::answer(&words));
        job.progress.exchanges.push((question.map(|question| question.text), words.clone()));
        job.urgent = !later;
        self.enter(State::Queued, None);
        let words = clip(&words, 200);
        Ok(Event::new("answered", say!("Answered: {words}", "回答: {words}")))
    }

    /// A queue task is done only once the git action has landed its change.
    pub fn approve(&mut self, force: bool) -> Result<Event> {
        if self.job.is_some() || !force {
            self.expect(&[State::Approval])?;
        }
        match &mut self.job {
            Some(job) if job.progress.git_action == Some(GitAction::Discard) => return Err(busy(self.id)),
            Some(job) => {
                let progress = &mut job.progress;
                (progress.approved, progress.step, progress.git_action) = (true, Step::Land, Some(GitAction::Land));
                progress.attempts.rebases = 0;
                self.reason =
                    Some(Reason::new("approved", say!("Approved; about to land", "承認済み。まもなく反映します")));
            }
            None => self.enter(State::Done, None),
        }
        Ok(Event::new("approved", say!("Approved", "承認")))
    }

    pub fn revise(&mut self, words: &str, later: bool) -> Result<Event> {
        self.expect(&[State::Approval, State::Failed])?;
        self.expect_at_rest()?;
        let words = spoken(words)?;
        match &mut self.job {
            Some(job) => {
                if job.progress.is_underway() {
                    job.progress.tell_also(brief::revision(&words));
                }
                job.progress.exchanges.push((None, words.clone()));
                job.progress.attempts = Attempts::default();
                job.urgent = !later;
            }
            None => {
                let prompt = format!("{}\n\nSent back by the user: {words}", self.prompt);
                self.reword(Wording { prompt: Some(prompt), ..Wording::default() })?;
                self.claim = None;
            }
        }
        self.enter(State::Queued, None);
        let words = clip(&words, 200);
        Ok(Event::new("sent_back", say!("Sent back: {words}", "差し戻し: {words}")))
    }

    pub fn discard(&mut self) -> Result<Event> {
        self.expect(&[State::Approval, State::Failed, State::Question, State::Cancelled, State::Held, State::Queued])?;
        self.expect_at_rest()?;
        let gone = self.was_thrown_away();
        match &mut self.job {
            Some(job) if job.in_place() && job.progress.has_change() && !gone => {
                job.progress.git_action = Some(GitAction::Discard);
                Ok(Event::new("discarding", say!("Asked to discard", "破棄を指示")))
            }
            _ => Ok(self.end_as_cancelled("discarded", say!("Discarded", "破棄しました"))),
        }
    }

    pub fn undo(&mut self) -> Result<Event> {
        self.expect(&[State::Done])?;
        let id = self.id;
        let progress = &mut self.job_mut()?.progress;
        if !progress.has_change() {
            return Err(Error::conflict(
                Code::NothingToUndo,
                say!("{id} changed nothing.", "{id} は何も変更していません。"),
            )
            .hint(say!("There is nothing to undo.", "元に戻すものはありません。")));
        }
        progress.git_action = Some(GitAction::Undo);
        Ok(Event::new("undoing", say!("Asked to undo", "元に戻すよう指示")))
    }

    pub fn expect_waiting(&self) -> Result<()> {
        self.expect(&[State::Queued, State::Held])
    }

    /// Turns a worker task into a queue task that waits to run.
    pub fn hand_over(&mut self, place: Place, job: Job) -> Result<Event> {
        let event = self.hand_over_as_it_is(place, job)?;
        self.enter(State::Queued, None);
        Ok(event)
    }

    /// Turns a worker task into a queue task. One that a person held or stopped stays so.
    pub fn hand_over_as_it_is(&mut self, place: Place, job: Job) -> Result<Event> {
        let id = self.id;
        if self.job.is_some() {
            return Err(Error::conflict(
                Code::InQueue,
                say!("{id} is in the queue already.", "{id} はすでにキューにあります。"),
            ));
        }
        self.expect(&[State::Queued, State::Held, State::Failed, State::Cancelled])?;
        (self.place, self.job, self.claim) = (Some(place), Some(Box::new(job)), None);
        if self.state == State::Queued {
            self.reason = None;
        }
        Ok(Event::new("handed_over", say!("Handed to the queue", "キューに渡しました")))
    }

    /// Refuses where deleting would pull the task from under a run, or orphan edits in the person's folder.
    pub fn expect_deletable(&self) -> Result<()> {
        let Some(job) = &self.job else { return Ok(()) };
        if self.state == State::Running {
            return self.expect(&[]);
        }
        if job.in_place() && job.progress.has_change() && !self.state.has_ended() {
            return Err(edits_in_place(self.id));
        }
        // Not `expect_at_rest`: a landing left pending by a machine that never returns must not make it immortal.
        if job.progress.lease.is_some() { Err(busy(self.id)) } else { Ok(()) }
    }

    /// Whether it has stopped with its edits still in the person's folder.
    pub fn has_edits_in_place(&self) -> bool {
        let has_edits = self.job.as_ref().is_some_and(|job| job.in_place() && job.progress.has_change());
        has_edits && matches!(self.state, State::Failed | State::Cancelled) && !self.was_thrown_away()
    }

    pub fn was_thrown_away(&self) -> bool {
        self.reason.as_ref().is_some_and(|reason| matches!(&*reason.code, "discarded" | "undone"))
    }

    pub fn expect_at_rest(&self) -> Result<()> {
        match self.progress() {
            Some(progress) if progress.lease.is_some() || progress.pending.is_some() => Err(busy(self.id)),
            _ => Ok(()),
        }
    }

    pub(super) fn end_as_cancelled(&mut self, code: &'static str, why: Text) -> Event {
        self.clear_urgency();
        if let Some(job) = &mut self.job {
            (job.progress.git_action, job.progress.question, job.progress.approved) = (None, None, false);
        }
        self.enter(State::Cancelled, Some(Reason::new(code, why.clone())));
        Event::new(code, why)
    }

    /// Puts the task under the caps and hours again.
    pub fn clear_urgency(&mut self) {
        if let Some(job) = &mut self.job {
            job.urgent = false;
        }
    }

    pub fn job_mut(&mut self) -> Result<&mut Job> {
        let id = self.id;
        self.job.as_deref_mut().ok_or_else(|| {
            Error::conflict(Code::WorkerTask, say!("{id} is a task for workers.", "{id} はワーカー用のタスクです。"))
                .hint(say!(
                    "Hand it to the queue first: offpeak hand-over {id}",
                    "先にキューへ渡してください: offpeak hand-over {id}"
                ))
        })
    }
}

fn spoken(words: &str) -> Result<String> {
    within_prompt_limit(words)?;
    typed::filled(Some(words)).ok_or_else(|| {
        Error::invalid(Code::EmptyText, say!("The text is empty.", "本文が空です。"))
            .hint(say!("Write what the agent should hear.", "エージェントに伝えることを書いてください。"))
    })
}

fn busy(id: TaskId) -> Error {
    Error::conflict(
        Code::Busy,
        say!("{id} is still being stopped, landed or undone.", "{id} は停止・反映・取り消しの途中です。"),
    )
    .hint(say!("Try again in a moment.", "少し待ってからやり直してください。"))
}

fn edits_in_place(id: TaskId) -> Error {
    Error::conflict(Code::EditsInPlace, say!("{id} has edits in your folder.", "{id} の変更がフォルダに残っています。"))
        .hint(say!("Take them out first: offpeak discard {id}", "先に破棄してください: offpeak discard {id}"))
}
