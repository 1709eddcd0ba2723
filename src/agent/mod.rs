//! Coding agents, behind one interface. Only an adapter knows its program's flags and events.

pub mod claude;

use std::{
    ffi::OsString,
    ops::ControlFlow,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{
    base::{Error, Result},
    process::confine::Access,
    quota::{Probe, UsageNews},
    settings::Settings,
    task::evidence::Denial,
};

/// The agent that runs tasks, which so far is always Claude Code. It works in `dir`, and all of its processes carry `run_id`.
pub fn open<'a>(settings: &'a Settings, run_id: &'a str, dir: &'a Path) -> Box<dyn Agent + 'a> {
    Box::new(claude::Claude { settings, run_id, dir })
}

pub trait Agent {
    /// Sends one message and follows the agent to the end of its turn. Nothing of the run is left afterwards.
    /// The adapter must hold the agent to its role, and an author to its `access`: nothing else confines it.
    fn run(&self, role: Role, model: Option<&str>, message: &str, watch: &mut Watcher) -> Result<Report>;

    /// Asks about the account, without a request to a model.
    fn probe(&self) -> Result<Probe>;

    /// The model for a run whose only purpose is to read the usage.
    fn cheapest_model(&self) -> &'static str;

    /// Refuses a program that is missing or too old.
    fn version(&self) -> Result<String>;

    /// The login that a run would use. Refuses one that a run would refuse.
    fn login(&self) -> Result<String>;

    /// Runs one turn with no tools and no log, for at most `patience`, and only on a model that `may_use`.
    /// Also returns the last that it heard of usage.
    fn think(
        &self,
        model: Option<&str>,
        message: &str,
        schema: Option<&Value>,
        patience: Duration,
        may_use: &dyn Fn(&str) -> Result<()>,
    ) -> Result<(Report, Option<UsageNews>)> {
        let started = Instant::now();
        let mut usage = None;
        let mut allowed = Ok(());
        let report = self.run(Role::Thinker { schema }, model, message, &mut |signal| {
            match signal {
                Signal::Usage(news) => usage = Some(news),
                Signal::Model(model) => allowed = may_use(&model),
                _ => {}
            }
            if allowed.is_err() || started.elapsed() > patience {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        allowed.map(|()| (report, usage))
    }
}

/// Hears what a run does, and can stop it.
pub type Watcher<'a> = dyn FnMut(Signal) -> ControlFlow<()> + 'a;

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// Edits files and runs commands, in a conversation that can be continued.
    Author {
        session: Option<&'a str>,
        rules: &'a str,
        access: &'a Access,
        mcp: bool,
        /// For its commands, and not for the agent's own program.
        variables: &'a [(OsString, OsString)],
        /// A file that no run can write, in which the adapter may pass `variables` to the agent's shell.
        shell_file: &'a Path,
    },
    /// Can only read the folder, and answers in a fixed shape.
    Reader { schema: &'a Value },
    /// Has no tools at all.
    Thinker { schema: Option<&'a Value> },
}

/// What a run tells its watcher as it goes.
pub enum Signal {
    /// The model that will run. A watcher that stops here has caused no request.
    Model(String),
    /// The model has begun on the message, in this conversation.
    Began(String),
    Log(String),
    Usage(UsageNews),
    /// Several times a second, with how long the program has printed nothing.
    Tick(Duration),
}

#[derive(Debug)]
pub enum Ending {
    Completed {
        reply: String,
        structured: Option<Value>,
    },
    /// The watcher asked to stop.
    Stopped,
    /// A usage window is spent, or going on would cost money.
    Limit,
    /// The conversation is gone, too long or damaged. A new one can go on.
    ConversationLost(Error),
    /// It broke off for no reason that we know, and may do better if tried again.
    Crashed(Error),
    /// It cannot go on. The error says who is at fault.
    Refused(Error),
}

#[derive(Debug)]
pub struct Report {
    pub ending: Ending,
    /// The conversation's running total.
    pub dollars: f64,
    pub denials: Vec<Denial>,
}
