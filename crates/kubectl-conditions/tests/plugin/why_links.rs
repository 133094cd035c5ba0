//! The links that `why` follows beyond owners and references, and the faults of Services.

use serde_json::{Value, json};

use crate::{support::*, why::*, why_time::*, workloads::*};

fn saying(kind: &str, name: &str, reason: &str, message: &str) -> Value {
    let ready = json!({"type": "Ready", "status": "False", "reason": reason, "message": message});
    stored(kind, name, 1, json!({"observedGeneration": 1, "conditions": [ready]}))
}

fn serving(containers: Value) -> Value {
    with(running("web-1", true, 3600, json!({})), json!({"spec": {"containers": containers}}))
}

fn replicas(kind: &str, name: &str, wanted: i64, available: i64) -> Value {
    let status = json!({
        "observedGeneration": 1, "replicas": wanted, "updatedReplicas": wanted,
        "readyReplicas": available, "availableReplicas": available,
    });
    with(
        workload(kind, name, "app:1"),
        json!({"metadata": {"generation": 1}, "spec": {"replicas": wanted}, "status": status}),
    )
}

fn node_down(age: i64) -> Value {
    let ready = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": ago(age)});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": {"conditions": [ready]}})
}

#[tokio::test]
async fn a_service_is_a_cause_if_its_pods_declare_none_of_its_ports() {
    let http = json!({"ports": [{"name": "http", "containerPort": 8080}]});
    for (ports, containers, is_cause) in [
        (json!([{"port": 80}]), json!([http]), true),
        (json!([{"port": 8080, "protocol": "UDP"}]), json!([http, {}]), true),
        (json!([{"port": 80, "targetPort": "web"}]), json!([{}]), true),
        (json!([{"port": 80, "targetPort": "http"}, {"port": 9090}]), json!([http]), false),
        (json!([{"port": 80}]), json!([http, {}]), false),
        (
            json!([{"port": 80}]),
            json!([with(http.clone(), json!({"readinessProbe": {"httpGet": {"port": 80}}}))]),
            false,
        ),
    ] {
        let objects = [with(service("web", "web"), json!({"spec": {"ports": ports}})), serving(containers)];
        assert_eq!(causes("", &objects).await.len(), usize::from(is_cause), "{objects:?}");
    }
}

#[tokio::test]
async fn a_selector_without_pods_is_a_cause_unless_that_may_be_meant() {
    let pod = serving(json!([{}]));
    assert_eq!(causes("", &[service("web", "wbe"), pod.clone()]).await, ["Service/web"]);

    let set = replicas("StatefulSet", "web", 1, 1);
    let leader = owned_by(with(pod.clone(), json!({"metadata": {"labels": {"role": "leader"}}})), &set);
    let followers = with(service("followers", "web"), json!({"spec": {"selector": {"role": "follower"}}}));
    assert!(causes("", &[followers, leader, set]).await.is_empty());

    let mut objects = vec![service("api", "api"), replicas("Deployment", "api", 0, 0), pod];
    assert!(causes("", &objects).await.is_empty());
    assert_only(&rows("svc/api", &objects).await, "Deployment/api", &["scaled to zero", "Service/api"]);
    objects.push(ingress("front", "api", 80));
    assert_eq!(causes("", &objects).await, ["Deployment/api"]);
}

#[tokio::test]
async fn a_rollout_or_a_finished_job_below_a_healthy_object_is_no_alarm() {
    let root = stored("Widget", "a", 1, ready(1));
    let (set, job) =
        (owned_by(replicas("StatefulSet", "web", 1, 0), &root), stored("Job", "once", 1, job_ended(false)));
    let starting = owned_by(running("web-0", false, 20, json!({})), &set);
    let probe = repeated(&starting, "Unhealthy", "Readiness probe failed: connection refused", [2, 10, 0]);
    let mut objects = [starting, probe, owned_by(job, &root), set.clone(), root];
    assert!(rows("widget/a", &objects).await.is_empty());
    objects[0] = owned_by(pod("web-0", crashing()), &set);
    assert_only(&rows("widget/a", &objects).await, "Pod/web-0", &["no database"]);
}

#[tokio::test]
async fn what_an_object_says_is_missing_is_the_cause() {
    for message in [
        "Secret d-tls doesn't exist",
        "failed to read: secrets \"d-tls\" not found",
        "Secret/d-tls is missing",
        "could not find the secret d-tls, so it waits",
    ] {
        let root = saying("Gizmo", "d", "DependencyMissing", message);
        let [front, back] = [ingress("d", "d", 80), service("d", "d")].map(|child| owned_by(child, &root));
        let objects = [root, front, back, serving(json!([{}]))];
        for root in ["gizmo/d", ""] {
            assert_eq!(causes(root, &objects).await, ["Secret/d-tls"], "{message}");
        }
    }
    for message in
        ["key \"tls\" in secret \"d-tls\" not found", "missing secret key", "Gizmo \"outside\" not found"]
    {
        assert_eq!(causes("", &[saying("Gizmo", "d", "Failed", message)]).await, ["Gizmo/d"], "{message}");
    }
}

#[tokio::test]
async fn a_missing_secret_leads_to_what_should_make_it() {
    let maker = with(
        saying("Certificate", "shop", "Failed", "the order was refused"),
        json!({"spec": {"secretName": "tls"}}),
    );
    let front = with(ingress("front", "web", 80), json!({"spec": {"tls": [{"secretName": "tls"}]}}));
    let mut objects = vec![front, service("web", "web"), serving(json!([{}])), object("Secret", "other")];
    assert_eq!(causes("ingress/front", &objects).await, ["Secret/tls"]);
    objects.push(maker);
    assert_only(&rows("ingress/front", &objects).await, "Certificate/shop", &["refused", "Secret/tls"]);
    // A dump without Secrets.
    objects.remove(3);
    assert_eq!(causes("ingress/front", &objects).await, ["Certificate/shop"]);
}

#[tokio::test]
async fn a_helm_release_leads_to_its_chart_and_its_workloads() {
    let in_shop = |object| with(object, json!({"metadata": {"namespace": "shop"}}));
    let release = in_shop(saying("HelmRelease", "web", "InstallFailed", "context deadline exceeded"));
    let chart = with(
        saying("HelmChart", "shop-web", "Failed", "no such version"),
        json!({"metadata": {"namespace": "charts"}}),
    );
    let with_chart = with(release.clone(), json!({"status": {"helmChart": "charts/shop-web"}}));
    assert_eq!(causes("helmrelease/web", &[with_chart, chart]).await, ["HelmChart/shop-web"]);

    let of_flux =
        json!({"labels": {"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": "shop"}});
    let of_helm = |name| json!({"annotations": {"meta.helm.sh/release-name": name}});
    for (marks, cause) in
        [(of_flux, "Pod/db-0"), (of_helm("web"), "Pod/db-0"), (of_helm("other"), "HelmRelease/web")]
    {
        let set = in_shop(with(replicas("StatefulSet", "db", 1, 0), json!({"metadata": marks})));
        let objects = [release.clone(), in_shop(owned_by(pod("db-0", crashing()), &set)), set];
        assert_eq!(causes("helmrelease/web", &objects).await, [cause]);
    }
}

#[tokio::test]
async fn an_unschedulable_pod_leads_to_its_claim_and_quotes_the_autoscaler() {
    let unschedulable = |message: &str| {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let volumes = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]);
        with(
            object("Pod", "a"),
            json!({"spec": {"volumes": volumes}, "status": {"phase": "Pending", "conditions": [condition]}}),
        )
    };
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"},
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let mut objects = vec![
        unschedulable("3 node(s) didn't find available persistent volumes to bind"),
        claim("data", "local"),
        class,
    ];
    assert_eq!(causes("pod/a", &objects).await, ["PersistentVolumeClaim/data"]);

    objects[0] = unschedulable("3 Insufficient cpu");
    objects.push(with(
        warning(&objects[0], "NotTriggerScaleUp", "max node group size reached"),
        json!({"type": "Normal"}),
    ));
    assert_only(&rows("pod/a", &objects).await, "Pod/a", &["Insufficient cpu", "max node group size"]);
}

#[tokio::test]
async fn pods_that_are_rejected_one_after_another_are_no_leftovers() {
    let set = replicas("ReplicaSet", "web", 1, 0);
    let rejected =
        json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: too little cpu"});
    let dump = |ages: [i64; 2]| {
        let [a, b] =
            [("a", ages[0]), ("b", ages[1])].map(|(name, age)| made(pod(name, rejected.clone()), age));
        let mut objects =
            Vec::from([a, b, made(pod("c", json!({"phase": "Pending"})), 1)].map(|pod| owned_by(pod, &set)));
        objects.push(set.clone());
        objects
    };
    assert_only(&rows("rs/web", &dump([20, 10])).await, "Pod/b", &["too little cpu"]);
    assert_only(&rows("rs/web", &dump([86_400, 10])).await, "Pod/c", &[]);
}

#[tokio::test]
async fn after_a_rollback_a_daemon_sets_pods_are_current_by_their_hash() {
    let status = json!({"observedGeneration": 3, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1});
    let metadata = json!({"generation": 3, "annotations": {"deprecated.daemonset.template.generation": "3"}});
    let set =
        with(workload("DaemonSet", "agent", "agent:1"), json!({"metadata": metadata, "status": status}));
    let labels =
        json!({"metadata": {"labels": {"pod-template-generation": "1", "controller-revision-hash": "aaa"}}});
    let found = rows("ds/agent", &[owned_by(with(pod("a", crashing()), labels), &set), set]).await;
    assert_only(&found, "Pod/a", &["no database"]);
    assert!(!found[0]["message"].as_str().unwrap().contains("earlier revision"), "{found:?}");
}

#[tokio::test]
async fn an_error_that_has_nothing_to_do_with_a_dead_node_stays_beside_it() {
    let on_dead_node = |message| {
        let root = saying("Gizmo", "db", "Failed", message);
        [owned_by(pod("db-0", unready()), &root), root, node_down(600)]
    };
    assert_eq!(causes("gizmo/db", &on_dead_node("the licence has expired")).await, ["Node/n1", "Gizmo/db"]);
    assert_eq!(causes("gizmo/db", &on_dead_node("no member is ready")).await, ["Node/n1"]);
}

#[tokio::test]
async fn a_strangers_operator_is_guessed_by_its_field_manager() {
    let written =
        |field: &str| json!({"managedFields": [{"manager": "gizmo-controller", "fieldsV1": {field: {}}}]});
    let lease = |name: &str, renewed| {
        json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": with(written("f:spec"), json!({"name": name})),
            "spec": {"holderIdentity": "ctl-6b7c-x2x_77", "leaseDurationSeconds": 15, "renewTime": ago(renewed)},
        })
    };
    let old = with(stored("Gizmo", "old", 1, ready(1)), json!({"metadata": written("f:status")}));
    let mut objects =
        vec![made(object("Gizmo", "new"), 30), old, lease("a", 600), replicas("Deployment", "ctl", 0, 0)];
    assert_only(&rows("gizmo/new", &objects).await, "Deployment/ctl", &["scaled to zero", "a guess"]);
    objects.push(lease("b", 1));
    assert_only(&rows("gizmo/new", &objects).await, "Gizmo/new", &[]);
}

#[tokio::test]
async fn a_crash_leads_to_the_server_that_its_error_comes_from() {
    let client = |message: &str| {
        let mut pod = with(pod("api-1", crashing()), json!({"metadata": {"labels": {"app": "api"}}}));
        pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"] = message.into();
        pod
    };
    let by_address =
        [client("dial tcp db:80: connection refused"), service("db", "web"), pod("db-0", crashing())];
    assert_eq!(causes("", &by_address).await, ["Pod/db-0"]);

    let server = owned_by(running("db-0", true, 3600, json!({})), &replicas("StatefulSet", "db", 1, 1));
    let probe =
        repeated(&server, "Unhealthy", "Liveness probe failed: ERROR 1040: Too many connections", [9, 90, 0]);
    let by_words = [client("the server said \"Too many connections\""), server, probe];
    assert_only(&rows("", &by_words).await, "Pod/db-0", &["Too many connections"]);
}

#[tokio::test]
async fn a_dependency_that_only_a_message_names_is_followed() {
    let root = saying("Gizmo", "app", "DependencyNotReady", "Widget db: the story of BadSpec");
    assert_eq!(causes("gizmo/app", &[root, stored("Widget", "db", 1, stalled(1))]).await, ["Widget/db"]);
}

#[tokio::test]
async fn a_secret_in_a_vault_is_not_taken_for_one_of_the_cluster() {
    let syncer = saying("VaultSecret", "db", "Failed", "secret \"prod/db\" not found");
    assert_eq!(causes("", &[syncer]).await, ["VaultSecret/db"]);
}

#[tokio::test]
async fn a_crash_from_before_its_node_died_stays_beside_it() {
    let since = |age| {
        let mut pod = pod("a", crashing());
        pod["status"]["conditions"][0]["lastTransitionTime"] = ago(age).into();
        [pod, node_down(600)]
    };
    assert_eq!(causes("pod/a", &since(3600)).await, ["Node/n1", "Pod/a"]);
    assert_eq!(causes("pod/a", &since(300)).await, ["Node/n1"]);
}

#[tokio::test]
async fn a_new_object_with_its_crds_default_status_names_its_dead_operator() {
    let new = made(stored("Widget", "new", 1, json!({"observedGeneration": -1})), 5);
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "toys", "annotations": {"kube-conditions/kinds": format!("Gizmo.{GROUP},Widget.{GROUP}")}},
        "spec": {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": ago(0)},
    });
    assert_only(
        &rows("widget/new", &[new, lease]).await,
        "Lease/toys",
        &["operator of Widget", "was given up"],
    );
}

#[tokio::test]
async fn a_workload_that_only_shares_a_prefix_with_the_operator_is_not_blamed() {
    let new = made(stored("Widget", "new", 1, json!({"observedGeneration": -1})), 5);
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "toys", "annotations": {"kube-conditions/kinds": format!("Widget.{GROUP}")}},
        "spec": {"holderIdentity": "shop-operator-7d9f8-x2x4k-5f3a09ce", "leaseDurationSeconds": 15, "renewTime": ago(600)},
    });
    for (workload, cause) in [("shop", "Lease/toys"), ("shop-operator", "Deployment/shop-operator")] {
        let objects = [new.clone(), lease.clone(), replicas("Deployment", workload, 0, 0)];
        assert_only(&rows("widget/new", &objects).await, cause, &["operator of Widget"]);
    }
}
