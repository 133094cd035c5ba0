//! The one loop that writes an object: read again if needed, plan, pace, send, and retry.

use super::{
    WriteError, WriteErrorKind,
    merge::{self, Fields, Patch},
    retry::RetryBudget,
    target::Target,
    version::Version,
    versions::{StoredStatus, Versions},
};
use crate::{
    metrics::WriteResult,
    policy::{
        Now,
        pace::{Change, Hold, Pacer, Pacing},
    },
};
use serde_json::Value;
use std::sync::Arc;

/// What a caller wants done to the newest version of an object.
pub(crate) enum Proposal {
    /// Send nothing. The caller knows why.
    Stop,
    /// Patch the status, unless `change` is `Nothing`. Without `pacing` it is never held back.
    Status { patch: Patch, change: Change, pacing: Option<Pacing> },
    /// Ask what the server would make of this patch of the status.
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    DryRun(Patch),
    /// Patch the metadata: the finalizers, or an annotation.
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    Metadata(Value),
}

/// What became of the last [`Proposal`].
pub(crate) enum Attempt<S> {
    Stopped,
    Unchanged,
    Deferred(Hold),
    Stored,
    /// The answer to a dry run.
    WouldStore(S),
}

/// One object as a reporter or a status writer knows it, and the way to change it.
///
/// Its owner keeps it behind an async lock, so that one write at a time is on its way. A future of
/// this type may be dropped at any `await`: a write that may have been applied is then read again.
pub(crate) struct StatusStore<S> {
    pub(crate) versions: Versions<S>,
    target: Arc<Target>,
    pacer: Pacer,
}

impl<S: StoredStatus> StatusStore<S> {
    pub(crate) fn new(target: Arc<Target>) -> Self {
        Self { versions: Versions::new(target.clone()), target, pacer: Pacer::default() }
    }

    /// Carries out what `plan` proposes for the newest version.
    ///
    /// After a conflict or a lost reply, the object is read and `plan` is asked again. So there is
    /// no merge logic here, and `plan` must do no I/O.
    pub(crate) async fn commit(
        &mut self,
        mut plan: impl FnMut(&Versions<S>, Now) -> Result<Proposal, WriteError>,
    ) -> Result<Attempt<S>, WriteError> {
        let clock = self.target.backend.clock.clone();
        let mut retry = RetryBudget::brief(&*clock);
        loop {
            match self.attempt(&mut plan).await {
                Err(error) if retry.wait(error.setback()).await => {}
                result => return result,
            }
        }
    }

    async fn attempt(
        &mut self,
        plan: &mut impl FnMut(&Versions<S>, Now) -> Result<Proposal, WriteError>,
    ) -> Result<Attempt<S>, WriteError> {
        if self.versions.needs_refetch() {
            self.refetch().await?;
        }
        let mut proposal = plan(&self.versions, self.target.now())?;
        if self.versions.is_partial() && proposal.sends_something() {
            self.refetch().await?;
            proposal = plan(&self.versions, self.target.now())?;
        }
        self.carry_out(proposal).await
    }

    /// Reads the object again if what we know of it may be wrong, and writes nothing.
    #[cfg(feature = "runtime")]
    pub(crate) async fn make_current(&mut self) -> Result<(), WriteError> {
        self.commit(|_, _| Ok(Proposal::Stop)).await.map(drop)
    }

    async fn refetch(&mut self) -> Result<(), WriteError> {
        let version = self.target.read().await.inspect_err(|error| self.versions.read_failed(error))?;
        self.versions.read(version);
        Ok(())
    }

    async fn carry_out(&mut self, proposal: Proposal) -> Result<Attempt<S>, WriteError> {
        match proposal {
            Proposal::Stop => Ok(Attempt::Stopped),
            Proposal::Status { mut patch, change, pacing } => {
                let backend = &self.target.backend;
                if let Some(hold) =
                    pacing.and_then(|pacing| self.pacer.hold(change, pacing, self.target.now()))
                {
                    backend.meter.status_write(WriteResult::Deferred);
                    self.warn_of_loop(hold, &patch);
                    return Ok(Attempt::Deferred(hold));
                }
                if change == Change::Nothing {
                    backend.meter.status_write(WriteResult::Skipped);
                    return Ok(Attempt::Unchanged);
                }
                if let Some(typed) = patch.replaces_lists_of.take() {
                    // A merge patch replaces a list whole, so read the fields of its items that the Rust type
                    // dropped. If the object is newer than the planned version, the write meets a conflict.
                    let whole: Version<Fields> = Box::pin(self.target.read()).await?;
                    merge::keep_unknown_fields(&mut patch.fields, &typed, &whole.status);
                }
                Box::pin(self.send_status(&patch)).await?;
                if let Some(pacing) = pacing {
                    self.pacer.wrote(change, pacing, self.target.now());
                }
                Ok(Attempt::Stored)
            }
            Proposal::DryRun(patch) => {
                let resource_version = self.versions.begin_write();
                let reply: Version<S> =
                    Box::pin(self.target.patch_status(&resource_version, &patch, true)).await?;
                self.versions.write_had_no_effect();
                Ok(Attempt::WouldStore(reply.status))
            }
            Proposal::Metadata(patch) => {
                let resource_version = self.versions.begin_write();
                let reply = Box::pin(self.target.patch_metadata(&resource_version, patch)).await;
                self.versions.end_write(reply)?;
                Ok(Attempt::Stored)
            }
        }
    }

    async fn send_status(&mut self, patch: &Patch) -> Result<(), WriteError> {
        let resource_version = self.versions.begin_write();
        let reply = self.target.patch_status(&resource_version, patch, false).await;
        self.target.backend.meter.status_write(match reply.as_ref().map_err(WriteError::kind) {
            Ok(_) => WriteResult::Sent,
            Err(WriteErrorKind::Contended) => WriteResult::Conflict,
            Err(_) => WriteResult::Failed,
        });
        self.versions.end_write(reply)?;
        let stored = self.versions.newest();
        if stored.metadata.resource_version == resource_version && !stored.status.has_all_of(patch) {
            let fields = merge::paths(patch).join(", ");
            tracing::warn!(object = %self.target, "the API server dropped {fields}: apply the CRD of this release");
        }
        Ok(())
    }

    fn warn_of_loop(&self, hold: Hold, patch: &Patch) {
        let mut fields = merge::paths(patch);
        match hold {
            Hold::Contested { first: true, .. } => tracing::warn!(
                object = %self.target,
                "somebody else writes these conditions or fields too ({}), so our writes are paced. \
                 Look for a second process of this operator, or a controller that replaces the whole status",
                fields.join(", "),
            ),
            // One change on an echo is no loop yet: a child may have changed between our write and its echo.
            Hold::Contested { first: false, .. } | Hold::Loop { again: false, .. } => {}
            Hold::Loop { again: true, .. } => {
                // A message that changes is ordinary. The author's own field is what needs mending.
                fields.retain(|field| field != "status.conditions");
                if !fields.is_empty() {
                    tracing::warn!(
                        object = %self.target,
                        "{} changed on the echo of our own write, so writes are paced. \
                         Keep times and counters out of status, and sort lists",
                        fields.join(", "),
                    );
                }
            }
        }
    }
}

impl Proposal {
    fn sends_something(&self) -> bool {
        !matches!(self, Self::Stop | Self::Status { change: Change::Nothing, .. })
    }
}
