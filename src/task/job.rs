//! What only a queue task has: where and how it runs, and how far it has come.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Place, Progress};
use crate::{base::is_default, keywords};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub place: Place,
    pub destination: Destination,
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Option<String>,
    /// The check came from the folder, so the person may not have had it in mind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check_inherited: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// It belongs to a project whose every task a person approves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ask: bool,
    /// A person asked for it now, whatever the caps and hours.
    #[serde(default, skip_serializing_if = "is_default")]
    pub urgent: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: Option<Round>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Progress,
}

/// Where the change goes. It has no default, so that no task can come to edit the person's folder by omission.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Destination {
    /// The agent works in the folder itself.
    InPlace,
    Branch {
        name: String,
        /// The commit at which it begins if it does not exist yet, for a task added on a detached HEAD.
        #[serde(default, skip_serializing_if = "is_default")]
        start: Option<String>,
    },
}

impl Job {
    pub fn new(place: Place, destination: Destination) -> Self {
        Self {
            place,
            destination,
            check: None,
            check_inherited: false,
            model: None,
            ask: false,
            urgent: false,
            round: None,
            progress: Progress::default(),
        }
    }

    pub fn in_place(&self) -> bool {
        self.destination == Destination::InPlace
    }

    pub fn branch(&self) -> Option<&str> {
        match &self.destination {
            Destination::InPlace => None,
            Destination::Branch { name, .. } => Some(name),
        }
    }

    /// Its own model, else the configured one, else none: the agent's choice.
    pub fn model_or<'a>(&'a self, configured: &'a str) -> Option<&'a str> {
        Some(self.model.as_deref().unwrap_or(configured)).filter(|model| !model.is_empty())
    }

    pub fn round_kind(&self) -> Option<RoundKind> {
        self.round.as_ref().map(|round| round.kind)
    }

    /// A round that a schedule began, as opposed to a fix that a person picked.
    pub fn is_standing_round(&self) -> bool {
        matches!(self.round_kind(), Some(RoundKind::Direct | RoundKind::Survey))
    }
}

keywords! {
    RoundKind { Direct = "direct", Survey = "survey", Fix = "fix" }
}

/// Marks a task as one round of a patrol.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub patrol: String,
    pub kind: RoundKind,
    /// The repository's whole test suite, if one is configured.
    pub suite: Option<String>,
    /// The repository's other apps, which must pass before the round may touch anything.
    pub neighbours: Vec<Suite>,

    /// What the reviewer treats as serious, beyond the usual.
    pub review_focus: String,
    /// What a survey found.
    pub candidates: Vec<Candidate>,
}

impl Round {
    pub fn new(patrol: &str, kind: RoundKind) -> Self {
        Self {
            patrol: patrol.to_owned(),
            kind,
            suite: None,
            neighbours: Vec::new(),
            review_focus: String::new(),
            candidates: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub title: String,
    #[serde(default)]
    pub detail: String,
}

/// A test command, and the folder below the repository's root where it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    pub sub: PathBuf,
    pub command: String,
}

impl Suite {
    pub fn name(&self) -> String {
        if self.sub.as_os_str().is_empty() { "The repository".to_owned() } else { self.sub.display().to_string() }
    }
}
