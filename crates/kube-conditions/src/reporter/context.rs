//! What all objects of one reporter share.

use super::{
    children::HealthRules,
    computed::ComputeFields,
    operations::{Operations, Wakeups},
    test_support::Work,
    watches::{NamedObjects, Watches},
};
use crate::{
    model::{Classifier, Redactor, message},
    policy::{Failure, FailureClass, FailureSummary, report::StatusRules},
    store::{Backend, target::Target},
};
use kube::api::ApiResource;
use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

/// What an error may fill of a log line. The cause is in there even when status has to cut it.
const LOG_LIMIT: usize = 256 * 1024;

/// Gives what runs in place of an operation's work: the same behind a fence, or what a test says.
pub(super) type InterceptWork = Box<dyn Fn(Work) -> Work + Send + Sync>;

/// The options of one reporter, and what its objects compete for or signal through.
///
/// The reporter, its objects and their operations' tasks all hold it, so it outlives a reporter
/// that is dropped while work still runs. It doesn't depend on the kind.
pub(super) struct ReporterContext {
    pub(super) backend: Arc<Backend>,
    pub(super) resource: Arc<ApiResource>,
    pub(super) rules: StatusRules,
    /// What every pass's redaction starts from.
    pub(super) redactor: Redactor,
    pub(super) classifiers: Vec<Classifier>,
    pub(super) health_rules: HealthRules,
    pub(super) compute_fields: Option<ComputeFields>,
    pub(super) is_namespaced: bool,
    pub(super) named: NamedObjects,
    /// `None` under a `Controller` of the author's own, which does the watching.
    pub(super) watches: Option<Box<Watches>>,
    pub(super) intercept_work: Option<InterceptWork>,
    pub(super) operations: Operations,
    pub(super) wakeups: Wakeups,
}

impl ReporterContext {
    pub(super) fn wake_all(&self, objects: Vec<Arc<Target>>) {
        for object in objects {
            self.wakeups.wake(&object);
        }
    }

    /// Logs the failure whole, and gives it as status may show it.
    pub(super) fn summarize(&self, failure: Failure, redactor: &Redactor) -> FailureSummary {
        let classify = move || {
            if let Some(variant) = failure.hidden_variant(&self.classifiers) {
                tracing::error!(
                    "this error counts as retryable, but seems to wrap the variant {variant}, which isn't. An \
                     #[error(transparent)] hides it: derive FailureReason on the outer enum too, with #[reason(transparent)]"
                );
            }
            failure.classify(&self.classifiers)
        };
        // That runs the author's `Display`, `source` and `Drop`.
        let summary = catch_unwind(AssertUnwindSafe(classify))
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
}

pub(super) fn panicked(who: &str, payload: &(dyn Any + Send)) -> Failure {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    format!("{who} panicked: {}", text.unwrap_or("no message")).into()
}
