//! From a finished pass to what is stored for it. No I/O.

use super::{kind::ReportedKind, outcome::Outcome, pass::Pass};
use crate::{
    model::names::reason,
    operations::Job,
    policy::{
        Failure, FailureClass, FailureSummary, Notice,
        operation::OperationRequest,
        report::{Explanation, ObservedCondition, PassReport, PassResult},
    },
    redact::{Redactor, SecretSet},
    store::{
        lock,
        merge::{self, Fields},
        status::own_fields,
    },
};
use std::sync::Arc;

/// All that a pass has reported, redacted. The lifecycle moves it into the object's state.
pub(super) struct PassOutput<S> {
    pub(super) report: PassReport,
    pub(super) conditions: Vec<ObservedCondition>,
    pub(super) fields: Option<Fields>,
    pub(super) notices: Vec<Notice>,
    pub(super) job: Option<Job<S>>,
    pub(super) redactor: Redactor,
    /// The secrets that this pass read or was given, each set with the name of its source.
    pub(super) secrets: Vec<(String, Arc<SecretSet>)>,
}

impl<K: ReportedKind> Pass<K> {
    /// `has_applied`: it ran the author's `apply`, and so may have set every type that is named at run time.
    pub(super) fn finish(
        mut self,
        result: Result<Outcome, Failure>,
        has_applied: bool,
    ) -> PassOutput<K::Status> {
        let (left_early, secrets) = (result.is_err(), self.secret_sets());
        secrets.iter().for_each(|(_, set)| self.redactor.add_set(set.clone()));
        if self.redactor.has_secrets() {
            self.redactor.never_hide(self.children.names());
        }
        let conditions = self.observed_conditions(left_early);
        let prefixed_types = (has_applied && result.is_ok()).then(|| self.prefixed_types(&conditions));
        let (fields, serialize_failure) = match self.changed_fields() {
            Ok(fields) => (fields, None),
            Err(error) => (None, Some(self.children.parent().malformed(&error).into())),
        };
        let (result, wait) = self.result(result, serialize_failure);

        let Self { context, redactor, start, children, recheck, .. } = self;
        let mut children = children.summary();
        if matches!(&result, PassResult::Failed(failure) if failure.is_terminal()) {
            children.poll_for_hidden_failures();
        }
        let job = lock(&self.job).take();
        let report = PassReport {
            start,
            result,
            left_early,
            keyed: self.keyed,
            prefixed_types,
            unready_children: children.waits_for(&redactor).map(|text| redactor.message(&text)),
            request: job.as_ref().map(|Job { spec, .. }| OperationRequest {
                operation: spec.operation.clone(),
                new_id: context.backend.clock.new_id(),
            }),
            recheck,
            poll: children.poll,
            waits_with_backoff: wait.filter(|wait| wait.retry_after.is_some() || recheck.is_none()),
        };
        let notices = self.notices.into_iter().map(|notice| notice.redacted(&redactor)).collect();
        PassOutput { report, conditions, fields, notices, job, redactor, secrets }
    }

    /// How the pass ended and, if it waits for something that may trigger no pass, the wait to retry with backoff.
    ///
    /// The author's own failure comes first. A child's failure comes before any wait.
    fn result(
        &self,
        ended: Result<Outcome, Failure>,
        serialize_failure: Option<Failure>,
    ) -> (PassResult, Option<FailureSummary>) {
        let summarize = |failure| self.context.summarize(failure, &self.redactor);
        let ended = match ended.map_err(summarize) {
            Err(failure) if failure.class != FailureClass::Waiting => {
                return (PassResult::Failed(failure), None);
            }
            ended => ended,
        };
        let other_failure = serialize_failure.or_else(|| self.children.summary().failure(&self.redactor));
        match (other_failure, ended) {
            (Some(failure), _) => (PassResult::Failed(summarize(failure)), None),
            (None, Ok(Outcome::Done)) => (PassResult::Done, None),
            (None, Ok(Outcome::Waiting { reason, message })) => {
                // The end of an operation sets off a pass by itself.
                let wait = lock(&self.job)
                    .is_none()
                    .then(|| FailureSummary { class: FailureClass::Waiting, ..Default::default() });
                (PassResult::Waiting(Explanation { reason, message: self.redactor.message(&message) }), wait)
            }
            (None, Err(wait)) => {
                let reason = wait.reason.clone().unwrap_or_else(|| reason::PROGRESSING.into());
                (PassResult::Waiting(Explanation { reason, message: wait.message.clone() }), Some(wait))
            }
        }
    }

    /// What the pass did to the author's fields, as a merge patch. `None` if it never asked to change them.
    fn changed_fields(&self) -> serde_json::Result<Option<Fields>> {
        let diff = |edited| Ok(merge::diff(&own_fields(&self.stored)?, &own_fields(edited)?));
        self.edited.as_ref().map(diff).transpose()
    }
}
