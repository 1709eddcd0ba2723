//! Reading tasks: pages of them, and everything about one.

use super::{TaskView, task::Viewer};
use crate::{
    base::{Result, typed},
    context::Context,
    store::{Among, Entry, LogPart, Tx},
    task::{Audience, ProjectId, State, Task, TaskId},
};

/// The order of a listing: what needs a person, what runs, what waits. Ended tasks follow, the latest first.
const OPEN: [State; 5] = [State::Question, State::Approval, State::Running, State::Queued, State::Held];

const STRETCH: i64 = 1000;

#[derive(Debug, Clone)]
pub struct Filter {
    /// Empty for all.
    pub states: Vec<State>,
    pub audience: Option<Audience>,
    pub project: Option<ProjectId>,
    pub search: Option<String>,
    pub offset: i64,
    pub limit: i64,
}

impl Default for Filter {
    fn default() -> Self {
        Self { states: Vec::new(), audience: None, project: None, search: None, offset: 0, limit: 50 }
    }
}

impl Filter {
    pub fn of(states: &[State], audience: Option<Audience>, limit: i64) -> Self {
        Self { states: states.to_vec(), audience, limit, ..Self::default() }
    }
}

#[derive(Debug, Default)]
pub struct Listing {
    pub tasks: Vec<TaskView>,
    /// Whether another page follows.
    pub more: bool,
    /// How many there are in all; unknown for a search.
    pub total: Option<i64>,
}

pub struct Detail {
    pub view: TaskView,
    pub timeline: Vec<Entry>,
}

/// An event, with its task's title.
type TitledEntry = (Entry, Option<String>);

pub fn list(context: &Context, filter: &Filter) -> Result<Listing> {
    Ok(lists(context, std::slice::from_ref(filter))?.pop().unwrap_or_default())
}

/// Several listings of one moment.
pub fn lists(context: &Context, filters: &[Filter]) -> Result<Vec<Listing>> {
    context.store.read(|tx| {
        let viewer = Viewer::new(context, tx)?;
        filters.iter().map(|filter| listing(tx, &viewer, filter)).collect()
    })
}

/// All that `filter` matches, whatever its page, with only a stretch in memory at a time.
pub fn list_all(context: &Context, filter: &Filter, each: &mut dyn FnMut(&[TaskView]) -> Result<()>) -> Result<()> {
    // A search cannot skip ahead.
    let mut filter =
        Filter { offset: 0, limit: if filter.search.is_some() { i64::MAX } else { STRETCH }, ..filter.clone() };
    context.store.read(|tx| {
        let viewer = Viewer::new(context, tx)?;
        loop {
            let listing = listing(tx, &viewer, &filter)?;
            each(&listing.tasks)?;
            if !listing.more {
                return Ok(());
            }
            filter.offset += STRETCH;
        }
    })
}

pub fn detail(context: &Context, id: TaskId) -> Result<Detail> {
    Ok(Detail { view: super::task(context, id)?, timeline: context.store.read(|tx| tx.timeline(id))? })
}

/// The log from `offset` on, a stretch at a time. A negative offset counts from the end.
pub fn log(context: &Context, id: TaskId, offset: i64) -> Result<LogPart> {
    context.store.read(|tx| {
        tx.task(id)?;
        let offset = if offset < 0 { (tx.log_end(id)? + offset).max(0) } else { offset };
        tx.log_from(id, offset)
    })
}

pub fn diff(context: &Context, id: TaskId) -> Result<String> {
    context.store.read(|tx| tx.task(id).and_then(|_| tx.diff(id)))
}

/// Events that the person should hear of, after the one with id `after`; and the id to go on from.
/// With no `after`, only that id.
pub fn notices(context: &Context, after: Option<i64>) -> Result<(Vec<TitledEntry>, i64)> {
    const BATCH: usize = 100;
    context.store.read(|tx| {
        let last = tx.last_event()?;
        let entries = tx.notable_after(after.unwrap_or(last), BATCH as i64)?;
        let resume = entries.get(BATCH - 1).map_or(last, |entry| entry.id);
        let titled = entries.into_iter().map(|entry| {
            let title = entry.task.map(|id| tx.find(id)).transpose()?.flatten().map(|task| task.title);
            Ok((entry, title))
        });
        Ok((titled.collect::<Result<_>>()?, resume))
    })
}

fn listing(tx: &mut Tx, viewer: &Viewer, filter: &Filter) -> Result<Listing> {
    let (mut tasks, total) = find(tx, filter)?;
    // Full-width letters may be an input method's doing, but may also be what the task says.
    let folded = filter.search.as_deref().filter(|search| !search.is_ascii()).map(typed::keyword);
    if tasks.is_empty() && folded.is_some() && folded != filter.search {
        tasks = find(tx, &Filter { search: folded, ..filter.clone() })?.0;
    }
    let more = tasks.len() as i64 > filter.limit;
    tasks.truncate(filter.limit.max(0) as usize);
    Ok(Listing { tasks: viewer.views(tx, tasks)?, more, total })
}

/// One task more than the page holds, if there is one, and the total.
fn find(tx: &mut Tx, filter: &Filter) -> Result<(Vec<Task>, Option<i64>)> {
    let search = filter.search.as_deref().map(str::trim).filter(|search| !search.is_empty());
    let states = if filter.states.is_empty() { State::ALL } else { &filter.states };
    if let Some(Ok(id)) = search.filter(|search| search.starts_with("task-")).map(str::parse) {
        return Ok((tx.find(id)?.into_iter().filter(|task| states.contains(&task.state())).collect(), None));
    }
    let audiences = filter.audience.map_or(Audience::ALL.to_vec(), |audience| vec![audience]);
    let open = OPEN.iter().filter(|state| states.contains(state));
    let mut parts: Vec<_> =
        open.flat_map(|state| audiences.iter().map(|audience| (vec![*state], Some(*audience)))).collect();
    parts.push((states.iter().copied().filter(|state| state.has_ended()).collect(), filter.audience));

    let (mut tasks, mut total, mut skip) = (Vec::new(), 0, filter.offset.max(0));
    for (states, audience) in parts {
        let count = tx.tally(audience, filter.project)?.of(&states);
        let wanted = filter.limit.saturating_add(1) - tasks.len() as i64;
        total += count;
        if count == 0 || wanted <= 0 {
            continue;
        }
        if search.is_none() && skip >= count {
            skip -= count;
            continue;
        }
        // How many of a part match a search is not known beforehand, so the skipped ones are read too.
        let (offset, dropped) = if search.is_some() { (0, skip) } else { (skip, 0) };
        let (among, limit) = (
            Among { audience, project: filter.project, search: search.map(str::to_owned) },
            wanted.saturating_add(dropped),
        );
        let found = if states[0].has_ended() {
            tx.ended(&states, &among, offset, limit)?
        } else {
            tx.in_line(states[0], &among, offset, limit)?
        };
        skip = (dropped - found.len() as i64).max(0);
        tasks.extend(found.into_iter().skip(dropped as usize));
    }
    Ok((tasks, search.is_none().then_some(total)))
}
