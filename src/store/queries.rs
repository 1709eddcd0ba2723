//! Finding tasks in the orders that the doors and the scheduler need.

use super::{
    Tx,
    sql::params,
    tasks::{Among, Lane, SELECT, bind, read},
};
use crate::{
    base::{Result, Time},
    schedule::Exclusions,
    task::{Audience, ProjectId, State, Task, TaskId},
};

const UNBLOCKED: &str = "NOT EXISTS (SELECT 1 FROM links WHERE links.task = tasks.id
    AND NOT EXISTS (SELECT 1 FROM tasks p WHERE p.id = links.prerequisite AND p.state = 'done'))";

fn quoted(states: &[State]) -> String {
    states.iter().map(|state| format!("'{state}'")).collect::<Vec<_>>().join(", ")
}

impl Tx<'_> {
    /// The first queued tasks of a workers' lane whose prerequisites are done.
    pub fn pending(&mut self, lane: &Lane, limit: i64) -> Result<Vec<Task>> {
        let sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = 'queued' AND lane = ?1 AND {UNBLOCKED} ORDER BY rank, position, id LIMIT {limit}"
        );
        self.all(&sql, params![lane.0.as_str()], read)
    }

    /// Queued queue tasks that nothing known keeps from starting here, in the order in which they would.
    pub fn contenders(&mut self, exclusions: &Exclusions, offset: i64, limit: i64) -> Result<Vec<Task>> {
        let mut params = Vec::new();
        let machine = bind(&mut params, exclusions.machine.as_str());
        let mut sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = 'queued' AND lane = 'queue' AND busy = 0
             AND (machine IS NULL OR machine = {machine}) AND {UNBLOCKED}"
        );
        if exclusions.gate_closed {
            sql += " AND rank <= 1";
        }
        for (column, values) in [("place", &exclusions.places), ("model", &exclusions.models)] {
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

    /// The queue task that heads the line, whether or not it can start.
    pub fn first_queued(&mut self) -> Result<Option<Task>> {
        let among = Among { audience: Some(Audience::Queue), ..Among::default() };
        Ok(self.in_line(State::Queued, &among, 0, 1)?.pop())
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
        const FEW: i64 = 25_000;
        let are_few = lane.map(|lane| self.lane_tally(lane)).transpose()?.is_some_and(|tally| tally.of(states) <= FEW);
        let mut params = vec![after.0.into(), limit.into(), offset.into()];
        let lane = lane.map(|lane| format!("AND lane = {}", bind(&mut params, lane.0.as_str()))).unwrap_or_default();
        let (wanted, page) = (format!("state IN ({}) {lane}", quoted(states)), "ORDER BY id LIMIT ?2 OFFSET ?3");
        if !are_few {
            return self.all(&format!("{SELECT} WHERE id > ?1 AND {wanted} {page}"), &params, read);
        }
        // Sorting a few ids from the indexes beats reading every task. `+ 0` keeps the planner from the latter.
        let mut ids = format!("SELECT id + 0 AS id FROM tasks WHERE ended_at IS NULL AND {wanted}");
        if states.iter().any(|state| state.has_ended()) {
            ids += &format!(" UNION ALL SELECT id + 0 FROM tasks WHERE ended_at IS NOT NULL AND {wanted}");
        }
        let sql = format!("{SELECT} WHERE id IN (SELECT id FROM ({ids}) AS ids WHERE id > ?1 {page}) ORDER BY id");
        self.all(&sql, &params, read)
    }

    /// The tasks that come directly after `id`.
    pub fn dependants(&mut self, id: TaskId) -> Result<Vec<Task>> {
        self.all(&format!("{SELECT} WHERE id IN (SELECT task FROM links WHERE prerequisite = ?1)"), params![id.0], read)
    }

    /// In the order in which they were added.
    pub fn ids_in(&mut self, state: State) -> Result<Vec<TaskId>> {
        self.all("SELECT id FROM tasks WHERE state = ?1 ORDER BY id", params![state.as_str()], |row| {
            Ok(TaskId(row.int(0)))
        })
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

    /// The task that waits just ahead of `task` at its rank, or just behind it.
    pub fn neighbour(&mut self, task: &Task, ahead: bool) -> Result<Option<Task>> {
        let (side, order) = if ahead { ("<", "DESC") } else { (">", "ASC") };
        let sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = ?1 AND lane = ?2 AND rank = ?3 AND position {side} ?4 ORDER BY position {order} LIMIT 1"
        );
        self.one(&sql, params![task.state().as_str(), Lane::of(task).0, task.rank(), task.position], read)
    }

    /// The first task of `task`'s line whose place goes by priority.
    pub fn first_in_line(&mut self, task: &Task) -> Result<Option<Task>> {
        let sql = format!(
            "{SELECT} WHERE ended_at IS NULL AND state = ?1 AND lane = ?2 AND rank > 1 ORDER BY rank, position, id LIMIT 1"
        );
        self.one(&sql, params![task.state().as_str(), Lane::of(task).0], read)
    }

    /// The tasks that ended in a stretch of time and still have a log.
    pub fn ended_with_logs(&mut self, before: Time) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM tasks WHERE ended_at IS NOT NULL AND ended_at < ?1 AND state <> 'failed'
                   AND EXISTS (SELECT 1 FROM logs WHERE task = tasks.id) LIMIT 1000";
        self.all(sql, params![before], |row| Ok(TaskId(row.int(0))))
    }
}
