//! All that the reporter keeps for one object.

use super::{context::ReporterContext, state::ObjectState};
use crate::{
    children::ChildMemory,
    operations::ObjectOperations,
    store::{status::ReportedStatus, target::Target},
};
use std::sync::{Arc, atomic::AtomicBool};
use tokio::sync::Mutex;

/// One object, as its passes, its operation and the echo filter share it.
///
/// The registry makes one for each uid, and drops it when the object is gone and nobody uses it.
pub(super) struct TrackedObject<S> {
    pub(super) context: Arc<ReporterContext>,
    pub(super) target: Arc<Target>,
    /// It is locked for as long as a write takes, which may be long.
    pub(super) state: Arc<Mutex<ObjectState<S>>>,
    pub(super) operations: Arc<ObjectOperations<S>>,
    pub(super) children: Arc<ChildMemory>,
    /// The echo filter is waiting for the lock on `state`, to judge a watch event of this object.
    pub(super) is_event_waiting: AtomicBool,
}

impl<S: ReportedStatus> TrackedObject<S> {
    pub(super) fn new(context: Arc<ReporterContext>, target: Target) -> Self {
        let target = Arc::new(target);
        let state = Arc::new(Mutex::new(ObjectState::new(context.clone(), target.clone())));
        let children = Arc::new(ChildMemory::new(context.children.clone(), target.clone()));
        Self {
            operations: Arc::new(ObjectOperations::new(
                context.operations.clone(),
                target.clone(),
                children.clone(),
                state.clone(),
            )),
            children,
            context,
            target,
            state,
            is_event_waiting: AtomicBool::new(false),
        }
    }

    /// Whether a pass or an operation holds it, besides the registry.
    pub(super) fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || Arc::strong_count(&self.operations) > 1
    }
}
