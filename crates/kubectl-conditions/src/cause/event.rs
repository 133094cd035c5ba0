//! Events, of either API group.

use std::borrow::Cow;

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::ObjectView;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Id, text};

/// Serializes as the fields of `explain -o json`, which are a compatibility promise.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event {
    #[serde(skip)]
    pub(super) about: Id,
    #[serde(skip)]
    pub(super) is_warning: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) times: u64,
    pub(crate) last_seen: Option<Timestamp>,
}

impl Event {
    pub(crate) fn is_one(object: &ObjectView<'_>) -> bool {
        object.kind() == Some("Event") && matches!(object.group(), "" | "events.k8s.io")
    }

    /// `None` for one that is no evidence. A claim says what it waits for in Normal events, so those count.
    pub(super) fn read(object: &ObjectView<'_>) -> Option<Self> {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow, rename = "type")]
            type_: Cow<'a, str>,
        }
        const CLAIM: &str = "PersistentVolumeClaim";
        let is_warning = serde_json::from_str::<Head<'_>>(object.json()).ok()?.type_ == "Warning";
        if !is_warning && !object.json().contains(CLAIM) {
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
        (is_warning || kind == CLAIM).then(|| Self {
            // The kubelet gives a Node's name for its uid.
            about: Id::new(api_version, kind, namespace, name, if uid == name { "" } else { uid }),
            is_warning,
            reason: text(&event["reason"]).to_owned(),
            message: text(first(&["/message", "/note"])).to_owned(),
            times: first(&["/series/count", "/count", "/deprecatedCount"]).as_u64().unwrap_or(1),
            last_seen: text(last_seen).parse().ok(),
        })
    }
}
