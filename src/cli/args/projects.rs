//! The arguments of the commands on projects and plans.

use clap::{Args, Subcommand};

use super::Handover;
use crate::{task::ProjectId, view::ProjectFilter};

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
