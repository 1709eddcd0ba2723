//! This machine's settings and folders.

mod file;
mod home;
pub mod keys;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

pub use self::home::{Home, random_token, replace_file};
use self::keys::{KEYS, Key, MASK};
use crate::{
    base::{Code, Error, Lang, Result},
    keywords,
    quota::Limits,
    task::{Place, Policy},
};

#[derive(Debug, Clone, Deserialize)]
pub struct Settings {
    pub hours: String,
    pub review: bool,
    pub approve: String,
    pub max_waiting: usize,
    pub keep_awake: bool,
    pub keep_days: i64,
    pub port: u16,
    pub bind: String,
    pub public_url: String,
    pub database_url: String,
    pub quota: Quota,
    pub agent: Agent,
    pub check: Check,
    pub workers: Workers,
    pub notify: Notify,
    pub plan: Plan,
    pub machine: Machine,
    pub folders: BTreeMap<PathBuf, Folder>,
    pub patrols: BTreeMap<String, Patrol>,
    /// A value that could not be read. Its default stands in for showing things, and the queue waits.
    #[serde(skip)]
    pub problem: Option<Error>,
    /// That value is, or looks like, `database_url`.
    #[serde(skip)]
    is_store_unknown: bool,
    #[serde(skip)]
    values: Value,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Quota {
    pub five_hour_cap: f64,
    pub weekly_cap: f64,
    pub pause_at: f64,
    pub pacing: bool,
    pub allow_paid: bool,
}

keywords! {
    Permissions { Sandbox = "sandbox", Auto = "auto", Full = "full" }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Agent {
    pub command: String,
    pub model: String,
    pub permissions: Permissions,
    pub allow_paths: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub silence_minutes: u64,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Check {
    pub silence_seconds: u64,
    pub overrun_seconds: u64,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Workers {
    pub lease_seconds: i64,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Notify {
    pub desktop: bool,
    pub ntfy: String,
    pub webhook: String,
    language: String,
}

impl Notify {
    pub fn lang(&self) -> Lang {
        Lang::negotiate(&self.language)
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Plan {
    pub openai_url: String,
    pub google_url: String,
    pub deepseek_url: String,
    pub timeout_seconds: u64,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Machine {
    pub name: String,
    pub account: String,
    pub parallel: bool,
    pub lease_seconds: i64,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Folder {
    pub check: String,
    pub setup: String,
    pub suite: String,
    pub publish: String,
    pub name: String,
    pub mcp: bool,
    pub confine: bool,
    pub allow_paths: Vec<String>,
    pub allow_hosts: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Patrol {
    pub instructions: String,
    pub kind: String,
}

/// One setting with its current value.
#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub key: &'static Key,
    pub value: Value,
}

impl Entry {
    pub fn shown(&self) -> String {
        self.key.show(&self.value)
    }

    /// The value for JSON output, with any password masked.
    pub fn json(&self) -> Value {
        if self.value.is_string() { self.shown().into() } else { self.value.clone() }
    }
}

impl Settings {
    /// Fails only if the file is not TOML at all; a bad value becomes `problem`.
    pub fn load(home: &Home) -> Result<Self> {
        let (values, problem) = file::read(home)?;
        let is_store_unknown = problem.as_ref().is_some_and(|problem| problem.is_about_store);
        let mut settings =
            Self { problem: problem.map(|problem| problem.error), is_store_unknown, ..Self::deserialize(&values)? };
        settings.values = values;
        if let Some(url) = std::env::var("OFFPEAK_DATABASE_URL").ok().filter(|url| !url.is_empty()) {
            settings.database_url = url;
        }
        Ok(settings)
    }

    /// Sets each named key to a typed value, or back to its default. Nothing is written unless all are valid.
    pub fn set(home: &Home, changes: &[(&str, Option<&str>)]) -> Result<()> {
        let mut checked = Vec::new();
        for (name, typed) in changes {
            let path = path_of(home, name);
            let key = file::known(&path.iter().map(String::as_str).collect::<Vec<_>>());
            match typed {
                Some(typed) if typed.contains(MASK) && matches!(key.clone()?.shape, keys::Shape::Url(_)) => {
                    return Err(Error::invalid(
                        Code::MaskedValue,
                        crate::say!(
                            "Part of {name} is hidden by {MASK}.",
                            "{name} の一部が {MASK} で隠されたままです。"
                        ),
                    )
                    .hint(crate::say!("Enter the whole URL again.", "URL 全体を入力し直してください。")));
                }
                Some(typed) => checked.push((path, Some(file::checked(key?, typed)?))),
                // Unsetting is also how a misspelt key is removed.
                None => checked.push((path, None)),
            }
        }
        file::write(home, &checked)
    }

    pub fn add_to_list(home: &Home, name: &str, item: &str) -> Result<()> {
        let mut items = Self::load(home)?.get(home, name)?.value.as_array().cloned().unwrap_or_default();
        if !items.contains(&item.into()) {
            items.push(item.into());
        }
        file::write(home, &[(path_of(home, name), Some(items.into()))])
    }

    pub fn get(&self, home: &Home, name: &str) -> Result<Entry> {
        let path = path_of(home, name);
        let key = file::known(&path.iter().map(String::as_str).collect::<Vec<_>>())?;
        let value = path.iter().try_fold(&self.values, |table, part| table.get(part)).cloned();
        Ok(Entry { name: path.join("."), key, value: value.unwrap_or_else(|| key.default_value()) })
    }

    pub fn entries(&self) -> Vec<Entry> {
        let plain = KEYS.iter().filter(|key| !key.name.contains('*')).map(|key| {
            let value = key.name.split('.').fold(&self.values, |table, part| &table[part]).clone();
            Entry { name: key.name.to_owned(), key, value }
        });
        let grouped = ["folders", "patrols"].into_iter().flat_map(|group| {
            let tables = self.values[group].as_object().into_iter().flatten();
            tables.flat_map(move |(name, table)| {
                let keys = KEYS.iter().filter(move |key| key.name.starts_with(&format!("{group}.")));
                keys.map(move |key| Entry { name: key.name.replace('*', name), key, value: table[key.leaf()].clone() })
            })
        });
        plain.chain(grouped).collect()
    }

    pub fn json(&self) -> Value {
        self.entries().iter().map(|entry| (entry.name.clone(), entry.json())).collect()
    }

    pub fn expect_valid(&self) -> Result<()> {
        self.problem.clone().map_or(Ok(()), Err)
    }

    /// Going on with a local store while a shared one is misspelt would split the queue in two.
    pub fn expect_known_store(&self) -> Result<()> {
        if self.is_store_unknown { self.expect_valid() } else { Ok(()) }
    }

    pub fn limits(&self) -> Limits {
        let Quota { five_hour_cap, weekly_cap, pause_at, pacing, .. } = self.quota;
        Limits { five_hour_cap, weekly_cap, pause_at, pacing, hours: self.hours.parse().unwrap_or_default() }
    }

    pub fn policy(&self) -> Policy {
        Policy { review: self.review, always_ask: self.approve == "ask" }
    }

    /// The settings of a folder. Commands are its own; what it may reach also comes from its repository.
    pub fn folder(&self, place: &Place) -> Folder {
        let at = |dir: &Path| self.folders.get(dir).cloned();
        let blank = || Folder::deserialize(file::defaults("folders")).expect("every folder key has a default");
        let mut folder = at(&place.dir()).unwrap_or_else(blank);
        if place.dir() != place.root
            && let Some(root) = at(&place.root)
        {
            folder.mcp = folder.mcp || root.mcp;
            folder.confine = folder.confine && root.confine;
            folder.suite = root.suite;
            folder.name = root.name;
            folder.allow_paths.extend(root.allow_paths);
            folder.allow_hosts.extend(root.allow_hosts);
        }
        folder
    }

    /// Where this machine keeps the task's repository. Under a name that it does not know, nowhere.
    pub fn localise(&self, place: &Place) -> Option<Place> {
        let Some(name) = &place.name else { return Some(place.clone()) };
        let root = self.folders.iter().find(|(_, folder)| folder.name == *name).map(|(root, _)| root);
        Some(Place { root: root?.clone(), ..place.clone() })
    }
}

/// Splits a dotted name. The middle of `folders.PATH.key` may hold dots of its own.
fn path_of(home: &Home, name: &str) -> Vec<String> {
    let grouped = name.split_once('.').and_then(|(group, rest)| Some((keys::spelled(group), rest.rsplit_once('.')?)));
    match grouped {
        Some((group, (entry, leaf))) => {
            let entry = file::entry_name(home, &group, entry.trim_matches('"'));
            vec![group, entry, keys::spelled(leaf)]
        }
        None => name.split('.').map(keys::spelled).collect(),
    }
}
