//! The status of one object: what is stored, and what is pending.

use super::context::ReporterContext;
use crate::{
    model::started::Started,
    policy::{
        Notice, gates::UnreachedGates, pace::EventBudget, pending::PendingChanges, report::ObjectSnapshot,
    },
    redact::SecretHistory,
    store::{
        StatusStore,
        merge::{self, Fields},
        status::ReportedStatus,
        target::Target,
        version::Version,
    },
};
use k8s_openapi::jiff::Timestamp;
use std::sync::Arc;

/// Bounds the pending events. It is above what an object's [`EventBudget`] lets through at once.
const MAX_NOTICES: usize = 32;

/// What the server has of one object, and what it is yet to get.
///
/// Passes and the running operation lock it in turn. Each adds its own changes and then calls
/// [`flush`](Self::flush), which stores all that is pending, whoever added it.
pub(super) struct ObjectState<S> {
    pub(super) context: Arc<ReporterContext>,
    pub(super) target: Arc<Target>,
    pub(super) store: StatusStore<S>,
    pub(super) pending: PendingChanges,
    /// What passes did to the author's fields, as a merge patch.
    pub(super) pending_fields: Fields,
    /// Events to publish after the next write that succeeds.
    pub(super) pending_notices: Vec<Notice>,
    pub(super) event_budget: EventBudget,
    pub(super) unreached_gates: UnreachedGates,
    pub(super) secrets: SecretHistory,
    /// What the author's `pause_when` said at the last pass. No other write sees the spec.
    pub(super) paused_by_field: bool,
    /// When the requeue that the last pass asked for is due.
    pub(super) next_pass: Option<Timestamp>,
    /// Tries in a row to store a pass's result that failed. Those that came before their backoff was over don't count.
    pub(super) failed_writes: u32,
    /// When that backoff is over.
    pub(super) write_retry_at: Option<Timestamp>,
}

impl<S: ReportedStatus> ObjectState<S> {
    pub(super) fn new(context: Arc<ReporterContext>, target: Arc<Target>) -> Self {
        Self {
            context,
            store: StatusStore::new(target.clone()),
            pending: PendingChanges::new(target.uid.clone()),
            target,
            pending_fields: Fields::new(),
            pending_notices: Vec::new(),
            event_budget: EventBudget::default(),
            unreached_gates: UnreachedGates::default(),
            secrets: SecretHistory::default(),
            paused_by_field: false,
            next_pass: None,
            failed_writes: 0,
            write_retry_at: None,
        }
    }

    pub(super) fn newest(&self) -> &Version<S> {
        self.store.versions.newest()
    }

    pub(super) fn snapshot(&self) -> ObjectSnapshot {
        snapshot(self.newest(), &self.target, self.paused_by_field)
    }

    pub(super) fn is_gone(&self) -> bool {
        self.store.versions.is_gone()
    }

    /// The stored status with the author's pending changes, if there are any.
    pub(super) fn pending_status(&self) -> Option<S> {
        if self.pending_fields.is_empty() {
            return None;
        }
        let mut fields = merge::fields_of(&self.newest().status).ok()?;
        merge::apply(&mut fields, &self.pending_fields);
        serde_json::from_value(fields.into()).ok()
    }
}

/// Adds those of `notices` that are new, while there is room.
pub(super) fn add_notices(pending: &mut Vec<Notice>, notices: impl IntoIterator<Item = Notice>) {
    for notice in notices {
        if pending.len() < MAX_NOTICES && !pending.contains(&notice) {
            pending.push(notice);
        }
    }
}

pub(super) fn snapshot<S: ReportedStatus>(
    version: &Version<S>,
    target: &Target,
    paused_by_field: bool,
) -> ObjectSnapshot {
    let meta = &version.metadata;
    ObjectSnapshot {
        version: version.metadata.resource_version.parse().ok(),
        generation: meta.generation.unwrap_or_default(),
        deleting: meta.deletion_timestamp.is_some(),
        paused_by_annotation: meta.is_paused(),
        paused_by_field,
        retry: meta.annotations.retry.clone(),
        started: Started::read(meta.annotations.started.as_deref(), &target.name).operations,
        status: version.status.common().retype(),
    }
}
