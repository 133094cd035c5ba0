//! A change to a status, and how it merges into any stored version. No I/O.

use super::{
    conditions::ConditionEdit,
    fields::FieldEdit,
    list::{ListEdit, ListLimit},
};
use crate::{
    model::Redactor,
    policy::pace::Change,
    store::{
        merge::{self, Fields},
        version::Version,
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub(super) const CONDITIONS: &str = "conditions";
pub(super) const GENERATION: &str = "observedGeneration";

/// What one call of the status writer changes, with whatever was deferred before it.
///
/// It holds only the differences, so it can be merged into a version that came after the one that
/// it was made from. Conditions merge by type, keyed lists by key, and other fields by their path.
#[derive(Clone, Default)]
pub(super) struct Edit {
    /// The generation of the object that it was made for.
    generation: Option<i64>,
    conditions: ConditionEdit,
    fields: FieldEdit,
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

fn seen_as<S: Serialize + DeserializeOwned + Default>(stored: &Fields) -> serde_json::Result<Fields> {
    merge::fields_of(&typed::<S>(stored)?)
}

pub(super) fn entries(status: &Fields) -> &[Value] {
    status.get(CONDITIONS).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

impl Edit {
    /// This edit, and then what `change` does.
    pub(super) fn then_update<S: Serialize + DeserializeOwned + Default>(
        &self,
        stored: &Version<Fields>,
        generation: Option<i64>,
        change: impl FnOnce(&mut S),
    ) -> serde_json::Result<Self> {
        let mut edited = stored.status.clone();
        // The entries of keyed lists stay an edit of their own, which no other writer can contend.
        if let Merged::Patch(patch, _) =
            (Self { lists: Vec::new(), ..self.clone() }).merge(stored, None, true)?
        {
            merge::apply(&mut edited, &patch);
        }
        let mut status = typed(&edited)?;
        change(&mut status);
        let mut before = seen_as::<S>(&stored.status)?;
        let mut after = merge::fields_of(&status)?;
        let conditions = ConditionEdit::between(entries(&before), entries(&after));
        for status in [&mut before, &mut after] {
            status.retain(|key, value| key != CONDITIONS || !value.is_array());
        }
        let fields = FieldEdit::between(before, after, stored.status.is_empty(), seen_as::<S>);
        Ok(Self { generation, conditions, fields, lists: self.lists.clone() })
    }

    /// If nothing else is to be written, a first status isn't either.
    pub(super) fn without_bare_defaults(mut self) -> Self {
        if self.conditions.is_empty() && self.fields.is_empty() {
            self.fields = FieldEdit::default();
        }
        self
    }

    pub(super) fn redacted(mut self, redactor: Option<&Redactor>) -> Self {
        if let Some(redactor) = redactor {
            self.conditions.redact(redactor);
        }
        self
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

    /// Gives up the fields that another writer has changed since, and names them.
    pub(super) fn drop_contended(&mut self, stored: &Fields) -> serde_json::Result<Vec<String>> {
        self.fields.drop_contended(stored)
    }

    /// Whether somebody has undone, between `before` and `now`, something that this edit sets.
    pub(super) fn was_overwritten(&self, before: &Fields, now: &Fields) -> bool {
        self.conditions.was_overwritten(entries(before), entries(now))
            || self.fields.was_overwritten(before, now)
            || self.lists.iter().any(|list| list.was_overwritten(before, now))
    }

    /// `spec_changed`: the stored messages may be about an earlier spec, so their ids count.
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
        if (!self.fields.is_empty() && is_newer(status.get(GENERATION)))
            || touched.any(|entry| is_newer(entry.get(GENERATION)))
            || self.lists.iter().flat_map(|list| list.stored_generations(status)).any(is_newer)
        {
            return Ok(Merged::Superseded);
        }
        let mut patch = match self.fields.merge(status)? {
            Ok(patch) => patch,
            Err(contended) => return Ok(Merged::Contended(contended)),
        };
        let of_fields = match (patch.is_empty(), patch.contains_key(GENERATION)) {
            (true, _) => Change::Nothing,
            (false, true) => Change::Urgent,
            (false, false) => Change::Detail,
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
