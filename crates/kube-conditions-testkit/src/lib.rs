//! Tests of Kubernetes operators, against a real API server or with none.
//!
//! | To | Use |
//! |---|---|
//! | run one pass of a `Reconciler` in a unit test | [`PassTester`] |
//! | run etcd and kube-apiserver, install CRDs, make namespaces and users | [`ControlPlane`] |
//! | run the operator so that it dies with the test | [`Process`] |
//! | make Pods ready, crash or complete | [`Kubelet`] |
//! | wait for an object, or for anything else | [`Wait`], [`eventually`] |
//! | assert on every version that an object had | [`HistoryRecorder`], [`History`] |
//! | count requests | [`AuditLog`] |
//! | delay, lose and refuse requests | [`FaultProxy`] |
//! | get Helm, OpenTofu or another program | [`Program`] |
//!
//! It works with any operator, on Linux and macOS. The crate that uses it chooses the version feature of
//! `k8s-openapi` and the TLS features of `kube`.

#[cfg(not(unix))]
compile_error!("kube-conditions-testkit needs Linux or macOS; on Windows, use WSL");

mod access;
mod audit;
mod error;
mod history;
mod kubelet;
mod pass_tester;
mod plane;
mod poll;
mod process;
mod program;
mod proxy;
mod recorder;
mod watchdog;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use audit::{AuditEntry, AuditLog};
pub use error::{Error, Result};
pub use history::{History, ObjectVersion};
pub use kubelet::{Kubelet, PodBehavior};
pub use pass_tester::{PassTester, TestedPass};
pub use plane::{ControlPlane, ControlPlaneBuilder, RbacRule, User};
pub use poll::eventually;
pub use process::Process;
pub use program::Program;
pub use proxy::{Fault, FaultProxy, FaultRates, ScriptedFault};
pub use recorder::{HistoryRecorder, Wait};

/// Randomness that neither follows nor disturbs a test that seeds `fastrand`.
fn dice() -> fastrand::Rng {
    use std::hash::{BuildHasher, RandomState};

    fastrand::Rng::with_seed(RandomState::new().hash_one(0))
}

/// `prefix` and a suffix that no other name has.
fn unique(prefix: &str) -> String {
    format!("{prefix}-{:010x}", dice().u64(..1 << 40))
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
