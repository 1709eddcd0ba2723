//! Where a task works.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::is_default;

/// The folder that a task is about.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The repository's root, or the folder itself outside a repository, on the machine that added the task.
    pub root: PathBuf,
    /// The folder below the root, in a monorepo.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sub: PathBuf,
    /// The name by which other machines find their own copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
}

impl Place {
    pub fn dir(&self) -> PathBuf {
        self.root.join(&self.sub).components().collect()
    }

    /// The same for every task of one repository, on every machine.
    pub fn key(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.root.to_string_lossy().into_owned())
    }
}
