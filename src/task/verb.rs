//! Which of a person's actions a task allows now. Every door asks here, and so does each action itself.

use super::{Audience, FailureReason, GitAction, Progress, State, Status, Task, TaskId, TaskKind, model::not_in_queue};
use crate::{
    base::{Code, Error, Result, Text},
    keywords, say,
};

keywords! {
    /// An action on a task, without its arguments.
    Verb {
        Release = "release",
        Run = "run",
        Answer = "answer",
        Approve = "approve",
        Revise = "revise",
        Retry = "retry",
        /// A retry that drops the work so far.
        StartOver = "start_over",
        Allow = "allow",
        /// Queues a fix for another app, whose failing tests stopped a patrol's round.
FixFoundation = "fix_foundation",
        Undo = "undo",
        Reset = "reset",
        HandOver = "hand_over",
        Edit = "edit",
        /// An edit of only the title and the branch, which a finished change can still take.
        EditLanding = "edit_landing",
        Move = "move",
        Hold = "hold",
        Unlink = "unlink",
        Discard = "discard",
        Cancel = "cancel",
        Delete = "delete",
    }
}

/// Why a task does not offer an action.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Objection {
    /// The action would add nothing, so it is not offered. Asking for it is no error.
    AlreadySo,
    WrongState,
    ForWorkers,
    InQueue,
    /// A run or git is still at work on it.
    Busy,
    EditsInPlace,
    NothingToUndo,
    NothingDenied,
    NoLink,
    NotBroken,
}

impl Verb {
    fn states(self, audience: Audience) -> &'static [State] {
        use State::{Approval, Cancelled, Done, Failed, Held, Question, Queued, Running};
        let is_workers = audience == Audience::Workers;
        match self {
            Self::Release | Self::Hold | Self::Move => &[Held, Queued],
            Self::Run => &[Held, Queued, Running, Failed, Cancelled],
            Self::Answer => &[Question],
            Self::Approve | Self::EditLanding => &[Approval],
            Self::Revise => &[Approval, Failed],
            Self::Retry => &[Question, Approval, Failed, Cancelled],
            Self::StartOver => &[Queued, Question, Approval, Failed, Cancelled],

            Self::Undo => &[Done],
            Self::Reset => &[Queued, Running, Approval, Done],
            Self::HandOver => &[Held, Queued, Failed, Cancelled],
            Self::Edit if is_workers => &[Held, Queued, Running, Failed, Cancelled],
            Self::Edit => &[Held, Queued, Question, Failed, Cancelled],
            Self::Cancel => &[Held, Queued, Running, Question],
            Self::Discard => &[Held, Queued, Question, Approval, Failed, Cancelled],
            Self::Delete if !is_workers => &[Held, Queued, Question, Approval, Done, Failed, Cancelled],
            Self::Allow | Self::FixFoundation | Self::Unlink | Self::Delete => State::ALL,
        }
    }

    /// How the command line spells it.
    pub fn command(self) -> &'static str {
        match self {
            Self::StartOver => "retry --fresh",
            Self::FixFoundation => "patrol fix",
            Self::HandOver => "hand-over",
            Self::EditLanding => "edit --title",
            Self::Delete => "rm",
            other => other.as_str(),
        }
    }
}

impl Task {
    pub fn allows(&self, verb: Verb) -> bool {
        self.objection(verb).is_none()
    }

    pub fn verbs(&self) -> Vec<Verb> {
        Verb::ALL.iter().copied().filter(|verb| self.allows(*verb)).collect()
    }

    /// Refuses an action that the task does not allow, with the reason and the next step.
    pub fn expect(&self, verb: Verb) -> Result<()> {
        let id = self.id;
        Err(match self.objection(verb) {
            None | Some(Objection::AlreadySo) => return Ok(()),
            Some(Objection::WrongState) => self.wrong_state(),
            Some(Objection::ForWorkers) if self.allows(Verb::HandOver) => not_in_queue(id),
            Some(Objection::ForWorkers) => not_in_queue(id).hint(self.what_can_be_done()),
            Some(Objection::InQueue) if verb == Verb::HandOver => {
                Error::conflict(Code::InQueue, say!("{id} is in the queue already.", "{id} はすでにキューにあります。"))
            }
            Some(Objection::InQueue) => {
                Error::conflict(Code::QueueTask, say!("{id} is a queue task.", "{id} はキューのタスクです。"))
                    .hint(self.what_can_be_done())
            }
            Some(Objection::Busy) => busy(id),
            Some(Objection::EditsInPlace) => Error::conflict(
                Code::EditsInPlace,
                say!("{id} has edits in your folder.", "{id} の変更がフォルダに残っています。"),
            )
            .hint(say!("Take them out first: offpeak discard {id}", "先に破棄してください: offpeak discard {id}")),
            Some(Objection::NothingToUndo) => {
                Error::conflict(Code::NothingToUndo, say!("{id} changed nothing.", "{id} は何も変更していません。"))
                    .hint(say!("There is nothing to undo.", "元に戻すものはありません。"))
            }
            Some(Objection::NothingDenied) => self.nothing_denied(),
            Some(Objection::NoLink) => self.no_link().hint(self.what_can_be_done()),
            Some(Objection::NotBroken) => Error::conflict(
                Code::NotBroken,
                say!(
                    "{id} did not stop for another app's tests.",
                    "{id} は他のアプリのテスト失敗で止まったタスクではありません。"
                ),
            ),
        })
    }

    fn objection(&self, verb: Verb) -> Option<Objection> {
        match (&self.kind, verb) {
            (TaskKind::Worker(_), Verb::Run | Verb::EditLanding) => {
                return Some(Objection::ForWorkers);
            }
            (TaskKind::Queue(_), Verb::Reset | Verb::HandOver) => return Some(Objection::InQueue),
            _ => {}
        }
        if !verb.states(self.audience()).contains(&self.state()) {
            return Some(Objection::WrongState);
        }
        if self.is_busy_for(verb) {
            return Some(Objection::Busy);
        }
        let has_change = self.progress().is_some_and(Progress::has_change);
        let has_denial = self.progress().is_some_and(|progress| progress.evidence.allowable_denials().next().is_some());
        match (verb, self.state()) {
            (Verb::Release | Verb::Reset, State::Queued) | (Verb::Hold, State::Held) | (Verb::Run, State::Running) => {
                Some(Objection::AlreadySo)
            }
            // A worker task has no work to drop, so for it this is a plain retry.
            (Verb::StartOver, _) if self.job().is_none() => Some(Objection::AlreadySo),
            (Verb::Discard, _) if self.was_thrown_away() => Some(Objection::AlreadySo),
            (Verb::StartOver, _) if self.has_edited_in_place() => Some(Objection::EditsInPlace),
            (Verb::Delete, state) if self.has_edited_in_place() && !state.has_ended() => Some(Objection::EditsInPlace),
            (Verb::Undo, _) if self.job().is_none() => Some(Objection::ForWorkers),
            (Verb::Undo, _) if !has_change => Some(Objection::NothingToUndo),
            (Verb::Allow, _) if !has_denial => Some(Objection::NothingDenied),
            (Verb::Unlink, _) if self.after.is_empty() => Some(Objection::NoLink),
            (Verb::FixFoundation, _) if !matches!(self.status, Status::Failed(FailureReason::Foundation(_))) => {
                Some(Objection::NotBroken)
            }
            _ => None,
        }
    }

    /// Whether the action would pull the task from under a run, or from under git.
    fn is_busy_for(&self, verb: Verb) -> bool {
        let Some(progress) = self.progress() else { return false };
        let has_run = progress.lease.is_some();
        let may_have_landed = progress.landing.pending_commit.is_some();
        let is_reverting = matches!(progress.landing.pending_action, Some(GitAction::Undo | GitAction::Discard));
        match verb {
            Verb::Run if self.state().has_ended() => self.is_busy_for(Verb::Retry),
            Verb::Retry => may_have_landed || is_reverting || (has_run && self.was_thrown_away()),
            Verb::StartOver => may_have_landed || is_reverting || has_run,
            Verb::Revise | Verb::Discard | Verb::EditLanding => may_have_landed || has_run,
            Verb::Approve => is_reverting,
            Verb::Cancel => may_have_landed,
            // A landing left pending by a machine that never returns must not keep the task for ever.
            Verb::Delete => has_run,
            _ => false,
        }
    }

    /// The refusal of something that does not fit the task's state. It names what does.
    pub(super) fn wrong_state(&self) -> Error {
        let (id, Text { en, ja }) = (self.id, self.state().label());

        Error::conflict(
            Code::WrongState,
            say!("That cannot be done while {id} is {en}.", "{id} は{ja}のため、この操作はできません。"),
        )
        .hint(self.what_can_be_done())
    }

    fn what_can_be_done(&self) -> Text {
        let verbs = self.verbs().into_iter().map(Verb::command).collect::<Vec<_>>().join(", ");
        say!("What you can do now: {verbs}.", "いま可能な操作: {verbs}。")
    }

    pub fn nothing_denied(&self) -> Error {
        let id = self.id;
        let message = say!(
            "{id} has no such denied path or host on this machine.",
            "{id} に該当する拒否されたパスやホストはありません。"
        );
        Error::conflict(Code::NothingDenied, message)
            .hint(say!("offpeak show {id} lists them.", "offpeak show {id} で確認できます。"))
    }

    pub(super) fn no_link(&self) -> Error {
        let id = self.id;
        Error::conflict(Code::NoLink, say!("{id} has no such link to drop.", "{id} に該当する前提タスクはありません。"))
            .hint(say!(
                "Name the prerequisite: offpeak unlink {id} ID",
                "前提タスクを指定してください: offpeak unlink {id} ID"
            ))
    }
}

pub(super) fn busy(id: TaskId) -> Error {
    Error::conflict(
        Code::Busy,
        say!("{id} is still being stopped, landed or undone.", "{id} は停止・反映・取り消しの途中です。"),
    )
    .hint(say!("Try again in a moment.", "少し待ってからやり直してください。"))
}
