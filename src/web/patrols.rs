//! The patrols' screen, and the card on which a person picks from a survey.

use std::path::Path;

use maud::{Markup, html};
use serde_json::json;

use super::{
    Cx,
    layout::Tab,
    markdown,
    parts::{Button, badge, button, field, heading, select, short_path, tick},
};
use crate::{
    base::{Result, Text},
    context::records::Publication,
    patrol::{BUILT_IN, Frequency, Kind, Pace, Patrol, Target},
    say,
    view::{self, PatrolView},
};

fn path(patrol: &Patrol) -> String {
    format!(
        "/patrols/{}",
        form_urlencoded::byte_serialize(patrol.name.as_bytes()).collect::<String>().replace('+', "%20")
    )
}

/// The patrol's name as part of an element's id, which takes no spaces.
fn slug(patrol: &Patrol) -> String {
    patrol.name.replace(' ', "~")
}

fn action(patrol: &Patrol, name: &str, label: &str) -> Button {
    button(path(patrol), json!({ "action": name }), label)
}

fn folder(cx: &Cx, dir: &Path) -> String {
    short_path(&cx.context.home.abbreviate(dir))
}

fn kind_select(cx: &Cx, current: Kind) -> Markup {
    let kinds = [
        (Kind::Survey, cx.t("Lists candidates; I pick", "候補を挙げ、自分で選ぶ")),
        (Kind::Direct, cx.t("Fixes what it finds", "見つけたものを直す")),
    ];
    field(cx.t("Kind", "種類"), &select("kind", current, kinds))
}

fn frequency_name(frequency: Frequency) -> Text {
    match frequency {
        Frequency::Often => say!("Used often", "よく使う"),
        Frequency::Normally => say!("Used normally", "ふつう"),
        Frequency::Rarely => say!("Used rarely", "たまに使う"),
    }
}

fn frequency_select(cx: &Cx, current: Frequency) -> Markup {
    select(
        "frequency",
        current,
        Frequency::ALL.iter().rev().map(|frequency| (frequency, cx.s(&frequency_name(*frequency)))),
    )
}

pub fn page(cx: &Cx) -> Result<Markup> {
    let patrols = view::patrols(cx.context)?;
    let target_fields = cx.folder_fields(None, None)?;
    let content = html! {
        h1 { (cx.t("Patrols", "パトロール")) }
        div.columns {
            div.primary-column { @for view in &patrols { (card(cx, view, &target_fields)) (picks(cx, view)) } }
            section.card.side-column #new-patrol {
                (heading(cx.t("A patrol of your own", "パトロールを作る"), None))
                p.muted { (cx.t("A patrol goes round your apps again and again, on quota that ordinary tasks left over.", "パトロールは、通常のタスクが余らせた使用量で、アプリを繰り返し見て回ります。")) }
                form #patrol-form data-post="/patrols/{name}" data-with=r#"{"action":"create"}"# {
                    (field(cx.t("Name", "名前"), &html! { input name="name" required autocomplete="off"; }))
                    (field(cx.t("What should it look for?", "何を探しますか？"), &html! { textarea name="instructions" rows="3" required {} }))
                    (kind_select(cx, Kind::Survey))
                    div.actions { button { (cx.t("Create", "作成")) } }
                }
            }
        }
    };
    cx.frame(Tab::Patrols, cx.t("Patrols", "パトロール"), &content)
}

fn card(cx: &Cx, view: &PatrolView, target_fields: &Markup) -> Markup {
    let (patrol, rounds) = (&view.patrol, view.patrol.rounds);
    let purpose = match patrol.name.as_str() {
        _ if patrol.instructions != Patrol::named(&patrol.name).instructions => &patrol.instructions,
        "bugs" => cx.t(
            "Looks for latent faults in one app at a time, and fixes them.",
            "アプリを 1 つずつ調べ、潜んでいる不具合を直します。",
        ),
        "usability" => cx.t(
            "Looks for confusing or laborious screens. You pick what gets fixed.",
            "分かりにくい画面や手間のかかる画面を探します。直すものはあなたが選びます。",
        ),
        _ => cx.t(
            "Looks for unclear passages in a site's articles. You pick, and you publish.",
            "記事の分かりにくい箇所を探します。選ぶのも公開するのもあなたです。",
        ),
    };
    html! {
        section.card id={ "patrol-" (slug(patrol)) } {
            div.titled {
                h2 { (cx.s(&patrol.label())) }
                @if patrol.targets.is_empty() { (badge("", cx.t("off", "停止中"))) } @else if patrol.refusal().is_none() { (action(patrol, "run", cx.t("Run now", "今すぐ実行"))) }
            }
            (cx.plain(purpose))
            @if !patrol.targets.is_empty() {
                dl.evidence {
                    div { dt { (cx.t("Next", "次回")) } dd { (cx.s(&view.reason.text)) } }
                    div { dt { (cx.t("Rounds", "回数")) } dd { (rounds) " · " (cx.s(&patrol.pace.label())) } }
                    @if let Some(last) = &patrol.last {
                        div {
                            dt { (cx.t("Last", "前回")) }
                            dd {
                                a href={ "/task/" (last.task) } { (cx.time(last.at)) } " · " (folder(cx, &last.dir))
                                @for article in &last.articles { " · " (article) }
                                @if let Some(result) = &last.result { br; (cx.s(result)) }
                            }
                        }
                    }
                }
                ul.rows.targets { @for target in &patrol.targets { (target_row(cx, view, target)) } }
            }
            details.fold.add-target {
                summary { (cx.t("Add a target", "対象を追加")) }
                form id={ "target-" (slug(patrol)) } data-post=(path(patrol)) data-with=r#"{"action":"target"}"# {
                    (target_fields)
                    (field(cx.t("How much you use it (visits come 3:2:1)", "使う頻度（巡回は 3:2:1 の割合）"), &frequency_select(cx, Frequency::Normally)))
                    div.actions { button.primary { (cx.t("Add target", "対象に追加")) } }
                }
            }
            (settings(cx, patrol))
        }
    }
}

fn target_row(cx: &Cx, view: &PatrolView, target: &Target) -> Markup {
    let (patrol, dir, visits) = (&view.patrol, target.place.dir().to_string_lossy().into_owned(), target.visits);
    let (key, is_next) =
        (format!("{}-{:.8}", slug(patrol), crate::base::digest([&dir])), view.upcoming.as_ref() == Some(&target.place));
    html! {
        li id={ "target-" (key) } {
            div.what {
                p.title title=(dir) { (folder(cx, dir.as_ref())) " " @if is_next { (badge("accent", cx.t("next", "次"))) } }
                p.meta {
                    span { (cx.s(&say!("visits: {visits}", "巡回 {visits} 回"))) }
                    span { (target.check.as_ref().map_or(cx.t("no check", "チェックなし").to_owned(), |check| format!("✓ {check}"))) }
                }
            }
            div.actions {
                form data-post=(path(patrol)) data-with=(json!({ "action": "target", "dir": dir })) data-at-once {
                    label { span.unseen { (cx.t("How much you use it", "使う頻度")) } (frequency_select(cx, target.frequency)) }
                }
                @if !is_next { (action(patrol, "next", cx.t("Visit next", "次はここ")).with("dir", dir.as_str()).quiet()) }
                (action(patrol, "untarget", cx.t("Remove", "外す")).with("dir", dir.as_str()).quiet().confirm(cx.t("Remove this target, and forget what you declined there?", "この対象を外し、却下した候補の記録も消しますか？")))
            }
            @for (_, command, last) in view.publishing.iter().filter(|(place, ..)| *place == target.place) { (publishing(cx, patrol, target, command, last.as_ref())) }
        }
    }
}

fn publishing(cx: &Cx, patrol: &Patrol, target: &Target, command: &str, last: Option<&Publication>) -> Markup {
    let dir = target.place.dir();
    html! {
        div.publishing {
            @if target.unpublished.is_empty() { p.muted { (cx.t("Nothing is unpublished.", "未公開の変更はありません。")) } } @else {
                p { strong { (cx.t("Unpublished changes", "未公開の変更")) } }
                ul { @for (id, title) in &target.unpublished { li { a href={ "/task/" (id) } { (title) } } } }
            }
            @if command.is_empty() {
                form.inline data-post="/settings" data-settings {
                    (field(cx.t("Publish command", "公開コマンド"), &super::parts::input(&format!("folders.{}.publish", dir.display()), "", "npm run deploy")))
                    button { (cx.t("Save", "保存")) }
                }
            } @else {
                div.actions { (button(format_args!("{}/publish", path(patrol)), json!({ "dir": dir }), cx.t("Publish", "公開する")).primary()) code { (command) } }
            }
            @if let Some(last) = last {
                p.meta {
                    span { (cx.time(last.at)) }
                    @match last.succeeded {
                        Some(true) => (badge("good", cx.t("published", "公開しました"))),
                        Some(false) => (badge("bad", cx.t("publishing failed", "公開に失敗"))),
                        None => (badge("accent", cx.t("started", "開始しました"))),
                    }
                }
                @if !last.output.is_empty() { (cx.pane(&html! { pre { (last.output) } }, None)) }
            }
        }
    }
}

fn settings(cx: &Cx, patrol: &Patrol) -> Markup {
    let mut paces = vec![
        Pace::Days(1),
        Pace::Days(2),
        Pace::Days(3),
        Pace::Days(5),
        Pace::Days(7),
        Pace::Days(14),
        Pace::Days(30),
        Pace::Continuous,
        Pace::ByHand,
    ];
    paces.extend((!paces.contains(&patrol.pace)).then_some(patrol.pace));
    html! {
        details.fold.pace {
            summary { (cx.t("Pace and instructions", "頻度と指示")) }
            form id={ "settings-" (slug(patrol)) } data-post=(path(patrol)) data-with=r#"{"action":"set"}"# data-changed {
                div.grid { (field(cx.t("Pace", "頻度"), &select("pace", patrol.pace, paces.iter().map(|pace| (pace, cx.s(&pace.label())))))) (kind_select(cx, patrol.kind)) }
                (tick("anytime", patrol.anytime, cx.t("Start whenever the caps allow, not only at 0% of the 5-hour window", "5 時間の使用量が 0% でなくても、上限の範囲で開始する")))
                (field(cx.t("Instructions", "指示"), &html! { textarea name="instructions" rows="4" { (patrol.instructions) } }))
                div.actions {
                    button.primary { (cx.t("Save", "保存")) }
                    @if !BUILT_IN.contains(&patrol.name.as_str()) { (action(patrol, "delete", cx.t("Delete", "削除")).quiet().confirm(cx.t("Delete this patrol?", "このパトロールを削除しますか？"))) }
                    @else if patrol.instructions != Patrol::named(&patrol.name).instructions {
                        (action(patrol, "reset", cx.t("Reset the instructions", "指示を初期状態に戻す")).quiet().confirm(cx.t("Replace your instructions with the built-in ones?", "指示を組み込みのものに置き換えますか？")))
                    }
                }
            }
        }
    }
}

/// Nothing unless candidates are waiting.
pub fn picks(cx: &Cx, view: &PatrolView) -> Markup {
    let patrol = &view.patrol;
    let Some(picks) = &patrol.picks else { return html! {} };
    let survey = picks.survey.to_string();
    html! {
        article.card.task id={ "picks-" (survey) } data-state="approval" {
            div.titled { h3 { (cx.s(&patrol.label().joined(&say!(" patrol: pick what to fix", "パトロール: 直すものを選ぶ")))) } (badge("warn", cx.t("to pick", "選択待ち"))) }
            p.meta { span { (survey) } span { (folder(cx, &picks.dir)) } }
            form id={ "pick-" (survey) } data-post=(path(patrol)) data-with=(json!({ "action": "pick", "survey": survey })) {
                @for (number, candidate) in (1..).zip(&picks.candidates) {
                    label.tick.candidate { input type="checkbox" name="items" value=(number) data-list; div { (markdown::render(&candidate.title)) (markdown::render(&candidate.detail)) } }
                }
                (field(cx.t("An instruction of your own", "追加の指示"), &html! { textarea name="instruction" rows="2" {} }))
                div.actions {
                    button.primary data-own data-counting=(cx.t("Fix the {n} chosen", "選んだ {n} 件を直す")) { (cx.t("Fix the 0 chosen", "選んだ 0 件を直す")) }
                    (action(patrol, "dismiss", cx.t("Dismiss all", "すべて却下")).with("survey", survey.as_str()).quiet())
                    span.muted { (cx.t("What you leave unticked is not proposed again.", "選ばなかったものは再提案されません。")) }
                }
            }
        }
    }
}
