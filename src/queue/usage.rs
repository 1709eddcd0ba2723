//! What is known about an account's usage, and when to ask for more.

use serde::{Deserialize, Serialize};

use super::{Queue, machines::Machine, outlook::Outlook};
use crate::{
    agent::UsageNews,
    base::{Error, MINUTE, Result, Text, Time},
    quota::{
        Habits, Reading, Sample, Wait, Why,
        simulate::{Figures, Trace, replay},
    },
    say,
    store::{Record, Tx},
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
    fn hear(&mut self, news: UsageNews, now: Time) {
        self.paid_extra = news.paid_extra.unwrap_or(self.paid_extra);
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
        (waiting && in_the_dark && probe_failures > 0 && rested).then_some(Ask::Ping)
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

    /// Records what a probe or a ping gave.
    pub fn note_answer(&self, ask: Ask, answer: Result<Result<UsageNews, Text>>, dollars: f64) -> Result<()> {
        self.store.write(|tx| {
            let (now, trouble) = (tx.now, answer.as_ref().err().cloned());
            self.sample(tx, |account| {
                account.queue_dollars += dollars;
                let answer = answer.unwrap_or_else(|error| Err(error.message.clone()));
                match (ask, &trouble) {
                    (Ask::Probe, _) => {
                        account.last_probe = Some(now);
                        account.probe_failures = if answer.is_ok() { 0 } else { account.probe_failures + 1 };
                    }
                    // A ping that was refused cost nothing, and the trouble has its own back-off.
                    (Ask::Ping, Some(_)) => {}
                    (Ask::Ping, None) => account.last_ping = Some(now),
                }
                match answer {
                    Ok(news) => account.hear(news, now),
                    Err(why) if ask == Ask::Probe => account.unknown_because = Some(why),
                    Err(_) => {}
                }
            })?;
            self.set_trouble(tx, trouble.as_ref(), ask == Ask::Ping)
        })
    }

    /// Records what a run heard, or what it has just cost.
    pub fn note_usage(&self, news: Option<UsageNews>, dollars: f64) -> Result<()> {
        self.store.write(|tx| {
            let now = tx.now;
            self.sample(tx, |account| {
                (account.queue_dollars, account.ran) = (account.queue_dollars + dollars, true);
                news.into_iter().for_each(|news| account.hear(news, now));
            })
        })
    }

    /// Replays the person's own history under the current settings.
    pub fn simulate_history(&self) -> Result<Figures> {
        let settings = self.settings();
        let samples = self.store.read(|tx| tx.samples(&settings.machine.account))?;
        let trace = Trace::from_history(&samples).ok_or_else(|| {
            Error::conflict(
                "no_history",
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
