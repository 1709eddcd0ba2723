//! How tasks and the queue look in a terminal.

use std::io::{IsTerminal, Write};

use anstyle::Style;
use jiff::tz::TimeZone;

use super::{
    args::List,
    output::{BAD, BOLD, DIM, GOOD, NOTE, Out, PLAIN, WARN, bar, style_of},
};
use crate::{
    base::{Lang, Result, Time, clip, clock, duration},
    queue::{Filter, Queue, Status, TaskView},
    task::{
        Priority, Progress, State, TaskId,
        evidence::{DenialKind, Severity},
    },
};

const PAGE: i64 = 50;

pub fn local(at: Time) -> String {
    clock(at, jiff::Timestamp::now().as_second(), &TimeZone::system()).en
}

pub fn list(queue: &Queue, list: List, out: &mut Out) -> Result<()> {
    let List { state: states, audience, project, search, page, all } = list;
    let is_narrowed = !states.is_empty() || audience.is_some() || project.is_some() || search.is_some() || page > 1;
    let offset = i64::from(page - 1) * PAGE;
    let filter = Filter { states, audience, project, search, offset, limit: PAGE };
    let walk = |each: &mut dyn FnMut(&[TaskView]) -> Result<()>| {
        if all {
            return queue.list_all(&filter, each);
        }
        let listing = queue.list(&filter)?;
        if listing.more {
            let of = listing.total.map(|total| format!(" of {total}")).unwrap_or_default();
            eprintln!("Showing {} to {}{of}. For more: --page {}, or --all.", offset + 1, offset + PAGE, page + 1);
        }
        each(&listing.tasks)
    };
    if out.json {
        use serde::{Serializer, ser::SerializeSeq};
        let mut json = serde_json::Serializer::new(&mut *out);
        let mut array = json.serialize_seq(None)?;
        walk(&mut |views| Ok(views.iter().try_for_each(|view| array.serialize_element(&view.json(Lang::En)))?))?;
        array.end()?;
        return out.line("");
    }
    let mut rows = Vec::new();
    walk(&mut |views| {
        rows.extend(views.iter().map(row));
        Ok(())
    })?;
    match (rows.is_empty(), is_narrowed) {
        (true, true) => out.line("No task matches."),
        (true, false) => out.line("No tasks. Add one: offpeak add \"what to do\""),
        _ => out.table(&["ID", "STATE", "PRI", "TITLE", "FOLDER", ""], rows),
    }
}

fn row(view: &TaskView) -> (Style, Vec<String>) {
    let task = &view.task;
    let priority = if task.priority == Priority::Normal { "" } else { task.priority.as_str() };
    let state = if view.next { "queued ▸ next".to_owned() } else { task.state.to_string() };
    let folder = view.folder.as_deref().unwrap_or_default().rsplit('/').next().unwrap_or_default();
    (
        style_of(task.state),
        vec![task.id.to_string(), state, priority.to_owned(), clip(&task.title, 50), folder.to_owned(), remark(view)],
    )
}

/// The one thing worth knowing about a task in a list.
fn remark(view: &TaskView) -> String {
    let task = &view.task;
    let held = task
        .claim
        .as_ref()
        .filter(|_| task.state == State::Running)
        .map(|claim| format!("{} since {}", task.holder().unwrap_or("MCP"), local(claim.since)));
    let question = task.progress().and_then(|progress| Some(clip(&progress.question.as_ref()?.text, 100)));
    let reason = view.reason.as_ref().map(|reason| reason.text.en.clone());
    let mut parts: Vec<_> =
        [view.phase().map(|phase| phase.en), held, question.or(reason)].into_iter().flatten().collect();
    if task.state == State::Done {
        parts.extend(view.verdict().map(|(_, verdict)| verdict.en).or(task.holder().map(str::to_owned)));
        parts.extend(task.job.is_some().then(|| format!("{}, ${:.2}", duration(view.seconds), view.dollars())));
    }
    parts.join("; ")
}

/// Where a task works and lands, and what checks it.
pub fn placement(view: &TaskView, out: &mut Out) -> Result<()> {
    let job = view.task.job.as_deref();
    let how = job
        .map(|job| job.branch.as_ref().map_or(" (in place)".to_owned(), |branch| format!(" (lands on {branch})")))
        .unwrap_or_default();
    view.folder.iter().try_for_each(|folder| out.field("Folder", PLAIN, format_args!("{folder}{how}")))?;
    let is_ahead = !view.task.state.has_ended() && view.task.state != State::Approval;
    let none = if is_ahead { "none, so the change will wait for your approval" } else { "none" };
    job.map_or(Ok(()), |job| out.field("Check", PLAIN, job.check.as_deref().unwrap_or(none)))
}

pub fn task(queue: &Queue, id: TaskId, out: &mut Out) -> Result<()> {
    let detail = queue.detail(id)?;
    if out.json {
        let mut task = serde_json::to_value(detail.view.json(Lang::En))?;
        task["timeline"] = detail.timeline_json(Lang::En);
        return out.data(&task);
    }
    card(&detail.view, true, out)?;
    if matches!(detail.view.task.state, State::Question | State::Approval) {
        out.field("Version", DIM, format_args!("--fingerprint {}", detail.view.task.fingerprint()))?;
    }
    let lines: Vec<_> = detail.timeline.iter().map(|entry| format!("{}  {}", local(entry.at), entry.note)).collect();
    out.field("Timeline", DIM, lines.join("\n"))
}

/// The evidence on one card. After a live run, the prompt and the reply have just been seen.
pub fn card(view: &TaskView, with_words: bool, out: &mut Out) -> Result<()> {
    let task = &view.task;
    out.styled(BOLD, format_args!("{}  {}", task.id, task.title))?;
    let state = [
        Some(task.state.to_string()),
        view.phase().map(|phase| phase.en),
        view.reason.as_ref().map(|reason| reason.text.en.clone()),
    ];
    out.field("State", style_of(task.state), state.into_iter().flatten().collect::<Vec<_>>().join(": "))?;
    placement(view, out)?;
    let facts = [
        ("Priority", (task.priority != Priority::Normal).then(|| task.priority.to_string())),
        ("After", Some(task.after.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", "))),
        ("Project", task.project.map(|project| project.to_string())),
        ("Model", task.job.as_ref().and_then(|job| job.model.clone())),
        ("Machine", view.machine.clone()),
        (
            "Worker",
            task.claim.as_ref().map(|claim| format!("{} since {}", task.holder().unwrap_or("MCP"), local(claim.since))),
        ),
        ("Prompt", (with_words && task.prompt != task.title).then(|| task.prompt.clone())),
        ("Reply", (with_words && task.state != State::Question).then(|| task.details.clone())),
    ];
    facts
        .into_iter()
        .filter_map(|(label, value)| Some((label, value.filter(|value| !value.is_empty())?)))
        .try_for_each(|(label, value)| out.field(label, PLAIN, value))?;
    task.progress()
        .filter(|progress| progress.is_underway())
        .map_or(Ok(()), |progress| evidence(view, progress, out))?;
    next_steps(view).map_or(Ok(()), |steps| out.field("Next", NOTE, steps.replace("ID", &task.id.to_string())))
}

fn evidence(view: &TaskView, progress: &Progress, out: &mut Out) -> Result<()> {
    let evidence = &progress.evidence;
    let files = evidence.change.files.iter().take(12).map(|file| format!("\n  {}", file.path));
    let more = (evidence.change.file_count > 12).then(|| "\n  …".to_owned());
    out.field(
        "Changed",
        PLAIN,
        format_args!("{}{}", evidence.change_summary(), files.chain(more).collect::<String>()),
    )?;
    if evidence.baseline.is_some() || evidence.check.is_some() {
        out.field(
            "Checked",
            view.verdict().map_or(PLAIN, |(passed, _)| if passed { GOOD } else { BAD }),
            evidence.check_summary(),
        )?;
    }
    if let Some(run) = evidence.check.as_ref().filter(|run| !run.passed()) {
        let lines: Vec<_> = run.output.lines().collect();
        out.field("", DIM, lines[lines.len().saturating_sub(10)..].join("\n"))?;
    }
    if !progress.conflicted.is_empty() {
        out.field("Conflicts", WARN, format_args!("{}, for the agent to resolve", progress.conflicted.join(", ")))?;
    }
    // A verdict on an earlier change no longer counts, which is not the same as getting none.
    if evidence.review.is_some() || progress.attempts.empty_verdicts > 0 {
        out.field("Review", PLAIN, evidence.review_summary())?;
    }
    for finding in evidence.review.iter().flatten() {
        let style = if finding.severity == Severity::Serious { BAD } else { DIM };
        out.field(
            "",
            style,
            format_args!("{}: {} {}", finding.severity, finding.file.as_deref().unwrap_or_default(), finding.summary),
        )?;
    }
    evidence.change.tamper.iter().try_for_each(|hit| {
        out.field("Tamper", WARN, format_args!("{} in {}\n{}", hit.kind.label(), hit.file, hit.lines.join("\n")))
    })?;
    evidence
        .denials
        .iter()
        .try_for_each(|denial| out.field("Denied", WARN, format_args!("{} {}", denial.kind, denial.name)))?;
    if let Some(left_out) = &evidence.left_out {
        out.field("Left out", WARN, left_out.summary())?;
    }
    out.field("Effort", PLAIN, view.effort())?;
    progress.landed.iter().try_for_each(|commit| out.field("Landed", GOOD, format_args!("{commit:.12}")))?;
    progress.question.iter().try_for_each(|question| {
        let choices: String =
            (1..).zip(&question.choices).map(|(number, choice)| format!("\n  {number}. {choice}")).collect();
        out.field("Question", WARN, format_args!("{}{choices}", question.text))
    })
}

fn next_steps(view: &TaskView) -> Option<String> {
    let progress = view.task.progress();
    let changed = progress.is_some_and(Progress::has_change);

    let steps = match view.task.state {
        State::Question => "offpeak answer ID TEXT",
        State::Approval if view.has_reason("no_branch") => "offpeak edit ID --branch B, then offpeak approve ID",
        State::Approval if view.has_reason("uncommitted_work") => {
            "Commit or stash your own changes to those files, then offpeak approve ID"
        }
        State::Approval if view.has_reason("left_out") => {
            "offpeak approve ID goes on without those files; offpeak revise ID TEXT can ask for git add -f"
        }
        State::Approval if changed => "offpeak diff ID, then approve, revise or discard",
        State::Approval => "offpeak approve ID closes it; offpeak revise ID TEXT sends it back",
        State::Failed if view.has_reason("foundation") => "offpeak patrol fix ID queues a fix for that app",
        State::Failed | State::Cancelled if view.task.has_edits_in_place() => {
            "Its edits are still in your folder: offpeak retry ID goes on; offpeak discard ID takes them out"
        }
        State::Failed if view.has_reason("check_cannot_run") || view.has_reason("check_silent") => {
            "offpeak edit ID --check CMD, if need be; then offpeak retry ID"
        }
        State::Failed if changed => "offpeak diff ID, then retry, revise or discard",
        State::Failed | State::Cancelled => "offpeak retry ID",
        State::Held => "offpeak release ID",
        State::Done if changed => "offpeak diff ID shows it; offpeak undo ID takes it out",
        _ => return None,
    };
    let deniable = view.task.state != State::Done
        && progress
            .is_some_and(|progress| progress.evidence.denials.iter().any(|denial| denial.kind != DenialKind::Tool));
    Some(format!(
        "{steps}{}",
        if deniable { "\noffpeak allow ID [--everywhere] allows what was denied, and retries" } else { "" }
    ))
}

pub fn diff(queue: &Queue, id: TaskId, out: &mut Out) -> Result<()> {
    let diff = queue.diff(id)?;
    if out.json {
        return out.data(&serde_json::json!({ "id": id, "diff": diff }));
    }
    if diff.is_empty() {
        eprintln!("{id} has changed nothing.");
    }
    // Into a file or a pipe it goes as it is, so that it still applies.
    if !std::io::stdout().is_terminal() {
        return Ok(out.write_all(diff.as_bytes())?);
    }
    let styles = [("diff --git", BOLD), ("+++", BOLD), ("---", BOLD), ("@@", NOTE), ("+", GOOD), ("-", BAD)];
    diff.lines().try_for_each(|line| {
        out.styled(styles.iter().find(|(start, _)| line.starts_with(start)).map_or(PLAIN, |(_, style)| *style), line)
    })
}

pub fn status(status: &Status, out: &mut Out) -> Result<()> {
    if out.json {
        return out.data(&status.json(Lang::En));
    }
    out.styled(BOLD, &status.summary.text)?;
    for (name, window, cap) in status.windows() {
        let used = window.map_or("unknown".to_owned(), |window| format!("{:.0}%", window.used));
        let resets = window
            .and_then(|window| window.resets_at)
            .map(|at| format!(", resets {} (in {})", local(at), duration(at - status.now)));
        let share = window.map_or(0.0, |window| window.used / 100.0);
        let style = if window.is_some_and(|window| window.used >= cap) { WARN } else { PLAIN };
        out.field(
            &name.en,
            style,
            format_args!("{}  {used}, cap {cap}%{}", bar(share, Some(cap / 100.0), 30), resets.unwrap_or_default()),
        )?;
    }
    out.field(
        "",
        DIM,
        format_args!(
            "{}; hours: {}; pacing {}",
            status.reading_age(),
            status.limits.hours,
            if status.limits.pacing { "on" } else { "off" }
        ),
    )?;
    for view in &status.running {
        let on = view.machine.as_ref().map(|machine| format!(" on {machine}")).unwrap_or_default();
        out.field(
            "Running",
            NOTE,
            format_args!(
                "{} {} ({}{on}, {})",
                view.task.id,
                view.task.title,
                view.phase().unwrap_or_default(),
                duration(view.seconds)
            ),
        )?;
    }
    if let Some(next) = &status.next {
        let why =
            next.reason.as_ref().filter(|reason| **reason != status.summary).map(|reason| format!("\n{}", reason.text));
        out.field("Next", PLAIN, format_args!("{} {}{}", next.task.id, next.task.title, why.unwrap_or_default()))?;
    }
    for (label, tally) in
        [("Queue", status.queue), ("Workers", status.workers)].into_iter().filter(|(_, tally)| tally.total() > 0)
    {
        let counts = State::ALL.iter().map(|state| (tally.of(&[*state]), state)).filter(|(count, _)| *count > 0);
        let words = counts.map(|(count, state)| match state {
            State::Question => format!("{count} to answer"),
            State::Approval => format!("{count} to approve"),
            _ => format!("{count} {state}"),
        });
        out.field(label, PLAIN, words.collect::<Vec<_>>().join(", "))?;
    }
    if status.needs_you > 0 {
        out.field("Needs you", WARN, format_args!("{}; see offpeak list and offpeak patrol", status.needs_you))?;
    }
    for machine in &status.machines {
        let (style, presence) = if machine.present {
            (PLAIN, "up".to_owned())
        } else {
            (WARN, format!("away since {}", local(machine.seen_at)))
        };
        let trouble = machine.trouble.as_ref().map(|trouble| format!("; {}", trouble.text)).unwrap_or_default();
        out.field(
            "Machine",
            style,
            format_args!(
                "{}{} ({}): {presence}{trouble}",
                machine.name,
                if machine.this { ", this one" } else { "" },
                machine.account
            ),
        )?;
    }
    if !status.daemon && status.summary.code != "no_daemon" {
        out.field("Daemon", WARN, "not running; start it with offpeak serve")?;
    }
    status.notes.iter().try_for_each(|note| out.field("Note", PLAIN, note))
}
