//! The Kubernetes event for a notice.
//!
//! Each is a new `Event`. kube's `Recorder` would merge a new error into the old one's event,
//! which keeps the old text.

use super::{event_queue::QueuedEvent, target::Target};
use crate::{
    model::is_valid_type,
    policy::{Notice, Now},
    redact::{
        Redactor,
        message::{clip, cut},
    },
};
use kube::{
    api::PostParams,
    core::{Request, request},
};
use serde::Serialize;

const NOTE_LIMIT: usize = 1024;
const FIELD_LIMIT: usize = 128;

impl Notice {
    /// With its note redacted, and cut to what an event may hold.
    pub(crate) fn redacted(self, redactor: &Redactor) -> Self {
        Self { note: redactor.shorten(&redactor.whole(&self.note), NOTE_LIMIT), ..self }
    }
}

impl Target {
    /// Publishes an event about this object. It never waits and never fails. The notice is redacted already.
    pub(crate) fn publish(&self, notice: Notice) {
        let now = self.now();
        // Events of cluster-scoped objects are accepted only here and in kube-system.
        let namespace = self.namespace.as_deref().unwrap_or("default");
        let events = Request::new(format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"));
        let body = body(self, &notice, now).map_err(request::Error::SerializeBody);
        self.backend.events.push(QueuedEvent {
            api: self.backend.api.clone(),
            request: body.and_then(|body| events.create(&PostParams::default(), body)),
            object: self.to_string(),
            reason: notice.reason,
            published: now,
        });
    }
}

/// An `events.k8s.io/v1` Event, which borrows its texts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: EventName,
    regarding: Regarding<'a>,
    event_time: String,
    r#type: &'a str,
    action: &'a str,
    reason: &'a str,
    note: &'a str,
    reporting_instance: &'a str,
    reporting_controller: &'a str,
}

/// All the metadata of an [`Event`].
#[derive(Serialize)]
struct EventName {
    name: String,
}

/// The object that an [`Event`] is about.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Regarding<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    uid: &'a str,
}

fn body(target: &Target, notice: &Notice, now: Now) -> serde_json::Result<Vec<u8>> {
    let Target { backend, resource, namespace, name, uid } = target;
    let controller = match &backend.manager {
        manager if is_valid_type(manager) && manager.len() <= 63 => manager,
        manager => &dns_label(manager, 63),
    };
    serde_json::to_vec(&Event {
        api_version: "events.k8s.io/v1",
        kind: "Event",
        metadata: EventName { name: format!("{}.{:016x}", dns_label(name, 200), now.entropy) },
        regarding: Regarding {
            api_version: &resource.api_version,
            kind: &resource.kind,
            namespace: namespace.as_deref(),
            name,
            uid,
        },
        event_time: format!("{:.6}", now.at),
        r#type: if notice.warning { "Warning" } else { "Normal" },
        action: "Reconcile",
        reason: clip(notice.reason.as_str(), FIELD_LIMIT),
        note: &cut(&notice.note, NOTE_LIMIT),
        reporting_instance: clip(backend.pod_name.as_deref().unwrap_or(controller), FIELD_LIMIT),
        reporting_controller: controller,
    })
}

/// Objects' names may have colons and 253 characters. An event's may not.
fn dns_label(name: &str, limit: usize) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let label: String = name.chars().map(plain).take(limit).collect();
    Some(label.trim_matches('-')).filter(|label| !label.is_empty()).unwrap_or("unnamed").to_owned()
}
