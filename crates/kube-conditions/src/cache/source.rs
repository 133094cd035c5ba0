//! Listing and watching one kind, through outages, silent connections and restores of etcd.
//!
//! kube's `watcher` needs a `Client`, which a test can't replace. It also waits five minutes on a silent
//! connection, and for ever on a version that a restore has undone.

use super::metadata::Metadata;
use crate::store::{
    Backend,
    api::{self, Lines},
    version::predates,
};
use futures::StreamExt;
use kube::{
    api::{ApiResource, ListParams, WatchParams},
    core::{ListMeta, Status},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// The server ends each watch after this long. One that says nothing for `SILENCE` has a dead connection.
const WATCH_SECONDS: u32 = 40;
const SILENCE: Duration = Duration::from_secs(45);
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// An API server that is starting refuses for a moment, and that calls for no cure.
const STARTING_SERVER: Duration = Duration::from_secs(5);
/// A page is held whole, and `kubectl apply` copies a whole Secret into its metadata. So pages of
/// metadata begin small, and grow while they stay under `PAGE_BYTES`.
const SMALLEST_PAGE: usize = 20;
const LARGEST_PAGE: usize = 500;
const PAGE_BYTES: usize = 1 << 20;

/// One kind, in one namespace or in all.
pub(crate) struct Source {
    pub(crate) backend: Arc<Backend>,
    pub(crate) kind: Arc<ApiResource>,
    pub(crate) namespace: Option<String>,
    pub(crate) labels: Option<String>,
}

/// The form in which a watch gives its objects.
pub(crate) trait Item: DeserializeOwned + Send {
    /// Whether the server need send only the metadata.
    const IS_METADATA: bool;

    fn version(&self) -> Option<&str>;
}

impl Item for Metadata {
    const IS_METADATA: bool = true;

    fn version(&self) -> Option<&str> {
        self.0.resource_version.as_deref()
    }
}

/// What [`Source::follow`] reports.
pub(crate) enum Change<T> {
    /// A list begins. When it has ended, it replaces all that was known.
    ListBegan,
    Listed(Vec<T>),
    ListEnded,
    /// From now on changes are heard.
    Watching,
    Applied(T),
    Deleted(T),
    /// Another try has failed, for a cause that is worth telling.
    Blocked(Obstacle),
}

/// A request that failed.
pub(crate) struct Obstacle {
    pub(crate) verb: &'static str,
    pub(crate) error: kube::Error,
}

/// One page of a list.
#[derive(Deserialize)]
pub(crate) struct Page<T> {
    pub(crate) metadata: ListMeta,
    pub(crate) items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Where a watch goes on.
#[derive(Default)]
struct Position {
    /// `None`: list first.
    version: Option<String>,
    /// The last try ended badly, so the server may have been restored, or may still refuse.
    is_in_doubt: bool,
}

/// The tries in a row that have failed.
struct Failures {
    since: Instant,
    /// Since when the server has been there, and has said no.
    refused_since: Option<Instant>,
}

impl Obstacle {
    /// The server's status code, unless the request didn't get through to a server that works.
    pub(crate) fn refusal(&self) -> Option<u16> {
        match &self.error {
            kube::Error::Api(status) if !matches!(status.code, 429 | 502..=504) => Some(status.code),
            _ => None,
        }
    }
}

impl Source {
    /// For the log: "watching secrets in all namespaces".
    pub(crate) fn subject(&self) -> String {
        format!("watching {} in {}", self.kind.plural, self.namespace.as_deref().unwrap_or("all namespaces"))
    }

    /// Reports the objects and all their changes, and never ends.
    pub(crate) async fn follow<T: Item>(&self, mut report: impl FnMut(Change<T>) + Send) {
        let (mut position, mut has_watched) = (Position::default(), false);
        let mut failures: Option<Failures> = None;
        loop {
            let began = Instant::now();
            let mut is_watching = false;
            let note = |change| {
                is_watching |= matches!(change, Change::Watching);
                report(change);
            };
            let ended = self.list_and_watch(&mut position, note).await;
            has_watched |= is_watching;
            if is_watching && began.elapsed() > STARTING_SERVER {
                failures = None;
            }
            if ended.is_ok() && !position.is_in_doubt {
                continue;
            }
            let is_first = failures.is_none();
            let failures = failures.get_or_insert(Failures { since: Instant::now(), refused_since: None });
            if let Err(obstacle) = ended {
                position.is_in_doubt = true;
                failures.refused_since =
                    obstacle.refusal().map(|_| failures.refused_since.unwrap_or_else(Instant::now));
                let may_pass =
                    is_first || failures.refused_since.is_some_and(|since| since.elapsed() < STARTING_SERVER);
                if !(has_watched && may_pass) {
                    report(Change::Blocked(obstacle));
                }
            }
            sleep(self.pause_after(failures.since.elapsed())).await;
        }
    }

    /// A tenth of the time so far, so that a short outage ends soon and a long one costs few requests.
    pub(crate) fn pause_after(&self, failing_for: Duration) -> Duration {
        self.backend.clock.now().jitter((failing_for / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    /// Finds out whether the kind may be listed and watched, and transfers no object.
    #[cfg(feature = "operator")]
    pub(crate) async fn probe(&self) -> Result<(), Obstacle> {
        self.open::<Metadata>(&self.current_version().await?).await.map(drop)
    }

    /// Runs one watch until it ends, after a list if one is needed.
    async fn list_and_watch<T: Item>(
        &self,
        position: &mut Position,
        mut report: impl FnMut(Change<T>),
    ) -> Result<(), Obstacle> {
        if let Some(version) = &position.version
            && position.is_in_doubt
            && predates(&self.current_version().await?, version)
        {
            // etcd was restored. The server would take our version for one that is yet to come, and wait for it.
            position.version = None;
        }
        let version = match &position.version {
            Some(version) => version,
            None => position.version.insert(self.list(&mut report).await?),
        };
        let opened = self.open::<T>(version).await;
        let is_lost = |obstacle: &Obstacle| obstacle.refusal() == Some(410) || is_silence(&obstacle.error);
        let mut lines =
            opened.inspect_err(|obstacle| drop(position.version.take_if(|_| is_lost(obstacle))))?;
        report(Change::Watching);

        let began = Instant::now();
        let failed = |error| Obstacle { verb: "watch", error };
        loop {
            let line = match timeout(SILENCE, lines.next()).await {
                Ok(Some(line)) => line.map_err(|error| failed(kube::Error::ReadEvents(error)))?,
                Ok(None) => break,
                // A new watch may be as silent, so only a list is sure to show what was missed.
                Err(_) => {
                    position.version = None;
                    break;
                }
            };
            match read_event(&line, &mut position.version) {
                Ok(change) => change.into_iter().for_each(&mut report),
                Err(kube::Error::Api(status)) if status.code == 410 => {
                    position.version = None;
                    break;
                }
                Err(error) => return Err(failed(error)),
            }
        }
        position.is_in_doubt = began.elapsed() + STARTING_SERVER < Duration::from_secs(WATCH_SECONDS.into());
        Ok(())
    }

    /// Gives the version that the list is at.
    async fn list<T: Item>(&self, report: &mut impl FnMut(Change<T>)) -> Result<String, Obstacle> {
        report(Change::ListBegan);
        let mut size = if T::IS_METADATA { SMALLEST_PAGE } else { LARGEST_PAGE };
        let mut params = ListParams { label_selector: self.labels.clone(), ..ListParams::default() };
        loop {
            params.limit = Some(size as u32);
            let (page, bytes) = self.page::<T>(&params).await?;
            report(Change::Listed(page.items.unwrap_or_default()));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                report(Change::ListEnded);
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
            size = (size * PAGE_BYTES / bytes.max(1)).min(size * 4).clamp(SMALLEST_PAGE, LARGEST_PAGE);
        }
    }

    /// From a list that no object can be in.
    async fn current_version(&self) -> Result<String, Obstacle> {
        let mut params =
            ListParams::default().fields("metadata.name=kube-conditions.no-such-object").limit(1);
        params.label_selector = self.labels.clone();
        Ok(self.page::<Metadata>(&params).await?.0.metadata.resource_version.unwrap_or_default())
    }

    /// With its size in bytes.
    async fn page<T: Item>(&self, params: &ListParams) -> Result<(Page<T>, usize), Obstacle> {
        let collection = api::collection(&self.kind, self.namespace.as_deref());
        let request = if T::IS_METADATA { collection.list_metadata(params) } else { collection.list(params) };
        let read = async {
            let text = self.backend.api.send_idempotent(request, &*self.backend.clock).await?;
            Ok((serde_json::from_str(&text).map_err(kube::Error::SerdeError)?, text.len()))
        };
        read.await.map_err(|error| Obstacle { verb: "list", error })
    }

    async fn open<T: Item>(&self, version: &str) -> Result<Lines, Obstacle> {
        let collection = api::collection(&self.kind, self.namespace.as_deref());
        let params = WatchParams { label_selector: self.labels.clone(), ..WatchParams::default() }
            .timeout(WATCH_SECONDS);
        let request = if T::IS_METADATA {
            collection.watch_metadata(&params, version)
        } else {
            collection.watch(&params, version)
        };
        let open = async {
            let opening = self.backend.api.watch(request.map_err(kube::Error::BuildRequest)?);
            timeout(OPENING_TIMEOUT, opening).await.map_err(|silence| kube::Error::Service(silence.into()))?
        };
        open.await.map_err(|error| Obstacle { verb: "watch", error })
    }
}

fn is_silence(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Service(cause) if cause.is::<tokio::time::error::Elapsed>())
}

/// Moves `version` on. A bookmark is no change.
fn read_event<T: Item>(line: &str, version: &mut Option<String>) -> kube::Result<Option<Change<T>>> {
    fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> kube::Result<T> {
        serde_json::from_str(json).map_err(kube::Error::SerdeError)
    }
    let WatchEvent { r#type, object } = parse(line)?;
    match r#type {
        "ERROR" => Err(kube::Error::Api(parse::<Status>(object.get())?.boxed())),
        "BOOKMARK" => {
            *version = parse::<Metadata>(object.get())?.0.resource_version;
            Ok(None)
        }
        _ => {
            let object: T = parse(object.get())?;
            *version = object.version().map(str::to_owned);
            Ok(Some(if r#type == "DELETED" { Change::Deleted(object) } else { Change::Applied(object) }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{
        api::{Api, Reply, Request},
        clock::SystemClock,
    };
    use futures::stream;
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;
    use std::sync::atomic::{AtomicU64, Ordering};

    /// It has no objects, and breaks each watch off after ten seconds.
    struct Server {
        version: AtomicU64,
    }

    impl Api for Server {
        fn request(&self, _: Request) -> Reply<'_> {
            let version = self.version.load(Ordering::SeqCst).to_string();
            Box::pin(async move { Ok(json!({"metadata": {"resourceVersion": version}}).to_string()) })
        }

        fn watch(&self, _: Request) -> Reply<'_, Lines> {
            let broken =
                stream::once(sleep(Duration::from_secs(10))).map(|()| Err(std::io::Error::other("reset")));
            Box::pin(async { Ok(broken.boxed()) })
        }

        fn client(&self) -> kube::Client {
            unreachable!("a watch needs no client")
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_broken_watch_lists_again_only_if_etcd_has_gone_back() {
        for (later_version, expected_lists) in [(120, 1), (100, 1), (80, 2)] {
            let server = Arc::new(Server { version: 100.into() });
            let backend = Arc::new(Backend::with(server.clone(), Arc::new(SystemClock), "test".into()));
            let kind = Arc::new(ApiResource::erase::<Secret>(&()));
            let (source, mut lists) = (Source { backend, kind, namespace: None, labels: None }, 0);
            let follow = source.follow(|change: Change<Metadata>| {
                if let Change::ListEnded = change {
                    lists += 1;
                    server.version.store(later_version, Ordering::SeqCst);
                }
            });
            timeout(Duration::from_secs(120), follow).await.unwrap_err();
            assert_eq!(lists, expected_lists, "at version {later_version}");
        }
    }
}
