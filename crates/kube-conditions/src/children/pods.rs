//! Which of a workload's Pods explains why it is unready. No I/O.

use crate::health::{Health, ObjectView};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::LabelSelector,
    jiff::{SignedDuration, Timestamp},
};
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

const RECENT: SignedDuration = SignedDuration::from_mins(10);
const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "controller-revision-hash"];

/// The label selector of a workload's Pods. `None` if it has none, or one that selects all.
pub(super) fn selector(workload: &Value) -> Option<String> {
    let selector =
        Selector::try_from(LabelSelector::deserialize(&workload["spec"]["selector"]).ok()?).ok()?;
    (!selector.selects_all()).then(|| selector.to_string())
}

/// The workload's own Pods, of those that its selector found, without those that are on their way out.
pub(super) fn of_workload<'a>(workload: &Value, selected: &'a [Value]) -> Vec<&'a Value> {
    selected
        .iter()
        .filter(|pod| belongs_to(pod, workload) && pod["metadata"]["deletionTimestamp"].is_null())
        .collect()
}

/// The complaint of the worst Pod of the workload's current revision, or of an older one that is in the way.
pub(super) fn complaint(workload: &Value, pods: &[&Value], now: Timestamp) -> Option<String> {
    // Only a StatefulSet names its revision. Otherwise it is that of the newest Pod.
    let newest = pods.iter().max_by_key(|pod| created_at(pod))?;
    let current = workload["status"]["updateRevision"].as_str().or(revision(newest));
    let (current, outdated): (Vec<&Value>, Vec<&Value>) = pods
        .iter()
        .filter(|pod| !is_leftover(pod, workload, pods, now))
        .partition(|pod| revision(pod).is_none_or(|it| Some(it) == current));
    let goes_in_order =
        workload["kind"] == "StatefulSet" && workload["spec"]["podManagementPolicy"] != "Parallel";
    worst(&current, now).or_else(|| {
        let complaint = worst(&outdated, now).filter(|_| goes_in_order)?;
        Some(format!("{complaint}. The StatefulSet waits for this Pod of an earlier revision: delete it"))
    })
}

fn worst(pods: &[&Value], now: Timestamp) -> Option<String> {
    let complaints = pods.iter().filter_map(|pod| {
        let view = ObjectView::of(pod).or_type("v1", "Pod");
        let verdict = view.health();
        let crash = view.crashes().into_iter().find(|crash| crash.is_current(now));
        let restarts = pod["spec"]["restartPolicy"] != "Never" && verdict.health() != Health::Failed;
        // A container in a crash loop runs, ends and waits in turn. The same words for all three keep status still.
        let (rank, reason, message) = match (verdict.health(), crash) {
            (Health::Failed, _) => (0, verdict.reason(), verdict.message().to_owned()),
            (_, Some(crash)) if restarts => (1, "CrashLoopBackOff", crash.to_string()),
            (Health::Degraded, _) => (1, verdict.reason(), verdict.message().to_owned()),
            (Health::Progressing, _) if verdict.reason() == "Unschedulable" => {
                (2, verdict.reason(), verdict.message().to_owned())
            }
            _ => return None,
        };
        let separator = if message.is_empty() { "" } else { ": " };
        Some((rank, format!("Pod {}: {reason}{separator}{message}", pod["metadata"]["name"].as_str()?)))
    });
    complaints.min().map(|(_, complaint)| complaint)
}

pub(super) fn is_one_starting(pods: &[&Value]) -> bool {
    pods.iter().any(|pod| ObjectView::of(pod).or_type("v1", "Pod").health().health() == Health::Progressing)
}

/// The workload's latest warning, unless a Pod was made after it.
pub(super) fn latest_warning(events: &[Value], pods: &[&Value]) -> Option<String> {
    let last_seen = |event: &Value| {
        let times =
            [&event["series"]["lastObservedTime"], &event["deprecatedLastTimestamp"], &event["eventTime"]];
        times.into_iter().find_map(time)
    };
    let latest = events.iter().max_by_key(|event| last_seen(event))?;
    if pods.iter().any(|pod| created_at(pod) > last_seen(latest)) {
        return None;
    }
    Some(format!("{}: {}", latest["reason"].as_str()?, latest["note"].as_str()?))
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn created_at(pod: &Value) -> Option<Timestamp> {
    time(&pod["metadata"]["creationTimestamp"])
}

fn revision(pod: &Value) -> Option<&str> {
    REVISION_LABELS.iter().find_map(|label| pod["metadata"]["labels"][label].as_str())
}

/// Selectors may overlap. A Deployment's Pods are controlled by a ReplicaSet with its name and their revision.
fn belongs_to(pod: &Value, workload: &Value) -> bool {
    let meta = &workload["metadata"];
    let replica_set =
        format!("{}-{}", meta["name"].as_str().unwrap_or_default(), revision(pod).unwrap_or_default());
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| {
        owner["uid"] == meta["uid"] || (owner["kind"] == "ReplicaSet" && owner["name"] == replica_set)
    })
}

/// A Pod that the kubelet evicted or rejected, and that was replaced long ago or by one that runs.
/// A Job's failed Pods are its evidence.
fn is_leftover(pod: &Value, workload: &Value, pods: &[&Value], now: Timestamp) -> bool {
    let mut newer = pods.iter().filter(|other| created_at(other) > created_at(pod));
    let has_replaced_it = |other: &&Value| {
        other["status"]["phase"] == "Running"
            || created_at(other).is_some_and(|at| now.duration_since(at) > RECENT)
    };
    pod["status"]["phase"] == "Failed" && workload["kind"] != "Job" && newer.any(has_replaced_it)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const NOW: &str = "2026-03-01T10:05:00Z";

    fn pod(name: &str, revision: &str, minute: u8, mut container: Value) -> Value {
        container["name"] = "app".into();
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": name, "creationTimestamp": format!("2026-03-01T10:0{minute}:00Z"), "labels": {"pod-template-hash": revision},
                "ownerReferences": [{"kind": "ReplicaSet", "name": format!("web-{revision}"), "uid": "rs"}],
            },
            "status": {"phase": "Running", "containerStatuses": [container]},
        })
    }

    fn of_web(pods: &[Value]) -> Option<String> {
        let web = json!({"kind": "Deployment", "metadata": {"name": "web", "uid": "web"}});
        complaint(&web, &of_workload(&web, pods), NOW.parse().unwrap())
    }

    #[test]
    fn a_crash_loop_reads_the_same_in_each_of_its_states() {
        let crash = json!({"terminated": {"exitCode": 3, "reason": "Error", "message": "no config"}});
        for container in [
            json!({"state": crash}),
            json!({"state": {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}}, "lastState": crash}),
            json!({"state": {"running": {}}, "ready": false, "lastState": crash}),
        ] {
            assert_eq!(
                of_web(&[pod("web-1", "a", 1, container)]).unwrap(),
                "Pod web-1: CrashLoopBackOff: container app exited with code 3: no config"
            );
        }
    }

    #[test]
    fn a_crash_of_long_ago_explains_nothing() {
        let crash = json!({"terminated": {"exitCode": 137, "finishedAt": "2026-01-01T00:00:00Z"}});
        assert_eq!(
            of_web(&[pod("web-1", "a", 1, json!({"state": {"running": {}}, "lastState": crash}))]),
            None
        );
    }

    #[test]
    fn a_pod_that_the_kubelet_rejected_counts_until_its_replacement_runs() {
        let (mut rejected, mut next) = (pod("web-1", "a", 1, json!({})), pod("web-2", "a", 2, json!({})));
        rejected["status"] = json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Node didn't have enough resource: cpu"});
        assert_eq!(of_web(&[rejected.clone(), next.clone()]), None);
        next["status"] = json!({"phase": "Pending"});
        assert!(of_web(&[rejected, next]).unwrap().starts_with("Pod web-1: OutOfcpu: "));
    }

    #[test]
    fn an_earlier_revision_and_another_workloads_pod_explain_nothing() {
        let pulling = json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}});
        let old = pod("web-old", "a", 1, pulling.clone());
        let starting = pod("web-new", "b", 2, json!({"state": {"waiting": {"reason": "ContainerCreating"}}}));
        let mut foreign = pod("other", "b", 3, pulling);
        foreign["metadata"]["ownerReferences"][0]["name"] = "web-canary-b".into();
        assert!(of_web(std::slice::from_ref(&old)).is_some());
        assert_eq!(of_web(&[old, starting, foreign]), None);
    }
}
