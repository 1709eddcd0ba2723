//! The command line: a thin door onto the service.

mod args;
mod demo;
mod follow;
mod input;
mod machine;
#[cfg(test)]
mod manual;
mod output;
mod patrols;
mod projects;
mod serve;
mod show;
mod tasks;
mod transfer;

use std::{ffi::OsString, io::Write, path::Path, process::ExitCode, sync::Arc};

use clap::{CommandFactory, Parser};

use self::{
    args::{Cli, Command, ProjectCommand},
    output::Out,
};
use crate::{
    base::{Code, Lang, Result},
    context::Context,
    queue::{machines, pause},
    settings::Home,
    view,
};

pub fn main() -> ExitCode {
    let cli = Cli::parse_from(without_npx_separator(std::env::args_os().collect()));
    let mut out = Out::new(cli.json);
    let result = run(cli, &mut out).and_then(|()| Ok(out.flush()?));
    match result {
        Ok(()) if out.unwell => ExitCode::FAILURE,
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.code == Code::ClosedPipe => ExitCode::SUCCESS,
        Err(error) => {
            out.complain(&error);
            ExitCode::FAILURE
        }
    }
}

/// taskqueue's manual puts `--` after the command, for the sake of `npx`. Options that follow it still count.
fn without_npx_separator(mut args: Vec<OsString>) -> Vec<OsString> {
    const COMMANDS: [&str; 6] = ["approve-task", "approve", "list-tasks", "list", "finalize", "generate-plan"];
    if let Some(at) = args
        .iter()
        .position(|arg| arg == "--")
        .filter(|at| *at > 1 && COMMANDS.iter().any(|command| args[at - 1] == *command))
    {
        args.remove(at);
    }
    args
}

fn run(cli: Cli, out: &mut Out) -> Result<()> {
    let seed = cli.short_file_path.or(cli.file_path).filter(|file| !file.is_empty());
    let home = || seed.iter().try_fold(Home::find()?, |home, file| home.beside(Path::new(file)));
    let context = || open(home()?);
    match cli.command.unwrap_or(Command::Serve(Default::default())) {
        Command::Serve(options) => serve::serve(&context()?, &options, out),
        Command::Task(command) => tasks::run(&context()?, command, out),
        Command::Status => show::status(&view::status(&*context()?)?, out),
        command @ (Command::Pause | Command::Resume) => {
            let context = context()?;
            pause::set_paused(&context, matches!(command, Command::Pause))?;
            let status = view::status(&context)?;
            out.either(
                &status.json(Lang::En),
                if status.paused { "Paused. offpeak resume goes on." } else { &status.summary.text.en },
            )
        }
        Command::Checks { dir, trial } => machine::checks(&*context()?, dir.as_deref(), trial.as_deref(), out),
        Command::Config(command) => machine::config(&home()?, command, out),
        Command::Doctor => machine::doctor(&home()?, out),
        Command::Open { phone, no_open } => serve::open(&*context()?, phone, no_open, out),
        Command::Token { agent, rotate } => machine::token(&*context()?, agent, rotate, out),
        Command::Notify => machine::notify(&*context()?, out),
        Command::Demo(options) => demo::run(options, out),
        Command::Service(command) => machine::service(&*context()?, &command, out),
        Command::Patrol { command } => patrols::run(&context()?, command.unwrap_or(args::PatrolCommand::List), out),
        Command::Project { command } => {
            projects::run(&*context()?, command.unwrap_or(ProjectCommand::List(Default::default())), out)
        }
        Command::Plan(plan) => projects::plan(&*context()?, plan, out),
        Command::ListTasks(list) => projects::run(&*context()?, ProjectCommand::List(list), out),
        Command::Finalize { project } => projects::finalize(&*context()?, project, out),
        Command::Mcp => crate::mcp::stdio(context()?),
        Command::Install(command) => machine::install(&*context()?, &command, out),
        Command::Import { file, options } => transfer::import(&*context()?, &file, options, out),
        Command::Export { file, format } => transfer::export(&*context()?, file.as_deref(), format, out),
        Command::Simulate { trace } => transfer::simulate(home()?, trace.as_deref(), out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "offpeak", &mut script);
            Ok(out.write_all(&script)?)
        }
        Command::Advance { request } => crate::workspace::Advance::help(&request),
        Command::Reap { run_id } => {
            crate::process::Reaper::watch(&run_id);
            Ok(())
        }
        Command::ScriptedAgent { script, flags } => crate::agent::claude::scripted::play(&script, &flags),
    }
}

fn open(home: Home) -> Result<Arc<Context>> {
    crate::base::log::start(home.log_file());
    let context = machines::join(home)?;
    match crate::transfer::seed(&context) {
        Ok(Some(imported)) => eprintln!("From taskqueue-mcp's tasks.json: {}", imported.summary()),
        Err(error) if context.home.seed.is_some() => return Err(error),
        Err(error) => eprintln!("{error}"),
        Ok(None) => {}
    }
    Ok(Arc::new(context))
}
