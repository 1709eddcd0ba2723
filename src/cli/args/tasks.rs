//! The arguments of the commands on tasks.

use clap::{Args, Subcommand};

use crate::{
    queue::tasks::Selector,
    task::{Audience, Priority, ProjectId, State, TaskId},
};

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
        /// Ids, or a state such as failed for all in it [default: the next one]
        #[arg(value_name = "TASK", value_delimiter = ',')]
        tasks: Vec<Selector>,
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
        #[command(flatten)]
        tasks: TaskList,
        /// up, down, top, or the id of the task to go before
        to: String,
    },
    /// Park a task until you release it
    Hold(Tasks),
    /// Let a held or proposed task run
    Release(Tasks),
    /// Answer the agent's question; a number picks that choice
    Answer(Words),
    /// Stop a task, keeping its work
    Cancel(Tasks),
    /// Put a failed or cancelled task back in the queue, with its work so far
    Retry {
        #[command(flatten)]
        tasks: Tasks,
        /// Drop the work and the conversation, and start over
        #[arg(long)]
        fresh: bool,
    },
    /// Delete tasks
    Rm(Tasks),
    /// Approve tasks, and land their changes
    #[command(visible_alias = "approve-task", override_usage = "offpeak approve [OPTIONS] [proj-N] <TASK>...")]
    Approve {
        /// Ids, or a state such as approval for all in it; their project may come first, written as proj-N
        #[arg(value_name = "TASK", required = true, value_delimiter = ',')]
        ids: Vec<String>,
        /// Approve a worker's task that is not done
        #[arg(short, long)]
        force: bool,
        #[command(flatten)]
        shown: Shown,
    },
    /// Send a task back with a note, in the same conversation
    Revise(Words),
    /// Throw a task's change away
    Discard(Tasks),
    /// Take a landed task out again, without rewriting history
    Undo(Tasks),
    /// Drop a task's link to a prerequisite
    Unlink {
        #[command(flatten)]
        tasks: TaskList,
        /// [default: all that failed or are gone]
        from: Option<TaskId>,
    },
    /// Allow a path or host that a task was denied, and retry it
    Allow {
        #[command(flatten)]
        tasks: TaskList,
        /// The path or host [default: all that were denied]
        name: Option<String>,
        /// For every folder, not only the task's
        #[arg(long)]
        everywhere: bool,
    },
    /// Put a worker's task back to pending
    Reset(Tasks),
    /// Give a worker's task to the queue
    HandOver {
        #[command(flatten)]
        tasks: Tasks,
        #[command(flatten)]
        to: Handover,
    },
}

#[derive(Args)]
pub struct Tasks {
    /// Ids, or a state such as failed for all in it
    #[arg(value_name = "TASK", required = true, value_delimiter = ',')]
    pub selectors: Vec<Selector>,
}

/// For a command whose further words are not tasks.
#[derive(Args)]
pub struct TaskList {
    /// An id, several with commas, or a state such as failed for all in it
    #[arg(value_name = "TASKS", value_parser = selectors)]
    pub selectors: ::std::vec::Vec<Selector>,
}

fn selectors(typed: &str) -> crate::base::Result<Vec<Selector>> {
    typed.split([',', '、', '，']).map(str::parse).collect()
}

#[derive(Args)]
pub struct Shown {
    /// Refuse if the task is no longer the version that show gave with this fingerprint
    #[arg(long, value_name = "F")]
    pub fingerprint: Option<String>,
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
    #[command(flatten)]
    pub tasks: Tasks,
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
    #[command(flatten)]
    pub tasks: TaskList,
    /// What to tell the agent; - or a pipe reads standard input
    #[arg(allow_negative_numbers = true)]
    pub text: Vec<String>,
    /// Go on when the caps and hours allow, not at once
    #[arg(long)]
    pub later: bool,
    #[command(flatten)]
    pub shown: Shown,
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
