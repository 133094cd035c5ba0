//! From an error or a panic to what status may show of it.

use super::failure::{Failure, FailureClass, FailureSummary};
use crate::{
    model::Classifier,
    redact::{Redactor, message},
};
use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// What an error may fill of a log line. The cause is in there even when status has to cut it.
const LOG_LIMIT: usize = 256 * 1024;

/// Logs the failure whole, and gives it as status may show it.
pub(crate) fn summarize(failure: Failure, classifiers: &[Classifier], redactor: &Redactor) -> FailureSummary {
    // This runs the author's `Display`, `source` and `Drop`.
    let summary = catch_unwind(AssertUnwindSafe(move || failure.classify(classifiers)))
        .unwrap_or_else(|payload| panicked("printing an error", &*payload).classify(&[]));
    let whole = redactor.whole(&summary.message);
    let reason = summary.reason.as_ref().map(|reason| reason.as_str());
    let error = message::cut(&whole, LOG_LIMIT);
    match summary.class {
        FailureClass::Waiting => tracing::debug!(reason, ?error, "waits"),
        _ => tracing::warn!(reason, terminal = summary.is_terminal(), ?error, "failed"),
    }
    FailureSummary { message: redactor.shorten(&whole, usize::MAX), ..summary }
}

pub(crate) fn panicked(who: &str, payload: &(dyn Any + Send)) -> Failure {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    format!("{who} panicked: {}", text.unwrap_or("no message")).into()
}
