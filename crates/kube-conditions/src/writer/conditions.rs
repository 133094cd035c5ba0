//! Setting and removing conditions in a list that is held as JSON, so that others' entries stay whole.

use crate::{
    model::{ConditionEntry, ConditionStatus, names, similarity},
    policy::pace::Change,
    redact::Redactor,
};
use serde::Deserialize;
use serde_json::Value;

pub(super) const CONDITIONS: &str = "conditions";
pub(super) const GENERATION: &str = "observedGeneration";
const TIME: &str = "lastTransitionTime";

/// The conditions that an edit sets and removes. A type has one writer, so the last write of it wins.
#[derive(Clone, Default)]
pub(super) struct ConditionEdit {
    set: Vec<Value>,
    removed_types: Vec<Value>,
    /// Whether a stored entry without a generation has to be written again. That is so only in a keyed list: in
    /// `status.conditions`, most built-in kinds drop the generation.
    needs_generation: bool,
}

fn of_type<'a>(list: &'a [Value], type_: &'a Value) -> impl Iterator<Item = &'a Value> {
    list.iter().filter(move |entry| entry["type"] == *type_)
}

impl ConditionEdit {
    pub(super) fn between(old: &[Value], new: &[Value]) -> Self {
        let has_changed = |entry: &&Value| !of_type(old, &entry["type"]).eq(of_type(new, &entry["type"]));
        let is_removed = |type_: &&Value| of_type(new, type_).next().is_none();
        Self {
            set: new.iter().filter(has_changed).cloned().collect(),
            removed_types: old.iter().map(|entry| &entry["type"]).filter(is_removed).cloned().collect(),
            needs_generation: false,
        }
    }

    /// For the conditions of an entry in a keyed list.
    pub(super) fn nested(set: Vec<Value>, removed_types: Vec<Value>) -> Self {
        let mut edit = Self { set: Vec::new(), removed_types, needs_generation: true };
        set.into_iter().for_each(|entry| edit.set(entry));
        edit
    }

    pub(super) fn is_empty(&self) -> bool {
        self.set.is_empty() && self.removed_types.is_empty()
    }

    pub(super) fn redact(&mut self, redactor: &Redactor) {
        for message in self.set.iter_mut().filter_map(|entry| entry.get_mut("message")) {
            *message = redactor.message_after_cut(message.as_str().unwrap_or_default()).into();
        }
    }

    pub(super) fn set(&mut self, entry: Value) {
        self.set.retain(|old| old["type"] != entry["type"]);
        self.removed_types.retain(|type_| *type_ != entry["type"]);
        self.set.push(entry);
    }

    /// This edit, and then `later`.
    pub(super) fn then(&mut self, later: Self) {
        self.set.retain(|entry| !later.touches(&entry["type"]));
        self.removed_types.retain(|type_| !later.touches(type_));
        self.set.extend(later.set);
        self.removed_types.extend(later.removed_types);
    }

    pub(super) fn touches(&self, type_: &Value) -> bool {
        self.removed_types.contains(type_) || of_type(&self.set, type_).next().is_some()
    }

    pub(super) fn was_overwritten(&self, before: &[Value], now: &[Value]) -> bool {
        let content = |list, type_| {
            of_type(list, type_).next().map(|it| [&it["status"], &it["reason"], &it["message"]])
        };
        let mut types = self.set.iter().map(|entry| &entry["type"]).chain(&self.removed_types);
        types.any(|type_| content(before, type_) != content(now, type_))
    }

    pub(super) fn apply(&self, list: &mut Vec<Value>, spec_changed: bool) -> Change {
        let count = list.len();
        list.retain(|entry| !self.removed_types.contains(&entry["type"]));
        let removal = if list.len() < count { Change::Flip } else { Change::Nothing };
        self.set.iter().map(|entry| self.put(list, entry, spec_changed)).fold(removal, Change::max)
    }

    /// Leaves one entry of `entry`'s type, in the place and with the time of the stored one if its status is the same.
    fn put(&self, list: &mut Vec<Value>, entry: &Value, spec_changed: bool) -> Change {
        let read = |entry| ConditionEntry::deserialize(entry).ok();
        let Some(new) = read(entry) else { return Change::Nothing };
        let index = list.iter().position(|old| old["type"] == entry["type"]).unwrap_or(list.len());
        let old = list.get(index).and_then(read);
        let mut entry = entry.clone();
        if let Some(old) =
            old.as_ref().filter(|old| old.status() == new.status() && old.last_transition_time().is_some())
        {
            let is_only = of_type(list, &entry["type"]).count() == 1;
            let is_for_same_generation = old.observed_generation() == new.observed_generation()
                || (old.observed_generation().is_none() && !self.needs_generation);
            if is_only
                && is_for_same_generation
                && has_same_message(old, &new, spec_changed)
                && has_same_rest(&list[index], &entry)
            {
                return Change::Nothing;
            }
            if let Some(time) = entry.get_mut(TIME) {
                time.clone_from(&list[index][TIME]);
            }
        }
        list.retain(|old| old["type"] != entry["type"]);
        list.insert(index, entry);
        Change::of_entry(old.as_ref(), &new)
    }
}

/// A failure that comes again with another request id is the same failure, until the spec changes.
fn has_same_message(old: &ConditionEntry, new: &ConditionEntry, spec_changed: bool) -> bool {
    let is_problem =
        new.status() != ConditionStatus::True || [names::STALLED, names::RECONCILING].contains(&new.type_());
    // Where the entry has a generation, that is compared anyway.
    let is_for_same_spec = old.observed_generation().is_some() || !spec_changed;
    old.message() == new.message()
        || (is_problem && is_for_same_spec && similarity::eq_ignoring_ids(old.message(), new.message()))
}

/// Compares all fields of `entry` but the time, the generation and the message. Some kinds have extra ones.
fn has_same_rest(stored: &Value, entry: &Value) -> bool {
    entry.as_object().into_iter().flatten().all(|(key, value)| match key.as_str() {
        TIME | GENERATION | "message" => true,
        _ => stored[key] == *value,
    })
}
