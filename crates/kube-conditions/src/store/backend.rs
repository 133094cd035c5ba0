use super::{
    api::Api,
    clock::{Clock, SystemClock},
    event_queue::EventQueue,
};
use crate::metrics::{Meter, NoMetrics};
use std::sync::Arc;

/// Everything outside the process, and the name under which we write to it.
///
/// A reporter or a status writer has one, which all its objects share. No other code reaches the
/// API server, the wall clock or randomness, so a test can replace all three.
pub(crate) struct Backend {
    pub(crate) api: Arc<dyn Api>,
    pub(crate) clock: Arc<dyn Clock>,
    /// The field manager, and the source of events.
    pub(crate) manager: String,
    /// The instance that events name as their source.
    pub(super) pod_name: Option<String>,
    pub(crate) events: EventQueue,
    pub(crate) meter: Box<dyn Meter>,
}

impl Backend {
    /// Uses `client` and the system's clock.
    pub(crate) fn new(client: kube::Client, manager: String) -> Self {
        Self::with(Arc::new(client), Arc::new(SystemClock), manager)
    }

    pub(crate) fn with(api: Arc<dyn Api>, clock: Arc<dyn Clock>, manager: String) -> Self {
        let pod_name = std::env::var("HOSTNAME").ok().filter(|pod| !pod.is_empty());
        Self { api, clock, manager, pod_name, events: EventQueue::new(), meter: Box::new(NoMetrics) }
    }
}
