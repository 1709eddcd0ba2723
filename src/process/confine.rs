//! What a run may touch, and how a check is held to it: bubblewrap on Linux, `sandbox-exec` on macOS.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    base::{Code, Error, Result, first_line},
    say,
};

/// Variables that no agent, check or set-up command is given.
pub const SECRET_VARIABLES: &[&str] = &[
    "OFFPEAK_DATABASE_URL",
    "OFFPEAK_TOKEN",
    "OPENAI_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "GEMINI_API_KEY",
    "DEEPSEEK_API_KEY",
];

/// Claude's own credentials: the program may need one, and what it runs never does.
pub const LOGIN_VARIABLES: &[&str] = &["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

/// What pushing would use.
pub const PUSH_VARIABLES: &[&str] = &["SSH_AUTH_SOCK", "GH_TOKEN", "GITHUB_TOKEN"];

/// One set of rules for the agent's sandbox and the check's.
#[derive(Debug, Clone, Default)]
pub struct Access {
    /// The workspace, a scratch folder and the download caches.
    pub writable: Vec<PathBuf>,
    /// What a person allowed beyond those.
    pub granted: Vec<PathBuf>,
    /// Inside a writable folder, and still not to be changed.
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Hosts that the agent may reach. A check's network is open.
    pub hosts: Vec<String>,
}

/// The download caches of the toolchains that are installed. No `bin` folder or configuration file is among them.
pub fn download_caches(home: &Path) -> Vec<PathBuf> {
    let moved = |variable: &str, usual: PathBuf| env::var_os(variable).map_or(usual, PathBuf::from);
    let mac = cfg!(target_os = "macos");
    let xdg = moved("XDG_CACHE_HOME", home.join(".cache"));
    let cache = if mac { home.join("Library/Caches") } else { xdg.clone() };
    let cargo = moved("CARGO_HOME", home.join(".cargo"));
    let go = moved("GOPATH", home.join("go"));
    let pnpm =
        if mac { home.join("Library/pnpm") } else { moved("XDG_DATA_HOME", home.join(".local/share")).join("pnpm") };
    let folders = [
        ("cargo", vec![cargo.join("registry"), cargo.join("git")]),
        ("npm", vec![moved("npm_config_cache", home.join(".npm")).join("_cacache"), cache.join("node-gyp")]),
        ("pnpm", vec![pnpm.join("store"), cache.join("pnpm")]),
        ("yarn", vec![cache.join(if mac { "Yarn" } else { "yarn" }), home.join(".yarn/berry/cache")]),
        ("bun", vec![home.join(".bun/install/cache")]),
        ("python3", vec![moved("PIP_CACHE_DIR", cache.join("pip"))]),
        ("uv", vec![moved("UV_CACHE_DIR", xdg.join("uv"))]),
        (
            "go",
            vec![
                moved("GOMODCACHE", go.join("pkg/mod")),
                go.join("pkg/sumdb"),
                moved("GOCACHE", cache.join("go-build")),
            ],
        ),
    ];
    let installed = folders.into_iter().filter(|(tool, _)| which::which(tool).is_ok()).flat_map(|(_, folders)| folders);
    // A sandbox can open only what exists.
    let folders = installed.filter(|folder| std::fs::create_dir_all(folder).is_ok());
    let cargo_locks = [".package-cache", ".package-cache-mutate", ".global-cache"].map(|name| cargo.join(name));
    folders.chain(cargo_locks).filter_map(|path| path.canonicalize().ok()).collect()
}

/// Logins and keys, wherever this user keeps them.
pub fn credentials(home: &Path) -> Vec<PathBuf> {
    let claude = env::var_os("CLAUDE_CONFIG_DIR").map_or(home.join(".claude"), PathBuf::from);
    let usual = [
        ".claude.json",
        ".claude/.credentials.json",
        ".ssh",
        ".gnupg",
        ".aws",
        ".git-credentials",
        ".config/gh",
        ".pgpass",
        "Library/Keychains",
    ];
    usual
        .iter()
        .map(|name| home.join(name))
        .chain([".credentials.json", ".claude.json"].map(|name| claude.join(name)))
        .collect()
}

impl Access {
    pub fn all_writable(&self) -> Vec<PathBuf> {
        [&self.writable[..], &self.granted].concat()
    }

    /// A command that runs `sh -c script` under these rules.
    pub fn shell(&self, script: &str) -> Command {
        let (program, args) = if cfg!(target_os = "macos") {
            ("/usr/bin/sandbox-exec".into(), self.seatbelt())
        } else {
            // By our own PATH: the command's begins with folders that the agent can write.
            (which::which("bwrap").unwrap_or("/usr/bin/bwrap".into()), self.bubblewrap())
        };
        let mut command = Command::new(program);
        command.args(args).args(["/bin/sh", "-c", script]);
        command
    }

    fn bubblewrap(&self) -> Vec<OsString> {
        let fixed = "--ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc --new-session --die-with-parent --cap-drop ALL";
        let mut args: Vec<OsString> = fixed.split(' ').map(Into::into).collect();
        // Through the session's sockets, a command could ask the desktop or Docker to act outside.
        let sockets = [format!("/run/user/{}", rustix::process::getuid().as_raw()), "/var/run/docker.sock".to_owned()];
        let (sockets, writable) = (sockets.map(PathBuf::from), self.all_writable());
        for (flag, paths) in [("--bind", &writable), ("--ro-bind", &self.read_only)] {
            args.extend(real(paths).flat_map(|path| [flag.into(), path.clone().into(), path.into()]));
        }
        for path in real(&self.hidden)
            .chain(real(&sockets).filter(|socket| !real(&writable).any(|open| open.starts_with(socket))))
        {
            let cover: &[&str] = if path.is_dir() { &["--tmpfs"] } else { &["--ro-bind", "/dev/null"] };
            args.extend(cover.iter().map(Into::into).chain([path.into()]));
        }
        args.push("--".into());
        args
    }

    /// Later rules win. Paths travel as parameters, so that none needs quoting.
    fn seatbelt(&self) -> Vec<OsString> {
        let mut profile = String::from(
            "(version 1)(allow default)(deny file-write*)(allow file-write* (subpath \"/dev\"))(deny appleevent-send)(deny lsopen)",
        );
        // The system's tools use the user's temporary folder whatever TMPDIR says.
        let (mut args, writable) = (Vec::new(), [self.all_writable(), vec![env::temp_dir()]].concat());
        let rules = [
            ("allow file-write*", &writable),
            ("deny file-write*", &self.read_only),
            ("deny file-read* file-write*", &self.hidden),
        ];
        for (number, (rule, path)) in
            rules.iter().flat_map(|(rule, paths)| real(paths).map(move |path| (rule, path))).enumerate()
        {
            profile += &format!("({rule} (subpath (param \"P{number}\")))");
            let mut definition = OsString::from(format!("P{number}="));
            definition.push(path);
            args.extend(["-D".into(), definition]);
        }
        args.extend(["-p".into(), profile.into()]);
        args
    }
}

/// The paths that exist, with links resolved, as both sandboxes need them.
fn real(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok())
}

pub fn unusable(cause: &str) -> Error {
    let fix = if cfg!(target_os = "macos") {
        say!(
            "offpeak cannot run inside another sandbox; start it from a plain terminal.",
            "別のサンドボックスの中では動きません。通常のターミナルから起動してください。"
        )
    } else {
        say!(
            "Install bubblewrap and socat (apt install bubblewrap socat) and allow nested user namespaces: on Ubuntu, give /usr/bin/bwrap an AppArmor profile with flags=(unconfined) and the rule userns, in place of bwrap-userns-restrict. Or set agent.permissions to auto.",
            "bubblewrap と socat を入れ（apt install bubblewrap socat）、入れ子のユーザー名前空間を許可してください。Ubuntu では bwrap-userns-restrict の代わりに、flags=(unconfined) と userns を指定した AppArmor プロファイルを /usr/bin/bwrap に設定します。または agent.permissions を auto にしてください。"
        )
    };
    Error::trouble(
        Code::NoSandbox,
        say!("The sandbox cannot start: {cause}.", "サンドボックスを起動できません: {cause}。"),
    )
    .hint(fix)
}

/// Proves that a sandbox can start here, before any quota is spent on finding out.
pub fn verify() -> Result<()> {
    let needed: &[&str] = if cfg!(target_os = "macos") { &[] } else { &["bwrap", "socat"] };
    if let Some(missing) = needed.iter().find(|program| which::which(program).is_err()) {
        return Err(unusable(&format!("{missing} is not installed")));
    }
    let mut trial = Access::default().shell("true");
    // Claude Code's sandbox needs more than a check's: a network of its own, and a second user namespace inside.
    if cfg!(target_os = "linux")
        && let Ok(unshare) = which::which("unshare")
    {
        trial = Command::new(trial.get_program());
        trial.args("--ro-bind / / --proc /proc --unshare-user --unshare-net --unshare-pid --cap-drop ALL".split(' '));
        trial.arg(unshare).args("--user --setgroups deny --pid --mount --fork true".split(' '));
    }
    match super::capture(trial.stdin(std::process::Stdio::null()), &[], std::time::Duration::from_secs(20), 4096) {
        Ok(ran) if ran.code == Some(0) => Ok(()),
        Ok(ran) => Err(unusable(first_line(&ran.err))),
        Err(error) => Err(unusable(&error.to_string())),
    }
}

/// The environment of everything that a run starts: marked, without our secrets, and unable to push by accident.
pub fn prepare(command: &mut Command, run_id: &str) {
    command.env(super::RUN_ID_VARIABLE, run_id);
    for name in SECRET_VARIABLES.iter().chain(&["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"]) {
        command.env_remove(name);
    }
    let count: usize = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    command
        .env(format!("GIT_CONFIG_KEY_{count}"), "url.no-push://.pushInsteadOf")
        .env(format!("GIT_CONFIG_VALUE_{count}"), "");
    command.env("GIT_CONFIG_COUNT", (count + 1).to_string());
}
