//! The stated limits. Past one of them comes a quick refusal; `docs/limits.md` lists them.

use super::{Code, Error, Kind, Result, Text};
use crate::say;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const PROMPT_BYTES: usize = 256 * KIB;
pub const TITLE_BYTES: usize = 4 * KIB;
pub const COMMAND_BYTES: usize = 16 * KIB;
pub const NAME_BYTES: usize = 200;
pub const PREREQUISITES: usize = 1000;
pub const REQUEST_BYTES: usize = 16 * MIB;
pub const IMPORT_BYTES: usize = 512 * MIB;
/// Tasks in one imported list or `tasks.json`.
pub const IMPORT_ITEMS: usize = 200_000;
/// Tasks in one imported export, which may hold years of them.
pub const EXPORT_TASKS: usize = 1_000_000;
pub const ATTACHMENT_BYTES: usize = MIB;
pub const CONNECTIONS: usize = 1024;
/// One line of the agent's stream. A longer one is skipped, with a note in the log.
pub const STREAM_LINE_BYTES: usize = 8 * MIB;
/// A task's log; past this its oldest part is dropped.
pub const LOG_BYTES: usize = 32 * MIB;
/// The largest diff that a reviewer is given; a larger one goes to a person.
pub const REVIEW_DIFF_BYTES: usize = 400 * KIB;
pub const STORED_DIFF_BYTES: usize = 16 * MIB;
pub const IN_PLACE_FILES: usize = 50_000;
pub const IN_PLACE_BYTES: u64 = 1024 * MIB as u64;

/// Refuses `bytes` past `limit`; `what` names the thing for the message.
pub fn within(bytes: usize, limit: usize, what: impl FnOnce() -> Text) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let (Text { en, ja }, limit) = (what(), size(limit as u64));
    Err(Error::new(
        Kind::TooLarge,
        Code::TooLarge,
        say!("{en} is over the limit of {limit}.", "{ja}が上限の {limit} を超えています。"),
    )
    .hint(say!("Shorten it or split it up.", "短くするか、分割してください。")))
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes} bytes"),
        1024..0x10_0000 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}
