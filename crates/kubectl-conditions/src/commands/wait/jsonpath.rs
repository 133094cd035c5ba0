//! The goal `jsonpath={PATH}[=VALUE]`, in kubectl's dialect.

use std::{iter::Peekable, str::Chars};

use jsonpath_rust::{
    parser::{model::JpQuery, parse_json_path},
    query::js_path_process,
};
use serde_json::Value;

use crate::terminal::clean;

#[derive(Clone)]
pub(super) struct PathGoal {
    /// As the user wrote it, without braces and with a dot before it.
    path: String,
    query: JpQuery,
    /// With none, any value will do.
    value: Option<String>,
}

pub(super) enum Found {
    Wanted(String),
    Other(String),
    /// No change of the object's state is likely to help.
    Incomparable(String),
}

impl PathGoal {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let unquote = |text: &str| text.trim_matches(['\'', '"']).to_owned();
        let (path, value) = split(text);
        let (path, value) = (unquote(path), value.map(unquote));
        let path = path.strip_prefix('{').and_then(|path| path.strip_suffix('}')).unwrap_or(&path);
        let path = format!(".{}", path.trim_start_matches('$').strip_prefix('.').unwrap_or(path));
        match parse_json_path(&standard(&path)) {
            _ if path == "." || value.as_deref() == Some("") => {
                Err("expected jsonpath={.status.phase}=Running, or jsonpath={.status.phase}".into())
            }
            Ok(query) => Ok(Self { path, query, value }),
            Err(_) => Err(format!(
                "{path} is not a JSONPath such as {{.status.conditions[?(@.type==\"Ready\")].status}}"
            )),
        }
    }

    /// Whether all that it reads is under this top-level field.
    pub(super) fn is_within(&self, field: &str) -> bool {
        self.path[1..].strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    /// Each text goes on from the object's name, and is safe to show.
    pub(super) fn look(&self, json: &str) -> Found {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let found = js_path_process(&self.query, &object).unwrap_or_default();
        let found: Vec<_> =
            found.into_iter().map(|found| found.val()).filter(|value| !value.is_null()).collect();
        let path = clean(&self.path);
        match (&found[..], &self.value) {
            ([], _) => Found::Other(format!("has no {path}")),
            (_, None) => Found::Wanted(format!("has {path}")),
            ([Value::Array(_) | Value::Object(_)], Some(_)) => {
                Found::Incomparable(format!("has a list or a map at {path}, which can't equal a value"))
            }
            ([found], Some(wanted)) => {
                let found = found.as_str().map_or_else(|| found.to_string(), str::to_owned);
                let has = format!("has {path}={}", clean(&found));
                if found.trim() == wanted.trim() { Found::Wanted(has) } else { Found::Other(has) }
            }
            (_, Some(_)) => {
                Found::Incomparable(format!("has {} values at {path}: narrow the path to one", found.len()))
            }
        }
    }
}

/// The path and the value, at the first `=` outside brackets.
fn split(text: &str) -> (&str, Option<&str>) {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == '=' && depth == 0
    };
    text.split_once(is_separator).map_or((text, None), |(path, value)| (path, Some(value)))
}

/// The path as RFC 9535 wants it. After a dot kubectl takes any name, with `\.` for a dot in it, as in
/// `.metadata.labels.app\.kubernetes\.io/name`. The standard needs brackets for those, and has no `\.` in them.
fn standard(path: &str) -> String {
    let (mut standard, mut chars, mut depth) = (String::from("$"), path.chars().peekable(), 0);
    while let Some(c) = chars.next() {
        match c {
            // To kubectl this is the first item.
            '[' if chars.next_if_eq(&']').is_some() => standard += "[0]",
            '\'' | '"' => {
                standard += &Value::from(unescaped(&mut chars, |next| next == c)).to_string();
                chars.next();
            }
            // Any other dot in brackets is a decimal point.
            '.' if depth == 0 || standard.ends_with(['@', ']']) => {
                if chars.next_if_eq(&'.').is_some() {
                    standard += "..";
                }
                let ends = if depth == 0 { ".[" } else { ".[]()=!<> " };
                match unescaped(&mut chars, |next| ends.contains(next)).as_str() {
                    "" => {}
                    "*" => standard += "[*]",
                    name => standard += &format!("[{}]", Value::from(name)),
                }
            }
            _ => {
                depth += i32::from(c == '[') - i32::from(c == ']');
                standard.push(c);
            }
        }
    }
    standard
}

/// Takes the text up to an end that no backslash precedes, and drops the backslashes.
fn unescaped(chars: &mut Peekable<Chars<'_>>, is_end: impl Fn(char) -> bool) -> String {
    let mut text = String::new();
    while let Some(c) = chars.next_if(|c| !is_end(*c)) {
        text.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    text
}
