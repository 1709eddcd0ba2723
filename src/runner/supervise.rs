//! No thread of the daemon ends while the daemon looks healthy: one that panics is reported and started again.

use std::{sync::Arc, thread::JoinHandle, time::Duration};

use crate::{
    base::{Error, log, panics},
    context::Context,
    queue::troubles,
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Runs `work` on a thread of its own until it returns.
pub fn spawn(context: &Arc<Context>, mut work: impl FnMut(&Context) + Send + 'static) -> JoinHandle<()> {
    let context = context.clone();
    std::thread::spawn(move || {
        restarting(
            || work(&context),
            |error| {
                log::failure("reporting a crash", panics::catch(|| troubles::note_crash(&context, error)).flatten());
            },
        );
    })
}

fn restarting(mut work: impl FnMut(), mut report: impl FnMut(&Error)) {
    let mut pause = FIRST_PAUSE;
    while let Err(error) = panics::catch(&mut work) {
        report(&error);
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn work_that_panics_is_reported_and_started_again() {
        let (mut starts, mut reports) = (0, Vec::new());
        let work = || {
            starts += 1;
            assert!(starts > 1, "the first start fails");
        };
        super::restarting(work, |error| reports.push(error.to_string()));
        assert_eq!((starts, reports.len()), (2, 1));
        assert!(reports[0].contains("the first start fails"));
    }
}
