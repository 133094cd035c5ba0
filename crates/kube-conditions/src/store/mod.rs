//! The only code that writes status and events.
//!
//! Every status write is one JSON merge patch on `/status`, locked by `resourceVersion`.
//! `docs/architecture.md` says why it isn't a server-side apply.

mod echoes;
mod edit;
mod error;
pub(crate) mod events;
#[cfg(feature = "runtime")]
pub(crate) mod ledger;
pub(crate) mod merge;
pub(crate) mod retry;
pub(crate) mod target;
pub(crate) mod version;
mod writer;

pub use error::{WriteError, WriteErrorKind};
pub use writer::{StatusWriter, Written};

use crate::policy::timing::Now;
use k8s_openapi::jiff::Timestamp;
use std::{
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard, PoisonError},
};

pub(crate) fn now() -> Now {
    // The standard library seeds these from the operating system.
    let random = RandomState::new();
    Now {
        at: Timestamp::now(),
        entropy: u128::from(random.hash_one(0u8)) << 64 | u128::from(random.hash_one(1u8)),
    }
}

/// No lock here is held over a step that could leave its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn warn_of_loop(target: &target::Target, patch: &merge::Fields) {
    let mut fields = merge::paths(patch);
    // A message that changes is ordinary. The author's own field is what needs mending.
    fields.retain(|field| field != "status.conditions");
    if !fields.is_empty() {
        tracing::warn!(
            object = %target,
            "{} changed on the echo of our own write, so writes are paced. Keep times and counters out of status, and sort lists",
            fields.join(", "),
        );
    }
}
