//! From all that is known of an object to the status to store, and to what follows from storing it.

mod report;
mod status_builder;

use super::{
    FailureSummary, Notice,
    operation::OperationResult,
    pending::{LocalOperation, PendingChanges},
    report::{ObjectSnapshot, PassReport, StatusRules},
    timing::Now,
};
use crate::model::{CommonStatus, record::Record};
use report::ReportPlanner;
use status_builder::StatusBuilder;
use std::{sync::Arc, time::Duration};

/// The end of an operation whose record is no longer ours may cause no write, and so no pass.
const RECHECK_WHILE_DISPLACED: Duration = Duration::from_secs(10);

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

/// All that a plan depends on besides the [`PendingChanges`].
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

impl PendingChanges {
    /// Lays what we know over the snapshot, which [`observe`](Self::observe) has seen.
    pub(crate) fn plan(&self, input: PlanInput<'_>) -> Plan {
        let PlanInput { rules, snapshot, requester, now, .. } = input;
        let record = self.record(&rules.timing);
        // If the record is not at our attempt, another process has taken over. Writing our view would start a fight.
        let running = self.operation.as_deref().filter(|_| self.is_running());
        let displaced =
            running.is_some_and(|ours| record.as_ref().is_none_or(|record| !record.is_at(&ours.record)));
        let superseded =
            displaced || self.report.as_deref().is_some_and(|report| has_newer_result(snapshot, report));
        let resync = now.jitter(rules.timing.resync);
        let mut plan = Plan {
            settles_report: superseded || requester != Requester::Pause || self.has_result(),
            superseded,
            next_pass: if displaced { resync.min(RECHECK_WHILE_DISPLACED) } else { resync },
            notices: self.operation.as_deref().and_then(LocalOperation::notice).into_iter().collect(),
            ..Plan::default()
        };
        plan.failure = self.failure().filter(|_| plan.settles_report).cloned();
        let mut builder = StatusBuilder::new(input);
        if let Some(report) = self.report.as_deref().filter(|_| plan.settles_report && !superseded) {
            // A report to show, with any result or checkpoint.
            ReportPlanner { pending: self, report, input }.plan(record, &mut builder, &mut plan);
        } else if self.has_result() {
            // Only a result: the conditions that a pass computes stay as they are.
            builder.put_async_operation(record.as_deref(), None);
            builder.put_last_operation(record.as_deref(), None);
            plan.record = builder.put_record(record);
        } else if self.owns_record() {
            // Only a checkpoint.
            plan.record = builder.put_record(record);
        }
        if snapshot.is_paused() {
            builder.put_declared(&self.conditions, snapshot.generation);
            builder.put_ready_while_paused();
        }
        builder.put_paused();
        plan.status = builder.status;
        plan
    }
}

/// A stored generation above the object's own came with a backup, and doesn't count.
fn has_newer_result(snapshot: &ObjectSnapshot, report: &PassReport) -> bool {
    let stored = snapshot.status.observed_generation;
    stored.is_some_and(|stored| stored > report.start.generation && stored <= snapshot.generation)
}

impl LocalOperation {
    fn notice(&self) -> Option<Notice> {
        let name = &self.record.name;
        Some(match &self.result.as_ref()?.0 {
            OperationResult::Succeeded => Notice::normal("OperationSucceeded", format!("{name} succeeded")),
            OperationResult::NotBegun => return None,
            OperationResult::Cancelled => {
                Notice::normal("OperationCancelled", format!("{name} was cancelled"))
            }
            OperationResult::Failed(failure) | OperationResult::Interrupted(failure) => {
                Notice::warning("OperationFailed", format!("{name} failed: {}", failure.message))
            }
        })
    }
}
