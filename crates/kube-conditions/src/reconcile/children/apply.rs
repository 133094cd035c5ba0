use super::{
    Applied, ChildOptions, cache,
    manifest::{self, Address, INVALID_CHILD},
    refusal,
};
use crate::{
    policy::Failure,
    reconcile::{Pass, ReportedKind},
    write::{target::send, tries::Tries},
};
use kube::{
    Resource,
    api::{
        ApiResource, DeleteParams, DynamicObject, GetParams, ObjectMeta, Patch, PatchParams, Preconditions,
    },
    core::request,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Deserialize)]
struct Reply {
    metadata: ObjectMeta,
}

impl<K: ReportedKind> Pass<K> {
    /// Applies a child, lets its health count in this pass, and returns it as the server has it.
    ///
    /// It is a forced server-side apply under the operator's name, with a controller owner
    /// reference, in the parent's namespace unless the child names one. It needs `patch` and `create`.
    ///
    /// | The child | The pass |
    /// |---|---|
    /// | is refused as invalid | gets a terminal error |
    /// | is refused otherwise | gets a retryable error; after a 5xx or a lost reply, only on the third try |
    /// | is `Healthy` or `Unknown` | is not affected |
    /// | is `Progressing`, `Degraded`, `Suspended` or `Terminating` | goes on, and counts as waiting |
    /// | is `Failed` | goes on, and counts as a terminal error |
    ///
    /// The values of a Secret are redacted from then on.
    pub async fn apply<C>(&mut self, child: &C) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        self.apply_with(child, ChildOptions::new()).await
    }

    /// As [`apply`](Self::apply), with options.
    pub async fn apply_with<C>(&mut self, child: &C, options: ChildOptions) -> Result<C, Failure>
    where
        C: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Clone + 'static,
    {
        let (address, manifest) = self.prepare(child, &(), &options)?;
        let (shared, parent) = (self.reporter.0.clone(), self.target.clone());
        let applied = match shared.child_stores.get::<C>(address.namespace.as_deref(), &address.name) {
            None => self.send_apply(&address, &manifest, &options).await?,
            Some(cached) => {
                let (place, hash) =
                    (cache::hash((&address.request.url_path, &address.name)), cache::hash(&manifest));
                self.family.manifests.push(hash);
                let is_ours = |cached: &C| {
                    let known = |all: &mut Vec<Applied>| {
                        all.iter().any(|applied| applied.manifest == hash && applied.is(cached.meta()))
                    };
                    shared.objects.with_children(&parent.uid, known) == Some(true)
                };
                match cached.filter(|cached| is_ours(cached)).map(|cached| C::clone(&cached)) {
                    Some(cached) => cached,
                    None => {
                        // A request whose reply is lost may change the child, and the cache may not show that yet.
                        shared
                            .objects
                            .with_children(&parent.uid, |all| all.retain(|applied| applied.place != place));
                        let applied: C = self.send_apply(&address, &manifest, &options).await?;
                        shared.objects.with_children(&parent.uid, |all| {
                            all.push(Applied::new(place, hash, applied.meta()))
                        });
                        applied
                    }
                }
            }
        };
        if !options.ignore_health {
            self.observe(&applied);
        }
        Ok(applied)
    }

    /// As [`apply_with`](Self::apply_with), for a kind that is known only at run time. A namespaced
    /// child has to name its namespace.
    pub async fn apply_dynamic(
        &mut self,
        child: &DynamicObject,
        kind: &ApiResource,
        options: ChildOptions,
    ) -> Result<DynamicObject, Failure> {
        let (address, manifest) = self.prepare(child, kind, &options)?;
        let applied = self.send_apply(&address, &manifest, &options).await?;
        if !options.ignore_health {
            self.observe(&applied);
        }
        Ok(applied)
    }

    /// Deletes a child, and in the background all that it owns. Only its name and namespace are read.
    ///
    /// One that is gone already is no error. One that isn't ours stays, and is a terminal error. It
    /// is ours if the parent owns it, or if it has no owner and this operator applied it. Needs
    /// `get` and `delete`.
    pub async fn delete<C: Resource<DynamicType = (), Scope: 'static>>(
        &mut self,
        child: &C,
    ) -> Result<(), Failure> {
        let address = Address::of(child, &(), &self.target)?;
        let unless_gone = |result| match result {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            result => result.map(Some).map_err(|error| refusal::failure(&address, "delete", error)),
        };
        let read = self.send(address.request.get_metadata(&address.name, &GetParams::default())).await;
        let Some(text) = unless_gone(read)? else { return Ok(()) };
        let meta = parse::<Reply>(&address, &text)?.metadata;
        let ours = match meta.owner_references.as_deref().unwrap_or_default() {
            [] => meta
                .managed_fields
                .iter()
                .flatten()
                .any(|entry| entry.manager.as_ref() == Some(&self.target.connection.manager)),
            owners => owners.iter().any(|owner| owner.uid == self.target.uid),
        };
        if !ours {
            return Err(Failure::terminal(
                "ChildNotOwned",
                format!("{address} belongs to somebody else, so it is not deleted"),
            ));
        }
        if meta.deletion_timestamp.is_none() {
            let params = DeleteParams::background()
                .preconditions(Preconditions { uid: meta.uid, resource_version: None });
            unless_gone(self.send(address.request.delete(&address.name, &params)).await)?;
        }
        Ok(())
    }

    /// Keeps what we know of children from growing with each one that was ever applied.
    pub(in crate::reconcile) fn forget_other_children(&self) {
        let keep =
            |all: &mut Vec<Applied>| all.retain(|applied| self.family.manifests.contains(&applied.manifest));
        self.reporter.0.objects.with_children(&self.target.uid, keep);
    }

    fn prepare<C>(
        &mut self,
        child: &C,
        kind: &C::DynamicType,
        options: &ChildOptions,
    ) -> Result<(Address, Value), Failure>
    where
        C: Resource<Scope: 'static> + Serialize,
    {
        let address = Address::of(child, kind, &self.target)?;
        if self.basis.deleting && !options.without_owner {
            let message = format!(
                "{address} is not applied: a child of an object that is being deleted would hold that up"
            );
            return Err(Failure::terminal(INVALID_CHILD, message));
        }
        let manifest = manifest::build(child, kind, &address, &self.target, options)?;
        if address.is_secret {
            manifest::secrets(&manifest).for_each(|secret| self.redactor.add(secret));
        }
        Ok((address, manifest))
    }

    async fn send_apply<C: Resource + DeserializeOwned>(
        &self,
        address: &Address,
        manifest: &Value,
        options: &ChildOptions,
    ) -> Result<C, Failure> {
        let manager = &self.target.connection.manager;
        let refused = |error| refusal::failure(address, "apply", error);
        let apply = || {
            address.request.patch(
                &address.name,
                &PatchParams::apply(manager).force(),
                &Patch::Apply(manifest),
            )
        };
        let mut text = self.send(apply()).await.map_err(refused)?;
        // An old manager has an entry for each operation and API version that it used.
        for _ in 0..options.take_over.len() * 4 {
            let Some(patch) =
                manifest::take_over(&parse::<Reply>(address, &text)?.metadata, manager, &options.take_over)
            else {
                break;
            };
            let params = PatchParams { field_manager: Some(manager.clone()), ..PatchParams::default() };
            self.send(address.request.patch(&address.name, &params, &Patch::Merge(patch)))
                .await
                .map_err(refused)?;
            text = self.send(apply()).await.map_err(refused)?;
        }
        parse(address, &text)
    }

    /// Each of these requests is safe to repeat, and one lost reply must not make `Synced` False.
    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<String, kube::Error> {
        let (request, mut tries) = (request.map_err(kube::Error::BuildRequest)?, Tries::default());
        loop {
            let reply = send(&self.target.connection.client, Ok(request.clone())).await;
            match reply.as_ref().err().filter(|error| is_outage(error)).and_then(|_| tries.after_outage()) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return reply,
            }
        }
    }
}

fn is_outage(error: &kube::Error) -> bool {
    !matches!(error, kube::Error::Api(status) if status.code < 500)
}

fn parse<T: DeserializeOwned>(address: &Address, text: &str) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(|error| {
        Failure::retryable(INVALID_CHILD, format!("{address} doesn't fit its Rust type: {error}"))
    })
}
