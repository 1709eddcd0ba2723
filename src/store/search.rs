//! A full-text index that narrows a search on SQLite. `LIKE` still decides, so the index may say too much but never
//! too little. New tasks are indexed later, in batches, and simply read until then; adding stays as fast as it was.

use serde::{Deserialize, Serialize};

use super::{Record, Tx, sql::params};
use crate::{base::Result, task::Task};

pub const SCHEMA: &str =
    "CREATE VIRTUAL TABLE grams USING fts5(text, content='', contentless_delete=1, detail=none, tokenize=ascii);";

/// With more candidates than this, reading the tasks in order finds a page sooner.
const FEW: i64 = 3000;
const BATCH: i64 = 1000;

/// The last task that is in the index.
#[derive(Default, Serialize, Deserialize)]
struct Indexed(i64);

impl Record for Indexed {
    const KIND: &str = "local:indexed";
    const IS_NEWS: bool = false;
}

/// Overlapping pieces of each word: three letters long, or two where one is not ASCII, since Japanese words are short.
fn grams(text: &str, each: &mut impl FnMut(&str)) {
    for word in text.split(|c: char| !c.is_alphanumeric()) {
        for (start, _) in word.char_indices() {
            let rest = &word[start..];
            let mut ends = rest.char_indices().map(|(at, c)| at + c.len_utf8());
            let pair = ends.nth(1).map(|end| &rest[..end]).filter(|pair| !pair.is_ascii());
            if let Some(gram) = pair.or(rest.get(..3).filter(|triple| triple.is_ascii())) {
                each(gram);
            }
        }
    }
}

impl Tx<'_> {
    fn index(&mut self, id: i64, title: &str, prompt: &str) -> Result<()> {
        let mut text = String::with_capacity(4 * (title.len() + prompt.len()));
        for part in [title, prompt].iter() {
            grams(part, &mut |gram| text.extend([gram, " "]));
        }
        self.execute("INSERT OR REPLACE INTO grams (rowid, text) VALUES (?1, ?2)", params![id, text])
    }

    /// For a task whose words are new or have changed.
    pub(super) fn reindex(&mut self, task: &Task) -> Result<()> {
        if self.db.has_search_index() && task.id.0 <= self.get_or_default::<Indexed>("")?.0 {
            self.index(task.id.0, &task.title, &task.prompt)?;
        }
        Ok(())
    }

    /// Whether a whole batch of tasks waits to be indexed.
    pub fn index_lags(&mut self) -> Result<bool> {
        let indexed = self.get_or_default::<Indexed>("")?.0;
        Ok(self.db.has_search_index()
            && self.number(
                "SELECT id FROM tasks WHERE id > ?1 ORDER BY id LIMIT 1 OFFSET ?2",
                params![indexed, BATCH - 1],
            )? > 0)
    }

    pub fn index_a_batch(&mut self) -> Result<()> {
        let (sql, indexed) = (
            "SELECT id, title, prompt FROM tasks WHERE id > ?1 ORDER BY id LIMIT ?2",
            self.get_or_default::<Indexed>("")?.0,
        );
        let batch = self.all(sql, params![indexed, BATCH], |row| {
            Ok((row.int(0), row.text(1).to_owned(), row.text(2).to_owned()))
        })?;
        for (id, title, prompt) in batch.iter() {
            self.index(*id, title, prompt)?;
        }
        if let Some((last, ..)) = batch.last() {
            self.put("", &Indexed(*last))?;
        }
        Ok(())
    }

    /// As a JSON array, the only tasks that can contain the words of `search`, if they are few.
    pub(super) fn candidates(&mut self, search: &str) -> Result<Option<String>> {
        let mut terms = Vec::new();
        grams(search, &mut |gram| terms.push(format!("\"{gram}\"")));
        terms.truncate(32);
        if terms.is_empty() || !self.db.has_search_index() {
            return Ok(None);
        }
        let sql = "SELECT rowid FROM grams WHERE grams MATCH ?1 UNION ALL SELECT id FROM tasks WHERE id > ?2 LIMIT ?3";
        let indexed = self.get_or_default::<Indexed>("")?.0;
        let ids = self.all(sql, params![terms.join(" "), indexed, FEW], |row| Ok(row.int(0)))?;
        Ok((ids.len() < FEW as usize).then(|| serde_json::json!(ids).to_string()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn a_part_has_no_gram_that_the_whole_lacks(parts in prop::array::uniform3("[ab請求é _%-]{0,6}")) {
            let mut whole = Vec::new();
            super::grams(&parts.concat(), &mut |gram| whole.push(gram.to_owned()));
            super::grams(&parts[1], &mut |gram| assert!(whole.iter().any(|known| known == gram)));
        }
    }
}
