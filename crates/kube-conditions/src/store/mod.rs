//! The only code that writes status, finalizers and events. The reporter and the status writer
//! both use it.
//!
//! Every status write is one JSON merge patch on `/status`, locked by `resourceVersion`.
//! `docs/architecture.md` says why it isn't a server-side apply.

pub(crate) mod api;
mod backend;
pub(crate) mod clock;
pub(crate) mod commit;
mod error;
mod event_queue;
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

pub(crate) use backend::Backend;
pub(crate) use commit::StatusStore;
pub use error::{WriteError, WriteErrorKind};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: no lock here is held over a step that could leave its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
