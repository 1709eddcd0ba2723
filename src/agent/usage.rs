//! Asking Claude Code about the account. Each source has its own unit, which is never guessed from the value.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Claude, Ending, Role,
    launch::{PLAIN, STREAMING},
    not_logged_in,
    stream::request,
};
use crate::{
    base::{Error, Result, Text, first_line},
    process::{Captured, capture, sweep},
    quota::{ModelWindow, Window},
    say,
};

const PATIENCE: Duration = Duration::from_secs(45);
const CHEAPEST_MODEL: &str = "haiku";

/// What one source said; a window that it did not mention is `None`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct UsageNews {
    pub five_hour: Option<Window>,
    pub weekly: Option<Window>,
    pub models: Vec<ModelWindow>,
    /// Whether the account would pay for use past the limit.
    pub paid_extra: Option<bool>,
}

impl UsageNews {
    pub fn is_whole(&self) -> bool {
        self.five_hour.is_some() && self.weekly.is_some()
    }

    fn set(&mut self, name: &str, window: Window) {
        match (name, name.strip_prefix("seven_day_")) {
            ("five_hour", _) => self.five_hour = Some(window),
            ("seven_day", _) => self.weekly = Some(window),
            (_, Some(model)) => {
                self.models.retain(|known| known.model != model);
                self.models.push(ModelWindow { model: model.to_owned(), window });
            }
            _ => {}
        }
    }
}

/// A `rate_limit_event`: fractions and Unix seconds.
pub fn from_event(info: &Value) -> UsageNews {
    let window = |from: &Value| {
        Some(Window {
            used: (from["utilization"].as_f64()? * 1000.0).round() / 10.0,
            resets_at: from["resetsAt"].as_i64(),
        })
    };
    let paid_extra = info["overageStatus"].as_str().map(|status| status != "rejected");
    let mut news = UsageNews { paid_extra, ..UsageNews::default() };
    let named = info["rateLimitType"].as_str().unwrap_or("five_hour");
    let unified =
        info["unifiedWindows"].as_object().into_iter().flatten().map(|(name, from)| (name.as_str(), window(from)));
    let exhausted = info["status"] == "rejected" || info["isUsingOverage"] == true;
    let full = exhausted.then(|| Window { used: 100.0, resets_at: info["resetsAt"].as_i64() });
    for (name, window) in [(named, window(info))].into_iter().chain(unified).chain([(named, full)]) {
        window.into_iter().for_each(|window| news.set(name, window));
    }
    news
}

/// The answer to `get_usage`: percent and RFC 3339.
fn from_probe(answer: &Value) -> Result<UsageNews, Text> {
    let limits = &answer["rate_limits"];
    if answer["rate_limits_available"] != true {
        return Err(say!("this login does not report usage", "このログインでは使用量を取得できません"));
    }
    if limits.is_null() && std::env::var_os("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC").is_some() {
        return Err(say!(
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC is set",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC が設定されています"
        ));
    }
    // Without these keys the figures come from a cache that may be an hour old.
    if limits["limits"].is_null() && limits["model_scoped"].is_null() {
        return Err(say!(
            "Claude Code could not fetch current figures",
            "Claude Code が最新の値を取得できませんでした"
        ));
    }
    let window = |from: &Value| {
        let resets_at = from["resets_at"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        Some(Window { used: from["utilization"].as_f64()?, resets_at: resets_at.map(|time| time.as_second()) })
    };
    let mut news = UsageNews { paid_extra: limits["extra_usage"]["is_enabled"].as_bool(), ..UsageNews::default() };
    let fixed =
        ["five_hour", "seven_day", "seven_day_opus", "seven_day_sonnet"].map(|name| (name.to_owned(), &limits[name]));
    let scoped = limits["model_scoped"].as_array().into_iter().flatten().filter_map(|from| {
        Some((format!("seven_day_{}", from["display_name"].as_str()?.split_whitespace().next()?.to_lowercase()), from))
    });
    for (name, from) in fixed.into_iter().chain(scoped) {
        window(from).into_iter().for_each(|window| news.set(&name, window));
    }
    Some(news)
        .filter(UsageNews::is_whole)
        .ok_or_else(|| say!("the answer lacks a window", "応答に必要な値がありません"))
}

impl Claude<'_> {
    fn ask(&self, args: &[&str], input: &str) -> Result<Captured> {
        let mut command = self.program()?;
        let answer =
            capture(command.args(args), input.as_bytes(), PATIENCE, 1 << 20).map_err(|error| self.missing(&error))?;
        if answer.code.is_none() {
            sweep(self.marker, None);
        }
        Ok(answer)
    }

    /// Reads usage without a model call. The inner error says why there is no reading.
    pub fn probe(&self) -> Result<Result<UsageNews, Text>> {
        let question = request("usage", &json!({ "subtype": "get_usage", "skip_behaviors": true }));
        let overrides = self.overrides().to_string();
        let answer =
            self.ask(&[&STREAMING[..], &PLAIN, &["--settings", &overrides]].concat(), &format!("{question}\n"))?;
        let mut events =
            answer.out.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        Ok(match events.find(|event| event["response"]["request_id"] == "usage") {
            Some(event) => from_probe(&event["response"]["response"]),
            None => Err(say!("Claude Code did not answer", "Claude Code から応答がありません")),
        })
    }

    /// Reads usage from the smallest possible run, for when the probe gives nothing. Also returns what that cost.
    pub fn ping(&self) -> Result<(Option<UsageNews>, f64)> {
        let mut news = None;
        let role = Role::Thinker { schema: None };
        let report =
            self.run_briefly(role, Some(CHEAPEST_MODEL), "Reply with the word ok.", PATIENCE * 2, &mut |heard| {
                news = Some(heard)
            })?;
        match report.ending {
            Ending::Refused(error) => Err(error),
            _ => Ok((news, report.dollars)),
        }
    }

    pub fn version(&self) -> Result<String> {
        let answer = self.ask(&["--version"], "")?;
        match answer.code {
            Some(0) => Ok(first_line(&String::from_utf8_lossy(&answer.out)).to_owned()),
            _ => Err(self.missing(&first_line(&answer.err))),
        }
    }

    /// How the user is logged in. Makes no request.
    pub fn login(&self) -> Result<String> {
        let status: Value = serde_json::from_slice(&self.ask(&["auth", "status"], "")?.out).unwrap_or_default();
        if status["loggedIn"] != true {
            return Err(not_logged_in());
        }
        if status["authMethod"] == "api_key" && !self.settings.quota.allow_paid {
            let message = say!(
                "Claude Code is logged in with an API key, which costs money.",
                "API キーでログインしているため、料金がかかります。"
            );
            return Err(Error::trouble("would_bill", message).hint(not_logged_in().hint.clone().unwrap_or_default()));
        }
        Ok(["authMethod", "subscriptionType"]
            .iter()
            .filter_map(|key| status[key].as_str())
            .collect::<Vec<_>>()
            .join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_belongs_to_the_source() {
        let window = json!({ "utilization": 1.0, "resets_at": "2027-01-02T06:55:21.5+00:00" });
        let limits = json!({ "limits": [], "five_hour": window, "seven_day": window, "seven_day_opus": window });
        let probed = from_probe(&json!({ "rate_limits_available": true, "rate_limits": limits })).unwrap();
        assert_eq!(probed.five_hour, Some(Window { used: 1.0, resets_at: Some(1_798_872_921) }));
        assert_eq!(probed.models[0].model, "opus");
        let heard =
            from_event(&json!({ "status": "allowed", "unifiedWindows": { "five_hour": { "utilization": 0.85 } } }));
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
            assert!(from_probe(&json!({ "rate_limits_available": true, "rate_limits": limits })).is_err());
        }
    }

    #[test]
    fn a_rejected_window_is_full() {
        let heard = from_event(&json!({ "status": "rejected", "rateLimitType": "seven_day", "resetsAt": 99 }));
        assert_eq!(heard.weekly, Some(Window { used: 100.0, resets_at: Some(99) }));
    }
}
