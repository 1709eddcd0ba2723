//! How tasks and the queue look in a terminal.

use std::io::{IsTerminal, Write};

use anstyle::Style;
use jiff::tz::TimeZone;

use super::{
    args::List,
    output::{BAD, BOLD, DIM, GOOD, NOTE, Out, PLAIN, WARN, bar, style_of},
};
use crate::{
    base::{Code, Lang, Result, Time, clip, clock, duration, time},
    context::Context,
    schedule::Wait,
    task::{ApprovalReason, FailureReason, Priority, Progress, State, Status, Task, TaskId, Verb, evidence::Severity},
    view::{self, Filter, QueueStatus, TaskView},
};

const PAGE: i64 = 50;

pub fn local(at: Time) -> String {
    clock(at, time::now(), &TimeZone::system()).en
}

pub fn list(context: &Context, list: List, out: &mut Out) -> Result<()> {
    let List { state: states, audience, project, search, page, all } = list;
    let is_narrowed = !states.is_empty() || audience.is_some() || project.is_some() || search.is_some() || page > 1;
    let offset = i64::from(page - 1) * PAGE;
    let filter = Filter { states, audience, project, search, offset, limit: PAGE };
    let walk = |each: &mut dyn FnMut(&[TaskView]) -> Result<()>| {
        if all {
            return view::list_all(context, &filter, each);
        }
        let listing = view::list(context, &filter)?;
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
    let state = if view.next { "queued ▸ next".to_owned() } else { task.state().to_string() };
    let folder = view.folder.as_deref().unwrap_or_default().rsplit('/').next().unwrap_or_default();
    (
        style_of(task.state()),
        vec![task.id.to_string(), state, priority.to_owned(), clip(&task.title, 50), folder.to_owned(), remark(view)],
    )
}

/// The one thing worth knowing about a task in a list.
fn remark(view: &TaskView) -> String {
    let task = &view.task;
    let held = if task.state() == State::Running { holder(task) } else { None };
    let question = task.question().map(|question| clip(&question.text, 100));
    let reason = view.reason.as_ref().map(|reason| reason.text.en.clone());
    let mut parts: Vec<_> =
        [view.phase().map(|phase| phase.en), held, question.or(reason)].into_iter().flatten().collect();
    if task.state() == State::Done {
        parts.extend(view.verdict().map(|(_, verdict)| verdict.en).or(task.holder().map(str::to_owned)));
        parts.extend(task.job().is_some().then(|| format!("{}, ${:.2}", duration(view.seconds), view.dollars())));
    }
    parts.join("; ")
}

fn holder(task: &Task) -> Option<String> {
    task.current_claim().map(|claim| format!("{} since {}", task.holder().unwrap_or("MCP"), local(claim.since)))
}

/// Where a task works and lands, and what checks it.
pub fn placement(view: &TaskView, out: &mut Out) -> Result<()> {
    let job = view.task.job();
    let how = job
        .map(|job| job.branch().map_or(" (in place)".to_owned(), |branch| format!(" (lands on {branch})")))
        .unwrap_or_default();
    if let Some(folder) = &view.folder {
        out.field("Folder", PLAIN, format_args!("{folder}{how}"))?;
    }
    let is_ahead = !view.task.state().has_ended() && view.task.state() != State::Approval;
    let none = if is_ahead { "none, so the change will wait for your approval" } else { "none" };
    if let Some(job) = job {
        out.field("Check", PLAIN, job.check.as_deref().unwrap_or(none))?;
    }
    Ok(())
}

pub fn task(context: &Context, id: TaskId, out: &mut Out) -> Result<()> {
    let detail = view::detail(context, id)?;
    if out.json {
        let mut task = serde_json::to_value(detail.view.json(Lang::En))?;
        task["timeline"] = serde_json::to_value(detail.timeline_json(Lang::En))?;
        return out.data(&task);
    }
    card(&detail.view, true, out)?;
    if matches!(detail.view.task.state(), State::Question | State::Approval) {
        out.field(
            "Version",
            DIM,
            format_args!("{}; give it as --fingerprint to decide on just this", detail.view.task.fingerprint()),
        )?;
    }
    let lines: Vec<_> = detail.timeline.iter().map(|entry| format!("{}  {}", local(entry.at), entry.note)).collect();
    out.field("Timeline", DIM, lines.join("\n"))
}

/// The evidence on one card. After a live run, the prompt and the reply have just been seen.
pub fn card(view: &TaskView, with_words: bool, out: &mut Out) -> Result<()> {
    let task = &view.task;
    out.styled(BOLD, format_args!("{}  {}", task.id, task.title))?;
    let state = [
        Some(task.state().to_string()),
        view.phase().map(|phase| phase.en),
        view.reason.as_ref().map(|reason| reason.text.en.clone()),
    ];
    out.field("State", style_of(task.state()), state.into_iter().flatten().collect::<Vec<_>>().join(": "))?;
    placement(view, out)?;
    let facts = [
        ("Priority", (task.priority != Priority::Normal).then(|| task.priority.to_string())),
        ("After", Some(task.after.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", "))),
        ("Project", task.project.map(|project| project.to_string())),
        ("Model", task.job().and_then(|job| job.model.clone())),
        ("Machine", view.machine.clone()),
        ("Worker", holder(task)),
        ("Prompt", (with_words && task.prompt != task.title).then(|| task.prompt.clone())),
        ("Reply", (with_words && task.state() != State::Question).then(|| task.details.clone())),
    ];
    for (label, value) in
        facts.into_iter().filter_map(|(label, value)| Some((label, value.filter(|value| !value.is_empty())?)))
    {
        out.field(label, PLAIN, value)?;
    }
    if let Some(progress) = task.progress()
        && progress.is_underway()
    {
        evidence(view, progress, out)?;
    }
    if let Some(steps) = next_steps(view) {
        out.field("Next", NOTE, steps.replace("ID", &task.id.to_string()))?;
    }
    Ok(())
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
    if !progress.work.conflicted.is_empty() {
        out.field(
            "Conflicts",
            WARN,
            format_args!("{}, for the agent to resolve", progress.work.conflicted.join(", ")),
        )?;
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
    for hit in &evidence.change.tamper {
        out.field("Tamper", WARN, format_args!("{} in {}\n{}", hit.kind.label(), hit.file, hit.lines.join("\n")))?;
    }
    for denial in &evidence.denials {
        out.field("Denied", WARN, format_args!("{} {}", denial.kind, denial.name))?;
    }
    if let Some(left_out) = &evidence.left_out {
        out.field("Left out", WARN, left_out.summary())?;
    }
    out.field("Effort", PLAIN, view.effort())?;
    if let Some(commit) = &progress.landing.commit {
        out.field("Landed", GOOD, format_args!("{commit:.12}"))?;
    }
    if let Some(question) = view.task.question() {
        let choices: String =
            (1..).zip(&question.choices).map(|(number, choice)| format!("\n  {number}. {choice}")).collect();
        out.field("Question", WARN, format_args!("{}{choices}", question.text))?;
    }
    Ok(())
}

/// Advice, for those of its actions that are the likely next step. `ID` stands for the task's id.
fn next_steps(view: &TaskView) -> Option<String> {
    let task = &view.task;
    let changed = task.progress().is_some_and(Progress::has_change);
    let code = match &task.status {
        Status::Approval(ApprovalReason::Refused(problem)) | Status::Failed(FailureReason::Error(problem)) => {
            Some(problem.code)
        }
        _ => None,
    };
    let (verb, steps) = match (&task.status, code) {
        (Status::Question(_), _) => (Verb::Answer, "offpeak answer ID TEXT"),
        (Status::Approval(_), Some(Code::NoBranch)) => {
            (Verb::EditLanding, "offpeak edit ID --branch B, then offpeak approve ID")
        }
        (Status::Approval(_), Some(Code::UncommittedWork)) => {
            (Verb::Approve, "Commit or stash your own changes to those files, then offpeak approve ID")
        }
        (Status::Approval(ApprovalReason::LeftOut(_)), _) => (
            Verb::Approve,
            "offpeak approve ID goes on without those files; offpeak revise ID TEXT can ask for git add -f",
        ),
        (Status::Approval(_), _) if changed => (Verb::Approve, "offpeak diff ID, then approve, revise or discard"),
        (Status::Approval(_), _) => {
            (Verb::Approve, "offpeak approve ID closes it; offpeak revise ID TEXT sends it back")
        }
        (Status::Failed(FailureReason::Foundation(_)), _) => {
            (Verb::FixFoundation, "offpeak patrol fix ID queues a fix for that app")
        }
        _ if task.has_left_edits_in_place() => (
            Verb::Retry,
            "Its edits are still in your folder: offpeak retry ID goes on; offpeak discard ID takes them out",
        ),
        (Status::Failed(_), Some(Code::CheckCannotRun | Code::CheckSilent)) => {
            (Verb::Retry, "offpeak edit ID --check CMD, if need be; then offpeak retry ID")
        }
        (Status::Failed(_), _) if changed => (Verb::Retry, "offpeak diff ID, then retry, revise or discard"),
        (Status::Failed(_) | Status::Cancelled(_), _) => (Verb::Retry, "offpeak retry ID"),
        (Status::Held(_), _) => (Verb::Release, "offpeak release ID"),
        (Status::Done { .. }, _) => (Verb::Undo, "offpeak diff ID shows it; offpeak undo ID takes it out"),
        (Status::Queued | Status::Running, _) => return None,
    };
    if !task.allows(verb) {
        return None;
    }
    let allow = if task.allows(Verb::Allow) && task.state() != State::Done {
        "\noffpeak allow ID [--everywhere] allows what was denied, and retries"
    } else {
        ""
    };
    Some(format!("{steps}{allow}"))
}

pub fn diff(context: &Context, id: TaskId, out: &mut Out) -> Result<()> {
    let diff = view::diff(context, id)?;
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
    for line in diff.lines() {
        out.styled(styles.iter().find(|(start, _)| line.starts_with(start)).map_or(PLAIN, |(_, style)| *style), line)?;
    }
    Ok(())
}

pub fn status(status: &QueueStatus, out: &mut Out) -> Result<()> {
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
    if !status.daemon && !matches!(status.wait, Some(Wait::NoDaemon | Wait::NoDaemonHere)) {
        out.field("Daemon", WARN, "not running; start it with offpeak serve")?;
    }
    for note in &status.notes {
        out.field("Note", PLAIN, note)?;
    }
    Ok(())
}
