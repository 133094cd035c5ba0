//! Tests of Kubernetes operators against a real API server.

mod access;
mod audit;
mod error;
mod plane;
mod poll;
mod process;
mod program;
mod watchdog;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use audit::{AuditEntry, AuditLog};
pub use error::{Error, Result};
pub use plane::{ControlPlane, ControlPlaneBuilder, Rule, User};
pub use poll::eventually;
pub use process::Process;
pub use program::Program;

/// `prefix` and a suffix that no other name has, even in a test that seeds `fastrand`.
fn unique(prefix: &str) -> String {
    use std::hash::{BuildHasher, RandomState};

    format!("{prefix}-{:010x}", RandomState::new().hash_one(prefix) >> 24)
}

/// A failed assertion in one test must not poison what other tests share.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The items of a JSON list; none for anything else.
fn items(list: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    list.as_array().into_iter().flatten()
}

/// The hosts that the developer reaches without a proxy, and loopback.
fn no_proxy() -> String {
    match std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")) {
        Ok(hosts) if hosts == "*" => hosts,
        Ok(hosts) if !hosts.is_empty() => format!("{hosts},127.0.0.1"),
        _ => "127.0.0.1".into(),
    }
}
