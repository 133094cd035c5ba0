//! Every state that an operator built on this library shows: how it is read, and that lint accepts it.

use kube_conditions::health::Health::{self, Degraded, Failed, Healthy, Progressing, Suspended, Terminating};
use kube_conditions::health::{KindInfo, ObjectView};
use kube_conditions::lint;
use serde_json::{Value, json};

use crate::objects::{TIME, kind_info, now, widget, widget_crd, widget_with, with};

const SYNCED: &str = "Synced=True/ReconcileSuccess";

fn declared(synced: &str) -> KindInfo {
    let types = json!({"synced": synced, "types": [{"name": "BuildFailing", "polarity": "negative"}]});
    kind_info(&with(
        widget_crd(),
        "/metadata/annotations",
        json!({"kube-conditions/types": types.to_string()}),
    ))
}

fn once_done(list: &[&str]) -> Value {
    with(widget(list), "/status/lastDoneGeneration", 1)
}

fn deleted(object: Value) -> Value {
    with(
        with(object, "/metadata/deletionTimestamp", TIME),
        "/metadata/finalizers",
        json!(["example.com/clean-up"]),
    )
}

/// Each state, with its health and reason.
fn states() -> Vec<(Value, Health, &'static str)> {
    let behind = |object, generation| with(object, "/status/observedGeneration", generation);
    let foreign = json!([crate::objects::condition("Ready=True/Ready"), {"type": "Scanned", "status": "False", "lastTransitionTime": TIME}]);
    vec![
        (widget_with(json!({"observedGeneration": -1})), Progressing, "GenerationNotObserved"),
        (
            behind(once_done(&["Ready=True/Ready@1", "Synced=True@1"]), 1),
            Progressing,
            "GenerationNotObserved",
        ),
        (behind(once_done(&["Ready=False@1", "Stalled=True@1"]), 1), Progressing, "GenerationNotObserved"),
        (behind(widget(&["Paused=True/Paused"]), -1), Suspended, "Paused"),
        (
            once_done(&["Ready=True/Ready", SYNCED, "BuildFailing=True/Error", "UpToDate=False"]),
            Healthy,
            "Ready",
        ),
        (
            once_done(&["Ready=True/Ready", SYNCED, "LastAsyncOperation=True@1", "Spare=Unknown@0"]),
            Healthy,
            "Ready",
        ),
        (with(once_done(&[]), "/status/conditions", foreign), Healthy, "Ready"),
        (
            once_done(&["Ready=True/Ready@1", SYNCED, "Reconciling=True/ChildNotReady"]),
            Progressing,
            "ChildNotReady",
        ),
        (
            widget(&["Ready=False/ConnectionFailed", SYNCED, "Reconciling=True/Booting"]),
            Progressing,
            "Booting",
        ),
        (once_done(&["Ready=True@1", "Synced=False/Quota", "Stalled=True/Quota"]), Failed, "Quota"),
        (widget(&["Ready=False/Stopped", "Synced=False/Odd", "Stalled=True/Odd"]), Failed, "Odd"),
        (deleted(behind(widget(&["Paused=True/Paused"]), -1)), Terminating, "Paused"),
        (widget(&["Ready=Unknown/Pending", "Synced=False/Odd", "Stalled=True/Odd"]), Failed, "Odd"),
        (
            widget(&[
                "Ready=False/Creating",
                "Synced=False/Login password=[redacted]",
                "Reconciling=True/Retrying",
            ]),
            Degraded,
            "Login",
        ),
        (
            once_done(&[
                "Synced=False/Quota@1",
                "LastAsyncOperation=False@1",
                "Reconciling=True/OperationRunning",
            ]),
            Progressing,
            "OperationRunning",
        ),
        (
            deleted(once_done(&["Ready=False/Deleting", SYNCED, "Reconciling=True/Deleting"])),
            Terminating,
            "Deleting",
        ),
    ]
}

#[test]
fn each_state_reads_the_same_with_and_without_the_crd() {
    for (object, health, reason) in states() {
        for info in [None, Some(&declared("Synced"))] {
            let verdict = ObjectView::of(&object).health_with(info);
            assert_eq!((verdict.health(), verdict.reason()), (health, reason), "{object}");
        }
    }
}

#[test]
fn no_state_gives_a_finding() {
    for (object, ..) in states() {
        for info in [None, Some(&declared("Synced"))] {
            assert_eq!(lint::check(&ObjectView::of(&object), info, now()), [], "{object}");
        }
    }
}

#[test]
fn a_renamed_synced_is_read_without_the_crd_too() {
    let running = "Reconciling=True/OperationRunning";
    for (list, health) in [
        (&["Reconcilable=False", "Reconciling=True/Retrying"][..], Degraded),
        (&["Reconcilable=False", "LastAsyncOperation=False", running], Degraded),
        (&["Reconcilable=False@1", "LastAsyncOperation=False@1", running], Progressing),
    ] {
        for info in [None, Some(&declared("Reconcilable"))] {
            assert_eq!(ObjectView::of(&widget(list)).health_with(info).health(), health, "{list:?}");
        }
    }
}

#[test]
fn the_annotation_alone_marks_an_object_as_ours() {
    let object = widget(&["Ready=True", "Degraded=True"]);
    assert_eq!(ObjectView::of(&object).health().health(), Degraded);
    assert_eq!(ObjectView::of(&object).health_with(Some(&declared("Synced"))).health(), Healthy);
}

#[test]
fn a_deletion_names_what_holds_it() {
    let message = |list| ObjectView::of(&deleted(once_done(list))).health().message().to_owned();
    assert!(message(&["Paused=True", "Synced=False/Gone no Secret"]).contains("until it is resumed"));
    assert_eq!(message(&["Synced=False/Gone no Secret", "Reconciling=True/Retrying soon"]), "no Secret");
    assert_eq!(
        message(&[SYNCED, "Reconciling=True/Deleting the disk is detaching"]),
        "the disk is detaching"
    );
    assert_eq!(
        message(&["Stalled=True@1 an old error"]),
        "its deletion waits for the finalizer example.com/clean-up"
    );
}
