//! What `why` makes of time: old crashes, Pods that are up and sick, neglect, and rollouts.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{support::*, why::*, workloads::*};

const DAY: i64 = 86_400;

pub(crate) fn ago(seconds: i64) -> String {
    Timestamp::from_second(1_750_000_000 - seconds).unwrap().to_string()
}

pub(crate) fn made(object: Value, seconds: i64) -> Value {
    with(object, json!({"metadata": {"creationTimestamp": ago(seconds)}}))
}

/// The rows of `why ROOT` in a dump whose newest time is `ago(0)`.
pub(crate) async fn rows(root: &str, objects: &[Value]) -> Vec<Value> {
    let dump = lines(objects.iter().chain([&made(object("ConfigMap", "clock"), 0)]));
    local(format!("why -o jsonl {root}").trim_end(), dump).await.exits(0).records()
}

#[track_caller]
pub(crate) fn assert_only(rows: &[Value], cause: &str, words: &[&str]) {
    assert!(matches!(rows, [row] if is_cause(row, cause, words)), "{rows:#?}");
}

#[track_caller]
fn assert_lacks(rows: &[Value], words: &str) {
    assert!(!json!(rows).to_string().contains(words), "{rows:#?}");
}

/// A warning that came `times` times, from `first` to `last` seconds ago.
pub(crate) fn repeated(about: &Value, reason: &str, message: &str, [times, first, last]: [i64; 3]) -> Value {
    let series = json!({"count": times, "lastObservedTime": ago(last)});
    let more =
        json!({"metadata": {"name": format!("{reason}.{last}")}, "eventTime": ago(first), "series": series});
    with(warning(about, reason, message), more)
}

/// A Pod that has been ready, or not, for as long as its container has run.
pub(crate) fn running(name: &str, is_ready: bool, uptime: i64, more: Value) -> Value {
    let container =
        json!({"name": "main", "ready": is_ready, "state": {"running": {"startedAt": ago(uptime)}}});
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": ago(uptime)});
    let status =
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": [with(container, more)]});
    made(pod(name, status), uptime)
}

fn after(restarts: i64, exit_code: i64, reason: &str, end: i64) -> Value {
    let run =
        json!({"exitCode": exit_code, "reason": reason, "startedAt": ago(end + 40), "finishedAt": ago(end)});
    json!({"restartCount": restarts, "lastState": {"terminated": run}})
}

#[tokio::test]
async fn a_pod_that_is_up_between_kills_is_a_cause() {
    let killed = |end| [running("a", true, end, after(70, 137, "OOMKilled", end))];
    let found = rows("", &killed(50)).await;
    assert_only(&found, "Pod/a", &["OOMKilled", "70 restarts"]);
    assert_eq!(found[0]["since"], ago(50));
    assert!(rows("", &killed(DAY)).await.is_empty());
}

#[tokio::test]
async fn a_time_in_the_future_does_not_make_a_dumps_crashes_old() {
    let misdated = with(object("ConfigMap", "misdated"), json!({"data": {"time": "2999-01-01T00:00:00Z"}}));
    let killed = running("a", true, 50, after(70, 137, "OOMKilled", 50));
    assert_only(&rows("", &[killed, misdated]).await, "Pod/a", &["OOMKilled"]);
}

#[tokio::test]
async fn a_failing_probe_is_not_blamed_on_an_old_crash() {
    let pod = running("a", false, 60 * DAY, after(1, 137, "OOMKilled", 60 * DAY));
    let found =
        rows("", &[repeated(&pod, "Unhealthy", "Readiness probe failed: disk full", [9, 90, 0]), pod]).await;
    assert_only(&found, "Pod/a", &["disk full"]);
    assert_lacks(&found, "OOM");
}

#[tokio::test]
async fn a_ready_pod_is_a_cause_only_while_a_probe_keeps_failing() {
    const REFUSED: &str = "Readiness probe failed: connect: connection refused";
    for (uptime, message, series, is_cause) in [
        (DAY, "Liveness probe failed: Too many connections", [12, 200, 5], true),
        (DAY, REFUSED, [12, 200, 5], true),
        (DAY, REFUSED, [1, 5, 5], false),
        (DAY, REFUSED, [12, 2000, 1800], false),
        (DAY, REFUSED, [12, DAY - 600, 5], false),
        (100, REFUSED, [8, 95, 15], false),
    ] {
        let pod = running("a", true, uptime, json!({}));
        let found = rows("", &[repeated(&pod, "Unhealthy", message, series), pod]).await;
        assert_eq!(found.len(), usize::from(is_cause), "{message} {series:?}");
    }
}

#[tokio::test]
async fn only_a_kill_by_the_liveness_probe_is_told_as_one() {
    let with_probe = |exit_code, times| {
        let pod = running("a", false, 10, after(3, exit_code, "Error", 10));
        [repeated(&pod, "Unhealthy", "Liveness probe failed: statuscode: 404", [times, 150, 15]), pod]
    };
    for (exit_code, times) in [(137, 3), (2, 9)] {
        assert_only(
            &rows("", &with_probe(exit_code, times)).await,
            "Pod/a",
            &["killed by its liveness probe", "404"],
        );
    }
    assert_lacks(&rows("", &with_probe(1, 1)).await, "iveness");
}

#[tokio::test]
async fn a_probe_that_first_failed_after_a_crash_is_not_blamed_for_it() {
    let pod = running("a", false, 30, after(3, 137, "Error", 30));
    let starting = repeated(&pod, "Unhealthy", "Startup probe failed: connection refused", [2, 20, 10]);
    let found = rows("", &[starting, pod]).await;
    assert_only(&found, "Pod/a", &["exited with code 137"]);
    assert_lacks(&found, "killed by");
}

#[tokio::test]
async fn the_event_that_says_most_wins_over_the_newest() {
    let pod = pod("a", json!({"phase": "Pending"}));
    let objects = [
        repeated(&pod, "FailedMount", "MountVolume.SetUp failed: wrong fs type", [5, 300, 60]),
        repeated(
            &pod,
            "FailedMount",
            "Unable to attach or mount volumes: timed out waiting for the condition",
            [2, 200, 1],
        ),
        pod,
    ];
    assert_only(&rows("", &objects).await, "Pod/a", &["wrong fs type"]);
}

#[tokio::test]
async fn an_event_of_an_older_generation_is_left_out() {
    let write = json!({"manager": "kubectl", "time": ago(30), "fieldsV1": {"f:spec": {}}});
    let edited = with(stored("Gizmo", "a", 2, stalled(2)), json!({"metadata": {"managedFields": [write]}}));
    let objects = [
        repeated(&edited, "Old", "the size is too small", [1, 40, 40]),
        repeated(&edited, "New", "the zone is full", [1, 10, 10]),
        edited,
    ];
    let found = rows("", &objects).await;
    assert_only(&found, "Gizmo/a", &["the zone is full"]);
    assert_lacks(&found, "too small");
}

#[tokio::test]
async fn a_pod_that_no_scheduler_has_looked_at_says_so() {
    let unseen = |age| [made(with(object("Pod", "a"), json!({"status": {"phase": "Pending"}})), age)];
    assert_only(&rows("", &unseen(120)).await, "Pod/a", &["no scheduler has looked at it"]);
    assert!(rows("", &unseen(2)).await.is_empty());
}

#[tokio::test]
async fn an_object_that_no_controller_has_touched_says_so() {
    let untouched = |age| [made(object("Gizmo", "new"), age), stored("Gizmo", "old", 1, ready(1))];
    assert_only(&rows("", &untouched(600)).await, "Gizmo/new", &["no controller has touched it"]);
    assert!(rows("", &untouched(20)).await.is_empty());
    // Nothing says that this kind ever gets a status.
    assert!(rows("", &untouched(600)[..1]).await.is_empty());
}

/// A Deployment with these owners, whose second revision crashes. The times are ages in seconds.
fn bad_rollout(rolled_out: i64, crashing_since: i64, owners: Value) -> String {
    let done = json!({"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"});
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "conditions": [done]});
    let deployment =
        with(stored("Deployment", "api", 1, status), json!({"metadata": {"ownerReferences": owners}}));
    let set = |revision: &str, age, image: &str, value: &str| {
        let container = json!({"name": "main", "image": image, "env": [{"name": "DSN", "value": value}]});
        let more = json!({
            "metadata": {"annotations": {"deployment.kubernetes.io/revision": revision}},
            "spec": {"template": {"spec": {"containers": [container]}}},
        });
        let status = json!({"observedGeneration": 1, "replicas": 1});
        made(owned_by(with(stored("ReplicaSet", revision, 1, status), more), &deployment), age)
    };
    let (old, new) = (set("1", 9 * DAY, "api:1", "hunter1"), set("2", rolled_out, "api:2", "hunter2"));
    let mut pod = owned_by(pod("api-x", crashing()), &new);
    pod["status"]["conditions"][0]["lastTransitionTime"] = ago(crashing_since).into();
    lines(&[pod, old, new, deployment.clone(), made(object("ConfigMap", "clock"), 0)])
}

#[tokio::test]
async fn no_undo_is_offered_for_a_workload_that_an_operator_controls() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Shop", "name": "api", "uid": "1", "controller": true});
    let ran = local("why deploy/api", bad_rollout(300, 280, json!([owner]))).await.prints("api:1 to api:2");
    assert!(!ran.stdout.contains("undo"), "{ran:?}");
}

#[tokio::test]
async fn a_rollout_is_told_by_what_it_changed_without_the_values_of_variables() {
    let dump = |rolled_out, crashing_since| bad_rollout(rolled_out, crashing_since, json!([]));
    let ran = local("why deploy/api", dump(300, 280))
        .await
        .prints("Degraded for 4m")
        .prints("rollout undo deployment/api");
    let changed = ran.line_with("Changed");
    assert!(
        changed
            .ends_with("containers[main].env[DSN].value changed, containers[main].image from api:1 to api:2"),
        "{ran:?}"
    );
    assert!(!ran.stdout.contains("hunter") && !ran.line_with("Affects").contains("ReplicaSet"), "{ran:?}");
    assert!(!local("why deploy/api", dump(DAY, 280)).await.prints("no database").stdout.contains("undo"));
}

#[tokio::test]
async fn a_deployment_without_replicas_fails_a_wait_unless_it_was_just_scaled_up() {
    let done = json!({"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"});
    let down = json!({"type": "Available", "status": "False", "lastTransitionTime": ago(100)});
    let status =
        json!({"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "conditions": [done, down]});
    for (edited, code) in [(DAY, 1), (100, 3)] {
        let writes = json!({"metadata": {"managedFields": [{"manager": "kubectl", "time": ago(edited)}]}});
        let deployment = with(stored("Deployment", "api", 2, status.clone()), writes);
        local("wait --fail-on degraded", deployment.to_string()).await.exits(code);
    }
}
