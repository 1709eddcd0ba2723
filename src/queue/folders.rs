//! What helps a person fill in a task: folders, and their checks.

use std::{ops::ControlFlow, path::PathBuf, time::Duration};

use serde::Serialize;

use super::{places, sandbox, tasks};
use crate::{
    base::{Code, Error, Result, typed},
    context::Context,
    process::{
        confine,
        shell::{Ran, Shell},
    },
    say,
    settings::{Permissions, random_token},
    task::evidence::CheckRun,
    workspace::detect,
};

const TRIAL: Duration = Duration::from_secs(600);

const LISTED_FOLDERS: usize = 500;

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct FolderInfo {
    pub dir: PathBuf,
    pub parent: Option<PathBuf>,
    /// The names of the folders in it, for a picker.
    pub folders: Vec<String>,
    pub is_repository: bool,
    /// The check that a task gets unless it names one.
    pub check: Option<String>,
    pub presets: Vec<String>,
}

/// With no `dir`, the person's home folder.
pub fn info(context: &Context, dir: Option<&str>) -> Result<FolderInfo> {
    let place = places::resolve(context, &typed::filled(dir).unwrap_or("~".to_owned()))?;
    let (dir, check) = (place.dir(), places::default_check(context, &place));
    let entries = std::fs::read_dir(&dir).map_err(Error::at(&dir))?.flatten().filter(|entry| entry.path().is_dir());
    let mut folders: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'))
        .collect();
    folders.sort_by_key(|name| name.to_lowercase());
    folders.truncate(LISTED_FOLDERS);
    let mut presets: Vec<_> = check.iter().cloned().collect();
    presets.extend(detect::checks(&place).into_iter().filter(|preset| Some(preset) != check.as_ref()));
    Ok(FolderInfo {
        parent: dir.parent().map(Into::into),
        folders,
        is_repository: place.root.join(".git").exists(),
        check,
        presets,
        dir,
    })
}

/// The folders of the latest tasks, then those with settings.
pub fn recent(context: &Context) -> Result<Vec<PathBuf>> {
    let settings = context.settings();
    let latest = context.store.read(|tx| tx.latest(100))?;
    // Not where an agent has pointed: the first of these is what the page suggests.
    let used = latest
        .iter()
        .filter(|task| task.job().is_some() && !task.is_proposal())
        .filter_map(|task| Some(settings.localise(task.place()?)?.dir()));
    let mut folders = Vec::new();
    for folder in used.chain(settings.folders.keys().cloned()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    Ok(folders)
}

/// Runs a check in the person's folder, confined as a task's would be, to see whether it works at all.
pub fn try_check(context: &Context, dir: &str, command: &str) -> Result<CheckRun> {
    let (place, settings) = (places::resolve(context, dir)?, context.settings());
    let command = tasks::command(Some(command))?.ok_or_else(|| {
        Error::invalid(Code::EmptyText, say!("There is no check to try.", "試すチェックがありません。"))
    })?;
    let scratch = tempfile::tempdir_in(&context.home.work)?;
    let access = sandbox::access(context, &settings, &place, &place.root, scratch.path());
    let confined = settings.agent.permissions == Permissions::Sandbox && settings.folder(&place).confine;
    if confined {
        confine::verify()?;
    }
    let env = crate::workspace::environment(&place, &place.root, scratch.path());
    let shell = Shell {
        dir: &place.dir(),
        run_id: &random_token(),
        access: confined.then_some(&access),
        untrusted: true,
        env: &env,
        silence: TRIAL,
        limit: TRIAL,
    };
    match shell.run(&command, &mut |_| ControlFlow::Continue(()))? {
        Ran::Ended(run) => Ok(run),
        _ => Err(Error::failed(
            Code::CheckSilent,
            say!("It had not finished after 10 minutes, and was ended.", "10 分たっても終わらないため、終了しました。"),
        )
        .hint(say!(
            "Make sure that it does not wait for input or watch files.",
            "入力待ちやファイル監視になっていないか確認してください。"
        ))),
    }
}
