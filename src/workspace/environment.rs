//! Variables that make a command find the workspace's own tools and code, never the original checkout's.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::task::Place;

/// For a command that works on `place` in `root`, which is a working copy or the place's own root.
pub fn environment(place: &Place, root: &Path, scratch: &Path) -> Vec<(OsString, OsString)> {
    let existing = |names: &[&str]| -> Vec<PathBuf> {
        place
            .sub
            .ancestors()
            .flat_map(|sub| names.iter().map(move |name| root.join(sub).join(name)))
            .filter(|path| path.exists())
            .collect()
    };
    let prepended = |name: &str, own: Vec<PathBuf>| {
        let inherited = env::var_os(name).filter(|paths| !paths.is_empty());
        let inherited = inherited.iter().flat_map(env::split_paths).map(|path| relocated(&path, &place.root, root));
        (name.into(), env::join_paths(own.into_iter().chain(inherited)).unwrap_or_default())
    };
    let mut variables = vec![prepended("PATH", existing(&[".venv/bin", "venv/bin"]))];
    // npm's logs lie outside its download cache.
    variables.extend(["TMPDIR", "npm_config_logs_dir"].map(|name| (name.into(), scratch.into())));
    // Its look for a newer npm would be reported as a denied host.
    variables.push(("npm_config_update_notifier".into(), "false".into()));
    match existing(&[".venv/pyvenv.cfg", "venv/pyvenv.cfg"]).first().and_then(|file| file.parent()) {
        Some(venv) => variables.push(("VIRTUAL_ENV".into(), venv.into())),
        // An editable install in an environment elsewhere points at the original checkout; this outranks it.
        None => {
            let sources = existing(&["pyproject.toml", "setup.py"])
                .first()
                .map(|file| ["src", ""].map(|name| file.with_file_name(name)));
            variables.extend(sources.map(|sources| prepended("PYTHONPATH", sources.to_vec())));
        }
    }
    // A build folder that is shared with other projects is not writable here.
    if let Some(manifest) = existing(&["Cargo.toml"]).last() {
        variables.push(("CARGO_TARGET_DIR".into(), manifest.with_file_name("target").into()));
    }
    variables
}

/// The counterpart in `to` of a path in `from`.
pub(super) fn relocated(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or_else(|_| path.to_owned(), |inside| to.join(inside))
}
