//! The list of tools. Every word costs each client's context, so they are few and short.
//!
//! The schemas are written out because clients differ in what they accept: one plain type to a field, `items` on
//! every array, and no `$ref` or `$schema` suit them all.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Writes,
}

use Effect::{Reads, Writes};

/// (name, effect, arguments with `?` after the optional ones, description)
#[rustfmt::skip]
const TOOLS: &[(&str, Effect, &str, &str)] = &[
    ("list_projects", Reads, "state? offset?", "List projects with their task counts."),
    ("read_project", Reads, "projectId offset?", "Read a project's prompt, plan and tasks."),
    ("create_project", Writes, "initialPrompt tasks projectPlan? autoApprove?", "Create a project with its tasks, in order."),
    ("delete_project", Writes, "projectId", "Delete a project and its tasks. The user can restore it."),
    ("add_tasks_to_project", Writes, "projectId tasks", "Append tasks to a project."),
    ("finalize_project", Writes, "projectId", "Close a project once every task is done and approved. Without autoApprove, only the user can."),
    ("generate_project_plan", Writes, "prompt provider? model? attachments?", "Have a model turn a prompt and files into a project."),
    ("list_tasks", Reads, "projectId? state? offset?", "List the tasks of one project, or of all."),
    ("read_task", Reads, "projectId taskId", "Read one task."),
    ("create_task", Writes, "projectId title description toolRecommendations? ruleRecommendations?", "Append one task to a project."),
    ("update_task", Writes, "projectId taskId title? description? status? completedDetails? toolRecommendations? ruleRecommendations?",
        "Change a task that is not approved. Status goes: not started > in progress; in progress > done or not started; done > in progress. Done needs completedDetails."),
    ("delete_task", Writes, "projectId taskId", "Delete a task that is neither approved nor awaiting approval."),
    ("approve_task", Writes, "projectId taskId", "Approve a done task. Without autoApprove, only the user can."),
    ("get_next_task", Reads, "projectId", "Get the first task that is not both done and approved. If it is done, stop and wait for the user's approval."),
    ("mark_task_done", Writes, "projectId taskId completedDetails", "Mark a task done, started or not."),
    ("claim_next_task", Writes, "projectId agent", "Atomically take the next unstarted task, when several agents share a project."),
    ("propose_task", Writes, "prompt dir title?", "Propose work for offpeak to do later on spare quota, as in \"do this tonight\". It is held until the user releases it."),
    ("get_queue_status", Reads, "", "Read the offpeak queue's usage, what runs, and why the rest waits."),
];

fn property(name: &str) -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    match name {
        "projectId" => text("Like proj-1"),
        "taskId" => text("Like task-1"),
        "completedDetails" => text("What was done"),
        "agent" => text("Your own name, the same each time"),
        "dir" => text("Absolute path of the folder to work in"),
        "state" => json!({ "type": "string", "enum": ["open", "pending_approval", "completed", "all"] }),
        "status" => json!({ "type": "string", "enum": ["not started", "in progress", "done"] }),
        "provider" => {
            json!({ "type": "string", "enum": ["claude", "openai", "google", "deepseek"], "description": "Default claude, which needs no key" })
        }
        "autoApprove" => {
            json!({ "type": "boolean", "description": "Default true. If false, the user approves each task" })
        }
        "offset" => json!({ "type": "integer", "description": "The nextOffset of the previous page" }),
        "attachments" => {
            json!({ "type": "array", "items": { "type": "string" }, "description": "Paths of text files" })
        }
        "tasks" => {
            json!({ "type": "array", "items": object("title description toolRecommendations? ruleRecommendations?") })
        }
        _ => json!({ "type": "string" }),
    }
}

fn object(arguments: &str) -> Map<String, Value> {
    let names = || arguments.split_whitespace();
    let properties: Map<_, _> =
        names().map(|name| name.trim_end_matches('?')).map(|name| (name.to_owned(), property(name))).collect();
    let required: Vec<_> = names().filter(|name| !name.ends_with('?')).collect();
    let fields = [("type", json!("object")), ("properties", properties.into()), ("required", json!(required))];
    fields.into_iter().filter(|(_, value)| *value != json!([])).map(|(key, value)| (key.to_owned(), value)).collect()
}

pub fn all() -> Vec<Tool> {
    let tools = TOOLS.iter().map(|&(name, effect, arguments, description)| {
        let mut tool = Tool::new(name, description, object(arguments));
        tool.annotations = (effect == Reads).then(|| ToolAnnotations::new().read_only(true));
        tool
    });
    tools.collect()
}
