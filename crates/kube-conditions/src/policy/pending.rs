//! What one process knows of one object beyond what is stored.
//!
//! The stored status is the authority. This only lays over it what isn't stored yet, so
//! that a plan can be made again from any newer version after a conflict or a lost reply.
//!
//! A pass calls `begin` and `report`. Each write then goes `plan`, `sending`, `stored`.

use super::{
    FailureSummary, Plan,
    operation::OperationResult,
    report::{ObjectSnapshot, ObservedCondition, PassReport, PassResult, PassStart, StatusRules},
    timing::{Backoff, Now, Timing},
};
use crate::model::record::{Record, State};
use std::sync::Arc;

#[derive(Debug, Default)]
pub(crate) struct PendingChanges {
    pub(super) uid: String,
    pub(super) task: Option<Box<LocalOperation>>,
    /// Kept while a write without a pass may need it.
    pub(super) report: Option<Box<PassReport>>,
    pub(super) seen: Vec<ObservedCondition>,
    pub(super) backoff: Option<Backoff>,
    /// As it was before the last report, in case that is overruled.
    earlier_backoff: Option<Backoff>,

    pub(crate) turn: Slot,
    unconfirmed: Vec<UnconfirmedStart>,
    /// For a CRD that prunes `lastHandledRetry`.
    handled_retry: Option<String>,
}

/// An operation of this process, from its start until its outcome is stored.
#[derive(Debug)]
pub(super) struct LocalOperation {
    pub(super) record: Record,
    pub(super) progress: Option<String>,
    pub(super) ended: Option<(OperationResult, Now)>,
}

/// A start that may be stored, although its work never began because no reply came.
#[derive(Debug)]
struct UnconfirmedStart {
    start: Arc<Record>,
    before: Option<Arc<Record>>,
}

/// Whether an operation may start, as far as other objects are concerned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Slot {
    #[default]
    Free,
    Queued,
    /// A slot is held for the next pass.
    Next,
    /// The process is shutting down.
    Closed,
}

impl PendingChanges {
    pub(crate) fn new(uid: String) -> Self {
        Self { uid, ..Self::default() }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.task.as_ref().is_some_and(|task| task.ended.is_none())
    }

    pub(crate) fn has_outcome(&self) -> bool {
        self.task.as_ref().is_some_and(|task| task.ended.is_some())
    }

    /// Whether a pass or an operation had a result that isn't stored yet.
    pub(crate) fn has_unstored(&self) -> bool {
        self.has_outcome() || (self.task.is_none() && self.report.is_some())
    }

    /// The record as it would be if all that we know were stored.
    pub(super) fn record(&self, snapshot: &ObjectSnapshot, timing: &Timing) -> Option<Arc<Record>> {
        let mut record = snapshot.status.operation.clone().filter(|record| record.uid == self.uid);
        if let Some(unconfirmed) = self.unconfirmed.iter().find(|unconfirmed| unconfirmed.is_stored(snapshot))
        {
            record.clone_from(&unconfirmed.before);
        }
        if let Some(task) = &self.task {
            task.lay_over(record.get_or_insert_with(|| Arc::new(task.record.clone())), timing);
        }
        if let Some(record) =
            record.as_mut().filter(|record| record.state == State::Running && !self.is_running())
        {
            Arc::make_mut(record).interrupt();
        }
        record
    }

    pub(crate) fn begin(&self, rules: &StatusRules, snapshot: &ObjectSnapshot) -> PassStart {
        let handled = [&snapshot.status.last_handled_retry, &self.handled_retry].contains(&&snapshot.retry);
        PassStart {
            generation: snapshot.generation,
            deleting: snapshot.deleting,
            retry: snapshot.retry.clone().filter(|_| !handled),
            record: self.record(snapshot, &rules.timing),
            running: self.is_running(),
        }
    }

    pub(crate) fn report(
        &mut self,
        rules: &StatusRules,
        report: PassReport,
        seen: Vec<ObservedCondition>,
        now: Now,
    ) {
        self.earlier_backoff = self.backoff;
        let last = self.backoff.filter(|_| report.pass_start.retry.is_none());
        self.backoff = report
            .fault()
            .map(|fault| Backoff::next(last, fault, report.pass_start.generation, &rules.timing, now));
        self.seen.retain(|old| seen.iter().all(|new| new.type_ != old.type_));
        self.seen.extend(seen);
        self.report = Some(Box::new(report));
    }

    /// The last pass's result can't be stored as it is, and shows as this failure instead.
    pub(crate) fn overrule(&mut self, rules: &StatusRules, fault: FailureSummary, now: Now) {
        if let Some(mut report) = self.report.take() {
            self.backoff = self.earlier_backoff;
            report.end = PassResult::Failed(fault);
            self.report(rules, *report, Vec::new(), now);
        }
    }

    /// Whether an operation ended while the last pass ran. Another pass follows at once, so unless
    /// this one has a failure or a new generation to tell of, storing its view would waste a write.
    pub(crate) fn is_overtaken(&self, snapshot: &ObjectSnapshot) -> bool {
        self.report.as_deref().is_some_and(|report| {
            report.pass_start.running
                && !self.is_running()
                && report.fault().is_none()
                && snapshot.status.observed_generation == Some(report.pass_start.generation)
        })
    }

    /// What the last pass failed with.
    pub(crate) fn fault(&self) -> Option<&FailureSummary> {
        self.report.as_ref()?.fault()
    }

    /// `plan` was made from `facts`, and is about to be sent.
    pub(crate) fn sending(&mut self, plan: &Plan, snapshot: &ObjectSnapshot) {
        if let Some(start) = &plan.start {
            self.unconfirmed.retain(|unconfirmed| unconfirmed.is_stored(snapshot));
            self.unconfirmed
                .push(UnconfirmedStart { start: start.clone(), before: plan.before_start.clone() });
        }
    }

    /// The server has all that `plan` says. If it starts an operation, the work begins now.
    pub(crate) fn stored(&mut self, plan: &Plan) {
        self.task.take_if(|task| task.ended.is_some());
        if let Some(start) = &plan.start {
            self.task =
                Some(Box::new(LocalOperation { record: Record::clone(start), progress: None, ended: None }));
            self.unconfirmed = Vec::new();
        }
        if !plan.settles_report {
            return;
        }
        self.seen = Vec::new();
        if let Some(retry) = self.report.as_mut().and_then(|report| report.pass_start.retry.take()) {
            self.handled_retry = Some(retry);
        }
        if self.task.is_none() && !plan.queued {
            self.report = None;
        }
    }

    pub(crate) fn set_progress(&mut self, progress: String) {
        if let Some(task) = &mut self.task {
            task.progress = Some(progress);
        }
    }

    pub(crate) fn set_checkpoint(&mut self, checkpoint: String) {
        if let Some(task) = &mut self.task {
            task.record.checkpoint = Some(checkpoint);
        }
    }

    pub(crate) fn end(&mut self, ending: OperationResult, now: Now) {
        if let Some(task) = &mut self.task {
            task.ended = Some((ending, now));
        }
    }
}

impl UnconfirmedStart {
    /// The time of the start counts too: an earlier process may have made, and run, the same attempt.
    fn is_stored(&self, snapshot: &ObjectSnapshot) -> bool {
        snapshot.status.operation.as_ref() == Some(&self.start)
    }
}

impl LocalOperation {
    fn lay_over(&self, stored: &mut Arc<Record>, timing: &Timing) {
        // Otherwise the outcome is stored already, or another process has gone on without it.
        let is_open = stored.id == self.record.id
            && (stored.state == State::Running || (stored.resumable && self.is_definite()));
        if stored.is_at(&self.record) && stored.checkpoint != self.record.checkpoint {
            Arc::make_mut(stored).checkpoint.clone_from(&self.record.checkpoint);
        }
        if let Some((ending, now)) = self.ended.as_ref().filter(|_| is_open) {
            Arc::make_mut(stored).end(ending, timing, *now);
        }
    }

    fn is_definite(&self) -> bool {
        matches!(self.ended, Some((OperationResult::Succeeded | OperationResult::Failed(_), _)))
    }
}
