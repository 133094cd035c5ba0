//! Publishing events, in the background and within bounds.
//!
//! Each is a new `Event`. kube's `Recorder` would merge a new error into the old one's event,
//! which keeps the old text.

use super::{Backend, lock, target::Target};
use crate::{
    policy::{Notice, timing::Now},
    redact::message::{clip, cut},
};
use kube::{
    api::PostParams,
    core::{Request, request},
};
use serde::Serialize;
use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

const MAX_WAITING: usize = 4096;
/// Each sender needs a connection of its own, so there are few unless the queue grows long or stands still.
const USUAL_SENDERS: usize = 2;
const WAITING_PER_SENDER: usize = 128;
const LONG_WAIT: Duration = Duration::from_secs(5);
/// Enough to keep up with a controller that runs 32 passes at once.
const MAX_SENDERS: usize = 16;
pub(crate) const NOTE_LIMIT: usize = 1024;
const FIELD_LIMIT: usize = 128;

/// The events of one [`Backend`] that are on their way, and the tasks that send them.
///
/// It bounds their number for the whole process. Callers bound each object's share.
pub(crate) struct Events {
    queue: Mutex<Queue>,
    tasks: TaskTracker,
    /// For a caller on a thread that has no runtime.
    runtime: Option<Handle>,
    pod_name: Option<String>,
    refusal_logged: AtomicBool,
}

/// While it isn't empty, at least one sender runs.
#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    senders: usize,
}

/// An event that is yet to be sent.
struct Waiting {
    target: Arc<Target>,
    notice: Notice,
    published: Now,
}

impl Queue {
    fn needs_another_sender(&self, now: Now) -> bool {
        let has_waited_long =
            self.waiting.front().is_some_and(|first| first.published.until(now.at) > LONG_WAIT);
        self.senders < MAX_SENDERS
            && (has_waited_long || self.senders < USUAL_SENDERS + self.waiting.len() / WAITING_PER_SENDER)
    }
}

impl Events {
    pub(crate) fn new() -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks. Closing lets `wait` return whenever there are none.
        tasks.close();
        Self {
            queue: Mutex::default(),
            tasks,
            runtime: Handle::try_current().ok(),
            pod_name: std::env::var("HOSTNAME").ok().filter(|pod| !pod.is_empty()),
            refusal_logged: AtomicBool::new(false),
        }
    }

    /// Never waits and never fails. The notice is redacted already.
    pub(crate) fn publish(&self, target: &Arc<Target>, notice: Notice) {
        let runtime = Handle::try_current().ok().or_else(|| self.runtime.clone());
        let (mut queue, now) = (lock(&self.queue), target.now());
        let Some(runtime) = runtime.filter(|_| queue.waiting.len() < MAX_WAITING) else {
            return tracing::debug!(object = %target, reason = %notice.reason, "dropped an event: too many are waiting, or there is no runtime");
        };
        let notice = Notice { note: cut(&notice.note, NOTE_LIMIT).into_owned(), ..notice };
        queue.waiting.push_back(Waiting { target: target.clone(), notice, published: now });
        if queue.needs_another_sender(now) {
            queue.senders += 1;
            drop(queue);
            self.tasks.spawn_on(Sender(Some(target.backend.clone())).run(), &runtime);
        }
    }

    /// Waits until all are sent, or `patience` is over.
    pub(crate) async fn flush(&self, patience: Duration) {
        tokio::time::timeout(patience, self.tasks.wait()).await.ok();
    }
}

/// A task that works the queue off. It counts in `Queue::senders` for as long as it has the backend.
struct Sender(Option<Arc<Backend>>);

impl Sender {
    async fn run(mut self) {
        while let Some(event) = self.next() {
            send(event).await;
        }
    }

    fn next(&mut self) -> Option<Waiting> {
        let backend = self.0.take()?;
        let mut queue = lock(&backend.events.queue);
        let next = queue.waiting.pop_front();
        match next {
            Some(_) => self.0 = Some(backend.clone()),
            // Under the same lock, so that no event is published between the two and left behind.
            None => *queue = Queue { waiting: VecDeque::new(), senders: queue.senders - 1 },
        }
        next
    }
}

impl Drop for Sender {
    /// Its runtime has ended. Events hold the backend that holds them, so they must not stay with nobody to send them.
    fn drop(&mut self) {
        let Some(mut queue) = self.0.as_ref().map(|backend| lock(&backend.events.queue)) else { return };
        queue.senders -= 1;
        if queue.senders == 0 {
            queue.waiting.clear();
        }
    }
}

async fn send(Waiting { target, notice, published }: Waiting) {
    let events = &target.backend.events;
    // Events of cluster-scoped objects are accepted only here and in kube-system.
    let namespace = target.namespace.as_deref().unwrap_or("default");
    let request = Request::new(format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"));
    let body =
        body(&target, &notice, events.pod_name.as_deref(), published).map_err(request::Error::SerializeBody);
    match target.backend.api.send(body.and_then(|body| request.create(&PostParams::default(), body))).await {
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

fn body(target: &Target, notice: &Notice, instance: Option<&str>, now: Now) -> serde_json::Result<Vec<u8>> {
    let Target { backend, resource, namespace, name, uid } = target;
    let controller = match &backend.manager {
        manager if crate::model::is_valid_type(manager) && manager.len() <= 63 => manager,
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
        note: &notice.note,
        reporting_instance: clip(instance.unwrap_or(controller), FIELD_LIMIT),
        reporting_controller: controller,
    })
}

/// Objects' names may have colons and 253 characters. An event's may not.
fn dns_label(name: &str, limit: usize) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let label: String = name.chars().map(plain).take(limit).collect();
    Some(label.trim_matches('-')).filter(|label| !label.is_empty()).unwrap_or("unnamed").to_owned()
}
