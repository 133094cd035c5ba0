//! What connects one object's passes with its operation and its place in the queue.

use super::{
    cancellation::{Cancellation, StopCause},
    pool::OperationPool,
};
use crate::{
    children::ChildMemory,
    policy::{pending::PendingChanges, report::ObjectSnapshot},
    store::{WriteError, lock, status::Write, target::Target},
};
use futures::future::BoxFuture;
use std::sync::{Arc, Mutex};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::task::AbortOnDropHandle;

/// An object's status, as an operation reads and stores it. The reporter implements it.
pub(crate) trait StatusAccess<S>: Send {
    fn stored(&self) -> &S;

    fn is_gone(&self) -> bool;

    fn is_deleting(&self) -> bool;

    fn pending(&mut self) -> &mut PendingChanges;

    /// Adds each started operation that is unsafe to repeat to the annotation `kube-conditions/started`.
    fn annotate_started(&mut self) -> BoxFuture<'_, Result<(), WriteError>>;

    /// Stores all that is pending.
    fn store_pending<'a>(&'a mut self, write: Write<'a>) -> BoxFuture<'a, Result<(), WriteError>>;
}

/// One object, as its operations see it.
pub(crate) struct ObjectOperations<S> {
    pub(super) pool: Arc<OperationPool>,
    pub(super) target: Arc<Target>,
    pub(super) children: Arc<ChildMemory>,
    /// It is locked for as long as a write takes, which may be long.
    pub(super) status: Arc<tokio::sync::Mutex<dyn StatusAccess<S>>>,
    /// Never locked over an `await`.
    pub(super) signals: Mutex<Signals>,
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

/// An object's place in the queue. Dropping it gives up the place, and a slot that is reserved for it.
pub(super) struct QueueTicket {
    pub(super) _waiter: AbortOnDropHandle<()>,
    pub(super) reserved: Option<OwnedSemaphorePermit>,
}

impl<S> ObjectOperations<S> {
    pub(crate) fn new(
        pool: Arc<OperationPool>,
        target: Arc<Target>,
        children: Arc<ChildMemory>,
        status: Arc<tokio::sync::Mutex<dyn StatusAccess<S>>>,
    ) -> Self {
        Self { pool, target, children, status, signals: Mutex::default() }
    }

    /// Tells the operation that a pass begins. Returns whether one has ended since the last pass.
    pub(crate) fn signal_pass(&self, snapshot: &ObjectSnapshot) -> bool {
        let mut signals = lock(&self.signals);
        let is_outdated =
            |(generation, _): &mut (i64, _)| *generation != snapshot.generation && !snapshot.is_paused();
        if let Some((_, cancellation)) = signals.cancel_on_change.take_if(is_outdated) {
            cancellation.request(StopCause::Changed);
        }
        signals.awaits_pass.take().map(|supervisor| supervisor.send(())).is_some()
    }

    /// The object is gone, so nothing needs to wait for a pass or a slot.
    pub(crate) fn signal_deletion(&self) {
        let signals = std::mem::take(&mut *lock(&self.signals));
        if let Some((_, cancellation)) = signals.cancel_on_change {
            cancellation.request(StopCause::Changed);
        }
    }

    /// Gives up its place in the queue, and a slot that is held for it. Returns whether it had a place.
    pub(crate) fn leave_queue(&self) -> bool {
        lock(&self.signals).ticket.take().is_some()
    }
}
