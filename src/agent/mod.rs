//! Claude Code, headless. Only this module knows its flags and events.

mod launch;
pub mod scripted;
mod stream;
mod usage;

use std::{
    ops::ControlFlow,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::Value;

use self::stream::Stream;
pub use self::{launch::write_shell_file, usage::UsageNews};
use crate::{
    base::{Error, Result, Text, limits},
    process::{Child, Lines, Output, Pipe, confine::Access, sweep},
    say,
    settings::Settings,
    task::evidence::Denial,
};

/// How long an interrupted agent gets to report what it cost.
const FAREWELL: Duration = Duration::from_millis(1500);
/// How long the program may linger after its result.
const LINGER: Duration = Duration::from_secs(10);

pub struct Claude<'a> {
    pub settings: &'a Settings,
    pub marker: &'a str,
    pub dir: &'a Path,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// Edits files and runs commands, in a conversation that can be continued.
    Author { session: Option<&'a str>, rules: &'a str, access: &'a Access, mcp: bool, shell_file: &'a Path },
    /// Can only read the folder, and answers in a fixed shape.
    Reader { schema: &'a Value },
    /// Has no tools at all.
    Thinker { schema: Option<&'a Value> },
}

/// What a run tells its watcher as it goes.
pub enum Signal {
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
    /// The subscription's limit was reached.
    Limit,
    ConversationLost,
    Crashed(Text),
    /// It cannot go on; the error's kind says whether the task or the surroundings are at fault.
    Refused(Error),
}

#[derive(Debug)]
pub struct Report {
    pub ending: Ending,
    /// The conversation's running total.
    pub dollars: f64,
    pub denials: Vec<Denial>,
}

impl Claude<'_> {
    /// Sends one message and follows the agent to the end of its turn. Nothing of the run is left afterwards.
    pub fn run(
        &self,
        role: Role,
        model: Option<&str>,
        message: &str,
        watch: &mut dyn FnMut(Signal) -> ControlFlow<()>,
    ) -> Result<Report> {
        let mut child = Child::spawn(&mut self.command(role, model)?).map_err(|error| self.missing(&error))?;
        let mut stream = Stream::new(message, self.settings, matches!(role, Role::Author { mcp: true, .. }));
        let mut lines = Lines::new(limits::STREAM_LINE_BYTES);
        let mut heard = Instant::now();
        let mut deadline = None;
        let status = loop {
            stream.outgoing.drain(..).for_each(|line| child.send(format!("{line}\n").into_bytes()));
            if stream.is_over() && deadline.is_none() {
                child.close_input();
                deadline = Some(Instant::now() + if stream.was_cut_short() { FAREWELL } else { LINGER });
            }
            match child.next(Duration::from_millis(100))? {
                Output::Bytes(Pipe::Out, bytes) => {
                    heard = Instant::now();
                    lines.feed(bytes, |line, dropped| stream.read(line, dropped));
                }
                Output::Bytes(Pipe::Err, bytes) => stream.complain(bytes),
                Output::Exit(status) => {
                    lines.finish(|line, dropped| stream.read(line, dropped));
                    break Some(status);
                }
                Output::Idle => {}
            }
            let signals = std::mem::take(&mut stream.signals).into_iter().chain([Signal::Tick(heard.elapsed())]);
            // The watcher hears every signal, also those after one at which it asks to stop.
            if signals.map(&mut *watch).filter(ControlFlow::is_break).count() > 0 {
                stream.interrupt(Ending::Stopped);
            }
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break None;
            }
        };
        sweep(self.marker, status.is_none().then(|| child.id()));
        for signal in std::mem::take(&mut stream.signals) {
            let _ = watch(signal);
        }
        Ok(stream.report(status))
    }

    /// Runs a short errand with no log, for at most `patience`.
    pub fn run_briefly(
        &self,
        role: Role,
        model: Option<&str>,
        message: &str,
        patience: Duration,
        heard: &mut dyn FnMut(UsageNews),
    ) -> Result<Report> {
        let started = Instant::now();
        self.run(role, model, message, &mut |signal| {
            if let Signal::Usage(news) = signal {
                heard(news);
            }
            if started.elapsed() > patience { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }

    fn missing(&self, cause: &dyn std::fmt::Display) -> Error {
        let command = &self.settings.agent.command;
        Error::trouble(
            "no_agent",
            say!(
                "Claude Code ({command}) cannot be started: {cause}.",
                "Claude Code（{command}）を起動できません: {cause}。"
            ),
        )
        .hint(say!(
            "Install it (npm install -g @anthropic-ai/claude-code), or set agent.command to its path.",
            "インストールする（npm install -g @anthropic-ai/claude-code）か、agent.command にパスを設定してください。"
        ))
    }
}

pub fn not_logged_in() -> Error {
    Error::trouble("no_login", say!("Claude Code is not logged in.", "Claude Code にログインしていません。"))
        .hint(say!("Run: claude auth login", "claude auth login を実行してください。"))
}
