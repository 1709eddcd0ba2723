//! What keeps one task from starting, whatever the gate says.

use super::{MachineView, outlook::Outlook};
use crate::{
    base::{Result, Text},
    say,
    schedule::trouble::{Hold, Scope},
    store::Tx,
    task::{Place, Reason, State, Task, TaskId},
};

/// Why a task waits for the tasks that it comes after.
pub(super) fn prerequisite_wait(tx: &mut Tx, task: &Task) -> Result<Option<Reason>> {
    let mut wait = None;
    for &id in &task.after {
        let Text { en, ja } = match tx.find(id)? {
            Some(other) if other.state == State::Done => continue,
            Some(other) if !other.state.has_ended() => {
                wait = wait.or(Some(Reason::new("after", say!("Comes after {id}", "{id} の完了を待っています"))));
                continue;
            }
            Some(other) => other.state.label(),
            None => say!("deleted", "削除済み"),
        };
        let own = task.id;
        let text = say!(
            "Comes after {id}, which is {en}; requeue that, or drop the link (offpeak unlink {own})",
            "前提の {id} が{ja}です。キューに戻すか、関連を外してください"
        );
        return Ok(Some(Reason::new("after_dead", text)));
    }
    Ok(wait)
}

pub(super) fn folder_away(folder: &str) -> Reason {
    let text = say!(
        "The folder {folder} is not there. Its tasks go on when it is back; if it has moved, edit their folder",
        "フォルダ {folder} が見つかりません。戻れば再開します。移動した場合はタスクのフォルダを編集してください"
    );
    Reason::new("no_folder", text)
}

impl Outlook {
    /// Why no new task may begin in `place`.
    pub fn crowded(&self, place: &Place, except: TaskId) -> Option<Reason> {
        let others = || {
            self.begun
                .iter()
                .filter(|task| task.id != except)
                .filter_map(|task| Some((task, task.job.as_deref()?, task.place.as_ref()?)))
        };
        let overlaps = |other: &Place| {
            other.key() == place.key() || other.root.starts_with(&place.root) || place.root.starts_with(&other.root)
        };
        if let Some((task, ..)) = others().find(|(task, job, other)| {
            job.in_place() && overlaps(other) && (job.progress.has_change() || task.state == State::Running)
        }) {
            let id = task.id;
            return Some(Reason::new(
                "folder_busy",
                say!("{id} has unfinished work in this folder", "{id} の作業がこのフォルダに残っています"),
            ));
        }
        let waiting = others()
            .filter(|(task, job, other)| {
                task.state == State::Approval && job.progress.has_change() && other.key() == place.key()
            })
            .count();
        (waiting >= self.settings.max_waiting).then(|| {
            Reason::new(
                "too_many_waiting",
                say!(
                    "{waiting} changes in this repository wait for you; decide on one to go on",
                    "このリポジトリで {waiting} 件が承認待ちです。処理すると続きを実行します"
                ),
            )
        })
    }

    /// Whether this machine has the folder right now.
    pub fn has(&self, place: &Place) -> bool {
        let local = self.settings.localise(place).or_else(|| (!self.shared).then(|| place.clone()));
        local.is_some_and(|place| place.root.is_dir())
    }

    /// Trouble of the repository as a whole.
    pub fn repository_hold(&self, place: &Place) -> Option<Reason> {
        let scope = Scope::Repository(place.key());
        self.holds.iter().find(|hold| hold.scope == scope && hold.is_active(self.now)).map(|hold| hold.reason.clone())
    }

    /// Trouble that keeps just this task back, once whatever it shares with others has been tried again.
    pub fn own_hold(&self, task: &Task) -> Option<Reason> {
        if self.holds.is_empty() || task.job.as_ref()?.urgent {
            return None;
        }
        let subject = self.subject(task);
        let is_its_own = |hold: &&Hold| !hold.is_shared() || !hold.is_active(self.now);
        self.holds.iter().filter(is_its_own).find(|hold| hold.keeps(&subject, self.now)).map(|hold| hold.reason.clone())
    }

    /// Why a queue task cannot start here, whatever the gate says.
    pub fn blocker(&self, tx: &mut Tx, task: &Task) -> Result<Option<Reason>> {
        Ok(prerequisite_wait(tx, task)?
            .or(self.landed_elsewhere(tx, task)?)
            .or_else(|| self.obstacle(task))
            .or_else(|| self.own_hold(task)))
    }

    /// A prerequisite's commit is only in the copy of the repository where it landed.
    pub(super) fn landed_elsewhere(&self, tx: &mut Tx, task: &Task) -> Result<Option<Reason>> {
        let key = |task: &Task| task.place.as_ref().map(Place::key);
        // The latest decides, so that two prerequisites cannot each rule the other's machine out.
        for &id in
            task.after.iter().rev().filter(|_| self.shared && task.progress().is_some_and(|own| own.machine.is_none()))
        {
            let other = tx.find(id)?.filter(|other| key(other) == key(task));
            let Some(machine) = other
                .as_ref()
                .and_then(|other| other.progress().filter(|work| work.landed.is_some())?.machine.as_ref())
            else {
                continue;
            };
            let name = self.machine_named(machine).map_or("another machine", |machine| &machine.name);
            let text = say!("Waiting for {name}, where {id} landed", "{id} を反映した {name} を待っています");
            return Ok((*machine != self.machine_id).then(|| Reason::new("other_machine", text)));
        }
        Ok(None)
    }

    pub fn obstacle(&self, task: &Task) -> Option<Reason> {
        let (job, place) = (task.job.as_deref()?, task.place.as_ref()?);
        if let Some(elsewhere) = job.progress.machine.as_deref().filter(|id| *id != self.machine_id) {
            return Some(self.elsewhere(elsewhere, task.id));
        }
        if !self.has(place) && !self.shared {
            return Some(folder_away(&place.key()));
        }
        if !self.has(place) {
            let key = place.key();
            let able =
                self.machines.iter().find(|machine| !machine.this && machine.present && !machine.lacks.contains(&key));
            return Some(match able.map(|machine| &machine.name) {
                Some(name) => Reason::new(
                    "other_machine",
                    say!(
                        "Waiting for a machine that has its folder, such as {name}",
                        "フォルダのあるマシン（{name} など）を待っています"
                    ),
                ),
                None => Reason::new(
                    "no_machine",
                    say!(
                        "No machine that is up has {key}; start one, or name the folder with folders.PATH.name",
                        "{key} のあるマシンが起動していません。起動するか、folders.PATH.name を設定してください"
                    ),
                ),
            });
        }
        if let Some(trouble) = self.repository_hold(place).filter(|_| !job.urgent) {
            return Some(trouble);
        }
        // Work that has begun must be able to finish, and the person's "now" outranks a full tray.
        self.crowded(place, task.id)
            .filter(|reason| !job.progress.is_underway() && (!job.urgent || reason.code == "folder_busy"))
    }

    pub fn elsewhere(&self, machine: &str, id: TaskId) -> Reason {
        match self.machine_named(machine) {
            Some(MachineView { name, present: true, .. }) => Reason::new(
                "other_machine",
                say!("Waiting for {name}, which has its work", "作業内容のある {name} を待っています"),
            ),
            away => {
                let name = away.map_or("another machine", |machine| &machine.name);
                let text = say!(
                    "Stranded: its work is on {name}, which is away. Wait, or start over with offpeak retry --fresh {id}",
                    "作業内容のある {name} が応答しません。待つか、offpeak retry --fresh {id} でやり直してください"
                );
                Reason::new("stranded", text)
            }
        }
    }
}
