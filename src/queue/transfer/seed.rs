//! First use: taking over what taskqueue-mcp left behind.

use std::path::PathBuf;

use super::Imported;
use crate::{
    base::Result,
    queue::{NewTask, Queue},
};

impl Queue {
    /// Imports taskqueue-mcp's file the first time that this store meets it.
    pub fn seed(&self) -> Result<Option<Imported>> {
        let done = self.home.private.join("seeded");
        let Some(file) = self
            .home
            .seed
            .clone()
            .or_else(|| self.taskqueue_file())
            .filter(|file| !done.exists() && !self.home.demo && file.exists())
        else {
            return Ok(None);
        };
        let imported = self.import_file(&file, &NewTask::default());
        // A file that merely lay at the usual path is complained about once; one that was asked for, until it is read.
        if imported.is_ok() || self.home.seed.is_none() {
            std::fs::write(done, "")?;
        }
        imported.map(Some)
    }

    fn taskqueue_file(&self) -> Option<PathBuf> {
        let data = match std::env::var_os("XDG_DATA_HOME").filter(|dir| !dir.is_empty()) {
            _ if cfg!(target_os = "macos") => self.home.user.join("Library/Application Support"),
            dir => dir.map_or(self.home.user.join(".local/share"), PathBuf::from),
        };
        ["taskqueue-mcp", "mcp-taskmanager"]
            .iter()
            .map(|folder| data.join(folder).join("tasks.json"))
            .find(|file| file.exists())
    }
}
