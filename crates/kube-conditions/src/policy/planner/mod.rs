//! From all that is known of an object to the status to store, and to what follows from storing it.

mod report;
mod status_builder;

use super::{
    Notice, Plan, PlanInput, Requester,
    operation::OperationResult,
    pending::{LocalOperation, PendingChanges},
    report::{ObjectSnapshot, PassReport},
};
use report::ReportPlanner;
use status_builder::StatusBuilder;
use std::time::Duration;

/// How often a pass runs once another process has taken our running operation over. When our work ends there
/// may be nothing to write, and so nothing that would trigger a pass.
const RECHECK_WHILE_DISPLACED: Duration = Duration::from_secs(10);

impl PendingChanges {
    /// Applies the pending changes to the snapshot, which must have gone through [`observe`](Self::observe).
    pub(crate) fn plan(&self, input: PlanInput<'_>) -> Plan {
        let PlanInput { rules, snapshot, requester, now, .. } = input;
        let record = self.record(&rules.timing);
        // If the record no longer shows our running attempt, another process has taken over. Writing our view
        // would make the two overwrite each other.
        let running = self.operation.as_deref().filter(|operation| operation.result.is_none());
        let displaced = running.is_some_and(|ours| {
            record.as_ref().is_none_or(|record| !record.is_same_attempt_and_state(&ours.record))
        });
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
        if plan.settles_report {
            plan.failure = self.failure().cloned();
        }
        let mut builder = StatusBuilder::new(input);
        if plan.settles_report
            && !superseded
            && let Some(report) = self.report.as_deref()
        {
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
