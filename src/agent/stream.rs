//! Reads Claude Code's event stream, answers its requests, and works out how the run ended.

use std::{process::ExitStatus, sync::LazyLock};

use regex_lite::Regex;
use serde_json::{Value, json};

use super::{Ending, Report, Signal, not_logged_in, usage};
use crate::{
    base::{Error, Text, clip, first_line, limits},
    say,
    settings::Settings,
    task::evidence::{Denial, DenialKind},
};

/// Tool input and output in the log. What the agent says is never cut.
const TOOL_TEXT_CHARS: usize = 20_000;
const MAX_DENIALS: usize = 20;
/// The shell can read whatever is not secret, so a refusal of these needs no person, whose allowance would be to write.
const READING_TOOLS: [&str; 3] = ["Read", "Grep", "Glob"];

pub struct Stream<'a> {
    /// Lines for the program's input.
    pub outgoing: Vec<Value>,
    pub signals: Vec<Signal>,
    /// Held back until the program has said whom it would bill.
    message: Option<&'a str>,
    allow_paid: bool,
    allow_mcp: bool,
    began: bool,
    limited: bool,
    api_error: String,
    stderr: String,
    result: Option<Value>,
    cut_short: Option<Ending>,
    denials: Vec<Denial>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn request(id: &str, request: &Value) -> Value {
    json!({ "type": "control_request", "request_id": id, "request": request })
}

impl<'a> Stream<'a> {
    pub fn new(message: &'a str, settings: &Settings, allow_mcp: bool) -> Self {
        Self {
            outgoing: vec![request("hello", &json!({ "subtype": "initialize" }))],
            signals: Vec::new(),
            message: Some(message),
            allow_paid: settings.quota.allow_paid,
            allow_mcp,
            began: false,
            limited: false,
            api_error: String::new(),
            stderr: String::new(),
            result: None,
            cut_short: None,
            denials: Vec::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        self.result.is_some() || self.was_cut_short()
    }

    pub fn was_cut_short(&self) -> bool {
        self.cut_short.is_some()
    }

    /// A turn that has ended already keeps its own ending.
    pub fn interrupt(&mut self, ending: Ending) {
        if !self.is_over() {
            self.outgoing.push(request("stop", &json!({ "subtype": "interrupt" })));
            (self.cut_short, self.message) = (Some(ending), None);
        }
    }

    pub fn complain(&mut self, bytes: &[u8]) {
        let complaint = String::from_utf8_lossy(bytes);
        if self.stderr.len() < 4096 {
            self.stderr += &complaint;
        }
        self.log(complaint.trim_end().to_owned());
    }

    fn log(&mut self, line: String) {
        self.signals.push(Signal::Log(line));
    }

    pub fn read(&mut self, line: &[u8], dropped: usize) {
        if dropped > 0 {
            return self.log(format!("[a line of {} was skipped]", limits::size((line.len() + dropped) as u64)));
        }
        let Ok(event @ Value::Object(_)) = serde_json::from_slice(line) else {
            return self.log(clip(&String::from_utf8_lossy(line), 500));
        };
        match (text(&event["type"]), text(&event["subtype"])) {
            ("control_response", _) if event["response"]["request_id"] == "hello" => {
                self.expect_subscription(&event["response"]["response"]["account"]);
                // Composed, so that a leading "/" is no command and "@file" reads nothing.
                let user = |content| json!({ "type": "user", "client_composed": true, "message": { "role": "user", "content": content } });
                self.outgoing.extend(self.message.take().map(user));
            }
            ("control_request", _) => self.decide(&event),
            ("system", "init") => self.expect_subscription(&event),
            ("system", "api_retry") => self.log(format!("[retry {}: {}]", event["attempt"], text(&event["error"]))),
            ("assistant", _) => self.assistant(&event),
            ("user", _) => {
                blocks(&event).filter(|block| block["type"] == "tool_result").for_each(|block| self.tool_result(block))
            }
            ("rate_limit_event", _) => {
                let info = &event["rate_limit_info"];
                self.signals.push(Signal::Usage(usage::from_event(info)));
                self.limited = info["status"] == "rejected";
                if info["isUsingOverage"] == true && !self.allow_paid {
                    self.log("[going on would be paid extra usage, which quota.allow_paid forbids]".to_owned());
                    self.interrupt(Ending::Limit);
                }
            }
            ("result", _) => self.result = Some(event),
            _ => {}
        }
    }

    fn expect_subscription(&mut self, account: &Value) {
        let billed = [
            Some(text(&account["apiKeySource"])).filter(|source| !matches!(*source, "" | "none")),
            Some(text(&account["tokenSource"]))
                .filter(|source| matches!(*source, "ANTHROPIC_AUTH_TOKEN" | "apiKeyHelper")),
            Some(text(&account["apiProvider"])).filter(|provider| !matches!(*provider, "" | "firstParty")),
        ];
        if let Some(source) = billed.into_iter().flatten().next().filter(|_| !self.allow_paid) {
            let message = say!(
                "Claude Code would bill {source} rather than your subscription.",
                "サブスクリプションではなく {source} に課金されます。"
            );
            self.interrupt(Ending::Refused(Error::trouble("would_bill", message).hint(say!(
                "Log in with your subscription (claude auth login), or set quota.allow_paid to true.",
                "サブスクリプションでログインする（claude auth login）か、quota.allow_paid を true にしてください。"
            ))));
        }
    }

    /// Nobody is there to ask, so whatever would prompt is denied and noted, except MCP tools where a folder opts in.
    fn decide(&mut self, event: &Value) {
        let (tool, input) = (text(&event["request"]["tool_name"]), &event["request"]["input"]);
        let verdict = if self.allow_mcp && tool.starts_with("mcp__") {
            json!({ "behavior": "allow", "updatedInput": input })
        } else if READING_TOOLS.contains(&tool) {
            json!({ "behavior": "deny", "message": "This tool stays in the folder. Read other files with the shell." })
        } else {
            self.deny_tool(tool, input);
            json!({ "behavior": "deny", "message": "Denied: this run is unattended. Go on without it, or say what you need." })
        };
        let response = json!({ "subtype": "success", "request_id": event["request_id"], "response": verdict });
        self.outgoing.push(json!({ "type": "control_response", "response": response }));
    }

    fn assistant(&mut self, event: &Value) {
        match event["error"].as_str() {
            Some(error) => error.clone_into(&mut self.api_error),
            None if !self.began => {
                self.began = true;
                self.signals.push(Signal::Began(text(&event["session_id"]).to_owned()));
            }
            None => {}
        }
        for block in blocks(event) {
            let input = &block["input"];
            let subject =
                ["command", "file_path", "pattern", "url", "query", "skill"].iter().find_map(|key| input[key].as_str());
            match text(&block["type"]) {
                "text" => self.log(text(&block["text"]).to_owned()),
                "tool_use" => {
                    let subject = subject.map_or_else(|| input.to_string(), str::to_owned);
                    self.log(format!("▸ {} {}", text(&block["name"]), clip(&subject, TOOL_TEXT_CHARS)));
                }
                _ => {}
            }
        }
    }

    fn tool_result(&mut self, block: &Value) {
        static HOST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^deny network-outbound ([\w.-]+):\d+").expect("a valid pattern"));
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"['"`‘](/[^'"`’]+)['"`’]|: (/[^:]+): (?:Read-only|Operation not)"#).expect("a valid pattern")
        });
        let content = &block["content"];
        let parts = content.as_array().into_iter().flatten().map(|part| text(&part["text"]));
        let output = parts.chain(content.as_str()).collect::<Vec<_>>().join("\n");
        for line in output.lines().filter(|line| line.len() < 1000) {
            let refused = ["ead-only file system", "peration not permitted"].iter().any(|sign| line.contains(sign));
            if line.starts_with("deny ")
                && let Some(found) = HOST.captures(line)
            {
                self.deny(DenialKind::Host, &found[1]);
            } else if refused && let Some(path) = PATH.captures(line).and_then(|found| found.get(1).or(found.get(2))) {
                self.deny(DenialKind::Path, path.as_str());
            }
        }
        if !output.trim().is_empty() {
            self.log(format!("  {}", clip(output.trim_end(), TOOL_TEXT_CHARS).replace('\n', "\n  ")));
        }
    }

    fn deny_tool(&mut self, tool: &str, input: &Value) {
        if READING_TOOLS.contains(&tool) {
            return;
        }
        let url = reqwest::Url::parse(text(&input["url"])).ok();
        let host = url.as_ref().and_then(reqwest::Url::host_str).or(input["host"].as_str());
        match (input["file_path"].as_str().or(input["notebook_path"].as_str()), host) {
            (Some(path), _) => self.deny(DenialKind::Path, path),
            (_, Some(host)) => self.deny(DenialKind::Host, host),
            _ => {
                self.deny(DenialKind::Tool, format!("{tool} {}", clip(first_line(text(&input["command"])), 80)).trim())
            }
        }
    }

    fn deny(&mut self, kind: DenialKind, name: &str) {
        let denial = Denial { kind, name: clip(name, 500) };
        if !self.denials.contains(&denial) && self.denials.len() < MAX_DENIALS {
            self.denials.push(denial);
        }
    }

    pub fn report(mut self, status: Option<ExitStatus>) -> Report {
        let result = self.result.take();
        for denied in result.iter().filter_map(|result| result["permission_denials"].as_array()).flatten() {
            self.deny_tool(text(&denied["tool_name"]), &denied["tool_input"]);
        }
        let ending = match (self.cut_short.take(), &result) {
            (Some(ending), _) => ending,
            (None, Some(result)) => self.judge(result),
            (None, None) => self.broke_off(status),
        };
        let dollars = result.and_then(|result| result["total_cost_usd"].as_f64()).unwrap_or_default();
        Report { ending, dollars, denials: self.denials }
    }

    /// Neither `subtype: success` nor exit 0 means success; only these two fields together do.
    fn judge(&self, result: &Value) -> Ending {
        let reason = text(&result["terminal_reason"]);
        if result["is_error"] == false && reason == "completed" {
            let structured = result.get("structured_output").filter(|output| !output.is_null()).cloned();
            return Ending::Completed { reply: text(&result["result"]).to_owned(), structured };
        }
        let said = [text(&result["result"]), text(&result["errors"][0]), text(&result["subtype"])];
        let said = clip(said.into_iter().find(|said| !said.is_empty()).unwrap_or_default(), 300);
        let retry_later = say!("offpeak tries again by itself.", "自動で再試行します。");
        match self.api_error.as_str() {
            _ if result["startup_failure_reason"] == "resume_target_not_found" || reason == "prompt_too_long" => {
                Ending::ConversationLost
            }
            _ if result["subtype"] == "error_max_structured_output_retries" => {
                Ending::Completed { reply: said, structured: None }
            }
            _ if result["startup_failure_reason"].is_string() => Ending::Refused(cannot_start(&said)),
            "rate_limit" if self.limited => Ending::Limit,
            "authentication_failed" => Ending::Refused(not_logged_in()),
            "model_not_found" => Ending::Refused(
                Error::failed("unknown_model", Text::verbatim(said))
                    .hint(say!("Give the task another model.", "別のモデルを指定してください。")),
            ),
            "rate_limit" | "server_error" | "billing_error" | "overloaded" => Ending::Refused(
                Error::trouble(
                    "service_down",
                    say!("Claude's service is not answering: {said}", "Claude のサービスが応答しません: {said}"),
                )
                .hint(retry_later),
            ),
            _ if matches!(result["api_error_status"].as_u64(), Some(402 | 403)) => Ending::Refused(
                Error::trouble(
                    "service_refuses",
                    say!("Claude's service refuses this account: {said}", "Claude のサービスに拒否されました: {said}"),
                )
                .hint(retry_later),
            ),
            _ => Ending::Crashed(say!(
                "The agent stopped with an error: {said}",
                "エージェントがエラーで止まりました: {said}"
            )),
        }
    }

    fn broke_off(&self, status: Option<ExitStatus>) -> Ending {
        let status = status.map(|status| status.to_string()).unwrap_or_default();
        let said = format!("{status} {}", clip(first_line(&self.stderr), 300));
        let said = said.trim();
        // It never got as far as the task, so the task is not at fault.
        if self.message.is_some() {
            return Ending::Refused(cannot_start(said));
        }
        Ending::Crashed(say!(
            "The agent ended without a result ({said})",
            "エージェントが結果を返さずに終了しました（{said}）"
        ))
    }
}

fn cannot_start(said: &str) -> Error {
    Error::trouble(
        "agent_broken",
        say!("Claude Code does not start properly ({said}).", "Claude Code が正常に起動しません（{said}）。"),
    )
    .hint(say!("Update it, and run offpeak doctor.", "更新してから offpeak doctor を実行してください。"))
}

fn blocks(event: &Value) -> impl Iterator<Item = &Value> {
    event["message"]["content"].as_array().into_iter().flatten()
}
