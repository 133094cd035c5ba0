//! Setting our entries in a keyed list that is held as JSON, so that others' entries stay whole. No I/O.

use super::{
    conditions::{CONDITIONS, ConditionEdit, GENERATION},
    keyed::KeyedList,
};
use crate::{policy::pace::Change, store::merge::Fields};
use serde_json::Value;

/// All the entries that we want in one list.
///
/// It doesn't depend on the version that it was made from, so it merges into any other without contention.
#[derive(Clone)]
pub(super) struct ListEdit {
    list: KeyedList,
    entries: Vec<WantedEntry>,
    /// The object's namespace, which is the default for a reference that names none.
    namespace: Option<String>,
}

/// One entry, valid and redacted.
#[derive(Clone)]
pub(super) struct WantedEntry {
    pub(super) key: Value,
    /// A null removes the field.
    pub(super) fields: Fields,
    pub(super) conditions: ConditionEdit,
}

/// The most entries that a list may have, as the server has told us.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ListLimit {
    pub(super) list: String,
    pub(super) max_items: usize,
}

impl ListLimit {
    /// From one of the causes of a refusal, such as `status.parents` and `Too many: 33: must have at most 32 items`.
    pub(super) fn parse(path: &str, message: &str) -> Option<Self> {
        let (max_items, _) = message.split_once("have at most ")?.1.split_once(" item")?;
        Some(Self { list: path.strip_prefix("status.")?.to_owned(), max_items: max_items.parse().ok()? })
    }
}

fn conditions(entry: &Value) -> &[Value] {
    entry[CONDITIONS].as_array().map_or(&[], Vec::as_slice)
}

impl ListEdit {
    /// Of entries with one key, the last counts.
    pub(super) fn new(list: KeyedList, given: Vec<WantedEntry>, namespace: Option<String>) -> Self {
        let mut entries: Vec<WantedEntry> = Vec::new();
        for mut entry in given {
            list.defaults.fill_in(&mut entry.fields);
            let key = list.defaults.of_key(&entry.key, None);
            entries.retain(|earlier| list.defaults.of_key(&earlier.key, None) != key);
            entries.push(entry);
        }
        Self { list, entries, namespace }
    }

    pub(super) fn name(&self) -> &str {
        &self.list.name
    }

    /// Whether both are about the same entries, so that the later takes the place of the earlier.
    pub(super) fn replaces(&self, other: &Self) -> bool {
        (&self.list.name, &self.list.owner) == (&other.list.name, &other.list.owner)
    }

    fn stored<'a>(&self, status: &'a Fields) -> &'a [Value] {
        status.get(self.name()).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn ours<'a>(&self, status: &'a Fields) -> impl Iterator<Item = &'a Value> {
        self.stored(status).iter().filter(|entry| self.list.is_ours(entry))
    }

    /// The generations for which the conditions were stored that this edit would replace.
    pub(super) fn stored_generations<'a>(
        &self,
        status: &'a Fields,
    ) -> impl Iterator<Item = Option<&'a Value>> {
        let all = self.ours(status).flat_map(conditions);
        all.filter(|condition| self.is_our_type(&condition["type"]))
            .map(|condition| condition.get(GENERATION))
    }

    fn is_our_type(&self, type_: &Value) -> bool {
        !has_domain(type_) || self.entries.iter().any(|entry| entry.conditions.touches(type_))
    }

    /// Whether somebody has changed our entries between `before` and `now`.
    pub(super) fn was_overwritten(&self, before: &Fields, now: &Fields) -> bool {
        let our_part = |entry: &Value| {
            let mut entry = entry.clone();
            if let Some(Value::Array(conditions)) = entry.get_mut(CONDITIONS) {
                conditions.retain(|condition| self.is_our_type(&condition["type"]));
            }
            entry
        };
        !self.ours(before).map(our_part).eq(self.ours(now).map(our_part))
    }

    /// For each stored entry, the wanted one that it is to become, if any.
    ///
    /// A spec may name one parent both with and without its namespace, so exact matches are made first.
    fn pair_up(&self, stored: &[Value]) -> Vec<Option<usize>> {
        let KeyedList { key_field, defaults, .. } = &self.list;
        let mut pairs = vec![None; stored.len()];
        for namespace in [None, self.namespace.as_deref()] {
            let keys: Vec<_> =
                self.entries.iter().map(|entry| defaults.of_key(&entry.key, namespace)).collect();
            for (index, entry) in stored.iter().enumerate().filter(|(_, entry)| self.list.is_ours(entry)) {
                if pairs[index].is_none() {
                    let key = defaults.of_key(&entry[key_field], namespace);
                    pairs[index] = (0..keys.len()).find(|at| keys[*at] == key && !pairs.contains(&Some(*at)));
                }
            }
        }
        pairs
    }

    /// The list as it is to be. Every entry keeps its place, and new ones go last, as far as `max_items` allows.
    pub(super) fn apply(
        &self,
        status: &Fields,
        max_items: Option<usize>,
        spec_changed: bool,
    ) -> (Vec<Value>, Change) {
        let stored = self.stored(status);
        let pairs = self.pair_up(stored);
        let (mut list, mut change) = (Vec::new(), Change::Nothing);
        for (entry, pair) in stored.iter().zip(&pairs) {
            match (entry, pair) {
                (Value::Object(entry), Some(at)) => {
                    let (entry, of_entry) = self.update(entry.clone(), &self.entries[*at], spec_changed);
                    list.push(entry);
                    change = change.max(of_entry);
                }
                (entry, _) if self.list.is_ours(entry) => change = change.max(Change::Flip),
                (entry, _) => list.push(entry.clone()),
            }
        }
        let room = max_items.map_or(usize::MAX, |max_items| max_items.saturating_sub(list.len()));
        for wanted in self.unpaired(&pairs).take(room) {
            let owner = self.list.owner.iter().map(|(field, owner)| (field.clone(), owner.as_str().into()));
            list.push(self.update(owner.collect(), wanted, spec_changed).0);
            change = change.max(Change::Flip);
        }
        (list, change)
    }

    fn unpaired(&self, pairs: &[Option<usize>]) -> impl Iterator<Item = &WantedEntry> {
        self.entries.iter().enumerate().filter(|(at, _)| !pairs.contains(&Some(*at))).map(|(_, entry)| entry)
    }

    fn update(&self, mut entry: Fields, wanted: &WantedEntry, spec_changed: bool) -> (Value, Change) {
        let KeyedList { key_field, defaults, .. } = &self.list;
        let before = entry.clone();
        if entry
            .get(key_field)
            .is_none_or(|key| defaults.of_key(key, None) != defaults.of_key(&wanted.key, None))
        {
            entry.insert(key_field.clone(), wanted.key.clone());
        }
        for (name, value) in &wanted.fields {
            match value {
                Value::Null => entry.remove(name),
                value => entry.insert(name.clone(), value.clone()),
            };
        }
        let of_fields = if entry == before { Change::Nothing } else { Change::Detail };

        let mut conditions = entry.get(CONDITIONS).and_then(Value::as_array).cloned().unwrap_or_default();
        let count = conditions.len();
        conditions.retain(|it| has_domain(&it["type"]) || wanted.conditions.touches(&it["type"]));
        let of_removals = if conditions.len() < count { Change::Flip } else { Change::Nothing };
        let of_conditions = wanted.conditions.apply(&mut conditions, spec_changed);
        entry.insert(CONDITIONS.into(), conditions.into());
        (entry.into(), of_fields.max(of_removals).max(of_conditions))
    }

    /// What to tell the author if `status` lacks entries that we want, once all that fits is stored.
    pub(super) fn overflow(&self, status: &Fields) -> Option<String> {
        let stored = self.stored(status);
        let left_out: Vec<_> =
            self.unpaired(&self.pair_up(stored)).map(|entry| entry.key.to_string()).collect();
        let (name, count, others) = (self.name(), stored.len(), stored.len() - self.ours(status).count());
        (!left_out.is_empty()).then(|| {
            format!(
                "status.{name} is full: it holds {count} entries, {others} of them other controllers', so there is no room for {}",
                left_out.join(", "),
            )
        })
    }
}

fn has_domain(type_: &Value) -> bool {
    type_.as_str().is_some_and(|type_| type_.contains('/'))
}
