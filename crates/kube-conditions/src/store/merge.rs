//! JSON merge patches (RFC 7386) of a status.

use crate::model::Conditions;
use serde::Serialize;
use serde_json::{Map, Value};

pub(crate) type Fields = Map<String, Value>;

/// A merge patch of a status.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Patch {
    #[serde(flatten)]
    pub(crate) fields: Fields,
    /// The whole list, in place of one in `fields`. It is most of a patch, and costs far less to send than to turn into `Value`s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) conditions: Option<Conditions>,
    /// The stored fields as their Rust type has them, if `fields` replaces a list and keeps some of its items.
    #[serde(skip)]
    pub(crate) replaces_lists_of: Option<Fields>,
}

impl From<Fields> for Patch {
    fn from(fields: Fields) -> Self {
        Self { fields, ..Self::default() }
    }
}

/// A status as the server stores it: a null and an absent field are the same.
pub(crate) fn fields_of(status: &impl Serialize) -> Result<Fields, serde_json::Error> {
    fn drop_nulls(fields: &mut Fields) {
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().filter_map(Value::as_object_mut).for_each(drop_nulls);
    }
    let Value::Object(mut fields) = serde_json::to_value(status)? else { return Ok(Fields::new()) };
    drop_nulls(&mut fields);
    Ok(fields)
}

/// The smallest patch that turns `old` into `new`. It leaves alone all that neither of them has.
pub(crate) fn diff(old: &Fields, new: &Fields) -> Fields {
    let changed = new.iter().filter_map(|(key, value)| match (old.get(key), value) {
        (Some(same), _) if same == value => None,
        (Some(Value::Object(old)), Value::Object(new)) => Some((key.clone(), diff(old, new).into())),
        _ => Some((key.clone(), value.clone())),
    });
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    changed.chain(removed).collect()
}

pub(crate) fn apply(fields: &mut Fields, patch: &Fields) {
    for (key, change) in patch {
        match change {
            Value::Null => drop(fields.remove(key)),
            Value::Object(inner) => {
                let field = fields.entry(key).or_insert(Value::Null);
                if !field.is_object() {
                    *field = Fields::new().into();
                }
                field.as_object_mut().into_iter().for_each(|field| apply(field, inner));
            }
            _ => drop(fields.insert(key.clone(), change.clone())),
        }
    }
}

/// Whether `patch` replaces a list of `old`, and keeps an item that may have more fields than its Rust type knows.
#[cfg(feature = "runtime")]
pub(crate) fn keeps_list_items(patch: &Fields, old: &Fields) -> bool {
    patch.iter().any(|(key, new)| match (new, old.get(key)) {
        (Value::Object(new), Some(Value::Object(old))) => keeps_list_items(new, old),
        (Value::Array(new), Some(Value::Array(old))) => {
            new.iter().any(|item| item.is_object() && old.contains(item))
        }
        _ => false,
    })
}

/// Replaces each unchanged list item in `patch` by the `stored` one, which has the fields that the Rust type
/// doesn't know. `typed` is the stored status as that type reads it.
pub(crate) fn keep_unknown_fields(patch: &mut Fields, typed: &Fields, stored: &Fields) {
    for (key, new) in patch {
        match (new, typed.get(key), stored.get(key)) {
            (Value::Object(new), Some(Value::Object(typed)), Some(Value::Object(stored))) => {
                keep_unknown_fields(new, typed, stored);
            }
            (Value::Array(new), Some(Value::Array(typed)), Some(Value::Array(stored))) => {
                for item in new.iter_mut() {
                    let Some(at) = typed.iter().position(|unchanged| unchanged == item) else { continue };
                    // Try the same index first. If the Rust type is a set, the stored order may be another.
                    let same = stored.get(at).into_iter().chain(stored).find(|whole| agrees(whole, item));
                    same.into_iter().for_each(|whole| item.clone_from(whole));
                }
            }
            _ => {}
        }
    }
}

/// Whether no field that both have differs.
fn agrees(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter().all(|(key, a)| b.get(key).is_none_or(|b| agrees(a, b)))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agrees(a, b))
        }
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => a == b || a.is_null() || b.is_null(),
    }
}

/// Whether `whole` has all that `part` has.
pub(crate) fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Object(_), Value::Object(part)) => part.iter().all(|(key, part)| includes(&whole[key], part)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| includes(whole, part))
        }
        _ => whole == part,
    }
}

/// Where `patch` changes something, such as `status.nodes`.
pub(crate) fn paths(patch: &Patch) -> Vec<String> {
    fn walk(prefix: &str, patch: &Fields, out: &mut Vec<String>) {
        for (key, value) in patch {
            match value {
                Value::Object(inner) if !inner.is_empty() => walk(&format!("{prefix}.{key}"), inner, out),
                _ if out.len() < 8 => out.push(format!("{prefix}.{key}")),
                _ => {}
            }
        }
    }
    let mut out = Vec::from_iter(patch.conditions.as_ref().map(|_| "status.conditions".to_owned()));
    walk("status", &patch.fields, &mut out);
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn fields(value: Value) -> Fields {
        fields_of(&value).unwrap()
    }

    #[test]
    fn a_removed_field_is_sent_as_null() {
        let old = fields(json!({"a": {"gone": 1, "kept": 2}, "b": "x", "none": null}));
        let patch = diff(&old, &fields(json!({"a": {"kept": 2}, "b": null})));
        assert_eq!(Value::from(patch), json!({"a": {"gone": null}, "b": null}));
    }

    #[test]
    fn a_field_that_the_patch_does_not_name_survives() {
        let patch = serde_json::from_value(json!({"a": {"gone": null}, "b": null})).unwrap();
        let mut stored = fields(json!({"a": {"gone": 1, "kept": 2, "theirs": 3}, "b": "x", "theirs": 4}));
        apply(&mut stored, &patch);
        assert_eq!(Value::from(stored), json!({"a": {"kept": 2, "theirs": 3}, "theirs": 4}));
    }
}
