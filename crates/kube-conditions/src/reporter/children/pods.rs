//! Which of a workload's Pods explains why it is unready. No I/O.

use crate::health::{Health, ObjectView};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, json};

const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "controller-revision-hash"];

/// The label selector of a workload's Pods. `None` if it has none, or one that selects all.
pub(super) fn selector(workload: &Value) -> Option<String> {
    let selector =
        Selector::try_from(LabelSelector::deserialize(&workload["spec"]["selector"]).ok()?).ok()?;
    (!selector.selects_all()).then(|| selector.to_string())
}

/// The complaint of the worst Pod of the workload's current revision, of those that its selector found.
pub(super) fn complaint(workload: &Value, pods: &[Value]) -> Option<String> {
    let pods: Vec<_> =
        pods.iter().filter(|pod| belongs_to(pod, workload) && !is_leftover(pod, workload)).collect();
    // Only a StatefulSet names its revision. Otherwise it is that of the newest Pod.
    let newest = pods.iter().max_by_key(|pod| pod["metadata"]["creationTimestamp"].as_str())?;
    let current = workload["status"]["updateRevision"].as_str().or(revision(newest));
    let complaints =
        pods.iter().filter(|pod| revision(pod).is_none_or(|it| Some(it) == current)).filter_map(|pod| {
            let verdict = ObjectView::of(&as_if_between_restarts(pod)).or_type("v1", "Pod").health();
            let rank = match (verdict.health(), verdict.reason()) {
                (Health::Failed, _) => 0,
                (Health::Degraded, _) => 1,
                (Health::Progressing, "Unschedulable") => 2,
                _ => return None,
            };
            Some((rank, pod["metadata"]["name"].as_str()?, verdict))
        });
    let (_, name, verdict) = complaints.min_by_key(|(rank, name, _)| (*rank, *name))?;
    Some(
        format!("Pod {name}: {}: {}", verdict.reason(), verdict.message())
            .trim_end_matches([':', ' '])
            .to_owned(),
    )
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

/// A Pod that is on its way out, or was evicted and replaced. A Job's failed Pods are its evidence.
fn is_leftover(pod: &Value, workload: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
        || (pod["status"]["phase"] == "Failed" && workload["kind"] != "Job")
}

/// A container in a crash loop goes round three states: running, ended, and waiting. This shows all as the last, so that
/// the complaint holds still.
fn as_if_between_restarts(pod: &Value) -> Value {
    let mut pod = pod.clone();
    if pod["spec"]["restartPolicy"] == "Never" || pod["status"]["phase"] == "Failed" {
        return pod;
    }
    for list in ["/status/containerStatuses", "/status/initContainerStatuses"] {
        for container in pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let is_unready_again = container["state"]["running"].is_object() && container["ready"] != true;
            let crash = container[if is_unready_again { "lastState" } else { "state" }].clone();
            if crash["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0) {
                container["lastState"] = crash;
                container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
            }
        }
    }
    pod
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(name: &str, revision: &str, created: &str, mut container: Value) -> Value {
        container["name"] = "app".into();
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": name, "creationTimestamp": created, "labels": {"pod-template-hash": revision},
                "ownerReferences": [{"kind": "ReplicaSet", "name": format!("web-{revision}"), "uid": "rs"}],
            },
            "status": {"phase": "Running", "containerStatuses": [container]},
        })
    }

    fn of_web(pods: &[Value]) -> Option<String> {
        complaint(&json!({"kind": "Deployment", "metadata": {"name": "web", "uid": "web"}}), pods)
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
                of_web(&[pod("web-1", "a", "1", container)]).unwrap(),
                "Pod web-1: CrashLoopBackOff: container app exited with code 3: no config"
            );
        }
    }

    #[test]
    fn an_earlier_revision_and_another_workloads_pod_explain_nothing() {
        let pulling = json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}});
        let old = pod("web-old", "a", "1", pulling.clone());
        let starting =
            pod("web-new", "b", "2", json!({"state": {"waiting": {"reason": "ContainerCreating"}}}));
        let mut foreign = pod("other", "b", "3", pulling);
        foreign["metadata"]["ownerReferences"][0]["name"] = "web-canary-b".into();
        assert!(of_web(std::slice::from_ref(&old)).is_some());
        assert_eq!(of_web(&[old, starting, foreign]), None);
    }
}
