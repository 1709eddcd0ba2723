//! Tasks as rows of a list, and the buttons that each state offers.

use maud::{Markup, html};

use super::{
    Cx,
    parts::{act, badge, decide, priority_name},
};
use crate::{
    base::duration,
    say,
    schedule::Wait,
    task::{HoldReason, Priority, State, Status, Verb},
    view::TaskView,
};

impl Cx<'_> {
    pub(super) fn rows(&self, views: &[TaskView], when_empty: &str) -> Markup {
        html! {
            @if views.is_empty() { p.empty { (when_empty) } } @else { ul.rows { @for view in views { (self.row(view)) } } }
        }
    }

    fn row(&self, view: &TaskView) -> Markup {
        let (task, id) = (&view.task, view.task.id);
        // Every task in line would say the same.
        let is_usual = matches!(view.wait, Some(Wait::Unclaimed | Wait::Behind(_)))
            || task.status == Status::Held(HoldReason::ByPerson);
        let reason = if is_usual { None } else { view.reason.as_ref() };
        html! {
            li id={ "row-" (id) } {
                div.what {
                    p.title {
                        a href={ "/task/" (id) } { (task.title) } " "
                        @if view.next { (badge("accent", self.t("next", "次"))) }
                        @if task.state() != State::Queued { (self.state_badge(view)) }
                        @if task.priority != Priority::Normal && !task.state().has_ended() { (badge("", self.s(&priority_name(task.priority)))) }
                        @if let (Some((passed, text)), true) = (view.verdict(), task.state().has_ended()) { (badge(if passed { "good" } else { "bad" }, self.s(&text))) }
                    }
                    (self.meta(view, &self.facts(view)))
                    @if let Some(reason) = reason { p.why { (self.s(&reason.text)) } }
                }
                div.actions { (self.buttons(view, true)) }
            }
        }
    }

    pub(super) fn facts(&self, view: &TaskView) -> Vec<String> {
        let task = &view.task;
        let holder = task.current_claim().map(|claim| {
            let (who, since) = (task.holder().unwrap_or("MCP"), self.time(claim.since));
            if task.state() == State::Running {
                self.s(&say!("{who} since {since}", "{who}（{since} から）"))
            } else {
                who.to_owned()
            }
        });
        let check = task.job().filter(|job| !job.progress.is_underway() && !task.state().has_ended()).map(|job| {
            match &job.check {
                Some(check) => format!("✓ {}", crate::base::clip(check, 30)),
                None => self.t("no check", "チェックなし").to_owned(),
            }
        });
        let cost = task
            .progress()
            .filter(|progress| progress.is_underway())
            .map(|_| format!("{}, ${:.2}", self.s(&duration(view.seconds)), view.dollars()));
        [holder, check, task.ended_at.map(|at| self.time(at)), cost].into_iter().flatten().collect()
    }

    /// Lays out the actions that a task allows, unless it asks for a decision. A row is `brief`, and can be reordered.
    pub(super) fn buttons(&self, view: &TaskView, brief: bool) -> Markup {
        let (task, id) = (&view.task, view.task.id);

        let consequence = if task.has_left_edits_in_place() {
            self.t(
                "Delete this task? Its edits stay in your folder, and can no longer be discarded.",
                "このタスクを削除しますか？編集はフォルダに残り、あとから破棄できなくなります。",
            )
        } else {
            self.t(
                "Delete this task, with its log and any work that has not landed?",
                "このタスクを、ログと未反映の作業ごと削除しますか？",
            )
        };
        let delete = act(id, "delete", self.t("Delete", "削除")).quiet().confirm(consequence);
        let delete = if brief { delete } else { delete.then("/") };
        html! {
            @match task.state() {
                State::Held if task.is_proposal() && brief => { a.button href={ "/task/" (id) } { (self.t("Read it", "内容を見る")) } }
                State::Queued | State::Held => {
                    @if let Some(Wait::AfterDead { .. }) = view.wait { (act(id, "unlink", self.t("Drop the link", "関連を外す"))) }
                    @if matches!(view.wait, Some(Wait::Stranded { .. })) && task.allows(Verb::StartOver) {
                        (act(id, "retry", self.t("Start over", "最初からやり直す")).with("fresh", true))
                    }
                    @if task.allows(Verb::Release) { (decide(view, "release", self.t("Release", "保留を解除"))) }
                    // A proposal has to be released first, since that action carries the fingerprint of what was shown.
                    @if view.actions.contains(&Verb::Run) && !task.is_proposal() { (act(id, "run", self.t("Run now", "今すぐ実行"))) }
                    @if task.allows(Verb::HandOver) && brief { a.button href={ "/task/" (id) "#hand-over" } { (self.t("Hand to queue", "キューに渡す")) } }
                    @if brief && task.state() == State::Queued {
                        (act(id, "move", "↑").with("to", "up").quiet().named(self.t("Move up", "上へ")))
                        (act(id, "move", "↓").with("to", "down").quiet().named(self.t("Move down", "下へ")))
                    }
                    details.menu {
                        summary aria-label=(self.t("More actions", "その他の操作")) { "⋯" }
                        div {
                            @if task.allows(Verb::Edit) { a.button.quiet href={ "/task/" (id) "#edit" } { (self.t("Edit", "編集")) } }
                            @if task.allows(Verb::Hold) {
                                (act(id, "move", self.t("Move to top", "先頭へ")).with("to", "top").quiet())
                                (act(id, "hold", self.t("Hold", "保留")).quiet())
                            }
                            @if task.allows(Verb::Cancel) { (act(id, "cancel", self.t("Cancel", "取り消す")).quiet()) }
                            @if task.allows(Verb::Delete) { (delete) }
                        }
                    }
                }
                State::Running => {
                    @if task.allows(Verb::Reset) {
                        (act(id, "reset", self.t("Reset", "未着手に戻す")))
                    } @else if task.allows(Verb::Cancel) {
                        (act(id, "cancel", self.t("Cancel", "中止")))
                    }
                }
                State::Question | State::Approval => {
                    @if brief { a.button href={ "/task/" (id) } { (self.t("Decide", "確認する")) } }
                }
                State::Done | State::Failed | State::Cancelled => {
                    @if task.allows(Verb::Undo) {
                        (act(id, "undo", self.t("Undo", "元に戻す")).confirm(self.t("Take this change out again?", "この変更を元に戻しますか？")))
                    }
                    @if task.allows(Verb::Reset) { (act(id, "reset", self.t("Reset", "未着手に戻す")).quiet()) }
                    @if task.allows(Verb::FixFoundation) { (act(id, "fix_foundation", self.t("Queue its fix", "修正をキューに入れる")).primary()) }
                    @if task.allows(Verb::Retry) { (act(id, "retry", self.t("Requeue", "キューに戻す"))) }
                    // A failed task's card has its own way to discard it.
                    @if task.state() != State::Failed {
                        @if task.has_left_edits_in_place() && task.allows(Verb::Discard) {
                            (decide(view, "discard", self.t("Discard", "破棄")).confirm(self.t("Take its edits out of your folder?", "編集をフォルダから取り除きますか？")))
                        }
                        @if !brief && task.allows(Verb::Delete) { (delete) }
                    }
                }
            }
        }
    }
}
