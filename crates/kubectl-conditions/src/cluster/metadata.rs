//! The kinds that are fetched as metadata alone: Secrets always, and others whose content no rule reads.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Query, Resource};
use crate::rules;

impl Resource {
    pub(crate) fn is_secret(&self) -> bool {
        self.group.is_empty() && self.kind == "Secret"
    }

    /// Whether the kind has no status and no links, so that all there is to know is that an object exists.
    pub(crate) fn is_plain_data(&self) -> bool {
        matches!(
            (&*self.group, &*self.kind),
            ("", "Secret" | "ConfigMap" | "ServiceAccount" | "Endpoints" | "LimitRange" | "PodTemplate")
                | ("apps", "ControllerRevision")
                | ("coordination.k8s.io", "Lease")
                | ("networking.k8s.io", "NetworkPolicy")
                | ("rbac.authorization.k8s.io", _)
        )
    }
}

impl Query {
    pub(super) fn is_for_metadata(&self) -> bool {
        let resource = &self.resource;
        let is_read = || self.needs_content || rules::find(&resource.group, &resource.kind).is_some();
        resource.is_secret() || (resource.is_plain_data() && !is_read())
    }
}

/// A `PartialObjectMetadata` without that type, which would hide the object's own.
pub(super) fn untyped(partial: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Partial<'a> {
        #[serde(borrow)]
        metadata: &'a RawValue,
    }
    let partial = serde_json::from_str::<Partial<'_>>(partial.get());
    format!(r#"{{"metadata":{}}}"#, partial.map_or("{}", |partial| partial.metadata.get()))
}
