//! Import and export. Every format is read into one bundle, which is stored whole or not at all.

mod export;
mod list;
mod taskqueue;

use std::{
    collections::HashMap,
    io::Read,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::taskqueue::contract_task;
use super::{Entry, NewTask, Queue, projects::Bin};
use crate::{
    base::{Error, Result, Text, digest, limits, typed},
    keywords,
    quota::Sample,
    say,
    store::{Record, Tx},
    task::{Event, Outcome, Project, ProjectId, State, Task, TaskId},
};

const EXPORT_VERSION: u32 = 1;

keywords! {
    #[derive(Default)]
    Format { #[default] Offpeak = "offpeak", Taskqueue = "taskqueue" }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bundle {
    projects: Vec<Project>,
    /// With id 0 where the source has none.
    tasks: Vec<Task>,
    events: Vec<Entry>,
    logs: Vec<(TaskId, String)>,
    diffs: Vec<(TaskId, String)>,
    samples: Vec<(String, Sample)>,
    records: Vec<(String, String, Value)>,
    #[serde(skip)]
    notes: Vec<String>,
}

/// What earlier imports brought, by a digest of its identity, and the id that it has here.
#[derive(Default, Serialize, Deserialize)]
struct Origins(HashMap<String, i64>);

impl Record for Origins {
    const KIND: &str = "origins";
}

#[derive(Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Imported {
    pub projects: usize,
    pub tasks: usize,
    /// Projects and tasks that were here already.
    pub skipped: usize,
    /// Ids that were taken, each with the one given instead.
    pub renumbered: Vec<(String, String)>,
    pub notes: Vec<String>,
}

impl Imported {
    pub fn summary(&self) -> Text {
        let Self { projects, tasks, skipped, .. } = self;
        let mut text = say!(
            "Imported {tasks} tasks and {projects} projects.",
            "タスク {tasks} 件、プロジェクト {projects} 件を読み込みました。"
        );
        if *skipped > 0 {
            text = text.then(&say!("{skipped} were here already.", "{skipped} 件は読み込み済みです。"));
        }
        if let count @ 1.. = self.renumbered.len() {
            text = text.then(&say!("{count} got new ids.", "{count} 件は ID が変わりました。"));
        }
        self.notes.iter().fold(text, |text, note| text.then(&Text::verbatim(note)))
    }
}

impl Queue {
    /// `template` gives the folder and options of tasks that come from a list.
    pub fn import_file(&self, path: &Path, template: &NewTask) -> Result<Imported> {
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        let name = path.display().to_string();
        limits::within(file.metadata()?.len() as usize, limits::IMPORT_BYTES, || Text::verbatim(&name))?;
        let mut bytes = Vec::new();
        file.take(limits::IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::at(path))?;
        limits::within(bytes.len(), limits::IMPORT_BYTES, || Text::verbatim(&name))?;
        self.import(&typed::decode(&bytes, &name)?, &name, template)
    }

    pub fn import(&self, text: &str, name: &str, template: &NewTask) -> Result<Imported> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::invalid(
                "bad_import",
                say!("{name} cannot be imported: {cause}.", "{name} を読み込めません: {cause}。"),
            )
            .hint(say!(
                "Nothing was changed. Correct the file and import it again.",
                "何も変更していません。ファイルを直してからやり直してください。"
            ))
        };
        let text = text.trim_start_matches('\u{feff}');
        let start: String = text.chars().filter(|c| !c.is_whitespace()).take(2).collect();
        let bundle =
            if start.starts_with('{') || matches!(&*start, "[{" | "[\"") || name.to_lowercase().ends_with(".json") {
                #[derive(Deserialize)]
                struct Envelope {
                    offpeak: Option<u32>,
                }
                match serde_json::from_str::<Envelope>(text).map_err(|error| unreadable(&error))?.offpeak {
                    Some(EXPORT_VERSION) => serde_json::from_str(text).map_err(|error| unreadable(&error))?,
                    Some(_) => return Err(unreadable(&"a newer offpeak wrote it")),
                    None => taskqueue::read(text).map_err(|cause| unreadable(&cause))?,
                }
            } else {
                self.read_list(text, template)?
            };
        if bundle.tasks.is_empty() && start.is_empty() {
            return Err(unreadable(&"it is empty"));
        }
        self.store.write(|tx| self.store_bundle(tx, bundle))
    }

    fn read_list(&self, text: &str, template: &NewTask) -> Result<Bundle> {
        let (items, ticked) = list::read(text);
        // The folder is the same for all, so git is asked about it once.
        let mut model = self.draft(&NewTask { prompt: "-".to_owned(), ..template.clone() }, &mut Vec::new())?;
        template.hold.then(|| model.hold()).transpose()?;
        let task = |prompt: String| {
            let mut task = Task { title: String::new(), ..model.clone() };
            task.reword(crate::task::Wording { prompt: Some(prompt), ..Default::default() }).map(|()| task)
        };
        let notes = (ticked > 0).then(|| format!("Left out {ticked} ticked as done.")).into_iter().collect();
        Ok(Bundle { tasks: items.into_iter().map(task).collect::<Result<_>>()?, notes, ..Bundle::default() })
    }

    /// Imports taskqueue-mcp's file the first time that this store meets it.
    pub fn seed(&self) -> Result<Option<Imported>> {
        let done = self.home.private.join("seeded");
        let Some(file) = self
            .home
            .seed
            .clone()
            .or_else(|| self.taskqueue_file())
            .filter(|file| !done.exists() && !self.home.demo && file.exists())
        else {
            return Ok(None);
        };
        let imported = self.import_file(&file, &NewTask::default());
        // A file that merely lay at the usual path is complained about once; one that was asked for, until it is read.
        if imported.is_ok() || self.home.seed.is_none() {
            std::fs::write(done, "")?;
        }
        imported.map(Some)
    }

    fn taskqueue_file(&self) -> Option<PathBuf> {
        let data = match std::env::var_os("XDG_DATA_HOME").filter(|dir| !dir.is_empty()) {
            _ if cfg!(target_os = "macos") => self.home.user.join("Library/Application Support"),
            dir => dir.map_or(self.home.user.join(".local/share"), PathBuf::from),
        };
        ["taskqueue-mcp", "mcp-taskmanager"]
            .iter()
            .map(|folder| data.join(folder).join("tasks.json"))
            .find(|file| file.exists())
    }

    fn store_bundle(&self, tx: &mut Tx, mut bundle: Bundle) -> Result<Imported> {
        let mut report = Imported { notes: std::mem::take(&mut bundle.notes), ..Imported::default() };
        let mut origins: Origins = tx.get_or_default("")?;
        // The tasks of deleted projects take part, so that their ids stay taken and follow any renumbering.
        for (_, _, tasks) in bundle.records.extract_if(.., |(kind, ..)| kind == Bin::KIND) {
            bundle.tasks.extend(serde_json::from_value::<Bin>(tasks)?.0);
        }
        let projects = place_projects(tx, bundle.projects, &mut origins, &mut report)?;
        let (ids, mut fresh) = place_tasks(tx, bundle.tasks, &projects, &mut origins, &mut report)?;

        // Renumbering and gaps must not change the order, so a list's ids, sorted, become its positions.
        let mut positions: Vec<_> = fresh.iter().map(|task| task.id).collect();
        positions.sort();
        let mut bins: HashMap<ProjectId, Bin> = HashMap::new();
        let mut is_new = HashMap::new();
        for (task, position) in fresh.iter_mut().zip(positions) {
            let has_history = task.created_at != 0;
            if !has_history {
                (task.position, task.created_at) = (position.0 as f64, tx.now);
                task.touch(tx.now);
                tx.record(Some(task.id), Event::new("added", say!("Imported", "読み込み")))?;
            }
            task.after = task.after.iter().map(|id| ids.get(id).copied().unwrap_or(*id)).collect();
            task.after.sort();
            task.after.dedup();
            task.end_lease(task.updated_at);
            if task.job.is_some() && task.state == State::Running {
                task.advance(Outcome::Interrupted, self.settings().policy())?;
            }
            is_new.insert(task.id, has_history);
            match task.project.filter(|id| projects.values().any(|(new, deleted)| new == id && *deleted)) {
                Some(project) => bins.entry(project).or_default().0.push(task.clone()),
                None => tx.save(None, task)?,
            }
        }
        bins.iter().try_for_each(|(project, bin)| tx.put(&project.to_string(), bin))?;

        let new_id = |old: TaskId| ids.get(&old).copied().filter(|id| is_new.contains_key(id));
        for entry in bundle.events {
            let task = match entry.task {
                // A deleted task's last event keeps its id from being used again.
                Some(old) if !ids.contains_key(&old) => Some(old).filter(|_| tx.was_used(old) == Ok(false)).map(Some),
                Some(old) => new_id(old).map(Some),
                None => (report.skipped == 0 && report.tasks > 0).then_some(None),
            };
            task.map_or(Ok(()), |task| tx.append(&Entry { task, notable: false, ..entry }))?;
        }
        for id in is_new.iter().filter(|(_, has_history)| **has_history).map(|(id, _)| *id) {
            if !tx.was_used(id)? {
                tx.record(Some(id), Event::new("added", say!("Imported", "読み込み")))?;
            }
        }
        bundle
            .logs
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(id, text)| new_id(*id).map_or(Ok(()), |id| tx.append_log(id, text)))?;
        bundle.diffs.iter().try_for_each(|(id, text)| new_id(*id).map_or(Ok(()), |id| tx.set_diff(id, text)))?;
        store_rest(tx, bundle.samples, bundle.records, &mut origins, !report.renumbered.is_empty())?;
        tx.put("", &origins).map(|()| report)
    }
}

fn identity(parts: &[&str]) -> String {
    digest(parts)[..20].to_owned()
}

/// Stores the projects that are new. Returns, for each of the source's ids, its id here and whether it is deleted.
fn place_projects(
    tx: &mut Tx,
    projects: Vec<Project>,
    origins: &mut Origins,
    report: &mut Imported,
) -> Result<HashMap<ProjectId, (ProjectId, bool)>> {
    let mut next = projects.iter().map(|project| project.id.0 + 1).fold(tx.next_project_id()?.0, i64::max);
    let mut placed = HashMap::new();
    for mut project in projects {
        let (old, key) = (project.id, identity(&[&project.id.to_string(), &project.prompt]));
        let occupant = tx.find_project(old)?;
        let known = origins
            .0
            .get(&key)
            .copied()
            .map(ProjectId)
            .or(occupant.as_ref().filter(|here| here.prompt == project.prompt).map(|here| here.id));
        if let Some(here) = known.map(|id| tx.find_project(id)).transpose()?.flatten() {
            report.skipped += 1;
            placed.insert(old, (here.id, here.deleted));
            continue;
        }
        if occupant.is_some() {
            project.id = ProjectId(next);
            next += 1;
            report.renumbered.push((old.to_string(), project.id.to_string()));
        }
        origins.0.insert(key, project.id.0);
        placed.insert(old, (project.id, project.deleted));
        report.projects += 1;
        tx.save_project(&project)?;
    }
    Ok(placed)
}

/// Gives each task its id here. Returns the ids by the source's, and the tasks that are new.
fn place_tasks(
    tx: &mut Tx,
    tasks: Vec<Task>,
    projects: &HashMap<ProjectId, (ProjectId, bool)>,
    origins: &mut Origins,
    report: &mut Imported,
) -> Result<(HashMap<TaskId, TaskId>, Vec<Task>)> {
    let mut next = tasks.iter().map(|task| task.id.0 + 1).fold(tx.next_task_id()?.0, i64::max);
    let (mut ids, mut fresh) = (HashMap::new(), Vec::new());
    for mut task in tasks {
        let old = task.id;
        task.project = task.project.and_then(|id| projects.get(&id)).map(|(id, _)| *id);
        let context = task.project.map_or_else(
            || task.place.as_ref().map(|place| place.dir().display().to_string()).unwrap_or_default(),
            |id| id.to_string(),
        );
        let key = identity(&[&old.to_string(), &context, &task.title, if old.0 == 0 { &task.prompt } else { "" }]);
        let taken = old.0 == 0 || ids.contains_key(&old) || tx.was_used(old)?;
        let is_same = |here: &Task| {
            here.project == task.project && here.title == task.title && [0, here.created_at].contains(&task.created_at)
        };
        let twin = if taken { tx.find(old)?.filter(is_same).map(|here| here.id) } else { None };
        if let Some(id) = origins.0.get(&key).copied().map(TaskId).or(twin) {
            report.skipped += 1;
            ids.insert(old, id);
            continue;
        }
        if taken {
            task.id = TaskId(next);
            next += 1;
            report.renumbered.extend((old.0 > 0).then(|| (old.to_string(), task.id.to_string())));
        }
        origins.0.insert(key, task.id.0);
        ids.insert(old, task.id);
        report.tasks += 1;
        fresh.push(task);
    }
    Ok((ids, fresh))
}

/// Usage history, patrols and the like. What this store has already, it keeps.
fn store_rest(
    tx: &mut Tx,
    samples: Vec<(String, Sample)>,
    records: Vec<(String, String, Value)>,
    origins: &mut Origins,
    renumbered: bool,
) -> Result<()> {
    let mut known: HashMap<String, Vec<Sample>> = HashMap::new();
    for (account, sample) in samples {
        if !known.contains_key(&account) {
            known.insert(account.clone(), tx.samples(&account)?);
        }
        if known[&account].binary_search_by_key(&sample.reading.at, |here| here.reading.at).is_err() {
            tx.add_sample(&account, &sample)?;
        }
    }
    let here = tx.raw_records()?;
    for (kind, name, mut doc) in records {
        if kind == Origins::KIND {
            origins.0.extend(serde_json::from_value::<Origins>(doc)?.0.into_iter().filter(|_| !renumbered));
            continue;
        }
        // An id in it may now be another task's or project's.
        if renumbered && kind == crate::patrol::Patrol::KIND {
            doc["open"] = Value::Null;
        }
        let is_here = here.iter().any(|(other, its_name, doc)| {
            *other == kind && *its_name == name && (kind != "account" || !doc["reading"].is_null())
        });
        if !is_here && !(renumbered && kind == super::projects::Finalizing::KIND) {
            tx.put_raw(&kind, &name, &doc.to_string())?;
        }
    }
    Ok(())
}
