//! Dumps hold some objects twice: in a list and in a file of their own, or under two `apiVersion`s.

use std::{collections::HashMap, hash::BuildHasher};

use foldhash::quality::RandomState;
use kube_conditions::health::ObjectView;

use crate::input::Entry;

/// So that memory doesn't grow with a long list. A copy of a later object is shown again.
const MAX_REMEMBERED: usize = 50_000;

/// Which versions of one object a command wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Versions {
    /// Those of all files.
    All,
    /// Those of the list or recording that has the newest.
    OfOneRecording,
    Newest,
}

/// The copy of an object that counts: the one with the highest `resourceVersion`, and of equals the first.
#[derive(Clone, Copy)]
struct Original {
    resource_version: u64,
    /// A hash of its file, its list and its `apiVersion`.
    source: u64,
}

pub(super) struct Copies {
    wanted: Versions,
    /// By a hash of the uid, kind, namespace and name.
    originals: HashMap<u64, Original, RandomState>,
    /// How many more objects [`is_copy`](Self::is_copy) may remember.
    room: usize,
    hasher: RandomState,
}

impl Copies {
    pub(super) fn new(wanted: Versions) -> Self {
        Self { wanted, originals: HashMap::default(), room: MAX_REMEMBERED, hasher: RandomState::default() }
    }

    /// Takes note of an object that is still to come, so that an older copy before it gives way.
    pub(super) fn look_ahead(&mut self, file: usize, entry: Entry<'_>) {
        if let Some((key, copy)) = self.identify(file, entry) {
            self.originals.entry(key).or_insert(copy).update(copy);
        }
    }

    /// Whether to pass over the object. One that is newer than all that is known of it always counts.
    pub(super) fn is_copy(&mut self, file: usize, entry: Entry<'_>) -> bool {
        let Some((key, copy)) = self.identify(file, entry) else { return false };
        let Some(original) = self.originals.get_mut(&key) else {
            if self.room > 0 {
                self.room -= 1;
                self.originals.insert(key, copy);
            }
            return false;
        };
        original.update(copy);
        original.source != copy.source
            || (self.wanted == Versions::Newest && copy.resource_version < original.resource_version)
    }

    fn identify(&self, file: usize, Entry { object, list, .. }: Entry<'_>) -> Option<(u64, Original)> {
        let uid = object.uid().filter(|uid| !uid.is_empty())?;
        let key = self.hasher.hash_one((uid, object.kind(), object.namespace(), object.name()));
        let recording = (self.wanted != Versions::All).then_some((file, list));
        let source = self.hasher.hash_one((recording, object.api_version()));
        Some((key, Original { resource_version: resource_version(object), source }))
    }
}

impl Original {
    fn update(&mut self, copy: Self) {
        if copy.resource_version > self.resource_version {
            *self = copy;
        }
    }
}

fn resource_version(object: &ObjectView<'_>) -> u64 {
    object.resource_version().and_then(|version| version.parse().ok()).unwrap_or_default()
}
