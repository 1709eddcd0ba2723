//! Changing a task's words, check, folder and links.

use super::{ApprovalReason, Event, Job, Place, Priority, Status, Step, Task, TaskId, Verb, brief, verb};
use crate::{
    base::{Code, Error, Result, clip, first_line, limits},
    say,
};

/// New words for a task; what is `None` stays.
#[derive(Debug, Clone, Default)]
pub struct Wording {
    pub title: Option<String>,
    pub prompt: Option<String>,
    pub tools: Option<String>,
    pub rules: Option<String>,
}

fn derive_title(prompt: &str) -> String {
    clip(first_line(prompt).trim_start_matches(['#', ' ']), 60)
}

pub(super) fn within_prompt_limit(text: &str) -> Result<()> {
    limits::within(text.len(), limits::PROMPT_BYTES, || say!("The text", "本文"))
}

impl Task {
    /// Sets the task's words, within the limits. A title that was derived follows its prompt.
    pub fn reword(&mut self, wording: Wording) -> Result<()> {
        let begun = self.progress().is_some_and(|progress| progress.is_underway());
        let before = begun.then(|| (self.prompt.clone(), self.tools.clone(), self.rules.clone()));
        for text in [&wording.prompt, &wording.tools, &wording.rules].into_iter().flatten() {
            within_prompt_limit(text)?;
        }
        if let Some(prompt) = wording.prompt {
            if self.job().is_some() && self.title == derive_title(&self.prompt) {
                self.title.clear();
            }
            self.prompt = prompt.replace('\0', "");
        }
        if let Some(title) = wording.title {
            limits::within(title.len(), limits::TITLE_BYTES, || say!("The title", "タイトル"))?;
            self.title = title.replace('\0', "");
        }
        if self.title.trim().is_empty() {
            self.title = derive_title(&self.prompt);
        }
        if self.title.is_empty() {
            return Err(Error::invalid(Code::EmptyPrompt, say!("The prompt is empty.", "依頼内容が空です。"))
                .hint(say!("Say what the agent should do.", "エージェントに頼むことを書いてください。")));
        }
        self.tools = wording.tools.or(self.tools.take());
        self.rules = wording.rules.or(self.rules.take());
        if before
            .is_some_and(|(prompt, tools, rules)| prompt != self.prompt || tools != self.tools || rules != self.rules)
        {
            let message = brief::reworded(self);
            self.job_mut()?.progress.tell_also(message);
        }
        Ok(())
    }

    /// A new check has proved nothing yet.
    pub fn set_check(&mut self, check: Option<String>) -> Result<()> {
        let job = self.job_mut()?;
        if job.check != check {
            job.check = check;
            job.check_inherited = false;
            job.progress.evidence.baseline = None;
            job.progress.evidence.check = None;
            job.progress.step = job.progress.step.min(Step::Check);
        }
        Ok(())
    }

    /// Makes it come after those that `gone` came after, so that a chain keeps its order without its middle.
    pub fn inherit_links(&mut self, gone: &Self) {
        self.after.extend(gone.after.iter().filter(|id| **id != self.id));
        self.after.sort();
        self.after.dedup();
    }

    pub fn unlink(&mut self, from: &[TaskId]) -> Result<Event> {
        self.expect(Verb::Unlink)?;
        if from.is_empty() {
            return Err(self.no_link());
        }
        self.after.retain(|id| !from.contains(id));
        Ok(Event::new("unlinked", say!("No longer waits for a prerequisite", "前提タスクとの関連を解除")))
    }

    pub fn move_to(&mut self, priority: Priority, position: f64) -> Event {
        self.priority = priority;
        self.position = position;
        Event::new("moved", say!("Moved in the line", "順番を変更"))
    }

    /// Gives the task the folder and branch of `fresh`. Once work has begun, only the branch can change.
    pub fn relocate(&mut self, fresh: Job) -> Result<()> {
        let id = self.id;
        let job = self.job_mut()?;
        let moves = job.place != fresh.place;
        if job.progress.is_underway() && (moves || job.in_place() != fresh.in_place()) {
            return Err(Error::conflict(
                Code::Begun,
                say!("{id} has begun in its folder.", "{id} はすでに作業を始めています。"),
            )
            .hint(say!("Add a new task for the other folder.", "別のフォルダには新しいタスクを追加してください。")));
        }
        job.place = fresh.place;
        job.destination = fresh.destination;
        if moves && job.check_inherited {
            job.check = fresh.check;
        }
        self.forget_refusal();
        Ok(())
    }

    /// Goes on in the same repository at its new path.
    pub fn follow_folder(&mut self, place: Place) -> Result<Event> {
        let id = self.id;
        let job = self.job_mut()?;
        if job.progress.lease.is_some() || job.progress.landing.pending_commit.is_some() {
            return Err(verb::busy(id));
        }
        job.place = place;
        self.forget_refusal();
        Ok(Event::new("edited", say!("Its folder has moved", "フォルダの移動を反映")))
    }

    /// A landing that was refused at the old destination says nothing about the new one.
    fn forget_refusal(&mut self) {
        if let Status::Approval(ApprovalReason::Refused(problem)) = &self.status
            && matches!(problem.code, Code::NoBranch | Code::NoFolder)
        {
            self.enter(Status::Approval(ApprovalReason::Redirected));
        }
    }
}
