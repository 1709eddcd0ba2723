//! Giving a whole project to the queue.

use crate::{
    base::{Result, Text},
    context::Context,
    queue::{
        changes::{self, change},
        places,
        tasks::{self, NewTask},
    },
    say,
    task::{Job, Project, ProjectId, State},
    view::{self, ContractStatus, ProjectFilter},
};

pub fn hand_over_project(
    context: &Context,
    id: ProjectId,
    dir: &str,
    check: Option<String>,
    shown: Option<&str>,
) -> Result<Text> {
    let place = places::resolve(context, dir)?;
    let job = tasks::new_job(context, &place, &NewTask { check, ..NewTask::default() }, &mut Vec::new())?;
    context.store.write(|tx| {
        let project = tx.project(id)?;
        project.expect_open()?;
        let open = tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)?;
        tasks::expect_shown(&view::fingerprint_of(&open), shown)?;
        let job = Job { ask: !project.auto_approve, ..job };
        let (mut previous, mut count) = (None, 0);
        for task in open {
            // The later steps do not wait for one that the person has called off.
            let this = (task.state() != State::Cancelled).then_some(task.id);
            if task.job().is_none() && ContractStatus::of(task.state()) != ContractStatus::Done {
                let task = change(tx, task, |task, tx| {
                    // A client that only set the status has no claim to respect; a named worker has.
                    if task.state() == State::Running && task.holder().is_none() {
                        task.reset()?;
                    }
                    let after = [&task.after, previous.as_slice()].concat();
                    changes::set_prerequisites(tx, task, &after)?;
                    task.hand_over_as_it_is(job.clone()).map(Some)
                })?;
                count += i32::from(task.state() == State::Queued);
            }
            previous = this.or(previous);
        }
        tx.save_project(&Project { handed_over: Some(job), ..project })?;
        Ok(say!("Queued {count} tasks of {id}, to run in order", "{id} のタスク {count} 件を順番にキューへ入れました"))
    })
}
