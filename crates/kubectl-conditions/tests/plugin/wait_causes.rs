//! Waits on workloads, beside the real controllers.

use kube_conditions_testkit::{PodBehavior, User};
use serde_json::json;

use crate::{support::*, workloads::*};

/// The rights that the manual names for a workload's causes.
async fn deployer(site: &Site) -> User {
    site.reader(&[("apps", "*"), ("", "pods"), ("", "events")]).await
}

#[tokio::test]
async fn a_crash_loop_ends_the_wait_only_on_request() {
    let Some(site) = Site::open().await else { return };
    let user = deployer(&site).await;
    site.kubelet.set_image("api:1", PodBehavior::pending());
    site.apply(&[workload("Deployment", "api", "api:1")]).await;
    let start = |words| site.shop.start_with(user.command(plugin()), words, "because Pod/api-");
    let (strict, patient) =
        tokio::join!(start("wait deploy/api --fail-on degraded"), start("wait deploy/api"));

    site.kubelet.set_image("api:1", PodBehavior::crash(1, "no such table").restarts(2));
    let output = ends(&strict, 1).await;
    assert!(output.split_once("error:").unwrap().1.contains("no such table"), "{output}");
    patient.wait_for_output("no such table").await.unwrap();
    let ran = site.shop.run("wait deploy/api --timeout 0 -o jsonl").await.exits(3).complains("no such table");
    let row = &ran.records()[0];
    assert!(
        row["outcome"] == "Blocked" && is_cause(&row["causes"][0], "Pod/api-", &["no such table"]),
        "{row}"
    );

    site.kubelet.set_image("api:1", PodBehavior::ready());
    ends(&patient, 0).await;
}

#[tokio::test]
async fn a_slow_rollout_that_replaces_crashing_pods_does_not_fail_the_wait() {
    let Some(site) = Site::open().await else { return };
    let user = deployer(&site).await;
    site.kubelet.set_image("bad", PodBehavior::crash(1, "the old fault").restarts(5));
    site.kubelet.set_image("slow", PodBehavior::unready());
    let release = |image| {
        [
            workload("Deployment", "rolled", image),
            with(
                workload("Deployment", "recreated", image),
                json!({"spec": {"strategy": {"type": "Recreate"}}}),
            ),
            workload("StatefulSet", "ordered", image),
            workload("DaemonSet", "agent", image),
        ]
    };
    let names = ["deploy/rolled", "deploy/recreated", "sts/ordered", "ds/agent"];
    site.apply(&release("bad")).await;
    for name in names {
        site.finds(name, "Pod/", &["the old fault"]).await;
    }

    site.apply(&release("slow")).await;
    let words = format!("wait {} --fail-on degraded", names.join(" "));
    // A StatefulSet leaves a Pod alone that is not ready, until somebody deletes it.
    let wait = site.shop.start_with(user.command(plugin()), &words, "it is of an earlier revision").await;
    site.shop.delete("Pod", "ordered-0").await;
    for name in names {
        site.finds(name, "Pod/", &["Progressing"]).await;
    }
    site.shop.run(&format!("{words} --timeout 0")).await.exits(3);
    site.kubelet.set_image("slow", PodBehavior::ready());
    ends(&wait, 0).await;
}

#[tokio::test]
async fn the_crashing_revision_of_a_rollback_does_not_fail_the_wait() {
    // The Deployment gets the number of the revision that it went back to only after the ReplicaSet does.
    let revision = |object, number: &str, status| {
        let metadata = json!({"generation": 1, "annotations": {"deployment.kubernetes.io/revision": number}});
        with(object, json!({"metadata": metadata, "status": with(json!({"observedGeneration": 1}), status)}))
    };
    let deployment =
        revision(workload("Deployment", "api", "good"), "2", json!({"replicas": 2, "updatedReplicas": 1}));
    let set = |name, number| {
        owned_by(revision(workload("ReplicaSet", name, name), number, json!({"replicas": 1})), &deployment)
    };
    let crashing = json!({"phase": "Running", "containerStatuses": [{"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let pod = owned_by(stored("Pod", "bad-1", 1, crashing), &set("bad", "2"));
    for (good, code) in [("1", 1), ("3", 3)] {
        let objects = [deployment.clone(), set("bad", "2"), set("good", good), pod.clone()];
        local("wait deploy/api --fail-on degraded", lines(&objects)).await.exits(code);
    }
}
