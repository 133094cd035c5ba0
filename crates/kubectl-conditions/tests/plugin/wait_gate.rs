//! `wait` as a pipeline's gate: what passes by itself doesn't fail a release, and what lasts does.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube_conditions_testkit::PodBehavior;
use serde_json::{Value, json};

use crate::{support::*, workloads::*};

fn ago(seconds: i64) -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_secs(seconds))
}

fn autoscaler(reason: &str) -> Value {
    let active =
        json!({"type": "ScalingActive", "status": "False", "reason": reason, "lastTransitionTime": ago(600)});
    with(
        object("HorizontalPodAutoscaler", "api"),
        json!({"apiVersion": "autoscaling/v2", "status": {"conditions": [active]}}),
    )
}

/// A Pod that has been unready for this many seconds, with one container.
fn pod(name: &str, unready_for: i64, container: Value) -> Value {
    let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": ago(unready_for)});
    let container = with(json!({"name": "main", "restartCount": 0}), container);
    stored(
        "Pod",
        name,
        1,
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": [container]}),
    )
}

fn waiting(reason: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason}}})
}

/// A container that backs off after a run of this many seconds.
fn crashed(restarts: u32, run: i64) -> Value {
    let last = json!({"terminated": {"exitCode": 1, "startedAt": ago(run), "finishedAt": ago(0)}});
    with(waiting("CrashLoopBackOff"), json!({"restartCount": restarts, "lastState": last}))
}

fn retrying(generation: i64, seconds: i64) -> Value {
    let conditions = [("Ready", "False", "CreateFailed")];
    let mut status = status(generation, &conditions);
    status["conditions"][0]["lastTransitionTime"] = ago(seconds).into();
    status
}

#[tokio::test]
async fn only_trouble_that_has_lasted_or_plainly_will_fails_the_gate() {
    let edited = json!({"metadata": {"managedFields": [{"manager": "helm", "time": ago(0)}]}});
    let cases = [
        ("one crash after a slow pull", pod("a", 600, crashed(0, 1)), 3),
        ("two crashes", pod("a", 600, crashed(1, 1)), 3),
        ("three crashes", pod("a", 0, crashed(2, 1)), 1),
        ("one crash after weeks", pod("a", 0, crashed(9, 2_000_000)), 3),
        ("a pull that has just failed", pod("a", 0, waiting("ErrImagePull")), 3),
        ("a pull that keeps failing", pod("a", 600, waiting("ImagePullBackOff")), 1),
        ("an invalid image name", pod("a", 0, waiting("InvalidImageName")), 1),
        ("an image that may not be pulled", pod("a", 0, waiting("ErrImageNeverPull")), 1),
        ("no metrics", autoscaler("FailedGetResourceMetric"), 3),
        ("no target to scale", autoscaler("FailedGetScale"), 1),
        ("a new error", stored("Gizmo", "a", 1, retrying(1, 0)), 3),
        ("an old error", stored("Gizmo", "a", 1, retrying(1, 600)), 1),
        ("an old error, just edited", with(stored("Gizmo", "a", 2, retrying(2, 600)), edited), 3),
    ];
    let parent = stored("Widget", "parent", 1, working(1));
    for (name, object, code) in cases {
        let alone = local("wait --fail-on degraded", object.to_string()).await;
        let family = lines(&[owned_by(object, &parent), parent.clone()]);
        let as_cause = local("wait widget/parent --fail-on degraded", family).await;
        assert_eq!([alone.code, as_cause.code], [Some(code); 2], "{name}: {alone:?} {as_cause:?}");
    }
}

#[tokio::test]
async fn passing_trouble_does_not_hide_a_crash_loop_beside_it() {
    let parent = stored("Widget", "parent", 1, working(1));
    let children = [
        autoscaler("FailedGetResourceMetric"),
        pod("a", 0, waiting("ErrImagePull")),
        pod("b", 0, crashed(2, 1)),
    ];
    let mut objects = children.map(|child| owned_by(child, &parent)).to_vec();
    objects.push(parent);
    for _ in 0..2 {
        local("wait widget/parent --fail-on degraded", lines(&objects)).await.exits(1).complains("Pod/b");
        objects.reverse();
    }
}

#[tokio::test]
async fn an_error_ends_the_gate_when_its_time_is_up_though_nothing_changes() {
    let shop = Shop::open().await;
    shop.add("Gizmo", "a", retrying(1, 27)).await;
    shop.run("wait gizmo/a --fail-on degraded --timeout 25s").await.exits(1).complains("CreateFailed");
}

#[tokio::test]
async fn a_release_whose_pod_fails_once_passes_the_gate() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_image("api:1", PodBehavior::crash(1, "the database is not up yet").restarts(0));
    site.apply(&[workload("Deployment", "api", "api:1")]).await;
    let wait = site.shop.start("wait deploy/api --fail-on degraded", "not up yet").await;
    site.kubelet.set_image("api:1", PodBehavior::ready().restarts(1));
    ends(&wait, 0).await;
}

#[tokio::test]
async fn with_no_type_the_pods_that_a_release_replaces_are_left_to_their_workload() {
    let Some(site) = Site::open().await else { return };
    let release =
        |image| [with(workload("Deployment", "api", image), json!({"metadata": {"labels": {"app": "api"}}}))];
    let words = "wait -l app=api --fail-on degraded";
    site.kubelet.set_image("bad", PodBehavior::crash(1, "the old fault").restarts(5));
    site.kubelet.set_image("slow", PodBehavior::unready());
    site.apply(&release("bad")).await;
    site.shop.run(words).await.exits(1).complains("the old fault");

    site.apply(&release("slow")).await;
    let wait = site.shop.start(words, "is Progressing (ContainersNotReady").await;
    site.kubelet.set_image("slow", PodBehavior::ready());
    assert!(ends(&wait, 0).await.contains("Deployment/api"));
}

#[tokio::test]
async fn a_namespace_alone_means_every_kind_in_it() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", working(1)).await;
    shop.add("Gizmo", "b", ready(1)).await;
    let (wait, watch) = tokio::join!(shop.start("wait", "Widget/a"), shop.start("watch", "Gizmo/b"));
    shop.set_status("Widget", "a", ready(1)).await;
    assert!(ends(&wait, 0).await.contains("Gizmo/b"));
    watch.wait_for_output("Progressing → Healthy").await.unwrap();
}

#[tokio::test]
async fn a_route_has_a_condition_when_each_parent_says_so_at_its_generation() {
    let says = |parent: &str, status, generation| {
        let reference = json!({"kind": "Gateway", "namespace": "shop", "name": parent});
        json!({"parentRef": reference, "conditions": [condition("Accepted", status, "Judged", generation)]})
    };
    let cases = [
        (
            vec![says("a", "True", 2), says("b", "True", 2), says("former", "False", 1)],
            0,
            "has Accepted=True",
        ),
        (vec![says("a", "True", 2), says("former", "True", 2)], 3, "no answer from its parent b"),
        (vec![says("a", "True", 2), says("b", "False", 2)], 3, "Accepted=False"),
        (vec![says("a", "True", 1), says("b", "True", 2)], 3, "for generation 1"),
        (vec![], 3, "no answer from its parent a"),
    ];
    for (parents, code, words) in cases {
        let route = json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute",
            "metadata": {"name": "web", "namespace": "shop", "generation": 2},
            "spec": {"parentRefs": [{"name": "a"}, {"name": "b"}]}, "status": {"parents": parents},
        });
        let ran = local("wait --for condition=Accepted", route.to_string()).await.exits(code);
        assert!((ran.stdout + &ran.stderr).contains(words), "{words}");
    }
}
