//! Publishing events, in the background and within bounds.
//!
//! Each is a new `Event`. kube's `Recorder` would merge a new error into the old one's event,
//! which keeps the old text.

use super::{
    now,
    target::{self, Target},
};
use crate::{
    model::message::{clip, cut},
    policy::Notice,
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
use tokio::sync::Semaphore;

const MAX_WAITING: u32 = 4096;
/// Enough to keep up with a controller that runs 32 passes at once.
const MAX_AT_ONCE: usize = 16;
pub(crate) const NOTE_LIMIT: usize = 1024;
const FIELD_LIMIT: usize = 128;

#[derive(Clone)]
pub(crate) struct Events(Arc<Queue>);

struct Queue {
    places: Arc<Semaphore>,
    senders: Semaphore,
    instance: Option<String>,
    refusal_logged: AtomicBool,
}

impl Default for Events {
    fn default() -> Self {
        Self(Arc::new(Queue {
            places: Arc::new(Semaphore::new(MAX_WAITING as usize)),
            senders: Semaphore::new(MAX_AT_ONCE),
            instance: std::env::var("HOSTNAME").ok().filter(|pod| !pod.is_empty()),
            refusal_logged: AtomicBool::new(false),
        }))
    }
}

impl Events {
    /// Never waits and never fails. The notice is redacted already.
    pub(crate) fn publish(&self, target: &Arc<Target>, notice: Notice) {
        let Ok(place) = self.0.places.clone().try_acquire_owned() else {
            return tracing::debug!(object = %target, reason = %notice.reason, "dropped an event: too many are waiting");
        };
        let (queue, target, now) = (self.0.clone(), target.clone(), now());
        let notice = Notice { note: cut(&notice.note, NOTE_LIMIT).into_owned(), ..notice };
        tokio::spawn(async move {
            let _held = (place, queue.senders.acquire().await);
            // Events of cluster-scoped objects are accepted only here and in kube-system.
            let url = format!(
                "/apis/events.k8s.io/v1/namespaces/{}/events",
                target.namespace.as_deref().unwrap_or("default")
            );
            let body = event(&target, &notice, queue.instance.as_deref(), now).to_string().into_bytes();
            match target::send(
                &target.connection.client,
                Request::new(url).create(&PostParams::default(), body),
            )
            .await
            {
                Ok(_) => {}
                Err(kube::Error::Api(status))
                    if status.message.contains("cannot create resource")
                        && !queue.refusal_logged.swap(true, Ordering::Relaxed) =>
                {
                    tracing::warn!(
                        "events are dropped: grant the operator `create` on `events` in the API group \"events.k8s.io\""
                    );
                }
                Err(error) => tracing::debug!(object = %target, %error, "dropped an event"),
            }
        });
    }

    /// Waits until all are sent, or `patience` is over.
    pub(crate) async fn flush(&self, patience: Duration) {
        let idle = async {
            // Taking all places at once would refuse new events meanwhile.
            while self.0.places.available_permits() < MAX_WAITING as usize {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(patience, idle).await.ok();
    }
}

fn event(target: &Target, notice: &Notice, instance: Option<&str>, now: crate::policy::timing::Now) -> Value {
    let (resource, manager) = (&target.connection.resource, &target.connection.manager);
    let controller = if crate::model::is_valid_type(manager) && manager.len() <= 63 {
        manager.clone()
    } else {
        dns_label(manager, 63)
    };
    json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{:016x}", dns_label(&target.name, 200), now.entropy as u64)},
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
