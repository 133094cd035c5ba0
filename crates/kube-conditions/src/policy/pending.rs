//! What one process knows of one object that the server may not have yet.

use super::{
    FailureSummary, Now, Plan,
    operation::OperationResult,
    report::{ObjectSnapshot, ObservedCondition, PassReport, PassResult},
    start::PassStart,
    timing::{Backoff, Timing},
};
use crate::model::record::{Record, State};
use std::sync::Arc;

/// How many [`UnconfirmedStart`]s are remembered. There may be several, since a request that timed out can
/// still be applied later.
const MAX_UNCONFIRMED: usize = 8;

/// The last pass's report, the operation that runs here, and the newest record that we know of.
///
/// Each tracked object has one. It is never written as it is: [`plan`](Self::plan) lays it over a
/// stored version. So after a conflict or a lost reply, the same knowledge is simply laid over the
/// newer version, and nothing is forgotten until [`mark_stored`](Self::mark_stored) says that the server has it.
///
/// A pass calls `observe`, `begin_pass` and `add_report`. Each write then goes `observe`, `plan`,
/// `mark_sending` and `mark_stored`.
#[derive(Debug, Default)]
pub(crate) struct PendingChanges {
    pub(super) uid: String,
    /// Of the last snapshot.
    version: Option<u64>,
    /// Kept in memory, since another writer may drop the stored record or replace it by an older one.
    newest_record: Option<Arc<Record>>,
    pub(super) operation: Option<Box<LocalOperation>>,
    /// Kept while a write without a pass may need it.
    pub(super) report: Option<Box<PassReport>>,
    pub(super) conditions: Vec<ObservedCondition>,
    pub(super) backoff: Option<Backoff>,
    /// `backoff` before the last report, for [`overrule`](Self::overrule) to go back to.
    earlier_backoff: Option<Backoff>,
    unconfirmed: Vec<UnconfirmedStart>,
    /// The last value of the retry annotation that was acted on, in case status loses it.
    pub(super) handled_retry: Option<String>,
}

/// An operation of this process, from its start until its result is stored.
#[derive(Debug)]
pub(super) struct LocalOperation {
    /// As it was at the start, with the latest checkpoint.
    pub(super) record: Record,
    pub(super) progress: Option<String>,
    pub(super) result: Option<(OperationResult, Now)>,
}

/// A start that we sent, and whose work never began because no reply came.
///
/// If it was stored all the same, it must not be taken for work that was interrupted.
#[derive(Debug)]
struct UnconfirmedStart {
    start: Arc<Record>,
    before: Option<Arc<Record>>,
}

impl PendingChanges {
    pub(crate) fn new(uid: String) -> Self {
        Self { uid, ..Self::default() }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.result.is_none())
    }

    /// Whether an operation has ended, and that isn't stored yet.
    pub(crate) fn has_result(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.result.is_some())
    }

    /// Whether a pass or an operation had a result that isn't stored yet.
    pub(crate) fn has_unstored(&self) -> bool {
        self.has_result() || (self.operation.is_none() && self.report.is_some())
    }

    /// Whether the record is still that of our own operation. If not, another process has gone on without it.
    pub(crate) fn owns_record(&self) -> bool {
        let both = self.operation.as_ref().zip(self.newest_record.as_ref());
        both.is_some_and(|(ours, newest)| newest.is_same_attempt(&ours.record) && newest.is_open())
    }

    /// What the last pass failed with.
    pub(super) fn failure(&self) -> Option<&FailureSummary> {
        self.report.as_ref()?.failure()
    }

    /// Learns what the newest version has to say of operations and retries.
    pub(crate) fn observe(&mut self, snapshot: &ObjectSnapshot, timing: &Timing, now: Now) {
        // After a restore of etcd, an edit may already have used a generation again that status doesn't show.
        let is_restored = std::mem::replace(&mut self.version, snapshot.version) > snapshot.version;
        let observed = snapshot.status.observed_generation.unwrap_or(0).min(snapshot.generation);
        self.forget_generations_after(if is_restored { observed } else { snapshot.generation });
        if snapshot.retry.is_some() && snapshot.retry == snapshot.status.last_handled_retry {
            self.handled_retry.clone_from(&snapshot.retry);
        }
        let stored = &snapshot.status.operation;
        // A start of ours whose work never began counts as not stored.
        let unconfirmed = self.unconfirmed.iter().find(|ours| stored.as_ref() == Some(&ours.start));
        let stored = unconfirmed.map_or(stored, |ours| &ours.before).clone();
        // A record of another object, or of a generation to come, came with a copy or a backup.
        let is_valid =
            |record: &&Arc<Record>| record.uid == self.uid && record.generation <= snapshot.generation;
        if let Some(restored) = stored
            .as_ref()
            .filter(|it| !is_valid(it))
            .and_then(|it| it.restored(&self.uid, snapshot.generation))
        {
            match &mut self.newest_record {
                Some(ours) if ours.attempt > 0 => Arc::make_mut(ours).inherit(&restored),
                Some(_) | None => self.newest_record = Some(Arc::new(restored)),
            }
        }
        if let Some(mut stored) =
            stored.as_ref().filter(is_valid).filter(|it| self.is_newer_than_ours(it)).cloned()
        {
            let mut clamped = Record::clone(&stored);
            clamped.clamp_times(timing, now);
            // With a result pending, this may be our own write, whose reply was lost.
            if clamped != *stored && !self.has_result() {
                stored = Arc::new(clamped);
            }
            self.newest_record = Some(stored);
        }
    }

    fn is_newer_than_ours(&self, record: &Arc<Record>) -> bool {
        self.newest_record.as_ref().is_none_or(|newest| {
            newest != record && (newest.attempt == 0 || (record.attempt > 0 && !record.precedes(newest)))
        })
    }

    /// Only a restore of etcd takes a generation back. The next edit will use the same number for another spec.
    fn forget_generations_after(&mut self, generation: i64) {
        self.report.take_if(|report| report.start.generation > generation);
        self.conditions.retain(|condition| condition.generation <= generation);
        if let Some(undone) = self.newest_record.take_if(|record| record.generation > generation) {
            self.newest_record = undone.restored(&self.uid, generation).map(Arc::new);
        }
        if let Some(ours) = self.operation.as_mut().filter(|ours| ours.record.generation > generation) {
            // No record has this id, so neither its checkpoints nor its result will count.
            ours.record.id.clear();
        }
    }

    /// The record as it would be if all that we know were stored.
    pub(super) fn record(&self, timing: &Timing) -> Option<Arc<Record>> {
        let mut record = self.newest_record.clone()?;
        if let Some(ours) = &self.operation {
            ours.apply_to(&mut record, timing);
        }
        if record.state == State::Running && !self.is_running() {
            Arc::make_mut(&mut record).interrupt();
        }
        Some(record)
    }

    pub(crate) fn begin_pass(&self, snapshot: &ObjectSnapshot, timing: &Timing) -> PassStart {
        PassStart {
            generation: snapshot.generation,
            deleting: snapshot.deleting,
            retry: if snapshot.retry == self.handled_retry { None } else { snapshot.retry.clone() },
            record: self.record(timing),
            running: self.is_running(),
        }
    }

    /// A pass has ended. Conditions that an earlier pass set, and that aren't stored yet, stay unless it set them too.
    pub(crate) fn add_report(
        &mut self,
        report: PassReport,
        conditions: Vec<ObservedCondition>,
        timing: &Timing,
        now: Now,
    ) {
        self.earlier_backoff = self.backoff;
        // A retry that a person asked for starts the backoff over.
        let last = if report.start.retry.is_some() { None } else { self.backoff };
        let retried = report.failure().or(report.waits_with_backoff.as_ref());
        self.backoff =
            retried.map(|failure| Backoff::next(last, failure, report.start.generation, timing, now));
        self.add_conditions(conditions);
        self.report = Some(Box::new(report));
    }

    /// Adds conditions, each in place of a pending one of its type. A pass over a paused object reports nothing else.
    pub(crate) fn add_conditions(&mut self, conditions: Vec<ObservedCondition>) {
        self.conditions.retain(|old| conditions.iter().all(|new| new.type_ != old.type_));
        self.conditions.extend(conditions);
    }

    /// The work that is unsafe to repeat and has started, which the object's annotation has to name.
    pub(crate) fn unsafe_names(&self) -> impl Iterator<Item = &String> {
        self.newest_record.iter().flat_map(|record| record.unsafe_names())
    }

    /// The last pass's result can't be stored as it is, and shows as this failure instead.
    pub(crate) fn overrule(&mut self, failure: FailureSummary, timing: &Timing, now: Now) {
        if let Some(mut report) = self.report.take() {
            self.backoff = self.earlier_backoff;
            report.result = PassResult::Failed(failure);
            self.add_report(*report, Vec::new(), timing, now);
        }
    }

    /// Whether an operation ended while the last pass ran. Another pass follows at once, so unless
    /// this one has a failure or a new generation to tell of, storing its view would waste a write.
    pub(crate) fn is_report_outdated(&self, snapshot: &ObjectSnapshot) -> bool {
        self.report.as_deref().is_some_and(|report| {
            report.start.running
                && !self.is_running()
                && report.failure().is_none()
                && snapshot.status.observed_generation == Some(report.start.generation)
        })
    }

    /// `plan` was made from `snapshot`, and may be sent now.
    pub(crate) fn mark_sending(&mut self, plan: &Plan, snapshot: &ObjectSnapshot) {
        if let Some(start) = &plan.start {
            if self.unconfirmed.len() >= MAX_UNCONFIRMED {
                self.unconfirmed.retain(|ours| snapshot.status.operation.as_ref() == Some(&ours.start));
            }
            self.unconfirmed
                .push(UnconfirmedStart { start: start.clone(), before: plan.before_start.clone() });
        }
    }

    /// The server has all that `plan` says. If it starts an operation, the work begins now.
    pub(crate) fn mark_stored(&mut self, plan: &Plan) {
        if plan.record.is_some() {
            self.newest_record.clone_from(&plan.record);
        }
        self.operation.take_if(|operation| operation.result.is_some());
        if let Some(start) = &plan.start {
            self.operation =
                Some(Box::new(LocalOperation { record: Record::clone(start), progress: None, result: None }));
            self.unconfirmed = Vec::new();
        }
        if !plan.settles_report {
            return;
        }
        self.conditions = Vec::new();
        if let Some(retry) = self.report.as_mut().and_then(|report| report.start.retry.take()) {
            self.handled_retry = Some(retry);
        }
        if self.operation.is_none() && !plan.queued {
            self.report = None;
        }
    }

    pub(crate) fn set_progress(&mut self, progress: String) {
        if let Some(operation) = &mut self.operation {
            operation.progress = Some(progress);
        }
    }

    /// Gives back the checkpoint that this one replaces.
    pub(crate) fn replace_checkpoint(&mut self, checkpoint: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.operation.as_mut()?.record.checkpoint, checkpoint)
    }

    pub(crate) fn end_operation(&mut self, result: OperationResult, now: Now) {
        if let Some(operation) = &mut self.operation {
            operation.result = Some((result, now));
        }
    }
}

impl LocalOperation {
    /// Adds the checkpoint and the result to `record`, unless that has them already or has moved on.
    fn apply_to(&self, record: &mut Arc<Record>, timing: &Timing) {
        if record.id != self.record.id || !record.is_open() {
            return;
        }
        if record.attempt == self.record.attempt && record.checkpoint != self.record.checkpoint {
            Arc::make_mut(record).checkpoint.clone_from(&self.record.checkpoint);
        }
        // The result also ends an attempt with this id that another process has begun. Without the
        // backoff that it brings, the two would take the operation from each other as fast as they can.
        if let Some((result, at)) = &self.result
            && (result.is_definite() || record.state == State::Running)
        {
            Arc::make_mut(record).end(result, timing, *at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::Halt;
    use k8s_openapi::jiff::Timestamp;

    /// The record that a pass sees after these versions, each a generation with the record that succeeded for it.
    fn record_after(generations: &[i64], unsafe_to_repeat: bool) -> Arc<Record> {
        let mut pending = PendingChanges::new("uid".into());
        for &generation in generations {
            let mut snapshot = ObjectSnapshot { generation, ..ObjectSnapshot::default() };
            snapshot.status.operation = Some(Arc::new(Record {
                uid: "uid".into(),
                id: format!("for {generation}"),
                started_at: Timestamp::from_second(generation).ok(),
                generation,
                attempt: 1,
                state: State::Succeeded,
                unsafe_to_repeat,
                ..Record::default()
            }));
            pending.observe(&snapshot, &Timing::default(), Now { at: Timestamp::UNIX_EPOCH, entropy: 0 });
        }
        pending.record(&Timing::default()).unwrap()
    }

    #[test]
    fn a_restore_to_before_unsafe_work_halts_it() {
        let record = record_after(&[1, 2, 1], true);
        assert_eq!((record.generation, record.halted), (1, Some(Halt::Restored)));
    }

    #[test]
    fn a_restore_to_before_safe_work_does_not_halt_it() {
        let record = record_after(&[1, 2, 1], false);
        assert_eq!((record.generation, record.halted), (1, None));
    }
}
