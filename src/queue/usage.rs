//! Recording what the agent says about an account's usage.

use super::troubles;
use crate::{
    base::{Code, Error, Result},
    context::{
        Context, Scheduler,
        records::{self, Machine},
    },
    quota::{
        Account, Probe, Sample, Seat, UsageNews,
        simulate::{Figures, Trace, replay},
    },
    say,
    schedule::{Wait, trouble::Subject},
    store::Tx,
    task::{Job, Step, Task},
};

/// Changes the account, and learns from its reading if that is of this moment.
pub fn sample(context: &Context, tx: &mut Tx, change: impl FnOnce(&mut Account)) -> Result<()> {
    let name = context.settings().machine.account.clone();
    let mut account: Account = tx.get_or_default(&name)?;
    change(&mut account);
    if let Some(reading) = account.reading.clone().filter(|reading| reading.at == tx.now) {
        let sample = Sample {
            reading,
            queue_dollars: account.queue_dollars,
            runs_finished: account.runs_finished,
            running: account.ran,
        };
        account.habits.observe(&sample);
        tx.add_sample(&name, &sample)?;
        account.ran = false;
    }
    account.ran |= is_spending(tx, &name)?;
    tx.put(&name, &account)
}

/// Whether a run on any machine is using this account's quota.
fn is_spending(tx: &mut Tx, account: &str) -> Result<bool> {
    for progress in tx.busy()?.iter().filter_map(Task::progress) {
        if progress.lease.is_some() && progress.step.uses_agent() {
            let machine = tx.get::<Machine>(progress.machine.as_deref().unwrap_or_default())?;
            if machine.is_none_or(|machine| machine.account == account) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Refuses a model whose use would cost money.
pub fn expect_free(context: &Context, model: &str) -> Result<()> {
    let scheduler = context.store.read(|tx| Scheduler::load(context, tx))?;
    match scheduler.snapshot.bill(Some(model)) {
        Some(bill) => Err(Error::trouble(Code::WouldPay, scheduler.explain(&Wait::Billed(bill)).text)),
        None => Ok(()),
    }
}

pub fn note_probe(context: &Context, probe: Result<Probe>) -> Result<()> {
    context.store.write(|tx| {
        let now = tx.now;
        let probe = match probe {
            Ok(probe) => {
                // An answer shows that the program is there, and no more.
                let is_mended = |code| matches!(code, Code::NoAgent | Code::AgentTooOld);
                troubles::update_troubles(context, tx, |troubles| {
                    troubles.holds.retain(|hold| !is_mended(hold.reason.code))
                })?;
                probe
            }
            Err(error) => {
                troubles::hold_for(context, tx, &error)?;
                Probe { usage: Err(error.message.clone()), seat: Seat::Unknown, default_model: None }
            }
        };
        if let Some(model) = probe.default_model.clone() {
            records::update_machine(context, tx, |machine| machine.models.learn_default(model))?;
        }
        sample(context, tx, |account| account.hear_probe(probe, now))
    })
}

/// Records what a one-turn run heard, and what it cost.
pub fn note_ping(context: &Context, ping: Result<(Option<UsageNews>, f64)>) -> Result<()> {
    let allow_paid = context.settings().quota.allow_paid;
    context.store.write(|tx| {
        let now = tx.now;
        // One that was refused cost nothing, and the hold has its own back-off.
        let (news, dollars) = match &ping {
            Ok(heard) => heard.clone(),
            Err(error) => return troubles::hold_for(context, tx, error),
        };
        troubles::update_troubles(context, tx, |troubles| troubles.clear(&Subject::default(), Step::Work, now))?;
        sample(context, tx, |account| {
            account.queue_dollars += dollars;
            account.last_ping = Some(now);
            if let Some(news) = news {
                account.hear(news, allow_paid, now);
            }
        })
    })
}

/// Records the model that a task's agent is about to run on.
pub fn note_model(context: &Context, job: &Job, actual: &str) -> Result<()> {
    let settings = context.settings();
    let named = job.model_or(&settings.agent.model);
    let repository = job.place.key();
    context
        .store
        .write(|tx| records::update_machine(context, tx, |machine| machine.models.learn(named, &repository, actual)))
}

/// Records what a run heard, or what it has just cost.
pub fn note_usage(context: &Context, news: Option<UsageNews>, dollars: f64) -> Result<()> {
    let allow_paid = context.settings().quota.allow_paid;
    context.store.write(|tx| {
        let now = tx.now;
        sample(context, tx, |account| {
            account.queue_dollars += dollars;
            account.ran = true;
            if let Some(news) = news {
                account.hear(news, allow_paid, now);
            }
        })
    })
}

/// Replays the person's own history under the current settings.
pub fn simulate_history(context: &Context) -> Result<Figures> {
    let settings = context.settings();
    let samples = context.store.read(|tx| tx.samples(&settings.machine.account))?;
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
