//! The arguments of the commands on patrols.

use clap::{Args, Subcommand};

use crate::{
    base::typed,
    patrol::{Frequency, Kind},
    queue::patrols::Definition,
    task::TaskId,
};

#[derive(Subcommand)]
pub enum PatrolCommand {
    /// Show each patrol, with any candidates that wait
    List,
    /// Define a patrol
    Add(PatrolDefinition),
    /// Define a patrol, or change one
    Set(PatrolDefinition),
    /// Give a built-in patrol its own instructions back
    Reset { name: String },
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
        #[arg(value_delimiter = ',', value_parser = |number: &str| typed::keyword(number).parse::<usize>())]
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
    /// Delete a patrol of your own, or all that a built-in one has been given
    Rm { name: String },
}

#[derive(Args)]
pub struct PatrolDefinition {
    pub name: String,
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
}

impl From<PatrolDefinition> for Definition {
    fn from(PatrolDefinition { instructions, kind, pace, anytime, .. }: PatrolDefinition) -> Self {
        Self { instructions, kind, pace, anytime }
    }
}
