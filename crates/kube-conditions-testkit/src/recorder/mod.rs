//! Watching objects: to record their versions, or to wait for one.

mod log;
mod source;
mod wait;

use std::{fmt, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::{Api, Resource};
use tokio::{sync::watch, task::JoinHandle};

use crate::{Error, History, ObjectVersion, Result, error::During, poll::PATIENCE};
use log::Log;
use source::Source;
pub use wait::Wait;

const PRINTED_OBJECTS: usize = 20;

/// Records every version of an object, or of all objects of a kind, until it is dropped.
///
/// Through a restart of the API server it reads the versions that it missed back from etcd. Where it can't,
/// the history [says so](History::gaps). It runs as a task of the runtime that made it.
///
/// ```
/// # use k8s_openapi::api::apps::v1::Deployment;
/// use kube_conditions_testkit::{HistoryRecorder, Wait};
///
/// # async fn example(api: kube::Api<Deployment>) -> kube_conditions_testkit::Result<()> {
/// let recorder = HistoryRecorder::object(&api, "web").await?;
/// // … create the object …
/// Wait::on(&api, "web").condition("Available", "True").await?;
/// recorder.history().await?.assert_went("Available", &["False", "True"]);
/// # Ok(()) }
/// ```
pub struct HistoryRecorder {
    source: Source,
    log: watch::Receiver<Log>,
    task: JoinHandle<()>,
}

impl HistoryRecorder {
    /// Records the objects of this name, which need not exist yet. No write after the return is missed.
    pub async fn object<K: Resource + Clone>(api: &Api<K>, name: &str) -> Result<Self> {
        Self::start(source_of(api, Some(name))).await
    }

    /// Records all that `api` reaches: a kind in one namespace, or in the whole cluster.
    pub async fn all<K: Resource + Clone>(api: &Api<K>) -> Result<Self> {
        Self::start(source_of(api, None)).await
    }

    async fn start(source: Source) -> Result<Self> {
        let mut log = Log::default();
        log.absorb(list(&source).await?, Timestamp::now());
        let (sender, log) = watch::channel(log);
        Ok(Self { task: tokio::spawn(source.clone().follow(sender)), source, log })
    }

    /// The history, once the watch has caught up with what a list shows now.
    pub async fn history(&self) -> Result<History> {
        let present = list(&self.source).await?;
        let caught_up = |log: &Log| log.covers(&present).then(|| log.history.clone());
        self.until("the watch to catch up", PATIENCE, caught_up).await
    }

    /// The history as far as it has arrived. It sends no request, so it works while the API server is down.
    pub fn history_so_far(&self) -> History {
        self.log.borrow().history.clone()
    }

    /// Waits until `holds` is true of the objects that exist, each at its newest version, and returns them.
    ///
    /// For one object, [`Wait`] is simpler.
    pub async fn wait_until(
        &self,
        what: &str,
        timeout: Duration,
        mut holds: impl FnMut(&[ObjectVersion]) -> bool,
    ) -> Result<Vec<ObjectVersion>> {
        // What the watch has delivered may be from before the caller's last write.
        self.history().await?;
        self.until(what, timeout, |log| Some(log.live()).filter(|live| holds(live))).await
    }

    async fn until<T>(
        &self,
        what: &str,
        after: Duration,
        mut find: impl FnMut(&Log) -> Option<T>,
    ) -> Result<T> {
        let mut log = self.log.clone();
        let search = async {
            loop {
                if let Some(found) = find(&log.borrow_and_update()) {
                    return Some(found);
                }
                log.changed().await.ok()?;
                // Lets a burst of events be judged at once.
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(after, search).await.ok().flatten().ok_or_else(|| {
            let what = format!("{what}, at {}", self.source.describe());
            Error::Timeout { what, after, last: last_seen(&self.log.borrow()) }
        })
    }
}

fn source_of<K: Resource + Clone>(api: &Api<K>, name: Option<&str>) -> Source {
    Source { client: api.clone().into_client(), path: api.resource_url().into(), name: name.map(Into::into) }
}

async fn list(source: &Source) -> Result<log::Listing> {
    source.list(None).await.during(format_args!("list {}", source.describe()))
}

fn last_seen(log: &Log) -> String {
    let seen = match log.live().as_slice() {
        [] => "no such object exists".into(),
        [only] => {
            format!("{}the last status: {:#}", log.history.since(|it| it.uid() == only.uid()), only.status())
        }
        many => {
            let newest = many.iter().rev().take(PRINTED_OBJECTS).map(|version| format!("\n   {version:?}"));
            format!("{} objects exist; the last written:{}", many.len(), newest.collect::<String>())
        }
    };
    log.trouble.as_ref().map_or(seen.clone(), |trouble| format!("{seen}\nthe watch is down: {trouble}"))
}

impl Drop for HistoryRecorder {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl fmt::Debug for HistoryRecorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HistoryRecorder").field(&self.source.describe()).finish()
    }
}
