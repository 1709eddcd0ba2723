//! What a run may touch.

use std::path::{Path, PathBuf};

use crate::{
    base::typed,
    context::Context,
    process::confine::{self, Access},
    settings::Settings,
    task::Place,
};

/// What no run may read.
pub fn hidden_paths(context: &Context) -> Vec<PathBuf> {
    let usual =
        context.home.seed.as_ref().and_then(|_| context.home.work.parent()?.parent()).map(|data| data.join("private"));
    let own = [context.home.private.clone(), context.home.settings_file.clone()].into_iter().chain(usual);
    own.chain(confine::credentials(&context.home.user)).collect()
}

/// What a run that works in `root` may touch.
pub fn access(context: &Context, settings: &Settings, place: &Place, root: &Path, scratch: &Path) -> Access {
    let folder = settings.folder(place);
    let mut writable = confine::download_caches(&context.home.user);
    writable.extend([root, scratch].map(Path::to_owned));
    let granted = settings.agent.allow_paths.iter().chain(&folder.allow_paths);
    let granted: Vec<_> = granted.map(|path| typed::path(path, &context.home.user)).collect();
    // In the person's own folder, their branches, stash and Claude Code's settings stay theirs.
    let mut read_only = vec![place.root.join(".git"), place.root.join(".claude"), place.dir().join(".claude")];
    // A run that works in a copy may write none of their folder, even if their Claude Code settings allow every edit.
    if !writable.iter().chain(&granted).any(|open| open.starts_with(&place.root)) {
        read_only = vec![place.root.clone()];
    }
    read_only.retain(|path| path.exists());
    Access {
        writable,
        granted,
        read_only,
        hidden: hidden_paths(context),
        hosts: [settings.agent.allow_hosts.clone(), folder.allow_hosts].concat(),
    }
}
