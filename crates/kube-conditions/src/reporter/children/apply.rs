use super::{
    ChildOptions,
    cache::{self, Applied},
    manifest::{self, Address, INVALID_CHILD},
    refusal,
};
use crate::{
    policy::Failure,
    reporter::{Pass, ReportedKind},
    store::lock,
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
use std::sync::Arc;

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
        let applied = match self.cached::<C>(&address) {
            None => parse(&address, &self.send_apply(&address, &manifest, &options).await?)?,
            Some(cached) => self.apply_unless_known(cached, &address, &manifest, &options).await?,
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
        let applied = parse(&address, &self.send_apply(&address, &manifest, &options).await?)?;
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
        let address = Address::of(child, &(), &self.object.target)?;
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
                .any(|entry| entry.manager.as_ref() == Some(&self.object.context.backend.manager)),
            owners => owners.iter().any(|owner| owner.uid == self.object.target.uid),
        };
        if !ours {
            return Err(Failure::terminal(
                "ChildNotOwned",
                format!("{address} belongs to somebody else, so it is not deleted"),
            ));
        }
        self.forget_child(&address);
        if meta.deletion_timestamp.is_none() {
            let params = DeleteParams::background()
                .preconditions(Preconditions { uid: meta.uid, resource_version: None });
            unless_gone(self.send(address.request.delete(&address.name, &params)).await)?;
        }
        Ok(())
    }

    fn forget_child(&self, address: &Address) {
        lock(&self.object.children.applied).retain(|applied| applied.place != address.place());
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
        let address = Address::of(child, kind, &self.object.target)?;
        if self.start.deleting && !options.without_owner {
            let message = format!(
                "{address} is not applied: a child of an object that is being deleted would hold that up"
            );
            return Err(Failure::terminal(INVALID_CHILD, message));
        }
        let manifest = manifest::build(child, kind, &address, &self.object.target, options)?;
        if address.is_secret {
            manifest::secrets(&manifest).for_each(|secret| self.redactor.add(secret));
        }
        Ok((address, manifest))
    }

    /// `None`: there is no store of this kind.
    fn cached<C>(&self, address: &Address) -> Option<Option<Arc<C>>>
    where
        C: Resource<DynamicType = ()> + Clone + 'static,
    {
        self.reporter.0.child_stores.get(address.namespace.as_deref(), &address.name)
    }

    async fn apply_unless_known<C>(
        &mut self,
        cached: Option<Arc<C>>,
        address: &Address,
        manifest: &Value,
        options: &ChildOptions,
    ) -> Result<C, Failure>
    where
        C: Resource<DynamicType = ()> + DeserializeOwned + Clone + 'static,
    {
        let hash = cache::hash(manifest);
        self.children.manifests.push(hash);
        let known =
            lock(&self.object.children.applied).iter().find(|applied| applied.manifest == hash).map(|last| {
                let cached_meta = cached.as_deref().map(C::meta);
                (cached_meta.is_some_and(|meta| last.is(meta)), last.reply_ahead_of(cached_meta))
            });
        match (known, cached) {
            (Some((true, _)), Some(cached)) => return Ok(Arc::unwrap_or_clone(cached)),
            (Some((_, Some(reply))), _) => return parse(address, &reply),
            _ => {}
        }

        let _in_flight = self.object.children.begin_apply(&address.name);
        // A request whose reply is lost may change the child, and the cache may not show that yet.
        self.forget_child(address);
        let reply = self.send_apply(address, manifest, options).await?;
        let child: C = parse(address, &reply)?;
        let mut applied = Applied::new(address.place(), hash, child.meta());
        if !options.without_owner && self.reporter.0.child_stores.has_filter::<C>() {
            applied.keep_reply(reply, self.cached::<C>(address).flatten().as_deref().map(C::meta));
        }
        let mut all = lock(&self.object.children.applied);
        all.reserve_exact(1);
        all.push(applied);
        Ok(child)
    }

    async fn send_apply(
        &self,
        address: &Address,
        manifest: &Value,
        options: &ChildOptions,
    ) -> Result<String, Failure> {
        let manager = &self.object.context.backend.manager;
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
        Ok(text)
    }

    /// Each of these requests is safe to repeat, and one lost reply must not make `Synced` False.
    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<String, kube::Error> {
        let backend = &self.object.context.backend;
        backend.api.send_idempotent(request, &*backend.clock).await
    }
}

fn parse<T: DeserializeOwned>(address: &Address, text: &str) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(|error| {
        Failure::retryable("ChildUnavailable", format!("{address} doesn't fit its Rust type: {error}"))
    })
}
