//! Changing the settings.

use serde::Deserialize;

use super::troubles;
use crate::{base::Result, context::Context, settings::Settings};

/// A setting and its new value, as typed; no value returns it to its default.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct SettingChange {
    pub key: String,
    pub value: Option<String>,
}

pub fn change_settings(context: &Context, changes: &[SettingChange]) -> Result<()> {
    Settings::set(
        &context.home,
        &changes.iter().map(|change| (change.key.as_str(), change.value.as_deref())).collect::<Vec<_>>(),
    )?;
    settings_changed(context)
}

/// Tells a running daemon, and lets it try at once whatever the change may have mended.
pub fn settings_changed(context: &Context) -> Result<()> {
    context.store.write(|tx| {
        troubles::try_again(context, tx)?;
        tx.announce();
        Ok(())
    })
}
