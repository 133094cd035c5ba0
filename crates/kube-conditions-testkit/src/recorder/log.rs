//! What a recorder knows, and how events and lists change it. No I/O.

use std::collections::{HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{History, ObjectVersion, history::revision_of};

/// The objects that existed at one revision.
pub(super) struct Listing {
    pub(super) revision: u64,
    pub(super) objects: Vec<ObjectVersion>,
}

impl Listing {
    pub(super) fn new(mut list: Value, now: Timestamp) -> Self {
        let kind = list["kind"].as_str().map(|kind| kind.strip_suffix("List").unwrap_or(kind).to_owned());
        let items = list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
        let complete = |mut item: Value| {
            // Items of a built-in kind lack these two, which the same objects have in a watch.
            if let Some(fields) = item.as_object_mut() {
                fields.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
                fields.entry("kind").or_insert_with(|| kind.clone().into());
            }
            ObjectVersion::new(item, now)
        };
        let mut objects: Vec<_> = items.into_iter().flatten().map(complete).collect();
        objects.sort_by_cached_key(ObjectVersion::revision);
        Self { revision: revision_of(&list), objects }
    }
}

#[derive(Debug, Default)]
pub(super) struct Log {
    pub(super) history: History,
    /// The revision up to which the history accounts for every write.
    pub(super) through: u64,
    /// Why the watch is down, while it is.
    pub(super) trouble: Option<String>,
    live: HashMap<String, ObjectVersion>,
}

impl Log {
    pub(super) fn push(&mut self, version: ObjectVersion) {
        self.through = self.through.max(version.revision());
        if version.is_deleted() {
            self.live.remove(version.uid());
        } else {
            self.live.insert(version.uid().into(), version.clone());
        }
        self.history.versions.push(version);
    }

    /// Records how `listing` differs from what is known.
    pub(super) fn absorb(&mut self, listing: Listing, now: Timestamp) {
        // Deletions first, so that an object goes before another takes its name.
        let gone: Vec<_> = self.missing_from(&listing).map(|version| version.deleted_at(now)).collect();
        let changed = listing.objects.into_iter().filter(|version| version.revision() > self.through);
        for version in gone.into_iter().chain(changed.collect::<Vec<_>>()) {
            self.push(version);
        }
        self.through = listing.revision;
    }

    /// Whether every write that `listing` shows is in the history.
    pub(super) fn covers(&self, listing: &Listing) -> bool {
        let newest = listing.objects.last().map_or(0, ObjectVersion::revision);
        self.through >= listing.revision
            || (self.through >= newest && self.missing_from(listing).next().is_none())
    }

    /// The objects that exist, as far as is known, in the order of their last writes.
    pub(super) fn live(&self) -> Vec<ObjectVersion> {
        let mut live: Vec<_> = self.live.values().cloned().collect();
        live.sort_by_cached_key(ObjectVersion::revision);
        live
    }

    fn missing_from<'a>(&'a self, listing: &'a Listing) -> impl Iterator<Item = &'a ObjectVersion> {
        let listed: HashSet<_> = listing.objects.iter().map(ObjectVersion::uid).collect();
        self.live.values().filter(move |version| !listed.contains(version.uid()))
    }
}
