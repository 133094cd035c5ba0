//! The audit's own requests, on objects of any kind.

use anyhow::{Context, Result, anyhow};
use kube::{
    Api, Client, Discovery, Resource,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams},
    discovery::{Scope, verbs},
};
use serde_json::Value;

use crate::{
    json::text,
    manifests::{kind_of, label},
};

/// The administrator's client, and the kinds that the API server has.
pub(crate) struct Cluster {
    pub(crate) client: Client,
    discovery: Discovery,
}

impl Cluster {
    pub(crate) async fn discover(client: Client) -> Result<Self> {
        let discovery =
            Discovery::new(client.clone()).run().await.context("failed to list the API server's kinds")?;
        Ok(Self { client, discovery })
    }

    /// The kind of `object`, and whether it is namespaced.
    pub(crate) fn resolve(&self, object: &Value) -> Result<(ApiResource, bool)> {
        let gvk = kind_of(object)?;
        let (resource, capabilities) = self.discovery.resolve_gvk(&gvk).with_context(|| {
            format!("there is no kind {} in {}: give its CRD with --crds", gvk.kind, gvk.api_version())
        })?;
        Ok((resource, capabilities.scope == Scope::Namespaced))
    }

    /// Each namespaced kind that can be watched, in one version. That of `sample` is in the sample's.
    pub(crate) fn watchable_kinds(&self, sample: &ApiResource) -> impl Iterator<Item = ApiResource> {
        let all = self.discovery.groups().flat_map(|group| group.resources_by_stability());
        all.filter(|(_, it)| it.scope == Scope::Namespaced && it.supports_operation(verbs::WATCH)).map(
            |(kind, _)| {
                if (&kind.group, &kind.kind) == (&sample.group, &sample.kind) { sample.clone() } else { kind }
            },
        )
    }

    pub(crate) async fn create(&self, namespace: &str, object: &Value) -> Result<Value> {
        self.post(namespace, object, "fieldManager=status-audit").await
    }

    /// Fails if the server would refuse the object, or drop one of its fields.
    pub(crate) async fn validate(&self, namespace: &str, object: &Value) -> Result<()> {
        self.post(namespace, object, "dryRun=All&fieldValidation=Strict").await.map(drop)
    }

    /// Creates the object, or overwrites the one that is there, as `default` is in each namespace.
    pub(crate) async fn apply(&self, namespace: &str, object: &Value) -> Result<Value> {
        let (params, patch) = (PatchParams::apply("status-audit").force(), self.placed(namespace, object)?);
        self.patch(namespace, object, &params, &Patch::Apply(patch)).await
    }

    pub(crate) async fn merge(&self, namespace: &str, object: &Value, patch: Value) -> Result<Value> {
        self.patch(namespace, object, &PatchParams::default(), &Patch::Merge(patch)).await
    }

    pub(crate) async fn delete(&self, namespace: &str, object: &Value, params: &DeleteParams) -> Result<()> {
        let deleted = self.api(namespace, object)?.delete(text(&object["metadata"]["name"]), params).await;
        deleted
            .map(drop)
            .map_err(in_servers_words)
            .with_context(|| format!("failed to delete {}", label(object)))
    }

    async fn patch(
        &self,
        namespace: &str,
        object: &Value,
        params: &PatchParams,
        patch: &Patch<Value>,
    ) -> Result<Value> {
        let patched =
            self.api(namespace, object)?.patch(text(&object["metadata"]["name"]), params, patch).await;
        Ok(serde_json::to_value(patched.map_err(in_servers_words)?)?)
    }

    async fn post(&self, namespace: &str, object: &Value, query: &str) -> Result<Value> {
        let (kind, is_namespaced) = self.resolve(object)?;
        let path = DynamicObject::url_path(&kind, is_namespaced.then_some(namespace));
        let request = http::Request::post(format!("{path}?{query}"))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(&self.placed(namespace, object)?)?)?;
        self.client.request(request).await.map_err(in_servers_words)
    }

    fn api(&self, namespace: &str, object: &Value) -> Result<Api<DynamicObject>> {
        Ok(match self.resolve(object)? {
            (kind, true) => Api::namespaced_with(self.client.clone(), namespace, &kind),
            (kind, false) => Api::all_with(self.client.clone(), &kind),
        })
    }

    fn placed(&self, namespace: &str, object: &Value) -> Result<Value> {
        let mut placed = object.clone();
        if self.resolve(object)?.1 {
            placed["metadata"]["namespace"] = namespace.into();
        }
        Ok(placed)
    }
}

/// kube's own text for a refusal says it twice, the second time as `Debug`.
fn in_servers_words(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        other => other.into(),
    }
}
