//! The command line. The manual's reference page is generated from these definitions.

mod patrols;
mod projects;
mod tasks;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub use self::{patrols::*, projects::*, tasks::*};
use crate::{install::mcp::Client, task::ProjectId, transfer::Format};

/// Runs Claude Code on the quota that you would not have used, proves each result, and asks you only for decisions.
///
/// With no command, it serves the page and runs the queue.
#[derive(Parser)]
#[command(name = "offpeak", version, max_term_width = 110)]
pub struct Cli {
    /// Print data as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Use a separate store beside this tasks.json, seeded from it
    #[arg(long, global = true, value_name = "FILE", env = "TASK_MANAGER_FILE_PATH", hide_env_values = true)]
    pub file_path: Option<String>,
    // taskqueue's short form, which only fits before the command: after it, -f is --force.
    #[arg(short = 'f', hide = true)]
    pub short_file_path: Option<String>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the page and the APIs, and run the queue
    Serve(Serve),
    #[command(flatten)]
    Task(TaskCommand),
    /// Show usage, what runs, and why the rest waits
    Status,
    /// Pause the whole queue, the running task included
    Pause,
    /// Let the queue go on, and try again whatever held it
    Resume,
    /// Show a folder's likely checks, or try one
    Checks {
        /// The folder [default: here]
        #[arg(long)]
        dir: Option<String>,
        /// Run this check now, in the folder itself
        #[arg(long = "try", value_name = "CMD")]
        trial: Option<String>,
    },
    /// Read and change settings
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Check the agent, the login, the sandbox, git and the store
    Doctor,
    /// Open the page, with a one-time link that pairs the browser
    Open {
        /// Show a QR code for a phone instead
        #[arg(long)]
        phone: bool,
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    /// Print the API token
    Token {
        /// The agents' token, which opens only MCP and the pull API
        #[arg(long)]
        agent: bool,
        /// Replace it first; replacing yours unpairs every browser
        #[arg(long)]
        rotate: bool,
    },
    /// Send a test notice through every channel that is on
    Notify,
    /// Try offpeak with no account: a throwaway store and repository, and a scripted agent
    Demo(Serve),
    /// Keep the daemon running, through launchd or systemd
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Manage standing rounds that look for work
    Patrol {
        #[command(subcommand)]
        command: Option<PatrolCommand>,
    },
    /// Manage projects
    Project {
        #[command(subcommand)]
        command: Option<ProjectCommand>,
    },
    /// Have a model turn a prompt into a project
    #[command(visible_alias = "generate-plan")]
    Plan(Plan),
    /// List projects with their tasks
    ListTasks(ProjectList),
    /// Close a project whose tasks are all done and approved
    Finalize { project: ProjectId },
    /// Serve MCP on standard input and output
    Mcp,
    /// Install the workers' skill, or register the MCP server
    #[command(subcommand)]
    Install(InstallCommand),
    /// Import an export, a taskqueue-mcp tasks.json, or a Markdown or plain list
    Import {
        /// The file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        options: TaskOptions,
    },
    /// Write everything that is stored
    Export {
        /// The file [default: standard output]
        file: Option<PathBuf>,
        /// offpeak, or taskqueue for projects in taskqueue-mcp's format
        #[arg(long, default_value_t)]
        format: Format,
    },
    /// Replay a trace, or your own history, under the current settings
    Simulate { trace: Option<PathBuf> },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(name = crate::process::Reaper::COMMAND, hide = true)]
    Reap { run_id: String },
    #[command(name = crate::workspace::Advance::COMMAND, hide = true)]
    Advance { request: String },
    #[command(name = crate::agent::claude::scripted::COMMAND, hide = true, disable_help_flag = true)]
    ScriptedAgent {
        script: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        flags: Vec<String>,
    },
}

#[derive(Args, Default)]
pub struct Serve {
    /// The port; 0 takes any free one [default: the setting]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// Do not open a browser
    #[arg(long)]
    pub no_open: bool,
    /// Print no pairing link, because the output goes to a log
    #[arg(long)]
    pub no_link: bool,
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Print one setting
    Get { key: String },
    /// Change one setting; a folder's is folders.PATH.KEY
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Return one setting to its default
    Unset { key: String },
    /// Print every setting
    List,
    /// Print where the settings file is
    Path,
}

#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Install and start it, recording this shell's PATH
    Install,
    /// Stop and remove it
    Uninstall,
    /// Check that it runs, and can reach the login and the folders
    Status,
}

#[derive(Subcommand)]
pub enum InstallCommand {
    /// Write the agent-task-server skill into this repository
    Skill {
        /// For all your projects instead
        #[arg(long)]
        user: bool,
        /// Overwrite a skill that has been edited
        #[arg(long)]
        force: bool,
    },
    /// Register the MCP server with a client
    Mcp {
        /// claude-code, claude-desktop or cursor
        #[arg(long)]
        client: Client,
    },
}
