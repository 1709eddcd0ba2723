//! The page's few files, built into the binary and named by their content so that browsers can keep them for good.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::IntoResponse,
};

use crate::base::Result;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const FILES: [(&str, &str); 10] = files![
    "style.css",
    "icon.svg",
    "app.js",
    "api.js",
    "patch.js",
    "live.js",
    "forms.js",
    "drafts.js",
    "panes.js",
    "folders.js"
];

static VERSION: LazyLock<String> =
    LazyLock::new(|| crate::base::digest(FILES.map(|(_, content)| content))[..10].to_owned());

pub fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

pub fn scripts() -> impl Iterator<Item = String> {
    FILES.into_iter().filter(|(name, _)| name.ends_with(".js")).map(|(name, _)| url(name))
}

pub async fn serve(Path((_, wanted)): Path<(String, String)>) -> Result<impl IntoResponse, StatusCode> {
    let (name, content) = FILES.into_iter().find(|(name, _)| *name == wanted).ok_or(StatusCode::NOT_FOUND)?;
    let media = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, media), (header::CACHE_CONTROL, "max-age=31536000, immutable")], content))
}
