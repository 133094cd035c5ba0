use super::{
    Outcome, Pass, ReconcileError, ReportedStatus, StatusReporterBuilder,
    children::ChildStores,
    commit::Write,
    context::{ReporterContext, panicked},
    lifecycle::{CachedObject, Lifecycle, Step},
    registry::Registry,
};
use crate::{
    policy::{Failure, Slot},
    store::Backend,
};
use futures::{FutureExt, StreamExt, stream};
use kube::{
    Client, Resource,
    core::{DeserializeGuard, object::HasStatus},
    runtime::{controller::Action, reflector::Store},
};
use std::{fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio_util::sync::DropGuard;
use tracing::Instrument;

const LAST_WRITES: Duration = Duration::from_secs(3);

/// A kind that the reporter can report on: a `#[derive(CustomResource)]` whose status is a [`ReportedStatus`].
pub trait ReportedKind:
    Resource<DynamicType = ()> + HasStatus<Status: ReportedStatus> + Clone + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + HasStatus<Status: ReportedStatus> + Clone + Send + Sync + 'static>
    ReportedKind for K
{
}

/// Runs each pass of a reconciler, and makes the object's status tell the truth about it.
///
/// Make one for each kind and keep it in the controller's context. Clones share their state.
/// The [crate's page](crate) has an example.
///
/// # Guarantees
///
/// - `Ready`, `Synced`, `Reconciling`, `Stalled`, `observedGeneration` and your own fields change
///   in one write, and a pass that changes nothing sends nothing.
/// - No secret that a pass registered reaches status, events, the reporter's logs or the returned error.
/// - An object has at most one operation at a time, and its record is stored before the work begins.
///
/// # Assumptions
///
/// - One process is active for each object: leader election or sharding is the operator's.
/// - Passes over one object don't overlap, as under kube's `Controller`.
pub struct StatusReporter<K: ReportedKind>(pub(super) Arc<Shared<K>>);

/// When the next pass is due, if one is. kube's `Action` says the same, but can't be read.
pub(crate) struct Requeue(pub(super) Option<Duration>);

impl Requeue {
    pub(crate) fn action(self) -> Action {
        self.0.map_or_else(Action::await_change, Action::requeue)
    }
}

/// The closure of `pause_when`.
pub(super) type PausePredicate<K> = Box<dyn Fn(&K) -> bool + Send + Sync>;

/// What the clones of a reporter share. Passes and streams hold it, and operations' tasks don't.
pub(super) struct Shared<K: ReportedKind> {
    pub(super) context: Arc<ReporterContext>,
    pub(super) registry: Arc<Registry<K>>,
    pub(super) child_stores: ChildStores,
    pub(super) is_paused: Option<PausePredicate<K>>,
    _closes_queue: DropGuard,
}

impl<K: ReportedKind> StatusReporter<K> {
    /// A reporter with the default options. `name` is the operator's: the field manager of all
    /// that it writes, and the source of its events. Keep it the same across releases.
    pub fn new(client: Client, name: impl Into<String>) -> Self {
        Self::builder(client, name).build()
    }

    /// As [`new`](Self::new), with options.
    pub fn builder(client: Client, name: impl Into<String>) -> StatusReporterBuilder<K> {
        StatusReporterBuilder::new(Backend::new(client, name.into()))
    }

    pub(super) fn with_context(context: ReporterContext, is_paused: Option<PausePredicate<K>>) -> Self {
        let context = Arc::new(context);
        Self(Arc::new(Shared {
            registry: Arc::new(Registry::new(context.clone())),
            child_stores: ChildStores::default(),
            is_paused,
            _closes_queue: context.operations.queue_guard(),
            context,
        }))
    }

    /// Runs `apply` as one pass over `object`, and stores what came of it.
    ///
    /// `apply` doesn't run while the object is paused or being deleted. A panic in it is a
    /// retryable failure. To pass over an object without writing anything, don't call this.
    pub async fn reconcile(
        &self,
        object: &K,
        apply: impl AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
    ) -> Result<Action, ReconcileError> {
        self.run(object.into(), None, apply, async |_| Ok(Outcome::Done)).await.map(Requeue::action)
    }

    /// As [`reconcile`](Self::reconcile), for an operator with state outside the cluster.
    ///
    /// `finalizer`, a name such as `example.com/database`, is stored before `apply` first runs. On
    /// deletion only `clean_up` runs, once no operation does. The finalizer goes when it is done.
    pub async fn reconcile_with_cleanup(
        &self,
        object: &K,
        finalizer: &str,
        apply: impl AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
        clean_up: impl AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
    ) -> Result<Action, ReconcileError> {
        self.run(object.into(), Some(finalizer), apply, clean_up).await.map(Requeue::action)
    }

    pub(crate) async fn run(
        &self,
        cached: CachedObject<'_, K>,
        finalizer: Option<&str>,
        apply: impl AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
        clean_up: impl AsyncFnOnce(&mut Pass<K>) -> Result<Outcome, Failure>,
    ) -> Result<Requeue, ReconcileError> {
        let meta = cached.meta;
        let span = tracing::info_span!("pass", kind = %K::kind(&()), namespace = meta.namespace, name = meta.name, generation = meta.generation);
        let pass = async {
            let mut lifecycle = Lifecycle::new(self, cached, finalizer)?;
            let (step, mut pass) = lifecycle.begin().await?;
            let author = async {
                match &step {
                    Step::Apply => apply(&mut pass).await,
                    Step::FinalizerRefused(message) => Err(Failure::retryable("FinalizerRefused", message)),
                    Step::CleanUp => clean_up(&mut pass).await,
                    Step::Wait | Step::Pause | Step::Skip => Ok(Outcome::Done),
                }
            };
            let result = AssertUnwindSafe(author).catch_unwind().await;
            let result = result.unwrap_or_else(|payload| Err(panicked("the reconciler", &*payload)));
            let ended = lifecycle.end(step, pass, result).await;
            tracing::trace!("the pass has ended");
            ended
        };
        // The rest runs the author's code too, such as the status's `Serialize`.
        let ended = AssertUnwindSafe(pass.instrument(span)).catch_unwind().await;
        ended.unwrap_or_else(|payload| {
            let context = &self.0.context;
            let failure = context.summarize(panicked("storing the status", &*payload), &context.redactor);
            Err(ReconcileError::of_pass(failure, context.rules.timing.longest))
        })
    }

    /// Frees a deleted object's state within seconds, by looking it up in the controller's store.
    /// Without one, that takes up to twice the resync interval.
    pub fn use_store(&self, store: Store<K>) {
        self.0.registry.add_store(store);
    }

    /// As [`use_store`](Self::use_store), for a controller that watches `DeserializeGuard<K>`.
    pub fn use_guarded_store(&self, store: Store<DeserializeGuard<K>>) {
        self.0.registry.add_store(store);
    }

    #[cfg(feature = "operator")]
    pub(crate) fn use_store_of<T: Resource<DynamicType = ()> + Clone + Send + Sync + 'static>(
        &self,
        store: Store<T>,
    ) {
        self.0.registry.add_store(store);
    }

    /// Spares [`Pass::apply`] its request while the cached child is the version that the same apply last returned.
    /// So too `prune`, `ensure_absent`, `get` and `require`, while they find nothing to do or to wait for.
    pub fn use_child_store<C: Resource<DynamicType = ()> + Clone + Send + Sync + 'static>(
        &self,
        store: Store<C>,
    ) {
        self.0.child_stores.add(store);
    }

    /// How many objects the reporter holds state for.
    pub fn tracked_objects(&self) -> usize {
        self.0.registry.len()
    }

    /// Ends the reporter's work. Call it when the controller has stopped.
    ///
    /// No operation starts any more, and those that run are asked to stop. One that ends within
    /// `grace` has its outcome stored. One that stops early, or is dropped after `grace`, is
    /// resumed by the next process. Storing may take up to ten seconds more.
    pub async fn shutdown(&self, grace: Duration) {
        let context = &self.0.context;
        context.operations.shut_down(grace).await;
        let unstored = stream::iter(self.0.registry.all()).for_each_concurrent(16, async |object| {
            let slot = if object.leave_queue() { Slot::Queued } else { Slot::Closed };
            let mut state = object.state.lock().await;
            if state.pending.has_unstored() && !state.is_gone() {
                Box::pin(state.commit(Write { slot, ..Write::waking(&context.redactor) })).await.ok();
            }
        });
        tokio::time::timeout(LAST_WRITES, unstored).await.ok();
        context.backend.events.flush(Duration::from_secs(2)).await;
    }
}

impl<K: ReportedKind> Clone for StatusReporter<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: ReportedKind> fmt::Debug for StatusReporter<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusReporter")
            .field("name", &self.0.context.backend.manager)
            .finish_non_exhaustive()
    }
}
