//! The parts of an object that a write needs.

use crate::model::names;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use serde::Deserialize;

/// One version of an object, without its spec: all that a write needs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(bound = "S: Deserialize<'de> + Default")]
pub(crate) struct Version<S> {
    pub(crate) metadata: Meta,
    #[serde(default)]
    pub(crate) status: S,
}

/// The part of `metadata` that decisions depend on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Meta {
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) generation: Option<i64>,
    pub(crate) deletion_timestamp: Option<Timestamp>,
    pub(crate) finalizers: Vec<String>,
    pub(crate) annotations: Annotations,
}

/// The annotations that the reporter reads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Annotations {
    #[serde(rename = "kube-conditions/paused")]
    paused: Option<String>,
    #[serde(rename = "kube-conditions/retry")]
    pub(crate) retry: Option<String>,
    #[serde(rename = "kube-conditions/started")]
    pub(crate) started: Option<String>,
}

impl Meta {
    pub(crate) fn of(meta: &ObjectMeta) -> Self {
        let annotation = |key| meta.annotations.as_ref()?.get(key).cloned();
        Self {
            uid: meta.uid.clone().unwrap_or_default(),
            resource_version: meta.resource_version.clone().unwrap_or_default(),
            generation: meta.generation,
            deletion_timestamp: meta.deletion_timestamp.as_ref().map(|time| time.0),
            finalizers: meta.finalizers.clone().unwrap_or_default(),
            annotations: Annotations {
                paused: annotation(names::PAUSED_ANNOTATION),
                retry: annotation(names::RETRY_ANNOTATION),
                started: annotation(names::STARTED_ANNOTATION),
            },
        }
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn is_paused(&self) -> bool {
        self.annotations.paused.as_ref().is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

/// Whether one version of an object came before another.
///
/// Resource versions are increasing integers. On a server where they aren't, this says no, and
/// the lock on each write still holds.
pub(crate) fn predates(version: &str, other: &str) -> bool {
    matches!((version.parse::<u128>(), other.parse::<u128>()), (Ok(version), Ok(other)) if version < other)
}
