//! The steps that run a person's commands on the agent's code: set-up, the check, and a patrol's foundation.

use std::{path::Path, time::Duration};

use super::run::{Run, Site, halted};
use crate::{
    base::{Error, Result, Text, clip, duration},
    process::shell::{Ran, Shell},
    say,
    settings::Permissions,
    task::{Outcome, Place, RoundKind, Step, Suite, evidence::CheckRun},
    workspace::{self, detect, git::named},
};

impl Run<'_> {
    fn shell(&mut self, site: &Site, sub: &Path, command: &str) -> Result<CheckRun> {
        let Site { workspace, settings, .. } = site;
        let confined = settings.agent.permissions == Permissions::Sandbox && settings.folder(site.place).confine;
        let env = workspace::environment(
            &Place { sub: sub.to_owned(), ..site.place.clone() },
            workspace.root(),
            &workspace.scratch(),
        );
        let silence = settings.check.silence_seconds;
        let dir = workspace.root().join(sub);
        let shell = Shell {
            dir: &dir,
            marker: self.marker,
            access: confined.then_some(&site.access),
            untrusted: true,
            env: &env,
            silence: Duration::from_secs(silence),
        };
        self.clean_at = None;
        self.journal.line(&format!("$ {command}"));
        let ran = shell.run(command, &mut |line| {
            line.into_iter().for_each(|line| self.journal.line(line));
            self.journal.tick()
        })?;
        match ran {
            Ran::Ended(run)
                if !run.passed() && run.output.contains("No space left on device") && workspace.is_out_of_space() =>
            {
                Err(Error::disk_full())
            }
            Ran::Ended(run) => Ok(run),
            Ran::Stopped => Err(halted()),
            Ran::Silent => {
                let Text { en, ja } = duration(silence as i64);
                Err(Error::failed(
                    "check_silent",
                    say!(
                        "`{command}` printed nothing for {en} and was ended.",
                        "`{command}` は {ja}出力がなかったため終了しました。"
                    ),
                )
                .hint(say!(
                    "Make sure that it does not wait for input or watch files, or raise check.silence_seconds.",
                    "入力待ちやファイル監視になっていないか確認するか、check.silence_seconds を増やしてください。"
                )))
            }
        }
    }

    pub(super) fn set_up(&mut self, site: &Site) -> Result<()> {
        let Site { job, place, workspace, .. } = site;
        if job.round_kind() == Some(RoundKind::Survey) {
            return Ok(());
        }
        let files = &job.progress.evidence.change.files;
        let manifest_changed =
            files.iter().any(|file| detect::MANIFESTS.iter().any(|name| Path::new(&file.path).ends_with(name)));
        let configured = site.settings.folder(place).setup;
        let copy = Place { root: workspace.root().to_owned(), ..Place::clone(place) };
        let command = if configured.is_empty() { detect::setup(&copy, manifest_changed) } else { configured.clone() };
        workspace.ensure_set_up(&command, manifest_changed && job.progress.step == Step::Check, || {
            if command.is_empty() {
                return Ok(true);
            }
            let run = self.shell(site, &place.sub, &command)?;
            // A guess may be needless, and a task that broke a manifest hears of it from the check.
            if run.passed() || configured.is_empty() || job.progress.has_change() {
                return Ok(run.passed());
            }
            let said = clip(run.output.lines().last().unwrap_or_default(), 200);
            Err(Error::failed(
                "setup_failed",
                say!(
                    "The set-up command `{command}` failed: {said}",
                    "セットアップ `{command}` が失敗しました: {said}"
                ),
            )
            .hint(say!(
                "See the log, correct the folder's setup setting, and requeue.",
                "ログを確認し、フォルダの setup 設定を直してからキューに戻してください。"
            )))
        })
    }

    fn run_check(&mut self, site: &Site) -> Result<Option<CheckRun>> {
        let Some(command) = &site.job.check else { return Ok(None) };
        self.test(site, &site.place.sub, command).map(Some)
    }

    /// A command that cannot run at all says nothing about the code, so that is an error and not a failed run.
    fn test(&mut self, site: &Site, sub: &Path, command: &str) -> Result<CheckRun> {
        let run = self.shell(site, sub, command)?;
        match run.could_not_start().map(|said| clip(said.trim(), 200)) {
            Some(said) => Err(Error::failed(
                "check_cannot_run",
                say!("The check `{command}` cannot run: {said}", "チェック `{command}` を実行できません: {said}"),
            )
            .hint(say!(
                "Correct the check or install what it needs, then requeue.",
                "チェックを直すか、必要なものを入れてからキューに戻してください。"
            ))),
            None => Ok(run),
        }
    }

    pub(super) fn baseline(&mut self, site: &Site) -> Result<Option<CheckRun>> {
        let (baseline, missing) = (self.run_check(site)?, site.workspace.empty_submodules());
        if baseline.as_ref().is_some_and(|run| !run.passed()) && !missing.is_empty() {
            let names = named(&missing);
            return Err(Error::failed(
                "no_submodule",
                say!(
                    "The check fails, and the submodule {names} is not checked out.",
                    "チェックが失敗し、サブモジュール {names} が取得されていません。"
                ),
            )
            .hint(say!(
                "Run git submodule update --init --recursive in your checkout, then requeue.",
                "git submodule update --init --recursive を実行してからキューに戻してください。"
            )));
        }
        Ok(baseline)
    }

    pub(super) fn check(&mut self, site: &Site) -> Result<Outcome> {
        self.furnish(site, site.job.progress.head.as_deref().unwrap_or_default())?;
        let Some(run) = self.run_check(site)? else { return Ok(Outcome::Unchecked) };
        // A check that formats, generates or locks has passed on files of its own making, so those must land too.
        let progress = &site.job.progress;
        if run.passed() && progress.has_change() && !site.job.in_place() {
            let base = progress.base.clone().unwrap_or_default();
            if let Some(head) = site.workspace.save_tracked(&base)?.filter(|head| Some(head) != progress.head.as_ref())
            {
                self.journal.line("What the check or the set-up did to tracked files is now part of the change.");
                self.store(site, base, head)?;
            }
        }
        Ok(Outcome::Checked(run))
    }

    /// The app, other than a round's own target, that fails its tests.
    pub(super) fn broken_neighbour(&mut self, site: &Site, own: Option<&CheckRun>) -> Result<Option<Suite>> {
        let Some(round) = &site.job.round else { return Ok(None) };
        let whole = round.suite.clone().map(|command| Suite { sub: Default::default(), command });
        if let Some(whole) = &whole
            && self.test(site, &whole.sub, &whole.command)?.passed()
        {
            return Ok(None);
        }
        for neighbour in &round.neighbours {
            if !self.test(site, &neighbour.sub, &neighbour.command)?.passed() {
                return Ok(Some(neighbour.clone()));
            }
        }
        // The target's own failure explains the suite's, and mending it may be the round's job.
        Ok(whole.filter(|_| own.is_none_or(CheckRun::passed)))
    }
}
