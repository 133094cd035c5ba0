//! Stopping all work the moment that a Lease may have run out.

use super::{
    api::{Api, Lines, Reply, Request},
    lock,
};
use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    task::Poll,
    time::{Duration, Instant, SystemTime},
};

/// A deadline past which nothing that it guards is polled any more. By default there is none.
///
/// Each renewal of the Lease moves it forwards. A timer would not do: after a freeze, other tasks may run before
/// it fires. Once the deadline has passed, it is never moved again.
#[derive(Clone, Default)]
pub(crate) struct Fence(Option<Arc<Mutex<Deadline>>>);

/// Kept on the wall clock too, since the monotonic one stands still while a machine is suspended.
struct Deadline(Instant, SystemTime);

impl Deadline {
    fn after(time: Duration) -> Self {
        Self(Instant::now() + time, SystemTime::now() + time)
    }

    fn is_ahead(&self) -> bool {
        Instant::now() < self.0 && SystemTime::now() < self.1
    }
}

impl Fence {
    pub(crate) fn open_for(time: Duration) -> Self {
        Self(Some(Arc::new(Mutex::new(Deadline::after(time)))))
    }

    /// Sets the deadline to `time` from now, and tells whether it had not passed yet.
    pub(crate) fn move_to(&self, time: Duration) -> bool {
        let Some(mut deadline) = self.0.as_deref().map(lock) else { return true };
        let is_ahead = deadline.is_ahead();
        if is_ahead {
            *deadline = Deadline::after(time);
        }
        is_ahead
    }

    /// Past the deadline, `work` stands still for ever. It is for the owner to drop it.
    pub(crate) async fn guard<F: Future>(self, work: F) -> F::Output {
        let mut work = pin!(work);
        let is_open = || self.0.as_deref().is_none_or(|deadline| lock(deadline).is_ahead());
        poll_fn(|context| if is_open() { work.as_mut().poll(context) } else { Poll::Pending }).await
    }
}

/// Sends nothing once its fence has closed.
pub(crate) struct Fenced(pub(crate) Arc<dyn Api>, pub(crate) Fence);

impl Api for Fenced {
    fn request(&self, request: Request) -> Reply<'_> {
        Box::pin(self.1.clone().guard(self.0.request(request)))
    }

    fn watch(&self, request: Request) -> Reply<'_, Lines> {
        self.0.watch(request)
    }

    fn client(&self) -> kube::Client {
        self.0.client()
    }
}
