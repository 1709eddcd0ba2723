//! `offpeak demo`: the real page and runner, on a throwaway store and repository, with a scripted agent.

use std::{fs, sync::Arc};

use super::{args::Serve, output::Out, serve};
use crate::{
    agent::claude::scripted,
    base::Result,
    queue::{
        machines,
        patrols::{self, Definition, PatrolAction},
        tasks::{self, NewTask},
    },
    settings::{Home, Settings},
    workspace::git::Git,
};

const SCRIPT: &str = include_str!("agent.json");

const FILES: [(&str, &str); 5] = [
    ("README.md", "# Corner Shop\n\nA tiny till, in shell.\n"),
    ("total.sh", "# Prints the price of $1 items at $2 cents each.\necho $(($1 + $2))\n"),
    ("greeting.txt", "Welcome\n"),
    (
        "test.sh",
        "total=$(sh total.sh 3 250)\n[ \"$total\" = 750 ] || { echo \"FAIL: 3 items at 250 came to $total\"; exit 1; }\necho 'ok: totals'\n",
    ),
    ("Makefile", "test:\n\tsh test.sh\n"),
];

const TASKS: [(&str, bool); 3] = [
    ("Fix the total: three items at 250 should cost 750", true),
    ("Make the greeting on the receipt friendlier", true),
    ("Explain in the README how to use the till", false),
];

pub fn run(options: Serve, out: &mut Out) -> Result<()> {
    let dir = tempfile::Builder::new().prefix("offpeak-demo-").tempdir()?;
    let (shop, data) = (dir.path().join("corner-shop"), dir.path().join("home"));
    [&shop, &data].into_iter().try_for_each(fs::create_dir)?;
    for (name, content) in FILES.iter() {
        fs::write(shop.join(name), content)?;
    }
    let steps = [
        "init -q -b main",
        "config user.name Demo",
        "config user.email demo@localhost",
        "config commit.gpgsign false",
        "add .",
        "commit -q -m Open",
    ];
    for step in steps.iter() {
        Git::at(&shop).run(&step.split(' ').collect::<Vec<_>>())?;
    }

    let script = data.join(Home::DEMO_MARK);
    fs::write(&script, SCRIPT)?;
    let home = Home::at(&data)?;
    let program = std::env::current_exe()?;
    let agent = shlex::try_join([&*program.to_string_lossy(), scripted::COMMAND, &script.to_string_lossy()])
        .unwrap_or_default();
    let shop = shop.to_string_lossy().into_owned();
    // The script's commands are ours, so the demo needs no sandbox installed.
    let settings = [
        ("agent.command", agent.as_str()),
        ("agent.permissions", "full"),
        ("notify.desktop", "false"),
        ("keep_awake", "false"),
        (&format!("folders.{shop}.check"), "sh test.sh"),
    ];
    Settings::set(&home, &settings.map(|(key, value)| (key, Some(value))))?;

    let context = Arc::new(machines::join(home)?);
    for (prompt, checked) in TASKS {
        tasks::add(
            &context,
            &NewTask { prompt: prompt.to_owned(), dir: Some(shop.clone()), no_check: !checked, ..NewTask::default() },
        )?;
    }
    patrols::act(
        &context,
        "usability",
        PatrolAction::Set(Definition { anytime: Some(true), ..Definition::default() }),
    )?;
    patrols::act(&context, "usability", PatrolAction::Target { dir: shop, check: None, frequency: None })?;
    out.line(format_args!("This is a demo: the agent is a script, no quota is used, and all of it is deleted when you stop it.\nFor the CLI: export OFFPEAK_HOME={}", data.display()))?;
    serve::serve(&context, &Serve { port: options.port.or(Some(0)), ..options }, out)
}
