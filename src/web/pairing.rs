//! Pairing a browser with a one-time code.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::{HeaderMap, HeaderName, header},
    response::IntoResponse,
};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::layout::document;
use crate::{
    auth,
    base::{Lang, Result},
    context::Context,
    http::{self, Refusal, blocking, cookie, header_text, lang_of},
};

/// Carries the browser's key with every change.
pub const KEY_HEADER: &str = "x-offpeak-key";

/// Cookies ignore ports, so each installation has a name of its own.
pub fn cookie_name(context: &Context) -> String {
    format!("offpeak_{:.8}", context.machine)
}

fn set_cookie(context: &Context, value: &str, headers: &HeaderMap) -> [(HeaderName, String); 1] {
    let public = context.settings().public_url.to_lowercase();
    let came_by_https = header_text(headers, "host").is_some_and(|host| public.starts_with(&format!("https://{host}")));
    let secure = if came_by_https { "; Secure" } else { "" };
    [(
        header::SET_COOKIE,
        format!("{}={value}; Path=/; Max-Age=34560000; HttpOnly; SameSite=Lax{secure}", cookie_name(context)),
    )]
}

/// Browsers keep a cookie for 400 days at most, so each visit starts them again.
pub fn renewal(context: &Context, headers: &HeaderMap) -> Option<[(HeaderName, String); 1]> {
    cookie(headers, &cookie_name(context)).map(|value| set_cookie(context, value, headers))
}

pub async fn page(headers: HeaderMap) -> Markup {
    let lang = lang_of(&headers);
    let content = html! { section.card.lone { h1 { (lang.pick("Pairing this browser", "ブラウザをペアリング")) } p #outcome role="status" { "…" } } };
    document(lang, "offpeak", "pair", &html! {}, &content)
}

#[derive(Deserialize)]
struct Request {
    code: String,
}

pub async fn pair(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<impl IntoResponse, Refusal> {
    let request = http::json_body::<Request>(&headers, body);
    let pairing = blocking(&context, move |context| auth::pair(context, &request?.code))
        .await
        .map_err(|error| Refusal(error, lang_of(&headers)))?;
    Ok((set_cookie(&context, &pairing.cookie, &headers), Json(json!({ "key": pairing.key }))))
}

pub fn unpaired(lang: Lang) -> Markup {
    let content = html! {
        section.card.lone {
            h1 { (lang.pick("This browser is not paired yet", "このブラウザは未ペアリングです")) }
            p { (lang.pick("On the machine where offpeak runs, type this. It gives a link that pairs a browser for good.", "offpeak を動かしているマシンで次を実行してください。表示されたリンクを開くと、以後ずっと使えます。")) }
            pre { "offpeak open" }
            p.muted { (lang.pick("For a phone, use Settings in a paired browser, or offpeak open --phone.", "スマートフォンは、ペアリング済みブラウザの設定画面か offpeak open --phone から追加できます。")) }
        }
    };
    document(lang, "offpeak", "still", &html! {}, &content)
}
