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
    queue::Queue,
    settings::Home,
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
    let queue = || open(home()?);
    match cli.command.unwrap_or(Command::Serve(Default::default())) {
        Command::Serve(options) => serve::serve(&queue()?, &options, out),
        Command::Task(command) => tasks::run(&queue()?, command, out),
        Command::Status => show::status(&queue()?.status()?, out),
        command @ (Command::Pause | Command::Resume) => {
            let queue = queue()?;
            queue.set_paused(matches!(command, Command::Pause))?;
            let status = queue.status()?;
            out.either(
                &status.json(Lang::En),
                if status.paused { "Paused. offpeak resume goes on." } else { &status.summary.text.en },
            )
        }
        Command::Checks { dir, trial } => machine::checks(&*queue()?, dir.as_deref(), trial.as_deref(), out),
        Command::Config(command) => machine::config(&home()?, command, out),
        Command::Doctor => machine::doctor(&home()?, out),
        Command::Open { phone, no_open } => serve::open(&*queue()?, phone, no_open, out),
        Command::Token { agent, rotate } => machine::token(&*queue()?, agent, rotate, out),
        Command::Notify => machine::notify(&*queue()?, out),
        Command::Demo(options) => demo::run(options, out),
        Command::Service(command) => machine::service(&*queue()?, &command, out),
        Command::Patrol { command } => patrols::run(&queue()?, command.unwrap_or(args::PatrolCommand::List), out),
        Command::Project { command } => {
            projects::run(&*queue()?, command.unwrap_or(ProjectCommand::List(Default::default())), out)
        }
        Command::Plan(plan) => projects::plan(&*queue()?, plan, out),
        Command::ListTasks(list) => projects::run(&*queue()?, ProjectCommand::List(list), out),
        Command::Finalize { project } => projects::finalize(&*queue()?, project, out),
        Command::Mcp => crate::mcp::stdio(queue()?),
        Command::Install(command) => machine::install(&*queue()?, &command, out),
        Command::Import { file, options } => transfer::import(&*queue()?, &file, options, out),
        Command::Export { file, format } => transfer::export(&*queue()?, file.as_deref(), format, out),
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

fn open(home: Home) -> Result<Arc<Queue>> {
    crate::base::log::start(home.log_file());
    let queue = Queue::open(home)?;
    match queue.seed() {
        Ok(Some(imported)) => eprintln!("From taskqueue-mcp's tasks.json: {}", imported.summary()),
        Err(error) if queue.home.seed.is_some() => return Err(error),
        Err(error) => eprintln!("{error}"),
        Ok(None) => {}
    }
    Ok(Arc::new(queue))
}
