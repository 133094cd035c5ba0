//! The limit on operations across objects: first come, first served.
//!
//! A queued object keeps no work. When its turn comes, a slot is held for it and a pass is set
//! off, so what starts is what the author asks for then.

use crate::{
    policy::Slot,
    reporter::{
        commit::Write,
        object::{ReportedStatus, TrackedObject},
    },
    store::lock,
};
use std::{sync::Arc, time::Duration};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::{AbortOnDropHandle, task_tracker::TaskTrackerToken};

/// If no pass comes for a reserved slot, others get their turn.
const RESERVATION: Duration = Duration::from_secs(30);

/// The right to run one operation. The pass that claimed it hands it to the supervisor.
///
/// Shutdown waits for it, so that a start whose record is being stored is not overlooked.
pub(in crate::reporter) struct Permit {
    pub(super) slot: Option<OwnedSemaphorePermit>,
    _counted: TaskTrackerToken,
}

/// An object's place in the queue. Dropping it gives up the place, and a slot that is reserved for it.
pub(in crate::reporter) struct QueueTicket {
    _waiter: AbortOnDropHandle<()>,
    reserved: Option<OwnedSemaphorePermit>,
}

/// Takes a slot for the object's operation. If none is free, the object is in the queue from now on.
pub(in crate::reporter) fn claim_slot<S: ReportedStatus>(
    object: &Arc<TrackedObject<S>>,
) -> Result<Permit, Slot> {
    let operations = &object.context.operations;
    let permit = Permit { slot: None, _counted: operations.tasks.token() };
    if operations.stopping.is_cancelled() {
        return Err(Slot::Closed);
    }
    let Some(slots) = &operations.slots else { return Ok(permit) };
    let mut signals = lock(&object.signals);
    let reserved = signals.ticket.as_mut().and_then(|ticket| ticket.reserved.take());
    if let Some(slot) = reserved.or_else(|| slots.clone().try_acquire_owned().ok()) {
        signals.ticket = None;
        return Ok(Permit { slot: Some(slot), ..permit });
    }
    signals.ticket.get_or_insert_with(|| {
        let waiter = tokio::spawn(wait_in_queue(object.clone(), slots.clone()));
        QueueTicket { _waiter: AbortOnDropHandle::new(waiter), reserved: None }
    });
    Err(Slot::Queued)
}

async fn wait_in_queue<S: ReportedStatus>(object: Arc<TrackedObject<S>>, slots: Arc<Semaphore>) {
    let reserve = |slot| lock(&object.signals).ticket.as_mut().map(|ticket| ticket.reserved = slot);
    let take_turns = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            reserve(Some(slot));
            if !object.context.wakeups.wake(&object.target) && !show(&object, Slot::Reserved).await {
                return;
            }
            tokio::time::sleep(RESERVATION).await;
            reserve(None);
            if !show(&object, Slot::Queued).await {
                return;
            }
        }
    };
    tokio::select! {
        biased;
        () = object.context.operations.queue_closed.cancelled() => {}
        () = take_turns => {}
    }
    object.leave_queue();
}

/// Writes where the object stands, since a plain controller hears only of writes. Tells whether the object still exists.
async fn show<S: ReportedStatus>(object: &TrackedObject<S>, slot: Slot) -> bool {
    let mut state = object.state.lock().await;
    let write = Write { slot, ..Write::waking(&object.context.redactor) };
    Box::pin(state.commit(write)).await.ok();
    !state.is_gone()
}
