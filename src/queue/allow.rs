//! Allowing what the sandbox denied a task.

use std::path::Path;

use super::{Queue, change_by_id};
use crate::{
    base::{Code, Error, Result},
    say,
    settings::Settings,
    task::{Place, State, Task, TaskId, evidence::DenialKind},
};

impl Queue {
    pub(super) fn allow(&self, id: TaskId, name: Option<&str>, everywhere: bool) -> Result<Task> {
        let task = self.task(id)?;
        let mut denials = task.progress().map(|progress| progress.evidence.denials.clone()).unwrap_or_default();
        denials.retain(|denial| denial.kind != DenialKind::Tool && name.is_none_or(|name| name == denial.name));
        let place =
            task.place.as_ref().and_then(|place| self.settings().localise(place)).filter(|_| !denials.is_empty());
        let place = place.ok_or_else(|| {
            Error::conflict(
                Code::NothingDenied,
                say!(
                    "{id} has no such denied path or host on this machine.",
                    "{id} に該当する拒否されたパスやホストはありません。"
                ),
            )
            .hint(say!("offpeak show {id} lists them.", "offpeak show {id} で確認できます。"))
        })?;
        let table = if everywhere { "agent".to_owned() } else { format!("folders.{}", place.dir().display()) };
        // One path that has to stay closed does not keep the others from being allowed.
        let (mut allowed, mut refusal) = (Vec::new(), None);
        for denial in denials {
            let (key, value) = match denial.kind {
                DenialKind::Host => ("allow_hosts", Ok(denial.name.clone())),
                _ => ("allow_paths", self.grantable(Path::new(&denial.name), &place)),
            };
            match value {
                Ok(value) => {
                    Settings::add_to_list(&self.home, &format!("{table}.{key}"), &value)?;
                    allowed.push(denial);
                }
                Err(error) => refusal = Some(error),
            }
        }
        refusal.filter(|_| allowed.is_empty()).map_or(Ok(()), Err)?;
        self.store.write(|tx| {
            change_by_id(tx, id, |task, _| {
                let retried =
                    matches!(task.state, State::Failed | State::Cancelled | State::Approval | State::Question)
                        .then(|| task.retry(false));
                task.job_mut()?.progress.evidence.denials.retain(|denial| !allowed.contains(denial));
                retried.transpose()
            })
        })
    }

    /// What to open so that `path` can be written. A sandbox can open only what exists, so it is made.
    fn grantable(&self, path: &Path, place: &Place) -> Result<String> {
        let is_guarded = |path: &Path| {
            let hidden = self.hidden_paths().into_iter().chain([place.root.clone(), self.home.work.clone()]);
            hidden.into_iter().any(|guarded| path.starts_with(&guarded) || guarded.starts_with(path))
        };
        if !path.is_absolute()
            || path.iter().any(|part| part == "..")
            || is_guarded(&path.canonicalize().unwrap_or(path.to_owned()))
        {
            let path = path.display();
            return Err(Error::forbidden(
                Code::GuardedPath,
                say!(
                    "{path} holds secrets or your own checkout, so it stays closed.",
                    "{path} には秘密情報か作業中のファイルがあるため、許可できません。"
                ),
            )
            .hint(say!("Send the task back with another way to do it.", "別の方法を指示して差し戻してください。")));
        }
        if !path.exists() {
            let is_file = path.extension().is_some();
            std::fs::create_dir_all(path.parent().filter(|_| is_file).unwrap_or(path)).map_err(Error::at(path))?;
            is_file.then(|| std::fs::File::create_new(path)).transpose().map_err(Error::at(path))?;
        }
        Ok(path.to_string_lossy().into_owned())
    }
}
