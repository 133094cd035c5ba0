//! Lenient access to JSON, in which any field may be missing or of the wrong type.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

/// The items of an array; none for anything else.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The text of a string; empty for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text of the value at `path`. Only the maps along the path are parsed.
pub(crate) fn field_text<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |json, key| {
        Some(serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?.remove(*key)?.get())
    })
}

/// The value at `path`, or the default if it is missing or of another type.
pub(crate) fn field<T: DeserializeOwned + Default>(json: &str, path: &[&str]) -> T {
    field_text(json, path).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// An item of a typed list, with the list's type. Its own keys come later, and so override these.
pub(crate) fn with_type(item: &str, api_version: &str, kind: &str) -> String {
    let Some(members) = item.strip_prefix('{') else { return "{}".to_owned() };
    let separator = if members.trim_start().starts_with('}') { "" } else { "," };
    format!(r#"{{"apiVersion":{},"kind":{}{separator}{members}"#, Value::from(api_version), Value::from(kind))
}
