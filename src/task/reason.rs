//! Why a task has stopped. Reasons are stored as data, and worded when they are shown.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{MAX_FIXES, Suite, evidence::LeftOut};
use crate::{
    base::{Code, Error, Result, Text, Time, clock},
    say,
};

/// A reason as a person reads it. Code decides by the reason's own type, never by this.
#[derive(Debug, Clone, PartialEq)]
pub struct Explanation {
    /// Stable, for programs that read our JSON.
    pub code: &'static str,
    pub text: Text,
    /// When the wait ends, if that is known.
    pub until: Option<Time>,
}

/// An error that was kept. It keeps its words too, since they quote other programs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    #[serde(deserialize_with = "known_or_not")]
    pub code: Code,
    pub text: Text,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldReason {
    ByPerson,
    Proposed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalReason {
    /// Nothing changed, and the sandbox refused these paths or hosts.
    Denied {
        names: String,
    },
    LeftOut(LeftOut),
    NoChange,
    Tamper,
    TooLargeToReview,
    Findings {
        serious: usize,
    },
    NoVerdict,
    NoCheck,
    /// The settings, or its project, have a person approve every change.
    AlwaysAsk,
    /// A worker has finished a task of a project with manual approval.
    Checkpoint,
    /// It is approved, and its landing is pending.
    Approved,
    /// Its landing was refused.
    Refused(Problem),
    /// It got another branch or folder after its landing was refused.
    Redirected,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureReason {
    CheckNotMet,
    Conflicts {
        files: Vec<String>,
    },
    BranchKeepsMoving,
    /// An app other than a patrol's target fails its tests.
    Foundation(Suite),
    Error(Problem),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CancelReason {
    ByPerson,
    Discarded,
    Undone,
    Deleted,
}

impl Explanation {
    pub fn new(code: &'static str, text: Text) -> Self {
        Self { code, text, until: None }
    }

    /// Leads with the local time at which the wait ends, if that is known.
    #[must_use]
    pub fn ending_at(self, until: Option<Time>, is_estimate: bool, now: Time, zone: &TimeZone) -> Self {
        let Some(end) = until else { return self };
        let Text { en, ja } = clock(end, now, zone);
        let lead = if is_estimate {
            say!("Waiting until about {en}: ", "{ja} ごろまで待機: ")
        } else {
            say!("Waiting until {en}: ", "{ja} まで待機: ")
        };
        Self { text: lead.joined(&self.text), until, ..self }
    }
}

impl Problem {
    pub fn explain(&self) -> Explanation {
        Explanation::new(self.code.as_str(), self.text.clone())
    }
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        Self { code: error.code, text: error.text() }
    }
}

impl HoldReason {
    pub fn explain(self) -> Explanation {
        let (code, text) = match self {
            Self::ByPerson => ("held", say!("Held until you release it", "再開するまで保留します")),
            Self::Proposed => (
                "proposed",
                say!(
                    "Proposed by an agent; release it to let it run",
                    "エージェントからの提案です。許可すると実行されます"
                ),
            ),
        };
        Explanation::new(code, text)
    }
}

impl ApprovalReason {
    pub fn explain(&self) -> Explanation {
        let (code, text) = match self {
            Self::Denied { names } => (
                "denied",
                say!("Nothing changed, and the agent was denied: {names}", "変更はなく、次が拒否されました: {names}"),
            ),
            Self::LeftOut(left_out) => {
                ("left_out", say!("Not part of the change: ", "変更に含まれないファイル: ").joined(&left_out.summary()))
            }
            Self::NoChange => (
                "no_change",
                say!("Nothing changed; read the answer and close it", "変更はありません。回答を読んで閉じてください"),
            ),
            Self::Tamper => (
                "tamper",
                say!(
                    "The change weakens tests or touches the check",
                    "テストを弱める変更、またはチェック自体の変更があります"
                ),
            ),
            Self::TooLargeToReview => (
                "too_large_to_review",
                say!("The diff is too large to be reviewed", "差分が大きすぎてレビューできません"),
            ),
            Self::Findings { serious } => {
                ("findings", say!("Serious review findings remain: {serious}", "重大な指摘が {serious} 件残っています"))
            }
            Self::NoVerdict => {
                ("no_verdict", say!("The reviewer gave no verdict", "レビューの判定が得られませんでした"))
            }
            Self::NoCheck => ("no_check", say!("There is no check to prove it", "確認するためのチェックがありません")),
            Self::AlwaysAsk => {
                ("ask", say!("Verified; you asked to approve every change", "検証済み。すべて承認する設定です"))
            }
            Self::Checkpoint => (
                "manual_approval",
                say!("Done; this project asks for your approval", "完了。このプロジェクトは承認が必要です"),
            ),
            Self::Approved => ("approved", say!("Approved; about to land", "承認済み。まもなく反映します")),
            Self::Refused(problem) => return problem.explain(),
            Self::Redirected => (
                "redirected",
                say!("Approve it to land it at its new destination", "承認すると、新しい反映先に反映します"),
            ),
        };
        Explanation::new(code, text)
    }
}

impl FailureReason {
    pub fn explain(&self) -> Explanation {
        let (code, text) = match self {
            Self::CheckNotMet => (
                "check_not_met",
                say!("Check not met after {MAX_FIXES} fixes", "{MAX_FIXES} 回修正してもチェック未達です"),
            ),
            Self::Conflicts { files } => {
                let files = files.join(", ");
                ("conflicts", say!("Conflicts remain in {files}", "{files} に競合が残っています"))
            }
            Self::BranchKeepsMoving => (
                "branch_keeps_moving",
                say!(
                    "The branch moves faster than the check runs; requeue it when the branch is quiet",
                    "チェック中にブランチが進み続けています。落ち着いてからキューに戻してください"
                ),
            ),
            Self::Foundation(suite) => {
                let (app, command) = (suite.name(), &suite.command);
                (
                    "foundation",
                    say!(
                        "{app} fails its tests ({command}), so nothing was touched",
                        "{app} のテスト（{command}）が失敗しているため、何も変更していません"
                    ),
                )
            }
            Self::Error(problem) => return problem.explain(),
        };
        Explanation::new(code, text)
    }
}

impl CancelReason {
    pub fn explain(self) -> Explanation {
        let (code, text) = match self {
            Self::ByPerson => ("cancelled", say!("Cancelled by you", "取り消しました")),
            Self::Discarded => ("discarded", say!("Discarded", "破棄しました")),
            Self::Undone => ("undone", say!("Undone", "元に戻しました")),
            Self::Deleted => ("deleted", say!("Deleted", "削除しました")),
        };
        Explanation::new(code, text)
    }
}

/// Another version of offpeak may have stored a code that this one lacks.
fn known_or_not<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Code, D::Error> {
    Ok(String::deserialize(input)?.parse().unwrap_or(Code::Unknown))
}
