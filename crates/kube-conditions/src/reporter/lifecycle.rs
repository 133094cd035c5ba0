//! What comes before and after the author's part of a pass.

use super::{
    builder::PausePredicate,
    error::ReconcileError,
    flush::Flushed,
    kind::ReportedKind,
    object::TrackedObject,
    outcome::Outcome,
    output::PassOutput,
    pass::Pass,
    state::{ObjectState, add_notices},
};
use crate::{
    children::{Children, ParentState},
    operations::{self, Permit, StatusAccess},
    policy::{Failure, Plan, Requester, Slot, pace::Trigger, report::ObjectSnapshot},
    redact::Redactor,
    store::{WriteError, WriteErrorKind, status::Write, version::predates, versions::MAX_CACHE_LAG},
};
use kube::{api::ObjectMeta, runtime::controller::Action};
use std::{sync::Arc, time::Duration};

/// Added to each requeue, since a timer that fires a moment early would find nothing due.
const SLACK: Duration = Duration::from_millis(2);
/// The delay after `set_conditions` has failed on a paused object.
const PAUSED_RETRY: Duration = Duration::from_secs(10);
const SOON: Duration = Duration::from_millis(500);

/// Which of the reconciler's methods a pass runs, if any.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Apply,
    /// The server refused our finalizer, so `apply` must not create anything that would need a clean-up.
    FinalizerRefused(String),
    CleanUp,
    /// It is being deleted, and either an operation still runs or our finalizer is not on it.
    Wait,
    Pause,
    /// The object is gone, or the server has another generation than the controller's copy.
    Skip,
}

impl Step {
    fn of(snapshot: &ObjectSnapshot, has_finalizer: bool, running: bool) -> Self {
        match snapshot {
            _ if snapshot.is_paused() => Self::Pause,
            ObjectSnapshot { deleting: false, .. } => Self::Apply,
            ObjectSnapshot { deleting: true, .. } if has_finalizer && !running => Self::CleanUp,
            ObjectSnapshot { deleting: true, .. } => Self::Wait,
        }
    }
}

/// When the next pass is due, if one is. kube's `Action` says the same, but can't be read.
pub(crate) struct Requeue(pub(crate) Option<Duration>);

impl Requeue {
    pub(crate) fn action(self) -> Action {
        self.0.map_or_else(Action::await_change, Action::requeue)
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
    cached: CachedObject<'a, K>,
    finalizer: Option<&'a str>,
    object: Arc<TrackedObject<K::Status>>,
    trigger: Trigger,
    copy_is_behind: bool,
}

impl<'a, K: ReportedKind> Lifecycle<'a, K> {
    pub(super) fn new(
        object: Arc<TrackedObject<K::Status>>,
        cached: CachedObject<'a, K>,
        finalizer: Option<&'a str>,
    ) -> Self {
        Self { cached, finalizer, object, trigger: Trigger::Outside, copy_is_behind: false }
    }

    /// Takes in the controller's copy, stores the finalizer, and decides what the pass is to do.
    pub(super) async fn begin(
        &mut self,
        is_paused: Option<&PausePredicate<K>>,
    ) -> Result<(Step, Pass<K>), ReconcileError> {
        let context = &self.object.context;
        let CachedObject { meta, status, whole } = self.cached;
        self.object.children.on_parent(meta);
        let paused_by_field = is_paused.zip(whole).map(|(is_paused, object)| is_paused(object));
        let mut state = self.object.state.lock().await;
        let versions = &mut state.store.versions;
        let is_echo = versions.begin_with(meta, || status.cloned().unwrap_or_default());
        let follows_our_write = is_echo || versions.has_unseen_writes();
        let copy_version = meta.resource_version.as_deref().unwrap_or_default();
        self.copy_is_behind = predates(copy_version, &versions.newest().metadata.resource_version);
        // A copy of another generation says nothing of the stored spec, and its pass is skipped.
        if let Some(paused) = paused_by_field
            && state.newest().metadata.generation == meta.generation
        {
            state.paused_by_field = paused;
        }
        let refusal = self.prepare_object(&mut state).await?;

        let snapshot = state.snapshot();
        let now = self.object.target.now();
        let operation_ended = self.object.operations.signal_pass(&snapshot);
        let timer_is_due = state.next_pass.is_some_and(|due| due <= now.at);
        self.trigger = if operation_ended {
            Trigger::Outside
        } else if timer_is_due {
            Trigger::Timer
        } else if follows_our_write {
            Trigger::Echo
        } else {
            Trigger::Outside
        };
        let newest = &state.newest().metadata;
        let step = if state.is_gone() || newest.generation != meta.generation {
            Step::Skip
        } else if let Some(message) = refusal {
            Step::FinalizerRefused(message)
        } else {
            let has_finalizer = self.finalizer.is_some_and(|name| newest.has_finalizer(name));
            Step::of(&snapshot, has_finalizer, state.pending.is_running())
        };
        state.pending.observe(&snapshot, &context.rules.timing, now);
        let start = state.pending.begin_pass(&snapshot, &context.rules.timing);
        let children = Children::new(self.object.children.clone(), self.parent_state(&snapshot));
        let status = state.newest().status.clone();
        let mut pass = Pass::new(context.clone(), children, start, status, state.pending_status());
        state.secrets.add_to(&mut pass.redactor);
        Ok((step, pass))
    }

    fn parent_state(&self, snapshot: &ObjectSnapshot) -> ParentState {
        let synced = snapshot.status.conditions.get(self.object.context.rules.declaration.synced());
        let failure = synced
            .filter(|it| it.observed_generation() == Some(snapshot.generation) && !it.message().is_empty());
        ParentState {
            generation: snapshot.generation,
            is_deleting: snapshot.deleting,
            is_paused: snapshot.is_paused(),
            is_new: snapshot.status.observed_generation().is_none(),
            synced: failure.map(|it| (it.reason().to_owned(), it.message().to_owned())),
        }
    }

    /// Reads the object again if our version is in doubt, and adds the finalizer. Returns the server's message if it
    /// refuses the finalizer.
    async fn prepare_object(
        &self,
        state: &mut ObjectState<K::Status>,
    ) -> Result<Option<String>, ReconcileError> {
        let prepared = match self.finalizer {
            Some(finalizer) if !state.is_gone() => state.set_finalizer(finalizer, true).await,
            _ => state.store.make_current().await,
        };
        let Err(error) = prepared else { return Ok(None) };
        let was_read = !state.store.versions.needs_refetch();
        match error.kind() {
            WriteErrorKind::Gone => Ok(None),
            // Status may still be writable, and can tell the user.
            WriteErrorKind::Forbidden | WriteErrorKind::Refused if was_read => Ok(Some(error.to_string())),
            _ => Err(write_failed(state, &error, self.object.context.redactor())),
        }
    }

    /// Stores what came of the pass, starts its operation, and says when the next pass is due.
    pub(super) async fn end(
        self,
        step: Step,
        pass: Pass<K>,
        result: Result<Outcome, Failure>,
        has_object_cache: bool,
    ) -> Result<Requeue, ReconcileError> {
        if matches!(step, Step::Apply | Step::CleanUp) {
            pass.children.forget_unnamed(result.is_ok());
        }
        let PassOutput { mut report, mut conditions, fields, notices, job, redactor, secrets } =
            pass.finish(result, step == Step::Apply);
        let mut state = self.object.state.lock().await;
        if state.is_gone() {
            return Ok(Requeue(None));
        }
        if step == Step::Skip {
            return Ok(Requeue(Some(SOON)));
        }
        let (rules, now, snapshot) = (&self.object.context.rules, self.object.target.now(), state.snapshot());
        state.secrets.remember(secrets);
        state.unreached_gates.age(rules, &snapshot, &mut report, &mut conditions, now);
        // The pass began with the pending fields, so its own include them.
        if let Some(fields) = fields {
            state.pending_fields = fields;
        }
        let has_notices = !notices.is_empty();
        add_notices(&mut state.pending_notices, notices);
        let (requester, recheck) = if step == Step::Pause {
            // Status keeps the result of the last pass before the pause, so a failure now has no backoff.
            let after_failure = report.left_early.then_some(PAUSED_RETRY);
            state.pending.add_conditions(conditions);
            (Requester::Pause, [report.poll, report.recheck, after_failure].into_iter().flatten().min())
        } else {
            state.pending.add_report(report, conditions, &rules.timing, now);
            if !has_notices && state.pending.is_report_outdated(&snapshot) {
                return Ok(Requeue(Some(SLACK)));
            }
            (Requester::Pass, None)
        };
        let written =
            self.store_report(&mut state, requester, job.is_some() && step != Step::Pause, &redactor).await;
        let written = match step {
            Step::CleanUp => self.remove_finalizer_if_done(&mut state, written).await,
            _ => written,
        };
        if state.is_gone() {
            self.object.operations.signal_deletion();
            return Ok(Requeue(None));
        }
        let (mut plan, permit) = match written {
            Ok(written) => written,
            Err(error) => {
                self.object.operations.leave_queue();
                let failed = write_failed(&mut state, &error, &redactor);
                // Repeated conflicts are not an error of the pass: it only has to run again.
                return if error.kind() == WriteErrorKind::Contended {
                    Ok(Requeue(Some(failed.retry_after)))
                } else {
                    Err(failed)
                };
            }
        };
        plan.next_pass = recheck.map_or(plan.next_pass, |delay| delay.min(plan.next_pass));
        if !plan.queued {
            self.object.operations.leave_queue();
        }
        if let (Some(record), Some(job), Some(permit)) = (&plan.start, job, permit) {
            let is_told_of_deletion = self.finalizer.is_some() || has_object_cache;
            operations::start(&self.object.operations, job, record, redactor, permit, is_told_of_deletion);
        } else if step == Step::Apply
            && state.pending.unsafe_names().any(|name| !snapshot.started.contains(name))
        {
            // The record names unsafe work that the annotation doesn't, as when somebody has removed that.
            if let Err(error) = state.annotate_started().await {
                tracing::warn!(
                    "a restore without status would repeat unsafe work: {}",
                    redactor.message(&error.to_string())
                );
            }
        }

        // If the cache never catches up, etcd was restored, and only another pass can find that out.
        let delay = if self.copy_is_behind { plan.next_pass.min(MAX_CACHE_LAG * 2) } else { plan.next_pass };
        (state.failed_writes, state.write_retry_at) = (0, None);
        state.next_pass = Some(self.object.target.now().plus(delay));
        let retry_after = delay.saturating_add(SLACK);
        match plan.failure {
            Some(failure) if requester == Requester::Pass => {
                Err(ReconcileError::of_pass(failure, retry_after))
            }
            _ => Ok(Requeue(Some(retry_after))),
        }
    }

    /// Stores the pass's report, with a slot if it turns out that an operation is to start.
    async fn store_report(
        &self,
        state: &mut ObjectState<K::Status>,
        requester: Requester,
        asks_for_operation: bool,
        redactor: &Redactor,
    ) -> Result<(Plan, Option<Permit>), WriteError> {
        let mut permit = None;
        let mut claim_slot = || match operations::claim_slot(&self.object.operations) {
            Ok(claimed) => {
                permit = Some(claimed);
                Slot::Claimed
            }
            Err(unavailable) => unavailable,
        };
        // Without a limit, an unused slot delays no other object, and claiming it now saves planning twice.
        let claims_first = asks_for_operation && self.object.context.operations.is_unlimited();
        let write = Write {
            requester,
            slot: if claims_first { claim_slot() } else { Slot::Unclaimed },
            finalizer: self.finalizer,
            trigger: Some(self.trigger),
            ..Write::background(redactor)
        };
        let Flushed { mut plan, is_deferred } = state.flush(write, claim_slot).await?;
        if is_deferred {
            // Nothing is stored yet, so the finalizer stays and no operation starts.
            (plan.cleaned_up, permit) = (false, None);
        }
        Ok((plan, permit))
    }

    async fn remove_finalizer_if_done(
        &self,
        state: &mut ObjectState<K::Status>,
        written: Result<(Plan, Option<Permit>), WriteError>,
    ) -> Result<(Plan, Option<Permit>), WriteError> {
        let is_done = match &written {
            Ok((plan, _)) => plan.cleaned_up,
            // A status that can't be written must not hold a deletion up for ever.
            Err(error) => !error.is_transient() && state.is_cleaned_up(),
        };
        if is_done && let Some(finalizer) = self.finalizer {
            state.set_finalizer(finalizer, false).await?;
        }
        written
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
        // Only a try whose backoff was over lengthens the next. Otherwise a burst of edits during a short
        // refusal would put the next try minutes away.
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
