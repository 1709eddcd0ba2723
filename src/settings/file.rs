//! The settings file: commented TOML that people edit by hand, and that our own edits leave as they wrote it.

use std::{fmt::Write, io};

use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{
    Home,
    keys::{KEYS, Key, MASK, Shape, spelled},
    replace_file,
};
use crate::{
    base::{Code, Error, Result, Text, clip, typed},
    say,
};

fn document(home: &Home) -> Result<DocumentMut> {
    let name = home.settings_file.display().to_string();
    let text = match std::fs::read(&home.settings_file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => template(),
        bytes => typed::decode(&bytes.map_err(Error::at(&home.settings_file))?, &name)?.replace("\r\n", "\n"),
    };
    text.parse().map_err(|error: toml_edit::TomlError| {
        // Only the line's number: the line itself may hold a password.
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        let cause = error.message().trim().replace('\n', "; ");
        Error::invalid(Code::BadSettings, say!("{name}, line {line}: {cause}.", "{name} の {line} 行目: {cause}。"))
            .hint(say!(
                "Correct that line. Text needs straight double quotes, as in hours = \"22:00-07:00\".",
                "その行を直してください。文字列は hours = \"22:00-07:00\" のように半角の引用符で囲みます。"
            ))
    })
}

/// A value that had to be passed over.
pub struct BadValue {
    pub error: Error,
    pub is_about_store: bool,
}

/// Every setting as JSON, defaults filled in, and the first value that had to be passed over.
pub fn read(home: &Home) -> Result<(Value, Option<BadValue>)> {
    let mut values = json!({ "folders": {}, "patrols": {} });
    for key in KEYS.iter().filter(|key| !key.name.contains('*')) {
        *key.name.split('.').fold(&mut values, |table, part| &mut table[part]) = key.default_value();
    }
    let mut problems = Vec::new();
    gather(home, document(home)?.as_table(), &[], &mut values, &mut problems);
    let name = home.settings_file.display();
    // One about the store comes first, since nothing may go on in the wrong store.
    let problem = problems.into_iter().min_by_key(|problem| !problem.is_about_store).map(|problem| {
        let fix = say!(
            "Correct it in {name}, or with offpeak config set.",
            "{name} か offpeak config set で直してください。"
        );
        BadValue { error: Error::invalid(Code::BadSettings, problem.error.message.clone()).hint(fix), ..problem }
    });
    Ok((values, problem))
}

fn gather(home: &Home, table: &dyn TableLike, path: &[&str], values: &mut Value, problems: &mut Vec<BadValue>) {
    for (name, item) in table.iter() {
        let path = [path, &[name]].concat();
        if let Some(table) = item.as_table_like() {
            gather(home, table, &path, values, problems);
            continue;
        }
        match known(&path).and_then(|key| Ok((key, value_of(key, item)?))) {
            Ok((key, value)) => *slot(home, values, key, &path) = value,
            Err(error) => problems.push(BadValue { error, is_about_store: nearest(&path) == "database_url" }),
        }
    }
}

/// Where a key's value goes. A folder's or patrol's table is given its defaults when first met.
fn slot<'a>(home: &Home, values: &'a mut Value, key: &Key, path: &[&str]) -> &'a mut Value {
    let Some((group, _)) = key.name.split_once(".*.") else {
        return key.name.split('.').fold(values, |table, part| &mut table[part]);
    };
    let table = &mut values[group][entry_name(home, group, path[1])];
    if table.is_null() {
        *table = defaults(group);
    }
    &mut table[key.leaf()]
}

pub fn defaults(group: &str) -> Value {
    KEYS.iter()
        .filter(|key| key.name.starts_with(&format!("{group}.*.")))
        .map(|key| (key.leaf(), key.default_value()))
        .collect()
}

/// One spelling for a folder or a patrol, however it was written.
pub fn entry_name(home: &Home, group: &str, typed: &str) -> String {
    if group != "folders" {
        return typed::keyword(typed);
    }
    let path = typed::path(typed, &home.user);
    path.canonicalize().unwrap_or(path).to_string_lossy().into_owned()
}

fn value_of(key: &Key, item: &Item) -> Result<Value> {
    let plain = |value: &toml_edit::Value| {
        value.as_str().map_or_else(|| value.clone().decorated("", "").to_string(), str::to_owned)
    };
    match item.as_value() {
        Some(toml_edit::Value::Array(items)) if key.shape == Shape::List => Ok(items.iter().map(plain).collect()),
        Some(toml_edit::Value::Array(items)) => checked(key, &items.iter().map(plain).collect::<Vec<_>>().join(", ")),
        value => checked(key, &value.map(plain).unwrap_or_else(|| item.to_string())),
    }
}

pub fn checked(key: &Key, typed: &str) -> Result<Value> {
    crate::base::limits::within(typed.len(), crate::base::limits::COMMAND_BYTES, || Text::verbatim(key.name))?;
    key.read(typed).map_err(|Text { en, ja }| {
        let (name, typed) =
            (key.name, if matches!(key.shape, Shape::Url(_)) { MASK.to_owned() } else { clip(typed, 40) });
        Error::invalid(
            Code::BadSetting,
            say!(
                "{name} cannot be \"{typed}\"; it takes {en}.",
                "{name} に「{typed}」は使えません。指定できる値: {ja}。"
            ),
        )
    })
}

/// The name of the setting that `path` names, or most likely means.
fn nearest(path: &[&str]) -> &'static str {
    let leaf = spelled(path.last().unwrap_or(&""));
    let likeness = |key: &&Key| strsim::jaro_winkler(key.leaf(), &leaf);
    KEYS.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).map_or("", |key| key.name)
}

pub fn known(path: &[&str]) -> Result<&'static Key> {
    Key::at(path).ok_or_else(|| {
        let name = clip(&path.join("."), 80);
        let near = nearest(path).replace('*', "PATH");
        Error::invalid(
            Code::UnknownSetting,
            say!(
                "There is no setting {name}. Did you mean {near}?",
                "{name} という設定はありません。{near} ではありませんか？"
            ),
        )
        .hint(say!("offpeak config list shows them all.", "offpeak config list で一覧を確認できます。"))
    })
}

/// Writes all of `changes` or none. A value of `None` returns the key to its default.
pub fn write(home: &Home, changes: &[(Vec<String>, Option<Value>)]) -> Result<()> {
    let _turn = home.lock("settings")?;
    let mut document = document(home)?;
    for (path, value) in changes {
        let Some((leaf, tables)) = path.split_last() else { continue };
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for (depth, name) in tables.iter().enumerate() {
            let name = as_written(table, name, |written| {
                if depth == 1 { entry_name(home, &path[0], written) } else { spelled(written) }
            });
            if table.get(&name).is_none_or(|item| !item.is_table_like()) {
                let mut fresh = Table::new();
                fresh.set_implicit(true);
                table.insert(&name, Item::Table(fresh));
            }
            table = table.get_mut(&name).and_then(Item::as_table_like_mut).expect("just made a table");
        }
        let leaf = as_written(table, leaf, spelled);
        match (value.as_ref().map(toml), table.get_mut(&leaf).and_then(Item::as_value_mut)) {
            (Some(mut value), Some(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            (Some(value), None) => {
                table.insert(&leaf, Item::Value(value));
            }
            (None, _) => {
                table.remove(&leaf);
            }
        }
    }
    replace_file(&home.settings_file, document.to_string().as_bytes())
}

/// The file's own spelling of `name`, if it has one.
fn as_written(table: &dyn TableLike, name: &str, normalise: impl Fn(&str) -> String) -> String {
    table.iter().map(|(written, _)| written).find(|written| normalise(written) == name).unwrap_or(name).to_owned()
}

fn toml(value: &Value) -> toml_edit::Value {
    serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new()).unwrap_or_else(|_| "".into())
}

/// The file as it is first written: every setting at its default, with its meaning.
fn template() -> String {
    let mut text = "# offpeak's settings. Changes apply at once, unless a comment says otherwise.\n".to_owned();
    let mut section = "";
    for key in KEYS.iter().filter(|key| !key.name.contains('*')) {
        let (table, leaf) = key.name.rsplit_once('.').unwrap_or(("", key.name));
        if table != section {
            let _ = write!(text, "\n[{table}]");
            section = table;
        }
        let _ = writeln!(text, "\n# {}\n{leaf} = {}", key.en, toml(&key.default_value()));
    }
    text
}
