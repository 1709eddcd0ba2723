//! Patrols: defining them, their rounds, and publishing what they changed.

mod define;
mod publish;
mod rounds;

pub use self::{
    define::{Definition, PatrolAction, act},
    publish::publish,
    rounds::{begin_round, undeclined},
};
