//! Short ways to write the objects of these tests.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Health, KindInfo, ObjectView};
use kube_conditions::lint::{self, Finding};
use serde_json::{Value, json};

pub(crate) const TIME: &str = "2030-01-01T00:00:00Z";

pub(crate) fn now() -> Timestamp {
    "2030-01-01T01:00:00Z".parse().unwrap()
}

/// A condition from `Type=Status[/Reason][@generation][ message]`. The generation is 2 unless it is given.
pub(crate) fn condition(text: &str) -> Value {
    let (head, message) = text.split_once(' ').unwrap_or((text, ""));
    let (head, generation) = head.split_once('@').unwrap_or((head, "2"));
    let (type_, rest) = head.split_once('=').unwrap();
    let (status, reason) = rest.split_once('/').unwrap_or((rest, "Unspecified"));
    json!({
        "type": type_, "status": status, "reason": reason, "message": message,
        "observedGeneration": generation.parse::<i64>().unwrap(), "lastTransitionTime": TIME,
    })
}

pub(crate) fn conditions(list: &[&str]) -> Value {
    list.iter().copied().map(condition).collect()
}

/// An object at generation 2.
pub(crate) fn object(api_version: &str, kind: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": "a", "uid": "u", "generation": 2});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

pub(crate) fn widget_with(status: Value) -> Value {
    object("example.com/v1", "Widget", json!({}), status)
}

/// A custom object whose controller has seen its generation.
pub(crate) fn widget(list: &[&str]) -> Value {
    widget_with(json!({"observedGeneration": 2, "conditions": conditions(list)}))
}

/// The value with a field set at a JSON pointer, or removed if the new value is null.
pub(crate) fn with(mut value: Value, pointer: &str, new: impl Into<Value>) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let fields = value.pointer_mut(parent).and_then(Value::as_object_mut).expect(parent);
    match new.into() {
        Value::Null => fields.remove(key),
        new => fields.insert(key.to_owned(), new),
    };
    value
}

/// The CRD of a Widget that breaks no rule.
pub(crate) fn widget_crd() -> Value {
    let conditions =
        json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]});
    let status = json!({"default": {"observedGeneration": -1}, "properties": {"conditions": conditions}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {},
        "spec": {"group": "example.com", "names": {"kind": "Widget"}, "versions": [{
            "name": "v1", "served": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"properties": {"status": status}}},
            "additionalPrinterColumns": [{"name": "Ready", "jsonPath": ".status.conditions[?(@.type == 'Ready')].status"}],
        }]},
    })
}

pub(crate) fn kind_info(crd: &Value) -> KindInfo {
    KindInfo::from_crd(&ObjectView::of(crd)).unwrap()
}

#[track_caller]
pub(crate) fn assert_reads(object: &Value, health: Health, rule: &str) {
    let verdict = kube_conditions::health::of(object);
    assert_eq!((verdict.health(), verdict.rule()), (health, rule), "{object}");
}

pub(crate) fn findings(object: &Value) -> Vec<Finding> {
    lint::check(&ObjectView::of(object), None, now())
}

pub(crate) fn ids(findings: &[Finding]) -> Vec<&'static str> {
    findings.iter().map(|finding| finding.rule().id()).collect()
}
