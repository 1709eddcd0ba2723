//! Checks a call's arguments, with taskqueue-mcp's messages.

use serde_json::{Map, Value};

use super::failure::Failure;
use crate::{
    base::Result,
    queue::projects::NewProjectTask,
    task::{ProjectId, TaskId},
    view::{ContractStatus, ProjectFilter},
};

pub struct Arguments(pub Map<String, Value>);

type Checked<T> = Result<T, Failure>;

pub fn missing(name: &str, expected: &str) -> Failure {
    Failure::Argument(format!("Invalid or missing required parameter: {name} (Expected {expected})"))
}

fn mistyped(name: &str, expected: &str) -> Failure {
    Failure::Argument(format!("Invalid type for optional parameter '{name}' (Expected {expected})"))
}

fn filled(value: Option<&Value>) -> Option<String> {
    value.and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Ids as they were given. They are looked up only once every argument has passed, and a malformed one is not found.
pub struct Ids {
    project: String,
    task: String,
}

impl Ids {
    pub fn project(&self) -> Checked<ProjectId> {
        self.project.parse().map_err(|_| Failure::Refused(format!("Project {} not found", self.project)))
    }

    pub fn task(&self) -> Checked<TaskId> {
        self.task.parse().map_err(|_| Failure::Refused(format!("Task {} not found", self.task)))
    }
}

impl Arguments {
    pub fn text(&self, name: &str) -> Checked<String> {
        filled(self.0.get(name)).ok_or_else(|| missing(name, "string"))
    }

    fn optional<T>(&self, name: &str, expected: &str, read: impl Fn(&Value) -> Option<T>) -> Checked<Option<T>> {
        self.0.get(name).map(|value| read(value).ok_or_else(|| mistyped(name, expected))).transpose()
    }

    pub fn optional_text(&self, name: &str) -> Checked<Option<String>> {
        self.optional(name, "string", |value| value.as_str().map(str::to_owned))
    }

    pub fn switch(&self, name: &str) -> Checked<Option<bool>> {
        self.optional(name, "boolean", Value::as_bool)
    }

    pub fn texts(&self, name: &str) -> Checked<Vec<String>> {
        Ok(self
            .optional(name, "array of strings", |value| serde_json::from_value(value.clone()).ok())?
            .unwrap_or_default())
    }

    pub fn offset(&self) -> Checked<i64> {
        Ok(self
            .optional("offset", "integer", |value| value.as_i64().filter(|offset| *offset >= 0))?
            .unwrap_or_default())
    }

    pub fn project(&self) -> Checked<Ids> {
        Ok(Ids { project: self.text("projectId")?, task: String::new() })
    }

    pub fn optional_project(&self) -> Checked<Option<Ids>> {
        Ok(self
            .optional_text("projectId")?
            .filter(|id| !id.is_empty())
            .map(|project| Ids { project, task: String::new() }))
    }

    pub fn project_and_task(&self) -> Checked<Ids> {
        Ok(Ids { project: self.text("projectId")?, task: self.text("taskId")? })
    }

    pub fn state(&self) -> Checked<ProjectFilter> {
        let refusal = || {
            Failure::Refused(
                "Invalid state parameter. Must be one of: open, pending_approval, completed, all".to_owned(),
            )
        };
        self.0.get("state").map_or(Ok(ProjectFilter::All), |state| {
            state.as_str().and_then(|state| state.parse().ok()).ok_or_else(refusal)
        })
    }

    pub fn status(&self) -> Checked<Option<ContractStatus>> {
        let refusal =
            |_| Failure::Argument("Invalid status: must be one of 'not started', 'in progress', 'done'".to_owned());
        self.0.get("status").map(|status| serde_json::from_value(status.clone()).map_err(refusal)).transpose()
    }

    /// The task that these arguments themselves describe.
    pub fn step(&self) -> Checked<NewProjectTask> {
        Ok(NewProjectTask {
            title: self.text("title")?,
            description: self.text("description")?,
            tool_recommendations: self.optional_text("toolRecommendations")?,
            rule_recommendations: self.optional_text("ruleRecommendations")?,
        })
    }

    pub fn steps(&self) -> Checked<Vec<NewProjectTask>> {
        let step = |(at, task): (usize, &Value)| {
            let task =
                task.as_object().ok_or_else(|| Failure::Argument(format!("Task at index {at} must be an object")))?;
            let text = |name: &str| {
                filled(task.get(name)).ok_or_else(|| missing(&format!("{name} in task at index {at}"), "string"))
            };
            let [tool_recommendations, rule_recommendations] =
                ["toolRecommendations", "ruleRecommendations"].map(|name| filled(task.get(name)));
            Ok(NewProjectTask {
                title: text("title")?,
                description: text("description")?,
                tool_recommendations,
                rule_recommendations,
            })
        };
        self.0
            .get("tasks")
            .and_then(Value::as_array)
            .ok_or_else(|| missing("tasks", "array"))?
            .iter()
            .enumerate()
            .map(step)
            .collect()
    }
}
