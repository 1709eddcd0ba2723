//! The tools' results, in taskqueue-mcp's shapes and words.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    arguments::{Arguments, missing},
    failure::Failure,
};
use crate::{
    auth::Caller,
    base::{Lang, Result},
    context::Context,
    notify,
    queue::{
        plans::{self, PlanRequest},
        projects::{self, NewProject, TaskUpdate},
        tasks, workers,
    },
    task::{Project, ProjectId, State, Task, Wording},
    transfer::contract_task,
    view::{self, ContractStatus, ProjectFilter},
};

/// A page ends at this many items, or about this much text: Claude Code does not show the model a much longer result.
const PAGE_ITEMS: i64 = 500;
const PAGE_BYTES: usize = 40_000;

type Answer = Result<Value, Failure>;

pub fn call(context: &Arc<Context>, name: &str, args: &Arguments) -> Answer {
    let answer = dispatch(context, name, args);
    // With no daemon, nobody else would tell the person that they are needed.
    let needs_person = match (name, &answer) {
        ("update_task" | "mark_task_done" | "propose_task", Ok(answer)) => answer.get("message").is_some(),
        ("create_task" | "add_tasks_to_project", Ok(answer)) => answer.get("note").is_some(),
        ("approve_task" | "finalize_project", Err(Failure::Refused(_))) => true,
        _ => false,
    };
    if needs_person && !context.daemon_runs() {
        let context = context.clone();
        tokio::task::spawn_blocking(move || notify::deliver_once(&context));
    }
    answer
}

fn dispatch(context: &Context, name: &str, args: &Arguments) -> Answer {
    match name {
        "list_projects" => list_projects(context, args),
        "read_project" => {
            let (ids, offset) = (args.project()?, args.offset()?);
            let Project { id, prompt, plan, finalized, auto_approve, .. } =
                view::project(context, ids.project()?)?.project;
            let (tasks, total) = view::project_tasks(context, Some(id), ProjectFilter::All, offset, PAGE_ITEMS)?;
            let project = json!({ "projectId": id, "initialPrompt": prompt, "projectPlan": plan, "completed": finalized, "autoApprove": auto_approve });
            Ok(paged(project, "tasks", tasks.iter().map(|task| json!(contract_task(task))), offset, total))
        }
        "create_project" => {
            let (prompt, tasks) = (args.text("initialPrompt")?, args.steps()?);
            let new = NewProject {
                prompt,
                tasks,
                plan: args.optional_text("projectPlan")?,
                auto_approve: args.switch("autoApprove")?,
            };
            Ok(created(&projects::create(context, new)?))
        }
        "delete_project" => {
            let typed = args.text("projectId")?;
            let id = typed.parse().map_err(|_| Failure::Refused(format!("Project not found: {typed}")))?;
            projects::delete_project(context, id, Caller::Agent)?;
            Ok(json!({ "status": "project_deleted", "message": format!("Project {id} has been deleted.") }))
        }
        "add_tasks_to_project" | "create_task" => {
            let (ids, steps) =
                (args.project()?, if name == "create_task" { vec![args.step()?] } else { args.steps()? });
            let id = ids.project()?;
            let tasks = projects::add_tasks(context, id, steps, Caller::Agent)?;
            let message = format!("Added {} tasks to project {id}", tasks.len());
            let mut answer = json!({ "newTasks": briefs(&tasks), "message": message });
            if tasks.iter().any(Task::is_proposal) {
                answer["note"] =
                    "The offpeak queue does this project. These are held until the user releases them.".into();
            }
            Ok(answer)
        }
        "finalize_project" => {
            let id = args.project()?.project()?;
            projects::finalize(context, id, Caller::Agent)?;
            Ok(json!({ "projectId": id, "message": "Project is fully completed and approved." }))
        }
        "generate_project_plan" => {
            let (prompt, provider, model) =
                (args.text("prompt")?, args.optional_text("provider")?, args.optional_text("model")?);
            let attachments = args
                .texts("attachments")?
                .iter()
                .map(|path| plans::read_attachment(context, path))
                .collect::<Result<_, _>>()?;
            Ok(created(&plans::plan(
                context,
                PlanRequest { prompt, provider, model, attachments, manual_approval: false },
            )?))
        }
        "list_tasks" => {
            let (ids, offset, state) = (args.optional_project()?, args.offset()?, args.state()?);
            let id = ids.map(|ids| ids.project()).transpose()?;
            let (tasks, total) = view::project_tasks(context, id, state, offset, PAGE_ITEMS)?;
            let message = format!(
                "Tasks in the system{}:\n{total} tasks found.",
                id.map(|id| format!(" for project {id}")).unwrap_or_default()
            );
            Ok(paged(
                json!({ "message": message }),
                "tasks",
                tasks.iter().map(|task| json!(contract_task(task))),
                offset,
                total,
            ))
        }
        "read_task" => {
            let ids = args.project_and_task()?;
            Ok(with_task(ids.project()?, &projects::project_task(context, ids.project()?, ids.task()?)?))
        }
        "update_task" | "mark_task_done" => update_task(context, args, name == "mark_task_done"),
        "delete_task" => {
            let ids = args.project_and_task()?;
            let (project, task) = (ids.project()?, ids.task()?);
            projects::delete_task(context, project, task)?;
            Ok(json!({ "message": format!("Task {task} deleted from project {project}") }))
        }
        "approve_task" => {
            let ids = args.project_and_task()?;
            let Task { id, title, prompt, details, status, project, .. } =
                projects::approve_task(context, ids.project()?, ids.task()?)?;
            let task = json!({ "id": id, "title": title, "description": prompt, "completedDetails": details, "approved": status.state() == State::Done });
            Ok(json!({ "projectId": project, "task": task }))
        }
        "get_next_task" => {
            let id = args.project()?.project()?;
            let all_done = || json!({ "message": "All tasks have been completed and approved. Awaiting project completion approval." });
            Ok(projects::next_task(context, id)?.map_or_else(all_done, |task| with_task(id, &task)))
        }
        "claim_next_task" => {
            let (ids, agent) = (args.project()?, args.text("agent")?);
            let none = || json!({ "message": "No task can be claimed now: the rest are taken, done, or waiting for approval or a prerequisite." });
            let id = ids.project()?;
            Ok(workers::take_from(context, id, &agent)?.map_or_else(none, |task| with_task(id, &task)))
        }
        "propose_task" => {
            let Task { id, title, .. } = tasks::propose(
                context,
                &args.text("prompt")?,
                args.optional_text("title")?.as_deref(),
                &args.text("dir")?,
            )?;
            let message = format!(
                "Held until the user releases it, in the page or with: {}",
                projects::command_line(context, &format!("release {id}"))
            );
            Ok(json!({ "task": { "id": id, "title": title, "state": State::Held }, "message": message }))
        }
        "get_queue_status" => {
            let mut status = json!(view::status(context)?.json(Lang::En));
            let brief = |task: &Value| json!({ "id": task["id"], "title": task["title"], "phase": task["phase"], "reason": task["reason"] });
            status["running"] = status["running"].as_array().into_iter().flatten().map(brief).collect();
            status["next"] = json!(Some(&status["next"]).filter(|next| !next.is_null()).map(brief));
            Ok(status)
        }
        _ => Err(Failure::UnknownTool(name.to_owned())),
    }
}

fn list_projects(context: &Context, args: &Arguments) -> Answer {
    let offset = args.offset()?;
    let projects = view::projects(context, args.state()?, false)?;
    let listed = projects.iter().skip(offset as usize).take(PAGE_ITEMS as usize).map(|view| {
        let (project, tally) = (&view.project, view.tally);
        json!({
            "projectId": project.id, "initialPrompt": project.prompt,
            "totalTasks": tally.total(), "completedTasks": tally.finished(), "approvedTasks": tally.approved(),
        })
    });
    Ok(paged(
        json!({ "message": "Current projects in the system:" }),
        "projects",
        listed,
        offset,
        projects.len() as i64,
    ))
}

fn update_task(context: &Context, args: &Arguments, marks_done: bool) -> Answer {
    let ids = args.project_and_task()?;
    let update = if marks_done {
        TaskUpdate {
            status: Some(ContractStatus::Done),
            details: Some(args.text("completedDetails")?),
            may_skip: true,
            ..TaskUpdate::default()
        }
    } else {
        let [title, prompt, tools, rules] =
            ["title", "description", "toolRecommendations", "ruleRecommendations"].map(|name| args.optional_text(name));
        let (wording, status) =
            (Wording { title: title?, prompt: prompt?, tools: tools?, rules: rules? }, args.status()?);
        let details = || {
            args.text("completedDetails")
                .map_err(|_| missing("completedDetails (required when status = 'done')", "string"))
        };
        TaskUpdate {
            wording,
            status,
            details: (status == Some(ContractStatus::Done)).then(details).transpose()?,
            may_skip: false,
        }
    };
    let (project, finishes) = (ids.project()?, update.status == Some(ContractStatus::Done));
    let task = projects::update_task(context, project, ids.task()?, update)?;
    let mut answer = json!({ "task": contract_task(&task) });
    if finishes && task.state() == State::Approval {
        let command = projects::command_line(context, &format!("approve-task -- {project} {}", task.id));
        answer["message"] =
            format!("Task marked as done but requires human approval.\nTo approve, user should run: {command}").into();
    }
    Ok(answer)
}

fn briefs(tasks: &[Task]) -> Vec<Value> {
    tasks.iter().map(|task| json!({ "id": task.id, "title": task.title, "description": task.prompt })).collect()
}

fn created((project, tasks): &(Project, Vec<Task>)) -> Value {
    let (id, count) = (project.id, tasks.len());
    json!({ "projectId": id, "totalTasks": count, "tasks": briefs(tasks), "message": format!("Project {id} created with {count} tasks.") })
}

fn with_task(project: ProjectId, task: &Task) -> Value {
    let mut answer = json!({ "projectId": project, "task": contract_task(task) });
    if task.job().is_some() {
        answer["message"] = "The offpeak queue does this task. Do not work on it.".into();
    }
    answer
}

/// Puts a page of `items` under `key`, with a note if there are more.
fn paged(mut answer: Value, key: &str, items: impl Iterator<Item = Value>, offset: i64, total: i64) -> Value {
    let mut bytes = 0;
    let fits = |item: &Value| {
        let size: usize = item
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| key.len() + 12 + value.as_str().map_or(0, str::len))
            .sum();
        let had_room = bytes < PAGE_BYTES;
        bytes += size;
        had_room
    };
    let page: Vec<_> = items.take_while(fits).collect();
    let end = offset + page.len() as i64;
    if end < total {
        answer["nextOffset"] = end.into();
        answer["note"] =
            format!("Showing {key} {} to {end} of {total}. Call again with offset {end} for more.", offset + 1).into();
    }
    // Last, so that a client that cuts long results still shows the note.
    answer[key] = page.into();
    answer
}
