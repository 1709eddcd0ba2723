//! Defining patrols and their targets, and showing how each stands.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{NewTask, Publication, Queue, add, json::rfc3339};
use crate::{
    base::{Code, Error, Lang, Result, limits, typed},
    patrol::{BUILT_IN, Frequency, Kind, Pace, Patrol},
    say,
    store::{Record, Tx},
    task::{Place, Reason, TaskId},
};

impl Record for Patrol {
    const KIND: &str = "patrol";
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum PatrolAction {
    /// Defines a patrol. A name that is taken is refused.
    Create(Definition),
    /// Defines a patrol, or changes one.
    Set(Definition),
    /// Gives a built-in patrol its own instructions back.
    Reset,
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

/// What is absent stays.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
pub struct Definition {
    pub instructions: Option<String>,
    pub kind: Option<Kind>,
    pub pace: Option<String>,
    pub anytime: Option<bool>,
}

pub struct PatrolView {
    pub patrol: Patrol,
    /// When and why it runs next, or does not.
    pub reason: Reason,
    pub upcoming: Option<Place>,
    /// For each target that has a publish command: that command, and its last run.
    pub publishing: Vec<(Place, String, Option<Publication>)>,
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
            Error::not_found(
                Code::NoPatrol,
                say!("There is no patrol {name}.", "{name} というパトロールはありません。"),
            )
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
                        _ => viewer.no_daemon().or_else(|| outlook.closed()),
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
            PatrolAction::Create(definition) => {
                if let Ok(Patrol { name, .. }) = self.store.read(|tx| self.patrol(tx, name)) {
                    let message =
                        say!("There is a patrol named {name} already.", "{name} というパトロールはすでにあります。");
                    return Err(Error::conflict(Code::PatrolExists, message).hint(say!(
                        "Choose another name, or change that one.",
                        "別の名前にするか、既存のものを変更してください。"
                    )));
                }
                self.define_patrol(name, definition)?;
            }
            PatrolAction::Set(definition) => self.define_patrol(name, definition)?,
            PatrolAction::Reset => {
                let Patrol { instructions, kind, .. } = Patrol::named(&typed::keyword(name));
                if instructions.is_empty() {
                    return Err(Error::conflict(
                        Code::NotBuiltIn,
                        say!(
                            "Only a built-in patrol can be reset.",
                            "初期状態に戻せるのは組み込みのパトロールだけです。"
                        ),
                    ));
                }
                self.define_patrol(
                    name,
                    Definition { instructions: Some(instructions), kind: Some(kind), ..Definition::default() },
                )?;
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

    fn define_patrol(&self, name: &str, Definition { instructions, kind, pace, anytime }: Definition) -> Result<()> {
        let instructions = typed::filled(instructions.as_deref());
        let pace: Option<Pace> = typed::filled(pace.as_deref()).map(|pace| pace.parse()).transpose()?;
        let name = typed::keyword(name);
        limits::within(instructions.as_ref().map_or(0, String::len), limits::COMMAND_BYTES, || {
            say!("The text", "本文")
        })?;
        if name.is_empty()
            || name.len() > limits::NAME_BYTES
            || !name.chars().all(|c| c.is_alphanumeric() || " -_".contains(c))
        {
            return Err(Error::invalid(
                Code::BadName,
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
