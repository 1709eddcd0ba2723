//! One turn's exchange with Claude Code: reads its events, answers its requests, and stops it where it must.

use std::process::ExitStatus;

use serde_json::{Value, json};

use super::{
    control_request,
    denials::{Denials, only_reads},
    events::{
        Account, Answer, Assistant, Block, ControlResponse, Event, Question, RateLimit, System, ToolUse, TurnResult,
    },
    failure::{self, Symptoms},
    preflight, usage,
};
use crate::{
    agent::{Ending, Report, Role, Signal},
    base::{Code, Error, Result, clip, first_line, limits},
    say,
    settings::{Permissions, Settings},
};

/// Tool input and output in the log. What the agent says is never cut.
const TOOL_TEXT_CHARS: usize = 20_000;

pub struct Stream<'a> {
    /// Lines for the program's input.
    pub outgoing: Vec<Value>,
    pub signals: Vec<Signal>,
    settings: &'a Settings,
    role: Role<'a>,
    /// Held back until the program has said whom it would bill, and for which model.
    message: Option<&'a str>,
    unanswered: Vec<Question>,
    answer: Answer,
    model: Option<String>,
    began: bool,
    /// Whether the last tool call was a shell command.
    in_shell: bool,
    /// A command has run, so the sandbox starts.
    shell_works: bool,
    symptoms: Symptoms,
    stderr: String,
    result: Option<TurnResult>,
    cut_short: Option<Ending>,
    denials: Denials,
}

impl<'a> Stream<'a> {
    pub fn new(message: &'a str, settings: &'a Settings, role: Role<'a>) -> Self {
        let unanswered = vec![Question::Hello, Question::Settings];
        Self {
            outgoing: unanswered.iter().map(|question| question.request()).collect(),
            signals: Vec::new(),
            settings,
            role,
            message: Some(message),
            unanswered,
            answer: Answer::default(),
            model: None,
            began: false,
            in_shell: false,
            shell_works: false,
            symptoms: Symptoms::default(),
            stderr: String::new(),
            result: None,
            cut_short: None,
            denials: Denials::default(),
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
            self.outgoing.push(control_request("stop", &json!({ "subtype": "interrupt" })));
            self.cut_short = Some(ending);
        }
    }

    /// To be called once the watcher has heard the signals so far, and so has had its chance to object.
    pub fn send_message_when_cleared(&mut self) {
        if self.unanswered.is_empty()
            && !self.is_over()
            && let Some(content) = self.message.take()
        {
            // Composed, so that a leading "/" is no command and "@file" reads nothing.
            let message = json!({ "role": "user", "content": content });
            self.outgoing.push(json!({ "type": "user", "client_composed": true, "message": message }));
        }
    }

    pub fn complain(&mut self, bytes: &[u8]) {
        let complaint = String::from_utf8_lossy(bytes);
        if self.stderr.len() < 4096 {
            self.stderr += &complaint;
        }
        self.log(complaint.trim_end().to_owned());
    }

    pub fn read(&mut self, line: &[u8], dropped: usize) {
        if dropped > 0 {
            return self.log(format!("[a line of {} was skipped]", limits::size((line.len() + dropped) as u64)));
        }
        match serde_json::from_slice(line) {
            Ok(event) => {
                if let Err(error) = self.handle(event) {
                    self.interrupt(Ending::Refused(error));
                }
            }
            Err(error) => self.unreadable(line, &error),
        }
    }

    /// Most such lines are only logged. Going on without one of these would mean waiting for ever, or paying unseen.
    fn unreadable(&mut self, line: &[u8], error: &serde_json::Error) {
        let kind =
            serde_json::from_slice::<Value>(line).ok().and_then(|event| event["type"].as_str().map(str::to_owned));
        match kind.as_deref() {
            Some(kind @ ("control_response" | "control_request" | "rate_limit_event" | "result")) => {
                let error = failure::cannot_start(&format!("its {kind} cannot be read: {error}"));
                self.interrupt(Ending::Refused(if self.message.is_some() { error } else { error.with_cost() }));
            }
            _ => self.log(clip(&String::from_utf8_lossy(line), 500)),
        }
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::ControlResponse { response } => self.hear_answer(*response)?,
            Event::ControlRequest { request_id, request } => self.decide(&request_id, &request),
            Event::System(system) => self.hear_system(system)?,
            Event::Assistant(assistant) => self.hear_assistant(assistant),
            Event::User { message } => {
                for block in message.content.into_blocks() {
                    if let Block::ToolResult { content: Some(content), is_error } = block {
                        self.hear_tool_result(&content.into_text(), is_error == Some(true))?;
                    }
                }
            }
            Event::RateLimit { rate_limit_info } => self.hear_usage(&rate_limit_info),
            Event::Result(result) => self.result = Some(result),
            Event::Unknown => {}
        }
        Ok(())
    }

    fn log(&mut self, line: String) {
        self.signals.push(Signal::Log(line));
    }

    fn is_author_in(&self, permissions: Permissions) -> bool {
        matches!(self.role, Role::Author { .. }) && self.settings.agent.permissions == permissions
    }

    fn hear_answer(&mut self, ControlResponse { request_id, response }: ControlResponse) -> Result<()> {
        let Some(at) = self.unanswered.iter().position(|question| question.id() == request_id) else { return Ok(()) };
        self.unanswered.remove(at);
        self.answer.merge(response.unwrap_or_default());
        if !self.unanswered.is_empty() {
            return Ok(());
        }
        self.hear_model(self.answer.model());
        preflight::expect_fit(&self.answer, self.settings, self.is_author_in(Permissions::Auto))
    }

    fn hear_model(&mut self, model: Option<String>) {
        if let Some(model) = model
            && self.model.as_ref() != Some(&model)
        {
            self.signals.push(Signal::Model(model.clone()));
            self.model = Some(model);
        }
    }

    fn hear_system(&mut self, system: System) -> Result<()> {
        match system {
            System::Init { api_key_source, model } => {
                self.hear_model(model);
                preflight::expect_login(&Account { api_key_source, ..Account::default() }, self.settings)?;
            }
            System::ApiRetry { attempt, error } => {
                self.log(format!("[retry {}: {}]", attempt.unwrap_or_default(), error.unwrap_or_default()));
            }
            System::PermissionDenied { message } => {
                if message.is_some_and(|message| message.starts_with("Auto mode is unavailable")) {
                    return Err(failure::no_auto_mode().with_cost());
                }
            }
            System::Other => {}
        }
        Ok(())
    }

    fn hear_usage(&mut self, limit: &RateLimit) {
        self.symptoms.limited = limit.is_limit();
        if limit.is_paid() && !self.settings.quota.allow_paid {
            self.interrupt(Ending::Limit);
            self.log("[going on would be paid extra usage, which quota.allow_paid forbids]".to_owned());
        }
        self.signals.push(Signal::Usage(usage::from_event(limit, self.model.as_deref())));
    }

    /// Nobody is there to ask, so whatever would prompt is denied and noted, except MCP tools where a folder opts in.
    fn decide(&mut self, request_id: &Value, tool: &ToolUse) {
        let verdict = if matches!(self.role, Role::Author { mcp: true, .. }) && tool.name.starts_with("mcp__") {
            json!({ "behavior": "allow", "updatedInput": tool.input })
        } else if only_reads(tool) {
            json!({ "behavior": "deny", "message": "This tool stays in the folder. Read other files with the shell." })
        } else {
            self.denials.note_tool(tool);
            json!({ "behavior": "deny", "message": "Denied: this run is unattended. Go on without it, or say what you need." })
        };
        let response = json!({ "subtype": "success", "request_id": request_id, "response": verdict });
        self.outgoing.push(json!({ "type": "control_response", "response": response }));
    }

    fn hear_assistant(&mut self, Assistant { message, session_id, error, api_error }: Assistant) {
        self.symptoms.error = error;
        self.symptoms.detail = api_error;
        if error.is_none() && !self.began {
            self.began = true;
            self.signals.push(Signal::Began(session_id.unwrap_or_default()));
        }
        for block in message.content.into_blocks() {
            match block {
                Block::Text { text } => self.log(text),
                Block::ToolUse(ToolUse { name, input, .. }) => {
                    let keys = ["command", "file_path", "pattern", "url", "query", "skill"];
                    let subject = keys.iter().find_map(|key| input[key].as_str());
                    let subject = subject.map_or_else(|| input.to_string(), str::to_owned);
                    self.in_shell = name == "Bash";
                    self.log(format!("▸ {name} {}", clip(&subject, TOOL_TEXT_CHARS)));
                }
                Block::ToolResult { .. } | Block::Other => {}
            }
        }
    }

    fn hear_tool_result(&mut self, output: &str, failed: bool) -> Result<()> {
        if !output.trim().is_empty() {
            self.log(format!("  {}", clip(output.trim_end(), TOOL_TEXT_CHARS).replace('\n', "\n  ")));
        }
        if self.in_shell && !self.shell_works && self.is_author_in(Permissions::Sandbox) {
            self.shell_works = !failed;
            if failed && let Some(error) = failure::sandbox_failure(output) {
                return Err(error);
            }
        }
        self.denials.note_output(output);
        Ok(())
    }

    pub fn report(mut self, status: Option<ExitStatus>) -> Report {
        let mut unchecked = false;
        for tool in self.result.iter().flat_map(|result| result.permission_denials.iter().flatten()) {
            self.denials.note_tool(tool);
            unchecked |= tool.auto_mode_unchecked.is_some();
        }
        let dollars = self.result.as_ref().and_then(|result| result.total_cost_usd).unwrap_or_default();
        let ending = match (self.cut_short.take(), self.result.take()) {
            (Some(ending), _) => ending,
            _ if unchecked => Ending::Refused(failure::no_auto_mode().with_cost()),
            (None, Some(result)) => failure::judge(result, &self.symptoms),
            (None, None) => self.broke_off(status),
        };
        Report { ending, dollars, denials: self.denials.0 }
    }

    fn broke_off(&self, status: Option<ExitStatus>) -> Ending {
        let status = status.map(|status| status.to_string()).unwrap_or_default();
        let said = format!("{status} {}", clip(first_line(&self.stderr), 300));
        let said = said.trim();
        // It never got as far as the task, so the task is not at fault.
        if self.message.is_some() {
            return Ending::Refused(failure::cannot_start(said));
        }
        let message =
            say!("The agent ended without a result ({said})", "エージェントが結果を返さずに終了しました（{said}）");
        Ending::Crashed(Error::failed(Code::AgentCrashed, message))
    }
}
