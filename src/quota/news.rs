//! What an agent reports about its account: usage, and whether using it costs money.

use serde::{Deserialize, Serialize};

use super::{ModelWindow, Window};
use crate::{
    base::{Result, Text},
    say,
};

/// What one source said. Whatever it did not mention is `None`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct UsageNews {
    pub five_hour: Option<Window>,
    pub weekly: Option<Window>,
    pub models: Vec<ModelWindow>,
    /// Whether the account would pay for use past the limit.
    pub paid_extra: Option<bool>,
    /// A model that answered while its windows had room, and whether that answer was billed.
    pub model_is_paid: Option<(String, bool)>,
}

impl UsageNews {
    pub fn is_whole(&self) -> bool {
        self.five_hour.is_some() && self.weekly.is_some()
    }

    /// Whether a window that counts `model` is full until a known time.
    pub fn has_spent_window(&self, model: &str) -> bool {
        let scoped = self.models.iter().filter(|scoped| scoped.counts(model)).map(|scoped| &scoped.window);
        let mut windows = self.five_hour.iter().chain(&self.weekly).chain(scoped);
        windows.any(|window| window.used >= 100.0 && window.resets_at.is_some())
    }
}

/// What an agent can tell without a request to a model.
#[derive(Debug, Clone)]
pub struct Probe {
    /// The error says why there is no reading.
    pub usage: Result<UsageNews, Text>,
    pub seat: Seat,
    /// The model of a task that names none.
    pub default_model: Option<String>,
}

/// How an account pays for a request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    #[default]
    Unknown,
    /// Its plan has both kinds of seat, and its usage cannot be read.
    PerhapsBilled,
    Subscription,
    /// It has no windows, and every request is billed.
    Billed,
}

pub fn paid_model_words(model: &str) -> Text {
    say!(
        "{model} is paid from usage credits on this account. Choose another model, turn extra usage off for the account, or set quota.allow_paid to true",
        "{model} はこのアカウントでは有料のクレジットを使います。別のモデルを選ぶか、アカウントの追加使用をオフにするか、quota.allow_paid を true にしてください"
    )
}
