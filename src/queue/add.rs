//! Adding a task: its folder, branch and check are settled here, and shown.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Queue, TaskView, added, create};
use crate::{
    base::{Code, Error, Result, Text, limits, typed},
    say,
    store::Tx,
    task::{Audience, Event, Job, Place, Priority, Reason, State, Task, TaskId, Wording},
    workspace::{
        self, detect,
        repo::{self, Repo},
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

impl Queue {
    pub fn add(&self, new: &NewTask) -> Result<Added> {
        let mut notes = Vec::new();
        let mut task = self.draft(new, &mut notes)?;
        if new.hold {
            task.hold()?;
        }
        let copied = task.place.as_ref().filter(|_| task.job.as_ref().is_some_and(|job| !job.in_place()));
        let repo = copied.map(|place| Repo::expect(&place.root)).transpose()?;
        // git looks at the checkout while the store syncs.
        let looking = repo.map(|repo| std::thread::spawn(move || repo.uncommitted()));
        let id = self.store.write(|tx| insert(tx, task, &new.after, added()))?.id;
        let view = self.view(id)?;
        if let Some(Ok(Ok(count @ 1..))) = looking.map(|looking| looking.join()) {
            notes.push(say!(
                "The task will not see your uncommitted changes ({count}). Commit them first if it needs them.",
                "未コミットの変更（{count} 件）はタスクから見えません。必要なら先にコミットしてください。"
            ));
        }
        Ok(Added { view, notes })
    }

    /// An agent's suggestion for the queue. It cannot choose the check, and nothing runs until a person releases it.
    pub fn propose(&self, prompt: &str, title: Option<&str>, dir: &str) -> Result<Task> {
        let new = NewTask {
            prompt: prompt.to_owned(),
            title: title.map(str::to_owned),
            dir: Some(dir.to_owned()),
            ..NewTask::default()
        };
        let mut task = self.draft(&new, &mut Vec::new())?;
        let event = mark_proposed(&mut task);
        self.store.write(|tx| create(tx, task, event))
    }

    pub(super) fn draft(&self, new: &NewTask, notes: &mut Vec<Text>) -> Result<Task> {
        let mut task = Task { priority: new.priority, ..Task::default() };
        task.reword(Wording {
            title: typed::filled(new.title.as_deref()),
            prompt: Some(typed::prose(&new.prompt)),
            ..Wording::default()
        })?;
        let dir = typed::filled(new.dir.as_deref());
        if new.audience == Audience::Workers {
            task.place = dir.map(|dir| self.place(&dir).map(|place| self.workers_place(&place.dir()))).transpose()?;
            return Ok(task);
        }
        let place = self.place(&dir.unwrap_or_default())?;
        task.job = Some(Box::new(self.job(&place, new, notes)?));
        task.place = Some(place);
        Ok(task)
    }

    /// An existing folder, with the repository that it is in.
    pub(super) fn place(&self, typed: &str) -> Result<Place> {
        let dir = typed::path(typed, &self.home.user);
        if !dir.is_absolute() {
            return Err(Error::invalid(
                Code::NoFolder,
                say!("The folder must be a full path.", "フォルダは絶対パスで指定してください。"),
            )
            .hint(say!("Write it like ~/code/app.", "~/code/app のように書いてください。")));
        }
        let real = dir.canonicalize().ok().filter(|real| real.is_dir() && real.to_str().is_some());
        let real = real.ok_or_else(|| workspace::missing_folder(&dir))?;
        let place = repo::locate(&real);
        // Dotfiles kept in git do not make everything in the home folder one project, and nothing lands from a folder
        // that its repository ignores.
        let is_stray =
            |repo: Repo| (place.root == self.home.user || repo.ignores(&real)) && repo.tracks_nothing_in(&real);
        let place = if real != place.root && Repo::at(&place.root).is_some_and(is_stray) {
            Place { root: real, ..Place::default() }
        } else {
            place
        };
        Ok(self.named(place))
    }

    /// The list that workers in `dir` share. The folder may be on another machine.
    pub(super) fn workers_place(&self, dir: &Path) -> Place {
        let Ok(real) = dir.canonicalize() else { return Place { root: dir.to_owned(), ..Place::default() } };
        let root = repo::locate(&real).root;
        self.named(Place { root: repo::main_checkout(&root).unwrap_or(root), sub: PathBuf::new(), name: None })
    }

    fn named(&self, place: Place) -> Place {
        let name = self.settings().folders.get(&place.root).map(|folder| folder.name.clone());
        Place { name: name.filter(|name| !name.is_empty()), ..place }
    }

    /// The folder's configured check, else the detected one.
    pub(super) fn default_check(&self, place: &Place) -> Option<String> {
        typed::filled(Some(&self.settings().folder(place).check)).or_else(|| detect::checks(place).into_iter().next())
    }

    /// How a task in `place` runs and where it lands.
    pub(super) fn job(&self, place: &Place, new: &NewTask, notes: &mut Vec<Text>) -> Result<Job> {
        self.settings().expect_valid()?;
        let given = command(new.check.as_deref())?.filter(|_| !new.no_check);
        let check_inherited = given.is_none();
        let check = given.or_else(|| (!new.no_check).then(|| self.default_check(place))?);
        let mut job = Job { check, check_inherited, model: model(new.model.as_deref())?, ..Job::default() };
        let wanted = typed::filled(new.branch.as_deref());
        let repo = Repo::at(&place.root).filter(|_| !new.in_place);
        let head = repo.as_ref().map(Repo::head).transpose()?.unwrap_or_default();
        match (&repo, wanted, head.branch, head.commit) {
            (Some(repo), Some(branch), ..) => job.branch = Some(repo.expect_tip(&branch).map(|_| branch)?),
            (None, Some(_), ..) => {
                return Err(Error::invalid(
                    Code::NoBranch,
                    say!("A task that works in place has no branch.", "直接作業するタスクにブランチは指定できません。"),
                )
                .hint(say!("Leave the branch out.", "ブランチの指定を外してください。")));
            }
            (_, None, Some(branch), Some(_)) => job.branch = Some(branch),
            (_, None, None, Some(commit)) => {
                let branch = format!("offpeak/from-{}", &commit[..8]);
                notes.push(say!(
                    "HEAD is detached, so the change lands on a branch of its own, {branch}.",
                    "HEAD がブランチ上にないため、専用のブランチ {branch} に反映します。"
                ));
                (job.branch, job.branch_start) = (Some(branch), Some(commit));
            }
            (_, None, _, None) => {
                workspace::expect_manageable(&place.root, &self.home.user)?;
                if self.home.private.starts_with(&place.root) {
                    let message =
                        say!("That folder holds offpeak's own data.", "そのフォルダには offpeak のデータがあります。");
                    return Err(Error::invalid(Code::FolderTooWide, message)
                        .hint(say!("Choose the project's own folder.", "プロジェクトのフォルダを指定してください。")));
                }
                notes.extend(
                    repo.is_some()
                        .then(|| say!("The repository has no commit yet.", "リポジトリにまだコミットがありません。")),
                );
            }
        }
        Ok(job)
    }
}

pub(super) fn mark_proposed(task: &mut Task) -> Event {
    let why =
        say!("Proposed by an agent; release it to let it run", "エージェントからの提案です。許可すると実行されます");
    (task.state, task.reason) = (State::Held, Some(Reason::new("proposed", why.clone())));
    Event::notable("proposed", why)
}

pub(super) fn insert(tx: &mut Tx, mut task: Task, after: &[TaskId], event: Event) -> Result<Task> {
    set_prerequisites(tx, &mut task, after)?;
    create(tx, task, event)
}

pub(super) fn set_prerequisites(tx: &mut Tx, task: &mut Task, after: &[TaskId]) -> Result<()> {
    if after.len() > limits::PREREQUISITES {
        let most = limits::PREREQUISITES;
        return Err(Error::invalid(
            Code::TooLarge,
            say!("A task can come after at most {most} others.", "前提タスクは {most} 件までです。"),
        ));
    }
    let id = task.id;
    for &other in after.iter().filter(|other| !task.after.contains(other)) {
        tx.task(other)?;
        if tx.comes_after(other, id)? {
            return Err(Error::invalid(
                Code::Cycle,
                say!(
                    "{id} and {other} would wait for each other: a cycle.",
                    "{id} と {other} が互いを待つ循環になります。"
                ),
            )
            .hint(say!("Drop one of the links.", "どちらかの関連を外してください。")));
        }
    }
    task.after = after.to_vec();
    task.after.sort();
    task.after.dedup();
    Ok(())
}

pub(super) fn command(typed: Option<&str>) -> Result<Option<String>> {
    limits::within(typed.map_or(0, str::len), limits::COMMAND_BYTES, || say!("The command", "コマンド"))?;
    Ok(typed::filled(typed))
}

pub(super) fn model(typed: Option<&str>) -> Result<Option<String>> {
    limits::within(typed.map_or(0, str::len), limits::NAME_BYTES, || say!("The model's name", "モデル名"))?;
    Ok(typed::filled(typed).map(|model| typed::keyword(&model)))
}
