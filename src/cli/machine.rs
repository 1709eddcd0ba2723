//! The commands about this machine: settings, diagnosis, tokens, and installing.

use serde_json::json;

use super::{
    args::{ConfigCommand, InstallCommand, ServiceCommand},
    input,
    output::{BAD, DIM, GOOD, Out, PLAIN},
};
use crate::{
    auth::{self, Caller},
    base::{Lang, Result, Text, log, shell_word},
    context::{Context, DAEMON_LOCK},
    install::{mcp, service, skill},
    notify,
    queue::{configure, doctor, folders, machines},
    say,
    settings::{Home, Settings},
    view::json::{CheckRunJson, DiagnosisJson},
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
    let shared = (is_cap && !Settings::load(home)?.database_url.is_empty()).then(|| machines::join(home.clone()));
    Settings::set(home, &[(&key, value.as_deref())])?;
    if let Some(Ok(context)) = &shared {
        machines::catch_up(context);
    }
    if home.is_locked(DAEMON_LOCK) {
        // If the store cannot be reached, the daemon still sees the file within seconds.
        log::failure(
            "telling the daemon of a setting",
            machines::join(home.clone()).and_then(|context| configure::settings_changed(&context)),
        );
    }
    match Settings::load(home)?.get(home, &key) {
        Ok(entry) => {
            out.either(&json!({ &entry.name: entry.json() }), format_args!("{} = {}", entry.name, entry.shown()))
        }
        Err(_) => out.either(&json!({}), format_args!("Removed {key}.")),
    }
}

pub fn doctor(home: &Home, out: &mut Out) -> Result<()> {
    findings(&doctor::examine(home).iter().map(|finding| finding.json(Lang::En)).collect::<Vec<_>>(), out)
}

fn findings(findings: &[DiagnosisJson], out: &mut Out) -> Result<()> {
    out.unwell = findings.iter().any(|finding| !finding.ok);
    if out.json {
        return out.data(&findings);
    }
    for DiagnosisJson { name, ok, detail, fix } in findings {
        if *ok {
            out.field(name, GOOD, format_args!("✓ {detail}"))?;
        } else {
            out.field(name, BAD, format!("✗ {detail}\n  {}", fix.as_deref().unwrap_or_default()).trim_end())?;
        }
    }
    Ok(())
}

pub fn checks(context: &Context, dir: Option<&str>, trial: Option<&str>, out: &mut Out) -> Result<()> {
    let dir = input::folder(context, dir)?;
    if let Some(command) = trial {
        let run = folders::try_check(context, &dir, command)?;
        out.unwell = !run.passed();
        return out.either(
            &CheckRunJson::from(run.clone()),
            format!("{}\nThe check {}.", run.output, run.label()).trim_start(),
        );
    }
    let info = folders::info(context, Some(&dir))?;
    if out.json {
        return out.data(&json!({ "default": info.check, "presets": info.presets }));
    }
    for (at, preset) in info.presets.iter().enumerate() {
        out.line(format_args!("{preset}{}", if at == 0 { "  (the default)" } else { "" }))?;
    }
    let key = shell_word(&format!("folders.{}.check", info.dir.display()));
    out.styled(DIM, format_args!("To choose the default: offpeak config set {key} COMMAND"))
}

pub fn token(context: &Context, agent: bool, rotate: bool, out: &mut Out) -> Result<()> {
    let caller = if agent { Caller::Agent } else { Caller::Person };
    let token = if rotate { auth::rotate_token(context, caller) } else { auth::token(context, caller) }?;
    out.either(&json!({ "token": token }), &token)
}

pub fn notify(context: &Context, out: &mut Out) -> Result<()> {
    let results = notify::test(context);
    if results.is_empty() && !out.json {
        return out.line("No channel is on. Set notify.desktop, notify.ntfy or notify.webhook.");
    }
    let finding =
        |(name, sent): (&str, Result<()>)| DiagnosisJson::new(name, &sent.map(|()| say!("sent", "送信済み")), Lang::En);
    findings(&results.into_iter().map(finding).collect::<Vec<_>>(), out)
}

pub fn service(context: &Context, command: &ServiceCommand, out: &mut Out) -> Result<()> {
    let file = service::file(&context.home);
    match command {
        ServiceCommand::Uninstall => {
            let removed = service::uninstall(&context.home)?;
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
        ServiceCommand::Install => {
            if let Some(advice) = service::install(context)? {
                eprintln!("{advice}");
            }
        }
    }
    let mut seen = service::examine_from_inside(context, matches!(command, ServiceCommand::Install))?;
    seen.insert(0, DiagnosisJson::new("service", &Ok(Text::verbatim(file.display())), Lang::En));
    findings(&seen, out)
}

pub fn install(context: &Context, command: &InstallCommand, out: &mut Out) -> Result<()> {
    let (path, advice) = match command {
        InstallCommand::Mcp { client } => {
            (mcp::install(&context.home, *client)?, "Restart the client to see offpeak's tools.".to_owned())
        }
        InstallCommand::Skill { user, force } => {
            let root = repo::locate(&std::env::current_dir()?).root;
            let advice = format!(
                "Use it with /agent-task-server. For plan mode, add \"{}\" to permissions.allow in Claude Code's settings.",
                skill::PERMISSION_RULE
            );
            (skill::install(context, (!user).then_some(&root), *force)?, advice)
        }
    };
    if out.json {
        out.data(&json!({ "path": path }))
    } else {
        out.styled(PLAIN, format_args!("Wrote {}\n{advice}", path.display()))
    }
}
