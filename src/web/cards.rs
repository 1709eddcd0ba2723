//! A task as a card: what happened, the evidence, and the decision that it asks for.

use maud::{Markup, html};
use serde_json::json;

use super::{
    Cx,
    parts::{act, badge, decide, field, tick},
};
use crate::{
    task::{
        ApprovalReason, Progress, State, Status, Verb,
        evidence::{CheckRun, DenialKind, Evidence, Severity},
        reply::Question,
    },
    view::TaskView,
};

/// A diff of up to this many changed lines is shown unfolded.
const SMALL_DIFF: u64 = 60;

impl Cx<'_> {
    /// On its `own_page`, the title is the page's, and everything is shown.
    pub(super) fn card(&self, view: &TaskView, own_page: bool) -> Markup {
        let (task, id) = (&view.task, view.task.id);
        let progress = task.progress().filter(|progress| progress.is_underway());
        let question = task.question();
        let is_decision = matches!(task.state(), State::Approval | State::Failed);
        let show_prompt = !task.prompt.is_empty()
            && task.prompt != task.title
            && (own_page || task.is_proposal() || task.job().is_none());
        html! {
            article.card.task id={ "card-" (id) } data-state=(task.state()) {
                div.titled {
                    @if own_page { h1 { (task.title) } } @else { h3 { a href={ "/task/" (id) } { (task.title) } } }
                    (self.state_badge(view))
                }
                (self.meta(view, &self.facts(view)))
                @if let (Some(reason), None) = (&view.reason, question) { p.why { (self.s(&reason.text)) } }
                @if show_prompt { div.request { (self.plain(&task.prompt)) } }
                @for (label, advice) in [(self.t("Tools", "推奨ツール"), &task.tools), (self.t("Rules", "ルール"), &task.rules)] {
                    @if let Some(advice) = advice.as_ref().filter(|advice| !advice.is_empty()) { div.request { strong { (label) } (self.plain(advice)) } }
                }
                @if let Some(question) = question {
                    (self.question(view, question))
                } @else if !task.details.is_empty() && (is_decision || own_page) {
                    div.reply { (self.rich(&task.details)) }
                }
                @if let Some(progress) = progress {
                    @if is_decision || own_page { (self.evidence(view, progress)) }
                    @if !matches!(task.state(), State::Done | State::Running) { (self.denials(view, &progress.evidence)) }
                }
                @if task.job().is_some() && task.started_at.is_some() && (own_page || matches!(task.state(), State::Running | State::Failed)) {
                    (self.log(id, task.state() == State::Running))
                }
                @if is_decision { (self.decision(view)) } @else if question.is_none() { div.actions { (self.buttons(view, false)) } }
            }
        }
    }

    fn question(&self, view: &TaskView, question: &Question) -> Markup {
        let (id, version) = (view.task.id, view.task.fingerprint());
        html! {
            div.reply { (self.rich(&question.text)) }
            @if !question.choices.is_empty() {
                div.actions.choices { @for choice in &question.choices { (decide(view, "answer", choice).with("text", choice.as_str())) } }
            }
            // Another question is another form, without the draft of an answer to the last one.
            form id={ "answer-" (id) "-" (version) } data-post={ "/tasks/" (id) } data-with=(json!({ "action": "answer", "fingerprint": version })) {
                (field(self.t("Your answer", "回答"), &html! { textarea name="text" rows="2" required {} }))
                div.actions {
                    button.primary { (self.t("Answer and resume", "回答して再開")) }
                    (tick("later", false, self.t("Later, on spare quota", "余裕があるときに再開")))
                    (act(id, "cancel", self.t("Cancel task", "タスクを取り消す")).quiet())
                }
            }
        }
    }

    fn evidence(&self, view: &TaskView, progress: &Progress) -> Markup {
        let (id, evidence) = (view.task.id, &progress.evidence);
        let check = view.task.job().and_then(|job| job.check.as_ref());
        let failed = evidence.check.as_ref().filter(|run| !run.passed());
        let is_the_reason = matches!(view.task.status, Status::Approval(ApprovalReason::LeftOut(_)));
        let tone = |good: Option<bool>| good.map_or("", |good| if good { "good" } else { "bad" });
        html! {
            dl.evidence {
                div { dt { (self.t("Changed", "変更")) } dd { (self.s(&evidence.change_summary())) } }
                div class=(tone(evidence.check.as_ref().map(CheckRun::passed))) {
                    dt { (self.t("Check", "チェック")) }
                    dd { @if let Some(check) = check { code { (check) } " " (self.s(&evidence.check_summary())) } @else { (self.t("none", "なし")) } }
                }
                @if progress.spent.reviews > 0 {
                    div class=(tone(evidence.review.as_ref().map(|_| evidence.serious_findings().next().is_none()))) {
                        dt { (self.t("Review", "レビュー")) } dd { (self.s(&evidence.review_summary())) }
                    }
                }
                div { dt { (self.t("Effort", "作業量")) } dd { (self.s(&view.effort())) } }
                @if let Some(commit) = &progress.landing.commit { div { dt { (self.t("Commit", "コミット")) } dd { code { (format!("{commit:.10}")) } } } }
            }
            @if let Some(findings) = evidence.review.as_ref().filter(|findings| !findings.is_empty()) {
                ul.findings {
                    @for finding in findings {
                        li {
                            @if finding.severity == Severity::Serious { (badge("bad", self.t("serious", "重大"))) } @else { (badge("", self.t("minor", "軽微"))) }
                            " " @if let Some(file) = &finding.file { code { (file) } " " } (finding.summary)
                        }
                    }
                }
            }
            @if let (Some(left_out), false) = (&evidence.left_out, is_the_reason) {
                div.flag { p { strong { (self.t("Left out", "含まれないファイル")) } " " (self.s(&left_out.summary())) } }
            }
            @for hit in &evidence.change.tamper {
                div.flag { p { strong { (self.s(&hit.kind.label())) } " " code { (hit.file) } } div.lines { @for line in &hit.lines { (super::diff::line(line)) } } }
            }
            @if let Some(run) = failed {
                details.fold.output { summary { (self.t("What the check printed", "チェックの出力")) } (self.pane(&html! { pre { (run.output) } }, None)) }
            }
            @if progress.has_change() {
                // A new change is a new element, and so is fetched anew.
                details.fold id={ "diff-" (id) "-" (format!("{:.8}", progress.work.head())) } open[evidence.change.added + evidence.change.removed <= SMALL_DIFF] {
                    summary { (self.t("Diff", "差分")) }
                    (self.pane(&html! { div data-own data-fragment={ "/task/" (id) "/diff" } {} }, Some(format!("/task/{id}/diff.txt"))))
                }
            }
        }
    }

    fn denials(&self, view: &TaskView, evidence: &Evidence) -> Markup {
        html! {
            @for denial in &evidence.denials {
                div.flag {
                    p { strong { (self.t("Denied", "拒否")) } " " code { (denial.name) } }
                    @if denial.kind != DenialKind::Tool {
                        @let allow = |label| act(view.task.id, "allow", label).with("name", denial.name.as_str());
                        div.actions {
                            (allow(self.t("Allow here and retry", "このフォルダで許可して再試行")))
                            (allow(self.t("Allow everywhere", "すべてで許可")).with("everywhere", true).quiet())
                        }
                    }
                }
            }
            @if evidence.allowable_denials().count() > 1 {
                div.actions { (act(view.task.id, "allow", self.t("Allow all of these here and retry", "これらをまとめてこのフォルダで許可して再試行"))) }
            }
        }
    }

    fn decision(&self, view: &TaskView) -> Markup {
        let (task, id) = (&view.task, view.task.id);
        let changed = task.progress().is_some_and(Progress::has_change);
        let approve = match (task.job().is_some(), changed) {
            (true, false) => self.t("Close", "閉じる"),
            _ => self.t("Approve", "承認"),
        };
        html! {
            div.actions {
                @if task.allows(Verb::Approve) { (decide(view, "approve", approve).primary()) } @else { (self.buttons(view, false)) }
                @if task.allows(Verb::Edit) { a.button.quiet href={ "/task/" (id) "#edit" } { (self.t("Edit", "編集")) } }
                @if changed && task.allows(Verb::Discard) { (decide(view, "discard", self.t("Discard", "破棄")).quiet().confirm(self.t("Throw this change away?", "この変更を破棄しますか？")))
                } @else if task.state() == State::Failed && task.allows(Verb::Discard) {
                    (decide(view, "discard", self.t("Dismiss", "片付ける")).quiet())
                }
                details.back {
                    summary.button { (self.t("Send back", "差し戻す")) }
                    form id={ "revise-" (id) } data-post={ "/tasks/" (id) } data-with=(json!({ "action": "revise", "fingerprint": task.fingerprint() })) {
                        (field(self.t("What should change?", "どう直してほしいですか？"), &html! { textarea name="text" rows="2" required {} }))
                        div.actions { button.primary { (self.t("Send back with this note", "このメモで差し戻す")) } (tick("later", false, self.t("Later, on spare quota", "余裕があるときに再開"))) }
                    }
                }
            }
        }
    }
}
