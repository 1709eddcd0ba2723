//! Wakes the daemon when another process has written to a SQLite store: a named pipe beside the file.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use rustix::fs::{Mode, OFlags};

/// The listening process hears of its own writes directly.
static LISTENING: AtomicBool = AtomicBool::new(false);

pub fn beside(store: &Path) -> PathBuf {
    store.with_extension("signal")
}

/// Does nothing when no one listens, or when the listener has yet to hear an earlier ring.
pub fn ring(signal: &Path) {
    if !LISTENING.load(Ordering::Relaxed)
        && let Ok(pipe) = rustix::fs::open(signal, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
    {
        let _ = rustix::io::write(pipe, b"!");
    }
}

pub fn listen(signal: &Path, heard: &dyn Fn()) -> io::Result<()> {
    if !signal.exists() {
        Command::new("mkfifo").arg(signal).output()?;
    }
    // Holding the writing end too means that reading blocks, rather than ends, between rings.
    let mut pipe = File::options().read(true).write(true).open(signal)?;
    LISTENING.store(true, Ordering::Relaxed);
    heard();
    while pipe.read(&mut [0; 4096])? > 0 {
        heard();
    }
    Ok(())
}
