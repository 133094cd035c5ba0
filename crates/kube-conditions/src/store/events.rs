//! Publishing events, in the background and within bounds.
//!
//! Each is a new `Event`. kube's `Recorder` would merge a new error into the old one's event,
//! which keeps the old text.

use super::target::Target;
use crate::{
    model::message::{clip, cut},
    policy::{Notice, timing::Now},
};
use kube::{api::PostParams, core::Request};
use serde_json::{Value, json};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::{runtime::Handle, sync::Semaphore};
use tokio_util::task::TaskTracker;

const MAX_WAITING: usize = 4096;
/// Enough to keep up with a controller that runs 32 passes at once.
const MAX_AT_ONCE: usize = 16;
pub(crate) const NOTE_LIMIT: usize = 1024;
const FIELD_LIMIT: usize = 128;

/// The events of one [`Backend`](super::Backend) that are on their way, each in a task of its own.
///
/// It bounds their number for the whole process. Callers bound each object's share.
pub(crate) struct Events {
    tasks: TaskTracker,
    senders: Semaphore,
    /// For a caller on a thread that has no runtime.
    runtime: Option<Handle>,
    pod_name: Option<String>,
    refusal_logged: AtomicBool,
}

impl Events {
    pub(crate) fn new() -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks. Closing lets `wait` return whenever there are none.
        tasks.close();
        Self {
            tasks,
            senders: Semaphore::new(MAX_AT_ONCE),
            runtime: Handle::try_current().ok(),
            pod_name: std::env::var("HOSTNAME").ok().filter(|pod| !pod.is_empty()),
            refusal_logged: AtomicBool::new(false),
        }
    }

    /// Never waits and never fails. The notice is redacted already.
    pub(crate) fn publish(&self, target: &Arc<Target>, notice: Notice) {
        let runtime = Handle::try_current().ok().or_else(|| self.runtime.clone());
        let Some(runtime) = runtime.filter(|_| self.tasks.len() < MAX_WAITING) else {
            return tracing::debug!(object = %target, reason = %notice.reason, "dropped an event: too many are waiting, or there is no runtime");
        };
        let notice = Notice { note: cut(&notice.note, NOTE_LIMIT).into_owned(), ..notice };
        self.tasks.spawn_on(send(target.clone(), notice, target.now()), &runtime);
    }

    /// Waits until all are sent, or `patience` is over.
    pub(crate) async fn flush(&self, patience: Duration) {
        tokio::time::timeout(patience, self.tasks.wait()).await.ok();
    }
}

async fn send(target: Arc<Target>, notice: Notice, now: Now) {
    let events = &target.backend.events;
    let _sender = events.senders.acquire().await;
    // Events of cluster-scoped objects are accepted only here and in kube-system.
    let namespace = target.namespace.as_deref().unwrap_or("default");
    let request = Request::new(format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"));
    let body = event(&target, &notice, events.pod_name.as_deref(), now).to_string().into_bytes();
    match target.backend.api.send(request.create(&PostParams::default(), body)).await {
        Ok(_) => {}
        Err(kube::Error::Api(status))
            if status.message.contains("cannot create resource")
                && !events.refusal_logged.swap(true, Ordering::Relaxed) =>
        {
            tracing::warn!(
                "events are dropped: grant the operator `create` on `events` in the API group \"events.k8s.io\""
            );
        }
        Err(error) => tracing::debug!(object = %target, %error, "dropped an event"),
    }
}

fn event(target: &Target, notice: &Notice, instance: Option<&str>, now: Now) -> Value {
    let (resource, manager) = (&target.resource, &target.backend.manager);
    let controller = if crate::model::is_valid_type(manager) && manager.len() <= 63 {
        manager.clone()
    } else {
        dns_label(manager, 63)
    };
    json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{:016x}", dns_label(&target.name, 200), now.entropy)},
        "regarding": {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "namespace": target.namespace,
            "name": target.name,
            "uid": target.uid,
        },
        "eventTime": format!("{:.6}", now.at),
        "type": if notice.warning { "Warning" } else { "Normal" },
        "action": "Reconcile",
        "reason": clip(notice.reason.as_str(), FIELD_LIMIT),
        "note": notice.note,
        "reportingInstance": clip(instance.unwrap_or(&controller), FIELD_LIMIT),
        "reportingController": controller,
    })
}

/// Objects' names may have colons and 253 characters. An event's may not.
fn dns_label(name: &str, limit: usize) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let label: String = name.chars().map(plain).take(limit).collect();
    Some(label.trim_matches('-')).filter(|label| !label.is_empty()).unwrap_or("unnamed").to_owned()
}
