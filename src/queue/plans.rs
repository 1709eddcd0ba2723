//! Turning a prompt and attachments into a project.

use std::{io::Read, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{NewProject, NewProjectTask, Queue};
use crate::{
    agent::{self, Agent, Ending},
    base::{Code, Error, Result, Text, limits, typed},
    planner::{self, Provider},
    say,
    settings::random_token,
    task::{Project, Task},
};

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct PlanRequest {
    pub prompt: String,
    /// claude (the default, which needs no key), openai, google or deepseek.
    pub provider: Option<String>,
    pub model: Option<String>,
    /// Each as its name and its text.
    pub attachments: Vec<(String, String)>,
    /// Makes every task wait for a person's approval.
    pub manual_approval: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    project_plan: Option<String>,
    tasks: Vec<NewProjectTask>,
}

impl Queue {
    pub fn read_attachment(&self, path: &str) -> Result<(String, String)> {
        let unreadable = || {
            Error::invalid(
                Code::BadAttachment,
                say!("Failed to read attachment file: {path}", "添付ファイルを読めません: {path}"),
            )
        };
        let file = typed::path(path, &self.home.user)
            .canonicalize()
            .ok()
            .filter(|file| file.is_file())
            .ok_or_else(unreadable)?;
        // An agent names these files, and their text leaves the machine.
        if self.hidden_paths().iter().chain(&["/proc".into(), "/sys".into()]).any(|hidden| file.starts_with(hidden)) {
            return Err(unreadable().hint(say!("It holds secrets.", "秘密情報を含むファイルです。")));
        }
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&file)
            .and_then(|file| file.take(limits::ATTACHMENT_BYTES as u64 + 1).read_to_end(&mut bytes));
        limits::within(read.map_err(|_| unreadable())?, limits::ATTACHMENT_BYTES, || Text::verbatim(path))?;
        let text = typed::decode(&bytes, path).map_err(|error| unreadable().hint(error.text()))?;
        Ok((file.file_name().unwrap_or_default().to_string_lossy().into_owned(), text))
    }

    /// Nothing is stored unless the whole plan is sound.
    pub fn plan(&self, request: PlanRequest) -> Result<(Project, Vec<Task>)> {
        let model = typed::filled(request.model.as_deref());
        let name = typed::filled(request.provider.as_deref())
            .unwrap_or_else(|| Provider::of_model(model.as_deref().unwrap_or_default()).to_string());
        let provider = name.parse().map_err(|error: Error| {
            Error::invalid(Code::BadProvider, say!("Invalid provider: {name}", "{name} は使えません"))
                .hint(error.text())
        })?;
        let prompt = typed::filled(Some(&request.prompt))
            .ok_or_else(|| Error::invalid(Code::EmptyPrompt, say!("The prompt is empty.", "依頼内容が空です。")))?;
        limits::within(prompt.len(), limits::PROMPT_BYTES, || say!("The text", "本文"))?;
        limits::within(request.attachments.iter().map(|(_, text)| text.len()).sum(), limits::ATTACHMENT_BYTES, || {
            say!("The attached text", "添付ファイルの合計")
        })?;

        let schema = schema();
        let mut message = format!(
            "Break the request into a short, ordered list of tasks for a coding agent. Each task stands alone, can be checked, \
             and says all that is needed to do it. Write in the language of the request. Answer with JSON only.\n\
             <prompt>{prompt}</prompt>\n<outputFormat>{schema}</outputFormat>"
        );
        message.extend(
            request.attachments.iter().map(|(name, text)| format!("\n<attachment>{name}:\n{text}</attachment>")),
        );

        let answer = match provider {
            Provider::Claude => self.ask_claude(model.as_deref(), &message, &schema)?,
            _ => planner::ask(&self.settings(), provider, model.as_deref(), &message, &schema)?,
        };
        let is_sound = |plan: &Plan| {
            !plan.tasks.is_empty()
                && plan.tasks.iter().all(|task| !task.title.trim().is_empty() && !task.description.trim().is_empty())
        };
        let plan = serde_json::from_value(answer).ok().filter(is_sound).ok_or_else(|| {
            Error::failed(
                Code::BadPlan,
                say!(
                    "{provider} returned a malformed plan, so nothing was stored.",
                    "{provider} の計画の形式が正しくないため、何も保存していません。"
                ),
            )
            .hint(say!("Try again, or try another model.", "やり直すか、別のモデルを試してください。"))
        })?;
        self.create_project(NewProject {
            prompt,
            plan: plan.project_plan,
            tasks: plan.tasks,
            auto_approve: Some(!request.manual_approval),
        })
    }

    fn ask_claude(&self, model: Option<&str>, message: &str, schema: &Value) -> Result<Value> {
        let (settings, run_id) = (self.settings(), random_token());
        let (agent, patience) = (agent::open(&settings, &run_id, &self.home.work), settings.plan.timeout_seconds);
        self.expect_unpaid(agent.as_ref(), model)?;
        let may_use = |actual: &str| self.expect_unpaid(agent.as_ref(), Some(actual));
        let (report, usage) = agent.think(model, message, Some(schema), Duration::from_secs(patience), &may_use)?;
        if usage.is_some() {
            self.note_usage(usage, 0.0)?;
        }
        match report.ending {
            Ending::Completed { structured, .. } => Ok(structured.unwrap_or_default()),
            Ending::Stopped => Err(planner::timed_out(patience)),
            Ending::Refused(error) => Err(Error::failed(error.code, error.text())),
            Ending::Crashed(error) => Err(Error::failed(Code::Provider, error.text())),
            Ending::ConversationLost(_) => Err(Error::failed(
                Code::Provider,
                say!("The prompt and attachments are too long for the model.", "依頼と添付がモデルには長すぎます。"),
            )),
            Ending::Limit => self.expect_unpaid(agent.as_ref(), model).and(Err(Error::failed(
                Code::UsageLimit,
                say!("Claude's usage limit is reached (429).", "Claude の使用量が上限に達しています。"),
            )
            .hint(say!("Try again after the reset.", "リセット後にやり直してください。")))),
        }
    }

    fn expect_unpaid(&self, agent: &dyn Agent, model: Option<&str>) -> Result<()> {
        let job = crate::task::Job { urgent: true, model: model.map(str::to_owned), ..Default::default() };
        if self.store.read(|tx| self.outlook(tx))?.needs_reading_first(&job) {
            self.note_probe(agent.probe())?;
        }
        self.store.read(|tx| {
            let outlook = self.outlook(tx)?;
            outlook.closed_for(&job, outlook.model(&job, None), false).map_or(Ok(()), |reason| {
                Err(Error::conflict(Code::WouldPay, reason.sentence(outlook.now, &outlook.zone)))
            })
        })
    }
}

fn schema() -> Value {
    let text = json!({ "type": "string" });
    let properties =
        json!({ "title": text, "description": text, "toolRecommendations": text, "ruleRecommendations": text });
    let task = json!({ "type": "object", "properties": properties, "required": ["title", "description"] });
    json!({ "type": "object", "properties": { "projectPlan": text, "tasks": { "type": "array", "items": task } }, "required": ["tasks"] })
}
