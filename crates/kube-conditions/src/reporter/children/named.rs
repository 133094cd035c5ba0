//! Which parents want to hear of which objects.

use super::address::place;
use crate::store::{lock, target::Target};
use kube::api::ObjectMeta;
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

/// For each object that a parent's last pass depended on, those parents. It is part of the reporter's context.
///
/// A pass adds its parent before it reads, so that no change after the read goes unheard.
#[derive(Default)]
pub(in crate::reporter) struct NamedObjects {
    by_place: Mutex<HashMap<u64, Vec<Arc<Target>>>>,
}

impl NamedObjects {
    pub(super) fn add(&self, place: u64, parent: &Arc<Target>) {
        let mut by_place = lock(&self.by_place);
        let parents = by_place.entry(place).or_default();
        if !parents.iter().any(|known| Arc::ptr_eq(known, parent)) {
            parents.push(parent.clone());
        }
    }

    pub(in crate::reporter) fn remove(&self, place: u64, parent: &Arc<Target>) {
        let mut by_place = lock(&self.by_place);
        let Some(parents) = by_place.get_mut(&place) else { return };
        parents.retain(|known| !Arc::ptr_eq(known, parent));
        if parents.is_empty() {
            by_place.remove(&place);
        }
    }

    pub(in crate::reporter) fn dependents(&self, kind_id: u64, object: &ObjectMeta) -> Vec<Arc<Target>> {
        let place = place(kind_id, object.namespace.as_deref(), object.name.as_deref().unwrap_or_default());
        lock(&self.by_place).get(&place).cloned().unwrap_or_default()
    }
}
