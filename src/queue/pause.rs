//! Pausing and resuming the whole queue.

use super::{changes::change_by_id, troubles};
use crate::{
    base::Result,
    context::{Context, records::Control},
    store::Among,
    task::{Audience, State},
};

/// Pausing also pauses the task that runs. Resuming tries again at once whatever trouble held the queue.
pub fn set_paused(context: &Context, paused: bool) -> Result<()> {
    context.store.write(|tx| {
        tx.update("", |control: &mut Control| control.paused = paused)?;
        if !paused {
            return troubles::try_again(context, tx);
        }
        // What was asked for now heads the line, and would otherwise run regardless.
        let among = Among { audience: Some(Audience::Queue), ..Among::default() };
        let mut urgent = tx.in_line(State::Queued, &among, 0, 100)?;
        urgent.extend(tx.busy()?);
        for task in urgent {
            change_by_id(tx, task.id, |task, _| {
                task.clear_urgency();
                Ok(None)
            })?;
        }
        Ok(())
    })
}
