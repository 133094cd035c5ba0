//! The objects of one kind, as its watches have shown them. No I/O.

use super::{
    queue::{Key, Priority},
    readable::Watched,
};
use crate::{cache::ObjectName, model::HasCommonStatus, reporter::ReportedKind, store::target::Target};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// A copy of each object.
pub(super) struct Objects<K: ReportedKind>(HashMap<Key, Watched<K>>);

/// A list that is still coming in.
#[derive(Default)]
pub(super) struct Listing {
    /// What was known before, and hasn't been listed so far.
    pub(super) missing: HashSet<Key>,
    /// Listed objects that haven't changed. Their passes wait for the end of the list: they would slow it down,
    /// and the watch that reports edits starts only after it.
    pub(super) routine: Vec<Key>,
}

impl<K: ReportedKind> Objects<K> {
    pub(super) fn new() -> Self {
        Self(HashMap::new())
    }

    pub(super) fn get(&self, name: &ObjectName) -> Option<(Key, Watched<K>)> {
        self.0.get_key_value(name).map(|(key, object)| (key.clone(), object.clone()))
    }

    pub(super) fn contains(&self, target: &Target) -> bool {
        let name = ObjectName { namespace: target.namespace.clone(), name: target.name.clone() };
        self.0.get(&name).is_some_and(|object| object.meta().uid.as_ref() == Some(&target.uid))
    }

    /// Gives its key, and the copy that it replaces.
    pub(super) fn insert(&mut self, object: Watched<K>) -> (Key, Option<Watched<K>>) {
        let name = ObjectName::of(object.meta());
        let key = self.0.get_key_value(&name).map(|(key, _)| key.clone()).unwrap_or_else(|| Arc::new(name));
        (key.clone(), self.0.insert(key, object))
    }

    pub(super) fn remove(&mut self, name: &ObjectName) -> Option<(Key, Watched<K>)> {
        self.0.remove_entry(name)
    }

    /// Begins a list of one namespace, or with `None` of all.
    pub(super) fn begin_list(&self, namespace: Option<&str>) -> Listing {
        let listed = self.0.keys().filter(|key| namespace.is_none() || key.namespace.as_deref() == namespace);
        Listing { missing: listed.cloned().collect(), routine: Vec::new() }
    }
}

/// A listed object counts as edited if it differs from our last copy, or its status is for another generation.
pub(super) fn priority_of_listed<K: ReportedKind>(
    object: &Watched<K>,
    former: Option<&Watched<K>>,
) -> Priority {
    let meta = object.meta();
    let observed = object.readable().and_then(|object| object.status()?.common().observed_generation());
    let has_changed = former.is_some_and(|former| former.meta().resource_version != meta.resource_version);
    if has_changed || observed != meta.generation { Priority::Edit } else { Priority::Routine }
}
