//! Trouble belongs to its cause. It holds what shares that cause, and fails no task.
//!
//! Some errors say whom they belong to. For the rest, a second task decides: if it fails in the same way, the two share
//! a cause; if it succeeds, the failure was the first task's own.

use serde::{Deserialize, Serialize};

use crate::{
    base::{Cause, DAY, Error, HOUR, Kind, MINUTE, Time},
    say,
    task::{Problem, Step, TaskId},
};

const FIRST_WAIT: i64 = 15;
const LONGEST_WAIT: i64 = 15 * MINUTE;
/// An agent that keeps failing for no known reason spends quota each time, so after this many tries a person decides.
const UNEXPLAINED_TRIES: u32 = 5;
/// One task's trouble is worth a notice once it has lasted for this many tries.
const QUIET_TRIES: u32 = 3;
const REMEMBERED: usize = 100;

/// What a hold keeps from starting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Task(TaskId),
    Repository(String),
    Model(String),
    Account,
    Machine,
}

/// A task, with what it may have in common with others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub task: TaskId,
    pub repository: String,
    /// Empty if unknown.
    pub model: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub scope: Scope,
    pub reason: Problem,
    /// Absent if only a person's action leads to another try.
    retry_at: Option<Time>,
    since: Time,
    failures: u32,
    /// Tells the same failure again.
    signature: String,
    step: Step,
    /// The tasks that met it, if the error did not say whom it belongs to.
    met_by: Vec<Subject>,
    /// Another task has since succeeded where this one failed.
    own_fault: bool,
    pub reported: bool,
}

/// What becomes of a task that has met an error.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    OwnFault,
    /// It waits. The tasks in `excused` met the same failure earlier, and if they failed for it, that was wrong.
    Waits {
        excused: Vec<TaskId>,
    },
}

/// One machine's holds. Those of an account or a model also count for the other machines on that account.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Troubles {
    pub holds: Vec<Hold>,
}

impl Scope {
    fn covers(&self, subject: &Subject) -> bool {
        match self {
            Self::Task(id) => *id == subject.task,
            Self::Repository(key) => *key == subject.repository,
            Self::Model(model) => *model == subject.model,
            Self::Account | Self::Machine => true,
        }
    }

    /// The narrowest scope that has all of `subjects` and that an error of this cause can have.
    fn shared_by(subjects: &[&Subject], cause: Cause) -> Option<Self> {
        let first = subjects.first()?;
        let (repository, model) = (Self::Repository(first.repository.clone()), Self::Model(first.model.clone()));
        let candidates = match cause {
            Cause::Task => vec![],
            Cause::Repository => vec![repository],
            Cause::Machine => vec![repository, Self::Machine],
            Cause::Model => vec![model],
            Cause::Account | Cause::Service => vec![model, Self::Account],
        };
        candidates.into_iter().find(|scope| subjects.iter().all(|subject| scope.covers(subject)))
    }
}

impl Hold {
    /// A wait of over an hour can only come from a clock that was set back.
    pub fn is_active(&self, now: Time) -> bool {
        self.retry_at.is_none_or(|at| (1..=HOUR).contains(&(at - now)))
    }

    /// The tasks that met it wait a little longer, so that the next try is made with another.
    pub fn keeps(&self, subject: &Subject, now: Time) -> bool {
        let has_met = self.is_shared() && self.met_by.iter().any(|met| met.task == subject.task);
        self.scope.covers(subject) && (self.is_active(now) || (has_met && self.is_active(now - FIRST_WAIT)))
    }

    pub fn is_shared(&self) -> bool {
        !matches!(self.scope, Scope::Task(_))
    }

    pub fn deserves_notice(&self, now: Time) -> bool {
        !self.reported && self.is_active(now) && (self.is_shared() || self.failures >= QUIET_TRIES)
    }

    fn new(scope: Scope, error: &Error, step: Step, now: Time) -> Self {
        let (reason, signature) = (error.into(), signature(error));
        let retry_at = Some(now);
        Self {
            scope,
            reason,
            retry_at,
            since: now,
            failures: 0,
            signature,
            step,
            met_by: Vec::new(),
            own_fault: false,
            reported: false,
        }
    }

    /// Counts another failure, and waits longer for each.
    fn renew(&mut self, error: &Error, now: Time) {
        let is_unexplained = error.kind != Kind::Trouble && self.step.uses_agent() && self.is_shared();
        let gives_up = error.costly || (is_unexplained && self.failures >= UNEXPLAINED_TRIES);
        let mut text = error.text();
        if self.is_shared() && error.kind != Kind::Trouble {
            text = say!(
                "Several tasks met the same failure, so it is not theirs: ",
                "複数のタスクが同じ理由で止まったため、タスクの問題ではありません: "
            )
            .joined(&text);
        }
        if gives_up {
            text = text.then(&say!("Then run offpeak resume.", "その後 offpeak resume を実行してください。"));
        }
        // That offpeak has stopped trying is news of its own.
        if gives_up && self.failures == UNEXPLAINED_TRIES {
            self.reported = false;
        }
        self.reason = Problem { code: error.code, text };
        self.retry_at = (!gives_up).then(|| now + (FIRST_WAIT << self.failures.min(6)).min(LONGEST_WAIT));
        self.failures = self.failures.saturating_add(1);
        self.since = now;
    }
}

impl Troubles {
    /// Holds what `error` says that it belongs to. `subject` is the task that met it, if one did.
    pub fn hold(&mut self, error: &Error, subject: Option<&Subject>, step: Step, now: Time) {
        let scope = match (error.cause, subject) {
            (Cause::Repository, Some(subject)) => Scope::Repository(subject.repository.clone()),
            (Cause::Model, Some(subject)) => Scope::Model(subject.model.clone()),
            (Cause::Account | Cause::Service, _) => Scope::Account,
            _ => Scope::Machine,
        };
        let mut hold = Hold::new(scope, error, step, now);
        // The latest error of a scope is the one to tell.
        if let Some(old) = self.take(|old| old.scope == hold.scope && old.met_by.is_empty()) {
            hold.failures = old.failures;
            hold.reported = old.reported && old.reason.code == error.code;
        }
        hold.renew(error, now);
        self.add(hold, now);
    }

    /// Decides whose fault a task's error is. With `others_wait`, a first failure lets another task try before it counts.
    pub fn blame(&mut self, error: &Error, subject: &Subject, step: Step, others_wait: bool, now: Time) -> Verdict {
        let passes = error.kind == Kind::Trouble;
        if passes && error.cause != Cause::Service {
            // Whatever the task met before, this is what keeps it now.
            self.take(|old| old.scope == Scope::Task(subject.task));
            self.hold(error, Some(subject), step, now);
            return Verdict::Waits { excused: Vec::new() };
        }
        if error.cause == Cause::Task {
            return Verdict::OwnFault;
        }
        let signature = signature(error);
        let has_met =
            |hold: &Hold| hold.signature == signature && hold.met_by.iter().any(|met| met.task == subject.task);
        let shared_scope = |hold: &Hold| {
            let subjects: Vec<_> = hold.met_by.iter().chain([subject]).collect();
            Scope::shared_by(&subjects, error.cause)
        };
        let own = self.take(has_met);
        let is_first = own.is_none();
        let can_share = own.as_ref().is_none_or(|own| !own.is_shared() && !own.own_fault);
        let other = if can_share {
            self.take(|hold| {
                hold.signature == signature
                    && !hold.met_by.is_empty()
                    && !hold.own_fault
                    && shared_scope(hold).is_some()
            })
        } else {
            None
        };

        let mut excused = Vec::new();
        let mut hold = match (other, own) {
            (Some(mut hold), _) => {
                excused = hold.met_by.iter().map(|met| met.task).collect();
                hold.scope = shared_scope(&hold).unwrap_or(hold.scope);
                hold.met_by.truncate(REMEMBERED);
                hold.met_by.push(subject.clone());
                hold
            }
            (None, Some(own)) => own,
            (None, None) => {
                Hold { met_by: vec![subject.clone()], ..Hold::new(Scope::Task(subject.task), error, step, now) }
            }
        };
        let waits = passes || hold.is_shared() || (is_first && others_wait);
        if waits {
            hold.renew(error, now);
        }
        self.add(hold, now);
        if waits { Verdict::Waits { excused } } else { Verdict::OwnFault }
    }

    /// Learns from a task that got through `step`.
    pub fn clear(&mut self, subject: &Subject, step: Step, now: Time) {
        for hold in std::mem::take(&mut self.holds) {
            let is_alike = hold.step == step || (hold.step.uses_agent() && step.uses_agent());
            if hold.met_by.is_empty() {
                if !(hold.scope.covers(subject) && (is_alike || step.uses_agent())) {
                    self.holds.push(hold);
                }
            } else if is_alike && hold.met_by.iter().any(|met| met.task == subject.task) {
                // It has passed.
            } else if is_alike && (hold.scope.covers(subject) || hold.met_by.iter().all(|met| is_twin(met, subject))) {
                for met in &hold.met_by {
                    let retry_at = if hold.is_shared() { Some(now) } else { hold.retry_at };
                    self.holds.push(Hold {
                        scope: Scope::Task(met.task),
                        met_by: vec![met.clone()],
                        own_fault: true,
                        retry_at,
                        ..hold.clone()
                    });
                }
            } else {
                self.holds.push(hold);
            }
        }
    }

    /// Drops what only `task` was evidence for, once a person has stopped, changed or deleted it.
    pub fn forget(&mut self, task: TaskId) {
        self.holds.retain_mut(|hold| {
            let was_met = !hold.met_by.is_empty();
            hold.met_by.retain(|met| met.task != task);
            !was_met || !hold.met_by.is_empty()
        });
    }

    fn take(&mut self, is_it: impl Fn(&Hold) -> bool) -> Option<Hold> {
        let at = self.holds.iter().position(is_it)?;
        Some(self.holds.remove(at))
    }

    fn add(&mut self, hold: Hold, now: Time) {
        self.holds.retain(|old| old.is_active(now) || (now - old.since).abs() < DAY);
        if self.holds.len() >= REMEMBERED {
            self.take(|old| !old.is_shared());
        }
        self.holds.push(hold);
    }
}

fn is_twin(one: &Subject, other: &Subject) -> bool {
    one.repository == other.repository && one.model == other.model
}

/// An error's code and words, less the numbers and ids that differ from one time to the next.
fn signature(error: &Error) -> String {
    let words = error.message.en.split(|c: char| !c.is_alphanumeric() && c != '_');
    let steady: Vec<_> =
        words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit())).collect();
    format!("{} {}", error.code, steady.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Code, Text};

    fn task(id: i64, repository: &str, model: &str) -> Subject {
        Subject { task: TaskId(id), repository: repository.into(), model: model.into() }
    }

    fn unknown(request: u32) -> Error {
        Error::failed(Code::AgentCrashed, Text::verbatim(format!("418 teapot, req_{request}")))
            .caused_by(Cause::Service)
    }

    fn held(troubles: &Troubles, subject: &Subject, now: Time) -> bool {
        troubles.holds.iter().any(|hold| hold.keeps(subject, now))
    }

    #[test]
    fn the_same_failure_holds_only_what_the_tasks_share() {
        let mut troubles = Troubles::default();
        assert_eq!(troubles.blame(&unknown(1), &task(1, "a", "opus"), Step::Work, false, 0), Verdict::OwnFault);
        let second = troubles.blame(&unknown(2), &task(2, "b", "opus"), Step::Work, false, 0);
        assert_eq!(second, Verdict::Waits { excused: vec![TaskId(1)] });
        assert!(held(&troubles, &task(3, "c", "opus"), 1) && !held(&troubles, &task(4, "a", "haiku"), 1));

        troubles.blame(&unknown(3), &task(4, "a", "haiku"), Step::Work, false, 1);
        assert!(held(&troubles, &task(5, "d", "sonnet"), 2));
    }

    #[test]
    fn a_third_task_tries_first_and_its_success_makes_the_failures_their_own() {
        let (one, two, three) = (task(1, "a", "opus"), task(2, "a", "opus"), task(3, "a", "opus"));
        let mut troubles = Troubles::default();
        for subject in [&one, &two] {
            troubles.blame(&unknown(0), subject, Step::Work, false, 0);
        }
        assert!(held(&troubles, &one, FIRST_WAIT) && !held(&troubles, &three, FIRST_WAIT));
        troubles.clear(&three, Step::Work, FIRST_WAIT);
        for subject in [&one, &two] {
            assert!(!held(&troubles, subject, FIRST_WAIT));
            assert_eq!(troubles.blame(&unknown(0), subject, Step::Work, true, FIRST_WAIT), Verdict::OwnFault);
        }
    }

    #[test]
    fn trouble_that_costs_quota_to_try_waits_for_a_person() {
        let (mut troubles, subject) = (Troubles::default(), task(1, "a", "opus"));
        troubles.blame(&Error::trouble(Code::NoSandbox, Text::default()).with_cost(), &subject, Step::Work, false, 0);
        assert!(held(&troubles, &task(2, "b", "haiku"), 30 * DAY));
    }
}
