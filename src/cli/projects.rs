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
    base::{Result, Text, clip},
    queue::{
        Caller, NewProject, NewProjectTask, PlanRequest, ProjectAction, ProjectFilter, ProjectView, Queue, TaskStatus,
        contract_task,
    },
    task::{ProjectId, State},
};

const PROJECTS_SHOWN: usize = 30;
const TASKS_SHOWN: i64 = 50;
const TASKS_SHOWN_OF_ONE: i64 = 1000;

pub fn run(queue: &Queue, command: ProjectCommand, out: &mut Out) -> Result<()> {
    let step = |title, description: Option<String>| NewProjectTask {
        title,
        description: description.unwrap_or_default(),
        ..NewProjectTask::default()
    };
    let (id, action) = match command {
        ProjectCommand::List(list) => return show(queue, &list, out),
        ProjectCommand::New { prompt, tasks, manual } => {
            let tasks = tasks.into_iter().map(|title| step(title, None)).collect();
            return show_one(
                queue,
                queue.create_project(NewProject { prompt, plan: None, tasks, auto_approve: Some(!manual) })?.0.id,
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
            let fingerprint = Some(queue.project_fingerprint(project)?);
            (!out.json).then(|| show_one(queue, project, out)).transpose()?;
            (project, ProjectAction::HandOver { dir: input::folder(queue, dir.as_deref())?, check, fingerprint })
        }
    };
    // Either would get an agent past a checkpoint.
    if matches!(action, ProjectAction::Delete | ProjectAction::SetApproval { auto_approve: true })
        && !queue.project(id)?.project.auto_approve
    {
        input::expect_person()?;
    }
    let message = queue.act_on_project(id, action)?;
    out.either(&json!({ "id": id, "message": message.en }), format_args!("{message}."))
}

pub fn finalize(queue: &Queue, id: ProjectId, out: &mut Out) -> Result<()> {
    let project = queue.project(id)?.project;
    if !project.finalized {
        (!project.auto_approve).then(input::expect_person).transpose()?;
        if let Err(error) = queue.finalize(id, Caller::Person) {
            let (open, _) = queue.project_tasks(Some(id), ProjectFilter::Open, 0, TASKS_SHOWN)?;
            let lines: Vec<_> =
                open.iter().map(|task| format!("  {} ({}): {}", task.id, task.state.label(), task.title)).collect();
            return Err(
                error.hint(Text::verbatim(format_args!("Finish and approve these first:\n{}", lines.join("\n"))))
            );
        }
    }
    out.either(
        &queue.project(id)?.json(),
        format_args!("Project {id} is {}finalized.", if project.finalized { "already " } else { "" }),
    )
}

pub fn plan(queue: &Queue, plan: Plan, out: &mut Out) -> Result<()> {
    let attachments = plan.attachments.iter().map(|path| queue.read_attachment(path)).collect::<Result<_>>()?;
    let prompt = plan.prompt.map_or_else(|| input::text(&plan.words), Ok)?;
    let request =
        PlanRequest { prompt, provider: plan.provider, model: plan.model, attachments, manual_approval: plan.manual };
    // With --json, standard error holds a JSON error or nothing.
    let (project, _) =
        if out.json { queue.plan(request) } else { with_progress("Planning…", || queue.plan(request)) }?;
    show_one(queue, project.id, out)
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

fn show_one(queue: &Queue, id: ProjectId, out: &mut Out) -> Result<()> {
    show(queue, &ProjectList { project: Some(id), all: true, ..ProjectList::default() }, out)
}

fn show(queue: &Queue, list: &ProjectList, out: &mut Out) -> Result<()> {
    let mut projects = match list.project {
        Some(id) => vec![queue.project(id)?],
        None => queue.projects(ProjectFilter::All, list.deleted)?,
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
        let (tasks, total) =
            if list.deleted { Default::default() } else { queue.project_tasks(Some(id), list.state, 0, limit)? };
        if out.json {
            let mut project = view.json();
            (project["tasks"], project["more"]) =
                (json!(tasks.iter().map(contract_task).collect::<Vec<_>>()), (total > limit).into());
            listed.push(project);
            continue;
        }
        heading(view, out)?;
        for task in &tasks {
            let approval = if task.state == State::Done { "approved" } else { "not approved" };
            out.styled(
                style_of(task.state),
                format_args!("  {}  {}  [{}, {approval}]", task.id, task.title, TaskStatus::of(task.state)),
            )?;
            // The recommendations go into the prompt of a project that is handed over, so they must be seen.
            let advice = [("Tools", &task.tools), ("Rules", &task.rules)].map(|(label, text)| {
                text.iter().filter(|text| !text.is_empty()).map(|text| format!("{label}: {text}")).collect::<String>()
            });
            [&task.prompt, &advice[0], &advice[1], &task.details]
                .into_iter()
                .filter(|text| !text.is_empty())
                .try_for_each(|text| out.styled(DIM, format_args!("      {}", text.replace('\n', "\n      "))))?;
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
