//! A change to a status, and how it merges into any stored version. No I/O.

use super::{
    conditions::{CONDITIONS, ConditionEdit, GENERATION},
    fields::{Closure, FieldEdit, View},
    list::{ListEdit, ListLimit},
};
use crate::{
    policy::pace::Change,
    redact::Redactor,
    store::{
        merge::{self, Fields},
        version::Version,
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::any::type_name;

/// What one call of the status writer changes, with whatever was deferred before it.
///
/// It holds only the differences, so it can be merged into a version that came after the one that
/// it was made from. Conditions merge by type, keyed lists by key, and other fields by their path.
#[derive(Clone, Default)]
pub(super) struct Edit {
    /// The generation of the object that it was made for.
    generation: Option<i64>,
    conditions: ConditionEdit,
    /// One for each Rust type that a closure has seen the status as, in the order in which they apply.
    fields: Vec<FieldEdit>,
    lists: Vec<ListEdit>,
}

/// An [`Edit`] merged into one version.
pub(super) enum Merged {
    Patch(Fields, Change),
    /// A newer generation's result is stored.
    Superseded,
    /// Another writer has changed these fields since the edit was made.
    Contended(Vec<String>),
}

/// `stored` as the Rust type `S` reads it.
fn typed<S: DeserializeOwned + Default>(stored: &Fields) -> serde_json::Result<S> {
    if stored.is_empty() { Ok(S::default()) } else { S::deserialize(stored) }
}

fn viewed_as<S: Serialize + DeserializeOwned + Default>(stored: &Fields) -> serde_json::Result<Fields> {
    merge::fields_of(&typed::<S>(stored)?)
}

pub(super) fn entries(status: &Fields) -> &[Value] {
    status.get(CONDITIONS).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

impl Edit {
    /// This edit, and then what `change` does. What `S` can't see of this edit stays in it.
    pub(super) fn then_update<S: Serialize + DeserializeOwned + Default>(
        &self,
        stored: &Fields,
        generation: Option<i64>,
        closure: Closure,
        redactor: Option<&Redactor>,
        change: impl FnOnce(&mut S),
    ) -> serde_json::Result<Self> {
        let mut edit = Self { generation, ..self.clone() };
        let mut edited = edit.drop_contended(stored)?.0;
        let mut list = entries(stored).to_vec();
        if edit.conditions.apply(&mut list, true) != Change::Nothing {
            edited.insert(CONDITIONS.into(), list.into());
        }
        let mut status = typed::<S>(&edited)?;
        let shown = merge::fields_of(&status)?;
        change(&mut status);
        let mut after = merge::fields_of(&status)?;
        let mut conditions = ConditionEdit::between(entries(&shown), entries(&after));
        if let Some(redactor) = redactor {
            conditions.redact(redactor);
        }
        edit.conditions.then(conditions);

        // `after` has the earlier edit of the same type in it, so the new one takes its place.
        let view = View { name: type_name::<S>(), show: viewed_as::<S> };
        edit.fields.retain(|earlier| earlier.view.name != view.name);
        let mut before = viewed_as::<S>(&edit.drop_contended(stored)?.0)?;
        for status in [&mut before, &mut after] {
            status.retain(|key, value| key != CONDITIONS || !value.is_array());
        }
        let fields = FieldEdit::between(before, after, stored.is_empty(), view, closure);
        // A call of `edit` that changes nothing must not give an object its first status. One of `update` does.
        if closure == Closure::RunsOnce || !fields.is_empty() || !edit.conditions.is_empty() {
            edit.fields.push(fields);
        }
        Ok(edit)
    }

    /// This edit, and then `list` in place of any earlier edit of the same entries.
    pub(super) fn then_list(&self, list: ListEdit, generation: Option<i64>) -> Self {
        let mut edit = Self { generation, ..self.clone() };
        edit.lists.retain(|earlier| !list.replaces(earlier));
        edit.lists.push(list);
        edit
    }

    pub(super) fn has_list(&self, name: &str) -> bool {
        self.lists.iter().any(|list| list.name() == name)
    }

    /// What to tell the author if `limit` has kept entries out of `stored`.
    pub(super) fn overflow(&self, stored: &Fields, limit: &ListLimit) -> Option<String> {
        self.lists.iter().filter(|list| list.name() == limit.list).find_map(|list| list.overflow(stored))
    }

    /// This edit, and then `entry` in place of any condition of its type.
    pub(super) fn then_set(&self, entry: Value, generation: Option<i64>) -> Self {
        let mut edit = Self { generation, ..self.clone() };
        edit.conditions.set(entry);
        edit
    }

    pub(super) fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// Drops the changes to fields that another writer has changed since the edit was made. Returns `stored` with
    /// the remaining changes applied, and the paths of the dropped ones.
    pub(super) fn drop_contended(&mut self, stored: &Fields) -> serde_json::Result<(Fields, Vec<String>)> {
        let (mut edited, mut contended) = (stored.clone(), Vec::new());
        for fields in &mut self.fields {
            contended.append(&mut fields.drop_contended(&edited)?);
            fields.apply(&mut edited);
        }
        Ok((edited, contended))
    }

    /// Whether somebody has undone, between `before` and `now`, something that this edit sets.
    pub(super) fn was_overwritten(&self, before: &Fields, now: &Fields) -> bool {
        self.conditions.was_overwritten(entries(before), entries(now))
            || self.fields.iter().any(|fields| fields.was_overwritten(before, now))
            || self.lists.iter().any(|list| list.was_overwritten(before, now))
    }

    /// The patch that applies this edit to `stored`.
    ///
    /// `spec_changed`: the stored messages may be about an earlier spec, so one that differs only in ids is replaced.
    pub(super) fn merge(
        &self,
        stored: &Version<Fields>,
        limit: Option<&ListLimit>,
        spec_changed: bool,
    ) -> serde_json::Result<Merged> {
        let status = &stored.status;
        // A generation above the object's own came with a backup.
        let is_newer = |generation: Option<&Value>| {
            let generation = generation.and_then(Value::as_i64);
            generation.is_some() && generation > self.generation && generation <= stored.metadata.generation
        };
        let mut touched = entries(status).iter().filter(|entry| self.conditions.touches(&entry["type"]));
        if (self.fields.iter().any(FieldEdit::yields_to_newer_generation) && is_newer(status.get(GENERATION)))
            || touched.any(|entry| is_newer(entry.get(GENERATION)))
            || self.lists.iter().flat_map(|list| list.stored_generations(status)).any(is_newer)
        {
            return Ok(Merged::Superseded);
        }
        let (edited, contended) = self.clone().drop_contended(status)?;
        if !contended.is_empty() {
            return Ok(Merged::Contended(contended));
        }
        let mut patch = merge::diff(status, &edited);
        let of_fields = if patch.is_empty() {
            Change::Nothing
        } else if patch.contains_key(GENERATION) {
            Change::Urgent
        } else {
            Change::Detail
        };
        let mut list = entries(status).to_vec();
        let of_conditions = self.conditions.apply(&mut list, spec_changed);
        if of_conditions != Change::Nothing {
            patch.insert(CONDITIONS.into(), list.into());
        }
        let mut change = of_fields.max(of_conditions);
        for list in &self.lists {
            let max_items = limit.filter(|limit| limit.list == list.name()).map(|limit| limit.max_items);
            // An earlier part of this edit may have changed the same list.
            let base = if patch.contains_key(list.name()) { &patch } else { status };
            let (entries, of_list) = list.apply(base, max_items, spec_changed);
            if of_list != Change::Nothing {
                patch.insert(list.name().into(), entries.into());
                change = change.max(of_list);
            }
        }
        Ok(Merged::Patch(patch, change))
    }
}
