//! The commands for projects and plans.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    args::{Handover, Plan, ProjectCommand, ProjectList},
    input,
    output::{BOLD, DIM, Out, PLAIN, bar, style_of},
};
use crate::{
    auth::{Caller, Deed},
    base::{Result, Text, clip},
    context::Context,
    queue::{
        plans::{self, PlanRequest},
        projects::{self, NewProject, NewProjectTask, ProjectAction},
    },
    task::{ProjectId, State},
    transfer::contract_task,
    view::{self, ContractStatus, ProjectFilter, ProjectView},
};

const PROJECTS_SHOWN: usize = 30;
const TASKS_SHOWN: i64 = 50;
const TASKS_SHOWN_OF_ONE: i64 = 1000;

pub fn run(context: &Context, command: ProjectCommand, out: &mut Out) -> Result<()> {
    let step = |title, description: Option<String>| NewProjectTask {
        title,
        description: description.unwrap_or_default(),
        ..NewProjectTask::default()
    };
    let (id, action) = match command {
        ProjectCommand::List(list) => return show(context, &list, out),
        ProjectCommand::New { prompt, tasks, manual } => {
            let tasks = tasks.into_iter().map(|title| step(title, None)).collect();
            return show_one(
                context,
                projects::create(context, NewProject { prompt, plan: None, tasks, auto_approve: Some(!manual) })?.0.id,
                out,
            );
        }
        ProjectCommand::Add { project, title, description } => {
            (project, ProjectAction::AddTask(step(title, description)))
        }
        ProjectCommand::AutoApprove { project, on } => (project, ProjectAction::SetApproval { auto_approve: on }),
        ProjectCommand::Rm { project } => (project, ProjectAction::Delete),
        ProjectCommand::Restore { project } => (project, ProjectAction::Restore),
        ProjectCommand::HandOver { project, to: Handover { dir, check } } => {
            let fingerprint = Some(view::project_fingerprint(context, project)?);
            if !out.json {
                show_one(context, project, out)?;
            }
            (project, ProjectAction::HandOver { dir: input::folder(context, dir.as_deref())?, check, fingerprint })
        }
    };
    // Either would get an agent past a checkpoint.
    if matches!(action, ProjectAction::Delete | ProjectAction::SetApproval { auto_approve: true }) {
        input::expect_right_to(Deed::PassCheckpoint(&view::project(context, id)?.project))?;
    }
    let message = projects::act(context, id, action)?;
    out.either(&json!({ "id": id, "message": message.en }), format_args!("{message}."))
}

pub fn finalize(context: &Context, id: ProjectId, out: &mut Out) -> Result<()> {
    let project = view::project(context, id)?.project;
    if !project.finalized {
        input::expect_right_to(Deed::PassCheckpoint(&project))?;
        if let Err(error) = projects::finalize(context, id, Caller::Person) {
            let (open, _) = view::project_tasks(context, Some(id), ProjectFilter::Open, 0, TASKS_SHOWN)?;
            let lines: Vec<_> =
                open.iter().map(|task| format!("  {} ({}): {}", task.id, task.state().label(), task.title)).collect();
            return Err(
                error.hint(Text::verbatim(format_args!("Finish and approve these first:\n{}", lines.join("\n"))))
            );
        }
    }
    out.either(
        &view::project(context, id)?.json(),
        format_args!("Project {id} is {}finalized.", if project.finalized { "already " } else { "" }),
    )
}

pub fn plan(context: &Context, plan: Plan, out: &mut Out) -> Result<()> {
    let attachments =
        plan.attachments.iter().map(|path| plans::read_attachment(context, path)).collect::<Result<_>>()?;
    let prompt = plan.prompt.map_or_else(|| input::text(&plan.words), Ok)?;
    let request =
        PlanRequest { prompt, provider: plan.provider, model: plan.model, attachments, manual_approval: plan.manual };
    // With --json, standard error holds a JSON error or nothing.
    let (project, _) = if out.json {
        plans::plan(context, request)
    } else {
        with_progress("Planning…", || plans::plan(context, request))
    }?;
    show_one(context, project.id, out)
}

/// Counts the seconds on a terminal while `work` runs.
fn with_progress<T: Send>(label: &str, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|threads| {
        let (worker, started) = (threads.spawn(work), Instant::now());
        eprint!("{label}");
        while std::io::stderr().is_terminal() && !worker.is_finished() {
            eprint!("\r{label} {} s", started.elapsed().as_secs());
            std::thread::sleep(Duration::from_millis(100));
        }
        let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        eprintln!();
        result
    })
}

fn show_one(context: &Context, id: ProjectId, out: &mut Out) -> Result<()> {
    show(context, &ProjectList { project: Some(id), all: true, ..ProjectList::default() }, out)
}

fn show(context: &Context, list: &ProjectList, out: &mut Out) -> Result<()> {
    let mut projects = match list.project {
        Some(id) => vec![view::project(context, id)?],
        None => view::projects(context, ProjectFilter::All, list.deleted)?,
    };
    // A project is listed for its own state, or for having tasks in that state.
    projects.retain(|view| {
        list.project.is_some()
            || list.state.admits(&view.project, view.tally)
            || view.tally.of(&list.state.states()) > 0
    });
    if !list.all && projects.len() > PROJECTS_SHOWN {
        eprintln!("Showing the latest {PROJECTS_SHOWN} of {} projects. For more: --all.", projects.len());
        projects.drain(..projects.len() - PROJECTS_SHOWN);
    }
    let limit = match (list.all, list.project) {
        (true, _) => i64::MAX,
        (false, Some(_)) => TASKS_SHOWN_OF_ONE,
        (false, None) => TASKS_SHOWN,
    };
    let mut listed = Vec::new();
    for view in &projects {
        let id = view.project.id;
        let (tasks, total) = if list.deleted {
            Default::default()
        } else {
            view::project_tasks(context, Some(id), list.state, 0, limit)?
        };
        if out.json {
            let mut project = json!(view.json());
            project["tasks"] = json!(tasks.iter().map(contract_task).collect::<Vec<_>>());
            project["more"] = json!(total > limit);
            listed.push(project);
            continue;
        }
        heading(view, out)?;
        for task in &tasks {
            let approval = if task.state() == State::Done { "approved" } else { "not approved" };
            out.styled(
                style_of(task.state()),
                format_args!("  {}  {}  [{}, {approval}]", task.id, task.title, ContractStatus::of(task.state())),
            )?;
            // The recommendations go into the prompt of a project that is handed over, so they must be seen.
            let advice = [("Tools", &task.tools), ("Rules", &task.rules)].map(|(label, text)| {
                text.iter().filter(|text| !text.is_empty()).map(|text| format!("{label}: {text}")).collect::<String>()
            });
            for text in
                [&task.prompt, &advice[0], &advice[1], &task.details].into_iter().filter(|text| !text.is_empty())
            {
                out.styled(DIM, format_args!("      {}", text.replace('\n', "\n      ")))?;
            }
        }
        match total - tasks.len() as i64 {
            0 if total == 0 && !list.deleted => {
                out.styled(DIM, format_args!("  No tasks found matching state '{}' in project {id}.\n", list.state))?
            }
            0 => out.line("")?,
            more => out.styled(DIM, format_args!("  … and {more} more: offpeak list-tasks -p {id} --all\n"))?,
        }
    }
    match (out.json, list.project, projects.is_empty()) {
        (true, Some(_), _) => out.data(&listed[0]),
        (true, None, _) => out.data(&listed),
        (false, _, true) if list.deleted || list.state != ProjectFilter::All => out.line("No projects found."),
        (false, _, true) => out.line("No projects found. Make one: offpeak plan \"what you want\""),
        _ => Ok(()),
    }
}

fn heading(ProjectView { project, tally }: &ProjectView, out: &mut Out) -> Result<()> {
    out.styled(BOLD, format_args!("{}  {}", project.id, clip(&project.prompt, 300)))?;
    let (approved, done, total) = (tally.approved(), tally.finished(), tally.total());
    let state = if project.finalized { "completed" } else { "not completed" };
    let approval = if project.auto_approve { "" } else { ", you approve each task" };
    out.styled(
        PLAIN,
        format_args!(
            "  {}  {approved}/{done}/{total} approved/done/total, {state}{approval}",
            bar(approved as f64 / total.max(1) as f64, None, 20)
        ),
    )
}
