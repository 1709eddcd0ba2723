//! Adding tasks, and a person's actions on them.

mod actions;
mod add;
mod allow;
mod edit;
mod selection;

pub use self::{
    actions::{Action, Request, act, expect_shown},
    add::{NewTask, add, command, draft, new_job, propose},
    edit::{Edit, Position},
    selection::{Selector, select},
};
