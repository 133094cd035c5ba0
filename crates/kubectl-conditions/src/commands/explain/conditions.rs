//! All conditions of an object: its own, and those in the entries of a list such as `status.parents`.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{ConditionView, ObjectView};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::item::Item;

/// The fields of a condition in `-o json`, which are a compatibility promise.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition {
    /// Such as `listeners[https]`. It is empty for the object's own.
    pub(super) scope: String,
    #[serde(rename = "type")]
    pub(super) type_: String,
    pub(super) status: String,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) observed_generation: Option<i64>,
    pub(super) stale: bool,
    pub(super) last_transition_time: Option<Timestamp>,
}

pub(super) fn all(item: &Item) -> Vec<Condition> {
    let read = |scope: &str, condition: ConditionView<'_>| Condition {
        scope: scope.to_owned(),
        type_: condition.type_().to_owned(),
        status: condition.status().to_owned(),
        reason: condition.reason().to_owned(),
        message: condition.message().to_owned(),
        observed_generation: condition.observed_generation(),
        stale: condition.is_stale(item.object.generation()),
        last_transition_time: condition.last_transition_time().filter(is_real),
    };
    let mut conditions: Vec<_> = item.object.conditions().map(|condition| read("", condition)).collect();
    for (list, entries) in item.field::<Map<String, Value>>(&["status"]) {
        for (index, entry) in entries.as_array().into_iter().flatten().enumerate() {
            if entry["conditions"].is_array() {
                let scope = format!("{list}[{}]", name_of(entry).unwrap_or_else(|| index.to_string()));
                let holder = ObjectView::of(&json!({"status": {"conditions": entry["conditions"]}}));
                conditions.extend(holder.conditions().map(|condition| read(&scope, condition)));
            }
        }
    }
    conditions
}

/// A CRD that defaults a condition has to give it a time, and gives the start of 1970.
pub(super) fn is_real(time: &Timestamp) -> bool {
    *time > Timestamp::UNIX_EPOCH
}

/// An entry's `name`, or that in its reference, such as a route's `parentRef`.
fn name_of(entry: &Value) -> Option<String> {
    let reference = entry.as_object()?.iter().find(|(key, _)| key.ends_with("Ref"));
    let named = reference.map_or(entry, |(_, reference)| reference);
    let parts: Vec<_> =
        ["namespace", "name", "sectionName"].iter().filter_map(|key| named[key].as_str()).collect();
    (!parts.is_empty()).then(|| parts.join("/"))
}
