//! The kinds that come with Kubernetes.

use kube_conditions::health::Health::{self, Degraded, Failed, Healthy, Progressing, Suspended, Terminating};
use kube_conditions::health::{self, Kstatus, ObjectView};
use serde_json::{Value, json};

use crate::objects::{TIME, assert_reads, conditions, object, with};

fn workload(kind: &str, spec: Value, status: Value) -> Value {
    with(object("apps/v1", kind, spec, status), "/status/observedGeneration", 2)
}

/// A Deployment of three, with its total, updated and available replicas.
fn deployment([total, updated, available]: [i64; 3], list: &[&str]) -> Value {
    let status = json!({
        "replicas": total, "updatedReplicas": updated, "availableReplicas": available, "conditions": conditions(list),
    });
    workload("Deployment", json!({"replicas": 3}), status)
}

#[track_caller]
fn assert_says(object: &Value, health: Health, message: &str) {
    let verdict = health::of(object);
    assert_eq!((verdict.health(), verdict.message()), (health, message));
}

#[test]
fn a_rollout_gives_moving_counts() {
    assert_says(&deployment([4, 1, 3], &[]), Progressing, "1 of 3 replicas updated, 3 available");
    assert_says(&deployment([4, 3, 3], &[]), Progressing, "4 replicas running, 3 wanted");
    assert_says(&deployment([3, 3, 2], &[]), Progressing, "2 of 3 replicas available");
    assert_says(&deployment([3, 3, 3], &[]), Healthy, "3 of 3 replicas available");
}

#[test]
fn a_quota_that_stops_the_first_new_pod_is_named() {
    let blocked =
        deployment([3, 0, 3], &["Available=True", "ReplicaFailure=True/FailedCreate exceeded quota"]);
    assert_says(&blocked, Degraded, "0 of 3 replicas updated, 3 available: exceeded quota");
}

#[test]
fn other_peoples_text_is_never_cut() {
    let text = format!("first {} last", "é".repeat(5000));
    let wordy = deployment([3, 0, 3], &[&format!("ReplicaFailure=True {text}")]);
    let ended = json!({"name": "app", "state": {"terminated": {"exitCode": 1, "message": text}}});
    let pod = object("v1", "Pod", json!({}), json!({"phase": "Failed", "containerStatuses": [ended]}));
    for object in [wordy, pod] {
        assert!(health::of(&object).message().ends_with(&text));
    }
}

#[test]
fn a_deployment_that_loses_every_replica_after_its_rollout_is_degraded() {
    let done = ["Progressing=True/NewReplicaSetAvailable"];
    assert_says(&deployment([3, 3, 0], &done), Degraded, "0 of 3 replicas available");
    assert_says(&deployment([3, 3, 1], &done), Progressing, "1 of 3 replicas available");
    let recreating = with(deployment([0, 0, 0], &done), "/spec/strategy", json!({"type": "Recreate"}));
    assert_reads(&recreating, Progressing, "deployment");
}

#[test]
fn surplus_replicas_are_a_rollout_or_a_scaling_down() {
    assert_eq!(health::of(&deployment([4, 3, 3], &[])).reason(), "RollingOut");
    assert_eq!(health::of(&deployment([4, 4, 4], &[])).reason(), "ScalingDown");
}

#[test]
fn a_missed_deadline_fails_only_its_own_generation() {
    let late = deployment([4, 1, 3], &["Progressing=False/ProgressDeadlineExceeded"]);
    assert_reads(&late, Failed, "deployment");
    let edited = health::of(&with(late.clone(), "/metadata/generation", 3));
    assert_eq!((edited.health(), edited.is_stale()), (Progressing, true));
    assert_reads(&with(late, "/spec/paused", true), Suspended, "deployment");
}

#[test]
fn what_was_just_created_is_progressing() {
    let zeroes = json!({"desiredNumberScheduled": 0, "currentNumberScheduled": 0, "numberReady": 0});
    for (api_version, kind, status) in [
        ("apps/v1", "Deployment", json!({})),
        ("apps/v1", "StatefulSet", json!({"replicas": 0, "availableReplicas": 0})),
        ("apps/v1", "DaemonSet", zeroes),
        ("apps/v1", "ReplicaSet", json!({"replicas": 0})),
        ("batch/v1", "Job", json!({})),
        ("v1", "Pod", json!({"phase": "Pending"})),
        ("v1", "PersistentVolumeClaim", json!({"phase": "Pending"})),
        ("networking.k8s.io/v1", "Ingress", json!({"loadBalancer": {}})),
        ("autoscaling/v2", "HorizontalPodAutoscaler", json!({"desiredReplicas": 0})),
        ("policy/v1", "PodDisruptionBudget", json!({"currentHealthy": 0, "desiredHealthy": 0})),
    ] {
        assert_eq!(health::of(&object(api_version, kind, json!({}), status)).health(), Progressing, "{kind}");
    }
}

#[test]
fn kinds_with_nothing_to_report_are_healthy() {
    for (api_version, kind) in [
        ("v1", "ConfigMap"),
        ("v1", "Secret"),
        ("v1", "ServiceAccount"),
        ("rbac.authorization.k8s.io/v1", "Role"),
        ("networking.k8s.io/v1", "NetworkPolicy"),
        ("gateway.networking.k8s.io/v1beta1", "ReferenceGrant"),
    ] {
        assert_reads(&object(api_version, kind, json!({}), Value::Null), Healthy, "statusless-kind");
    }
    let quota = object("v1", "ResourceQuota", json!({}), json!({"used": {"pods": "3"}}));
    assert_reads(&quota, Healthy, "statusless-kind");
}

#[test]
fn a_stateful_set_follows_its_update_strategy() {
    let set = |strategy, ready| {
        let status = json!({
            "replicas": 3, "readyReplicas": ready, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b",
        });
        workload("StatefulSet", json!({"replicas": 3, "updateStrategy": strategy}), status)
    };
    assert_reads(&set(json!({"rollingUpdate": {"partition": 0}}), 3), Progressing, "stateful-set");
    assert_reads(&set(json!({"rollingUpdate": {"partition": 2}}), 3), Healthy, "stateful-set");
    assert_reads(&set(json!({"type": "OnDelete"}), 3), Healthy, "stateful-set");
    assert_reads(&set(json!({"type": "OnDelete"}), 0), Progressing, "stateful-set");
}

#[test]
fn a_daemon_set_that_updates_on_delete_is_not_waited_for() {
    let status = json!({"desiredNumberScheduled": 2, "numberAvailable": 2});
    assert_says(
        &workload("DaemonSet", json!({}), status.clone()),
        Progressing,
        "0 of 2 pods updated, 2 available",
    );
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    assert_says(&workload("DaemonSet", on_delete, status), Healthy, "2 of 2 pods available, 0 updated");
}

#[test]
fn a_pod_names_the_container_that_cannot_start() {
    let pod = |list: &str, reason: &str| {
        let state = json!({"waiting": {"reason": reason, "message": "back-off 5m0s"}});
        let container = json!({"name": "app", "state": state, "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
        object("v1", "Pod", json!({}), json!({"phase": "Pending", list: [container]}))
    };
    assert_says(
        &pod("initContainerStatuses", "CrashLoopBackOff"),
        Degraded,
        "container app exited with code 137: OOMKilled",
    );
    for (reason, health) in [
        ("ImagePullBackOff", Degraded),
        ("CreateContainerConfigError", Degraded),
        ("InvalidImageName", Failed),
        ("ContainerCreating", Progressing),
    ] {
        assert_reads(&pod("containerStatuses", reason), health, "pod");
    }
}

#[test]
fn only_kstatus_fails_an_unschedulable_pod_after_fifteen_seconds() {
    let status =
        json!({"phase": "Pending", "conditions": conditions(&["PodScheduled=False/Unschedulable no node"])});
    let pod = |created: &str| {
        with(object("v1", "Pod", json!({}), status.clone()), "/metadata/creationTimestamp", created)
    };
    let kstatus = |created, now: &str| ObjectView::of(&pod(created)).kstatus(now.parse().unwrap());

    assert_says(&pod(TIME), Progressing, "no node");
    assert_eq!(kstatus(TIME, "2030-01-01T00:00:14.9Z"), Kstatus::InProgress);
    assert_eq!(kstatus(TIME, "2030-01-01T00:00:15Z"), Kstatus::Failed);
    assert_eq!(kstatus("2030-01-01T02:00:00.5+02:00", TIME), Kstatus::InProgress);
    assert_eq!(kstatus("2030-01-01t00:00:00z", TIME), Kstatus::Failed);
}

#[test]
fn each_other_kind_has_its_rule() {
    let listing = |list| json!({"conditions": conditions(list)});
    let (none, balanced) = (json!({}), json!({"type": "LoadBalancer", "clusterIP": "10.0.0.1"}));
    let address = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    let budget = json!({"observedGeneration": 2, "currentHealthy": 1, "desiredHealthy": 2});
    let missed = json!({"lastScheduleTime": TIME, "lastSuccessfulTime": "2029-12-31T00:00:00Z"});
    let (crd, scaler) =
        ("apiextensions.k8s.io/v1 CustomResourceDefinition", "autoscaling/v2 HorizontalPodAutoscaler");
    let cases = [
        ("v1 Pod", &none, json!({"phase": "Failed"}), Failed, "pod"),
        ("v1 Pod", &none, json!({"phase": "Unknown"}), Degraded, "pod"),
        ("v1 Pod", &none, with(listing(&["Ready=True"]), "/phase", "Running"), Healthy, "pod"),
        ("batch/v1 Job", &none, json!({"startTime": TIME, "active": 1, "failed": 1}), Progressing, "job"),
        ("batch/v1 Job", &json!({"suspend": true}), listing(&["Suspended=True"]), Suspended, "job"),
        ("batch/v1 Job", &none, listing(&["Complete=True"]), Healthy, "job"),
        ("batch/v1 Job", &none, listing(&["Complete=True", "Failed=True"]), Failed, "job"),
        ("batch/v1 CronJob", &none, json!({}), Healthy, "cron-job"),
        ("batch/v1 CronJob", &none, missed, Degraded, "cron-job"),
        ("v1 PersistentVolumeClaim", &none, json!({"phase": "Bound"}), Healthy, "volume-claim"),
        ("v1 PersistentVolumeClaim", &none, json!({"phase": "Lost"}), Failed, "volume-claim"),
        ("v1 PersistentVolume", &none, json!({"phase": "Failed"}), Failed, "volume"),
        (
            "storage.k8s.io/v1 VolumeAttachment",
            &none,
            json!({"attachError": {"message": "busy"}}),
            Degraded,
            "volume-attachment",
        ),
        ("v1 Service", &none, json!({"loadBalancer": {}}), Healthy, "service"),
        ("v1 Service", &balanced, json!({"loadBalancer": {}}), Progressing, "service"),
        ("v1 Service", &balanced, address.clone(), Healthy, "service"),
        ("networking.k8s.io/v1 Ingress", &none, address, Healthy, "ingress"),
        (
            scaler,
            &none,
            listing(&["AbleToScale=True", "ScalingActive=False/FailedGetMetric"]),
            Degraded,
            "autoscaler",
        ),
        (
            scaler,
            &none,
            listing(&["AbleToScale=True", "ScalingActive=False/ScalingDisabled"]),
            Healthy,
            "autoscaler",
        ),
        ("policy/v1 PodDisruptionBudget", &none, budget, Progressing, "disruption-budget"),
        (
            "policy/v1 PodDisruptionBudget",
            &none,
            listing(&["DisruptionAllowed=False/SyncFailed"]),
            Degraded,
            "disruption-budget",
        ),
        (
            "apiregistration.k8s.io/v1 APIService",
            &none,
            listing(&["Available=False/ServiceNotFound"]),
            Degraded,
            "api-service",
        ),
        (crd, &none, listing(&["Established=True"]), Healthy, "crd"),
        (crd, &none, listing(&["Established=True", "NonStructuralSchema=True"]), Failed, "crd"),
        (
            "certificates.k8s.io/v1 CertificateSigningRequest",
            &none,
            listing(&["Denied=True"]),
            Failed,
            "signing-request",
        ),
        ("v1 Node", &none, listing(&["Ready=True", "DiskPressure=True"]), Degraded, "node"),
        ("v1 Node", &json!({"unschedulable": true}), listing(&["Ready=True"]), Suspended, "node"),
        ("v1 Namespace", &none, json!({"phase": "Active"}), Healthy, "namespace"),
    ];
    for (type_, spec, status, health, rule) in cases {
        let (api_version, kind) = type_.split_once(' ').unwrap();
        assert_reads(&object(api_version, kind, spec.clone(), status), health, rule);
    }
}

#[test]
fn a_namespace_that_hangs_says_what_is_left() {
    let status = json!({"conditions": conditions(&["NamespaceContentRemaining=True 1 widget remains"])});
    let namespace = with(object("v1", "Namespace", json!({}), status), "/metadata/deletionTimestamp", TIME);
    assert_says(&namespace, Terminating, "1 widget remains");
    assert_eq!(health::of(&namespace).since(), TIME.parse().ok());
}

fn written(by_template_owner: &str) -> Value {
    json!([
        {"manager": "kubectl", "time": by_template_owner, "fieldsV1": {"f:spec": {"f:template": {"f:spec": {}}}}},
        {"manager": "autoscaler", "time": "2030-01-01T00:30:00Z", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
    ])
}

#[test]
fn a_deadline_that_was_missed_before_a_rollback_does_not_fail_it() {
    let late = |counts, template_written| {
        let late = deployment(counts, &["Progressing=False/ProgressDeadlineExceeded"]);
        with(late, "/metadata/managedFields", written(template_written))
    };
    let before = "2029-12-31T23:50:00Z";
    assert_reads(&late([4, 3, 3], before), Failed, "deployment");
    assert_reads(&late([4, 3, 3], TIME), Progressing, "deployment");
    assert_reads(&late([3, 3, 3], before), Healthy, "deployment");
    // With no replica of another revision, the edit was of something else than the template.
    assert_reads(&late([3, 3, 0], TIME), Failed, "deployment");
}

#[test]
fn a_workload_that_is_scaled_to_zero_is_done_once_its_pods_are_gone() {
    let late = conditions(&["Progressing=False/ProgressDeadlineExceeded"]);
    for kind in ["Deployment", "StatefulSet", "ReplicaSet"] {
        let scaled = |status| health::of(&workload(kind, json!({"replicas": 0}), status)).health();
        assert_eq!(scaled(json!({})), Healthy, "{kind}");
        assert_eq!(
            scaled(json!({"replicas": 0, "currentRevision": "a", "updateRevision": "b", "conditions": late})),
            Healthy
        );
        assert_eq!(scaled(json!({"replicas": 1, "conditions": late})), Progressing, "{kind}");
    }
}

#[test]
fn what_is_unfinished_says_since_when() {
    let since = |object: &Value| health::of(object).since().map(|time| time.to_string());
    assert_eq!(since(&deployment([3, 3, 0], &["Available=False"])).unwrap(), TIME);
    let set = workload("StatefulSet", json!({"replicas": 1}), json!({}));
    assert_eq!(since(&with(set, "/metadata/managedFields", written(TIME))).unwrap(), "2030-01-01T00:30:00Z");
    let claim = object("v1", "PersistentVolumeClaim", json!({}), json!({"phase": "Pending"}));
    assert_eq!(since(&with(claim, "/metadata/creationTimestamp", TIME)).unwrap(), TIME);
    let default = json!({"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": "1970-01-01T00:00:00Z"}]});
    assert_eq!(since(&object("example.com/v1", "Widget", json!({}), default)), None);
}

#[test]
fn a_ready_pod_that_never_restarts_is_healthy_only_if_it_serves() {
    let status = json!({"phase": "Running", "conditions": conditions(&["Ready=True"])});
    for (owner, has_probe, health) in [
        (None, false, Progressing),
        (None, true, Healthy),
        (Some("Graph"), false, Healthy),
        (Some("Job"), true, Progressing),
    ] {
        let container =
            json!({"name": "app", "readinessProbe": has_probe.then(|| json!({"tcpSocket": {"port": 1}}))});
        let pod =
            object("v1", "Pod", json!({"restartPolicy": "Never", "containers": [container]}), status.clone());
        let owners = owner.map(|kind| json!([{"kind": kind, "controller": true}]));
        assert_reads(&with(pod, "/metadata/ownerReferences", owners), health, "pod");
    }
}

#[test]
fn a_pod_that_has_ended_stays_so_whatever_its_generation() {
    let read = |phase| {
        let verdict =
            health::of(&object("v1", "Pod", json!({}), json!({"phase": phase, "observedGeneration": 1})));
        (verdict.health(), verdict.is_stale())
    };
    assert_eq!([read("Running"), read("Failed")], [(Progressing, true), (Failed, false)]);
}

#[test]
fn the_container_that_failed_first_is_named_with_its_last_words() {
    let ended = |name, code, message: &str| json!({"name": name, "state": {"terminated": {"exitCode": code, "reason": "Error", "message": message}}});
    let pod = |phase, init: Value, main: Value| {
        object(
            "v1",
            "Pod",
            json!({}),
            json!({"phase": phase, "initContainerStatuses": init, "containerStatuses": main}),
        )
    };
    let unstarted = json!([{"name": "app", "state": {"waiting": {"reason": "PodInitializing"}}}]);
    let migration =
        pod("Failed", json!([ended("a-proxy", 143, ""), ended("migrate", 2, "no table\n")]), unstarted);
    assert_says(&migration, Failed, "container migrate exited with code 2: no table");
    let finishing = pod("Running", json!([ended("proxy", 1, "")]), json!([ended("app", 0, "")]));
    assert_reads(&finishing, Progressing, "pod");
}

#[test]
fn a_claim_is_unfinished_until_it_has_the_size_that_it_asks_for() {
    for (wanted, actual, health) in [
        ("2Gi", "1Gi", Progressing),
        ("1Gi", "1G", Progressing),
        ("1.5Gi", "1536Mi", Healthy),
        ("1e9", "1Gi", Healthy),
    ] {
        let spec = json!({"resources": {"requests": {"storage": wanted}}});
        let status = json!({"phase": "Bound", "capacity": {"storage": actual}});
        assert_reads(&object("v1", "PersistentVolumeClaim", spec, status), health, "volume-claim");
    }
}

#[test]
fn a_condition_that_an_agent_adds_to_a_node_is_a_problem_unless_its_words_say_otherwise() {
    for (added, health) in [
        ("ReadonlyFilesystem=True/FilesystemIsReadOnly", Degraded),
        ("FrequentKubeletRestart=True/FrequentKubeletRestart", Degraded),
        ("ContainerRuntimeUnhealthy=True", Degraded),
        ("StorageReady=False/IODelays", Degraded),
        ("KernelDeadlock=False/KernelHasNoDeadlock", Healthy),
        ("KernelReady=True/KernelIsReady", Healthy),
        ("EtcdIsVoter=True/MemberNotLearner", Healthy),
        ("SysctlChanged=True/NodeSysctlChange", Healthy),
        ("DeprecatedPullingSchemaV1Image=True", Healthy),
    ] {
        let status = json!({"conditions": conditions(&["Ready=True", added])});
        assert_reads(&object("v1", "Node", json!({}), status), health, "node");
    }
}
