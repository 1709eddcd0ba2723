//! Tells a file's format, and reads it into a bundle.

use std::{io::Read, path::Path};

use serde::Deserialize;

use super::{Bundle, EXPORT_VERSION, Imported, list, merge, taskqueue};
use crate::{
    base::{Error, Result, Text, limits, typed},
    queue::{NewTask, Queue},
    say,
    task::{Task, Wording},
};

impl Queue {
    /// `template` gives the folder and options of tasks that come from a list.
    pub fn import_file(&self, path: &Path, template: &NewTask) -> Result<Imported> {
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        let name = path.display().to_string();
        limits::within(file.metadata()?.len() as usize, limits::IMPORT_BYTES, || Text::verbatim(&name))?;
        let mut bytes = Vec::new();
        file.take(limits::IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::at(path))?;
        limits::within(bytes.len(), limits::IMPORT_BYTES, || Text::verbatim(&name))?;
        self.import(&typed::decode(&bytes, &name)?, &name, template)
    }

    pub fn import(&self, text: &str, name: &str, template: &NewTask) -> Result<Imported> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::invalid(
                "bad_import",
                say!("{name} cannot be imported: {cause}.", "{name} を読み込めません: {cause}。"),
            )
            .hint(say!(
                "Nothing was changed. Correct the file and import it again.",
                "何も変更していません。ファイルを直してからやり直してください。"
            ))
        };
        let text = text.trim_start_matches('\u{feff}');
        let start: String = text.chars().filter(|c| !c.is_whitespace()).take(2).collect();
        let bundle =
            if start.starts_with('{') || matches!(&*start, "[{" | "[\"") || name.to_lowercase().ends_with(".json") {
                #[derive(Deserialize)]
                struct Envelope {
                    offpeak: Option<u32>,
                }
                match serde_json::from_str::<Envelope>(text).map_err(|error| unreadable(&error))?.offpeak {
                    Some(EXPORT_VERSION) => serde_json::from_str(text).map_err(|error| unreadable(&error))?,
                    Some(_) => return Err(unreadable(&"a newer offpeak wrote it")),
                    None => taskqueue::read(text).map_err(|cause| unreadable(&cause))?,
                }
            } else {
                self.read_list(text, template)?
            };
        if bundle.tasks.is_empty() && start.is_empty() {
            return Err(unreadable(&"it is empty"));
        }
        let policy = self.settings().policy();
        let imported = self.store.write(|tx| merge::store(tx, bundle, policy))?;
        // The import stands whether or not this succeeds, and the daemon goes on with it.
        let _ = self.index_for_search(&|| true);
        Ok(imported)
    }

    fn read_list(&self, text: &str, template: &NewTask) -> Result<Bundle> {
        let list::List { prompts, ticked, stray } = list::read(text);
        // The folder is the same for all, so git is asked about it once.
        let mut model = self.draft(&NewTask { prompt: "-".to_owned(), ..template.clone() }, &mut Vec::new())?;
        template.hold.then(|| model.hold()).transpose()?;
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
}
