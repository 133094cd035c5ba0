//! Changing fields of a status without replacing what another writer has put there since.

use super::conditions::GENERATION;
use crate::store::merge::{self, Fields};
use serde_json::Value;

/// The author's Rust type for a status.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub(super) name: &'static str,
    /// Gives a stored status as that type shows it: with its defaults, and without unknown fields.
    pub(super) show: fn(&Fields) -> serde_json::Result<Fields>,
}

/// Whether an edit came from `update` or from `edit`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closure {
    RunsOnce,
    RunsAgain,
}

/// The fields other than conditions that an edit changes, with the values that it found there.
///
/// Both are as the author's type shows them, so a stored status is seen through that type before it is compared.
#[derive(Clone)]
pub(super) struct FieldEdit {
    patch: Fields,
    before: Fields,
    /// For a first status, since the schema may require fields that are still at their defaults.
    /// They are written only where nothing is stored.
    defaults: Fields,
    pub(super) view: View,
    closure: Closure,
}

/// One field of a status in each of the forms that a merge looks at. `Null` is a field that is absent.
#[derive(Clone, Copy)]
struct Forms<'a> {
    /// As the edit found it.
    before: &'a Value,
    /// As it is stored now.
    stored: &'a Value,
    /// As it is now, seen through the author's type.
    viewed: &'a Value,
}

impl FieldEdit {
    pub(super) fn between(
        mut before: Fields,
        after: Fields,
        is_first: bool,
        view: View,
        closure: Closure,
    ) -> Self {
        let patch = merge::diff(&before, &after);
        before.retain(|key, _| patch.contains_key(key));
        let defaults = if is_first { after } else { Fields::new() };
        Self { patch, before, defaults, view, closure }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.patch.is_empty()
    }

    /// Whether it must give way to a newer `observedGeneration`.
    ///
    /// A closure that runs again has seen the newer status. Unless it writes `observedGeneration` itself, that field
    /// belongs to another controller and says nothing about this edit.
    pub(super) fn yields_to_newer_generation(&self) -> bool {
        match self.closure {
            Closure::RunsOnce => !self.is_empty(),
            Closure::RunsAgain => self.patch.contains_key(GENERATION),
        }
    }

    /// Applies it to a `status` that [`drop_contended`](Self::drop_contended) has been called with.
    pub(super) fn apply(&self, status: &mut Fields) {
        for (key, default) in &self.defaults {
            status.entry(key).or_insert_with(|| default.clone());
        }
        merge::apply(status, &self.patch);
    }

    /// Takes the fields that have changed since out of the edit, and gives their paths.
    pub(super) fn drop_contended(&mut self, stored: &Fields) -> serde_json::Result<Vec<String>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let [before, viewed, stored] =
            [self.before.clone(), (self.view.show)(stored)?, stored.clone()].map(Value::from);
        let mut contended = Vec::new();
        rebase(
            &mut self.patch,
            Forms { before: &before, stored: &stored, viewed: &viewed },
            "status",
            &mut contended,
        );
        Ok(contended)
    }

    pub(super) fn was_overwritten(&self, before: &Fields, now: &Fields) -> bool {
        let null = &Value::Null;
        self.patch
            .iter()
            .any(|(key, new)| is_undone(new, before.get(key).unwrap_or(null), now.get(key).unwrap_or(null)))
    }
}

/// Fits `patch` to what is stored now, and moves the paths that it must not replace to `contended`.
fn rebase(patch: &mut Fields, parent: Forms<'_>, parent_path: &str, contended: &mut Vec<String>) {
    patch.retain(|key, new| {
        let field =
            Forms { before: &parent.before[key], stored: &parent.stored[key], viewed: &parent.viewed[key] };
        let path = format!("{parent_path}.{key}");
        match new {
            Value::Object(inner) if field.viewed.is_object() || field.viewed.is_null() => {
                rebase(inner, field, &path, contended);
                return true;
            }
            // `observedGeneration` is never contended: `Edit::merge` has checked that the stored one isn't newer.
            _ if parent_path == "status" && key == GENERATION => return true,
            _ => {}
        }
        let is_free = field.viewed == field.before || field.viewed == new || field.stored == new;
        if !is_free {
            contended.push(path);
        } else if let Value::Array(items) = new {
            keep_unknown_fields(items, field);
        }
        is_free
    });
}

/// A merge patch replaces a list whole. So the items that the edit didn't change go back as they are stored.
fn keep_unknown_fields(items: &mut [Value], list: Forms<'_>) {
    let (Value::Array(viewed), Value::Array(stored)) = (list.viewed, list.stored) else { return };
    if viewed.len() != stored.len() || viewed == stored {
        return;
    }
    let mut unused: Vec<_> = viewed.iter().zip(stored).collect();
    for item in items {
        if let Some(at) = unused.iter().position(|(viewed, _)| *viewed == item) {
            item.clone_from(unused.remove(at).1);
        }
    }
}

/// Whether `new` would put back something that was there `before`, and is not there `now`.
fn is_undone(new: &Value, before: &Value, now: &Value) -> bool {
    let has = |list: &Value, item| list.as_array().is_some_and(|items| items.contains(item));
    match new {
        Value::Object(fields) => fields.iter().any(|(key, new)| is_undone(new, &before[key], &now[key])),
        Value::Array(items) => items.iter().any(|item| has(before, item) && !has(now, item)),
        _ => before != now,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn fields(value: Value) -> Fields {
        merge::fields_of(&value).unwrap()
    }

    /// A type that doesn't know `extra` in the items of `list`.
    fn view(stored: &Fields) -> serde_json::Result<Fields> {
        let mut viewed = stored.clone();
        let items = viewed.get_mut("list").and_then(Value::as_array_mut).into_iter().flatten();
        items.filter_map(Value::as_object_mut).for_each(|item| drop(item.remove("extra")));
        Ok(viewed)
    }

    fn merged(before: Value, after: Value, stored: Value) -> Result<Value, Vec<String>> {
        let (view, stored) = (View { name: "test", show: view }, fields(stored));
        let mut edit = FieldEdit::between(fields(before), fields(after), false, view, Closure::RunsOnce);
        let (contended, mut edited) = (edit.drop_contended(&stored).unwrap(), stored.clone());
        edit.apply(&mut edited);
        if contended.is_empty() { Ok(merge::diff(&stored, &edited).into()) } else { Err(contended) }
    }

    #[test]
    fn only_a_field_that_both_changed_differently_is_contended() {
        let edit = |stored| merged(json!({"map": {"a": 1}}), json!({"map": {"a": 2, "b": 1}}), stored);
        assert_eq!(edit(json!({"map": {"a": 1, "c": 1}})), Ok(json!({"map": {"a": 2, "b": 1}})));
        assert_eq!(edit(json!({"map": {"a": 2}})), Ok(json!({"map": {"b": 1}})));
        assert_eq!(edit(json!({"map": {"a": 3}})), Err(vec!["status.map.a".into()]));
        let removal = merged(json!({"map": {"a": 1}}), json!({}), json!({"map": {"a": 1, "c": 1}}));
        assert_eq!(removal, Err(vec!["status.map".into()]));
    }

    #[test]
    fn an_item_that_the_edit_left_alone_keeps_the_fields_that_the_type_does_not_know() {
        let patch = merged(
            json!({"list": [{"name": "theirs"}]}),
            json!({"list": [{"name": "ours"}, {"name": "theirs"}]}),
            json!({"list": [{"name": "theirs", "extra": 1}]}),
        );
        assert_eq!(patch, Ok(json!({"list": [{"name": "ours"}, {"name": "theirs", "extra": 1}]})));
    }
}
