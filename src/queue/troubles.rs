//! Stores the holds that trouble leads to. `schedule::trouble` has the rules.

use super::{Queue, change, machines::Machine, usage::Account};
use crate::{
    base::{Code, Error, Result},
    schedule::trouble::{Hold, Scope, Subject, Troubles, Verdict},
    store::{Record, Tx},
    task::{Outcome, Step, Task, TaskId},
};

impl Record for Troubles {
    const KIND: &str = "local:troubles";
}

pub(super) fn forget(tx: &mut Tx, task: TaskId) -> Result<()> {
    for (machine, _) in tx.each::<Troubles>()? {
        tx.update(&machine, |troubles: &mut Troubles| troubles.forget(task))?;
    }
    Ok(())
}

impl Queue {
    /// The holds that count here: this machine's, and those that other machines found on its account.
    pub(super) fn holds(&self, tx: &mut Tx, account: &str) -> Result<Vec<Hold>> {
        let mut holds = Vec::new();
        for (machine, troubles) in tx.each::<Troubles>()? {
            if machine == self.machine {
                holds.extend(troubles.holds);
            } else if tx.get_or_default::<Machine>(&machine)?.account == account {
                holds.extend(
                    troubles.holds.into_iter().filter(|hold| matches!(hold.scope, Scope::Account | Scope::Model(_))),
                );
            }
        }
        Ok(holds)
    }

    pub(super) fn update_troubles<T>(&self, tx: &mut Tx, change: impl FnOnce(&mut Troubles) -> T) -> Result<T> {
        tx.update(&self.machine, change)
    }

    /// Holds the machine or the account, for an error that no task met.
    pub(super) fn hold_for(&self, tx: &mut Tx, error: &Error) -> Result<()> {
        // That it can be noted shows that it has passed.
        if error.code == Code::DatabaseLost {
            return Ok(());
        }
        let now = tx.now;
        self.update_machine(tx, |_| ())?;
        self.update_troubles(tx, |troubles| troubles.hold(&error.clone().into_trouble(), None, Step::Work, now))
    }

    pub fn note_trouble(&self, error: &Error) -> Result<()> {
        self.store.write(|tx| self.hold_for(tx, error))
    }

    /// Tells the person that a part of the daemon has crashed, though not again while it keeps doing so.
    pub fn note_crash(&self, error: &Error) -> Result<()> {
        self.store.write(|tx| {
            let now = tx.now;
            let last = self.update_machine(tx, |machine| machine.crashed.replace((now, error.text())))?;
            if last.is_some_and(|(at, _)| now - at < crate::base::HOUR) {
                return Ok(());
            }
            tx.record(None, crate::task::Event::notable("crashed", error.text()))
        })
    }

    /// Learns from how a step went. A failure that is not the task's own becomes a pause.
    pub(super) fn attribute(&self, tx: &mut Tx, task: &Task, outcome: Outcome) -> Result<Outcome> {
        let Some(job) = task.job.as_deref() else { return Ok(outcome) };
        let (step, now) = (job.progress.step, tx.now);
        let error = match &outcome {
            Outcome::Failed(error) | Outcome::Crashed(error) => error,
            // If a new conversation fares no better, the conversation was not at fault.
            Outcome::ConversationLost(error) if job.progress.attempts.crashes > 0 => error,
            Outcome::Prepared { .. }
            | Outcome::Replied { .. }
            | Outcome::Checked(_)
            | Outcome::Reviewed(_)
            | Outcome::Surveyed(_) => {
                if !tx.get_or_default::<Troubles>(&self.machine)?.holds.is_empty() {
                    let subject = self.outlook(tx)?.subject(task);
                    self.update_troubles(tx, |troubles| troubles.clear(&subject, step, now))?;
                }
                return Ok(outcome);
            }
            _ => return Ok(outcome),
        };
        if error.code == Code::DatabaseLost {
            return Ok(Outcome::Paused(error.text()));
        }
        let outlook = self.outlook(tx)?;
        let others_wait = !job.urgent && outlook.first(tx, false)?.0.is_some();
        let subject: Subject = outlook.subject(task);
        self.update_machine(tx, |_| ())?;
        let verdict = self.update_troubles(tx, |troubles| troubles.blame(error, &subject, step, others_wait, now))?;
        let Verdict::Waits { excused } = verdict else { return Ok(outcome) };
        for id in excused {
            if let Some(other) = tx.find(id)? {
                change(tx, other, |other, _| Ok(other.excuse(error.code.as_str())))?;
            }
        }
        Ok(Outcome::Paused(error.text()))
    }

    /// Forgets every machine's holds, because the person has done something that may have helped.
    pub(super) fn try_again(&self, tx: &mut Tx) -> Result<()> {
        for (machine, _) in tx.each::<Troubles>()? {
            tx.delete::<Troubles>(&machine)?;
        }
        self.update_machine(tx, |machine| machine.models.resolved.clear())?;
        tx.update(&self.settings().machine.account, |account: &mut Account| {
            if account.probe_failures > 0 {
                account.last_probe = None;
                account.probe_failures = 0;
            }
        })
    }
}
