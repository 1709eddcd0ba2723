//! Putting offpeak into other programs' files: a skill, an MCP client's settings, the system's services.

pub mod mcp;
pub mod service;
pub mod skill;

use std::path::PathBuf;

use crate::{base::Result, settings::Home};

/// How another program starts this offpeak with the same store.
pub struct Launch {
    pub program: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Launch {
    pub fn of(home: &Home) -> Result<Self> {
        let program = std::env::current_exe()?;
        // A package manager's link on PATH outlives an upgrade, and the file behind it does not.
        let linked =
            which::which("offpeak").ok().filter(|link| link.canonicalize().ok() == program.canonicalize().ok());
        let chosen = [("OFFPEAK_HOME", &home.custom), ("TASK_MANAGER_FILE_PATH", &home.seed)];
        let mut env: Vec<_> = chosen
            .iter()
            .filter_map(|(name, path)| Some(((*name).to_owned(), path.as_ref()?.display().to_string())))
            .collect();
        env.extend(inherited(&["XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR"]));
        Ok(Self { program: linked.unwrap_or(program), env })
    }
}

fn inherited(names: &[&str]) -> Vec<(String, String)> {
    names.iter().filter_map(|name| Some(((*name).to_owned(), std::env::var(name).ok()?))).collect()
}

fn claude_dir(home: &Home) -> Option<PathBuf> {
    std::env::var("CLAUDE_CONFIG_DIR")
        .ok()
        .filter(|dir| !dir.is_empty())
        .map(|dir| crate::base::typed::path(&dir, &home.user))
}
