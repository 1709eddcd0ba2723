//! Turning a prompt and attachments into a project.

use std::{io::Read, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    projects::{self, NewProject, NewProjectTask},
    sandbox, usage,
};
use crate::{
    agent::{self, Agent, Ending},
    base::{Code, Error, Result, Text, limits, typed},
    context::{Context, Scheduler},
    planner::{self, Provider},
    say,
    schedule::{Demand, Stage},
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

pub fn read_attachment(context: &Context, path: &str) -> Result<(String, String)> {
    let unreadable = || {
        Error::invalid(
            Code::BadAttachment,
            say!("Failed to read attachment file: {path}", "添付ファイルを読めません: {path}"),
        )
    };
    let file = typed::path(path, &context.home.user)
        .canonicalize()
        .ok()
        .filter(|file| file.is_file())
        .ok_or_else(unreadable)?;
    // An agent names these files, and their text leaves the machine.
    if sandbox::hidden_paths(context)
        .iter()
        .chain(&["/proc".into(), "/sys".into()])
        .any(|hidden| file.starts_with(hidden))
    {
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
pub fn plan(context: &Context, request: PlanRequest) -> Result<(Project, Vec<Task>)> {
    let model = typed::filled(request.model.as_deref());
    let name = typed::filled(request.provider.as_deref())
        .unwrap_or_else(|| Provider::of_model(model.as_deref().unwrap_or_default()).to_string());
    let provider = name.parse().map_err(|error: Error| {
        Error::invalid(Code::BadProvider, say!("Invalid provider: {name}", "{name} は使えません")).hint(error.text())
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
    message
        .extend(request.attachments.iter().map(|(name, text)| format!("\n<attachment>{name}:\n{text}</attachment>")));

    let answer = match provider {
        Provider::Claude => ask_claude(context, model.as_deref(), &message, &schema)?,
        _ => planner::ask(&context.settings(), provider, model.as_deref(), &message, &schema)?,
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
    projects::create(
        context,
        NewProject { prompt, plan: plan.project_plan, tasks: plan.tasks, auto_approve: Some(!request.manual_approval) },
    )
}

fn ask_claude(context: &Context, model: Option<&str>, message: &str, schema: &Value) -> Result<Value> {
    let (settings, run_id) = (context.settings(), random_token());
    let (agent, patience) = (agent::open(&settings, &run_id, &context.home.work), settings.plan.timeout_seconds);
    expect_unpaid(context, agent.as_ref(), model)?;
    let may_use = |actual: &str| expect_unpaid(context, agent.as_ref(), Some(actual));
    let (report, usage) = agent.think(model, message, Some(schema), Duration::from_secs(patience), &may_use)?;
    if usage.is_some() {
        usage::note_usage(context, usage, 0.0)?;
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
        Ending::Limit => expect_unpaid(context, agent.as_ref(), model).and(Err(Error::failed(
            Code::UsageLimit,
            say!("Claude's usage limit is reached (429).", "Claude の使用量が上限に達しています。"),
        )
        .hint(say!("Try again after the reset.", "リセット後にやり直してください。")))),
    }
}

fn expect_unpaid(context: &Context, agent: &dyn Agent, model: Option<&str>) -> Result<()> {
    let load = || context.store.read(|tx| Scheduler::load(context, tx));
    let snapshot = load()?.snapshot;
    if snapshot.needs_reading_first(Demand { urgent: true, ..snapshot.new_demand(model) }) {
        usage::note_probe(context, agent.probe())?;
    }
    let scheduler = load()?;
    let demand = Demand { urgent: true, ..scheduler.snapshot.new_demand(model) };
    match scheduler.snapshot.gate_wait(demand, Stage::Starting) {
        Some(wait) => Err(Error::conflict(Code::WouldPay, scheduler.explain(&wait).text)),
        None => Ok(()),
    }
}

fn schema() -> Value {
    let text = json!({ "type": "string" });
    let properties =
        json!({ "title": text, "description": text, "toolRecommendations": text, "ruleRecommendations": text });
    let task = json!({ "type": "object", "properties": properties, "required": ["title", "description"] });
    json!({ "type": "object", "properties": { "projectPlan": text, "tasks": { "type": "array", "items": task } }, "required": ["tasks"] })
}
