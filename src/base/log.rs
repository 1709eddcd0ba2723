//! offpeak's own log: what it started and stopped, and each error that no person was there to see.
//!
//! Nothing that a task, an agent or a command said goes in, and no setting's value.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Code, Error, Kind, Result};

/// Past this the file becomes the `.1` beside it, so the two take twice this at most.
const MAX_BYTES: u64 = 1 << 20;

/// Sends this process's log, and its panics, to `file`. The file is opened only when there is something to write.
pub fn start(file: PathBuf) {
    let writer = move || -> Box<dyn Write> {
        match open(&file) {
            Ok(file) => Box::new(file),
            Err(_) => Box::new(io::stderr()),
        }
    };
    let subscriber = tracing_subscriber::fmt().with_writer(writer).with_target(false).log_internal_errors(false);
    if subscriber.with_max_level(tracing::Level::INFO).try_init().is_ok() {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            tracing::error!("{panic}");
            usual(panic);
        }));
    }
}

/// Opened for each line, so that all of offpeak's processes can share it.
fn open(path: &Path) -> io::Result<File> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        fs::rename(path, path.with_added_extension("1"))?;
    }
    File::options().create(true).append(true).open(path)
}

/// Records an error that goes back to a caller, if the surroundings or a bug are at fault.
pub fn trouble(work: &str, error: &Error) {
    if error.kind == Kind::Trouble || error.code == Code::Internal {
        record(work, error);
    }
}

fn record(work: &str, error: &Error) {
    tracing::warn!(code = %error.code, source = ?std::error::Error::source(error), "{work}: {error}");
}

/// Records the error of work whose failure stops nothing.
pub fn failure<T>(work: &str, result: Result<T, impl Into<Error>>) -> Option<T> {
    result.map_err(Into::into).inspect_err(|error| record(work, error)).ok()
}
