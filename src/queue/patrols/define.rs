//! Defining patrols and their targets.

use serde::Deserialize;

use super::rounds;
use crate::{
    base::{Code, Error, Result, limits, typed},
    context::{Context, records},
    patrol::{Frequency, Kind, Pace, Patrol},
    queue::{
        changes, places,
        tasks::{self, NewTask},
    },
    say,
    settings::Settings,
    task::TaskId,
};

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

/// Returns the task that the action queued, if any.
pub fn act(context: &Context, name: &str, action: PatrolAction) -> Result<Option<TaskId>> {
    let known_dir = |dir: &str| {
        places::resolve(context, dir).map_or_else(|_| typed::path(dir, &context.home.user), |place| place.dir())
    };
    match action {
        PatrolAction::Run => return rounds::begin_round(context, name, true),
        PatrolAction::Pick { items, instruction, survey } => {
            return rounds::pick(context, name, survey, &items, typed::filled(instruction.as_deref())).map(Some);
        }
        PatrolAction::Dismiss { survey } => {
            changes::change_patrol(context, name, |patrol, _| patrol.pick(survey, &[]).map(drop))?
        }
        PatrolAction::Create(definition) => {
            if let Ok(Patrol { name, .. }) = context.store.read(|tx| records::named_patrol(context, tx, name)) {
                let message =
                    say!("There is a patrol named {name} already.", "{name} というパトロールはすでにあります。");
                return Err(Error::conflict(Code::PatrolExists, message).hint(say!(
                    "Choose another name, or change that one.",
                    "別の名前にするか、既存のものを変更してください。"
                )));
            }
            define_patrol(context, name, definition)?;
        }
        PatrolAction::Set(definition) => define_patrol(context, name, definition)?,
        PatrolAction::Reset => {
            let Patrol { instructions, kind, .. } = Patrol::named(&typed::keyword(name));
            if instructions.is_empty() {
                return Err(Error::conflict(
                    Code::NotBuiltIn,
                    say!("Only a built-in patrol can be reset.", "初期状態に戻せるのは組み込みのパトロールだけです。"),
                ));
            }
            define_patrol(
                context,
                name,
                Definition { instructions: Some(instructions), kind: Some(kind), ..Definition::default() },
            )?;
        }
        PatrolAction::Target { dir, check, frequency } => {
            let (place, check) = (places::resolve(context, &dir)?, tasks::command(check.as_deref())?);
            tasks::new_job(context, &place, &NewTask::default(), &mut Vec::new())?;
            changes::change_patrol(context, name, |patrol, tx| {
                let target = patrol.add_target(place.clone(), tx.now);
                target.check = check.or(target.check.take()).or_else(|| places::default_check(context, &place));
                target.frequency = frequency.unwrap_or(target.frequency);
                target.blocked_at = None;
                Ok(())
            })?;
        }
        PatrolAction::Untarget { dir } => {
            changes::change_patrol(context, name, |patrol, _| patrol.remove_target(&known_dir(&dir)))?
        }
        PatrolAction::Next { dir } => changes::change_patrol(context, name, |patrol, _| {
            patrol.next_target = Some(patrol.target(&known_dir(&dir))?.place.dir());
            Ok(())
        })?,
        PatrolAction::Delete => {
            let name = context.store.read(|tx| records::named_patrol(context, tx, name))?.name;
            if context.settings().patrols.contains_key(&name) {
                let keys = ["instructions", "kind"].map(|key| format!("patrols.{name}.{key}"));
                Settings::set(&context.home, &keys.each_ref().map(|key| (key.as_str(), None)))?;
            }
            context.store.write(|tx| tx.delete::<Patrol>(&name))?;
        }
    }
    Ok(None)
}

fn define_patrol(
    context: &Context,
    name: &str,
    Definition { instructions, kind, pace, anytime }: Definition,
) -> Result<()> {
    let instructions = typed::filled(instructions.as_deref());
    let pace: Option<Pace> = typed::filled(pace.as_deref()).map(|pace| pace.parse()).transpose()?;
    let name = typed::keyword(name);
    limits::within(instructions.as_ref().map_or(0, String::len), limits::COMMAND_BYTES, || say!("The text", "本文"))?;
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
    if context.settings().patrols.get(&name).is_some_and(|defined| !defined.instructions.is_empty()) {
        for (key, value) in [("instructions", instructions.as_deref()), ("kind", kind.map(Kind::as_str))] {
            if value.is_some() {
                Settings::set(&context.home, &[(&format!("patrols.{name}.{key}"), value)])?;
            }
        }
    }
    context.store.write(|tx| {
        let mut patrol = match (records::named_patrol(context, tx, &name), &instructions) {
            (Err(error), None) => {
                return Err(
                    error.hint(say!("To define it, give its instructions.", "新しく作るには指示を書いてください。"))
                );
            }
            (found, _) => found.unwrap_or_else(|_| Patrol::named(&name)),
        };
        patrol.instructions = instructions.unwrap_or(patrol.instructions);
        patrol.kind = kind.unwrap_or(patrol.kind);
        patrol.pace = pace.unwrap_or(patrol.pace);
        patrol.anytime = anytime.unwrap_or(patrol.anytime);
        tx.put(&name, &patrol)
    })
}
