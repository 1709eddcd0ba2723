//! History: every task, searchable and paged.

use maud::{Markup, html};

use super::{
    Cx,
    layout::Tab,
    parts::{field, select},
};
use crate::{
    base::Result,
    task::State,
    view::{self, Filter},
};

const PAGE: i64 = 30;

pub fn page(cx: &Cx) -> Result<Markup> {
    let choices: [(&str, &str, &[State]); 6] = [
        ("", cx.t("Ended", "終了済み"), &[State::Done, State::Failed, State::Cancelled]),
        ("done", cx.t("Done", "完了"), &[State::Done]),
        ("failed", cx.t("Failed", "失敗"), &[State::Failed]),
        ("cancelled", cx.t("Cancelled", "取り消し済み"), &[State::Cancelled]),
        ("waiting", cx.t("Waiting", "待機中"), &[State::Queued, State::Held]),
        ("all", cx.t("All", "すべて"), State::ALL),
    ];
    let (state, audience, search) = (cx.param("state"), cx.param("for"), cx.param("q"));
    let states = choices.iter().find(|(name, ..)| *name == state).unwrap_or(&choices[0]).2;
    let filter = Filter {
        search: Some(search.to_owned()),
        offset: cx.page() * PAGE,
        ..Filter::of(states, audience.parse().ok(), PAGE)
    };
    let listing = view::list(cx.context, &filter)?;
    let kept = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("q", search), ("state", state), ("for", audience)])
        .finish();
    let audiences = [
        ("", cx.t("Anyone", "すべて")),
        ("queue", cx.t("The queue", "キュー")),
        ("workers", cx.t("Workers", "ワーカー")),
    ];
    let empty = if search.is_empty() {
        cx.t("Nothing here yet.", "まだ何もありません。")
    } else {
        cx.t("No task has those words.", "該当するタスクはありません。")
    };
    let content = html! {
        h1 { (cx.t("History", "履歴")) @if let Some(total @ 1..) = listing.total { " " span.count { (total) } } }
        form.inline.search role="search" action="/history" {
            (field(cx.t("Search", "検索"), &html! { input type="search" name="q" value=(search); }))
            (field(cx.t("State", "状態"), &select("state", state, choices.map(|(name, label, _)| (name, label)))))
            (field(cx.t("Done by", "実行者"), &select("for", audience, audiences)))
            button { (cx.t("Show", "表示")) }
        }
        (cx.rows(&listing.tasks, empty))
        (cx.pager(&format!("/history?{kept}&page="), listing.more))
    };
    cx.frame(Tab::History, cx.t("History", "履歴"), &content)
}
