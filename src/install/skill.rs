//! The skill that teaches Claude Code to work through the pull API.

use std::path::{Path, PathBuf};

use crate::{
    auth,
    base::{Code, Error, Result, digest},
    context::{Context, address},
    say,
    settings::replace_file,
};

const TEMPLATE: &str = include_str!("SKILL.md");
/// Ends the file, followed by a digest of all before it, which shows whether someone has edited it.
const SEAL: &str = "<!-- Written by offpeak install skill: ";

pub const PERMISSION_RULE: &str = "Bash(curl *)";

fn sealed(body: &str) -> String {
    format!("{body}{SEAL}{} -->\n", &digest([body])[..12])
}

/// Writes the skill for the project at `project`, or for the user. Returns its path.
pub fn install(context: &Context, project: Option<&Path>, force: bool) -> Result<PathBuf> {
    let home = &context.home;
    let claude =
        project.map(|root| root.join(".claude")).or(super::claude_dir(home)).unwrap_or(home.user.join(".claude"));
    let path = claude.join("skills/agent-task-server/SKILL.md");
    if !force && let Ok(old) = std::fs::read(&path) {
        let old = String::from_utf8_lossy(&old).replace("\r\n", "\n");
        if old.split_once(SEAL).is_none_or(|(body, _)| sealed(body) != old) {
            let path = path.display();
            return Err(Error::conflict(
                Code::SkillEdited,
                say!(
                    "{path} has been edited, so it was left alone.",
                    "{path} は編集されているため、そのままにしました。"
                ),
            )
            .hint(say!("To overwrite it, add --force.", "上書きするには --force を付けてください。")));
        }
    }
    let header = format!("@{}", auth::agent_header_file(context)?.display());
    let header = shlex::try_quote(&header).map_or(header.clone(), Into::into);
    replace_file(
        &path,
        sealed(&TEMPLATE.replace("{port}", &address::port(context).to_string()).replace("{header}", &header))
            .as_bytes(),
    )
    .map(|()| path)
}
