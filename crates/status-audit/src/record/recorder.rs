//! The watches and the reading of the audit log that fill the traces.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, TypeMeta},
    runtime::{WatchStreamExt, watcher},
};
use kube_conditions_testkit::AuditLog;
use serde_json::json;
use tokio::task::JoinSet;

use super::{Reader, Time, Trace};
use crate::stand_ins;

/// Kinds that are bookkeeping and no children, or that show the same objects as another kind.
const NOT_RECORDED: [(&str, &str); 5] = [
    ("", "Endpoints"),
    ("apps", "ControllerRevision"),
    ("coordination.k8s.io", "Lease"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("events.k8s.io", "Event"),
];

/// Keeps a [`Trace`] for each namespace that it is given, until it is dropped.
pub(crate) struct Recorder {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

struct Shared {
    started: Instant,
    reader: Reader,
    traces: Mutex<BTreeMap<String, Trace>>,
}

impl Recorder {
    /// Returns once each kind has been listed, so that no later version is missed.
    pub(crate) async fn start(
        client: &Client,
        kinds: impl Iterator<Item = ApiResource>,
        reader: Reader,
        log: AuditLog,
        operator: Option<String>,
    ) -> Self {
        let shared = Arc::new(Shared { started: Instant::now(), reader, traces: Mutex::default() });
        let mut tasks = JoinSet::new();
        let (listing, mut all_listed) = tokio::sync::mpsc::channel::<()>(1);
        for kind in kinds.filter(|kind| !NOT_RECORDED.contains(&(&kind.group, &kind.kind))) {
            let listing = listing.clone();
            tasks.spawn(shared.clone().watch(client.clone(), kind, move || drop(listing)));
        }
        tasks.spawn(shared.clone().follow_requests(log, operator));
        drop(listing);
        // A kind that can't be listed, as one of an aggregated API without its server, must not hold the audit up.
        _ = tokio::time::timeout(Duration::from_secs(30), all_listed.recv()).await;
        Self { shared, _tasks: tasks }
    }

    pub(crate) fn now(&self) -> Time {
        self.shared.started.elapsed()
    }

    /// Reads or adds to the trace of a namespace, whose recording begins with the first call.
    pub(crate) fn with<T>(&self, namespace: &str, action: impl FnOnce(&mut Trace) -> T) -> T {
        let mut traces = self.shared.traces();
        let trace = traces.entry(namespace.to_owned()).or_default();
        trace.now = self.now();
        action(trace)
    }

    pub(crate) fn all(&self) -> Vec<Trace> {
        let mut traces = self.shared.traces();
        traces.values_mut().for_each(|trace| trace.now = self.now());
        traces.values().cloned().collect()
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.shared.reader
    }
}

impl Shared {
    fn traces(&self) -> MutexGuard<'_, BTreeMap<String, Trace>> {
        self.traces.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn watch(self: Arc<Self>, client: Client, kind: ApiResource, on_first_list: impl FnOnce()) {
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
        let mut events = pin!(watcher(api, watcher::Config::default()).default_backoff());
        let (mut on_first_list, mut listed) = (Some(on_first_list), BTreeSet::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(object)) => {
                    if self.add(&kind, &object, false) {
                        stand_ins::provide(&client, &kind, &object).await;
                    }
                }
                Ok(watcher::Event::Delete(object)) => {
                    if let Some(trace) = self.traces().get_mut(&object.namespace().unwrap_or_default()) {
                        trace.mark_gone(self.started.elapsed(), |it| {
                            Some(it.uid()) == object.metadata.uid.as_deref()
                        });
                    }
                }
                Ok(watcher::Event::Init) => listed.clear(),
                Ok(watcher::Event::InitApply(object)) => {
                    listed.extend(object.uid());
                    self.add(&kind, &object, true);
                }
                Ok(watcher::Event::InitDone) => {
                    for trace in self.traces().values_mut() {
                        trace.mark_gone(self.started.elapsed(), |it| {
                            let is_of_kind =
                                it.kind() == kind.kind && it.first().json["apiVersion"] == kind.api_version;
                            is_of_kind && !listed.contains(it.uid())
                        });
                    }
                    on_first_list.take().into_iter().for_each(|notify| notify());
                }
                // The watcher resumes, or lists again.
                Err(_) => {}
            }
        }
    }

    /// Says whether the object is in a recorded namespace.
    fn add(&self, kind: &ApiResource, object: &DynamicObject, follows_gap: bool) -> bool {
        let mut traces = self.traces();
        let Some(trace) = traces.get_mut(&object.namespace().unwrap_or_default()) else { return false };
        let by_kubernetes = |entry: &_| json!(entry)["manager"] == "kube-controller-manager";
        if kind.kind == "Event" && object.managed_fields().iter().any(by_kubernetes) {
            return false;
        }
        // The items of a list of a built-in kind have no type.
        let types = Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
        let version =
            self.reader.read(json!(DynamicObject { types, ..object.clone() }), self.started.elapsed());
        trace.add(super::Version { follows_gap, ..version });
        true
    }

    async fn follow_requests(self: Arc<Self>, mut log: AuditLog, operator: Option<String>) {
        loop {
            // The log is unreadable only while its plane is being removed.
            for request in log.take_entries().unwrap_or_default() {
                let mut traces = self.traces();
                let Some(trace) = request.namespace().and_then(|it| traces.get_mut(it)) else { continue };
                trace.is_visited |= Some(request.user()) == operator.as_deref();
                let controller = operator.as_deref().unwrap_or("system:kube-controller-manager");
                if trace.expects_refusals
                    && request.user() == controller
                    && request.is_write()
                    && request.code() == 403
                {
                    trace.refused.get_or_insert(self.started.elapsed());
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
