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

pub fn send(pipe: &Path) {
    if LISTENING.load(Ordering::Relaxed) {
        return;
    }
    // Opening fails if no one listens, and writing if the listener has yet to read earlier signals. Both are fine.
    if let Ok(pipe) = rustix::fs::open(pipe, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
        let _ = rustix::io::write(pipe, b"!");
    }
}

pub fn listen(pipe: &Path, heard: &dyn Fn()) -> io::Result<()> {
    if !pipe.exists() {
        Command::new("mkfifo").arg(pipe).output()?;
    }
    // Holding the writing end too means that reading blocks, rather than ends, between signals.
    let mut pipe = File::options().read(true).write(true).open(pipe)?;
    LISTENING.store(true, Ordering::Relaxed);
    heard();
    while pipe.read(&mut [0; 4096])? > 0 {
        heard();
    }
    Ok(())
}
