//! Adding a task: its folder, branch and check are settled here, and shown.

use serde::Deserialize;

use crate::{
    base::{Code, Error, Result, Text, limits, typed},
    context::Context,
    queue::{changes, places},
    say,
    task::{Audience, Destination, Job, Place, Priority, Task, TaskId, Wording},
    view::{self, TaskView},
    workspace::{
        self,
        repo::{Head, Repo},
    },
};

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewTask {
    pub prompt: String,
    pub title: Option<String>,
    /// An absolute path. A queue task needs one.
    pub dir: Option<String>,
    /// Where the change lands; by default the branch that is checked out.
    pub branch: Option<String>,
    /// By default the folder's configured check, else the detected one.
    pub check: Option<String>,
    pub no_check: bool,
    pub priority: Priority,
    pub after: Vec<TaskId>,
    pub model: Option<String>,
    pub hold: bool,
    pub in_place: bool,
    #[serde(rename = "for")]
    pub audience: Audience,
}

pub struct Added {
    pub view: TaskView,
    /// What the person should know now rather than in the morning.
    pub notes: Vec<Text>,
}

pub fn add(context: &Context, new: &NewTask) -> Result<Added> {
    let mut notes = Vec::new();
    let mut task = draft(context, new, &mut notes)?;
    if new.hold {
        task.hold()?;
    }
    let repo = match task.job() {
        Some(job) if !job.in_place() => Some(Repo::expect(&job.place.root)?),
        _ => None,
    };
    // git looks at the checkout while the store syncs.
    let looking = repo.map(|repo| std::thread::spawn(move || repo.uncommitted()));
    let id = context.store.write(|tx| changes::insert(tx, task, &new.after, changes::added()))?.id;
    let view = view::task(context, id)?;
    if let Some(Ok(Ok(count @ 1..))) = looking.map(|looking| looking.join()) {
        notes.push(say!(
            "The task will not see your uncommitted changes ({count}). Commit them first if it needs them.",
            "未コミットの変更（{count} 件）はタスクから見えません。必要なら先にコミットしてください。"
        ));
    }
    Ok(Added { view, notes })
}

/// An agent's suggestion for the queue. It cannot choose the check, and nothing runs until a person releases it.
pub fn propose(context: &Context, prompt: &str, title: Option<&str>, dir: &str) -> Result<Task> {
    let new = NewTask {
        prompt: prompt.to_owned(),
        title: title.map(str::to_owned),
        dir: Some(dir.to_owned()),
        ..NewTask::default()
    };
    let mut task = draft(context, &new, &mut Vec::new())?;
    let event = task.mark_proposed();
    context.store.write(|tx| changes::create(tx, task, event))
}

/// A task as `new` describes it, not yet stored.
pub fn draft(context: &Context, new: &NewTask, notes: &mut Vec<Text>) -> Result<Task> {
    let mut task = match (new.audience, typed::filled(new.dir.as_deref())) {
        (Audience::Workers, None) => Task::for_workers(None),
        (Audience::Workers, Some(dir)) => {
            Task::for_workers(Some(places::for_workers(context, &places::resolve(context, &dir)?.dir())))
        }
        (Audience::Queue, dir) => {
            let place = places::resolve(context, &dir.unwrap_or_default())?;
            Task::for_queue(new_job(context, &place, new, notes)?)
        }
    };
    task.priority = new.priority;
    task.reword(Wording {
        title: typed::filled(new.title.as_deref()),
        prompt: Some(typed::prose(&new.prompt)),
        ..Wording::default()
    })?;
    Ok(task)
}

/// How a task in `place` runs and where it lands.
pub fn new_job(context: &Context, place: &Place, new: &NewTask, notes: &mut Vec<Text>) -> Result<Job> {
    context.settings().expect_valid()?;
    let (check, check_inherited) = match command(new.check.as_deref())? {
        _ if new.no_check => (None, true),
        Some(given) => (Some(given), false),
        None => (places::default_check(context, place), true),
    };
    let model = model(new.model.as_deref())?;
    Ok(Job { check, check_inherited, model, ..Job::new(place.clone(), destination(context, place, new, notes)?) })
}

fn destination(context: &Context, place: &Place, new: &NewTask, notes: &mut Vec<Text>) -> Result<Destination> {
    let repo = if new.in_place { None } else { Repo::at(&place.root) };
    if let Some(name) = typed::filled(new.branch.as_deref()) {
        let Some(repo) = repo else {
            let message =
                say!("A task that works in place has no branch.", "直接作業するタスクにブランチは指定できません。");
            return Err(Error::invalid(Code::NoBranch, message)
                .hint(say!("Leave the branch out.", "ブランチの指定を外してください。")));
        };
        repo.expect_tip(&name)?;
        return Ok(Destination::Branch { name, start: None });
    }
    match repo.as_ref().map(Repo::head).transpose()? {
        Some(Head { commit: Some(_), branch: Some(name) }) => return Ok(Destination::Branch { name, start: None }),
        Some(Head { commit: Some(commit), branch: None }) => {
            let name = format!("offpeak/from-{}", &commit[..8]);
            notes.push(say!(
                "HEAD is detached, so the change lands on a branch of its own, {name}.",
                "HEAD がブランチ上にないため、専用のブランチ {name} に反映します。"
            ));
            return Ok(Destination::Branch { name, start: Some(commit) });
        }
        Some(Head { commit: None, .. }) => {
            notes.push(say!("The repository has no commit yet.", "リポジトリにまだコミットがありません。"))
        }
        None => {}
    }
    workspace::expect_manageable(&place.root, &context.home.user)?;
    if context.home.private.starts_with(&place.root) {
        let message = say!("That folder holds offpeak's own data.", "そのフォルダには offpeak のデータがあります。");
        return Err(Error::invalid(Code::FolderTooWide, message)
            .hint(say!("Choose the project's own folder.", "プロジェクトのフォルダを指定してください。")));
    }
    Ok(Destination::InPlace)
}

pub fn command(typed: Option<&str>) -> Result<Option<String>> {
    limits::within(typed.map_or(0, str::len), limits::COMMAND_BYTES, || say!("The command", "コマンド"))?;
    Ok(typed::filled(typed))
}

pub fn model(typed: Option<&str>) -> Result<Option<String>> {
    limits::within(typed.map_or(0, str::len), limits::NAME_BYTES, || say!("The model's name", "モデル名"))?;
    Ok(typed::filled(typed).map(|model| typed::keyword(&model)))
}
