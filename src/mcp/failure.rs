//! How a tool call can fail.

use crate::base::{Code, Error, log};

pub enum Failure {
    UnknownTool(String),
    Argument(String),
    Refused(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        log::trouble("answering a tool call", &error);
        // These messages are the contract's, word for word.
        let is_exact = matches!(error.code, Code::NoApiKey | Code::BadProvider | Code::NoTask);
        Self::Refused(if is_exact { error.message.en.clone() } else { error.text().en })
    }
}
