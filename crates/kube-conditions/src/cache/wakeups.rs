//! Setting off a pass without a write.

use super::name::ObjectName;
use crate::store::{lock, target::Target};
use futures::channel::mpsc;
use std::sync::Mutex;

/// The controllers that listen to `StatusReporter::wakeups`. One that doesn't listen hears only of writes.
#[derive(Default)]
pub(crate) struct Wakeups(Mutex<Vec<mpsc::UnboundedSender<ObjectName>>>);

impl Wakeups {
    pub(crate) fn listen(&self) -> mpsc::UnboundedReceiver<ObjectName> {
        let (sender, receiver) = mpsc::unbounded();
        lock(&self.0).push(sender);
        receiver
    }

    /// Asks for a pass, and tells whether any controller listens.
    pub(crate) fn wake(&self, target: &Target) -> bool {
        self.wake_by_name(&ObjectName { namespace: target.namespace.clone(), name: target.name.clone() })
    }

    pub(super) fn wake_by_name(&self, name: &ObjectName) -> bool {
        let mut listeners = lock(&self.0);
        listeners.retain(|listener| listener.unbounded_send(name.clone()).is_ok());
        !listeners.is_empty()
    }
}
