//! A plan, and what it is made from. `planner` makes it.

use super::{
    FailureSummary, Notice, Now,
    report::{ObjectSnapshot, StatusRules},
};
use crate::model::{CommonStatus, record::Record};
use std::{sync::Arc, time::Duration};

/// Who asks for a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Requester {
    /// A pass has just reported. Only this starts operations.
    Pass,
    /// A pass found the object paused.
    Pause,
    /// An operation has news, the object's turn has come, or the process ends.
    Background,
}

/// Whether an operation may start, as far as the limit on operations across objects is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    /// Nobody has asked yet. A plan that would start an operation says that it needs a slot.
    Unclaimed,
    Claimed,
    /// None is free, and the object waits in the queue.
    Queued,
    /// One is held for the object's next pass.
    Reserved,
    /// An operation of a deleted object of the same name still runs.
    BehindNamesake,
    /// None may start: the process is shutting down, or the object has lost our finalizer.
    Closed,
}

/// All that a plan depends on besides the [`PendingChanges`](super::pending::PendingChanges).
#[derive(Clone, Copy)]
pub(crate) struct PlanInput<'a> {
    pub(crate) rules: &'a StatusRules,
    pub(crate) snapshot: &'a ObjectSnapshot,
    pub(crate) requester: Requester,
    pub(crate) slot: Slot,
    /// The rules' limit, or less for an object that is nearly too large to store.
    pub(crate) message_limit: usize,
    pub(crate) now: Now,
}

/// The status to store, and what is to happen once it is stored.
///
/// It holds for the one version that it was made from. After a conflict it is thrown away.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) status: CommonStatus,
    /// The record in `status`, if the plan put it there.
    pub(super) record: Option<Arc<Record>>,
    /// The operation whose work begins once this is stored.
    pub(crate) start: Option<Arc<Record>>,
    /// The record as it would be without that start.
    pub(super) before_start: Option<Arc<Record>>,
    /// It would start an operation. Don't store it: claim a slot, and plan again.
    pub(crate) needs_slot: bool,
    /// Storing this disposes of the last report: it shows that report, or the report is superseded.
    pub(super) settles_report: bool,
    /// A newer generation's result is stored, or another process has taken the operation over.
    pub(crate) superseded: bool,
    /// The object waits for a slot.
    pub(crate) queued: bool,
    /// The clean-up is done, so the finalizer may go.
    pub(crate) cleaned_up: bool,
    /// The failure of the pass that this shows.
    pub(crate) failure: Option<FailureSummary>,
    pub(crate) next_pass: Duration,
    pub(crate) notices: Vec<Notice>,
}
