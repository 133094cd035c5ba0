//! Each rule on objects and CRDs, where it fires and where it must not.

use kube_conditions::health::{KindInfo, ObjectView};
use kube_conditions::lint;
use serde_json::{Value, json};

use crate::objects::{
    TIME, conditions, findings, ids, kind_info, now, object, widget, widget_crd, widget_with, with,
};

const STATUS_SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status";

#[track_caller]
fn assert_finds(object: &Value, expected: &[&str]) {
    assert_eq!(ids(&findings(object)), expected, "{object}");
}

fn ready_with(field: &str, value: impl Into<Value>) -> Value {
    with(widget(&["Ready=True"]), &format!("/status/conditions/0/{field}"), value)
}

#[test]
fn duplicate_type() {
    assert_finds(&widget(&["Ready=True", "Ready=True", "Ready=True"]), &["duplicate-type"]);
    assert_finds(&widget(&["Ready=True", "ready=True"]), &[]);
}

#[test]
fn invalid_type() {
    assert_finds(&ready_with("type", "Is ready"), &["invalid-type"]);
    assert_finds(&ready_with("type", "example.com/Ready"), &[]);
}

#[test]
fn invalid_status() {
    assert_finds(&ready_with("status", "true"), &["invalid-status"]);
    assert_finds(&ready_with("status", true), &["invalid-status"]);
    assert_finds(&ready_with("status", "Unknown"), &[]);
}

#[test]
fn invalid_reason() {
    for reason in [json!("all is well"), json!(""), json!(7), json!("A".repeat(1025)), Value::Null] {
        assert_finds(&ready_with("reason", reason), &["invalid-reason"]);
    }
    assert_finds(&ready_with("reason", "A_b,c:d"), &[]);
}

#[test]
fn message_too_long() {
    assert_finds(&ready_with("message", "a".repeat(32769)), &["message-too-long"]);
    assert_finds(&ready_with("message", "é".repeat(32768)), &[]);
}

#[test]
fn the_standard_form_is_asked_only_of_kinds_that_claim_it() {
    let loose = ready_with("reason", "all is well");
    assert_finds(&with(loose.clone(), "/status/conditions/0/lastProbeTime", "never"), &[]);
    assert_finds(&object("v1", "Node", json!({}), loose["status"].clone()), &[]);
    assert_finds(&object("v1", "Service", json!({}), loose["status"].clone()), &["invalid-reason"]);

    let old_shape = json!({"properties": {"type": {}, "status": {}, "reason": {}}});
    let crd = with(widget_crd(), &format!("{STATUS_SCHEMA}/properties/conditions/items"), old_shape);
    assert_eq!(lint::check(&ObjectView::of(&loose), Some(&kind_info(&crd)), now()), []);
}

#[test]
fn reconciling_and_stalled() {
    assert_finds(&widget(&["Reconciling=True", "Stalled=True"]), &["reconciling-and-stalled"]);
    assert_finds(&widget(&["Reconciling=True", "Stalled=False"]), &[]);
}

#[test]
fn secret_in_message() {
    for message in ["GET https://host/path?sig=hunter2hunter2 failed", "postgres://admin:hunter2@db/main"] {
        let nested = widget_with(json!({"phase": "Ready", "parts": [{"lastError": message}]}));
        for object in [ready_with("message", message), ready_with("reason", message), nested] {
            let found = findings(&object);
            assert!(ids(&found).contains(&"secret-in-message"), "{object}");
            assert!(!format!("{found:?}").contains("hunter2"), "{found:?}");
        }
    }
    assert_finds(&ready_with("message", "postgres://admin:[redacted]@db/main"), &[]);
}

#[test]
fn stale_ready() {
    assert_finds(&widget(&["Ready=True@1"]), &["stale-ready", "false-green"]);
    assert_finds(&widget(&["Ready=True@1", "Reconciling=True"]), &[]);
    assert_finds(&with(widget(&["Ready=True@1"]), "/status/observedGeneration", 1), &[]);
}

#[test]
fn missing_generation() {
    assert_finds(&ready_with("observedGeneration", Value::Null), &["missing-generation"]);
    assert_finds(
        &with(widget(&["Ready=True"]), "/status/observedGeneration", Value::Null),
        &["missing-generation"],
    );
    assert_finds(&widget_with(json!({"conditions": conditions(&["Ready=Unknown@0"])})), &[]);
}

#[test]
fn a_kind_without_a_field_for_the_generation_is_not_asked_for_it() {
    let bare = with(widget(&["Ready=True"]), "/status/observedGeneration", Value::Null);
    assert_finds(&with(bare.clone(), "/apiVersion", "gateway.networking.k8s.io/v1"), &[]);

    let status = json!({"properties": {"conditions": {}}});
    let version = json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
    let crd = ObjectView::of(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "spec": {"names": {"kind": "Widget"}, "versions": [version]},
    }));
    let found = lint::check(&ObjectView::of(&bare), KindInfo::from_crd(&crd).as_ref(), now());
    assert!(found.is_empty(), "{found:?}");
}

#[test]
fn generation_ahead() {
    assert_finds(&with(widget(&["Ready=True"]), "/status/observedGeneration", 3), &["generation-ahead"]);
    assert_finds(&widget(&["Ready=True@3"]), &["generation-ahead"]);
    assert_finds(&widget(&["Ready=True"]), &[]);
}

#[test]
fn generation_behind() {
    assert_finds(&with(widget(&["Ready=True"]), "/status/observedGeneration", -1), &["generation-behind"]);
    assert_finds(&with(widget(&["Ready=False"]), "/status/observedGeneration", 1), &[]);
}

#[test]
fn missing_time() {
    assert_finds(&ready_with("lastTransitionTime", Value::Null), &["missing-time"]);
    assert_finds(&ready_with("lastTransitionTime", "yesterday"), &["missing-time"]);
    assert_finds(&ready_with("lastTransitionTime", "2030-01-01T02:00:00.5+02:00"), &[]);
}

#[test]
fn future_time() {
    assert_finds(&ready_with("lastTransitionTime", "2030-01-01T02:00:00Z"), &["future-time"]);
    assert_finds(&ready_with("lastTransitionTime", "9999-12-31T23:59:59Z"), &["future-time"]);
    assert_finds(&ready_with("lastTransitionTime", "2030-01-01T01:00:30Z"), &[]);
}

#[test]
fn false_green() {
    assert_finds(&widget(&["Ready=True", "Synced=False/ReconcileError"]), &["false-green"]);
    assert_finds(&widget_with(Value::Null), &["false-green"]);
    assert_finds(&widget(&["Ready=False/ReconcileError"]), &[]);
    assert_finds(
        &json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "manifest"}}),
        &[],
    );
}

#[test]
fn no_status_subresource() {
    let crd = with(widget_crd(), "/spec/versions/0/subresources", Value::Null);
    assert_finds(&crd, &["no-status-subresource"]);
    assert_finds(&with(crd.clone(), "/spec/versions/0/served", false), &[]);
    assert_finds(&with(crd, STATUS_SCHEMA, Value::Null), &[]);
}

#[test]
fn atomic_conditions() {
    let list_type = format!("{STATUS_SCHEMA}/properties/conditions/x-kubernetes-list-type");
    assert_finds(&with(widget_crd(), &list_type, Value::Null), &["atomic-conditions"]);
    assert_finds(&with(widget_crd(), &list_type, "atomic"), &["atomic-conditions"]);
    assert_finds(&widget_crd(), &[]);
}

#[test]
fn no_initial_status() {
    let default = |crd, value| with(crd, &format!("{STATUS_SCHEMA}/default"), value);
    let on_field =
        with(widget_crd(), &format!("{STATUS_SCHEMA}/properties/observedGeneration"), json!({"default": -1}));
    assert_finds(&default(widget_crd(), json!({})), &["no-initial-status"]);
    assert_finds(&default(on_field.clone(), Value::Null), &["no-initial-status"]);
    assert_finds(&default(on_field, json!({})), &[]);
    assert_finds(&default(widget_crd(), json!({"conditions": conditions(&["Ready=Unknown"])})), &[]);
}

#[test]
fn no_ready_column() {
    let column = |path| with(widget_crd(), "/spec/versions/0/additionalPrinterColumns/0/jsonPath", path);
    for path in [
        ".status.conditions[0].status",
        ".status.conditions[*].status",
        ".status.conditions[?(@.type=='Synced')].status",
    ] {
        assert_finds(&column(path), &["no-ready-column"]);
    }
    assert_finds(&column(r#".status.conditions[?(@.type=="Ready")].status"#), &[]);
}

#[test]
fn a_finding_is_one_short_printable_line() {
    let type_ = format!("\u{1b}[31m\n{}", "é".repeat(5000));
    let found = findings(&with(widget(&["Ready=True", "Odd=True"]), "/status/conditions/1/type", type_));
    assert_eq!(ids(&found), ["invalid-type"]);
    assert!(found[0].message().len() < 200 && !found[0].message().contains(char::is_control));
}

#[test]
fn a_kind_without_ready_needs_no_column_for_it() {
    let version = "/spec/versions/0";
    let programmed =
        json!([{"name": "Programmed", "jsonPath": ".status.conditions[?(@.type=='Programmed')].status"}]);
    let crd = |columns: &Value, type_: &str| {
        let crd = with(widget_crd(), &format!("{version}/additionalPrinterColumns"), columns.clone());
        let default = format!("{version}/schema/openAPIV3Schema/properties/status/default/conditions");
        with(crd, &default, conditions(&[&format!("{type_}=Unknown")]))
    };
    assert_finds(&crd(&programmed, "Programmed"), &[]);
    assert_finds(&crd(&json!([]), "Accepted"), &[]);
    assert_finds(&crd(&programmed, "Ready"), &["no-ready-column"]);
}

#[test]
fn a_domain_name_as_a_reason_is_an_error_only_where_the_crd_refuses_it() {
    let approved = ready_with("reason", "approver.example.com");
    assert_finds(&approved, &[]);
    let items = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items";
    let standard = with(widget_crd(), items, json!({"properties": {"type": {}, "observedGeneration": {}}}));
    let found = lint::check(&ObjectView::of(&approved), Some(&kind_info(&standard)), now());
    assert_eq!(ids(&found), ["invalid-reason"]);
}

#[test]
fn a_running_job_misleads_helm_alone() {
    let found = findings(&object("batch/v1", "Job", json!({}), json!({"startTime": TIME, "active": 1})));
    assert!(found[0].message().contains("Helm") && !found[0].to_string().contains("Flux"), "{found:?}");
}

#[test]
fn conditions_in_a_keyed_list_are_judged_as_the_objects_own_are() {
    let parent = |controller: &str, conditions: Value| json!({"parentRef": {"name": "web", "sectionName": "https"}, "controllerName": controller, "conditions": conditions});
    let route = |conditions: Value| {
        let parents = json!([
            parent("example.com/a", json!(self::conditions(&["Accepted=True"]))),
            parent("example.com/b", conditions)
        ]);
        with(widget(&["Ready=True"]), "/status/parents", parents)
    };
    let accepted_with = |field: &str, value: Value| {
        route(with(json!(conditions(&["Accepted=True"])), &format!("/0/{field}"), value))
    };
    assert_finds(&route(json!(conditions(&["Accepted=True"]))), &[]);
    assert_finds(&route(json!(conditions(&["Accepted=True", "Accepted=True"]))), &["duplicate-type"]);
    assert_finds(&accepted_with("lastTransitionTime", Value::Null), &["missing-time"]);
    assert_finds(&accepted_with("observedGeneration", Value::Null), &["missing-generation"]);
    assert_finds(&accepted_with("observedGeneration", json!(99)), &["generation-ahead"]);
    assert_eq!(
        findings(&accepted_with("reason", json!("all is well")))[0].message(),
        r#"Accepted of parents[web/https, example.com/b] has the reason "all is well""#
    );
    // A copy of another object's conditions has that object's generations, or none.
    let copied = json!([{"name": "a", "conditions": with(json!(conditions(&["Ready=True"])), "/0/observedGeneration", 99)}]);
    assert_finds(&with(widget(&["Ready=True"]), "/status/members", copied), &[]);
}
