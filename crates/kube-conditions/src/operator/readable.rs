//! Reading an object from a watch, in a way that can't fail.

use super::text::without_managed_fields;
use crate::{cache::Item, model::HasCommonStatus, reporter::ReportedKind};
use kube::api::ObjectMeta;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use std::sync::Arc;

/// An object of the kind `K`, as the operator's cache holds it: without its managed fields, and even if `K` can't read it.
///
/// With `K` itself, one bad object would stop the list of all. kube's `DeserializeGuard` helps with a
/// wrong value, but not with one that is nested too deeply, and it parses each object three times.
#[derive(Clone)]
pub(super) enum Watched<K: ReportedKind> {
    Readable(Arc<K>),
    Unreadable(Arc<Unreadable<K>>),
}

/// What can be had of an object that doesn't fit its Rust type.
pub(super) struct Unreadable<K: ReportedKind> {
    pub(super) metadata: ObjectMeta,
    /// What is wrong, beginning with the path of the field.
    pub(super) error: String,
    pub(super) status: UnreadableStatus<K::Status>,
}

/// The status of an [`Unreadable`] object.
pub(super) enum UnreadableStatus<S: HasCommonStatus> {
    /// Only the spec is at fault.
    Whole(Option<S>),
    /// The author's own fields can't be read either.
    CommonPart(crate::model::CommonStatus<S::Condition>),
}

/// The top-level fields of an object, each as text.
#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl<K: ReportedKind> Watched<K> {
    pub(super) fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Readable(object) => object.meta(),
            Self::Unreadable(object) => &object.metadata,
        }
    }

    pub(super) fn readable(&self) -> Option<&K> {
        match self {
            Self::Readable(object) => Some(object),
            Self::Unreadable(_) => None,
        }
    }
}

impl<K: ReportedKind + DeserializeOwned> Watched<K> {
    fn parse(json: &str) -> serde_json::Result<Self> {
        // Tracking the path is slower, so that is done only after a plain parse has failed.
        if let Ok(object) = serde_json::from_str(json) {
            return Ok(Self::Readable(Arc::new(object)));
        }
        let error =
            match serde_path_to_error::deserialize::<_, K>(&mut serde_json::Deserializer::from_str(json)) {
                Ok(object) => return Ok(Self::Readable(Arc::new(object))),
                Err(error) => describe(&error),
            };
        let parts: Parts<'_> = serde_json::from_str(json)?;
        let status = parts.status.map_or("null", RawValue::get);
        let status = serde_json::from_str(status).map_or_else(
            |_| UnreadableStatus::CommonPart(serde_json::from_str(status).unwrap_or_default()),
            UnreadableStatus::Whole,
        );
        Ok(Self::Unreadable(Arc::new(Unreadable {
            metadata: serde_json::from_str(parts.metadata.get())?,
            error,
            status,
        })))
    }
}

/// Without the position in the text, which moves with each write of status.
fn describe(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let cause = error.inner().to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    format!("{}: {cause}", error.path())
}

impl<'de, K: ReportedKind + DeserializeOwned> Deserialize<'de> for Watched<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&without_managed_fields(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl<K: ReportedKind + DeserializeOwned> Item for Watched<K> {
    const IS_METADATA: bool = false;

    fn version(&self) -> Option<&str> {
        self.meta().resource_version.as_deref()
    }
}
