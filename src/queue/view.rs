//! A task as people see it: with the reason why it waits worked out.

use super::{Queue, obstacles::prerequisite_wait, outlook::Outlook};
use crate::{
    base::{Result, Text, duration},
    say,
    store::Tx,
    task::{Reason, State, Task, TaskId},
};

#[derive(Debug, Clone)]
pub struct TaskView {
    pub task: Task,
    /// Why it waits or stopped, as a whole sentence.
    pub reason: Option<Reason>,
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
    queue: &'a Queue,
    pub outlook: Outlook,
    pub next: Option<Task>,
    pub daemon: bool,
    pub suspended: Option<Reason>,
}

impl Queue {
    pub(super) fn viewer(&self, tx: &mut Tx) -> Result<Viewer<'_>> {
        let outlook = self.outlook(tx)?;
        let next = match outlook.first(tx, false)?.0 {
            None => outlook.first(tx, true)?.0,
            startable => startable,
        };
        let daemon = self.daemon_runs() || (outlook.shared && outlook.machines.iter().any(|machine| machine.present));
        Ok(Viewer { queue: self, outlook, next, daemon, suspended: self.suspended() })
    }

    /// Why nothing moves, if the process that runs this machine's tasks has been stopped, as by Ctrl-Z.
    pub(super) fn suspended(&self) -> Option<Reason> {
        let holders = [super::RUNNER_LOCK, super::DAEMON_LOCK].map(|lock| self.home.lock_holder(lock));
        let pid = holders.into_iter().flatten().find(|pid| crate::process::is_suspended(*pid))?;
        let text = say!(
            "offpeak (process {pid}) is suspended, as by Ctrl-Z. Type fg in its terminal, or run: kill -CONT {pid}",
            "offpeak（プロセス {pid}）が Ctrl-Z などで一時停止しています。その端末で fg と入力するか、kill -CONT {pid} を実行してください"
        );
        Some(Reason::new("suspended", text))
    }

    pub fn view(&self, id: TaskId) -> Result<TaskView> {
        self.store.read(|tx| {
            let task = tx.task(id)?;
            self.viewer(tx)?.view(tx, task)
        })
    }
}

impl Viewer<'_> {
    pub fn views(&self, tx: &mut Tx, tasks: Vec<Task>) -> Result<Vec<TaskView>> {
        tasks.into_iter().map(|task| self.view(tx, task)).collect()
    }

    pub fn view(&self, tx: &mut Tx, task: Task) -> Result<TaskView> {
        let outlook = &self.outlook;
        let next = self.next.as_ref().is_some_and(|next| next.id == task.id);
        let reason = self.reason(tx, &task, next)?.map(|reason| self.worded(reason));
        let progress = task.progress();
        let machine =
            progress.and_then(|progress| outlook.machine_named(progress.machine.as_ref()?)).filter(|_| outlook.shared);
        let seconds = match progress {
            Some(progress) => {
                progress.spent.seconds + progress.lease.as_ref().map_or(0, |lease| outlook.now - lease.since)
            }
            None => task.started_at.map_or(0, |start| task.ended_at.unwrap_or(outlook.now) - start),
        };
        let folder = task
            .place
            .as_ref()
            .map(|place| self.queue.home.abbreviate(&outlook.settings.localise(place).unwrap_or(place.clone()).dir()));
        Ok(TaskView { reason, next, machine: machine.map(|machine| machine.name.clone()), folder, seconds, task })
    }

    pub fn worded(&self, reason: Reason) -> Reason {
        Reason { text: reason.sentence(self.outlook.now, &self.outlook.zone), ..reason }
    }

    pub fn no_daemon(&self) -> Option<Reason> {
        let text = say!(
            "No daemon is running; start one with offpeak serve, or use offpeak run",
            "デーモンが動いていません。offpeak serve で起動するか、offpeak run を使ってください"
        );
        (!self.daemon).then(|| Reason::new("no_daemon", text))
    }

    fn reason(&self, tx: &mut Tx, task: &Task, next: bool) -> Result<Option<Reason>> {
        let outlook = &self.outlook;
        let Some(job) = task.job.as_deref() else { return self.workers_reason(tx, task) };
        let progress = &job.progress;
        let elsewhere = progress.machine.as_deref().filter(|id| *id != outlook.machine_id);
        Ok(match task.state {
            State::Queued => {
                outlook.blocker(tx, task)?.or(self.suspended.clone()).or_else(|| Some(self.turn(task, next)))
            }
            _ if self.suspended.is_some() && elsewhere.is_none() && progress.lease.is_some() => self.suspended.clone(),
            State::Failed | State::Cancelled if task.has_edits_in_place() => task.reason.clone().map(|reason| {
                let edits = say!(
                    "Its edits are still in your folder; discard takes them out",
                    "編集はフォルダに残っています。「破棄」で取り除けます"
                );
                Reason { text: reason.text.then(&edits), ..reason }
            }),
            State::Running if elsewhere.is_none() && !self.queue.home.is_locked(super::runs::RUNNER_LOCK) => {
                let text = say!(
                    "Interrupted; it continues when offpeak serve or offpeak run starts",
                    "中断されています。offpeak serve か offpeak run で再開します"
                );
                outlook.hold().filter(|_| self.queue.daemon_runs()).or(Some(Reason::new("interrupted", text)))
            }
            State::Running if let Some(since) = progress.slow_since => {
                let Text { en, ja } = duration(outlook.now - since);
                let text = say!(
                    "A command has been running for {en}, well past its usual time; it is ended if it goes on",
                    "コマンドが {ja}動き続けており、通常の時間を大きく超えています。このまま続くと終了します"
                );
                Some(Reason::new("slow", text))
            }
            State::Running => progress.silent_since.map(|since| {
                let Text { en, ja } = duration(outlook.now - since);
                Reason::new(
                    "silent",
                    say!(
                        "The agent has printed nothing for {en}; cancel it if it is stuck",
                        "エージェントの出力が {ja}ありません。止まっているなら取り消してください"
                    ),
                )
            }),
            _ => {
                match elsewhere
                    .filter(|_| progress.git_action.is_some())
                    .map(|machine| outlook.elsewhere(machine, task.id))
                {
                    // A refusal from that machine says more than that it has the work.
                    Some(wait)
                        if wait.code == "stranded" || task.reason.as_ref().is_none_or(|own| own.code == "approved") =>
                    {
                        Some(wait)
                    }
                    _ => task.reason.clone(),
                }
            }
        })
    }

    /// Why a task that nothing of its own holds back has not started.
    fn turn(&self, task: &Task, next: bool) -> Reason {
        let outlook = &self.outlook;
        let closed = outlook.closed_for_task(task, false);
        // With no daemon to read it, unknown usage is not the news.
        let unattended = self.no_daemon().filter(|_| outlook.occupant().is_none()).or_else(|| self.only_here(task));
        // Nor would a daemon, or running it now, get past trouble.
        let trouble = closed.clone().filter(|reason| {
            reason.code == "would_pay"
                || outlook.hold().as_ref() == Some(reason)
                || outlook.holds.iter().any(|hold| hold.reason == *reason)
        });
        if let (Some(trouble), Some(unattended)) = (trouble, &unattended) {
            return Reason { text: self.worded(trouble.clone()).text.then(&unattended.text), until: None, ..trouble };
        }
        let running = || {
            let id = outlook.occupant().filter(|_| next)?.id;
            Some(Reason::new("next", say!("Next, after {id}", "{id} の次に実行します")))
        };
        let behind = || {
            let id = self.next.as_ref().filter(|_| !next)?.id;
            Some(Reason::new("in_line", say!("In line behind {id}", "{id} の後に順番待ちです")))
        };
        unattended
            .or(closed)
            .or_else(running)
            .or_else(behind)
            .unwrap_or_else(|| Reason::new("starting", say!("Starting now", "まもなく開始します")))
    }

    /// In a shared queue, another machine's daemon is no help with a task that only this machine can run.
    fn only_here(&self, task: &Task) -> Option<Reason> {
        let (key, has_begun) = (task.place.as_ref()?.key(), task.progress()?.machine.is_some());
        let mut present = self.outlook.machines.iter().filter(|machine| machine.present);
        let is_served = present.any(|machine| machine.this || !(has_begun || machine.lacks.contains(&key)));
        let text = say!(
            "Only this machine can run it, and no daemon is running here; start one with offpeak serve, or use offpeak run",
            "このマシンでしか実行できませんが、デーモンが動いていません。offpeak serve で起動するか、offpeak run を使ってください"
        );
        (self.outlook.shared && !is_served).then(|| Reason::new("no_daemon", text))
    }

    fn workers_reason(&self, tx: &mut Tx, task: &Task) -> Result<Option<Reason>> {
        let now = self.outlook.now;
        if let Some(claim) = task.stale_claim(now, self.outlook.settings.workers.lease_seconds) {
            let Text { en, ja } = duration(now - claim.heard_at);
            return Ok(Some(Reason::new(
                "stale",
                say!(
                    "Stale: nothing heard for {en}; reset it if its worker is gone",
                    "{ja}応答がありません。ワーカーがいなければリセットしてください"
                ),
            )));
        }
        if task.state != State::Queued {
            return Ok(task.reason.clone());
        }
        let unclaimed = || Some(Reason::new("unclaimed", say!("Waiting for a worker", "ワーカーを待っています")));
        Ok(prerequisite_wait(tx, task)?.or(task.reason.clone()).or_else(unclaimed))
    }
}

impl TaskView {
    pub fn phase(&self) -> Option<Text> {
        self.task.progress().filter(|_| self.task.state == State::Running).map(|progress| progress.phase())
    }

    pub fn dollars(&self) -> f64 {
        self.task.progress().map_or(0.0, |progress| progress.spent.dollars)
    }

    /// The attempts, the time and the cost.
    pub fn effort(&self) -> Text {
        let spent = self.task.progress().map(|progress| progress.spent.clone()).unwrap_or_default();
        let (turns, checks, reviews, dollars) = (spent.agent_turns, spent.checks, spent.reviews, spent.dollars);
        let Text { en, ja } = duration(self.seconds);
        say!(
            "agent {turns}×, check {checks}×, review {reviews}×; {en}; ${dollars:.2} of quota",
            "作業 {turns} 回、チェック {checks} 回、レビュー {reviews} 回、{ja}、使用量 ${dollars:.2} 相当"
        )
    }

    pub fn has_reason(&self, code: &str) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.code == code)
    }

    /// "check passed" or "check not met", once the check has had its say.
    pub fn verdict(&self) -> Option<(bool, Text)> {
        let passed = self.task.progress()?.evidence.check.as_ref()?.passed();
        Some((
            passed,
            if passed {
                say!("check passed", "チェック成功")
            } else {
                say!("check not met", "チェック未達")
            },
        ))
    }
}
