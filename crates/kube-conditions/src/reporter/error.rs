use crate::{
    model::{Reason, names::reason},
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
    reason: Option<Reason>,
    write_error: Option<WriteErrorKind>,
    pub(crate) retry_after: Duration,
}

impl ReconcileError {
    pub(super) fn of_pass(failure: FailureSummary, retry_after: Duration) -> Self {
        let reason = failure.reason.unwrap_or_else(|| reason::RECONCILE_ERROR.into());
        Self { message: failure.message, reason: Some(reason), write_error: None, retry_after }
    }

    /// `message` is the error's text, redacted.
    pub(super) fn of_write(error: &WriteError, message: String, retry_after: Duration) -> Self {
        Self { message, reason: None, write_error: Some(error.kind()), retry_after }
    }

    /// The requeue that this object's backoff calls for.
    pub fn action(&self) -> Action {
        Action::requeue(self.retry_after)
    }

    /// The reason that status shows for the pass's failure. `None` if it is the write that failed.
    pub fn reason(&self) -> Option<&Reason> {
        self.reason.as_ref()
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
