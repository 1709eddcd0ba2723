//! A patrol's rounds: when one begins, the ordinary task that it becomes, and what follows from it.

use super::{
    NewTask, Queue,
    act::Control,
    add::{self, set_prerequisites},
    added, change_by_id, create,
    outlook::Outlook,
};
use crate::{
    base::{Code, Error, Result, Text, clip, first_line, typed},
    patrol::{Day, Kind, Patrol, Target, Visit},
    say,
    store::Tx,
    task::{Candidate, Event, Priority, Reason, Round, RoundKind, State, Suite, Task, TaskId},
    workspace::detect,
};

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
    pub(super) fn day(&self) -> Day<'_> {
        let five_hour = self.account.reading.as_ref().map(|reading| reading.five_hour);
        Day { now: self.now, zone: &self.zone, five_hour, opened_at: self.control.patrols_opened_at }
    }

    pub(super) fn upcoming<'a>(&self, patrol: &'a Patrol, by_hand: bool) -> Option<&'a Target> {
        let is_free = |target: &Target| {
            self.day().can_visit(target)
                && self.repository_hold(&target.place).is_none()
                && self.crowded(&target.place, TaskId::default()).is_none()
        };
        patrol.upcoming(&|target| self.has(&target.place) && (by_hand || is_free(target)))
    }
}

impl Queue {
    /// The patrol whose turn it is, by its own rules.
    pub(super) fn due_patrol(&self, tx: &mut Tx, outlook: &Outlook) -> Result<Option<String>> {
        let patrols = self.patrols_in(tx)?;
        let due =
            Patrol::due(&patrols, &outlook.day()).into_iter().find(|patrol| outlook.upcoming(patrol, false).is_some());
        Ok(due.map(|patrol| patrol.name.clone()))
    }

    /// Queues a round. `None` if, on a closer look, none is due: another machine may have got there first.
    pub fn begin_round(&self, name: &str, by_hand: bool) -> Result<Option<TaskId>> {
        let objection = |patrol: &Patrol, outlook: &Outlook| match (by_hand, patrol.refusal()) {
            (true, Some(refusal)) if refusal.code == "off" => {
                let (name, word) = (&patrol.name, crate::base::shell_word(&patrol.name));
                let text = say!(
                    "The {name} patrol is off until it has a target.",
                    "パトロール {name} は、対象を追加するまで動きません。"
                );
                Err(Error::conflict(Code::PatrolWaits, text).hint(say!(
                    "Add one: offpeak patrol target {word} FOLDER",
                    "追加してください: offpeak patrol target {word} FOLDER"
                )))
            }
            (true, Some(refusal)) => Err(Error::conflict(Code::PatrolWaits, refusal.text)),
            _ => Ok(!by_hand && patrol.wait(&outlook.day()).is_some()),
        };
        let (patrol, target, all) = self.store.read(|tx| {
            let (patrol, outlook) = (self.patrol(tx, name)?, self.outlook(tx)?);
            let objected = objection(&patrol, &outlook)?;
            let target = outlook.upcoming(&patrol, by_hand).filter(|_| !objected).cloned();
            Ok((patrol, target, self.patrols_in(tx)?))
        })?;
        let Some(target) = target else {
            return match patrol.targets.first() {
                Some(target) if by_hand => Err(crate::workspace::missing_folder(&target.place.dir())),
                _ => Ok(None),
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

    pub(super) fn pick(
        &self,
        name: &str,
        survey: Option<TaskId>,
        items: &[usize],
        instruction: Option<String>,
    ) -> Result<TaskId> {
        if items.is_empty() && instruction.is_none() {
            return Err(Error::invalid(Code::NothingPicked, say!("Nothing was chosen.", "何も選ばれていません。"))
                .hint(say!(
                    "Choose a candidate, write an instruction, or dismiss them all.",
                    "候補を選ぶか、指示を書くか、すべて却下してください。"
                )));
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

    pub(super) fn fix_foundation(&self, id: TaskId) -> Result<Task> {
        let round = self.task(id)?;
        let broken = round
            .job
            .as_ref()
            .and_then(|job| job.round.as_ref()?.broken.clone())
            .filter(|_| round.state == State::Failed);
        let (suite, place) =
            broken.zip(round.place.and_then(|place| self.settings().localise(&place))).ok_or_else(|| {
                Error::conflict(
                    Code::NotBroken,
                    say!(
                        "{id} did not stop for another app's tests.",
                        "{id} は他のアプリのテスト失敗で止まったタスクではありません。"
                    ),
                )
            })?;
        let new = NewTask {
            prompt: format!("{} fails its tests. Find the cause and fix it, without weakening any test.", suite.name()),
            dir: Some(place.root.join(&suite.sub).to_string_lossy().into_owned()),
            check: Some(suite.command),
            priority: Priority::High,
            ..NewTask::default()
        };
        let fix = self.draft(&new, &mut Vec::new())?;
        self.store.write(|tx| {
            let fix = add::insert(tx, fix, &[], added())?;
            change_by_id(tx, id, |round, tx| {
                // What the person picked is still wanted once the app is mended; a standing round comes again anyway.
                if round.job.as_ref().is_some_and(|job| job.is_standing_round()) {
                    return round.discard().map(Some);
                }
                set_prerequisites(tx, round, &[fix.id])?;
                round.retry(false).map(Some)
            })?;
            Ok(fix)
        })
    }
}
