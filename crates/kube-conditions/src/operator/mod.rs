//! An operator in one call: the Lease, watches, a queue, probes and shutdown around a reporter.

mod controller;
mod election;
mod environment;
mod error;
mod lead;
mod metrics;
mod objects;
mod queue;
mod readable;
mod refusals;
mod scheduler;
mod server;
mod text;
mod unreadable;

pub use error::OperatorError;

use crate::{
    cache::ObjectName,
    reporter::{Reconciler, ReportedKind},
    store::{fence::Fence, lock},
};
use election::LeaseTiming;
use environment::{Environment, Options, Part, Running, Triggers};
use futures::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, pending},
};
use kube::{Client, api::ApiResource, runtime::reflector::ObjectRef};
use lead::LeaseChoice;
use metrics::ControllerMetrics;
use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;
use std::{
    error::Error,
    fmt,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio_util::sync::CancellationToken;

/// Runs one or more [`Reconciler`]s until the process is told to stop.
///
/// It watches each kind, and each kind of child or dependency from the first pass that names one. An
/// object that its Rust type can't read says so in its status, and stops no other. Of its processes, only
/// the one that holds [a Lease](Self::lease) works.
///
/// ```no_run
/// # use kube_conditions::{Operator, OperatorError, Reconciler};
/// # async fn example(sites: impl Reconciler<Kind: serde::de::DeserializeOwned>) -> Result<(), OperatorError> {
/// Operator::new("site-operator")
///     .reconciler(sites)
///     .serve(([0, 0, 0, 0], 8080))
///     .run()
///     .await
/// # }
/// ```
///
/// # What can go wrong
///
/// | Cause | The operator |
/// |---|---|
/// | a CRD or a verb is missing, or the API server is away | logs the cure once, and waits. `/readyz` answers 503 with the cure |
/// | there is no kubeconfig, or the port is in use | returns an error |
/// | it loses its Lease | stops all work at once, and returns an error. Let the process exit |
#[must_use = "an operator does nothing until it is run"]
pub struct Operator {
    options: Options,
    client: Option<Client>,
    lease: LeaseChoice,
    lease_timing: LeaseTiming,
    triggers: Triggers,
    address: Option<SocketAddr>,
    shutdown: Option<BoxFuture<'static, ()>>,
    parts: Vec<Box<dyn Part>>,
}

/// A future of the author's, which is given the signal to shut down.
struct Task(Box<dyn FnOnce(BoxFuture<'static, ()>) -> Running + Send>);

impl Part for Task {
    fn kind(&self) -> Option<ApiResource> {
        None
    }

    fn check(&self, _: &Arc<Environment>) -> BoxFuture<'static, ()> {
        async {}.boxed()
    }

    fn start(self: Box<Self>, environment: &Arc<Environment>, fence: &Fence) -> Running {
        fence.clone().guard(self.0(environment.stop.clone().cancelled_owned().boxed())).boxed()
    }
}

impl Operator {
    /// `name` is the field manager of all that it writes, and the source of its events. Keep it the same across releases.
    pub fn new(name: impl Into<String>) -> Self {
        let options = Options {
            name: name.into(),
            namespaces: Vec::new(),
            labels: None,
            concurrency: 32,
            resync: None,
            // With the time for passes and for storing outcomes, this fits a Pod's default grace period of 30 s.
            grace: Duration::from_secs(15),
            registry: Arc::default(),
            metrics: false,
            object_metrics: true,
        };
        Self {
            options,
            client: None,
            lease: LeaseChoice::Default,
            lease_timing: LeaseTiming::default(),
            triggers: Vec::new(),
            address: None,
            shutdown: None,
            parts: Vec::new(),
        }
    }

    /// Adds a kind.
    pub fn reconciler(mut self, reconciler: impl Reconciler<Kind: DeserializeOwned>) -> Self {
        self.parts.push(Box::new(controller::KindController::new(reconciler)));
        self
    }

    /// Runs a pass over each object of the kind `K` that `objects` names: for a queue, a webhook or a watch of your own.
    ///
    /// It is read only while this process holds the Lease. A name that no object has is ignored.
    pub fn triggers<K: ReportedKind>(
        mut self,
        objects: impl Stream<Item = ObjectRef<K>> + Send + 'static,
    ) -> Self {
        let names = objects.map(|object| ObjectName { namespace: object.namespace, name: object.name });
        self.triggers.push((ApiResource::erase::<K>(&()), names.boxed()));
        self
    }

    /// Runs something else beside the reconcilers and under the same Lease, such as a `Controller` of your own.
    ///
    /// `task` is given a future that ends when the operator shuts down. If it returns an error, the operator shuts down and returns that.
    pub fn task<F, E>(mut self, task: impl FnOnce(BoxFuture<'static, ()>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let start = |stop| {
            task(stop)
                .map(|ended| ended.map_err(|error| OperatorError::caused_by("a task failed", error)))
                .boxed()
        };
        self.parts.push(Box::new(Task(Box::new(start))));
        self
    }

    /// Uses this client. By default it makes one from the kubeconfig, or from the Pod's ServiceAccount.
    pub fn client(mut self, client: Client) -> Self {
        self.client = Some(client);
        self
    }

    /// Works in these namespaces only, and needs no rights beyond them. By default, and with none, it works in all.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.namespaces = namespaces.into_iter().map(Into::into).collect();
        self.options.namespaces.sort();
        self.options.namespaces.dedup();
        self
    }

    /// Reconciles only the objects that match this label selector, such as `shard=a`. It doesn't apply to children.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.options.labels = Some(selector.into());
        self
    }

    /// At most `limit` passes of each kind run at once: 32 by default, and at least one.
    ///
    /// Where it works in several namespaces, an eighth of these places is kept for namespaces in which no pass runs.
    pub fn concurrency(mut self, limit: u16) -> Self {
        self.options.concurrency = limit.max(1);
        self
    }

    /// How often a pass runs when nothing asks for one, unless a reconciler [says otherwise](Reconciler::configure): about every 10 min by default.
    pub fn resync(mut self, interval: Duration) -> Self {
        self.options.resync = Some(interval);
        self
    }

    /// Names the Lease. By default it has the operator's name, with a digest of its [namespaces](Self::namespaces)
    /// and [labels](Self::labels) if it has any. Needs `get`, `create` and `patch` on `leases` in `coordination.k8s.io`.
    ///
    /// A plain name is in the operator's one namespace if it has just one, and otherwise in the client's default namespace.
    /// Roll a change of the Lease's name out with `strategy: Recreate`, since the old process knows only the old one.
    pub fn lease(mut self, name: impl Into<ObjectName>) -> Self {
        self.lease = LeaseChoice::Named(name.into());
        self
    }

    /// Works at once, with no Lease. It is then for you to see that two processes never run side by side, as they do in a rolling update.
    pub fn without_lease(mut self) -> Self {
        self.lease = LeaseChoice::None;
        self
    }

    /// client-go's three durations, each shorter than the one before: 15 s, 10 s and 2 s by default.
    ///
    /// A standby takes over when the Lease hasn't changed for `duration`. A leader gives up `renew_deadline` after
    /// its last renewal. Both try every `retry_period`.
    pub fn lease_timing(
        mut self,
        duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Self {
        self.lease_timing = LeaseTiming { duration, renew_deadline, retry_period };
        self
    }

    /// Serves `/healthz`, `/readyz` and `/metrics` at this address.
    pub fn serve(mut self, address: impl Into<SocketAddr>) -> Self {
        self.address = Some(address.into());
        self.options.metrics = true;
        self
    }

    /// Leaves out the series that have an object's name as a label.
    pub fn metrics_without_objects(mut self) -> Self {
        self.options.object_metrics = false;
        self
    }

    /// What `/metrics` shows, to register metrics of your own.
    pub fn registry(&self) -> Arc<Mutex<Registry>> {
        self.options.registry.clone()
    }

    /// Shuts down when `signal` ends, in place of SIGTERM and Ctrl-C.
    pub fn shutdown_on(mut self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        self.shutdown = Some(signal.boxed());
        self
    }

    /// How long operations may take to end at shutdown: 15 s by default. The rest takes up to 14 s more.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.options.grace = grace;
        self
    }

    /// Runs until it has shut down, as [`StatusReporter::shutdown`](crate::StatusReporter::shutdown) does.
    pub async fn run(self) -> Result<(), OperatorError> {
        self.validate()?;
        let Self { options, client, lease, lease_timing, triggers, address, shutdown, parts } = self;
        let shutdown = shutdown.map_or_else(termination, Ok)?;
        let client = match client {
            Some(client) => client,
            None => Client::try_default().await.map_err(|error| {
                OperatorError::caused_by(
                    "there is no cluster to run against: set KUBECONFIG, or run it in a Pod",
                    error,
                )
            })?,
        };
        let controller_metrics = ControllerMetrics::register(&mut lock(&options.registry));
        let environment = Arc::new(Environment {
            kinds: parts.iter().filter_map(|part| part.kind()).collect(),
            controller_metrics,
            triggers: Mutex::new(triggers),
            options,
            client,
            problems: Arc::default(),
            stop: CancellationToken::new(),
        });
        let candidate = lead::candidate(&environment, lease, lease_timing, &parts);
        let readiness = Arc::new(server::Readiness::new(environment.problems.clone()));
        let _server = match address {
            Some(address) => {
                Some(server::serve(address, readiness.clone(), environment.options.registry.clone()).await?)
            }
            None => None,
        };
        let relay_shutdown = async {
            shutdown.await;
            environment.stop.cancel();
            *lock(&readiness.phase) = server::Phase::Stopping;
            pending().await
        };
        tokio::select! {
            ended = lead::lead_and_work(&environment, candidate, parts, &readiness) => ended,
            never = relay_shutdown => never,
        }
    }

    fn validate(&self) -> Result<(), OperatorError> {
        let is_reconciled = |kind| self.parts.iter().any(|part| part.kind().as_ref() == Some(kind));
        let problem = match self.triggers.iter().find(|(kind, _)| !is_reconciled(kind)) {
            Some((kind, _)) => format!("there are triggers for {}, and no reconciler: add one", kind.kind),
            None if self.lease_timing.is_valid() => return Ok(()),
            None => "`lease_timing` needs: a day > duration > renew deadline > retry period > 0".to_owned(),
        };
        Err(OperatorError::new(problem))
    }
}

/// SIGTERM or Ctrl-C. The handlers are in place when this returns.
#[cfg(unix)]
fn termination() -> Result<BoxFuture<'static, ()>, OperatorError> {
    use tokio::signal::unix::{SignalKind, signal};

    let listen =
        |kind| signal(kind).map_err(|error| OperatorError::caused_by("failed to listen for signals", error));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(Box::pin(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }))
}

#[cfg(not(unix))]
fn termination() -> Result<BoxFuture<'static, ()>, OperatorError> {
    Ok(tokio::signal::ctrl_c().map(drop).boxed())
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("name", &self.options.name).finish_non_exhaustive()
    }
}
