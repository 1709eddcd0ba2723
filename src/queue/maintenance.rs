//! The daemon's chores: lapsed claims, waiting git actions, saying when the queue is stuck, and retention.

use std::time::Duration;

use super::{LANDING_LOCK, Queue, change, obstacles::folder_away, projects::Trash};
use crate::{
    base::{DAY, MINUTE, Result},
    say,
    schedule::trouble::{Scope, Troubles},
    store::{Among, Record},
    task::{Audience, Event, Reason, State, Task, TaskId},
    workspace::{self, Needs},
};

/// Waits that end only when a person does something, and that no other notice has told them of.
const STUCK: &[&str] = &["no_machine", "too_many_waiting", "after_dead"];

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Notified(i64);

impl Record for Notified {
    const KIND: &str = "local:notified";
    const IS_NEWS: bool = false;
}

fn stuck_notice(reason: &Reason) -> Event {
    Event::notable("stuck", say!("The queue is stuck.", "キューが止まっています。").then(&reason.text))
}

impl Queue {
    pub fn lapse_claims(&self) -> Result<()> {
        let patience = self.settings().workers.lease_seconds;
        let among = Among { audience: Some(Audience::Workers), ..Among::default() };
        let silent = self.store.read(|tx| {
            let mut held = tx.in_line(State::Running, &among, 0, i64::MAX)?;
            held.retain_mut(|task| task.lapse(tx.now, patience).is_some());
            Ok(held)
        })?;
        silent.iter().try_for_each(|task| {
            self.store
                .write(|tx| {
                    tx.task(task.id).and_then(|task| change(tx, task, |task, tx| Ok(task.lapse(tx.now, patience))))
                })
                .map(drop)
        })
    }

    /// The tasks with a pending git action for this machine.
    pub fn git_actions(&self) -> Result<Vec<TaskId>> {
        self.store.read(|tx| {
            let is_ours = |task: &Task| {
                task.progress().is_some_and(|progress| {
                    progress.git_action.is_some() && progress.machine.as_ref() == Some(&self.machine)
                })
            };
            Ok(tx.busy()?.into_iter().filter(is_ours).map(|task| task.id).collect())
        })
    }

    /// Raises one notice when tasks wait for something that will not pass by itself.
    pub fn notice_if_stuck(&self) -> Result<()> {
        self.notice_holds()?;
        let (stuck, reported) = self.store.read(|tx| {
            let outlook = self.outlook(tx)?;
            let among = Among { audience: Some(Audience::Queue), ..Among::default() };
            let Some(task) = tx.in_line(State::Queued, &among, 0, 1)?.pop().filter(|_| !outlook.control.paused) else {
                return Ok((self.suspended(), outlook.machine.reported));
            };
            let (next, lacks) = outlook.first(tx, true)?;
            let gave_up = outlook.account.probe_failures > 0
                && outlook.account.last_ping.is_some_and(|ping| outlook.now - ping < 30 * MINUTE);
            let is_stuck = |reason: &Reason| {
                let is_for_good = reason.code == "would_pay"
                    && reason.until.is_none()
                    && outlook.holds.iter().all(|hold| hold.reason != *reason);
                STUCK.contains(&&*reason.code) || is_for_good || (reason.code == "usage_unknown" && gave_up)
            };
            let wait = match &next {
                Some(next) => outlook.closed_for_task(next, false),
                None => outlook.blocker(tx, &task)?.or(outlook.closed_for_task(&task, false)),
            };
            let away = lacks.first().filter(|_| !outlook.shared).map(|folder| folder_away(folder));
            let problem = outlook.settings.problem.as_ref().map(Reason::from);
            Ok((self.suspended().or(problem).or(away).or(wait.filter(is_stuck)), outlook.machine.reported))
        })?;
        let code = stuck.as_ref().map(|reason| reason.code.clone());
        if code == reported || (code.is_none() && self.home.is_locked(super::RUNNER_LOCK)) {
            return Ok(());
        }
        self.store.write(|tx| {
            self.update_machine(tx, |machine| machine.reported = code)?;
            stuck.map_or(Ok(()), |reason| tx.record(None, stuck_notice(&reason)))
        })
    }

    /// Raises one notice for each hold, once there is a task for it to hold.
    fn notice_holds(&self) -> Result<()> {
        let is_due = self.store.read(|tx| {
            let is_new =
                tx.get_or_default::<Troubles>(&self.machine)?.holds.iter().any(|hold| hold.deserves_notice(tx.now));
            Ok(is_new && tx.tally(Some(Audience::Queue), None)?.of(&[State::Queued]) > 0)
        })?;
        if !is_due {
            return Ok(());
        }
        self.store.write(|tx| {
            let mut troubles: Troubles = tx.get_or_default(&self.machine)?;
            for hold in &mut troubles.holds {
                if hold.deserves_notice(tx.now) {
                    hold.reported = true;
                    let task = if let Scope::Task(id) = hold.scope { Some(id) } else { None };
                    tx.record(task, stuck_notice(&hold.reason))?;
                }
            }
            tx.put(&self.machine, &troubles)
        })
    }

    /// The last event that this machine has sent through `channel`.
    pub fn notified(&self, channel: &str) -> Result<i64> {
        Ok(self.store.read(|tx| tx.get_or_default::<Notified>(&format!("{} {channel}", self.machine)))?.0)
    }

    pub fn set_notified(&self, channel: &str, event: i64) -> Result<()> {
        self.store.write(|tx| tx.put(&format!("{} {channel}", self.machine), &Notified(event)))
    }

    /// Records time lost to sleep, if there was work to do.
    pub fn note_sleep(&self, seconds: i64) -> Result<()> {
        self.store.write(|tx| {
            if tx.tally(Some(Audience::Queue), None)?.of(&[State::Queued, State::Running]) == 0 {
                return Ok(());
            }
            let now = tx.now;
            self.update_machine(tx, |machine| {
                // A laptop wakes briefly many times in one night.
                let earlier =
                    machine.slept.filter(|(woke, _)| now - seconds - woke < 10 * MINUTE).map_or(0, |(_, slept)| slept);
                machine.slept = Some((now, earlier + seconds));
            })
        })
    }

    /// Drops old logs, usage history and working copies. Only for the holder of the runner's lock.
    pub fn tidy(&self) -> Result<()> {
        let keep = self.settings().keep_days * DAY;
        for id in self.store.read(|tx| tx.ended_with_logs(tx.now - keep))? {
            self.store.write(|tx| tx.drop_log(id))?;
        }
        self.store.write(|tx| tx.drop_samples(tx.now - 365 * DAY))?;
        let _turn = self.home.lock(LANDING_LOCK)?;
        workspace::tidy(&self.home, Duration::from_secs(keep.unsigned_abs()), &|id| {
            self.store.read(|tx| {
                let mut task = tx.find(id)?;
                if task.is_none() {
                    // A deleted project can be restored, with all of its work.
                    task = tx.each::<Trash>()?.into_iter().flat_map(|(_, trash)| trash.0).find(|task| task.id == id);
                }
                let Some(task) = task else {
                    // An id that this store never issued belongs to another store, whose work is not ours to drop.
                    let is_foreign = !tx.was_used(id)?;
                    return Ok(Needs { commits: is_foreign, left_out: is_foreign });
                };
                let is_old = task.ended_at.is_some_and(|ended| tx.now - ended > keep);
                let is_done = task.state == State::Done;
                let landed = is_done && task.job.as_ref().is_some_and(|job| !job.in_place());
                let left_out = !(is_old && task.was_thrown_away());
                Ok(Needs { commits: left_out && !landed && !(is_old && is_done), left_out })
            })
        })
    }

    /// Brings the search index up to date, a batch at a time, for as long as `may_go_on` says.
    pub fn index_for_search(&self, may_go_on: &dyn Fn() -> bool) -> Result<()> {
        while may_go_on() && self.store.read(|tx| tx.index_lags())? {
            self.store.write(|tx| tx.index_a_batch())?;
        }
        Ok(())
    }

    /// Keeps one copy of a SQLite store for each day of the last week.
    pub fn back_up(&self) -> Result<()> {
        self.store.back_up(&jiff::ZonedDateTime::now().strftime("%A").to_string().to_lowercase())
    }

    pub fn verify_store(&self) -> Result<()> {
        self.store.verify()
    }
}
