//! Settings, each folder's commands, what `doctor` finds, and access.

use std::path::Path;

use maud::{Markup, html};
use serde_json::json;

use super::{
    Cx,
    layout::Tab,
    parts::{badge, button, field, heading, input, select, tick},
};
use crate::{
    base::Result,
    queue::{doctor, folders},
    settings::{
        Entry, Settings,
        keys::{KEYS, Shape},
    },
};

const FOLDERS: usize = 20;

pub fn page(cx: &Cx) -> Result<Markup> {
    let settings = cx.context.settings();
    let entries = settings.entries();
    let groups: [(&str, &str, &[&str]); 6] = [
        ("quota", cx.t("Quota and hours", "使用量と時間帯"), &["hours", "quota.", "keep_awake"]),
        ("approval", cx.t("Review and approval", "レビューと承認"), &["review", "approve", "max_waiting", "check."]),
        ("agent", cx.t("The agent", "エージェント"), &["agent."]),
        ("notices", cx.t("Notifications", "通知"), &["notify."]),
        (
            "network",
            cx.t("Network and machines", "ネットワークとマシン"),
            &["port", "bind", "public_url", "database_url", "machine."],
        ),
        ("other", cx.t("Workers, plans and storage", "ワーカー・計画・保存期間"), &["workers.", "plan.", "keep_days"]),
    ];
    let mut folders = folders::recent(cx.context)?;
    folders.truncate(FOLDERS);
    folders.extend(settings.folders.keys().filter(|dir| !folders.contains(dir)).cloned().collect::<Vec<_>>());
    let asked = match cx.param("dir") {
        "" => None,
        dir => folders::info(cx.context, Some(dir)).ok().map(|info| info.dir),
    };
    folders.extend(asked.clone().filter(|dir| !folders.contains(dir)));
    folders.sort();
    let content = html! {
        h1 { (cx.t("Settings", "設定")) }
        @if let Some(problem) = &settings.problem { p.banner.bad { (cx.s(&problem.text())) } }
        div.columns {
            div.primary-column {
                @for (at, (id, title, prefixes)) in groups.into_iter().enumerate() {
                    @let members = entries.iter().filter(|entry| prefixes.iter().any(|prefix| entry.name.starts_with(prefix)));
                    details.card.fold id=(id) open[at == 0] { summary { (title) } (form(cx, id, members)) }
                }
                section #folders {
                    (heading(cx.t("Folders", "フォルダ"), None))
                    @for dir in &folders { (folder(cx, &settings, dir, asked.as_ref() == Some(dir))?) }
                    form.card action="/settings" { (cx.folder_field(Some(""))?) div.actions { button { (cx.t("Set up this folder", "このフォルダを設定")) } } }
                }
            }
            div.side-column { (side(cx)) }
        }
    };
    cx.frame(Tab::Settings, cx.t("Settings", "設定"), &content)
}

fn form<'a>(cx: &Cx, id: &str, entries: impl Iterator<Item = &'a Entry>) -> Markup {
    html! {
        form id={ "settings-" (id) } data-post="/settings" data-settings {
            @for entry in entries { (setting(cx, entry)) }
            div.actions { button.primary { (cx.t("Save", "保存")) } }
        }
    }
}

fn setting(cx: &Cx, entry: &Entry) -> Markup {
    let (key, value) = (entry.key, entry.shown());
    let label =
        html! { (cx.t(key.en, key.ja)) " " code.key { (if key.name.contains('*') { key.leaf() } else { key.name }) } };
    match key.shape {
        Shape::Switch => tick(&entry.name, entry.value == true, label),
        Shape::OneOf(choices) => {
            field(label, &select(&entry.name, value, choices.iter().map(|choice| (choice, choice))))
        }
        _ => field(label, &input(&entry.name, value, "")),
    }
}

fn folder(cx: &Cx, settings: &Settings, dir: &Path, open: bool) -> Result<Markup> {
    let keys = KEYS.iter().filter(|key| key.name.starts_with("folders."));
    let entries = keys
        .map(|key| settings.get(&cx.context.home, &key.name.replace('*', &dir.to_string_lossy())))
        .collect::<Result<Vec<_>>>()?;
    let id = format!("folder-{:.8}", crate::base::digest([dir.as_os_str().as_encoded_bytes()]));
    Ok(
        html! { details.card.fold id=(id) open[open] { summary { (cx.context.home.abbreviate(dir)) } (form(cx, &id, entries.iter())) } },
    )
}

fn side(cx: &Cx) -> Markup {
    html! {
        section.card #doctor {
            (heading(cx.t("This machine", "このマシン"), None))
            div data-own data-fragment="/settings/doctor" { p.muted { (cx.t("Checking…", "確認中…")) } }
        }
        section.card #noticing {
            (heading(cx.t("Being told", "通知の確認"), None))
            div.actions {
                button type="button" data-notify hidden { (cx.t("Notify me in this browser", "このブラウザで通知を受け取る")) }
                (button("/notices/test", json!({}), cx.t("Send a test", "テスト通知を送る")))
            }
        }
        section.card #access {
            (heading(cx.t("Access", "アクセス"), None))
            div.actions {
                button type="button" data-pair { (cx.t("Pair a phone", "スマートフォンを追加")) }
                (button("/token", json!({}), cx.t("Replace my token", "トークンを更新")).quiet().then("/").confirm(cx.t("Every browser, this one too, will have to pair again. Go on?", "このブラウザを含め、すべてのペアリングが解除されます。続けますか？")))
            }
            div #qr data-own data-label=(cx.t("Scan this within 15 minutes", "15 分以内に読み取ってください")) {}
        }
        section.card #data {
            (heading(cx.t("Your data", "データ"), None))
            p { a href="/api/v1/export" download { (cx.t("Export everything", "すべてエクスポート")) } " · " a href="/api/v1/openapi.json" { "OpenAPI" } }
            form data-post="/import" {
                (field(cx.t("Import an export, a tasks.json or a list", "エクスポート・tasks.json・リストを読み込む"), &html! { input type="file" name="text" required; }))
                (field(cx.t("The folder, for a list", "フォルダ（リストの場合）"), &input("dir", "", "~/code/app")))
                div.actions { button { (cx.t("Import", "読み込む")) } }
            }
        }
    }
}

/// Fetched after the page, since it starts programs.
pub fn doctor(cx: &Cx) -> Result<Markup> {
    let name = |name: &'static str| {
        let names = [
            ("settings", "設定"),
            ("agent", "エージェント"),
            ("login", "ログイン"),
            ("sandbox", "サンドボックス"),
            ("store", "ストア"),
            ("folders", "フォルダ"),
            ("queue", "キュー"),
            ("daemon", "デーモン"),
            ("log", "ログ"),
        ];
        cx.lang.pick(name, names.iter().find(|(en, _)| *en == name).map_or(name, |(_, ja)| *ja))
    };
    Ok(html! {
        ul.plain {
            @for finding in doctor::examine(&cx.context.home) {
                li {
                    @match &finding.result {
                        Ok(detail) => { (badge("good", format_args!("✓ {}", name(finding.name)))) " " span.muted { (cx.s(detail)) } }
                        Err(error) => { (badge("bad", format_args!("✗ {}", name(finding.name)))) " " (cx.s(&error.text())) }
                    }
                }
            }
        }
    })
}
