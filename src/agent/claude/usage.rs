//! Reads what Claude Code says about usage. Each source has its own unit, which is never guessed from the value.

use super::events::{Answer, HeardWindow, LimitStatus, RateLimit, ReportedWindow, UsageReport};
use crate::{
    base::{Result, Text, Time},
    quota::{ModelWindow, Probe, Seat, UsageNews, Window},
    say,
};

impl RateLimit {
    /// Whether the response was billed as extra usage.
    pub fn is_paid(&self) -> bool {
        let on_credits = self.rate_limit_type.as_deref() == Some("overage") && !self.is_rejected();
        let past_the_limit = self.is_rejected() && self.overage_status == Some(LimitStatus::Allowed);
        self.is_using_overage == Some(true) || self.overage_in_use == Some(true) || on_credits || past_the_limit
    }

    /// A 429 with no usage headers is reported as rejected too, but names no window.
    pub fn is_limit(&self) -> bool {
        self.is_rejected() && (self.rate_limit_type.is_some() || self.needs_credits())
    }

    fn is_rejected(&self) -> bool {
        self.status == Some(LimitStatus::Rejected)
    }

    fn needs_credits(&self) -> bool {
        self.error_code.as_deref() == Some("credits_required")
    }
}

/// A `rate_limit_event` that came with a response of `model`.
pub fn from_event(limit: &RateLimit, model: Option<&str>) -> UsageNews {
    let mut news = UsageNews::default();
    let claimed = limit.rate_limit_type.as_deref().unwrap_or_default();
    set(&mut news, claimed, heard(HeardWindow { utilization: limit.utilization, resets_at: limit.resets_at }));
    for (name, window) in limit.unified_windows.iter().flatten() {
        set(&mut news, name, window.and_then(heard));
    }
    if limit.is_rejected() || limit.is_using_overage == Some(true) {
        set(&mut news, claimed, heard(HeardWindow { utilization: Some(1.0), resets_at: limit.resets_at }));
    }

    let offered = limit.overage_status.map(|status| status == LimitStatus::Allowed);
    news.paid_extra = if limit.is_paid() || limit.overage_enabled == Some(true) { Some(true) } else { offered };
    // A spent window explains a bill until its reset. Any other bill comes from the model itself.
    if let Some(model) = model
        && !news.has_spent_window(model)
    {
        news.model_is_paid = Some((model.to_owned(), limit.is_paid()));
    }
    news
}

fn heard(window: HeardWindow) -> Option<Window> {
    let used = (window.utilization? * 1000.0).round() / 10.0;
    Some(Window::new(used, window.resets_at.map(|seconds| seconds as Time)))
}

fn reported(window: &ReportedWindow) -> Option<Window> {
    let resets_at = window.resets_at.as_deref().and_then(|time| time.parse::<jiff::Timestamp>().ok());
    Some(Window::new(window.utilization?, resets_at.map(|time| time.as_second())))
}

fn set(news: &mut UsageNews, name: &str, window: Option<Window>) {
    let Some(window) = window else { return };
    let model = match (name, name.strip_prefix("seven_day_")) {
        ("five_hour", _) => return news.five_hour = Some(window),
        ("seven_day", _) => return news.weekly = Some(window),
        // The share of the week that Fable may use before it draws on credits.
        (_, Some("overage_included")) => "fable",
        (_, None | Some("oauth_apps")) => return,
        (_, Some(model)) => model,
    };
    news.models.retain(|known| known.model != model);
    news.models.push(ModelWindow { model: model.to_owned(), window });
}

pub fn from_probe(answer: &Answer) -> Probe {
    let report = answer.rate_limits.as_ref();
    let pays_extra = report.and_then(|report| report.extra_usage.as_ref()?.is_enabled);
    let has_windows = report.map(|report| {
        [&report.five_hour, &report.seven_day].into_iter().flatten().any(|window| window.utilization.is_some())
    });
    let seat = match has_windows {
        Some(false) if pays_extra == Some(true) => Seat::Billed,
        Some(_) => Seat::Subscription,
        // Only this plan has seats that are billed by usage.
        None if answer.subscription_type.as_deref() == Some("enterprise") => Seat::PerhapsBilled,
        None => Seat::Unknown,
    };
    let usage = match (answer.rate_limits_available, report) {
        (None, _) => Err(say!("Claude Code did not answer", "Claude Code から応答がありません")),
        (Some(false), _) => Err(say!("this login does not report usage", "このログインでは使用量を取得できません")),
        (_, None) if std::env::var_os("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC").is_some() => Err(say!(
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC is set",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC が設定されています"
        )),
        // Without these keys the figures come from a cache that may be an hour old.
        (_, Some(report)) if report.limits.is_some() || report.model_scoped.is_some() => windows(report, pays_extra),
        _ => Err(say!("Claude Code could not fetch current figures", "Claude Code が最新の値を取得できませんでした")),
    };
    Probe { usage, seat, default_model: answer.model() }
}

fn windows(report: &UsageReport, paid_extra: Option<bool>) -> Result<UsageNews, Text> {
    let mut news = UsageNews { paid_extra, ..UsageNews::default() };
    for (name, window) in [
        ("five_hour", &report.five_hour),
        ("seven_day", &report.seven_day),
        ("seven_day_opus", &report.seven_day_opus),
        ("seven_day_sonnet", &report.seven_day_sonnet),
    ] {
        set(&mut news, name, window.as_ref().and_then(reported));
    }
    for window in report.model_scoped.iter().flatten() {
        let label = window.display_name.as_deref().unwrap_or_default().to_lowercase();
        if let Some(model) = label.split_whitespace().find(|word| *word != "claude") {
            set(&mut news, &format!("seven_day_{model}"), reported(window));
        }
    }
    if news.is_whole() {
        Ok(news)
    } else {
        Err(say!("the answer lacks a window", "応答に必要な値がありません"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn probed(limits: Value) -> Probe {
        from_probe(&serde_json::from_value(json!({ "rate_limits_available": true, "rate_limits": limits })).unwrap())
    }

    fn event(info: Value) -> UsageNews {
        from_event(&serde_json::from_value(info).unwrap(), Some("claude-opus-5"))
    }

    #[test]
    fn the_unit_belongs_to_the_source() {
        let window = json!({ "utilization": 1.0, "resets_at": "2027-01-02T06:55:21.5+00:00" });
        let limits = json!({ "limits": [], "five_hour": window, "seven_day": window, "seven_day_opus": window });
        let probed = probed(limits).usage.unwrap();
        assert_eq!(probed.five_hour, Some(Window { used: 1.0, resets_at: Some(1_798_872_921) }));
        assert_eq!(probed.models[0].model, "opus");

        let heard = event(json!({ "status": "allowed", "unifiedWindows": { "five_hour": { "utilization": 0.85 } } }));
        assert_eq!((heard.five_hour.unwrap().used, heard.weekly), (85.0, None));
    }

    #[test]
    fn a_missing_or_cached_answer_is_no_reading() {
        let window = json!({ "utilization": 0, "resets_at": null });
        for limits in [
            Value::Null,
            json!({ "five_hour": window, "seven_day": window }),
            json!({ "limits": [], "five_hour": window }),
        ] {
            assert!(probed(limits).usage.is_err());
        }
    }

    #[test]
    fn a_rejected_window_is_full() {
        let heard = event(json!({ "status": "rejected", "rateLimitType": "seven_day", "resetsAt": 99 }));
        assert_eq!(heard.weekly, Some(Window { used: 100.0, resets_at: Some(99) }));
    }

    #[test]
    fn every_sign_of_a_bill_marks_the_model_unless_a_spent_window_explains_it() {
        let paid = Some(("claude-opus-5".to_owned(), true));
        for sign in [
            json!({ "status": "allowed", "overageInUse": true }),
            json!({ "status": "allowed", "isUsingOverage": true }),
            json!({ "status": "allowed_warning", "rateLimitType": "overage" }),
            json!({ "status": "rejected", "rateLimitType": "five_hour", "overageStatus": "allowed_warning" }),
        ] {
            assert_eq!(event(sign.clone()).model_is_paid, paid, "{sign}");
        }
        let spent = event(
            json!({ "status": "rejected", "rateLimitType": "five_hour", "resetsAt": 99, "isUsingOverage": true }),
        );
        assert_eq!((spent.model_is_paid, spent.paid_extra), (None, Some(true)));
    }
}
