//! Events, of either API group.

use std::borrow::Cow;

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::ObjectView;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Id, clock, text};

/// The reasons of the Normal events about a Pod that are evidence: that the autoscaler adds no node for it, and that the
/// kubelet kills a container for its probe.
pub(super) const NO_SCALE_UP: &str = "NotTriggerScaleUp";
pub(super) const KILLING: &str = "Killing";

/// Serializes as the fields of `explain -o json`, which are a compatibility promise.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event {
    #[serde(skip)]
    pub(super) about: Id,
    #[serde(skip)]
    pub(super) is_warning: bool,
    #[serde(skip)]
    pub(super) first_seen: Option<i64>,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) times: u64,
    pub(crate) last_seen: Option<Timestamp>,
}

impl Event {
    pub(crate) fn is_one(object: &ObjectView<'_>) -> bool {
        object.kind() == Some("Event") && matches!(object.group(), "" | "events.k8s.io")
    }

    /// `None` for an event that says nothing about trouble. Normal events about a claim count, since it says in those
    /// what it waits for.
    pub(super) fn read(object: &ObjectView<'_>) -> Option<Self> {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow, rename = "type")]
            type_: Cow<'a, str>,
        }
        const CLAIM: &str = "PersistentVolumeClaim";
        let is_warning = serde_json::from_str::<Head<'_>>(object.json()).ok()?.type_ == "Warning";
        let may_tell =
            || [CLAIM, NO_SCALE_UP, " probe, will be restarted"].iter().any(|it| object.json().contains(it));
        if !is_warning && !may_tell() {
            return None;
        }
        let event: Value = serde_json::from_str(object.json()).ok()?;
        let first = |paths: &[&str]| {
            paths
                .iter()
                .filter_map(|path| event.pointer(path))
                .find(|value| !value.is_null())
                .unwrap_or(&Value::Null)
        };
        let about = first(&["/involvedObject", "/regarding"]);
        let [api_version, kind, namespace, name, uid] =
            ["apiVersion", "kind", "namespace", "name", "uid"].map(|key| text(&about[key]));
        let last_seen = first(&[
            "/series/lastObservedTime",
            "/lastTimestamp",
            "/deprecatedLastTimestamp",
            "/eventTime",
            "/metadata/creationTimestamp",
        ]);
        let first_seen = first(&["/firstTimestamp", "/deprecatedFirstTimestamp", "/eventTime"]);
        let reason = text(&event["reason"]);
        (is_warning || kind == CLAIM || [NO_SCALE_UP, KILLING].contains(&reason)).then(|| Self {
            // The kubelet gives a Node's name for its uid.
            about: Id::new(api_version, kind, namespace, name, if uid == name { "" } else { uid }),
            is_warning,
            first_seen: clock::seconds(text(first_seen)),
            reason: reason.to_owned(),
            message: text(first(&["/message", "/note"])).to_owned(),
            times: first(&["/series/count", "/count", "/deprecatedCount"]).as_u64().unwrap_or(1),
            last_seen: text(last_seen).parse().ok(),
        })
    }

    pub(super) fn seen(&self) -> Option<i64> {
        self.last_seen.map(Timestamp::as_second)
    }

    /// Whether it is known to have happened last before `second`.
    pub(super) fn is_before(&self, second: i64) -> bool {
        self.seen().is_some_and(|seen| seen < second)
    }
}
