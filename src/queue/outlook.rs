//! The scheduler: which task runs next, and for every other one, why it waits.

use jiff::tz::TimeZone;

use super::{
    MachineView, Queue,
    act::Control,
    machines::Machine,
    usage::{Account, PAID_MARGIN},
};
use crate::{
    base::{MINUTE, Result, Text, Time, duration},
    quota::{Gate, Limits, Seat, Wait, Why, paid_model_words},
    say,
    schedule::trouble::{Hold, Scope, Subject},
    settings::Settings,
    store::{Exclusions, Tx},
    task::{Job, Place, Reason, State, Task},
};

/// Everything that scheduling depends on, read at one moment.
pub(super) struct Outlook {
    pub now: Time,
    pub zone: TimeZone,
    pub settings: std::sync::Arc<Settings>,
    pub limits: Limits,
    pub account: Account,
    pub control: Control,
    pub machine_id: String,
    pub machine: Machine,
    pub machines: Vec<MachineView>,
    pub shared: bool,
    pub disk_full: bool,
    pub holds: Vec<Hold>,
    /// Unfinished tasks that hold work somewhere.
    pub begun: Vec<Task>,
}

impl Queue {
    pub(super) fn outlook(&self, tx: &mut Tx) -> Result<Outlook> {
        let settings = self.settings();
        let account: Account = tx.get_or_default(&settings.machine.account)?;
        let mut limits = settings.limits();
        if account.paid_extra && !settings.quota.allow_paid {
            [&mut limits.five_hour_cap, &mut limits.weekly_cap, &mut limits.pause_at]
                .into_iter()
                .for_each(|cap| *cap = cap.min(PAID_MARGIN));
        }
        Ok(Outlook {
            now: tx.now,
            zone: TimeZone::system(),
            holds: self.holds(tx, &settings.machine.account)?,
            settings,
            limits,
            account,
            control: tx.get_or_default("")?,
            machine_id: self.machine.clone(),
            machine: tx.get_or_default(&self.machine)?,
            machines: self.machines(tx)?,
            shared: self.is_shared(),
            disk_full: self.home.is_disk_full(),
            begun: tx.begun()?,
        })
    }
}

impl Outlook {
    pub fn gate(&self) -> Gate<'_> {
        Gate {
            now: self.now,
            zone: &self.zone,
            limits: &self.limits,
            reading: self.account.reading.as_ref(),
            habits: &self.account.habits,
        }
    }

    /// The model that `job` would run on in `place`, as far as is known.
    pub fn model<'a>(&'a self, job: &'a Job, place: Option<&Place>) -> Option<&'a str> {
        self.machine.models.actual(job.model_or(&self.settings.agent.model), &place.map(Place::key).unwrap_or_default())
    }

    pub fn subject(&self, task: &Task) -> Subject {
        let model = task.job.as_deref().and_then(|job| self.model(job, task.place.as_ref()));
        Subject {
            task: task.id,
            repository: task.place.as_ref().map(Place::key).unwrap_or_default(),
            model: model.unwrap_or_default().to_owned(),
        }
    }

    pub fn machine_named(&self, id: &str) -> Option<&MachineView> {
        self.machines.iter().find(|machine| machine.id == id)
    }

    /// The task that keeps this machine from starting another.
    pub fn occupant(&self) -> Option<&Task> {
        self.begun.iter().filter(|task| task.state == State::Running).find(|task| {
            let id = task.progress().and_then(|progress| progress.machine.as_deref()).unwrap_or_default();
            let same_account = |other: &MachineView| other.present && other.account == self.settings.machine.account;
            id == self.machine_id
                || (!self.settings.machine.parallel && self.machine_named(id).is_some_and(same_account))
        })
    }

    /// What holds every task on this machine, short of the quota.
    pub fn hold(&self) -> Option<Reason> {
        let trouble = self
            .holds
            .iter()
            .find(|hold| matches!(hold.scope, Scope::Machine | Scope::Account) && hold.is_active(self.now));
        let problem = self.settings.problem.clone().or_else(|| self.disk_full.then(crate::base::Error::disk_full));
        problem.as_ref().map(Reason::from).or(trouble.map(|trouble| trouble.reason.clone()))
    }

    pub fn paused(&self) -> Option<Reason> {
        self.control.paused.then(|| {
            Reason::new(
                "paused",
                say!("The queue is paused; resume it to go on", "キューは一時停止中です。再開すると続きを実行します"),
            )
        })
    }

    /// Why any request, or any to `model`, would cost money.
    pub fn billed(&self, model: Option<&str>) -> Option<Reason> {
        let text = match (self.account.seat, model) {
            _ if self.settings.quota.allow_paid => return None,
            (Seat::Billed, _) => say!(
                "This account has no usage windows, so every request is billed. Log in with a subscription, or set quota.allow_paid to true",
                "このアカウントには使用量の枠がなく、すべてのリクエストが課金されます。サブスクリプションでログインするか、quota.allow_paid を true にしてください"
            ),
            (Seat::PerhapsBilled, _) => say!(
                "This Enterprise seat may be billed for every request, and its usage cannot be read to find out. offpeak keeps trying; quota.allow_paid lets it run regardless",
                "この Enterprise のシートは従量課金の可能性があり、使用量を取得できないため確認できません。取得を続けます。quota.allow_paid を true にすると実行します"
            ),
            (_, Some(model)) if self.account.paid_models.iter().any(|paid| paid == model) => paid_model_words(model),
            _ => return None,
        };
        Some(Reason::new("would_pay", text))
    }

    /// A task that skips the gate still has to know whether going on would be paid for.
    pub fn needs_reading_first(&self, job: &Job) -> bool {
        let is_old = |at: Option<Time>| at.is_none_or(|at| self.now.abs_diff(at) > 10 * MINUTE as u64);
        let Account { reading, last_probe, .. } = &self.account;
        job.urgent
            && job.progress.needs_quota()
            && is_old(reading.as_ref().map(|reading| reading.at))
            && is_old(*last_probe)
    }

    /// Why the gate keeps a task from starting, or from going on if it is `running`.
    pub fn closed_for_task(&self, task: &Task, running: bool) -> Option<Reason> {
        let job = task.job.as_deref()?;
        self.closed_for(job, self.model(job, task.place.as_ref()), running)
    }

    /// Why the gate keeps a new task with no model of its own from starting.
    pub fn closed(&self) -> Option<Reason> {
        let job = Job::default();
        self.closed_for(&job, self.model(&job, None), false)
    }

    pub fn closed_for(&self, job: &Job, model: Option<&str>, running: bool) -> Option<Reason> {
        if let Some(billed) = self.billed(model).filter(|_| job.progress.needs_quota()) {
            return Some(billed);
        }
        if job.urgent {
            // Reaching the real limit is harmless, unless the account pays for going past it.
            let limits = Limits {
                five_hour_cap: PAID_MARGIN,
                weekly_cap: PAID_MARGIN,
                pause_at: PAID_MARGIN,

                pacing: false,
                ..Limits::default()
            };
            let wait = Gate { limits: &limits, ..self.gate() }.may_continue(model).err();
            let costly = wait
                .filter(|_| self.account.paid_extra && !self.settings.quota.allow_paid && job.progress.needs_quota());
            let costly = costly.map(|wait| Reason {
                code: "would_pay".to_owned(),
                text: say!("going on would be paid extra usage", "続けると有料の追加使用になります"),
                until: wait.until,
            });
            return self.settings.problem.as_ref().map(Reason::from).or(costly);
        }
        let quota = || {
            let verdict = if running { self.gate().may_continue(model) } else { self.gate().may_start(model) };
            verdict.err().filter(|_| job.progress.needs_quota()).map(|wait| self.explain(wait))
        };
        let model_hold = || {
            let scope = Scope::Model(model.unwrap_or_default().to_owned());
            let hold = self.holds.iter().find(|hold| hold.scope == scope && hold.is_active(self.now))?;
            job.progress.needs_quota().then(|| hold.reason.clone())
        };
        self.paused()
            .filter(|_| !job.progress.approved)
            .or_else(|| self.hold().filter(|_| !running))
            .or_else(model_hold)
            .or_else(quota)
    }

    pub fn explain(&self, Wait { why, until }: Wait) -> Reason {
        let because = self.account.unknown_because.as_ref().filter(|_| self.account.probe_failures > 0);
        let unknown = |text: Text| match because {
            Some(Text { en, ja }) => text.joined(&say!(
                ": {en}. offpeak keeps trying, and Run now works regardless",
                "（{ja}）。取得を続けます。「今すぐ実行」は使えます"
            )),
            None => text.joined(&say!("; reading it first", "。先に取得します")),
        };
        let (code, text) = match why {
            Why::OutsideHours => {
                let hours = &self.limits.hours;
                ("outside_hours", say!("outside the allowed hours ({hours})", "実行できる時間帯（{hours}）の外です"))
            }
            Why::UsageUnknown => ("usage_unknown", unknown(say!("Usage is unknown", "使用量が分かりません"))),
            Why::UsageStale { read_at } => {
                let Text { en, ja } = duration(self.now - read_at);
                ("usage_stale", unknown(say!("The usage reading is {en} old", "使用量の値は {ja}前のものです")))
            }
            Why::FiveHourCap { used, cap } => (
                "five_hour_cap",
                say!(
                    "5-hour usage is {used:.0}%, and its cap is {cap}%",
                    "5 時間の使用量が {used:.0}% です（上限 {cap}%）"
                ),
            ),
            Why::WeeklyCap { used, cap } => (
                "weekly_cap",
                say!(
                    "weekly usage is {used:.0}%, and its cap is {cap}%",
                    "週間の使用量が {used:.0}% です（上限 {cap}%）"
                ),
            ),
            Why::ModelCap { model, used, cap } => (
                "model_cap",
                say!(
                    "weekly usage of {model} is {used:.0}%, and its cap is {cap}%",
                    "{model} の週間使用量が {used:.0}% です（上限 {cap}%）"
                ),
            ),
            Why::WeekReserve { percent } => (
                "pacing_week",
                say!("keeping {percent:.0}% of the week for you", "週の {percent:.0}% をあなたのために残しています"),
            ),
            Why::SessionReserve { percent } => (
                "pacing_session",
                say!(
                    "keeping {percent:.0}% of this 5-hour window for you",
                    "この 5 時間枠の {percent:.0}% をあなたのために残しています"
                ),
            ),
            Why::WontFit => (
                "pacing_fit",
                say!("a usual task would not fit in what is left", "残りの枠では通常のタスクが収まりません"),
            ),
        };
        Reason { code: code.to_owned(), text, until }
    }

    /// The first task that could start here: right now, or with `once_open`, when the gate next allows.
    /// Also gives the places of waiting tasks that this machine turned out to lack.
    pub fn first(&self, tx: &mut Tx, once_open: bool) -> Result<(Option<Task>, Vec<String>)> {
        const PAGE: i64 = 16;
        // No hold and no window is this model's.
        let closed_for_any_model = |job: &Job| self.closed_for(job, Some("any"), false);
        let ordinary = closed_for_any_model(&Job::default());
        let mut obstacles = Exclusions {
            machine: self.machine_id.clone(),
            gate_closed: !once_open && ordinary.is_some(),
            ..Exclusions::default()
        };
        let (mut offset, mut lacks) = (0, Vec::new());
        'pages: loop {
            let page = tx.contenders(&obstacles, offset, if offset == 0 { 1 } else { PAGE })?;
            if page.is_empty() {
                return Ok((None, lacks));
            }
            for task in page {
                let (Some(job), Some(place)) = (task.job.as_deref(), &task.place) else {
                    offset += 1;
                    continue;
                };
                let closed = self.closed_for_task(&task, false).filter(|_| !self.needs_reading_first(job));
                let is_the_models = closed.is_some() && closed != closed_for_any_model(job);
                let closed = closed.filter(|_| !once_open || is_the_models);
                // What stops one task stops all like it, so the query leaves those out from here on.
                let (list, shared_cause) = match (self.obstacle(&task), closed) {
                    (Some(_), _) => (&mut obstacles.places, Some(place.key())),
                    (None, Some(_)) => {
                        let is_alike = job.model.is_some() || !self.machine.models.varies_by_repository();
                        (
                            &mut obstacles.models,
                            (is_the_models && is_alike).then(|| job.model.clone().unwrap_or_default()),
                        )
                    }
                    _ if self.own_hold(&task).is_some() || self.landed_elsewhere(tx, &task)?.is_some() => {
                        (&mut obstacles.places, None)
                    }
                    _ => return Ok((Some(task), lacks)),
                };
                offset += 1;
                if let Some(cause) = shared_cause.filter(|cause| !list.contains(cause)) {
                    list.push(cause);
                    lacks.extend((!self.has(place)).then(|| place.key()));
                    offset = 0;
                    continue 'pages;
                }
            }
        }
    }
}
