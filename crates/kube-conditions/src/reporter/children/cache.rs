//! Knowing that an apply would change nothing.

use crate::store::{ledger::LONGEST_LAG, lock, version::predates};
use kube::{
    Resource,
    api::ObjectMeta,
    runtime::reflector::{ObjectRef, Store},
};
use std::{
    any::{Any, TypeId},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::{Arc, Mutex},
};
use tokio::time::Instant;

#[derive(Default)]
pub(in crate::reporter) struct ChildStores {
    stores: Mutex<Vec<Box<dyn Any + Send>>>,
    /// The kinds whose watch goes through the echo filter.
    filtered: Mutex<Vec<TypeId>>,
}

impl ChildStores {
    pub(in crate::reporter) fn add<C: Resource<DynamicType = ()> + Clone + Send + Sync + 'static>(
        &self,
        store: Store<C>,
    ) {
        lock(&self.stores).push(Box::new(store));
    }

    pub(in crate::reporter) fn add_filter<C: 'static>(&self) {
        lock(&self.filtered).push(TypeId::of::<C>());
    }

    pub(super) fn has_filter<C: 'static>(&self) -> bool {
        lock(&self.filtered).contains(&TypeId::of::<C>())
    }

    /// `None`: there is no store of this kind.
    pub(super) fn get<C>(&self, namespace: Option<&str>, name: &str) -> Option<Option<Arc<C>>>
    where
        C: Resource<DynamicType = ()> + Clone + 'static,
    {
        let all = lock(&self.stores);
        let mut stores = all.iter().filter_map(|store| store.downcast_ref::<Store<C>>()).peekable();
        stores.peek()?;
        let mut key = ObjectRef::new(name);
        key.namespace = namespace.map(str::to_owned);
        Some(stores.find_map(|store| store.get(&key)))
    }
}

/// What an apply returned.
pub(in crate::reporter) struct Applied {
    /// Hashes of where it was sent, and of what.
    pub(super) place: u64,
    pub(super) manifest: u64,
    uid: Option<String>,
    version: String,
    /// The reply, which stands in for the store until the watch has come that far.
    reply: Option<(String, Instant)>,
}

impl Applied {
    pub(super) fn new(place: u64, manifest: u64, returned: &ObjectMeta) -> Self {
        Self { place, manifest, uid: returned.uid.clone(), version: version(returned).into(), reply: None }
    }

    pub(super) fn is(&self, child: &ObjectMeta) -> bool {
        self.uid == child.uid && self.version == version(child)
    }

    fn is_ahead_of(&self, cached: Option<&ObjectMeta>) -> bool {
        cached.is_none_or(|cached| predates(version(cached), &self.version))
    }

    /// Only where the echo filter hears of the child: to a store, a child that is yet to come
    /// and one that was deleted look the same.
    pub(super) fn keep_reply(&mut self, reply: String, cached: Option<&ObjectMeta>) {
        self.reply = self.is_ahead_of(cached).then(|| (reply, Instant::now()));
    }

    /// The reply, if the store has yet to catch up with it.
    pub(super) fn reply_ahead_of(&self, cached: Option<&ObjectMeta>) -> Option<String> {
        self.reply.as_ref().filter(|_| self.is_ahead_of(cached)).map(|(reply, _)| reply.clone())
    }

    /// Takes in a version from the watch, and tells whether it is the one that we applied.
    pub(in crate::reporter) fn hear(&mut self, child: &ObjectMeta) -> bool {
        if self.uid == child.uid && !self.is_ahead_of(Some(child)) {
            self.reply = None;
        }
        self.is(child)
    }

    /// A watch that broke, or that selects by label, may never bring the child.
    pub(in crate::reporter) fn expire_reply(&mut self) {
        self.reply.take_if(|(_, since)| since.elapsed() > LONGEST_LAG);
    }
}

fn version(meta: &ObjectMeta) -> &str {
    meta.resource_version.as_deref().unwrap_or_default()
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
