//! The limit on operations across objects: first come, first served.
//!
//! A queued object keeps no work. When its turn comes, a slot is held for it and a pass is set
//! off, so what starts is what the author asks for then.

use super::{Phase, Runner, TrackedObject};
use crate::{
    policy::pending::Slot,
    store::{WriteErrorKind, ledger::ReportedStatus, lock},
};
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::AbortHandle,
};

/// If no pass comes for a held slot, others get their turn.
const HOLD: Duration = Duration::from_secs(30);

/// A place in the queue. Dropping it gives up the place, and the slot.
pub(super) struct Ticket {
    waiter: AbortHandle,
    slot: Option<OwnedSemaphorePermit>,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.waiter.abort();
    }
}

impl<S> TrackedObject<S> {
    pub(crate) fn leave_queue(&self) {
        lock(&self.signals).ticket = None;
    }
}

impl Runner {
    /// Whether an operation may start now. If so, `slot` is its own. If not, the object is in the queue.
    pub(crate) fn turn<S: ReportedStatus>(
        self: &Arc<Self>,
        tracked: &Arc<TrackedObject<S>>,
        slot: &mut Option<OwnedSemaphorePermit>,
    ) -> Slot {
        let slots = match &self.slots {
            _ if *self.phase.borrow() != Phase::Open => return Slot::Closed,
            Some(slots) if slot.is_none() => slots,
            _ => return Slot::Free,
        };
        let mut signals = lock(&tracked.signals);
        let held = signals.ticket.as_mut().and_then(|ticket| ticket.slot.take());
        *slot = held.or_else(|| slots.clone().try_acquire_owned().ok());
        if slot.is_some() {
            signals.ticket = None;
            return Slot::Free;
        }
        signals.ticket.get_or_insert_with(|| {
            let waiter = tokio::spawn(self.clone().wait_for_slot(tracked.clone(), slots.clone()));
            Ticket { waiter: waiter.abort_handle(), slot: None }
        });
        Slot::Queued
    }

    async fn wait_for_slot<S: ReportedStatus>(
        self: Arc<Self>,
        tracked: Arc<TrackedObject<S>>,
        slots: Arc<Semaphore>,
    ) {
        let hold = |slot| lock(&tracked.signals).ticket.as_mut().map(|ticket| ticket.slot = slot);
        while let Ok(slot) = slots.clone().acquire_owned().await {
            hold(Some(slot));
            if !self.wake(&tracked.target) && !self.show_turn(&tracked, Slot::Next).await {
                break;
            }
            tokio::time::sleep(HOLD).await;
            hold(None);
            if !self.show_turn(&tracked, Slot::Queued).await {
                break;
            }
        }
        tracked.leave_queue();
    }

    /// A plain controller hears only of writes. Tells whether the object is still there.
    async fn show_turn<S: ReportedStatus>(&self, tracked: &TrackedObject<S>, turn: Slot) -> bool {
        let mut state = tracked.state.lock().await;
        state.pending.turn = turn;
        let written = state.commit_in_background(true, None, &self.redactor).await;
        !written.is_err_and(|error| error.kind() == WriteErrorKind::Gone)
    }
}
