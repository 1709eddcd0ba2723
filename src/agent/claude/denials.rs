//! Collects what the sandbox and the permission rules refused during a turn.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::events::ToolUse;
use crate::{
    base::{clip, first_line},
    task::evidence::{Denial, DenialKind},
};

const MAX_DENIALS: usize = 20;

#[derive(Default)]
pub struct Denials(pub Vec<Denial>);

/// The shell can read whatever is not secret, so a refused read needs no person, whose allowance would be to write.
pub fn only_reads(tool: &ToolUse) -> bool {
    matches!(tool.name.as_str(), "Read" | "Grep" | "Glob")
}

impl Denials {
    pub fn note_tool(&mut self, tool: &ToolUse) {
        if only_reads(tool) {
            return;
        }
        let field = |name: &str| tool.input[name].as_str();
        let url = field("url").and_then(|url| reqwest::Url::parse(url).ok());
        let host = url.as_ref().and_then(reqwest::Url::host_str).or(field("host"));
        if let Some(path) = field("file_path").or(field("notebook_path")) {
            self.add(DenialKind::Path, path);
        } else if let Some(host) = host {
            self.add(DenialKind::Host, host);
        } else {
            let command = clip(first_line(field("command").unwrap_or_default()), 80);
            self.add(DenialKind::Tool, format!("{} {command}", tool.name).trim());
        }
    }

    /// Finds the hosts and paths that a command's output names as refused.
    pub fn note_output(&mut self, output: &str) {
        static HOST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^deny network-outbound ([\w.-]+):\d+").expect("a valid pattern"));
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"['"`‘](/[^'"`’]+)['"`’]|: (/[^:]+): (?:Read-only|Operation not)"#).expect("a valid pattern")
        });
        for line in output.lines().filter(|line| line.len() < 1000) {
            let refused = ["ead-only file system", "peration not permitted"].iter().any(|sign| line.contains(sign));
            if line.starts_with("deny ")
                && let Some(found) = HOST.captures(line)
            {
                self.add(DenialKind::Host, &found[1]);
            } else if refused && let Some(path) = PATH.captures(line).and_then(|found| found.get(1).or(found.get(2))) {
                self.add(DenialKind::Path, path.as_str());
            }
        }
    }

    fn add(&mut self, kind: DenialKind, name: &str) {
        let denial = Denial { kind, name: clip(name, 500) };
        if !self.0.contains(&denial) && self.0.len() < MAX_DENIALS {
            self.0.push(denial);
        }
    }
}
