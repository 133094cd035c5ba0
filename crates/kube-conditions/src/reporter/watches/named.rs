//! Which parents want to hear of which objects, and what those objects last were.

use crate::store::{lock, target::Target};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

/// Stands for a change whose version we don't know.
const ANY_VERSION: u64 = u64::MAX;

/// The objects that parents' last passes named, by place. It is part of the reporter's context.
///
/// A pass adds its parent before it sends its request, so no change after that request goes unheard.
/// Under a `Controller` of the author's own, only their parents are known.
#[derive(Default)]
pub(in crate::reporter) struct NamedObjects {
    by_place: Mutex<HashMap<u64, Named>>,
}

/// One object that some parent has named, whether or not it exists.
#[derive(Default)]
struct Named {
    parents: Vec<Arc<Target>>,
    /// The id of the watch that covers it, if one does.
    watch: Option<u64>,
    known: Option<Known>,
    /// Our requests about it that are on their way, and the newest version that the watch has shown meanwhile.
    requests: u32,
    heard: Option<u64>,
    /// The last version that the mapper for an author's own watch was called with.
    mapped: Option<u64>,
}

/// The server's answer about an object, which holds until the watch shows a newer version.
#[derive(Clone)]
pub(in crate::reporter) struct Known {
    /// `None`: it doesn't exist.
    pub(in crate::reporter) json: Option<Arc<str>>,
    /// 0 for one that doesn't exist.
    pub(in crate::reporter) version: u64,
    /// If this is the answer to an apply: for which parent, and the hash of the manifest.
    pub(in crate::reporter) applied: Option<(Arc<Target>, u64)>,
}

impl NamedObjects {
    pub(in crate::reporter) fn add(&self, place: u64, watch: Option<u64>, parent: &Arc<Target>) {
        let mut by_place = lock(&self.by_place);
        let named = by_place.entry(place).or_default();
        named.watch = watch;
        named.parents.reserve_exact(usize::from(named.parents.is_empty()));
        named.parents.push(parent.clone());
    }

    pub(in crate::reporter) fn remove(&self, place: u64, parent: &Arc<Target>) {
        let mut by_place = lock(&self.by_place);
        let Some(named) = by_place.get_mut(&place) else { return };
        named.parents.retain(|known| !Arc::ptr_eq(known, parent));
        named.known.take_if(|known| known.applied.as_ref().is_some_and(|(by, _)| Arc::ptr_eq(by, parent)));
        if named.parents.is_empty() {
            by_place.remove(&place);
        }
    }

    pub(in crate::reporter) fn parents(&self, place: u64) -> Vec<Arc<Target>> {
        lock(&self.by_place).get(&place).map(|named| named.parents.clone()).unwrap_or_default()
    }

    /// An author's own watch has shown this version. Gives the parents to wake.
    pub(in crate::reporter) fn map(&self, place: u64, version: Option<u64>) -> Vec<Arc<Target>> {
        lock(&self.by_place).entry(place).and_modify(|named| named.mapped = version);
        self.parents(place)
    }

    pub(in crate::reporter) fn last_mapped(&self, place: u64) -> Option<u64> {
        lock(&self.by_place).get(&place)?.mapped
    }

    pub(in crate::reporter) fn is_named(&self, place: u64) -> bool {
        lock(&self.by_place).contains_key(&place)
    }

    pub(in crate::reporter) fn known(&self, place: u64) -> Option<Known> {
        lock(&self.by_place).get(&place)?.known.clone()
    }

    pub(in crate::reporter) fn forget(&self, place: u64) {
        lock(&self.by_place).entry(place).and_modify(|named| named.known = None);
    }

    pub(in crate::reporter) fn begin_request(&self, place: u64) {
        lock(&self.by_place).entry(place).and_modify(|named| {
            named.known = None;
            named.requests += 1;
        });
    }

    /// Keeps the answer, if there is one and the watch has shown nothing newer meanwhile. Gives the parents to wake.
    pub(in crate::reporter) fn end_request(&self, place: u64, answer: Option<Known>) -> Vec<Arc<Target>> {
        let mut by_place = lock(&self.by_place);
        let Some(named) = by_place.get_mut(&place) else { return Vec::new() };
        let is_outdated = named.heard > answer.as_ref().map(|answer| answer.version);
        named.known = answer.filter(|_| !is_outdated);
        named.requests = named.requests.saturating_sub(1);
        if named.requests == 0 {
            named.heard = None;
        }
        if is_outdated { named.parents.clone() } else { Vec::new() }
    }

    /// Takes in a version from a watch. Gives the parents to wake, or `None` if nobody has named the object.
    pub(super) fn hear(&self, place: u64, version: Option<u64>) -> Option<Vec<Arc<Target>>> {
        Some(lock(&self.by_place).get_mut(&place)?.hear(version.unwrap_or(ANY_VERSION)))
    }

    /// A watch has listed its kind anew, or has broken. All that `listed` doesn't confirm counts as changed.
    pub(super) fn reconcile_with_list(
        &self,
        watch: u64,
        listed: Option<&HashMap<u64, u64>>,
    ) -> Vec<Arc<Target>> {
        let mut by_place = lock(&self.by_place);
        let covered = by_place.iter_mut().filter(|(_, named)| named.watch == Some(watch));
        let changed = covered.filter(|(place, named)| {
            let version = listed.map(|listed| listed.get(*place).copied().unwrap_or(0));
            named.known.as_ref().is_none_or(|known| Some(known.version) != version)
        });
        changed.flat_map(|(_, named)| named.hear(ANY_VERSION)).collect()
    }
}

impl Named {
    fn hear(&mut self, version: u64) -> Vec<Arc<Target>> {
        // The event of our own apply often comes before its reply, so the end of the request decides.
        if self.requests > 0 {
            self.heard = self.heard.max(Some(version));
        }
        self.known.take_if(|known| known.version < version);
        // Where several have named it, what one parent knows is still news to the others.
        let is_news = (self.requests == 0 && self.known.is_none()) || self.parents.len() > 1;
        if is_news { self.parents.clone() } else { Vec::new() }
    }
}
