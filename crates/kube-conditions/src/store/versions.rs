//! Which version of an object is the newest, and whether we can be sure of that.

use super::{
    WriteError, WriteErrorKind,
    merge::{Fields, Patch, includes},
    target::Target,
    version::{Meta, Version, predates},
};
use crate::model::{CommonStatus, HasCommonStatus};
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// How long a cache may stay behind us before we suspect that we are the ones who are wrong.
pub(crate) const MAX_CACHE_LAG: Duration = Duration::from_secs(30);
/// Bounds `unseen_writes`, since a controller with a filter of its own never shows us our writes.
const MAX_UNSEEN_WRITES: usize = 8;

/// The form in which a caller of the store holds a status.
pub(crate) trait StoredStatus: DeserializeOwned + Default {
    /// Whether the caller's cached copy may lack things that a write has to preserve.
    const COPIES_ARE_PARTIAL: bool;

    /// The part that metrics are made of.
    fn measured(&self) -> CommonStatus;

    /// Whether it is known to have all that `patch` sets, perhaps with the server's defaults in it.
    fn has_all_of(&self, _patch: &Patch) -> bool {
        false
    }
}

/// The reporter's form. `CommonStatus` keeps all conditions whole, and the rest is only ever diffed.
impl<S: HasCommonStatus + DeserializeOwned + Default> StoredStatus for S {
    const COPIES_ARE_PARTIAL: bool = false;

    fn measured(&self) -> CommonStatus {
        self.common().retype()
    }
}

/// The status writer's form. Its copies came through a Rust type, which drops the fields that it doesn't know.
impl StoredStatus for Fields {
    const COPIES_ARE_PARTIAL: bool = true;

    fn measured(&self) -> CommonStatus {
        CommonStatus::default()
    }

    fn has_all_of(&self, patch: &Patch) -> bool {
        patch.fields.iter().all(|(key, part)| self.get(key).is_some_and(|whole| includes(whole, part)))
    }
}

/// What this process knows of one object's versions. Its [`StatusStore`](super::StatusStore) owns it.
///
/// Versions come from the caller's cache, which may lag, and from the server's replies. The newest
/// wins. Only a read can take it backwards, as it must after a restore of etcd.
pub(crate) struct Versions<S> {
    target: Arc<Target>,
    newest: Version<S>,
    learned_at: Instant,
    /// `newest` is a partial copy: good enough to see that nothing has changed, but not to write from.
    partial: bool,
    /// The server may have something else: a write failed and may have been applied, or etcd was restored.
    needs_refetch: bool,
    gone: bool,
    /// Versions that we wrote, and that the cache has not shown us yet.
    unseen_writes: Vec<String>,
    /// The version that the last pass or call came with.
    last_copy: String,
    /// The version before the first change by another writer since our last write. Pacing compares it with `newest`.
    before_others: Option<Box<Version<S>>>,
}

impl<S> Versions<S> {
    pub(crate) fn newest(&self) -> &Version<S> {
        &self.newest
    }

    pub(crate) fn before_others(&self) -> Option<&Version<S>> {
        self.before_others.as_deref()
    }

    /// Forgets other writers' changes so far, since status is up to date with them.
    #[cfg(feature = "runtime")]
    pub(crate) fn accept_others(&mut self) {
        self.before_others = None;
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn is_gone(&self) -> bool {
        self.gone
    }

    pub(crate) fn needs_refetch(&self) -> bool {
        self.needs_refetch
    }

    pub(super) fn is_partial(&self) -> bool {
        self.partial
    }

    /// Whether the cache has yet to show us a version that we wrote.
    #[cfg(feature = "runtime")]
    pub(crate) fn has_unseen_writes(&self) -> bool {
        !self.unseen_writes.is_empty()
    }

    /// Makes the echo of our latest write trigger a pass, as another writer's change would.
    #[cfg(feature = "runtime")]
    pub(crate) fn let_echo_through(&mut self) {
        self.unseen_writes.retain(|unseen| *unseen != self.newest.metadata.resource_version);
    }

    pub(crate) fn mark_gone(&mut self) {
        // The time that the deletion took is measured only once.
        let deleted = if self.gone { None } else { self.newest.metadata.deletion_timestamp };
        self.gone = true;
        self.target.backend.meter.object_gone(&self.target.uid, deleted);
    }
}

impl<S: StoredStatus> Versions<S> {
    pub(super) fn new(target: Arc<Target>) -> Self {
        Self {
            target,
            newest: Version::default(),
            learned_at: Instant::now(),
            partial: false,
            needs_refetch: false,
            gone: false,
            unseen_writes: Vec::new(),
            last_copy: String::new(),
            before_others: None,
        }
    }

    /// Takes in the copy that a pass or a call comes with, and tells whether it is the echo of our own write.
    pub(crate) fn begin_with(&mut self, meta: &ObjectMeta, status: impl FnOnce() -> S) -> bool {
        let copy = meta.resource_version.as_deref().unwrap_or_default();
        // A cache only moves forwards, and soon catches up. If it doesn't, etcd may have been restored.
        let is_behind = self.gone || predates(copy, &self.newest.metadata.resource_version);
        self.needs_refetch |=
            predates(copy, &self.last_copy) || (is_behind && self.learned_at.elapsed() > MAX_CACHE_LAG);
        copy.clone_into(&mut self.last_copy);
        self.observe(meta, status)
    }

    /// Takes in a cached copy, unless we know a newer version. Tells whether it is the echo of our own write.
    pub(crate) fn observe(&mut self, meta: &ObjectMeta, status: impl FnOnce() -> S) -> bool {
        let copy = meta.resource_version.as_deref().unwrap_or_default();
        let is_echo = self.unseen_writes.iter().any(|unseen| unseen == copy);
        self.unseen_writes.retain(|unseen| predates(copy, unseen));
        let newest = &self.newest.metadata;
        let is_new = newest.uid.is_empty()
            || (copy != newest.resource_version && !predates(copy, &newest.resource_version));
        // An echo says what the reply said, but shares its conditions with the cache, which saves memory.
        let saves_memory = is_echo && copy == newest.resource_version && !S::COPIES_ARE_PARTIAL;
        if is_new || saves_memory {
            self.learn_from_others(Version { metadata: Meta::of(meta), status: status() });
            self.partial = S::COPIES_ARE_PARTIAL;
        }
        is_echo
    }

    /// Takes in the reply to a read. It replaces `newest` even if its `resourceVersion` is lower.
    pub(super) fn read(&mut self, version: Version<S>) {
        self.unseen_writes.retain(|unseen| !predates(&version.metadata.resource_version, unseen));
        (self.needs_refetch, self.partial, self.gone) = (false, false, false);
        self.learn_from_others(version);
    }

    pub(super) fn read_failed(&mut self, error: &WriteError) {
        if error.kind() == WriteErrorKind::Gone {
            self.mark_gone();
        }
    }

    /// Returns the `resourceVersion` to send with a write. If the write's future is dropped, nobody knows whether
    /// it was applied, so `needs_refetch` is set until the reply comes.
    pub(super) fn begin_write(&mut self) -> String {
        self.needs_refetch = true;
        self.newest.metadata.resource_version.clone()
    }

    pub(super) fn write_had_no_effect(&mut self) {
        self.needs_refetch = false;
    }

    pub(super) fn end_write(&mut self, reply: Result<Version<S>, WriteError>) -> Result<(), WriteError> {
        let version = reply.inspect_err(|error| {
            // After a conflict or a lost reply the server has something else, so the next attempt reads first.
            self.needs_refetch = error.is_transient() || error.kind() == WriteErrorKind::Malformed;
            self.read_failed(error);
        })?;
        if version.metadata.resource_version != self.newest.metadata.resource_version {
            self.unseen_writes.drain(..self.unseen_writes.len().saturating_sub(MAX_UNSEEN_WRITES - 1));
            self.unseen_writes.push(version.metadata.resource_version.clone());
        }
        self.replace_newest(version);
        (self.needs_refetch, self.before_others) = (false, None);
        Ok(())
    }

    fn learn_from_others(&mut self, version: Version<S>) {
        let before = self.replace_newest(version);
        let has_moved = before.metadata.resource_version != self.newest.metadata.resource_version;
        if has_moved && !before.metadata.uid.is_empty() && self.before_others.is_none() {
            self.before_others = Some(Box::new(before));
        }
    }

    fn replace_newest(&mut self, version: Version<S>) -> Version<S> {
        // A late event must not bring the series of a deleted object back.
        if !self.gone {
            let Target { backend, uid, namespace, name, .. } = &*self.target;
            let before = (!self.newest.metadata.uid.is_empty()).then(|| self.newest.status.measured());
            let (after, deleted) = (version.status.measured(), version.metadata.deletion_timestamp);
            backend.meter.object_changed(uid, namespace.as_deref(), name, before, after, deleted);
        }
        self.learned_at = Instant::now();
        std::mem::replace(&mut self.newest, version)
    }
}

impl<S> Drop for Versions<S> {
    fn drop(&mut self) {
        self.mark_gone();
    }
}
