//! Small pieces that several screens use.
//!
//! A button or form with `data-post` sends JSON to that API path: its fields, plus whatever is in `data-with`.

use std::fmt::Display;

use maud::{Markup, Render, html};
use serde_json::{Value, json};

use super::Cx;
use crate::{
    base::{Text, clip, first_line},
    say,
    task::{Priority, State, TaskId},
    view::TaskView,
};

/// Text longer than this is folded.
const FOLD_CHARS: usize = 700;
const FOLD_LINES: usize = 12;

pub struct Button {
    path: String,
    body: Value,
    label: String,
    class: &'static str,
    name: Option<String>,
    confirm: Option<&'static str>,
    then: Option<&'static str>,
}

pub fn button(path: impl Display, body: Value, label: impl Display) -> Button {
    Button { path: path.to_string(), body, label: label.to_string(), class: "", name: None, confirm: None, then: None }
}

/// A button for one of a task's actions.
pub fn act(id: TaskId, action: &str, label: impl Display) -> Button {
    button(format_args!("/tasks/{id}"), json!({ "action": action }), label)
}

/// A button for a decision, which is refused if the task is no longer as it was shown.
pub fn decide(view: &TaskView, action: &str, label: impl Display) -> Button {
    act(view.task.id, action, label).with("fingerprint", view.task.fingerprint())
}

impl Button {
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.body[key] = value.into();
        self
    }

    pub fn primary(self) -> Self {
        Self { class: "primary", ..self }
    }

    pub fn quiet(self) -> Self {
        Self { class: "quiet", ..self }
    }

    /// The name for a screen reader, where the label is only a sign.
    pub fn named(self, name: impl Display) -> Self {
        Self { name: Some(name.to_string()), ..self }
    }

    pub fn confirm(self, question: &'static str) -> Self {
        Self { confirm: Some(question), ..self }
    }

    /// Where to go afterwards.
    pub fn then(self, url: &'static str) -> Self {
        Self { then: Some(url), ..self }
    }
}

impl Render for Button {
    fn render(&self) -> Markup {
        html! {
            button type="button" class=(self.class) data-post=(self.path) data-with=(self.body) data-confirm=[self.confirm] data-then=[self.then]
                aria-label=[&self.name] title=[&self.name] { (self.label) }
        }
    }
}

pub fn field(label: impl Render, control: &Markup) -> Markup {
    html! { label.field { span { (label) } (control) } }
}

pub fn input(name: &str, value: impl Display, placeholder: &str) -> Markup {
    html! { input name=(name) value=(value) placeholder=[Some(placeholder).filter(|text| !text.is_empty())] autocomplete="off" autocapitalize="off" spellcheck="false"; }
}

pub fn select<V: Display, L: Display>(
    name: &str,
    current: impl Display,
    options: impl IntoIterator<Item = (V, L)>,
) -> Markup {
    let current = current.to_string();
    html! { select name=(name) { @for (value, label) in options { option value=(value) selected[value.to_string() == current] { (label) } } } }
}

pub fn tick(name: &str, checked: bool, label: impl Render) -> Markup {
    html! { label.tick { input type="checkbox" name=(name) checked[checked]; span { (label) } } }
}

pub fn badge(tone: &str, text: impl Render) -> Markup {
    html! { span class={ "badge " (tone) } { (text) } }
}

pub fn heading(title: &str, count: Option<i64>) -> Markup {
    html! { h2 { (title) @if let Some(count @ 1..) = count { " " span.count { (count) } } } }
}

pub fn priority_name(priority: Priority) -> Text {
    match priority {
        Priority::High => say!("High", "高"),
        Priority::Normal => say!("Normal", "中"),
        Priority::Low => say!("Low", "低"),
    }
}

impl Cx<'_> {
    pub(super) fn priority_select(&self, current: Priority) -> Markup {
        field(
            self.t("Priority", "優先度"),
            &select(
                "priority",
                current,
                Priority::ALL.iter().map(|priority| (priority, self.s(&priority_name(*priority)))),
            ),
        )
    }

    /// `shown` in full if `text` is short, and otherwise behind a fold that gives its first words.
    pub(super) fn folded(&self, text: &str, shown: &Markup) -> Markup {
        if text.chars().nth(FOLD_CHARS).is_none() && text.lines().nth(FOLD_LINES).is_none() {
            return shown.clone();
        }
        html! {
            details.long {
                summary { span.peek { (clip(first_line(text), 160)) " " } span.more { (self.t("Show all", "すべて表示")) } }
                (self.pane(shown, None))
            }
        }
    }

    pub(super) fn plain(&self, text: &str) -> Markup {
        self.folded(text, &html! { div.prose.verbatim { (text) } })
    }

    pub(super) fn rich(&self, text: &str) -> Markup {
        self.folded(text, &super::markdown::render(text))
    }

    /// A box that scrolls, and can be enlarged to fill the window. `raw` links to its plain text.
    pub(super) fn pane(&self, content: &Markup, raw: Option<String>) -> Markup {
        html! {
            div.pane {
                div.tools {
                    @if let Some(url) = raw { a href=(url) target="_blank" { (self.t("Plain text", "テキストで開く")) } }
                    button.quiet type="button" data-enlarge aria-pressed="false" { (self.t("Enlarge", "拡大")) }
                }
                div.scroll tabindex="0" { (content) }
            }
        }
    }

    pub(super) fn log(&self, id: TaskId, open: bool) -> Markup {
        html! {
            details.fold id={ "log-" (id) } open[open] {
                summary { (self.t("Log", "ログ")) }
                (self.pane(&html! { pre.log data-own data-log=(id) {} }, Some(format!("/task/{id}/log.txt"))))
            }
        }
    }

    pub(super) fn state_badge(&self, view: &TaskView) -> Markup {
        let (tone, text) = match view.task.state() {
            State::Held if view.task.is_proposal() => ("warn", say!("proposed", "提案")),
            State::Question => ("warn", say!("question", "質問")),
            State::Approval => ("warn", say!("to approve", "承認待ち")),
            State::Running => ("accent", view.phase().unwrap_or(State::Running.label())),
            State::Done => ("good", State::Done.label()),
            State::Failed => ("bad", State::Failed.label()),
            state => ("", state.label()),
        };
        badge(tone, self.s(&text))
    }

    /// The id, the folder and whatever else tells tasks apart, on one quiet line.
    pub(super) fn meta(&self, view: &TaskView, extra: &[String]) -> Markup {
        let task = &view.task;
        let branch = task.job().map(|job| {
            job.branch().as_ref().map_or(self.t("in place", "直接作業").to_owned(), |branch| format!("→ {branch}"))
        });
        let folder =
            view.folder.as_ref().map(|folder| format!("{} {}", short_path(folder), branch.unwrap_or_default()));
        let facts = [Some(task.id.to_string()), folder, task.project.map(|id| id.to_string()), view.machine.clone()];
        html! { p.meta title=[&view.folder] { @for fact in facts.iter().flatten().chain(extra) { span { (fact) } } } }
    }

    /// Links to the pages around this one. `url` ends where the page's number goes.
    pub(super) fn pager(&self, url: &str, more: bool) -> Markup {
        let page = self.page() + 1;
        html! {
            @if page > 1 || more {
                nav.actions.pager aria-label=(self.t("Pages", "ページ")) {
                    @if page > 1 { a.button href={ (url) (page - 1) } { (self.t("Previous", "前へ")) } }
                    span.muted { (self.s(&say!("Page {page}", "{page} ページ"))) }
                    @if more { a.button href={ (url) (page + 1) } { (self.t("Next", "次へ")) } }
                }
            }
        }
    }
}

/// As many of a path's last parts as fit a short label, and at least one.
pub fn short_path(path: &str) -> String {
    const ROOM: usize = 26;
    let mut starts = path.match_indices('/').map(|(at, _)| at);
    match starts.find(|at| path.len() - at < ROOM).or(path.rfind('/')) {
        Some(at) if path.len() > ROOM => format!("…{}", &path[at..]),
        _ => path.to_owned(),
    }
}
