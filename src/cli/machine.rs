//! The commands about this machine: settings, diagnosis, tokens, and installing.

use serde_json::{Value, json};

use super::{
    args::{ConfigCommand, InstallCommand, ServiceCommand},
    input,
    output::{BAD, DIM, GOOD, Out, PLAIN},
};
use crate::{
    base::{Lang, Result, shell_word},
    install::{mcp, service, skill},
    notify,
    queue::{Caller, Queue, examine},
    settings::{Home, Settings},
    workspace::repo,
};

/// Needs no store, so that a wrong `database_url` can be put right.
pub fn config(home: &Home, command: ConfigCommand, out: &mut Out) -> Result<()> {
    let (key, value) = match command {
        ConfigCommand::Path => {
            Settings::set(home, &[])?;
            return out.either(&home.settings_file, home.settings_file.display());
        }
        ConfigCommand::List => {
            let settings = Settings::load(home)?;
            let lines: Vec<_> =
                settings.entries().iter().map(|entry| format!("{} = {}", entry.name, entry.shown())).collect();
            return out.either(&settings.json(), lines.join("\n")).and_then(|()| settings.expect_valid());
        }
        ConfigCommand::Get { key } => {
            let settings = Settings::load(home)?;
            settings.expect_valid()?;
            let entry = settings.get(home, &key)?;
            return out.either(&entry.json(), entry.shown());
        }
        ConfigCommand::Set { key, value } => (key, Some(value)),
        ConfigCommand::Unset { key } => (key, None),
    };
    let was_wrong = Settings::load(home)?.problem.is_some();
    if value.is_none() && !was_wrong {
        Settings::load(home)?.get(home, &key)?;
    }
    // The caps of a shared queue are the account's: this machine takes them in first, and then passes its edit on.
    let is_cap = crate::settings::keys::spelled(&key).starts_with("quota.");
    let shared = (is_cap && !Settings::load(home)?.database_url.is_empty()).then(|| Queue::open(home.clone()));
    Settings::set(home, &[(&key, value.as_deref())])?;
    shared.iter().flatten().for_each(Queue::catch_up);
    if home.is_locked(crate::queue::DAEMON_LOCK) {
        // If the store cannot be reached, the daemon still sees the file within seconds.
        let _ = Queue::open(home.clone()).and_then(|queue| queue.settings_changed());
    }
    match Settings::load(home)?.get(home, &key) {
        Ok(entry) => {
            out.either(&json!({ &entry.name: entry.json() }), format_args!("{} = {}", entry.name, entry.shown()))
        }
        Err(_) => out.either(&json!({}), format_args!("Removed {key}.")),
    }
}

pub fn doctor(home: &Home, out: &mut Out) -> Result<()> {
    findings(&examine(home).iter().map(|finding| finding.json(Lang::En)).collect::<Vec<_>>(), out)
}

fn findings(findings: &[Value], out: &mut Out) -> Result<()> {
    out.unwell = findings.iter().any(|finding| finding["ok"] != true);
    if out.json {
        return out.data(&findings);
    }
    findings.iter().try_for_each(|finding| {
        let [name, detail, fix] = ["name", "detail", "fix"].map(|key| finding[key].as_str().unwrap_or_default());
        if finding["ok"] == true {
            out.field(name, GOOD, format_args!("✓ {detail}"))
        } else {
            out.field(name, BAD, format!("✗ {detail}\n  {fix}").trim_end())
        }
    })
}

pub fn checks(queue: &Queue, dir: Option<&str>, trial: Option<&str>, out: &mut Out) -> Result<()> {
    let dir = input::folder(queue, dir)?;
    if let Some(command) = trial {
        let run = queue.try_check(&dir, command)?;
        out.unwell = !run.passed();
        return out.either(&run, format!("{}\nThe check {}.", run.output, run.label()).trim_start());
    }
    let info = queue.folder_info(Some(&dir))?;
    if out.json {
        return out.data(&json!({ "default": info.check, "presets": info.presets }));
    }
    info.presets.iter().enumerate().try_for_each(|(at, preset)| {
        out.line(format_args!("{preset}{}", if at == 0 { "  (the default)" } else { "" }))
    })?;
    let key = shell_word(&format!("folders.{}.check", info.dir.display()));
    out.styled(DIM, format_args!("To choose the default: offpeak config set {key} COMMAND"))
}

pub fn token(queue: &Queue, agent: bool, rotate: bool, out: &mut Out) -> Result<()> {
    let caller = if agent { Caller::Agent } else { Caller::Person };
    let token = if rotate { queue.rotate_token(caller) } else { queue.token(caller) }?;
    out.either(&json!({ "token": token }), &token)
}

pub fn notify(queue: &Queue, out: &mut Out) -> Result<()> {
    let results = notify::test(queue);
    if results.is_empty() && !out.json {
        return out.line("No channel is on. Set notify.desktop, notify.ntfy or notify.webhook.");
    }
    let finding = |(name, sent): &(&str, Result<()>)| json!({ "name": name, "ok": sent.is_ok(), "detail": sent.as_ref().map_or_else(ToString::to_string, |()| "sent".to_owned()) });
    findings(&results.iter().map(finding).collect::<Vec<_>>(), out)
}

pub fn service(queue: &Queue, command: &ServiceCommand, out: &mut Out) -> Result<()> {
    let file = service::file(&queue.home);
    match command {
        ServiceCommand::Uninstall => {
            let removed = service::uninstall(&queue.home)?;
            return out.either(
                &json!({ "removed": removed }),
                if removed { "The service is stopped and removed." } else { "No service is installed." },
            );
        }
        ServiceCommand::Status if !file.exists() => {
            out.unwell = true;
            return out.either(
                &json!([{ "name": "service", "ok": false, "detail": "not installed" }]),
                "No service is installed. offpeak service install adds one.",
            );
        }
        ServiceCommand::Status => {}
        ServiceCommand::Install => service::install(queue)?.into_iter().for_each(|advice| eprintln!("{advice}")),
    }
    let mut seen = service::examine_from_inside(queue, matches!(command, ServiceCommand::Install))?;
    seen.insert(0, json!({ "name": "service", "ok": true, "detail": file }));
    findings(&seen, out)
}

pub fn install(queue: &Queue, command: &InstallCommand, out: &mut Out) -> Result<()> {
    let (path, advice) = match command {
        InstallCommand::Mcp { client } => {
            (mcp::install(&queue.home, *client)?, "Restart the client to see offpeak's tools.".to_owned())
        }
        InstallCommand::Skill { user, force } => {
            let root = repo::locate(&std::env::current_dir()?).root;
            let advice = format!(
                "Use it with /agent-task-server. For plan mode, add \"{}\" to permissions.allow in Claude Code's settings.",
                skill::PERMISSION_RULE
            );
            (skill::install(queue, (!user).then_some(&root), *force)?, advice)
        }
    };
    if out.json {
        out.data(&json!({ "path": path }))
    } else {
        out.styled(PLAIN, format_args!("Wrote {}\n{advice}", path.display()))
    }
}
