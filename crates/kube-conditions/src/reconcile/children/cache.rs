//! Knowing that an apply would change nothing.

use crate::write::lock;
use kube::{
    Resource,
    api::ObjectMeta,
    runtime::reflector::{ObjectRef, Store},
};
use std::{
    any::Any,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::{Arc, Mutex},
};

#[derive(Default)]
pub(in crate::reconcile) struct ChildStores(Mutex<Vec<Box<dyn Any + Send>>>);

impl ChildStores {
    pub(in crate::reconcile) fn add<C: Resource<DynamicType = ()> + Clone + Send + Sync + 'static>(
        &self,
        store: Store<C>,
    ) {
        lock(&self.0).push(Box::new(store));
    }

    /// `None`: there is no store of this kind.
    pub(super) fn get<C>(&self, namespace: Option<&str>, name: &str) -> Option<Option<Arc<C>>>
    where
        C: Resource<DynamicType = ()> + Clone + 'static,
    {
        let all = lock(&self.0);
        let mut stores = all.iter().filter_map(|store| store.downcast_ref::<Store<C>>()).peekable();
        stores.peek()?;
        let mut key = ObjectRef::new(name);
        key.namespace = namespace.map(str::to_owned);
        Some(stores.find_map(|store| store.get(&key)))
    }
}

/// What an apply returned.
pub(in crate::reconcile) struct Applied {
    /// Hashes of where it was sent, and of what.
    pub(super) place: u64,
    pub(super) manifest: u64,
    uid: Option<String>,
    version: Option<String>,
}

impl Applied {
    pub(super) fn new(place: u64, manifest: u64, returned: &ObjectMeta) -> Self {
        Self { place, manifest, uid: returned.uid.clone(), version: returned.resource_version.clone() }
    }

    pub(in crate::reconcile) fn is(&self, child: &ObjectMeta) -> bool {
        self.uid == child.uid && self.version == child.resource_version
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
