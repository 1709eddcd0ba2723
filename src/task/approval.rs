//! Whether the evidence lets a change land by itself.

use super::{Job, Reason, evidence::CheckRun};
use crate::say;

/// The settings that bear on the way.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub review: bool,
    pub always_ask: bool,
}

/// Why a change may not land by itself, if anything.
pub(super) fn doubt(job: &Job, policy: Policy) -> Option<Reason> {
    let evidence = &job.progress.evidence;
    let (denied, serious) = (evidence.denied_names(), evidence.serious_findings().count());
    let (code, text) = if !job.progress.has_change() && !denied.is_empty() {
        (
            "denied",
            say!("Nothing changed, and the agent was denied: {denied}", "変更はなく、次が拒否されました: {denied}"),
        )
    } else if let Some(left_out) = &evidence.left_out {
        ("left_out", say!("Not part of the change: ", "変更に含まれないファイル: ").joined(&left_out.summary()))
    } else if !job.progress.has_change() {
        (
            "no_change",
            say!("Nothing changed; read the answer and close it", "変更はありません。回答を読んで閉じてください"),
        )
    } else if !evidence.change.tamper.is_empty() {
        (
            "tamper",
            say!(
                "The change weakens tests or touches the check",
                "テストを弱める変更、またはチェック自体の変更があります"
            ),
        )
    } else if evidence.change.oversized {
        ("too_large_to_review", say!("The diff is too large to be reviewed", "差分が大きすぎてレビューできません"))
    } else if serious > 0 {
        ("findings", say!("Serious review findings remain: {serious}", "重大な指摘が {serious} 件残っています"))
    } else if policy.review && evidence.review.is_none() {
        ("no_verdict", say!("The reviewer gave no verdict", "レビューの判定が得られませんでした"))
    } else if !evidence.check.as_ref().is_some_and(CheckRun::passed) {
        ("no_check", say!("There is no check to prove it", "確認するためのチェックがありません"))
    } else if policy.always_ask || job.ask {
        ("ask", say!("Verified; you asked to approve every change", "検証済み。すべて承認する設定です"))
    } else {
        return None;
    };
    Some(Reason::new(code, text))
}
