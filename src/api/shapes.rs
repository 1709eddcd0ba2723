//! The requests and answers that only the API has.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    http::RefusalJson,
    queue::{configure::SettingChange, tasks::Action},
    task::{Audience, ProjectId, TaskId},
    transfer::Imported,
    view::{
        ProjectFilter,
        json::{NoticeJson, ProjectJson, TaskJson},
    },
};

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub struct TaskQuery {
    /// One state, or several with commas.
    pub state: Option<String>,
    #[serde(rename = "for")]
    pub audience: Option<Audience>,
    pub project: Option<ProjectId>,
    pub search: Option<String>,
    pub offset: Option<i64>,
    /// 50 by default, at most 1000.
    pub limit: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskPage {
    pub tasks: Vec<TaskJson>,
    pub more: bool,
    pub total: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
pub struct NewTaskJson {
    #[serde(flatten)]
    pub task: TaskJson,
    pub notes: Vec<String>,
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Bulk {
    /// Ids, or states: `failed` means every task that has failed.
    #[schemars(with = "Vec<String>")]
    pub tasks: Vec<Value>,
    #[serde(flatten)]
    pub action: Action,
    /// The `fingerprint` of each task that was shown, by its id.
    #[serde(default)]
    #[schemars(with = "HashMap<String, String>")]
    pub fingerprints: HashMap<TaskId, String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct BulkOutcome {
    pub tasks: Vec<TaskJson>,
    pub refused: Vec<Refused>,
}

#[derive(Serialize, JsonSchema)]
pub struct Refused {
    pub id: TaskId,
    #[serde(flatten)]
    pub refusal: RefusalJson,
}

#[derive(Serialize, JsonSchema)]
pub struct Message {
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct LogQuery {
    /// The `end` of the previous part. Negative counts from the log's end.
    pub offset: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct NoticeQuery {
    /// The `resume` of the previous answer; without it, only `resume` is given.
    pub after: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Pause {
    pub paused: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Folder {
    pub dir: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Trial {
    pub dir: String,
    pub check: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Changes {
    pub changes: Vec<SettingChange>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ProjectQuery {
    pub state: Option<ProjectFilter>,
    pub deleted: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PairingRequest {
    /// A link for another device, at the address that it can reach.
    #[serde(default)]
    pub phone: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Rotation {
    /// The agents' token rather than the person's.
    #[serde(default)]
    pub agent: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Import {
    /// An export, a tasks.json, or a list.
    pub text: String,
    /// The folder for the tasks of a list.
    pub dir: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    pub diff: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Notices {
    pub notices: Vec<NoticeJson>,
    /// The `after` for the next request.
    pub resume: i64,
    pub needs_you: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct ImportOutcome {
    #[serde(flatten)]
    pub imported: Imported,
    pub message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ProjectDetail {
    #[serde(flatten)]
    pub project: ProjectJson,
    /// Identifies the words of its open tasks, for `hand_over`.
    pub fingerprint: String,
}

#[derive(Serialize, JsonSchema)]
pub struct PatrolOutcome {
    /// The task that the action queued, if any.
    pub task: Option<TaskId>,
}

#[derive(Serialize, JsonSchema)]
pub struct PairingLink {
    pub url: String,
    pub qr_svg: Option<String>,
}

/// Each setting's value, by its dotted name.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Settings")]
pub struct SettingValues(#[schemars(with = "HashMap<String, SettingValue>")] pub Value);

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the values")]
enum SettingValue {
    Switch(bool),
    Number(f64),
    Text(String),
    List(Vec<String>),
}

/// A file for `import` to read. With `format=taskqueue` it has only `projects`, in taskqueue-mcp's shape.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the file is streamed, and this only describes it")]
pub struct ExportFile {
    /// The version of this file's format.
    offpeak: Option<u32>,
    projects: Vec<Document>,
    tasks: Option<Vec<Document>>,
    events: Option<Vec<Document>>,
    logs: Option<Vec<(TaskId, String)>>,
    diffs: Option<Vec<(TaskId, String)>>,
    /// Readings of usage, each after its account's name.
    samples: Option<Vec<(String, Document)>>,
    /// Each as its kind, its name and its content.
    records: Option<Vec<(String, String, Value)>>,
}

type Document = serde_json::Map<String, Value>;
