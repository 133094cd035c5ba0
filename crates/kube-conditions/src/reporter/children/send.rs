//! Getting one manifest applied, without taking another parent's child or stalling on one that is on its way out.

use super::{
    Child,
    address::Address,
    manifest,
    read::{Live, Metadata, parse},
    refusal::{self, CHILD_NOT_OWNED},
    remove::Deletion,
};
use crate::{
    model::names::reason,
    policy::{Failure, FailureClass},
    reporter::{Pass, ReportedKind},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    api::{ObjectMeta, Patch, PatchParams, PostParams, PropagationPolicy},
    core::Status,
};
use serde_json::Value;
use std::sync::Arc;

/// Each round follows a change of the child by somebody else, so a few are plenty.
const MAX_ROUNDS: usize = 8;

/// What we believe is in a child's place. It becomes the apply's precondition, so a wrong belief does no harm.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expected {
    /// Read it first.
    Unknown,
    Nothing,
    /// The object with this uid, which is our parent's.
    Ours(String),
    /// This version of an object that we may take.
    Free(String),
    /// We may not read it, or no other parent could have it.
    Anything,
}

/// How one round of an apply ended.
enum Round {
    Applied(Arc<str>),
    Again(Expected),
}

impl<K: ReportedKind> Pass<K> {
    /// Gives the child as the server has it afterwards.
    pub(super) async fn send_apply(
        &self,
        child: &Child<'_>,
        mut expected: Expected,
    ) -> Result<Arc<str>, Failure> {
        for _ in 0..MAX_ROUNDS {
            match self.round(child, expected).await? {
                Round::Applied(reply) => return Ok(reply),
                Round::Again(next) => expected = next,
            }
        }
        Err(Failure::retryable(
            "ChildUnavailable",
            format!("failed to apply {}: it keeps changing", child.address),
        ))
    }

    async fn round(&self, child: &Child<'_>, expected: Expected) -> Result<Round, Failure> {
        let mut manifest = child.manifest.clone();
        match &expected {
            Expected::Unknown => return Ok(Round::Again(self.look_before_applying(child).await?)),
            // The server ignores the version when it creates, and no object that exists has this one.
            Expected::Nothing => manifest["metadata"]["resourceVersion"] = "1".into(),
            Expected::Ours(uid) => manifest["metadata"]["uid"] = uid.as_str().into(),
            Expected::Free(version) => manifest["metadata"]["resourceVersion"] = version.as_str().into(),
            Expected::Anything => {}
        }
        match self.patch(child, &manifest).await {
            Ok(reply) => Ok(Round::Applied(self.take_fields_over(child, reply).await?.into())),
            Err(kube::Error::Api(status)) if refusal::is_failed_precondition(&status) => {
                Ok(Round::Again(Expected::Unknown))
            }
            Err(kube::Error::Api(status)) if refusal::is_invalid(&status) => {
                self.look_into_refusal(child, &expected, status).await
            }
            Err(error) => Err(refusal::failure(&child.address, "apply", error)),
        }
    }

    async fn patch(&self, child: &Child<'_>, manifest: &Value) -> kube::Result<String> {
        let params = PatchParams::apply(&self.object.context.backend.manager).force();
        let request = child.address.request().patch(&child.address.name, &params, &Patch::Apply(manifest));
        self.send(request, child.options).await
    }

    async fn look_before_applying(&self, child: &Child<'_>) -> Result<Expected, Failure> {
        let meta = match self.read_if_allowed(&child.address, child.options).await? {
            Live::Forbidden => return Ok(Expected::Anything),
            Live::Absent => return Ok(Expected::Nothing),
            Live::Present { meta, .. } => meta,
        };
        self.ensure_free(&child.address, &meta).await?;
        Ok(match manifest::is_controlled_by(&meta, &self.object.target) {
            true => Expected::Ours(meta.uid.unwrap_or_default()),
            false => Expected::Free(meta.resource_version.unwrap_or_default()),
        })
    }

    /// Fails if another parent controls the child. That is terminal only if it will stay so.
    async fn ensure_free(&self, address: &Address, child: &ObjectMeta) -> Result<(), Failure> {
        let parent = &self.object.target;
        let Some(owner) = manifest::controller(child).filter(|owner| owner.uid != parent.uid) else {
            return Ok(());
        };
        let owner_is_deleting = match self.read_sibling(owner, address).await? {
            Live::Present { meta, .. } if meta.uid.as_ref() == Some(&owner.uid) => {
                meta.deletion_timestamp.is_some()
            }
            // Its owner is gone, and the garbage collector hasn't come to it yet.
            Live::Present { .. } | Live::Absent => return Ok(()),
            Live::Forbidden => false,
        };
        if owner_is_deleting || child.deletion_timestamp.is_some() {
            return Err(being_deleted(address));
        }
        let message =
            format!("{address} is controlled by the {} {}, so it is left as it is", owner.kind, owner.name);
        Err(Failure::terminal(CHILD_NOT_OWNED, message))
    }

    /// Only an owner of the parent's own kind can be read with the rights that we know we have.
    async fn read_sibling(&self, owner: &OwnerReference, child: &Address) -> Result<Live, Failure> {
        let parent = &self.object.target;
        if !manifest::is_of_kind(owner, &parent.resource) {
            return Ok(Live::Forbidden);
        }
        let address = Address::new(
            (*parent.resource).clone(),
            parent.namespace.as_ref().and(child.namespace.clone()),
            owner.name.clone(),
        );
        self.read_if_allowed(&address, &Default::default()).await
    }

    /// The server calls the manifest invalid. Whether that will last depends on the child that lives there.
    async fn look_into_refusal(
        &self,
        child: &Child<'_>,
        expected: &Expected,
        status: Box<Status>,
    ) -> Result<Round, Failure> {
        let is_immutable = refusal::is_only_about_immutable_fields(&status);
        let refused = refusal::failure(&child.address, "apply", kube::Error::Api(status));
        let (meta, text) = match self.read_if_allowed(&child.address, child.options).await? {
            Live::Present { meta, text } => (meta, text),
            // What refused the change has gone since.
            Live::Absent if is_immutable && *expected != Expected::Nothing => {
                return Ok(Round::Again(Expected::Nothing));
            }
            Live::Absent | Live::Forbidden => return Err(refused),
        };
        self.ensure_free(&child.address, &meta).await?;
        self.see(&child.address, Some(text.clone()));
        if meta.deletion_timestamp.is_some() {
            return Err(being_deleted(&child.address));
        }
        let is_ours = self.is_applied_by_us(&meta) && manifest::is_controlled_by(&meta, &self.object.target);
        let ended = match &child.options.recreate {
            Some(propagation) if is_immutable && is_ours => {
                self.recreate(child, &meta, propagation.clone()).await
            }
            Some(_) | None => Err(refused),
        };
        let uid = meta.uid.as_deref().unwrap_or_default();
        if let Err(failure) = &ended
            && !self.summary().deleted.contains(uid)
        {
            self.count_health(child, &text).await;
            if failure.class() == FailureClass::Waiting {
                self.summary().await_replacement(uid);
            }
        }
        ended
    }

    async fn recreate(
        &self,
        child: &Child<'_>,
        live: &ObjectMeta,
        propagation: PropagationPolicy,
    ) -> Result<Round, Failure> {
        let address = &child.address;
        // The server validates before it looks whether the name is taken. So this shows whether the new one would do.
        let params =
            PostParams { dry_run: true, field_manager: Some(self.object.context.backend.manager.clone()) };
        match self
            .send(address.request().create(&params, child.manifest.to_string().into()), child.options)
            .await
        {
            Ok(_) => {}
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => return Err(refusal::failure(address, "apply", error)),
        }
        if !self.summary().may_delete() {
            let message = format!("{address} has to be made again, once the rest of the pass succeeds");
            return Err(Failure::waiting(reason::CHILD_NOT_READY, message));
        }
        self.ensure_spec_is_current().await?;
        match self.send_delete(address, live, propagation, child.options).await? {
            Deletion::Gone => Ok(Round::Again(Expected::Nothing)),
            Deletion::Changed => Ok(Round::Again(Expected::Unknown)),
            Deletion::Begun => Err(being_deleted(address)),
        }
    }

    /// Makes the fields of the old managers ours, and applies again, which removes those that we leave out.
    async fn take_fields_over(&self, child: &Child<'_>, mut reply: String) -> Result<String, Failure> {
        let Child { address, options, .. } = child;
        let manager = &self.object.context.backend.manager;
        let refused = |error| refusal::failure(address, "apply", error);
        // An old manager has an entry for each operation and API version that it used.
        for _ in 0..options.take_over.len() * 4 {
            let meta = parse::<Metadata>(address, &reply)?.metadata;
            let Some(patch) = manifest::take_over(&meta, manager, &options.take_over) else { break };
            let params = PatchParams { field_manager: Some(manager.clone()), ..PatchParams::default() };
            self.send(address.request().patch(&address.name, &params, &Patch::Merge(patch)), options)
                .await
                .map_err(refused)?;
            reply = self.patch(child, &child.manifest).await.map_err(refused)?;
        }
        Ok(reply)
    }
}

fn being_deleted(address: &Address) -> Failure {
    Failure::waiting(
        reason::CHILD_NOT_READY,
        format!("{address} is being deleted, and is made again once it is gone"),
    )
}
