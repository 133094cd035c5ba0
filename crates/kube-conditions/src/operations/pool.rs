//! What the operations of one reporter have in common.

use crate::{
    cache::{ObjectName, Wakeups},
    model::Classifier,
    policy::Failure,
    redact::Redactor,
    store::{lock, target::Target},
};
use futures::future::BoxFuture;
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

/// What shutdown allows for storing results, after its grace.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// One attempt's work, not yet begun.
pub type Work = BoxFuture<'static, Result<(), Failure>>;

/// Gives what runs in place of an operation's work: the same behind a fence, or what a test says.
pub(crate) type InterceptWork = Box<dyn Fn(Work) -> Work + Send + Sync>;

/// The limit on one reporter's operations, and their shutdown. It outlives a reporter that is dropped while work runs.
#[derive(Default)]
pub(crate) struct OperationPool {
    pub(crate) wakeups: Arc<Wakeups>,
    pub(crate) classifiers: Vec<Classifier>,
    /// With the operator's own secrets.
    pub(crate) redactor: Redactor,
    pub(crate) intercept_work: Option<InterceptWork>,
    /// `None`: any number may run at once.
    pub(super) slots: Option<Arc<Semaphore>>,
    /// For each object name with a [`NameClaim`]: the uid of the object that holds it, and how many claims it has.
    names: Mutex<BTreeMap<ObjectName, (String, usize)>>,
    /// Counts each operation from the claim of its slot until its result is stored.
    pub(super) tasks: TaskTracker,
    /// Shutdown has begun: nothing starts, and what runs is asked to stop.
    pub(super) stopping: CancellationToken,
    /// Its grace is over: what still runs is dropped.
    pub(super) aborting: CancellationToken,
    /// The reporter is dropped, so no pass will come for an object that waits for a slot.
    pub(super) queue_closed: CancellationToken,
}

/// The right to run one operation. The pass that claimed it hands it to the supervisor.
///
/// Shutdown waits for it, so that a start whose record is being stored is not overlooked.
pub(crate) struct Permit {
    pub(super) slot: Option<OwnedSemaphorePermit>,
    pub(super) name: Option<NameClaim>,
    pub(super) _counted: TaskTrackerToken,
}

/// Keeps an object that is deleted and made again from starting work while that of its predecessor runs.
pub(super) struct NameClaim(Arc<OperationPool>, ObjectName);

impl Drop for NameClaim {
    fn drop(&mut self) {
        let mut names = lock(&self.0.names);
        match names.get_mut(&self.1) {
            Some((_, permits @ 2..)) => *permits -= 1,
            Some(_) | None => drop(names.remove(&self.1)),
        }
    }
}

impl OperationPool {
    pub(crate) fn limit(&mut self, limit: usize) {
        self.slots = Some(Arc::new(Semaphore::new(limit.clamp(1, Semaphore::MAX_PERMITS))));
    }

    /// `None` while a deleted object of the same name still has an operation.
    pub(super) fn claim_name(self: &Arc<Self>, object: &Target) -> Option<NameClaim> {
        let name = ObjectName { namespace: object.namespace.clone(), name: object.name.clone() };
        let mut names = lock(&self.names);
        let (holder, permits) = names.entry(name.clone()).or_insert_with(|| (object.uid.clone(), 0));
        (*holder == object.uid).then(|| {
            *permits += 1;
            NameClaim(self.clone(), name)
        })
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.slots.is_none()
    }

    /// For the reporter to hold. When it is dropped, running operations go on, but nothing waits for a slot.
    pub(crate) fn queue_guard(&self) -> DropGuard {
        self.queue_closed.clone().drop_guard()
    }

    pub(crate) async fn shut_down(&self, grace: Duration) {
        self.stopping.cancel();
        self.tasks.close();
        timeout(grace, self.tasks.wait()).await.ok();
        self.aborting.cancel();
        timeout(LAST_WRITE_TIMEOUT, self.tasks.wait()).await.ok();
    }
}
