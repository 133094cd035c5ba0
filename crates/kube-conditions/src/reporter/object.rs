//! All that the reporter keeps for one object.

use super::{
    children::AppliedChildren,
    context::ReporterContext,
    operations::{Cancellation, QueueTicket, StopCause},
};
use crate::{
    model::{CommonStatus, HasCommonStatus},
    policy::{Notice, pace::EventBudget, pending::PendingChanges, report::ObjectSnapshot},
    store::{
        StatusStore, lock,
        merge::{self, Fields},
        target::Target,
        version::Version,
    },
};
use k8s_openapi::jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use std::sync::{Arc, Mutex, atomic::AtomicBool};
use tokio::sync::oneshot;

/// More than an object may publish at once.
const MAX_NOTICES: usize = 32;

/// What the reporter needs of a status: `#[derive(HasCommonStatus, Serialize, Deserialize, Clone, Default)]`.
pub trait ReportedStatus:
    HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static
{
}

impl<S: HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static>
    ReportedStatus for S
{
}

/// One object, as its passes, its operation and the echo filter share it.
///
/// The registry makes one for each uid, and drops it when the object is gone and nobody else holds it.
/// `state` is locked for as long as a write takes, which may be long. The rest is never locked over an `await`.
pub(super) struct TrackedObject<S> {
    pub(super) context: Arc<ReporterContext>,
    pub(super) target: Arc<Target>,
    pub(super) state: tokio::sync::Mutex<ObjectState<S>>,
    pub(super) signals: Mutex<Signals>,
    pub(super) children: AppliedChildren,
    /// The places under which the context's `NamedObjects` lists it.
    pub(super) named: Mutex<Vec<u64>>,
    /// The echo filter has an event of this object that waits for `state`.
    pub(super) event_waits: AtomicBool,
}

/// How passes reach the object's background tasks, without waiting for a write that is on its way.
#[derive(Default)]
pub(super) struct Signals {
    /// For a running operation that stops when the spec changes: its generation, and how to tell it.
    pub(super) cancel_on_change: Option<(i64, Arc<Cancellation>)>,
    pub(super) ticket: Option<QueueTicket>,
    /// An operation has ended, and no pass has begun since. Its supervisor may be waiting for one.
    pub(super) awaits_pass: Option<oneshot::Sender<()>>,
}

/// What the server has of one object, and what it is yet to get.
///
/// Passes, the operation's checkpoints and its result take turns at it. Each first adds what it has
/// to say, and then calls [`commit`](Self::commit), which stores all that is pending, whoever said it.
pub(super) struct ObjectState<S> {
    pub(super) context: Arc<ReporterContext>,
    pub(super) target: Arc<Target>,
    pub(super) store: StatusStore<S>,
    pub(super) pending: PendingChanges,
    /// What passes did to the author's fields, as a merge patch.
    pub(super) pending_fields: Fields,
    /// Events to publish after the next write that succeeds.
    pub(super) pending_notices: Vec<Notice>,
    pub(super) event_budget: EventBudget,
    /// What the author's `pause_when` said at the last pass. No other write sees the spec.
    pub(super) paused_by_field: bool,
    /// When the requeue that the last pass asked for is due.
    pub(super) next_pass: Option<Timestamp>,
    /// Tries in a row to store a pass's result that failed. Those that came before their backoff was over don't count.
    pub(super) failed_writes: u32,
    /// When that backoff is over.
    pub(super) write_retry_at: Option<Timestamp>,
}

impl<S: ReportedStatus> TrackedObject<S> {
    pub(super) fn new(context: Arc<ReporterContext>, target: Target) -> Self {
        let target = Arc::new(target);
        let state = ObjectState {
            context: context.clone(),
            target: target.clone(),
            store: StatusStore::new(target.clone()),
            pending: PendingChanges::new(target.uid.clone()),
            pending_fields: Fields::new(),
            pending_notices: Vec::new(),
            event_budget: EventBudget::default(),
            paused_by_field: false,
            next_pass: None,
            failed_writes: 0,
            write_retry_at: None,
        };
        Self {
            context,
            target,
            state: state.into(),
            signals: Mutex::default(),
            children: AppliedChildren::default(),
            named: Mutex::default(),
            event_waits: AtomicBool::new(false),
        }
    }
}

impl<S> Drop for TrackedObject<S> {
    fn drop(&mut self) {
        lock(&self.named).iter().for_each(|place| self.context.named.remove(*place, &self.target));
    }
}

impl<S> TrackedObject<S> {
    /// Tells the operation that a pass begins. Returns whether one has ended since the last pass.
    pub(super) fn signal_pass(&self, snapshot: &ObjectSnapshot) -> bool {
        let mut signals = lock(&self.signals);
        let is_outdated =
            |(generation, _): &mut (i64, _)| *generation != snapshot.generation && !snapshot.is_paused();
        if let Some((_, cancellation)) = signals.cancel_on_change.take_if(is_outdated) {
            cancellation.request(StopCause::Changed);
        }
        signals.awaits_pass.take().map(|supervisor| supervisor.send(())).is_some()
    }

    /// The object is gone, so nothing needs to wait for a pass or a slot.
    pub(super) fn signal_deletion(&self) {
        let signals = std::mem::take(&mut *lock(&self.signals));
        if let Some((_, cancellation)) = signals.cancel_on_change {
            cancellation.request(StopCause::Changed);
        }
    }

    /// Gives up its place in the queue, and a slot that is held for it. Returns whether it had a place.
    pub(super) fn leave_queue(&self) -> bool {
        lock(&self.signals).ticket.take().is_some()
    }
}

impl<S: ReportedStatus> ObjectState<S> {
    pub(super) fn newest(&self) -> &Version<S> {
        self.store.versions.newest()
    }

    pub(super) fn snapshot(&self) -> ObjectSnapshot {
        snapshot(self.newest(), self.paused_by_field)
    }

    pub(super) fn is_gone(&self) -> bool {
        self.store.versions.is_gone()
    }

    /// The stored status with the author's pending changes, if there are any.
    pub(super) fn pending_status(&self) -> Option<S> {
        if self.pending_fields.is_empty() {
            return None;
        }
        let mut fields = merge::fields_of(&self.newest().status).ok()?;
        merge::apply(&mut fields, &self.pending_fields);
        serde_json::from_value(fields.into()).ok()
    }
}

/// Adds those of `notices` that are new, while there is room.
pub(super) fn add_notices(pending: &mut Vec<Notice>, notices: impl IntoIterator<Item = Notice>) {
    for notice in notices {
        if pending.len() < MAX_NOTICES && !pending.contains(&notice) {
            pending.push(notice);
        }
    }
}

pub(super) fn snapshot<S: ReportedStatus>(version: &Version<S>, paused_by_field: bool) -> ObjectSnapshot {
    let meta = &version.metadata;
    ObjectSnapshot {
        generation: meta.generation.unwrap_or_default(),
        deleting: meta.deletion_timestamp.is_some(),
        paused_by_annotation: meta.is_paused(),
        paused_by_field,
        retry: meta.annotations.retry.clone(),
        status: version.status.common().retype(),
    }
}

/// The status without the library's part.
pub(super) fn own_fields<S: ReportedStatus>(status: &S) -> serde_json::Result<Fields> {
    let mut status = status.clone();
    *status.common_mut() = CommonStatus::default();
    merge::fields_of(&status)
}
