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
        ("Helm", "fails at once"),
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
async fn only_this_objects_warning_events_are_shown_and_they_may_be_forbidden() {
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

    let user = shop.widget_user(&["get"]).await;
    shop.run_with(user.command(plugin()), "explain wd/a")
        .await
        .exits(0)
        .prints("BadSpec")
        .complains("can't list events");
}
