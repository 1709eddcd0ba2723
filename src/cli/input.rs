//! What a command takes from its surroundings: long text, the current folder, and whether a person is there.

use std::{
    io::{self, IsTerminal, Read},
    process::Command,
};

use super::args::TaskOptions;
use crate::{
    auth::{self, Deed},
    base::{Code, Error, Result, Text, limits, typed},
    context::Context,
    queue::tasks::NewTask,
    say,
};

/// The words given, else standard input, else what the person writes in their editor.
pub fn text(words: &[String]) -> Result<String> {
    match words {
        _ if opens_editor(words) => editor(""),
        [] => stdin(limits::PROMPT_BYTES),
        [dash] if dash == "-" => stdin(limits::PROMPT_BYTES),
        _ => Ok(words.join(" ")),
    }
}

pub fn opens_editor(words: &[String]) -> bool {
    words.is_empty() && io::stdin().is_terminal()
}

pub fn stdin(limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes)?;
    limits::within(bytes.len(), limit, || say!("The text", "本文"))?;
    typed::decode(&bytes, "Standard input")
}

pub fn editor(initial: &str) -> Result<String> {
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()))
        .unwrap_or("vi".to_owned());
    let file = tempfile::Builder::new().prefix("offpeak-").suffix(".md").tempfile()?;
    std::fs::write(&file, initial)?;
    // Through the shell, as git does it, since the variable may hold options.
    let status = Command::new("/bin/sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file.path()).status()?;
    if !status.success() {
        return Err(Error::failed(
            Code::Editor,
            say!(
                "The editor ({editor}) failed, so nothing was changed.",
                "エディタ（{editor}）が失敗したため、何も変更していません。"
            ),
        )
        .hint(say!("Set EDITOR, or give the text as an argument.", "EDITOR を設定するか、引数で指定してください。")));
    }
    typed::decode(&std::fs::read(&file)?, "The edited file")
}

/// Saves what was written in an editor when the command then fails, so that it is not lost.
pub fn rescue(text: &str, error: Error) -> Error {
    let save = || {
        let (_, path) = tempfile::Builder::new().prefix("offpeak-").suffix(".md").tempfile().ok()?.keep().ok()?;
        std::fs::write(&path, text).ok().map(|()| Text::verbatim(format_args!("Your text is in {}", path.display())))
    };
    match (!text.trim().is_empty()).then(save).flatten() {
        Some(saved) => error.clone().hint(error.hint.clone().map_or(saved.clone(), |hint| hint.then(&saved))),
        None => error,
    }
}

/// A folder as typed, made absolute; with none, here.
pub fn folder(context: &Context, typed: Option<&str>) -> Result<String> {
    Ok(std::path::absolute(typed::path(typed.unwrap_or("."), &context.home.user).join("."))?
        .to_string_lossy()
        .into_owned())
}

impl TaskOptions {
    pub fn into_task(self, context: &Context) -> Result<NewTask> {
        let Self { dir, branch, check, no_check, priority, model, hold, in_place, audience } = self;
        // A worker's task has a folder only if asked, since a plain call of the pull API sees those without one.
        let dir = (dir.is_some() || audience == crate::task::Audience::Queue)
            .then(|| folder(context, dir.as_deref()))
            .transpose()?;
        Ok(NewTask { dir, branch, check, no_check, priority, model, hold, in_place, audience, ..NewTask::default() })
    }
}

/// Stops another agent from doing by accident what is meant to be a person's decision.
pub fn expect_right_to(deed: Deed) -> Result<()> {
    if auth::needs_person(deed) && std::env::var_os("CLAUDECODE").is_some() && !io::stdin().is_terminal() {
        return Err(Error::forbidden(
            Code::NeedsTerminal,
            say!(
                "This is the user's decision, and needs a terminal.",
                "これは本人が決めることです。ターミナルから実行してください。"
            ),
        )
        .hint(say!(
            "Ask the user to run the command, or to use the page.",
            "本人にコマンドの実行かページでの操作を頼んでください。"
        )));
    }
    Ok(())
}
