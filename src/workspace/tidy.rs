//! Keeps disk use bounded. Working copies can always be made again; work that has not landed is never removed.

use std::{cmp::Reverse, fs, time::Duration};

use super::{COPY, VAULT, git::Git, left_out::KEPT, remove};
use crate::{base::Result, settings::Home, task::TaskId};

const MAX_COPIES: usize = 12;

/// What of a task's work has to stay.
pub struct Needs {
    pub commits: bool,
    pub left_out: bool,
}

/// Only the holder of the runner's lock may call this, with no run unfinished.
pub fn tidy(home: &Home, idle: Duration, needs: &dyn Fn(TaskId) -> Result<Needs>) -> Result<()> {
    for entry in fs::read_dir(home.work.join(KEPT)).into_iter().flatten().flatten() {
        if let Ok(task) = entry.file_name().to_string_lossy().parse()
            && !needs(task)?.left_out
        {
            remove(&entry.path())?;
        }
    }
    let folders = fs::read_dir(&home.work)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let used = |entry: fs::DirEntry| {
        Some((entry.path().join(VAULT).join("info/exclude").metadata().ok()?.modified().ok()?, entry.path()))
    };
    let mut folders: Vec<_> = folders.filter_map(used).collect();
    folders.sort_by_key(|(used, _)| Reverse(*used));
    for (rank, (used, base)) in folders.iter().enumerate() {
        let vault = Git { tree: base.clone(), git_dir: Some(base.join(VAULT)) };
        let (mut kept, mut dropped) = (0, 0);
        for branch in vault.run(&["for-each-ref", "--format=%(refname)", "refs/heads/offpeak/"])?.lines() {
            match branch.rsplit('/').next().and_then(|id| id.parse().ok()) {
                Some(task) if !needs(task)?.commits => {
                    dropped += vault.run(&["update-ref", "-d", branch]).map(|_| 1)?
                }
                _ => kept += 1,
            }
        }
        if rank >= MAX_COPIES || used.elapsed().is_ok_and(|unused| unused > idle) {
            let doomed = if kept == 0 {
                vec![base.clone()]
            } else {
                [COPY, "tmp", "provided.json", "vault.git/index"].map(|name| base.join(name)).to_vec()
            };
            for path in doomed.iter() {
                remove(path)?;
            }
        } else if dropped > 0 {
            vault.run(&["-c", "gc.auto=2000", "-c", "gc.autoDetach=false", "gc", "--auto", "-q"])?;
        }
    }
    Ok(())
}
