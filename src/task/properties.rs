//! Seeded property tests of the state machine: any order of people's actions and runners' outcomes.

use proptest::prelude::*;

use super::{
    Commits, Destination, Event, GitAction, Job, Outcome, Place, Policy, State, Step, Task, TaskId, Verb,
    evidence::{Change, CheckRun, Finding, Severity},
    tamper::{Hit, HitKind},
};
use crate::base::{Code, Error, Result, Text};

const POLICY: Policy = Policy { review: true, always_ask: false };

fn queue_task() -> Task {
    let destination = Destination::Branch { name: "main".into(), start: None };
    let job = Job { check: Some("true".into()), ..Job::new(Place::default(), destination) };
    Task { id: TaskId(1), title: "t".into(), prompt: "t".into(), ..Task::for_queue(job) }
}

fn change(roll: u8) -> Change {
    let hit = Hit { kind: HitKind::Check, file: "f".into(), lines: Vec::new() };
    let tamper = (roll % 7 == 1).then_some(hit).into_iter().collect();
    Change { file_count: usize::from(roll % 11 != 1), tamper, ..Change::default() }
}

/// Plays one step as a runner would, with `roll` choosing how it turns out.
fn run_step(task: &mut Task, roll: u8) -> Result<Event> {
    let check = CheckRun { exit_code: Some(i32::from(roll % 3 == 1)), output: String::new(), seconds: 0 };
    let serious = Finding { severity: Severity::Serious, file: None, summary: "bad".into() };
    let outcome = match (task.progress().unwrap().step, roll % 8) {
        (Step::Prepare, _) => Outcome::Prepared { base: "base".into(), baseline: None },
        (Step::Work, 0) => Outcome::Crashed(Error::failed(Code::AgentCrashed, Text::default())),
        (Step::Work, 1) => Outcome::Replied { reply: "OFFPEAK_QUESTION: why?".into(), denials: Vec::new() },
        (Step::Work, _) => {
            task.save_work(Commits { base: "base".into(), head: roll.to_string() }, change(roll))?;
            task.job_mut()?.progress.work.conflicted.retain(|_| roll % 2 == 1);
            Outcome::Replied { reply: "Done".into(), denials: Vec::new() }
        }
        (Step::Check, _) => Outcome::Checked(check),
        (Step::Review, 0) => Outcome::Reviewed(None),
        (Step::Review, n) => Outcome::Reviewed(Some((n < 4).then_some(serious).into_iter().collect())),
        (Step::Land, n @ 0..4) => {
            let (change, conflicts) = (change(0), vec!["f".to_owned(); usize::from(n < 2)]);
            Outcome::Rebased { commits: Commits { base: "tip".into(), head: roll.to_string() }, change, conflicts }
        }
        (Step::Land, _) => Outcome::Landed { commit: Some("c0ffee".into()) },
    };
    task.advance(outcome, POLICY)
}

fn play(task: &mut Task, action: u8, roll: u8) -> Result<Event> {
    let landing = task.progress().is_some_and(|progress| progress.landing.pending_action == Some(GitAction::Land));
    match action {
        0 => task.hold(),
        1 => task.release(),
        2 => task.cancel(),
        3 => task.retry(roll.is_multiple_of(4)),
        4 => task.answer("because", false),
        5 => task.approve(false),
        6 => task.revise("again", true),
        7 => task.discard(),
        8 => task.run_now(),
        9 => task.advance(Outcome::Paused(Text::default()), POLICY),
        _ if task.state() == State::Running || landing => run_step(task, roll),
        _ => task.start("here", "run_id", 0),
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(2000))]

    #[test]
    fn only_proved_or_approved_work_lands_and_every_stop_has_a_reason(moves in prop::collection::vec((0..40u8, any::<u8>()), 0..150)) {
        let mut task = queue_task();
        for (action, roll) in moves {
            let mut next = task.clone();
            if play(&mut next, action, roll).is_err() {
                continue;
            }
            if next.state() != State::Running {
                next.end_lease(0);
            }
            let progress = next.progress().unwrap();
            if next.state() == State::Done && !progress.landing.approved {
                let evidence = &progress.evidence;
                prop_assert!(evidence.check.as_ref().is_some_and(CheckRun::passed));
                prop_assert!(evidence.review.is_some() && evidence.serious_findings().count() == 0);
                prop_assert!(evidence.change.tamper.is_empty() && progress.has_change() && progress.work.conflicted.is_empty());
            }
            let moving = matches!(next.state(), State::Queued | State::Running | State::Done);
            prop_assert_eq!(next.explain().is_none(), moving, "{:?}", next);
            prop_assert_eq!(next.question().is_some(), next.state() == State::Question);
            prop_assert_eq!(&serde_json::from_str::<Task>(&serde_json::to_string(&next).unwrap()).unwrap(), &next);
            task = next;
        }
    }

    #[test]
    fn an_action_that_is_offered_succeeds_and_any_other_changes_no_state(moves in prop::collection::vec((0..40u8, any::<u8>()), 0..60)) {
        let verbs = [Verb::Hold, Verb::Release, Verb::Cancel, Verb::Retry, Verb::Answer, Verb::Approve, Verb::Revise, Verb::Discard, Verb::Run];
        let mut task = queue_task();
        for (action, roll) in moves {
            for (number, verb) in (0..).zip(verbs) {
                let mut next = task.clone();
                let result = play(&mut next, number, 1);
                if task.allows(verb) {
                    prop_assert!(result.is_ok(), "{verb} of {task:?}");
                } else {
                    prop_assert_eq!(next.state(), task.state(), "{} of {:?}", verb, task);
                }
            }
            let mut next = task.clone();
            if play(&mut next, action, roll).is_ok() {
                task = next;
            }
            if roll % 2 == 0 && task.state() != State::Running {
                task.end_lease(0);
            }
        }
    }

    #[test]
    fn every_loop_is_bounded(rolls in prop::collection::vec(any::<u8>(), 1..6)) {
        let mut task = queue_task();
        task.start("here", "run_id", 0).unwrap();
        for roll in rolls.iter().cycle().take(200) {
            if task.state() == State::Running {
                run_step(&mut task, *roll).unwrap();
            }
        }
        prop_assert_ne!(task.state(), State::Running);
    }

    #[test]
    fn waiting_costs_no_attempt(rolls in prop::collection::vec(any::<u8>(), 0..8)) {
        let mut task = queue_task();
        task.start("here", "run_id", 0).unwrap();
        for roll in rolls {
            if task.state() != State::Running {
                break;
            }
            let before = task.progress().cloned();
            task.advance(Outcome::Paused(Text::default()), POLICY).unwrap();
            task.start("here", "run_id", 0).unwrap();
            prop_assert_eq!(task.progress().cloned(), before);
            run_step(&mut task, roll).unwrap();
        }
    }

    #[test]
    fn a_claim_has_one_holder(moves in prop::collection::vec((0..4u8, 0..3usize), 0..40)) {
        let mut task = Task::default();
        for (now, (action, worker)) in (0..).zip(moves) {
            let (worker, holder) = (["a", "b", "c"][worker], task.holder().map(str::to_owned));
            let accepted = match action {
                0 => task.claim(Some(worker), true, now).is_ok(),
                1 => task.finish(Some(worker), None, false).is_ok(),
                2 => task.heartbeat(worker, now).is_ok(),
                _ => task.lapse(now, 3).is_some() && task.holder().is_some(),
            };
            prop_assert!(!accepted || holder.is_none_or(|holder| holder == worker));
        }
    }
}
