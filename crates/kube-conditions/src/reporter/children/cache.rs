//! Knowing that an apply would change nothing.

use crate::store::{lock, version::predates, versions::MAX_CACHE_LAG};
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
use tokio::{sync::Notify, time::Instant};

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

/// What the applies of one parent's children last returned, and which are on their way.
#[derive(Default)]
pub(in crate::reporter) struct AppliedChildren {
    pub(super) applied: Mutex<Vec<Applied>>,
    /// The hash of each name that is being applied, and whether an event waits for that reply.
    in_flight: Mutex<Vec<(u64, bool)>>,
    replied: Notify,
}

/// Marks an apply as on its way, until it is dropped.
pub(super) struct InFlight<'a>(&'a AppliedChildren, u64);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        lock(&self.0.in_flight).retain(|(name, _)| *name != self.1);
        self.0.replied.notify_waiters();
    }
}

impl AppliedChildren {
    pub(super) fn begin_apply(&self, name: &str) -> InFlight<'_> {
        lock(&self.in_flight).push((hash(name), false));
        InFlight(self, hash(name))
    }

    /// Whether this version from the watch is what our own apply returned.
    ///
    /// The event often comes before that reply, and then waits for it. Only one for each child does,
    /// so that a request that hangs holds up nothing else.
    pub(in crate::reporter) async fn is_echo(&self, child: &ObjectMeta) -> bool {
        let name = hash(child.name.as_deref().unwrap_or_default());
        let is_first = |(it, waits): &mut (u64, bool)| *it == name && !std::mem::replace(waits, true);
        let mut waits = lock(&self.in_flight).iter_mut().any(is_first);
        while waits {
            let replied = self.replied.notified();
            waits = lock(&self.in_flight).contains(&(name, true));
            if waits {
                replied.await;
            }
        }
        lock(&self.applied).iter_mut().fold(false, |is_echo, applied| applied.hear(child) | is_echo)
    }

    /// Keeps what we know from growing with each child that was ever applied.
    pub(in crate::reporter) fn retain_manifests(&self, manifests: &[u64]) {
        lock(&self.applied).retain(|applied| manifests.contains(&applied.manifest));
    }

    pub(in crate::reporter) fn expire_replies(&self) {
        lock(&self.applied).iter_mut().for_each(Applied::expire_reply);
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
        self.reply.take_if(|(_, since)| since.elapsed() > MAX_CACHE_LAG);
    }
}

fn version(meta: &ObjectMeta) -> &str {
    meta.resource_version.as_deref().unwrap_or_default()
}

pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
