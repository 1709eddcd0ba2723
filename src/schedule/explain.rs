//! Why a task that a person looks at is not moving.

use super::{Circumstances, Peer, Snapshot, Stage, Stall, Wait};
use crate::task::{ApprovalReason, Job, Lease, State, Status, Task, TaskId};

/// Which of offpeak's processes are there on this machine.
#[derive(Debug, Clone, Copy, Default)]
pub struct Processes {
    pub daemon: bool,
    /// The daemon, or an `offpeak run`, is at work on a task.
    pub runner: bool,
    pub stall: Option<Stall>,
}

impl Snapshot {
    /// Every queued task has a wait. Another has one only if its own state does not say it all.
    /// `next` is the task that starts next.
    pub fn wait_of(
        &self,
        task: &Task,
        circumstances: &Circumstances,
        next: Option<TaskId>,
        processes: Processes,
    ) -> Option<Wait> {
        let Some(job) = task.job() else { return self.worker_wait(task, circumstances) };
        let stalled = processes.stall.map(Wait::Stalled);
        if task.state() == State::Queued {
            let wait = self.own_wait(task.id, job, circumstances).or(stalled);
            return Some(wait.unwrap_or_else(|| self.turn_wait(task.id, job, next, processes)));
        }
        let elsewhere = self.work_elsewhere(task.id, job);
        if elsewhere.is_none() && job.progress.lease.is_some() && stalled.is_some() {
            return stalled;
        }
        if task.state() == State::Running {
            let is_abandoned = elsewhere.is_none() && !processes.runner;
            return if is_abandoned {
                Some(self.abandoned_wait(processes))
            } else {
                flag(job.progress.lease.as_ref()?)
            };
        }
        job.progress.landing.pending_action?;
        // A refusal from the other machine says more than that it has the work.
        let has_own_reason = task.explain().is_some() && task.status != Status::Approval(ApprovalReason::Approved);
        elsewhere.filter(|wait| matches!(wait, Wait::Stranded { .. }) || !has_own_reason)
    }

    /// Whether any machine has a daemon.
    pub fn has_daemon(&self, processes: Processes) -> bool {
        // This machine also counts as present for a while after a manual run.
        processes.daemon || self.machines.iter().any(|peer| peer.present && !peer.this)
    }

    /// Why no process would start `job` even with the gate open.
    pub fn unattended(&self, job: &Job, processes: Processes) -> Option<Wait> {
        if !self.has_daemon(processes) && !processes.runner {
            return Some(Wait::NoDaemon);
        }
        if processes.daemon || processes.runner {
            return None;
        }
        let can_run_it =
            |peer: &Peer| !peer.this && job.progress.machine.is_none() && !peer.lacks.contains(&job.place.key());
        let is_served = self.machines.iter().any(|peer| peer.present && can_run_it(peer));
        (!is_served).then_some(Wait::NoDaemonHere)
    }

    /// Why a task that nothing of its own holds back has not started.
    fn turn_wait(&self, id: TaskId, job: &Job, next: Option<TaskId>, processes: Processes) -> Wait {
        match (self.gate_wait(self.demand(job), Stage::Starting), self.unattended(job, processes)) {
            // Starting a daemon would not get past trouble. It would read the usage, though, so that is no news.
            (Some(closed), Some(_)) if closed.is_trouble() => closed,
            (_, Some(wait)) | (Some(wait), None) => wait,
            (None, None) => match (next, self.occupant()) {
                (Some(next), _) if next != id => Wait::Behind(next),
                (_, Some(running)) => Wait::Next { after: running.id },
                (_, None) => Wait::Starting,
            },
        }
    }

    /// A daemon takes an abandoned task up at once, unless trouble holds it.
    fn abandoned_wait(&self, processes: Processes) -> Wait {
        match self.general_trouble() {
            Some(problem) if processes.daemon => Wait::Trouble(problem),
            _ => Wait::Interrupted,
        }
    }

    fn worker_wait(&self, task: &Task, circumstances: &Circumstances) -> Option<Wait> {
        if let Some(claim) = task.stale_claim(self.now, self.rules.claim_seconds) {
            return Some(Wait::Stale { heard_at: claim.heard_at });
        }
        if task.state() != State::Queued {
            return None;
        }
        let has_lapsed = task.explain().is_some();
        circumstances.prerequisite_wait(task.id).or((!has_lapsed).then_some(Wait::Unclaimed))
    }
}

fn flag(lease: &Lease) -> Option<Wait> {
    match (lease.slow_since, lease.silent_since) {
        (Some(since), _) => Some(Wait::Slow { since }),
        (None, Some(since)) => Some(Wait::Silent { since }),
        (None, None) => None,
    }
}
