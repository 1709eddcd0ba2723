//! Getting a finished change to its destination, and back. These are the only places where offpeak changes a person's
//! own files.
//!
//! To add a delivery: add its variant to `task::Destination`, implement [`Delivery`] in a file here, and name it in [`of`].

mod branch;
mod in_place;

use crate::{
    base::Result,
    settings::Home,
    task::{Destination, Job, Outcome, Place, Task},
};

pub trait Delivery {
    fn deliver(&self, attempt: &mut Attempt) -> Result<Outcome>;

    /// Undoes a change that was delivered, or discards one that is in the person's folder.
    fn take_back(&self, attempt: &mut Attempt) -> Result<Outcome>;
}

pub fn of(destination: &Destination) -> Box<dyn Delivery + '_> {
    match destination {
        Destination::InPlace => Box::new(in_place::InPlace),
        Destination::Branch { name, start } => Box::new(branch::OnBranch { name, may_create: start.is_some() }),
    }
}

/// One attempt for one task, made with this machine's landing lock held.
pub struct Attempt<'a> {
    pub home: &'a Home,
    pub task: &'a Task,
    pub job: &'a Job,
    /// The task's place on this machine.
    pub place: Place,
    /// Stores a commit as pending. It refuses if the task has changed meanwhile.
    pub store_pending: &'a dyn Fn(&str) -> Result<()>,
    /// A commit that may or may not be on the branch.
    pub pending_commit: Option<String>,
    /// The diff of the change, if it had to be rebased.
    pub diff: Option<String>,
}
