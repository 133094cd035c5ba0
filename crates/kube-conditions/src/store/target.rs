//! Requests about one object, and what each refusal means.

use super::{Backend, WriteError, WriteErrorKind as Kind, api, merge, version::Version};
use crate::{policy::Now, redact::Redactor};
use kube::{
    api::{GetParams, ObjectMeta, Patch, PatchParams},
    core::{ApiResource, Request, request},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use std::{fmt, sync::Arc};

/// The address of one object, and the requests that we send there.
///
/// It never changes, and all that work on the object share it. It has the uid, so a new object
/// with the name of a deleted one is another target.
pub(crate) struct Target {
    pub(crate) backend: Arc<Backend>,
    pub(crate) resource: Arc<ApiResource>,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) uid: String,
}

/// Borrows the status, which `json!` would copy.
#[derive(Debug, Serialize)]
struct StatusPatch<'a> {
    metadata: Precondition<'a>,
    status: &'a merge::Patch,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Precondition<'a> {
    resource_version: &'a str,
}

/// Which request failed, for the error's text.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Read,
    WriteStatus,
    WriteMetadata,
}

impl Target {
    pub(crate) fn new(
        backend: Arc<Backend>,
        resource: Arc<ApiResource>,
        meta: &ObjectMeta,
    ) -> Result<Self, WriteError> {
        let (Some(name), Some(uid)) = (meta.name.clone(), meta.uid.clone()) else {
            let kind = &resource.kind;
            let message =
                format!("the {kind} has no name or no uid: pass an object that came from the API server");
            return Err(WriteError::new(Kind::Malformed, message));
        };
        Ok(Self { backend, resource, namespace: meta.namespace.clone(), name, uid })
    }

    pub(crate) fn now(&self) -> Now {
        self.backend.clock.now()
    }

    pub(crate) async fn read<S: DeserializeOwned + Default>(&self) -> Result<Version<S>, WriteError> {
        self.send(Step::Read, self.request().get(&self.name, &GetParams::default())).await
    }

    /// The server ignores `uid` in a patch of a custom resource's status. Only `resource_version` keeps the write
    /// from landing on a new object of the same name.
    pub(super) async fn patch_status<S: DeserializeOwned + Default>(
        &self,
        resource_version: &str,
        status: &merge::Patch,
        dry_run: bool,
    ) -> Result<Version<S>, WriteError> {
        let patch = Patch::Merge(StatusPatch { metadata: Precondition { resource_version }, status });
        let params = PatchParams { dry_run, ..self.params() };
        match self
            .send(Step::WriteStatus, self.request().patch_subresource("status", &self.name, &params, &patch))
            .await
        {
            // A missing subresource gets the very same answer as a missing object.
            Err(error) if error.kind() == Kind::Gone => {
                self.read::<S>().await?;
                let ApiResource { plural, group, .. } = &*self.resource;
                let message = format!(
                    "failed to write the status of {self}: the CRD {plural}.{group} has no status subresource. \
                     Apply the CRD that kube_conditions::crd generates, which has `subresources: {{status: {{}}}}`"
                );
                Err(WriteError::new(Kind::NoStatusSubresource, message))
            }
            result => result,
        }
    }

    pub(super) async fn patch_metadata<S: DeserializeOwned + Default>(
        &self,
        resource_version: &str,
        mut metadata: serde_json::Value,
    ) -> Result<Version<S>, WriteError> {
        metadata["resourceVersion"] = resource_version.into();
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.send(Step::WriteMetadata, self.request().patch(&self.name, &self.params(), &patch)).await
    }

    fn request(&self) -> Request {
        api::collection(&self.resource, self.namespace.as_deref())
    }

    fn params(&self) -> PatchParams {
        PatchParams { field_manager: Some(self.backend.manager.clone()), ..PatchParams::default() }
    }

    async fn send<S: DeserializeOwned + Default>(
        &self,
        step: Step,
        request: Result<api::Request, request::Error>,
    ) -> Result<Version<S>, WriteError> {
        let text = self.backend.api.send(request).await.map_err(|error| self.explain(step, error))?;
        let version: Version<S> = serde_json::from_str(&text).map_err(|error| self.malformed(&error))?;
        if version.metadata.uid != self.uid {
            return Err(WriteError::new(
                Kind::Gone,
                format!("{self} was deleted, and another has taken its name"),
            ));
        }
        Ok(version)
    }

    pub(crate) fn malformed(&self, error: &serde_json::Error) -> WriteError {
        let message =
            format!("the status of {self} doesn't fit its Rust type ({error}): mend the object, or the type");
        WriteError::new(Kind::Malformed, message)
    }

    fn explain(&self, step: Step, error: kube::Error) -> WriteError {
        let ApiResource { plural, group, .. } = &*self.resource;
        let (doing, verb, subresource) = match step {
            Step::Read => ("read", "get", ""),
            Step::WriteStatus => ("write the status of", "patch", "/status"),
            Step::WriteMetadata => ("write the metadata of", "patch", ""),
        };
        let (code, cause) = match &error {
            kube::Error::Api(status) => (status.code, status.message.clone()),
            other => (0, other.to_string()),
        };
        let names_it = matches!(&error, kube::Error::Api(status) if api::is_about(status, &self.name));
        let too_large = code == 413
            || (code >= 429 && ["too large", "larger than max"].iter().any(|text| cause.contains(text)));
        let was_denied = matches!(&error, kube::Error::Api(status) if api::is_denial(status));
        // It isn't cut, since only the caller knows the secrets that a cut could split.
        let cause = Redactor::new().whole(&cause);
        let failed = format!("failed to {doing} {self}: {cause}");
        if too_large {
            let message = failed + ". Keep less in status: a whole object must fit in about 1.5 MB";
            return WriteError::too_large(message).caused_by(error);
        }
        let (kind, cure) = match code {
            400 | 403 if was_denied => (Kind::Refused, String::new()),
            404 if names_it => (Kind::Gone, String::new()),
            409 => (Kind::Contended, String::new()),
            401 => (Kind::Forbidden, ". Check the operator's credentials".into()),
            403 => (
                Kind::Forbidden,
                format!(
                    ". Grant the operator `{verb}` on `{plural}{subresource}` in the API group \"{group}\""
                ),
            ),
            400 | 422 if step == Step::WriteStatus => {
                (Kind::Refused, ". Mend that value, or apply a CRD that allows it".into())
            }
            400 | 405 | 415 | 422 => (Kind::Refused, String::new()),
            _ if matches!(error, kube::Error::BuildRequest(_)) => (Kind::Malformed, String::new()),
            _ => (Kind::Unavailable, String::new()),
        };
        WriteError::new(kind, failed + &cure).caused_by(error)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.resource.kind, self.name)
    }
}
