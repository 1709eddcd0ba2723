//! Whether the evidence lets a change land by itself.

use super::{ApprovalReason, Job, evidence::CheckRun};

/// The settings that bear on a task's steps.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub review: bool,
    pub always_ask: bool,
}

/// Why a change may not land by itself, if anything.
pub(super) fn doubt(job: &Job, policy: Policy) -> Option<ApprovalReason> {
    let evidence = &job.progress.evidence;
    let serious = evidence.serious_findings().count();
    let reason = if !job.progress.has_change() && !evidence.denials.is_empty() {
        ApprovalReason::Denied { names: evidence.denied_names() }
    } else if let Some(left_out) = &evidence.left_out {
        ApprovalReason::LeftOut(left_out.clone())
    } else if !job.progress.has_change() {
        ApprovalReason::NoChange
    } else if !evidence.change.tamper.is_empty() {
        ApprovalReason::Tamper
    } else if evidence.change.oversized {
        ApprovalReason::TooLargeToReview
    } else if serious > 0 {
        ApprovalReason::Findings { serious }
    } else if policy.review && evidence.review.is_none() {
        ApprovalReason::NoVerdict
    } else if !evidence.check.as_ref().is_some_and(CheckRun::passed) {
        ApprovalReason::NoCheck
    } else if policy.always_ask || job.ask {
        ApprovalReason::AlwaysAsk
    } else {
        return None;
    };
    Some(reason)
}
