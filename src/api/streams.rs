//! The operations that stream: news of changes, and the export.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, Method, Uri, header},
    response::{IntoResponse, Sse, sse::Event},
    routing::get,
};
use futures_util::stream::unfold;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use super::{Api, shapes::ExportFile};
use crate::{
    base::Result,
    context::Context,
    http::{self, Refusal, lang_of},
    transfer::{self, Format},
};

/// However much happens, a page hears of it at most this often.
const MIN_INTERVAL: Duration = Duration::from_millis(80);
/// Also said this often with no news, so that a page notices a dead connection and keeps its clocks true.
const PULSE: Duration = Duration::from_secs(20);

pub(super) fn declare(api: &mut Api) {
    api.describe(
        &Method::GET,
        "/events",
        "Server-sent events that say only that something may have changed",
        "text/event-stream",
        &json!({ "type": "string", "examples": ["data: changed\n\n"] }),
    );
    let schema = api.schemas.subschema_for::<ExportFile>().to_value();
    let export = api.describe(&Method::GET, "/export", "Everything that is stored", "application/json", &schema);
    export["parameters"] = json!([{ "name": "format", "in": "query", "schema": { "enum": Format::ALL } }]);
    api.router = std::mem::take(&mut api.router).route("/events", get(events)).route("/export", get(download));
}

async fn events(State(context): State<Arc<Context>>) -> impl IntoResponse {
    let stream = unfold((context.news(), true), async |(mut news, first)| {
        if !first {
            tokio::time::sleep(MIN_INTERVAL).await;
            // News and the pulse both end the wait.
            let _ = tokio::time::timeout(PULSE, news.changed()).await;
        }
        Some((Ok::<_, Infallible>(Event::default().retry(Duration::from_secs(1)).data("changed")), (news, false)))
    });
    // nginx would otherwise hold events back.
    ([("x-accel-buffering", "no")], Sse::new(stream))
}

#[derive(Deserialize)]
struct ExportQuery {
    format: Option<Format>,
}

struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

impl io::Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn download(
    State(context): State<Arc<Context>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let format =
        http::query::<ExportQuery>(&uri).map_err(|error| Refusal(error, lang_of(&headers)))?.format.unwrap_or_default();
    let (sender, chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = io::BufWriter::with_capacity(64 * 1024, Pipe(sender.clone()));
        if let Err(error) = crate::base::panics::catch(|| transfer::export(&context, format, &mut out)).flatten() {
            tracing::warn!(code = %error.code, "exporting: {error}");
            // Breaking the connection keeps half an export from passing for a whole one.
            let _ = sender.blocking_send(Err(io::Error::other(error)));
        }
    });
    let body = crate::http::streamed(chunks);
    Ok((
        [
            (header::CONTENT_TYPE, "application/json"),
            (header::CONTENT_DISPOSITION, "attachment; filename=offpeak-export.json"),
        ],
        body,
    ))
}
