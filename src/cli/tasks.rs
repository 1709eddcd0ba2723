//! The commands that add, change and decide on tasks.

use std::{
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
    queue::{Action, Edit, NewTask, Position, Queue, TaskView},
    say,
    task::{ProjectId, State, TaskId},
};

pub fn run(queue: &Arc<Queue>, command: TaskCommand, out: &mut Out) -> Result<()> {
    // What a person wrote in their editor is saved if it is then refused.
    let mut draft = None;
    let mut compose =
        |words: &[String]| input::text(words).inspect(|text| draft = input::opens_editor(words).then(|| text.clone()));
    let (id, action) = match command {
        TaskCommand::Add { prompt, title, after, options } => {
            let new = NewTask { title, after, ..options.into_task(queue)? };
            return add(queue, new, &prompt, out);
        }
        TaskCommand::Run { id } => return follow::run_now(queue, id, out),
        TaskCommand::List(list) => return show::list(queue, list, out),
        TaskCommand::Show { id } => return show::task(queue, id, out),
        TaskCommand::Log { id, follow } => return follow::log(queue, id, follow, out),
        TaskCommand::Diff { id } => return show::diff(queue, id, out),
        TaskCommand::Rm { ids } => {
            for id in &ids {
                let task = queue.task(*id)?;
                // Deleting it would get an agent past a checkpoint.
                (task.checkpoint && task.state != State::Done).then(input::expect_person).transpose()?;
                task.expect_deletable()?;
            }
            ids.iter().try_for_each(|id| queue.act(*id, Action::Delete).map(drop))?;
            return out.either(
                &ids,
                format_args!("Deleted {}.", ids.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", ")),
            );
        }
        TaskCommand::Approve { ids, force } => return approve_all(queue, &ids, force, out),
        TaskCommand::Cancel { id } => return cancel(queue, id, out),
        TaskCommand::Edit(args) => (args.id, Action::Edit(edit(queue, args, &mut draft)?)),
        TaskCommand::Move { id, to } => (id, Action::Move { to: position(&to)? }),
        TaskCommand::Hold { id } => (id, Action::Hold),
        TaskCommand::Release { id } => (id, Action::Release { fingerprint: show_what_will_run(queue, id, out)? }),
        TaskCommand::Answer(Words { id, text, later }) => (id, Action::Answer { text: compose(&text)?, later }),
        TaskCommand::Revise(Words { id, text, later }) => (id, Action::Revise { text: compose(&text)?, later }),
        TaskCommand::Retry { id, fresh } => (id, Action::Retry { fresh }),
        TaskCommand::Discard { id } => (id, Action::Discard),
        TaskCommand::Undo { id } => (id, Action::Undo),
        TaskCommand::Unlink { id, from } => (id, Action::Unlink { from }),
        TaskCommand::Allow { id, name, everywhere } => (id, Action::Allow { name, everywhere }),
        TaskCommand::Reset { id } => (id, Action::Reset),
        TaskCommand::HandOver { id, to: Handover { dir, check } } => {
            let dir = (dir.is_some() || queue.task(id)?.place.is_none())
                .then(|| input::folder(queue, dir.as_deref()))
                .transpose()?;
            (id, Action::HandOver { dir, check, fingerprint: show_what_will_run(queue, id, out)? })
        }
    };
    let goes_on = matches!(action, Action::Answer { later: false, .. } | Action::Revise { later: false, .. });
    let view = queue.act(id, action).map_err(|error| input::rescue(&draft.unwrap_or_default(), error))?;
    if goes_on && !queue.daemon_runs() { follow::drive(queue, id, out) } else { report(&view, out) }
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

fn edit(queue: &Queue, args: EditArgs, draft: &mut Option<String>) -> Result<Edit> {
    let EditArgs { id, prompt, title, check, no_check, model, priority, after, dir, branch } = args;
    let dir = dir.map(|dir| input::folder(queue, Some(&dir))).transpose()?;
    let prompt = prompt.map(|prompt| input::text(&[prompt])).transpose()?;
    let mut edit =
        Edit { title, prompt, check: check.or(no_check.then(String::new)), model, priority, after, dir, branch };
    if edit == Edit::default() {
        let task = queue.task(id)?;
        task.expect_editable()?;
        edit.prompt = Some(input::editor(&task.prompt)?);
        draft.clone_from(&edit.prompt);
    }
    Ok(edit)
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

/// An agent may have written this text, and it is about to become commands. Returns the fingerprint of what was shown.
fn show_what_will_run(queue: &Queue, id: TaskId, out: &mut Out) -> Result<Option<String>> {
    let task = queue.task(id)?;
    if !out.json && (task.is_proposal() || task.job.is_none()) {
        out.styled(DIM, format_args!("{}\n{}", task.title, task.prompt))?;
        [&task.tools, &task.rules].into_iter().flatten().try_for_each(|advice| out.styled(DIM, advice))?;
    }
    Ok(Some(task.fingerprint()))
}

fn approve_all(queue: &Arc<Queue>, words: &[String], force: bool, out: &mut Out) -> Result<()> {
    // A bare number is always a task, so that `approve 6 7` cannot mean project 6's task 7.
    let (project, ids) = match words {
        [first, rest @ ..] if !rest.is_empty() && typed::keyword(first).starts_with("proj-") => {
            (Some(first.parse::<ProjectId>()?), rest)
        }
        _ => (None, words),
    };
    // A mistyped id is found before anything lands.
    let find = |word: &String| {
        let id = word.parse()?;
        project.map_or_else(|| queue.task(id), |project| queue.project_task(project, id)).map(|task| task.id)
    };
    let mut unwell = false;
    for id in ids.iter().map(find).collect::<Result<Vec<_>>>()? {
        approve(queue, id, force, out)?;
        unwell |= out.unwell;
    }
    out.unwell = unwell;
    Ok(())
}

fn approve(queue: &Arc<Queue>, id: TaskId, force: bool, out: &mut Out) -> Result<()> {
    let task = queue.task(id)?;
    if task.state == State::Done {
        return out.either(&queue.view(id)?.json(Lang::En), format_args!("{id} is already approved."));
    }
    if task.project.map(|project| queue.project(project)).transpose()?.is_some_and(|view| !view.project.auto_approve) {
        input::expect_person()?;
    }
    let view = queue.act(id, Action::Approve { force })?;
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
    while queue.is_moving(id)? && started.elapsed() < Duration::from_secs(10) {
        if !queue.daemon_runs() {
            crate::runner::recover(queue)?;
        }
        std::thread::sleep(Duration::from_millis(30));
    }
    report(&queue.view(id)?, out)
}
