//! What is kept between passes. Losing it costs requests, and nothing else.

use super::{
    address::{Address, Collection},
    contest::Contest,
    health_rules::HealthRules,
};
use crate::{
    cache::{Cache, ObjectName, Subscription},
    redact::SecretSets,
    store::{lock, target::Target},
};
use kube::api::ObjectMeta;
use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
};
use tokio::time::Instant;

/// What the parents of one reporter share.
pub(crate) struct ChildContext {
    pub(crate) cache: Cache,
    pub(crate) health_rules: HealthRules,
    pub(crate) secrets: SecretSets,
}

/// What one parent's passes have learned of its children and dependencies.
pub(crate) struct ChildMemory {
    pub(super) context: Arc<ChildContext>,
    pub(super) parent: Arc<Target>,
    pub(super) subscriber: Arc<ObjectName>,
    remembered: Mutex<Remembered>,
    /// Shared with the tasks that outlive the parent.
    pub(super) is_orphaning: Arc<AtomicBool>,
}

#[derive(Default)]
pub(super) struct Remembered {
    pub(super) objects: HashMap<Address, RememberedObject>,
    pub(super) collections: HashMap<Collection, Subscription>,
}

#[derive(Default)]
pub(super) struct RememberedObject {
    pub(super) subscription: Option<Subscription>,
    pub(super) applied: Option<Applied>,
    pub(super) contest: Option<Box<Contest>>,
    pub(super) unready: Option<Box<Unready>>,
    /// The hash of the manifest for which the child was deleted, to be made again.
    pub(super) replaced_for: Option<u64>,
}

impl RememberedObject {
    /// The version that the last apply returned, if that was of this manifest.
    pub(super) fn version_after(&self, manifest_hash: u64) -> Option<&str> {
        self.applied.as_ref().filter(|last| last.manifest_hash == manifest_hash).map(|last| &*last.version)
    }
}

/// The last apply that succeeded.
pub(super) struct Applied {
    pub(super) manifest_hash: u64,
    /// The version that it returned.
    pub(super) version: Box<str>,
}

/// A child that has been unready since some pass, for its deadline and its Pods' complaint.
pub(super) struct Unready {
    /// The parent's and the child's.
    pub(super) generations: (i64, Option<i64>),
    pub(super) since: Instant,
    /// Status said so before this process began.
    pub(super) had_timed_out: bool,
    pub(super) pod_complaint: Option<String>,
}

impl ChildMemory {
    pub(crate) fn new(context: Arc<ChildContext>, parent: Arc<Target>) -> Self {
        let subscriber =
            Arc::new(ObjectName { namespace: parent.namespace.clone(), name: parent.name.clone() });
        Self { context, parent, subscriber, remembered: Mutex::default(), is_orphaning: Arc::default() }
    }

    /// Takes in a version of the parent. The finalizer `orphan` is there only for a moment, so that is remembered.
    pub(crate) fn on_parent(&self, parent: &ObjectMeta) {
        if parent.deletion_timestamp.is_some()
            && parent.finalizers.iter().flatten().any(|finalizer| finalizer == "orphan")
        {
            self.is_orphaning.store(true, Ordering::SeqCst);
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Remembered> {
        lock(&self.remembered)
    }

    pub(super) fn with<T>(&self, address: &Address, change: impl FnOnce(&mut RememberedObject) -> T) -> T {
        let objects = &mut self.lock().objects;
        match objects.get_mut(address) {
            Some(known) => change(known),
            None => change(objects.entry(address.clone()).or_default()),
        }
    }

    /// The next pass sends each of its applies.
    pub(crate) fn forget_applies(&self) {
        for object in self.lock().objects.values_mut() {
            (object.applied, object.contest) = (None, None);
        }
    }
}
