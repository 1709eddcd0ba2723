//! Registers the MCP server with a client, and keeps the rest of that client's settings.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::Launch;
use crate::{
    base::{Code, Error, Result, typed},
    keywords, say,
    settings::{Home, replace_file},
};

keywords! {
    Client { ClaudeCode = "claude_code", ClaudeDesktop = "claude_desktop", Cursor = "cursor" }
}

impl Client {
    fn settings_file(self, home: &Home) -> PathBuf {
        let config = || std::env::var_os("XDG_CONFIG_HOME").map_or(home.user.join(".config"), PathBuf::from);
        match self {
            Self::ClaudeCode => super::claude_dir(home).unwrap_or(home.user.clone()).join(".claude.json"),
            Self::ClaudeDesktop if cfg!(target_os = "macos") => {
                home.user.join("Library/Application Support/Claude/claude_desktop_config.json")
            }
            Self::ClaudeDesktop => config().join("Claude/claude_desktop_config.json"),
            Self::Cursor => home.user.join(".cursor/mcp.json"),
        }
    }
}

/// Returns the file that it changed.
pub fn install(home: &Home, client: Client) -> Result<PathBuf> {
    let path = client.settings_file(home);
    let name = path.display().to_string();
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::invalid(
            Code::BadClientSettings,
            say!(
                "{name} was left alone, since it is not as expected: {cause}.",
                "{name} の形式が想定と違うため、変更していません: {cause}。"
            ),
        )
        .hint(say!(
            "Correct it, or add the server by hand: the command is offpeak mcp.",
            "ファイルを直すか、手で追加してください。コマンドは offpeak mcp です。"
        ))
    };
    let text = match std::fs::read(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        bytes => typed::decode(&bytes.map_err(Error::at(&path))?, &name)?,
    };
    let mut settings: Value = if text.trim().is_empty() {
        json!({})
    } else {
        serde_json::from_str(&text).map_err(|error| unusable(&error))?
    };
    let servers = settings.as_object_mut().map(|settings| settings.entry("mcpServers").or_insert(json!({})));
    let servers = servers.and_then(Value::as_object_mut).ok_or_else(|| unusable(&"mcpServers is not an object"))?;

    let Launch { program, env } = Launch::of(home)?;
    // Keys that the person gave an earlier registration, such as a provider's, stay.
    let mut variables = servers.get("offpeak").and_then(|old| old["env"].as_object().cloned()).unwrap_or_default();
    variables.extend(env.into_iter().map(|(name, value)| (name, value.into())));
    // Desktop apps start with a bare PATH, on which neither git nor claude may be.
    if client != Client::ClaudeCode {
        variables.extend(super::inherited(&["PATH"]).into_iter().map(|(name, value)| (name, value.into())));
    }
    servers.insert(
        "offpeak".to_owned(),
        json!({ "type": "stdio", "command": program, "args": ["mcp"], "env": variables }),
    );
    replace_file(&path, format!("{settings:#}\n").as_bytes()).map(|()| path)
}
