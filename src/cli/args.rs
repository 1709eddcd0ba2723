//! The command line. The manual's reference page is generated from these definitions.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::{
    install::mcp::Client,
    patrol::{Frequency, Kind},
    queue::{Format, ProjectFilter},
    task::{Audience, Priority, ProjectId, State, TaskId},
};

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
    Reap { marker: String },
    #[command(name = crate::agent::scripted::COMMAND, hide = true, disable_help_flag = true)]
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

#[derive(Args)]
pub struct TaskOptions {
    /// The folder to work in [default: here]
    #[arg(long, value_name = "D")]
    pub dir: Option<String>,
    /// The branch to land on [default: the one checked out]
    #[arg(long, value_name = "B")]
    pub branch: Option<String>,
    /// A command that must exit 0 [default: the folder's, else the detected one]
    #[arg(long, value_name = "CMD", conflicts_with = "no_check")]
    pub check: Option<String>,
    /// Run no check; the change then waits for your approval
    #[arg(long)]
    pub no_check: bool,
    /// high, normal or low
    #[arg(long, default_value_t)]
    pub priority: Priority,
    /// The model [default: agent.model, else Claude Code's]
    #[arg(long, value_name = "M")]
    pub model: Option<String>,
    /// Park it until you release it
    #[arg(long)]
    pub hold: bool,
    /// Work in the folder itself, not in a copy
    #[arg(long)]
    pub in_place: bool,
    /// queue, or workers for agents that pull their tasks
    #[arg(long = "for", value_name = "WHOM", default_value_t)]
    pub audience: Audience,
}

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Add a task
    Add {
        /// What to do; - or a pipe reads standard input, and nothing opens $EDITOR
        prompt: Vec<String>,
        /// A title [default: from the prompt]
        #[arg(long, value_name = "T")]
        title: Option<String>,
        /// Start only once this task has landed (repeatable)
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        after: Vec<TaskId>,
        #[command(flatten)]
        options: TaskOptions,
    },
    /// Run a task now, whatever the caps and hours, and follow it
    Run {
        /// [default: the next one]
        id: Option<TaskId>,
    },
    /// List tasks: what needs you, what runs, what waits, then the latest ended
    #[command(alias = "ls")]
    List(List),
    /// Show a task with its evidence and timeline
    Show { id: TaskId },
    /// Print a task's log
    Log {
        id: TaskId,
        /// Keep printing until the task stops
        #[arg(short, long)]
        follow: bool,
    },
    /// Print a task's change
    Diff { id: TaskId },
    /// Change a task; with no option, edit its prompt in $EDITOR
    Edit(EditArgs),
    /// Change a task's place in the line
    Move {
        id: TaskId,
        /// up, down, top, or the id of the task to go before
        to: String,
    },
    /// Park a task until you release it
    Hold { id: TaskId },
    /// Let a held or proposed task run
    Release { id: TaskId },
    /// Answer the agent's question; a number picks that choice
    Answer(Words),
    /// Stop a task, keeping its work
    Cancel { id: TaskId },
    /// Put a failed or cancelled task back in the queue, with its work so far
    Retry {
        id: TaskId,
        /// Drop the work and the conversation, and start over
        #[arg(long)]
        fresh: bool,
    },
    /// Delete tasks
    Rm {
        #[arg(required = true)]
        ids: Vec<TaskId>,
    },
    /// Approve a task, and land its change
    #[command(visible_alias = "approve-task", override_usage = "offpeak approve [OPTIONS] [PROJECT] <TASK>")]
    Approve {
        /// The task, with its project before it or not
        #[arg(value_name = "TASK", required = true, num_args = 1..=2)]
        ids: Vec<String>,
        /// Approve a worker's task that is not done
        #[arg(short, long)]
        force: bool,
    },
    /// Send a task back with a note, in the same conversation
    Revise(Words),
    /// Throw a task's change away
    Discard { id: TaskId },
    /// Take a landed task out again, without rewriting history
    Undo { id: TaskId },
    /// Drop a task's link to a prerequisite
    Unlink {
        id: TaskId,
        /// [default: all that failed or are gone]
        from: Option<TaskId>,
    },
    /// Allow a path or host that a task was denied, and retry it
    Allow {
        id: TaskId,
        /// The path or host [default: all that were denied]
        name: Option<String>,
        /// For every folder, not only the task's
        #[arg(long)]
        everywhere: bool,
    },
    /// Put a worker's task back to pending
    Reset { id: TaskId },
    /// Give a worker's task to the queue
    HandOver {
        id: TaskId,
        #[command(flatten)]
        to: Handover,
    },
}

#[derive(Args)]
pub struct List {
    /// Only these states (repeatable)
    #[arg(short, long, value_delimiter = ',')]
    pub state: Vec<State>,
    /// Only tasks for the queue, or for workers
    #[arg(long = "for", value_name = "WHOM")]
    pub audience: Option<Audience>,
    /// Only this project's tasks
    #[arg(short, long)]
    pub project: Option<ProjectId>,
    /// Only tasks whose title or prompt has these words
    #[arg(long, value_name = "WORDS")]
    pub search: Option<String>,
    /// Which page of 50
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub page: u32,
    /// Every page
    #[arg(long, conflicts_with = "page")]
    pub all: bool,
}

#[derive(Args)]
pub struct EditArgs {
    pub id: TaskId,
    /// A new prompt; - reads standard input
    #[arg(long, allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// A new title
    #[arg(long)]
    pub title: Option<String>,
    /// A new check
    #[arg(long, value_name = "CMD", conflicts_with = "no_check")]
    pub check: Option<String>,
    /// Remove the check
    #[arg(long)]
    pub no_check: bool,
    /// A new model; empty for the default
    #[arg(long)]
    pub model: Option<String>,
    /// high, normal or low
    #[arg(long)]
    pub priority: Option<Priority>,
    /// The tasks that it comes after, in place of the old ones
    #[arg(long, value_name = "ID", value_delimiter = ',', num_args = 0..)]
    pub after: Option<Vec<TaskId>>,
    /// Another folder, if work has not begun
    #[arg(long)]
    pub dir: Option<String>,
    /// Another branch to land on
    #[arg(long)]
    pub branch: Option<String>,
}

#[derive(Args)]
pub struct Words {
    pub id: TaskId,
    /// What to tell the agent; - or a pipe reads standard input
    #[arg(allow_negative_numbers = true)]
    pub text: Vec<String>,
    /// Go on when the caps and hours allow, not at once
    #[arg(long)]
    pub later: bool,
}

#[derive(Args)]
pub struct Handover {
    /// The folder to work in [default: the task's own, else here]
    #[arg(long)]
    pub dir: Option<String>,
    /// The check [default: the folder's, else the detected one]
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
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

#[derive(Subcommand)]
pub enum PatrolCommand {
    /// Show each patrol, with any candidates that wait
    List,
    /// Define a patrol, or change one
    #[command(visible_alias = "add")]
    Set {
        name: String,
        /// What it looks for
        #[arg(long)]
        instructions: Option<String>,
        /// survey (you pick) or direct (it fixes)
        #[arg(long)]
        kind: Option<Kind>,
        /// daily, weekly, "every 3 days", continuous or "by hand"
        #[arg(long)]
        pace: Option<String>,
        /// Start whenever the gate allows, not only at 0% of the 5-hour window
        #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
        anytime: Option<bool>,
    },
    /// Give a patrol a folder to visit, or change one
    Target {
        name: String,
        dir: String,
        /// Its check [default: the folder's, else the detected one]
        #[arg(long, value_name = "CMD")]
        check: Option<String>,
        /// How much you use it: often, normally or rarely
        #[arg(long = "use", value_name = "HOW")]
        frequency: Option<Frequency>,
    },
    /// Take a folder off a patrol
    Untarget { name: String, dir: String },
    /// Name the target of the next round
    Next { name: String, dir: String },
    /// Run a round now, and follow it
    Run { name: String },
    /// Queue a fix for some candidates, and decline the rest
    Pick {
        name: String,
        /// The candidates' numbers
        #[arg(value_delimiter = ',')]
        items: Vec<usize>,
        /// An instruction of your own
        #[arg(long)]
        note: Option<String>,
    },
    /// Decline all waiting candidates
    Dismiss { name: String },
    /// Queue a fix for the app whose failing tests stopped a round
    Fix { round: TaskId },
    /// List what is unpublished, and run the folder's publish command
    Publish {
        #[arg(default_value = "articles")]
        name: String,
        /// The target, if there are several
        #[arg(long)]
        dir: Option<String>,
    },
    /// Delete a patrol of your own, or reset a built-in one
    Rm { name: String },
}

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// List projects with their tasks
    #[command(visible_alias = "show")]
    List(ProjectList),
    /// Create a project
    New {
        prompt: String,
        /// A task (repeatable)
        #[arg(long = "task", value_name = "TITLE")]
        tasks: Vec<String>,
        /// Have every task wait for your approval
        #[arg(long)]
        manual: bool,
    },
    /// Append a task to a project
    Add { project: ProjectId, title: String, description: Option<String> },
    /// Choose whether done tasks are approved by rule
    AutoApprove {
        project: ProjectId,
        #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
        on: bool,
    },
    /// Give a project's open tasks to the queue, to run in order
    HandOver {
        project: ProjectId,
        #[command(flatten)]
        to: Handover,
    },
    /// Delete a project; it can be restored
    Rm { project: ProjectId },
    /// Bring a deleted project back
    Restore { project: ProjectId },
}

#[derive(Args, Default)]
pub struct ProjectList {
    /// Only this project
    #[arg(short, long)]
    pub project: Option<ProjectId>,
    /// open, pending_approval, completed or all
    #[arg(short, long, default_value_t)]
    pub state: ProjectFilter,
    /// Every project and task, however many
    #[arg(long)]
    pub all: bool,
    /// The deleted projects instead
    #[arg(long)]
    pub deleted: bool,
}

#[derive(Args)]
pub struct Plan {
    /// What to plan
    #[arg(value_name = "PROMPT", conflicts_with = "prompt")]
    pub words: Vec<String>,
    /// The same, as an option
    #[arg(long, allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// claude (your login, no key), openai, google or deepseek [default: the model's, else claude]
    #[arg(long)]
    pub provider: Option<String>,
    /// The provider's model
    #[arg(long)]
    pub model: Option<String>,
    /// A text file to give the model (repeatable)
    #[arg(long = "attachment", value_name = "FILE")]
    pub attachments: Vec<String>,
    /// Have every task wait for your approval
    #[arg(long)]
    pub manual: bool,
}
