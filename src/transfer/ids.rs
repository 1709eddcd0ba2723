//! Which of a bundle's projects and tasks are here already, and what ids the others get.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Imported;
use crate::{
    base::{Result, digest},
    store::{Record, Trash, Tx},
    task::{Project, ProjectId, State, Task, TaskId},
};

/// What earlier imports brought, by a digest of its identity, and the id that it has here.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Origins(pub HashMap<String, i64>);

impl Record for Origins {
    const KIND: &str = "origins";
}

fn identity(parts: &[&str]) -> String {
    digest(parts)[..20].to_owned()
}

/// Stores the projects that are new. Returns, for each of the source's ids, its id here and whether it is deleted.
pub(super) fn place_projects(
    tx: &mut Tx,
    projects: Vec<Project>,
    tasks: &[Task],
    origins: &mut Origins,
    report: &mut Imported,
) -> Result<HashMap<ProjectId, (ProjectId, bool)>> {
    let mut next = projects.iter().map(|project| project.id.0 + 1).fold(tx.next_project_id()?.0, i64::max);
    let mut placed = HashMap::new();
    let mut tasks_of: HashMap<ProjectId, Vec<&Task>> = HashMap::new();
    for task in tasks {
        tasks_of.entry(task.project.unwrap_or_default()).or_default().push(task);
    }
    'projects: for mut project in projects {
        let old = project.id;
        let occupant = tx.find_project(old)?;
        // Earlier imports may have brought several projects with this id and prompt.
        let mut key = identity(&[&old.to_string(), &project.prompt]);
        let mut candidates = Vec::new();
        while let Some(id) = origins.0.get(&key) {
            candidates.extend(tx.find_project(ProjectId(*id))?);
            key.push('+');
        }
        for here in candidates.iter().chain(&occupant) {
            if is_same_project(tx, &project, tasks_of.get(&old).map_or(&[], Vec::as_slice), here, origins)? {
                report.skipped += 1;
                placed.insert(old, (here.id, here.deleted));
                continue 'projects;
            }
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

/// Ids and prompts repeat between stores. A project is the same one if it was made at the same moment, or else if it
/// has the same plan and mostly the same tasks; either side may have gained or lost some since.
fn is_same_project(tx: &mut Tx, project: &Project, tasks: &[&Task], here: &Project, origins: &Origins) -> Result<bool> {
    let made_apart = project.created_at != 0 && here.created_at != 0 && project.created_at != here.created_at;
    if made_apart || project.prompt != here.prompt || project.plan != here.plan {
        return Ok(false);
    }
    let mut own = tx.of_projects(Some(here.id), State::ALL, 0, i64::MAX)?;
    own.extend(tx.get_or_default::<Trash>(&here.id.to_string())?.0);
    let titles: HashSet<&str> = own.iter().map(|task| task.title.as_str()).collect();
    let was_imported = |task: &Task| origins.0.contains_key(&format!("{}1", task_key(task, &here.id.to_string())));
    let common = tasks.iter().filter(|task| titles.contains(task.title.as_str()) || was_imported(task)).count();
    let fewer = tasks.len().min(own.len());
    Ok(fewer == 0 || common * 2 > fewer)
}

/// `context` is its project here, or its folder.
fn task_key(task: &Task, context: &str) -> String {
    identity(&[&task.id.to_string(), context, &task.title, if task.id.0 == 0 { &task.prompt } else { "" }])
}

/// Gives each task its id here. Returns the ids by the source's, and the tasks that are new.
pub(super) fn place_tasks(
    tx: &mut Tx,
    tasks: Vec<Task>,
    projects: &HashMap<ProjectId, (ProjectId, bool)>,
    origins: &mut Origins,
    report: &mut Imported,
) -> Result<(HashMap<TaskId, TaskId>, Vec<Task>)> {
    let mut next = tasks.iter().map(|task| task.id.0 + 1).fold(tx.next_task_id()?.0, i64::max);
    let (mut ids, mut fresh, mut occurrences) = (HashMap::new(), Vec::new(), HashMap::new());
    let trashed: HashMap<TaskId, Task> =
        tx.each::<Trash>()?.into_iter().flat_map(|(_, trash)| trash.0).map(|task| (task.id, task)).collect();
    for mut task in tasks {
        let old = task.id;
        task.project = task.project.and_then(|id| projects.get(&id)).map(|(id, _)| *id);
        let context = task.project.map_or_else(
            || task.place().map(|place| place.dir().display().to_string()).unwrap_or_default(),
            |id| id.to_string(),
        );
        let key = task_key(&task, &context);
        // A list may say "run the tests" twice, and mean it.
        let nth = *occurrences.entry(key.clone()).and_modify(|nth| *nth += 1).or_insert(1);
        let key = format!("{key}{nth}");
        let taken = old.0 == 0 || ids.contains_key(&old) || tx.was_used(old)?;
        let is_same = |here: &Task| {
            here.project == task.project && here.title == task.title && [0, here.created_at].contains(&task.created_at)
        };
        let occupant = if taken { tx.find(old)? } else { None };
        let twin = occupant.as_ref().or(trashed.get(&old)).filter(|here| is_same(here)).map(|here| here.id);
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
