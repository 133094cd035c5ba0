//! An operator in one call. kube does the scheduling and the watching, and this wires them up.

mod controller;
mod error;
mod lease;
mod readable;
mod server;
mod text;
mod unreadable;

pub use error::OperatorError;

use crate::{
    cache::{ObjectName, Problems},
    reporter::Reconciler,
    store::{fence::Fence, lock},
};
use futures::{
    FutureExt,
    future::{BoxFuture, pending},
};
use kube::Client;
use prometheus_client::registry::Registry;
use serde::de::DeserializeOwned;
use std::{
    error::Error,
    fmt,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

type Running = BoxFuture<'static, Result<(), OperatorError>>;

/// Runs one or more [`Reconciler`]s until the process is told to stop.
///
/// It watches each kind, and each kind of child or dependency from the first pass that names one. An
/// object that its Rust type can't read says so in its status, and stops no other.
///
/// ```no_run
/// # use kube_conditions::{Operator, OperatorError, Reconciler};
/// # async fn example(sites: impl Reconciler<Kind: serde::de::DeserializeOwned>) -> Result<(), OperatorError> {
/// Operator::new("site-operator")
///     .reconciler(sites)
///     .lease("site-operator")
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
    lease: Option<ObjectName>,
    address: Option<SocketAddr>,
    shutdown: Option<BoxFuture<'static, ()>>,
    parts: Vec<Box<dyn Part>>,
}

/// The options that hold for all kinds of one operator.
struct Options {
    name: String,
    /// Empty: all.
    namespaces: Vec<String>,
    labels: Option<String>,
    concurrency: u16,
    resync: Option<Duration>,
    grace: Duration,
    registry: Arc<Mutex<Registry>>,
    metrics: bool,
    object_metrics: bool,
}

/// What the parts of a running operator share.
struct Environment {
    options: Options,
    client: Client,
    problems: Arc<Problems>,
    /// The process is to shut down.
    stop: CancellationToken,
}

/// A reconciler with its controller, or a task of the author's. The operator owns them until it runs.
trait Part: Send {
    /// Returns once it could work. A standby does this too, so that it is unready for the same causes as the leader.
    fn check(&self, environment: &Arc<Environment>) -> BoxFuture<'static, ()>;

    /// Works until it has shut down.
    fn start(self: Box<Self>, environment: &Arc<Environment>, fence: &Fence) -> Running;
}

/// A future of the author's, which is given the signal to shut down.
struct Task(Box<dyn FnOnce(BoxFuture<'static, ()>) -> Running + Send>);

impl Part for Task {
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
        Self { options, client: None, lease: None, address: None, shutdown: None, parts: Vec::new() }
    }

    /// Adds a kind.
    pub fn reconciler(mut self, reconciler: impl Reconciler<Kind: DeserializeOwned>) -> Self {
        self.parts.push(Box::new(controller::KindController::new(reconciler)));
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
    pub fn concurrency(mut self, limit: u16) -> Self {
        self.options.concurrency = limit.max(1);
        self
    }

    /// How often a pass runs when nothing asks for one, unless a reconciler [says otherwise](Reconciler::configure): about every 10 min by default.
    pub fn resync(mut self, interval: Duration) -> Self {
        self.options.resync = Some(interval);
        self
    }

    /// Works only while it holds this Lease. Needs `get`, `create` and `patch` on `leases` in `coordination.k8s.io`.
    ///
    /// A plain name is in the operator's one namespace if it has just one, and otherwise in the client's default namespace.
    pub fn lease(mut self, name: impl Into<ObjectName>) -> Self {
        self.lease = Some(name.into());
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
        let Self { options, client, lease, address, shutdown, parts } = self;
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
        let environment = Arc::new(Environment {
            options,
            client,
            problems: Arc::default(),
            stop: CancellationToken::new(),
        });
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
            ended = lead_and_work(&environment, lease, parts, &readiness) => ended,
            never = relay_shutdown => never,
        }
    }
}

async fn lead_and_work(
    environment: &Arc<Environment>,
    lease: Option<ObjectName>,
    parts: Vec<Box<dyn Part>>,
    readiness: &server::Readiness,
) -> Result<(), OperatorError> {
    let checks =
        futures::future::join_all(parts.iter().map(|part| part.check(environment)).collect::<Vec<_>>());
    let elected = async {
        checks.await;
        *lock(&readiness.phase) = server::Phase::Standby;
        match lease {
            Some(name) => Some(lease::acquire(environment, name).await),
            None => None,
        }
    };
    let Some(lease) = environment.stop.run_until_cancelled(elected).await else { return Ok(()) };
    *lock(&readiness.phase) = server::Phase::Working;
    let fence = lease.as_ref().map(lease::HeldLease::fence).unwrap_or_default();
    // As tasks, since a future on the main thread would have to be woken from a worker for each event.
    let mut running: JoinSet<_> = parts.into_iter().map(|part| part.start(environment, &fence)).collect();
    let work = async {
        let mut ended = Ok(());
        while let Some(joined) = running.join_next().await {
            let result =
                joined.unwrap_or_else(|error| Err(OperatorError::caused_by("a controller panicked", error)));
            ended = ended.and(result.inspect_err(|_| environment.stop.cancel()));
        }
        ended
    };
    match lease {
        Some(lease) => lease.hold_during(work).await,
        None => work.await,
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
