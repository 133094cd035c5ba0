//! Dumps that ask for every version of every kind hold some objects twice.

use std::{collections::HashMap, hash::BuildHasher};

use foldhash::quality::RandomState;
use kube_conditions::health::ObjectView;

/// So that memory doesn't grow with a list. A copy of a later object is shown again.
const MAX_REMEMBERED: usize = 50_000;

#[derive(Default)]
pub(super) struct Copies {
    /// The hash of the `apiVersion` under which each object came first, by the hash of its uid, kind and name.
    first: HashMap<u64, u64, RandomState>,
    hasher: RandomState,
}

impl Copies {
    /// Whether the object has already come under another `apiVersion`. Under the same one, it is a later version in
    /// a recording.
    pub(super) fn is_copy(&mut self, object: &ObjectView<'_>) -> bool {
        let Some(uid) = object.uid().filter(|uid| !uid.is_empty()) else { return false };
        let key = self.hasher.hash_one((uid, object.kind(), object.name()));
        let api_version = self.hasher.hash_one(object.api_version());
        match self.first.get(&key) {
            Some(first) => *first != api_version,
            None => {
                if self.first.len() < MAX_REMEMBERED {
                    self.first.insert(key, api_version);
                }
                false
            }
        }
    }
}
