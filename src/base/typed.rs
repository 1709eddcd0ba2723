//! Values as people really type and save them.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::{Code, Error, Result};
use crate::say;

/// Folds full-width forms and letter case, and trims. For keywords and numbers, never for prose or paths.
pub fn keyword(typed: &str) -> String {
    typed.nfkc().collect::<String>().trim().to_lowercase()
}

/// Finds `typed` among `choices`, or names them all.
pub fn choice<T: Copy>(typed: &str, choices: &[T], name: impl Fn(T) -> &'static str) -> Result<T> {
    let wanted = keyword(typed).replace([' ', '-'], "_");
    choices.iter().copied().find(|choice| name(*choice) == wanted).ok_or_else(|| {
        let (typed, all) = (super::clip(typed, 40), choices.iter().map(|c| name(*c)).collect::<Vec<_>>().join(", "));
        Error::invalid(
            Code::BadChoice,
            say!("\"{typed}\" is not one of: {all}.", "「{typed}」は使えません。選択肢: {all}。"),
        )
    })
}

/// Prose with its line ends made `\n`, and without a byte-order mark, NULs or blank margins.
pub fn prose(typed: &str) -> String {
    typed.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\0', "").trim().to_owned()
}

/// `None` for text that is absent or blank, as an untouched form field is.
pub fn filled(typed: Option<&str>) -> Option<String> {
    typed.map(prose).filter(|text| !text.is_empty())
}

/// Decodes a file: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::invalid(
            Code::NotUtf8,
            say!("{name} is not UTF-8 text.", "{name} は UTF-8 のテキストではありません。"),
        )
        .hint(say!("Save it as UTF-8 and try again.", "UTF-8 で保存し直してください。"))),
    }
}

/// A path with a leading `~` standing for `home`, in any form that an input method gives it.
pub fn path(typed: &str, home: &Path) -> PathBuf {
    let typed = Path::new(typed.trim());
    let rest = ["~", "～", "〜"].iter().find_map(|tilde| typed.strip_prefix(tilde).ok());
    rest.map_or_else(|| typed.to_owned(), |rest| home.join(rest)).components().collect()
}

/// Declares an enum of keywords, with one spelling for storage, JSON, the command line and messages.
#[macro_export]
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$attr:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, schemars::JsonSchema)]
        pub enum $name { $($(#[$attr])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::base::Error;

            fn from_str(typed: &str) -> $crate::base::Result<Self> {
                match typed {
                    $($word => Ok(Self::$variant),)+
                    _ => $crate::base::typed::choice(typed, Self::ALL, Self::as_str),
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
