//! The small documents that several services share. Each is stored under its kind and a name.

use serde::{Deserialize, Serialize};

use super::Context;
use crate::{
    base::{Code, Error, Result, Text, Time, typed},
    patrol::{BUILT_IN, Patrol},
    quota::Account,
    say,
    schedule::{models::Models, trouble::Troubles},
    store::{Record, Tx},
};

/// The queue's own switches, under the empty name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Control {
    pub paused: bool,
    /// When a patrol's round last began in an untouched five-hour window.
    pub patrols_opened_at: Option<Time>,
}

/// A machine, under its id.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub name: String,
    pub account: String,
    pub models: Models,
    /// The places of waiting tasks that this machine does not have.
    pub lacks: Vec<String>,
    /// The code of the wait that the person has been told about.
    pub reported: Option<String>,
    /// When a part of its daemon last crashed, and how.
    pub crashed: Option<(Time, Text)>,
    /// When it last woke, and for how many seconds it had slept while work was waiting.
    pub slept: Option<(Time, i64)>,
}

/// Until when a machine counts as present, by the database's clock.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Presence {
    pub seen_at: Time,
    pub until: Time,
}

/// Present, under a project's id, while an agent's request to finalize it waits for the person.
#[derive(Serialize, Deserialize)]
pub struct Finalizing;

/// The last run of a folder's publish command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Publication {
    pub at: Time,
    /// Absent while it runs.
    pub succeeded: Option<bool>,
    /// The end of what it printed.
    pub output: String,
}

// A kind that starts with `local:` means nothing in another store, and is not exported.
impl Record for Control {
    const KIND: &str = "control";
}

impl Record for Machine {
    const KIND: &str = "machine";
}

impl Record for Presence {
    const KIND: &str = "local:presence";
    const IS_NEWS: bool = false;
}

impl Record for Finalizing {
    const KIND: &str = "finalizing";
}

impl Record for Publication {
    const KIND: &str = "publication";
}

impl Record for Account {
    const KIND: &str = "account";
}

impl Record for Patrol {
    const KIND: &str = "patrol";
}

impl Record for Troubles {
    const KIND: &str = "local:troubles";
}

/// Changes this machine's record, which also brings its name and account up to date.
pub fn update_machine<T>(context: &Context, tx: &mut Tx, change: impl FnOnce(&mut Machine) -> T) -> Result<T> {
    let settings = context.settings();
    tx.update(&context.machine, |machine: &mut Machine| {
        machine.name.clone_from(&settings.machine.name);
        if machine.name.is_empty() {
            machine.name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        }
        machine.account.clone_from(&settings.machine.account);
        change(machine)
    })
}

/// The built-in patrols, then the person's own, from the store and from the settings.
pub fn all_patrols(context: &Context, tx: &mut Tx) -> Result<Vec<Patrol>> {
    let mut patrols: Vec<_> = BUILT_IN.iter().map(|name| Patrol::named(name)).collect();
    for (name, stored) in tx.each::<Patrol>()? {
        *find_or_add(&mut patrols, &name) = stored;
    }
    for (name, defined) in &context.settings().patrols {
        if !defined.instructions.is_empty() {
            let patrol = find_or_add(&mut patrols, name);
            patrol.instructions.clone_from(&defined.instructions);
            patrol.kind = defined.kind.parse()?;
        }
    }
    Ok(patrols)
}

pub fn named_patrol(context: &Context, tx: &mut Tx, name: &str) -> Result<Patrol> {
    let name = typed::keyword(name);
    all_patrols(context, tx)?.into_iter().find(|patrol| patrol.name == name).ok_or_else(|| {
        Error::not_found(Code::NoPatrol, say!("There is no patrol {name}.", "{name} というパトロールはありません。"))
            .hint(say!("offpeak patrol list shows them.", "offpeak patrol list で確認できます。"))
    })
}

fn find_or_add<'a>(patrols: &'a mut Vec<Patrol>, name: &str) -> &'a mut Patrol {
    let at = patrols.iter().position(|patrol| patrol.name == name).unwrap_or(patrols.len());
    if at == patrols.len() {
        patrols.push(Patrol::named(name));
    }
    &mut patrols[at]
}
