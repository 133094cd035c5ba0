//! Making a child again, when an apply would change an immutable field.

use super::{
    address::Address,
    live::LiveObject,
    manifest::Manifest,
    memory::ChildContext,
    options::ChildOptions,
    ownership,
    pass::{Children, ParentCheck},
    refusal::{self, CHILD_REFUSED},
    remove::Deletion,
};
use crate::{
    cache::KindWatch,
    model::names::{RECREATED_ANNOTATION, reason},
    policy::Failure,
    store::{WriteErrorKind, api, target::Target},
};
use futures::{FutureExt, channel::oneshot};
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::time::{Instant, sleep};

/// How long a stand-in waits for its controller to adopt the Pods.
const ADOPTION: Duration = Duration::from_secs(30);

impl Children {
    /// Deletes the child if that is allowed and will help. `refused` is the failure of the apply.
    pub(super) async fn delete_for_replacement(
        &self,
        manifest: &Manifest,
        watch: Option<&KindWatch>,
        live: &LiveObject,
        options: &ChildOptions,
        refused: Failure,
    ) -> Result<Deletion, Failure> {
        let address = &manifest.address;
        let refuse = |message: String| Err(Failure::terminal(CHILD_REFUSED, message));
        if !options.resizes_claims && self.changes_claim_templates(manifest, options).await? {
            return refuse(format!(
                "{address} is left as it is: its volumeClaimTemplates can't change, and the claims that exist \
                 wouldn't follow if it were made again. Undo that change"
            ));
        }
        let Some(propagation) = &options.recreate else { return Err(refused) };
        if !ownership::is_made_for(&live.meta, address, self.parent()) {
            return Err(refused);
        }
        if let Some(harm) = objection(manifest, live, propagation) {
            return refuse(format!("{}. It is not made again, since {harm}", refused.message()));
        }
        // The server validates before it looks whether the name is taken. So this shows whether the new one would do.
        let params = PostParams { dry_run: true, field_manager: Some(self.manager().into()) };
        match self.send(address.request().create(&params, manifest.json.to_string().into()), options).await {
            Ok(_) => {}
            Err(kube::Error::Api(status)) if refusal::is_failed_precondition(&status) => {}
            Err(error) => return Err(refusal::failure(address, "apply", error)),
        }
        if !self.summary().may_delete() {
            let message = format!("{address} has to be made again, once the rest of the pass succeeds");
            return Err(Failure::waiting(reason::CHILD_NOT_READY, message));
        }
        self.check_parent(ParentCheck::IsUnchanged).await?;
        self.memory.with(address, |known| {
            (known.applied, known.contest, known.replaced_for) = (None, None, Some(manifest.hash));
        });
        // Dropped when the delete has ended, or when the pass is cut off in the middle of it.
        let (_deleting, delete_ended) = oneshot::channel::<()>();
        if matches!(propagation, PropagationPolicy::Orphan) && !options.without_owner {
            let guard = OrphanGuard {
                context: Arc::downgrade(&self.memory.context),
                parent: self.memory.parent.clone(),
                parent_is_orphaning: self.memory.is_orphaning.clone(),
                manifest: manifest.clone(),
                old_uid: live.meta.uid.clone().unwrap_or_default(),
            };
            tokio::spawn(delete_ended.then(|_| guard.run()));
        }
        self.send_delete(address, watch, live, propagation.clone(), options).await
    }

    /// Asks the server, which alone knows the defaults, and that `1024Mi` is `1Gi`.
    async fn changes_claim_templates(
        &self,
        manifest: &Manifest,
        options: &ChildOptions,
    ) -> Result<bool, Failure> {
        let address = &manifest.address;
        if !address.is("apps", "StatefulSet") {
            return Ok(false);
        }
        let patch = json!({"spec": {"volumeClaimTemplates": manifest.json["spec"]["volumeClaimTemplates"]}});
        let request = address.request().patch(
            &address.name.name,
            &PatchParams::default().dry_run(),
            &Patch::Merge(patch),
        );
        match self.send(request, options).await {
            Ok(_) => Ok(false),
            Err(kube::Error::Api(status)) if refusal::is_invalid(&status) => Ok(true),
            Err(error) => Err(refusal::failure(address, "apply", error)),
        }
    }
}

/// Why deleting `live` would do harm, or no good.
fn objection(
    manifest: &Manifest,
    live: &LiveObject,
    propagation: &PropagationPolicy,
) -> Option<&'static str> {
    let spec = &serde_json::from_str::<Value>(&live.json).unwrap_or_default()["spec"];
    let deletes_claims = manifest.address.is("apps", "StatefulSet")
        && spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !spec["volumeClaimTemplates"][0].is_null()
        && !matches!(propagation, PropagationPolicy::Orphan);
    let made_for = live.meta.annotations.as_ref().and_then(|all| all.get(RECREATED_ANNOTATION));
    if deletes_claims {
        Some("that would delete its claims and their data. Undo the change, or use the propagation Orphan")
    } else if manifest.address.is("", "PersistentVolumeClaim") {
        Some("that would delete its data. Undo the change, or delete the claim")
    } else if made_for == Some(&manifest.digest()) {
        Some("that didn't help the last time. Look for a mutating webhook that sets the field")
    } else {
        None
    }
}

/// Watches over the Pods that a deletion with `Orphan` has set free, until the new child has adopted them.
///
/// If the parent is deleted before that, nothing would ever delete them. So this makes a stand-in that adopts
/// them, and deletes it. That needs no right on Pods, and no finalizer on the parent.
struct OrphanGuard {
    /// It ends with the reporter.
    context: Weak<ChildContext>,
    parent: Arc<Target>,
    parent_is_orphaning: Arc<AtomicBool>,
    manifest: Manifest,
    old_uid: String,
}

impl OrphanGuard {
    async fn run(self) {
        let began = Instant::now();
        let mut stand_in: Option<(Value, Instant)> = None;
        loop {
            sleep((began.elapsed() / 10).clamp(Duration::from_millis(500), Duration::from_secs(30))).await;
            if self.context.strong_count() == 0 || self.parent_is_orphaning.load(Ordering::SeqCst) {
                return;
            }
            match self.step(&mut stand_in).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(kube::Error::Api(status)) if status.code < 500 && !matches!(status.code, 409 | 429) => {
                    return tracing::warn!(parent = %self.parent, "the Pods of {} may be left behind: {}", self.manifest.address, status.reason);
                }
                Err(_) => {}
            }
        }
    }

    /// Tells whether nothing is left to do. `stand_in` is its uid, and when it was made.
    async fn step(&self, stand_in: &mut Option<(Value, Instant)>) -> kube::Result<bool> {
        let Address { name, .. } = &self.manifest.address;
        let (request, name) = (self.manifest.address.request(), &name.name);
        let child = match self.send(request.get(name, &GetParams::default())).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            child => child?,
        };
        let (meta, has_adopted) = (&child["metadata"], !child["status"]["observedGeneration"].is_null());
        if let Some((uid, made_at)) = stand_in {
            // A new parent of the same name may have taken it.
            if meta["uid"] != *uid || !meta["ownerReferences"].is_null() {
                return Ok(true);
            }
            if !has_adopted && made_at.elapsed() < ADOPTION {
                return Ok(false);
            }
            let version = meta["resourceVersion"].as_str().map(str::to_owned);
            let params = DeleteParams::background()
                .preconditions(Preconditions { uid: None, resource_version: version });
            return self.send(request.delete(name, &params)).await.map(|_| true);
        }
        if meta["uid"] == self.old_uid {
            // If it isn't leaving, the delete has failed, and the next one gets a guard of its own.
            return Ok(meta["deletionTimestamp"].is_null());
        }
        if !child.is_null() {
            return Ok(has_adopted || meta["generation"].is_null());
        }
        if self.is_parent_gone().await && !self.parent_is_orphaning.load(Ordering::SeqCst) {
            let mut manifest = self.manifest.json.clone();
            manifest["metadata"]["ownerReferences"].take();
            let params =
                PostParams { field_manager: Some(self.parent.backend.manager.clone()), dry_run: false };
            let mut made = self.send(request.create(&params, manifest.to_string().into())).await?;
            *stand_in = Some((made["metadata"]["uid"].take(), Instant::now()));
        }
        Ok(false)
    }

    async fn is_parent_gone(&self) -> bool {
        match self.parent.read::<Option<IgnoredAny>>().await {
            Ok(parent) => {
                parent.metadata.deletion_timestamp.is_some() && !parent.metadata.has_finalizer("orphan")
            }
            Err(error) => error.kind() == WriteErrorKind::Gone,
        }
    }

    async fn send(&self, request: Result<api::Request, kube::core::request::Error>) -> kube::Result<Value> {
        serde_json::from_str(&self.parent.backend.api.send(request).await?).map_err(kube::Error::SerdeError)
    }
}
