//! Allowing what the sandbox denied a task.

use std::path::Path;

use crate::{
    base::{Code, Error, Result},
    context::Context,
    queue::{changes, sandbox},
    say,
    settings::Settings,
    task::{Place, State, Task, TaskId, Verb, evidence::DenialKind},
};

pub fn allow(context: &Context, id: TaskId, name: Option<&str>, everywhere: bool) -> Result<Task> {
    let task = context.task(id)?;
    task.expect(Verb::Allow)?;
    let allowable = task.progress().into_iter().flat_map(|progress| progress.evidence.allowable_denials());
    let denials: Vec<_> = allowable.filter(|denial| name.is_none_or(|name| name == denial.name)).cloned().collect();
    let place = match task.place().and_then(|place| context.settings().localise(place)) {
        Some(place) if !denials.is_empty() => place,
        _ => return Err(task.nothing_denied()),
    };
    let table = if everywhere { "agent".to_owned() } else { format!("folders.{}", place.dir().display()) };
    // One path that has to stay closed does not keep the others from being allowed.
    let (mut allowed, mut refusal) = (Vec::new(), None);
    for denial in denials {
        let (key, value) = match denial.kind {
            DenialKind::Host => ("allow_hosts", Ok(denial.name.clone())),
            _ => ("allow_paths", grantable(context, Path::new(&denial.name), &place)),
        };
        match value {
            Ok(value) => {
                Settings::add_to_list(&context.home, &format!("{table}.{key}"), &value)?;
                allowed.push(denial);
            }
            Err(error) => refusal = Some(error),
        }
    }
    if let Some(error) = refusal
        && allowed.is_empty()
    {
        return Err(error);
    }
    changes::write(context, id, |task, _| {
        let has_stopped = matches!(task.state(), State::Question | State::Approval | State::Failed | State::Cancelled);
        let event = if has_stopped { Some(task.retry(false)?) } else { None };
        task.job_mut()?.progress.evidence.denials.retain(|denial| !allowed.contains(denial));
        Ok(event)
    })
}

/// What to open so that `path` can be written. A sandbox can open only what exists, so it is made.
fn grantable(context: &Context, path: &Path, place: &Place) -> Result<String> {
    let is_guarded = |path: &Path| {
        let hidden = sandbox::hidden_paths(context).into_iter().chain([place.root.clone(), context.home.work.clone()]);
        hidden.into_iter().any(|guarded| path.starts_with(&guarded) || guarded.starts_with(path))
    };
    if !path.is_absolute()
        || path.iter().any(|part| part == "..")
        || is_guarded(&path.canonicalize().unwrap_or(path.to_owned()))
    {
        let path = path.display();
        return Err(Error::forbidden(
            Code::GuardedPath,
            say!(
                "{path} holds secrets or your own checkout, so it stays closed.",
                "{path} には秘密情報か作業中のファイルがあるため、許可できません。"
            ),
        )
        .hint(say!("Send the task back with another way to do it.", "別の方法を指示して差し戻してください。")));
    }
    if !path.exists() {
        if let Some(folder) = path.parent()
            && path.extension().is_some()
        {
            std::fs::create_dir_all(folder).and_then(|()| std::fs::File::create_new(path)).map_err(Error::at(path))?;
        } else {
            std::fs::create_dir_all(path).map_err(Error::at(path))?;
        }
    }
    Ok(path.to_string_lossy().into_owned())
}
