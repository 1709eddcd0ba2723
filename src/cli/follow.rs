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
    base::{Code, Error, Lang, Result},
    queue::{Action, Filter, Queue},
    runner::Runner,
    say,
    task::{Audience, State, TaskId},
};

const POLL: Duration = Duration::from_millis(50);

pub fn run_now(queue: &Arc<Queue>, id: Option<TaskId>, out: &mut Out) -> Result<()> {
    let id = match id {
        Some(id) => id,
        None => {
            let status = queue.status()?;
            let interrupted = status.running.into_iter().find(|view| view.has_reason("interrupted"));
            // A task that only trouble keeps back can be tried now.
            let first = queue.list(&Filter::of(&[State::Queued], Some(Audience::Queue), 1))?.tasks.pop();
            interrupted.or(status.next).or(first).map(|view| view.task.id).ok_or_else(|| {
                Error::conflict(Code::NothingToRun, status.summary.text).hint(say!(
                    "Add a task with offpeak add, or name one.",
                    "offpeak add で追加するか、タスクを指定してください。"
                ))
            })?
        }
    };
    let start = queue.log(id, -1)?.end;
    queue.act(id, Action::Run)?;
    drive_from(queue, id, start, out)
}

pub fn drive(queue: &Arc<Queue>, id: TaskId, out: &mut Out) -> Result<()> {
    drive_from(queue, id, queue.log(id, -1)?.end, out)
}

/// Follows a task until it stops, then shows how it ended. Ctrl-C pauses it if it runs here, and otherwise only detaches.
fn drive_from(queue: &Arc<Queue>, id: TaskId, mut offset: i64, out: &mut Out) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM, signal_hook::consts::SIGHUP] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let goes_on = || Ok::<_, Error>(!stop.load(Ordering::Relaxed) && queue.is_moving(id)?);
    std::thread::scope(|threads| {
        let worker = threads.spawn(|| {
            let mut runner = None;
            while goes_on()? {
                // The daemon may also die, or start, while we wait.
                if runner.is_none() && !queue.daemon_runs() {
                    runner = Some(Runner::new(queue.clone(), stop.clone())?);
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
            let _ = print_log(queue, id, &mut offset, out);
            let wait = queue
                .view(id)
                .ok()
                .filter(|view| {
                    ["next", "other_machine", "suspended", "slow", "silent"].iter().any(|code| view.has_reason(code))
                })
                .and_then(|view| view.reason);
            if let Some(reason) = wait.filter(|reason| told.as_ref() != Some(&reason.code)) {
                eprintln!("{}", reason.text);
                told = Some(reason.code);
            }
            std::thread::sleep(POLL);
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
    .and_then(|()| print_log(queue, id, &mut offset, out))?;
    let view = queue.view(id)?;
    out.unwell = !matches!(view.task.state, State::Done | State::Approval | State::Question);
    if out.json {
        return out.data(&view.json(Lang::En));
    }
    out.line("")?;
    show::card(&view, false, out)
}

/// With `--json`, progress goes to standard error, which leaves standard output to the result.
fn print_log(queue: &Queue, id: TaskId, offset: &mut i64, out: &mut Out) -> Result<()> {
    loop {
        let part = queue.log(id, *offset)?;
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

pub fn log(queue: &Queue, id: TaskId, follow: bool, out: &mut Out) -> Result<()> {
    let (mut offset, mut told) = (0, None);
    loop {
        // Asked before reading, so that the last lines are not missed.
        let view = queue.view(id)?;
        if !out.json {
            print_log(queue, id, &mut offset, out)?;
        }
        // Following never waits, or ends, without saying why.
        if let Some(reason) = view.reason.filter(|reason| follow && told.as_ref() != Some(&reason.code)) {
            eprintln!("{id} is {}. {}", view.task.state.label(), reason.text);
            told = Some(reason.code);
        }
        if !follow || !matches!(view.task.state, State::Queued | State::Running) {
            break;
        }
        std::thread::sleep(2 * POLL);
    }
    if out.json {
        let mut log = String::new();
        while let Some(part) = Some(queue.log(id, offset)?).filter(|part| !part.text.is_empty()) {
            (log, offset) = (log + &part.text, part.end);
        }
        return out.data(&serde_json::json!({ "id": id, "log": log }));
    }
    if offset == 0 {
        eprintln!("{id} has no log.");
    }
    Ok(())
}
