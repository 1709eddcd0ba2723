//! The commands for patrols.

use std::{io::Write, sync::Arc};

use super::{
    args::PatrolCommand,
    follow, input,
    output::{BOLD, DIM, NOTE, Out, PLAIN, WARN},
    show,
    tasks::report,
};
use crate::{
    auth::Deed,
    base::{Lang, Result, typed},
    context::Context,
    patrol::PatrolWait,
    queue::{
        patrols::{self, PatrolAction},
        tasks::{self, Action},
    },
    view::{self, PatrolView},
};

pub fn run(context: &Arc<Context>, command: PatrolCommand, out: &mut Out) -> Result<()> {
    let folder = |dir: &str| input::folder(context, Some(dir));
    let (name, action) = match command {
        PatrolCommand::List => return list(context, None, out),
        PatrolCommand::Fix { round } => return report(&tasks::act(context, round, Action::FixFoundation)?, out),
        PatrolCommand::Publish { name, dir } => {
            return publish(context, &name, dir.as_deref().map(folder).transpose()?.as_deref(), out);
        }
        PatrolCommand::Add(definition) => (definition.name.clone(), PatrolAction::Create(definition.into())),
        PatrolCommand::Set(definition) => (definition.name.clone(), PatrolAction::Set(definition.into())),
        PatrolCommand::Reset { name } => (name, PatrolAction::Reset),
        PatrolCommand::Target { name, dir, check, frequency } => {
            (name, PatrolAction::Target { dir: folder(&dir)?, check, frequency })
        }
        PatrolCommand::Untarget { name, dir } => (name, PatrolAction::Untarget { dir: folder(&dir)? }),
        PatrolCommand::Next { name, dir } => (name, PatrolAction::Next { dir: folder(&dir)? }),
        PatrolCommand::Run { name } => (name, PatrolAction::Run),
        PatrolCommand::Pick { name, items, note } => {
            (name, PatrolAction::Pick { items, instruction: note, survey: None })
        }
        PatrolCommand::Dismiss { name } => (name, PatrolAction::Dismiss { survey: None }),
        PatrolCommand::Rm { name } => (name, PatrolAction::Delete),
    };
    let (runs, deletes) = (matches!(action, PatrolAction::Run), matches!(action, PatrolAction::Delete));
    match patrols::act(context, &name, action)? {
        Some(round) if runs => {
            follow::drive(context, round, out)?;
            if out.json { Ok(()) } else { out.line("").and_then(|()| list(context, Some(&name), out)) }
        }
        Some(fix) => report(&view::task(context, fix)?, out),
        None if deletes => out.either(&serde_json::json!({ "deleted": name }), format_args!("Deleted {name}.")),
        None => list(context, Some(&name), out),
    }
}

fn list(context: &Context, only: Option<&str>, out: &mut Out) -> Result<()> {
    let mut patrols = view::patrols(context)?;
    patrols.retain(|view| only.is_none_or(|name| view.patrol.name == typed::keyword(name)));
    match (out.json, only, &patrols[..]) {
        (true, Some(_), [view]) => out.data(&view.json(Lang::En)),
        (true, ..) => out.data(&patrols.iter().map(|view| view.json(Lang::En)).collect::<Vec<_>>()),
        _ => patrols.iter().try_for_each(|view| card(context, view, out)),
    }
}

fn card(context: &Context, view: &PatrolView, out: &mut Out) -> Result<()> {
    let (patrol, home) = (&view.patrol, &context.home);
    let name = &patrol.name;
    out.styled(BOLD, format_args!("{name}  ({}, {}, {})", patrol.kind, patrol.pace, counted(patrol.rounds, "round")))?;
    out.field("Next", PLAIN, &view.reason.text)?;
    for target in &patrol.targets {
        let next = if view.upcoming.as_ref() == Some(&target.place) { "  ▸ next" } else { "" };
        let (dir, check) = (home.abbreviate(&target.place.dir()), target.check.as_deref().unwrap_or("no check"));
        out.field(
            "Target",
            PLAIN,
            format_args!("{dir} (used {}, {}; {check}){next}", target.frequency, counted(target.visits, "visit")),
        )?;
        for (id, title) in &target.unpublished {
            out.field("", WARN, format_args!("unpublished: {id} {title}"))?;
        }
    }
    if let Some(last) = &patrol.last {
        let (dir, result) = (home.abbreviate(&last.dir), last.result.clone().unwrap_or_default());
        out.field(
            "Last",
            PLAIN,
            format_args!(
                "{} in {dir} {}({}): {result}",
                show::local(last.at),
                last.articles.iter().map(|article| format!("{article} ")).collect::<String>(),
                last.task
            ),
        )?;
    }
    for (number, candidate) in (1..).zip(patrol.picks.iter().flat_map(|picks| &picks.candidates)) {
        out.field(&format!("  {number}."), WARN, &candidate.title)?;
        out.field("", DIM, &candidate.detail)?;
    }
    match view.wait {
        Some(PatrolWait::Picks) => out.field(
            "",
            NOTE,
            format_args!("offpeak patrol pick {name} 1 2 [--note TEXT], or offpeak patrol dismiss {name}"),
        )?,
        Some(PatrolWait::Off) => out.field("", NOTE, format_args!("offpeak patrol target {name} FOLDER"))?,
        _ => {}
    }
    out.line("")
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn publish(context: &Context, name: &str, dir: Option<&str>, out: &mut Out) -> Result<()> {
    input::expect_right_to(Deed::Publish)?;
    if !out.json {
        list(context, Some(name), out)?;
    }
    let publication = patrols::publish(context, name, dir, &mut |line| {
        if !out.json {
            // The publish goes on even if nobody reads this.
            let _ = out.line(line).and_then(|()| Ok(out.flush()?));
        }
    })?;
    out.unwell = publication.succeeded != Some(true);
    out.either(&publication, if out.unwell { "The publish command failed." } else { "Published." })
}
