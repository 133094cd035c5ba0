use super::objects::Log;
use crate::ObjectVersion;
use kube_conditions::ReconcileError;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::time::Duration;

/// What one pass of a [`PassTester`](crate::PassTester) did.
#[derive(Debug)]
pub struct TestedPass {
    pub(super) object: ObjectVersion,
    pub(super) log: Log,
    pub(super) operation: Option<String>,
    pub(super) next_pass: Option<Duration>,
    pub(super) error: Option<ReconcileError>,
}

impl TestedPass {
    /// The object with its status, as the pass left it. It [is deleted](ObjectVersion::is_deleted) once its last finalizer is gone.
    pub fn object(&self) -> &ObjectVersion {
        &self.object
    }

    /// The children that it applied, as `Kind/name`, in order.
    pub fn applied(&self) -> Vec<String> {
        self.log.applied.iter().map(kind_and_name).collect()
    }

    /// The manifest of one child that it applied.
    pub fn manifest<C: kube::Resource<DynamicType = ()> + DeserializeOwned>(&self, name: &str) -> Option<C> {
        let is_it = |child: &&Value| child["kind"] == *C::kind(&()) && child["metadata"]["name"] == name;
        C::deserialize(self.log.applied.iter().rfind(is_it)?).ok()
    }

    /// The children that it deleted, as `Kind/name`, in order.
    pub fn deleted(&self) -> Vec<String> {
        self.log.deleted.iter().map(kind_and_name).collect()
    }

    /// The events since the pass before, an operation's too, as `Reason: note`.
    pub fn events(&self) -> Vec<String> {
        self.log
            .events
            .iter()
            .map(|event| format!("{}: {}", text(&event["reason"]), text(&event["note"])))
            .collect()
    }

    /// The name of the operation that it started. The work waits for the test.
    pub fn operation(&self) -> Option<&str> {
        self.operation.as_deref()
    }

    /// How long until the next pass, if nothing sets one off. There is no jitter. `None` if the object is gone.
    pub fn next_pass(&self) -> Option<Duration> {
        self.next_pass
    }

    /// What it failed with. A pass that waits has not failed.
    pub fn error(&self) -> Option<&ReconcileError> {
        self.error.as_ref()
    }
}

fn kind_and_name(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
