//! The only code that writes status, finalizers and events. The reporter and the status writer
//! both stand on it.
//!
//! Every status write is one JSON merge patch on `/status`, locked by `resourceVersion`.
//! `docs/architecture.md` says why it isn't a server-side apply.

pub(crate) mod api;
pub(crate) mod clock;
pub(crate) mod commit;
mod error;
pub(crate) mod events;
#[cfg(feature = "operator")]
pub(crate) mod fence;
pub(crate) mod merge;
pub(crate) mod retry;
#[cfg(feature = "runtime")]
pub(crate) mod status;
pub(crate) mod target;
pub(crate) mod version;
pub(crate) mod versions;

pub(crate) use commit::StatusStore;
pub use error::{WriteError, WriteErrorKind};

use crate::metrics::Meter;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Everything outside the process, and the name under which we write to it.
///
/// A reporter or a status writer has one, which all its objects share. No other code reaches the
/// API server, the wall clock or randomness, so a test can replace all three.
pub(crate) struct Backend {
    pub(crate) api: Arc<dyn api::Api>,
    pub(crate) clock: Arc<dyn clock::Clock>,
    /// The field manager, and the source of events.
    pub(crate) manager: String,
    pub(crate) events: events::Events,
    pub(crate) meter: Meter,
}

impl Backend {
    /// The real thing: `client` and the system's clock.
    pub(crate) fn new(client: kube::Client, manager: String) -> Self {
        Self::with(Arc::new(client), Arc::new(clock::SystemClock), manager)
    }

    pub(crate) fn with(api: Arc<dyn api::Api>, clock: Arc<dyn clock::Clock>, manager: String) -> Self {
        Self { api, clock, manager, events: events::Events::new(), meter: Meter::default() }
    }
}

/// Ignores poisoning: no lock here is held over a step that could leave its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
