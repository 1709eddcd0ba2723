//! Text that a person reads, written in both languages at once so that a translation cannot be missing.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Lang {
    #[default]
    En,
    Ja,
}

impl Lang {
    /// Picks the first supported language of an `Accept-Language` list, or of a single tag.
    pub fn negotiate(tags: &str) -> Self {
        let known = |tag: &str| match tag.trim().get(..2)? {
            "ja" => Some(Self::Ja),
            "en" => Some(Self::En),
            _ => None,
        };
        tags.split(',').find_map(known).unwrap_or_default()
    }

    pub fn pick<T>(self, en: T, ja: T) -> T {
        match self {
            Self::En => en,
            Self::Ja => ja,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub en: String,
    pub ja: String,
}

/// Formats an English and a Japanese string into a [`Text`].
#[macro_export]
macro_rules! say {
    ($en:literal, $ja:literal $(,)?) => {
        $crate::base::Text { en: format!($en), ja: format!($ja) }
    };
}

impl Text {
    /// Words that are not ours to translate, such as a program's output.
    pub fn verbatim(text: impl fmt::Display) -> Self {
        Self { en: text.to_string(), ja: text.to_string() }
    }

    pub fn get(&self, lang: Lang) -> &str {
        lang.pick(&self.en, &self.ja)
    }

    #[must_use]
    pub fn joined(self, next: &Self) -> Self {
        Self { en: self.en + &next.en, ja: self.ja + &next.ja }
    }

    /// Appends another sentence.
    #[must_use]
    pub fn then(self, next: &Self) -> Self {
        let stop = if self.en.ends_with(['.', '?', '!']) { "" } else { "." };
        let ja_stop = if self.ja.ends_with(['。', '.', '？', '！']) { "" } else { "。" };
        Self { en: format!("{}{stop} {}", self.en, next.en), ja: format!("{}{ja_stop}{}", self.ja, next.ja) }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.en)
    }
}

/// At most `max` characters, with an ellipsis where some were dropped.
pub fn clip(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}

pub fn first_line(text: &str) -> &str {
    text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default()
}

/// A few paths for a message.
pub fn named<P: AsRef<std::path::Path>>(paths: &[P]) -> String {
    let names: Vec<_> = paths.iter().take(10).map(|path| path.as_ref().to_string_lossy()).collect();
    format!("{}{}", names.join(", "), if paths.len() > names.len() { ", …" } else { "" })
}

/// `word` as it has to be written in a command that a person will paste.
pub fn shell_word(word: &str) -> String {
    shlex::try_quote(word).unwrap_or(word.into()).into_owned()
}

/// Removes escape sequences and control characters, which could repaint a terminal or reorder what it shows.
pub fn printable(text: &str) -> String {
    let hidden = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(hidden) {
        return text.to_owned();
    }
    // Only sequences that hold nothing but numbers go whole. Any other could hide words from the reader.
    let mut pieces = text.split("\x1b[");
    let first = pieces.next();
    let rest = pieces.map(|piece| {
        let ending = piece.trim_start_matches(|c: char| c.is_ascii_digit() || ";:?".contains(c));
        ending.strip_prefix(|c| "mKJHABCDGhl".contains(c)).unwrap_or(piece)
    });
    first.into_iter().chain(rest).flat_map(str::chars).filter(|c| !hidden(*c)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_removed_and_words_kept() {
        assert_eq!(printable("\x1b[31m赤\x1b[0m\r\n\x1b]0;not hidden\x07\nnext\u{202e}"), "赤\n]0;not hidden\nnext");
    }

    #[test]
    fn the_first_supported_language_wins() {
        assert_eq!(Lang::negotiate("fr-FR, ja;q=0.9, en;q=0.8"), Lang::Ja);
        assert_eq!(Lang::negotiate("de"), Lang::En);
    }
}
