//! The runner: takes one task at a time through its steps. The daemon has one, and so does a manual `offpeak run`.
//!
//! Whoever runs a task holds this machine's runner lock. So a task that is marked as running here while that lock
//! is free has been abandoned, and the next to take the lock recovers it.

mod agents;
mod commands;
mod journal;
pub mod maintenance;
mod run;
pub mod supervise;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use self::run::Run;
use crate::{
    agent::{self, Ending},
    base::{Code, HOUR, Result, Time, lock, log, time},
    context::{Context, RUNNER_LOCK},
    process::{awake::Awake, sweep},
    queue::{
        machines, patrols, runs, troubles,
        turns::{self, Turn},
        usage,
    },
    schedule::Ask,
    settings::random_token,
    task::TaskId,
};

/// Laptops sleep and clocks jump, so the runner never trusts a long timer.
const TICK: Duration = Duration::from_secs(5);
const PING_PATIENCE: Duration = Duration::from_secs(90);
const AWAKE_AHEAD: i64 = 6 * HOUR;
const TIDY_EVERY: Duration = Duration::from_secs(6 * 3600);

pub struct Runner {
    context: Arc<Context>,
    /// Set to make a run pause and the loops end.
    stop: Arc<AtomicBool>,
    /// The id of the run under way.
    current: Arc<Mutex<Option<String>>>,
    /// Set once that run's processes have been ended for want of the database.
    cut_off: Arc<AtomicBool>,
    awake: Awake,
    tidied: Option<Instant>,
}

impl Runner {
    pub fn new(context: Arc<Context>, stop: Arc<AtomicBool>) -> Result<Self> {
        let runner = Self {
            context,
            stop,
            current: Arc::default(),
            cut_off: Arc::default(),
            awake: Awake::default(),
            tidied: None,
        };
        if runner.context.is_shared() {
            machines::heartbeat(&runner.context)?;
            runner.keep_lease();
        }
        Ok(runner)
    }

    /// Works until told to stop.
    pub fn serve(&mut self) {
        let (mut seen, mut complaint) = (0, None);
        while !self.stop.load(Ordering::Relaxed) {
            match self.turn(None) {
                Ok(true) => continue,
                Ok(false) => complaint = None,
                Err(error) => {
                    if complaint.as_ref() != Some(&error) {
                        tracing::error!(code = %error.code, "running the queue: {error}");
                    }
                    log::failure("noting trouble", troubles::note_trouble(&self.context, &error));
                    complaint = Some(error);
                    std::thread::sleep(Duration::from_secs(1));
                }
            }
            std::thread::sleep(Duration::from_millis(50));
            // A busy pull API makes news thousands of times a second, and each turn holds up its writes.
            if *self.context.news().borrow() - seen > 10 {
                std::thread::sleep(Duration::from_millis(400));
            }
            seen = self.context.wait_for_news(seen, TICK);
        }
    }

    /// Does the next thing, if there is one and no other process is at it. With `only`, just what was asked for now.
    pub fn turn(&mut self, only: Option<TaskId>) -> Result<bool> {
        let (turn, tidy) = (
            turns::turn(&self.context, only)?,
            only.is_none() && self.tidied.is_none_or(|at| at.elapsed() > TIDY_EVERY),
        );
        if let Turn::Rest(until) = turn {
            self.stay_awake(until);
            if !tidy && runs::abandoned(&self.context)?.is_empty() {
                return Ok(false);
            }
        }
        let Some(_lock) = self.context.home.try_lock(RUNNER_LOCK)? else { return Ok(false) };
        let recovered = recover_abandoned(&self.context)?;
        match turn {
            _ if recovered => {}
            Turn::Start(id) => return self.start(id),
            Turn::Ask(ask) => self.ask(ask)?,
            Turn::Patrol(name) => {
                return patrols::begin_round(&self.context, &name, false).map(|round| round.is_some());
            }
            Turn::Rest(_) => {
                self.tidied = Some(Instant::now());
                log::failure("tidying up", crate::queue::maintenance::tidy(&self.context));
            }
        }
        Ok(true)
    }

    fn start(&mut self, id: TaskId) -> Result<bool> {
        let run_id = random_token();
        if runs::start(&self.context, id, &run_id)?.is_none() {
            return Ok(false);
        }
        tracing::info!(task = %id, "a run begins");
        self.stay_awake(Some(0));
        self.cut_off.store(false, Ordering::SeqCst);
        *lock(&self.current) = Some(run_id.clone());
        let result = Run::new(&self.context, id, &run_id, &self.stop).execute(&self.cut_off);
        *lock(&self.current) = None;
        match result {
            Err(error) if error.code != Code::Superseded => Err(error),
            _ => Ok(true),
        }
    }

    fn ask(&self, ask: Ask) -> Result<()> {
        let (settings, run_id) = (self.context.settings(), random_token());
        let agent = agent::open(&settings, &run_id, &self.context.home.work);
        if ask == Ask::Probe {
            return usage::note_probe(&self.context, agent.probe());
        }
        let may_use = |model: &str| usage::expect_free(&self.context, model);
        let ping = agent.think(Some(agent.cheapest_model()), "Reply with the word ok.", None, PING_PATIENCE, &may_use);
        usage::note_ping(
            &self.context,
            ping.and_then(|(report, usage)| match report.ending {
                Ending::Refused(error) => Err(error),
                _ => Ok((usage, report.dollars)),
            }),
        )
    }

    fn stay_awake(&mut self, due: Option<Time>) {
        let soon = due.is_some_and(|due| due - time::now() < AWAKE_AHEAD);
        self.awake.set(soon && self.context.settings().keep_awake);
    }

    /// Keeps this machine present in a shared queue. If the database stops answering, the run's processes are
    /// ended when half the lease is gone, well before another machine may take this one for away.
    fn keep_lease(&self) {
        // Wall time, since a machine that slept has lost its lease however little ran meanwhile.
        let confirmed = Arc::new(Mutex::new(SystemTime::now()));
        let lease = |context: &Context| Duration::from_secs(context.settings().machine.lease_seconds.unsigned_abs());
        let beat = confirmed.clone();
        supervise::spawn(&self.context, move |context| {
            loop {
                let sent = SystemTime::now();
                if log::failure("heartbeat", machines::heartbeat(context)).is_some() {
                    *lock(&beat) = sent;
                }
                std::thread::sleep((lease(context) / 10).min(Duration::from_secs(3)));
            }
        });
        let (current, cut_off) = (self.current.clone(), self.cut_off.clone());
        supervise::spawn(&self.context, move |context| {
            loop {
                std::thread::sleep(Duration::from_millis(500));
                let lapsing = lock(&confirmed).elapsed().is_ok_and(|silence| silence > lease(context) / 2);
                let run_id = lock(&current).clone();
                if lapsing && let Some(run_id) = run_id {
                    cut_off.store(true, Ordering::SeqCst);
                    sweep(&run_id, None);
                }
            }
        });
    }
}

/// Recovers what a dead process left, unless a live one is running a task.
pub fn recover(context: &Context) -> Result<()> {
    if let Some(_lock) = context.home.try_lock(RUNNER_LOCK)? {
        recover_abandoned(context)?;
    }
    Ok(())
}

/// Ends the survivors of abandoned runs, saves their work and requeues them. Returns whether there were any.
fn recover_abandoned(context: &Context) -> Result<bool> {
    let abandoned = runs::abandoned(context)?;
    for task in &abandoned {
        if let Some(lease) = task.progress().and_then(|progress| progress.lease.as_ref()) {
            sweep(&lease.run_id, None);
        }
        let run_id = random_token();
        runs::adopt(context, task.id, &run_id)?;
        Run::new(context, task.id, &run_id, &AtomicBool::new(false)).recover()?;
    }
    Ok(!abandoned.is_empty())
}
