//! A bug in offpeak becomes an error like any other, so that it is shown and takes no thread with it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Code, Error, Result};
use crate::say;

/// Runs `work`, and returns its panic, if any, as an error.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        bug(said.unwrap_or("a panic"))
    })
}

pub fn bug(said: &str) -> Error {
    Error::failed(
        Code::Internal,
        say!("offpeak met a bug of its own: {said}.", "offpeak の不具合が起きました: {said}。"),
    )
    .hint(say!(
        "Please report it, with the log that offpeak doctor names.",
        "offpeak doctor に表示されるログを添えて報告してください。"
    ))
}
