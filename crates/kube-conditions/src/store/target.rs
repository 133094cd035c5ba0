//! Requests about one object, and what each refusal means.

use super::{WriteError, WriteErrorKind as Kind, merge::Fields, version::Version};
use crate::model::Redactor;
use kube::{
    Client, Resource,
    api::{GetParams, ObjectMeta, Patch, PatchParams},
    core::{ApiResource, DynamicObject, Request, request},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{fmt, sync::Arc, time::Duration};

/// kube sets no limit on the wait for a reply, and retries a 429 for minutes.
const PATIENCE: Duration = Duration::from_secs(30);

/// Who writes, and to which kind.
pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) manager: String,
    pub(crate) resource: ApiResource,
}

pub(crate) struct Target {
    pub(crate) connection: Arc<Connection>,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) uid: String,
}

/// Borrows the status, which `json!` would copy.
#[derive(Debug, Serialize)]
struct StatusPatch<'a> {
    metadata: Value,
    status: &'a Fields,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Read,
    WriteStatus,
    WriteFinalizers,
}

impl Target {
    pub(crate) fn new(connection: Arc<Connection>, meta: &ObjectMeta) -> Result<Self, WriteError> {
        let (Some(name), Some(uid)) = (meta.name.clone(), meta.uid.clone()) else {
            let kind = &connection.resource.kind;
            let message =
                format!("the {kind} has no name or no uid: pass an object that came from the API server");
            return Err(WriteError::new(Kind::Malformed, message));
        };
        Ok(Self { connection, namespace: meta.namespace.clone(), name, uid })
    }

    pub(crate) async fn read<S: DeserializeOwned + Default>(&self) -> Result<Version<S>, WriteError> {
        self.send(Step::Read, self.request().get(&self.name, &GetParams::default())).await
    }

    /// `uid` is no guard on a custom resource's status, so the lock alone keeps us off a successor.
    pub(crate) async fn patch_status<S: DeserializeOwned + Default>(
        &self,
        lock: &str,
        status: &Fields,
        dry_run: bool,
    ) -> Result<Version<S>, WriteError> {
        let patch = Patch::Merge(StatusPatch { metadata: json!({"resourceVersion": lock}), status });
        let params = PatchParams { dry_run, ..self.params() };
        match self
            .send(Step::WriteStatus, self.request().patch_subresource("status", &self.name, &params, &patch))
            .await
        {
            // A missing subresource gets the very same answer as a missing object.
            Err(error) if error.kind() == Kind::Gone => {
                self.read::<S>().await?;
                let ApiResource { plural, group, .. } = &self.connection.resource;
                let message = format!(
                    "failed to write the status of {self}: the CRD {plural}.{group} has no status subresource. \
                     Apply the CRD that kube_conditions::crd generates, which has `subresources: {{status: {{}}}}`"
                );
                Err(WriteError::new(Kind::NoStatusSubresource, message))
            }
            result => result,
        }
    }

    pub(crate) async fn patch_finalizers<S: DeserializeOwned + Default>(
        &self,
        lock: &str,
        finalizers: &[String],
    ) -> Result<Version<S>, WriteError> {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": lock, "finalizers": finalizers}}));
        self.send(Step::WriteFinalizers, self.request().patch(&self.name, &self.params(), &patch)).await
    }

    fn request(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.connection.resource, self.namespace.as_deref()))
    }

    fn params(&self) -> PatchParams {
        PatchParams { field_manager: Some(self.connection.manager.clone()), ..PatchParams::default() }
    }

    async fn send<S: DeserializeOwned + Default>(
        &self,
        step: Step,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<Version<S>, WriteError> {
        let text = send(&self.connection.client, request).await.map_err(|error| self.explain(step, error))?;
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
        let ApiResource { plural, group, .. } = &self.connection.resource;
        let (doing, verb, subresource) = match step {
            Step::Read => ("read", "get", ""),
            Step::WriteStatus => ("write the status of", "patch", "/status"),
            Step::WriteFinalizers => ("write the finalizers of", "patch", ""),
        };
        let (code, cause) = match &error {
            kube::Error::Api(status) => (status.code, status.message.clone()),
            other => (0, other.to_string()),
        };
        // A proxy, or a server that doesn't serve the kind for a moment, answers 404 too.
        let names_it = matches!(&error, kube::Error::Api(status) if status.details.as_ref().is_some_and(|details| details.name == self.name));
        let too_large = code == 413
            || (code >= 429 && ["too large", "larger than max"].iter().any(|text| cause.contains(text)));
        let (kind, cure) = match code {
            _ if too_large => {
                (Kind::Refused, ". Keep less in status: a whole object must fit in about 1.5 MB".into())
            }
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
        let cause = Redactor::new().limit(crate::model::message::MAX_LIMIT).message(&cause);
        WriteError::new(kind, format!("failed to {doing} {self}: {cause}{cure}")).caused_by(error)
    }
}

/// As text, since kube logs the whole body of a reply that doesn't parse.
pub(crate) async fn send(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, request::Error>,
) -> Result<String, kube::Error> {
    // Boxed, so that the many futures that may never send anything stay small.
    let reply = Box::pin(tokio::time::timeout(
        PATIENCE,
        client.request_text(request.map_err(kube::Error::BuildRequest)?),
    ));
    reply.await.unwrap_or_else(|_| Err(kube::Error::Service(format!("no reply within {PATIENCE:?}").into())))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.connection.resource.kind, self.name)
    }
}
