//! When a patrol's next round is due.

use std::{fmt, str::FromStr};

use jiff::{civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{Patrol, PatrolWait, Target};
use crate::{
    base::{Code, DAY, Error, HOUR, Result, Text, Time, clip, timestamp, typed},
    quota::Window,
    say,
};

/// Days past due after which a patrol says that it is late.
const LONG_OVERDUE: i64 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Pace {
    Days(u16),
    /// Round after round, for as long as the gate allows.
    Continuous,
    ByHand,
}

impl Default for Pace {
    fn default() -> Self {
        Self::Days(1)
    }
}

impl FromStr for Pace {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let word = typed::keyword(text).replace("by-hand", "by hand");
        let days = word.trim_start_matches("every").trim_end_matches(['d', 'a', 'y', 's', '日']).trim().parse();
        match (word.as_str(), days) {
            ("daily", _) => Ok(Self::Days(1)),
            ("weekly", _) => Ok(Self::Days(7)),
            ("continuous", _) => Ok(Self::Continuous),
            ("by hand" | "manual", _) => Ok(Self::ByHand),
            (_, Ok(days @ 1..=365)) => Ok(Self::Days(days)),
            _ => {
                let text = clip(text, 40);
                Err(Error::invalid(
                    Code::BadPace,
                    say!("\"{text}\" is not a pace.", "「{text}」は頻度として使えません。"),
                )
                .hint(say!(
                    "Use daily, weekly, every 3 days, continuous or by hand.",
                    "daily、weekly、every 3 days、continuous、by hand のどれかにしてください。"
                )))
            }
        }
    }
}

impl Pace {
    pub fn label(self) -> Text {
        match self {
            Self::Days(1) => say!("daily", "毎日"),
            Self::Days(7) => say!("weekly", "毎週"),
            Self::Days(days) => say!("every {days} days", "{days} 日ごと"),
            Self::Continuous => say!("continuous", "連続"),
            Self::ByHand => say!("by hand", "手動"),
        }
    }
}

impl fmt::Display for Pace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.label().fmt(f)
    }
}

impl TryFrom<String> for Pace {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Pace> for String {
    fn from(pace: Pace) -> Self {
        pace.to_string()
    }
}

/// The moment at which patrols are judged.
#[derive(Debug, Clone, Copy)]
pub struct Day<'a> {
    pub now: Time,
    pub zone: &'a TimeZone,
    pub five_hour: Option<Window>,
    /// When a round last began at 0%.
    pub opened_at: Option<Time>,
}

impl Day<'_> {
    fn date(&self, at: Time) -> Date {
        self.zone.to_datetime(timestamp(at)).date()
    }

    pub fn is_today(&self, at: Time) -> bool {
        self.date(at) == self.date(self.now)
    }

    /// Local midnight, `days` calendar days after `at`.
    fn midnight_after(&self, at: Time, days: u16) -> Time {
        let date = self.date(at).saturating_add(jiff::Span::new().days(days));
        self.zone.to_timestamp(date.into()).map_or(at + i64::from(days) * DAY, |midnight| midnight.as_second())
    }

    /// Whether the five-hour window is untouched. Unknown usage is not.
    pub fn is_untouched(&self) -> bool {
        self.five_hour
            .is_some_and(|window| window.used < 1.0 || window.resets_at.is_some_and(|reset| reset <= self.now))
    }

    /// Whether the day's first round opened the window that is still running.
    fn follows_first_round(&self) -> bool {
        self.opened_at.is_some_and(|at| self.is_today(at) && (0..5 * HOUR).contains(&(self.now - at)))
    }

    pub fn can_visit(&self, target: &Target) -> bool {
        !target.blocked_at.is_some_and(|at| self.is_today(at))
    }
}

impl Patrol {
    /// Why not even "Run now" can start a round.
    pub fn refusal(&self) -> Option<PatrolWait> {
        if self.targets.is_empty() {
            Some(PatrolWait::Off)
        } else if self.picks.is_some() {
            Some(PatrolWait::Picks)
        } else {
            self.open.as_ref().map(|open| PatrolWait::UnderWay(open.task))
        }
    }

    /// When the next round falls due. It depends only on the last one, so missed days do not pile up.
    pub fn due_at(&self, day: &Day) -> Time {
        match (&self.last, self.pace) {
            // A last round in the future dates from before the clock was set back.
            (Some(last), Pace::Days(days)) if last.at <= day.now + DAY => day.midnight_after(last.at, days),
            (Some(last), _) => last.at.min(day.now),
            (None, _) => self.on_since.unwrap_or_default().min(day.now),
        }
    }

    /// Why no round starts by itself now, as far as the patrol's own rules go.
    pub fn wait(&self, day: &Day) -> Option<PatrolWait> {
        if let Some(refusal) = self.refusal() {
            return Some(refusal);
        }
        let due = self.due_at(day);
        if self.pace == Pace::ByHand {
            Some(PatrolWait::ByHand)
        } else if due > day.now {
            Some(PatrolWait::NotDue { until: due })
        } else if !self.targets.iter().any(|target| day.can_visit(target)) {
            Some(PatrolWait::Blocked { until: day.midnight_after(day.now, 1) })
        } else if self.anytime || self.pace == Pace::Continuous || day.is_untouched() || day.follows_first_round() {
            None
        } else {
            Some(PatrolWait::WindowInUse { until: day.five_hour.and_then(|window| window.resets_at) })
        }
    }

    pub fn lateness(&self, day: &Day) -> Option<Text> {
        let days = (day.now - self.due_at(day)) / DAY;
        let scheduled = self.pace != Pace::ByHand && !self.targets.is_empty() && self.open.is_none();
        (scheduled && days >= LONG_OVERDUE).then(|| say!("Overdue by {days} days.", "{days} 日遅れています。"))
    }

    /// The patrols that may start now. The one that has waited longest is first, so none starves another.
    pub fn due<'a>(patrols: &'a [Self], day: &Day) -> Vec<&'a Self> {
        let mut due: Vec<_> = patrols.iter().filter(|patrol| patrol.wait(day).is_none()).collect();
        due.sort_by_key(|patrol| patrol.last.as_ref().map(|last| (last.at, last.task)));
        due
    }
}
