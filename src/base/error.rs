//! One error type: a stable code, what went wrong, and the next step.

use std::{fmt, io, ops::Deref, path::Path, sync::Arc};

use super::{Code, Text};
use crate::say;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    NotFound,
    Conflict,
    Forbidden,
    TooLarge,
    /// One piece of work went wrong. A task fails for it, unless another task meets the same failure.
    Failed,
    /// The surroundings are at fault. Whatever shares the cause waits, and no task fails.
    Trouble,
}

/// What an error belongs to. For trouble that is known; for a failure it is the most that it could turn out to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Task,
    Repository,
    Machine,
    Model,
    Account,
    /// The agent's service refused a request, and did not say whether for this task, its model or the account.
    Service,
}

#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
pub struct Details {
    pub kind: Kind,
    pub cause: Cause,
    /// Finding out whether it has passed would spend quota, so only a person makes offpeak try again.
    pub costly: bool,
    pub code: Code,
    pub message: Text,
    pub hint: Option<Text>,
    /// The library's or the system's error that led to this one.
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub fn new(kind: Kind, code: Code, message: Text) -> Self {
        Self(Box::new(Details { kind, cause: Cause::Machine, costly: false, code, message, hint: None, source: None }))
    }

    pub fn invalid(code: Code, message: Text) -> Self {
        Self::new(Kind::Invalid, code, message)
    }

    pub fn not_found(code: Code, message: Text) -> Self {
        Self::new(Kind::NotFound, code, message)
    }

    pub fn conflict(code: Code, message: Text) -> Self {
        Self::new(Kind::Conflict, code, message)
    }

    pub fn forbidden(code: Code, message: Text) -> Self {
        Self::new(Kind::Forbidden, code, message)
    }

    pub fn failed(code: Code, message: Text) -> Self {
        Self::new(Kind::Failed, code, message)
    }

    pub fn trouble(code: Code, message: Text) -> Self {
        Self::new(Kind::Trouble, code, message)
    }

    pub fn disk_full() -> Self {
        Self::trouble(Code::DiskFull, say!("The disk is full.", "ディスクがいっぱいです。"))
            .hint(say!("Free some space; the queue then goes on by itself.", "空き容量を増やすと、自動で再開します。"))
    }

    /// For `map_err`: names the file that an I/O error is about.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| {
            Self::from(io::Error::new(source.kind(), format!("{}: {source}", path.display()))).with_source(source)
        }
    }

    #[must_use]
    pub fn hint(mut self, hint: Text) -> Self {
        self.0.hint = Some(hint);
        self
    }

    #[must_use]
    pub fn caused_by(mut self, cause: Cause) -> Self {
        self.0.cause = cause;
        self
    }

    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    #[must_use]
    pub fn with_cost(mut self) -> Self {
        self.0.costly = true;
        self
    }

    /// The same error, as something that passes and fails no task.
    #[must_use]
    pub fn into_trouble(mut self) -> Self {
        self.0.kind = Kind::Trouble;
        self
    }

    /// The message followed by the next step.
    pub fn text(&self) -> Text {
        self.hint.iter().fold(self.message.clone(), Text::then)
    }
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code && self.message == other.message
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::disk_full(),
            io::ErrorKind::ReadOnlyFilesystem => Self::trouble(Code::ReadOnly, Text::verbatim(&error))
                .hint(say!("Make that folder writable.", "そのフォルダを書き込み可能にしてください。")),
            io::ErrorKind::BrokenPipe => Self::failed(Code::ClosedPipe, Text::verbatim(&error)),
            _ => Self::failed(Code::Io, Text::verbatim(&error)),
        }
        .with_source(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        if error.is_io() {
            return io::Error::from(error).into();
        }
        Self::invalid(
            Code::BadJson,
            say!("The JSON is not as expected: {error}", "JSON の形式が正しくありません: {error}"),
        )
        .with_source(error)
    }
}
