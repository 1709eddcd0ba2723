//! Publishing a site. Only a person's button or command leads here; no agent's door and no schedule does.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use crate::{
    base::{Code, Error, Result, log, shell_word, typed},
    context::{
        Context,
        records::{self, Publication},
    },
    process::shell::{Ran, Shell},
    queue::{changes, places},
    say,
    settings::random_token,
    task::{Place, Task, TaskId},
    workspace::repo::Repo,
};

const KEPT_OUTPUT: usize = 64 * 1024;

/// Refuses while the checkout, which is what gets published, lacks one of the listed changes.
fn expect_checked_out(context: &Context, place: &Place, listed: &[(TaskId, String)]) -> Result<()> {
    let Some(repo) = Repo::at(&place.root) else { return Ok(()) };
    for (id, title) in listed {
        // What was done in place is in the folder, and of a deleted task only its commit's message is left.
        let task = context.store.read(|tx| tx.find(*id))?;
        let trailer = format!("Offpeak-Task: {id}");
        let is_there = match task.as_ref().and_then(Task::job).map(|job| (job.branch(), &job.progress.landing.commit)) {
            Some((None, _)) => true,
            Some((Some(_), Some(commit))) => repo.has_trailer("HEAD", &trailer)? || repo.has_change_of(commit)?,
            Some((Some(branch), None)) => {
                repo.has_trailer("HEAD", &format!("Offpeak-Undo: {id}"))? || repo.is_up_to_date_with(branch)?
            }
            None => repo.has_trailer("HEAD", &trailer)? || !repo.has_trailer("--branches", &trailer)?,
        };
        if !is_there {
            let root = place.root.display();
            let message = say!(
                "The checkout in {root} lacks {id} ({title}), so nothing was published.",
                "{root} のチェックアウトに {id}（{title}）が含まれていないため、公開していません。"
            );
            return Err(Error::conflict(Code::NotCheckedOut, message).hint(say!(
                "Check out the branch that it landed on, or merge it, and publish again.",
                "反映先のブランチをチェックアウトするかマージしてから、もう一度公開してください。"
            )));
        }
    }
    Ok(())
}

/// Runs the folder's publish command in the person's checkout. With one target, `dir` may be left out.
pub fn publish(context: &Context, name: &str, dir: Option<&str>, show: &mut dyn FnMut(&str)) -> Result<Publication> {
    let mut patrol = context.store.read(|tx| records::named_patrol(context, tx, name))?;
    let only = match &patrol.targets[..] {
        [target] => Some(target.place.dir()),
        _ => None,
    };
    let wanted =
        typed::filled(dir).map(|dir| places::resolve(context, &dir).map_or(dir.into(), |place| place.dir())).or(only);
    let target = patrol.target(&wanted.unwrap_or(std::env::current_dir()?))?.clone();
    let settings = context.settings();
    let (key, place) = (target.place.dir(), context.local_place(&target.place));
    let (command, dir) = (settings.folder(&place).publish, place.dir());
    if command.is_empty() {
        let dir = dir.display();
        let setting = shell_word(&format!("folders.{dir}.publish"));
        return Err(Error::conflict(
            Code::NoPublishCommand,
            say!("{dir} has no publish command.", "{dir} に公開コマンドが設定されていません。"),
        )
        .hint(say!(
            "Set one: offpeak config set {setting} COMMAND",
            "設定してください: offpeak config set {setting} COMMAND"
        )));
    }
    expect_checked_out(context, &place, &target.unpublished)?;
    let _turn = context.home.try_lock("publish")?.ok_or_else(|| {
        Error::conflict(Code::Publishing, say!("A publish is running already.", "すでに公開処理を実行中です。"))
    })?;

    let store = |publication: &Publication| context.store.write(|tx| tx.put(&key.to_string_lossy(), publication));
    let mut publication = Publication { at: context.store.read(|tx| Ok(tx.now))?, ..Publication::default() };
    store(&publication)?;
    let (silence, mut stored) = (Duration::from_secs(settings.check.silence_seconds), Instant::now());
    let ran = Shell {
        dir: &dir,
        run_id: &random_token(),
        access: None,
        untrusted: false,
        env: &[],
        silence,
        limit: Duration::MAX,
    }
    .run(&command, &mut |line| {
        if let Some(line) = line {
            show(line);
            let output = &mut publication.output;
            *output += &format!("{line}\n");
            output.drain(..output.floor_char_boundary(output.len().saturating_sub(KEPT_OUTPUT)));
        }
        if stored.elapsed() > Duration::from_millis(500) {
            stored = Instant::now();
            log::failure("storing the output of a publish", store(&publication));
        }
        ControlFlow::Continue(())
    });
    publication.succeeded = Some(matches!(&ran, Ok(Ran::Ended(run)) if run.passed()));
    store(&publication)?;
    if publication.succeeded == Some(true) {
        // What landed while it ran may not be in it.
        changes::change_patrol(context, name, |patrol, _| {
            patrol.target(&key).map(|now| now.unpublished.retain(|item| !target.unpublished.contains(item)))
        })?;
    }
    ran.map(|_| publication)
}
