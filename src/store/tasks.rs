//! Tasks: saving them, and finding them in the orders that the doors need.

use super::{
    Tx,
    sql::{Row, Value, params},
};
use crate::{
    base::{Error, Result, Time},
    say,
    task::{Audience, Place, Progress, ProjectId, State, Tally, Task, TaskId},
};

const SELECT: &str = "SELECT title, prompt, doc FROM tasks";
const UNBLOCKED: &str = "NOT EXISTS (SELECT 1 FROM links WHERE links.task = tasks.id
    AND NOT EXISTS (SELECT 1 FROM tasks p WHERE p.id = links.prerequisite AND p.state = 'done'))";

/// A line in which tasks wait: the queue's, or the workers' of one project and repository.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Lane(String);

impl Lane {
    pub fn queue() -> Self {
        Self("queue".to_owned())
    }

    /// Begins with a digit, so every workers' lane sorts before the queue's.
    pub fn workers(project: Option<ProjectId>, place: Option<&Place>) -> Self {
        Self(format!("{}:{}", project.unwrap_or_default().0, place.map(Place::key).unwrap_or_default()))
    }

    pub fn of(task: &Task) -> Self {
        if task.job.is_some() { Self::queue() } else { Self::workers(task.project, task.place.as_ref()) }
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

/// What keeps queue tasks from this machine right now, beyond their prerequisites.
#[derive(Debug, Default)]
pub struct Obstacles {
    pub machine: String,
    /// Only tasks that need no quota, or that a person asked for now.
    pub gate_closed: bool,
    /// Places where no new task may begin.
    pub places: Vec<String>,
    pub models: Vec<String>,
}

fn read(row: Row) -> Result<Task> {
    Ok(Task { title: row.text(0).to_owned(), prompt: row.text(1).to_owned(), ..row.json(2)? })
}

impl Among {
    /// The conditions as SQL, with their parameters added to `params`.
    fn sql<'a>(&'a self, params: &mut Vec<Value<'a>>) -> String {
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

fn bind<'a>(params: &mut Vec<Value<'a>>, value: impl Into<Value<'a>>) -> String {
    params.push(value.into());
    format!("?{}", params.len())
}

fn quoted(states: &[State]) -> String {
    states.iter().map(|state| format!("'{state}'")).collect::<Vec<_>>().join(", ")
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
            Error::not_found("no_task", say!("Task {id} not found", "{id} が見つかりません"))
                .hint(say!("offpeak list shows the tasks.", "offpeak list で一覧を確認できます。"))
        })
    }

    /// Writes `task`, which was `before` when it was loaded in this transaction.
    pub fn save(&mut self, before: Option<&Task>, task: &mut Task) -> Result<()> {
        let (title, prompt) = (std::mem::take(&mut task.title), std::mem::take(&mut task.prompt));
        let doc = serde_json::to_string(task);
        (task.title, task.prompt) = (title, prompt);
        let progress = task.progress();
        let busy = progress.is_some_and(Progress::is_busy);
        let has_work = busy || task.state != State::Done;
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
                task.state.as_str(),
                Lane::of(task).0,
                task.rank(),
                task.position,
                task.project.unwrap_or_default().0,
                task.ended_at,
                progress.and_then(|progress| progress.machine.as_deref()).filter(|_| has_work),
                i64::from(busy),
                task.place.as_ref().map(Place::key).unwrap_or_default(),
                task.job.as_ref().and_then(|job| job.model.as_deref()).unwrap_or_default(),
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
        if before.is_none_or(|before| before.state != task.state || Lane::of(before) != Lane::of(task)) {
            before.into_iter().for_each(|before| self.count(before, -1));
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
        *self.uncounted.entry((Lane::of(task), task.project.unwrap_or_default(), task.state)).or_default() += by;
    }

    /// Comes before every read of the tallies, and before the commit.
    pub(super) fn write_tallies(&mut self) -> Result<()> {
        let sql = "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4) ON CONFLICT (lane, project, state) DO UPDATE SET n = tallies.n + ?4";
        std::mem::take(&mut self.uncounted).into_iter().try_for_each(|((lane, project, state), by)| {
            self.db.execute(sql, params![lane.0, project.0, state.as_str(), by])
        })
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

    /// The first queued tasks of a workers' lane whose prerequisites are done.
    pub fn pending(&mut self, lane: &Lane, limit: i64) -> Result<Vec<Task>> {
        let sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = 'queued' AND lane = ?1 AND {UNBLOCKED} ORDER BY rank, position, id LIMIT {limit}"
        );
        self.all(&sql, params![lane.0.as_str()], read)
    }

    /// Queued queue tasks that nothing known keeps from starting here, in the order in which they would.
    pub fn contenders(&mut self, obstacles: &Obstacles, offset: i64, limit: i64) -> Result<Vec<Task>> {
        let mut params = Vec::new();
        let machine = bind(&mut params, obstacles.machine.as_str());
        let mut sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = 'queued' AND lane = 'queue' AND busy = 0
             AND (machine IS NULL OR machine = {machine}) AND {UNBLOCKED}"
        );
        if obstacles.gate_closed {
            sql += " AND rank <= 1";
        }
        for (column, values) in [("place", &obstacles.places), ("model", &obstacles.models)] {
            for value in values {
                sql += &format!(
                    " AND (rank <= 1 OR machine IS NOT NULL OR {column} <> {})",
                    bind(&mut params, value.as_str())
                );
            }
        }
        sql += &format!(
            " ORDER BY rank, position, id LIMIT {} OFFSET {}",
            bind(&mut params, limit),
            bind(&mut params, offset)
        );
        self.all(&sql, &params, read)
    }

    /// Tasks in one state that has not ended, in the order in which they wait.
    pub fn in_line(&mut self, state: State, among: &Among, offset: i64, limit: i64) -> Result<Vec<Task>> {
        self.page(&format!("ended_at IS NULL AND state = '{state}'"), "lane, rank, position, id", among, offset, limit)
    }

    /// Tasks in ended `states`, the latest first.
    pub fn ended(&mut self, states: &[State], among: &Among, offset: i64, limit: i64) -> Result<Vec<Task>> {
        let condition = format!("ended_at IS NOT NULL AND state IN ({})", quoted(states));
        self.page(&condition, "ended_at DESC, id DESC", among, offset, limit)
    }

    /// A project's tasks in their order, or those of all projects.
    pub fn of_projects(
        &mut self,
        project: Option<ProjectId>,
        states: &[State],
        offset: i64,
        limit: i64,
    ) -> Result<Vec<Task>> {
        let among = Among { project, ..Among::default() };
        self.page(
            &format!("project > 0 AND state IN ({})", quoted(states)),
            "project, position, id",
            &among,
            offset,
            limit,
        )
    }

    fn page(&mut self, condition: &str, order: &str, among: &Among, offset: i64, limit: i64) -> Result<Vec<Task>> {
        let mut params = Vec::new();
        let from = match among.search.as_deref().map(|search| self.candidates(search)).transpose()?.flatten() {
            Some(ids) => {
                format!("(SELECT value FROM json_each({})) CROSS JOIN tasks ON id = value", bind(&mut params, ids))
            }
            None => "tasks".to_owned(),
        };
        let among = among.sql(&mut params);
        let (limit, offset) = (bind(&mut params, limit), bind(&mut params, offset));
        let sql = format!(
            "SELECT title, prompt, doc FROM {from} WHERE {condition}{among} ORDER BY {order} LIMIT {limit} OFFSET {offset}"
        );
        self.all(&sql, &params, read)
    }

    /// Tasks in order of id from just past `after`: of one lane, or all.
    pub fn by_id(
        &mut self,
        lane: Option<&Lane>,
        states: &[State],
        after: TaskId,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<Task>> {
        let mut params = vec![after.0.into(), limit.into(), offset.into()];
        let lane = lane.map(|lane| format!("AND lane = {}", bind(&mut params, lane.0.as_str()))).unwrap_or_default();
        let states = quoted(states);
        self.all(
            &format!("{SELECT} WHERE id > ?1 AND state IN ({states}) {lane} ORDER BY id LIMIT ?2 OFFSET ?3"),
            &params,
            read,
        )
    }

    pub fn latest(&mut self, limit: i64) -> Result<Vec<Task>> {
        self.all(&format!("{SELECT} ORDER BY id DESC LIMIT ?1"), params![limit], read)
    }

    /// Tasks that some machine is busy with.
    pub fn busy(&mut self) -> Result<Vec<Task>> {
        self.all(&format!("{SELECT} WHERE machine IS NOT NULL AND busy = 1"), &[], read)
    }

    /// Unfinished tasks that have begun, and so hold work somewhere.
    pub fn begun(&mut self) -> Result<Vec<Task>> {
        let open = "state IN ('held', 'queued', 'running', 'question', 'approval', 'failed')";
        self.all(&format!("{SELECT} WHERE machine IS NOT NULL AND busy IN (0, 1) AND {open}"), &[], read)
    }

    pub fn proposals(&mut self, limit: i64) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM tasks WHERE ended_at IS NULL AND state = 'held' AND lane = 'queue' AND rank < 0 ORDER BY rank, position LIMIT ?1";
        self.all(sql, params![limit], |row| Ok(TaskId(row.int(0))))
    }

    /// Whether `from` is `to`, or comes after it through any chain.
    pub fn comes_after(&mut self, from: TaskId, to: TaskId) -> Result<bool> {
        let sql = "WITH RECURSIVE chain (id) AS (SELECT CAST(?1 AS BIGINT) UNION SELECT prerequisite FROM links JOIN chain ON task = id)
                   SELECT count(*) FROM chain WHERE id = ?2";
        Ok(self.number(sql, params![from.0, to.0])? > 0)
    }

    /// The task that waits just ahead of `task` at its rank, or just behind it.
    pub fn neighbour(&mut self, task: &Task, ahead: bool) -> Result<Option<Task>> {
        let (side, order) = if ahead { ("<", "DESC") } else { (">", "ASC") };
        let sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = ?1 AND lane = ?2 AND rank = ?3 AND position {side} ?4 ORDER BY position {order} LIMIT 1"
        );
        self.one(&sql, params![task.state.as_str(), Lane::of(task).0, task.rank(), task.position], read)
    }

    /// The first task of `task`'s line whose place goes by priority.
    pub fn first_in_line(&mut self, task: &Task) -> Result<Option<Task>> {
        let sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = ?1 AND lane = ?2 AND rank > 1 ORDER BY rank, position, id LIMIT 1"
        );
        self.one(&sql, params![task.state.as_str(), Lane::of(task).0], read)
    }

    /// The tasks that ended in a stretch of time and still have a log.
    pub fn ended_with_logs(&mut self, before: Time) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM tasks WHERE ended_at IS NOT NULL AND ended_at < ?1 AND state <> 'failed'
                   AND EXISTS (SELECT 1 FROM logs WHERE task = tasks.id) LIMIT 1000";
        self.all(sql, params![before], |row| Ok(TaskId(row.int(0))))
    }
}
