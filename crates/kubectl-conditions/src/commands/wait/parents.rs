//! Routes and policies, whose status has a list of conditions for each parent.

use kube_conditions::health::ObjectView;
use serde_json::{Value, json};

use crate::{json::field, terminal::clean};

/// Each parent's name, safe to show, with its answer as an object's own status. A parent that the spec names may
/// not have answered yet.
pub(super) fn answers(object: &ObjectView<'_>) -> Vec<(String, Option<ObjectView<'static>>)> {
    let list = |path: &[&str]| field::<Vec<Value>>(object.json(), path);
    let as_object = |entry: &Value| {
        Some(ObjectView::of(&json!({"metadata": {"generation": object.generation()}, "status": entry})))
    };
    let name = |name: &Value| clean(name.as_str().unwrap_or_default()).into_owned();
    let (named, entries) = (list(&["spec", "parentRefs"]), list(&["status", "parents"]));
    if named.is_empty() {
        // Policies have ancestors, and OpenShift's routes have routers.
        let lists = [entries, list(&["status", "ancestors"]), list(&["status", "ingress"])];
        let answer = |entry: &Value| {
            let reference = entry.get("parentRef").unwrap_or(&entry["ancestorRef"]);
            (name(reference.get("name").unwrap_or(&entry["routerName"])), as_object(entry))
        };
        return lists.iter().flatten().map(answer).collect();
    }
    // An entry may be left from a parent that the spec no longer names, and doesn't count.
    let mut answers = Vec::new();
    for parent in &named {
        let own = entries.iter().filter(|entry| is_same(parent, &entry["parentRef"], object.namespace()));
        let mut own: Vec<_> = own.map(as_object).collect();
        if own.is_empty() {
            own.push(None);
        }
        answers.extend(own.into_iter().map(|answer| (name(&parent["name"]), answer)));
    }
    answers
}

/// Controllers may spell out a reference's defaults, and leave out its section and port.
fn is_same(named: &Value, answered: &Value, namespace: Option<&str>) -> bool {
    let defaults = [
        ("group", Some("gateway.networking.k8s.io")),
        ("kind", Some("Gateway")),
        ("namespace", namespace),
        ("name", None),
    ];
    defaults
        .iter()
        .all(|(key, default)| named[key].as_str().or(*default) == answered[key].as_str().or(*default))
        && ["sectionName", "port"].iter().all(|key| answered[key].is_null() || answered[key] == named[key])
}
