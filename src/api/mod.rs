//! The JSON API. Each operation is declared once, and gives both its route and its part of the OpenAPI document.

mod operations;
mod streams;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, Query, State, rejection::BytesRejection},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::{MethodFilter, get, on},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    base::{Code, Error, Kind, Lang, Result, Text, limits},
    queue::Queue,
    say,
};

pub const PREFIX: &str = "/api/v1";

/// What an operation knows of its request, beyond its input.
pub struct Call<'a> {
    pub queue: &'a Queue,
    pub lang: Lang,
    /// The `{id}` in its path, if it has one.
    pub id: &'a str,
}

struct Api {
    router: Router<Arc<Queue>>,
    paths: Value,
    schemas: SchemaGenerator,
}

pub fn routes() -> Router<Arc<Queue>> {
    let schemas = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut api = Api { router: Router::new(), paths: json!({}), schemas };
    operations::declare(&mut api);
    streams::declare(&mut api);
    api.describe(&Method::GET, "/openapi.json", "This document", "application/json", &json!({}));
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "offpeak", "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": PREFIX }],
        "security": [{ "token": [] }],
        "paths": api.paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer", "description": "What `offpeak token` prints" } },
            "schemas": api.schemas.take_definitions(true),
        },
    });
    let document = Bytes::from(document.to_string());
    api.router.route("/openapi.json", get(async move || ([("content-type", "application/json")], document))).fallback(
        async |headers: HeaderMap| {
            Refusal(
                Error::not_found(
                    Code::NoRoute,
                    say!(
                        "There is no such route; see {PREFIX}/openapi.json.",
                        "そのルートはありません。{PREFIX}/openapi.json を参照してください。"
                    ),
                ),
                lang_of(&headers),
            )
        },
    )
}

impl Api {
    /// Declares an operation. A GET takes its input from the query, a POST from a JSON body.
    fn op<In, Out>(&mut self, method: Method, path: &str, summary: &str, run: fn(&Call, In) -> Result<Out>)
    where
        In: DeserializeOwned + JsonSchema + Send + 'static,
        Out: Serialize + JsonSchema + Send + 'static,
    {
        let output = self.schemas.subschema_for::<Out>().to_value();
        if method == Method::GET {
            let input = In::json_schema(&mut self.schemas).to_value();
            let fields = input["properties"].as_object().into_iter().flatten();
            let query = fields.map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema }));
            self.describe(&method, path, summary, "application/json", &output)["parameters"]
                .as_array_mut()
                .into_iter()
                .for_each(|all| all.extend(query.clone()));
        } else {
            let body = json!({ "required": true, "content": { "application/json": { "schema": self.schemas.subschema_for::<In>() } } });
            self.describe(&method, path, summary, "application/json", &output)["requestBody"] = body;
        }
        let filter = if method == Method::GET { MethodFilter::GET } else { MethodFilter::POST };
        let handler = async move |State(queue): State<Arc<Queue>>,
                                  Path(mut path): Path<HashMap<String, String>>,
                                  uri: Uri,
                                  headers: HeaderMap,
                                  body: Result<Bytes, BytesRejection>| {
            let (lang, id) = (lang_of(&headers), path.remove("id").unwrap_or_default());
            let input = if filter == MethodFilter::GET { query(&uri) } else { json_body(&headers, body) };
            let output = blocking(&queue, move |queue| run(&Call { queue, lang, id: &id }, input?)).await;
            output.map(Json).map_err(|error| Refusal(error, lang))
        };
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
    }

    fn describe(&mut self, method: &Method, path: &str, summary: &str, media: &str, output: &Value) -> &mut Value {
        let id = path
            .contains("{id}")
            .then(|| json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }));
        let refusal = self.schemas.subschema_for::<RefusalJson>();
        let operation = &mut self.paths[path][method.as_str().to_lowercase()];
        *operation = json!({
            "summary": summary,
            "parameters": id.as_slice(),
            "responses": {
                "200": { "description": "Done", "content": { media: { "schema": output } } },
                "default": { "description": "Refused", "content": { "application/json": { "schema": refusal } } },
            },
        });
        operation
    }
}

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
    queue: &Arc<Queue>,
    work: impl FnOnce(&Queue) -> Result<T> + Send + 'static,
) -> Result<T> {
    let queue = queue.clone();
    tokio::task::spawn_blocking(move || work(&queue))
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

pub fn status_of(error: &Error) -> StatusCode {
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
