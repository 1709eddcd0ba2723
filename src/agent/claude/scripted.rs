//! A stand-in for Claude Code that follows a script, for `offpeak demo` and for tests that need no real agent.

use std::{
    io::{self, BufRead, Write},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::{DAY, Error, HOUR, Result, time};

/// The hidden subcommand: `offpeak scripted-agent SCRIPT [Claude Code's flags]`.
pub const COMMAND: &str = "scripted-agent";

#[derive(Deserialize, Default)]
#[serde(default)]
struct Script {
    /// Five-hour and weekly percent; absent, usage is unknown.
    usage: Option<(f64, f64)>,
    /// For the author. The first turn whose `when` occurs in the message is played.
    turns: Vec<Turn>,
    /// Likewise for reviews, surveys and plans. With no match, a review is clean.
    answers: Vec<Turn>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Turn {
    when: String,
    /// Shell commands, run in order. `$MESSAGE` holds the start of the message.
    run: Vec<String>,
    /// A command whose output goes into the event stream as it is.
    emit: Option<String>,
    say: String,
    data: Option<Value>,
    /// Seconds between steps, so that a person can watch.
    pace: f64,
    /// Ends without a result.
    crash: bool,
}

pub fn play(script: &Path, args: &[String]) -> Result<()> {
    let script: Script = serde_json::from_slice(&std::fs::read(script).map_err(Error::at(script))?)?;
    match args.last().map(String::as_str) {
        Some("--version") => return Ok(writeln!(io::stdout(), "scripted stand-in")?),
        Some("status") => return emit(&json!({ "loggedIn": true, "authMethod": "scripted" })),
        _ => {}
    }
    let resumed = args.iter().find_map(|arg| arg.strip_prefix("--resume="));
    let session = resumed.map_or_else(crate::settings::random_token, str::to_owned);
    let is_author = args.iter().any(|arg| arg == "--append-system-prompt");
    for line in io::stdin().lock().lines() {
        let input: Value = serde_json::from_str(&line?)?;
        let Some(message) = input["message"]["content"].as_str() else {
            let response =
                json!({ "subtype": "success", "request_id": input["request_id"], "response": script.answer() });
            emit(&json!({ "type": "control_response", "response": response }))?;
            continue;
        };
        let fallback =
            Turn { say: "Nothing to do.".to_owned(), data: Some(json!({ "findings": [] })), ..Turn::default() };
        let turns = if is_author { &script.turns } else { &script.answers };
        let turn = turns.iter().find(|turn| message.contains(&turn.when)).unwrap_or(&fallback);
        turn.play(&session, message)?;
        if turn.crash {
            break;
        }
        emit(&json!({
            "type": "result", "subtype": "success", "is_error": false, "terminal_reason": "completed",
            "result": turn.say, "structured_output": turn.data, "total_cost_usd": 0,
        }))?;
    }
    Ok(())
}

impl Script {
    /// One answer to every question about the account.
    fn answer(&self) -> Value {
        let now = time::now();
        let window = |used: f64, ahead: i64| json!({ "utilization": used, "resets_at": crate::base::timestamp(now / HOUR * HOUR + ahead) });
        let limits = self.usage.map(|(five, week)| json!({ "limits": [], "five_hour": window(five, 4 * HOUR), "seven_day": window(week, 3 * DAY) }));
        json!({  "rate_limits_available": true, "rate_limits": limits })
    }
}

impl Turn {
    fn play(&self, session: &str, message: &str) -> Result<()> {
        let event = |role: &str, block: Value| {
            emit(&json!({ "type": role, "session_id": session, "message": { "content": [block] } }))
        };
        let shell = |script: &str| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", script]).env("MESSAGE", crate::base::clip(message, 20_000)).stdin(Stdio::null());
            shell
        };
        for command in &self.run {
            event("assistant", json!({ "type": "tool_use", "name": "Bash", "input": { "command": command } }))?;
            std::thread::sleep(Duration::from_secs_f64(self.pace));
            let output = shell(command).output()?;
            event(
                "user",
                json!({ "type": "tool_result", "content": String::from_utf8_lossy(&[output.stdout, output.stderr].concat()) }),
            )?;
        }
        if let Some(command) = &self.emit {
            shell(command).status()?;
        }
        std::thread::sleep(Duration::from_secs_f64(self.pace));
        event("assistant", json!({ "type": "text", "text": self.say }))
    }
}

fn emit(event: &Value) -> Result<()> {
    Ok(writeln!(io::stdout(), "{event}")?)
}
