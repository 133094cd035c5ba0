//! What is sent for a child. No I/O.

use super::{
    address::{Address, INVALID_CHILD},
    options::ChildOptions,
    ownership,
};
use crate::{
    model::names::{PARENT_ANNOTATION, RECREATED_ANNOTATION},
    policy::Failure,
    store::target::Target,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, api::ObjectMeta};
use serde::Serialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

/// One child that is ready to be sent.
#[derive(Clone)]
pub(crate) struct Manifest {
    pub(crate) address: Address,
    pub(super) json: Value,
    /// Stands in for `json` in memory. It is keyed, so nobody can choose two manifests that collide.
    pub(super) hash: u64,
}

impl Manifest {
    pub(crate) fn new<C: Resource<Scope: 'static> + Serialize>(
        child: &C,
        address: Address,
        parent: &Target,
        options: &ChildOptions,
    ) -> Result<Self, Failure> {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let Value::Object(mut fields) = serde_json::to_value(child)? else {
            return Err(Failure::terminal(
                INVALID_CHILD,
                format!("{address} doesn't serialize to an object"),
            ));
        };
        fields.remove("status");
        fields.insert("apiVersion".into(), address.kind.api_version.as_str().into());
        fields.insert("kind".into(), address.kind.kind.as_str().into());
        fields.insert(
            "metadata".into(),
            serde_json::to_value(metadata(child.meta(), &address, parent, options)?)?,
        );
        if address.is_secret() {
            move_string_data(&mut fields);
        }
        let json = Value::Object(fields);
        Ok(Self { address, hash: KEY.hash_one(&json), json })
    }

    /// Locked by `version`. The server ignores that when it creates the object.
    pub(super) fn body(&self, version: &str, is_replacement: bool) -> Value {
        let mut body = self.json.clone();
        body["metadata"]["resourceVersion"] = version.into();
        if is_replacement {
            body["metadata"]["annotations"][RECREATED_ANNOTATION] = self.digest().into();
        }
        body
    }

    /// Of all but the metadata. Unlike `hash`, it is the same in every process.
    pub(super) fn digest(&self) -> String {
        let mut content = self.json.clone();
        content["metadata"].take();
        content.sort_all_objects();
        format!("{:.16x}", Sha256::digest(content.to_string()))
    }

    /// The merge patch that makes `live` the parent's, and changes nothing else.
    pub(super) fn take_back(&self, live: &ObjectMeta) -> Value {
        let meta = &self.json["metadata"];
        let ours =
            meta["ownerReferences"].as_array().into_iter().flatten().filter(|it| it["controller"] == true);
        let ours = Vec::from_iter(ours.cloned());
        let others = live.owner_references.iter().flatten().filter(|owner| {
            owner.controller != Some(true) && ours.iter().all(|ours| ours["uid"] != owner.uid)
        });
        let owners = Vec::from_iter(others.map(|owner| json!(owner)).chain(ours.clone()));
        json!({"metadata": {
            "resourceVersion": live.resource_version,
            "annotations": {PARENT_ANNOTATION: meta["annotations"][PARENT_ANNOTATION]},
            "ownerReferences": (!owners.is_empty()).then_some(owners),
        }})
    }
}

fn metadata(
    authors: &ObjectMeta,
    address: &Address,
    parent: &Target,
    options: &ChildOptions,
) -> Result<ObjectMeta, Failure> {
    // Without what the server keeps, in case the child was read from it.
    let mut meta = ObjectMeta {
        namespace: address.name.namespace.clone(),
        uid: None,
        resource_version: None,
        generation: None,
        managed_fields: None,
        creation_timestamp: None,
        ..authors.clone()
    };
    let annotation = ownership::annotation(parent, address, options.without_owner);
    meta.annotations.get_or_insert_default().insert(PARENT_ANNOTATION.into(), annotation);
    if options.without_owner {
        return Ok(meta);
    }
    if !address.can_be_owned_by(parent) {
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
    Ok(meta)
}

/// The server gives the keys that it makes of `stringData` no manager, so one that is dropped would stay.
fn move_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(strings)) = secret.remove("stringData") else { return };
    let mut data = secret.get("data").and_then(Value::as_object).cloned().unwrap_or_default();
    data.extend(
        strings.into_iter().map(|(key, text)| (key, text.as_str().map(|it| STANDARD.encode(it)).into())),
    );
    secret.insert("data".into(), data.into());
}
