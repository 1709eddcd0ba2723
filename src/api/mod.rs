//! The JSON API. Each operation is declared once, and gives both its route and its part of the OpenAPI document.

mod operations;
mod shapes;
mod streams;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, State, rejection::BytesRejection},
    http::{HeaderMap, Method, Uri},
    routing::{MethodFilter, get, on},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    base::{Code, Error, Lang, Result},
    context::Context,
    http::{self, Refusal, RefusalJson, blocking, json_body, lang_of},
    say,
};

pub const PREFIX: &str = "/api/v1";

/// What an operation knows of its request, beyond its input.
pub struct Call<'a> {
    pub context: &'a Context,
    pub lang: Lang,
    /// The `{id}` in its path, if it has one.
    pub id: &'a str,
}

struct Api {
    router: Router<Arc<Context>>,
    paths: Value,
    schemas: SchemaGenerator,
}

pub fn routes() -> Router<Arc<Context>> {
    let schemas = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut api = Api { router: Router::new(), paths: json!({}), schemas };
    operations::declare(&mut api);
    streams::declare(&mut api);
    api.describe(
        &Method::GET,
        "/openapi.json",
        "This document",
        "application/json",
        &json!({ "type": "object", "required": ["openapi", "info", "paths"] }),
    );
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
            let operation = self.describe(&method, path, summary, "application/json", &output);
            if let Some(parameters) = operation["parameters"].as_array_mut() {
                parameters.extend(query);
            }
        } else {
            let body = json!({ "required": true, "content": { "application/json": { "schema": self.schemas.subschema_for::<In>() } } });
            self.describe(&method, path, summary, "application/json", &output)["requestBody"] = body;
        }
        let filter = if method == Method::GET { MethodFilter::GET } else { MethodFilter::POST };
        let handler = async move |State(context): State<Arc<Context>>,
                                  Path(mut path): Path<HashMap<String, String>>,
                                  uri: Uri,
                                  headers: HeaderMap,
                                  body: Result<Bytes, BytesRejection>| {
            let (lang, id) = (lang_of(&headers), path.remove("id").unwrap_or_default());
            let input = if filter == MethodFilter::GET { http::query(&uri) } else { json_body(&headers, body) };
            let output = blocking(&context, move |context| run(&Call { context, lang, id: &id }, input?)).await;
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
