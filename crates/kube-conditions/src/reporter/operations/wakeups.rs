//! Setting off a pass without a write.

use crate::store::{lock, target::Target};
use futures::channel::mpsc;
use std::sync::{
    Mutex,
    atomic::{AtomicUsize, Ordering},
};

/// The namespace and the name of an object that wants a pass.
type Wakeup = (Option<String>, String);

/// The controllers that listen to `StatusReporter::wakeups`. It is part of the reporter's context.
///
/// A plain controller doesn't listen, and hears only of writes.
#[derive(Default)]
pub(in crate::reporter) struct Wakeups {
    listeners: Mutex<Vec<mpsc::UnboundedSender<Wakeup>>>,
    answered: AtomicUsize,
}

impl Wakeups {
    pub(in crate::reporter) fn listen(&self) -> mpsc::UnboundedReceiver<Wakeup> {
        let (sender, receiver) = mpsc::unbounded();
        lock(&self.listeners).push(sender);
        receiver
    }

    /// Asks for a pass, and tells whether any controller listens.
    pub(in crate::reporter) fn wake(&self, target: &Target) -> bool {
        self.wake_by_name(target.namespace.as_deref(), &target.name)
    }

    pub(in crate::reporter) fn wake_by_name(&self, namespace: Option<&str>, name: &str) -> bool {
        let mut listeners = lock(&self.listeners);
        listeners.retain(|listener| {
            listener.unbounded_send((namespace.map(str::to_owned), name.to_owned())).is_ok()
        });
        !listeners.is_empty()
    }

    /// How many passes have come for an operation that ended. While that grows, the controller is busy rather than gone.
    pub(super) fn answered(&self) -> usize {
        self.answered.load(Ordering::Relaxed)
    }

    pub(super) fn count_answer(&self) {
        self.answered.fetch_add(1, Ordering::Relaxed);
    }
}
