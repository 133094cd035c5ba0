//! `--plain` and `--streams`: the same reconcilers under a `Controller` of the author's own, without `Operator`.

use crate::setup::{Mode, OPERATOR, Setup};
use backon::ExponentialBuilder;
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource,
    core::PartialObjectMeta,
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector, watcher,
    },
};
use kube_conditions::{ReconcileError, Reconciler, ReportedKind, StatusReporter, StatusReporterBuilder};
use serde::de::DeserializeOwned;
use std::{
    fmt::Debug,
    sync::{Arc, PoisonError},
    time::Duration,
};

/// With the time for storing outcomes, this fits a Pod's default grace period of 30 s.
const OPERATION_GRACE: Duration = Duration::from_secs(15);
const PASS_GRACE: Duration = Duration::from_secs(3);

impl Setup {
    /// Runs `reconciler` as the mode says. Only a `Controller` of our own has to be told what to `watch`.
    pub async fn run<R: Reconciler<Kind: Watched>>(
        self,
        reconciler: R,
        watch: fn(Wiring<R::Kind>) -> Wiring<R::Kind>,
    ) -> anyhow::Result<()> {
        if self.mode == Mode::Operator {
            return Ok(self.operator().reconciler(reconciler).run().await?);
        }
        let reconcile = |object, context: Arc<(StatusReporter<R::Kind>, R)>| async move {
            context.0.reconcile_with(&context.1, object).await
        };
        let task = move |setup: Self| {
            let reporter = reconciler.configure(setup.reporter()).build();
            watch(setup.controller(&reporter)).run(reconcile, (reporter, reconciler))
        };
        self.run_task(task).await
    }

    pub fn reporter<K: ReportedKind>(&self) -> StatusReporterBuilder<K> {
        let mut builder = StatusReporter::builder(self.client.clone(), OPERATOR);
        if let Some(interval) = self.resync {
            builder = builder.resync(interval);
        }
        match self.registry.as_ref().map(|registry| registry.lock().unwrap_or_else(PoisonError::into_inner)) {
            Some(mut registry) if self.object_metrics => builder.metrics(&mut registry),
            Some(mut registry) => builder.metrics_without_objects(&mut registry),
            None => builder,
        }
    }

    pub fn controller<K: ReportedKind + Watched>(&self, reporter: &StatusReporter<K>) -> Wiring<K> {
        let controller = if self.mode == Mode::Streams {
            let (store, events) = self.reflect();
            Controller::for_stream(reporter.filter_echoes(events), store).reconcile_on(reporter.wakeups())
        } else {
            Controller::new(self.api(), watcher::Config::default())
        };
        let controller = controller.trigger_backoff(Self::watch_backoff());
        reporter.use_store(controller.store());
        Wiring { controller, reporter: reporter.clone(), setup: self.clone() }
    }

    /// With kube's default, a watch may stay down for a minute after the API server is back.
    pub fn watch_backoff() -> watcher::ExponentialBackoff {
        ExponentialBuilder::new()
            .with_max_delay(Duration::from_secs(3))
            .with_jitter()
            .without_max_times()
            .into()
    }

    /// Drives a controller that shuts down gracefully, and gives up on passes that take too long to.
    pub async fn drive(&self, controller: impl Future<Output = ()>) {
        tokio::select! {
            () = controller => {}
            () = self.stopped().then(|()| tokio::time::sleep(PASS_GRACE)) => {}
        }
    }

    /// Ends when the operator is to shut down.
    pub fn stopped(&self) -> Shared<BoxFuture<'static, ()>> {
        self.stop.clone().unwrap_or_else(|| std::future::pending().boxed().shared())
    }

    pub fn api<K: Watched>(&self) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    fn reflect<K: Watched>(
        &self,
    ) -> (reflector::Store<K>, impl futures::Stream<Item = watcher::Result<watcher::Event<K>>> + use<K>) {
        let (store, writer) = reflector::store();
        // Managed fields are most of a small object, and nothing here reads them.
        let events = watcher(self.api(), watcher::Config::default())
            .modify(|object: &mut K| object.meta_mut().managed_fields = None);
        (store, events.reflect(writer))
    }
}

/// A namespaced kind that can be watched.
pub trait Watched:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Watched for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// A `Controller` while it is told what to watch.
pub struct Wiring<K: ReportedKind + Watched> {
    controller: Controller<K>,
    reporter: StatusReporter<K>,
    setup: Setup,
}

impl<K: ReportedKind + Watched> Wiring<K> {
    /// With `--streams` the reporter watches children and dependencies by itself, since we take its wake-ups.
    pub fn owns<C: Watched>(mut self) -> Self {
        if self.setup.mode == Mode::Plain {
            self.controller = self.controller.owns(self.setup.api::<C>(), watcher::Config::default());
        }
        self
    }

    /// Runs a pass when an object of this kind changes that the last one required.
    pub fn depends_on<C: Watched>(mut self) -> Self {
        if self.setup.mode == Mode::Plain {
            let api = self.setup.api::<PartialObjectMeta<C>>();
            self.controller =
                self.controller.watches(api, watcher::Config::default(), self.reporter.dependents());
        }
        self
    }

    pub async fn run<Context, Fut>(
        self,
        reconcile: impl FnMut(Arc<K>, Arc<Context>) -> Fut,
        context: Context,
    ) -> anyhow::Result<()>
    where
        Fut: Future<Output = Result<Action, ReconcileError>> + Send + 'static,
    {
        let results = (self.controller)
            .with_config(controller::Config::default().concurrency(32))
            .graceful_shutdown_on(self.setup.stopped())
            .run(reconcile, kube_conditions::error_policy, Arc::new(context));
        // The reporter has logged the errors of passes.
        let logged = results.for_each(async |result| {
            if let Err(controller::Error::QueueError(error)) = result {
                tracing::warn!(%error, "the watch failed");
            }
        });
        self.setup.drive(logged).await;
        self.reporter.shutdown(OPERATION_GRACE).await;
        Ok(())
    }
}
