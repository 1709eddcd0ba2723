//! A patrol's rounds: when one begins, the ordinary task that it becomes, and what follows from it.

use crate::{
    base::{Code, Error, Result, Text, clip, first_line, shell_word, typed},
    context::{
        Context, Scheduler,
        records::{self, Control},
    },
    patrol::{Day, Kind, Patrol, PatrolWait, Target, Visit},
    queue::{
        changes,
        tasks::{self, NewTask},
    },
    say,
    task::{Candidate, Event, Round, RoundKind, Suite, Task, TaskId},
    workspace::{self, detect},
};

/// Queues a round. `None` if, on a closer look, none is due: another machine may have got there first.
pub fn begin_round(context: &Context, name: &str, by_hand: bool) -> Result<Option<TaskId>> {
    let (patrol, all, scheduler) = context.store.read(|tx| {
        Ok((
            records::named_patrol(context, tx, name)?,
            records::all_patrols(context, tx)?,
            Scheduler::load(context, tx)?,
        ))
    })?;
    if !may_begin(&patrol, &scheduler.snapshot.day(), by_hand)? {
        return Ok(None);
    }
    let Some(target) = scheduler.upcoming(&patrol, by_hand) else {
        return match patrol.targets.first() {
            Some(target) if by_hand => Err(workspace::missing_folder(&target.place.dir())),
            _ => Ok(None),
        };
    };
    let place = context.local_place(&target.place);
    let articles =
        if patrol.reads_articles() { target.next_articles(detect::articles(&place.dir())) } else { Vec::new() };
    let kind = if patrol.kind == Kind::Direct { RoundKind::Direct } else { RoundKind::Survey };
    let title = format!("{} patrol: {}", patrol.label(), place.dir().file_name().unwrap_or_default().display());
    let drafted = round_task(context, &patrol, target, &all, kind, title, patrol.round_prompt(target, &articles));
    changes::change_patrol(context, name, |patrol, tx| {
        let snapshot = Scheduler::load(context, tx)?.snapshot;
        if !may_begin(patrol, &snapshot.day(), by_hand)? {
            return Ok(None);
        }
        let mut task = match drafted {
            Err(error) if !by_hand => {
                patrol.target(&target.place.dir())?.blocked_at = Some(tx.now);
                let note = patrol.label().joined(&Text::verbatim(": ")).joined(&error.text());
                tx.record(None, Event::notable("failed", note))?;
                return Ok(None);
            }
            drafted => drafted?,
        };
        task.job_mut()?.urgent = by_hand;
        let id = changes::create(tx, task, Event::new("added", say!("A patrol's round", "パトロールの巡回")))?.id;
        patrol.open = Some(Visit { task: id, at: tx.now, dir: target.place.dir(), articles, result: None });
        if snapshot.day().is_untouched() {
            tx.update("", |control: &mut Control| control.patrols_opened_at = Some(snapshot.now))?;
        }
        Ok(Some(id))
    })
}

/// A person who asks for a round is told why there can be none. The schedule just waits.
fn may_begin(patrol: &Patrol, day: &Day, by_hand: bool) -> Result<bool> {
    if !by_hand {
        return Ok(patrol.wait(day).is_none());
    }
    match patrol.refusal() {
        None => Ok(true),
        Some(PatrolWait::Off) => {
            let (name, word) = (&patrol.name, shell_word(&patrol.name));
            let text = say!(
                "The {name} patrol is off until it has a target.",
                "パトロール {name} は、対象を追加するまで動きません。"
            );
            Err(Error::conflict(Code::PatrolWaits, text).hint(say!(
                "Add one: offpeak patrol target {word} FOLDER",
                "追加してください: offpeak patrol target {word} FOLDER"
            )))
        }
        Some(wait) => Err(Error::conflict(Code::PatrolWaits, wait.explain().text)),
    }
}

pub fn pick(
    context: &Context,
    name: &str,
    survey: Option<TaskId>,
    items: &[usize],
    instruction: Option<String>,
) -> Result<TaskId> {
    if items.is_empty() && instruction.is_none() {
        return Err(Error::invalid(Code::NothingPicked, say!("Nothing was chosen.", "何も選ばれていません。")).hint(
            say!(
                "Choose a candidate, write an instruction, or dismiss them all.",
                "候補を選ぶか、指示を書くか、すべて却下してください。"
            ),
        ));
    }
    let (mut patrol, all) =
        context.store.read(|tx| Ok((records::named_patrol(context, tx, name)?, records::all_patrols(context, tx)?)))?;
    let picks = patrol.pick(survey, items)?;
    let target = patrol.target(&picks.dir)?.clone();
    let subjects: Vec<_> = picks
        .candidates
        .iter()
        .map(|candidate| candidate.title.as_str())
        .chain(instruction.as_deref().map(first_line))
        .collect();
    let prompt = patrol.fix_prompt(&picks.candidates, instruction.as_deref());
    let task = round_task(context, &patrol, &target, &all, RoundKind::Fix, clip(&subjects.join("; "), 70), prompt)?;
    changes::change_patrol(context, name, |patrol, tx| {
        patrol.pick(Some(picks.survey), items)?;
        let id = changes::create(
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
    context: &Context,
    patrol: &Patrol,
    target: &Target,
    all: &[Patrol],
    kind: RoundKind,
    title: String,
    prompt: String,
) -> Result<Task> {
    let settings = context.settings();
    let place = context.local_place(&target.place);
    let dir = Some(place.dir().to_string_lossy().into_owned());
    let new = NewTask {
        prompt,
        title: Some(title),
        dir,
        check: target.check.clone(),
        no_check: kind == RoundKind::Survey,
        ..NewTask::default()
    };
    let mut task = tasks::draft(context, &new, &mut Vec::new())?;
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
    let job = task.job_mut()?;
    job.place = target.place.clone();
    job.round = Some(round);
    // A round that finds nothing is not made to mend tests that were failing before.
    job.check_inherited = true;
    Ok(task)
}

/// The candidates of a survey, less those that the person has declined before.
pub fn undeclined(context: &Context, survey: &Task, mut candidates: Vec<Candidate>) -> Result<Vec<Candidate>> {
    let name = survey.job().and_then(|job| Some(job.round.as_ref()?.patrol.as_str())).unwrap_or_default();
    let patrol = context.store.read(|tx| tx.get_or_default::<Patrol>(name))?;
    let target = patrol.targets.iter().find(|target| Some(&target.place) == survey.place());
    candidates.retain(|candidate| !target.is_some_and(|target| target.has_declined(candidate)));
    Ok(candidates)
}
