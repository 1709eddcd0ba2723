//! Projects: what agents do to them over MCP, and what only a person may.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Caller, NewTask, Queue, act::expect_shown, add, added, change, delete};
use crate::{
    base::{Error, Result, Text, digest, limits, typed},
    keywords, say,
    store::{Record, Tx},
    task::{Event, Job, Project, ProjectId, State, Tally, Task, TaskId, Wording},
};

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub title: String,
    #[serde(default)]
    pub description: String,
    pub tool_recommendations: Option<String>,
    pub rule_recommendations: Option<String>,
}

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct NewProject {
    pub prompt: String,
    pub plan: Option<String>,
    #[serde(default)]
    pub tasks: Vec<Step>,
    pub auto_approve: Option<bool>,
}

/// A task's state as taskqueue-mcp names it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Status {
    #[serde(rename = "not started")]
    NotStarted,
    #[serde(rename = "in progress")]
    InProgress,
    #[serde(rename = "done")]
    Done,
}

impl Status {
    pub fn of(state: State) -> Self {
        match state {
            State::Held | State::Queued | State::Failed | State::Cancelled => Self::NotStarted,
            State::Running | State::Question => Self::InProgress,
            State::Approval | State::Done => Self::Done,
        }
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Default)]
pub struct TaskUpdate {
    pub wording: Wording,
    pub status: Option<Status>,
    pub details: Option<String>,
    /// Lets a task that was never started be marked done.
    pub may_skip: bool,
}

keywords! {
    #[derive(Default)]
    ProjectFilter { Open = "open", PendingApproval = "pending_approval", Completed = "completed", #[default] All = "all" }
}

impl ProjectFilter {
    pub fn states(self) -> Vec<State> {
        let wanted = |state: &State| match self {
            Self::Open => *state != State::Done,
            Self::PendingApproval => *state == State::Approval,
            Self::Completed => *state == State::Done,
            Self::All => true,
        };
        State::ALL.iter().copied().filter(wanted).collect()
    }

    pub fn admits(self, project: &Project, tally: Tally) -> bool {
        match self {
            Self::Open => !project.finalized,
            Self::PendingApproval => !project.finalized && tally.finished() == tally.total(),
            Self::Completed => project.finalized,
            Self::All => true,
        }
    }
}

/// What a person can do to a project.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ProjectAction {
    AddTask(Step),
    SetApproval {
        auto_approve: bool,
    },
    Finalize,
    /// Gives its open tasks to the queue, to run in order.
    HandOver {
        dir: String,
        check: Option<String>,
        fingerprint: Option<String>,
    },
    Delete,
    Restore,
}

#[derive(Debug, Clone)]
pub struct ProjectView {
    pub project: Project,
    pub tally: Tally,
}

impl ProjectView {
    pub fn json(&self) -> Value {
        let Self { project, tally } = self;
        json!({
            "id": project.id, "prompt": project.prompt, "plan": project.plan, "auto_approve": project.auto_approve,
            "finalized": project.finalized, "deleted": project.deleted, "dir": project.handed_over.as_ref().map(|(place, _)| place.dir()),
            "total": tally.total(), "done": tally.finished(), "approved": tally.approved(),
        })
    }
}

/// The tasks of a deleted project.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bin(pub Vec<Task>);

impl Record for Bin {
    const KIND: &str = "bin";
}

/// Present while an agent's request to finalize waits for the person.
#[derive(Serialize, Deserialize)]
pub(super) struct Finalizing;

impl Record for Finalizing {
    const KIND: &str = "finalizing";
}

impl Step {
    fn task(self) -> Result<Task> {
        let advice = |text: Option<String>| text.filter(|text| !text.is_empty());
        let (tools, rules) = (advice(self.tool_recommendations), advice(self.rule_recommendations));
        let mut task = Task::default();
        task.reword(Wording { title: Some(self.title), prompt: Some(self.description), tools, rules }).map(|()| task)
    }
}

/// Adds a task at a project's end. In one that was handed over it joins the queue, held if an agent adds it.
pub(super) fn append(tx: &mut Tx, project: &Project, mut task: Task, after: &[TaskId], by: Caller) -> Result<Task> {
    project.expect_open()?;
    task.project = Some(project.id);
    let Some((place, job)) = project.handed_over.clone() else { return add::insert(tx, task, after, added()) };
    task.hand_over(place, job)?;
    let event = if by == Caller::Agent { add::mark_proposed(&mut task) } else { added() };
    let last = tx.of_projects(Some(project.id), &ProjectFilter::Open.states(), 0, i64::MAX)?.pop().map(|last| last.id);
    add::insert(tx, task, &[after, last.as_slice()].concat(), event)
}

fn task_of(tx: &mut Tx, project: &Project, id: TaskId) -> Result<Task> {
    let task = tx.find(id)?.filter(|task| task.project == Some(project.id));
    task.ok_or_else(|| Error::not_found("no_task", say!("Task {id} not found", "{id} が見つかりません")))
}

impl Queue {
    pub fn create_project(&self, new: NewProject) -> Result<(Project, Vec<Task>)> {
        let plan = new.plan.filter(|plan| !plan.is_empty()).unwrap_or(new.prompt.clone());
        limits::within(new.prompt.len().max(plan.len()), limits::PROMPT_BYTES, || say!("The text", "本文"))?;
        if new.prompt.trim().is_empty() {
            return Err(Error::invalid("empty_prompt", say!("The prompt is empty.", "依頼内容が空です。")));
        }
        let tasks = new.tasks.into_iter().map(Step::task).collect::<Result<Vec<_>>>()?;
        self.store.write(|tx| {
            let (id, auto_approve) = (tx.next_project_id()?, new.auto_approve.unwrap_or(true));
            let project =
                Project { id, prompt: new.prompt, plan, auto_approve, created_at: tx.now, ..Project::default() };
            tx.save_project(&project)?;
            let tasks =
                tasks.into_iter().map(|task| append(tx, &project, task, &[], Caller::Person)).collect::<Result<_>>()?;
            Ok((project, tasks))
        })
    }

    pub fn add_steps(&self, id: ProjectId, steps: Vec<Step>, by: Caller) -> Result<Vec<Task>> {
        let tasks = steps.into_iter().map(Step::task).collect::<Result<Vec<_>>>()?;
        self.store.write(|tx| {
            let project = tx.project(id)?;
            project.expect_open()?;
            tasks.into_iter().map(|task| append(tx, &project, task, &[], by)).collect()
        })
    }

    pub fn projects(&self, filter: ProjectFilter, deleted: bool) -> Result<Vec<ProjectView>> {
        let projects = self.store.read(|tx| tx.projects(deleted))?.into_iter();
        Ok(projects
            .filter(|(project, tally)| filter.admits(project, *tally))
            .map(|(project, tally)| ProjectView { project, tally })
            .collect())
    }

    pub fn project(&self, id: ProjectId) -> Result<ProjectView> {
        self.store.read(|tx| Ok(ProjectView { project: tx.project(id)?, tally: tx.tally(None, Some(id))? }))
    }

    /// The projects that an agent has asked the person to finalize.
    pub fn awaiting_finalization(&self) -> Result<Vec<ProjectView>> {
        let ids = self.store.read(|tx| tx.each::<Finalizing>())?;
        ids.iter().map(|(id, _)| self.project(id.parse()?)).collect()
    }

    /// A page of one project's tasks, or of all projects', and how many there are.
    pub fn project_tasks(
        &self,
        id: Option<ProjectId>,
        filter: ProjectFilter,
        offset: i64,
        limit: i64,
    ) -> Result<(Vec<Task>, i64)> {
        let states = filter.states();
        self.store.read(|tx| {
            let total = match id {
                Some(id) => tx.project(id).and_then(|_| tx.tally(None, Some(id)))?.of(&states),
                None => tx.projects(false)?.iter().map(|(_, tally)| tally.of(&states)).sum(),
            };
            Ok((tx.of_projects(id, &states, offset, limit)?, total))
        })
    }

    pub fn project_task(&self, project: ProjectId, id: TaskId) -> Result<Task> {
        self.store.read(|tx| tx.project(project).and_then(|project| task_of(tx, &project, id)))
    }

    /// The first task that is not both done and approved, so that an agent waits at a checkpoint.
    pub fn next_step(&self, id: ProjectId) -> Result<Option<Task>> {
        self.store.read(|tx| {
            tx.project(id)?.expect_open()?;
            let next = tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, 1)?.pop();
            if next.is_none() && tx.tally(None, Some(id))?.total() == 0 {
                return Err(Error::not_found(
                    "no_task",
                    say!("Project has no tasks", "プロジェクトにタスクがありません"),
                ));
            }
            Ok(next)
        })
    }

    /// An agent's change to a task, within the allowed transitions.
    pub fn update_step(&self, project: ProjectId, id: TaskId, update: TaskUpdate) -> Result<Task> {
        self.store.write(|tx| {
            let project = tx.project(project)?;
            project.expect_open()?;
            let before = task_of(tx, &project, id)?;
            before.expect_open_to_agents()?;
            change(tx, before, |task, tx| {
                task.reword(update.wording)?;
                let from = Status::of(task.state);
                match (from, update.status.unwrap_or(from)) {
                    (Status::Done, Status::Done) => {
                        task.details = update.details.unwrap_or(task.details.clone());
                        let approves = project.auto_approve && update.status.is_some();
                        approves.then(|| task.approve(false)).transpose()
                    }
                    (from, to) if from == to => Ok(Some(Event::new("edited", say!("Edited", "編集")))),
                    (Status::NotStarted, Status::InProgress) => {
                        task.expect_offered().and_then(|()| task.claim(None, false, tx.now))
                    }
                    (Status::Done, Status::InProgress) => task.reset().and_then(|_| task.claim(None, false, tx.now)),
                    (Status::InProgress, Status::NotStarted) => task.reset().map(Some),
                    (from, Status::Done) if from == Status::InProgress || update.may_skip => {
                        task.finish(None, update.details.as_deref(), !project.auto_approve)
                    }
                    (from, to) => Err(Error::conflict(
                        "bad_transition",
                        say!(
                            "Invalid status transition from '{from}' to '{to}'. The allowed step is 'in progress'",
                            "'{from}' から '{to}' には変更できません。可能なのは 'in progress' です"
                        ),
                    )),
                }
            })
        })
    }

    pub fn delete_step(&self, project: ProjectId, id: TaskId) -> Result<()> {
        self.store.write(|tx| {
            let project = tx.project(project)?;
            project.expect_open()?;
            let task = task_of(tx, &project, id)?;
            task.expect_deletable_by_agents()?;
            delete(tx, &task)
        })
    }

    /// An agent's approval, which counts only where the project approves by rule.
    pub fn approve_step(&self, project: ProjectId, id: TaskId) -> Result<Task> {
        self.store.write(|tx| {
            let project = tx.project(project)?;
            let task = task_of(tx, &project, id)?;
            match task.state {
                State::Done if project.auto_approve => Ok(task),
                State::Done => {
                    Err(Error::conflict("approved", say!("Task is already approved", "タスクは承認済みです")))
                }
                State::Approval if project.auto_approve && task.job.is_none() && !task.checkpoint => {
                    change(tx, task, |task, _| task.approve(false).map(Some))
                }
                State::Approval => Err(self.persons_to_do(&format!("approve {} {id}", project.id))),
                _ => Err(Error::conflict("not_done", say!("Task not done yet", "タスクはまだ完了していません"))),
            }
        })
    }

    /// The command line by which a person reaches this store.
    pub fn command_line(&self, rest: &str) -> String {
        let file = self
            .home
            .seed
            .as_ref()
            .and_then(|file| Some(format!("--file-path {} ", shlex::try_quote(file.to_str()?).ok()?)));
        format!("offpeak {}{rest}", file.unwrap_or_default())
    }

    fn persons_to_do(&self, command: &str) -> Error {
        let command = self.command_line(command);
        Error::forbidden(
            "needs_person",
            say!(
                "This requires human approval. The user has been notified, and should run: {command}",
                "本人の承認が必要です。次を実行してください: {command}"
            ),
        )
    }

    pub fn finalize(&self, id: ProjectId, by: Caller) -> Result<()> {
        self.store.write(|tx| {
            let project = tx.project(id)?;
            project.expect_finalizable(tx.tally(None, Some(id))?)?;
            if by == Caller::Person || project.auto_approve {
                tx.delete::<Finalizing>(&id.to_string())?;
                return tx.save_project(&Project { finalized: true, ..project }).map(Ok);
            }
            if tx.get::<Finalizing>(&id.to_string())?.is_none() {
                tx.put(&id.to_string(), &Finalizing)?;
                tx.record(
                    None,
                    Event::notable(
                        "finalize",
                        say!("{id} is done and waits for you to finalize it", "{id} が完了し、確定を待っています"),
                    ),
                )?;
            }
            Ok(Err(self.persons_to_do(&format!("finalize {id}"))))
        })?
    }

    /// Moves a project to the bin, from where a person can restore it.
    pub fn delete_project(&self, id: ProjectId, by: Caller) -> Result<()> {
        self.store.write(|tx| {
            let project = tx.find_project(id)?.filter(|project| !project.deleted);
            let project = project.ok_or_else(|| {
                Error::not_found("no_project", say!("Project not found: {id}", "{id} が見つかりません"))
            })?;
            let tasks = tx.of_projects(Some(id), State::ALL, 0, i64::MAX)?;
            if by == Caller::Agent {
                tasks.iter().filter(|task| task.state != State::Done).try_for_each(Task::expect_deletable_by_agents)?;
                if tx.get::<Finalizing>(&id.to_string())?.is_some() {
                    return Err(self.persons_to_do(&format!("finalize {id}")));
                }
            }
            tasks.iter().try_for_each(|task| task.expect_deletable().and_then(|()| tx.remove(task)))?;
            tx.put(&id.to_string(), &Bin(tasks))?;
            tx.delete::<Finalizing>(&id.to_string())?;
            tx.save_project(&Project { deleted: true, ..project })
        })
    }

    /// Identifies the words of all of a project's open tasks.
    pub fn project_fingerprint(&self, id: ProjectId) -> Result<String> {
        self.store.read(|tx| Ok(fingerprint(&tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)?)))
    }

    pub fn act_on_project(&self, id: ProjectId, action: ProjectAction) -> Result<Text> {
        match action {
            ProjectAction::AddTask(step) => {
                self.add_steps(id, vec![step], Caller::Person).map(|_| say!("Added to {id}", "{id} に追加しました"))
            }
            ProjectAction::Finalize => {
                self.finalize(id, Caller::Person).map(|()| say!("Finalized {id}", "{id} を確定しました"))
            }
            ProjectAction::Delete => self
                .delete_project(id, Caller::Person)
                .map(|()| say!("Deleted {id}; it can be restored", "{id} を削除しました（復元できます）")),
            ProjectAction::SetApproval { auto_approve } => self.store.write(|tx| {
                let project = tx.project(id)?;
                tx.save_project(&Project { auto_approve, ..project }).map(|()| say!("Saved", "保存しました"))
            }),
            ProjectAction::Restore => self.store.write(|tx| {
                let project = tx.find_project(id)?.filter(|project| project.deleted);
                let project = project.ok_or_else(|| {
                    Error::not_found(
                        "no_project",
                        say!("{id} is not among the deleted projects.", "{id} は削除済みのプロジェクトにありません。"),
                    )
                })?;
                tx.get_or_default::<Bin>(&id.to_string())?.0.iter_mut().try_for_each(|task| tx.save(None, task))?;
                tx.delete::<Bin>(&id.to_string())?;
                tx.save_project(&Project { deleted: false, ..project })
                    .map(|()| say!("Restored {id}", "{id} を復元しました"))
            }),
            ProjectAction::HandOver { dir, check, fingerprint } => {
                self.hand_over_project(id, &dir, typed::filled(check.as_deref()), fingerprint.as_deref())
            }
        }
    }

    fn hand_over_project(&self, id: ProjectId, dir: &str, check: Option<String>, shown: Option<&str>) -> Result<Text> {
        let place = self.place(dir)?;
        let job = self.job(&place, &NewTask { check, ..NewTask::default() }, &mut Vec::new())?;
        self.store.write(|tx| {
            let project = tx.project(id)?;
            project.expect_open()?;
            let open = tx.of_projects(Some(id), &ProjectFilter::Open.states(), 0, i64::MAX)?;
            expect_shown(&fingerprint(&open), shown)?;
            let job = Job { ask: !project.auto_approve, ..job };
            let (mut previous, mut count) = (None, 0);
            for task in open {
                let this = task.id;
                if task.job.is_none() && Status::of(task.state) != Status::Done {
                    change(tx, task, |task, tx| {
                        // A client that only set the status has no claim to respect; a named worker has.
                        (task.state == State::Running && task.holder().is_none()).then(|| task.reset()).transpose()?;
                        let after = [&task.after, previous.as_slice()].concat();
                        add::set_prerequisites(tx, task, &after)?;
                        task.hand_over(place.clone(), job.clone()).map(Some)
                    })?;
                    count += 1;
                }
                previous = Some(this);
            }
            tx.save_project(&Project { handed_over: Some((place.clone(), job)), ..project })?;
            Ok(say!(
                "Queued {count} tasks of {id}, to run in order",
                "{id} のタスク {count} 件を順番にキューへ入れました"
            ))
        })
    }
}

fn fingerprint(tasks: &[Task]) -> String {
    digest(tasks.iter().map(Task::fingerprint))[..16].to_owned()
}
