//! From a folder as it was typed to the place that a task works in.

use std::path::{Path, PathBuf};

use crate::{
    base::{Code, Error, Result, typed},
    context::Context,
    say,
    task::Place,
    workspace::{
        self, detect,
        repo::{self, Repo},
    },
};

/// An existing folder, with the repository that it is in.
pub fn resolve(context: &Context, typed: &str) -> Result<Place> {
    let dir = typed::path(typed, &context.home.user);
    if !dir.is_absolute() {
        return Err(Error::invalid(
            Code::NoFolder,
            say!("The folder must be a full path.", "フォルダは絶対パスで指定してください。"),
        )
        .hint(say!("Write it like ~/code/app.", "~/code/app のように書いてください。")));
    }
    let real = dir.canonicalize().ok().filter(|real| real.is_dir() && real.to_str().is_some());
    let real = real.ok_or_else(|| workspace::missing_folder(&dir))?;
    let place = repo::locate(&real);
    // Dotfiles kept in git do not make everything in the home folder one project, and nothing lands from a folder
    // that its repository ignores.
    let is_stray =
        |repo: Repo| (place.root == context.home.user || repo.ignores(&real)) && repo.tracks_nothing_in(&real);
    let place = if real != place.root && Repo::at(&place.root).is_some_and(is_stray) {
        Place { root: real, ..Place::default() }
    } else {
        place
    };
    Ok(with_name(context, place))
}

/// The list that workers in `dir` share. The folder may be on another machine.
pub fn for_workers(context: &Context, dir: &Path) -> Place {
    let Ok(real) = dir.canonicalize() else { return Place { root: dir.to_owned(), ..Place::default() } };
    let root = repo::locate(&real).root;
    with_name(context, Place { root: repo::main_checkout(&root).unwrap_or(root), sub: PathBuf::new(), name: None })
}

fn with_name(context: &Context, place: Place) -> Place {
    let name = context.settings().folders.get(&place.root).map(|folder| folder.name.clone());
    Place { name: name.filter(|name| !name.is_empty()), ..place }
}

/// The folder's configured check, else the detected one.
pub fn default_check(context: &Context, place: &Place) -> Option<String> {
    typed::filled(Some(&context.settings().folder(place).check)).or_else(|| detect::checks(place).into_iter().next())
}
