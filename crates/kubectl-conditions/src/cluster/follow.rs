//! Following objects as they change: by watch where that is allowed, else by polling.
//!
//! kube's `watcher` needs the verbs list and watch, and parses every object of a list strictly.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures::StreamExt;
use kube::{
    api::{WatchEvent, WatchParams},
    core::Request,
};
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc,
    task::spawn_local,
    time::{Instant, sleep_until, timeout},
};

use super::{Cluster, ErrorKind, Query, RequestError, query::Page};
use crate::{
    item::{Identity, Item},
    json::field,
};

/// The least time between two requests for one query, be they polls or retries.
const PACE: Duration = Duration::from_secs(1);
const WATCH_SECONDS: u32 = 120;
/// A watch that is silent for longer has lost its connection, or the server would have ended it.
const WATCH_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);

pub(crate) enum Change {
    Applied(Rc<Item>),
    /// With the last state that was seen.
    Gone(Rc<Item>),
}

/// What a feed says. Its first changes are all that exists, and may be none.
pub(crate) struct Update {
    pub(crate) feed: usize,
    pub(crate) changes: Result<Vec<Change>, RequestError>,
    /// Whether the changes come from a list, which skips the versions between.
    pub(crate) is_listing: bool,
    /// Whether the feed ends with this error. After any other it tries again.
    pub(crate) is_last: bool,
}

pub(crate) struct Feeds {
    cluster: Rc<Cluster>,
    pub(crate) queries: Vec<Query>,
    sender: mpsc::Sender<Update>,
    receiver: mpsc::Receiver<Update>,
}

impl Feeds {
    pub(crate) fn new(cluster: &Rc<Cluster>) -> Self {
        let (sender, receiver) = mpsc::channel(64);
        Self { cluster: cluster.clone(), queries: Vec::new(), sender, receiver }
    }

    /// Starts to follow `query`, and returns its index in `queries`.
    pub(crate) fn add(&mut self, query: Query) -> usize {
        let feed = self.queries.len();
        self.queries.push(query.clone());
        let (cluster, sender) = (self.cluster.clone(), self.sender.clone());
        let follower = Follower {
            cluster,
            names: query.names.iter().cloned().collect(),
            query,
            feed,
            sender,
            known: HashMap::new(),
            may_list: true,
            has_read: false,
            has_watched: false,
        };
        spawn_local(follower.run());
        feed
    }

    pub(crate) async fn next(&mut self) -> Update {
        match self.receiver.recv().await {
            Some(update) => update,
            None => std::future::pending().await,
        }
    }
}

struct Follower {
    cluster: Rc<Cluster>,
    /// Its version changes if the cluster stops serving that.
    query: Query,
    /// The names of `query`, for quick look-ups.
    names: HashSet<String>,
    feed: usize,
    sender: mpsc::Sender<Update>,
    known: HashMap<Identity, Rc<Item>>,
    may_list: bool,
    /// Whether a list or get has succeeded. From then on a refusal is an outage: an API server that is starting
    /// answers 403 until it has read the roles, and a chart may be making a role binding anew.
    has_read: bool,
    /// Whether a watch has succeeded. From then on a refused watch is tried again, and not replaced by polling.
    has_watched: bool,
}

/// What became of the kind, after a 404.
enum Served {
    AsBefore,
    /// At another version, which the query now has.
    Moved,
    NoMore,
}

impl Follower {
    async fn run(mut self) {
        let cluster = self.cluster.clone();
        let mut watch_permit = cluster.watches.try_acquire().ok();
        // Where a watch would go on from. With none, the next step is a list.
        let mut version = None;
        loop {
            let began = Instant::now();
            let result = match &mut version {
                Some(from) if watch_permit.is_some() => match self.watch(from).await {
                    Err(error) if error.code().is_some() => {
                        // After a 410, or any other refusal, only a list can say what was missed.
                        version = None;
                        watch_permit
                            .take_if(|_| !self.has_watched && matches!(error.code(), Some(403 | 405)));
                        Ok(())
                    }
                    other => other,
                },
                _ => match self.list().await {
                    Ok(listed) if listed.is_some() && watch_permit.is_some() => {
                        version = listed;
                        continue;
                    }
                    other => other.map(drop),
                },
            };
            if let Err(error) = result {
                let is_outage =
                    error.code() == Some(404) || (self.has_read && matches!(error.code(), Some(401 | 403)));
                let is_last = !error.is_transient() && !is_outage;
                _ = self
                    .sender
                    .send(Update { feed: self.feed, changes: Err(error), is_listing: false, is_last })
                    .await;
                if is_last {
                    return;
                }
            }
            if self.sender.is_closed() {
                return;
            }
            sleep_until(began + PACE).await;
        }
    }

    /// The query for a list or a watch, which can't select several names.
    fn unnamed(&self) -> Query {
        let names = if self.names.len() == 1 { self.query.names.clone() } else { Vec::new() };
        Query { names, ..self.query.clone() }
    }

    fn is_wanted(&self, item: &Item) -> bool {
        self.names.is_empty() || item.object.name().is_some_and(|name| self.names.contains(name))
    }

    /// Reads everything, reports how it differs from what was known, and returns the version to watch from.
    async fn list(&mut self) -> Result<Option<String>, RequestError> {
        let page = match self.read().await {
            Err(error) if error.code() == Some(404) => match self.rediscover().await? {
                Served::AsBefore => return Err(error),
                Served::Moved => self.read().await?,
                // Its objects went with it.
                Served::NoMore => Page::default(),
            },
            // The 404 of a get doesn't say whether the object has gone, or the version.
            Ok(page) if !self.may_list && page.items.len() < self.known.len() => {
                match self.rediscover().await? {
                    Served::Moved => self.read().await?,
                    Served::AsBefore | Served::NoMore => page,
                }
            }
            other => other?,
        };
        self.has_read = true;

        let mut before = std::mem::take(&mut self.known);
        let mut changes = Vec::new();
        for item in page.items {
            if self.is_wanted(&item) {
                self.known.extend(before.remove_entry(&item.identity()));
                self.apply(item, &mut changes);
            }
        }
        changes.splice(..0, before.into_values().map(Change::Gone));
        self.send(changes, true).await;
        Ok(page.version)
    }

    async fn read(&mut self) -> Result<Page, RequestError> {
        if self.may_list {
            match self.cluster.list(&self.unnamed()).await {
                // Named objects can still be read by a user who may only get them.
                Err(error)
                    if !self.has_read
                        && !self.names.is_empty()
                        && matches!(error.code(), Some(400 | 403 | 405)) =>
                {
                    self.may_list = false;
                }
                other => return other,
            }
        }
        self.cluster.get_each(&self.query).await
    }

    async fn rediscover(&mut self) -> Result<Served, RequestError> {
        let (discovery, old) = (self.cluster.discover().await?, self.query.resource.clone());
        Ok(match discovery.by_kind(&old.api_version(), &old.kind) {
            Some(resource) if resource.version == old.version => Served::AsBefore,
            Some(resource) => {
                self.query.resource = resource;
                Served::Moved
            }
            None if discovery.is_down(&old.group) => Served::AsBefore,
            // A CRD that serves no version still keeps its objects.
            None if matches!(self.cluster.crd(&old).await, Ok(Some(_))) => Served::AsBefore,
            None => Served::NoMore,
        })
    }

    /// Follows one watch to its end, and keeps `version` at the last one seen.
    async fn watch(&mut self, version: &mut String) -> Result<(), RequestError> {
        let (cluster, attempt) = (self.cluster.clone(), self.query.attempt("watch", None));
        let failed = |cause: ErrorKind| RequestError { attempt: attempt.clone(), cause };
        let mut params = WatchParams::default().timeout(WATCH_SECONDS);
        (params.label_selector, params.field_selector) =
            (self.query.labels.clone(), self.query.field_selector());
        let watch = if self.query.is_for_metadata() { Request::watch_metadata } else { Request::watch };
        let request = watch(&self.query.request(), &params, version).map_err(|error| failed(error.into()))?;
        let events = {
            let _permit = cluster.requests.acquire().await;
            cluster.in_time(cluster.client.request_events::<Box<RawValue>>(request)).await.map_err(failed)?
        };
        // An empty update tells the reader that any outage is over.
        self.send(Vec::new(), false).await;
        self.has_watched = true;
        let query = self.unnamed();

        let mut events = pin!(events);
        while let Ok(Some(event)) = timeout(WATCH_LIMIT, events.next()).await {
            let (text, is_gone) = match event.map_err(|error| failed(error.into()))? {
                WatchEvent::Added(text) | WatchEvent::Modified(text) => (text, false),
                WatchEvent::Deleted(text) => (text, true),
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(failed(ErrorKind::Refused(status))),
            };
            *version = field(text.get(), &["metadata", "resourceVersion"]);
            let mut changes = Vec::new();
            for item in cluster.items(&query, &[text]).await {
                if !self.is_wanted(&item) {
                    continue;
                }
                if is_gone {
                    self.known.remove(&item.identity());
                    changes.push(Change::Gone(Rc::new(item)));
                } else {
                    self.apply(item, &mut changes);
                }
            }
            self.send(changes, false).await;
        }
        Ok(())
    }

    fn apply(&mut self, item: Item, changes: &mut Vec<Change>) {
        let item = Rc::new(item);
        let version = |item: &Item| item.field::<Option<String>>(&["metadata", "resourceVersion"]);
        match self.known.insert(item.identity(), item.clone()) {
            Some(old) if old.object.uid() != item.object.uid() => changes.push(Change::Gone(old)),
            Some(old)
                if old.verdict == item.verdict
                    && version(&old).is_some_and(|v| Some(v) == version(&item)) =>
            {
                return;
            }
            _ => {}
        }
        changes.push(Change::Applied(item));
    }

    async fn send(&self, changes: Vec<Change>, is_listing: bool) {
        _ = self
            .sender
            .send(Update { feed: self.feed, changes: Ok(changes), is_listing, is_last: false })
            .await;
    }
}
