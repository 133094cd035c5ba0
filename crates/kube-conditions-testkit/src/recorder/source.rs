//! Listing and watching, through restarts of the API server.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::{
    Client, Error,
    api::{ListParams, VersionMatch, WatchEvent, WatchParams},
    core::Request,
};
use serde_json::Value;
use tokio::sync::watch::Sender;

use super::log::{Listing, Log};
use crate::ObjectVersion;

const EXPIRED: u16 = 410;
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// How many objects a replay may read in all, where a request counts as [`REQUEST_COST`] objects.
const REPLAY_BUDGET: u64 = 200_000;
const REQUEST_COST: u64 = 20;

/// A collection, or one name in it.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) client: Client,
    pub(super) path: String,
    pub(super) name: Option<String>,
}

impl Source {
    pub(super) fn describe(&self) -> String {
        self.name.as_ref().map_or_else(|| self.path.clone(), |name| format!("{}/{name}", self.path))
    }

    /// Lists the present, or the past at `revision`.
    pub(super) async fn list(&self, revision: Option<u64>) -> kube::Result<Listing> {
        let mut params = ListParams::default().fields(&self.selector());
        if let Some(revision) = revision {
            params = params.at(&revision.to_string()).matching(VersionMatch::Exact);
        }
        let request = Request::new(&self.path).list(&params).map_err(Error::BuildRequest)?;
        Ok(Listing::new(self.client.request(request).await?, Timestamp::now()))
    }

    /// Keeps `log` up to date, for ever.
    pub(super) async fn follow(self, log: Sender<Log>) {
        loop {
            let outcome = match self.watch(&log).await {
                Err(Error::Api(status)) if status.code == EXPIRED => {
                    self.replay(&log, oldest_watchable(&status.message)).await
                }
                outcome => outcome,
            };
            log.send_modify(|log| log.trouble = outcome.err().map(|error| error.to_string()));
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn watch(&self, log: &Sender<Log>) -> kube::Result<()> {
        let params = WatchParams::default().fields(&self.selector());
        let from = log.borrow().through.to_string();
        let request = Request::new(&self.path).watch(&params, &from).map_err(Error::BuildRequest)?;
        let mut events = pin!(self.client.request_events::<Value>(request).await?);
        log.send_modify(|log| log.trouble = None);
        while let Some(event) = events.next().await.transpose()? {
            let now = Timestamp::now();
            match event {
                WatchEvent::Added(json) | WatchEvent::Modified(json) => {
                    log.send_modify(|log| log.push(ObjectVersion::new(json, now)));
                }
                WatchEvent::Deleted(json) => {
                    log.send_modify(|log| log.push(ObjectVersion::new(json, now).deleted_at(now)))
                }
                WatchEvent::Bookmark(mark) => {
                    let revision = mark.metadata.resource_version.parse().unwrap_or(0);
                    log.send_modify(|log| log.through = log.through.max(revision));
                }
                WatchEvent::Error(status) => return Err(Error::Api(status)),
            }
        }
        Ok(())
    }

    /// A restarted API server serves no watch from before its start. But etcd still has those revisions, and
    /// each holds one write, so listing them one by one recovers every version.
    async fn replay(&self, log: &Sender<Log>, watchable: Option<u64>) -> kube::Result<()> {
        // Going no further than a watch needs keeps the replay short while others write.
        let target = match self.list(watchable.filter(|revision| *revision > log.borrow().through)).await {
            Err(error) if is_expired(&error) => self.list(None).await?,
            listed => listed?,
        };
        let mut missed = log.borrow().through + 1..target.revision;
        let cost = missed.end.saturating_sub(missed.start) * (target.objects.len() as u64 + REQUEST_COST);
        let mut loss = (cost > REPLAY_BUDGET).then_some("they are too many to read back");
        while loss.is_none()
            && let Some(revision) = missed.next()
        {
            match self.list(Some(revision)).await {
                Ok(past) => log.send_modify(|log| log.absorb(past, Timestamp::now())),
                Err(error) if is_expired(&error) => loss = Some("etcd has compacted them"),
                Err(error) => return Err(error),
            }
        }
        log.send_modify(|log| {
            let (from, to) = (log.through, target.revision);
            let gap =
                loss.map(|why| format!("the watch missed the revisions between {from} and {to}, and {why}"));
            log.history.gaps.extend(gap);
            log.absorb(target, Timestamp::now());
        });
        Ok(())
    }

    fn selector(&self) -> String {
        self.name.as_ref().map(|name| format!("metadata.name={name}")).unwrap_or_default()
    }
}

fn is_expired(error: &Error) -> bool {
    matches!(error, Error::Api(status) if status.code == EXPIRED)
}

/// The number in brackets in "too old resource version: 12 (345)".
fn oldest_watchable(message: &str) -> Option<u64> {
    message.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok()
}
