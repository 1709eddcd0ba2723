//! A task as people see it: with the reason why it waits worked out.

use crate::{
    base::{Result, Text, Time, duration},
    context::{Context, RUNNER_LOCK, Scheduler},
    say,
    schedule::{Circumstances, Processes, Wait, When},
    store::Tx,
    task::{Explanation, Progress, Spent, State, Task, TaskId, Verb},
};

#[derive(Debug, Clone)]
pub struct TaskView {
    pub task: Task,
    /// What it waits for, if its own state does not say it all.
    pub wait: Option<Wait>,
    /// Why it waits or has stopped, in words.
    pub reason: Option<Explanation>,
    /// What a person can do to it now.
    pub actions: Vec<Verb>,
    /// It is the one that runs next.
    pub next: bool,
    /// The machine that has its work, in a shared queue.
    pub machine: Option<String>,
    /// Its folder as a person would write it.
    pub folder: Option<String>,
    /// How long it has run, the current stretch included.
    pub seconds: i64,
}

/// Turns tasks into views, working out once what they all share.
pub(super) struct Viewer<'a> {
    context: &'a Context,
    pub scheduler: Scheduler,
    pub next: Option<Task>,
    pub processes: Processes,
}

pub fn task(context: &Context, id: TaskId) -> Result<TaskView> {
    context.store.read(|tx| {
        let task = tx.task(id)?;
        Viewer::new(context, tx)?.view(tx, task)
    })
}

impl<'a> Viewer<'a> {
    pub fn new(context: &'a Context, tx: &mut Tx) -> Result<Self> {
        let scheduler = Scheduler::load(context, tx)?;
        let mut next = scheduler.first(tx, When::Now)?.task;
        if next.is_none() {
            next = scheduler.first(tx, When::OnceOpen)?.task;
        }
        // Looking at a lock takes it for an instant, so the runner's is left alone unless it matters.
        let runner = scheduler.snapshot.occupant().is_some() && context.home.is_locked(RUNNER_LOCK);
        let processes = Processes { daemon: context.daemon_runs(), runner, stall: context.stall() };
        Ok(Self { context, scheduler, next, processes })
    }

    pub fn views(&self, tx: &mut Tx, tasks: Vec<Task>) -> Result<Vec<TaskView>> {
        tasks.into_iter().map(|task| self.view(tx, task)).collect()
    }

    pub fn view(&self, tx: &mut Tx, task: Task) -> Result<TaskView> {
        let snapshot = &self.scheduler.snapshot;
        let next = self.next.as_ref().map(|next| next.id);
        let mut actions = task.verbs();
        let may_wait = task.state() == State::Queued || actions.contains(&Verb::Run);
        let circumstances = if may_wait { self.scheduler.circumstances(tx, &task)? } else { Circumstances::default() };
        let wait = snapshot.wait_of(&task, &circumstances, next, self.processes);
        let own_wait = match task.job() {
            Some(job) if may_wait && task.state() != State::Queued => snapshot.own_wait(task.id, job, &circumstances),
            _ => None,
        };
        if wait.iter().chain(&own_wait).any(Wait::rules_out_now) {
            actions.retain(|verb| *verb != Verb::Run);
        }
        let machine = match task.progress().and_then(|progress| progress.machine.as_ref()) {
            Some(id) if snapshot.shared => snapshot.peer(id).map(|peer| peer.name.clone()),
            _ => None,
        };
        let folder = task.place().map(|place| {
            let local = self.scheduler.settings.localise(place);
            self.context.home.abbreviate(&local.as_ref().unwrap_or(place).dir())
        });
        Ok(TaskView {
            reason: self.reason(&task, wait.as_ref()),
            next: next == Some(task.id),
            seconds: seconds(&task, snapshot.now),
            actions,
            wait,
            machine,
            folder,
            task,
        })
    }

    fn reason(&self, task: &Task, wait: Option<&Wait>) -> Option<Explanation> {
        let mut reason = match wait {
            Some(wait) => self.scheduler.explain(wait),
            None => task.explain()?,
        };
        // Mending the trouble would not be enough.
        if let Some(job) = task.job()
            && task.state() == State::Queued
            && wait.is_some_and(Wait::is_trouble)
            && let Some(unattended) = self.scheduler.snapshot.unattended(job, self.processes)
        {
            reason.text = reason.text.then(&self.scheduler.explain(&unattended).text);
            reason.until = None;
        }
        if task.has_left_edits_in_place() {
            reason.text = reason.text.then(&say!(
                "Its edits are still in your folder; discard takes them out",
                "編集はフォルダに残っています。「破棄」で取り除けます"
            ));
        }
        Some(reason)
    }
}

fn seconds(task: &Task, now: Time) -> i64 {
    match task.progress() {
        Some(progress) => progress.spent.seconds + progress.lease.as_ref().map_or(0, |lease| now - lease.since),
        None => task.started_at.map_or(0, |start| task.ended_at.unwrap_or(now) - start),
    }
}

impl TaskView {
    pub fn phase(&self) -> Option<Text> {
        if self.task.state() != State::Running {
            return None;
        }
        self.task.progress().map(Progress::phase)
    }

    pub fn dollars(&self) -> f64 {
        self.task.progress().map_or(0.0, |progress| progress.spent.dollars)
    }

    /// The attempts, the time and the cost.
    pub fn effort(&self) -> Text {
        let Spent { agent_turns, checks, reviews, dollars, .. } =
            self.task.progress().map(|progress| progress.spent.clone()).unwrap_or_default();
        let Text { en, ja } = duration(self.seconds);
        say!(
            "agent {agent_turns}×, check {checks}×, review {reviews}×; {en}; ${dollars:.2} of quota",
            "作業 {agent_turns} 回、チェック {checks} 回、レビュー {reviews} 回、{ja}、使用量 ${dollars:.2} 相当"
        )
    }

    /// "check passed" or "check not met", once the check has had its say.
    pub fn verdict(&self) -> Option<(bool, Text)> {
        let passed = self.task.progress()?.evidence.check.as_ref()?.passed();
        let words = if passed {
            say!("check passed", "チェック成功")
        } else {
            say!("check not met", "チェック未達")
        };
        Some((passed, words))
    }
}
