//! Checks everything that the queue depends on, and gives the fix for each thing that is wrong.

use serde_json::{Value, json};

use super::Queue;
use crate::{
    base::{Code, Error, Lang, Result, Text},
    process::confine,
    say,
    settings::{Home, Permissions, Settings, random_token},
    workspace::git,
};

pub struct Finding {
    pub name: &'static str,
    pub result: Result<Text>,
}

impl Finding {
    pub fn json(&self, lang: Lang) -> Value {
        let (detail, fix) =
            self.result.as_ref().map_or_else(|error| (&error.message, error.hint.as_ref()), |detail| (detail, None));
        json!({ "name": self.name, "ok": self.result.is_ok(), "detail": detail.get(lang), "fix": fix.map(|fix| fix.get(lang)) })
    }
}

/// Takes the home rather than a queue, since a store or a settings file that cannot be opened is a finding.
pub fn examine(home: &Home) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut note = |name, result| findings.push(Finding { name, result });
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
    match Queue::open(home.clone()).and_then(|queue| queue.verify_store().map(|()| queue)) {
        Ok(queue) => {
            note("store", Ok(Text::verbatim(if queue.is_shared() { "PostgreSQL" } else { "SQLite" })));
            note("folders", queue.reach_folders());
            note("queue", queue.examine_holds());
            let stopped = say!("not running; start it with offpeak serve", "停止中。offpeak serve で起動できます");
            note("daemon", Ok(if queue.daemon_runs() { Text::verbatim(queue.local_url()) } else { stopped }));
        }
        Err(error) => note("store", Err(error)),
    }
    note("log", Ok(Text::verbatim(home.abbreviate(&home.log_file()))));
    findings
}

impl Queue {
    /// What holds more than one task, and a part of the daemon that has lately crashed.
    fn examine_holds(&self) -> Result<Text> {
        let outlook = self.store.read(|tx| self.outlook(tx))?;
        let hold = outlook
            .holds
            .iter()
            .find(|hold| hold.is_shared() && hold.is_active(outlook.now))
            .map(|hold| hold.reason.clone());
        let billed = outlook.billed(outlook.model(&Default::default(), None));
        if let Some(reason) = self.suspended().or(billed).or(hold) {
            return Err(Error::trouble(Code::Held, reason.text));
        }
        match outlook.machine.crashed {
            Some((at, text)) if outlook.now - at < crate::base::HOUR => Err(Error::failed(Code::Internal, text)),
            _ => Ok(say!("nothing holds it", "問題はありません")),
        }
    }

    /// Under a service, macOS may refuse folders that a terminal can read.
    fn reach_folders(&self) -> Result<Text> {
        let folders = self.recent_folders()?;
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
}
