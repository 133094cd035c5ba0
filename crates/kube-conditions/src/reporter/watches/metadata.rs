//! The little that a watch on children reads of each object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference, Time};
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::Deserialize;
use std::borrow::Cow;

/// An object of any kind, as its identity, its owners and the names of its field managers.
///
/// kube's `PartialObjectMeta` would also build the managed fields and the annotations, which may be
/// as large as the object. This skips them.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub(super) struct SlimObject(pub(super) ObjectMeta);

/// [`SlimObject`] as it is read.
#[derive(Deserialize)]
struct Wire {
    metadata: WireMeta,
}

/// The fields of `metadata` that are read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMeta {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<Time>,
    owner_references: Option<Vec<OwnerReference>>,
    managed_fields: Option<Vec<Manager>>,
}

/// An entry of `managedFields`, without its fields.
#[derive(Deserialize)]
struct Manager {
    manager: Option<String>,
    operation: Option<String>,
    subresource: Option<String>,
}

impl From<Wire> for SlimObject {
    fn from(Wire { metadata }: Wire) -> Self {
        let entry = |Manager { manager, operation, subresource }| ManagedFieldsEntry {
            manager,
            operation,
            subresource,
            ..Default::default()
        };
        Self(ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            deletion_timestamp: metadata.deletion_timestamp,
            owner_references: metadata.owner_references,
            managed_fields: Some(metadata.managed_fields.into_iter().flatten().map(entry).collect()),
            ..ObjectMeta::default()
        })
    }
}

impl Resource for SlimObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn metadata_api() -> bool {
        true
    }

    fn kind(kind: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(kind)
    }

    fn group(kind: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(kind)
    }

    fn version(kind: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(kind)
    }

    fn plural(kind: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(kind)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0
    }
}
