//! What is checked before the message is sent, while refusing still costs nothing.

use super::{
    events::{Account, Answer},
    failure,
};
use crate::{
    base::{Cause, Code, Error, Result},
    say,
    settings::Settings,
};

/// The first version that knows `--restricted`, and that can be told not to read files which a message mentions.
const OLDEST: [u32; 3] = [2, 1, 280];

/// A wrapper that prints no version number is given the benefit of the doubt.
pub fn expect_recent(version: &str) -> Result<()> {
    let first_word = version.split_whitespace().next().unwrap_or_default();
    let numbers: Vec<u32> = first_word.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    if numbers.len() < OLDEST.len() || numbers[..] >= OLDEST[..] {
        return Ok(());
    }
    let oldest = OLDEST.map(|number| number.to_string()).join(".");
    let message = say!(
        "Claude Code {first_word} is too old; offpeak needs {oldest} or newer.",
        "Claude Code {first_word} は古すぎます。{oldest} 以降が必要です。"
    );
    Err(Error::trouble(Code::AgentTooOld, message)
        .hint(say!("Run: claude update", "claude update を実行してください。")))
}

/// Refuses to go on with no login, or with one that bills something other than the subscription.
pub fn expect_login(account: &Account, settings: &Settings) -> Result<()> {
    let key = account.api_key_source.as_deref().filter(|source| *source != "none");
    let token = account.token_source.as_deref();
    let paid_token = token.filter(|source| matches!(*source, "ANTHROPIC_AUTH_TOKEN" | "apiKeyHelper"));
    let provider = account.api_provider.as_deref().filter(|provider| *provider != "firstParty");
    match key.or(paid_token).or(provider) {
        Some(source) if !settings.quota.allow_paid => Err(failure::would_bill(source)),
        None if token == Some("none") => Err(failure::not_logged_in()),
        _ => Ok(()),
    }
}

/// `wants_auto` says that the run was started in auto mode.
pub fn expect_fit(answer: &Answer, settings: &Settings, wants_auto: bool) -> Result<()> {
    if let Some(account) = &answer.account {
        expect_login(account, settings)?;
    }
    let model = answer.model();
    let mut listed = answer.models.iter().flatten().filter(|info| model.is_some() && info.resolved_model == model);
    if !settings.quota.allow_paid {
        if answer.fast_mode_state.as_deref() == Some("on") {
            return Err(failure::would_bill("fast mode"));
        }
        // The list of models says so only in the words that it shows to people.
        let is_paid = |description: &str| description.contains("usage credits") || description.contains("extra usage");
        if listed.clone().any(|info| info.description.as_deref().is_some_and(is_paid)) {
            return Err(failure::paid_model(model.as_deref().unwrap_or_default()));
        }
    }
    // Where auto mode is not offered, the program starts in another mode without a word.
    if wants_auto && answer.current_permission_mode.as_deref().is_some_and(|mode| mode != "auto") {
        let is_the_model = listed.any(|info| info.supports_auto_mode != Some(true));
        return Err(failure::no_auto_mode().caused_by(if is_the_model { Cause::Model } else { Cause::Machine }));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::expect_recent;

    #[test]
    fn versions_are_compared_by_number() {
        for old in ["2.1.239 (Claude Code)", "2.1.99", "1.9.999-beta"] {
            assert!(expect_recent(old).is_err(), "{old}");
        }
        for recent in ["2.1.280 (Claude Code)", "2.1.1000", "2.10.0", "3.0.0-rc.1", "my wrapper"] {
            assert!(expect_recent(recent).is_ok(), "{recent}");
        }
    }
}
