//! Why a patrol starts no round, and the words for it.

use crate::{
    base::Time,
    say,
    task::{Explanation, TaskId},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PatrolWait {
    Off,
    Picks,
    UnderWay(TaskId),
    ByHand,
    NotDue { until: Time },
    Blocked { until: Time },
    WindowInUse { until: Option<Time> },
    NoTarget,
    TasksFirst,
}

impl PatrolWait {
    /// When the patrol's own rules next allow a round.
    pub fn until(self) -> Option<Time> {
        match self {
            Self::NotDue { until } | Self::Blocked { until } => Some(until),
            Self::WindowInUse { until } => until,
            _ => None,
        }
    }

    /// Leaves out when the wait ends, since the gate has a say in that too.
    pub fn explain(self) -> Explanation {
        let (code, text) = match self {
            Self::Off => ("off", say!("Off until it has a target", "対象を追加するまで動きません")),
            Self::Picks => (
                "picks",
                say!("Waiting for you to pick or dismiss its candidates", "候補の選択または却下を待っています"),
            ),
            Self::UnderWay(task) => ("under_way", say!("{task} is under way", "{task} を進行中です")),
            Self::ByHand => ("by_hand", say!("Runs only when you ask", "手動でのみ実行します")),
            Self::NotDue { .. } => ("not_due", say!("it has had its round", "今回の巡回は済んでいます")),
            Self::Blocked { .. } => (
                "blocked",
                say!("no round could begin at any target today", "今日はどの対象でも巡回を始められませんでした"),
            ),
            Self::WindowInUse { .. } => (
                "window_in_use",
                say!("it starts only when 5-hour usage is 0%", "5 時間の使用量が 0% のときだけ開始します"),
            ),
            Self::NoTarget => (
                "no_target",
                say!(
                    "No target is free: changes there wait for you, or its folder is elsewhere",
                    "空いている対象がありません（承認待ちが多いか、フォルダが別のマシンにあります）"
                ),
            ),
            Self::TasksFirst => {
                ("tasks_first", say!("Due; ordinary tasks go first", "実行予定です。通常のタスクを先に実行します"))
            }
        };
        Explanation::new(code, text)
    }
}
