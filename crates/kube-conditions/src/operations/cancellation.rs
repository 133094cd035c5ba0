//! Asking an operation's work to stop.

use crate::store::lock;
use std::sync::Mutex;
use tokio_util::sync::CancellationToken;

/// Why the work is asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopCause {
    /// The spec has changed, or the object is deleted.
    Changed,
    TimedOut,
    Shutdown,
}

/// A request to stop one operation, and whether its work has noticed.
///
/// The work, its supervisor and the object's passes share it. Noticing matters: an error that the
/// work returns after that means "stopped", and one that it returns before means "failed".
#[derive(Default)]
pub(super) struct Cancellation {
    token: CancellationToken,
    state: Mutex<State>,
}

/// What the lock of a [`Cancellation`] guards.
#[derive(Default)]
struct State {
    cause: Option<StopCause>,
    /// The work has asked whether it is cancelled, whatever the answer.
    is_watched: bool,
    /// The work has asked, and the answer was yes.
    is_noticed: bool,
}

impl Cancellation {
    /// Asks the work to stop. A later request replaces the cause, unless the work has noticed the earlier one.
    pub(super) fn request(&self, cause: StopCause) {
        let mut state = lock(&self.state);
        if !state.is_noticed {
            state.cause = Some(cause);
        }
        self.token.cancel();
    }

    /// For the work: whether it should stop.
    pub(super) fn check(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_watched = true;
        state.is_noticed = state.cause.is_some();
        state.is_noticed
    }

    /// For the work: waits until it should stop.
    pub(super) async fn wait(&self) {
        self.check();
        self.token.cancelled().await;
        self.check();
    }

    pub(super) fn cause(&self) -> Option<StopCause> {
        lock(&self.state).cause
    }

    pub(super) fn is_watched(&self) -> bool {
        lock(&self.state).is_watched
    }

    pub(super) fn is_noticed(&self) -> bool {
        lock(&self.state).is_noticed
    }
}
