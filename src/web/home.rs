//! The main screen: the gate, what needs the person, what runs, and what waits.

use maud::{Markup, html};
use serde_json::json;

use super::{
    Cx,
    layout::Tab,
    parts::{badge, button, field, heading, input, tick},
};
use crate::{
    base::{Result, Text, duration},
    quota::Window,
    say,
    schedule::Wait,
    task::{Audience, State},
    view::{self, Filter, Listing, QueueStatus},
};

const CARDS: i64 = 15;
const ROWS: i64 = 25;

pub fn page(cx: &Cx) -> Result<Markup> {
    let (queue, workers) = (Some(Audience::Queue), Some(Audience::Workers));
    let status = view::status(cx.context)?;
    let lists = view::lists(
        cx.context,
        &[
            Filter::of(&[State::Question, State::Approval, State::Failed], None, CARDS),
            Filter::of(&[State::Queued, State::Held], queue, ROWS),
            Filter::of(&[State::Running, State::Queued, State::Held], workers, 10),
            Filter::of(&[State::Done], queue, 5),
        ],
    )?;
    let [asking, waiting, working, finished] = [0, 1, 2, 3].map(|at| &lists[at]);
    let is_first_visit = status.queue.total() + status.workers.total() == 0;
    let content = html! {
        h1.unseen { (cx.t("Queue", "キュー")) }
        (gate(cx, &status))
        div.columns {
            div.primary-column {
                @if is_first_visit { (welcome(cx)) }
                @if status.needs_you > 0 { (needs_you(cx, &status, asking)?) }
                @if !status.running.is_empty() {
                    section #running {
                        (heading(cx.t("Running", "実行中"), None))
                        @for view in &status.running { (cx.card(view, false)) }
                    }
                }
                @if !is_first_visit { (up_next(cx, waiting)) }
                @if status.workers.total() > 0 {
                    section #workers {
                        (heading(cx.t("For workers", "ワーカー用"), working.total))
                        (cx.rows(&working.tasks, cx.t("Workers have finished everything.", "ワーカーのタスクはすべて完了しています。")))
                        p.onward { a href="/history?for=workers&state=all" { (cx.t("All worker tasks", "ワーカーのタスクをすべて見る")) } }
                    }
                }
                @if !finished.tasks.is_empty() {
                    section #finished {
                        (heading(cx.t("Lately done", "最近の完了"), None))
                        (cx.rows(&finished.tasks, ""))
                        @if finished.more { p.onward { a href="/history" { (cx.t("All history", "履歴をすべて見る")) } } }
                    }
                }
            }
            div.side-column {
                (super::add::form(cx, &waiting.tasks, &status.running)?)
                @if let Some(week) = view::week(cx.context)? { (super::chart::week(cx, &week)) }
                @if !status.machines.is_empty() { (machines(cx, &status)) }
            }
        }
    };
    cx.frame(Tab::Queue, cx.t("Queue", "キュー"), &content)
}

fn gate(cx: &Cx, status: &QueueStatus) -> Markup {
    let is_gated = matches!(status.wait, Some(Wait::Quota { .. }));
    let tone = match status.wait {
        None if status.running.is_empty() => "",
        None | Some(Wait::Starting) => "accent",
        Some(Wait::Quota { .. } | Wait::Paused) => "warn",
        Some(_) => "bad",
    };
    let limits = &status.limits;
    html! {
        section.card #gate aria-label=(cx.t("Usage and state", "使用量と状態")) {
            div.summary {
                p #summary role="status" { span class={ "dot " (tone) } {} span { (cx.s(&status.summary.text)) } }
                div.actions {
                    @if let (Some(next), true) = (&status.next, is_gated) { (super::parts::act(next.task.id, "run", cx.t("Run anyway", "かまわず実行"))) }
                    @if status.paused {
                        (button("/queue", json!({ "paused": false }), cx.t("Resume", "再開")).primary())
                    } @else {
                        @if tone == "bad" { (button("/queue", json!({ "paused": false }), cx.t("Try again", "再試行"))) }
                        (button("/queue", json!({ "paused": true }), cx.t("Pause", "一時停止")))
                    }
                }
            }
            div.meters { @for (name, window, cap) in status.windows() { (meter(cx, &name, window, cap)) } }
            details.fold #limits {
                summary {
                    (cx.t("Caps and hours", "上限と時間帯"))
                    span.muted { " · " (if limits.hours == Default::default() { cx.t("all day", "終日").to_owned() } else { limits.hours.to_string() }) " · " (cx.s(&status.reading_age())) }
                }
                form.inline #limits-form data-post="/settings" data-settings {
                    (field(cx.t("5-hour cap (%)", "5 時間の上限（%）"), &input("quota.five_hour_cap", limits.five_hour_cap, "")))
                    (field(cx.t("Weekly cap (%)", "週間の上限（%）"), &input("quota.weekly_cap", limits.weekly_cap, "")))
                    (field(cx.t("Allowed hours", "実行する時間帯"), &input("hours", if limits.hours == Default::default() { String::new() } else { limits.hours.to_string() }, cx.t("all day, or 22:00-07:00", "終日、または 22:00-07:00"))))
                    (tick("quota.pacing", limits.pacing, cx.t("Keep what I will need", "自分の分を残す")))
                    button.primary { (cx.t("Save", "保存")) }
                }
            }
            @for note in &status.notes { p.note { (cx.s(note)) } }
        }
    }
}

fn meter(cx: &Cx, name: &Text, window: Option<Window>, cap: f64) -> Markup {
    let used = window.map(|window| window.used.clamp(0.0, 100.0));
    let resets = window.and_then(|window| window.resets_at).map(|at| {
        let (time, left) = (cx.time(at), cx.s(&duration((at - cx.now).max(60))));
        cx.s(&say!("resets {time}, in {left}", "{time} まで（あと{left}）"))
    });
    html! {
        div.meter {
            p { strong { (cx.s(name)) } span.figure { (used.map_or(cx.t("unknown", "不明").to_owned(), |used| format!("{used:.0}%"))) } }
            svg.over[used.is_some_and(|used| used >= cap)] aria-hidden="true" height="16" width="100%" {
                rect.track y="4" width="100%" height="8" rx="4" {}
                rect.used y="4" width={ (used.unwrap_or_default()) "%" } height="8" rx="4" {}
                rect.cap x={ (cap.min(99.4)) "%" } width="2" height="16" rx="1" {}
            }
            p.muted { span { (cx.s(&say!("cap {cap}%", "上限 {cap}%"))) } span { (resets.unwrap_or_default()) } }
        }
    }
}

fn welcome(cx: &Cx) -> Markup {
    html! {
        section.card #welcome {
            h2 { (cx.t("Put your spare quota to work", "余った使用量を仕事に回しましょう")) }
            p { (cx.t(
                "offpeak runs Claude Code on the quota that you would not have used. Each task works in a private copy of your repository, and its change lands only once a check has passed and a separate reviewer has found nothing serious. Anything less waits here for you.",
                "offpeak は、使わずに終わるはずの使用量で Claude Code を動かします。タスクはリポジトリの専用コピーで作業し、チェックに通って別のレビューでも重大な指摘がないときだけ反映されます。それ以外は、ここであなたの判断を待ちます。",
            )) }
            ol.steps {
                li { (cx.t("Add one small task, with a check such as your tests.", "テストなどのチェックを付けて、小さなタスクを 1 件追加します。")) }
                li { (cx.t("Press Run now and watch it once, before you leave the queue alone.", "任せきりにする前に、「今すぐ実行」で一度見届けます。")) }
                li { (cx.t("Look at the result. Undo takes it out again.", "結果を確認します。「元に戻す」でいつでも取り消せます。")) }
            }
            p { a href="/settings#doctor" { (cx.t("See whether this machine is ready", "このマシンの準備状況を確認する")) } }
        }
    }
}

fn needs_you(cx: &Cx, status: &QueueStatus, asking: &Listing) -> Result<Markup> {
    let (proposals, patrols, projects) =
        (view::proposals(cx.context, CARDS)?, view::patrols(cx.context)?, view::awaiting_finalization(cx.context)?);
    Ok(html! {
        section #needs-you {
            div.titled {
                (heading(cx.t("Needs you", "要対応"), Some(status.needs_you)))
                button.quiet type="button" data-notify hidden { (cx.t("Notify me", "通知を受け取る")) }
            }
            @for view in asking.tasks.iter().chain(&proposals) { (cx.card(view, false)) }
            @for view in &patrols { (super::patrols::picks(cx, view)) }
            @for view in &projects { (super::projects::finalization(cx, view)) }
            @if asking.more { p.onward { (cx.t("More appear as you clear these.", "これらを処理すると、続きが表示されます。")) } }
        }
    })
}

fn up_next(cx: &Cx, waiting: &Listing) -> Markup {
    let tasks: Vec<_> = waiting.tasks.iter().filter(|view| !view.task.is_proposal()).cloned().collect();
    let total = waiting.total.map(|total| total - (waiting.tasks.len() - tasks.len()) as i64);
    html! {
        section #up-next {
            (heading(cx.t("Up next", "次の予定"), total))
            (cx.rows(&tasks, cx.t("Nothing is waiting. Add a task, and it runs when there is quota to spare.", "待機中のタスクはありません。追加すると、使用量に余裕があるときに実行します。")))
            @if waiting.more { p.onward { a href="/history?for=queue&state=waiting" { (cx.t("All waiting tasks", "待機中のタスクをすべて見る")) } } }
        }
    }
}

fn machines(cx: &Cx, status: &QueueStatus) -> Markup {
    html! {
        section.card #machines {
            (heading(cx.t("Machines", "マシン"), None))
            ul.plain {
                @for machine in &status.machines {
                    li {
                        strong { (machine.name) } " "
                        @let since = cx.time(machine.seen_at);
                        @if machine.present { (badge("good", cx.t("up", "稼働中"))) } @else { (badge("warn", cx.s(&say!("away since {since}", "{since} から不在")))) }
                        p.meta { span { (machine.account) } @if machine.this { span { (cx.t("this one", "このマシン")) } } }
                        @if let Some(trouble) = &machine.trouble { p.why { (cx.s(&trouble.text)) } }
                    }
                }
            }
        }
    }
}
