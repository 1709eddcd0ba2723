//! What workers do to a worker task: claim it, keep it, finish it, give it back.

use serde::{Deserialize, Serialize};

use super::{Event, Reason, State, Task, edit::within_prompt_limit};
use crate::{
    base::{Code, Error, Result, Time, is_default, limits},
    say,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Absent for an MCP client that only set the status.
    pub agent: Option<String>,
    pub since: Time,
    pub heard_at: Time,
    /// The worker knows about heartbeats, so its silence means that it is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leased: bool,
}

impl Task {
    /// `None` when the same worker repeats its claim.
    pub fn claim(&mut self, agent: Option<&str>, leased: bool, now: Time) -> Result<Option<Event>> {
        limits::within(agent.map_or(0, str::len), limits::NAME_BYTES, || say!("The worker's name", "ワーカー名"))?;
        if self.state == State::Running && self.holder() == agent {
            return Ok(None);
        }
        if self.state != State::Queued {
            return Err(already_claimed());
        }
        self.claim = Some(Claim { agent: agent.map(str::to_owned), since: now, heard_at: now, leased });
        self.enter(State::Running, None);
        let agent = agent.unwrap_or("MCP");
        Ok(Some(Event::new("claimed", say!("Claimed by {agent}", "{agent} が担当"))))
    }

    /// Refuses a task that a person has parked or stopped.
    pub fn expect_offered(&self) -> Result<()> {
        self.expect(&[State::Queued])
    }

    pub fn heartbeat(&mut self, agent: &str, now: Time) -> Result<()> {
        match &mut self.claim {
            Some(claim) if self.state == State::Running && claim.agent.as_deref() == Some(agent) => {
                (claim.heard_at, claim.leased) = (now, true);
                Ok(())
            }
            _ => Err(self.not_yours()),
        }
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
        if matches!(self.state, State::Done | State::Approval) {
            return Ok(None);
        }
        self.expect(&[State::Queued, State::Running])?;
        if let Some(details) = details {
            within_prompt_limit(details)?;
            details.clone_into(&mut self.details);
        }
        if !needs_approval {
            self.enter(State::Done, None);
            return Ok(Some(Event::new("done", say!("Done", "完了"))));
        }
        Ok(Some(self.await_approval()))
    }

    pub fn await_approval(&mut self) -> Event {
        let why = say!("Done; this project asks for your approval", "完了。このプロジェクトは承認が必要です");
        self.checkpoint = true;
        self.enter(State::Approval, Some(Reason::new("manual_approval", why.clone())));
        Event::notable("approval", why)
    }

    pub fn reset(&mut self) -> Result<Event> {
        if self.job.is_some() {
            let id = self.id;
            return Err(Error::conflict(Code::QueueTask, say!("{id} is a queue task.", "{id} はキューのタスクです。"))
                .hint(say!("Use retry or cancel.", "retry か cancel を使ってください。")));
        }
        self.expect(&[State::Queued, State::Running, State::Approval, State::Done])?;
        (self.claim, self.started_at) = (None, None);
        self.enter(State::Queued, None);
        Ok(Event::new("reset", say!("Put back to pending", "未着手に戻しました")))
    }

    /// Offers the task again if its worker promised heartbeats and has been silent for `patience` seconds.
    pub fn lapse(&mut self, now: Time, patience: i64) -> Option<Event> {
        let claim = self.stale_claim(now, patience).filter(|claim| claim.leased)?;
        let agent = claim.agent.as_deref().unwrap_or("MCP");
        let why = say!("{agent} fell silent, so its claim lapsed", "{agent} から応答がないため、担当を解除しました");
        self.claim = None;
        self.enter(State::Queued, Some(Reason::new("lapsed", why.clone())));
        Some(Event::notable("lapsed", why))
    }

    pub fn stale_claim(&self, now: Time, patience: i64) -> Option<&Claim> {
        self.claim
            .as_ref()
            .filter(|claim| self.state == State::Running && now.saturating_sub(claim.heard_at) >= patience)
    }

    pub fn holder(&self) -> Option<&str> {
        self.claim.as_ref()?.agent.as_deref()
    }

    fn not_yours(&self) -> Error {
        let id = self.id;
        let message = match self.holder() {
            Some(holder) if self.state == State::Running => {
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
