//! Projects: ordered lists of tasks, with their checkpoints.

mod actions;
mod checkpoint;
mod hand_over;
mod members;
mod trash;

pub use self::{
    actions::{NewProject, ProjectAction, act, create},
    checkpoint::{command_line, finalize},
    members::{
        NewProjectTask, TaskUpdate, add_tasks, append, approve_task, delete_task, next_task, project_task, update_task,
    },
    trash::delete_project,
};
