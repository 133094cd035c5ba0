//! Sending events in the background, within bounds.

use super::{
    api::{Api, Request},
    lock,
};
use crate::{model::Reason, policy::Now};
use kube::core::request;
use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

const MAX_WAITING: usize = 4096;
/// Each sender needs a connection of its own, so there are few unless the queue grows long or stands still.
const USUAL_SENDERS: usize = 2;
const WAITING_PER_SENDER: usize = 128;
const LONG_WAIT: Duration = Duration::from_secs(5);
/// Enough to keep up with a controller that runs 32 passes at once.
const MAX_SENDERS: usize = 16;

/// The events of one backend that are on their way, and the tasks that send them.
///
/// It bounds their number for all objects together. Callers bound each object's share.
pub(crate) struct EventQueue {
    shared: Arc<Shared>,
    tasks: TaskTracker,
    /// For a caller on a thread that has no runtime.
    runtime: Option<Handle>,
}

/// An event that is yet to be sent.
pub(super) struct QueuedEvent {
    pub(super) api: Arc<dyn Api>,
    pub(super) request: Result<Request, request::Error>,
    /// This and `reason` are for the log, in case the event is dropped.
    pub(super) object: String,
    pub(super) reason: Reason,
    pub(super) published: Now,
}

/// What the queue shares with its senders.
#[derive(Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    refusal_logged: AtomicBool,
}

/// While any event waits, at least one sender runs.
#[derive(Default)]
struct Backlog {
    waiting: VecDeque<QueuedEvent>,
    senders: usize,
}

impl Backlog {
    fn needs_another_sender(&self, now: Now) -> bool {
        let has_waited_long =
            self.waiting.front().is_some_and(|first| first.published.until(now.at) > LONG_WAIT);
        self.senders < MAX_SENDERS
            && (has_waited_long || self.senders < USUAL_SENDERS + self.waiting.len() / WAITING_PER_SENDER)
    }
}

impl EventQueue {
    pub(super) fn new() -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks. Closing lets `wait` return whenever there are none.
        tasks.close();
        Self { shared: Arc::default(), tasks, runtime: Handle::try_current().ok() }
    }

    pub(super) fn push(&self, event: QueuedEvent) {
        let runtime = Handle::try_current().ok().or_else(|| self.runtime.clone());
        let (mut backlog, now) = (lock(&self.shared.backlog), event.published);
        let Some(runtime) = runtime.filter(|_| backlog.waiting.len() < MAX_WAITING) else {
            return tracing::debug!(object = %event.object, reason = %event.reason, "dropped an event: too many are waiting, or there is no runtime");
        };
        backlog.waiting.push_back(event);
        if backlog.needs_another_sender(now) {
            backlog.senders += 1;
            drop(backlog);
            self.tasks.spawn_on(Sender { shared: self.shared.clone(), is_counted: true }.run(), &runtime);
        }
    }

    /// Waits until all are sent, or `patience` is over.
    pub(crate) async fn flush(&self, patience: Duration) {
        tokio::time::timeout(patience, self.tasks.wait()).await.ok();
    }
}

/// A task that sends events until none waits.
struct Sender {
    shared: Arc<Shared>,
    /// Whether `Backlog::senders` includes it.
    is_counted: bool,
}

impl Sender {
    async fn run(mut self) {
        while let Some(event) = self.next() {
            self.send(event).await;
        }
    }

    fn next(&mut self) -> Option<QueuedEvent> {
        let mut backlog = lock(&self.shared.backlog);
        let next = backlog.waiting.pop_front();
        if next.is_none() {
            // Under the same lock, so that no event is pushed between the two steps and left without a sender.
            *backlog = Backlog { waiting: VecDeque::new(), senders: backlog.senders - 1 };
            self.is_counted = false;
        }
        next
    }

    async fn send(&self, QueuedEvent { api, request, object, .. }: QueuedEvent) {
        match api.send(request).await {
            Ok(_) => {}
            Err(kube::Error::Api(status))
                if status.message.contains("cannot create resource")
                    && !self.shared.refusal_logged.swap(true, Ordering::Relaxed) =>
            {
                tracing::warn!(
                    "events are dropped: grant the operator `create` on `events` in the API group \"events.k8s.io\""
                );
            }
            Err(error) => tracing::debug!(%object, %error, "dropped an event"),
        }
    }
}

impl Drop for Sender {
    /// A sender that is still counted was dropped with its runtime. The last one takes the waiting events along.
    fn drop(&mut self) {
        if self.is_counted {
            let mut backlog = lock(&self.shared.backlog);
            backlog.senders -= 1;
            if backlog.senders == 0 {
                backlog.waiting.clear();
            }
        }
    }
}
