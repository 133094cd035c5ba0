//! The little that a watch on children reads of each object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference, Time};
use kube::api::{ApiResource, ObjectMeta};
use serde::Deserialize;
use std::collections::BTreeMap;

/// An object of any kind, as its identity, its labels, its owners and the names of its field managers.
///
/// kube's `PartialObjectMeta` would also build the managed fields and the annotations, which may be
/// as large as the object. This skips them.
#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Metadata(pub(crate) ObjectMeta);

#[derive(Deserialize)]
struct Wire {
    metadata: WireMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMeta {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, String>>,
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

impl From<Wire> for Metadata {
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
            labels: metadata.labels,
            owner_references: metadata.owner_references,
            managed_fields: Some(metadata.managed_fields.into_iter().flatten().map(entry).collect()),
            ..ObjectMeta::default()
        })
    }
}

pub(crate) fn controller(object: &ObjectMeta) -> Option<&OwnerReference> {
    object.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// In any version of that kind.
pub(crate) fn is_of_kind(owner: &OwnerReference, kind: &ApiResource) -> bool {
    owner.kind == kind.kind && owner.api_version.rsplit_once('/').map_or("", |(group, _)| group) == kind.group
}

pub(crate) fn is_applied_by(object: &ObjectMeta, manager: &str) -> bool {
    object.managed_fields.iter().flatten().any(|entry| is_apply_by(entry, manager))
}

pub(crate) fn is_apply_by(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    is_on_object(entry)
        && entry.manager.as_deref() == Some(manager)
        && entry.operation.as_deref() == Some("Apply")
}

/// As opposed to a subresource such as `/status`, which says nothing of who made the object.
pub(crate) fn is_on_object(entry: &ManagedFieldsEntry) -> bool {
    entry.subresource.as_deref().unwrap_or_default().is_empty()
}
