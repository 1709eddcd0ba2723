//! What Claude Code prints, one JSON object to a line. Its SDK marks most fields optional, and new ones keep coming.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    ControlResponse {
        response: Box<ControlResponse>,
    },
    /// The program asks whether it may use a tool.
    ControlRequest {
        request_id: Value,
        request: ToolUse,
    },
    System(System),
    Assistant(Assistant),
    User {
        message: Message,
    },
    #[serde(rename = "rate_limit_event")]
    RateLimit {
        rate_limit_info: RateLimit,
    },
    Result(TurnResult),
    #[serde(other)]
    Unknown,
}

/// What we can ask the program without a request to a model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Question {
    Hello,
    Settings,
    Usage,
}

impl Question {
    pub fn id(self) -> &'static str {
        match self {
            Self::Hello => "initialize",
            Self::Settings => "get_settings",
            Self::Usage => "get_usage",
        }
    }

    pub fn request(self) -> Value {
        let mut request = json!({ "subtype": self.id() });
        if self == Self::Usage {
            request["skip_behaviors"] = true.into();
        }
        super::control_request(self.id(), &request)
    }
}

#[derive(Debug, Deserialize)]
pub struct ControlResponse {
    pub request_id: String,
    /// Absent if the question was refused.
    pub response: Option<Answer>,
}

/// The answers to all questions, whose fields do not overlap.
#[derive(Debug, Default, Deserialize)]
pub struct Answer {
    pub account: Option<Account>,
    pub models: Option<Vec<ModelInfo>>,
    pub current_permission_mode: Option<String>,
    pub fast_mode_state: Option<String>,
    applied: Option<Applied>,
    pub subscription_type: Option<String>,
    pub rate_limits_available: Option<bool>,
    pub rate_limits: Option<UsageReport>,
}

impl Answer {
    pub fn merge(&mut self, other: Self) {
        let own = std::mem::take(self);
        *self = Self {
            account: own.account.or(other.account),
            models: own.models.or(other.models),
            current_permission_mode: own.current_permission_mode.or(other.current_permission_mode),
            fast_mode_state: own.fast_mode_state.or(other.fast_mode_state),
            applied: own.applied.or(other.applied),
            subscription_type: own.subscription_type.or(other.subscription_type),
            rate_limits_available: own.rate_limits_available.or(other.rate_limits_available),
            rate_limits: own.rate_limits.or(other.rate_limits),
        };
    }

    /// The model that would run, once aliases and every source of settings are resolved.
    pub fn model(&self) -> Option<String> {
        self.applied.as_ref()?.model.clone()
    }
}

#[derive(Debug, Deserialize)]
struct Applied {
    model: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub subscription_type: Option<String>,
    pub token_source: Option<String>,
    pub api_key_source: Option<String>,
    pub api_provider: Option<String>,
}

/// What `claude auth status` prints.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    pub logged_in: bool,
    pub auth_method: Option<String>,
    #[serde(flatten)]
    pub account: Account,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelInfo {
    pub resolved_model: Option<String>,
    pub description: Option<String>,
    pub supports_auto_mode: Option<bool>,
}

/// The account's usage, in percent and RFC 3339.
#[derive(Debug, Deserialize)]
pub struct UsageReport {
    pub five_hour: Option<ReportedWindow>,
    pub seven_day: Option<ReportedWindow>,
    pub seven_day_opus: Option<ReportedWindow>,
    pub seven_day_sonnet: Option<ReportedWindow>,
    pub model_scoped: Option<Vec<ReportedWindow>>,
    pub limits: Option<serde::de::IgnoredAny>,
    pub extra_usage: Option<ExtraUsage>,
}

#[derive(Debug, Deserialize)]
pub struct ReportedWindow {
    pub display_name: Option<String>,
    pub utilization: Option<f64>,
    pub resets_at: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct ExtraUsage {
    pub is_enabled: Option<bool>,
}

/// What a response's headers said about usage, in fractions and Unix seconds.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    pub status: Option<LimitStatus>,
    /// The window that `status` is about, or `overage`.
    pub rate_limit_type: Option<String>,
    pub utilization: Option<f64>,
    pub resets_at: Option<f64>,
    pub unified_windows: Option<BTreeMap<String, Option<HeardWindow>>>,
    pub overage_status: Option<LimitStatus>,
    pub overage_enabled: Option<bool>,
    pub is_using_overage: Option<bool>,
    pub overage_in_use: Option<bool>,
    pub error_code: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitStatus {
    Rejected,
    #[serde(other)]
    Allowed,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeardWindow {
    pub utilization: Option<f64>,
    pub resets_at: Option<f64>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum System {
    Init {
        #[serde(rename = "apiKeySource")]
        api_key_source: Option<String>,
        model: Option<String>,
    },
    ApiRetry {
        attempt: Option<u32>,
        error: Option<String>,
    },
    PermissionDenied {
        message: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub struct Assistant {
    pub message: Message,
    pub session_id: Option<String>,
    pub error: Option<ApiError>,
    /// Says more about some errors.
    pub api_error: Option<ApiErrorDetail>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiError {
    AuthenticationFailed,
    OauthOrgNotAllowed,
    AccountOnHold,
    VerificationRequired,
    BillingError,
    RateLimit,
    Overloaded,
    ServerError,
    ModelNotFound,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiErrorDetail {
    ConnectionFailed,
    ToolHistoryMismatch,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub struct Message {
    pub content: Content,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

impl Content {
    pub fn into_blocks(self) -> Vec<Block> {
        match self {
            Self::Text(text) => vec![Block::Text { text }],
            Self::Blocks(blocks) => blocks,
        }
    }

    pub fn into_text(self) -> String {
        let mut texts = Vec::new();
        for block in self.into_blocks() {
            if let Block::Text { text } = block {
                texts.push(text);
            }
        }
        texts.join("\n")
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    ToolUse(ToolUse),
    ToolResult {
        content: Option<Content>,
        is_error: Option<bool>,
    },
    #[serde(other)]
    Other,
}

/// A tool call. Each kind of event has its own names for the two fields.
#[derive(Debug, Deserialize)]
pub struct ToolUse {
    #[serde(default, alias = "tool_name")]
    pub name: String,
    /// Each tool has its own shape.
    #[serde(default, alias = "tool_input")]
    pub input: Value,
    pub auto_mode_unchecked: Option<serde::de::IgnoredAny>,
}

#[derive(Debug, Deserialize)]
pub struct TurnResult {
    pub subtype: Option<String>,
    pub is_error: Option<bool>,
    pub terminal_reason: Option<TerminalReason>,
    pub startup_failure_reason: Option<StartupFailure>,
    pub api_error_status: Option<u16>,
    pub result: Option<String>,
    pub errors: Option<Vec<String>>,
    pub structured_output: Option<Value>,
    pub total_cost_usd: Option<f64>,
    pub permission_denials: Option<Vec<ToolUse>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalReason {
    Completed,
    PromptTooLong,
    BlockingLimit,
    RapidRefillBreaker,
    ImageError,
    StructuredOutputRetryExhausted,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartupFailure {
    ResumeTargetNotFound,
    SessionHeldByBackground,
    ConsumerTermsReviewInTerminal,
    ConsumerTermsAcceptOnWeb,
    CwdUnavailable,
    #[serde(other)]
    Other,
}
