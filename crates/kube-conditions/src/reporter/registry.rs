//! The reporter's state for each object, by uid, and how it is freed.
//!
//! kube doesn't call the reconciler for a deleted object, so the state is swept.

use super::{ReportedKind, children::Applied};
use crate::{
    metrics::Measure,
    reporter::operations::TrackedObject,
    store::{
        WriteError,
        ledger::{ObjectState, ReporterContext},
        lock, now,
        target::{Connection, Target},
    },
};
use kube::{
    api::ObjectMeta,
    runtime::reflector::{ObjectRef, Store},
};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};
use tokio::{sync::OwnedMutexGuard, time::Instant};

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// A controller's cache may still hold an object that we know to be gone.
const REMEMBER_GONE: Duration = Duration::from_secs(30);

pub(super) struct Registry<K: ReportedKind> {
    context: Arc<ReporterContext>,
    state: Mutex<State<K>>,
}

struct State<K: ReportedKind> {
    by_uid: HashMap<String, Entry<K::Status>>,
    stores: Vec<Store<K>>,
    sweeping: bool,
}

struct Entry<S> {
    tracked: Arc<TrackedObject<S>>,
    children: Vec<Applied>,
    /// Held from the request of an apply until its reply is in `children`.
    applying: Arc<tokio::sync::Mutex<()>>,
    /// When a pass last ran, or was still to come.
    alive: Instant,
}

impl<K: ReportedKind> Registry<K> {
    pub(super) fn new(context: Arc<ReporterContext>) -> Self {
        Self {
            context,
            state: Mutex::new(State { by_uid: HashMap::new(), stores: Vec::new(), sweeping: false }),
        }
    }

    /// The state of the object that a pass begins on.
    pub(super) fn track(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        meta: &ObjectMeta,
    ) -> Result<Arc<TrackedObject<K::Status>>, WriteError> {
        let (mut state, alive) = (lock(&self.state), Instant::now());
        if let Some(entry) = meta.uid.as_ref().and_then(|uid| state.by_uid.get_mut(uid)) {
            entry.alive = alive;
            return Ok(entry.tracked.clone());
        }
        let tracked =
            Arc::new(TrackedObject::new(self.context.clone(), Target::new(connection.clone(), meta)?));
        state.by_uid.insert(
            tracked.target.uid.clone(),
            Entry { tracked: tracked.clone(), children: Vec::new(), applying: Arc::default(), alive },
        );
        if !std::mem::replace(&mut state.sweeping, true) {
            tokio::spawn(Self::keep_sweeping(Arc::downgrade(self)));
        }
        self.context.meter.record(|| Measure::Tracked(state.by_uid.len()));
        Ok(tracked)
    }

    pub(super) fn get(&self, uid: &str) -> Option<Arc<TrackedObject<K::Status>>> {
        lock(&self.state).by_uid.get(uid).map(|entry| entry.tracked.clone())
    }

    pub(super) fn all(&self) -> Vec<Arc<TrackedObject<K::Status>>> {
        lock(&self.state).by_uid.values().map(|entry| entry.tracked.clone()).collect()
    }

    pub(super) fn len(&self) -> usize {
        lock(&self.state).by_uid.len()
    }

    /// What the applies of an object's children last returned.
    pub(super) fn with_children<T>(&self, uid: &str, look: impl FnOnce(&mut Vec<Applied>) -> T) -> Option<T> {
        lock(&self.state).by_uid.get_mut(uid).map(|entry| look(&mut entry.children))
    }

    /// Waits until no apply of a child of this object is on its way.
    pub(super) async fn between_applies(&self, uid: &str) -> Option<OwnedMutexGuard<()>> {
        let applying = lock(&self.state).by_uid.get(uid)?.applying.clone();
        Some(applying.lock_owned().await)
    }

    pub(super) fn add_store(&self, store: Store<K>) {
        lock(&self.state).stores.push(store);
    }

    /// The watch says that the object is deleted.
    pub(super) fn remove(&self, uid: &str) {
        let mut state = lock(&self.state);
        let Some(entry) = state.by_uid.get(uid) else { return };
        self.abandon(&entry.tracked);
        // An object that only left the watch's selector may come back while its operation still runs.
        if Arc::strong_count(&entry.tracked) == 1 {
            state.by_uid.remove(uid);
        }
        self.context.meter.record(|| Measure::Tracked(state.by_uid.len()));
    }

    /// Its series go now, since an operation may hold on to its state for long.
    fn abandon(&self, tracked: &TrackedObject<K::Status>) {
        tracked.abandon();
        self.context.meter.record(|| Measure::Gone { uid: &tracked.target.uid, deleted: None });
    }

    async fn keep_sweeping(objects: Weak<Self>) {
        while let Some(()) = objects.upgrade().map(|objects| objects.sweep()) {
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    fn sweep(&self) {
        let timing = &self.context.rules.timing;
        // How long after it was due a pass may still come.
        let grace = timing.resync.max(REMEMBER_GONE);
        let State { by_uid, stores, .. } = &mut *lock(&self.state);
        by_uid.retain(|_, Entry { tracked, children, alive, .. }| {
            children.iter_mut().for_each(Applied::expire_reply);
            let (target, idle) = (&tracked.target, alive.elapsed());
            let lives = if stores.is_empty() {
                // A pass may be asked for much later than the resync, and an operation may run for longer.
                let is_expected = |state: &ObjectState<_>| {
                    state.pending.is_running()
                        || state.next_pass.is_some_and(|due| now().until(due) > Duration::ZERO)
                };
                tracked.state.try_lock().map_or(true, |state| match state.is_gone() {
                    true => idle < REMEMBER_GONE,
                    false if is_expected(&state) => {
                        *alive = Instant::now();
                        true
                    }
                    false => idle < grace,
                })
            } else {
                let key = object_ref(target);
                stores
                    .iter()
                    .filter_map(|store| store.get(&key))
                    .any(|object| object.meta().uid.as_ref() == Some(&target.uid))
            };
            if !lives {
                self.abandon(tracked);
            }
            // A pass or an operation still holds it.
            lives || Arc::strong_count(tracked) > 1
        });
        by_uid.shrink_to(by_uid.len() * 2);
        self.context.meter.record(|| Measure::Tracked(by_uid.len()));
    }
}

pub(super) fn object_ref<K: ReportedKind>(target: &Target) -> ObjectRef<K> {
    let mut key = ObjectRef::new(&target.name);
    key.namespace.clone_from(&target.namespace);
    key
}
