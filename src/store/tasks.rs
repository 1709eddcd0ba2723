//! Loading, saving and counting tasks.

use super::{
    Tx,
    sql::{Row, Value, params},
};
use crate::{
    base::{Code, Error, Result},
    say,
    task::{Audience, Place, Progress, ProjectId, State, Tally, Task, TaskId},
};

pub(super) const SELECT: &str = "SELECT title, prompt, doc FROM tasks";

/// A line in which tasks wait: the queue's, or the workers' of one project and repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Lane(pub(super) String);

impl Lane {
    pub fn queue() -> Self {
        Self("queue".to_owned())
    }

    /// Begins with a digit, so every workers' lane sorts before the queue's.
    pub fn workers(project: Option<ProjectId>, place: Option<&Place>) -> Self {
        Self(format!("{}:{}", project.unwrap_or_default().0, place.map(Place::key).unwrap_or_default()))
    }

    pub fn of(task: &Task) -> Self {
        if task.job().is_some() { Self::queue() } else { Self::workers(task.project, task.place()) }
    }
}

/// Which tasks a listing is about.
#[derive(Debug, Clone, Default)]
pub struct Among {
    pub audience: Option<Audience>,
    pub project: Option<ProjectId>,
    /// Text that the title or the prompt contains.
    pub search: Option<String>,
}

pub(super) fn read(row: Row) -> Result<Task> {
    Ok(Task { title: row.text(0).to_owned(), prompt: row.text(1).to_owned(), ..row.json(2)? })
}

impl Among {
    /// The conditions as SQL, with their parameters added to `params`.
    pub(super) fn sql<'a>(&'a self, params: &mut Vec<Value<'a>>) -> String {
        let mut sql = match self.audience {
            Some(Audience::Queue) => " AND lane = 'queue'",
            Some(Audience::Workers) => " AND lane < 'queue'",
            None => "",
        }
        .to_owned();
        if let Some(project) = self.project {
            sql += &format!(" AND project > 0 AND project = {}", bind(params, project.0));
        }
        for word in self.search.iter().flat_map(|search| search.split_whitespace()).take(100) {
            let word = bind(params, format!("%{}%", word.replace('!', "!!").replace('%', "!%").replace('_', "!_")));
            sql += &format!(" AND (title LIKE {word} ESCAPE '!' OR prompt LIKE {word} ESCAPE '!')");
        }
        sql
    }
}

pub(super) fn bind<'a>(params: &mut Vec<Value<'a>>, value: impl Into<Value<'a>>) -> String {
    params.push(value.into());
    format!("?{}", params.len())
}

impl Tx<'_> {
    /// Every task leaves an event behind, even when deleted, so ids are never reused.
    pub fn next_task_id(&mut self) -> Result<TaskId> {
        Ok(TaskId(self.number("SELECT max(task) FROM events", &[])? + 1))
    }

    pub fn find(&mut self, id: TaskId) -> Result<Option<Task>> {
        self.one("SELECT title, prompt, doc FROM tasks WHERE id = ?1", params![id.0], read)
    }

    pub fn task(&mut self, id: TaskId) -> Result<Task> {
        self.find(id)?.ok_or_else(|| {
            Error::not_found(Code::NoTask, say!("Task {id} not found", "{id} が見つかりません"))
                .hint(say!("offpeak list shows the tasks.", "offpeak list で一覧を確認できます。"))
        })
    }

    /// Writes `task`, which was `before` when it was loaded in this transaction.
    pub fn save(&mut self, before: Option<&Task>, task: &mut Task) -> Result<()> {
        let (title, prompt) = (std::mem::take(&mut task.title), std::mem::take(&mut task.prompt));
        let doc = serde_json::to_string(task);
        task.title = title;
        task.prompt = prompt;
        let progress = task.progress();
        let busy = progress.is_some_and(Progress::is_busy);
        // A finished task is kept out of the index of tasks with work.
        let has_work = busy || task.state() != State::Done;
        let machine = if has_work { progress.and_then(|progress| progress.machine.as_deref()) } else { None };
        let sql = if before.is_some() {
            "UPDATE tasks SET state = ?2, lane = ?3, rank = ?4, position = ?5, project = ?6, ended_at = ?7, machine = ?8,
             busy = ?9, place = ?10, model = ?11, title = ?12, prompt = ?13, doc = ?14 WHERE id = ?1"
        } else {
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)"
        };
        self.execute(
            sql,
            params![
                task.id.0,
                task.state().as_str(),
                Lane::of(task).0,
                task.rank(),
                task.position,
                task.project.unwrap_or_default().0,
                task.ended_at,
                machine,
                i64::from(busy),
                task.place().map(Place::key).unwrap_or_default(),
                task.job().and_then(|job| job.model.as_deref()).unwrap_or_default(),
                task.title.as_str(),
                task.prompt.as_str(),
                doc?,
            ],
        )?;
        self.news = true;
        if before.is_none_or(|before| before.title != task.title || before.prompt != task.prompt) {
            self.reindex(task)?;
        }
        if before.map_or(&[][..], |before| &before.after) != task.after {
            self.execute("DELETE FROM links WHERE task = ?1", params![task.id.0])?;
            for prerequisite in &task.after {
                self.execute("INSERT INTO links VALUES (?1, ?2)", params![task.id.0, prerequisite.0])?;
            }
        }
        if before.is_none_or(|before| before.state() != task.state() || Lane::of(before) != Lane::of(task)) {
            if let Some(before) = before {
                self.count(before, -1);
            }
            self.count(task, 1);
        }
        Ok(())
    }

    /// Removes the task itself. Links to it stay, and hold its dependants.
    pub fn remove(&mut self, task: &Task) -> Result<()> {
        self.execute("DELETE FROM tasks WHERE id = ?1", params![task.id.0])?;
        self.execute("DELETE FROM links WHERE task = ?1", params![task.id.0])?;
        self.count(task, -1);
        Ok(())
    }

    fn count(&mut self, task: &Task, by: i64) {
        *self.uncounted.entry((Lane::of(task), task.project.unwrap_or_default(), task.state())).or_default() += by;
    }

    /// Comes before every read of the tallies, and before the commit.
    pub(super) fn write_tallies(&mut self) -> Result<()> {
        let sql = "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4) ON CONFLICT (lane, project, state) DO UPDATE SET n = tallies.n + ?4";
        for ((lane, project, state), by) in std::mem::take(&mut self.uncounted) {
            self.db.execute(sql, params![lane.0, project.0, state.as_str(), by])?;
        }
        Ok(())
    }

    fn tally_where(&mut self, condition: &str, params: &[Value]) -> Result<Tally> {
        self.write_tallies()?;
        let mut tally = Tally::default();
        let sql = format!("SELECT state, n FROM tallies WHERE n > 0 {condition}");
        self.db.query(&sql, params, &mut |row| row.text(0).parse().map(|state| tally.add(state, row.int(1))))?;
        Ok(tally)
    }

    pub fn lane_tally(&mut self, lane: &Lane) -> Result<Tally> {
        self.tally_where("AND lane = ?1", params![lane.0.as_str()])
    }

    pub fn tally(&mut self, audience: Option<Audience>, project: Option<ProjectId>) -> Result<Tally> {
        let (among, mut params) = (Among { audience, project, search: None }, Vec::new());
        self.tally_where(&among.sql(&mut params), &params)
    }

    /// Whether `from` is `to`, or comes after it through any chain.
    pub fn comes_after(&mut self, from: TaskId, to: TaskId) -> Result<bool> {
        let sql = "WITH RECURSIVE chain (id) AS (SELECT CAST(?1 AS BIGINT) UNION SELECT prerequisite FROM links JOIN chain ON task = id)
                   SELECT count(*) FROM chain WHERE id = ?2";
        Ok(self.number(sql, params![from.0, to.0])? > 0)
    }
}
