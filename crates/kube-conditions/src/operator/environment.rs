//! What the parts of a running operator share.

use super::{
    error::OperatorError,
    metrics::{ControllerMetrics, name_among},
};
use crate::{
    cache::{ObjectName, Problems},
    store::fence::Fence,
};
use futures::{future::BoxFuture, stream::BoxStream};
use kube::{Client, Resource, api::ApiResource};
use prometheus_client::registry::Registry;
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio_util::sync::CancellationToken;

pub(super) type Running = BoxFuture<'static, Result<(), OperatorError>>;
/// The author's own streams of objects that need a pass, each with their kind.
pub(super) type Triggers = Vec<(ApiResource, BoxStream<'static, ObjectName>)>;

/// The options that hold for all kinds of one operator.
pub(super) struct Options {
    pub(super) name: String,
    /// Empty: all.
    pub(super) namespaces: Vec<String>,
    pub(super) labels: Option<String>,
    pub(super) concurrency: u16,
    pub(super) resync: Option<Duration>,
    pub(super) grace: Duration,
    pub(super) registry: Arc<Mutex<Registry>>,
    pub(super) metrics: bool,
    pub(super) object_metrics: bool,
}

pub(super) struct Environment {
    pub(super) options: Options,
    pub(super) client: Client,
    pub(super) problems: Arc<Problems>,
    pub(super) kinds: Vec<ApiResource>,
    pub(super) controller_metrics: ControllerMetrics,
    /// Each kind's controller takes its own when it starts.
    pub(super) triggers: Mutex<Triggers>,
    /// The process is to shut down.
    pub(super) stop: CancellationToken,
}

impl Environment {
    pub(super) fn metrics_name<K: Resource<DynamicType = ()>>(&self) -> String {
        name_among(&ApiResource::erase::<K>(&()), &self.kinds)
    }
}

/// A reconciler with its controller, or a task of the author's. The operator owns them until it runs.
pub(super) trait Part: Send {
    /// The kind that it reconciles. `None` for a task.
    fn kind(&self) -> Option<ApiResource>;

    /// Waits until it has what it needs to start, such as the CRD and the right to watch. A standby does this
    /// too, so that it is unready for the same causes as the leader.
    fn check(&self, environment: &Arc<Environment>) -> BoxFuture<'static, ()>;

    /// Works until it has shut down.
    fn start(self: Box<Self>, environment: &Arc<Environment>, fence: &Fence) -> Running;
}
