//! The rules of `docs/architecture.md` that a compiler does not check.

use std::{fs, path::Path};

use regex_lite::Regex;
use serde_json::Value;

use crate::support::World;

/// A folder may import only from those after it.
const LAYERS: &str = "cli install server web api pull mcp http runner notify transfer queue view auth context \
    delivery planner agent workspace process store settings schedule patrol quota task base";

#[test]
fn imports_point_one_way() {
    let layers: Vec<_> = LAYERS.split_whitespace().collect();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folders = fs::read_dir(&source).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.count(), layers.len(), "a folder is missing from LAYERS");
    for (at, layer) in layers.iter().enumerate() {
        for file in walkdir::WalkDir::new(source.join(layer)).into_iter().flatten() {
            let code = fs::read_to_string(file.path()).unwrap_or_default();
            for used in folders_named_in(&code) {
                assert!(!layers[..at].contains(&used.as_str()), "{} imports {used}", file.path().display());
            }
        }
    }
}

/// The first name of each `crate::` path, also within braces.
fn folders_named_in(code: &str) -> Vec<String> {
    let token = Regex::new(r"\w+|[{},]").unwrap();
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        let mut starts_path = true;
        for token in token.find_iter(rest).map(|found| found.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if starts_path => names.push(name.to_owned()),
                _ => {}
            }
            starts_path = depth == 1 && matches!(token, "{" | ",");
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn every_answer_of_the_api_has_a_schema() {
    let world = World::new();
    let document = world.serve().get("/api/v1/openapi.json");
    for (path, operations) in document["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values() {
            for content in operation["responses"]["200"]["content"].as_object().unwrap().values() {
                assert!(is_described(&content["schema"]), "{path}: {content}");
            }
        }
    }
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        assert!(is_described(schema), "{name}: {schema}");
    }
}

/// Whether a schema rules anything out, and so do those of its parts.
fn is_described(schema: &Value) -> bool {
    let fields = schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
    let mut parts = fields.chain(schema.get("items"));
    ["type", "$ref", "anyOf", "oneOf"].iter().any(|key| schema.get(key).is_some()) && parts.all(is_described)
}
