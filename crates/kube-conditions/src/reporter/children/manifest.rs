//! What is sent for a child, and where to.

use super::ChildOptions;
use crate::{policy::Failure, store::target::Target};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry,
};
use kube::{Resource, core::Request};
use serde::Serialize;
use serde_json::{Value, json};
use std::{any::TypeId, fmt};

pub(super) const INVALID_CHILD: &str = "InvalidChild";
/// Shorter values are flags and counts, and hiding them would garble every message.
const SHORTEST_SECRET: usize = 4;

pub(super) struct Address {
    pub(super) kind: String,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    pub(super) request: Request,
    pub(super) is_secret: bool,
}

impl Address {
    pub(super) fn place(&self) -> u64 {
        super::cache::hash((&self.request.url_path, &self.name))
    }

    /// A namespaced child with no namespace is in its parent's.
    pub(super) fn of<C: Resource<Scope: 'static>>(
        child: &C,
        kind: &C::DynamicType,
        parent: &Target,
    ) -> Result<Self, Failure> {
        let invalid = |problem| {
            Failure::terminal(INVALID_CHILD, format!("a child of the kind {} {problem}", C::kind(kind)))
        };
        let name = child.meta().name.clone().ok_or_else(|| invalid("has no metadata.name"))?;
        let namespace = match (TypeId::of::<C::Scope>(), child.meta().namespace.clone()) {
            (scope, _) if scope == TypeId::of::<ClusterResourceScope>() => None,
            (scope, None) if scope == TypeId::of::<NamespaceResourceScope>() => Some(
                parent
                    .namespace
                    .clone()
                    .ok_or_else(|| invalid("needs a metadata.namespace, since its parent has none"))?,
            ),
            (_, given) => given,
        };
        Ok(Self {
            request: Request::new(C::url_path(kind, namespace.as_deref())),
            is_secret: C::group(kind).is_empty() && C::kind(kind) == "Secret",
            kind: C::kind(kind).into_owned(),
            namespace,
            name,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

pub(super) fn build<C: Resource + Serialize>(
    child: &C,
    kind: &C::DynamicType,
    address: &Address,
    parent: &Target,
    options: &ChildOptions,
) -> Result<Value, Failure> {
    let mut manifest = serde_json::to_value(child)?;
    let (Some(fields), mut meta) = (manifest.as_object_mut(), child.meta().clone()) else {
        return Err(Failure::terminal(INVALID_CHILD, format!("{address} doesn't serialize to an object")));
    };
    // What the server keeps, in case the child was read from it.
    (meta.uid, meta.resource_version, meta.generation) = (None, None, None);
    (meta.managed_fields, meta.creation_timestamp) = (None, None);
    meta.namespace.clone_from(&address.namespace);
    if !options.without_owner {
        if parent.namespace.is_some() && parent.namespace != address.namespace {
            let message = format!(
                "{address} is outside its parent's namespace, so it can't have an owner reference: \
                 apply it with ChildOptions::without_owner, and delete it in the clean-up"
            );
            return Err(Failure::terminal(INVALID_CHILD, message));
        }
        let owners = meta.owner_references.get_or_insert_default();
        owners.retain(|owner| owner.uid != parent.uid);
        owners.push(k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference {
            api_version: parent.resource.api_version.clone(),
            kind: parent.resource.kind.clone(),
            name: parent.name.clone(),
            uid: parent.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        });
    }
    fields.remove("status");
    fields.insert("apiVersion".into(), C::api_version(kind).into());
    fields.insert("kind".into(), address.kind.as_str().into());
    fields.insert("metadata".into(), serde_json::to_value(meta)?);
    Ok(manifest)
}

/// The values in a Secret's manifest.
pub(super) fn secrets(manifest: &Value) -> impl Iterator<Item = Vec<u8>> {
    let values =
        |key: &str| manifest[key].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
    let decoded = values("data").map(|value| STANDARD.decode(value).unwrap_or_else(|_| value.into()));
    decoded
        .chain(values("stringData").map(Vec::from))
        .filter(|value| value.trim_ascii().len() >= SHORTEST_SECRET)
}

/// The patch that makes one old manager's fields those of our last apply, so that the next removes the extra ones.
///
/// Our own entry can go, since that apply writes it again.
pub(super) fn take_over(meta: &kube::api::ObjectMeta, manager: &str, old: &[String]) -> Option<Value> {
    let on_object = |entry: &ManagedFieldsEntry| entry.subresource.as_deref().unwrap_or_default().is_empty();
    let is_ours = |entry: &ManagedFieldsEntry| {
        on_object(entry)
            && entry.manager.as_deref() == Some(manager)
            && entry.operation.as_deref() == Some("Apply")
    };
    let mut entries: Vec<_> =
        meta.managed_fields.iter().flatten().filter(|entry| !is_ours(entry)).cloned().collect();
    let taken = entries
        .iter_mut()
        .find(|entry| on_object(entry) && entry.manager.as_ref().is_some_and(|name| old.contains(name)))?;
    (taken.manager, taken.operation) = (Some(manager.into()), Some("Apply".into()));
    Some(json!({"metadata": {"resourceVersion": meta.resource_version, "managedFields": entries}}))
}
