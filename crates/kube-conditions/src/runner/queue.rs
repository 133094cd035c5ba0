//! The limit on operations across objects: first come, first served.
//!
//! A queued object keeps no work. When its turn comes, a slot is held for it and a pass is set
//! off, so what starts is what the author asks for then.

use super::{Phase, Runner, Subject};
use crate::{
    policy::machine::Turn,
    write::{WriteErrorKind, ledger::ReportedStatus, lock},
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

impl<S> Subject<S> {
    pub(crate) fn leave_queue(&self) {
        lock(&self.lane).ticket = None;
    }
}

impl Runner {
    /// Whether an operation may start now. If so, `slot` is its own. If not, the object is in the queue.
    pub(crate) fn turn<S: ReportedStatus>(
        self: &Arc<Self>,
        subject: &Arc<Subject<S>>,
        slot: &mut Option<OwnedSemaphorePermit>,
    ) -> Turn {
        let slots = match &self.slots {
            _ if *self.phase.borrow() != Phase::Open => return Turn::Closed,
            Some(slots) if slot.is_none() => slots,
            _ => return Turn::Free,
        };
        let mut lane = lock(&subject.lane);
        let held = lane.ticket.as_mut().and_then(|ticket| ticket.slot.take());
        *slot = held.or_else(|| slots.clone().try_acquire_owned().ok());
        if slot.is_some() {
            lane.ticket = None;
            return Turn::Free;
        }
        lane.ticket.get_or_insert_with(|| {
            let waiter = tokio::spawn(self.clone().wait_for_slot(subject.clone(), slots.clone()));
            Ticket { waiter: waiter.abort_handle(), slot: None }
        });
        Turn::Queued
    }

    async fn wait_for_slot<S: ReportedStatus>(
        self: Arc<Self>,
        subject: Arc<Subject<S>>,
        slots: Arc<Semaphore>,
    ) {
        let hold = |slot| lock(&subject.lane).ticket.as_mut().map(|ticket| ticket.slot = slot);
        while let Ok(slot) = slots.clone().acquire_owned().await {
            hold(Some(slot));
            if !self.wake(&subject.target) && !self.show_turn(&subject, Turn::Next).await {
                break;
            }
            tokio::time::sleep(HOLD).await;
            hold(None);
            if !self.show_turn(&subject, Turn::Queued).await {
                break;
            }
        }
        subject.leave_queue();
    }

    /// A plain controller hears only of writes. Tells whether the object is still there.
    async fn show_turn<S: ReportedStatus>(&self, subject: &Subject<S>, turn: Turn) -> bool {
        let mut ledger = subject.ledger.lock().await;
        ledger.machine.turn = turn;
        let written = ledger.commit_in_background(true, None, &self.redactor).await;
        !written.is_err_and(|error| error.kind() == WriteErrorKind::Gone)
    }
}
