//! Seeded property tests of the scheduler, on made-up queues. Each fact is worked out here a second time, plainly.

use jiff::tz::TimeZone;
use proptest::{prelude::*, sample::select};

use super::{
    Circumstances, Exclusions, Line, Prerequisite, Processes, Rules, Snapshot, Wait, When,
    trouble::{Scope, Subject, Troubles},
};
use crate::{
    base::{Cause, DAY, Error, HOUR, MINUTE, Result, Time},
    quota::{Account, Limits, ModelWindow, Reading, Why, Window},
    task::{
        ApprovalReason, Destination, FailureReason, Job, Place, Priority, Round, RoundKind, State, Status, Step, Task,
        TaskId,
    },
};

/// Noon on a Saturday, UTC.
const NOW: Time = 1_798_891_200;
const MISSING: &str = "/missing";
const DAEMON: Processes = Processes { daemon: true, runner: true, stall: None };

#[derive(Debug, Clone)]
struct Queue {
    snapshot: Snapshot,
    tasks: Vec<Task>,
}

impl Queue {
    fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.0 as usize - 1]
    }

    fn circumstances(&self, task: &Task) -> Circumstances {
        let prerequisite = |&id| Prerequisite { id, state: Some(self.task(id).state()), landed_on: None };
        Circumstances {
            prerequisites: task.after.iter().map(prerequisite).collect(),
            has_folder: job(task).place.key() != MISSING,
        }
    }

    fn queued(&self) -> Vec<&Task> {
        let mut queued: Vec<_> = self.tasks.iter().filter(|task| task.state() == State::Queued).collect();
        queued.sort_by_key(|task| (task.rank(), task.id));
        queued
    }

    fn first(&self) -> Option<TaskId> {
        self.snapshot.first(&mut self.clone(), When::Now).unwrap().task.map(|task| task.id)
    }

    fn wait_of(&self, task: &Task) -> Option<Wait> {
        self.snapshot.wait_of(task, &self.circumstances(task), self.first(), DAEMON)
    }

    /// Whether the hours and every cap allow a task at `at`, if nothing more is used until then.
    fn is_open(&self, job: &Job, at: Time) -> bool {
        let Snapshot { rules: Rules { limits, .. }, account, zone, .. } = &self.snapshot;
        let reading = account.reading.as_ref().unwrap();
        let has_room = |window: Window, cap: f64| window.used < cap || window.resets_at.unwrap() <= at;
        limits.hours.allows(at, zone)
            && has_room(reading.five_hour, limits.five_hour_cap)
            && has_room(reading.weekly, limits.weekly_cap)
            && (job.model.as_deref() != Some("opus") || has_room(reading.models[0].window, limits.weekly_cap))
    }

    fn is_true(&self, wait: &Wait, task: &Task) -> bool {
        let (snapshot, own) = (&self.snapshot, job(task));
        let reading = snapshot.account.reading.as_ref().unwrap();
        let limits = &snapshot.rules.limits;
        let is_neighbour = |other: &Task| other.id != task.id && job(other).place == own.place;
        match wait {
            Wait::After(id) => task.after.contains(id) && !self.task(*id).state().has_ended(),
            Wait::AfterDead { prerequisite, .. } => {
                task.after.contains(prerequisite) && self.task(*prerequisite).state() == State::Failed
            }
            Wait::FolderAway { folder } => folder == MISSING && own.place.key() == MISSING,
            Wait::FolderBusy(id) => is_neighbour(self.task(*id)) && job(self.task(*id)).in_place(),
            Wait::TooManyWaiting(count) => {
                let waiting =
                    self.tasks.iter().filter(|other| is_neighbour(other) && other.state() == State::Approval).count();
                waiting == *count && waiting >= snapshot.rules.max_waiting && !own.urgent
            }
            Wait::Paused => snapshot.paused && !own.urgent,
            Wait::Trouble(_) => {
                !own.urgent
                    && snapshot.holds.iter().any(|hold| match &hold.scope {
                        Scope::Repository(key) => *key == own.place.key(),
                        Scope::Model(model) => own.model.as_ref() == Some(model),
                        _ => true,
                    })
            }
            Wait::Billed(_) => own.model.as_ref().is_some_and(|model| snapshot.account.paid_models.contains(model)),
            Wait::Quota { why, .. } => {
                !own.urgent
                    && own.progress.needs_quota()
                    && match why {
                        Why::OutsideHours => !limits.hours.allows(NOW, &snapshot.zone),
                        Why::FiveHourCap { .. } => reading.five_hour.used >= limits.five_hour_cap,
                        Why::WeeklyCap { .. } => reading.weekly.used >= limits.weekly_cap,
                        Why::ModelCap { .. } => {
                            own.model.as_deref() == Some("opus") && reading.models[0].window.used >= limits.weekly_cap
                        }
                        other => other.is_pacing() && limits.pacing,
                    }
            }
            Wait::Behind(id) => self.first() == Some(*id) && (self.task(*id).rank(), *id) < (task.rank(), task.id),
            Wait::Next { after } => self.first() == Some(task.id) && self.task(*after).state() == State::Running,
            Wait::Starting => {
                self.first() == Some(task.id) && self.tasks.iter().all(|other| other.state() != State::Running)
            }
            // These queues have one machine, a daemon, no extra usage and no workers.
            Wait::LandedElsewhere { .. }
            | Wait::FolderElsewhere { .. }
            | Wait::WorkElsewhere { .. }
            | Wait::Stranded { .. }
            | Wait::NoMachine { .. }
            | Wait::PaidExtra { .. }
            | Wait::Stalled(_)
            | Wait::NoDaemon
            | Wait::NoDaemonHere
            | Wait::Interrupted
            | Wait::Slow { .. }
            | Wait::Silent { .. }
            | Wait::Stale { .. }
            | Wait::Unclaimed => false,
        }
    }
}

/// Leaves out all that it may, as the store does.
impl Line for Queue {
    fn page(&mut self, exclusions: &Exclusions, offset: i64, limit: i64) -> Result<Vec<(Task, Circumstances)>> {
        let mut line = self.queued();
        line.retain(|task| task.after.iter().all(|id| self.task(*id).state() == State::Done));
        line.retain(|task| {
            let job = job(task);
            let is_listed = exclusions.places.contains(&job.place.key())
                || exclusions.models.contains(&job.model.clone().unwrap_or_default());
            task.rank() <= 1 || !(exclusions.gate_closed || (is_listed && job.progress.machine.is_none()))
        });
        Ok(line
            .into_iter()
            .skip(offset as usize)
            .take(limit as usize)
            .map(|task| (task.clone(), self.circumstances(task)))
            .collect())
    }
}

fn job(task: &Task) -> &Job {
    task.job().unwrap()
}

fn rarely() -> impl Strategy<Value = bool> {
    prop::bool::weighted(0.15)
}

prop_compose! {
    fn any_task()(
        status in prop_oneof![
            8 => Just(Status::Queued),
            1 => Just(Status::Running),
            2 => Just(Status::Approval(ApprovalReason::NoCheck)),
            1 => Just(Status::DONE),
            1 => Just(Status::Failed(FailureReason::CheckNotMet)),
        ],
        root in select(vec!["/a", "/a", "/b", MISSING]),
        model in select(vec![None, Some("opus"), Some("haiku")]),
        step in select(vec![Step::Prepare, Step::Prepare, Step::Prepare, Step::Work, Step::Check]),
        priority in select(Priority::ALL),
        (urgent, in_place, is_round) in (rarely(), rarely(), rarely()),
    ) -> Task {
        let destination = if in_place { Destination::InPlace } else { Destination::Branch { name: "main".into(), start: None } };
        let mut job = Job::new(Place { root: root.into(), ..Place::default() }, destination);
        job.model = model.map(Into::into);
        job.urgent = urgent;
        job.round = is_round.then(|| Round::new("bugs", RoundKind::Direct));
        job.progress.step = if status == Status::Queued { step } else { Step::Land };
        if job.progress.is_underway() {
            job.progress.machine = Some("here".into());
            job.progress.evidence.change.file_count = 1;
        }
        Task { status, priority, ..Task::for_queue(job) }
    }
}

fn any_window(length: i64) -> impl Strategy<Value = Window> {
    (select(vec![0.0, 10.0, 30.0, 60.0, 95.0]), 1..length / MINUTE)
        .prop_map(|(used, minutes)| Window::new(used, Some(NOW + minutes * MINUTE)))
}

prop_compose! {
    fn any_queue()(
        tasks in prop::collection::vec((any_task(), rarely()), 1..24),
        (five_hour, weekly, opus) in (any_window(5 * HOUR), any_window(7 * DAY), any_window(7 * DAY)),
        hours in select(vec!["00:00-24:00", "00:00-24:00", "19:00-07:00", "09:00-13:00"]),
        trouble in prop::option::weighted(0.3, select(vec![Cause::Repository, Cause::Model, Cause::Machine])),
        (paused, pacing, is_paid) in (rarely(), rarely(), rarely()),
    ) -> Queue {
        let tasks: Vec<_> = (1..).zip(tasks).map(|(id, (task, follows))| {
            let after = if follows && id > 1 { vec![TaskId(id - 1)] } else { Vec::new() };
            Task { id: TaskId(id), after, ..task }
        }).collect();
        let mut troubles = Troubles::default();
        if let Some(cause) = trouble {
            let subject = Subject { task: TaskId(1), repository: "/a".into(), model: "opus".into() };
            troubles.hold(&Error::disk_full().caused_by(cause), Some(&subject), Step::Work, NOW);
        }
        let reading = Reading { at: NOW, five_hour, weekly, models: vec![ModelWindow { model: "opus".into(), window: opus }] };
        let paid_models = if is_paid { vec!["haiku".into()] } else { Vec::new() };
        let limits = Limits { hours: hours.parse().unwrap(), pacing, ..Limits::default() };
        let has_work = |task: &&Task| job(task).progress.is_underway() && task.state() != State::Done;
        let snapshot = Snapshot {
            now: NOW,
            zone: TimeZone::UTC,
            rules: Rules { limits, max_waiting: 2, ..Rules::default() },
            account: Account { reading: Some(reading), paid_models, ..Account::default() },
            paused,
            patrols_opened_at: None,
            machine: "here".into(),
            models: Default::default(),
            shared: false,
            machines: Vec::new(),
            disk_full: false,
            holds: troubles.holds, quota_waits: Default::default(),
            begun: tasks.iter().filter(has_work).cloned().collect(),
        };
        Queue { snapshot, tasks }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(600))]

    #[test]
    fn the_first_task_that_nothing_holds_is_the_one_that_starts(queue in any_queue()) {
        let snapshot = &queue.snapshot;
        let is_free = |task: &&Task| {
            snapshot.own_wait(task.id, job(task), &queue.circumstances(task)).or(snapshot.start_wait(job(task))).is_none()
        };
        prop_assert_eq!(queue.first(), queue.queued().into_iter().find(is_free).map(|task| task.id));
    }

    #[test]
    fn what_starts_is_within_the_hours_and_caps_unless_it_was_asked_for_now(queue in any_queue()) {
        if let Some(task) = queue.first().map(|id| queue.task(id)) {
            let job = job(task);
            prop_assert!(job.urgent || !queue.snapshot.paused);
            prop_assert!(job.urgent || !job.progress.needs_quota() || queue.is_open(job, NOW));
        }
    }

    #[test]
    fn every_waiting_task_has_a_true_reason(queue in any_queue()) {
        for task in queue.queued() {
            let wait = queue.wait_of(task);
            prop_assert!(wait.as_ref().is_some_and(|wait| queue.is_true(wait, task)), "{} waits for {:?}", task.id, wait);
        }
    }

    #[test]
    fn until_is_the_first_moment_at_which_all_conditions_hold(queue in any_queue()) {
        for task in queue.queued().into_iter().take(3) {
            let Some(Wait::Quota { opening, .. }) = queue.wait_of(task) else { continue };
            let until = opening.at.unwrap();
            prop_assert!(until > NOW && queue.is_open(job(task), until), "{}", task.id);
            if !opening.is_estimate {
                let mut earlier = (NOW..until).step_by(20 * MINUTE as usize).chain([until - 1]);
                prop_assert_eq!(earlier.find(|at| queue.is_open(job(task), *at)), None);
            }
        }
    }
}
