//! Deleting children.
//!
//! A cache only says where to look. Whether an object is ours is decided on a fresh read, and the
//! delete carries that read's uid and version, so it can't hit a namesake or an object that has changed hands.

use super::{
    address::{Address, Collection, is_same_kind},
    decide::{DeleteStep, Removal, delete_step},
    live::LiveObject,
    options::ChildOptions,
    ownership::{self, Holder},
    pass::{Children, ParentCheck, cached},
    refusal::{self, CHILD_NOT_OWNED},
    summary::{Complaint, Severity},
};
use crate::{
    cache::{Cached, KindWatch},
    policy::Failure,
    store::api,
};
use kube::api::{DeleteParams, Preconditions, PropagationPolicy};
use std::{collections::HashSet, time::Duration};

/// Each try follows a change of the child by somebody else.
const MAX_TRIES: usize = 5;
/// Nothing may be watching a child that has no owner.
const POLL_WHILE_LEAVING: Duration = Duration::from_secs(5);

/// What came of a request to delete one version of an object.
pub(super) enum Deletion {
    Gone,
    /// A finalizer or a grace period holds it up.
    Begun,
    /// It is no longer that version, and was not deleted.
    Changed,
}

/// What came of deleting an object if it is ours.
enum Removed {
    /// It is gone, or has to stay.
    Done,
    Leaving,
    NotOurs(Holder),
}

impl Children {
    pub(crate) async fn delete(&self, address: &Address) -> Result<(), Failure> {
        let without_owner = !address.can_be_owned_by(self.parent());
        let (options, removal) = (&ChildOptions::new(), Removal::ByName { without_owner });
        let watch = self.subscribe(address, options).await;
        match self.remove(address, watch.as_deref(), removal, options).await? {
            Removed::Done | Removed::Leaving => Ok(()),
            Removed::NotOurs(holder) => {
                let annotation = ownership::annotation(self.parent(), address, without_owner);
                Err(Failure::terminal(
                    CHILD_NOT_OWNED,
                    holder.explain(&address.seen_from(self.parent()), &annotation),
                ))
            }
        }
    }

    pub(crate) async fn ensure_absent(
        &self,
        address: &Address,
        options: &ChildOptions,
    ) -> Result<(), Failure> {
        let without_owner = options.without_owner || !address.can_be_owned_by(self.parent());
        let removal = Removal::ByName { without_owner };
        let watch = self.subscribe(address, options).await;
        // If the cache lags, its event brings another pass. A clean-up may be the last.
        let has_nothing_to_do = match cached(address, watch.as_deref()) {
            _ if self.state.is_deleting => false,
            Cached::Unknown => false,
            Cached::Absent => true,
            Cached::Present { json, .. } => {
                self.delete_step(address, &LiveObject::parse(address, json)?, removal, options)
                    != DeleteStep::Delete
            }
        };
        if !has_nothing_to_do
            && let Removed::Leaving =
                Box::pin(self.remove(address, watch.as_deref(), removal, options)).await?
        {
            let mut summary = self.summary();
            summary.complaints.push((Severity::Leaving, Complaint::about(address, "it is being deleted")));
            summary.poll_within(POLL_WHILE_LEAVING);
        }
        Ok(())
    }

    pub(crate) async fn prune(&self, collection: &Collection) -> Result<(), Failure> {
        if !self.summary().may_delete() {
            return Ok(());
        }
        let mut unwanted = self.candidates(collection).await?;
        {
            let summary = self.summary();
            let spared =
                summary.spared.iter().filter(|address| is_same_kind(&address.kind, &collection.kind));
            let spared: HashSet<_> = spared.map(|address| &address.name).collect();
            unwanted.retain(|name, may_be_pruned| *may_be_pruned && !spared.contains(name));
        }
        if !unwanted.is_empty() {
            self.check_parent(ParentCheck::IsUnchanged).await?;
        }
        for name in unwanted.into_keys() {
            let (address, options) = (collection.address(name), &ChildOptions::new());
            let watch = self.subscribe(&address, options).await;
            Box::pin(self.remove(&address, watch.as_deref(), Removal::Prune, options)).await?;
        }
        Ok(())
    }

    fn delete_step(
        &self,
        address: &Address,
        live: &LiveObject,
        removal: Removal,
        options: &ChildOptions,
    ) -> DeleteStep {
        let is_made_for_parent = ownership::is_made_for(&live.meta, address, self.parent());
        delete_step(
            self.ownership(address, live, options),
            is_made_for_parent,
            removal,
            self.parent_deletion(),
        )
    }

    async fn remove(
        &self,
        address: &Address,
        watch: Option<&KindWatch>,
        removal: Removal,
        options: &ChildOptions,
    ) -> Result<Removed, Failure> {
        self.ensure_not_paused()?;
        self.memory.with(address, |known| (known.applied, known.contest) = (None, None));
        for _ in 0..MAX_TRIES {
            let read = self.read(address, watch, options).await;
            let Some(json) = read.map_err(|error| refusal::failure(address, "delete", error))? else {
                return Ok(Removed::Done);
            };
            let live = LiveObject::parse(address, json)?;
            match self.delete_step(address, &live, removal, options) {
                DeleteStep::Delete => {}
                DeleteStep::Keep => return Ok(Removed::Done),
                DeleteStep::Refuse(holder) => return Ok(Removed::NotOurs(holder)),
            }
            // `prune` has checked once for all its children.
            if matches!(removal, Removal::ByName { .. }) && !live.is_deleting() && !self.state.is_deleting {
                self.check_parent(ParentCheck::IsUnchanged).await?;
            }
            match self.send_delete(address, watch, &live, PropagationPolicy::Background, options).await? {
                Deletion::Gone => return Ok(Removed::Done),
                Deletion::Begun => return Ok(Removed::Leaving),
                Deletion::Changed => {}
            }
        }
        Err(refusal::keeps_changing(address, "delete"))
    }

    pub(super) async fn send_delete(
        &self,
        address: &Address,
        watch: Option<&KindWatch>,
        live: &LiveObject,
        propagation: PropagationPolicy,
        options: &ChildOptions,
    ) -> Result<Deletion, Failure> {
        let (name, uid) = (&address.name.name, &live.meta.uid);
        let deletion = if live.is_deleting() {
            Deletion::Begun
        } else {
            let preconditions =
                Preconditions { uid: uid.clone(), resource_version: Some(live.version().into()) };
            let params = DeleteParams {
                propagation_policy: Some(propagation),
                preconditions: Some(preconditions),
                ..Default::default()
            };
            // It leaves the cache knowing nothing of the object.
            let _pending = watch.map(|watch| watch.begin_request(&address.name));
            match self.send(address.request().delete(name, &params), options).await {
                Ok(reply) if LiveObject::parse(address, reply.clone()).is_ok_and(|it| lingers(&it)) => {
                    Deletion::Begun
                }
                Ok(_) => Deletion::Gone,
                Err(kube::Error::Api(status)) if status.code == 404 && api::is_about(&status, name) => {
                    Deletion::Gone
                }
                Err(kube::Error::Api(status)) if refusal::is_failed_precondition(&status) => {
                    return Ok(Deletion::Changed);
                }
                Err(error) => return Err(refusal::failure(address, "delete", error)),
            }
        };
        self.summary().deleted.extend(uid.clone());
        if matches!(deletion, Deletion::Gone) && options.remote.is_none() {
            self.see(address, None);
        }
        Ok(deletion)
    }
}

/// The reply to a delete is a `Status`, or the object, whether or not that is gone.
fn lingers(reply: &LiveObject) -> bool {
    let has_finalizers = reply.meta.finalizers.as_ref().is_some_and(|all| !all.is_empty());
    reply.is_deleting() && (has_finalizers || reply.meta.deletion_grace_period_seconds != Some(0))
}
