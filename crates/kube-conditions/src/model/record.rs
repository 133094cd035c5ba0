//! `status.operation`: all that a long operation's guarantees need across a restart.

use super::lenient::lenient;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::ops::Not;

/// The latest operation, and what still counts of those before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// The object's uid. A record that came with a copy or a backup has another, and only its unsafe work counts.
    pub(crate) uid: String,
    pub(crate) name: String,
    pub(crate) id: String,
    pub(crate) generation: i64,
    #[serde(default)]
    pub(crate) attempt: u32,
    pub(crate) state: State,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub(crate) started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<String>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub(crate) retry_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) unsafe_to_repeat: bool,
    /// The SHA-256 of the author's key, in hex. Empty: it is unsafe to repeat, and nobody knows its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    /// The key with which unsafe work of this name last succeeded, until work with another key has succeeded too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) succeeded_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) halted: Option<Halt>,
    /// The clean-up asked for it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) cleanup: bool,
    /// It stopped without a definite result, so the next attempt keeps its id and checkpoint.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) resumable: bool,
    /// A pass was done since, so the next attempt begins afresh.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) closed: bool,
    /// The name of one that stopped without a definite result, and has not succeeded since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) interrupted: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<UnresolvedFailure>,
    /// The names that have succeeded for `generation`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) succeeded: Vec<String>,
    /// The last attempt under each other name. One without a key counts only for `generation`, and until a pass
    /// is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<EarlierAttempt>,
    /// What a later release added.
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

#[cfg(feature = "runtime")]
impl Record {
    /// The keys that may be absent, and that a merge patch must therefore clear.
    pub(crate) const OPTIONAL_KEYS: [&str; 14] = [
        "startedAt",
        "checkpoint",
        "retryAt",
        "unsafeToRepeat",
        "key",
        "succeededKey",
        "halted",
        "cleanup",
        "resumable",
        "closed",
        "interrupted",
        "failure",
        "succeeded",
        "earlier",
    ];
}

/// Where the latest attempt stands. One that was interrupted is `Failed`, and `resumable`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    Succeeded,
    Failed,
    /// Also what a later release added, which then counts as interrupted.
    #[default]
    #[serde(other)]
    Running,
}

/// A failure that still holds `Synced` False.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnresolvedFailure {
    pub(crate) name: String,
    pub(crate) generation: i64,
    pub(crate) kind: FailureKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    pub(crate) message: String,
}

/// Whether a failed operation is tried again soon, seldom, or only when a person says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FailureKind {
    Retryable,
    Terminal,
    /// It is unsafe to repeat, and returned an error. It goes on when a person says so.
    AwaitsRetry,
    /// It is unsafe to repeat, and nobody knows whether it took effect. Also what a later release added.
    #[serde(other)]
    Unknown,
}

/// Why work that is unsafe to repeat doesn't start again until a person asks for a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Halt {
    /// It returned an error. Work with another key may start.
    Failed,
    /// The record came from a backup, so more may have run than it says. A success with the same key stands.
    Restored,
    /// The object's annotation says that it started, and there is no record of that.
    RecordLost,
    /// It ran without a key for another generation, so nobody can tell whether that was the same work.
    KeyUnknown,
    /// It stopped without a result. Also what a later release added.
    #[serde(other)]
    Interrupted,
}

/// What the next attempt under a name inherits from the last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EarlierAttempt {
    pub(crate) name: String,
    pub(crate) attempt: u32,
    /// Absent after a definite failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<String>,
    #[serde(default, deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub(crate) retry_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    /// It has succeeded with `key`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) succeeded: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) succeeded_key: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) unsafe_to_repeat: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) halted: Option<Halt>,
}
