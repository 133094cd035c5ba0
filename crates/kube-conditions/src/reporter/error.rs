use crate::store::WriteErrorKind;
use kube::runtime::controller::Action;
use std::{sync::Arc, time::Duration};

/// A pass failed, or its result could not be stored. Its text is redacted, and is logged already.
///
/// It knows when to try again: give the controller [`error_policy`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ReconcileError {
    pub(super) message: String,
    pub(super) write_error: Option<WriteErrorKind>,
    pub(super) retry_after: Duration,
}

impl ReconcileError {
    /// The requeue that this object's backoff calls for.
    pub fn action(&self) -> Action {
        Action::requeue(self.retry_after)
    }

    /// Why status could not be written. `None` if the pass itself failed, and status says so.
    pub fn write_error_kind(&self) -> Option<WriteErrorKind> {
        self.write_error
    }
}

/// The error policy for `Controller::run`. It follows each object's own backoff.
pub fn error_policy<K, Context>(_: Arc<K>, error: &ReconcileError, _: Arc<Context>) -> Action {
    error.action()
}
