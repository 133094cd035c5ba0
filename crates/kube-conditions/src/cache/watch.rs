//! One watch on one kind of children or dependencies.

use super::{
    metadata::{Metadata, controller, is_applied_by, is_of_kind},
    name::ObjectName,
    problems::{Problems, explain},
    source::{Change, Obstacle, Source},
    state::{Cached, Controlled, KindState, SelectionKey, Sighting, Subscriber},
    wakeups::Wakeups,
};
use crate::store::{Backend, lock};
use kube::{
    api::{ApiResource, ObjectMeta},
    core::Selector,
};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};
use tokio::{
    sync::{OwnedMutexGuard, watch},
    time::{Instant, timeout},
};

/// How long a pass waits for each page of the first list. After that it goes on without the cache.
const WAIT_FOR_PAGE: Duration = Duration::from_secs(5);
/// How long the cache is still used while the API server is away. No pass could do better meanwhile.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

/// What all watches of one reporter share.
pub(super) struct WatchContext {
    pub(super) backend: Arc<Backend>,
    pub(super) parent_kind: Arc<ApiResource>,
    pub(super) parent_is_namespaced: bool,
    pub(super) wakeups: Arc<Wakeups>,
    pub(super) problems: Problems,
}

/// Whether a watch can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    /// Nobody takes wake-ups, so the author's own `Controller` does the watching.
    Off,
    Starting,
    /// Any change from now on will be heard.
    Up,
    /// The kind's CRD is missing. Its subscribers are woken when it comes.
    NotInstalled,
    Forbidden,
    Down,
}

/// What passes and the watch's task share.
pub(crate) struct KindWatch {
    context: Arc<WatchContext>,
    state: Mutex<KindState>,
    availability: watch::Sender<Availability>,
    /// A lock for each object that a pass is reading.
    readers: Mutex<BTreeMap<ObjectName, Weak<tokio::sync::Mutex<()>>>>,
    /// The watch on all namespaces that was refused. It goes on trying for as long as this one stands in for it.
    _stands_in_for: Option<Arc<KindWatch>>,
}

/// A parent's interest in one object, or in many. It keeps the watch running.
pub(crate) struct Subscription {
    watch: Arc<KindWatch>,
    interest: Interest,
    parent: Subscriber,
}

enum Interest {
    Object(ObjectName),
    Kind,
    Selection(Box<SelectionKey>),
}

/// A request about a watched object. However it ends, what the watch has shown meanwhile is acted on.
pub(crate) struct PendingRequest<'a> {
    watch: &'a KindWatch,
    name: &'a ObjectName,
    reply: Cached,
}

impl KindWatch {
    pub(super) fn new(context: Arc<WatchContext>, stands_in_for: Option<Arc<Self>>) -> Self {
        let availability = watch::Sender::new(Availability::Off);
        Self {
            context,
            state: Mutex::default(),
            availability,
            readers: Mutex::default(),
            _stands_in_for: stands_in_for,
        }
    }

    pub(crate) fn availability(&self) -> Availability {
        *self.availability.borrow()
    }

    pub(super) async fn until_started(&self) {
        let mut progress = self.availability.subscribe();
        while *progress.borrow_and_update() == Availability::Starting {
            if Box::pin(timeout(WAIT_FOR_PAGE, progress.changed())).await.is_err() {
                self.availability.send_if_modified(|now| {
                    let is_starting = *now == Availability::Starting;
                    if is_starting {
                        *now = Availability::Down;
                    }
                    is_starting
                });
            }
        }
    }

    /// `None`: to the kind as a whole.
    pub(crate) fn subscribe(
        self: &Arc<Self>,
        name: Option<&ObjectName>,
        parent: &Subscriber,
    ) -> Subscription {
        lock(&self.state).subscribe(name, parent);
        let interest = name.cloned().map_or(Interest::Kind, Interest::Object);
        Subscription { watch: self.clone(), interest, parent: parent.clone() }
    }

    /// To the objects with these labels, in one namespace or in all.
    pub(crate) fn select(
        self: &Arc<Self>,
        namespace: Option<String>,
        selector: Selector,
        parent: &Subscriber,
    ) -> Subscription {
        let interest = Interest::Selection(Box::new(lock(&self.state).select(namespace, selector, parent)));
        Subscription { watch: self.clone(), interest, parent: parent.clone() }
    }

    pub(super) fn subscribers_of(&self, name: &ObjectName) -> Vec<Subscriber> {
        lock(&self.state).subscribers_of(name)
    }

    pub(crate) fn get(&self, name: &ObjectName) -> Cached {
        lock(&self.state).get(name)
    }

    pub(super) fn forget_contents(&self) {
        lock(&self.state).forget_contents();
    }

    pub(crate) fn controlled(&self, name: &ObjectName, parent_uid: &str) -> Option<Controlled> {
        lock(&self.state).controlled(name, parent_uid)
    }

    pub(crate) fn all_controlled(&self, parent_uid: &str) -> Vec<(ObjectName, Controlled)> {
        lock(&self.state).all_controlled(parent_uid)
    }

    pub(crate) async fn turn_to_read(&self, name: &ObjectName) -> OwnedMutexGuard<()> {
        let turn = {
            let mut readers = lock(&self.readers);
            readers.retain(|_, turn| turn.strong_count() > 0);
            let turn = readers.get(name).and_then(Weak::upgrade).unwrap_or_default();
            readers.insert(name.clone(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    pub(crate) fn begin_request<'a>(&'a self, name: &'a ObjectName) -> PendingRequest<'a> {
        lock(&self.state).begin_request(name);
        PendingRequest { watch: self, name, reply: Cached::Unknown }
    }

    /// The task that feeds it. With `is_optional`, a refusal isn't logged, since a narrower watch will be tried.
    pub(super) fn start(self: Arc<Self>, source: Source, is_optional: bool) -> impl Future<Output = ()> {
        self.availability.send_replace(Availability::Starting);
        async move {
            let mut blocked_since = None;
            source
                .follow(|change: Change<Metadata>| match change {
                    Change::ListBegan => lock(&self.state).begin_list(),
                    Change::Listed(page) => {
                        for Metadata(object) in &page {
                            let state = &mut *lock(&self.state);
                            state.on_listed(self.sighting(object, true));
                            self.wake(state.newly_selecting(object));
                        }
                        self.availability.send_modify(|_| {});
                    }
                    Change::ListEnded => {
                        let changed = lock(&self.state).end_list();
                        // The passes that wait for a first list have read nothing yet.
                        if self.availability() != Availability::Starting {
                            self.wake(changed);
                        }
                    }
                    Change::Watching => {
                        blocked_since = None;
                        self.context.problems.clear(&source.subject());
                        self.set_availability(Availability::Up);
                    }
                    Change::Applied(object) => self.on_event(&object.0, true),
                    Change::Deleted(object) => self.on_event(&object.0, false),
                    Change::Blocked(obstacle) => {
                        self.log(&source, &obstacle, is_optional);
                        self.on_obstacle(&obstacle, blocked_since.get_or_insert_with(Instant::now).elapsed());
                    }
                })
                .await;
        }
    }

    fn log(&self, source: &Source, obstacle: &Obstacle, is_optional: bool) {
        let meanwhile = match obstacle.refusal() {
            Some(403) if is_optional => return,
            Some(404) => "A pass follows when it comes",
            _ => "Until then, passes poll it",
        };
        let problem = format!("{}. {meanwhile}", explain(&source.kind, obstacle.verb, &obstacle.error));
        self.context.problems.set(&source.subject(), problem, &obstacle.error.to_string());
    }

    fn on_obstacle(&self, obstacle: &Obstacle, blocked_for: Duration) {
        let was_up = self.availability() == Availability::Up;
        match obstacle.refusal() {
            Some(403) => self.set_availability(Availability::Forbidden),
            Some(404) => self.set_availability(Availability::NotInstalled),
            None if was_up && blocked_for < OUTAGE_PATIENCE => {}
            // Nothing answers, so a pass could only fail, and warn the users of a healthy object.
            None if !matches!(obstacle.error, kube::Error::Api(_)) => {
                self.availability.send_modify(|now| *now = Availability::Down);
            }
            Some(_) | None => self.set_availability(Availability::Down),
        }
    }

    /// Each subscriber needs a pass to learn that it has to poll, or that its kind has come.
    fn set_availability(&self, new: Availability) {
        let old = self.availability.send_replace(new);
        if old != new && old != Availability::Starting {
            let subscribers = lock(&self.state).all_subscribers();
            self.wake(subscribers);
        }
    }

    fn on_event(&self, object: &ObjectMeta, exists: bool) {
        let state = &mut *lock(&self.state);
        self.wake(state.on_event(self.sighting(object, exists)));
        self.wake(state.newly_selecting(object));
    }

    fn sighting(&self, object: &ObjectMeta, exists: bool) -> Sighting {
        let WatchContext { backend, parent_kind, parent_is_namespaced, .. } = &*self.context;
        let version = object.resource_version.clone().unwrap_or_default();
        let parent = controller(object).filter(|owner| exists && is_of_kind(owner, parent_kind));
        Sighting {
            name: ObjectName::of(object),
            version: version.parse().ok(),
            controlled: parent.map(|parent| Controlled {
                parent: ObjectName {
                    namespace: object.namespace.clone().filter(|_| *parent_is_namespaced),
                    name: parent.name.clone(),
                },
                parent_uid: parent.uid.as_str().into(),
                version,
                is_applied_and_live: is_applied_by(object, &backend.manager)
                    && object.deletion_timestamp.is_none(),
            }),
        }
    }

    fn wake(&self, parents: Vec<Subscriber>) {
        for parent in parents {
            self.context.wakeups.wake_by_name(&parent);
        }
    }
}

impl Subscription {
    pub(crate) fn is_to(&self, watch: &Arc<KindWatch>) -> bool {
        Arc::ptr_eq(&self.watch, watch)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = lock(&self.watch.state);
        match &self.interest {
            Interest::Object(name) => state.unsubscribe(Some(name), &self.parent),
            Interest::Kind => state.unsubscribe(None, &self.parent),
            Interest::Selection(key) => state.unselect(key),
        }
    }
}

impl PendingRequest<'_> {
    pub(crate) fn end(mut self, reply: Cached) {
        self.reply = reply;
    }
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        let woken = lock(&self.watch.state).end_request(self.name, std::mem::take(&mut self.reply));
        self.watch.wake(woken);
    }
}
