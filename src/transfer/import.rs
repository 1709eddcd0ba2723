//! Tells a file's format, and reads it into a bundle.

use std::{io::Read, path::Path};

use serde::{Deserialize, de::IgnoredAny};

use super::{Bundle, EXPORT_VERSION, Export, Imported, list, merge, taskqueue};
use crate::{
    base::{Code, Error, Result, Text, limits, log, typed},
    context::Context,
    queue::{
        maintenance,
        tasks::{self, NewTask},
    },
    say,
    task::{Task, Wording},
};

/// A JSON file's kind and size. Its items take no memory here, however many there are.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    offpeak: Option<u32>,
    tasks: Vec<IgnoredAny>,
    #[serde(alias = "requests")]
    projects: Projects,
}

/// How many projects a file has, and how many tasks inside them.
#[derive(Default)]
struct Projects(usize);

impl<'de> Deserialize<'de> for Projects {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Project {
            #[serde(deserialize_with = "count")]
            tasks: u32,
        }
        fn count<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
            Ok(Vec::<IgnoredAny>::deserialize(input)?.len().try_into().unwrap_or(u32::MAX))
        }
        Ok(Self(Vec::<Project>::deserialize(input)?.iter().map(|project| project.tasks.max(1) as usize).sum()))
    }
}

impl Outline {
    fn expect_within_limits(&self, name: &str) -> Result<()> {
        let limit = if self.offpeak.is_some() { limits::EXPORT_TASKS } else { limits::IMPORT_ITEMS };
        if self.tasks.len().max(self.projects.0) > limit { Err(too_many(name, limit)) } else { Ok(()) }
    }
}

fn too_many(name: &str, limit: usize) -> Error {
    let message =
        say!("{name} has more tasks than the limit of {limit}.", "{name} のタスクが上限の {limit} 件を超えています。");
    Error::new(crate::base::Kind::TooLarge, Code::TooLarge, message)
        .hint(say!("Nothing was changed. Split it up.", "何も変更していません。分割してください。"))
}

/// `template` gives the folder and options of tasks that come from a list.
pub fn import_file(context: &Context, path: &Path, template: &NewTask) -> Result<Imported> {
    let file = std::fs::File::open(path).map_err(Error::at(path))?;
    let name = path.display().to_string();
    limits::within(file.metadata()?.len() as usize, limits::IMPORT_BYTES, || Text::verbatim(&name))?;
    let mut bytes = Vec::new();
    file.take(limits::IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::at(path))?;
    limits::within(bytes.len(), limits::IMPORT_BYTES, || Text::verbatim(&name))?;
    import(context, &typed::decode(&bytes, &name)?, &name, template)
}

pub fn import(context: &Context, text: &str, name: &str, template: &NewTask) -> Result<Imported> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::invalid(
            Code::BadImport,
            say!("{name} cannot be imported: {cause}.", "{name} を読み込めません: {cause}。"),
        )
        .hint(say!(
            "Nothing was changed. Correct the file and import it again.",
            "何も変更していません。ファイルを直してからやり直してください。"
        ))
    };
    let text = text.trim_start_matches('\u{feff}');
    let start: String = text.chars().filter(|c| !c.is_whitespace()).take(2).collect();
    let bundle = if start.starts_with('{') || matches!(&*start, "[{" | "[\"") || name.to_lowercase().ends_with(".json")
    {
        let outline: Outline = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
        outline.expect_within_limits(name)?;
        match outline.offpeak {
            Some(EXPORT_VERSION) => {
                let bundle = serde_json::from_str::<Export>(text)
                    .and_then(Bundle::try_from)
                    .map_err(|error| unreadable(&error))?;
                bundle.validate().map_err(|cause| unreadable(&cause))?;
                bundle
            }
            Some(_) => return Err(unreadable(&"a newer offpeak wrote it")),
            None => taskqueue::read(text).map_err(|cause| unreadable(&cause))?,
        }
    } else {
        read_list(context, text, name, template)?
    };
    if bundle.tasks.is_empty() && start.is_empty() {
        return Err(unreadable(&"it is empty"));
    }
    let policy = context.settings().policy();
    let imported = context.store.write(|tx| merge::store(tx, bundle, policy))?;
    // The import stands whether or not this succeeds, and the daemon goes on with it.
    log::failure("indexing imported tasks", maintenance::index_for_search(context, &|| true));
    Ok(imported)
}

fn read_list(context: &Context, text: &str, name: &str, template: &NewTask) -> Result<Bundle> {
    let list::List { prompts, ticked, stray } = list::read(text).ok_or_else(|| too_many(name, limits::IMPORT_ITEMS))?;
    // The folder is the same for all, so git is asked about it once.
    let mut model = tasks::draft(context, &NewTask { prompt: "-".to_owned(), ..template.clone() }, &mut Vec::new())?;
    if template.hold {
        model.hold()?;
    }
    let task = |prompt: String| {
        let mut task = Task { title: String::new(), ..model.clone() };
        task.reword(Wording { prompt: Some(prompt), ..Default::default() }).map(|()| task)
    };
    let left_out = [(ticked, "ticked as done"), (stray, "lines that are not list items")];
    let notes = left_out
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("Left out {count} {what}."))
        .collect();
    Ok(Bundle { tasks: prompts.into_iter().map(task).collect::<Result<_>>()?, notes, ..Bundle::default() })
}
