//! A run's link to the store while a process is at work: it writes the log, and learns when to stop.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use crate::{
    base::{log, printable},
    context::Context,
    queue::runs::{self, Pause},
    say,
    schedule::Stage,
    task::TaskId,
};

const CHUNK_BYTES: usize = 32 * 1024;
/// The most that waits in memory.
const FLUSH_BYTES: usize = 16 * CHUNK_BYTES;
const FLUSH_EVERY: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct Journal<'a> {
    pub context: &'a Context,
    pub id: TaskId,
    pub run_id: &'a str,
    stop: &'a AtomicBool,
    unwritten: String,
    flushed: Instant,
    looked: Instant,
    /// Why the run has to stop, once it has to.
    pub pause: Option<Pause>,
}

impl<'a> Journal<'a> {
    pub fn new(context: &'a Context, id: TaskId, run_id: &'a str, stop: &'a AtomicBool) -> Self {
        Self {
            context,
            id,
            run_id,
            stop,
            unwritten: String::new(),
            flushed: Instant::now(),
            looked: Instant::now(),
            pause: None,
        }
    }

    pub fn line(&mut self, line: &str) {
        self.unwritten += &printable(line);
        self.unwritten.push('\n');
        if self.unwritten.len() > FLUSH_BYTES {
            self.flush();
        }
    }

    pub fn heading(&mut self, text: &str) {
        self.line(&format!("── {} {text}", jiff::ZonedDateTime::now().strftime("%H:%M:%S")));
    }

    /// A log that cannot be written is not worth stopping the work for; the next outcome will meet the cause.
    pub fn flush(&mut self) {
        let (mut rest, mut chunks) = (self.unwritten.as_str(), Vec::new());
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
            chunks.push(chunk);
            rest = after;
        }
        let written = chunks.is_empty()
            || log::failure("writing a log", runs::append_log(self.context, self.id, self.run_id, &chunks)).is_some();
        if written || self.unwritten.len() > FLUSH_BYTES {
            self.unwritten.clear();
        }
        self.flushed = Instant::now();
    }

    /// Asks whether the run may go on.
    pub fn look(&mut self, stage: Stage) {
        self.looked = Instant::now();
        if self.pause.is_some() {
            return;
        }
        self.pause = if self.stop.load(Ordering::Relaxed) {
            Some(Pause::Because(say!("offpeak was stopped.", "offpeak が停止されました。")))
        } else {
            log::failure("asking the gate", runs::pause(self.context, self.id, self.run_id, stage)).flatten()
        };
    }

    /// To be called often while a process runs.
    pub fn tick(&mut self) -> ControlFlow<()> {
        if self.flushed.elapsed() > FLUSH_EVERY {
            self.flush();
        }
        if self.looked.elapsed() > LOOK_EVERY {
            self.look(Stage::Running);
        }
        if self.pause.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
