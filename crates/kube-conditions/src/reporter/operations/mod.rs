//! The tasks of long operations.

mod handle;
mod queue;
mod spec;
mod supervise;

pub use handle::OperationHandle;
pub use spec::OperationSpec;
pub(crate) use spec::{Job, Work};

use crate::{
    model::{Redactor, record::Record},
    policy::{Cause, Classifier, Failure, FailureSummary, pending::Slot},
    store::{
        WriteError,
        ledger::{Commit, ObjectState, ReportedStatus, ReporterContext},
        lock,
        merge::Fields,
        target::Target,
    },
};
use futures::channel::mpsc;
use std::{
    any::Any,
    sync::{Arc, Mutex, atomic::AtomicUsize},
    time::Duration,
};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot, watch};
use tracing::Instrument;

/// What an error may fill of a log line. The cause is in there even when status has to cut it.
const LOG_LIMIT: usize = 256 * 1024;

/// One object, as passes and the runner's tasks share it.
pub(crate) struct TrackedObject<S> {
    pub(crate) target: Arc<Target>,
    pub(crate) state: tokio::sync::Mutex<ObjectState<S>>,
    signals: Mutex<Signals>,
}

#[derive(Default)]
struct Signals {
    /// For an operation that stops when the spec changes: its generation, and how to tell it.
    stops_after: Option<(i64, Arc<Notify>)>,
    ticket: Option<queue::Ticket>,
    /// An operation has ended, and no pass has begun since. Its supervisor may be waiting for one.
    ended_unseen: Option<oneshot::Sender<()>>,
}

impl<S: ReportedStatus> TrackedObject<S> {
    pub(crate) fn new(context: Arc<ReporterContext>, target: Target) -> Self {
        let target = Arc::new(target);
        Self { state: ObjectState::new(context, target.clone()).into(), target, signals: Mutex::default() }
    }

    /// A pass begins. Tells whether an operation has ended since the last one.
    pub(crate) fn begin_pass(&self, generation: i64, paused: bool) -> bool {
        let mut signals = lock(&self.signals);
        if let Some((_, stop)) =
            signals.stops_after.take_if(|(started_for, _)| *started_for != generation && !paused)
        {
            stop.notify_one();
        }
        signals.ended_unseen.take().map(|supervisor| supervisor.send(())).is_some()
    }

    /// The object is gone.
    pub(crate) fn abandon(&self) {
        self.begin_pass(i64::MIN, false);
        self.leave_queue();
    }
}

impl<S: ReportedStatus> ObjectState<S> {
    /// A write that no pass asked for.
    pub(crate) async fn commit_in_background(
        &mut self,
        wakes: bool,
        fields: Option<&Fields>,
        redactor: &Redactor,
    ) -> Result<(), WriteError> {
        let commit = Commit {
            cause: Cause::Background,
            trigger: None,
            wakes,
            fields,
            turn: &mut || Slot::Closed,
            redactor,
        };
        Box::pin(self.commit(commit)).await.map(drop)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Open,
    /// Nothing starts, and what runs is asked to stop.
    Closing,
    /// What still runs is dropped.
    Closed,
}

pub(crate) struct Runner {
    pub(crate) context: Arc<ReporterContext>,
    pub(crate) redactor: Redactor,
    classifiers: Vec<Classifier>,
    slots: Option<Arc<Semaphore>>,
    /// Each supervisor holds a receiver, so the channel closes when the last one ends.
    phase: watch::Sender<Phase>,
    wakeups: Mutex<Vec<mpsc::UnboundedSender<Arc<Target>>>>,
    /// Tells a controller that is busy from one that doesn't come.
    wakeups_answered: AtomicUsize,
}

impl Runner {
    pub(crate) fn new(
        context: Arc<ReporterContext>,
        redactor: Redactor,
        classifiers: Vec<Classifier>,
        slots: Option<usize>,
    ) -> Self {
        let slots = slots.map(|slots| Arc::new(Semaphore::new(slots.clamp(1, Semaphore::MAX_PERMITS))));
        Self {
            context,
            redactor,
            classifiers,
            slots,
            phase: watch::Sender::new(Phase::Open),
            wakeups: Mutex::default(),
            wakeups_answered: AtomicUsize::new(0),
        }
    }

    /// Runs `job`, whose record is stored.
    pub(crate) fn start<S: ReportedStatus>(
        self: &Arc<Self>,
        tracked: &Arc<TrackedObject<S>>,
        job: Job<S>,
        record: &Record,
        slot: Option<OwnedSemaphorePermit>,
    ) {
        let span = tracing::info_span!(parent: None, "operation", object = %tracked.target, name = record.name, id = record.id, attempt = record.attempt);
        let supervisor = supervise::Supervisor::new(self.clone(), tracked.clone(), &job, record);
        tokio::spawn(supervisor.run(job, slot).instrument(span));
    }

    pub(crate) fn wakeups(&self) -> mpsc::UnboundedReceiver<Arc<Target>> {
        let (sender, receiver) = mpsc::unbounded();
        lock(&self.wakeups).push(sender);
        receiver
    }

    /// Tells whether any controller listens.
    pub(crate) fn wake(&self, target: &Arc<Target>) -> bool {
        let mut wakeups = lock(&self.wakeups);
        wakeups.retain(|listener| listener.unbounded_send(target.clone()).is_ok());
        !wakeups.is_empty()
    }

    pub(crate) async fn shut_down(&self, grace: Duration) {
        self.phase.send_modify(|phase| *phase = Phase::Closing.max(*phase));
        tokio::time::timeout(grace, self.phase.closed()).await.ok();
        self.phase.send_replace(Phase::Closed);
        tokio::time::timeout(supervise::LAST_WRITE, self.phase.closed()).await.ok();
    }

    /// Logs the failure whole, and gives it as status may show it.
    pub(crate) fn fault(&self, failure: &Failure, redactor: &Redactor) -> FailureSummary {
        let fault = failure.classify(&self.classifiers);
        let whole = redactor.whole(&fault.message);
        let (reason, error) = (
            fault.reason.as_ref().map(|reason| reason.as_str()),
            crate::model::message::cut(&whole, LOG_LIMIT),
        );
        tracing::warn!(reason, terminal = fault.terminal, ?error, "failed");
        FailureSummary { message: redactor.shorten(&whole, usize::MAX), ..fault }
    }
}

pub(crate) fn panicked(who: &str, payload: &(dyn Any + Send)) -> Failure {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    format!("{who} panicked: {}", text.unwrap_or("no message")).into()
}
