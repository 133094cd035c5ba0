//! The watches of one reporter, which begin when a pass names a kind, and end when none does.

use super::{
    name::ObjectName,
    source::Source,
    wakeups::Wakeups,
    watch::{Availability, KindWatch, WatchContext},
};
use crate::store::{Backend, lock};
use kube::api::ApiResource;
use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};
use tokio_util::task::AbortOnDropHandle;

/// What a [`Cache`] is made from.
pub(crate) struct CacheSettings {
    pub(crate) backend: Arc<Backend>,
    pub(crate) parent_kind: Arc<ApiResource>,
    pub(crate) parent_is_namespaced: bool,
    pub(crate) wakeups: Arc<Wakeups>,
    /// The operator is confined to some namespaces, so it doesn't try to watch all.
    pub(crate) by_namespace: bool,
}

/// One watch for each kind, in each version and namespace, that some parent has subscribed to.
///
/// Until it is [turned on](Self::turn_on) it watches nothing, and only knows who has named what.
pub(crate) struct Cache {
    context: Arc<WatchContext>,
    by_namespace: bool,
    is_on: AtomicBool,
    watches: Mutex<HashMap<Scope, RunningWatch>>,
}

/// A kind, and a namespace unless it is all of them.
type Scope = (Arc<ApiResource>, Option<String>);

struct RunningWatch {
    watch: Arc<KindWatch>,
    task: Option<AbortOnDropHandle<()>>,
}

impl Cache {
    pub(crate) fn new(settings: CacheSettings) -> Self {
        let CacheSettings { backend, parent_kind, parent_is_namespaced, wakeups, by_namespace } = settings;
        let context = WatchContext {
            backend,
            parent_kind,
            parent_is_namespaced,
            wakeups,
            problems: Default::default(),
        };
        Self { context: Arc::new(context), by_namespace, is_on: false.into(), watches: Mutex::default() }
    }

    pub(crate) fn turn_on(&self) {
        self.is_on.store(true, Ordering::Relaxed);
    }

    /// The watch that covers this kind in this namespace, once its first list has come or failed.
    ///
    /// An operator that may not watch all namespaces often has a Role in the one that matters, so that is tried next.
    pub(crate) async fn covering(&self, kind: &Arc<ApiResource>, namespace: Option<&str>) -> Arc<KindWatch> {
        let watch =
            self.get_or_start(kind, namespace.filter(|_| self.by_namespace), namespace.is_some(), None);
        watch.until_started().await;
        if self.by_namespace || namespace.is_none() || watch.availability() != Availability::Forbidden {
            return watch;
        }
        let narrower = self.get_or_start(kind, namespace, true, Some(watch));
        narrower.until_started().await;
        narrower
    }

    fn get_or_start(
        &self,
        kind: &Arc<ApiResource>,
        namespace: Option<&str>,
        is_namespaced: bool,
        stands_in_for: Option<Arc<KindWatch>>,
    ) -> Arc<KindWatch> {
        let mut watches = lock(&self.watches);
        let running = watches.entry((kind.clone(), namespace.map(str::to_owned))).or_insert_with(|| {
            RunningWatch { watch: Arc::new(KindWatch::new(self.context.clone(), stands_in_for)), task: None }
        });
        if running.task.is_none() && self.is_on.load(Ordering::Relaxed) {
            let backend = self.context.backend.clone();
            let source =
                Source { backend, kind: kind.clone(), namespace: namespace.map(str::to_owned), labels: None };
            let task = running.watch.clone().start(source, is_namespaced && namespace.is_none());
            running.task = Some(AbortOnDropHandle::new(tokio::spawn(task)));
        }
        running.watch.clone()
    }

    /// The parents whose last pass named this object, in any version of its kind.
    pub(crate) fn subscribers_of(
        &self,
        group: &str,
        plural: &str,
        name: &ObjectName,
    ) -> Vec<Arc<ObjectName>> {
        let watches = lock(&self.watches);
        let of_kind = watches.iter().filter(|((kind, _), _)| kind.group == group && kind.plural == plural);
        of_kind.flat_map(|(_, running)| running.watch.subscribers_of(name)).collect()
    }

    pub(crate) fn end_unused_watches(&self) {
        // This map holds each watch, and so does its task.
        lock(&self.watches).retain(|_, it| Arc::strong_count(&it.watch) > 1 + usize::from(it.task.is_some()));
    }

    pub(crate) fn forget_contents(&self) {
        lock(&self.watches).values().for_each(|running| running.watch.forget_contents());
    }
}
