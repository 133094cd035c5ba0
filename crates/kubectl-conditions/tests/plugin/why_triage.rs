//! `why` with no object named: what is one cause, and which comes first.

use serde_json::{Value, json};

use crate::{support::*, why::*, why_time::*, workloads::*};

fn failed(name: &str, age: i64) -> Value {
    let ready =
        json!({"type": "Ready", "status": "False", "reason": "Failed", "lastTransitionTime": ago(age)});
    stored("Gizmo", name, 1, json!({"conditions": [ready]}))
}

/// A dead Node under three Pods, an old Job with five failed attempts, and ten objects that have failed by themselves.
fn a_dozen_faults() -> Vec<Value> {
    let ready = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": ago(9000)});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"conditions": [ready]}});
    let job = stored("Job", "old", 1, job_ended(false));
    let attempt = |number| {
        owned_by(with(object("Pod", &format!("old-{number}")), json!({"status": {"phase": "Failed"}})), &job)
    };
    let mut objects: Vec<_> = (0..5).map(attempt).collect();
    objects.extend(["a", "b", "c"].map(|name| pod(name, unready())));
    objects.extend((0..10).map(|number| failed(&format!("g{number}"), 1000 - number)));
    objects.extend([node, job]);
    objects
}

#[tokio::test]
async fn causes_are_ordered_by_what_they_take_down_and_then_by_recency() {
    let found = causes("", &a_dozen_faults()).await;
    assert_eq!([&found[..3], &found[11..]].concat(), ["Node/n1", "Gizmo/g9", "Gizmo/g8", "Pod/old-0"]);
    let text = local("why", lines(&a_dozen_faults())).await.stdout;
    assert_eq!(text.lines().next(), Some("12 causes, affecting 20 objects."));
}

#[tokio::test]
async fn on_a_terminal_all_causes_fit_one_screen() {
    let files = folder(&[("dump.json", &lines(&a_dozen_faults()))]);
    let command = format!("stty rows 24 cols 100; '{}' why --local -f dump.json", plugin());
    let mut script = offline("script");
    let ran =
        run(script.args(["-qec", &command, "/dev/null"]).env("NO_COLOR", "1").current_dir(&files), b"").await;
    let ran = ran.exits(0).prints("Node/n1 is Degraded").prints("Pod/old-0 +4");
    assert!(ran.stdout.lines().count() < 24, "{}", ran.stdout);
}

#[tokio::test]
async fn copies_in_many_namespaces_are_one_cause() {
    let copy =
        |number| with(failed("agent", 60), json!({"metadata": {"namespace": format!("team-{number}")}}));
    let mut objects: Vec<_> = (0..64).map(copy).collect();
    objects[63]["status"]["conditions"][0]["message"] = "another error".into();
    let ran = local("why -A", lines(&objects))
        .await
        .prints("2 causes")
        .prints("like 62 other Gizmos, in 63 namespaces");
    assert!(!ran.stdout.contains("Next"), "{ran:?}");
}

#[tokio::test]
async fn the_workloads_that_one_webhook_refuses_are_one_cause() {
    let refused = |name: &str| {
        let message = format!("admission webhook \"policy.test\" denied the request: {name} runs as root");
        let failure =
            json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message});
        stored("ReplicaSet", name, 1, json!({"observedGeneration": 1, "conditions": [failure]}))
    };
    let objects = ["a", "b", "c", "d", "e"].map(refused);
    assert_eq!(causes("", &objects).await.len(), 1);
    assert_eq!(causes("rs/a rs/b", &objects).await.len(), 2);
}

#[tokio::test]
async fn copies_of_a_missing_secret_keep_the_words_of_one() {
    let copy = |namespace| {
        let mut gizmo = with(failed("agent", 60), json!({"metadata": {"namespace": namespace}}));
        gizmo["status"]["conditions"][0]["message"] = "secret \"keys\" not found".into();
        gizmo
    };
    let messages = local("why -A -o jsonl", lines(&["a", "b", "c"].map(copy))).await.column("message");
    assert_eq!(messages, ["Gizmo/agent needs Secret/keys, which does not exist: secret \"keys\" not found"]);
}
