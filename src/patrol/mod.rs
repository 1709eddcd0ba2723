//! Patrols: standing rounds that look for work. Pure rules of when, where, and what is remembered.

mod brief;
mod schedule;
#[cfg(test)]
mod tests;
mod wait;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::{
    schedule::{Day, Pace},
    wait::PatrolWait,
};
use crate::{
    base::{Code, Error, Result, Text, Time, typed},
    keywords, say,
    task::{CancelReason, Candidate, Place, RoundKind, State, Status, Task, TaskId},
};

pub const BUILT_IN: [&str; 3] = ["bugs", "usability", "articles"];
const ARTICLES_PER_ROUND: usize = 3;
const REMEMBERED: usize = 300;

keywords! {
    #[derive(Default)]
    Kind { #[default] Survey = "survey", Direct = "direct" }
}

keywords! {
    /// How much the person uses a target.
    #[derive(Default)]
    Frequency { Rarely = "rarely", #[default] Normally = "normally", Often = "often" }
}

impl Frequency {
    fn weight(self) -> f64 {
        f64::from(self as u8 + 1)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Patrol {
    pub name: String,
    pub instructions: String,
    pub kind: Kind,
    pub pace: Pace,
    /// Starts whenever the gate allows, not only in an untouched five-hour window.
    pub anytime: bool,
    pub targets: Vec<Target>,
    /// The target that the person named for the next round.
    pub next_target: Option<PathBuf>,
    /// Since when it has had a target, from which a first round's lateness counts.
    pub on_since: Option<Time>,
    pub rounds: u32,
    pub last: Option<Visit>,
    /// The round or fix that is under way.
    pub open: Option<Visit>,
    pub picks: Option<Picks>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub place: Place,
    pub check: Option<String>,
    pub frequency: Frequency,
    /// Visits that it is owed. Each round pays one to the target that is owed most, which spreads them evenly.
    pub credit: f64,
    pub visits: u32,
    /// The last article that a round looked at.
    pub cursor: Option<String>,
    pub declined: Vec<String>,
    /// When a round last could not begin here; it is passed over for the rest of that day.
    pub blocked_at: Option<Time>,
    /// What has landed since the last publish.
    pub unpublished: Vec<(TaskId, String)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Visit {
    pub task: TaskId,
    pub at: Time,
    pub dir: PathBuf,
    pub articles: Vec<String>,
    pub result: Option<Text>,
}

/// A survey's candidates, waiting for the person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Picks {
    pub survey: TaskId,
    pub dir: PathBuf,
    pub candidates: Vec<Candidate>,
}

impl Target {
    pub fn has_declined(&self, candidate: &Candidate) -> bool {
        self.declined.iter().any(|title| typed::keyword(title) == typed::keyword(&candidate.title))
    }

    /// The articles after the cursor, from the start again once all have been seen.
    pub fn next_articles(&self, mut all: Vec<String>) -> Vec<String> {
        all.sort();
        let seen = all.partition_point(|article| Some(article) <= self.cursor.as_ref());
        all.iter().skip(if seen == all.len() { 0 } else { seen }).take(ARTICLES_PER_ROUND).cloned().collect()
    }
}

impl Patrol {
    /// A patrol with no history: built in, or the person's own and still without instructions.
    pub fn named(name: &str) -> Self {
        let kind = if name == "bugs" { Kind::Direct } else { Kind::Survey };
        Self { name: name.to_owned(), instructions: brief::built_in(name).to_owned(), kind, ..Self::default() }
    }

    pub fn reads_articles(&self) -> bool {
        self.name == "articles"
    }

    pub fn label(&self) -> Text {
        match self.name.as_str() {
            "bugs" => say!("Bugs", "バグ"),
            "usability" => say!("Usability", "使いやすさ"),
            "articles" => say!("Articles", "記事"),
            own => Text::verbatim(own),
        }
    }

    pub fn target(&mut self, dir: &std::path::Path) -> Result<&mut Target> {
        let (name, shown) = (self.name.clone(), dir.display());
        self.targets.iter_mut().find(|target| target.place.dir() == dir).ok_or_else(|| {
            Error::not_found(
                Code::NoTarget,
                say!("{shown} is not a target of {name}.", "{shown} は {name} の対象ではありません。"),
            )
            .hint(say!(
                "Add it: offpeak patrol target {name} FOLDER",
                "追加してください: offpeak patrol target {name} FOLDER"
            ))
        })
    }

    pub fn add_target(&mut self, place: Place, now: Time) -> &mut Target {
        self.on_since.get_or_insert(now);
        let at = self.targets.iter().position(|target| target.place.dir() == place.dir()).unwrap_or_else(|| {
            self.targets.push(Target { place, ..Target::default() });
            self.targets.len() - 1
        });
        &mut self.targets[at]
    }

    pub fn remove_target(&mut self, dir: &std::path::Path) -> Result<()> {
        let owed = self.target(dir)?.credit;
        self.targets.retain(|target| target.place.dir() != dir);
        // Credits keep summing to zero, so that a target added later starts level with the rest.
        let share = owed / self.targets.len() as f64;
        for target in &mut self.targets {
            target.credit += share;
        }
        self.next_target.take_if(|named| named == dir);
        self.picks.take_if(|picks| picks.dir == dir);
        if self.targets.is_empty() {
            self.on_since = None;
        }
        Ok(())
    }

    /// Where the next round goes, among the targets that are `available`.
    pub fn upcoming(&self, available: &dyn Fn(&Target) -> bool) -> Option<&Target> {
        let total: f64 = self.targets.iter().map(|target| target.frequency.weight()).sum();
        let owed = |target: &Target| target.credit + target.frequency.weight() / total;
        let candidates = || self.targets.iter().rev().filter(|target| available(target));
        let named = candidates().find(|target| Some(target.place.dir()) == self.next_target);
        named.or_else(|| candidates().max_by(|a, b| owed(a).total_cmp(&owed(b))))
    }

    /// Pays a visit to `dir`. Credits are bounded, so a target that was long out of reach gets no run of visits.
    fn count_visit(&mut self, dir: &std::path::Path) {
        let total: f64 = self.targets.iter().map(|target| target.frequency.weight()).sum();
        for target in &mut self.targets {
            let visited = target.place.dir() == dir;
            target.credit = (target.credit + target.frequency.weight() / total - f64::from(visited)).clamp(-1.5, 1.5);
            target.visits += u32::from(visited);
        }
        self.next_target.take_if(|named| named == dir);
    }

    /// Follows one of this patrol's tasks into its new state.
    pub fn settle(&mut self, task: &Task, now: Time) {
        let Some((job, round)) = task.job().and_then(|job| Some((job, job.round.as_ref()?))) else { return };
        let dir = task.place().map(Place::dir).unwrap_or_default();
        if self.reads_articles()
            && job.progress.has_change()
            && let Ok(target) = self.target(&dir)
        {
            let listed = target.unpublished.iter().position(|(id, _)| *id == task.id);
            match (&task.status, listed) {
                (Status::Cancelled(CancelReason::Undone), Some(at)) => {
                    target.unpublished.remove(at);
                }
                (Status::Cancelled(CancelReason::Undone), None) => {
                    target.unpublished.push((task.id, format!("Undo: {}", task.title)))
                }
                (Status::Done { .. }, _) => target.unpublished.push((task.id, task.title.clone())),
                _ => {}
            }
        }
        if !task.state().has_ended() && task.state() != State::Approval {
            return;
        }
        let result = match (task.explain(), round.candidates.len()) {
            (Some(reason), _) => reason.text,
            (None, found @ 1..) => say!("Found {found} to pick from", "候補が {found} 件見つかりました"),
            (None, 0) if job.progress.has_change() => {
                say!("Landed: ", "反映: ").joined(&job.progress.evidence.change_summary())
            }
            (None, 0) => say!("Found nothing", "何も見つかりませんでした"),
        };
        let mut open = self.open.take_if(|open| open.task == task.id);
        // A fix that a person picked does not count as a round.
        if round.kind == RoundKind::Fix {
            open = None;
        }
        // A round that stopped before it spent anything does not use up the patrol's day.
        if open.is_some() && task.state() == State::Failed && !job.progress.is_underway() {
            if let Ok(target) = self.target(&dir) {
                target.blocked_at = Some(now);
            }
            return;
        }
        if let Some(visit) = open {
            self.rounds += 1;
            self.count_visit(&dir);
            self.last = Some(visit);
        }
        if !round.candidates.is_empty() && task.state() == State::Done && self.target(&dir).is_ok() {
            // A survey that was retried by hand adds to what waits, and never replaces it.
            let picks = self.picks.get_or_insert(Picks { survey: task.id, dir: dir.clone(), candidates: Vec::new() });
            if picks.dir == dir {
                picks.candidates.extend_from_slice(&round.candidates);
            }
        }
        let Some(last) = self.last.as_mut().filter(|last| last.task == task.id) else { return };
        last.result = Some(result);
        let cursor = last.articles.last().cloned();
        if task.state() == State::Done
            && let Ok(target) = self.target(&dir)
        {
            target.cursor = cursor;
        }
    }

    /// Ends the wait for picks. Returns the chosen candidates, by their numbers from 1; the rest are declined.
    pub fn pick(&mut self, survey: Option<TaskId>, numbers: &[usize]) -> Result<Picks> {
        let name = &self.name;
        let Some(picks) = self.picks.clone().filter(|picks| survey.is_none_or(|survey| survey == picks.survey)) else {
            return Err(Error::conflict(
                Code::NoPicks,
                say!("{name} has no such candidates waiting.", "{name} に選択待ちの候補はありません。"),
            )
            .hint(say!("offpeak patrol list shows what waits.", "offpeak patrol list で確認できます。")));
        };
        let count = picks.candidates.len();
        if let Some(stray) = numbers.iter().find(|number| !(1..=count).contains(*number)) {
            return Err(Error::invalid(
                Code::NoCandidate,
                say!("There is no candidate {stray}.", "候補 {stray} はありません。"),
            )
            .hint(say!("Choose from 1 to {count}.", "1 から {count} の中から選んでください。")));
        }
        let (chosen, declined): (Vec<_>, Vec<_>) =
            (1..).zip(picks.candidates).partition(|(number, _)| numbers.contains(number));
        let remembered = &mut self.target(&picks.dir)?.declined;
        remembered.extend(declined.into_iter().map(|(_, candidate)| candidate.title));
        remembered.drain(..remembered.len().saturating_sub(REMEMBERED));
        self.picks = None;
        Ok(Picks { candidates: chosen.into_iter().map(|(_, candidate)| candidate).collect(), ..picks })
    }
}
