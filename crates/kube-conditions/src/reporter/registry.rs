//! The reporter's objects, by uid, and how their state is freed.

use super::{context::ReporterContext, kind::ReportedKind, object::TrackedObject};
use crate::store::{WriteError, lock, status::ReportedStatus, target::Target};
use kube::{
    Resource,
    api::ObjectMeta,
    runtime::reflector::{ObjectRef, Store},
};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};
use tokio::time::Instant;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// A controller's cache may still hold an object that we know to be gone.
const REMEMBER_GONE: Duration = Duration::from_secs(30);

/// Every object that has had a pass, and may have another. The reporter owns it.
///
/// kube doesn't call the reconciler for a deleted object, so a task sweeps the entries. An entry
/// stays for as long as anything else holds its object, so that one uid never has two states.
pub(super) struct Registry<K: ReportedKind> {
    context: Arc<ReporterContext>,
    entries: Mutex<Entries<K>>,
}

/// What the registry's lock guards.
struct Entries<K: ReportedKind> {
    by_uid: HashMap<String, Entry<K::Status>>,
    /// The controller's caches, which say what still exists.
    caches: Vec<Contains>,
    sweeping: bool,
}

/// Whether one of the controller's caches has this object.
type Contains = Box<dyn Fn(&Target) -> bool + Send>;

/// An object, and when it last had a pass or was still expecting one.
struct Entry<S> {
    object: Arc<TrackedObject<S>>,
    alive_at: Instant,
}

impl<K: ReportedKind> Registry<K> {
    pub(super) fn new(context: Arc<ReporterContext>) -> Self {
        let entries = Entries { by_uid: HashMap::new(), caches: Vec::new(), sweeping: false };
        Self { context, entries: Mutex::new(entries) }
    }

    /// The object that a pass begins on.
    pub(super) fn track(
        self: &Arc<Self>,
        meta: &ObjectMeta,
    ) -> Result<Arc<TrackedObject<K::Status>>, WriteError> {
        let mut entries = lock(&self.entries);
        if let Some(entry) = meta.uid.as_ref().and_then(|uid| entries.by_uid.get_mut(uid)) {
            entry.alive_at = Instant::now();
            return Ok(entry.object.clone());
        }
        let target = Target::new(self.context.backend.clone(), self.context.resource.clone(), meta)?;
        let object = Arc::new(TrackedObject::new(self.context.clone(), target));
        entries
            .by_uid
            .insert(object.target.uid.clone(), Entry { object: object.clone(), alive_at: Instant::now() });
        if !std::mem::replace(&mut entries.sweeping, true) {
            tokio::spawn(Self::keep_sweeping(Arc::downgrade(self)));
        }
        self.context.backend.meter.tracked_objects(entries.by_uid.len());
        Ok(object)
    }

    pub(super) fn get(&self, uid: &str) -> Option<Arc<TrackedObject<K::Status>>> {
        lock(&self.entries).by_uid.get(uid).map(|entry| entry.object.clone())
    }

    pub(super) fn all(&self) -> Vec<Arc<TrackedObject<K::Status>>> {
        lock(&self.entries).by_uid.values().map(|entry| entry.object.clone()).collect()
    }

    pub(super) fn len(&self) -> usize {
        lock(&self.entries).by_uid.len()
    }

    pub(super) fn add_store<T: Resource<DynamicType = ()> + Clone + Send + Sync + 'static>(
        &self,
        store: Store<T>,
    ) {
        let has = move |target: &Target| {
            let cached = store.get(&object_ref(target.namespace.clone(), &target.name));
            cached.is_some_and(|object| object.meta().uid.as_ref() == Some(&target.uid))
        };
        self.add_lookup(Box::new(has));
    }

    pub(super) fn add_lookup(&self, contains: Contains) {
        lock(&self.entries).caches.push(contains);
    }

    pub(super) fn has_object_cache(&self) -> bool {
        !lock(&self.entries).caches.is_empty()
    }

    /// The watch says that the object is deleted.
    pub(super) fn remove(&self, uid: &str) {
        let mut entries = lock(&self.entries);
        let Some(entry) = entries.by_uid.get(uid) else { return };
        // An object that only left the watch's selector may come back while its operation still runs.
        if !entry.retire() {
            entries.by_uid.remove(uid);
        }
        self.context.backend.meter.tracked_objects(entries.by_uid.len());
    }

    async fn keep_sweeping(registry: Weak<Self>) {
        while let Some(registry) = registry.upgrade() {
            registry.sweep();
            // Holding it while asleep would keep a dropped reporter's state alive.
            drop(registry);
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    fn sweep(&self) {
        // How long after it was due a pass may still come.
        let grace = self.context.rules.timing.resync.max(REMEMBER_GONE);
        let Entries { by_uid, caches, .. } = &mut *lock(&self.entries);
        by_uid.retain(|_, entry| {
            let exists = if caches.is_empty() {
                entry.seems_alive(grace)
            } else {
                caches.iter().any(|has| has(&entry.object.target))
            };
            exists || entry.retire()
        });
        self.context.children.cache.end_unused_watches();
        by_uid.shrink_to(by_uid.len() * 2);
        self.context.backend.meter.tracked_objects(by_uid.len());
    }
}

impl<S: ReportedStatus> Entry<S> {
    /// Without a controller's cache to ask, an object is taken to exist until a pass is overdue by `grace`.
    fn seems_alive(&mut self, grace: Duration) -> bool {
        let Ok(state) = self.object.state.try_lock() else { return true };
        if state.store.versions.is_gone() {
            return self.alive_at.elapsed() < REMEMBER_GONE;
        }
        // A pass may be asked for much later than the resync, and an operation may run for longer.
        if state.pending.is_running() || state.next_pass.is_some_and(|due| due > self.object.target.now().at)
        {
            self.alive_at = Instant::now();
        }
        self.alive_at.elapsed() < grace
    }

    /// For a deleted object: cancels its waits and removes its metrics.
    ///
    /// Returns whether a pass or an operation still holds it.
    fn retire(&self) -> bool {
        let TrackedObject { context, target, .. } = &*self.object;
        self.object.operations.signal_deletion();
        // Its series go now, since an operation may hold on to its state for long.
        context.backend.meter.object_gone(&target.uid, None);
        self.object.is_in_use()
    }
}

pub(super) fn object_ref<T: Resource<DynamicType = ()>>(
    namespace: Option<String>,
    name: &str,
) -> ObjectRef<T> {
    let mut key = ObjectRef::new(name);
    key.namespace = namespace;
    key
}
