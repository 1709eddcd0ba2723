//! The screens for projects and plans.

use maud::{Markup, html};
use serde_json::json;

use super::{
    Cx,
    layout::Tab,
    parts::{Button, act, badge, button, field, heading, input, select, tick},
};
use crate::{
    base::{Result, clip},
    planner::Provider,
    say,
    task::{ProjectId, State, Task},
    view::{self, ProjectFilter, ProjectView},
};

const PAGE: usize = 30;
const TASKS: i64 = 50;

fn action(id: ProjectId, name: &str, label: &str) -> Button {
    button(format_args!("/projects/{id}"), json!({ "action": name }), label)
}

pub fn list(cx: &Cx) -> Result<Markup> {
    let (projects, deleted) =
        (view::projects(cx.context, ProjectFilter::All, false)?, view::projects(cx.context, ProjectFilter::All, true)?);
    let skipped = cx.page() as usize * PAGE;
    let providers = Provider::ALL.iter().zip(["Claude Code", "OpenAI", "Gemini", "DeepSeek"]);
    let content = html! {
        h1 { (cx.t("Projects", "プロジェクト")) }
        div.columns {
            div.primary-column {
                @if projects.is_empty() {
                    p.empty { (cx.t("A project is a list of tasks with one goal. Plan one here, or let an agent create one over MCP.", "プロジェクトは、ひとつの目的のためのタスクの並びです。ここで計画を作るか、MCP 経由でエージェントに作らせてください。")) }
                } @else {
                    ul.rows {
                        @for view in projects.iter().rev().skip(skipped).take(PAGE) {
                            li id=(view.project.id) { div.what { p.title { a href={ "/projects/" (view.project.id) } { (clip(&view.project.prompt, 120)) } " " (badges(cx, view)) } (progress(cx, view)) } }
                        }
                    }
                    (cx.pager("/projects?page=", projects.len() > skipped + PAGE))
                }
                @if !deleted.is_empty() {
                    details.card.fold #deleted {
                        summary { (cx.t("Deleted projects", "削除したプロジェクト")) }
                        @for ProjectView { project, .. } in deleted.iter().rev().take(PAGE) {
                            div.titled id=(project.id) { p { (project.id) " " (clip(&project.prompt, 80)) } (action(project.id, "restore", cx.t("Restore", "復元"))) }
                        }
                    }
                }
            }
            section.card.side-column #plan {
                (heading(cx.t("Plan a project", "計画を作る"), None))
                form #plan-form data-post="/plans" data-then="/projects/{id}" {
                    (field(cx.t("What do you want to build?", "何を作りたいですか？"), &html! { textarea name="prompt" rows="4" required {} }))
                    (field(cx.t("Attach text files", "テキストファイルを添付"), &html! { input type="file" name="attachments" multiple; }))
                    div.grid {
                        (field(cx.t("Planner", "計画に使うもの"), &select("provider", Provider::Claude, providers)))
                        (field(cx.t("Model", "モデル"), &input("model", "", cx.t("default", "既定"))))
                    }
                    (tick("manual_approval", false, cx.t("I approve each task", "タスクごとに自分で承認する")))
                    div.actions { button.primary { (cx.t("Make the plan", "計画を作成")) } span.when-busy.muted { (cx.t("Planning; this can take a minute…", "計画を作成中です。1 分ほどかかることがあります…")) } }
                }
            }
        }
    };
    cx.frame(Tab::Projects, cx.t("Projects", "プロジェクト"), &content)
}

fn badges(cx: &Cx, ProjectView { project, tally }: &ProjectView) -> Markup {
    html! {
        @if project.finalized { (badge("good", cx.t("completed", "確定済み"))) }
        @if tally.of(&[State::Approval]) > 0 { (badge("warn", cx.t("to approve", "承認待ち"))) }
        @if project.handed_over.is_some() && !project.finalized { (badge("accent", cx.t("in the queue", "キューで実行"))) }
    }
}

fn progress(cx: &Cx, ProjectView { project, tally }: &ProjectView) -> Markup {
    let (approved, done, total) = (tally.approved(), tally.finished(), tally.total());
    let words =
        cx.s(&say!("{approved} approved, {done} done, of {total}", "全 {total} 件中、完了 {done}、承認 {approved}"));
    html! { progress value=(approved) max=(total.max(1)) aria-label=(words) {} p.meta { span { (project.id) } span { (words) } } }
}

/// The card for a project whose agent has asked for it to be finalized.
pub fn finalization(cx: &Cx, view: &ProjectView) -> Markup {
    let id = view.project.id;
    html! {
        article.card.task id={ "finalize-" (id) } data-state="approval" {
            div.titled { h3 { a href={ "/projects/" (id) } { (clip(&view.project.prompt, 120)) } } (badge("warn", cx.t("to finalize", "確定待ち"))) }
            (progress(cx, view))
            div.actions { (action(id, "finalize", cx.t("Finalize", "確定する")).primary()) }
        }
    }
}

pub fn page(cx: &Cx) -> Result<Markup> {
    let view = view::project(cx.context, cx.param("id").parse()?)?;
    let (project, id) = (&view.project, view.project.id);
    let (tasks, total) = view::project_tasks(cx.context, Some(id), ProjectFilter::All, cx.page() * TASKS, TASKS)?;
    let approval = if project.auto_approve {
        cx.t("Approve each task myself", "タスクごとに自分で承認する")
    } else {
        cx.t("Approve done tasks by rule", "完了したら自動で承認する")
    };
    let content = html! {
        div.columns {
            div.primary-column {
                section.card #project {
                    div.titled { h1 { (clip(crate::base::first_line(&project.prompt), 120)) } div { (badges(cx, &view)) } }
                    (progress(cx, &view))
                    @if project.prompt.len() > 120 || project.prompt.contains('\n') { div.request { (cx.plain(&project.prompt)) } }
                    @if project.plan != project.prompt { div.reply { (cx.rich(&project.plan)) } }
                    div.actions {
                        @if project.expect_finalizable(view.tally).is_ok() { (action(id, "finalize", cx.t("Finalize", "確定する")).primary()) }
                        @if !project.finalized { (action(id, "set_approval", approval).with("auto_approve", !project.auto_approve)) }
                        (action(id, "delete", cx.t("Delete", "削除")).quiet().then("/projects"))
                    }
                }
                @if tasks.is_empty() { p.empty { (cx.t("This project has no tasks yet.", "タスクはまだありません。")) } } @else { ul.rows { @for task in &tasks { (step(cx, task)) } } }
                (cx.pager(&format!("/projects/{id}?page="), total > (cx.page() + 1) * TASKS))
            }
            @if !project.finalized { div.side-column { (forms(cx, &view)?) } }
        }
    };
    cx.frame(Tab::Projects, &id.to_string(), &content)
}

fn step(cx: &Cx, task: &Task) -> Markup {
    let tone = match task.state() {
        State::Done => "good",
        State::Approval | State::Question => "warn",
        State::Running => "accent",
        State::Failed => "bad",
        _ => "",
    };
    html! {
        li id={ "row-" (task.id) } {
            div.what {
                p.title { a href={ "/task/" (task.id) } { (task.title) } " " (badge(tone, cx.s(&task.state().label()))) }
                p.meta { span { (task.id) } @if let Some(holder) = task.holder() { span { (holder) } } }
                @if task.state() == State::Queued && task.job().is_none() {
                    p.why { (cx.t("Waits for a worker, or for you to hand it to the queue", "ワーカーが引き受けるか、キューに渡すまで実行されません")) }
                }
                @for text in [Some(&task.prompt), task.tools.as_ref(), task.rules.as_ref()].into_iter().flatten().filter(|text| !text.is_empty()) { (cx.plain(text)) }
                @if !task.details.is_empty() { div.reply { (cx.rich(&task.details)) } }
            }
            @if task.state() == State::Approval && task.job().is_none() { div.actions { (act(task.id, "approve", cx.t("Approve", "承認")).with("fingerprint", task.fingerprint()).primary()) } }
        }
    }
}

fn forms(cx: &Cx, view: &ProjectView) -> Result<Markup> {
    let id = view.project.id;
    Ok(html! {
        @if view.project.handed_over.is_none() && view.tally.finished() < view.tally.total() {
            section.card #hand-over {
                (heading(cx.t("Hand to the queue", "キューに渡す"), None))
                form id={ "hand-over-" (id) } data-post={ "/projects/" (id) } data-with=(json!({ "action": "hand_over", "fingerprint": view::project_fingerprint(cx.context, id)? })) data-pinned {
                    p.muted { (cx.t("Its open tasks then run in order, unattended, on spare quota.", "未完了のタスクを、余った使用量で順番に無人実行します。")) }
                    (cx.folder_fields(None, None)?)
                    div.actions { button.primary { (cx.t("Hand over", "渡す")) } }
                }
            }
        }
        section.card #add {
            (heading(cx.t("Add a task", "タスクを追加"), None))
            form id={ "add-" (id) } data-post={ "/projects/" (id) } data-with=r#"{"action":"add_task"}"# {
                (field(cx.t("Title", "タイトル"), &html! { input name="title" required autocomplete="off"; }))
                (field(cx.t("Description", "内容"), &html! { textarea name="description" rows="3" {} }))
                div.actions { button { (cx.t("Add", "追加")) } }
            }
        }
    })
}
