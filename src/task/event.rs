//! What a change of a task leaves behind.

use crate::base::Text;

/// One line of a task's timeline. The same log feeds live updates and notifications.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub kind: &'static str,
    pub note: Text,
    /// The person should hear of this without looking.
    pub notable: bool,
}

impl Event {
    pub fn new(kind: &'static str, note: Text) -> Self {
        Self { kind, note, notable: false }
    }

    pub fn notable(kind: &'static str, note: Text) -> Self {
        Self { kind, note, notable: true }
    }
}
