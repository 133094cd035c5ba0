//! The names that this library puts on the wire.

/// The object is usable. True at the current generation: the last change is live.
pub const READY: &str = "Ready";
/// False while something fails. An operator may give this type another name.
pub const SYNCED: &str = "Synced";
/// Present while work is under way, or a failure may clear by itself.
pub const RECONCILING: &str = "Reconciling";
/// Present while somebody has to act.
pub const STALLED: &str = "Stalled";
/// Present while the object is paused.
pub const PAUSED: &str = "Paused";
/// False while a long operation runs.
pub const ASYNC_OPERATION: &str = "AsyncOperation";
/// How the last long operation ended.
pub const LAST_ASYNC_OPERATION: &str = "LastAsyncOperation";

/// On an object: `"true"` pauses it.
pub const PAUSED_ANNOTATION: &str = "kube-conditions/paused";
/// On an object: a new value asks for an attempt now.
pub const RETRY_ANNOTATION: &str = "kube-conditions/retry";
/// On an object: the operations that are unsafe to repeat and have started. A backup keeps it, where it may drop status.
pub const STARTED_ANNOTATION: &str = "kube-conditions/started";
/// On a child: the parent that it belongs to. A person sets it to hand an object over.
pub const PARENT_ANNOTATION: &str = "kube-conditions/parent";
/// On a Lease: what its holder reconciles, as in `Site.example.com,Database.example.com`.
pub const KINDS_ANNOTATION: &str = "kube-conditions/kinds";
/// On a child that was deleted and made again: a digest of the manifest for which that was done.
#[cfg(feature = "runtime")]
pub(crate) const RECREATED_ANNOTATION: &str = "kube-conditions/recreated";
/// On a CRD: its [`Declaration`](crate::Declaration), as JSON.
pub const TYPES_ANNOTATION: &str = "kube-conditions/types";

/// The library's own reasons.
#[cfg_attr(not(feature = "runtime"), expect(dead_code))]
pub(crate) mod reason {
    pub(crate) const READY: &str = "Ready";
    pub(crate) const PENDING: &str = "Pending";
    pub(crate) const DELETING: &str = "Deleting";
    pub(crate) const PAUSED: &str = "Paused";
    pub(crate) const RECONCILE_SUCCESS: &str = "ReconcileSuccess";
    pub(crate) const RECONCILE_ERROR: &str = "ReconcileError";
    pub(crate) const PROGRESSING: &str = "Progressing";
    pub(crate) const CHILD_NOT_READY: &str = "ChildNotReady";
    pub(crate) const GATE_NOT_MET: &str = "GateNotMet";
    pub(crate) const NOT_EVALUATED: &str = "NotEvaluated";
    pub(crate) const QUEUED: &str = "Queued";
    pub(crate) const OPERATION_RUNNING: &str = "OperationRunning";
    pub(crate) const RETRYING: &str = "Retrying";
    pub(crate) const OUTCOME_UNKNOWN: &str = "OutcomeUnknown";
    pub(crate) const STATUS_SCHEMA_OUTDATED: &str = "StatusSchemaOutdated";
    pub(crate) const STATUS_REFUSED: &str = "StatusRefused";
    pub(crate) const ONGOING: &str = "Ongoing";
    pub(crate) const FINISHED: &str = "Finished";
    pub(crate) const SUCCESS: &str = "Success";
    pub(crate) const NO_LONGER_NEEDED: &str = "NoLongerNeeded";
}
