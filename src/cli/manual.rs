//! Generates the manual's reference pages, and fails when they are out of date. `UPDATE_DOCS=1` rewrites them.

use std::{fmt::Write, path::Path};

use clap::CommandFactory;

use super::args::Cli;
use crate::settings::keys::KEYS;

fn check(page: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "docs/{page} is out of date: run UPDATE_DOCS=1 cargo test manual"
    );
}

fn describe(command: &mut clap::Command, page: &mut String) {
    let name = command.get_bin_name().unwrap_or_default().to_owned();
    if !command.has_subcommands() {
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        let _ = writeln!(page, "\n## {name}\n\n{}.\n\n    {usage}", command.get_about().unwrap());
        page.extend(command.get_visible_aliases().map(|alias| format!("\nAlso called `{alias}`.\n")));
        let own = command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help");
        let rows: String = own.filter_map(|arg| Some(format!("| `{arg}` | {} |\n", arg.get_help()?))).collect();
        *page += &if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") };
    }
    for sub in command.get_subcommands_mut().filter(|sub| !sub.is_hide_set() && sub.get_name() != "help") {
        describe(sub, page);
    }
}

#[test]
fn the_command_reference_is_current() {
    let mut page = "# Commands\n\n<!-- Generated from src/cli/args. -->\n\n\
        `offpeak` alone is `offpeak serve`. Ids are written `task-7` or `7`. Every command takes `--json`, and\n\
        `--file-path FILE` for a separate store beside a `tasks.json`. The exit code is 0 on success, 2 for a wrong command\n\
        line, and otherwise 1. `run` counts a question and a wait for approval as success.\n"
        .to_owned();
    let mut cli = Cli::command();
    cli.build();
    describe(&mut cli, &mut page);
    check("commands.md", &page);
}

#[test]
fn the_settings_reference_is_current() {
    let mut page = "# Settings\n\n<!-- Generated from src/settings/keys.rs. -->\n\n\
        Change them in the page, with `offpeak config set KEY VALUE`, or in the commented file that `offpeak config path`\n\
        names. They apply at once unless the table says otherwise. A value that cannot be read holds the queue, and\n\
        `offpeak status` names it.\n\n\
        The file is `~/.config/offpeak/config.toml` and the data is in `~/.local/share/offpeak`, on macOS too. `OFFPEAK_HOME`\n\
        puts both in one folder, and `OFFPEAK_DATABASE_URL` overrides `database_url`.\n\n\
        A folder's settings go in a table named by its path, such as `[folders.\"~/code/app\"]`, or on the command line:\n\
        `offpeak config set folders.~/code/app.check \"npm test\"`. A subfolder also gets its repository's `suite`, `name`,\n\
        `mcp`, `confine` and allowances.\n\n\
        | Key | Default | Meaning |\n|---|---|---|\n"
        .to_owned();
    for key in KEYS {
        let name = key.name.replace("folders.*", "folders.PATH").replace('*', "NAME");
        let default = if key.default.is_empty() { String::new() } else { format!("`{}`", key.default) };
        let _ = writeln!(page, "| `{name}` | {default} | {} |", key.en);
    }
    check("settings.md", &page);
}
