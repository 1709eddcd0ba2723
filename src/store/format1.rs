//! Tasks and projects as format 1 spells them. A store of that format is read through these, and they are also the
//! shape of every export, which therefore stays the same when the model changes.

use serde::{Deserialize, Serialize};

use crate::{
    base::{Code, Text, Time, is_default},
    task::{
        ApprovalReason, Assignment, Attempts, CancelReason, Claim, Commits, Conversation, Destination, FailureReason,
        GitAction, HoldReason, Job, Landing, Lease, Place, Priority, Problem, Progress, Project, ProjectId, Round,
        Spent, State, Status, Step, Suite, Task, TaskId, TaskKind, Work, evidence::Evidence, reply::Question,
    },
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskDocument {
    id: TaskId,
    #[serde(skip_serializing_if = "is_default")]
    title: String,
    #[serde(skip_serializing_if = "is_default")]
    prompt: String,
    state: Option<State>,
    #[serde(skip_serializing_if = "is_default")]
    priority: Priority,
    position: f64,
    #[serde(skip_serializing_if = "is_default")]
    project: Option<ProjectId>,
    #[serde(skip_serializing_if = "is_default")]
    place: Option<Place>,
    #[serde(skip_serializing_if = "is_default")]
    after: Vec<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<ReasonDocument>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<Box<JobDocument>>,
    #[serde(skip_serializing_if = "is_default")]
    claim: Option<Claim>,
    #[serde(skip_serializing_if = "is_default")]
    lapsed: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    details: String,
    #[serde(skip_serializing_if = "is_default")]
    tools: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    rules: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    checkpoint: bool,
    created_at: Time,
    updated_at: Time,
    #[serde(skip_serializing_if = "is_default")]
    started_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    ended_at: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
struct ReasonDocument {
    code: String,
    text: Text,
}

#[derive(Serialize, Deserialize)]
struct JobDocument {
    check: Option<String>,
    #[serde(default)]
    check_inherited: bool,
    model: Option<String>,
    /// `null` means in place. A document without the field is refused, or a typing error would mean that too.
    #[serde(deserialize_with = "Option::deserialize")]
    branch: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    branch_start: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    ask: bool,
    #[serde(default)]
    urgent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    round: Option<RoundDocument>,
    #[serde(default, skip_serializing_if = "is_default")]
    progress: ProgressDocument,
}

#[derive(Serialize, Deserialize)]
struct RoundDocument {
    #[serde(flatten)]
    round: Round,
    broken: Option<Suite>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct ProgressDocument {
    step: Step,
    machine: Option<String>,
    lease: Option<LeaseDocument>,
    errand: Option<GitAction>,
    silent_since: Option<Time>,
    session: Option<String>,
    inbox: Option<String>,
    delivered: bool,
    question: Option<Question>,
    exchanges: Vec<(Option<String>, String)>,
    base: Option<String>,
    head: Option<String>,
    unsaved: bool,
    conflicted: Vec<String>,
    entangled: Vec<String>,
    pending: Option<String>,
    landed: Option<String>,
    approved: bool,
    attempts: Attempts,
    evidence: Evidence,
    spent: Spent,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct LeaseDocument {
    marker: String,
    since: Time,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectDocument {
    id: ProjectId,
    prompt: String,
    plan: String,
    auto_approve: bool,
    finalized: bool,
    deleted: bool,
    handed_over: Option<(Place, JobDocument)>,
    created_at: Time,
}

impl From<TaskDocument> for Task {
    fn from(old: TaskDocument) -> Self {
        let reason = old.reason.unwrap_or_default();
        let status = reason.status(old.state.unwrap_or(State::Queued), old.job.as_deref());
        let kind = match old.job {
            Some(job) => TaskKind::Queue(Box::new(job.into_job(old.place.unwrap_or_default()))),
            None => TaskKind::Worker(Assignment {
                place: old.place,
                claim: old.claim,
                lapsed: old.lapsed.or(reason.silent_worker()),
            }),
        };
        Self {
            kind,
            status,
            id: old.id,
            title: old.title,
            prompt: old.prompt,
            priority: old.priority,
            position: old.position,
            project: old.project,
            after: old.after,
            details: old.details,
            tools: old.tools,
            rules: old.rules,
            checkpoint: old.checkpoint,
            created_at: old.created_at,
            updated_at: old.updated_at,
            started_at: old.started_at,
            ended_at: old.ended_at,
        }
    }
}

impl From<Task> for TaskDocument {
    fn from(task: Task) -> Self {
        let reason = task.explain().map(|reason| ReasonDocument { code: reason.code.to_owned(), text: reason.text });
        let (Assignment { place, claim, lapsed }, job) = match task.kind {
            TaskKind::Worker(assignment) => (assignment, None),
            TaskKind::Queue(job) => {
                let only_place = Assignment { place: Some(job.place.clone()), ..Assignment::default() };
                (only_place, Some(Box::new(JobDocument::new(*job, &task.status))))
            }
        };
        Self {
            reason,
            place,
            job,
            claim,
            lapsed,
            state: Some(task.status.state()),
            id: task.id,
            title: task.title,
            prompt: task.prompt,
            priority: task.priority,
            position: task.position,
            project: task.project,
            after: task.after,
            details: task.details,
            tools: task.tools,
            rules: task.rules,
            checkpoint: task.checkpoint,
            created_at: task.created_at,
            updated_at: task.updated_at,
            started_at: task.started_at,
            ended_at: task.ended_at,
        }
    }
}

impl ReasonDocument {
    /// Format 1 has only a reason's code and words, so its data is taken from the job.
    fn status(&self, state: State, job: Option<&JobDocument>) -> Status {
        let none = ProgressDocument::default();
        let progress = job.map_or(&none, |job| &job.progress);
        let broken = job.and_then(|job| job.round.as_ref()?.broken.clone());
        match (state, self.code.as_str()) {
            (State::Held, "proposed") => Status::Held(HoldReason::Proposed),
            (State::Held, _) => Status::Held(HoldReason::ByPerson),
            (State::Queued, _) => Status::Queued,
            (State::Running, _) => Status::Running,
            (State::Question, _) => Status::Question(progress.question.clone().unwrap_or_default()),
            (State::Approval, _) => Status::Approval(self.approval_reason(&progress.evidence)),
            (State::Done, "") => Status::DONE,
            (State::Done, _) => Status::Done { undo_refusal: Some(self.problem()) },
            (State::Failed, "check_not_met") => Status::Failed(FailureReason::CheckNotMet),
            (State::Failed, "conflicts") => {
                Status::Failed(FailureReason::Conflicts { files: progress.conflicted.clone() })
            }
            (State::Failed, "branch_keeps_moving") => Status::Failed(FailureReason::BranchKeepsMoving),
            (State::Failed, "foundation") if let Some(suite) = broken => {
                Status::Failed(FailureReason::Foundation(suite))
            }
            (State::Failed, _) => Status::Failed(FailureReason::Error(self.problem())),
            (State::Cancelled, "discarded") => Status::Cancelled(CancelReason::Discarded),
            (State::Cancelled, "undone") => Status::Cancelled(CancelReason::Undone),
            (State::Cancelled, _) => Status::Cancelled(CancelReason::ByPerson),
        }
    }

    fn approval_reason(&self, evidence: &Evidence) -> ApprovalReason {
        match self.code.as_str() {
            "denied" => ApprovalReason::Denied { names: evidence.denied_names() },
            "left_out" if let Some(left_out) = &evidence.left_out => ApprovalReason::LeftOut(left_out.clone()),
            "no_change" => ApprovalReason::NoChange,
            "tamper" => ApprovalReason::Tamper,
            "too_large_to_review" => ApprovalReason::TooLargeToReview,
            "findings" => ApprovalReason::Findings { serious: evidence.serious_findings().count() },
            "no_verdict" => ApprovalReason::NoVerdict,
            "no_check" => ApprovalReason::NoCheck,
            "ask" | "" => ApprovalReason::AlwaysAsk,
            "manual_approval" => ApprovalReason::Checkpoint,
            "approved" => ApprovalReason::Approved,
            "redirected" => ApprovalReason::Redirected,
            _ => ApprovalReason::Refused(self.problem()),
        }
    }

    fn problem(&self) -> Problem {
        Problem { code: self.code.parse().unwrap_or(Code::Unknown), text: self.text.clone() }
    }

    /// The release of format 1 kept this name only in these words.
    fn silent_worker(&self) -> Option<String> {
        let agent = self.text.en.strip_suffix(" fell silent, so its claim lapsed")?;
        Some(agent.to_owned())
    }
}

impl JobDocument {
    fn new(job: Job, status: &Status) -> Self {
        let (branch, branch_start) = match job.destination {
            Destination::InPlace => (None, None),
            Destination::Branch { name, start } => (Some(name), start),
        };
        let (question, broken) = match status {
            Status::Question(question) => (Some(question.clone()), None),
            Status::Failed(FailureReason::Foundation(suite)) => (None, Some(suite.clone())),
            _ => (None, None),
        };
        Self {
            branch,
            branch_start,
            check: job.check,
            check_inherited: job.check_inherited,
            model: job.model,
            ask: job.ask,
            urgent: job.urgent,
            round: job.round.map(|round| RoundDocument { round, broken }),
            progress: ProgressDocument { question, ..job.progress.into() },
        }
    }

    fn into_job(self, place: Place) -> Job {
        let destination = match self.branch {
            Some(name) => Destination::Branch { name, start: self.branch_start },
            None => Destination::InPlace,
        };
        Job {
            place,
            destination,
            check: self.check,
            check_inherited: self.check_inherited,
            model: self.model,
            ask: self.ask,
            urgent: self.urgent,
            round: self.round.map(|document| document.round),
            progress: self.progress.into(),
        }
    }
}

impl From<ProgressDocument> for Progress {
    fn from(old: ProgressDocument) -> Self {
        let lease = old.lease.map(|lease| Lease {
            run_id: lease.marker,
            since: lease.since,
            silent_since: old.silent_since,
            slow_since: None,
        });
        let commits = old.base.map(|base| Commits { head: old.head.unwrap_or(base.clone()), base });
        Self {
            step: old.step,
            machine: old.machine,
            lease,
            conversation: Conversation {
                session: old.session,
                inbox: old.inbox,
                delivered: old.delivered,
                exchanges: old.exchanges,
            },
            work: Work { commits, unsaved: old.unsaved, conflicted: old.conflicted, entangled: old.entangled },
            landing: Landing {
                approved: old.approved,
                pending_action: old.errand,
                pending_commit: old.pending,
                commit: old.landed,
            },
            attempts: old.attempts,
            evidence: old.evidence,
            spent: old.spent,
        }
    }
}

impl From<Progress> for ProgressDocument {
    fn from(progress: Progress) -> Self {
        let Progress { step, machine, lease, conversation, work, landing, attempts, evidence, spent } = progress;
        let Conversation { session, inbox, delivered, exchanges } = conversation;
        let Work { commits, unsaved, conflicted, entangled } = work;
        let (base, head) = commits.map(|commits| (commits.base, commits.head)).unzip();
        Self {
            silent_since: lease.as_ref().and_then(|lease| lease.silent_since),
            lease: lease.map(|lease| LeaseDocument { marker: lease.run_id, since: lease.since }),
            errand: landing.pending_action,
            pending: landing.pending_commit,
            landed: landing.commit,
            approved: landing.approved,
            question: None,
            step,
            machine,
            session,
            inbox,
            delivered,
            exchanges,
            base,
            head,
            unsaved,
            conflicted,
            entangled,
            attempts,
            evidence,
            spent,
        }
    }
}

impl From<ProjectDocument> for Project {
    fn from(old: ProjectDocument) -> Self {
        let ProjectDocument { id, prompt, plan, auto_approve, finalized, deleted, handed_over, created_at } = old;
        let handed_over = handed_over.map(|(place, job)| job.into_job(place));
        Self { id, prompt, plan, auto_approve, finalized, deleted, handed_over, created_at }
    }
}

impl From<Project> for ProjectDocument {
    fn from(project: Project) -> Self {
        let Project { id, prompt, plan, auto_approve, finalized, deleted, handed_over, created_at } = project;
        let handed_over = handed_over.map(|job| (job.place.clone(), JobDocument::new(job, &Status::Queued)));
        Self { id, prompt, plan, auto_approve, finalized, deleted, handed_over, created_at }
    }
}
