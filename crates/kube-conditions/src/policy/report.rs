//! What goes into a decision: the reporter's rules, the stored object, and how a pass went.

use super::{FailureSummary, operation::OperationRequest, timing::Timing};
use crate::model::{CommonStatus, ConditionStatus, Declaration, Reason, record::Record};
use std::{sync::Arc, time::Duration};

#[derive(Clone, Debug)]
pub(crate) struct StatusRules {
    pub(crate) declaration: Declaration,
    pub(crate) timing: Timing,
    pub(crate) ready_follows_pass: bool,
    pub(crate) message_limit: usize,
}

/// One version of an object, without its spec and the author's own fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ObjectSnapshot {
    pub(crate) generation: i64,
    pub(crate) deleting: bool,
    pub(crate) paused: bool,
    /// The retry annotation.
    pub(crate) retry: Option<String>,
    pub(crate) status: CommonStatus,
}

/// Where things stood when a pass began.
#[derive(Clone, Debug)]
pub(crate) struct PassStart {
    pub(crate) generation: i64,
    pub(crate) deleting: bool,
    /// A value of the retry annotation that has not been acted on.
    pub(crate) retry: Option<String>,
    pub(crate) record: Option<Arc<Record>>,
    pub(crate) running: bool,
}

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

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PassResult {
    Done,
    Waiting(Explanation),
    Failed(FailureSummary),
}

/// A declared condition as a pass evaluated it.
#[derive(Clone, Debug)]
pub(crate) struct ObservedCondition {
    pub(crate) type_: String,
    pub(crate) status: ConditionStatus,
    pub(crate) note: Explanation,
    pub(crate) generation: i64,
}

/// How a pass went. All text in it is redacted.
#[derive(Clone, Debug)]
pub(crate) struct PassReport {
    pub(crate) pass_start: PassStart,
    pub(crate) end: PassResult,
    /// What the children that are not healthy yet have to say.
    pub(crate) rolling: Option<String>,
    pub(crate) request: Option<OperationRequest>,
    pub(crate) recheck: Option<Duration>,
}

impl PassReport {
    pub(crate) fn fault(&self) -> Option<&FailureSummary> {
        match &self.end {
            PassResult::Failed(fault) => Some(fault),
            PassResult::Done | PassResult::Waiting(_) => None,
        }
    }
}
