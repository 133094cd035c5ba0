//! Which of a Pod's crashes still matter.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::ObjectView;
use serde_json::{Value, json};

const NOW: i64 = 1_800_000_000;

fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(NOW - seconds).unwrap()
}

fn pod(container: Value, unready_since: Timestamp) -> ObjectView<'static> {
    let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": unready_since});
    ObjectView::of(&json!({"status": {"conditions": [ready], "containerStatuses": [container]}}))
}

/// A container that has run for `uptime` seconds, after a run of `last_run` seconds that failed.
fn restarted(is_ready: bool, restarts: i64, last_run: i64, uptime: i64) -> Value {
    json!({
        "name": "app", "ready": is_ready, "restartCount": restarts, "state": {"running": {"startedAt": ago(uptime)}},
        "lastState": {"terminated": {"exitCode": 1, "startedAt": ago(uptime + last_run), "finishedAt": ago(uptime)}},
    })
}

#[test]
fn a_crash_of_a_running_container_is_current_only_while_it_may_recur() {
    const DAY: i64 = 86_400;
    for (case, container, unready_for, is_current) in [
        ("not ready since", restarted(false, 1, DAY, 30), 30, true),
        ("long ago", restarted(false, 1, 60, 60 * DAY), 60 * DAY, false),
        ("ready in between", restarted(false, 1, DAY, 300), 20, false),
        ("once", restarted(true, 1, 20, 30), 30, false),
        ("twice just now", restarted(true, 2, 30, 40), 40, true),
        ("twice at its start", restarted(true, 2, 30, 300), 300, false),
        ("again and again", restarted(true, 70, 240, 300), 300, true),
        ("now and then", restarted(true, 70, 2 * DAY, 60), 60, false),
    ] {
        assert_eq!(pod(container, ago(unready_for)).crashes()[0].is_current(ago(0)), is_current, "{case}");
    }
}

#[test]
fn a_crash_loop_reads_the_same_in_each_of_its_states() {
    let crash = json!({"terminated": {"exitCode": 3, "reason": "Error", "message": "no config"}});
    for (state, last) in [
        (crash.clone(), json!({})),
        (json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}}), crash.clone()),
        (json!({"running": {}}), crash),
    ] {
        let crashes = pod(json!({"name": "app", "state": state, "lastState": last}), ago(0)).crashes();
        assert_eq!(crashes[0].to_string(), "container app exited with code 3: no config");
    }
}
