//! The frame around every screen.

use maud::{DOCTYPE, Markup, html};

use super::{Cx, assets};
use crate::{
    base::{Code, Error, Lang, Result},
    view,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Queue,
    History,
    Patrols,
    Projects,
    Settings,
}

impl Tab {
    const ALL: [(Self, &str, &str, &str); 5] = [
        (Self::Queue, "/", "Queue", "キュー"),
        (Self::History, "/history", "History", "履歴"),
        (Self::Patrols, "/patrols", "Patrols", "パトロール"),
        (Self::Projects, "/projects", "Projects", "プロジェクト"),
        (Self::Settings, "/settings", "Settings", "設定"),
    ];
}

impl Cx<'_> {
    pub(super) fn frame(&self, tab: Tab, title: &str, content: &Markup) -> Result<Markup> {
        let needs = view::needs_you(self.context)?;
        let nav = html! {
            nav aria-label=(self.t("Screens", "画面")) {
                @for (own, path, en, ja) in Tab::ALL {
                    a href=(path) aria-current=[(own == tab).then_some("page")] {
                        (self.t(en, ja))
                        @if own == Tab::Queue && needs > 0 { " " span.count { (needs) } }
                    }
                }
            }
        };
        let demo = self.t(
            "Demo: the agent is a script, no quota is used, and all of this is thrown away.",
            "デモです。エージェントは台本どおりに動き、使用量は消費せず、内容は終了時に消えます。",
        );
        let content = html! { @if self.context.home.demo { p.banner { (demo) } } (content) };
        let count = if needs > 0 { format!("({needs}) ") } else { String::new() };
        Ok(document(self.lang, &format!("{count}{title} · offpeak"), "live", &nav, &content))
    }
}

/// `mode` tells the script what to do: `live` follows changes, `pair` spends a code, `still` does neither.
pub fn document(lang: Lang, title: &str, mode: &str, nav: &Markup, content: &Markup) -> Markup {
    let t = |en, ja| lang.pick(en, ja);
    html! {
        (DOCTYPE)
        html lang=(t("en", "ja")) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("style.css"));
                @for script in assets::scripts() { link rel="modulepreload" href=(script); }
                script type="module" src=(assets::url("app.js")) {}
            }
            body data-mode=(mode) {
                header #top {
                    a.skip href="#main" { (t("Skip to content", "本文へ移動")) }
                    a.brand href="/" { img src=(assets::url("icon.svg")) alt="" width="22" height="22"; "offpeak" }
                    (nav)
                    button.quiet #language type="button" lang=(t("ja", "en")) { (t("日本語", "English")) }
                }
                main #main tabindex="-1" { (content) }
                aside #messages aria-label=(t("Messages", "お知らせ")) {
                    p.toast.bad #offline role="alert" hidden { (t("The connection to offpeak is lost. Trying again…", "offpeak に接続できません。再接続しています…")) }
                    p.toast.bad #keyless role="alert" hidden { (t("This browser can look, but has lost its key for changes. Pair it again: offpeak open", "このブラウザは閲覧できますが、変更に必要な鍵がありません。offpeak open でペアリングし直してください。")) }
                    div #toasts role="status" data-own data-close=(t("Close", "閉じる")) data-not-text=(t("this is not UTF-8 text. Save it as UTF-8 and try again.", "UTF-8 のテキストではありません。UTF-8 で保存し直してください。"))
                        data-unsent=(t("offpeak cannot be reached, so nothing was sent. What you typed is kept.", "offpeak に接続できないため、送信していません。入力内容は残っています。")) {}
                }
            }
        }
    }
}

pub fn failure(lang: Lang, error: &Error) -> Markup {
    let content = html! {
        section.card.lone {
            h1 { (error.message.get(lang)) }
            // That hint names a command; here the link below does its job.
            @if let (Some(hint), false) = (&error.hint, error.code == Code::NoTask) { p { (hint.get(lang)) } }
            p { a href="/" { (lang.pick("Back to the queue", "キューに戻る")) } }
        }
    };
    document(lang, "offpeak", "live", &html! {}, &content)
}
