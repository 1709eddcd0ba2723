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
    base::{Error, Lang, Result, typed},
    queue::{Action, Edit, NewTask, Position, ProjectFilter, Queue, Request, Selector, TaskView},
    say,
    task::{ProjectId, State, TaskId},
};

pub fn run(queue: &Arc<Queue>, command: TaskCommand, out: &mut Out) -> Result<()> {
    let (selectors, action) = match command {
        TaskCommand::Add { prompt, title, after, options } => {
            let new = NewTask { title, after, ..options.into_task(queue)? };
            return add(queue, new, &prompt, out);
        }
        TaskCommand::List(list) => return show::list(queue, list, out),
        TaskCommand::Show { id } => return show::task(queue, id, out),
        TaskCommand::Log { id, follow } => return follow::log(queue, id, follow, out),
        TaskCommand::Diff { id } => return show::diff(queue, id, out),
        TaskCommand::Run { tasks } if tasks.is_empty() => return follow::run_now(queue, None, out),
        TaskCommand::Run { tasks } => {
            return each(queue, &tasks, &Action::Run, out, |id, out| follow::run_now(queue, Some(id), out));
        }
        TaskCommand::Rm(tasks) => return delete(queue, &tasks.selectors, out),
        TaskCommand::Approve { ids, force, shown } => {
            let action = Action::Approve { force };
            let request = Request { action: action.clone(), fingerprint: shown.fingerprint };
            return each(queue, &to_approve(queue, &ids)?, &action, out, |id, out| {
                approve(queue, id, request.clone(), out)
            });
        }
        TaskCommand::Cancel(tasks) => {
            return each(queue, &tasks.selectors, &Action::Cancel, out, |id, out| cancel(queue, id, out));
        }
        TaskCommand::Edit(args) => return edit(queue, args, out),
        TaskCommand::Answer(words) => return tell(queue, words, |text, later| Action::Answer { text, later }, out),
        TaskCommand::Revise(words) => return tell(queue, words, |text, later| Action::Revise { text, later }, out),
        TaskCommand::Release(tasks) => {
            return each(queue, &tasks.selectors, &Action::Release, out, |id, out| {
                start_as_shown(queue, id, Action::Release, out)
            });
        }
        TaskCommand::HandOver { tasks, to: Handover { dir, check } } => {
            let action = Action::HandOver { dir: None, check: None };
            return each(queue, &tasks.selectors, &action, out, |id, out| {
                let needs_dir = dir.is_some() || queue.task(id)?.place.is_none();
                let dir = if needs_dir { Some(input::folder(queue, dir.as_deref())?) } else { None };
                start_as_shown(queue, id, Action::HandOver { dir, check: check.clone() }, out)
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
    act(queue, &selectors, &action, out)
}

fn act(queue: &Queue, selectors: &[Selector], action: &Action, out: &mut Out) -> Result<()> {
    each(queue, selectors, action, out, |id, out| report(&queue.act(id, action.clone())?, out))
}

/// Does `work` for each of the tasks. Among several, one that refuses does not stop the rest, and JSON is an array.
fn each(
    queue: &Queue,
    selectors: &[Selector],
    action: &Action,
    out: &mut Out,
    mut work: impl FnMut(TaskId, &mut Out) -> Result<()>,
) -> Result<()> {
    if let [Selector::Id(id)] = selectors {
        return work(*id, out);
    }
    let ids = action.order(queue.select(selectors)?);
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
fn tell(queue: &Arc<Queue>, words: Words, action: fn(String, bool) -> Action, out: &mut Out) -> Result<()> {
    let Words { tasks, text, later, shown } = words;
    // Taken before the editor opens, since the task may move on while the person writes.
    let mut versions = HashMap::new();
    for id in queue.select(&tasks.selectors)? {
        versions.insert(id, queue.task(id)?.fingerprint());
    }
    let written = input::text(&text)?;
    let draft = if input::opens_editor(&text) { written.as_str() } else { "" };
    let action = action(written.clone(), later);
    each(queue, &tasks.selectors, &action, out, |id, out| {
        let fingerprint = shown.fingerprint.clone().or(Some(versions.remove(&id).unwrap_or_default()));
        let view = queue
            .act(id, Request { action: action.clone(), fingerprint })
            .map_err(|error| input::rescue(draft, error))?;
        if !later && !queue.daemon_runs() { follow::drive(queue, id, out) } else { report(&view, out) }
    })
}

fn delete(queue: &Queue, selectors: &[Selector], out: &mut Out) -> Result<()> {
    let ids = queue.select(selectors)?;
    for id in &ids {
        let task = queue.task(*id)?;
        // Deleting it would get an agent past a checkpoint.
        if task.checkpoint && task.state != State::Done {
            input::expect_person()?;
        }
        task.expect_deletable()?;
    }
    let names: Vec<_> = ids.iter().map(TaskId::to_string).collect();
    let mut words =
        if ids.is_empty() { "No task matches.".to_owned() } else { format!("Deleted {}.", names.join(", ")) };
    for id in &ids {
        if let Some(stays) = queue.act(*id, Action::Delete)?.reason {
            words += &format!("\n{}", stays.text);
        }
    }
    out.either(&ids, words)
}

/// One line on where a task stands.
pub fn report(view: &TaskView, out: &mut Out) -> Result<()> {
    let task = &view.task;
    let commit = task.progress().and_then(|progress| Some(format!("Landed as {:.8}", progress.landed.as_ref()?)));
    let why = view
        .reason
        .as_ref()
        .map(|reason| reason.text.en.clone())
        .or(commit)
        .map(|why| format!(" {why}"))
        .unwrap_or_default();
    out.either(&view.json(Lang::En), format_args!("{} is {}.{why}", task.id, task.state.label()))
}

fn add(queue: &Queue, new: NewTask, words: &[String], out: &mut Out) -> Result<()> {
    let new = NewTask { prompt: input::text(words)?, ..new };
    let in_editor = input::opens_editor(words);
    let added = queue.add(&new).map_err(|error| if in_editor { input::rescue(&new.prompt, error) } else { error })?;
    let (view, task) = (&added.view, &added.view.task);
    if out.json {
        added.notes.iter().for_each(|note| eprintln!("{note}"));
        return out.data(&view.json(Lang::En));
    }
    out.line(format_args!("Added {}: {}", task.id, task.title))?;
    show::placement(view, out)?;
    view.reason.iter().try_for_each(|reason| out.field("Starts", PLAIN, &reason.text))?;
    added.notes.iter().try_for_each(|note| out.field("Note", WARN, note))
}

fn edit(queue: &Queue, args: EditArgs, out: &mut Out) -> Result<()> {
    let EditArgs { tasks, prompt, title, check, no_check, model, priority, after, dir, branch } = args;
    let dir = dir.map(|dir| input::folder(queue, Some(&dir))).transpose()?;
    let prompt = prompt.map(|prompt| input::text(&[prompt])).transpose()?;
    let edit = Edit { title, prompt, check: check.or(no_check.then(String::new)), model, priority, after, dir, branch };
    let is_blank = edit == Edit::default();
    let action = Action::Edit(edit);
    if !is_blank {
        return act(queue, &tasks.selectors, &action, out);
    }
    each(queue, &tasks.selectors, &action, out, |id, out| {
        let task = queue.task(id)?;
        task.expect_editable()?;
        let prompt = input::editor(&task.prompt)?;
        let edit = Edit { prompt: Some(prompt.clone()), ..Edit::default() };
        report(&queue.act(id, Action::Edit(edit)).map_err(|error| input::rescue(&prompt, error))?, out)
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
fn start_as_shown(queue: &Queue, id: TaskId, action: Action, out: &mut Out) -> Result<()> {
    let task = queue.task(id)?;
    if !out.json && (task.is_proposal() || task.job.is_none()) {
        out.styled(DIM, format_args!("{}\n{}", task.title, task.prompt))?;
        [&task.tools, &task.rules].into_iter().flatten().try_for_each(|advice| out.styled(DIM, advice))?;
    }
    report(&queue.act(id, Request { action, fingerprint: Some(task.fingerprint()) })?, out)
}

fn to_approve(queue: &Queue, words: &[String]) -> Result<Vec<Selector>> {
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
            (Selector::Id(id), Some(project)) => selectors.push(Selector::Id(queue.project_task(project, id)?.id)),
            (Selector::State(state), Some(project)) => {
                let (tasks, _) = queue.project_tasks(Some(project), ProjectFilter::All, 0, i64::MAX)?;
                selectors.extend(tasks.iter().filter(|task| task.state == state).map(|task| Selector::Id(task.id)));
            }
        }
    }
    Ok(selectors)
}

fn approve(queue: &Arc<Queue>, id: TaskId, request: Request, out: &mut Out) -> Result<()> {
    let task = queue.task(id)?;
    if task.state == State::Done {
        return out.either(&queue.view(id)?.json(Lang::En), format_args!("{id} is already approved."));
    }
    if task.project.map(|project| queue.project(project)).transpose()?.is_some_and(|view| !view.project.auto_approve) {
        input::expect_person()?;
    }
    let view = queue.act(id, request)?;
    match view.task.state {
        // The branch has moved, so the check runs again first.
        State::Queued | State::Running => follow::drive(queue, id, out),
        state => {
            out.unwell = state != State::Done && !view.has_reason("other_machine") && !view.has_reason("stranded");
            report(&view, out)
        }
    }
}

/// Waits for the run's processes to be gone, so that "cancelled" means just that.
fn cancel(queue: &Arc<Queue>, id: TaskId, out: &mut Out) -> Result<()> {
    queue.act(id, Action::Cancel)?;
    out.flush()?;
    let started = Instant::now();
    while queue.is_moving(id)?
        && !queue.view(id)?.has_reason("suspended")
        && started.elapsed() < Duration::from_secs(10)
    {
        if !queue.daemon_runs() {
            crate::runner::recover(queue)?;
        }
        std::thread::sleep(Duration::from_millis(30));
    }
    report(&queue.view(id)?, out)
}
