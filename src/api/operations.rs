//! The operations that take and give JSON.

use std::collections::HashMap;

use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Api, Call, Refusal, RefusalJson};
use crate::{
    base::{Result, Text, timestamp},
    notify,
    queue::{
        Action, Caller, Filter, NewProject, NewTask, PatrolAction, PlanRequest, ProjectAction, ProjectFilter, Request,
        SettingChange, TaskJson, examine,
    },
    say,
    task::{Audience, ProjectId, TaskId},
};

const MAX_PAGE: i64 = 1000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct TaskQuery {
    /// One state, or several with commas.
    state: Option<String>,
    #[serde(rename = "for")]
    audience: Option<Audience>,
    project: Option<ProjectId>,
    search: Option<String>,
    offset: Option<i64>,
    /// 50 by default, at most 1000.
    limit: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
struct TaskPage {
    tasks: Vec<TaskJson>,
    more: bool,
    total: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
struct NewTaskJson {
    #[serde(flatten)]
    task: TaskJson,
    notes: Vec<String>,
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct Bulk {
    /// Ids, or states: `failed` means every task that has failed.
    #[schemars(with = "Vec<String>")]
    tasks: Vec<Value>,
    #[serde(flatten)]
    action: Action,
    /// The `fingerprint` of each task that was shown, by its id.
    #[serde(default)]
    #[schemars(with = "HashMap<String, String>")]
    fingerprints: HashMap<TaskId, String>,
}

#[derive(Default, Serialize, JsonSchema)]
struct BulkOutcome {
    tasks: Vec<TaskJson>,
    refused: Vec<Refused>,
}

#[derive(Serialize, JsonSchema)]
struct Refused {
    id: TaskId,
    #[serde(flatten)]
    refusal: RefusalJson,
}

#[derive(Serialize, JsonSchema)]
struct Message {
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct LogQuery {
    /// The `end` of the previous part. Negative counts from the log's end.
    offset: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
struct NoticeQuery {
    /// The `resume` of the previous answer; without it, only `resume` is given.
    after: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
struct Pause {
    paused: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Folder {
    dir: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Trial {
    dir: String,
    check: String,
}

#[derive(Deserialize, JsonSchema)]
struct Changes {
    changes: Vec<SettingChange>,
}

#[derive(Deserialize, JsonSchema)]
struct ProjectQuery {
    state: Option<ProjectFilter>,
    deleted: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct PairingRequest {
    /// A link for another device, at the address that it can reach.
    #[serde(default)]
    phone: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Rotation {
    /// The agents' token rather than the person's.
    #[serde(default)]
    agent: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Import {
    /// An export, a tasks.json, or a list.
    text: String,
    /// The folder for the tasks of a list.
    dir: Option<String>,
}

impl Call<'_> {
    fn says(&self, text: &Text) -> Message {
        Message { message: text.get(self.lang).to_owned() }
    }
}

pub(super) fn declare(api: &mut Api) {
    tasks(api);
    queue(api);
    projects(api);
    patrols(api);
    machine(api);
}

fn tasks(api: &mut Api) {
    api.op(Method::GET, "/tasks", "List tasks", |call, query: TaskQuery| {
        let states = query.state.iter().flat_map(|states| states.split(',')).map(str::parse).collect::<Result<_>>()?;
        let (offset, limit) = (query.offset.unwrap_or(0), query.limit.unwrap_or(50).clamp(0, MAX_PAGE));
        let listing = call.queue.list(&Filter {
            states,
            audience: query.audience,
            project: query.project,
            search: query.search,
            offset,
            limit,
        })?;
        Ok(TaskPage {
            tasks: listing.tasks.iter().map(|view| view.json(call.lang)).collect(),
            more: listing.more,
            total: listing.total,
        })
    });
    api.op(Method::POST, "/tasks", "Add a task", |call, new: NewTask| {
        let added = call.queue.add(&new)?;
        let (id, reason) = (added.view.task.id, added.view.reason.iter().map(|reason| &reason.text));
        let message = reason.chain(&added.notes).fold(say!("Added {id}.", "{id} を追加しました。"), Text::then);
        let notes = added.notes.iter().map(|note| note.get(call.lang).to_owned()).collect();
        Ok(NewTaskJson { task: added.view.json(call.lang), notes, message: call.says(&message).message })
    });
    api.op(Method::GET, "/tasks/{id}", "Read a task", |call, _: Nothing| {
        Ok(call.queue.view(call.id.parse()?)?.json(call.lang))
    });
    api.op(Method::POST, "/tasks/{id}", "Act on a task", |call, request: Request| {
        Ok(call.queue.act(call.id.parse()?, request)?.json(call.lang))
    });
    api.op(
        Method::POST,
        "/actions",
        "Act on several tasks; one that refuses does not stop the rest",
        |call, bulk: Bulk| {
            let selectors = bulk
                .tasks
                .iter()
                .map(|task| task.as_str().map_or_else(|| task.to_string(), str::to_owned).parse())
                .collect::<Result<Vec<_>>>()?;
            let mut outcome = BulkOutcome::default();
            for id in bulk.action.order(call.queue.select(&selectors)?) {
                let fingerprint = bulk.fingerprints.get(&id).cloned();
                match call.queue.act(id, Request { action: bulk.action.clone(), fingerprint }) {
                    Ok(view) => outcome.tasks.push(view.json(call.lang)),
                    Err(error) => outcome.refused.push(Refused { id, refusal: Refusal(error, call.lang).json() }),
                }
            }
            Ok(outcome)
        },
    );
    api.op(Method::GET, "/tasks/{id}/log", "Read a part of a task's log", |call, query: LogQuery| {
        call.queue.log(call.id.parse()?, query.offset.unwrap_or(0))
    });
    api.op(Method::GET, "/tasks/{id}/diff", "Read a task's change", |call, _: Nothing| {
        Ok(json!({ "diff": call.queue.diff(call.id.parse()?)? }))
    });
    api.op(Method::GET, "/tasks/{id}/timeline", "Read a task's timeline", |call, _: Nothing| {
        Ok(call.queue.detail(call.id.parse()?)?.timeline_json(call.lang))
    });
}

fn queue(api: &mut Api) {
    api.op(Method::GET, "/status", "Usage, what runs, and why the rest waits", |call, _: Nothing| {
        Ok(call.queue.status()?.json(call.lang))
    });
    api.op(Method::GET, "/week", "This week's use, with the reserve and the forecast", |call, _: Nothing| {
        Ok(json!(call.queue.week()?))
    });
    api.op(Method::POST, "/queue", "Pause or resume the queue", |call, Pause { paused }| {
        call.queue.set_paused(paused)?;
        Ok(call.queue.status()?.json(call.lang))
    });
    api.op(Method::GET, "/notices", "What the person should hear of", |call, query: NoticeQuery| {
        let (entries, resume) = call.queue.notices(query.after)?;
        let notice = |(entry, title): &(crate::queue::Entry, Option<String>)| {
            json!({ "id": entry.id, "at": timestamp(entry.at), "kind": entry.kind, "task": entry.task, "title": title, "message": entry.note.get(call.lang) })
        };
        Ok(json!({ "notices": entries.iter().map(notice).collect::<Value>(), "resume": resume, "needs_you": call.queue.needs_you()? }))
    });
    api.op(Method::POST, "/import", "Import tasks", |call, Import { text, dir }| {
        let imported = call.queue.import(&text, "The text", &NewTask { dir, ..NewTask::default() })?;
        let mut answer = json!(imported);
        answer["message"] = imported.summary().get(call.lang).into();
        Ok(answer)
    });
}

fn projects(api: &mut Api) {
    api.op(Method::GET, "/projects", "List projects", |call, query: ProjectQuery| {
        Ok(call
            .queue
            .projects(query.state.unwrap_or_default(), query.deleted.unwrap_or_default())?
            .iter()
            .map(|view| view.json())
            .collect::<Vec<_>>())
    });
    api.op(Method::POST, "/projects", "Create a project", |call, new: NewProject| {
        Ok(call.queue.project(call.queue.create_project(new)?.0.id)?.json())
    });
    api.op(Method::GET, "/projects/{id}", "Read a project", |call, _: Nothing| {
        let mut project = call.queue.project(call.id.parse()?)?.json();
        project["fingerprint"] = call.queue.project_fingerprint(call.id.parse()?)?.into();
        Ok(project)
    });
    api.op(Method::POST, "/projects/{id}", "Act on a project", |call, action: ProjectAction| {
        Ok(call.says(&call.queue.act_on_project(call.id.parse()?, action)?))
    });
    api.op(Method::POST, "/plans", "Have a model turn a prompt into a project", |call, request: PlanRequest| {
        Ok(call.queue.project(call.queue.plan(request)?.0.id)?.json())
    });
}

fn patrols(api: &mut Api) {
    api.op(Method::GET, "/patrols", "List patrols", |call, _: Nothing| {
        Ok(call.queue.patrols()?.iter().map(|view| view.json(call.lang)).collect::<Vec<_>>())
    });
    api.op(Method::POST, "/patrols/{id}", "Define a patrol, or act on one", |call, action: PatrolAction| {
        Ok(json!({ "task": call.queue.act_on_patrol(call.id, action)? }))
    });
    api.op(Method::POST, "/patrols/{id}/publish", "Run a target's publish command", |call, Folder { dir }| {
        call.queue.publish(call.id, dir.as_deref(), &mut |_| ())
    });
}

fn machine(api: &mut Api) {
    api.op(Method::GET, "/settings", "Read the settings", |call, _: Nothing| Ok(call.queue.settings().json()));
    api.op(Method::POST, "/settings", "Change settings, all or none", |call, Changes { changes }| {
        call.queue.change_settings(&changes).map(|()| call.says(&say!("Saved", "保存しました")))
    });
    api.op(Method::GET, "/folders", "A folder's subfolders and likely checks", |call, Folder { dir }| {
        call.queue.folder_info(dir.as_deref())
    });
    api.op(Method::POST, "/checks", "Try a check in a folder", |call, Trial { dir, check }| {
        call.queue.try_check(&dir, &check)
    });
    api.op(Method::GET, "/doctor", "Check what the daemon depends on", |call, _: Nothing| {
        Ok(examine(&call.queue.home).iter().map(|finding| finding.json(call.lang)).collect::<Vec<_>>())
    });
    api.op(Method::POST, "/notices/test", "Send a test notice", |call, _: Nothing| {
        let lines = notify::test(call.queue).into_iter().map(|(name, sent)| {
            sent.map_or_else(|error| error.text(), |()| say!("Sent to {name}.", "{name} に送信しました。"))
        });
        Ok(call.says(
            &lines
                .reduce(|all, line| all.then(&line))
                .unwrap_or_else(|| say!("No channel is on.", "有効な通知先がありません。")),
        ))
    });
    api.op(Method::POST, "/pairings", "Make a one-time link that pairs a browser", |call, PairingRequest { phone }| {
        let url = call.queue.pairing_link(phone)?;
        let code = qrcode::QrCode::new(&url).ok().map(|code| code.render::<qrcode::render::svg::Color>().build());
        Ok(json!({ "url": url, "qr_svg": code }))
    });
    api.op(
        Method::POST,
        "/token",
        "Replace a token; replacing the person's unpairs every browser",
        |call, Rotation { agent }| {
            call.queue.rotate_token(if agent { Caller::Agent } else { Caller::Person })?;
            Ok(call.says(&say!(
                "Replaced. offpeak token prints the new one.",
                "更新しました。新しいトークンは offpeak token で表示できます。"
            )))
        },
    );
}
