//! What is known about an account's usage, and when to ask for more.

use serde::{Deserialize, Serialize};

use super::{Queue, machines::Machine, outlook::Outlook};
use crate::{
    base::{Code, Error, MINUTE, Result, Text, Time},
    quota::{
        Habits, Probe, Reading, Sample, Seat, UsageNews, Wait, Why,
        simulate::{Figures, Trace, replay},
    },
    say,
    schedule::trouble::Subject,
    store::{Record, Tx},
    task::{Place, Step, Task},
};

const PING_EVERY: i64 = 30 * MINUTE;
/// An account that pays for extra usage is stopped short of the limit, since the step past it is billed.
pub(super) const PAID_MARGIN: f64 = 97.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Account {
    pub reading: Option<Reading>,
    pub habits: Habits,
    pub paid_extra: bool,
    pub seat: Seat,
    /// The models that were billed while their windows had room.
    pub paid_models: Vec<String>,
    pub queue_dollars: f64,
    pub runs_finished: u64,
    pub last_probe: Option<Time>,
    pub probe_failures: u32,
    pub last_ping: Option<Time>,
    /// Why the last probe gave nothing.
    pub unknown_because: Option<Text>,
    /// A run has been active since the last sample.
    pub ran: bool,
}

impl Record for Account {
    const KIND: &str = "account";
}

/// How to get a reading.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ask {
    Probe,
    /// A one-turn run, for when the probe gives nothing.
    Ping,
}

impl Account {
    /// Windows that the news leaves out are kept, but the reading is only as fresh as its older main window.
    fn hear(&mut self, news: UsageNews, allow_paid: bool, now: Time) {
        self.paid_extra = news.paid_extra.unwrap_or(self.paid_extra);
        match &news.model_is_paid {
            Some((model, true)) if !self.paid_models.contains(model) && !self.is_near_a_limit(&news, now) => {
                self.paid_models.push(model.clone())
            }
            // Only a person's leave to pay can lead to a response that shows the model to be free again.
            Some((model, false)) if allow_paid => self.paid_models.retain(|paid| paid != model),
            _ => {}
        }
        let (old, whole) = (self.reading.take(), news.is_whole());
        let mut models = old.as_ref().map(|old| old.models.clone()).unwrap_or_default();
        models.retain(|known| {
            known.window.resets_at > Some(now) && news.models.iter().all(|new| new.model != known.model)
        });
        models.extend(news.models);
        let five_hour = news.five_hour.or(old.as_ref().map(|old| old.five_hour));
        let weekly = news.weekly.or(old.as_ref().map(|old| old.weekly));
        let at = old.filter(|_| !whole).map_or(now, |old| old.at);
        self.reading = five_hour.zip(weekly).map(|(five_hour, weekly)| Reading { at, five_hour, weekly, models });
    }

    /// Whether a main window that `news` leaves out was all but spent, which explains a bill as well as a paid model.
    fn is_near_a_limit(&self, news: &UsageNews, now: Time) -> bool {
        let Some(reading) = &self.reading else { return false };
        [(news.five_hour, reading.five_hour), (news.weekly, reading.weekly)]
            .iter()
            .any(|(heard, known)| heard.is_none() && known.used >= PAID_MARGIN && known.resets_at > Some(now))
    }

    fn hear_probe(&mut self, probe: Probe, now: Time) {
        self.last_probe = Some(now);
        let is_certain = matches!(probe.seat, Seat::Subscription | Seat::Billed);
        if is_certain || (probe.seat == Seat::PerhapsBilled && self.seat == Seat::Unknown && self.reading.is_none()) {
            self.seat = probe.seat;
        }
        match probe.usage {
            Ok(news) => {
                // With extra usage off, no model can be billed.
                if news.paid_extra == Some(false) {
                    self.paid_models.clear();
                }
                self.probe_failures = 0;
                self.hear(news, false, now);
            }
            Err(why) => {
                self.probe_failures = self.probe_failures.saturating_add(1);
                self.unknown_because = Some(why);
            }
        }
    }
}

impl Outlook {
    /// What to ask for now, given whether anything is waiting to run.
    pub(super) fn ask(&self, waiting: bool) -> Option<Ask> {
        let Account { last_probe, probe_failures, last_ping, .. } = self.account;
        let gate = self.gate();
        if gate.probe_due(waiting, last_probe, probe_failures) {
            return Some(Ask::Probe);
        }
        let in_the_dark =
            matches!(gate.may_start(None), Err(Wait { why: Why::UsageUnknown | Why::UsageStale { .. }, .. }));
        let rested = last_ping.is_none_or(|last| (self.now - last).abs() >= PING_EVERY);
        let is_free = self.billed(None).is_none();
        (waiting && in_the_dark && probe_failures > 0 && rested && is_free).then_some(Ask::Ping)
    }
}

impl Queue {
    /// Changes the account, and learns from its reading if that is of this moment.
    pub(super) fn sample(&self, tx: &mut Tx, change: impl FnOnce(&mut Account)) -> Result<()> {
        let name = self.settings().machine.account.clone();
        let mut account: Account = tx.get_or_default(&name)?;
        change(&mut account);
        let mut running = false;
        for task in tx.busy()?.iter().filter_map(|task| task.progress()).filter(|progress| progress.lease.is_some()) {
            let machine: Option<Machine> = task.machine.as_ref().map(|id| tx.get(id)).transpose()?.flatten();
            running |=
                task.needs_quota() && task.is_underway() && machine.is_none_or(|machine| machine.account == name);
        }
        if let Some(reading) = account.reading.clone().filter(|reading| reading.at == tx.now) {
            let Account { queue_dollars, runs_finished, ran, .. } = account;
            let sample = Sample { reading, queue_dollars, runs_finished, running: ran };
            account.habits.observe(&sample);
            tx.add_sample(&name, &sample)?;
            account.ran = false;
        }
        account.ran |= running;
        tx.put(&name, &account)
    }

    /// Refuses a model whose use would cost money.
    pub fn expect_free(&self, model: &str) -> Result<()> {
        let billed = self.store.read(|tx| self.outlook(tx))?.billed(Some(model));
        billed.map_or(Ok(()), |reason| Err(Error::trouble(Code::WouldPay, reason.text)))
    }

    pub fn note_probe(&self, probe: Result<Probe>) -> Result<()> {
        self.store.write(|tx| {
            let now = tx.now;
            let probe = match probe {
                Ok(probe) => {
                    // An answer shows that the program is there, and no more.
                    let is_mended = |code: &str| matches!(code, "no_agent" | "agent_too_old");
                    self.update_troubles(tx, |troubles| troubles.holds.retain(|hold| !is_mended(&hold.reason.code)))?;
                    probe
                }
                Err(error) => {
                    self.hold_for(tx, &error)?;
                    Probe { usage: Err(error.message.clone()), seat: Seat::Unknown, default_model: None }
                }
            };
            if let Some(model) = probe.default_model.clone() {
                self.update_machine(tx, |machine| machine.models.learn_default(model))?;
            }
            self.sample(tx, |account| account.hear_probe(probe, now))
        })
    }

    /// Records what a one-turn run heard, and what it cost.
    pub fn note_ping(&self, ping: Result<(Option<UsageNews>, f64)>) -> Result<()> {
        let allow_paid = self.settings().quota.allow_paid;
        self.store.write(|tx| {
            let now = tx.now;
            // One that was refused cost nothing, and the hold has its own back-off.
            let (news, dollars) = match &ping {
                Ok(heard) => heard.clone(),
                Err(error) => return self.hold_for(tx, error),
            };
            self.update_troubles(tx, |troubles| troubles.clear(&Subject::default(), Step::Work, now))?;
            self.sample(tx, |account| {
                account.queue_dollars += dollars;
                account.last_ping = Some(now);
                if let Some(news) = news {
                    account.hear(news, allow_paid, now);
                }
            })
        })
    }

    /// Records the model that a task's agent is about to run on.
    pub fn note_model(&self, task: &Task, actual: &str) -> Result<()> {
        let settings = self.settings();
        let named = task.job.as_ref().and_then(|job| job.model_or(&settings.agent.model));
        let repository = task.place.as_ref().map(Place::key).unwrap_or_default();
        self.store.write(|tx| self.update_machine(tx, |machine| machine.models.learn(named, &repository, actual)))
    }

    /// Records what a run heard, or what it has just cost.
    pub fn note_usage(&self, news: Option<UsageNews>, dollars: f64) -> Result<()> {
        let allow_paid = self.settings().quota.allow_paid;
        self.store.write(|tx| {
            let now = tx.now;
            self.sample(tx, |account| {
                (account.queue_dollars, account.ran) = (account.queue_dollars + dollars, true);
                if let Some(news) = news {
                    account.hear(news, allow_paid, now);
                }
            })
        })
    }

    /// Replays the person's own history under the current settings.
    pub fn simulate_history(&self) -> Result<Figures> {
        let settings = self.settings();
        let samples = self.store.read(|tx| tx.samples(&settings.machine.account))?;
        let trace = Trace::from_history(&samples).ok_or_else(|| {
            Error::conflict(
                Code::NoHistory,
                say!("There is too little usage history to replay.", "再現できるだけの使用履歴がまだありません。"),
            )
            .hint(say!(
                "Let offpeak serve run for a week, or give a trace file.",
                "offpeak serve を 1 週間ほど動かすか、トレースを指定してください。"
            ))
        })?;
        Ok(replay(&trace, &settings.limits(), &jiff::tz::TimeZone::system()))
    }
}
