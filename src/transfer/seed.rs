//! First use: taking over what taskqueue-mcp left behind.

use std::path::PathBuf;

use super::{Imported, import};
use crate::{base::Result, context::Context, queue::tasks::NewTask};

/// Imports taskqueue-mcp's file the first time that this store meets it.
pub fn seed(context: &Context) -> Result<Option<Imported>> {
    let done = context.home.private.join("seeded");
    let Some(file) = context.home.seed.clone().or_else(|| taskqueue_file(context)) else { return Ok(None) };
    if done.exists() || context.home.demo || !file.exists() {
        return Ok(None);
    }
    let imported = import::import_file(context, &file, &NewTask::default());
    // A file that merely lay at the usual path is complained about once; one that was asked for, until it is read.
    if imported.is_ok() || context.home.seed.is_none() {
        std::fs::write(done, "")?;
    }
    imported.map(Some)
}

fn taskqueue_file(context: &Context) -> Option<PathBuf> {
    let data = match std::env::var_os("XDG_DATA_HOME").filter(|dir| !dir.is_empty()) {
        _ if cfg!(target_os = "macos") => context.home.user.join("Library/Application Support"),
        dir => dir.map_or(context.home.user.join(".local/share"), PathBuf::from),
    };
    ["taskqueue-mcp", "mcp-taskmanager"]
        .iter()
        .map(|folder| data.join(folder).join("tasks.json"))
        .find(|file| file.exists())
}
