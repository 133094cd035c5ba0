//! One operation, from its stored record to its stored result.

use super::{
    cancellation::StopCause,
    handle::{OperationHandle, RunningOperation},
    object::ObjectOperations,
    pool::{OperationPool, Permit, Work},
    spec::OperationSpec,
};
use crate::{
    model::record::Record,
    policy::{Failure, operation::OperationResult, panicked, summarize},
    redact::Redactor,
    store::{
        WriteErrorKind, lock,
        retry::RetryBudget,
        status::{ReportedStatus, Write},
    },
};
use std::{
    future::pending,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};
use tokio::{
    sync::oneshot,
    task::{JoinError, JoinHandle},
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::Instrument;

const FIRST_PROGRESS_DELAY: Duration = Duration::from_millis(500);
const SHORTEST_PROGRESS_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PROGRESS_PAUSE: Duration = Duration::from_secs(16);
/// How often we look whether the object still exists, where nothing else would tell us.
const DELETION_POLL: Duration = Duration::from_secs(5);
/// How long a success waits for the pass that would store it. The controller may be working off a queue.
const WAIT_FOR_PASS: Duration = Duration::from_secs(60);
/// How long it lets that pass run. Taking the object's lock afterwards also waits for the pass's write.
const WAIT_DURING_PASS: Duration = Duration::from_secs(1);

type Joined = Result<Result<(), Failure>, JoinError>;

/// An operation that a pass has asked for.
pub(crate) struct Job<S> {
    pub(crate) spec: OperationSpec,
    /// The author's closure, which makes the future of one attempt.
    pub(crate) work: Box<dyn FnOnce(OperationHandle<S>) -> Work + Send>,
}

/// Runs `job` in the background. Its `record` is stored, and `redactor` has the secrets of its pass.
///
/// `is_told_of_deletion`: a pass or the registry will say so when the object is deleted.
pub(crate) fn start<S: ReportedStatus>(
    object: &Arc<ObjectOperations<S>>,
    job: Job<S>,
    record: &Record,
    redactor: Redactor,
    permit: Permit,
    is_told_of_deletion: bool,
) {
    let span = tracing::info_span!(parent: None, "operation", object = %object.target, name = record.name, id = record.id, attempt = record.attempt);
    let Job { spec, work } = job;
    let operation = Arc::new(RunningOperation::new(object.clone(), record.clone(), redactor));
    lock(&object.signals).cancel_on_change =
        spec.cancel_on_change.then(|| (record.generation, operation.cancellation.clone()));
    let handle = OperationHandle(operation.clone());
    let supervisor =
        Supervisor { polls_for_deletion: spec.cancel_on_change && !is_told_of_deletion, operation, spec };
    let mut work: Work = Box::pin(async move { work(handle).await });
    if let Some(intercept) = &object.pool.intercept_work {
        work = intercept(work);
    }
    tokio::spawn(supervisor.run(work, permit).instrument(span));
}

/// The task that watches over one attempt's work, and sees to it that its result is stored.
///
/// The result first goes into the object's pending changes, and only then to the server. So it is
/// not lost when a write fails or meets a conflict: any later write of this process has it, a pass's too.
struct Supervisor<S> {
    operation: Arc<RunningOperation<S>>,
    spec: OperationSpec,
    polls_for_deletion: bool,
}

impl<S: ReportedStatus> Supervisor<S> {
    fn object(&self) -> &ObjectOperations<S> {
        &self.operation.object
    }

    fn pool(&self) -> &OperationPool {
        &self.object().pool
    }

    async fn run(self, work: Work, mut permit: Permit) {
        tracing::info!("started");
        let (name, meter) = (&self.operation.record.name, &self.object().target.backend.meter);
        let began = Instant::now();
        meter.operation_started(name);
        let result = match self.prepare().await {
            // In its own task, the work can panic or be aborted. It also keeps running while we wait for the
            // object's lock, which it may be holding for a checkpoint.
            Ok(()) => self.result(self.watch(tokio::spawn(work.in_current_span())).await),
            Err(result) => Some(result),
        };
        self.operation.has_ended.store(true, Ordering::SeqCst);
        drop((permit.slot.take(), permit.name.take()));

        let outcome = match &result {
            Some(OperationResult::Succeeded) => "succeeded",
            Some(OperationResult::Failed(_) | OperationResult::Interrupted(_)) => "failed",
            Some(OperationResult::Cancelled | OperationResult::NotBegun) | None => "cancelled",
        };
        tracing::info!("{outcome}");
        meter.operation_ended(name, outcome, began.elapsed());
        let Some(result) = result else { return };
        // Letting the next pass store a success saves a write. If the process dies first, the work runs
        // again, so this is only for work that is safe to repeat.
        let may_wait = result == OperationResult::Succeeded && !self.spec.operation.unsafe_to_repeat;
        let pass_begins = self.record_result(result).await;
        if !(may_wait && self.is_stored_by_a_pass(pass_begins).await) {
            self.store_result().await;
        }
    }

    /// Annotates the start of unsafe work. An error means that the work must not begin, and is the result to record.
    async fn prepare(&self) -> Result<(), OperationResult> {
        let stopping = &self.pool().stopping;
        if self.spec.operation.unsafe_to_repeat {
            let annotated = stopping
                .run_until_cancelled(async { self.object().status.lock().await.annotate_started().await });
            if let Some(Err(error)) = annotated.await {
                let failure = Failure::retryable("StartNotNoted", error.to_string()).without_effect();
                return Err(OperationResult::Failed(summarize(failure, &[], &self.operation.redactor())));
            }
        }
        if stopping.is_cancelled() { Err(OperationResult::NotBegun) } else { Ok(()) }
    }

    /// Waits for the work to end, and drops it if it outlasts its timeout or the shutdown's grace.
    async fn watch(&self, mut work: JoinHandle<Result<(), Failure>>) -> Joined {
        let (cancellation, pool) = (&self.operation.cancellation, self.pool());
        let timed_out = async {
            let Some(limit) = self.spec.timeout else { return pending().await };
            sleep(limit).await;
            cancellation.request(StopCause::TimedOut);
            sleep(if cancellation.is_watched() { self.spec.grace } else { Duration::ZERO }).await;
        };
        let shut_down = async {
            pool.stopping.cancelled().await;
            cancellation.request(StopCause::Shutdown);
            pool.aborting.cancelled().await;
        };
        let never_ending = async {
            tokio::join!(self.show_progress(), self.cancel_when_deleted());
            pending().await
        };
        tokio::select! {
            biased;
            joined = &mut work => return joined,
            () = timed_out => {}
            () = shut_down => {}
            () = never_ending => {}
        }
        work.abort();
        // Until it has really stopped, no other may start.
        work.await
    }

    async fn show_progress(&self) {
        let mut progress = self.operation.progress.subscribe();
        // An operation that ends within this delay needs no write for its progress.
        let earliest = Instant::now() + FIRST_PROGRESS_DELAY;
        progress.wait_for(|text| !text.is_empty()).await.ok();
        sleep_until(earliest).await;
        progress.mark_changed();
        let mut pause = SHORTEST_PROGRESS_PAUSE;
        while progress.changed().await.is_ok() {
            let redactor = self.operation.redactor();
            let text = progress.borrow_and_update().clone();
            let mut state = self.object().status.lock().await;
            state.pending().set_progress(redactor.message(&text));
            let committed = state.store_pending(Write::background(&redactor)).await;
            drop(state);
            if committed.is_err_and(|error| error.is_transient()) {
                progress.mark_changed();
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PROGRESS_PAUSE);
        }
    }

    /// Polls for the object's deletion where nothing else reports it: kube runs no pass over an object that is gone.
    async fn cancel_when_deleted(&self) {
        if !self.polls_for_deletion {
            return;
        }
        loop {
            sleep(DELETION_POLL).await;
            let read = Box::pin(self.object().target.read::<Option<serde::de::IgnoredAny>>()).await;
            if read.is_err_and(|error| error.kind() == WriteErrorKind::Gone) {
                return self.object().signal_deletion();
            }
        }
    }

    /// `None`: shutdown stopped it. Its record stays `Running`, and the next process resumes it.
    fn result(&self, joined: Joined) -> Option<OperationResult> {
        let RunningOperation { record, cancellation, has_failed_write, .. } = &*self.operation;
        let summarize = |failure| summarize(failure, &self.pool().classifiers, &self.operation.redactor());
        match joined.map_err(JoinError::try_into_panic) {
            Ok(Ok(())) => Some(OperationResult::Succeeded),
            Ok(Err(failure)) if !cancellation.is_noticed() => {
                Some(if has_failed_write.load(Ordering::SeqCst) {
                    OperationResult::Interrupted(summarize(failure))
                } else {
                    OperationResult::Failed(summarize(failure))
                })
            }
            Err(Ok(payload)) => {
                Some(OperationResult::Interrupted(summarize(panicked(&record.name, &*payload))))
            }
            // It stopped as it was asked to, or we dropped it.
            Ok(Err(_)) | Err(Err(_)) => match cancellation.cause()? {
                StopCause::Changed => Some(OperationResult::Cancelled),
                StopCause::TimedOut => {
                    let message = format!(
                        "{} timed out after {:?}",
                        record.name,
                        self.spec.timeout.unwrap_or_default()
                    );
                    Some(OperationResult::Interrupted(summarize(message.into())))
                }
                StopCause::Shutdown => None,
            },
        }
    }

    /// Records the result in memory. The receiver fires when the object's next pass starts.
    ///
    /// It first waits for a write that is on its way, with all that write's retries. So a result never
    /// appears between a plan and its being stored.
    async fn record_result(&self, result: OperationResult) -> oneshot::Receiver<()> {
        let mut state = self.object().status.lock().await;
        state.pending().end_operation(result, self.object().target.now());
        let (sender, pass_begins) = oneshot::channel();
        let mut signals = lock(&self.object().signals);
        signals.cancel_on_change = None;
        signals.awaits_pass = Some(sender);
        pass_begins
    }

    /// Wakes the controller, if it listens, and tells whether its pass stored the result in time.
    async fn is_stored_by_a_pass(&self, pass_begins: oneshot::Receiver<()>) -> bool {
        let pool = self.pool();
        if !pool.wakeups.wake(&self.object().target) {
            return false;
        }
        let wait_for_pass = async {
            if timeout(WAIT_FOR_PASS, pass_begins).await.is_ok() {
                sleep(WAIT_DURING_PASS).await;
            }
        };
        pool.stopping.run_until_cancelled(wait_for_pass).await;
        !self.object().status.lock().await.pending().has_result()
    }

    /// Tries until the result is stored, here or by a pass, or until the object or the process ends.
    async fn store_result(&self) {
        let (pool, backend) = (self.pool(), &self.object().target.backend);
        let redactor = self.operation.redactor();
        let mut retry = RetryBudget::unlimited(&*backend.clock);
        loop {
            let mut state = self.object().status.lock().await;
            if !state.pending().has_result() {
                break;
            }
            let Err(error) = state.store_pending(Write::waking(&redactor)).await else { break };
            drop(state);
            if error.kind() == WriteErrorKind::Gone {
                return;
            }
            tracing::warn!(error = redactor.message(&error.to_string()), "the outcome is not stored yet");
            if pool.aborting.run_until_cancelled(retry.wait(error.setback())).await.is_none() {
                return;
            }
        }
        // The write would trigger a pass too, unless the author's own watch filter drops it.
        pool.wakeups.wake(&self.object().target);
    }
}
