//! Patrols: managing them, and turning their rounds into ordinary tasks.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{NewTask, Publication, Queue, act::Control, add, create, outlook::Outlook, view::rfc3339};
use crate::{
    base::{Error, Lang, Result, Text, clip, first_line, limits, typed},
    patrol::{BUILT_IN, Day, Frequency, Kind, Pace, Patrol, Target, Visit},
    say,
    store::{Record, Tx},
    task::{Candidate, Event, Place, Reason, Round, RoundKind, State, Suite, Task, TaskId},
    workspace::detect,
};

impl Record for Patrol {
    const KIND: &str = "patrol";
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum PatrolAction {
    /// Defines a patrol, or changes one.
    Set {
        instructions: Option<String>,
        kind: Option<Kind>,
        pace: Option<String>,
        anytime: Option<bool>,
    },
    /// Adds a target, or changes one.
    Target {
        dir: String,
        check: Option<String>,
        frequency: Option<Frequency>,
    },
    Untarget {
        dir: String,
    },
    /// Names the target of the next round.
    Next {
        dir: String,
    },
    Run,
    /// Queues a fix for the candidates with these numbers, counted from 1, and declines the rest.
    Pick {
        #[serde(default)]
        items: Vec<usize>,
        instruction: Option<String>,
        survey: Option<TaskId>,
    },
    Dismiss {
        survey: Option<TaskId>,
    },
    Delete,
}

pub struct PatrolView {
    pub patrol: Patrol,
    /// When and why it runs next, or does not.
    pub reason: Reason,
    pub upcoming: Option<Place>,
    /// For each target that has a publish command: that command, and its last run.
    pub publishing: Vec<(Place, String, Option<Publication>)>,
}

/// Follows a round's task into its new state.
pub(super) fn settle(tx: &mut Tx, task: &Task) -> Result<()> {
    let Some(round) = task.job.as_ref().and_then(|job| job.round.as_ref()) else { return Ok(()) };
    let Some(mut patrol) = tx.get::<Patrol>(&round.patrol)? else { return Ok(()) };
    patrol.settle(task, tx.now);
    tx.put(&round.patrol, &patrol)
}

/// A round that is deleted counts as cancelled, or its patrol would wait for it for ever.
pub(super) fn forget(tx: &mut Tx, task: &Task) -> Result<()> {
    if task.state.has_ended() {
        return Ok(());
    }
    settle(
        tx,
        &Task {
            state: State::Cancelled,
            reason: Some(Reason::new("deleted", say!("Deleted", "削除しました"))),
            ..task.clone()
        },
    )
}

impl Outlook {
    fn day(&self) -> Day<'_> {
        let five_hour = self.account.reading.as_ref().map(|reading| reading.five_hour);
        Day { now: self.now, zone: &self.zone, five_hour, opened_at: self.control.patrols_opened_at }
    }

    fn upcoming<'a>(&self, patrol: &'a Patrol, by_hand: bool) -> Option<&'a Target> {
        let is_free =
            |target: &Target| self.day().can_visit(target) && self.crowded(&target.place, TaskId::default()).is_none();
        patrol.upcoming(&|target| self.has(&target.place) && (by_hand || is_free(target)))
    }
}

impl Queue {
    /// The built-in patrols, then the person's own, from the store and from the settings.
    pub(super) fn patrols_in(&self, tx: &mut Tx) -> Result<Vec<Patrol>> {
        let mut patrols: Vec<_> = BUILT_IN.iter().map(|name| Patrol::named(name)).collect();
        let at = |patrols: &mut Vec<Patrol>, name: &str| {
            patrols.iter().position(|patrol| patrol.name == name).unwrap_or_else(|| {
                patrols.push(Patrol::named(name));
                patrols.len() - 1
            })
        };
        for (name, stored) in tx.each::<Patrol>()? {
            let at = at(&mut patrols, &name);
            patrols[at] = stored;
        }
        for (name, defined) in self.settings().patrols.iter().filter(|(_, defined)| !defined.instructions.is_empty()) {
            let at = at(&mut patrols, name);
            (patrols[at].instructions, patrols[at].kind) = (defined.instructions.clone(), defined.kind.parse()?);
        }
        Ok(patrols)
    }

    pub(super) fn patrol(&self, tx: &mut Tx, name: &str) -> Result<Patrol> {
        let name = typed::keyword(name);
        self.patrols_in(tx)?.into_iter().find(|patrol| patrol.name == name).ok_or_else(|| {
            Error::not_found("no_patrol", say!("There is no patrol {name}.", "{name} というパトロールはありません。"))
                .hint(say!("offpeak patrol list shows them.", "offpeak patrol list で確認できます。"))
        })
    }

    pub(super) fn change_patrol<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Patrol, &mut Tx) -> Result<T>,
    ) -> Result<T> {
        self.store.write(|tx| {
            let mut patrol = self.patrol(tx, name)?;
            let result = change(&mut patrol, tx)?;
            tx.put(&patrol.name, &patrol).map(|()| result)
        })
    }

    pub fn patrols(&self) -> Result<Vec<PatrolView>> {
        self.store.read(|tx| {
            let viewer = self.viewer(tx)?;
            let (outlook, day) = (&viewer.outlook, viewer.outlook.day());
            let patrols = self.patrols_in(tx)?.into_iter().map(|patrol| {
                let upcoming = outlook.upcoming(&patrol, false).map(|target| target.place.clone());
                let waiting = |code, text| Some(Reason::new(code, text));
                let reason =
                    patrol.wait(&day).or_else(|| match (&upcoming, outlook.occupant().or(viewer.next.as_ref())) {
                        (None, _) => waiting(
                            "no_target",
                            say!(
                                "No target is free: changes there wait for you, or its folder is elsewhere",
                                "空いている対象がありません（承認待ちが多いか、フォルダが別のマシンにあります）"
                            ),
                        ),
                        (_, Some(_)) => waiting(
                            "tasks_first",
                            say!("Due; ordinary tasks go first", "実行予定です。通常のタスクを先に実行します"),
                        ),
                        _ => viewer.no_daemon().or_else(|| outlook.closed_for(&Default::default(), false)),
                    });
                let mut reason = viewer.worded(
                    reason.unwrap_or_else(|| Reason::new("starting", say!("Starting now", "まもなく開始します"))),
                );
                reason.text = patrol.lateness(&day).map_or(reason.text.clone(), |late| late.then(&reason.text));
                Ok(PatrolView { publishing: self.publishing(tx, &patrol)?, patrol, reason, upcoming })
            });
            patrols.collect()
        })
    }

    /// The patrol whose turn it is, by its own rules.
    pub(super) fn due_patrol(&self, tx: &mut Tx, outlook: &Outlook) -> Result<Option<String>> {
        let patrols = self.patrols_in(tx)?;
        let due =
            Patrol::due(&patrols, &outlook.day()).into_iter().find(|patrol| outlook.upcoming(patrol, false).is_some());
        Ok(due.map(|patrol| patrol.name.clone()))
    }

    /// Returns the task that the action queued, if any.
    pub fn act_on_patrol(&self, name: &str, action: PatrolAction) -> Result<Option<TaskId>> {
        let known_dir =
            |dir: &str| self.place(dir).map_or_else(|_| typed::path(dir, &self.home.user), |place| place.dir());
        match action {
            PatrolAction::Run => return self.begin_round(name, true),
            PatrolAction::Pick { items, instruction, survey } => {
                return self.pick(name, survey, &items, typed::filled(instruction.as_deref())).map(Some);
            }
            PatrolAction::Dismiss { survey } => {
                self.change_patrol(name, |patrol, _| patrol.pick(survey, &[]).map(drop))?
            }
            PatrolAction::Set { instructions, kind, pace, anytime } => {
                let pace = typed::filled(pace.as_deref()).map(|pace| pace.parse()).transpose()?;
                self.define_patrol(name, typed::filled(instructions.as_deref()), kind, pace, anytime)?;
            }
            PatrolAction::Target { dir, check, frequency } => {
                let (place, check) = (self.place(&dir)?, add::command(check.as_deref())?);
                self.job(&place, &NewTask::default(), &mut Vec::new())?;
                self.change_patrol(name, |patrol, tx| {
                    let target = patrol.add_target(place.clone(), tx.now);
                    target.check = check.or(target.check.take()).or_else(|| self.default_check(&place));
                    (target.frequency, target.blocked_at) = (frequency.unwrap_or(target.frequency), None);
                    Ok(())
                })?;
            }
            PatrolAction::Untarget { dir } => {
                self.change_patrol(name, |patrol, _| patrol.remove_target(&known_dir(&dir)))?
            }
            PatrolAction::Next { dir } => self.change_patrol(name, |patrol, _| {
                patrol.next_target = Some(patrol.target(&known_dir(&dir))?.place.dir());
                Ok(())
            })?,
            PatrolAction::Delete => {
                let name = self.store.read(|tx| self.patrol(tx, name))?.name;
                if self.settings().patrols.contains_key(&name) {
                    let keys = ["instructions", "kind"].map(|key| format!("patrols.{name}.{key}"));
                    crate::settings::Settings::set(&self.home, &keys.each_ref().map(|key| (key.as_str(), None)))?;
                }
                self.store.write(|tx| tx.delete::<Patrol>(&name))?;
            }
        }
        Ok(None)
    }

    fn define_patrol(
        &self,
        name: &str,
        instructions: Option<String>,
        kind: Option<Kind>,
        pace: Option<Pace>,
        anytime: Option<bool>,
    ) -> Result<()> {
        let name = typed::keyword(name);
        limits::within(instructions.as_ref().map_or(0, String::len), limits::COMMAND_BYTES, || {
            say!("The text", "本文")
        })?;
        if name.is_empty()
            || name.len() > limits::NAME_BYTES
            || !name.chars().all(|c| c.is_alphanumeric() || " -_".contains(c))
        {
            return Err(Error::invalid(
                "bad_name",
                say!(
                    "A patrol's name takes letters, digits, spaces and dashes.",
                    "パトロールの名前に使えるのは、文字・数字・空白・ハイフンです。"
                ),
            ));
        }
        // Where the settings define it, they are what has to change.
        if self.settings().patrols.get(&name).is_some_and(|defined| !defined.instructions.is_empty()) {
            let changes = [("instructions", instructions.as_deref()), ("kind", kind.map(Kind::as_str))];
            let mut changes = changes.into_iter().filter(|(_, value)| value.is_some());
            changes.try_for_each(|(key, value)| {
                crate::settings::Settings::set(&self.home, &[(&format!("patrols.{name}.{key}"), value)])
            })?;
        }
        self.store.write(|tx| {
            let mut patrol = match (self.patrol(tx, &name), &instructions) {
                (Err(error), None) => {
                    return Err(error
                        .hint(say!("To define it, give its instructions.", "新しく作るには指示を書いてください。")));
                }
                (found, _) => found.unwrap_or_else(|_| Patrol::named(&name)),
            };
            patrol.instructions = instructions.unwrap_or(patrol.instructions);
            (patrol.kind, patrol.pace) = (kind.unwrap_or(patrol.kind), pace.unwrap_or(patrol.pace));
            patrol.anytime = anytime.unwrap_or(patrol.anytime);
            tx.put(&name, &patrol)
        })
    }

    /// Queues a round. `None` if, on a closer look, none is due: another machine may have got there first.
    pub fn begin_round(&self, name: &str, by_hand: bool) -> Result<Option<TaskId>> {
        let objection = |patrol: &Patrol, outlook: &Outlook| match (by_hand, patrol.refusal()) {
            (true, Some(refusal)) => Err(Error::conflict("patrol_waits", refusal.text)),
            _ => Ok(!by_hand && patrol.wait(&outlook.day()).is_some()),
        };
        let (patrol, target, all) = self.store.read(|tx| {
            let (patrol, outlook) = (self.patrol(tx, name)?, self.outlook(tx)?);
            let objected = objection(&patrol, &outlook)?;
            let target = outlook.upcoming(&patrol, by_hand).filter(|_| !objected).cloned();
            Ok((patrol, target, self.patrols_in(tx)?))
        })?;
        let Some(target) = target else {
            return if by_hand {
                Err(crate::workspace::missing_folder(&patrol.targets[0].place.dir()))
            } else {
                Ok(None)
            };
        };
        let place = self.settings().localise(&target.place).unwrap_or(target.place.clone());
        let articles =
            if patrol.reads_articles() { target.next_articles(detect::articles(&place.dir())) } else { Vec::new() };
        let kind = if patrol.kind == Kind::Direct { RoundKind::Direct } else { RoundKind::Survey };
        let title = format!("{} patrol: {}", patrol.label(), place.dir().file_name().unwrap_or_default().display());
        let drafted = self.round_task(&patrol, &target, &all, kind, title, patrol.round_prompt(&target, &articles));
        self.change_patrol(name, |patrol, tx| {
            let outlook = self.outlook(tx)?;
            if objection(patrol, &outlook)? {
                return Ok(None);
            }
            let mut task = match drafted {
                Err(error) if !by_hand => {
                    patrol.target(&target.place.dir())?.blocked_at = Some(tx.now);
                    let note = patrol.label().joined(&Text::verbatim(": ")).joined(&error.text());
                    return tx.record(None, Event::notable("failed", note)).map(|()| None);
                }
                drafted => drafted?,
            };
            task.job_mut()?.urgent = by_hand;
            let id = create(tx, task, Event::new("added", say!("A patrol's round", "パトロールの巡回")))?.id;
            patrol.open = Some(Visit { task: id, at: tx.now, dir: target.place.dir(), articles, result: None });
            if outlook.day().is_untouched() {
                tx.update("", |control: &mut Control| control.patrols_opened_at = Some(outlook.now))?;
            }
            Ok(Some(id))
        })
    }

    fn pick(&self, name: &str, survey: Option<TaskId>, items: &[usize], instruction: Option<String>) -> Result<TaskId> {
        if items.is_empty() && instruction.is_none() {
            return Err(Error::invalid("nothing_picked", say!("Nothing was chosen.", "何も選ばれていません。")).hint(
                say!(
                    "Choose a candidate, write an instruction, or dismiss them all.",
                    "候補を選ぶか、指示を書くか、すべて却下してください。"
                ),
            ));
        }
        let (mut patrol, all) = self.store.read(|tx| Ok((self.patrol(tx, name)?, self.patrols_in(tx)?)))?;
        let picks = patrol.pick(survey, items)?;
        let target = patrol.target(&picks.dir)?.clone();
        let subjects: Vec<_> = picks
            .candidates
            .iter()
            .map(|candidate| candidate.title.as_str())
            .chain(instruction.as_deref().map(first_line))
            .collect();
        let prompt = patrol.fix_prompt(&picks.candidates, instruction.as_deref());
        let task = self.round_task(&patrol, &target, &all, RoundKind::Fix, clip(&subjects.join("; "), 70), prompt)?;
        self.change_patrol(name, |patrol, tx| {
            patrol.pick(Some(picks.survey), items)?;
            let id = create(
                tx,
                task,
                Event::new("added", say!("Picked from a patrol's survey", "パトロールの候補から選択")),
            )?
            .id;
            patrol.open = Some(Visit { task: id, at: tx.now, dir: picks.dir, ..Visit::default() });
            Ok(id)
        })
    }

    fn round_task(
        &self,
        patrol: &Patrol,
        target: &Target,
        all: &[Patrol],
        kind: RoundKind,
        title: String,
        prompt: String,
    ) -> Result<Task> {
        let settings = self.settings();
        let place = settings.localise(&target.place).unwrap_or(target.place.clone());
        let dir = Some(place.dir().to_string_lossy().into_owned());
        let new = NewTask {
            prompt,
            title: Some(title),
            dir,
            check: target.check.clone(),
            no_check: kind == RoundKind::Survey,
            ..NewTask::default()
        };
        let mut task = self.draft(&new, &mut Vec::new())?;
        let mut round = Round::new(&patrol.name, kind);
        if kind != RoundKind::Survey && !patrol.reads_articles() {
            round.suite = typed::filled(Some(&settings.folder(&place).suite));
            let others = all
                .iter()
                .flat_map(|patrol| &patrol.targets)
                .filter(|other| other.place.key() == place.key() && other.place.sub != place.sub);
            for suite in
                others.filter_map(|other| Some(Suite { sub: other.place.sub.clone(), command: other.check.clone()? }))
            {
                if !round.neighbours.contains(&suite) {
                    round.neighbours.push(suite);
                }
            }
        }
        if kind == RoundKind::Fix {
            round.review_focus = patrol.fix_review_focus();
        }
        task.place = Some(target.place.clone());
        let job = task.job_mut()?;
        // A round that finds nothing is not made to mend tests that were failing before.
        (job.round, job.check_inherited) = (Some(round), true);
        Ok(task)
    }

    /// The candidates of a survey, less those that the person has declined before.
    pub fn undeclined(&self, survey: &Task, mut candidates: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let name = survey.job.as_ref().and_then(|job| Some(job.round.as_ref()?.patrol.as_str())).unwrap_or_default();
        let patrol = self.store.read(|tx| tx.get_or_default::<Patrol>(name))?;
        let target = patrol.targets.iter().find(|target| Some(&target.place) == survey.place.as_ref());
        candidates.retain(|candidate| !target.is_some_and(|target| target.has_declined(candidate)));
        Ok(candidates)
    }
}

impl PatrolView {
    pub fn json(&self, lang: Lang) -> Value {
        let patrol = &self.patrol;
        let targets = patrol.targets.iter().map(|target| {
            let unpublished: Vec<_> = target.unpublished.iter().map(|(id, title)| json!({ "id": id, "title": title })).collect();
            json!({
                "dir": target.place.dir(), "check": target.check, "frequency": target.frequency, "visits": target.visits,
                "last_article": target.cursor, "declined": target.declined, "unpublished": unpublished,
            })
        });
        let last = patrol.last.as_ref().map(|last| {
            json!({ "task": last.task, "at": rfc3339(last.at), "dir": last.dir, "articles": last.articles, "result": last.result.as_ref().map(|result| result.get(lang)) })
        });
        json!({
            "name": patrol.name, "kind": patrol.kind, "instructions": patrol.instructions, "pace": patrol.pace, "anytime": patrol.anytime,
            "rounds": patrol.rounds, "reason": self.reason.text.get(lang), "reason_code": self.reason.code,
            "until": self.reason.until.map(rfc3339), "next_target": self.upcoming.as_ref().map(Place::dir),
            "task": patrol.open.as_ref().map(|open| open.task), "last": last, "targets": targets.collect::<Vec<_>>(),
            "candidates": patrol.picks.as_ref().map_or(&[][..], |picks| &picks.candidates),
        })
    }
}
