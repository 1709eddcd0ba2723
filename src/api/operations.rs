//! The operations that take and give JSON.

use axum::http::Method;

use super::{
    Api, Call,
    shapes::{
        Bulk, BulkOutcome, Changes, Diff, Folder, Import, ImportOutcome, LogQuery, Message, NewTaskJson, Nothing,
        NoticeQuery, Notices, PairingLink, PairingRequest, PatrolOutcome, Pause, ProjectDetail, ProjectQuery, Refused,
        Rotation, SettingValues, TaskPage, TaskQuery, Trial,
    },
};
use crate::{
    auth::{self, Caller},
    base::{Result, Text},
    http::Refusal,
    notify,
    queue::{
        configure, doctor, folders,
        patrols::{self, PatrolAction},
        pause,
        plans::{self, PlanRequest},
        projects::{self, NewProject, ProjectAction},
        tasks::{self, NewTask, Request},
    },
    say, transfer,
    view::{
        self, Filter,
        json::{CheckRunJson, NoticeJson, PublicationJson},
    },
};

const MAX_PAGE: i64 = 1000;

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
        let listing = view::list(
            call.context,
            &Filter { states, audience: query.audience, project: query.project, search: query.search, offset, limit },
        )?;
        Ok(TaskPage {
            tasks: listing.tasks.iter().map(|view| view.json(call.lang)).collect(),
            more: listing.more,
            total: listing.total,
        })
    });
    api.op(Method::POST, "/tasks", "Add a task", |call, new: NewTask| {
        let added = tasks::add(call.context, &new)?;
        let (id, reason) = (added.view.task.id, added.view.reason.iter().map(|reason| &reason.text));
        let message = reason.chain(&added.notes).fold(say!("Added {id}.", "{id} を追加しました。"), Text::then);
        let notes = added.notes.iter().map(|note| note.get(call.lang).to_owned()).collect();
        Ok(NewTaskJson { task: added.view.json(call.lang), notes, message: call.says(&message).message })
    });
    api.op(Method::GET, "/tasks/{id}", "Read a task", |call, _: Nothing| {
        Ok(view::task(call.context, call.id.parse()?)?.json(call.lang))
    });
    api.op(Method::POST, "/tasks/{id}", "Act on a task", |call, request: Request| {
        Ok(tasks::act(call.context, call.id.parse()?, request)?.json(call.lang))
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
            for id in bulk.action.order(tasks::select(call.context, &selectors)?) {
                let fingerprint = bulk.fingerprints.get(&id).cloned();
                match tasks::act(call.context, id, Request { action: bulk.action.clone(), fingerprint }) {
                    Ok(view) => outcome.tasks.push(view.json(call.lang)),
                    Err(error) => outcome.refused.push(Refused { id, refusal: Refusal(error, call.lang).json() }),
                }
            }
            Ok(outcome)
        },
    );
    api.op(Method::GET, "/tasks/{id}/log", "Read a part of a task's log", |call, query: LogQuery| {
        view::log(call.context, call.id.parse()?, query.offset.unwrap_or(0))
    });
    api.op(Method::GET, "/tasks/{id}/diff", "Read a task's change", |call, _: Nothing| {
        Ok(Diff { diff: view::diff(call.context, call.id.parse()?)? })
    });
    api.op(Method::GET, "/tasks/{id}/timeline", "Read a task's timeline", |call, _: Nothing| {
        Ok(view::detail(call.context, call.id.parse()?)?.timeline_json(call.lang))
    });
}

fn queue(api: &mut Api) {
    api.op(Method::GET, "/status", "Usage, what runs, and why the rest waits", |call, _: Nothing| {
        Ok(view::status(call.context)?.json(call.lang))
    });
    api.op(Method::GET, "/week", "This week's use, with the reserve and the forecast", |call, _: Nothing| {
        view::week(call.context)
    });
    api.op(Method::POST, "/queue", "Pause or resume the queue", |call, Pause { paused }| {
        pause::set_paused(call.context, paused)?;
        Ok(view::status(call.context)?.json(call.lang))
    });
    api.op(Method::GET, "/notices", "What the person should hear of", |call, query: NoticeQuery| {
        let (entries, resume) = view::notices(call.context, query.after)?;
        let notices = entries.into_iter().map(|(entry, title)| NoticeJson::new(entry, title, call.lang)).collect();
        Ok(Notices { notices, resume, needs_you: view::needs_you(call.context)? })
    });
    api.op(Method::POST, "/import", "Import tasks", |call, Import { text, dir }| {
        let imported = transfer::import(call.context, &text, "The text", &NewTask { dir, ..NewTask::default() })?;
        Ok(ImportOutcome { message: imported.summary().get(call.lang).to_owned(), imported })
    });
}

fn projects(api: &mut Api) {
    api.op(Method::GET, "/projects", "List projects", |call, query: ProjectQuery| {
        Ok(view::projects(call.context, query.state.unwrap_or_default(), query.deleted.unwrap_or_default())?
            .iter()
            .map(|view| view.json())
            .collect::<Vec<_>>())
    });
    api.op(Method::POST, "/projects", "Create a project", |call, new: NewProject| {
        Ok(view::project(call.context, projects::create(call.context, new)?.0.id)?.json())
    });
    api.op(Method::GET, "/projects/{id}", "Read a project", |call, _: Nothing| {
        let id = call.id.parse()?;
        Ok(ProjectDetail {
            project: view::project(call.context, id)?.json(),
            fingerprint: view::project_fingerprint(call.context, id)?,
        })
    });
    api.op(Method::POST, "/projects/{id}", "Act on a project", |call, action: ProjectAction| {
        Ok(call.says(&projects::act(call.context, call.id.parse()?, action)?))
    });
    api.op(Method::POST, "/plans", "Have a model turn a prompt into a project", |call, request: PlanRequest| {
        Ok(view::project(call.context, plans::plan(call.context, request)?.0.id)?.json())
    });
}

fn patrols(api: &mut Api) {
    api.op(Method::GET, "/patrols", "List patrols", |call, _: Nothing| {
        Ok(view::patrols(call.context)?.iter().map(|view| view.json(call.lang)).collect::<Vec<_>>())
    });
    api.op(Method::POST, "/patrols/{id}", "Define a patrol, or act on one", |call, action: PatrolAction| {
        Ok(PatrolOutcome { task: patrols::act(call.context, call.id, action)? })
    });
    api.op(Method::POST, "/patrols/{id}/publish", "Run a target's publish command", |call, Folder { dir }| {
        patrols::publish(call.context, call.id, dir.as_deref(), &mut |_| ()).map(PublicationJson::from)
    });
}

fn machine(api: &mut Api) {
    api.op(Method::GET, "/settings", "Read the settings", |call, _: Nothing| {
        Ok(SettingValues(call.context.settings().json()))
    });
    api.op(Method::POST, "/settings", "Change settings, all or none", |call, Changes { changes }| {
        configure::change_settings(call.context, &changes).map(|()| call.says(&say!("Saved", "保存しました")))
    });
    api.op(Method::GET, "/folders", "A folder's subfolders and likely checks", |call, Folder { dir }| {
        folders::info(call.context, dir.as_deref())
    });
    api.op(Method::POST, "/checks", "Try a check in a folder", |call, Trial { dir, check }| {
        folders::try_check(call.context, &dir, &check).map(CheckRunJson::from)
    });
    api.op(Method::GET, "/doctor", "Check what the daemon depends on", |call, _: Nothing| {
        Ok(doctor::examine(&call.context.home).iter().map(|finding| finding.json(call.lang)).collect::<Vec<_>>())
    });
    api.op(Method::POST, "/notices/test", "Send a test notice", |call, _: Nothing| {
        let lines = notify::test(call.context).into_iter().map(|(name, sent)| {
            sent.map_or_else(|error| error.text(), |()| say!("Sent to {name}.", "{name} に送信しました。"))
        });
        Ok(call.says(
            &lines
                .reduce(|all, line| all.then(&line))
                .unwrap_or_else(|| say!("No channel is on.", "有効な通知先がありません。")),
        ))
    });
    api.op(Method::POST, "/pairings", "Make a one-time link that pairs a browser", |call, PairingRequest { phone }| {
        let url = auth::pairing_link(call.context, phone)?;
        let code = qrcode::QrCode::new(&url).ok().map(|code| code.render::<qrcode::render::svg::Color>().build());
        Ok(PairingLink { url, qr_svg: code })
    });
    api.op(
        Method::POST,
        "/token",
        "Replace a token; replacing the person's unpairs every browser",
        |call, Rotation { agent }| {
            auth::rotate_token(call.context, if agent { Caller::Agent } else { Caller::Person })?;
            Ok(call.says(&say!(
                "Replaced. offpeak token prints the new one.",
                "更新しました。新しいトークンは offpeak token で表示できます。"
            )))
        },
    );
}
