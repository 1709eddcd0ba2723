//! What the doors that speak HTTP share: reading requests, answering with errors, and leaving the server's thread.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Query, rejection::BytesRejection},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{Code, Error, Kind, Lang, Result, Text, limits, log},
    context::Context,
    say,
};

pub fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    Query::try_from_uri(uri)
        .map(|query| query.0)
        .map_err(|error| Error::invalid(Code::BadQuery, Text::verbatim(error.body_text())))
}

pub fn json_body<T: DeserializeOwned>(headers: &HeaderMap, body: Result<Bytes, BytesRejection>) -> Result<T> {
    // A web page can send other types to any site without asking first.
    if !header_text(headers, "content-type").is_some_and(|media| media.starts_with("application/json")) {
        return Err(Error::invalid(
            Code::NotJson,
            say!("The body must be sent as application/json.", "本文は application/json で送ってください。"),
        ));
    }
    limits::within(body.as_ref().map_or(usize::MAX, Bytes::len), limits::REQUEST_BYTES, || {
        say!("The request", "リクエスト")
    })?;
    Ok(serde_json::from_slice(&body.unwrap_or_default())?)
}

/// Runs the service's blocking work away from the server's thread.
pub async fn blocking<T: Send + 'static>(
    context: &Arc<Context>,
    work: impl FnOnce(&Context) -> Result<T> + Send + 'static,
) -> Result<T> {
    let context = context.clone();
    tokio::task::spawn_blocking(move || work(&context))
        .await
        .unwrap_or_else(|panic| Err(Error::failed(Code::Internal, Text::verbatim(panic))))
}

/// A body of the chunks that another thread sends. Unlike `unfold`, this may be polled after its end, as gzip does.
pub fn streamed<E: Into<axum::BoxError> + Send + 'static>(
    mut chunks: tokio::sync::mpsc::Receiver<Result<Vec<u8>, E>>,
) -> axum::body::Body {
    axum::body::Body::from_stream(futures_util::stream::poll_fn(move |context| chunks.poll_recv(context)))
}

pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // Another local site's cookie may hold any bytes, so only ours is read as text.
    let mut pairs = headers.get_all("cookie").iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.find_map(|pair| str::from_utf8(pair.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?).ok())
}

/// The language that the person switched to, else the browser's.
pub fn lang_of(headers: &HeaderMap) -> Lang {
    Lang::negotiate(cookie(headers, "offpeak_lang").or(header_text(headers, "accept-language")).unwrap_or_default())
}

/// The status for an error that is being answered. One that is not the caller's fault is also logged.
pub fn status_of(error: &Error) -> StatusCode {
    log::trouble("answering a request", error);
    match error.kind {
        Kind::Invalid => StatusCode::BAD_REQUEST,
        Kind::NotFound => StatusCode::NOT_FOUND,
        Kind::Conflict => StatusCode::CONFLICT,
        Kind::Forbidden => StatusCode::FORBIDDEN,
        Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Kind::Failed => StatusCode::UNPROCESSABLE_ENTITY,
        Kind::Trouble => StatusCode::SERVICE_UNAVAILABLE,
    }
}

pub struct Refusal(pub Error, pub Lang);

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Refusal")]
pub struct RefusalJson {
    error: String,
    /// Stable, unlike the words.
    code: Code,
    /// The next step.
    hint: Option<String>,
}

impl Refusal {
    pub fn json(&self) -> RefusalJson {
        let Self(error, lang) = self;
        RefusalJson {
            error: error.message.get(*lang).to_owned(),
            code: error.code,
            hint: error.hint.as_ref().map(|hint| hint.get(*lang).to_owned()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (status_of(&self.0), Json(self.json())).into_response()
    }
}
