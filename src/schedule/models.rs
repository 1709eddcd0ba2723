//! Which model a task really runs on. The agent's aliases and settings decide, so that is learned from the agent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Models {
    /// Of a task that names none.
    default: Option<String>,
    /// By the name that a task gave, or by a repository whose own settings choose another default.
    pub resolved: BTreeMap<String, String>,
}

impl Models {
    /// The best that is known. `named` is the task's own choice, or the configured one.
    pub fn actual<'a>(&'a self, named: Option<&'a str>, repository: &str) -> Option<&'a str> {
        let resolved = self.resolved.get(&key(named, repository)).map(String::as_str);
        resolved.or(named).or(self.default.as_deref())
    }

    pub fn learn(&mut self, named: Option<&str>, repository: &str, actual: &str) {
        self.resolved.remove(&key(named, repository));
        if self.actual(named, repository) != Some(actual) {
            self.resolved.insert(key(named, repository), actual.to_owned());
        }
    }

    /// Another default means that the agent's settings, or the agent, have changed.
    pub fn learn_default(&mut self, default: String) {
        if self.default.as_ref() != Some(&default) {
            *self = Self { default: Some(default), resolved: BTreeMap::new() };
        }
    }

    /// Whether tasks that name no model can differ in the one that they get.
    pub fn varies_by_repository(&self) -> bool {
        self.resolved.keys().any(|key| key.starts_with("in "))
    }
}

fn key(named: Option<&str>, repository: &str) -> String {
    named.map_or_else(|| format!("in {repository}"), |name| format!("as {name}"))
}
