//! Which run has a task: taking the lease, proving it, and giving it up.

use super::{Event, Lease, State, Status, Task, TaskKind};
use crate::{
    base::{Code, Error, Result, Time},
    say,
};

impl Task {
    pub fn start(&mut self, machine: &str, run_id: &str, now: Time) -> Result<Event> {
        self.expect_offered()?;
        self.adopt(machine, run_id, now)?;
        let resumed = self.job_mut()?.progress.is_underway();
        self.enter(Status::Running);
        Ok(Event::new("started", if resumed { say!("Continued", "再開") } else { say!("Started", "開始") }))
    }

    pub fn adopt(&mut self, machine: &str, run_id: &str, now: Time) -> Result<()> {
        let progress = &mut self.job_mut()?.progress;
        progress.machine = Some(machine.to_owned());
        progress.lease = Some(Lease { run_id: run_id.to_owned(), since: now, silent_since: None, slow_since: None });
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
        let TaskKind::Queue(job) = &mut self.kind else { return };
        if let Some(lease) = job.progress.lease.take() {
            job.progress.spent.seconds += (now - lease.since).max(0);
        }
        // With nothing prepared, any machine can take it next.
        if job.progress.work.commits.is_none() {
            job.progress.machine = None;
        }
    }

    /// Supersedes the run of a machine that has gone away. Work that has begun stays with that machine.
    pub fn revoke_lease(&mut self, now: Time) -> Event {
        self.end_lease(now);
        if self.state() == State::Running {
            self.enter(Status::Queued);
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
