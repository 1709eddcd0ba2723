//! `task-N` and `proj-N`. Input may leave the prefix out.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    base::{Code, Error, Result, clip, typed},
    say,
};

/// Ids travel as JSON numbers, which are exact only below 2^53; this leaves room to count on from an imported one.
const LARGEST: i64 = 1 << 52;

macro_rules! id {
    ($name:ident, $prefix:literal) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub i64);

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                number(text, $prefix).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, self.0)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                match serde_json::Value::deserialize(input)? {
                    serde_json::Value::String(text) => text.parse(),
                    other => other.to_string().parse(),
                }
                .map_err(de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "examples": [concat!($prefix, "7")] })
            }
        }
    };
}

id!(TaskId, "task-");
id!(ProjectId, "proj-");

fn number(text: &str, prefix: &str) -> Result<i64> {
    let digits = |text: &str| text.strip_prefix(prefix).unwrap_or(text).trim_start_matches('#').parse::<i64>().ok();
    digits(text).or_else(|| digits(&typed::keyword(text))).filter(|n| (1..=LARGEST).contains(n)).ok_or_else(|| {
        let text = clip(text, 40);
        Error::invalid(Code::BadId, say!("\"{text}\" is not an id.", "「{text}」は ID ではありません。"))
            .hint(say!("Write it like {prefix}7, or just 7.", "{prefix}7 または 7 のように書いてください。"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_people_type_them() {
        for typed in ["task-7", "7", "Task-7", " ７ ", "#7", "ｔａｓｋ－７"] {
            assert_eq!(typed.parse(), Ok(TaskId(7)), "{typed}");
        }
        for typed in ["", "proj-7", "0", "-7", "task-", "99999999999999999999"] {
            assert!(typed.parse::<TaskId>().is_err(), "{typed}");
        }
    }
}
