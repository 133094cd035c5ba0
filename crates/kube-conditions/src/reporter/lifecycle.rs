//! What comes before and after the author's part of a pass.

use super::{
    Outcome, Pass, ReconcileError, ReportedKind, StatusReporter,
    commit::{Committed, Write},
    object::{ObjectState, TrackedObject, add_notices},
    operations::{self, Job, Permit},
    output::PassOutput,
    status_reporter::Requeue,
};
use crate::{
    model::Redactor,
    policy::{Failure, Plan, Requester, Slot, pace::Trigger, report::ObjectSnapshot},
    store::{WriteError, WriteErrorKind, version::predates, versions::MAX_CACHE_LAG},
};
use kube::api::ObjectMeta;
use std::{sync::Arc, time::Duration};

/// A timer that fires a moment early would find nothing due.
const SLACK: Duration = Duration::from_millis(2);
const SOON: Duration = Duration::from_millis(500);

/// Which of the author's closures a pass runs, if any.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Apply,
    /// The finalizer was refused, so nothing may be made that would need it.
    FinalizerRefused(String),
    CleanUp,
    /// It is being deleted, and either an operation still runs or our finalizer is not on it.
    Wait,
    Pause,
    /// It is gone, or another spec than the controller's copy has is stored.
    Skip,
}

impl Step {
    fn of(snapshot: &ObjectSnapshot, has_finalizer: bool, running: bool) -> Self {
        match (snapshot.is_paused(), snapshot.deleting, has_finalizer && !running) {
            (true, ..) => Self::Pause,
            (false, false, _) => Self::Apply,
            (false, true, true) => Self::CleanUp,
            (false, true, false) => Self::Wait,
        }
    }
}

/// The controller's copy of an object, as far as its Rust type can read it.
pub(crate) struct CachedObject<'a, K: ReportedKind> {
    pub(crate) meta: &'a ObjectMeta,
    pub(crate) status: Option<&'a K::Status>,
    /// `None` if the spec can't be read.
    pub(crate) whole: Option<&'a K>,
}

impl<'a, K: ReportedKind> From<&'a K> for CachedObject<'a, K> {
    fn from(object: &'a K) -> Self {
        Self { meta: object.meta(), status: object.status(), whole: Some(object) }
    }
}

/// The library's side of one call of `reconcile`.
///
/// It locks the object's state in [`begin`](Self::begin) and again in [`end`](Self::end), but not
/// in between. So while the author's code runs, the object's operation may store progress, or end.
pub(super) struct Lifecycle<'a, K: ReportedKind> {
    reporter: &'a StatusReporter<K>,
    cached: CachedObject<'a, K>,
    finalizer: Option<&'a str>,
    object: Arc<TrackedObject<K::Status>>,
    trigger: Trigger,
    copy_is_behind: bool,
}

impl<'a, K: ReportedKind> Lifecycle<'a, K> {
    pub(super) fn new(
        reporter: &'a StatusReporter<K>,
        cached: CachedObject<'a, K>,
        finalizer: Option<&'a str>,
    ) -> Result<Self, ReconcileError> {
        let object = reporter.0.registry.track(cached.meta).map_err(|error| {
            ReconcileError::of_write(&error, error.to_string(), reporter.0.context.rules.timing.longest)
        })?;
        Ok(Self { reporter, cached, finalizer, object, trigger: Trigger::Outside, copy_is_behind: false })
    }

    /// Takes in the controller's copy, stores the finalizer, and decides what the pass is to do.
    pub(super) async fn begin(&mut self) -> Result<(Step, Pass<K>), ReconcileError> {
        let context = &self.object.context;
        let CachedObject { meta, status, whole } = self.cached;
        let predicate = self.reporter.0.is_paused.as_ref();
        let paused_by_field = predicate.zip(whole).map(|(is_paused, object)| is_paused(object));
        let mut state = self.object.state.lock().await;
        let versions = &mut state.store.versions;
        let is_echo = versions.begin_with(meta, || status.cloned().unwrap_or_default());
        let follows_our_write = is_echo || versions.has_unseen_writes();
        let copy_version = meta.resource_version.as_deref().unwrap_or_default();
        self.copy_is_behind = predates(copy_version, &versions.newest().metadata.resource_version);
        // A copy of another generation says nothing of the stored spec, and its pass is skipped.
        if let Some(paused) =
            paused_by_field.filter(|_| state.newest().metadata.generation == meta.generation)
        {
            state.paused_by_field = paused;
        }
        let refusal = self.prepare(&mut state).await?;

        let snapshot = state.snapshot();
        let now = self.object.target.now();
        let operation_ended = self.object.signal_pass(&snapshot);
        let timer_is_due = state.next_pass.is_some_and(|due| due <= now.at);
        self.trigger = match (operation_ended, timer_is_due, follows_our_write) {
            (false, true, _) => Trigger::Timer,
            (false, false, true) => Trigger::Echo,
            (true, ..) | (false, false, false) => Trigger::Outside,
        };
        let stored = &state.newest().metadata;
        let step = if state.is_gone() || stored.generation != meta.generation {
            Step::Skip
        } else if let Some(message) = refusal {
            Step::FinalizerRefused(message)
        } else {
            let has_finalizer = self.finalizer.is_some_and(|name| stored.has_finalizer(name));
            Step::of(&snapshot, has_finalizer, state.pending.is_running())
        };
        state.pending.observe(&snapshot, &context.rules.timing, now);
        let start = state.pending.begin_pass(&snapshot, &context.rules.timing);
        let status = state.newest().status.clone();
        Ok((
            step,
            Pass::new(self.reporter.clone(), self.object.clone(), start, status, state.pending_status()),
        ))
    }

    /// Makes sure of the newest version, and of the finalizer. Gives the server's words if it refuses that.
    async fn prepare(&self, state: &mut ObjectState<K::Status>) -> Result<Option<String>, ReconcileError> {
        let prepared = match self.finalizer.filter(|_| !state.is_gone()) {
            Some(finalizer) => state.set_finalizer(finalizer, true).await,
            None => state.store.make_current().await,
        };
        let Err(error) = prepared else { return Ok(None) };
        let was_read = !state.store.versions.needs_refetch();
        match error.kind() {
            WriteErrorKind::Gone => Ok(None),
            // Status may still be writable, and can tell the user.
            WriteErrorKind::Forbidden | WriteErrorKind::Refused if was_read => Ok(Some(error.to_string())),
            _ => Err(write_failed(state, &error, &self.object.context.redactor)),
        }
    }

    /// Stores what came of the pass, starts its operation, and says when the next pass is due.
    pub(super) async fn end(
        self,
        step: Step,
        pass: Pass<K>,
        result: Result<Outcome, Failure>,
    ) -> Result<Requeue, ReconcileError> {
        if matches!(step, Step::Apply | Step::CleanUp) {
            pass.forget_unnamed(result.is_ok());
        }
        let PassOutput { report, conditions, fields, notices, operation, redactor } =
            pass.finish(result, &step);
        let mut state = self.object.state.lock().await;
        if state.is_gone() {
            return Ok(Requeue(None));
        }
        let requester = match step {
            Step::Skip => return Ok(Requeue(Some(SOON))),
            Step::Pause => Requester::Pause,
            Step::Apply | Step::FinalizerRefused(_) | Step::CleanUp | Step::Wait => {
                state.pending.add_report(
                    report,
                    conditions,
                    &self.object.context.rules.timing,
                    self.object.target.now(),
                );
                let may_wait = notices.is_empty() && state.pending.is_report_outdated(&state.snapshot());
                // The pass began with the pending fields, so its own include them.
                if let Some(fields) = fields {
                    state.pending_fields = fields;
                }
                add_notices(&mut state.pending_notices, notices);
                if may_wait {
                    return Ok(Requeue(Some(SLACK)));
                }
                Requester::Pass
            }
        };
        let committed = self.commit(&mut state, requester, operation.is_some(), &redactor).await;
        let committed = match step {
            Step::CleanUp => self.remove_finalizer_if_done(&mut state, committed).await,
            _ => committed,
        };
        if state.is_gone() {
            self.object.signal_deletion();
            return Ok(Requeue(None));
        }
        let (plan, permit) = match committed {
            Ok(committed) => committed,
            Err(error) => {
                self.object.leave_queue();
                let failed = write_failed(&mut state, &error, &redactor);
                // Losing to other writers is no failure.
                return if error.kind() == WriteErrorKind::Contended {
                    Ok(Requeue(Some(failed.retry_after)))
                } else {
                    Err(failed)
                };
            }
        };
        if !plan.queued {
            self.object.leave_queue();
        }
        if let (Some(record), Some((spec, work)), Some(permit)) = (&plan.start, operation, permit) {
            // With either of these, a deletion reaches the operation without our asking.
            let hears_of_deletion = self.finalizer.is_some() || self.reporter.0.registry.has_store();
            operations::start(&self.object, Job { spec, work, redactor, hears_of_deletion }, record, permit);
        }

        // If the cache never catches up, etcd was restored, and only another pass can find that out.
        let delay = if self.copy_is_behind { plan.next_pass.min(MAX_CACHE_LAG * 2) } else { plan.next_pass };
        (state.failed_writes, state.write_retry_at) = (0, None);
        state.next_pass = Some(self.object.target.now().plus(delay));
        let retry_after = delay.saturating_add(SLACK);
        match plan.failure.filter(|_| requester == Requester::Pass) {
            Some(failure) => Err(ReconcileError::of_pass(failure, retry_after)),
            None => Ok(Requeue(Some(retry_after))),
        }
    }

    /// Commits, with a slot if it turns out that an operation is to start.
    async fn commit(
        &self,
        state: &mut ObjectState<K::Status>,
        requester: Requester,
        asks_for_operation: bool,
        redactor: &Redactor,
    ) -> Result<(Plan, Option<Permit>), WriteError> {
        let mut write = Write {
            requester,
            finalizer: self.finalizer,
            trigger: Some(self.trigger),
            ..Write::background(redactor)
        };
        let mut permit = None;
        // Without a limit a claim takes nothing from anybody, and making it first saves a plan.
        let mut claims = asks_for_operation && self.object.context.operations.is_unlimited();
        loop {
            match claims.then(|| operations::claim_slot(&self.object)) {
                Some(Ok(claimed)) => (write.slot, permit) = (Slot::Claimed, Some(claimed)),
                Some(Err(unavailable)) => write.slot = unavailable,
                None => {}
            }
            match state.commit(write).await? {
                Committed::Stored(plan) => return Ok((plan, permit)),
                Committed::Deferred(mut plan) => {
                    plan.cleaned_up = false;
                    return Ok((plan, None));
                }
                Committed::NeedsSlot => claims = true,
            }
        }
    }

    async fn remove_finalizer_if_done(
        &self,
        state: &mut ObjectState<K::Status>,
        committed: Result<(Plan, Option<Permit>), WriteError>,
    ) -> Result<(Plan, Option<Permit>), WriteError> {
        let is_done = match &committed {
            Ok((plan, _)) => plan.cleaned_up,
            // A status that can't be written must not hold a deletion up for ever.
            Err(error) => !error.is_transient() && state.is_cleaned_up(),
        };
        if let Some(finalizer) = self.finalizer.filter(|_| is_done) {
            state.set_finalizer(finalizer, false).await?;
        }
        committed
    }
}

/// Logs a write that failed, and schedules the next pass.
fn write_failed<S>(state: &mut ObjectState<S>, error: &WriteError, redactor: &Redactor) -> ReconcileError {
    let message = redactor.message(&error.to_string());
    let now = state.target.now();
    let retry_after = if error.kind() == WriteErrorKind::Contended {
        now.jitter(SOON)
    } else {
        tracing::warn!("{message}");
        // Otherwise a burst of edits during a short refusal would put the next try minutes away.
        let is_due = state.write_retry_at.is_none_or(|at| at <= now.at);
        state.failed_writes = state.failed_writes.saturating_add(is_due.into());
        let backoff = state.context.rules.timing.backoff(state.failed_writes, now);
        if is_due {
            state.write_retry_at = Some(now.plus(backoff));
        }
        backoff
    };
    state.next_pass = Some(now.plus(retry_after));
    ReconcileError::of_write(error, message, retry_after)
}
