//! The record of one weekly window: who used how much of it, and when.

use serde::{Deserialize, Serialize};

use super::{HOUR, Reading, WEEK};

/// Percent of the week used up to an instant.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ChartPoint {
    pub at: i64,
    pub person: f64,
    pub queue: f64,
}

/// A finished week, as of its last reading.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WeekSummary {
    pub ended_at: i64,
    pub tasks_done: u64,
    pub expired_pct: f64,
    pub queue_pct: f64,
    pub person_pct: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct WeekLog {
    pub queue_points: f64,
    pub tasks_done: u64,
    pub resets_at: Option<i64>,
    /// The last of each hour: time, percent used, and the queue's part of that. Tuples keep the record small.
    marks: Vec<(i64, f32, f32)>,
}

impl WeekLog {
    pub fn mark(&mut self, reading: &Reading, queue_pct: f64) {
        let (at, used) = (reading.at, reading.weekly.used);
        self.resets_at = reading.weekly.resets_at.or(self.resets_at);
        // Marks in a later hour are from before the clock was set back.
        self.marks.truncate(self.marks.partition_point(|mark| mark.0.div_euclid(HOUR) < at.div_euclid(HOUR)));
        self.marks.drain(..self.marks.partition_point(|mark| mark.0 < at - WEEK));
        self.marks.push((at, used as f32, queue_pct.min(used) as f32));
    }

    pub fn points(&self) -> Vec<ChartPoint> {
        let mut points: Vec<_> = self.marks.iter().map(point).collect();
        // The split is an estimate that later readings correct. Trust the later one, so that neither line falls.
        for index in (1..points.len()).rev() {
            let (later, point) = (points[index], &mut points[index - 1]);
            point.person = point.person.min(later.person);
            point.queue = point.queue.min(later.queue);
        }
        points
    }

    /// `now` is when the next week was first seen, which comes before the reset time if the reset was early.
    pub fn summary(&self, now: i64) -> Option<WeekSummary> {
        let ChartPoint { person, queue, .. } = point(self.marks.last()?);
        Some(WeekSummary {
            ended_at: self.resets_at.map_or(now, |reset| reset.min(now)),
            tasks_done: self.tasks_done,
            expired_pct: (100.0 - person - queue).max(0.0),
            queue_pct: queue,
            person_pct: person,
        })
    }
}

fn point(&(at, used, queue): &(i64, f32, f32)) -> ChartPoint {
    ChartPoint { at, person: f64::from(used) - f64::from(queue), queue: queue.into() }
}
