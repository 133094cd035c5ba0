//! What all objects of one reporter share.

use super::computed::ComputeFields;
use crate::{
    children::ChildContext,
    operations::OperationPool,
    policy::{self, Failure, FailureSummary, report::StatusRules},
    redact::Redactor,
    store::Backend,
};
use kube::api::ApiResource;
use std::{sync::Arc, time::Duration};

/// The settings of one reporter, and the cache and operation slots that its objects share.
///
/// It doesn't depend on the kind's Rust type.
pub(super) struct ReporterContext {
    pub(super) backend: Arc<Backend>,
    pub(super) resource: Arc<ApiResource>,
    pub(super) rules: StatusRules,
    pub(super) pass_timeout: Duration,
    pub(super) compute_fields: Option<ComputeFields>,
    pub(super) children: Arc<ChildContext>,
    pub(super) operations: Arc<OperationPool>,
}

impl ReporterContext {
    /// What every pass's redaction starts from.
    pub(super) fn redactor(&self) -> &Redactor {
        &self.operations.redactor
    }

    pub(super) fn summarize(&self, failure: Failure, redactor: &Redactor) -> FailureSummary {
        policy::summarize(failure, &self.operations.classifiers, redactor)
    }
}
