//! Adding a task, and the folder and check fields that other forms share.

use maud::{Markup, html};

use super::{
    Cx,
    parts::{field, heading, input, select, short_path, tick},
};
use crate::{
    base::{Result, clip},
    queue::folders,
    task::Priority,
    view::TaskView,
};

const RECENT: usize = 5;

pub fn form(cx: &Cx, waiting: &[TaskView], running: &[TaskView]) -> Result<Markup> {
    let earlier = running
        .iter()
        .chain(waiting)
        .map(|view| (view.task.id.to_string(), format!("{} {}", view.task.id, clip(&view.task.title, 30))));
    let nothing = (String::new(), cx.t("Nothing", "なし").to_owned());
    Ok(html! {
        section.card #add {
            (heading(cx.t("Add a task", "タスクを追加"), None))
            form #add-form data-post="/tasks" {
                (field(cx.t("What should be done?", "何をしてほしいですか？"), &html! {
                    textarea name="prompt" rows="4" required placeholder=(cx.t("Fix the flaky date test, and say what caused it", "不安定な日付のテストを直して、原因を教えて")) {}
                }))
                (cx.folder_fields(None, None)?)
                details.fold {
                    summary { (cx.t("More options", "詳細設定")) }
                    div.grid {
                        (cx.priority_select(Priority::Normal))
                        div data-ids { (field(cx.t("After", "前提タスク"), &select("after", "", [nothing].into_iter().chain(earlier)))) }
                        (cx.model_field(None))
                        (field(cx.t("Done by", "実行するのは"), &select("for", "queue", [("queue", cx.t("The queue", "キュー")), ("workers", cx.t("Workers", "ワーカー"))])))
                    }
                    (field(cx.t("Branch to land on", "反映先のブランチ"), &input("branch", "", cx.t("the one checked out", "チェックアウト中のもの"))))
                    (tick("no_check", false, cx.t("No check; I will approve it myself", "チェックなし（自分で承認する）")))
                    (tick("hold", false, cx.t("Hold until I release it", "許可するまで保留する")))
                    (tick("in_place", false, cx.t("Work in the folder itself", "フォルダで直接作業する")))
                }
                div.actions { button.primary { (cx.t("Add to queue", "キューに追加")) } span.muted.keys { "Ctrl/⌘ + Enter" } }
            }
        }
    })
}

impl Cx<'_> {
    /// A folder, with recent ones and a picker. With no `current`, the latest is filled in.
    pub(super) fn folder_field(&self, current: Option<&str>) -> Result<Markup> {
        let recent: Vec<_> =
            folders::recent(self.context)?.iter().take(RECENT).map(|dir| self.context.home.abbreviate(dir)).collect();
        Ok(html! {
            div.beside {
                (field(self.t("Folder", "フォルダ"), &input("dir", current.or(recent.first().map(String::as_str)).unwrap_or_default(), "~/code/app")))
                button type="button" data-browse aria-expanded="false" { (self.t("Browse", "参照")) }
            }
            div.picker data-own data-up=(self.t("Up one level", "上のフォルダへ")) data-done=(self.t("Use this folder", "このフォルダを使う")) {}
            @if recent.len() > 1 {
                div.chips { @for dir in &recent { button.chip type="button" data-fill="dir" value=(dir) title=(dir) { (short_path(dir)) } } }
            }
        })
    }

    /// A folder and its check, with that folder's presets and a way to try one.
    pub(super) fn folder_fields(&self, dir: Option<&str>, check: Option<&str>) -> Result<Markup> {
        Ok(html! {
            (self.folder_field(dir)?)
            div.beside {
                (field(self.t("Check", "チェック"), &input("check", check.unwrap_or_default(), "")))
                button type="button" data-try { (self.t("Try it", "試す")) }
            }
            div.chips.presets data-own data-none=(self.t("none found; the change will wait for you", "見つかりません。変更は承認待ちになります")) {}
            div.trial data-own role="status" data-passed=(self.t("The check passes.", "チェックは成功します。")) data-failed=(self.t("The check fails for now.", "チェックは現在失敗します。")) {}
        })
    }

    pub(super) fn model_field(&self, current: Option<&str>) -> Markup {
        let mut models = vec!["opus", "sonnet", "haiku"];
        models.extend(current.filter(|model| !models.contains(model)));
        let options =
            [("", self.t("Default", "既定"))].into_iter().chain(models.into_iter().map(|model| (model, model)));
        field(self.t("Model", "モデル"), &select("model", current.unwrap_or_default(), options))
    }
}
