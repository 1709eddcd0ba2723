//! The steps that run a person's commands on the agent's code: set-up, the check, and a patrol's foundation.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::run::{Run, StepContext, halted};
use crate::{
    base::{Cause, Code, Error, Result, Text, clip, duration, log, named},
    process::shell::{Ran, Shell},
    queue::runs,
    say,
    settings::Permissions,
    task::{Event, Outcome, Place, RoundKind, Step, Suite, evidence::CheckRun},
    workspace::{self, detect},
};

impl Run<'_> {
    fn shell(&mut self, step: &StepContext, sub: &Path, command: &str) -> Result<CheckRun> {
        let StepContext { workspace, settings, .. } = step;
        let confined = settings.agent.permissions == Permissions::Sandbox && settings.folder(step.place).confine;
        let env = workspace::environment(
            &Place { sub: sub.to_owned(), ..step.place.clone() },
            workspace.root(),
            &workspace.scratch(),
        );
        let silence = settings.check.silence_seconds;
        let (flag_after, limit) = time_limits(usual_seconds(step, command), settings.check.overrun_seconds);
        let dir = workspace.root().join(sub);
        let shell = Shell {
            dir: &dir,
            run_id: self.run_id,
            access: confined.then_some(&step.access),
            untrusted: true,
            env: &env,
            silence: Duration::from_secs(silence),
            limit,
        };
        self.clean_at = None;
        self.journal.line(&format!("$ {command}"));
        let started = Instant::now();
        let mut flagged = false;
        let ran = shell.run(command, &mut |line| {
            if let Some(line) = line {
                self.journal.line(line);
            }
            if !flagged && started.elapsed() > flag_after {
                flagged = true;
                let event = Event::notable(
                    "slow",
                    say!(
                        "A command is running well past its usual time",
                        "コマンドが通常の時間を大きく超えて動いています"
                    ),
                );
                let noted = runs::note(self.context, self.id, self.run_id, Some(event), |progress, now| {
                    progress.flag_slow(Some(now - flag_after.as_secs() as i64))
                });
                log::failure("flagging a slow command", noted);
            }
            self.journal.tick()
        })?;
        if flagged {
            runs::note(self.context, self.id, self.run_id, None, |progress, _| progress.flag_slow(None))?;
        }
        match ran {
            Ran::Ended(run)
                if !run.passed() && run.output.contains("No space left on device") && workspace.is_out_of_space() =>
            {
                Err(Error::disk_full())
            }
            Ran::Ended(run) => Ok(run),
            Ran::Stopped => Err(halted()),
            Ran::Overran => {
                let Text { en, ja } = duration(limit.as_secs() as i64);
                let message = say!(
                    "`{command}` was still running after {en} and was ended.",
                    "`{command}` は {ja}たっても終わらないため終了しました。"
                );
                Err(Error::failed(Code::CheckOverran, message).caused_by(suspect(step)).hint(say!(
                    "Make sure that it does not loop or watch files, or raise check.overrun_seconds.",
                    "無限ループやファイル監視になっていないか確認するか、check.overrun_seconds を増やしてください。"
                )))
            }
            Ran::Silent => {
                let Text { en, ja } = duration(silence as i64);
                Err(Error::failed(
                    Code::CheckSilent,
                    say!(
                        "`{command}` printed nothing for {en} and was ended.",
                        "`{command}` は {ja}出力がなかったため終了しました。"
                    ),
                )
                .hint(say!(
                    "Make sure that it does not wait for input or watch files, or raise check.silence_seconds.",
                    "入力待ちやファイル監視になっていないか確認するか、check.silence_seconds を増やしてください。"
                ))
                .caused_by(suspect(step)))
            }
        }
    }

    pub(super) fn set_up(&mut self, step: &StepContext) -> Result<()> {
        let StepContext { job, place, workspace, .. } = step;
        if job.round_kind() == Some(RoundKind::Survey) {
            return Ok(());
        }
        let files = &job.progress.evidence.change.files;
        let manifest_changed =
            files.iter().any(|file| detect::MANIFESTS.iter().any(|name| Path::new(&file.path).ends_with(name)));
        let configured = step.settings.folder(place).setup;
        let copy = Place { root: workspace.root().to_owned(), ..Place::clone(place) };
        let command = if configured.is_empty() { detect::setup(&copy, manifest_changed) } else { configured.clone() };
        workspace.ensure_set_up(&command, manifest_changed && job.progress.step == Step::Check, || {
            if command.is_empty() {
                return Ok(true);
            }
            let run = self.shell(step, &place.sub, &command)?;
            // A guess may be needless, and a task that broke a manifest hears of it from the check.
            if run.passed() || configured.is_empty() || job.progress.has_change() {
                return Ok(run.passed());
            }
            let said = clip(run.output.lines().last().unwrap_or_default(), 200);
            Err(Error::failed(
                Code::SetupFailed,
                say!(
                    "The set-up command `{command}` failed: {said}",
                    "セットアップ `{command}` が失敗しました: {said}"
                ),
            )
            .hint(say!(
                "See the log, correct the folder's setup setting, and requeue.",
                "ログを確認し、フォルダの setup 設定を直してからキューに戻してください。"
            ))
            .caused_by(Cause::Repository))
        })
    }

    fn run_check(&mut self, step: &StepContext) -> Result<Option<CheckRun>> {
        let Some(command) = &step.job.check else { return Ok(None) };
        self.test(step, &step.place.sub, command).map(Some)
    }

    /// A command that cannot run at all says nothing about the code, so that is an error and not a failed run.
    fn test(&mut self, step: &StepContext, sub: &Path, command: &str) -> Result<CheckRun> {
        let run = self.shell(step, sub, command)?;
        match run.could_not_start().map(|said| clip(said.trim(), 200)) {
            Some(said) => Err(Error::failed(
                Code::CheckCannotRun,
                say!("The check `{command}` cannot run: {said}", "チェック `{command}` を実行できません: {said}"),
            )
            .hint(say!(
                "Correct the check or install what it needs, then requeue.",
                "チェックを直すか、必要なものを入れてからキューに戻してください。"
            ))
            .caused_by(suspect(step))),
            None => Ok(run),
        }
    }

    pub(super) fn baseline(&mut self, step: &StepContext) -> Result<Option<CheckRun>> {
        let (baseline, missing) = (self.run_check(step)?, step.workspace.empty_submodules());
        if baseline.as_ref().is_some_and(|run| !run.passed()) && !missing.is_empty() {
            let names = named(&missing);
            return Err(Error::failed(
                Code::NoSubmodule,
                say!(
                    "The check fails, and the submodule {names} is not checked out.",
                    "チェックが失敗し、サブモジュール {names} が取得されていません。"
                ),
            )
            .hint(say!(
                "Run git submodule update --init --recursive in your checkout, then requeue.",
                "git submodule update --init --recursive を実行してからキューに戻してください。"
            ))
            .caused_by(Cause::Repository));
        }
        Ok(baseline)
    }

    pub(super) fn check(&mut self, step: &StepContext) -> Result<Outcome> {
        self.check_out(step, step.job.progress.work.head())?;
        step.workspace.mark_start()?;
        let Some(run) = self.run_check(step)? else { return Ok(Outcome::Unchecked) };
        // What the check writes by itself is its output, and no work of the agent's.
        let mut left_out = step.job.progress.evidence.left_out.clone();
        if let Some(left_out) = &mut left_out {
            left_out.files.retain(|file| !step.workspace.was_written(Path::new(file)));
        }
        let left_out = left_out.filter(|left_out| !left_out.files.is_empty());
        if left_out != step.job.progress.evidence.left_out {
            runs::note(self.context, self.id, self.run_id, None, |progress, _| {
                progress.evidence.left_out.clone_from(&left_out)
            })?;
        }
        // A check that formats, generates or locks has passed on files of its own making, so those must land too.
        let progress = &step.job.progress;
        if run.passed() && progress.has_change() && !step.job.in_place() {
            let base = progress.work.base().to_owned();
            if let Some(head) = step.workspace.save_tracked(&base)?.filter(|head| head != progress.work.head()) {
                self.journal.line("What the check or the set-up did to tracked files is now part of the change.");
                self.store(step, base, head, left_out)?;
            }
        }
        Ok(Outcome::Checked(run))
    }

    /// The app, other than a round's own target, that fails its tests.
    pub(super) fn broken_neighbour(&mut self, step: &StepContext, own: Option<&CheckRun>) -> Result<Option<Suite>> {
        let Some(round) = &step.job.round else { return Ok(None) };
        let whole = round.suite.clone().map(|command| Suite { sub: Default::default(), command });
        if let Some(whole) = &whole
            && self.test(step, &whole.sub, &whole.command)?.passed()
        {
            return Ok(None);
        }
        for neighbour in &round.neighbours {
            if !self.test(step, &neighbour.sub, &neighbour.command)?.passed() {
                return Ok(Some(neighbour.clone()));
            }
        }
        // The target's own failure explains the suite's, and mending it may be the round's job.
        Ok(if own.is_none_or(CheckRun::passed) { whole } else { None })
    }
}

/// A command that fails on the agent's code says nothing about the repository.
fn suspect(step: &StepContext) -> Cause {
    if step.job.progress.has_change() { Cause::Task } else { Cause::Repository }
}

/// How long the task's check took when it last passed.
fn usual_seconds(step: &StepContext, command: &str) -> Option<u64> {
    if step.job.check.as_deref() != Some(command) {
        return None;
    }
    let evidence = &step.job.progress.evidence;
    let passed = [&evidence.baseline, &evidence.check].into_iter().flatten().filter(|run| run.passed());
    passed.map(|run| run.seconds.unsigned_abs()).max()
}

/// When a command that keeps printing is flagged, and when it is ended. A first run may have a cold build to do.
fn time_limits(usual: Option<u64>, overrun: u64) -> (Duration, Duration) {
    let (flag, end) = match usual {
        Some(usual) => (usual.saturating_mul(2).max(overrun / 4), usual.saturating_mul(5).max(overrun)),
        None => (overrun, overrun * 4),
    };
    (Duration::from_secs(flag), Duration::from_secs(end))
}
