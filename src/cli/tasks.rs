//! The commands that add, change and decide on tasks.

use std::{
    collections::HashMap,
    io::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    args::{EditArgs, Handover, TaskCommand, Words},
    follow, input,
    output::{DIM, Out, PLAIN, WARN},
    show,
};
use crate::{
    auth::Deed,
    base::{Error, Lang, Result, typed},
    context::Context,
    queue::{
        projects,
        tasks::{self, Action, Edit, NewTask, Position, Request, Selector},
        turns,
    },
    say,
    task::{ProjectId, State, TaskId, Verb},
    view::{self, ProjectFilter, TaskView},
};

pub fn run(context: &Arc<Context>, command: TaskCommand, out: &mut Out) -> Result<()> {
    let (selectors, action) = match command {
        TaskCommand::Add { prompt, title, after, options } => {
            let new = NewTask { title, after, ..options.into_task(context)? };
            return add(context, new, &prompt, out);
        }
        TaskCommand::List(list) => return show::list(context, list, out),
        TaskCommand::Show { id } => return show::task(context, id, out),
        TaskCommand::Log { id, follow } => return follow::log(context, id, follow, out),
        TaskCommand::Diff { id } => return show::diff(context, id, out),
        TaskCommand::Run { tasks } if tasks.is_empty() => return follow::run_now(context, None, out),
        TaskCommand::Run { tasks } => {
            return each(context, &tasks, &Action::Run, out, |id, out| follow::run_now(context, Some(id), out));
        }
        TaskCommand::Rm(tasks) => return delete(context, &tasks.selectors, out),
        TaskCommand::Approve { ids, force, shown } => {
            let action = Action::Approve { force };
            let request = Request { action: action.clone(), fingerprint: shown.fingerprint };
            return each(context, &to_approve(context, &ids)?, &action, out, |id, out| {
                approve(context, id, request.clone(), out)
            });
        }
        TaskCommand::Cancel(tasks) => {
            return each(context, &tasks.selectors, &Action::Cancel, out, |id, out| cancel(context, id, out));
        }
        TaskCommand::Edit(args) => return edit(context, args, out),
        TaskCommand::Answer(words) => return tell(context, words, |text, later| Action::Answer { text, later }, out),
        TaskCommand::Revise(words) => return tell(context, words, |text, later| Action::Revise { text, later }, out),
        TaskCommand::Release(tasks) => {
            return each(context, &tasks.selectors, &Action::Release, out, |id, out| {
                start_as_shown(context, id, Action::Release, out)
            });
        }
        TaskCommand::HandOver { tasks, to: Handover { dir, check } } => {
            let action = Action::HandOver { dir: None, check: None };
            return each(context, &tasks.selectors, &action, out, |id, out| {
                let needs_dir = dir.is_some() || context.task(id)?.place().is_none();
                let dir = if needs_dir { Some(input::folder(context, dir.as_deref())?) } else { None };
                start_as_shown(context, id, Action::HandOver { dir, check: check.clone() }, out)
            });
        }
        TaskCommand::Move { tasks, to } => (tasks.selectors, Action::Move { to: position(&to)? }),
        TaskCommand::Hold(tasks) => (tasks.selectors, Action::Hold),
        TaskCommand::Retry { tasks, fresh } => (tasks.selectors, Action::Retry { fresh }),
        TaskCommand::Discard(tasks) => (tasks.selectors, Action::Discard),
        TaskCommand::Undo(tasks) => (tasks.selectors, Action::Undo),
        TaskCommand::Unlink { tasks, from } => (tasks.selectors, Action::Unlink { from }),
        TaskCommand::Allow { tasks, name, everywhere } => (tasks.selectors, Action::Allow { name, everywhere }),
        TaskCommand::Reset(tasks) => (tasks.selectors, Action::Reset),
    };
    act(context, &selectors, &action, out)
}

fn act(context: &Context, selectors: &[Selector], action: &Action, out: &mut Out) -> Result<()> {
    each(context, selectors, action, out, |id, out| report(&tasks::act(context, id, action.clone())?, out))
}

/// Does `work` for each of the tasks. Among several, one that refuses does not stop the rest, and JSON is an array.
fn each(
    context: &Context,
    selectors: &[Selector],
    action: &Action,
    out: &mut Out,
    mut work: impl FnMut(TaskId, &mut Out) -> Result<()>,
) -> Result<()> {
    if let [Selector::Id(id)] = selectors {
        return work(*id, out);
    }
    let ids = action.order(tasks::select(context, selectors)?);
    if ids.is_empty() && !out.json {
        return out.line("No task matches.");
    }
    let mut unwell = false;
    out.as_array(|out| {
        for id in ids {
            if let Err(error) = work(id, out) {
                out.complain(&error);
                unwell = true;
            }
            unwell |= out.unwell;
        }
    })?;
    out.unwell = unwell;
    Ok(())
}

/// Answers or revises. What a person wrote in their editor is saved if it is then refused.
fn tell(context: &Arc<Context>, words: Words, action: fn(String, bool) -> Action, out: &mut Out) -> Result<()> {
    let Words { tasks, text, later, shown } = words;
    // Taken before the editor opens, since the task may move on while the person writes.
    let mut versions = HashMap::new();
    for id in tasks::select(context, &tasks.selectors)? {
        versions.insert(id, context.task(id)?.fingerprint());
    }
    let written = input::text(&text)?;
    let draft = if input::opens_editor(&text) { written.as_str() } else { "" };
    let action = action(written.clone(), later);
    each(context, &tasks.selectors, &action, out, |id, out| {
        let fingerprint = shown.fingerprint.clone().or(Some(versions.remove(&id).unwrap_or_default()));
        let view = tasks::act(context, id, Request { action: action.clone(), fingerprint })
            .map_err(|error| input::rescue(draft, error))?;
        if !later && !context.daemon_runs() { follow::drive(context, id, out) } else { report(&view, out) }
    })
}

fn delete(context: &Context, selectors: &[Selector], out: &mut Out) -> Result<()> {
    let ids = tasks::select(context, selectors)?;
    for id in &ids {
        let task = context.task(*id)?;
        input::expect_right_to(Deed::Delete(&task))?;
        task.expect(Verb::Delete)?;
    }
    let names: Vec<_> = ids.iter().map(TaskId::to_string).collect();
    let mut words =
        if ids.is_empty() { "No task matches.".to_owned() } else { format!("Deleted {}.", names.join(", ")) };
    for id in &ids {
        if let Some(stays) = tasks::act(context, *id, Action::Delete)?.reason {
            words += &format!("\n{}", stays.text);
        }
    }
    out.either(&ids, words)
}

/// One line on where a task stands.
pub fn report(view: &TaskView, out: &mut Out) -> Result<()> {
    let task = &view.task;
    let commit =
        task.progress().and_then(|progress| Some(format!("Landed as {:.8}", progress.landing.commit.as_ref()?)));
    let why = view
        .reason
        .as_ref()
        .map(|reason| reason.text.en.clone())
        .or(commit)
        .map(|why| format!(" {why}"))
        .unwrap_or_default();
    out.either(&view.json(Lang::En), format_args!("{} is {}.{why}", task.id, task.state().label()))
}

fn add(context: &Context, new: NewTask, words: &[String], out: &mut Out) -> Result<()> {
    let new = NewTask { prompt: input::text(words)?, ..new };
    let in_editor = input::opens_editor(words);
    let added =
        tasks::add(context, &new).map_err(|error| if in_editor { input::rescue(&new.prompt, error) } else { error })?;
    let (view, task) = (&added.view, &added.view.task);
    if out.json {
        for note in &added.notes {
            eprintln!("{note}");
        }
        return out.data(&view.json(Lang::En));
    }
    out.line(format_args!("Added {}: {}", task.id, task.title))?;
    show::placement(view, out)?;
    if let Some(reason) = &view.reason {
        out.field("Starts", PLAIN, &reason.text)?;
    }
    for note in &added.notes {
        out.field("Note", WARN, note)?;
    }
    Ok(())
}

fn edit(context: &Context, args: EditArgs, out: &mut Out) -> Result<()> {
    let EditArgs { tasks, prompt, title, check, no_check, model, priority, after, dir, branch } = args;
    let dir = dir.map(|dir| input::folder(context, Some(&dir))).transpose()?;
    let prompt = prompt.map(|prompt| input::text(&[prompt])).transpose()?;
    let edit = Edit { title, prompt, check: check.or(no_check.then(String::new)), model, priority, after, dir, branch };
    let is_blank = edit == Edit::default();
    let action = Action::Edit(edit);
    if !is_blank {
        return act(context, &tasks.selectors, &action, out);
    }
    each(context, &tasks.selectors, &action, out, |id, out| {
        let task = context.task(id)?;
        task.expect(Verb::Edit)?;
        let prompt = input::editor(&task.prompt)?;
        let edit = Edit { prompt: Some(prompt.clone()), ..Edit::default() };
        report(&tasks::act(context, id, Action::Edit(edit)).map_err(|error| input::rescue(&prompt, error))?, out)
    })
}

fn position(typed: &str) -> Result<Position> {
    Ok(match typed::keyword(typed).as_str() {
        "up" => Position::Up,
        "down" => Position::Down,
        "top" | "first" => Position::Top,
        other => Position::Before(other.parse().map_err(|error: Error| {
            error.hint(say!("Use up, down, top, or a task's id.", "up、down、top かタスクの ID を指定してください。"))
        })?),
    })
}

/// An agent may have written this text, and it is about to become commands. So it is shown, and just that is started.
fn start_as_shown(context: &Context, id: TaskId, action: Action, out: &mut Out) -> Result<()> {
    let task = context.task(id)?;
    if !out.json && (task.is_proposal() || task.job().is_none()) {
        out.styled(DIM, format_args!("{}\n{}", task.title, task.prompt))?;
        for advice in [&task.tools, &task.rules].into_iter().flatten() {
            out.styled(DIM, advice)?;
        }
    }
    report(&tasks::act(context, id, Request { action, fingerprint: Some(task.fingerprint()) })?, out)
}

fn to_approve(context: &Context, words: &[String]) -> Result<Vec<Selector>> {
    // A bare number is always a task, so that `approve 6 7` cannot mean project 6's task 7.
    let (project, ids) = match words {
        [first, rest @ ..] if !rest.is_empty() && typed::keyword(first).starts_with("proj-") => {
            (Some(first.parse::<ProjectId>()?), rest)
        }
        _ => (None, words),
    };
    let mut selectors = Vec::new();
    for word in ids {
        match (word.parse()?, project) {
            (selector, None) => selectors.push(selector),
            (Selector::Id(id), Some(project)) => {
                selectors.push(Selector::Id(projects::project_task(context, project, id)?.id))
            }
            (Selector::State(state), Some(project)) => {
                let (tasks, _) = view::project_tasks(context, Some(project), ProjectFilter::All, 0, i64::MAX)?;
                selectors.extend(tasks.iter().filter(|task| task.state() == state).map(|task| Selector::Id(task.id)));
            }
        }
    }
    Ok(selectors)
}

fn approve(context: &Arc<Context>, id: TaskId, request: Request, out: &mut Out) -> Result<()> {
    let task = context.task(id)?;
    if task.state() == State::Done {
        return out.either(&view::task(context, id)?.json(Lang::En), format_args!("{id} is already approved."));
    }
    if let Some(project) = task.project {
        input::expect_right_to(Deed::PassCheckpoint(&view::project(context, project)?.project))?;
    }
    let view = tasks::act(context, id, request)?;
    match view.task.state() {
        // The branch has moved, so the check runs again first.
        State::Queued | State::Running => follow::drive(context, id, out),
        state => {
            // With a wait, it is approved, and the machine that has its work is going to land it.
            out.unwell = state != State::Done && view.wait.is_none();
            report(&view, out)
        }
    }
}

/// Waits for the run's processes to be gone, so that "cancelled" means just that.
fn cancel(context: &Arc<Context>, id: TaskId, out: &mut Out) -> Result<()> {
    tasks::act(context, id, Action::Cancel)?;
    out.flush()?;
    let started = Instant::now();
    while turns::is_moving(context, id)? && context.stall().is_none() && started.elapsed() < Duration::from_secs(10) {
        if !context.daemon_runs() {
            crate::runner::recover(context)?;
        }
        std::thread::sleep(Duration::from_millis(30));
    }
    report(&view::task(context, id)?, out)
}
