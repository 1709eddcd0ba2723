//! The queue at a glance: usage, what runs, and one sentence on why the rest does not.

use serde_json::{Value, json};

use super::{MachineView, Queue, TaskView, json::rfc3339, projects::Finalizing, view::Viewer};
use crate::{
    base::{DAY, Lang, Result, Text, Time, clock, duration},
    quota::{Limits, Reading, WeekChart, Window},
    say,
    store::{Among, Tx},
    task::{Audience, Reason, State, Tally},
};

pub struct Status {
    pub now: Time,
    /// What the queue is doing, or why it is not.
    pub summary: Reason,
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
    pub machines: Vec<MachineView>,
    /// Things worth knowing: last week's result, sleep, caps that waste quota.
    pub notes: Vec<Text>,
}

impl Queue {
    pub fn status(&self) -> Result<Status> {
        self.store.read(|tx| {
            let viewer = self.viewer(tx)?;
            let outlook = &viewer.outlook;
            let running = viewer
                .views(tx, outlook.begun.iter().filter(|task| task.state == State::Running).cloned().collect())?;
            let next = viewer.next.clone().map(|task| viewer.view(tx, task)).transpose()?;
            let (queue, workers) = (tx.tally(Some(Audience::Queue), None)?, tx.tally(Some(Audience::Workers), None)?);
            Ok(Status {
                now: outlook.now,
                summary: summary(tx, &viewer, &running, next.as_ref())?,
                paused: outlook.control.paused,
                daemon: viewer.daemon,
                reading: outlook.account.reading.clone(),
                limits: outlook.settings.limits(),
                needs_you: self.count_needs(tx)?,
                machines: if outlook.shared { outlook.machines.clone() } else { Vec::new() },
                notes: notes(&viewer, next.is_some()),
                running,
                next,
                queue,
                workers,
            })
        })
    }

    pub fn needs_you(&self) -> Result<i64> {
        self.store.read(|tx| self.count_needs(tx))
    }

    fn count_needs(&self, tx: &mut Tx) -> Result<i64> {
        let picks = self.patrols_in(tx)?.iter().filter(|patrol| patrol.picks.is_some()).count();
        let others = picks + tx.proposals(i64::MAX)?.len() + tx.each::<Finalizing>()?.len();
        Ok(tx.tally(None, None)?.of(&[State::Question, State::Approval, State::Failed]) + others as i64)
    }

    /// What agents have proposed for the queue.
    pub fn proposals(&self, limit: i64) -> Result<Vec<TaskView>> {
        self.store.read(|tx| {
            let tasks = tx.proposals(limit)?.into_iter().map(|id| tx.task(id)).collect::<Result<Vec<_>>>()?;
            if tasks.is_empty() { Ok(Vec::new()) } else { self.viewer(tx)?.views(tx, tasks) }
        })
    }

    pub fn week(&self) -> Result<Option<WeekChart>> {
        self.store.read(|tx| Ok(self.outlook(tx)?.gate().week()))
    }
}

fn summary(tx: &mut Tx, viewer: &Viewer, running: &[TaskView], next: Option<&TaskView>) -> Result<Reason> {
    let outlook = &viewer.outlook;
    if let Some(suspended) = &viewer.suspended {
        return Ok(suspended.clone());
    }
    if let Some(view) = running.first() {
        let (id, Text { en, ja }) = (view.task.id, view.phase().unwrap_or_default());
        return Ok(view
            .reason
            .clone()
            .unwrap_or_else(|| Reason::new("running", say!("Running {id}: {en}", "{id} を実行中: {ja}"))));
    }
    if let Some(reason) = outlook
        .paused()
        .or(outlook.settings.problem.as_ref().map(Reason::from))
        .or(next.and_then(|next| next.reason.clone()))
    {
        return Ok(reason);
    }
    let among = Among { audience: Some(Audience::Queue), ..Among::default() };
    if let Some(task) = tx.in_line(State::Queued, &among, 0, 1)?.pop() {
        let reason = outlook.blocker(tx, &task)?.or(outlook.closed_for_task(&task, false));
        let (id, reason) = (
            task.id,
            viewer
                .worded(reason.unwrap_or_else(|| Reason::new("starting", say!("Starting now", "まもなく開始します")))),
        );
        return Ok(Reason {
            text: say!("Nothing can start. {id}: ", "開始できるタスクがありません。{id}: ").joined(&reason.text),
            ..reason
        });
    }
    Ok(Reason::new("idle", say!("Nothing is queued", "待機中のタスクはありません")))
}

fn notes(viewer: &Viewer, waiting: bool) -> Vec<Text> {
    let outlook = &viewer.outlook;
    let week = outlook.account.habits.last_week().map(|week| {
        let (done, expired) = (week.tasks_done, week.expired_pct);
        say!(
            "Last week: {done} tasks done; {expired:.0}% expired.",
            "先週: {done} 件完了、{expired:.0}% が未使用で失効。"
        )
    });
    let slept = outlook.machine.slept.filter(|(woke, _)| outlook.now - woke < DAY).map(|(woke, seconds)| {
        let (Text { en: span, ja: ja_span }, Text { en, ja }) =
            (duration(seconds), clock(woke, outlook.now, &outlook.zone));
        say!(
            "This machine slept for {span}, until {en}, while tasks waited.",
            "タスクの待機中に、このマシンは {ja} まで {ja_span}スリープしていました。"
        )
    });
    // Until a week has ended, the forecast behind this advice is mostly a guess.
    let caps = (waiting && week.is_some() && outlook.gate().caps_waste_quota()).then(|| {
        say!(
            "Some quota will expire unused this week. Raise your caps to let the queue use it; with pacing on, what you need is still kept for you.",
            "今週は使い切れない枠が出そうです。上限を上げるとキューが使えます。「自分の分を残す」がオンなら、必要な分は残ります。"
        )
    });
    [week, slept, caps].into_iter().flatten().collect()
}

impl Status {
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

    pub fn json(&self, lang: Lang) -> Value {
        let window = |window: Option<Window>, cap: f64| json!({ "used": window.map(|window| window.used), "cap": cap, "resets_at": window.and_then(|window| window.resets_at).map(rfc3339) });
        let counts =
            |tally: Tally| State::ALL.iter().map(|state| (state.as_str(), tally.of(&[*state]))).collect::<Value>();
        let windows = self.windows();
        json!({
            "summary": self.summary.text.get(lang),
            "reason_code": self.summary.code,
            "until": self.summary.until.map(rfc3339),
            "paused": self.paused,
            "daemon": self.daemon,
            "usage": {
                "five_hour": window(windows[0].1, windows[0].2),
                "weekly": window(windows[1].1, windows[1].2),
                "read_at": self.reading.as_ref().map(|reading| rfc3339(reading.at)),
            },
            "hours": self.limits.hours.to_string(),
            "running": self.running.iter().map(|view| view.json(lang)).collect::<Vec<_>>(),
            "next": self.next.as_ref().map(|view| view.json(lang)),
            "needs_you": self.needs_you,
            "queue": counts(self.queue),
            "workers": counts(self.workers),
            "machines": self.machines,
            "notes": self.notes.iter().map(|note| note.get(lang)).collect::<Vec<_>>(),
        })
    }
}
