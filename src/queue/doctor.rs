//! Checks everything that the queue depends on, and gives the fix for each thing that is wrong.

use super::{folders, machines, maintenance};
use crate::{
    base::{Code, Error, HOUR, Lang, Result, Text},
    context::{Context, Scheduler, address},
    process::confine,
    say,
    schedule::Wait,
    settings::{Home, Permissions, Settings, random_token},
    view::json::DiagnosisJson,
    workspace::git,
};

pub struct Diagnosis {
    pub name: &'static str,
    pub result: Result<Text>,
}

/// Takes the home rather than a queue, since a store or a settings file that cannot be opened is a finding.
pub fn examine(home: &Home) -> Vec<Diagnosis> {
    let mut findings = Vec::new();
    let mut note = |name, result| findings.push(Diagnosis { name, result });
    let loaded = Settings::load(home);
    note(
        "settings",
        loaded
            .clone()
            .and_then(|settings| settings.expect_valid())
            .map(|()| Text::verbatim(home.abbreviate(&home.settings_file))),
    );
    note("git", git::version().map(Text::verbatim));
    let Ok(settings) = loaded else { return findings };

    let run_id = random_token();
    let agent = crate::agent::open(&settings, &run_id, &home.work);
    let version = agent.version();
    note("agent", version.clone().map(Text::verbatim));
    if version.is_ok() {
        note("login", agent.login().map(Text::verbatim));
    }
    note(
        "sandbox",
        match settings.agent.permissions {
            Permissions::Sandbox => confine::verify().map(|()| say!("works", "使用できます")),
            other => {
                Ok(say!("not used (agent.permissions is {other})", "使用しません（agent.permissions は {other}）"))
            }
        },
    );
    match machines::join(home.clone()).and_then(|context| maintenance::verify_store(&context).map(|()| context)) {
        Ok(context) => {
            note("store", Ok(Text::verbatim(if context.is_shared() { "PostgreSQL" } else { "SQLite" })));
            note("folders", reach_folders(&context));
            note("queue", examine_holds(&context));
            let stopped = say!("not running; start it with offpeak serve", "停止中。offpeak serve で起動できます");
            note(
                "daemon",
                Ok(if context.daemon_runs() { Text::verbatim(address::local_url(&context)) } else { stopped }),
            );
        }
        Err(error) => note("store", Err(error)),
    }
    note("log", Ok(Text::verbatim(home.abbreviate(&home.log_file()))));
    findings
}

/// What holds more than one task, and a part of the daemon that has lately crashed.
fn examine_holds(context: &Context) -> Result<Text> {
    let scheduler = context.store.read(|tx| Scheduler::load(context, tx))?;
    let snapshot = &scheduler.snapshot;
    let stalled = context.stall().map(Wait::Stalled);
    let billed = snapshot.bill(snapshot.new_demand(None).model).map(Wait::Billed);
    let hold = snapshot.holds.iter().find(|hold| hold.is_shared() && hold.is_active(snapshot.now));
    if let Some(wait) = stalled.or(billed).or(hold.map(|hold| Wait::Trouble(hold.reason.clone()))) {
        return Err(Error::trouble(Code::Held, scheduler.explain(&wait).text));
    }
    match scheduler.machine.crashed {
        Some((at, text)) if snapshot.now - at < HOUR => Err(Error::failed(Code::Internal, text)),
        _ => Ok(say!("nothing holds it", "問題はありません")),
    }
}

/// Under a service, macOS may refuse folders that a terminal can read.
fn reach_folders(context: &Context) -> Result<Text> {
    let folders = folders::recent(context)?;
    for folder in &folders {
        if let Some(error) =
            std::fs::read_dir(folder).err().filter(|error| error.kind() != std::io::ErrorKind::NotFound)
        {
            let folder = folder.display();
            return Err(Error::failed(Code::FolderUnreadable, say!("{folder} cannot be read: {error}.", "{folder} を読めません: {error}。")).hint(say!(
                    "On macOS, give offpeak Full Disk Access in System Settings, or keep code outside Desktop and Documents.",
                    "macOS では、システム設定で offpeak にフルディスクアクセスを許可するか、デスクトップと書類以外にコードを置いてください。"
                )));
        }
    }
    let count = folders.len();
    Ok(say!("{count} in use, none refused", "{count} 件、すべて読み取り可能"))
}

impl Diagnosis {
    pub fn json(&self, lang: Lang) -> DiagnosisJson {
        DiagnosisJson::new(self.name, &self.result, lang)
    }
}
