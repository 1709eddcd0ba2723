//! What starts next.

use super::{Circumstances, Demand, Snapshot, Stage, Wait};
use crate::{
    base::{MINUTE, Result},
    quota::Account,
    task::{Job, Task},
};

const PAGE: i64 = 16;
const PING_EVERY: i64 = 30 * MINUTE;

/// The queued tasks whose prerequisites are done, in the order in which they would start.
///
/// There may be a million, so the scheduler reads only as far as it has to.
pub trait Line {
    fn page(&mut self, exclusions: &Exclusions, offset: i64, limit: i64) -> Result<Vec<(Task, Circumstances)>>;
}

/// Tasks that are known to wait, and that a [`Line`] may therefore leave out.
#[derive(Debug, Default)]
pub struct Exclusions {
    /// Those with work on any machine but this one.
    pub machine: String,
    /// Those that rank below unfinished work.
    pub gate_closed: bool,
    /// New tasks in these places.
    pub places: Vec<String>,
    /// New tasks that name these models; the empty name stands for naming none.
    pub models: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum When {
    Now,
    /// Once whatever closes the gate to all models has passed.
    OnceOpen,
}

#[derive(Debug, Default)]
pub struct Choice {
    pub task: Option<Task>,
    /// The places of tasks ahead of it that this machine does not have.
    pub lacks: Vec<String>,
}

/// How to get a reading of the usage.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ask {
    Probe,
    /// A one-turn run, for when the probe gives nothing.
    Ping,
}

enum Verdict {
    Starts,
    WaitsAlone,
    WaitsWithPlace(String),
    WaitsWithModel(String),
}

impl Snapshot {
    /// The first task that could start on this machine.
    pub fn first(&self, line: &mut dyn Line, when: When) -> Result<Choice> {
        let gate_closed = when == When::Now && self.wait_of_any_model(self.new_demand(None)).is_some();
        let mut exclusions = Exclusions { machine: self.machine.clone(), gate_closed, ..Exclusions::default() };
        let mut lacks = Vec::new();
        let mut offset = 0;
        loop {
            // Usually the very first task is the one.
            let page = line.page(&exclusions, offset, if offset == 0 { 1 } else { PAGE })?;
            if page.is_empty() {
                return Ok(Choice { task: None, lacks });
            }
            for (task, circumstances) in page {
                // What stops one task stops all like it, so the search starts over without them.
                match self.verdict(&task, &circumstances, when) {
                    Verdict::Starts => return Ok(Choice { task: Some(task), lacks }),
                    Verdict::WaitsWithPlace(place) if !exclusions.places.contains(&place) => {
                        if !circumstances.has_folder {
                            lacks.push(place.clone());
                        }
                        exclusions.places.push(place);
                    }
                    Verdict::WaitsWithModel(model) if !exclusions.models.contains(&model) => {
                        exclusions.models.push(model)
                    }
                    _ => {
                        offset += 1;
                        continue;
                    }
                }
                offset = 0;
                break;
            }
        }
    }

    /// Why the gate keeps `job` from starting. One that needs a reading first counts as starting, which gets it one.
    pub fn start_wait(&self, job: &Job) -> Option<Wait> {
        let demand = self.demand(job);
        if self.needs_reading_first(demand) { None } else { self.gate_wait(demand, Stage::Starting) }
    }

    /// What to ask the agent for now, given whether anything is waiting to run.
    pub fn ask(&self, has_work: bool) -> Option<Ask> {
        let Account { last_probe, probe_failures, last_ping, .. } = self.account;
        let gate = self.gate();
        if gate.probe_due(has_work, last_probe, probe_failures) {
            return Some(Ask::Probe);
        }
        let lacks_reading = gate.may_start(None).is_err_and(|wait| wait.why.wants_reading());
        let is_due = last_ping.is_none_or(|last| (self.now - last).abs() >= PING_EVERY);
        let is_free = self.bill(None).is_none();
        (has_work && lacks_reading && probe_failures > 0 && is_due && is_free).then_some(Ask::Ping)
    }

    fn verdict(&self, task: &Task, circumstances: &Circumstances, when: When) -> Verdict {
        let Some(job) = task.job() else { return Verdict::WaitsAlone };
        if self.work_elsewhere(task.id, job).is_some() {
            return Verdict::WaitsAlone;
        }
        if self.place_wait(task.id, job, circumstances.has_folder).is_some() {
            return Verdict::WaitsWithPlace(job.place.key());
        }
        if let Some(wait) = self.start_wait(job) {
            if self.is_specific_to_model(&wait, self.demand(job)) {
                // A repository's own settings can choose another model for tasks that name none.
                let is_alike = job.model.is_some() || !self.models.varies_by_repository();
                return if is_alike {
                    Verdict::WaitsWithModel(job.model.clone().unwrap_or_default())
                } else {
                    Verdict::WaitsAlone
                };
            }
            if when == When::Now {
                return Verdict::WaitsAlone;
            }
        }
        if self.own_wait(task.id, job, circumstances).is_some() { Verdict::WaitsAlone } else { Verdict::Starts }
    }

    /// Whether a task on another model would not wait like this.
    fn is_specific_to_model(&self, wait: &Wait, demand: Demand) -> bool {
        self.wait_of_any_model(demand).as_ref() != Some(wait)
    }

    /// The wait of a model that has no hold and no window of its own.
    fn wait_of_any_model(&self, demand: Demand) -> Option<Wait> {
        self.gate_wait(Demand { model: Some("any"), ..demand }, Stage::Starting)
    }
}
