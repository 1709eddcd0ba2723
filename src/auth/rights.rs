//! What only a person may do. Every door asks here.
//!
//! Adding a queue task is as powerful as a shell, so agents only ever propose one. They work on worker tasks, and stop
//! at the checkpoints of a project with manual approval.

use crate::{
    base::{Code, Error, Result},
    say,
    task::{Project, State, Task},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Caller {
    Person,
    Agent,
}

/// Something that a caller wants to do.
#[derive(Debug, Clone, Copy)]
pub enum Deed<'a> {
    /// Use the page or the JSON API, which can do everything.
    Administer,
    /// Have a new task run, rather than propose it.
    Queue,
    /// Run a site's publish command.
    Publish,
    /// Change a task in any way.
    Change(&'a Task),
    /// Delete a task, as far as its checkpoint goes.
    Delete(&'a Task),
    /// Approve one of a project's tasks, finalize it, or take its checkpoints away.
    PassCheckpoint(&'a Project),
}

pub fn needs_person(deed: Deed) -> bool {
    match deed {
        Deed::Administer | Deed::Queue | Deed::Publish => true,
        Deed::Change(task) => task.job().is_some(),
        Deed::Delete(task) => task.checkpoint && task.state() != State::Done,
        Deed::PassCheckpoint(project) => !project.auto_approve,
    }
}

impl Caller {
    pub fn may(self, deed: Deed) -> bool {
        self == Self::Person || !needs_person(deed)
    }

    /// Refuses a change of a task that is not this caller's to make.
    pub fn expect_may_change(self, task: &Task) -> Result<()> {
        let id = task.id;
        if self == Self::Agent && task.state() == State::Done && task.project.is_some() {
            // The English is taskqueue-mcp's contract, word for word.
            return Err(Error::conflict(
                Code::Approved,
                say!("Cannot modify an approved task", "承認済みのタスクは変更できません"),
            ));
        }
        if !self.may(Deed::Change(task)) {
            let message = say!(
                "{id} belongs to the offpeak queue, which only the user can change",
                "{id} はキューのタスクのため、本人だけが変更できます"
            );
            return Err(Error::forbidden(Code::QueueTask, message));
        }
        Ok(())
    }
}
