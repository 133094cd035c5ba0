//! The limit on operations across objects: first come, first served.
//!
//! A queued object keeps no work. When its turn comes, a slot is held for it and a pass is set
//! off, so what starts is what the author asks for then.

use super::{
    object::{ObjectOperations, QueueTicket},
    pool::Permit,
};
use crate::{
    policy::Slot,
    store::{lock, status::Write},
};
use std::{sync::Arc, time::Duration};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

/// How long a slot is held for an object's next pass. Then the object goes to the back of the queue.
const RESERVATION: Duration = Duration::from_secs(30);

/// Takes a slot for the object's operation. If none is free, the object is in the queue from now on.
pub(crate) fn claim_slot<S: 'static>(object: &Arc<ObjectOperations<S>>) -> Result<Permit, Slot> {
    let pool = &object.pool;
    let name = Some(pool.claim_name(&object.target).ok_or(Slot::BehindNamesake)?);
    let permit = Permit { slot: None, name, _counted: pool.tasks.token() };
    if pool.stopping.is_cancelled() {
        return Err(Slot::Closed);
    }
    let Some(slots) = &pool.slots else { return Ok(permit) };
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

async fn wait_in_queue<S: 'static>(object: Arc<ObjectOperations<S>>, slots: Arc<Semaphore>) {
    let reserve = |slot| lock(&object.signals).ticket.as_mut().map(|ticket| ticket.reserved = slot);
    let take_turns = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            reserve(Some(slot));
            if !object.pool.wakeups.wake(&object.target) && !write_queue_state(&object, Slot::Reserved).await
            {
                return;
            }
            tokio::time::sleep(RESERVATION).await;
            reserve(None);
            if !write_queue_state(&object, Slot::Queued).await {
                return;
            }
        }
    };
    tokio::select! {
        biased;
        () = object.pool.queue_closed.cancelled() => {}
        () = take_turns => {}
    }
    object.leave_queue();
}

/// Shows in status whether the object is queued or next. That write is what triggers a pass under a controller
/// that takes no wake-ups. Returns whether the object still exists.
async fn write_queue_state<S: 'static>(object: &ObjectOperations<S>, slot: Slot) -> bool {
    let mut state = object.status.lock().await;
    let write = Write { slot, ..Write::waking(&object.pool.redactor) };
    state.store_pending(write).await.ok();
    !state.is_gone()
}
