//! Why a task waits, and the words for it.
//!
//! To add a reason: add a variant and its words here, and return it from `conditions.rs`. `properties.rs` then asks
//! what makes it true.

use jiff::tz::TimeZone;

use crate::{
    base::{Text, Time, duration},
    quota::{Hours, Opening, Why, paid_model_words},
    say,
    task::{Explanation, Problem, State, TaskId},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Wait {
    // The task's own, or its repository's.
    After(TaskId),
    /// A prerequisite can no longer finish by itself. It has no state if it was deleted.
    AfterDead {
        task: TaskId,
        prerequisite: TaskId,
        state: Option<State>,
    },
    FolderAway {
        folder: String,
    },
    /// Another task has unfinished work in the same folder.
    FolderBusy(TaskId),
    TooManyWaiting(usize),

    // In a shared queue. Machines are given by name.
    LandedElsewhere {
        machine: String,
        prerequisite: TaskId,
    },
    FolderElsewhere {
        machine: String,
    },
    WorkElsewhere {
        machine: String,
    },
    Stranded {
        machine: String,
        task: TaskId,
    },
    NoMachine {
        folder: String,
    },

    // The gate.
    Paused,
    Trouble(Problem),
    Billed(Bill),
    /// A window is nearly spent, and the account would pay for going past it.
    PaidExtra {
        until: Option<Time>,
    },
    Quota {
        why: Why,
        opening: Opening,
        hours: Hours,
        probe_error: Option<Text>,
    },

    // Nothing holds it, but nothing takes it either.
    Stalled(Stall),
    NoDaemon,
    NoDaemonHere,
    /// It is next, after the task that runs.
    Next {
        after: TaskId,
    },
    Behind(TaskId),
    Starting,

    // A task that is marked as running.
    Interrupted,
    Slow {
        since: Time,
    },
    Silent {
        since: Time,
    },

    // A worker task.
    Stale {
        heard_at: Time,
    },
    Unclaimed,
}

/// Why the process that should run this machine's tasks is there, and yet runs none.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stall {
    /// It has been stopped, as by Ctrl-Z.
    Suspended {
        pid: u32,
    },
    OutdatedDaemon,
}

/// Why every request would cost money.
#[derive(Debug, Clone, PartialEq)]
pub enum Bill {
    Seat,
    PerhapsSeat,
    Model(String),
}

impl Wait {
    pub fn until(&self) -> Option<Time> {
        match self {
            Self::PaidExtra { until } => *until,
            Self::Quota { opening, .. } => opening.at,
            _ => None,
        }
    }

    /// Whether a machine that is up is going to take the task.
    pub fn is_for_other_machine(&self) -> bool {
        matches!(self, Self::LandedElsewhere { .. } | Self::FolderElsewhere { .. } | Self::WorkElsewhere { .. })
    }

    /// Whether it would still hold with a daemon running and the caps lifted.
    pub fn is_trouble(&self) -> bool {
        matches!(self, Self::Trouble(_) | Self::Billed(_) | Self::PaidExtra { .. })
    }

    /// Whether it rules out running the task now. Were such a task kept as urgent, it would spend past the caps at
    /// some unforeseen hour.
    pub fn rules_out_now(&self) -> bool {
        matches!(self, Self::After(_) | Self::AfterDead { .. } | Self::FolderBusy(_))
    }

    pub fn explain(&self, now: Time, zone: &TimeZone) -> Explanation {
        let (code, text) = self.words(now);
        let is_estimate = matches!(self, Self::Quota { opening, .. } if opening.is_estimate);
        Explanation::new(code, text).ending_at(self.until(), is_estimate, now, zone)
    }

    fn words(&self, now: Time) -> (&'static str, Text) {
        match self {
            Self::After(id) => ("after", say!("Comes after {id}", "{id} の完了を待っています")),
            Self::AfterDead { task, prerequisite, state } => {
                let Text { en, ja } = state.map_or(say!("deleted", "削除済み"), State::label);
                (
                    "after_dead",
                    say!(
                        "Comes after {prerequisite}, which is {en}; requeue that, or drop the link (offpeak unlink {task})",
                        "前提の {prerequisite} が{ja}です。キューに戻すか、関連を外してください"
                    ),
                )
            }
            Self::FolderAway { folder } => (
                "no_folder",
                say!(
                    "The folder {folder} is not there. Its tasks go on when it is back; if it has moved, edit their folder",
                    "フォルダ {folder} が見つかりません。戻れば再開します。移動した場合はタスクのフォルダを編集してください"
                ),
            ),
            Self::FolderBusy(id) => (
                "folder_busy",
                say!("{id} has unfinished work in this folder", "{id} の作業がこのフォルダに残っています"),
            ),
            Self::TooManyWaiting(count) => (
                "too_many_waiting",
                say!(
                    "{count} changes in this repository wait for you; decide on one to go on",
                    "このリポジトリで {count} 件が承認待ちです。処理すると続きを実行します"
                ),
            ),
            Self::LandedElsewhere { machine, prerequisite } => (
                "other_machine",
                say!(
                    "Waiting for {machine}, where {prerequisite} landed",
                    "{prerequisite} を反映した {machine} を待っています"
                ),
            ),
            Self::FolderElsewhere { machine } => (
                "other_machine",
                say!(
                    "Waiting for a machine that has its folder, such as {machine}",
                    "フォルダのあるマシン（{machine} など）を待っています"
                ),
            ),
            Self::WorkElsewhere { machine } => (
                "other_machine",
                say!("Waiting for {machine}, which has its work", "作業内容のある {machine} を待っています"),
            ),
            Self::Stranded { machine, task } => (
                "stranded",
                say!(
                    "Stranded: its work is on {machine}, which is away. Wait, or start over with offpeak retry --fresh {task}",
                    "作業内容のある {machine} が応答しません。待つか、offpeak retry --fresh {task} でやり直してください"
                ),
            ),
            Self::NoMachine { folder } => (
                "no_machine",
                say!(
                    "No machine that is up has {folder}; start one, or name the folder with folders.PATH.name",
                    "{folder} のあるマシンが起動していません。起動するか、folders.PATH.name を設定してください"
                ),
            ),
            Self::Paused => (
                "paused",
                say!("The queue is paused; resume it to go on", "キューは一時停止中です。再開すると続きを実行します"),
            ),
            Self::Trouble(problem) => (problem.code.as_str(), problem.text.clone()),
            Self::Billed(bill) => ("would_pay", bill_words(bill)),
            Self::PaidExtra { .. } => {
                ("would_pay", say!("going on would be paid extra usage", "続けると有料の追加使用になります"))
            }
            Self::Quota { why, opening, hours, probe_error } => {
                let (code, mut text) = quota_words(why, hours, probe_error.as_ref(), now);
                if opening.awaits_hours && *why != Why::OutsideHours {
                    text = text.joined(&say!(
                        "; then it waits for the allowed hours ({hours})",
                        "。その後、実行できる時間帯（{hours}）を待ちます"
                    ));
                }
                (code, text)
            }
            Self::Stalled(Stall::OutdatedDaemon) => (
                "outdated_daemon",
                say!(
                    "The daemon is an older offpeak, which cannot use the upgraded store. Stop it and run offpeak serve, or run offpeak service install",
                    "デーモンが古い offpeak のため、更新されたストアを使えません。止めてから offpeak serve を実行するか、offpeak service install を実行してください"
                ),
            ),
            Self::Stalled(Stall::Suspended { pid }) => (
                "suspended",
                say!(
                    "offpeak (process {pid}) is suspended, as by Ctrl-Z. Type fg in its terminal, or run: kill -CONT {pid}",
                    "offpeak（プロセス {pid}）が Ctrl-Z などで一時停止しています。その端末で fg と入力するか、kill -CONT {pid} を実行してください"
                ),
            ),
            Self::NoDaemon => (
                "no_daemon",
                say!(
                    "No daemon is running; start one with offpeak serve, or use offpeak run",
                    "デーモンが動いていません。offpeak serve で起動するか、offpeak run を使ってください"
                ),
            ),
            Self::NoDaemonHere => (
                "no_daemon",
                say!(
                    "Only this machine can run it, and no daemon is running here; start one with offpeak serve, or use offpeak run",
                    "このマシンでしか実行できませんが、デーモンが動いていません。offpeak serve で起動するか、offpeak run を使ってください"
                ),
            ),
            Self::Next { after } => ("next", say!("Next, after {after}", "{after} の次に実行します")),
            Self::Behind(id) => ("in_line", say!("In line behind {id}", "{id} の後に順番待ちです")),
            Self::Starting => ("starting", say!("Starting now", "まもなく開始します")),
            Self::Interrupted => (
                "interrupted",
                say!(
                    "Interrupted; it continues when offpeak serve or offpeak run starts",
                    "中断されています。offpeak serve か offpeak run で再開します"
                ),
            ),
            Self::Slow { since } => {
                let Text { en, ja } = duration(now - since);
                (
                    "slow",
                    say!(
                        "A command has been running for {en}, well past its usual time; it is ended if it goes on",
                        "コマンドが {ja}動き続けており、通常の時間を大きく超えています。このまま続くと終了します"
                    ),
                )
            }
            Self::Silent { since } => {
                let Text { en, ja } = duration(now - since);
                (
                    "silent",
                    say!(
                        "The agent has printed nothing for {en}; cancel it if it is stuck",
                        "エージェントの出力が {ja}ありません。止まっているなら取り消してください"
                    ),
                )
            }
            Self::Stale { heard_at } => {
                let Text { en, ja } = duration(now - heard_at);
                (
                    "stale",
                    say!(
                        "Stale: nothing heard for {en}; reset it if its worker is gone",
                        "{ja}応答がありません。ワーカーがいなければリセットしてください"
                    ),
                )
            }
            Self::Unclaimed => ("unclaimed", say!("Waiting for a worker", "ワーカーを待っています")),
        }
    }
}

fn bill_words(bill: &Bill) -> Text {
    match bill {
        Bill::Seat => say!(
            "This account has no usage windows, so every request is billed. Log in with a subscription, or set quota.allow_paid to true",
            "このアカウントには使用量の枠がなく、すべてのリクエストが課金されます。サブスクリプションでログインするか、quota.allow_paid を true にしてください"
        ),
        Bill::PerhapsSeat => say!(
            "This Enterprise seat may be billed for every request, and its usage cannot be read to find out. offpeak keeps trying; quota.allow_paid lets it run regardless",
            "この Enterprise のシートは従量課金の可能性があり、使用量を取得できないため確認できません。取得を続けます。quota.allow_paid を true にすると実行します"
        ),
        Bill::Model(model) => paid_model_words(model),
    }
}

fn quota_words(why: &Why, hours: &Hours, probe_error: Option<&Text>, now: Time) -> (&'static str, Text) {
    let next_step = || match probe_error {
        Some(Text { en, ja }) => say!(
            ": {en}. offpeak keeps trying, and Run now works regardless",
            "（{ja}）。取得を続けます。「今すぐ実行」は使えます"
        ),
        None => say!("; reading it first", "。先に取得します"),
    };
    match why {
        Why::OutsideHours => {
            ("outside_hours", say!("outside the allowed hours ({hours})", "実行できる時間帯（{hours}）の外です"))
        }
        Why::UsageUnknown => ("usage_unknown", say!("Usage is unknown", "使用量が分かりません").joined(&next_step())),
        Why::UsageStale { read_at } => {
            let Text { en, ja } = duration(now - read_at);
            ("usage_stale", say!("The usage reading is {en} old", "使用量の値は {ja}前のものです").joined(&next_step()))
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
            say!("weekly usage is {used:.0}%, and its cap is {cap}%", "週間の使用量が {used:.0}% です（上限 {cap}%）"),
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
        Why::WontFit => {
            ("pacing_fit", say!("a usual task would not fit in what is left", "残りの枠では通常のタスクが収まりません"))
        }
    }
}
