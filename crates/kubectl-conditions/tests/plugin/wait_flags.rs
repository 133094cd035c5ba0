//! The goals and flags that come from `kubectl wait`, and those that let a release through.

use serde_json::json;

use crate::{support::*, workloads::claim};

/// The flag that ends the last line of a wait's report.
fn named_flag(ran: &Ran) -> &str {
    ran.stderr.trim_end().rsplit_once("add ").unwrap_or_else(|| panic!("{ran:?}")).1
}

#[tokio::test]
async fn jsonpath_agrees_with_kubectl() {
    let shop = Shop::open().await;
    let labels = json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "shop"}}});
    shop.create(with(object("Widget", "a"), labels)).await;
    let ports = json!([{"app.io/tier-name": "a.b", "load": 1.5}]);
    let fields = json!({"ready-count": 3, "open": true, "hosts": ["a"], "ports": ports});
    shop.set_status("Widget", "a", with(working(1), fields)).await;
    shop.create(with(object("ConfigMap", "a"), json!({"data": {"mode": "fast"}}))).await;
    let cases = [
        ("wd/a", "{.status.ready-count}=3", 0),
        ("wd/a", ".status.ready-count=4", 3),
        ("wd/a", "'{.status.open}'='true'", 0),
        ("wd/a", "{.status.hosts}", 0),
        ("wd/a", "{.status.hosts[0]}=a", 0),
        ("wd/a", "{.status.absent}", 3),
        ("wd/a", r#"{.status.conditions[?(@.type=="Reconciling")].reason}=Copying"#, 0),
        ("wd/a", r"{.metadata.labels.app\.kubernetes\.io/part-of}=shop", 0),
        ("wd/a", r"{.metadata.labels['app\.kubernetes\.io/part-of']}=shop", 0),
        ("wd/a", "{.status['ready-count']}=3", 0),
        ("wd/a", "{.status.hosts[]}=a", 0),
        ("wd/a", "{.status.hosts[-1]}=a", 0),
        ("wd/a", "{.status.conditions[].type}=Ready", 0),
        ("wd/a", "{.status.conditions[?(@.type=='Ready')].status}=False", 0),
        ("wd/a", r#"{.status.ports[?(@.app\.io/tier-name=="a.b")].load}=1.5"#, 0),
        ("wd/a", "{.status.ports[?(@.load>1.25)].load}=1.5", 0),
        ("wd/a", "{.status.hosts}=a", 1),
        ("wd/a", "{.status.conditions[*].status}=True", 1),
        ("cm/a", "{.data.mode}=fast", 0),
    ];
    for (name, path, code) in cases {
        let words = format!("wait {name} --timeout 0 --for=jsonpath={path}");
        shop.run(&words).await.exits(code);
        if !path.starts_with('\'') {
            shop.run_with(shop.plane.kubectl(), &words).await.exits(code.min(1));
        }
    }
    shop.run("wait wd/a --for=jsonpath={.a[}").await.exits(2).complains("not a JSONPath");
}

#[tokio::test]
async fn a_wait_ends_when_each_of_its_goals_holds() {
    let shop = Shop::open().await;
    let created = shop.start("wait wd/a --for create --timeout -1s", "does not exist yet").await;
    let both = shop
        .start("wait wd --all --for condition=Ready --for jsonpath={.status.size}=2", "nothing ever")
        .await;
    shop.add("Widget", "a", working(1)).await;
    ends(&created, 0).await;
    shop.set_status("Widget", "a", with(ready(1), json!({"size": 1}))).await;
    both.wait_for_output("has .status.size=1").await.unwrap();
    shop.set_status("Widget", "a", json!({"size": 2})).await;
    assert!(ends(&both, 0).await.contains("has Ready=True, and has .status.size=2"));
}

#[tokio::test]
async fn flags_that_contradict_each_other_exit_2() {
    let shop = Shop::open().await;
    for wrong in ["wd/a --all", "wd/a --for delete --for create", "wd/a --settle 1m --timeout 10s"] {
        shop.run(&format!("wait {wrong}")).await.exits(2);
    }
}

#[tokio::test]
async fn settle_waits_out_a_health_that_does_not_last() {
    let shop = Shop::open().await;
    shop.add("Gizmo", "a", json!({"phase": "Ready"})).await;
    shop.run("wait gizmo/a --settle 300ms").await.exits(0).complains("has to stay so");
    let wait = shop.start("wait gizmo/a --settle 1h --timeout 2h", "has to stay so").await;
    shop.set_status("Gizmo", "a", stalled(1)).await;
    ends(&wait, 1).await;
}

#[tokio::test]
async fn a_job_or_pod_that_has_ended_otherwise_ends_a_wait_for_a_condition() {
    let job = stored("Job", "a", 1, job_ended(true)).to_string();
    let ran = local("wait --for condition=Failed", &job).await.exits(1);
    ran.complains("has run to its end").complains("SuccessCriteriaMet=True, Complete=True");
    let pod = stored(
        "Pod",
        "a",
        1,
        json!({"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}),
    );
    local("wait --for condition=Ready", pod.to_string()).await.exits(1).complains("Ready=False");

    let failing = stored("Job", "a", 1, json!({"conditions": [{"type": "FailureTarget", "status": "True"}]}))
        .to_string();
    local("wait --for condition=Failed", &failing).await.exits(3);
    local("wait --for condition=Complete", &failing).await.exits(1).complains("FailureTarget=True");
}

#[tokio::test]
async fn what_may_never_become_healthy_names_the_flag_that_lets_it_through() {
    let cron_job = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "status": {"lastScheduleTime": "2024-01-01T00:00:00Z"},
    });
    let hook = json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}});
    let cases = [
        (stored("Gizmo", "a", 1, json!({"observedGeneration": -1})), "wait", 3),
        (with(claim("data", "local"), json!({"status": {"phase": "Pending"}})), "wait", 3),
        (cron_job.clone(), "wait", 3),
        (cron_job, "wait --fail-on degraded", 1),
        (with(stored("Pod", "test", 1, json!({"phase": "Failed"})), hook), "wait", 1),
    ];
    for (object, words, code) in cases {
        let ran = local(words, object.to_string()).await.exits(code);
        local(&format!("{words} {}", named_flag(&ran)), object.to_string()).await.exits(0);
    }
    // A controller that has spoken is waited for, and so is any kind that is not named.
    let spoken = stored("Gizmo", "a", 1, with(working(1), json!({"observedGeneration": -1})));
    local("wait --accept-no-status=Gizmo", spoken.to_string()).await.exits(3);
    local("wait --accept-no-status", stored("Gizmo", "a", 1, json!({"observedGeneration": -1})).to_string())
        .await
        .exits(3);
}

#[tokio::test]
async fn a_hook_of_helm_is_waited_for_only_while_it_exists() {
    let shop = Shop::open().await;
    let hook = |object, event| with(object, json!({"metadata": {"annotations": {"helm.sh/hook": event}}}));
    let release = [
        object("ConfigMap", "settings"),
        hook(object("Pod", "test"), "test"),
        hook(object("Gizmo", "migrate"), "pre-upgrade"),
        hook(
            with(object("Job", ""), json!({"metadata": {"name": null, "generateName": "seed-"}})),
            "post-install",
        ),
    ];
    let files = folder(&[("release.json", &lines(&release))]);
    shop.create(release[0].clone()).await;
    shop.create(release[2].clone()).await;
    let wait = shop.start(&format!("wait -f {}", files.path().display()), "Gizmo/migrate").await;
    shop.delete("Gizmo", "migrate").await;
    assert!(ends(&wait, 0).await.contains("is a hook of Helm's, and does not exist"));
}
