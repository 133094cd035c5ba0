//! What connects the reporter to the watches of an author's own `Controller`.

use super::{kind::ReportedKind, registry::object_ref, status_reporter::StatusReporter};
use crate::cache::ObjectName;
use futures::{FutureExt, Stream, StreamExt, future::ready, stream};
use kube::{
    Resource,
    api::ObjectMeta,
    runtime::{
        reflector::ObjectRef,
        watcher::{self, Event},
    },
};
use std::sync::atomic::Ordering;

impl<K: ReportedKind> StatusReporter<K> {
    /// The objects of a watch, without the versions that this reporter wrote. For `Controller::for_stream`.
    ///
    /// Put it after the reflector, whose store has to see every version. All that others did gets
    /// through, and so does every object of a fresh list. A deleted object's state is freed at once.
    ///
    /// ```no_run
    /// # use kube::{Api, runtime::{WatchStreamExt, reflector, watcher}};
    /// # use kube_conditions::{ReportedKind, StatusReporter};
    /// # fn example<K: ReportedKind + serde::de::DeserializeOwned + std::fmt::Debug>(reporter: StatusReporter<K>, api: Api<K>) {
    /// let (store, writer) = reflector::store();
    /// let changes = reporter.filter_echoes(watcher(api, Default::default()).reflect(writer));
    /// let wakeups = reporter.wakeups();
    /// // Controller::for_stream(changes, store).reconcile_on(wakeups)
    /// # }
    /// ```
    pub fn filter_echoes<S>(&self, events: S) -> impl Stream<Item = watcher::Result<K>> + Send + use<K, S>
    where
        S: Stream<Item = watcher::Result<Event<K>>> + Send,
    {
        let reporter = self.clone();
        in_step_with_the_store(events)
            .map(move |event| spawn_if_pending(reporter.clone().unless_echo(event)))
            // A trigger is only a name, so their order doesn't matter. At most one waits for each object.
            .buffer_unordered(usize::MAX)
            .filter_map(ready)
    }

    async fn unless_echo(self, event: watcher::Result<Event<K>>) -> Option<watcher::Result<K>> {
        match event {
            Ok(Event::Apply(object)) => (!self.is_echo(&object).await).then_some(Ok(object)),
            Ok(Event::InitApply(object)) => Some(Ok(object)),
            Ok(Event::Delete(object)) => {
                self.forget(object.meta());
                None
            }
            Ok(Event::Init | Event::InitDone) => None,
            Err(error) => Some(Err(error)),
        }
    }

    /// Whether this version from the watch is one that we wrote.
    ///
    /// The watch event often arrives before the reply that tells us which version we wrote, so this waits for
    /// the lock that the write holds. Only one event waits for each object, and any other counts as somebody
    /// else's change. That may cost a pass, but events don't pile up behind a write that hangs.
    pub(crate) async fn is_echo(&self, copy: &K) -> bool {
        let Some(tracked) = copy.meta().uid.as_deref().and_then(|uid| self.0.registry.get(uid)) else {
            return false;
        };
        tracked.children.on_parent(copy.meta());
        if tracked.is_event_waiting.swap(true, Ordering::SeqCst) {
            return false;
        }
        let mut state = tracked.state.lock().await;
        tracked.is_event_waiting.store(false, Ordering::SeqCst);
        state.store.versions.observe(copy.meta(), || copy.status().cloned().unwrap_or_default())
    }

    /// Frees the state of an object that is deleted.
    pub(crate) fn forget(&self, object: &ObjectMeta) {
        object.uid.iter().for_each(|uid| self.0.registry.remove(uid));
    }

    /// The mapper for `Controller::watches`: from an object to those whose last pass read it with
    /// [`Pass::require`](crate::Pass::require) or the like, whether or not it existed then.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Secret;
    /// # use kube::{Api, core::PartialObjectMeta, runtime::Controller};
    /// # use kube_conditions::{ReportedKind, StatusReporter};
    /// # fn example<K: ReportedKind + serde::de::DeserializeOwned + std::fmt::Debug>(
    /// #     controller: Controller<K>, reporter: StatusReporter<K>, client: kube::Client) {
    /// // Metadata is enough, and keeps the cluster's Secrets out of the operator.
    /// let secrets = Api::<PartialObjectMeta<Secret>>::all(client);
    /// let controller = controller.watches(secrets, Default::default(), reporter.dependents());
    /// # }
    /// ```
    pub fn dependents<C: Resource<DynamicType = ()>>(
        &self,
    ) -> impl Fn(C) -> Vec<ObjectRef<K>> + Send + Sync + use<K, C> {
        let children = self.0.context.children.clone();
        move |object| {
            let parents = children.cache.subscribers_of(
                &C::group(&()),
                &C::plural(&()),
                &ObjectName::of(object.meta()),
            );
            parents.iter().map(|parent| object_ref(parent.namespace.clone(), &parent.name)).collect()
        }
    }

    /// The objects that need a pass: a child or a dependency has changed, an operation has ended, or their turn
    /// has come. For `Controller::reconcile_on`.
    ///
    /// From this call on, the reporter watches children and dependencies by itself, as under `Operator`. So the
    /// controller needs no `owns` and no `watches`, and an apply or a read that would bring nothing new sends no
    /// request. An operation's success is stored by the pass that it wakes, which saves a write.
    pub fn wakeups(&self) -> impl Stream<Item = ObjectRef<K>> + Send + use<K> {
        self.woken_names().map(|parent| object_ref(parent.namespace, &parent.name))
    }

    pub(crate) fn woken_names(&self) -> impl Stream<Item = ObjectName> + Send + use<K> {
        self.0.context.children.cache.turn_on();
        self.0.context.operations.wakeups.listen()
    }
}

/// Holds the objects of a later list back until it is complete, since only then does the reflector's store have them.
pub(super) fn in_step_with_the_store<T>(
    events: impl Stream<Item = watcher::Result<Event<T>>>,
) -> impl Stream<Item = watcher::Result<Event<T>>> {
    // The controller itself waits for the first list.
    let mut held: Option<Vec<_>> = None;
    events.flat_map(move |event| {
        let (listed, event) = match (event, &mut held) {
            (event @ Ok(Event::InitApply(_)), Some(held)) => {
                held.push(event);
                (None, None)
            }
            (Ok(Event::Init), Some(held)) => {
                held.clear();
                (None, None)
            }
            (Ok(Event::InitDone), held) => (held.replace(Vec::new()), None),
            (event, _) => (None, Some(event)),
        };
        stream::iter(listed.into_iter().flatten().chain(event))
    })
}

/// Runs `work`, on a task of its own if it doesn't finish at once.
///
/// kube stops polling its triggers after a watch's error, and at shutdown. A future that was queued for an
/// object's lock at that moment would be granted it and never release it, which would block that object's passes.
async fn spawn_if_pending<T: Send + 'static>(
    work: impl Future<Output = Option<T>> + Send + 'static,
) -> Option<T> {
    let mut work = Box::pin(work);
    match (&mut work).now_or_never() {
        Some(done) => done,
        None => tokio::spawn(work).await.ok()?,
    }
}
