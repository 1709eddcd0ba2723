//! Following a task live, and running it in this process when no daemon does.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    output::{BOLD, DIM, Out, PLAIN},
    show,
};
use crate::{
    base::{Code, Error, Lang, Result, log},
    context::Context,
    queue::{
        tasks::{self, Action},
        turns,
    },
    runner::Runner,
    say,
    schedule::Wait,
    task::{Audience, State, TaskId},
    view::{self, Filter, TaskView},
};

const POLL: Duration = Duration::from_millis(50);

pub fn run_now(context: &Arc<Context>, id: Option<TaskId>, out: &mut Out) -> Result<()> {
    let id = match id {
        Some(id) => id,
        None => {
            let status = view::status(context)?;
            let interrupted = status.running.into_iter().find(|view| view.wait == Some(Wait::Interrupted));
            // A task that only trouble keeps back can be tried now.
            let first = view::list(context, &Filter::of(&[State::Queued], Some(Audience::Queue), 1))?.tasks.pop();
            interrupted.or(status.next).or(first).map(|view| view.task.id).ok_or_else(|| {
                Error::conflict(Code::NothingToRun, status.summary.text).hint(say!(
                    "Add a task with offpeak add, or name one.",
                    "offpeak add で追加するか、タスクを指定してください。"
                ))
            })?
        }
    };
    let start = view::log(context, id, -1)?.end;
    tasks::act(context, id, Action::Run)?;
    drive_from(context, id, start, out)
}

pub fn drive(context: &Arc<Context>, id: TaskId, out: &mut Out) -> Result<()> {
    drive_from(context, id, view::log(context, id, -1)?.end, out)
}

/// Follows a task until it stops, then shows how it ended. Ctrl-C pauses it if it runs here, and otherwise only detaches.
fn drive_from(context: &Arc<Context>, id: TaskId, mut offset: i64, out: &mut Out) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM, signal_hook::consts::SIGHUP] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let goes_on = || Ok::<_, Error>(!stop.load(Ordering::Relaxed) && turns::is_moving(context, id)?);
    std::thread::scope(|threads| {
        let worker = threads.spawn(|| {
            let mut runner = None;
            while goes_on()? {
                // The daemon may also die, or start, while we wait.
                if runner.is_none() && !context.daemon_runs() {
                    runner = Some(Runner::new(context.clone(), stop.clone())?);
                }
                if !runner.as_mut().map_or(Ok(false), |runner| runner.turn(Some(id)))? {
                    std::thread::sleep(POLL);
                }
            }
            Ok(())
        });
        let mut told = None;
        while !worker.is_finished() {
            // If nobody reads our output any more, the task still deserves to finish.
            if let Err(error) = print_log(context, id, &mut offset, out)
                && error.code != Code::ClosedPipe
            {
                log::failure::<()>("following a log", Err(error));
            }
            if let Ok(TaskView { wait: Some(wait), reason: Some(reason), .. }) = view::task(context, id)
                && is_worth_telling(&wait)
                && told != Some(reason.code)
            {
                eprintln!("{}", reason.text);
                told = Some(reason.code);
            }
            std::thread::sleep(POLL);
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
    .and_then(|()| print_log(context, id, &mut offset, out))?;
    let view = view::task(context, id)?;
    out.unwell = !matches!(view.task.state(), State::Done | State::Approval | State::Question);
    if out.json {
        return out.data(&view.json(Lang::En));
    }
    out.line("")?;
    show::card(&view, false, out)
}

/// The waits that can hold up a task that was asked for now.
fn is_worth_telling(wait: &Wait) -> bool {
    wait.is_for_other_machine()
        || matches!(wait, Wait::Next { .. } | Wait::Stalled(_) | Wait::Slow { .. } | Wait::Silent { .. })
}

/// With `--json`, progress goes to standard error, which leaves standard output to the result.
fn print_log(context: &Context, id: TaskId, offset: &mut i64, out: &mut Out) -> Result<()> {
    loop {
        let part = view::log(context, id, *offset)?;
        if part.text.is_empty() {
            return Ok(out.flush()?);
        }
        let dropped = (part.start > *offset).then(|| {
            format!("[the first {} of this log were dropped]\n", crate::base::limits::size(part.start as u64))
        });
        *offset = part.end;
        for line in dropped.iter().chain([&part.text]).flat_map(|text| text.split_inclusive('\n')) {
            let style = [("── ", BOLD), ("  ", DIM)]
                .into_iter()
                .find(|(start, _)| line.starts_with(start))
                .map_or(PLAIN, |(_, style)| style);
            let line = out.paint(style, line);
            if out.json { eprint!("{line}") } else { out.write_all(line.as_bytes())? }
        }
    }
}

pub fn log(context: &Context, id: TaskId, follow: bool, out: &mut Out) -> Result<()> {
    let (mut offset, mut told) = (0, None);
    loop {
        // Asked before reading, so that the last lines are not missed.
        let view = view::task(context, id)?;
        if !out.json {
            print_log(context, id, &mut offset, out)?;
        }
        // Following never waits, or ends, without saying why.
        if let Some(reason) = view.reason.filter(|reason| follow && told != Some(reason.code)) {
            eprintln!("{id} is {}. {}", view.task.state().label(), reason.text);
            told = Some(reason.code);
        }
        if !follow || !matches!(view.task.state(), State::Queued | State::Running) {
            break;
        }
        std::thread::sleep(2 * POLL);
    }
    if out.json {
        let mut log = String::new();
        while let Some(part) = Some(view::log(context, id, offset)?).filter(|part| !part.text.is_empty()) {
            log += &part.text;
            offset = part.end;
        }
        return out.data(&serde_json::json!({ "id": id, "log": log }));
    }
    if offset == 0 {
        eprintln!("{id} has no log.");
    }
    Ok(())
}
