//! The tasks of long operations: their number, their cancellation, and their end at shutdown.

mod cancellation;
mod handle;
mod queue;
mod spec;
mod supervise;
mod wakeups;

pub(super) use cancellation::{Cancellation, StopCause};
pub use handle::OperationHandle;
pub(super) use queue::{Permit, QueueTicket, claim_slot};
pub use spec::OperationSpec;
pub(super) use spec::{Job, Work};
pub(super) use supervise::start;
pub(super) use wakeups::Wakeups;

use std::{sync::Arc, time::Duration};
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

/// What shutdown allows for storing results, after its grace.
const LAST_WRITE: Duration = Duration::from_secs(5);

/// What the operations of one reporter have in common. It is part of the reporter's context.
pub(super) struct Operations {
    /// `None`: any number may run at once.
    slots: Option<Arc<Semaphore>>,
    /// Counts each operation from the claim of its slot until its result is stored.
    tasks: TaskTracker,
    /// Shutdown has begun: nothing starts, and what runs is asked to stop.
    stopping: CancellationToken,
    /// Its grace is over: what still runs is dropped.
    aborting: CancellationToken,
    /// No pass will come any more, so the queue has no use.
    queue_closed: CancellationToken,
}

impl Operations {
    pub(super) fn new(limit: Option<usize>) -> Self {
        Self {
            slots: limit.map(|limit| Arc::new(Semaphore::new(limit.clamp(1, Semaphore::MAX_PERMITS)))),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            aborting: CancellationToken::new(),
            queue_closed: CancellationToken::new(),
        }
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.slots.is_none()
    }

    /// For the reporter to hold. When it is dropped, running operations go on, but nothing waits for a slot.
    pub(super) fn queue_guard(&self) -> DropGuard {
        self.queue_closed.clone().drop_guard()
    }

    pub(super) async fn shut_down(&self, grace: Duration) {
        self.stopping.cancel();
        self.tasks.close();
        timeout(grace, self.tasks.wait()).await.ok();
        self.aborting.cancel();
        timeout(LAST_WRITE, self.tasks.wait()).await.ok();
    }
}
