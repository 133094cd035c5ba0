use crate::{
    policy::FailureSummary,
    store::{WriteError, WriteErrorKind},
};
use kube::runtime::controller::Action;
use std::{sync::Arc, time::Duration};

/// A pass failed, or its result could not be stored. Its text is redacted, and is logged already.
///
/// It knows when to try again: give the controller [`error_policy`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ReconcileError {
    message: String,
    write_error: Option<WriteErrorKind>,
    retry_after: Duration,
}

impl ReconcileError {
    pub(super) fn of_pass(failure: FailureSummary, retry_after: Duration) -> Self {
        Self { message: failure.message, write_error: None, retry_after }
    }

    /// `message` is the error's text, redacted.
    pub(super) fn of_write(error: &WriteError, message: String, retry_after: Duration) -> Self {
        Self { message, write_error: Some(error.kind()), retry_after }
    }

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
