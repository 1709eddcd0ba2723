//! The GET-only API from which parallel workers pull tasks.

mod throttle;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::any,
};
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc::{self, error::SendError};

use self::throttle::ClaimThrottle;
use crate::{
    base::{Code, Error, Kind, Result, Time, time, timestamp, typed},
    context::Context,
    http::{blocking, status_of},
    queue::workers::{self, LISTED, Scope, WorkerRequest, WriteBatcher},
    say,
    task::{Priority, State as TaskState, Task, TaskId},
};

const LONGEST_WAIT: f64 = 600.0;
const STREAMED_PAGE: i64 = 500;

#[derive(Clone)]
struct Door {
    context: Arc<Context>,
    batcher: WriteBatcher,
    throttle: Arc<ClaimThrottle>,
}

pub fn routes(context: Arc<Context>) -> Router {
    let door = Door { batcher: WriteBatcher::open(context.clone()), context, throttle: Arc::default() };
    Router::new()
        .route("/tasks", any(handle))
        .route("/tasks/", any(handle))
        .route("/tasks/{*route}", any(handle))
        .with_state(door)
}

struct Params(Vec<(String, String)>);

impl Params {
    fn of(uri: &Uri) -> Result<Self> {
        let query = uri.query().unwrap_or_default();
        let pairs: Vec<(String, String)> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let is_garbled = pairs.iter().any(|(_, value)| value.contains('\u{fffd}'))
            && !query.to_uppercase().contains("%EF%BF%BD")
            && !query.contains('\u{fffd}');
        if is_garbled {
            return Err(Error::invalid(Code::NotUtf8, say!("the URL is not UTF-8", "URL が UTF-8 ではありません")));
        }
        Ok(Self(pairs))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    fn require<const N: usize>(&self, names: [&str; N]) -> Result<[&str; N]> {
        if names.iter().any(|name| self.get(name).is_none()) {
            let (names, verb) = (names.join(" and "), if N == 1 { "is" } else { "are" });
            return Err(Error::invalid(Code::Missing, say!("{names} {verb} required", "{names} が必要です")));
        }
        Ok(names.map(|name| self.get(name).unwrap_or_default()))
    }

    fn number(&self, name: &str) -> Result<Option<f64>> {
        let parse = |typed: &str| typed::keyword(typed).parse().ok().filter(|number: &f64| *number >= 0.0);
        self.get(name)
            .map(|typed| {
                parse(typed).ok_or_else(|| {
                    Error::invalid(Code::BadNumber, say!("{name} must be a number", "{name} は数値で指定してください"))
                })
            })
            .transpose()
    }
}

#[derive(Serialize)]
struct Shape<'a> {
    id: i64,
    title: &'a str,
    description: &'a str,
    status: &'static str,
    agent: Option<&'a str>,
    created_at: String,
    updated_at: String,
    #[serde(skip_serializing_if = "crate::base::is_default")]
    priority: Priority,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<i64>,
    #[serde(skip_serializing_if = "str::is_empty")]
    details: &'a str,
    #[serde(skip_serializing_if = "crate::base::is_default")]
    stale: bool,
    /// Why it is pending again, or what a done task waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

fn status_name(state: TaskState) -> &'static str {
    match state {
        TaskState::Running | TaskState::Question => "in_progress",
        TaskState::Approval | TaskState::Done => "done",
        _ => "pending",
    }
}

fn shape<'a>(task: &'a Task, context: &Context) -> Shape<'a> {
    let time = |time: Time| timestamp(time).strftime("%F %T").to_string();
    // Only a claim of some age is worth a look at the settings.
    let now = time::now();
    let stale =
        task.stale_claim(now, 1).is_some() && task.stale_claim(now, context.settings().workers.lease_seconds).is_some();
    Shape {
        id: task.id.0,
        title: &task.title,
        description: &task.prompt,
        status: status_name(task.state()),
        agent: task.holder(),
        created_at: time(task.created_at),
        updated_at: time(task.updated_at),
        priority: task.priority,
        after: task.after.iter().map(|id| id.0).collect(),
        details: &task.details,
        stale,
        note: task.explain().map(|reason| reason.text.en),
    }
}

async fn handle(State(door): State<Door>, method: Method, uri: Uri) -> Response {
    let route = uri.path().strip_prefix("/tasks").unwrap_or_default().trim_matches('/');
    if method != Method::GET && !(method == Method::HEAD && matches!(route, "" | "next" | "status")) {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET")], Json(json!({ "error": "use GET" })))
            .into_response();
    }
    door.serve(route, &uri)
        .await
        .unwrap_or_else(|error| (status_of(&error), Json(json!({ "error": error.text().en }))).into_response())
}

impl Door {
    async fn serve(&self, route: &str, uri: &Uri) -> Result<Response> {
        let params = Params::of(uri)?;
        let project = params.get("project").map(str::parse).transpose()?;
        let scope = match params.get("dir").map(str::to_owned) {
            // Finding a folder's repository reads the disk, which may be slow.
            Some(dir) => blocking(&self.context, move |context| workers::scope(context, project, Some(&dir))).await?,
            None => workers::scope(&self.context, project, None)?,
        };
        let not_found = || Error::not_found(Code::NoTask, say!("not found", "見つかりません"));
        let id = |typed: &str| typed.parse::<TaskId>().map_err(|_| not_found());
        let optional = |name| params.get(name).map(str::to_owned);
        let request = match route {
            "" => return self.list(scope, &params).await,
            "status" => {
                let tally = blocking(&self.context, move |context| workers::tally(context, &scope)).await?;
                let count = |name| {
                    LISTED
                        .iter()
                        .filter(|state| status_name(**state) == name)
                        .map(|state| tally.of(&[*state]))
                        .sum::<i64>()
                };
                let counts = json!({ "total": tally.of(&LISTED), "pending": count("pending"), "in_progress": count("in_progress"), "done": count("done") });
                return Ok(Json(counts).into_response());
            }
            "take" => {
                return self
                    .take(scope, params.require(["agent"])?[0], params.number("wait")?.unwrap_or_default())
                    .await;
            }
            "next" => {
                self.throttle.pass().await;
                WorkerRequest::Next
            }
            "add" => WorkerRequest::Add {
                title: params.require(["title"])?[0].to_owned(),
                description: optional("description").unwrap_or_default(),
                priority: params.get("priority").map(str::parse).transpose()?.unwrap_or_default(),
                after: params
                    .get("after")
                    .into_iter()
                    .flat_map(|ids| ids.split(','))
                    .map(str::parse)
                    .collect::<Result<_>>()?,
            },
            "claim" | "heartbeat" => {
                let [typed, agent] = params.require(["id", "agent"])?;
                let (id, agent) = (id(typed)?, agent.to_owned());
                if route == "claim" {
                    return self.claim(scope, id, agent).await;
                }
                WorkerRequest::Heartbeat { id, agent }
            }
            "done" => WorkerRequest::Done {
                id: id(params.require(["id"])?[0])?,
                agent: optional("agent"),
                details: optional("details"),
            },
            "reset" => WorkerRequest::Reset { id: id(params.require(["id"])?[0])? },
            _ => return Err(not_found()),
        };
        Ok(self.reply(self.batcher.submit(scope, request).await?))
    }

    fn reply(&self, task: Option<Task>) -> Response {
        Json(task.as_ref().map(|task| shape(task, &self.context))).into_response()
    }

    async fn claim(&self, scope: Scope, id: TaskId, agent: String) -> Result<Response> {
        self.throttle.note_claim();
        let claimed = self.batcher.submit(scope, WorkerRequest::Claim { id, agent }).await;
        if claimed.as_ref().is_err_and(|error| error.kind == Kind::Conflict) {
            self.throttle.note_loss();
        }
        Ok(self.reply(claimed?))
    }

    async fn take(&self, scope: Scope, agent: &str, wait: f64) -> Result<Response> {
        let deadline = tokio::time::Instant::now() + Duration::from_secs_f64(wait.min(LONGEST_WAIT));
        // Listening first, so that a task added during the first try is not missed.
        let mut news = self.context.news();
        loop {
            let task = self.batcher.submit(scope.clone(), WorkerRequest::Take { agent: agent.to_owned() }).await?;
            if task.is_some()
                || tokio::time::Instant::now() >= deadline
                || tokio::time::timeout_at(deadline, news.changed()).await.is_err()
            {
                return Ok(self.reply(task));
            }
        }
    }

    /// Streams the list a page at a time, so that its size does not show in memory.
    async fn list(&self, scope: Scope, params: &Params) -> Result<Response> {
        let wanted = params
            .get("status")
            .map(|status| typed::choice(status, &["pending", "in_progress", "done"], |name| name))
            .transpose()?;
        let states: Vec<_> =
            LISTED.into_iter().filter(|state| wanted.is_none_or(|wanted| status_name(*state) == wanted)).collect();
        let agent = params.get("agent").map(str::to_owned);
        let (skip, left) =
            (params.number("offset")?.unwrap_or(0.0) as usize, params.number("limit")?.unwrap_or(f64::MAX) as usize);
        let checked = scope.clone();
        blocking(&self.context, move |context| workers::tally(context, &checked)).await?;

        let (pages, stream) = mpsc::channel(2);
        let listing = Listing { context: self.context.clone(), scope, states, agent, skip, left };
        // It ends early if the caller hangs up.
        tokio::spawn(listing.send_to(pages));
        Ok(([(header::CONTENT_TYPE, "application/json")], crate::http::streamed(stream)).into_response())
    }
}

/// What is left of a list that is being streamed.
struct Listing {
    context: Arc<Context>,
    scope: Scope,
    states: Vec<TaskState>,
    agent: Option<String>,
    skip: usize,
    left: usize,
}

impl Listing {
    async fn send_to(mut self, pages: mpsc::Sender<Result<Vec<u8>>>) -> Result<(), SendError<Result<Vec<u8>>>> {
        let mut after = TaskId(0);
        let mut separator = b'[';
        while self.left > 0 {
            // Without a filter of ours, the store can do the skipping.
            let (offset, size) = match self.agent {
                None => (std::mem::take(&mut self.skip) as i64, self.left.min(STREAMED_PAGE as usize) as i64),
                Some(_) => (0, STREAMED_PAGE),
            };
            let (scope, states) = (self.scope.clone(), self.states.clone());
            let tasks = match blocking(&self.context, move |context| {
                workers::list(context, &scope, &states, after, offset, size)
            })
            .await
            {
                Ok(tasks) => tasks,
                Err(error) => return pages.send(Err(error)).await,
            };
            pages.send(self.page(&tasks, &mut separator)).await?;
            match tasks.last() {
                Some(last) if tasks.len() as i64 == size => after = last.id,
                _ => break,
            }
        }
        pages.send(Ok(if separator == b'[' { b"[]".to_vec() } else { b"]".to_vec() })).await
    }

    fn page(&mut self, tasks: &[Task], separator: &mut u8) -> Result<Vec<u8>> {
        let mut page = Vec::new();
        for task in tasks.iter().filter(|task| self.agent.is_none() || task.holder() == self.agent.as_deref()) {
            if self.skip > 0 {
                self.skip -= 1;
            } else if self.left > 0 {
                self.left -= 1;
                page.push(std::mem::replace(separator, b','));
                serde_json::to_writer(&mut page, &shape(task, &self.context))?;
            }
        }
        Ok(page)
    }
}
