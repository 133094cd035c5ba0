use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_failed_change_to_a_usable_object_is_told_as_such() {
    let conditions = [
        condition("Ready", "True", "Ready", 1),
        condition("Synced", "False", "Denied", 2),
        condition("Stalled", "True", "Denied", 2),
    ];
    let status = json!({"observedGeneration": 2, "lastDoneGeneration": 1, "conditions": conditions});
    let ran = local("explain", stored("Widget", "a", 2, status).to_string()).await.exits(0);
    let expected = [
        ("Can I use it?", "Yes, as it was at generation 1"),
        ("Is my change live?", "No."),
        ("What failed?", "Denied: the story of Denied"),
        ("Will it fix itself?", "kubectl conditions retry widget.plugin.test/a"),
        ("What runs now?", "Nothing"),
        ("kubectl wait", "waits until its timeout: Ready is for generation 1, not 2"),
        ("Helm", "stops waiting for it, and fails once the rest is ready"),
        ("Flux", "fails the health check"),
    ];
    for (question, answer) in expected {
        assert!(ran.line_with(question).contains(answer), "{question}\n{}", ran.stdout);
    }
}

#[tokio::test]
async fn a_new_attempt_shows_beside_the_old_error() {
    let conditions = [
        condition("Synced", "False", "ApplyFailure", 2),
        condition("LastAsyncOperation", "False", "ApplyFailure", 2),
        condition("Reconciling", "True", "OperationRunning", 3),
    ];
    let operation = json!({"uid": "1", "name": "Apply", "state": "Running", "attempt": 1, "generation": 3});
    let status = json!({"observedGeneration": 3, "conditions": conditions, "operation": operation});
    let ran = local("explain", stored("Widget", "a", 3, status).to_string()).await;
    ran.prints("At generation 2: ApplyFailure").prints("The operation Apply, attempt 1, generation 3");
}

#[tokio::test]
async fn a_false_green_of_helm_is_pointed_out() {
    let ran = local("explain", stored("Gizmo", "a", 1, json!({"phase": "Failed"})).to_string()).await;
    assert!(ran.line_with("Helm").contains("succeeds, although it is"), "{ran:?}");
}

#[tokio::test]
async fn only_this_objects_warning_events_are_shown() {
    let shop = Shop::open().await;
    let uid = shop.add("Widget", "a", stalled(1)).await["metadata"]["uid"].take();
    for (name, type_, uid) in
        [("shown", "Warning", &uid), ("routine", "Normal", &uid), ("namesake", "Warning", &json!("old"))]
    {
        let involved = json!({"kind": "Widget", "name": "a", "namespace": shop.namespace, "uid": uid});
        shop.create(with(
            object("Event", name),
            json!({"involvedObject": involved, "type": type_, "message": format!("event {name}")}),
        ))
        .await;
    }
    let ran = shop.run("explain wd/a").await.exits(0).prints("event shown");
    assert_eq!(ran.stdout.matches("event ").count(), 1, "{ran:?}");
}

#[tokio::test]
async fn a_user_who_may_not_list_events_gets_the_rest() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", stalled(1)).await;
    let user = shop.widget_user(&["get"]).await;
    shop.run_with(user.command(plugin()), "explain wd/a")
        .await
        .exits(0)
        .prints("BadSpec")
        .complains("can't list events");
}

#[tokio::test]
async fn unfinished_work_gets_no_promise() {
    let ran = local("explain -o jsonl", stored("Gizmo", "a", 1, working(1)).to_string()).await.exits(0);
    let row = &ran.records()[0];
    for answer in ["failed", "outlook"] {
        assert!(row["answers"][answer].as_str().unwrap().starts_with("Not known"), "{row}");
    }
    assert_eq!((&row["health"], &row["conditions"][1]["reason"]), (&json!("Progressing"), &json!("Copying")));
}

#[tokio::test]
async fn nested_conditions_are_listed_and_a_default_time_is_none() {
    let pending =
        json!({"type": "Programmed", "status": "Unknown", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    let parent = json!({"parentRef": {"name": "front"}, "conditions": [condition("Accepted", "False", "NotAllowed", 1)]});
    let listener = json!({"name": "https", "conditions": [pending]});
    let status = json!({"conditions": [pending], "parents": [parent], "listeners": [listener]});
    let ran = local("explain", stored("Gizmo", "a", 2, status).to_string())
        .await
        .prints("listeners[https] Programmed");
    assert!(ran.line_with("parents[front] Accepted").contains("1 (stale)"), "{ran:?}");
    assert!(
        !ran.stdout.lines().next().unwrap().contains(" for ")
            && ran.line_with("  Programmed  ").contains("-  ")
    );
}

#[tokio::test]
async fn helm_and_flux_are_predicted_by_their_own_readers() {
    let suspended = json!({"spec": {"suspend": true}, "status": {"conditions": [{"type": "Suspended", "status": "True"}]}});
    let behind = json!({"observedGeneration": 1, "replicas": 1});
    let cases = [
        (with(object("Job", "a"), suspended), "  waits", "  waits"),
        (
            stored("Job", "a", 1, json!({"startTime": "2024-01-01T00:00:00Z"})),
            "  succeeds, although",
            "  waits",
        ),
        (stored("Job", "a", 1, job_ended(true)), "  succeeds", "  counts it as healthy"),
        (stored("Job", "a", 1, job_ended(false)), "4.1.1", "  fails"),
        (
            with(stored("Deployment", "a", 1, behind.clone()), json!({"spec": {"paused": true}})),
            "  succeeds",
            "  waits",
        ),
        (stored("StatefulSet", "a", 1, behind), "if a Pod crashes", "if a Pod crashes"),
    ];
    for (object, helm, flux) in cases {
        let ran = local("explain", object.to_string()).await;
        assert!(
            ran.line_with("Helm --wait").contains(helm) && ran.line_with("  Flux").contains(flux),
            "{ran:?}"
        );
    }
}
