//! Following objects as they change: by watch where that is allowed, else by polling.
//!
//! kube's `watcher` needs the verbs list and watch, and parses every object of a list strictly.

use std::{collections::HashMap, pin::pin, rc::Rc, time::Duration};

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

use super::{Cause, Cluster, Query, RequestError};
use crate::item::{Identity, Item};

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

/// What a feed says. Its first changes are all that exists, and may be none. It ends after an error,
/// unless that [is transient](RequestError::is_transient).
pub(crate) struct Update {
    pub(crate) feed: usize,
    pub(crate) changes: Result<Vec<Change>, RequestError>,
    /// Whether the changes come from a list, which skips the versions between.
    pub(crate) is_listing: bool,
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
        spawn_local(Follower { cluster, query, feed, sender, known: HashMap::new(), may_list: true }.run());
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
    query: Query,
    feed: usize,
    sender: mpsc::Sender<Update>,
    known: HashMap<Identity, Rc<Item>>,
    may_list: bool,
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
                        watch_permit.take_if(|_| matches!(error.code(), Some(403 | 405)));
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
                let is_final = !error.is_transient();
                self.send(Err(error), false).await;
                if is_final {
                    return;
                }
            }
            sleep_until(began + PACE).await;
        }
    }

    /// Reads everything, reports how it differs from what was known, and returns the version to watch from.
    async fn list(&mut self) -> Result<Option<String>, RequestError> {
        let (cluster, query) = (&self.cluster, &self.query);
        let page = match self.may_list {
            true => cluster.list(query).await,
            false => cluster.get_each(query).await,
        };
        let page = match page {
            // Named objects can still be read by a user who may only get them.
            Err(error)
                if self.may_list
                    && !query.names.is_empty()
                    && matches!(error.code(), Some(400 | 403 | 405)) =>
            {
                self.may_list = false;
                cluster.get_each(query).await?
            }
            // The CRD is not served yet, or is gone with all its objects.
            Err(error) if error.code() == Some(404) => Default::default(),
            other => other?,
        };

        let mut before = std::mem::take(&mut self.known);
        let mut changes = Vec::new();
        for item in page.items {
            self.known.extend(before.remove_entry(&item.identity()));
            self.apply(item, &mut changes);
        }
        changes.splice(..0, before.into_values().map(Change::Gone));
        self.send(Ok(changes), true).await;
        Ok(page.version)
    }

    /// Follows one watch to its end, and keeps `version` at the last one seen.
    async fn watch(&mut self, version: &mut String) -> Result<(), RequestError> {
        let (cluster, attempt) = (self.cluster.clone(), self.query.attempt("watch", None));
        let failed = |cause: Cause| RequestError { attempt: attempt.clone(), cause };
        let mut params = WatchParams::default().timeout(WATCH_SECONDS);
        (params.label_selector, params.field_selector) =
            (self.query.labels.clone(), self.query.field_selector());
        let watch = if self.query.is_for_metadata() { Request::watch_metadata } else { Request::watch };
        let request = watch(&self.query.request(), &params, version).map_err(|error| failed(error.into()))?;
        let events = {
            let _permit = cluster.requests.acquire().await;
            cluster.in_time(cluster.client.request_events::<Box<RawValue>>(request)).await.map_err(failed)?
        };
        // The reader learns that any trouble is over.
        self.send(Ok(Vec::new()), false).await;

        let mut events = pin!(events);
        while let Ok(Some(event)) = timeout(WATCH_LIMIT, events.next()).await {
            let (text, is_gone) = match event.map_err(|error| failed(error.into()))? {
                WatchEvent::Added(text) | WatchEvent::Modified(text) => (text, false),
                WatchEvent::Deleted(text) => (text, true),
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(failed(Cause::Refused(status))),
            };
            *version = crate::item::field(text.get(), &["metadata", "resourceVersion"]);
            let mut changes = Vec::new();
            for item in cluster.items(&self.query, &[text]).await {
                if is_gone {
                    self.known.remove(&item.identity());
                    changes.push(Change::Gone(Rc::new(item)));
                } else {
                    self.apply(item, &mut changes);
                }
            }
            self.send(Ok(changes), false).await;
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

    async fn send(&self, changes: Result<Vec<Change>, RequestError>, is_listing: bool) {
        _ = self.sender.send(Update { feed: self.feed, changes, is_listing }).await;
    }
}
