//! The part of a plan that follows from the last pass's report.

use super::status_builder::StatusBuilder;
use crate::{
    model::{
        ConditionStatus,
        names::{self, reason},
        record::Record,
        similarity,
    },
    policy::{
        Notice, Now, Plan, PlanInput, Requester, Slot,
        gates::Gates,
        operation::{OperationRequest, StartDecision},
        pending::PendingChanges,
        report::{Explanation, PassReport},
        table::{OperationActivity, Row, TableInput},
    },
};
use std::sync::Arc;

/// Brings one report into one plan: it moves the record on, looks the row up in the outcome table, and puts the conditions.
pub(super) struct ReportPlanner<'a> {
    pub(super) pending: &'a PendingChanges,
    pub(super) report: &'a PassReport,
    pub(super) input: PlanInput<'a>,
}

impl ReportPlanner<'_> {
    /// `last` is the record with all that we know in it, before this plan starts another operation or closes it.
    pub(super) fn plan(&self, last: Option<Arc<Record>>, builder: &mut StatusBuilder<'_>, plan: &mut Plan) {
        let Self { pending, report, input: PlanInput { rules, snapshot, .. } } = *self;
        let generation = report.start.generation;
        let mut record = last.clone();
        let activity = self.advance(&mut record, plan);
        let last_done = self.last_done();
        let progress = match &pending.operation {
            Some(operation) if plan.start.is_none() => operation.progress.as_deref(),
            _ => None,
        };

        builder.put_declared(&pending.conditions, generation);
        if report.failure().is_none()
            && let Some(wanted) = &report.prefixed_types
        {
            builder.remove_prefixed_except(wanted);
        }
        let declared = builder.status.conditions.clone();
        let table = TableInput {
            report,
            record: record.as_deref(),
            activity,
            progress,
            gates: Gates::read(rules, &declared, generation),
            deleting: snapshot.deleting,
            error: self.error(),
        };
        let row = table.row();
        let done = row == Row::Done;
        let (ready, explanation, ready_generation) = table.ready(rules, &row, last_done);
        if !snapshot.is_paused() {
            builder.put(
                names::READY,
                ready,
                explanation.reason.as_str(),
                &explanation.message,
                ready_generation,
            );
        }
        builder.put_synced(table.synced_failure(&row).as_ref(), generation);
        builder.put_row(&row, generation);
        plan.notices.extend(self.error_notice(table.error, builder));

        if let Some(record) =
            record.as_mut().filter(|record| done && (!record.closed || record.failure.is_some()))
        {
            Arc::make_mut(record).close();
        }
        builder.put_async_operation(record.as_deref(), progress);
        builder.put_last_operation(last.as_deref(), done.then_some(generation));
        plan.record = builder.put_record(record);
        let status = &mut builder.status;
        status.observed_generation = Some(generation);
        status.last_done_generation =
            if done && !report.start.deleting { Some(generation) } else { last_done };
        if let Some(handled) = report.start.retry.as_ref().or(pending.handled_retry.as_ref()) {
            status.last_handled_retry = Some(handled.clone());
        }
        plan.cleaned_up = done && report.start.deleting;
        plan.queued = matches!(activity, OperationActivity::Queued | OperationActivity::NextInQueue);
    }

    /// Updates the record for this pass, starts an operation if one is due, and sets the plan's `next_pass`.
    fn advance(&self, record: &mut Option<Arc<Record>>, plan: &mut Plan) -> OperationActivity {
        let Self { pending, report, input: PlanInput { snapshot, now, .. } } = *self;
        let record_has_moved = match (&report.start.record, &*record) {
            (Some(then), Some(now)) => !then.is_same_attempt_and_state(now),
            (then, now) => then.is_some() != now.is_some(),
        };
        // If an operation ran during the pass, what the pass saw of the outside world may predate its effect.
        let overlapped = report.start.running || record_has_moved;
        if let Some(record) = record {
            if !report.keyed.is_empty() {
                let mut confirmed = Record::clone(record);
                report.keyed.iter().for_each(|operation| confirmed.confirm_key(operation, &report.start));
                if confirmed != **record {
                    *record = Arc::new(confirmed);
                }
            }
            if snapshot.deleting && !record.cleanup && record.failure.is_some() {
                Arc::make_mut(record).failure = None;
            }
            if report.start.retry.is_some() && report.start.retry != pending.handled_retry && !overlapped {
                Arc::make_mut(record).allow_retry();
            }
        }
        plan.next_pass = match pending.backoff {
            Some(backoff) => now.until(backoff.due),
            None => report.recheck.unwrap_or(plan.next_pass),
        };
        plan.next_pass = report.poll.map_or(plan.next_pass, |poll| poll.min(plan.next_pass));
        if pending.is_running() {
            return OperationActivity::Running;
        }
        if overlapped {
            plan.next_pass = std::time::Duration::ZERO;
            return OperationActivity::Ended;
        }
        match &report.request {
            Some(request) if report.failure().is_none() => self.handle_request(request, record, plan),
            _ => OperationActivity::Idle,
        }
    }

    fn handle_request(
        &self,
        request: &OperationRequest,
        record: &mut Option<Arc<Record>>,
        plan: &mut Plan,
    ) -> OperationActivity {
        let (PlanInput { rules, snapshot, now, .. }, pass) = (self.input, &self.report.start);
        let name = &request.operation.name;
        match request.decide(record.as_deref(), snapshot.started.contains(name), pass, now) {
            StartDecision::Halted(halt) => {
                let placeholder = || Arc::new(Record::placeholder(&self.pending.uid, name, pass.generation));
                Arc::make_mut(record.get_or_insert_with(placeholder)).show_halt(name, halt, pass.generation);
                OperationActivity::Held
            }
            StartDecision::OutcomeUnknown => OperationActivity::Held,
            StartDecision::NotBefore(at) => {
                plan.next_pass = plan.next_pass.min(now.until(at));
                OperationActivity::Held
            }
            StartDecision::AlreadySucceeded => {
                // Looking again after as long as it has taken so far doubles the delay each time.
                let since = record.as_ref().and_then(|record| record.started_at).unwrap_or(now.at);
                let waited = Now { at: since, ..now }.until(now.at);
                plan.next_pass = plan.next_pass.min(waited.max(rules.timing.shortest));
                OperationActivity::AlreadySucceeded
            }
            StartDecision::Start => self.start(request, record, plan),
        }
    }

    fn start(
        &self,
        request: &OperationRequest,
        record: &mut Option<Arc<Record>>,
        plan: &mut Plan,
    ) -> OperationActivity {
        let PlanInput { snapshot, requester, slot, now, .. } = self.input;
        let pass = &self.report.start;
        if snapshot.is_paused()
            || snapshot.generation != pass.generation
            || snapshot.deleting != pass.deleting
        {
            return OperationActivity::Due;
        }
        match (slot, requester) {
            (Slot::Queued, _) => OperationActivity::Queued,
            (Slot::BehindNamesake, _) => {
                plan.next_pass = plan.next_pass.min(self.input.rules.timing.shortest);
                OperationActivity::BehindNamesake
            }
            (Slot::Reserved, _) => OperationActivity::NextInQueue,
            (Slot::Closed, _) | (_, Requester::Pause | Requester::Background) => OperationActivity::Due,
            (Slot::Unclaimed, Requester::Pass) => {
                plan.needs_slot = true;
                OperationActivity::Due
            }
            (Slot::Claimed, Requester::Pass) => {
                let start = Arc::new(request.start(record.as_deref(), &self.pending.uid, pass, now));
                let Record { name, attempt, generation, .. } = &*start;
                let note = format!("{name} started (attempt {attempt}, generation {generation})");
                plan.notices.push(Notice::normal("OperationStarted", note));
                plan.before_start = record.replace(start.clone());
                plan.start = Some(start);
                OperationActivity::Running
            }
        }
    }

    /// The newest generation for which a pass was done.
    ///
    /// One above the object's own came with a backup. Where there is none, an operator's earlier
    /// release may have left `Ready=True`, and adopting the object must not look like an outage.
    fn last_done(&self) -> Option<i64> {
        let snapshot = self.input.snapshot;
        let status = &snapshot.status;
        let ready =
            status.conditions.get(names::READY).filter(|ready| ready.status() == ConditionStatus::True);
        let adopted = || ready?.observed_generation().or(status.observed_generation()).or(Some(0));
        status.last_done_generation.or_else(adopted).filter(|done| *done <= snapshot.generation)
    }

    /// The pass's error. If the stored message differs only in ids and times, it is kept, which saves a write.
    fn error(&self) -> Option<Explanation> {
        let failure = self.report.failure()?;
        let reason = failure.reason.as_ref().map_or(reason::RECONCILE_ERROR, |reason| reason.as_str());
        let synced = self.input.snapshot.status.conditions.get(self.input.rules.declaration.synced());
        let same = synced.filter(|stored| {
            (stored.status(), stored.reason(), stored.observed_generation())
                == (ConditionStatus::False, reason, Some(self.report.start.generation))
                && stored.is_valid()
                && similarity::eq_ignoring_ids(stored.message(), &failure.message)
        });
        Some(Explanation::new(reason, same.map_or(&*failure.message, |stored| stored.message())))
    }

    /// A warning for the pass's error, unless status shows it already.
    fn error_notice(&self, error: Option<Explanation>, builder: &StatusBuilder<'_>) -> Option<Notice> {
        let synced = self.input.rules.declaration.synced();
        let [old, new] = [&self.input.snapshot.status, &builder.status]
            .map(|status| status.conditions.get(synced).map(|entry| entry.fields()));
        let Explanation { reason, message } = error?;
        (old != new).then(|| Notice::warning(reason, message))
    }
}
