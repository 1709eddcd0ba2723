//! Which run has a task: taking the lease, proving it, and giving it up.

use super::{Event, Lease, State, Task};
use crate::{
    base::{Code, Error, Result, Time},
    say,
};

impl Task {
    pub fn start(&mut self, machine: &str, run_id: &str, now: Time) -> Result<Event> {
        self.expect(&[State::Queued])?;
        self.adopt(machine, run_id, now)?;
        let resumed = self.job_mut()?.progress.is_underway();
        self.enter(State::Running, None);
        Ok(Event::new("started", if resumed { say!("Continued", "再開") } else { say!("Started", "開始") }))
    }

    pub fn adopt(&mut self, machine: &str, run_id: &str, now: Time) -> Result<()> {
        let progress = &mut self.job_mut()?.progress;
        progress.machine = Some(machine.to_owned());
        progress.lease = Some(Lease { run_id: run_id.to_owned(), since: now });
        Ok(())
    }

    /// Refuses a run that has been superseded.
    pub fn expect_lease(&self, run_id: &str) -> Result<()> {
        match self.progress().and_then(|progress| progress.lease.as_ref()) {
            Some(lease) if lease.run_id == run_id => Ok(()),
            _ => Err(Error::conflict(
                Code::Superseded,
                say!("This run has been superseded.", "この実行は無効になりました。"),
            )),
        }
    }

    pub fn end_lease(&mut self, now: Time) {
        let Some(job) = &mut self.job else { return };
        if let Some(lease) = job.progress.lease.take() {
            job.progress.spent.seconds += (now - lease.since).max(0);
        }
        job.progress.silent_since = None;
        job.progress.slow_since = None;
        if job.progress.base.is_none() {
            job.progress.machine = None;
        }
    }

    /// Supersedes the run of a machine that has gone away. Work that has begun stays with that machine.
    pub fn revoke_lease(&mut self, now: Time) -> Event {
        self.end_lease(now);
        if self.state == State::Running {
            self.enter(State::Queued, None);
        }
        match self.progress().and_then(|progress| progress.machine.as_ref()) {
            Some(_) => Event::notable(
                "stranded",
                say!("Its machine went away in mid-task", "実行中のマシンが応答しなくなりました"),
            ),
            None => Event::new(
                "interrupted",
                say!("Its machine went away; offered again", "マシンが応答しないため、再び割り当てます"),
            ),
        }
    }
}
