//! The steps that spend quota: the author's work, the review, and a patrol's survey.

use std::time::{Duration, Instant, SystemTime};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::run::{Run, StepContext, halted};
use crate::{
    agent::{self, Ending, Report, Role, Signal},
    base::{Cause, Code, Error, Result, clip, log},
    queue::{
        patrols,
        runs::{self, Pause},
        usage,
    },
    say,
    schedule::Stage,
    task::{
        Candidate, Commits, Event, Outcome, brief,
        evidence::{Denial, DenialKind, Finding},
    },
    view, workspace,
};

const MAX_LISTED: usize = 50;

impl Run<'_> {
    pub(super) fn work(&mut self, step: &StepContext) -> Result<Outcome> {
        let StepContext { task, job, workspace, .. } = step;
        let progress = &job.progress;
        let (base, head) = (progress.work.base(), progress.work.head());
        self.check_out(step, head)?;
        let absorbed = if job.in_place() { Some(workspace.absorb_persons_edits(base, head)?) } else { None };
        workspace.mark_alive()?;
        workspace.mark_start()?;
        if let Some(left_out) = &progress.evidence.left_out {
            workspace.restore_left_out(self.id, &left_out.files)?;
        }
        if let Some((_, head, _)) = &absorbed {
            workspace.keep(self.id, head)?;
        }
        runs::note(self.context, self.id, self.run_id, None, |progress, _| {
            if let Some((base, head, entangled)) = absorbed {
                progress.work.commits = Some(Commits { base, head });
                progress.work.entangled.extend(entangled);
            }
            progress.work.unsaved = true;
        })?;
        self.clean_at = None;

        let (rules, mcp) = (brief::house_rules(job), step.settings.folder(step.place).mcp);
        let shell_file = workspace.shell_file();
        let variables = workspace::environment(step.place, workspace.root(), &workspace.scratch());
        let role = Role::Author {
            session: progress.conversation.session.as_deref(),
            rules: &rules,
            access: &step.access,
            mcp,
            variables: &variables,
            shell_file: &shell_file,
        };
        let report = self.converse(step, role, &brief::next_message(task, job));
        workspace.mark_alive()?;
        self.save(step)?;
        let Report { ending, mut denials, .. } = report?;
        // What is guarded inside the workspace is named too, but not as a path, since no allowance can open it.
        for denial in denials.iter_mut().filter(|denial| denial.kind == DenialKind::Path) {
            let path = workspace.dir().join(&denial.name);
            if let Ok(inside) = path.strip_prefix(workspace.root()).or(path.strip_prefix(&self.context.home.work)) {
                *denial = Denial { kind: DenialKind::Tool, name: format!("Write {}", inside.display()) };
            }
        }
        match ending {
            Ending::Completed { reply, .. } => {
                if !progress.work.conflicted.is_empty() {
                    let remaining = workspace.still_conflicted(&progress.work.conflicted);
                    runs::note(self.context, self.id, self.run_id, None, |progress, _| {
                        progress.work.conflicted = remaining
                    })?;
                }
                Ok(Outcome::Replied { reply, denials })
            }
            other => self.unfinished(step, other),
        }
    }

    pub(super) fn review(&mut self, step: &StepContext) -> Result<Outcome> {
        let message = brief::review(step.task, step.job, &view::diff(self.context, self.id)?);
        Ok(match self.consult(step, &brief::review_schema(), &message)? {
            Ending::Completed { structured, .. } => {
                let findings: Option<Vec<Finding>> = listed(structured, "findings");
                Outcome::Reviewed(findings.map(|mut findings| {
                    findings.sort_by_key(|finding| finding.severity);
                    findings
                        .into_iter()
                        .take(MAX_LISTED)
                        .map(|finding| Finding { summary: clip(&finding.summary, 2000), ..finding })
                        .collect()
                }))
            }
            Ending::ConversationLost(_) => Outcome::Reviewed(None),
            other => self.unfinished(step, other)?,
        })
    }

    pub(super) fn survey(&mut self, step: &StepContext) -> Result<Outcome> {
        match self.consult(step, &brief::survey_schema(), &step.task.prompt)? {
            Ending::Completed { structured, .. } => Ok(match listed::<Candidate>(structured, "candidates") {
                Some(found) => {
                    let tidy = |Candidate { title, detail }| Candidate {
                        title: clip(&title, 200),
                        detail: clip(&detail, 4000),
                    };
                    Outcome::Surveyed(patrols::undeclined(
                        self.context,
                        step.task,
                        found.into_iter().take(MAX_LISTED).map(tidy).collect(),
                    )?)
                }
                None => Outcome::Crashed(
                    Error::failed(Code::AgentCrashed, say!("The survey gave no list", "調査結果が得られませんでした"))
                        .caused_by(Cause::Task),
                ),
            }),
            other => self.unfinished(step, other),
        }
    }

    /// Asks an agent that can only read, in a new conversation.
    fn consult(&mut self, step: &StepContext, schema: &Value, message: &str) -> Result<Ending> {
        self.check_out(step, step.job.progress.work.head())?;
        Ok(self.converse(step, Role::Reader { schema }, message)?.ending)
    }

    /// Runs an agent to the end of its turn, keeping the log, the usage and the cost up to date.
    fn converse(&mut self, step: &StepContext, role: Role, message: &str) -> Result<Report> {
        let (context, id, run_id, settings) = (self.context, self.id, self.run_id, &step.settings);
        let is_author = matches!(role, Role::Author { .. });
        // A reviewer may need the whole repository; an author and a survey stay in the task's folder.
        let dir = if step.job.progress.step == crate::task::Step::Review {
            step.workspace.root().to_owned()
        } else {
            step.workspace.dir()
        };
        let patience = Duration::from_secs(settings.agent.silence_minutes * 60);
        let (mut flagged, mut last_news, mut spoke, mut marked) = (false, None, SystemTime::now(), Instant::now());
        let report = agent::open(settings, run_id, &dir).run(role, model(step), message, &mut |signal| {
            // A write that fails here costs a detail, and the step's outcome will meet the cause.
            let noted = match signal {
                Signal::Model(model) => {
                    usage::note_model(context, step.job, &model).map(|()| self.journal.look(Stage::Running))
                }
                Signal::Log(line) => {
                    spoke = SystemTime::now();
                    self.journal.line(&line);
                    Ok(())
                }
                Signal::Began(session) if is_author => runs::note(context, id, run_id, None, |progress, _| {
                    progress.conversation.session = Some(session);
                    progress.conversation.delivered = true;
                })
                .map(drop),
                Signal::Usage(news) => {
                    last_news = Some(news.clone());
                    usage::note_usage(context, Some(news), 0.0).map(|()| self.journal.look(Stage::Running))
                }
                Signal::Tick(silence) if (silence > patience) != flagged => {
                    flagged = !flagged;
                    let event = flagged.then(|| {
                        Event::notable(
                            "silent",
                            say!("The agent has fallen silent", "エージェントの出力が止まっています"),
                        )
                    });
                    runs::note(context, id, run_id, event, |progress, now| {
                        progress.flag_silent(flagged.then(|| now - silence.as_secs() as i64))
                    })
                    .map(drop)
                }
                Signal::Tick(_) if marked.elapsed() > Duration::from_secs(1) => {
                    marked = Instant::now();
                    step.workspace.mark_alive()
                }
                Signal::Began(_) | Signal::Tick(_) => Ok(()),
            };
            log::failure("following the agent", noted);
            self.journal.tick()
        })?;
        let known = if is_author { step.job.progress.spent.session_dollars } else { 0.0 };
        let dollars = (report.dollars - known).max(0.0);
        // Events come only on change, so the last one still holds if the model has just answered.
        let answered = matches!(report.ending, Ending::Completed { .. } | Ending::Stopped | Ending::Limit);
        let is_current = answered && spoke.elapsed().is_ok_and(|silence| silence < Duration::from_secs(60));
        usage::note_usage(context, if is_current { last_news } else { None }, dollars)?;

        runs::note(context, id, run_id, None, |progress, _| {
            progress.spent.dollars += dollars;
            progress.spent.session_dollars +=
                if is_author && progress.conversation.session.is_some() { dollars } else { 0.0 };
            progress.flag_silent(None);
        })?;
        Ok(report)
    }

    fn unfinished(&mut self, step: &StepContext, ending: Ending) -> Result<Outcome> {
        match ending {
            Ending::ConversationLost(why) => Ok(Outcome::ConversationLost(why)),
            Ending::Crashed(why) => Ok(Outcome::Crashed(why)),
            Ending::Refused(error) => Err(error),
            Ending::Limit => {
                let why = say!(
                    "The usage limit was reached, or going on would be paid for.",
                    "使用量の上限に達したか、続けると料金がかかります。"
                );
                // With no reset time to wait for, trouble's back-off keeps the queue from trying again at once.
                if !runs::gate_is_shut(self.context, step.job)? {
                    return Err(Error::trouble(Code::UsageLimit, why).caused_by(Cause::Service));
                }
                self.journal.pause = Some(Pause::Because(why));
                Err(halted())
            }
            Ending::Stopped | Ending::Completed { .. } => Err(halted()),
        }
    }
}

fn model<'a>(step: &'a StepContext) -> Option<&'a str> {
    step.job.model_or(&step.settings.agent.model)
}

/// The list in a structured answer; `None` unless all of it has the agreed shape.
fn listed<T: DeserializeOwned>(structured: Option<Value>, key: &str) -> Option<Vec<T>> {
    serde_json::from_value(structured?.get_mut(key)?.take()).ok()
}
