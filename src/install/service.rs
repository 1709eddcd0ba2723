//! Keeps the daemon running, as a launchd agent or a systemd user unit.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::Launch;
use crate::{
    auth::{self, Caller},
    base::{Code, Error, Result, Text, first_line, log},
    context::{Context, address},
    process::ask,
    say,
    settings::{Home, replace_file},
    view::json::DiagnosisJson,
};

const MAC: bool = cfg!(target_os = "macos");
const LABEL: &str = "dev.offpeak.daemon";
const UNIT: &str = "offpeak.service";
/// A service starts with almost no environment. These decide what it can find and reach; none is a secret.
const RECORDED: &[&str] = &[
    "PATH",
    "LANG",
    "TZ",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOPATH",
    "XDG_CACHE_HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "ANTHROPIC_BASE_URL",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
];

pub fn file(home: &Home) -> PathBuf {
    if MAC {
        return home.user.join(format!("Library/LaunchAgents/{LABEL}.plist"));
    }
    std::env::var_os("XDG_CONFIG_HOME").map_or(home.user.join(".config"), PathBuf::from).join("systemd/user").join(UNIT)
}

fn unit(launch: &Launch) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('\n', "\\n"))
    };
    let environment: String = launch
        .env
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    // With `mixed`, only offpeak is asked to stop, and it pauses its task in good order.
    format!(
        "[Unit]\nDescription=offpeak\nStartLimitIntervalSec=0\n\n[Service]\nExecStart={} serve --no-link\n{environment}\
         Restart=always\nRestartSec=10\nKillMode=mixed\n\n[Install]\nWantedBy=default.target\n",
        quoted(&launch.program.to_string_lossy())
    )
}

fn plist(launch: &Launch, home: &Home) -> Result<Vec<u8>> {
    let log = home.private.join("daemon.log");
    let agent = json!({
        "Label": LABEL,
        "ProgramArguments": [launch.program, "serve", "--no-link"],
        "EnvironmentVariables": launch.env.iter().cloned().collect::<Value>(),
        "RunAtLoad": true,
        "KeepAlive": true,
        // Without this, launchd throttles the builds that tasks run.
        "ProcessType": "Interactive",
        "StandardOutPath": log,
        "StandardErrorPath": log,
    });
    let mut bytes = Vec::new();
    plist::to_writer_xml(&mut bytes, &agent).map_err(|error| Error::failed(Code::Plist, Text::verbatim(error)))?;
    Ok(bytes)
}

fn control(args: &[&str]) -> Result<String> {
    let (program, args) = if MAC { ("launchctl", args.to_vec()) } else { ("systemctl", [&["--user"], args].concat()) };
    let cause = match ask(program, &args) {
        Ok(ran) if ran.code == Some(0) => return Ok(String::from_utf8_lossy(&ran.out).into_owned()),
        Ok(ran) => first_line(&ran.err).to_owned(),
        Err(error) => error.to_string(),
    };
    let command = format!("{program} {}", args.join(" "));
    Err(Error::failed(Code::Service, say!("{command} failed: {cause}", "{command} が失敗しました: {cause}")).hint(
        say!(
            "Run this from a normal login session, or keep offpeak serve running some other way.",
            "通常のログインセッションで実行するか、別の方法で offpeak serve を常駐させてください。"
        ),
    ))
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn stop() -> Result<String> {
    if MAC { control(&["bootout", &format!("{}/{LABEL}", domain())]) } else { control(&["disable", "--now", UNIT]) }
}

fn wait_until(condition: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !condition() && started.elapsed() < Duration::from_secs(15) {
        std::thread::sleep(Duration::from_millis(100));
    }
    condition()
}

/// Installs and starts the service. Returns advice, if any.
pub fn install(context: &Context) -> Result<Option<&'static str>> {
    let (home, path) = (&context.home, file(&context.home));
    if context.is_shared() && std::env::var_os("OFFPEAK_DATABASE_URL").is_some() {
        return Err(Error::invalid(
            Code::SecretInEnvironment,
            say!("A service does not get OFFPEAK_DATABASE_URL.", "サービスには OFFPEAK_DATABASE_URL を渡せません。"),
        )
        .hint(say!(
            "Put it in the settings (offpeak config set database_url URL), and unset the variable.",
            "offpeak config set database_url URL で設定し、環境変数は外してください。"
        )));
    }
    if path.exists() && stop().is_ok() {
        wait_until(|| !context.daemon_runs());
    }
    if context.daemon_runs() {
        return Err(Error::conflict(
            Code::DaemonRuns,
            say!("A daemon is running already.", "デーモンがすでに動いています。"),
        )
        .hint(say!("Stop it, then install the service.", "止めてからインストールしてください。")));
    }
    let mut launch = Launch::of(home)?;
    launch.env.extend(super::inherited(RECORDED));
    replace_file(&path, &if MAC { plist(&launch, home)? } else { unit(&launch).into_bytes() })?;
    if MAC {
        control(&["enable", &format!("{}/{LABEL}", domain())])?;
        return control(&["bootstrap", &domain(), &path.to_string_lossy()]).map(|_| None);
    }
    control(&["daemon-reload"])?;
    control(&["enable", "--now", UNIT])?;
    let lingers = ask("loginctl", &["enable-linger"]).is_ok_and(|ran| ran.code == Some(0));
    Ok((!lingers).then_some("It stops when you log out. To keep it running: sudo loginctl enable-linger $USER"))
}

/// Returns whether there was one.
pub fn uninstall(home: &Home) -> Result<bool> {
    let path = file(home);
    if !path.exists() {
        return Ok(false);
    }
    // It may not be loaded.
    log::failure("stopping the service", stop());
    std::fs::remove_file(&path).map_err(Error::at(&path))?;
    if !MAC {
        log::failure("reloading systemd", control(&["daemon-reload"]));
    }
    Ok(true)
}

/// What `doctor` finds from inside the daemon, whose PATH, keychain and folder rights are not this shell's.
pub fn examine_from_inside(context: &Context, patient: bool) -> Result<Vec<DiagnosisJson>> {
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(Duration::from_secs(120)).build();
    let get = |path: &str| {
        let request = client
            .as_ref()
            .ok()?
            .get(format!("{}{path}", address::local_url(context)))
            .bearer_auth(auth::token(context, Caller::Person).ok()?);
        context.daemon_runs().then(|| request.send().ok()?.error_for_status().ok())?
    };
    if patient {
        wait_until(|| get("/healthz").is_some());
    }
    get("/api/v1/doctor").and_then(|answer| answer.json().ok()).ok_or_else(|| {
        let log = if MAC {
            context.home.private.join("daemon.log").display().to_string()
        } else {
            "journalctl --user -u offpeak".to_owned()
        };
        Error::failed(Code::ServiceDown, say!("The service is not answering.", "サービスが応答しません。"))
            .hint(say!("See why in: {log}", "原因はこちらで確認できます: {log}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_survive_both_formats() {
        let launch =
            Launch { program: "/opt/my apps/offpeak".into(), env: vec![("PATH".into(), "/a \"b\"/100%:/<c>".into())] };
        let unit = unit(&launch);
        assert!(unit.contains("ExecStart=\"/opt/my apps/offpeak\" serve --no-link\n"), "{unit}");
        assert!(unit.contains(r#"Environment="PATH=/a \"b\"/100%%:/<c>""#), "{unit}");
        let dir = tempfile::tempdir().unwrap();
        let agent: Value = plist::from_bytes(&plist(&launch, &Home::at(dir.path()).unwrap()).unwrap()).unwrap();
        assert_eq!(agent["EnvironmentVariables"]["PATH"], launch.env[0].1);
        assert_eq!(agent["ProgramArguments"][0], "/opt/my apps/offpeak");
    }
}
