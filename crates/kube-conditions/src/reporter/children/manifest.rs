//! What is sent for a child, and what its metadata says of its owners. No I/O.

use super::{
    ChildOptions,
    address::{Address, INVALID_CHILD},
};
use crate::{policy::Failure, store::target::Target};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
};
use serde::Serialize;
use serde_json::{Value, json};

/// Shorter values are flags and counts, and hiding them would garble every message.
const SHORTEST_SECRET: usize = 4;

pub(super) fn build(
    child: &(impl Resource + Serialize),
    address: &Address,
    parent: &Target,
    options: &ChildOptions,
) -> Result<Value, Failure> {
    let Value::Object(mut fields) = serde_json::to_value(child)? else {
        return Err(Failure::terminal(INVALID_CHILD, format!("{address} doesn't serialize to an object")));
    };
    // Without what the server keeps, in case the child was read from it.
    let mut meta = ObjectMeta {
        namespace: address.namespace.clone(),
        uid: None,
        resource_version: None,
        generation: None,
        managed_fields: None,
        creation_timestamp: None,
        ..child.meta().clone()
    };
    if !options.without_owner {
        if !can_own(parent, address) {
            let message = format!(
                "{address} is outside its parent's namespace, so it can't have an owner reference: \
                 apply it with ChildOptions::without_owner, and delete it in the clean-up"
            );
            return Err(Failure::terminal(INVALID_CHILD, message));
        }
        let owners = meta.owner_references.get_or_insert_default();
        let authors_own = owners.extract_if(.., |owner| owner.uid == parent.uid).last();
        owners.push(OwnerReference {
            api_version: parent.resource.api_version.clone(),
            kind: parent.resource.kind.clone(),
            name: parent.name.clone(),
            uid: parent.uid.clone(),
            controller: Some(true),
            block_owner_deletion: options
                .block_owner_deletion
                .then_some(true)
                .or(authors_own.and_then(|it| it.block_owner_deletion)),
        });
    }
    fields.remove("status");
    fields.insert("apiVersion".into(), address.resource.api_version.as_str().into());
    fields.insert("kind".into(), address.resource.kind.as_str().into());
    fields.insert("metadata".into(), serde_json::to_value(meta)?);
    Ok(fields.into())
}

/// An owner reference can't cross a namespace's border.
pub(super) fn can_own(parent: &Target, child: &Address) -> bool {
    parent.namespace.is_none() || parent.namespace == child.namespace
}

pub(in crate::reporter) fn controller(child: &ObjectMeta) -> Option<&OwnerReference> {
    child.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub(super) fn is_controlled_by(child: &ObjectMeta, parent: &Target) -> bool {
    controller(child).is_some_and(|owner| owner.uid == parent.uid)
}

pub(in crate::reporter) fn is_of_kind(owner: &OwnerReference, kind: &ApiResource) -> bool {
    owner.kind == kind.kind && owner.api_version.rsplit_once('/').map_or("", |(group, _)| group) == kind.group
}

/// `None` on a server whose versions are no numbers.
pub(in crate::reporter) fn version_number(meta: &ObjectMeta) -> Option<u64> {
    meta.resource_version.as_deref()?.parse().ok()
}

pub(in crate::reporter) fn is_applied_by(child: &ObjectMeta, manager: &str) -> bool {
    child.managed_fields.iter().flatten().any(|entry| is_apply_by(entry, manager))
}

fn is_apply_by(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    is_on_object(entry)
        && entry.manager.as_deref() == Some(manager)
        && entry.operation.as_deref() == Some("Apply")
}

fn is_on_object(entry: &ManagedFieldsEntry) -> bool {
    entry.subresource.as_deref().unwrap_or_default().is_empty()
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
pub(super) fn take_over(meta: &ObjectMeta, manager: &str, old: &[String]) -> Option<Value> {
    let mut entries: Vec<_> =
        meta.managed_fields.iter().flatten().filter(|entry| !is_apply_by(entry, manager)).cloned().collect();
    let taken = entries
        .iter_mut()
        .find(|entry| is_on_object(entry) && entry.manager.as_ref().is_some_and(|name| old.contains(name)))?;
    (taken.manager, taken.operation) = (Some(manager.into()), Some("Apply".into()));
    Some(json!({"metadata": {"resourceVersion": meta.resource_version, "managedFields": entries}}))
}
