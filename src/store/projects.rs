//! Projects. A deleted one keeps its row, so that it can be restored and its id is never reused.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Record, Tx, sql::params};
use crate::{
    base::{Code, Error, Result},
    say,
    task::{Project, ProjectId, Tally, Task},
};

/// The tasks of a deleted project, under its id.
#[derive(Default, Serialize, Deserialize)]
pub struct Trash(pub Vec<Task>);

impl Record for Trash {
    const KIND: &str = "bin";
}

impl Tx<'_> {
    pub fn next_project_id(&mut self) -> Result<ProjectId> {
        Ok(ProjectId(self.number("SELECT max(id) FROM projects", &[])? + 1))
    }

    /// Deleted or not.
    pub fn find_project(&mut self, id: ProjectId) -> Result<Option<Project>> {
        self.one("SELECT doc FROM projects WHERE id = ?1", params![id.0], |row| row.json(0))
    }

    pub fn project(&mut self, id: ProjectId) -> Result<Project> {
        let project = self.find_project(id)?.filter(|project| !project.deleted);
        project
            .ok_or_else(|| Error::not_found(Code::NoProject, say!("Project {id} not found", "{id} が見つかりません")))
    }

    pub fn save_project(&mut self, project: &Project) -> Result<()> {
        self.news = true;
        self.execute(
            "INSERT INTO projects VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET deleted = ?2, doc = ?3",
            params![project.id.0, i64::from(project.deleted), serde_json::to_string(project)?],
        )
    }

    /// The projects, or those in the trash, each with its tasks counted.
    pub fn projects(&mut self, deleted: bool) -> Result<Vec<(Project, Tally)>> {
        self.write_tallies()?;
        let mut tallies: HashMap<i64, Tally> = HashMap::new();
        self.db.query("SELECT project, state, n FROM tallies WHERE project > 0 AND n > 0", &[], &mut |row| {
            row.text(1).parse().map(|state| tallies.entry(row.int(0)).or_default().add(state, row.int(2)))
        })?;
        self.all("SELECT id, doc FROM projects WHERE deleted = ?1 ORDER BY id", params![i64::from(deleted)], |row| {
            Ok((row.json(1)?, tallies.get(&row.int(0)).copied().unwrap_or_default()))
        })
    }
}
