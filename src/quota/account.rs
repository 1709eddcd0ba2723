//! What is known about one account: its usage, its habits, and whether using it costs money.

use serde::{Deserialize, Serialize};

use super::{Habits, Probe, Reading, Seat, UsageNews};
use crate::base::{Text, Time};

/// An account that pays for extra usage is stopped at this percent, since the step past the limit is billed.
pub const PAID_MARGIN: f64 = 97.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub reading: Option<Reading>,
    pub habits: Habits,
    pub paid_extra: bool,
    pub seat: Seat,
    /// The models that were billed while their windows had room.
    pub paid_models: Vec<String>,
    pub queue_dollars: f64,
    pub runs_finished: u64,
    pub last_probe: Option<Time>,
    pub probe_failures: u32,
    pub last_ping: Option<Time>,
    /// Why the last probe gave nothing.
    pub unknown_because: Option<Text>,
    /// A run has been active since the last sample.
    pub ran: bool,
}

impl Account {
    pub fn hear(&mut self, news: UsageNews, allow_paid: bool, now: Time) {
        self.paid_extra = news.paid_extra.unwrap_or(self.paid_extra);
        match &news.model_is_paid {
            Some((model, true)) if !self.paid_models.contains(model) && !self.is_near_a_limit(&news, now) => {
                self.paid_models.push(model.clone())
            }
            // Only a person's leave to pay can lead to a response that shows the model to be free again.
            Some((model, false)) if allow_paid => self.paid_models.retain(|paid| paid != model),
            _ => {}
        }
        self.reading = merged(self.reading.take(), news, now);
    }

    pub fn hear_probe(&mut self, probe: Probe, now: Time) {
        self.last_probe = Some(now);
        let is_certain = matches!(probe.seat, Seat::Subscription | Seat::Billed);
        if is_certain || (probe.seat == Seat::PerhapsBilled && self.seat == Seat::Unknown && self.reading.is_none()) {
            self.seat = probe.seat;
        }
        match probe.usage {
            Ok(news) => {
                // With extra usage off, no model can be billed.
                if news.paid_extra == Some(false) {
                    self.paid_models.clear();
                }
                self.probe_failures = 0;
                self.hear(news, false, now);
            }
            Err(why) => {
                self.probe_failures = self.probe_failures.saturating_add(1);
                self.unknown_because = Some(why);
            }
        }
    }

    /// Whether a main window that `news` leaves out was all but spent, which explains a bill as well as a paid model.
    fn is_near_a_limit(&self, news: &UsageNews, now: Time) -> bool {
        let Some(reading) = &self.reading else { return false };
        [(news.five_hour, reading.five_hour), (news.weekly, reading.weekly)]
            .iter()
            .any(|(heard, known)| heard.is_none() && known.used >= PAID_MARGIN && known.resets_at > Some(now))
    }
}

/// Windows that the news leaves out are kept, but the reading is only as fresh as its older main window.
fn merged(old: Option<Reading>, news: UsageNews, now: Time) -> Option<Reading> {
    let is_whole = news.is_whole();
    let Some(old) = old else {
        return Some(Reading { at: now, five_hour: news.five_hour?, weekly: news.weekly?, models: news.models });
    };
    let mut models = old.models;
    models.retain(|known| known.window.resets_at > Some(now) && news.models.iter().all(|new| new.model != known.model));
    models.extend(news.models);
    Some(Reading {
        at: if is_whole { now } else { old.at },
        five_hour: news.five_hour.unwrap_or(old.five_hour),
        weekly: news.weekly.unwrap_or(old.weekly),
        models,
    })
}
