//! Claude Code's command line. Every flag is passed on every launch, since a resumed session keeps none.

use std::{
    ffi::OsString,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Claude, failure::missing};
use crate::{
    agent::Role,
    base::{Result, typed},
    process::confine::{self, Access},
    settings::Permissions,
    workspace::literal_pattern,
};

/// An allow-list, so that tools which schedule work or message other agents stay out, today's and tomorrow's.
const AUTHOR_TOOLS: &str = "Bash,Read,Edit,Write,Glob,Grep,NotebookEdit,Skill,WebFetch,WebSearch";

/// Each of these makes Claude Code bill something other than the subscription.
const BILLING_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_GATEWAY",
];

pub const STREAMING: [&str; 6] = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
pub const PLAIN: [&str; 3] = ["--safe-mode", "--strict-mcp-config", "--no-session-persistence"];

impl Claude<'_> {
    /// The program with its environment, and no arguments of ours.
    pub(super) fn program(&self) -> Result<Command> {
        let typed = &self.settings.agent.command;
        let expand = |word: &str| typed::path(word, &std::env::home_dir().unwrap_or_default());
        // A path with spaces needs no quotes.
        let words = if expand(typed).is_file() { Some(vec![typed.clone()]) } else { shlex::split(typed) };
        let words =
            words.filter(|words| !words.is_empty()).ok_or_else(|| missing(self.settings, &"it is not a command"))?;
        // Found from here, since the command runs in the workspace.
        let mut command =
            Command::new(which::which(expand(&words[0])).map_err(|_| missing(self.settings, &"not found"))?);
        command.args(&words[1..]).current_dir(self.dir).stdin(Stdio::piped());
        confine::prepare(&mut command, self.run_id);
        if !self.settings.quota.allow_paid {
            for name in BILLING_VARIABLES {
                command.env_remove(name);
            }
            // Fast mode is always paid, and an advisor may be a paid model.
            command.env("CLAUDE_CODE_DISABLE_FAST_MODE", "1").env("CLAUDE_CODE_DISABLE_ADVISOR_TOOL", "1");
        }
        // The watchdog would sleep through a limit, and a background command would keep the turn open.
        command
            .env_remove("CLAUDE_CODE_RETRY_WATCHDOG")
            .env_remove("CLAUDECODE")
            .env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        Ok(command)
    }

    pub(super) fn command(&self, role: Role, model: Option<&str>) -> Result<Command> {
        let mut command = self.program()?;
        let mut overrides = self.overrides();
        command.args(STREAMING).args(model.map(|model| format!("--model={model}")));
        match role {
            Role::Author { session, rules, access, mcp, variables, shell_file } => {
                write_shell_file(shell_file, variables)?;
                command.env("CLAUDE_ENV_FILE", shell_file).args(session.map(|session| format!("--resume={session}")));
                command.args([
                    "--tools",
                    AUTHOR_TOOLS,
                    "--permission-prompt-tool",
                    "stdio",
                    "--append-system-prompt",
                    rules,
                ]);
                command.args((!mcp).then_some("--strict-mcp-config"));
                overrides["permissions"] = permissions(access);
                // Commands may run for the ten minutes that Claude Code allows at most.
                command.env(
                    "BASH_DEFAULT_TIMEOUT_MS",
                    std::env::var("BASH_DEFAULT_TIMEOUT_MS").unwrap_or("600000".to_owned()),
                );
                match self.settings.agent.permissions {
                    Permissions::Sandbox => {
                        command.args(["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Skill,WebSearch"]);
                        overrides["sandbox"] = sandbox(access);
                        // Hooks run outside the sandbox, and often run scripts that the agent can edit.
                        overrides["disableAllHooks"] = true.into();
                    }
                    Permissions::Auto => _ = command.args(["--permission-mode", "auto"]),
                    Permissions::Full => _ = command.args(["--permission-mode", "bypassPermissions"]),
                }
            }
            Role::Reader { schema } => {
                command.args(PLAIN).args(["--tools", "Read,Grep,Glob", "--restricted", "--permission-mode", "dontAsk"]);
                command.args(["--json-schema", &schema.to_string()]);
            }
            Role::Thinker { schema } => {
                command.args(PLAIN).args(["--tools", ""]).args(schema.map(|schema| format!("--json-schema={schema}")));
            }
        }
        command.args(["--settings", &overrides.to_string()]);
        Ok(command)
    }

    /// Settings that outrank the user's and the project's, either of which can hold an API key.
    pub(super) fn overrides(&self) -> Value {
        if self.settings.quota.allow_paid {
            return json!({});
        }
        json!({ "env": BILLING_VARIABLES.iter().map(|name| (*name, "")).collect::<Value>(), "apiKeyHelper": "" })
    }
}

/// Writes variables for the agent's shell alone. Claude Code itself must not get them: it runs outside the sandbox,
/// and they put programs that the agent can edit on its PATH.
fn write_shell_file(path: &Path, variables: &[(OsString, OsString)]) -> Result<()> {
    let export = |(name, value): &(OsString, OsString)| {
        Some(format!("export {}={}\n", name.to_str()?, shlex::try_quote(value.to_str()?).ok()?))
    };
    // The sandbox brings a temporary folder of its own.
    Ok(std::fs::write(
        path,
        variables.iter().filter(|(name, _)| name != "TMPDIR").filter_map(export).collect::<String>(),
    )?)
}

/// Rules for the file tools, which the sandbox does not cover.
fn permissions(access: &Access) -> Value {
    let rules = |tool: &str, path: &Path| {
        let path = literal_pattern(&path.to_string_lossy());
        [format!("{tool}(/{path})"), format!("{tool}(/{path}/**)")]
    };
    let mut deny = ["Bash(git push *)", "Bash(git -* push)", "Bash(git -* push *)"].map(str::to_owned).to_vec();
    deny.extend(
        access
            .hidden
            .iter()
            .filter(|path| path.exists())
            .flat_map(|path| [rules("Read", path), rules("Edit", path)])
            .flatten(),
    );
    deny.extend(access.read_only.iter().flat_map(|path| rules("Edit", path)));
    let hosts = access.hosts.iter().map(|host| format!("WebFetch(domain:{host})"));
    let allow: Vec<_> = access.granted.iter().flat_map(|path| rules("Edit", path)).chain(hosts).collect();
    // Asking is refused too. As a deny rule, the sandbox would cover each process's file, and fail once one had ended.
    json!({ "deny": deny, "ask": ["Read(//proc/**)"], "allow": allow })
}

fn sandbox(access: &Access) -> Value {
    let secrets = confine::LOGIN_VARIABLES.iter().chain(confine::PUSH_VARIABLES);
    let hidden: Vec<_> = access.hidden.iter().filter(|path| path.exists()).collect();
    json!({
        "enabled": true,
        "allowUnsandboxedCommands": false,
        "failIfUnavailable": true,
        "filesystem": { "allowWrite": access.all_writable(), "denyWrite": access.read_only, "denyRead": hidden },
        "network": { "allowedDomains": access.hosts, "allowLocalBinding": true },
        "credentials": { "envVars": secrets.map(|name| json!({ "name": name, "mode": "deny" })).collect::<Vec<_>>() },
    })
}
