//! What the reporter measures. With the feature `metrics`, it goes to a Prometheus registry.

#[cfg(feature = "metrics")]
pub(crate) mod prometheus;

use crate::model::CommonStatus;
use k8s_openapi::jiff::Timestamp;

/// Takes a reporter's measurements. Each method ignores them by default.
pub(crate) trait Meter: Send + Sync {
    /// A newer version of an object is known. There is no `before` for the first that this process sees.
    fn object_changed(
        &self,
        _uid: &str,
        _namespace: Option<&str>,
        _name: &str,
        _before: Option<CommonStatus>,
        _after: CommonStatus,
        _deleted: Option<Timestamp>,
    ) {
    }

    fn object_gone(&self, _uid: &str, _deleted: Option<Timestamp>) {}

    fn status_write(&self, _result: WriteResult) {}

    #[cfg(feature = "runtime")]
    fn tracked_objects(&self, _count: usize) {}

    #[cfg(feature = "runtime")]
    fn operation_started(&self, _name: &str) {}

    #[cfg(feature = "runtime")]
    fn operation_ended(&self, _name: &str, _outcome: &str, _took: std::time::Duration) {}
}

/// The meter of a status writer, and of a reporter that has no registry.
pub(crate) struct NoMetrics;

impl Meter for NoMetrics {}

/// What became of one attempt to write status.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WriteResult {
    Sent,
    Skipped,
    Deferred,
    Conflict,
    Failed,
}
