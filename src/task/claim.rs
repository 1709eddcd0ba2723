//! What workers do to a worker task: claim it, keep it, finish it, give it back.

use super::{ApprovalReason, Assignment, Claim, Event, State, Status, Task, TaskKind, Verb, edit::within_prompt_limit};
use crate::{
    base::{Code, Error, Result, Time, limits},
    say,
};

impl Task {
    /// `None` when the same worker repeats its claim.
    pub fn claim(&mut self, agent: Option<&str>, leased: bool, now: Time) -> Result<Option<Event>> {
        limits::within(agent.map_or(0, str::len), limits::NAME_BYTES, || say!("The worker's name", "ワーカー名"))?;
        if self.state() == State::Running && self.holder() == agent {
            return Ok(None);
        }
        if self.state() != State::Queued {
            return Err(already_claimed());
        }
        self.set_claim(Some(Claim { agent: agent.map(str::to_owned), since: now, heard_at: now, leased }));
        self.enter(Status::Running);
        let agent = agent.unwrap_or("MCP");
        Ok(Some(Event::new("claimed", say!("Claimed by {agent}", "{agent} が担当"))))
    }

    /// Refuses a task that a person has parked or stopped.
    pub fn expect_offered(&self) -> Result<()> {
        if self.state() == State::Queued { Ok(()) } else { Err(self.wrong_state()) }
    }

    pub fn heartbeat(&mut self, agent: &str, now: Time) -> Result<()> {
        if self.state() != State::Running || self.holder() != Some(agent) {
            return Err(self.not_yours());
        }
        self.set_claim(self.current_claim().map(|claim| Claim { heard_at: now, leased: true, ..claim.clone() }));
        Ok(())
    }

    /// `None` when it was done already. A worker that names itself cannot finish another's task.
    pub fn finish(
        &mut self,
        agent: Option<&str>,
        details: Option<&str>,
        needs_approval: bool,
    ) -> Result<Option<Event>> {
        if agent.is_some() && self.holder().is_some() && agent != self.holder() {
            return Err(self.not_yours());
        }
        if matches!(self.state(), State::Done | State::Approval) {
            return Ok(None);
        }
        if !matches!(self.state(), State::Queued | State::Running) {
            return Err(self.wrong_state());
        }
        if let Some(details) = details {
            within_prompt_limit(details)?;
            details.clone_into(&mut self.details);
        }
        if !needs_approval {
            self.enter(Status::DONE);
            return Ok(Some(Event::new("done", say!("Done", "完了"))));
        }
        Ok(Some(self.await_approval()))
    }

    pub fn await_approval(&mut self) -> Event {
        self.checkpoint = true;
        self.enter(Status::Approval(ApprovalReason::Checkpoint));
        Event::notable("approval", ApprovalReason::Checkpoint.explain().text)
    }

    pub fn reset(&mut self) -> Result<Event> {
        self.expect(Verb::Reset)?;
        self.set_claim(None);
        self.started_at = None;
        self.enter(Status::Queued);
        Ok(Event::new("reset", say!("Put back to pending", "未着手に戻しました")))
    }

    /// Offers the task again if its worker promised heartbeats and has been silent for `patience` seconds.
    pub fn lapse(&mut self, now: Time, patience: i64) -> Option<Event> {
        let claim = self.stale_claim(now, patience).filter(|claim| claim.leased)?;
        let lapsed = Some(claim.agent.clone().unwrap_or("MCP".to_owned()));
        self.enter(Status::Queued);
        self.kind = TaskKind::Worker(Assignment { place: self.place().cloned(), claim: None, lapsed });
        Some(Event::notable("lapsed", self.explain()?.text))
    }

    pub fn stale_claim(&self, now: Time, patience: i64) -> Option<&Claim> {
        self.current_claim()
            .filter(|claim| self.state() == State::Running && now.saturating_sub(claim.heard_at) >= patience)
    }

    pub fn holder(&self) -> Option<&str> {
        self.current_claim()?.agent.as_deref()
    }

    fn set_claim(&mut self, claim: Option<Claim>) {
        if let TaskKind::Worker(assignment) = &mut self.kind {
            assignment.claim = claim;
        }
    }

    fn not_yours(&self) -> Error {
        let id = self.id;
        let message = match self.holder() {
            Some(holder) if self.state() == State::Running => {
                say!("{id} is held by {holder}", "{id} は {holder} が担当しています")
            }
            _ => say!("{id} is not held by you", "{id} はあなたの担当ではありません"),
        };
        Error::conflict(Code::NotHolder, message).hint(say!("Take another task.", "別のタスクを取ってください。"))
    }
}

fn already_claimed() -> Error {
    Error::conflict(Code::AlreadyClaimed, say!("already claimed", "すでに担当者がいます"))
}
