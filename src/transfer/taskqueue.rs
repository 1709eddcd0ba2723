//! taskqueue-mcp's `tasks.json`, in every shape that it and its ancestor wrote.

use std::{collections::HashSet, io::Write};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Bundle;
use crate::{
    base::{Result, time},
    store::Tx,
    task::{Project, ProjectId, State, Status, Task, TaskId, Wording},
    view::ContractStatus,
};

#[derive(Deserialize)]
struct File {
    #[serde(alias = "requests")]
    projects: Vec<FileProject>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileProject {
    #[serde(alias = "requestId")]
    project_id: String,
    #[serde(alias = "originalRequest")]
    initial_prompt: String,
    #[serde(alias = "splitDetails")]
    project_plan: Option<String>,
    #[serde(default)]
    tasks: Vec<ContractTask>,
    completed: Option<bool>,
    /// Files from before it existed behave as manual approval.
    auto_approve: Option<bool>,
}

/// A task as the file and the MCP tools spell it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContractTask {
    id: TaskId,
    title: String,
    description: Option<String>,
    status: Option<ContractStatus>,
    #[serde(skip_serializing)]
    done: Option<bool>,
    approved: Option<bool>,
    completed_details: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_recommendations: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule_recommendations: Option<String>,
}

pub fn contract_task(task: &Task) -> ContractTask {
    ContractTask {
        id: task.id,
        title: task.title.clone(),
        description: Some(task.prompt.clone()),
        status: Some(ContractStatus::of(task.state())),
        done: None,
        approved: Some(task.state() == State::Done),
        completed_details: Some(task.details.clone()),
        tool_recommendations: task.tools.clone(),
        rule_recommendations: task.rules.clone(),
    }
}

impl ContractTask {
    fn into_task(self, project: &Project) -> Result<Task> {
        let mut task = Task {
            id: self.id,
            project: Some(project.id),
            details: self.completed_details.unwrap_or_default(),
            ..Task::default()
        };
        let (tools, rules) = (self.tool_recommendations, self.rule_recommendations);
        task.reword(Wording { title: Some(self.title), prompt: self.description, tools, rules })?;
        match self.status.or(self.done.filter(|done| *done).map(|_| ContractStatus::Done)) {
            Some(ContractStatus::Done) if self.approved == Some(true) => task.status = Status::DONE,
            Some(ContractStatus::Done) => {
                task.await_approval();
                task.checkpoint = !project.auto_approve;
            }
            Some(ContractStatus::InProgress) => {
                task.claim(None, false, time::now())?;
            }
            _ => {}
        }
        Ok(task)
    }
}

pub(super) fn read(text: &str) -> Result<Bundle, String> {
    let mut bundle = Bundle::default();
    let projects = serde_json::from_str::<File>(text).map_err(|error| error.to_string())?.projects;
    let ids = projects.iter().map(|found| found.project_id.trim_start_matches("req-").parse());
    let ids = ids.collect::<Result<Vec<ProjectId>>>().map_err(|error| error.message.en.clone())?;
    let (mut spare, mut seen) = (ids.iter().copied().max().unwrap_or_default(), HashSet::new());
    for (found, id) in projects.into_iter().zip(ids) {
        // Parallel writers made taskqueue-mcp issue an id twice; the later holder gets a spare one.
        let twice = !seen.insert(id);
        if twice {
            spare.0 += 1;
            bundle.notes.push(format!("{id} occurs twice in the file; the second is read as {spare}."));
        }
        let project = Project {
            id: if twice { spare } else { id },
            plan: found.project_plan.filter(|plan| !plan.is_empty()).unwrap_or(found.initial_prompt.clone()),
            prompt: found.initial_prompt,
            auto_approve: found.auto_approve.unwrap_or_default(),
            finalized: found.completed.unwrap_or_default(),
            ..Project::default()
        };
        for task in found.tasks {
            let id = task.id;
            bundle.tasks.push(task.into_task(&project).map_err(|error| format!("{id}: {}", error.message))?);
        }
        bundle.projects.push(project);
    }
    Ok(bundle)
}

/// That format has projects only, so tasks outside any are not in it.
pub(super) fn write(tx: &mut Tx, out: &mut dyn Write) -> Result<()> {
    write!(out, "{{\"projects\": [")?;
    for (at, (project, _)) in tx.projects(false)?.into_iter().enumerate() {
        let tasks: Vec<_> =
            tx.of_projects(Some(project.id), State::ALL, 0, i64::MAX)?.iter().map(contract_task).collect();
        let project = json!({
            "projectId": project.id, "initialPrompt": project.prompt, "projectPlan": project.plan, "tasks": tasks,
            "completed": project.finalized, "autoApprove": project.auto_approve,
        });
        write!(out, "{}\n{project:#}", if at == 0 { "" } else { "," })?;
    }
    Ok(writeln!(out, "]}}")?)
}
