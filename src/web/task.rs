//! One task's own page, and its log and diff as plain text.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, header},
    response::IntoResponse,
};
use maud::{Markup, html};
use serde_json::json;

use super::{
    Cx,
    layout::Tab,
    parts::{field, heading, input},
};
use crate::{
    base::{Error, Result},
    context::Context,
    http::{Refusal, blocking, lang_of},
    task::{TaskId, Verb},
    view::{self, TaskView},
};

const TIMELINE: usize = 200;

pub fn page(cx: &Cx) -> Result<Markup> {
    let detail = view::detail(cx.context, cx.param("id").parse()?)?;
    let (view, task) = (&detail.view, &detail.view.task);
    let content = html! {
        div.columns {
            div.primary-column {
                (cx.card(view, true))
                @if task.allows(Verb::HandOver) {
                    details.card.fold #hand-over {
                        summary { (cx.t("Hand to the queue", "キューに渡す")) }
                        form id={ "hand-over-" (task.id) } data-post={ "/tasks/" (task.id) } data-with=(json!({ "action": "hand_over", "fingerprint": task.fingerprint() })) data-pinned {
                            p.muted { (cx.t("offpeak will run the text above as it stands, unattended.", "上の内容を、そのまま無人で実行します。")) }
                            (cx.folder_fields(view.folder.as_deref(), None)?)
                            div.actions { button.primary { (cx.t("Hand over", "渡す")) } }
                        }
                    }
                }
                @if task.allows(Verb::Edit) { (edit(cx, view)) }
            }
            section.card.side-column #timeline {
                (heading(cx.t("Timeline", "経過"), None))
                ol.timeline {
                    @for entry in &detail.timeline[detail.timeline.len().saturating_sub(TIMELINE)..] { li { time { (cx.time(entry.at)) } span { (cx.s(&entry.note)) } } }
                }
            }
        }
    };
    cx.frame(if task.state().has_ended() { Tab::History } else { Tab::Queue }, &task.id.to_string(), &content)
}

fn edit(cx: &Cx, view: &TaskView) -> Markup {
    let task = &view.task;
    let after = task.after.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", ");
    html! {
        details.card.fold #edit {
            summary { (cx.t("Edit", "編集")) }
            form id={ "edit-" (task.id) } data-post={ "/tasks/" (task.id) } data-with=r#"{"action":"edit"}"# data-changed {
                (field(cx.t("Title", "タイトル"), &input("title", &task.title, "")))
                // A parser drops a newline right after the opening tag.
                (field(cx.t("Prompt", "依頼内容"), &html! { textarea name="prompt" rows="6" { "\n" (task.prompt) } }))
                div.grid {
                    (cx.priority_select(task.priority))
                    div data-ids { (field(cx.t("After", "前提タスク"), &input("after", after, "task-1, task-2"))) }
                    @if let Some(job) = task.job() {
                        (field(cx.t("Check", "チェック"), &input("check", job.check.as_deref().unwrap_or_default(), cx.t("none", "なし"))))
                        (cx.model_field(job.model.as_deref()))
                        (field(cx.t("Folder", "フォルダ"), &input("dir", view.folder.as_deref().unwrap_or_default(), "")))
                        @if let Some(branch) = job.branch() { (field(cx.t("Branch to land on", "反映先のブランチ"), &input("branch", branch, ""))) }
                    }
                }
                div.actions { button.primary { (cx.t("Save", "保存")) } }
            }
        }
    }
}

const PLAIN_TEXT: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "text/plain; charset=utf-8")];

pub async fn raw_diff(
    State(context): State<Arc<Context>>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let diff = blocking(&context, move |context| view::diff(context, id.parse()?)).await;
    diff.map(|diff| (PLAIN_TEXT, diff)).map_err(|error| Refusal(error, lang_of(&headers)))
}

pub async fn raw_log(
    State(context): State<Arc<Context>>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let id = blocking(&context, move |context| Ok(context.task(id.parse()?)?.id))
        .await
        .map_err(|error| Refusal(error, lang_of(&headers)))?;
    let parts = futures_util::stream::try_unfold((context, 0), move |(context, offset)| async move {
        let part = blocking(&context, move |context| view::log(context, id, offset)).await?;
        Ok::<_, Error>((!part.text.is_empty()).then_some((part.text, (context, part.end))))
    });
    Ok((PLAIN_TEXT, Body::from_stream(parts)))
}
