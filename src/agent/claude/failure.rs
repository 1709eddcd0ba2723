//! How a turn ended, and whose fault that is.

use std::fmt::Display;

use super::events::{ApiError, ApiErrorDetail, StartupFailure, TerminalReason, TurnResult};
use crate::{
    agent::Ending,
    base::{Cause, Code, Error, Text, clip},
    say,
    settings::Settings,
};

/// The service gives these as a plain 400, so only its words tell them from a bad request.
const ACCOUNT_REFUSALS: [&str; 3] = ["consumer terms", "organization has been disabled", "account has been disabled"];

/// What the stream said about errors before its result.
#[derive(Default)]
pub struct Symptoms {
    pub error: Option<ApiError>,
    pub detail: Option<ApiErrorDetail>,
    /// The last response was refused for a spent window, or for want of credits.
    pub limited: bool,
}

/// Neither `subtype: success` nor exit 0 means success; only `is_error` and `terminal_reason` together do.
pub fn judge(result: TurnResult, symptoms: &Symptoms) -> Ending {
    use TerminalReason::{BlockingLimit, Completed, ImageError, PromptTooLong, RapidRefillBreaker};

    if result.is_error == Some(false) && result.terminal_reason == Some(Completed) {
        return Ending::Completed { reply: result.result.unwrap_or_default(), structured: result.structured_output };
    }
    let gave_no_structure = result.subtype.as_deref() == Some("error_max_structured_output_retries")
        || result.terminal_reason == Some(TerminalReason::StructuredOutputRetryExhausted);
    let words = [result.result, result.errors.and_then(|errors| errors.into_iter().next()), result.subtype];
    let said = clip(&words.into_iter().flatten().find(|said| !said.is_empty()).unwrap_or_default(), 300);
    if gave_no_structure {
        return Ending::Completed { reply: said, structured: None };
    }
    if matches!(result.terminal_reason, Some(PromptTooLong | BlockingLimit | RapidRefillBreaker | ImageError))
        || symptoms.detail == Some(ApiErrorDetail::ToolHistoryMismatch)
    {
        return conversation_lost(&said);
    }
    match result.startup_failure_reason {
        Some(failure) => at_startup(failure, &said),
        None => from_service(symptoms, result.api_error_status, &said),
    }
}

fn conversation_lost(said: &str) -> Ending {
    let message = say!("The conversation is gone or cannot go on: {said}", "会話が失われたか、続けられません: {said}");
    Ending::ConversationLost(Error::failed(Code::ConversationLost, message).caused_by(Cause::Service))
}

fn at_startup(failure: StartupFailure, said: &str) -> Ending {
    match failure {
        StartupFailure::ResumeTargetNotFound | StartupFailure::SessionHeldByBackground => conversation_lost(said),
        StartupFailure::ConsumerTermsReviewInTerminal | StartupFailure::ConsumerTermsAcceptOnWeb => {
            Ending::Refused(account_refused(said))
        }
        StartupFailure::CwdUnavailable => Ending::Refused(cannot_start(said).caused_by(Cause::Repository)),
        StartupFailure::Other => Ending::Refused(cannot_start(said)),
    }
}

fn from_service(symptoms: &Symptoms, status: Option<u16>, said: &str) -> Ending {
    use ApiError::{
        AccountOnHold, BillingError, OauthOrgNotAllowed, Overloaded, RateLimit, ServerError, VerificationRequired,
    };

    let lowered = said.to_lowercase();
    let error = match (symptoms.error, status) {
        (Some(RateLimit), _) if symptoms.limited => return Ending::Limit,
        (_, Some(429)) if lowered.contains("extra usage is required") => {
            Error::trouble(Code::WouldPay, Text::verbatim(said))
                .hint(say!("Choose another model.", "別のモデルを指定してください。"))
                .caused_by(Cause::Model)
        }
        (Some(ApiError::AuthenticationFailed), None | Some(401)) => not_logged_in(),
        (Some(OauthOrgNotAllowed | AccountOnHold | VerificationRequired | BillingError), _) | (_, Some(402)) => {
            account_refused(said)
        }
        (_, Some(400 | 403)) if ACCOUNT_REFUSALS.iter().any(|sign| lowered.contains(sign)) => account_refused(said),
        (Some(ApiError::AuthenticationFailed), _) | (_, Some(403)) => account_refused(said).caused_by(Cause::Service),
        (Some(ApiError::ModelNotFound), _) => Error::failed(Code::UnknownModel, Text::verbatim(said))
            .hint(say!("Choose another model.", "別のモデルを指定してください。"))
            .caused_by(Cause::Model),
        _ if symptoms.detail == Some(ApiErrorDetail::ConnectionFailed) => service_down(said).caused_by(Cause::Machine),
        (Some(RateLimit | Overloaded | ServerError), _) => service_down(said),
        _ => {
            let message = say!("The agent stopped with an error: {said}", "エージェントがエラーで止まりました: {said}");
            let cause = if symptoms.error.is_some() { Cause::Service } else { Cause::Machine };
            return Ending::Crashed(Error::failed(Code::AgentCrashed, message).caused_by(cause));
        }
    };
    Ending::Refused(error)
}

/// The trouble that a failed command shows, if the sandbox itself never started. A plain `bwrap` may well start
/// where Claude Code's, which nests a second namespace in it, cannot.
pub fn sandbox_failure(output: &str) -> Option<Error> {
    const SIGNS: [&str; 6] = [
        "apply-seccomp: ",
        "bwrap: loopback: ",
        "bwrap: setting up uid map",
        "bwrap: Creating new namespace failed",
        "bwrap: No permissions to creat",
        "sandbox-exec: sandbox_apply",
    ];
    let first = output.lines().find(|line| !line.starts_with("Exit code "))?;
    SIGNS.iter().any(|sign| first.starts_with(sign)).then(|| crate::process::confine::unusable(first).with_cost())
}

pub fn missing(settings: &Settings, cause: &dyn Display) -> Error {
    let command = &settings.agent.command;
    let message = say!(
        "Claude Code ({command}) cannot be started: {cause}.",
        "Claude Code（{command}）を起動できません: {cause}。"
    );
    Error::trouble(Code::NoAgent, message).hint(say!(
        "Install it (npm install -g @anthropic-ai/claude-code), or set agent.command to its path.",
        "インストールする（npm install -g @anthropic-ai/claude-code）か、agent.command にパスを設定してください。"
    ))
}

pub fn cannot_start(said: &str) -> Error {
    let message = say!("Claude Code does not start properly ({said}).", "Claude Code が正常に起動しません（{said}）。");
    Error::trouble(Code::AgentBroken, message)
        .hint(say!("Update it, and run offpeak doctor.", "更新してから offpeak doctor を実行してください。"))
}

pub fn not_logged_in() -> Error {
    Error::trouble(Code::NoLogin, say!("Claude Code is not logged in.", "Claude Code にログインしていません。"))
        .hint(say!("Run: claude auth login", "claude auth login を実行してください。"))
}

pub fn would_bill(source: &str) -> Error {
    let message = say!(
        "Claude Code would bill {source} rather than your subscription.",
        "サブスクリプションではなく {source} に課金されます。"
    );
    Error::trouble(Code::WouldBill, message).hint(say!(
        "Log in with your subscription (claude auth login), or set quota.allow_paid to true.",
        "サブスクリプションでログインする（claude auth login）か、quota.allow_paid を true にしてください。"
    ))
}

pub fn paid_model(model: &str) -> Error {
    Error::trouble(Code::WouldPay, crate::quota::paid_model_words(model)).caused_by(Cause::Model)
}

pub fn no_auto_mode() -> Error {
    let message = say!("Claude Code's auto mode is unavailable here.", "Claude Code の auto モードを利用できません。");
    Error::trouble(Code::NoAutoMode, message).hint(say!(
        "Set agent.permissions to sandbox, or use a plan and a model that offer auto mode.",
        "agent.permissions を sandbox にするか、auto モードを使えるプランとモデルにしてください。"
    ))
}

fn account_refused(said: &str) -> Error {
    let message = say!("Claude's service refuses this account: {said}", "Claude のサービスに拒否されました: {said}");
    Error::trouble(Code::ServiceRefuses, message).hint(tries_again()).caused_by(Cause::Account)
}

fn service_down(said: &str) -> Error {
    let message = say!("Claude's service is not answering: {said}", "Claude のサービスが応答しません: {said}");
    Error::trouble(Code::ServiceDown, message).hint(tries_again()).caused_by(Cause::Service)
}

fn tries_again() -> Text {
    say!("offpeak tries again by itself.", "自動で再試行します。")
}
