//! Giving a whole project to the queue.

use super::{ProjectFilter, Status};
use crate::{
    base::{Result, Text, digest},
    queue::{NewTask, Queue, act::expect_shown, add, change},
    say,
    task::{Job, Project, ProjectId, State, Task},
};

impl Queue {
    /// Identifies the words of all of a project's open tasks.
    pub fn project_fingerprint(&self, id: ProjectId) -> Result<String> {
        self.store.read(|tx| Ok(fingerprint(&tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)?)))
    }

    pub(super) fn hand_over_project(
        &self,
        id: ProjectId,
        dir: &str,
        check: Option<String>,
        shown: Option<&str>,
    ) -> Result<Text> {
        let place = self.place(dir)?;
        let job = self.job(&place, &NewTask { check, ..NewTask::default() }, &mut Vec::new())?;
        self.store.write(|tx| {
            let project = tx.project(id)?;
            project.expect_open()?;
            let open = tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)?;
            expect_shown(&fingerprint(&open), shown)?;
            let job = Job { ask: !project.auto_approve, ..job };
            let (mut previous, mut count) = (None, 0);
            for task in open {
                // The later steps do not wait for one that the person has called off.
                let this = (task.state != State::Cancelled).then_some(task.id);
                if task.job.is_none() && Status::of(task.state) != Status::Done {
                    let task = change(tx, task, |task, tx| {
                        // A client that only set the status has no claim to respect; a named worker has.
                        (task.state == State::Running && task.holder().is_none()).then(|| task.reset()).transpose()?;
                        let after = [&task.after, previous.as_slice()].concat();
                        add::set_prerequisites(tx, task, &after)?;
                        task.hand_over_as_it_is(place.clone(), job.clone()).map(Some)
                    })?;
                    count += i32::from(task.state == State::Queued);
                }
                previous = this.or(previous);
            }
            tx.save_project(&Project { handed_over: Some((place.clone(), job)), ..project })?;
            Ok(say!(
                "Queued {count} tasks of {id}, to run in order",
                "{id} のタスク {count} 件を順番にキューへ入れました"
            ))
        })
    }
}

fn fingerprint(tasks: &[Task]) -> String {
    digest(tasks.iter().map(Task::fingerprint))[..16].to_owned()
}
