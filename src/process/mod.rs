//! Child processes: running them in bounded memory, confining them, and leaving none behind.

pub mod awake;
pub mod confine;
pub mod shell;
mod sweep;

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, ExitStatus, Stdio},
    sync::mpsc,
    time::{Duration, Instant},
};

use rustix::event::{PollFd, PollFlags, Timespec};

pub use self::sweep::{RUN_ID_VARIABLE, Reaper, is_suspended, sweep};
use crate::{
    base::{Code, Error, Result, log},
    say,
};

/// How long a child's end can go unnoticed.
const LONGEST_NAP: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pipe {
    Out,
    Err,
}

pub enum Output<'a> {
    Bytes(Pipe, &'a [u8]),
    Idle,
    Exit(ExitStatus),
}

/// A process in a group of its own, whose output is read as it comes.
pub struct Child {
    process: std::process::Child,
    input: Option<mpsc::Sender<Vec<u8>>>,
    pipes: Vec<(Pipe, File)>,
    buffer: Vec<u8>,
    exited: Option<(ExitStatus, Instant)>,
}

impl Child {
    /// Leaves standard input as `command` has it.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
        let out = process.stdout.take().map(|pipe| (Pipe::Out, OwnedFd::from(pipe).into()));
        let err = process.stderr.take().map(|pipe| (Pipe::Err, OwnedFd::from(pipe).into()));
        // Its own thread, so that a child that does not read cannot block us.
        let input = process.stdin.take().map(|mut pipe| {
            let (sender, chunks) = mpsc::channel::<Vec<u8>>();
            std::thread::spawn(move || chunks.iter().try_for_each(|chunk| pipe.write_all(&chunk)));
            sender
        });
        Ok(Self {
            process,
            input,
            pipes: out.into_iter().chain(err).collect(),
            buffer: vec![0; 64 * 1024],
            exited: None,
        })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn send(&self, bytes: Vec<u8>) {
        if let Some(input) = &self.input {
            // A child that no longer reads shows that by how it ends.
            let _ = input.send(bytes);
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Waits up to `patience` for output or the end. The end does not wait for orphans that hold the pipes.
    pub fn next(&mut self, patience: Duration) -> io::Result<Output<'_>> {
        let deadline = Instant::now() + patience;
        let mut nap = Duration::from_micros(100);
        loop {
            if self.exited.is_none() {
                self.exited = self.process.try_wait()?.map(|status| (status, Instant::now()));
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let wait = match self.exited {
                Some((status, at)) if at.elapsed() > Duration::from_secs(2) => return Ok(Output::Exit(status)),
                Some(_) => Duration::ZERO,
                None if self.pipes.is_empty() => left.min(nap),
                None => left.min(LONGEST_NAP),
            };
            nap = (nap * 2).min(LONGEST_NAP);
            match (self.ready(wait)?, self.exited) {
                (Some(at), _) => match self.pipes[at].1.read(&mut self.buffer)? {
                    0 => {
                        self.pipes.remove(at);
                    }
                    length => {
                        let pipe = self.pipes[at].0;
                        // Taking turns keeps a flood on one pipe from blocking the other.
                        self.pipes.rotate_left(1);
                        return Ok(Output::Bytes(pipe, &self.buffer[..length]));
                    }
                },
                (None, Some((status, _))) => return Ok(Output::Exit(status)),
                (None, None) if left.is_zero() => return Ok(Output::Idle),
                (None, None) => {}
            }
        }
    }

    fn ready(&self, wait: Duration) -> io::Result<Option<usize>> {
        if self.pipes.is_empty() {
            std::thread::sleep(wait);
            return Ok(None);
        }
        let mut polled: Vec<_> = self.pipes.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)).collect();
        match rustix::event::poll(&mut polled, Timespec::try_from(wait).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(polled.iter().position(|pipe| !pipe.revents().is_empty())),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // While the child is not reaped, its group's id cannot have passed to another.
        if self.exited.is_none() {
            let group = rustix::process::Pid::from_child(&self.process);
            // This fails only if the group is gone already.
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            log::failure("waiting for a child", self.process.wait());
        }
    }
}

#[derive(Debug, Default)]
pub struct Captured {
    /// Absent if it ran out of time, printed too much, or died of a signal.
    pub code: Option<i32>,
    pub out: Vec<u8>,
    pub err: String,
}

/// Runs a short command to its end, or until it passes `timeout` or prints more than `max_bytes`.
pub fn capture(command: &mut Command, input: &[u8], timeout: Duration, max_bytes: usize) -> io::Result<Captured> {
    let mut child = Child::spawn(if input.is_empty() { command } else { command.stdin(Stdio::piped()) })?;
    child.send(input.to_vec());
    child.close_input();
    let (started, mut captured) = (Instant::now(), Captured::default());
    while started.elapsed() < timeout && captured.out.len() <= max_bytes {
        match child.next(timeout.saturating_sub(started.elapsed()))? {
            Output::Bytes(Pipe::Out, bytes) => captured.out.extend(bytes),
            Output::Bytes(Pipe::Err, bytes) if captured.err.len() < 8192 => {
                captured.err += &String::from_utf8_lossy(bytes)
            }
            Output::Exit(status) => return Ok(Captured { code: status.code(), ..captured }),
            _ => {}
        }
    }
    if captured.out.len() <= max_bytes {
        // Asked politely, git removes its lock files.
        let group = rustix::process::Pid::from_child(&child.process);
        // This fails only if the group is gone already.
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::TERM);
        child.next(Duration::from_secs(1))?;
    }
    Ok(captured)
}

/// Starts one of offpeak's own hidden subcommands, in a group of its own so that it outlives this process.
pub fn spawn_helper(args: &[&std::ffi::OsStr], input: Stdio, output: Stdio) -> Result<std::process::Child> {
    // On Linux, this link outlives an upgrade that replaces the file.
    let program = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
    let spawned = program.and_then(|program| {
        let mut command = Command::new(program);
        command.arg0("offpeak").args(args).process_group(0).stdin(input).stdout(output).stderr(Stdio::null()).spawn()
    });
    spawned.map_err(|error| {
        let message = say!("offpeak cannot start its own program: {error}.", "offpeak 自身を起動できません: {error}。");
        Error::trouble(Code::CannotSpawn, message)
            .hint(say!("If you upgraded it, restart it.", "更新した場合は再起動してください。"))
    })
}

/// Runs a helper of the desktop or the system, with no input and little patience.
pub fn ask(program: &str, args: &[&str]) -> io::Result<Captured> {
    capture(Command::new(program).args(args).stdin(Stdio::null()), &[], Duration::from_secs(20), 1 << 20)
}

/// Cuts bytes into lines of at most `max` bytes each.
pub struct Lines {
    line: Vec<u8>,
    max: usize,
    dropped: usize,
}

impl Lines {
    pub fn new(max: usize) -> Self {
        Self { line: Vec::new(), max, dropped: 0 }
    }

    /// Calls `each` with every line that `bytes` completes, and how many of its bytes were dropped.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8], usize)) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let body = piece.strip_suffix(b"\n").unwrap_or(piece);
            let kept = body.len().min(self.max - self.line.len());
            self.line.extend(&body[..kept]);
            self.dropped += body.len() - kept;
            if body.len() < piece.len() {
                each(&self.line, std::mem::take(&mut self.dropped));
                self.line.clear();
                self.line.shrink_to(64 * 1024);
            }
        }
    }

    /// Gives the last line, if it had no line end.
    pub fn finish(&mut self, each: impl FnMut(&[u8], usize)) {
        if !self.line.is_empty() {
            self.feed(b"\n", each);
        }
    }
}
