//! The queue at a glance: usage, what runs, and one sentence on why the rest does not.

use super::{TaskView, task::Viewer};
use crate::{
    base::{DAY, Result, Text, Time, clock, duration},
    context::{
        Context, Scheduler,
        records::{self, Finalizing},
    },
    quota::{Limits, Reading, WeekChart, Window},
    say,
    schedule::{Peer, Wait},
    store::Tx,
    task::{Audience, Explanation, State, Tally},
};

pub struct QueueStatus {
    pub now: Time,
    /// What the queue is doing, or why it is not.
    pub summary: Explanation,
    /// The wait that the summary tells of, if it does.
    pub wait: Option<Wait>,
    pub paused: bool,
    pub daemon: bool,
    pub reading: Option<Reading>,
    pub limits: Limits,
    pub running: Vec<TaskView>,
    pub next: Option<TaskView>,
    pub queue: Tally,
    pub workers: Tally,
    /// Questions, approvals, failures, proposals and patrols' picks.
    pub needs_you: i64,
    /// Empty unless the queue is shared.
    pub machines: Vec<Peer>,
    /// Things worth knowing: last week's result, sleep, caps that waste quota.
    pub notes: Vec<Text>,
}

pub fn status(context: &Context) -> Result<QueueStatus> {
    context.store.read(|tx| {
        let viewer = Viewer::new(context, tx)?;
        let snapshot = &viewer.scheduler.snapshot;
        let running =
            viewer.views(tx, snapshot.begun.iter().filter(|task| task.state() == State::Running).cloned().collect())?;
        let next = viewer.next.clone().map(|task| viewer.view(tx, task)).transpose()?;
        let (wait, summary) = summary(tx, &viewer, running.first(), next.as_ref())?;
        Ok(QueueStatus {
            now: snapshot.now,
            summary,
            wait,
            paused: snapshot.paused,
            daemon: snapshot.has_daemon(viewer.processes),
            reading: snapshot.account.reading.clone(),
            limits: viewer.scheduler.settings.limits(),
            needs_you: count_needs(context, tx)?,
            queue: tx.tally(Some(Audience::Queue), None)?,
            workers: tx.tally(Some(Audience::Workers), None)?,
            machines: if snapshot.shared { snapshot.machines.clone() } else { Vec::new() },
            notes: notes(&viewer.scheduler, next.is_some()),
            running,
            next,
        })
    })
}

pub fn needs_you(context: &Context) -> Result<i64> {
    context.store.read(|tx| count_needs(context, tx))
}

fn count_needs(context: &Context, tx: &mut Tx) -> Result<i64> {
    let picks = records::all_patrols(context, tx)?.iter().filter(|patrol| patrol.picks.is_some()).count();
    let others = picks + tx.proposals(i64::MAX)?.len() + tx.each::<Finalizing>()?.len();
    Ok(tx.tally(None, None)?.of(&[State::Question, State::Approval, State::Failed]) + others as i64)
}

/// What agents have proposed for the queue.
pub fn proposals(context: &Context, limit: i64) -> Result<Vec<TaskView>> {
    context.store.read(|tx| {
        let tasks = tx.proposals(limit)?.into_iter().map(|id| tx.task(id)).collect::<Result<Vec<_>>>()?;
        if tasks.is_empty() { Ok(Vec::new()) } else { Viewer::new(context, tx)?.views(tx, tasks) }
    })
}

pub fn week(context: &Context) -> Result<Option<WeekChart>> {
    context.store.read(|tx| Ok(Scheduler::load(context, tx)?.snapshot.gate().week()))
}

fn summary(
    tx: &mut Tx,
    viewer: &Viewer,
    running: Option<&TaskView>,
    next: Option<&TaskView>,
) -> Result<(Option<Wait>, Explanation)> {
    let scheduler = &viewer.scheduler;
    let waiting = |wait: Wait| Ok((Some(wait.clone()), scheduler.explain(&wait)));
    if let Some(stall) = viewer.processes.stall {
        return waiting(Wait::Stalled(stall));
    }
    if let Some(view) = running {
        let (id, Text { en, ja }) = (view.task.id, view.phase().unwrap_or_default());
        let at_work = Explanation::new("running", say!("Running {id}: {en}", "{id} を実行中: {ja}"));
        return Ok((view.wait.clone(), view.reason.clone().unwrap_or(at_work)));
    }
    if scheduler.snapshot.paused {
        return waiting(Wait::Paused);
    }
    if let Some(problem) = &scheduler.snapshot.rules.problem {
        return waiting(Wait::Trouble(problem.clone()));
    }
    if let Some(TaskView { wait, reason: Some(reason), .. }) = next {
        return Ok((wait.clone(), reason.clone()));
    }
    let Some(task) = tx.first_queued()? else {
        return Ok((None, Explanation::new("idle", say!("Nothing is queued", "待機中のタスクはありません"))));
    };
    let (id, wait) = (task.id, scheduler.wait(tx, &task)?.unwrap_or(Wait::Starting));
    let mut why = scheduler.explain(&wait);
    why.text = say!("Nothing can start. {id}: ", "開始できるタスクがありません。{id}: ").joined(&why.text);
    Ok((Some(wait), why))
}

fn notes(scheduler: &Scheduler, waiting: bool) -> Vec<Text> {
    let snapshot = &scheduler.snapshot;
    let week = snapshot.account.habits.last_week().map(|week| {
        let (done, expired) = (week.tasks_done, week.expired_pct);
        say!(
            "Last week: {done} tasks done; {expired:.0}% expired.",
            "先週: {done} 件完了、{expired:.0}% が未使用で失効。"
        )
    });
    let slept = scheduler.machine.slept.filter(|(woke, _)| snapshot.now - woke < DAY).map(|(woke, seconds)| {
        let (Text { en: span, ja: ja_span }, Text { en, ja }) =
            (duration(seconds), clock(woke, snapshot.now, &snapshot.zone));
        say!(
            "This machine slept for {span}, until {en}, while tasks waited.",
            "タスクの待機中に、このマシンは {ja} まで {ja_span}スリープしていました。"
        )
    });
    // Until a week has ended, the forecast behind this advice is mostly a guess.
    let caps = (waiting && week.is_some() && snapshot.gate().caps_waste_quota()).then(|| {
        say!(
            "Some quota will expire unused this week. Raise your caps to let the queue use it; with pacing on, what you need is still kept for you.",
            "今週は使い切れない枠が出そうです。上限を上げるとキューが使えます。「自分の分を残す」がオンなら、必要な分は残ります。"
        )
    });
    [week, slept, caps].into_iter().flatten().collect()
}

impl QueueStatus {
    /// The main windows as (name, reading, cap). A window whose reset has passed is unknown, not full and not empty.
    pub fn windows(&self) -> Vec<(Text, Option<Window>, f64)> {
        let current =
            |window: Window| Some(window).filter(|window| window.resets_at.is_none_or(|reset| reset > self.now));
        let reading = self.reading.as_ref();
        let mut windows = vec![
            (
                say!("5 hours", "5 時間"),
                reading.and_then(|reading| current(reading.five_hour)),
                self.limits.five_hour_cap,
            ),
            (say!("Week", "週間"), reading.and_then(|reading| current(reading.weekly)), self.limits.weekly_cap),
        ];
        for scoped in reading.iter().flat_map(|reading| &reading.models).filter(|scoped| scoped.window.used > 0.0) {
            let model = &scoped.model;
            windows.push((say!("Week, {model}", "週間（{model}）"), current(scoped.window), self.limits.weekly_cap));
        }
        windows
    }

    pub fn reading_age(&self) -> Text {
        self.reading.as_ref().map_or(say!("Usage has not been read yet", "使用量は未取得です"), |reading| {
            let Text { en, ja } = duration(self.now - reading.at);
            if self.now - reading.at < 60 {
                say!("Read just now", "たった今取得")
            } else {
                say!("Read {en} ago", "{ja}前に取得")
            }
        })
    }
}
