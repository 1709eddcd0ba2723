//! The page. Rust renders it; a small script keeps it live and sends its forms to the JSON API.

mod add;
mod assets;
mod cards;
mod chart;
mod diff;
mod history;
mod home;
mod layout;
mod markdown;
mod pairing;
mod parts;
mod patrols;
mod projects;
mod rows;
mod settings;
mod task;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, Uri},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use jiff::tz::TimeZone;
use maud::Markup;

pub use self::pairing::{KEY_HEADER, cookie_name, unpaired};
use crate::{
    base::{Code, Error, Lang, Result, Text, Time, clock, time},
    context::Context,
    http::{self, blocking, lang_of, status_of},
    say,
};

/// What every part of a page needs to know.
pub struct Cx<'a> {
    context: &'a Context,
    lang: Lang,
    now: Time,
    zone: TimeZone,
    /// The `{id}` of the path, and the query.
    params: HashMap<String, String>,
}

impl Cx<'_> {
    fn t(&self, en: &'static str, ja: &'static str) -> &'static str {
        self.lang.pick(en, ja)
    }

    fn s(&self, text: &Text) -> String {
        text.get(self.lang).to_owned()
    }

    fn time(&self, at: Time) -> String {
        self.s(&clock(at, self.now, &self.zone))
    }

    fn param(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    /// The `page` of the query, counted from 0.
    fn page(&self) -> i64 {
        self.param("page").parse::<u32>().map_or(0, |page| i64::from(page.saturating_sub(1)))
    }
}

pub fn routes() -> Router<Arc<Context>> {
    Router::new()
        .route("/", screen(home::page))
        .route("/history", screen(history::page))
        .route("/task/{id}", screen(task::page))
        .route("/task/{id}/diff", screen(diff::fragment))
        .route("/task/{id}/diff.txt", get(task::raw_diff))
        .route("/task/{id}/log.txt", get(task::raw_log))
        .route("/projects", screen(projects::list))
        .route("/projects/{id}", screen(projects::page))
        .route("/patrols", screen(patrols::page))
        .route("/settings", screen(settings::page))
        .route("/settings/doctor", screen(settings::doctor))
        .route("/pair", get(pairing::page).post(pairing::pair))
        .route("/assets/{version}/{name}", get(assets::serve))
        .fallback(async |State(context), uri, headers| {
            render(&context, HashMap::new(), &uri, &headers, |_| {
                Err(Error::not_found(Code::NoPage, say!("There is no such page.", "そのページはありません。")))
            })
            .await
        })
}

fn screen(view: fn(&Cx) -> Result<Markup>) -> MethodRouter<Arc<Context>> {
    get(async move |State(context), Path(params), uri, headers| render(&context, params, &uri, &headers, view).await)
}

async fn render(
    context: &Arc<Context>,
    path: HashMap<String, String>,
    uri: &Uri,
    headers: &HeaderMap,
    view: fn(&Cx) -> Result<Markup>,
) -> Response {
    let (lang, mut params) = (lang_of(headers), http::query::<HashMap<String, String>>(uri).unwrap_or_default());
    params.extend(path);
    let page = blocking(context, move |context| {
        view(&Cx { context, lang, now: time::now(), zone: TimeZone::system(), params })
    })
    .await;
    match page {
        Ok(page) => (pairing::renewal(context, headers), page).into_response(),
        Err(error) => (status_of(&error), layout::failure(lang, &error)).into_response(),
    }
}
