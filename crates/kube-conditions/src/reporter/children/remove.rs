//! Deleting children.
//!
//! A cache only says where to look. Whether an object is ours is decided on a fresh read, and the
//! delete carries that read's uid and version, so it can't hit a namesake or an object that has changed hands.

use super::{
    ChildOptions, Complaint, ObjectName,
    address::{Address, collection, kind_id, place},
    manifest,
    read::{Metadata, Page, parse},
    refusal::{self, CHILD_NOT_OWNED},
    summary::Severity,
};
use crate::{
    model::names::reason,
    policy::Failure,
    reporter::{Pass, ReportedKind, watches::Controlled},
    store::{WriteErrorKind, api},
};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Resource,
    api::{ApiResource, DeleteParams, ListParams, ObjectMeta, Preconditions, PropagationPolicy},
};
use std::{any::TypeId, time::Duration};

/// Each try follows a change of the child by somebody else.
const MAX_TRIES: usize = 5;
const PAGE_SIZE: u32 = 500;
/// Nothing may be watching a child that the pass no longer applies.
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
#[derive(PartialEq)]
enum Removal {
    Gone,
    Leaving,
    NotOurs,
}

impl<K: ReportedKind> Pass<K> {
    /// Deletes a child, and in the background all that it owns. Only its name and namespace are read.
    ///
    /// One that is gone already is no error. One that isn't ours stays, and is a terminal error. It
    /// is ours if the parent owns it, or if it has no owner and this operator applied it. Needs
    /// `get` and `delete`. For an optional child, and in a clean-up, use [`ensure_absent`](Self::ensure_absent).
    pub async fn delete<C: Resource<DynamicType = (), Scope: 'static>>(
        &mut self,
        child: &C,
    ) -> Result<(), Failure> {
        let address = Address::of(child, &(), &self.object.target)?;
        let is_owned = |meta: &ObjectMeta| {
            meta.owner_references.iter().flatten().any(|it| it.uid == self.object.target.uid)
        };
        match self
            .remove_if(&address, &ChildOptions::new(), |meta| is_owned(meta) || self.is_ours(meta, true))
            .await?
        {
            Removal::Gone | Removal::Leaving => Ok(()),
            Removal::NotOurs => Err(Failure::terminal(
                CHILD_NOT_OWNED,
                format!("{address} belongs to somebody else, so it is not deleted"),
            )),
        }
    }

    /// Makes sure that the parent has no child of this name. Needs `get` and `delete`.
    ///
    /// One that the parent controls is deleted, and the pass counts as waiting until it is gone. Somebody
    /// else's object of that name is left alone, and is no error.
    pub async fn ensure_absent<C>(&self, name: impl Into<ObjectName>) -> Result<(), Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Clone + 'static,
    {
        self.ensure_absent_with::<C>(name, ChildOptions::new()).await
    }

    /// As [`ensure_absent`](Self::ensure_absent), for a child that was applied with these options.
    ///
    /// With `without_owner` or `client`, an object that has no owner and that this operator applied counts as the parent's.
    pub async fn ensure_absent_with<C>(
        &self,
        name: impl Into<ObjectName>,
        options: ChildOptions,
    ) -> Result<(), Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Clone + 'static,
    {
        let parent = &self.object.target;
        let address = Address::named::<C>(name.into(), &(), parent)?;
        let is_unowned = options.without_owner || !manifest::can_own(parent, &address);
        // A cache may not have a child yet. Its event brings another pass, unless the parent is gone by then.
        let may_trust_cache =
            !self.start.deleting && !is_unowned && self.object.children.last(address.place).is_none();
        if may_trust_cache && self.cache_says_not_ours::<C>(&address).await {
            return Ok(());
        }
        if Box::pin(self.remove_if(&address, &options, |meta| self.is_ours(meta, is_unowned))).await?
            == Removal::Leaving
        {
            let complaint = Complaint {
                child: address.to_string(),
                message: "it is being deleted".into(),
                uid: String::new(),
            };
            let mut summary = self.summary();
            summary.complaints.push((Severity::Leaving, complaint));
            summary.poll_within(POLL_WHILE_LEAVING);
        }
        Ok(())
    }

    /// Deletes the children of this kind that the parent controls, this operator applied, and this
    /// pass did not apply. Call it after the last apply of the kind. Needs `list`, `get` and `delete`.
    ///
    /// It stores nothing, so it also finds what was removed from the spec while the operator was down.
    /// It deletes nothing if an apply or a dependency of this pass has failed, even if you went on.
    pub async fn prune<C>(&mut self) -> Result<(), Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Clone + 'static,
    {
        if !self.summary().may_delete() {
            return Ok(());
        }
        let (resource, parent) = (ApiResource::erase::<C>(&()), &self.object.target);
        let kind_id = kind_id(&resource.group, &resource.plural);
        let mut unwanted = self.controlled::<C>().await?;
        unwanted.retain(|child| {
            child.may_be_pruned
                && !self.summary().wanted.contains(&place(kind_id, child.namespace.as_deref(), &child.name))
        });
        if !unwanted.is_empty() {
            self.ensure_spec_is_current().await?;
        }
        let is_ours =
            |meta: &ObjectMeta| manifest::is_controlled_by(meta, parent) && self.is_applied_by_us(meta);
        for child in unwanted {
            let address = Address::new(resource.clone(), child.namespace, child.name);
            let removal = Box::pin(self.remove_if(&address, &ChildOptions::new(), is_ours)).await?;
            if removal != Removal::Leaving
                && let Some(watch) = self.watch(&resource, parent.namespace.as_deref()).await
            {
                watch.disown(&parent.uid, &child.uid);
            }
        }
        Ok(())
    }

    async fn cache_says_not_ours<C: Resource<DynamicType = ()> + Clone + 'static>(
        &self,
        address: &Address,
    ) -> bool {
        match self.watch(&address.resource, address.namespace.as_deref()).await {
            Some(watch) => {
                watch.controlled_by(&self.object.target.uid).iter().all(|child| child.name != address.name)
            }
            None => self
                .stored::<C>(address, &ChildOptions::new())
                .is_some_and(|stored| stored.is_none_or(|it| !self.is_ours(it.meta(), false))),
        }
    }

    /// The objects of a kind that the parent controls: from our watch, or the author's store, or else a list.
    pub(super) async fn controlled<C>(&self) -> Result<Vec<Controlled>, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Clone + 'static,
    {
        let parent = &self.object.target;
        let resource = ApiResource::erase::<C>(&());
        let is_namespaced = TypeId::of::<C::Scope>() == TypeId::of::<NamespaceResourceScope>();
        let namespace = parent.namespace.as_deref().filter(|_| is_namespaced);
        let is_in_reach =
            |child: &Controlled| parent.namespace.is_none() || child.namespace == parent.namespace;
        let if_controlled = |meta: &ObjectMeta| {
            manifest::is_controlled_by(meta, parent)
                .then(|| Controlled::of(meta, self.manager()))
                .filter(is_in_reach)
        };
        if let Some(watch) = self.watch(&resource, namespace).await {
            return Ok(watch.controlled_by(&parent.uid).into_iter().filter(is_in_reach).collect());
        }
        if let Some(stored) = self.reporter.0.child_stores.all::<C>() {
            return Ok(stored.iter().filter_map(|child| if_controlled(child.meta())).collect());
        }
        let request = collection(&resource, namespace);
        let mut params = ListParams::default().limit(PAGE_SIZE);
        let mut found = Vec::new();
        loop {
            let text = Box::pin(self.send(request.list_metadata(&params), &ChildOptions::new())).await;
            let page: Page<Metadata> =
                serde_json::from_str(&text.map_err(|error| refusal::of_list(&resource, error))?)?;
            found.extend(page.items.into_iter().flatten().filter_map(|item| if_controlled(&item.metadata)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    /// Whether the parent controls it or, if it may be `unowned`, it has no owner and this operator applied it.
    fn is_ours(&self, meta: &ObjectMeta, unowned: bool) -> bool {
        match meta.owner_references.as_deref().unwrap_or_default() {
            [] => {
                unowned
                    && meta
                        .managed_fields
                        .iter()
                        .flatten()
                        .any(|entry| entry.manager.as_ref() == Some(self.manager()))
            }
            _ => manifest::is_controlled_by(meta, &self.object.target),
        }
    }

    pub(super) fn is_applied_by_us(&self, meta: &ObjectMeta) -> bool {
        manifest::is_applied_by(meta, self.manager())
    }

    fn manager(&self) -> &String {
        &self.object.context.backend.manager
    }

    /// What an outdated spec doesn't want may be what the present one does. So before the library
    /// chooses something to delete, it asks the server whether the pass's copy of the parent still holds.
    pub(super) async fn ensure_spec_is_current(&self) -> Result<(), Failure> {
        match Box::pin(self.object.target.read::<Option<serde::de::IgnoredAny>>()).await {
            Ok(parent)
                if parent.metadata.generation == Some(self.start.generation)
                    && !parent.metadata.is_paused() =>
            {
                Ok(())
            }
            Err(error) if error.kind() != WriteErrorKind::Gone && !error.is_transient() => Err(error.into()),
            Ok(_) | Err(_) => Err(Failure::waiting(
                reason::PROGRESSING,
                "nothing is deleted until the spec is known to be current",
            )),
        }
    }

    async fn remove_if(
        &self,
        address: &Address,
        options: &ChildOptions,
        is_ours: impl Fn(&ObjectMeta) -> bool,
    ) -> Result<Removal, Failure> {
        for _ in 0..MAX_TRIES {
            let read = self
                .read(address, options)
                .await
                .map_err(|error| refusal::failure(address, "delete", error))?;
            let Some(text) = read else { return Ok(Removal::Gone) };
            let meta = parse::<Metadata>(address, &text)?.metadata;
            if !is_ours(&meta) {
                return Ok(Removal::NotOurs);
            }
            match self.send_delete(address, &meta, PropagationPolicy::Background, options).await? {
                Deletion::Gone => return Ok(Removal::Gone),
                Deletion::Begun => return Ok(Removal::Leaving),
                Deletion::Changed => {}
            }
        }
        Err(Failure::retryable("ChildUnavailable", format!("failed to delete {address}: it keeps changing")))
    }

    pub(super) async fn send_delete(
        &self,
        address: &Address,
        live: &ObjectMeta,
        propagation: PropagationPolicy,
        options: &ChildOptions,
    ) -> Result<Deletion, Failure> {
        self.object.children.forget(address.place);
        self.object.context.named.forget(address.place);
        let preconditions =
            Preconditions { uid: live.uid.clone(), resource_version: live.resource_version.clone() };
        let params = DeleteParams {
            propagation_policy: Some(propagation),
            preconditions: Some(preconditions),
            ..Default::default()
        };
        let deletion = match live.deletion_timestamp {
            Some(_) => Deletion::Begun,
            None => match self.send(address.request().delete(&address.name, &params), options).await {
                Ok(reply) if lingers(&reply) => Deletion::Begun,
                Ok(_) => Deletion::Gone,
                Err(kube::Error::Api(status))
                    if status.code == 404 && api::is_about(&status, &address.name) =>
                {
                    Deletion::Gone
                }
                Err(kube::Error::Api(status)) if status.code == 409 => return Ok(Deletion::Changed),
                Err(error) => return Err(refusal::failure(address, "delete", error)),
            },
        };
        let mut summary = self.summary();
        summary.deleted.extend(live.uid.clone());
        if matches!(deletion, Deletion::Gone) && options.remote.is_none() {
            summary.seen.insert(address.place, None);
        }
        Ok(deletion)
    }
}

/// The reply to a delete is a `Status`, or the object, whether or not that is gone.
fn lingers(reply: &str) -> bool {
    serde_json::from_str(reply).is_ok_and(|Metadata { metadata }| {
        metadata.deletion_timestamp.is_some()
            && (metadata.finalizers.is_some_and(|all| !all.is_empty())
                || metadata.deletion_grace_period_seconds != Some(0))
    })
}
