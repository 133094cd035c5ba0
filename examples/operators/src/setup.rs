//! The options that all the examples share.

pub use crate::own_controller::Watched;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use kube::Client;
use kube_conditions::{Operator, prometheus_client::registry::Registry};
use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

/// The field manager, and the source of events.
pub const OPERATOR: &str = "example-operator";

/// What runs the passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The library's `Operator`.
    Operator,
    /// kube's `Controller`, as it comes.
    Plain,
    /// kube's stream-controlled `Controller`, with the echo filter and wake-ups.
    Streams,
}

/// Which Lease the operator works under.
#[derive(Clone)]
pub enum Lease {
    /// The one that the library names after the operator.
    Default,
    Named(String),
    None,
}

#[derive(Clone)]
pub struct Setup {
    pub client: Client,
    /// The folder for outside state.
    pub cloud: PathBuf,
    /// `None`: all namespaces.
    pub namespace: Option<String>,
    pub mode: Mode,
    /// The `controllerName` of the GatewayClasses that Route answers for.
    pub controller_name: String,
    /// In place of the default resync interval.
    pub resync: Option<Duration>,
    pub lease: Lease,
    /// Where to serve metrics and probes.
    pub address: Option<SocketAddr>,
    /// Whether the metrics have the series of single objects.
    pub object_metrics: bool,
    /// Where a reporter under a `Controller` of our own puts its metrics.
    pub registry: Option<Arc<Mutex<Registry>>>,
    /// `None`: SIGTERM or Ctrl-C.
    pub stop: Option<Shared<BoxFuture<'static, ()>>>,
}

impl Setup {
    /// On `Operator`, in all namespaces, with no Lease and no metrics.
    pub fn new(client: Client, cloud: impl Into<PathBuf>) -> Self {
        Self {
            client,
            cloud: cloud.into(),
            namespace: None,
            mode: Mode::Operator,
            controller_name: String::new(),
            resync: None,
            lease: Lease::None,
            address: None,
            object_metrics: true,
            registry: None,
            stop: None,
        }
    }

    pub fn until(self, stop: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { stop: Some(stop.boxed().shared()), ..self }
    }

    /// An operator with these options, and no reconciler yet.
    pub fn operator(&self) -> Operator {
        let mut operator =
            Operator::new(OPERATOR).client(self.client.clone()).namespaces(self.namespace.clone());
        if let Some(interval) = self.resync {
            operator = operator.resync(interval);
        }
        operator = match &self.lease {
            Lease::Default => operator,
            Lease::Named(name) => operator.lease(name),
            Lease::None => operator.without_lease(),
        };
        if let Some(address) = self.address {
            operator = operator.serve(address);
        }
        if !self.object_metrics {
            operator = operator.metrics_without_objects();
        }
        if let Some(stop) = self.stop.clone() {
            operator = operator.shutdown_on(stop);
        }
        operator
    }

    /// Runs `task` in place of a reconciler: under the Lease, beside the probes, and until shutdown.
    pub async fn run_task<F>(self, task: impl FnOnce(Self) -> F + Send + 'static) -> anyhow::Result<()>
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let operator = self.operator();
        let registry = self.address.map(|_| operator.registry());
        Ok(operator.task(move |stop| task(Self { registry, ..self.until(stop) })).run().await?)
    }
}
