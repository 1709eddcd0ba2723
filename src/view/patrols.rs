//! How each patrol stands.

use super::task::Viewer;
use crate::{
    base::Result,
    context::{
        Context,
        records::{self, Publication},
    },
    patrol::{Patrol, PatrolWait},
    schedule::{Stage, Wait},
    settings::Settings,
    store::Tx,
    task::{Explanation, Place},
};

pub struct PatrolView {
    pub patrol: Patrol,
    /// What it waits for by its own rules.
    pub wait: Option<PatrolWait>,
    /// When and why it runs next, or does not.
    pub reason: Explanation,
    pub upcoming: Option<Place>,
    /// For each target of a site: its publish command, and that command's last run.
    pub publishing: Vec<(Place, String, Option<Publication>)>,
}

pub fn patrols(context: &Context) -> Result<Vec<PatrolView>> {
    context.store.read(|tx| {
        let viewer = Viewer::new(context, tx)?;
        records::all_patrols(context, tx)?.into_iter().map(|patrol| view(tx, &viewer, patrol)).collect()
    })
}

fn view(tx: &mut Tx, viewer: &Viewer, patrol: Patrol) -> Result<PatrolView> {
    let snapshot = &viewer.scheduler.snapshot;
    let upcoming = viewer.scheduler.upcoming(&patrol, false).map(|target| target.place.clone());
    let wait = match patrol.wait(&snapshot.day()) {
        None if upcoming.is_none() => Some(PatrolWait::NoTarget),
        None if snapshot.occupant().is_some() || viewer.next.is_some() => Some(PatrolWait::TasksFirst),
        wait => wait,
    };
    let mut reason = reason(viewer, wait);
    if let Some(late) = patrol.lateness(&snapshot.day()) {
        reason.text = late.then(&reason.text);
    }
    Ok(PatrolView { publishing: publishing(tx, &viewer.scheduler.settings, &patrol)?, patrol, wait, reason, upcoming })
}

fn reason(viewer: &Viewer, own: Option<PatrolWait>) -> Explanation {
    let snapshot = &viewer.scheduler.snapshot;
    let demand = snapshot.new_demand(None);
    let Some(own) = own else {
        let wait = if snapshot.has_daemon(viewer.processes) {
            snapshot.gate_wait(demand, Stage::Starting)
        } else {
            Some(Wait::NoDaemon)
        };
        return viewer.scheduler.explain(&wait.unwrap_or(Wait::Starting));
    };
    let Some(due) = own.until() else { return own.explain() };
    let opening = snapshot.gate().opening(demand.model, due);
    own.explain().ending_at(opening.at, opening.is_estimate, snapshot.now, &snapshot.zone)
}

fn publishing(tx: &mut Tx, settings: &Settings, patrol: &Patrol) -> Result<Vec<(Place, String, Option<Publication>)>> {
    let mut found = Vec::new();
    if patrol.reads_articles() {
        for target in &patrol.targets {
            let command =
                settings.localise(&target.place).map(|place| settings.folder(&place).publish).unwrap_or_default();
            found.push((target.place.clone(), command, tx.get(&target.place.dir().to_string_lossy())?));
        }
    }
    Ok(found)
}
