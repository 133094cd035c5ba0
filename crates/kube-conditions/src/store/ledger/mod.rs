//! One object's writes under the reporter. Passes and operations take turns at it.

mod commit;
mod finalizer;

pub(crate) use commit::{Commit, Committed};

use super::{
    WriteError, WriteErrorKind,
    events::Events,
    merge::{self, Fields},
    target::Target,
    version::{Meta, Version, predates},
};
use crate::{
    metrics::{Measure, Meter},
    model::{CommonStatus, HasCommonStatus, names},
    policy::{
        Notice,
        pace::{EventBudget, Pacer},
        pending::PendingChanges,
        report::{ObjectSnapshot, StatusRules},
    },
};
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Serialize, de::DeserializeOwned};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// After a restore of etcd, versions go backwards. So a cache that stays behind us is checked.
pub(crate) const LONGEST_LAG: Duration = Duration::from_secs(30);
/// More than an object may publish at once.
const MAX_NOTICES: usize = 32;

/// What the reporter needs of a status: `#[derive(HasCommonStatus, Serialize, Deserialize, Clone, Default)]`.
pub trait ReportedStatus:
    HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static
{
}

impl<S: HasCommonStatus + Serialize + DeserializeOwned + Clone + Default + Send + Sync + 'static>
    ReportedStatus for S
{
}

/// What all objects of one reporter share.
pub(crate) struct ReporterContext {
    pub(crate) rules: StatusRules,
    pub(crate) events: Events,
    pub(crate) meter: Meter,
}

pub(crate) struct ObjectState<S> {
    context: Arc<ReporterContext>,
    target: Arc<Target>,
    pub(crate) pending: PendingChanges,
    /// The newest version that we know of.
    version: Version<S>,
    learned: Instant,
    /// A write failed, and may have been applied.
    needs_refetch: bool,
    gone: bool,
    /// Versions that we wrote, and that neither a pass nor the echo filter has seen.
    unseen: Vec<String>,
    /// A version in which another process of this operator wrote, until a pass has seen it.
    rivals: Option<String>,
    /// What passes did to the author's fields, and isn't stored yet.
    fields: Fields,
    notices: Vec<Notice>,
    pacer: Pacer,
    event_budget: EventBudget,
    pub(crate) next_pass: Option<Timestamp>,
    pub(crate) failed_writes: u32,
}

/// The status without the library's part.
pub(crate) fn own_fields<S: ReportedStatus>(status: &S) -> serde_json::Result<Fields> {
    let mut status = status.clone();
    *status.common_mut() = CommonStatus::default();
    merge::fields_of(&status)
}

impl<S> ObjectState<S> {
    pub(crate) fn is_gone(&self) -> bool {
        self.gone
    }

    pub(crate) fn needs_refetch(&self) -> bool {
        self.needs_refetch
    }

    fn note(&mut self, error: &WriteError) {
        if error.kind() == WriteErrorKind::Gone {
            self.forget();
        }
    }

    fn forget(&mut self) {
        let first = !std::mem::replace(&mut self.gone, true);
        let deleted = self.version.metadata.deletion_timestamp.filter(|_| first);
        self.context.meter.record(|| Measure::Gone { uid: &self.target.uid, deleted });
    }
}

impl<S> Drop for ObjectState<S> {
    fn drop(&mut self) {
        self.forget();
    }
}

impl<S: ReportedStatus> ObjectState<S> {
    pub(crate) fn new(context: Arc<ReporterContext>, target: Arc<Target>) -> Self {
        Self {
            pending: PendingChanges::new(target.uid.clone()),
            context,
            target,
            version: Version { metadata: Meta::default(), status: S::default() },
            learned: Instant::now(),
            needs_refetch: false,
            gone: false,
            unseen: Vec::new(),
            rivals: None,
            fields: Fields::new(),
            notices: Vec::new(),
            pacer: Pacer::default(),
            event_budget: EventBudget::default(),
            next_pass: None,
            failed_writes: 0,
        }
    }

    /// Takes in the controller's copy, unless we know a newer one. Tells whether it stands for our own write.
    pub(crate) fn observe(&mut self, meta: &ObjectMeta, status: Option<&S>) -> bool {
        let seen = meta.resource_version.as_deref().unwrap_or_default();
        let ours = self.unseen.iter().any(|unseen| unseen == seen);
        self.unseen.retain(|unseen| predates(seen, unseen));
        if predates(seen, &self.version.metadata.resource_version) {
            self.needs_refetch |= self.learned.elapsed() > LONGEST_LAG;
        } else if ours || seen != self.version.metadata.resource_version {
            // Also for a version that we have: the copy shares its conditions with the cache.
            self.take_in(Version { metadata: Meta::of(meta), status: status.cloned().unwrap_or_default() });
        }
        ours
    }

    /// Whether the controller has yet to see a version that we wrote.
    pub(crate) fn is_ahead(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Whether a pass over this version only answers a rival's write. Unpaced, two processes that
    /// disagree on a message would answer each other as fast as they can.
    pub(crate) fn answers_a_rival(&mut self, meta: &ObjectMeta) -> bool {
        let seen = meta.resource_version.as_deref().unwrap_or_default();
        let answers = self.rivals.as_deref().is_some_and(|rivals| !predates(rivals, seen));
        self.rivals.take_if(|rivals| !predates(seen, rivals));
        answers
    }

    /// Learns of a version that didn't come as the reply to a write.
    fn take_in(&mut self, version: Version<S>) {
        if version.is_by_a_rival(&self.version, self.context.rules.declaration.synced()) {
            self.rivals = Some(version.metadata.resource_version.clone());
        }
        self.learn(version);
    }

    fn learn(&mut self, version: Version<S>) {
        // A late event must not bring the series of a deleted object back.
        if !self.gone {
            self.context.meter.record(|| Measure::Version {
                uid: &self.target.uid,
                namespace: self.target.namespace.as_deref(),
                name: &self.target.name,
                before: (!self.version.metadata.uid.is_empty())
                    .then(|| self.version.status.common().retype()),
                status: version.status.common().retype(),
                deleted: version.metadata.deletion_timestamp,
            });
        }
        (self.version, self.learned) = (version, Instant::now());
    }

    pub(crate) fn meta(&self) -> &Meta {
        &self.version.metadata
    }

    pub(crate) fn snapshot(&self) -> ObjectSnapshot {
        let meta = self.meta();
        ObjectSnapshot {
            generation: meta.generation.unwrap_or_default(),
            deleting: meta.deletion_timestamp.is_some(),
            paused: meta.is_paused(),
            retry: meta.annotations.retry.clone(),
            status: self.version.status.common().retype(),
        }
    }

    pub(crate) fn stored_status(&self) -> &S {
        &self.version.status
    }

    /// The stored status with what isn't stored yet, if there is any.
    pub(crate) fn drafted_status(&self) -> Option<S> {
        let mut fields = (!self.fields.is_empty()).then(|| merge::fields_of(&self.version.status).ok())??;
        merge::apply(&mut fields, &self.fields);
        serde_json::from_value(fields.into()).ok()
    }

    /// Keeps a pass's changes until they are stored. They include any that it was given.
    pub(crate) fn draft(&mut self, fields: Option<Fields>, notices: Vec<Notice>) {
        if let Some(fields) = fields {
            self.fields = fields;
        }
        notices.into_iter().for_each(|notice| self.keep(notice));
    }

    /// For the next write that succeeds.
    fn keep(&mut self, notice: Notice) {
        if self.notices.len() < MAX_NOTICES && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    /// Reads the object again, if what we know may be wrong.
    pub(crate) async fn refetch_if_needed(&mut self) -> Result<(), WriteError> {
        if self.needs_refetch {
            let read = self.target.read().await;
            let version = read.inspect_err(|error| self.note(error))?;
            self.unseen.retain(|unseen| !predates(&version.metadata.resource_version, unseen));
            self.take_in(version);
            self.needs_refetch = false;
        }
        Ok(())
    }

    fn take_reply(&mut self, reply: Result<Version<S>, WriteError>, wakes: bool) -> Result<(), WriteError> {
        let version = reply.inspect_err(|error| {
            self.needs_refetch = error.is_transient() || error.kind() == WriteErrorKind::Malformed;
            self.note(error);
        })?;
        if !wakes && version.metadata.resource_version != self.meta().resource_version {
            // A controller with a filter of its own never shows us our writes.
            self.unseen.drain(..self.unseen.len().saturating_sub(7));
            self.unseen.push(version.metadata.resource_version.clone());
        }
        self.learn(version);
        self.needs_refetch = false;
        Ok(())
    }
}

impl<S: ReportedStatus> Version<S> {
    /// Whether, since `known`, somebody rewrote what a pass writes, and no user asked for anything.
    fn is_by_a_rival(&self, known: &Self, synced: &str) -> bool {
        let (new, old) = (&self.metadata, &known.metadata);
        let differs =
            |type_| self.status.common().conditions.get(type_) != known.status.common().conditions.get(type_);
        predates(&old.resource_version, &new.resource_version)
            && (new.generation, &new.annotations) == (old.generation, &old.annotations)
            && ([names::READY, names::RECONCILING, names::STALLED, synced].into_iter().any(differs)
                || own_fields(&self.status).ok() != own_fields(&known.status).ok())
    }
}
