//! What comes before and after the author's part of a pass.

use super::{Outcome, Pass, ReconcileError, ReportedKind, StatusReporter};
use crate::{
    model::Redactor,
    policy::{Cause, Failure, pace::Trigger, pending::Slot, report::ObjectSnapshot},
    reporter::operations::{Job, TrackedObject},
    store::{
        WriteError, WriteErrorKind,
        ledger::{Commit, Committed, ObjectState},
        now,
    },
};
use kube::runtime::controller::Action;
use std::{sync::Arc, time::Duration};

/// A timer that fires a moment early would find nothing due.
const SLACK: Duration = Duration::from_millis(2);
const SOON: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Apply,
    /// The finalizer was refused, so nothing may be made that would need it.
    Refused(String),
    CleanUp,
    /// It is being deleted, and either an operation still runs or our finalizer is not on it.
    Wait,
    Pause,
    /// It is gone, or a newer spec is on its way to the controller.
    Skip,
}

impl Step {
    fn of(snapshot: &ObjectSnapshot, has_finalizer: bool, running: bool) -> Self {
        match (snapshot.paused, snapshot.deleting, has_finalizer && !running) {
            (true, ..) => Self::Pause,
            (false, false, _) => Self::Apply,
            (false, true, true) => Self::CleanUp,
            (false, true, false) => Self::Wait,
        }
    }
}

pub(super) struct Run<'a, K: ReportedKind> {
    reporter: &'a StatusReporter<K>,
    object: &'a K,
    finalizer: Option<&'a str>,
    tracked: Arc<TrackedObject<K::Status>>,
    trigger: Trigger,
}

impl<'a, K: ReportedKind> Run<'a, K> {
    pub(super) fn new(
        reporter: &'a StatusReporter<K>,
        object: &'a K,
        finalizer: Option<&'a str>,
    ) -> Result<Self, ReconcileError> {
        let tracked = reporter.0.objects.track(&reporter.0.connection, object.meta()).map_err(|error| {
            ReconcileError {
                message: error.to_string(),
                write_error: Some(error.kind()),
                retry_after: reporter.0.runner.context.rules.timing.longest,
            }
        })?;
        Ok(Self { reporter, object, finalizer, tracked, trigger: Trigger::Outside })
    }

    pub(super) async fn begin(&mut self) -> Result<(Step, Pass<K>), ReconcileError> {
        let (runner, mut state) = (&self.reporter.0.runner, self.tracked.state.lock().await);
        let ours = state.observe(self.object.meta(), self.object.status()) || state.is_ahead();
        let mut refusal = None;
        if !state.is_gone()
            && let Err(error) = self.prepare(&mut state).await
        {
            match error.kind() {
                WriteErrorKind::Gone => {}
                // Status may still be writable, and can tell the user.
                WriteErrorKind::Forbidden | WriteErrorKind::Refused if !state.needs_refetch() => {
                    refusal = Some(error.to_string())
                }
                _ => return Err(self.write_failed(&mut state, &error, &runner.redactor)),
            }
        }
        let (snapshot, rivals) = (state.snapshot(), state.answers_a_rival(self.object.meta()));
        let ended = self.tracked.begin_pass(snapshot.generation, snapshot.paused);
        self.trigger = match state.next_pass {
            _ if ended => Trigger::Outside,
            Some(due) if due <= now().at => Trigger::Timer,
            _ if ours || rivals => Trigger::Echo,
            _ => Trigger::Outside,
        };
        let step = if state.is_gone() || state.meta().generation != self.object.meta().generation {
            Step::Skip
        } else if let Some(message) = refusal {
            Step::Refused(message)
        } else {
            let has_finalizer =
                state.meta().finalizers.iter().any(|name| Some(name.as_str()) == self.finalizer);
            Step::of(&snapshot, has_finalizer, state.pending.is_running())
        };
        let pass_start = state.pending.begin(&runner.context.rules, &snapshot);
        let (stored, drafted) = (state.stored_status().clone(), state.drafted_status());
        Ok((step, Pass::new(self.reporter.clone(), self.tracked.target.clone(), pass_start, stored, drafted)))
    }

    async fn prepare(&self, state: &mut ObjectState<K::Status>) -> Result<(), WriteError> {
        match self.finalizer {
            Some(finalizer) => state.set_finalizer(finalizer, true).await,
            None => state.refetch_if_needed().await,
        }
    }

    pub(super) async fn end(
        self,
        step: Step,
        pass: Pass<K>,
        result: Result<Outcome, Failure>,
    ) -> Result<Action, ReconcileError> {
        let (runner, tracked) = (&self.reporter.0.runner, &self.tracked);
        let told = pass.finish(result);
        let mut state = tracked.state.lock().await;
        let cause = match step {
            _ if state.is_gone() => return Ok(Action::await_change()),
            Step::Skip => return Ok(Action::requeue(SOON)),
            Step::Pause => Cause::Pause,
            Step::Apply | Step::Refused(_) | Step::CleanUp | Step::Wait => {
                state.pending.report(&runner.context.rules, told.report, told.seen, now());
                let may_wait = told.notices.is_empty() && state.pending.is_overtaken(&state.snapshot());
                state.draft(told.fields, told.notices);
                if may_wait {
                    return Ok(Action::requeue(SLACK));
                }
                Cause::Pass
            }
        };

        let mut slot = None;
        state.pending.turn = Slot::Free;
        let (trigger, redactor) = (Some(self.trigger), &told.redactor);
        let turn = &mut || runner.turn(tracked, &mut slot);
        let committed =
            state.commit(Commit { cause, trigger, wakes: false, fields: None, turn, redactor }).await;
        let cleaned_up = step == Step::CleanUp
            && match &committed {
                Ok(committed) => committed.plan.cleaned_up,
                // A status that can't be written must not hold a deletion up for ever.
                Err(error) => !error.is_transient() && state.is_cleaned_up(),
            };
        if let Some(finalizer) = self.finalizer.filter(|_| cleaned_up)
            && let Err(error) = state.set_finalizer(finalizer, false).await
        {
            return self.absorb(&mut state, &error, redactor);
        }
        let Committed { plan, fault } = match committed {
            _ if state.is_gone() => return Ok(Action::await_change()),
            Ok(committed) => committed,
            Err(error) => return self.absorb(&mut state, &error, redactor),
        };
        if !plan.queued {
            tracked.leave_queue();
        }
        if let (Some(record), Some((spec, work))) = (&plan.start, told.operation) {
            runner.start(tracked, Job { spec, work, redactor: redactor.clone() }, record, slot);
        }

        state.failed_writes = 0;
        state.next_pass = Some(now().plus(plan.next_pass));
        let retry_after = plan.next_pass.saturating_add(SLACK);
        match fault.filter(|_| cause == Cause::Pass) {
            Some(fault) => Err(ReconcileError { message: fault.message, write_error: None, retry_after }),
            None => Ok(Action::requeue(retry_after)),
        }
    }

    /// Neither a deletion nor a conflict is a failure.
    fn absorb(
        &self,
        state: &mut ObjectState<K::Status>,
        error: &WriteError,
        redactor: &Redactor,
    ) -> Result<Action, ReconcileError> {
        self.tracked.leave_queue();
        let failed = self.write_failed(state, error, redactor);
        match error.kind() {
            WriteErrorKind::Gone => Ok(Action::await_change()),
            WriteErrorKind::Contended => Ok(failed.action()),
            _ => Err(failed),
        }
    }

    fn write_failed(
        &self,
        state: &mut ObjectState<K::Status>,
        error: &WriteError,
        redactor: &Redactor,
    ) -> ReconcileError {
        let message = redactor.message(&error.to_string());
        let retry_after = match error.kind() {
            WriteErrorKind::Gone | WriteErrorKind::Contended => now().jitter(SOON),
            _ => {
                tracing::warn!("{message}");
                state.failed_writes = state.failed_writes.saturating_add(1);
                self.reporter.0.runner.context.rules.timing.backoff(state.failed_writes, now())
            }
        };
        state.next_pass = Some(now().plus(retry_after));
        ReconcileError { message, write_error: Some(error.kind()), retry_after }
    }
}
