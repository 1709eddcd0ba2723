//! A change that the agent made in the person's own folder.

use super::{Attempt, Delivery};
use crate::{base::Result, task::Outcome, workspace::Workspace};

pub struct InPlace;

impl Delivery for InPlace {
    fn deliver(&self, _: &mut Attempt) -> Result<Outcome> {
        Ok(Outcome::Landed { commit: None })
    }

    fn take_back(&self, attempt: &mut Attempt) -> Result<Outcome> {
        let work = &attempt.job.progress.work;
        Workspace::open(attempt.home, &attempt.place, true)?.revert(work.base(), work.head(), &work.entangled)?;
        Ok(Outcome::Reverted)
    }
}
