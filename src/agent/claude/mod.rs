//! Claude Code, headless.

mod denials;
mod events;
mod failure;
mod launch;
mod preflight;
pub mod scripted;
mod stream;
mod usage;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use self::{
    events::{Answer, Event, Login, Question},
    launch::{PLAIN, STREAMING},
    stream::Stream,
};
use super::{Agent, Ending, Report, Role, Signal, Watcher};
use crate::{
    base::{Result, first_line, limits, time::Stopwatch},
    process::{Captured, Child, Lines, Output, Pipe, capture, sweep},
    quota::Probe,
    settings::Settings,
};

/// How long an interrupted agent gets to report what it cost.
const FAREWELL: Duration = Duration::from_millis(1500);
/// How long the program may linger after its result.
const LINGER: Duration = Duration::from_secs(10);
/// How long it gets to answer a question that needs no model.
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Claude<'a> {
    pub settings: &'a Settings,
    pub run_id: &'a str,
    pub dir: &'a Path,
}

impl Agent for Claude<'_> {
    fn run(&self, role: Role, model: Option<&str>, message: &str, watch: &mut Watcher) -> Result<Report> {
        self.version()?;
        // A reader is started without the person's Claude settings, so it has to be told which model they choose.
        let default_model = match (role, model) {
            (Role::Reader { .. }, None) => self.ask(&[Question::Settings])?.model(),
            _ => None,
        };
        let mut command = self.command(role, model.or(default_model.as_deref()))?;
        let child = Child::spawn(&mut command).map_err(|error| failure::missing(self.settings, &error))?;
        self.follow(child, Stream::new(message, self.settings, role), watch)
    }

    fn probe(&self) -> Result<Probe> {
        self.version()?;
        Ok(usage::from_probe(&self.ask(&[Question::Settings, Question::Usage])?))
    }

    fn cheapest_model(&self) -> &'static str {
        "haiku"
    }

    fn version(&self) -> Result<String> {
        let answer = self.call(&["--version"], "")?;
        if answer.code != Some(0) {
            return Err(failure::missing(self.settings, &first_line(&answer.err)));
        }
        let version = first_line(&String::from_utf8_lossy(&answer.out)).to_owned();
        preflight::expect_recent(&version)?;
        Ok(version)
    }

    fn login(&self) -> Result<String> {
        let output = self.call(&["--settings", &self.overrides().to_string(), "auth", "status"], "")?;
        let login: Login = serde_json::from_slice(&output.out).unwrap_or_default();
        if !login.logged_in {
            return Err(failure::not_logged_in());
        }
        preflight::expect_login(&login.account, self.settings)?;
        Ok([login.auth_method, login.account.subscription_type].into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl Claude<'_> {
    fn follow(&self, mut child: Child, mut stream: Stream, watch: &mut Watcher) -> Result<Report> {
        let mut lines = Lines::new(limits::STREAM_LINE_BYTES);
        let mut heard = Stopwatch::start();
        let mut deadline = None;
        let status = loop {
            send(&child, &mut stream);
            if stream.is_over() && deadline.is_none() {
                child.close_input();
                deadline = Some(Instant::now() + if stream.was_cut_short() { FAREWELL } else { LINGER });
            }
            match child.next(Duration::from_millis(100))? {
                Output::Bytes(Pipe::Out, bytes) => {
                    heard = Stopwatch::start();
                    lines.feed(bytes, |line, dropped| stream.read(line, dropped));
                }
                Output::Bytes(Pipe::Err, bytes) => stream.complain(bytes),
                Output::Exit(status) => {
                    lines.finish(|line, dropped| stream.read(line, dropped));
                    break Some(status);
                }
                Output::Idle => {}
            }
            // A stop for money must not wait while the watcher writes to the store.
            send(&child, &mut stream);
            let mut stop = false;
            for signal in std::mem::take(&mut stream.signals).into_iter().chain([Signal::Tick(heard.elapsed())]) {
                stop |= watch(signal).is_break();
            }
            if stop {
                stream.interrupt(Ending::Stopped);
            }
            stream.send_message_when_cleared();
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break None;
            }
        };
        sweep(self.run_id, status.is_none().then(|| child.id()));
        for signal in std::mem::take(&mut stream.signals) {
            // There is nothing left to stop.
            let _ = watch(signal);
        }
        Ok(stream.report(status))
    }

    fn call(&self, args: &[&str], input: &str) -> Result<Captured> {
        let answer = capture(self.program()?.args(args), input.as_bytes(), PATIENCE, 1 << 20)
            .map_err(|error| failure::missing(self.settings, &error))?;
        if answer.code.is_none() {
            sweep(self.run_id, None);
        }
        Ok(answer)
    }

    /// Asks the program about itself, with a run's settings and without a request to a model.
    fn ask(&self, questions: &[Question]) -> Result<Answer> {
        let input: String = questions.iter().map(|question| format!("{}\n", question.request())).collect();
        let overrides = self.overrides().to_string();
        let output = self.call(&[&STREAMING[..], &PLAIN, &["--settings", &overrides]].concat(), &input)?;
        let mut answer = Answer::default();
        for line in output.out.split(|byte| *byte == b'\n') {
            if let Ok(Event::ControlResponse { response }) = serde_json::from_slice(line) {
                answer.merge(response.response.unwrap_or_default());
            }
        }
        Ok(answer)
    }
}

fn send(child: &Child, stream: &mut Stream) {
    for line in stream.outgoing.drain(..) {
        child.send(format!("{line}\n").into_bytes());
    }
}

fn control_request(id: &str, request: &Value) -> Value {
    json!({ "type": "control_request", "request_id": id, "request": request })
}
