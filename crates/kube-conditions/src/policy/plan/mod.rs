//! From all that is known of an object to the status to store, and to what follows from storing it.

mod status_builder;

use super::{
    Notice,
    operation::{OperationResult, StartDecision},
    pending::{LocalOperation, PendingChanges, Slot},
    report::{Explanation, ObjectSnapshot, PassReport, StatusRules},
    table::{Gates, OperationActivity, Row, TableInput},
    timing::Now,
};
use crate::model::{
    CommonStatus, ConditionStatus,
    names::{self, reason},
    record::Record,
    similarity,
};
use status_builder::StatusBuilder;
use std::{sync::Arc, time::Duration};

/// Why a write is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// A pass has just reported. Only this starts operations.
    Pass,
    /// A pass found the object paused.
    Pause,
    /// An operation has news, or the process ends.
    Background,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) status: CommonStatus,
    /// The operation whose work begins once this is stored.
    pub(crate) start: Option<Arc<Record>>,
    pub(super) before_start: Option<Arc<Record>>,
    /// Whether the last pass's result is part of this, or is void.
    pub(crate) settles_report: bool,
    /// A newer generation's result is stored, or another process has taken the operation over.
    pub(crate) superseded: bool,
    pub(crate) queued: bool,
    pub(crate) cleaned_up: bool,
    pub(crate) next_pass: Duration,
    pub(crate) notices: Vec<Notice>,
}

impl PendingChanges {
    pub(crate) fn plan(
        &self,
        rules: &StatusRules,
        snapshot: &ObjectSnapshot,
        cause: Cause,
        now: Now,
    ) -> Plan {
        let record = self.record(snapshot, &rules.timing);
        let task = self.task.as_deref();
        // Writing our own view back would start a fight with that process.
        let displaced = self.is_running()
            && task.zip(record.as_deref()).is_some_and(|(task, record)| !record.is_at(&task.record));
        let newer = |report: &&PassReport| {
            snapshot
                .status
                .observed_generation
                .is_some_and(|stored| stored > report.pass_start.generation && stored <= snapshot.generation)
        };
        let superseded = displaced || self.report.as_deref().filter(newer).is_some();
        let mut plan = Plan {
            status: CommonStatus::default(),
            start: None,
            before_start: None,
            settles_report: superseded || cause != Cause::Pause || self.has_outcome(),
            superseded,
            queued: false,
            cleaned_up: false,
            next_pass: now.jitter(rules.timing.resync),
            notices: task.and_then(LocalOperation::notice).into_iter().collect(),
        };
        let mut builder = StatusBuilder::new(rules, snapshot, now);
        match self.report.as_deref() {
            Some(report) if plan.settles_report && !superseded => {
                ReportPlanner { pending: self, rules, snapshot, report, cause, now }.settle(
                    record,
                    &mut builder,
                    &mut plan,
                );
            }
            _ if self.has_outcome() => {
                builder.put_async_operation(record.as_deref(), None);
                builder.put_last_operation(record.as_deref(), None);
                builder.status.operation = record;
            }
            _ => {}
        }
        builder.put_paused(snapshot);
        plan.status = builder.status;
        plan
    }
}

impl LocalOperation {
    fn notice(&self) -> Option<Notice> {
        let name = &self.record.name;
        Some(match &self.ended.as_ref()?.0 {
            OperationResult::Succeeded => Notice::normal("OperationSucceeded", format!("{name} succeeded")),
            OperationResult::Cancelled => {
                Notice::normal("OperationCancelled", format!("{name} was cancelled"))
            }
            OperationResult::Failed(fault) | OperationResult::Interrupted(fault) => {
                Notice::warning("OperationFailed", format!("{name} failed: {}", fault.message))
            }
        })
    }
}

/// Bringing a pass's report into the status.
struct ReportPlanner<'a> {
    pending: &'a PendingChanges,
    rules: &'a StatusRules,
    snapshot: &'a ObjectSnapshot,
    report: &'a PassReport,
    cause: Cause,
    now: Now,
}

impl ReportPlanner<'_> {
    fn settle(&self, ended: Option<Arc<Record>>, builder: &mut StatusBuilder<'_>, plan: &mut Plan) {
        let Self { pending, rules, snapshot, report, .. } = *self;
        let generation = report.pass_start.generation;
        let mut record = ended.clone();
        let activity = self.advance(&mut record, plan);
        let last_done = self.last_done();
        let progress =
            pending.task.as_ref().filter(|_| plan.start.is_none()).and_then(|task| task.progress.as_deref());

        builder.put_declared(&pending.seen, generation);
        let declared = builder.status.conditions.clone();
        let gates = Gates::read(rules, &declared, generation);
        let situation = TableInput {
            report,
            record: record.as_deref(),
            activity,
            progress,
            gates,
            deleting: snapshot.deleting,
            error: self.error(),
        };
        let row = situation.row();
        let (done, complaint) = (row == Row::Done, situation.complaint(&row));
        let (ready, note, ready_generation) = situation.ready(rules, &row, last_done);
        builder.put(names::READY, ready, note.reason.as_str(), &note.message, ready_generation);
        builder.put_synced(complaint.as_ref(), generation);
        builder.put_row(&row, snapshot.deleting, generation);
        self.tell_of_error(situation.error, builder, plan);

        if let Some(record) = record.as_mut().filter(|record| done && !record.closed) {
            Arc::make_mut(record).close();
        }
        builder.put_async_operation(record.as_deref(), progress);
        builder.put_last_operation(ended.as_deref(), done.then_some(generation));
        builder.status.operation = record;
        builder.status.observed_generation = Some(generation);
        builder.status.last_done_generation =
            if done && !report.pass_start.deleting { Some(generation) } else { last_done };
        if report.pass_start.retry.is_some() {
            builder.status.last_handled_retry.clone_from(&report.pass_start.retry);
        }
        plan.cleaned_up = done && report.pass_start.deleting;
        plan.queued = matches!(activity, OperationActivity::Queued | OperationActivity::NextInQueue);
    }

    /// Moves the record on, and says when the next pass is due.
    fn advance(&self, record: &mut Option<Arc<Record>>, plan: &mut Plan) -> OperationActivity {
        let Self { pending, snapshot, report, now, .. } = *self;
        let pass_start = &report.pass_start;
        let unmoved = match (&pass_start.record, &*record) {
            (Some(then), Some(now)) => then.is_at(now),
            (then, now) => then.is_none() && now.is_none(),
        };
        let overlapped = pass_start.running || !unmoved;
        if let Some(record) = record {
            if snapshot.deleting && !record.cleanup && record.failure.is_some() {
                Arc::make_mut(record).failure = None;
            }
            if pass_start.retry.is_some()
                && pass_start.retry != snapshot.status.last_handled_retry
                && !overlapped
            {
                Arc::make_mut(record).release();
            }
        }
        plan.next_pass = match pending.backoff {
            Some(backoff) => now.until(backoff.due),
            None => report.recheck.unwrap_or(plan.next_pass),
        };
        let request = match &report.request {
            _ if pending.is_running() => return OperationActivity::Running,
            _ if overlapped => {
                plan.next_pass = Duration::ZERO;
                return OperationActivity::Ended;
            }
            Some(request) if report.fault().is_none() => request,
            _ => return OperationActivity::Idle,
        };
        let current = (snapshot.generation, snapshot.deleting, snapshot.paused)
            == (pass_start.generation, pass_start.deleting, false);
        match (request.answer(record.as_deref(), pass_start, now), pending.turn) {
            (StartDecision::Blocked, _) => OperationActivity::Held,
            (StartDecision::NotBefore(at), _) => {
                plan.next_pass = plan.next_pass.min(now.until(at));
                OperationActivity::Held
            }
            (StartDecision::AlreadySucceeded, _) => {
                // Looking again after as long as it has taken so far doubles the delay each time.
                let since = record.as_ref().and_then(|record| record.started_at).unwrap_or(now.at);
                let waited = Now { at: since, ..now }.until(now.at);
                plan.next_pass = plan.next_pass.min(waited.max(self.rules.timing.shortest));
                OperationActivity::AlreadySucceeded
            }
            (StartDecision::Start, Slot::Queued) if current => OperationActivity::Queued,
            (StartDecision::Start, Slot::Next) if current => OperationActivity::NextInQueue,
            (StartDecision::Start, Slot::Free) if current && self.cause == Cause::Pass => {
                let start = Arc::new(request.start(record.as_deref(), &pending.uid, pass_start, now));
                let note = format!(
                    "{} started (attempt {}, generation {})",
                    start.name, start.attempt, start.generation
                );
                plan.notices.push(Notice::normal("OperationStarted", note));
                plan.before_start = record.replace(start.clone());
                plan.start = Some(start);
                OperationActivity::Running
            }
            (StartDecision::Start, _) => OperationActivity::Due,
        }
    }

    /// A generation above the object's own came with a backup. Where there is none, an operator's
    /// earlier release may have left `Ready=True`, and adopting the object must not look like an outage.
    fn last_done(&self) -> Option<i64> {
        let status = &self.snapshot.status;
        let ready =
            status.conditions.get(names::READY).filter(|ready| ready.status() == ConditionStatus::True);
        let adopted = || ready?.observed_generation().or(status.observed_generation()).or(Some(0));
        status.last_done_generation.or_else(adopted).filter(|done| *done <= self.snapshot.generation)
    }

    fn error(&self) -> Option<Explanation> {
        let fault = self.report.fault()?;
        let reason = fault.reason.as_ref().map_or(reason::RECONCILE_ERROR, |reason| reason.as_str());
        let same = self.snapshot.status.conditions.get(self.rules.declaration.synced()).filter(|stored| {
            (stored.status(), stored.reason(), stored.observed_generation())
                == (ConditionStatus::False, reason, Some(self.report.pass_start.generation))
                && stored.is_valid()
                && similarity::eq_ignoring_ids(stored.message(), &fault.message)
        });
        Some(Explanation::new(reason, same.map_or(&*fault.message, |stored| stored.message())))
    }

    fn tell_of_error(&self, error: Option<Explanation>, builder: &StatusBuilder<'_>, plan: &mut Plan) {
        let synced = self.rules.declaration.synced();
        let [old, new] = [&self.snapshot.status, &builder.status]
            .map(|status| status.conditions.get(synced).map(|entry| entry.line()));
        if let Some(error) = error.filter(|_| old != new) {
            plan.notices.push(Notice::warning(error.reason, error.message));
        }
    }
}
