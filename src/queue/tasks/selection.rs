//! Naming several tasks at once: by their ids, or by their state.

use std::{collections::HashSet, str::FromStr};

use crate::{
    base::{Error, Result},
    context::Context,
    say,
    task::{State, TaskId},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Selector {
    Id(TaskId),
    /// Every task in this state.
    State(State),
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        typed.parse().map(Self::State).or_else(|_| typed.parse().map(Self::Id)).map_err(|error: Error| {
            error.hint(say!(
                "Write it like task-7 or 7, or name a state, such as failed, for all tasks in it.",
                "task-7 や 7 のように書くか、failed などの状態を指定してください（その状態のすべてが対象になります）。"
            ))
        })
    }
}

/// Each task once, in the order given. A mistyped id is refused here, before anything is done to the others.
pub fn select(context: &Context, selectors: &[Selector]) -> Result<Vec<TaskId>> {
    context.store.read(|tx| {
        let mut ids = Vec::new();
        for selector in selectors {
            match selector {
                Selector::Id(id) => ids.push(tx.task(*id)?.id),
                Selector::State(state) => ids.extend(tx.ids_in(*state)?),
            }
        }
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(*id));
        Ok(ids)
    })
}
