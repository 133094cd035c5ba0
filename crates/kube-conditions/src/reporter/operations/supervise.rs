//! One operation, from its stored record to its stored outcome.

use super::{
    Job, OperationHandle, OperationSpec, Phase, Runner, TrackedObject,
    handle::{SharedWithWork, Stop},
    panicked,
};
use crate::{
    metrics::Measure,
    model::record::Record,
    policy::{Failure, operation::OperationResult},
    store::{WriteErrorKind, ledger::ReportedStatus, lock, now},
};
use std::{
    convert::Infallible,
    future::pending,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, oneshot, watch},
    task::{JoinError, JoinHandle},
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::Instrument;

/// What shutdown allows for storing outcomes, after its grace.
pub(super) const LAST_WRITE: Duration = Duration::from_secs(5);
const PROGRESS_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(16));
/// How long a success waits for a pass that has begun.
const PASS_WAIT: Duration = Duration::from_secs(1);
/// How long it waits for a pass to begin, and how many times if the controller is working off a queue.
const QUEUE_WAITS: (Duration, u32) = (Duration::from_secs(30), 10);

pub(super) struct Supervisor<S> {
    runner: Arc<Runner>,
    link: Arc<SharedWithWork<S>>,
    phase: watch::Receiver<Phase>,
    changed: Arc<Notify>,
}

impl<S: ReportedStatus> Supervisor<S> {
    pub(super) fn new(
        runner: Arc<Runner>,
        tracked: Arc<TrackedObject<S>>,
        job: &Job<S>,
        record: &Record,
    ) -> Self {
        let changed = Arc::new(Notify::new());
        lock(&tracked.signals).stops_after =
            job.spec.cancel_on_change.then(|| (record.generation, changed.clone()));
        let link = SharedWithWork {
            tracked,
            record: record.clone(),
            redactor: job.redactor.clone().into(),
            progress: watch::Sender::default(),
            stop: watch::Sender::default(),
            listens: false.into(),
            told: false.into(),
            over: false.into(),
        };
        Self { phase: runner.phase.subscribe(), runner, link: Arc::new(link), changed }
    }

    pub(super) async fn run(mut self, Job { spec, work, .. }: Job<S>, slot: Option<OwnedSemaphorePermit>) {
        tracing::info!("started");
        let (began, handle) = (Instant::now(), OperationHandle(self.link.clone()));
        self.runner.context.meter.record(|| Measure::Started { name: &self.link.record.name });
        // A task of its own, so that it can panic, be dropped, and hold the state while we wait for that.
        let joined =
            self.watch(tokio::spawn(async move { work(handle).await }.in_current_span()), &spec).await;
        self.link.over.store(true, Ordering::SeqCst);
        drop(slot);
        let ending = self.ending(joined, &spec);
        let outcome = match &ending {
            Some(OperationResult::Succeeded) => "succeeded",
            Some(OperationResult::Failed(_) | OperationResult::Interrupted(_)) => "failed",
            Some(OperationResult::Cancelled) | None => "cancelled",
        };
        tracing::info!("{outcome}");
        self.runner.context.meter.record(|| Measure::Ended {
            name: &self.link.record.name,
            outcome,
            took: began.elapsed(),
        });
        if let Some(ending) = ending {
            // Running again is all that a lost success costs, so it can save a write by waiting for a pass.
            let may_ride = ending == OperationResult::Succeeded && !spec.request.unsafe_to_repeat;
            let pass_begins = self.hand_in(ending).await;
            if !(may_ride && self.rides_with_a_pass(pass_begins).await) {
                self.store_outcome().await;
            }
        }
    }

    async fn watch(
        &self,
        mut work: JoinHandle<Result<(), Failure>>,
        spec: &OperationSpec,
    ) -> Result<Result<(), Failure>, JoinError> {
        let (abort, mut phase) = (work.abort_handle(), self.phase.clone());
        let overdue = async {
            let Some(limit) = spec.timeout else { return pending().await };
            sleep(limit).await;
            self.ask_to_stop(Stop::TimedOut);
            sleep(if self.link.listens.load(Ordering::SeqCst) { spec.grace } else { Duration::ZERO }).await;
        };
        let shutdown = async {
            phase.wait_for(|phase| *phase >= Phase::Closing).await.ok();
            self.ask_to_stop(Stop::Shutdown);
            phase.wait_for(|phase| *phase == Phase::Closed).await.ok();
        };
        let change = async {
            self.changed.notified().await;
            self.ask_to_stop(Stop::Changed);
            pending::<()>().await;
        };
        tokio::select! {
            joined = &mut work => return joined,
            never = self.show_progress() => match never {},
            () = overdue => {}
            () = shutdown => {}
            () = change => {}
        }
        abort.abort();
        // Until it has really stopped, no other may start.
        work.await
    }

    /// The first cause counts, unless the work ignored it until it was dropped for another.
    fn ask_to_stop(&self, cause: Stop) {
        let told = self.link.told.load(Ordering::SeqCst);
        self.link.stop.send_modify(|stop| *stop = stop.filter(|_| told).or(Some(cause)));
    }

    async fn show_progress(&self) -> Infallible {
        let (mut progress, mut pause) = (self.link.progress.subscribe(), PROGRESS_PAUSES.0);
        // Also spares an operation that ends at once a write.
        let earliest = Instant::now() + pause / 2;
        progress.wait_for(|text| !text.is_empty()).await.ok();
        sleep_until(earliest).await;
        progress.mark_changed();
        while progress.changed().await.is_ok() {
            let (text, redactor) = (progress.borrow_and_update().clone(), lock(&self.link.redactor).clone());
            let mut state = self.link.tracked.state.lock().await;
            state.pending.set_progress(redactor.message(&text));
            if state
                .commit_in_background(false, None, &redactor)
                .await
                .is_err_and(|error| error.is_transient())
            {
                progress.mark_changed();
            }
            drop(state);
            pause = (pause * 2).min(PROGRESS_PAUSES.1);
            sleep(pause).await;
        }
        pending().await
    }

    /// `None`: shutdown stopped it. Its record stays `Running`, and the next process resumes it.
    fn ending(
        &self,
        joined: Result<Result<(), Failure>, JoinError>,
        spec: &OperationSpec,
    ) -> Option<OperationResult> {
        let name = &self.link.record.name;
        let fault = |failure| self.runner.fault(&failure, &lock(&self.link.redactor));
        match joined.map_err(JoinError::try_into_panic) {
            Ok(Ok(())) => return Some(OperationResult::Succeeded),
            Ok(Err(failure)) if !self.link.told.load(Ordering::SeqCst) => {
                return Some(OperationResult::Failed(fault(failure)));
            }
            Err(Ok(payload)) => return Some(OperationResult::Interrupted(fault(panicked(name, &*payload)))),
            Ok(Err(_)) | Err(Err(_)) => {}
        }
        match *self.link.stop.borrow() {
            Some(Stop::Changed) => Some(OperationResult::Cancelled),
            Some(Stop::TimedOut) => Some(OperationResult::Interrupted(fault(
                format!("{name} timed out after {:?}", spec.timeout.unwrap_or_default()).into(),
            ))),
            Some(Stop::Shutdown) | None => None,
        }
    }

    /// Gives word of the next pass to begin.
    async fn hand_in(&self, ending: OperationResult) -> oneshot::Receiver<()> {
        let mut state = self.link.tracked.state.lock().await;
        state.pending.end(ending, now());
        let mut signals = lock(&self.link.tracked.signals);
        let (sender, pass_begins) = oneshot::channel();
        (signals.stops_after, signals.ended_unseen) = (None, Some(sender));
        pass_begins
    }

    /// Wakes the controller, if it listens, and tells whether its pass stored the outcome in time.
    async fn rides_with_a_pass(&mut self, mut pass_begins: oneshot::Receiver<()>) -> bool {
        let (tracked, answered) = (&self.link.tracked, &self.runner.wakeups_answered);
        if !self.runner.wake(&tracked.target) {
            return false;
        }
        let ride = async {
            for _ in 0..QUEUE_WAITS.1 {
                let before = answered.load(Ordering::Relaxed);
                if timeout(QUEUE_WAITS.0, &mut pass_begins).await.is_ok() {
                    answered.fetch_add(1, Ordering::Relaxed);
                    return sleep(PASS_WAIT).await;
                } else if answered.load(Ordering::Relaxed) == before {
                    return;
                }
            }
        };
        tokio::select! {
            () = ride => {}
            _ = self.phase.wait_for(|phase| *phase >= Phase::Closing) => return false,
        }
        !tracked.state.lock().await.pending.has_outcome()
    }

    async fn store_outcome(&mut self) {
        let (tracked, redactor) = (&self.link.tracked, lock(&self.link.redactor).clone());
        let mut pause = Duration::from_millis(250);
        loop {
            let mut state = tracked.state.lock().await;
            if !state.pending.has_outcome() {
                break;
            }
            let longest = match state.commit_in_background(true, None, &redactor).await {
                Ok(()) => break,
                Err(error) if error.kind() == WriteErrorKind::Gone => return,
                Err(error) => {
                    tracing::warn!(
                        error = redactor.message(&error.to_string()),
                        "the outcome is not stored yet"
                    );
                    Duration::from_secs(if error.is_transient() { 4 } else { 60 })
                }
            };
            drop(state);
            tokio::select! {
                () = sleep(now().jitter(pause)) => pause = (pause * 2).min(longest),
                _ = self.phase.wait_for(|phase| *phase == Phase::Closed) => return,
            }
        }
        // The write wakes a controller too, but not through a filter of the author's own.
        self.runner.wake(&tracked.target);
    }
}
