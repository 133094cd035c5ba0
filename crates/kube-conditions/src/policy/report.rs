//! What goes into a decision: the reporter's rules, the stored object, and how a pass went.

use super::{
    FailureSummary, keys::OperationName, operation::OperationRequest, start::PassStart, timing::Timing,
};
use crate::model::{CommonStatus, ConditionStatus, Declaration, Reason, names};
use std::{collections::BTreeSet, time::Duration};

/// The types that the reporter computes, but for `Synced`, which an author may rename.
pub(crate) const COMPUTED_TYPES: [&str; 6] = [
    names::READY,
    names::RECONCILING,
    names::STALLED,
    names::PAUSED,
    names::ASYNC_OPERATION,
    names::LAST_ASYNC_OPERATION,
];

/// The author's choices that shape status. A reporter has one set, fixed when it is built.
#[derive(Clone, Debug)]
pub(crate) struct StatusRules {
    pub(crate) declaration: Declaration,
    pub(crate) timing: Timing,
    pub(crate) ready_follows_pass: bool,
    pub(crate) message_limit: usize,
    /// The field by which the author's predicate pauses an object, such as `spec.suspend`.
    pub(crate) pause_field: String,
}

impl StatusRules {
    /// Whether the reporter writes conditions of this type.
    pub(crate) fn owns(&self, type_: &str) -> bool {
        COMPUTED_TYPES.contains(&type_)
            || type_ == self.declaration.synced()
            || self.declaration.find(type_).is_some_and(|declared| !declared.external)
    }
}

/// One stored version of an object, without its spec and the author's own fields.
///
/// It is made afresh from the newest version for each decision, and is cheap to make.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ObjectSnapshot {
    /// Its `resourceVersion`, unless that is no number.
    pub(crate) version: Option<u64>,
    pub(crate) generation: i64,
    pub(crate) deleting: bool,
    pub(crate) paused_by_annotation: bool,
    /// By the author's predicate, as the last pass found.
    pub(crate) paused_by_field: bool,
    /// The retry annotation.
    pub(crate) retry: Option<String>,
    /// The operations that the annotation names as unsafe to repeat, and started.
    pub(crate) started: BTreeSet<String>,
    pub(crate) status: CommonStatus,
}

impl ObjectSnapshot {
    pub(crate) fn is_paused(&self) -> bool {
        self.paused_by_annotation || self.paused_by_field
    }
}

/// The reason and the message of a condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Explanation {
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

impl Explanation {
    pub(crate) fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

/// How the author's code ended a pass.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PassResult {
    Done,
    Waiting(Explanation),
    Failed(FailureSummary),
}

/// A declared condition as a pass evaluated it, until it is stored.
#[derive(Clone, Debug)]
pub(crate) struct ObservedCondition {
    pub(crate) type_: String,
    /// `None`: the pass has unset it.
    pub(crate) value: Option<(ConditionStatus, Explanation)>,
    pub(crate) generation: i64,
}

/// How a pass went. All text in it is redacted.
///
/// [`PendingChanges`](super::pending::PendingChanges) keeps the last one for as long as a write may need it.
#[derive(Clone, Debug)]
pub(crate) struct PassReport {
    pub(crate) start: PassStart,
    pub(crate) result: PassResult,
    /// The author's code ended with `Err`, be that a failure or a wait.
    pub(crate) left_early: bool,
    /// The types with a declared prefix that it set. `None` if `apply` didn't run to its end, so some may be missing.
    pub(crate) prefixed_types: Option<Vec<String>>,
    /// A message about the children that are not healthy yet.
    pub(crate) unready_children: Option<String>,
    pub(crate) request: Option<OperationRequest>,
    /// The operations with a key that it asked for, or found done.
    pub(crate) keyed: Vec<OperationName>,
    /// When the author wants the next pass, unless the backoff decides.
    pub(crate) recheck: Option<Duration>,
    /// The next pass comes no later than this, since it depends on something that nothing watches.
    pub(crate) poll: Option<Duration>,
    /// It waits for something that may set off no pass, and is tried again as this failure would be.
    pub(crate) waits_with_backoff: Option<FailureSummary>,
}

impl PassReport {
    pub(crate) fn failure(&self) -> Option<&FailureSummary> {
        match &self.result {
            PassResult::Failed(failure) => Some(failure),
            PassResult::Done | PassResult::Waiting(_) => None,
        }
    }
}
