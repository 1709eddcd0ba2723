//! Import and export. Every format is read into one bundle, which is stored whole or not at all.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::Text,
    keywords,
    quota::Sample,
    say,
    store::{
        Entry, Record, Trash,
        format1::{ProjectDocument, TaskDocument},
    },
    task::{Project, Task, TaskId},
};

mod export;

mod ids;

mod import;

mod list;

mod merge;

mod seed;

mod taskqueue;

mod validate;

pub use self::{
    export::export,
    import::{import, import_file},
    seed::seed,
    taskqueue::contract_task,
};

const EXPORT_VERSION: u32 = 1;

keywords! {
    #[derive(Default)]
    Format { #[default] Offpeak = "offpeak", Taskqueue = "taskqueue" }
}

#[derive(Default)]
struct Bundle {
    projects: Vec<Project>,
    /// With id 0 where the source has none.
    tasks: Vec<Task>,
    events: Vec<Entry>,
    logs: Vec<(TaskId, String)>,
    diffs: Vec<(TaskId, String)>,
    samples: Vec<(String, Sample)>,
    records: Vec<(String, String, Value)>,
    notes: Vec<String>,
}

/// An export, as the file has it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Export {
    projects: Vec<ProjectDocument>,
    tasks: Vec<TaskDocument>,
    events: Vec<Entry>,
    logs: Vec<(TaskId, String)>,
    diffs: Vec<(TaskId, String)>,
    samples: Vec<(String, Sample)>,
    records: Vec<(String, String, Value)>,
}

impl TryFrom<Export> for Bundle {
    type Error = serde_json::Error;

    fn try_from(export: Export) -> serde_json::Result<Self> {
        let Export { projects, mut tasks, events, logs, diffs, samples, mut records } = export;
        // The tasks of deleted projects take part, so that their ids stay taken and follow any renumbering.
        for (_, _, deleted) in records.extract_if(.., |(kind, ..)| kind == Trash::KIND) {
            tasks.extend(Vec::<TaskDocument>::deserialize(deleted)?);
        }
        let projects = projects.into_iter().map(Project::from).collect();
        let tasks = tasks.into_iter().map(Task::from).collect();
        Ok(Self { projects, tasks, events, logs, diffs, samples, records, notes: Vec::new() })
    }
}

#[derive(Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Imported {
    pub projects: usize,
    pub tasks: usize,
    /// Projects and tasks that were here already.
    pub skipped: usize,
    /// Ids that were taken, each with the one given instead.
    pub renumbered: Vec<(String, String)>,
    pub notes: Vec<String>,
}

impl Imported {
    pub fn summary(&self) -> Text {
        let Self { projects, tasks, skipped, .. } = self;
        let mut text = say!(
            "Imported {tasks} tasks and {projects} projects.",
            "タスク {tasks} 件、プロジェクト {projects} 件を読み込みました。"
        );
        if *skipped > 0 {
            text = text.then(&say!("{skipped} were here already.", "{skipped} 件は読み込み済みです。"));
        }
        if let count @ 1.. = self.renumbered.len() {
            text = text.then(&say!("{count} got new ids.", "{count} 件は ID が変わりました。"));
        }
        self.notes.iter().fold(text, |text, note| text.then(&Text::verbatim(note)))
    }
}
