use super::{
    builder::{PausePredicate, StatusReporterBuilder},
    context::ReporterContext,
    error::ReconcileError,
    kind::ReportedKind,
    lifecycle::{CachedObject, Lifecycle, Requeue, Step},
    outcome::Outcome,
    pass::{Pass, catch_panic},
    reconciler::{FromClosures, FromReconciler, OnePass, Reconciler},
    registry::Registry,
};
use crate::{
    policy::{Failure, Slot, panicked},
    store::{Backend, status::Write},
};
use futures::{FutureExt, StreamExt, stream};
use kube::{
    Client,
    core::DeserializeGuard,
    runtime::{controller::Action, reflector::Store},
};
use std::{fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};
use tokio_util::sync::DropGuard;
use tracing::Instrument;

/// How long shutdown may take to store what is still pending.
const LAST_WRITES_TIMEOUT: Duration = Duration::from_secs(3);
/// What `set_conditions` still gets when `apply` has used up the pass's time.
const CONDITIONS_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs each pass of a reconciler, and makes the object's status tell the truth about it.
///
/// Make one for each kind and keep it in the controller's context. Clones share their state.
/// `docs/own-controller.md` in the repository has an example.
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

/// What the clones of a reporter share. Passes and streams hold it, and operations' tasks don't.
pub(super) struct Shared<K: ReportedKind> {
    pub(super) context: Arc<ReporterContext>,
    pub(super) registry: Arc<Registry<K>>,
    pub(super) is_paused: Option<PausePredicate<K>>,
    _closes_queue: DropGuard,
}

impl<K: ReportedKind> StatusReporterBuilder<K> {
    /// The reporter.
    pub fn build(self) -> StatusReporter<K> {
        let (context, is_paused) = self.into_parts();
        let context = Arc::new(context);
        StatusReporter(Arc::new(Shared {
            registry: Arc::new(Registry::new(context.clone())),
            is_paused,
            _closes_queue: context.operations.queue_guard(),
            context,
        }))
    }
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

    /// Runs one pass of a [`Reconciler`], under a `Controller` of your own. It is for you to build the
    /// reporter with its [`configure`](Reconciler::configure).
    pub async fn reconcile_with<R: Reconciler<Kind = K>>(
        &self,
        reconciler: &R,
        object: Arc<K>,
    ) -> Result<Action, ReconcileError> {
        self.run_reconciler(reconciler, &object).await.map(Requeue::action)
    }

    pub(crate) async fn run_reconciler<R: Reconciler<Kind = K>>(
        &self,
        reconciler: &R,
        object: &Arc<K>,
    ) -> Result<Requeue, ReconcileError> {
        self.run((&**object).into(), R::FINALIZER, FromReconciler(reconciler, object)).await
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
        self.run(object.into(), None, FromClosures::new(apply, async |_| Ok(Outcome::Done)))
            .await
            .map(Requeue::action)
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
        self.run(object.into(), Some(finalizer), FromClosures::new(apply, clean_up))
            .await
            .map(Requeue::action)
    }

    pub(crate) async fn run(
        &self,
        cached: CachedObject<'_, K>,
        finalizer: Option<&str>,
        mut reconciler: impl OnePass<K>,
    ) -> Result<Requeue, ReconcileError> {
        let meta = cached.meta;
        let span = tracing::info_span!("pass", kind = %K::kind(&()), namespace = meta.namespace, name = meta.name, generation = meta.generation);
        let pass = async {
            let Shared { context, registry, is_paused, .. } = &*self.0;
            let object = registry.track(meta).map_err(|error| {
                ReconcileError::of_write(&error, error.to_string(), context.rules.timing.longest)
            })?;
            let mut lifecycle = Lifecycle::new(object, cached, finalizer);
            let (step, mut pass) = lifecycle.begin(is_paused.as_ref()).await?;
            let limit = context.pass_timeout;
            let result = match &step {
                Step::Apply => {
                    let began = Instant::now();
                    let applied = within(limit, reconciler.apply(&mut pass)).await;
                    pass.begin_setting_conditions(applied);
                    let set = within(
                        limit.min(CONDITIONS_TIMEOUT).max(limit.saturating_sub(began.elapsed())),
                        reconciler.set_conditions(&mut pass),
                    )
                    .await;
                    pass.end_setting_conditions(set)
                }
                Step::Pause if meta.deletion_timestamp.is_none() => {
                    within(limit, reconciler.set_conditions(&mut pass)).await.map(|()| Outcome::Done)
                }
                Step::FinalizerRefused(message) => Err(Failure::retryable("FinalizerRefused", message)),
                Step::CleanUp => within(limit, reconciler.clean_up(&mut pass)).await,
                Step::Wait | Step::Pause | Step::Skip => Ok(Outcome::Done),
            };
            let ended = lifecycle.end(step, pass, result, registry.has_object_cache()).await;
            tracing::trace!("the pass has ended");
            ended
        };
        // Storing the result also runs the author's code, such as the status's `Serialize`, and that may panic.
        let ended = AssertUnwindSafe(pass.instrument(span)).catch_unwind().await;
        ended.unwrap_or_else(|payload| {
            let context = &self.0.context;
            let failure = context.summarize(panicked("storing the status", &*payload), context.redactor());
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
    pub(crate) fn use_lookup(&self, exists: impl Fn(&crate::store::target::Target) -> bool + Send + 'static) {
        self.0.registry.add_lookup(Box::new(exists));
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
        self.end_operations(grace).await;
        self.store_last_results().await;
    }

    pub(crate) async fn end_operations(&self, grace: Duration) {
        self.0.context.operations.shut_down(grace).await;
    }

    /// Stores what is still pending at shutdown. If a pass was dropped while it stored an operation's start, the
    /// work never began, and this write undoes that start.
    pub(crate) async fn store_last_results(&self) {
        let context = &self.0.context;
        let unstored = stream::iter(self.0.registry.all()).for_each_concurrent(16, async |object| {
            let slot = if object.operations.leave_queue() { Slot::Queued } else { Slot::Closed };
            let mut state = object.state.lock().await;
            if state.pending.has_unstored() && !state.is_gone() {
                Box::pin(state.flush(Write { slot, ..Write::waking(context.redactor()) }, || Slot::Closed))
                    .await
                    .ok();
            }
        });
        timeout(LAST_WRITES_TIMEOUT, unstored).await.ok();
        context.backend.events.flush(Duration::from_secs(2)).await;
    }
}

/// Runs a method of the reconciler, and drops it after `limit`.
async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    timeout(limit, catch_panic(work)).await.unwrap_or_else(|_| {
        Err(Failure::retryable("PassTimedOut", "the operator's work on this object didn't end in time"))
    })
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
