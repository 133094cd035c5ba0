//! An object as the server gave it.

use super::address::Address;
use crate::policy::Failure;
use kube::api::ObjectMeta;
use serde::{Deserialize, de::DeserializeOwned};
use std::sync::Arc;

/// One version of an object of any kind. Only its metadata is parsed.
pub(super) struct LiveObject {
    pub(super) meta: ObjectMeta,
    pub(super) json: Arc<str>,
}

#[derive(Deserialize)]
struct WithMetadata<M> {
    metadata: M,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnlyVersion {
    resource_version: String,
}

impl LiveObject {
    pub(super) fn parse(address: &Address, json: Arc<str>) -> Result<Self, Failure> {
        Ok(Self { meta: parse::<WithMetadata<ObjectMeta>>(address, &json)?.metadata, json })
    }

    pub(super) fn version(&self) -> &str {
        self.meta.resource_version.as_deref().unwrap_or_default()
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }
}

/// Empty if it has none.
pub(super) fn version_of(json: &str) -> String {
    serde_json::from_str::<WithMetadata<OnlyVersion>>(json)
        .map(|it| it.metadata.resource_version)
        .unwrap_or_default()
}

pub(crate) fn parse<T: DeserializeOwned>(address: &Address, json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| {
        // serde quotes the value that it stumbles on.
        let cause =
            if address.is_secret() { format!("at column {}", error.column()) } else { error.to_string() };
        Failure::retryable("ChildUnavailable", format!("{address} doesn't fit its Rust type: {cause}"))
    })
}
