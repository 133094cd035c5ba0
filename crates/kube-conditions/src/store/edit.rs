//! A change to a status, and how it merges into any stored version. For the status writer.

use super::merge::{self, Fields};
use crate::{
    model::{ConditionEntry, ConditionStatus, names, similarity},
    policy::pace::Change,
};
use serde::Deserialize;
use serde_json::Value;

const CONDITIONS: &str = "conditions";
const TIME: &str = "lastTransitionTime";
const GENERATION: &str = "observedGeneration";

#[derive(Clone, Debug, Default)]
pub(super) struct Edit {
    /// The generation of the object that it was made for.
    generation: Option<i64>,
    fields: Fields,

    set: Vec<Value>,
    removed: Vec<Value>,
}

pub(super) enum Merged {
    /// A newer generation's result is stored.
    Superseded,
    Patch(Fields, Change),
}

fn entries(status: &Fields) -> &[Value] {
    status.get(CONDITIONS).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn of_type<'a>(list: &'a [Value], type_: &'a Value) -> impl Iterator<Item = &'a Value> {
    list.iter().filter(move |entry| entry["type"] == *type_)
}

impl Edit {
    /// What the author did to `before`, both as their Rust type shows them.
    pub(super) fn between(mut before: Fields, mut after: Fields, generation: Option<i64>) -> Self {
        let (old, new) = (entries(&before), entries(&after));
        let set = new
            .iter()
            .filter(|entry| !of_type(old, &entry["type"]).eq(of_type(new, &entry["type"])))
            .cloned()
            .collect();
        let removed = old
            .iter()
            .map(|entry| &entry["type"])
            .filter(|type_| of_type(new, type_).next().is_none())
            .cloned()
            .collect();
        for status in [&mut before, &mut after] {
            if status.get(CONDITIONS).is_some_and(Value::is_array) {
                status.remove(CONDITIONS);
            }
        }
        Self { generation, fields: merge::diff(&before, &after), set, removed }
    }

    /// Adds `entry`, in place of one of its type.
    pub(super) fn and_set(mut self, entry: Value, generation: Option<i64>) -> Self {
        self.set.retain(|old| old["type"] != entry["type"]);
        self.set.push(entry);
        Self { generation, ..self }
    }

    /// `newest` is the generation of the version that `stored` is from. One above it came with a backup.
    pub(super) fn merge(&self, stored: &Fields, newest: Option<i64>) -> Merged {
        let is_newer = |generation: Option<&Value>| {
            let generation = generation.and_then(Value::as_i64);
            generation.is_some() && generation > self.generation && generation <= newest
        };
        let touched = self.set.iter().map(|entry| &entry["type"]).chain(&self.removed);
        if (!self.fields.is_empty() && is_newer(stored.get(GENERATION)))
            || touched
                .flat_map(|type_| of_type(entries(stored), type_))
                .any(|entry| is_newer(entry.get(GENERATION)))
        {
            return Merged::Superseded;
        }

        let mut patched = stored.clone();
        merge::apply(&mut patched, &self.fields);
        let mut patch = merge::diff(stored, &patched);
        let mut change = match patch.is_empty() {
            true => Change::Nothing,
            false if patch.contains_key(GENERATION) => Change::Urgent,
            false => Change::Detail,
        };
        let mut list = entries(stored).to_vec();
        list.retain(|entry| !self.removed.contains(&entry["type"]));
        let removal = if list.len() < entries(stored).len() { Change::Flip } else { Change::Nothing };
        let of_list = self.set.iter().map(|entry| put(&mut list, entry)).fold(removal, Change::max);
        if of_list != Change::Nothing {
            patch.insert(CONDITIONS.into(), list.into());
            change = change.max(of_list);
        }
        Merged::Patch(patch, change)
    }
}

fn put(list: &mut Vec<Value>, entry: &Value) -> Change {
    let read = |entry| ConditionEntry::deserialize(entry).ok();
    let place = list.iter().position(|old| old["type"] == entry["type"]).unwrap_or(list.len());
    let (old, Some(new)) = (list.get(place).and_then(read), read(entry)) else { return Change::Nothing };
    let mut entry = entry.clone();
    if let Some(old) =
        old.as_ref().filter(|old| old.status() == new.status() && old.last_transition_time().is_some())
    {
        if of_type(list, &entry["type"]).count() == 1 && says_the_same((&list[place], old), (&entry, &new)) {
            return Change::Nothing;
        }
        if let Some(time) = entry.get_mut(TIME) {
            time.clone_from(&list[place][TIME]);
        }
    }
    list.retain(|old| old["type"] != entry["type"]);
    list.insert(place, entry);
    Change::of_entry(old.as_ref(), &new)
}

/// Built-in kinds drop an empty message and, most of them, the generation. They add fields too.
fn says_the_same((stored, old): (&Value, &ConditionEntry), (entry, new): (&Value, &ConditionEntry)) -> bool {
    let complains =
        new.status() != ConditionStatus::True || [names::STALLED, names::RECONCILING].contains(&new.type_());
    entry.as_object().into_iter().flatten().all(|(key, value)| match key.as_str() {
        TIME => true,
        GENERATION => stored[key].is_null() || stored[key] == *value,
        "message" => {
            old.message() == new.message()
                || (complains && similarity::eq_ignoring_ids(old.message(), new.message()))
        }
        _ => stored[key] == *value,
    })
}
