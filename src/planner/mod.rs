//! Turns a prompt into a plan through another provider's API, with the user's own key.

use std::time::Duration;

use genai::{
    Client, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatOptions, ChatRequest, ChatResponseFormat, JsonSpec},
    resolver::{AuthData, Endpoint},
};
use serde_json::Value;

use crate::{
    base::{Code, Error, Result, clip},
    keywords, say,
    settings::Settings,
};

const TRIES: u32 = 3;
/// A provider that asks for a longer wait than this is reported, not waited for.
const LONGEST_WAIT: u64 = 10;

keywords! {
    Provider { Claude = "claude", OpenAi = "openai", Google = "google", DeepSeek = "deepseek" }
}

struct Api<'a> {
    kind: AdapterKind,
    key_variable: &'static str,
    default_model: &'static str,
    url: &'a str,
    default_url: &'static str,
}

impl Provider {
    /// For a model that is named without its provider, as taskqueue's CLI allows.
    pub fn of_model(model: &str) -> Self {
        match model.split('-').next().unwrap_or_default() {
            "gpt" | "o1" | "o3" | "o4" => Self::OpenAi,
            "gemini" => Self::Google,
            "deepseek" => Self::DeepSeek,
            _ => Self::Claude,
        }
    }

    fn api(self, settings: &Settings) -> Api<'_> {
        let plan = &settings.plan;
        let (kind, key_variable, default_model, url, default_url) = match self {
            Self::Google => (
                AdapterKind::Gemini,
                "GOOGLE_GENERATIVE_AI_API_KEY",
                "gemini-flash-latest",
                &plan.google_url,
                "https://generativelanguage.googleapis.com/v1beta",
            ),
            Self::DeepSeek => (
                AdapterKind::DeepSeek,
                "DEEPSEEK_API_KEY",
                "deepseek-flash",
                &plan.deepseek_url,
                "https://api.deepseek.com",
            ),
            Self::OpenAi | Self::Claude => {
                (AdapterKind::OpenAI, "OPENAI_API_KEY", "gpt-5.6-terra", &plan.openai_url, "https://api.openai.com/v1")
            }
        };
        Api { kind, key_variable, default_model, url, default_url }
    }
}

/// Asks for JSON in the shape of `schema`, which `prompt` must spell out too.
pub fn ask(
    settings: &Settings,
    provider: Provider,
    model: Option<&str>,
    prompt: &str,
    schema: &Value,
) -> Result<Value> {
    let api = provider.api(settings);
    let (model, variable) = (model.unwrap_or(api.default_model), api.key_variable);
    let key = std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()).ok_or_else(
        || {
            Error::invalid(
                Code::NoApiKey,
                say!(
                    "Missing API key environment variable required for {provider}",
                    "{provider} に必要な API キーがありません"
                ),
            )
            .hint(say!(
                "Set {variable}, or use the provider claude, which needs no key.",
                "{variable} を設定するか、キー不要の claude を使ってください。"
            ))
        },
    )?;
    let url = format!("{}/", if api.url.is_empty() { api.default_url } else { api.url.trim_end_matches('/') });
    let target = ServiceTarget {
        endpoint: Endpoint::from_owned(url.clone()),
        auth: AuthData::from_single(key.clone()),
        model: ModelIden::new(api.kind, model.to_owned()),
    };
    // DeepSeek and OpenAI's older models have JSON mode, but take no schema.
    let format = if provider == Provider::Google {
        JsonSpec::new("plan", schema.clone()).into()
    } else {
        ChatResponseFormat::JsonMode
    };
    let options = ChatOptions::default().with_response_format(format);
    let failed = |cause: &dyn std::fmt::Display| {
        let cause =
            clip(&cause.to_string().replace(&key, "****").split_whitespace().collect::<Vec<_>>().join(" "), 400);
        Error::failed(
            Code::Provider,
            say!("{provider} gave no plan: {cause}", "{provider} から計画を取得できません: {cause}"),
        )
    };
    let http = reqwest::Client::builder();
    let http = if crate::base::is_loopback_url(&url) { http.no_proxy() } else { http }
        .build()
        .map_err(|error| failed(&error))?;
    let client = Client::builder().with_reqwest(http).build().map_err(|error| failed(&error))?;

    let chat = async {
        let mut tries = 0;
        loop {
            tries += 1;
            let error = match client.exec_chat(target.clone(), ChatRequest::from_user(prompt), Some(&options)).await {
                Ok(response) => return Ok(response.first_text().unwrap_or_default().to_owned()),
                Err(error) => error,
            };
            let status = error.status().map_or(0, |status| status.as_u16());
            let asked = error.headers().and_then(|headers| headers.get("retry-after")?.to_str().ok()?.parse().ok());
            let wait = asked.unwrap_or(u64::from(tries));
            let said = complaint(&error);
            let says = |signs: &[&str]| signs.iter().any(|sign| said.to_lowercase().contains(sign));
            // Gemini answers a wrong key with 400, and DeepSeek an unknown model.
            match status {
                429 | 500.. if tries < TRIES && wait <= LONGEST_WAIT => {
                    tokio::time::sleep(Duration::from_secs(wait)).await
                }
                429 => {
                    return Err(failed(&"its rate limit or your quota there is used up (429).")
                        .hint(say!("Try again later.", "しばらくしてからやり直してください。")));
                }
                400 | 401 | 403 if status != 400 || says(&["api key"]) => {
                    return Err(failed(&format_args!("it refused the key ({status}): {said}"))
                        .hint(say!("Check {variable}.", "{variable} を確認してください。")));
                }
                400 | 404
                    if says(&["model not exist", "supported api model"]) || (status == 404 && says(&["model"])) =>
                {
                    return Err(Error::invalid(
                        Code::UnknownModel,
                        say!(
                            "Invalid model: {model} is not available for {provider}",
                            "{provider} にモデル {model} はありません"
                        ),
                    ));
                }
                0 => return Err(failed(&format_args!("{url}: {said}"))),
                _ => return Err(failed(&format_args!("{url} answered {status}: {said}"))),
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let patience = settings.plan.timeout_seconds;
    let text = runtime
        .block_on(async { tokio::time::timeout(Duration::from_secs(patience), chat).await })
        .map_err(|_| timed_out(patience))??;
    // Some models fence their JSON whatever the mode.
    Ok(serde_json::from_str(text.trim().trim_start_matches("```json").trim_matches('`')).unwrap_or_default())
}

/// The provider's own message, which all three put in `error.message`; failing that, the deepest cause.
fn complaint(error: &genai::Error) -> String {
    use genai::webc::Error::{Reqwest, ResponseFailedStatus};
    match error {
        genai::Error::WebModelCall { webc_error: ResponseFailedStatus { body, .. }, .. } => {
            let parsed: Value = serde_json::from_str(body).unwrap_or_default();
            parsed["error"]["message"].as_str().unwrap_or(body).to_owned()
        }
        genai::Error::WebModelCall { webc_error: Reqwest(error), .. } => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
        _ => error.to_string(),
    }
}

pub fn timed_out(seconds: u64) -> Error {
    Error::failed(
        Code::TimedOut,
        say!("No plan came within {seconds} s; the request timed out.", "{seconds} 秒以内に計画が得られませんでした。"),
    )
    .hint(say!("Try again, or raise plan.timeout_seconds.", "やり直すか、plan.timeout_seconds を増やしてください。"))
}
