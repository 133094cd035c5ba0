use kube_conditions_testkit::{ControlPlane, Fault, FaultProxy};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn waits_for_an_object_that_does_not_exist_yet() {
    let shop = Shop::open().await;
    let wait = shop.start("wait wd/a", "does not exist yet").await;
    shop.add("Widget", "a", working(1)).await;
    wait.wait_for_output("Copying").await.unwrap();
    shop.set_status("Widget", "a", ready(1)).await;
    assert!(ends(&wait, 0).await.contains("is Healthy"));
}

#[tokio::test]
async fn waits_for_a_crd_that_does_not_exist_yet() {
    let shop = Shop::open().await;
    let files = folder(&[("release.json", &lines(&[crd("Latecomer"), object("Latecomer", "a")]))]);
    let by_name = shop.start("wait latecomers/a", "serves no type").await;
    let by_file =
        shop.start(&format!("wait -f {}", files.path().display()), "serves no kind Latecomer").await;
    shop.install("Latecomer").await;
    shop.add("Latecomer", "a", ready(1)).await;
    ends(&by_name, 0).await;
    ends(&by_file, 0).await;
}

#[tokio::test]
async fn a_failure_of_the_last_object_ends_the_wait_while_the_first_is_slow() {
    let shop = Shop::open().await;
    shop.add("Widget", "slow", working(1)).await;
    shop.add("Gizmo", "last", working(1)).await;
    let wait = shop.start("wait wd/slow gizmo/last --timeout 1h", "Gizmo/last").await;
    shop.set_status("Gizmo", "last", stalled(1)).await;
    assert!(ends(&wait, 1).await.contains("is Failed (BadSpec: the story of BadSpec)"));
}

#[tokio::test]
async fn an_older_generation_neither_fails_nor_ends_the_wait() {
    let shop = Shop::open().await;
    for kind in ["Widget", "Gizmo"] {
        for (name, old, new, code) in [("a", stalled(1), ready(2), 0), ("b", ready(1), stalled(2), 1)] {
            shop.add(kind, name, old).await;
            shop.patch(kind, name, json!({"spec": {"size": 2}})).await;
            let wait = shop.start(&format!("wait {kind}/{name}"), "not caught up").await;
            shop.set_status(kind, name, new).await;
            ends(&wait, code).await;
        }
    }
}

#[tokio::test]
async fn a_lagging_ready_is_named_with_both_generations() {
    let conditions = json!({"conditions": [condition("Ready", "True", "Ready", 7)]});
    for status in [
        ready(7),
        conditions.clone(),
        with(conditions, json!({"observedGeneration": 9, "lastDoneGeneration": 7})),
    ] {
        let widget = stored("Widget", "a", 9, status).to_string();
        for words in ["wait", "wait --for condition=ready"] {
            local(words, &widget)
                .await
                .exits(3)
                .complains("has not caught up")
                .complains(" 7")
                .complains(" 9");
        }
        let ran = local("explain", &widget).await;
        assert!(
            ["not caught up", " 7", " 9"]
                .iter()
                .all(|text| ran.line_with("Is my change live?").contains(text)),
            "{ran:?}"
        );
    }
}

#[tokio::test]
async fn a_stalled_condition_of_an_older_generation_is_no_failure() {
    let status = json!({"conditions": [condition("Stalled", "True", "BadSpec", 1), condition("Ready", "False", "BadSpec", 1)]});
    local("wait --fail-on degraded", stored("Gizmo", "a", 2, status).to_string()).await.exits(3);
}

#[tokio::test]
async fn a_failure_counts_again_once_its_retry_is_taken_up() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", stalled(1)).await;
    shop.run("retry wd/a").await.exits(0);
    let wait = shop.start("wait wd/a", "has not taken up its retry").await;
    let asked = shop.api("Widget").get("a").await.unwrap().metadata.annotations.unwrap();
    shop.set_status("Widget", "a", json!({"lastHandledRetry": asked["kube-conditions/retry"]})).await;
    assert!(ends(&wait, 1).await.contains("kubectl conditions explain widget.plugin.test/a"));
}

#[tokio::test]
async fn a_timeout_names_every_blocker() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", working(1)).await;
    let output = ends(&shop.start("wait wd a b --timeout 8s", "Copying").await, 3).await;
    let (_, report) = output.split_once("timed out after 8s").unwrap();
    assert!(report.contains("Copying: the story of Copying") && report.contains("Widget/b"), "{report}");
    shop.run("wait wd/a --timeout 0").await.exits(3).complains("Copying");
}

#[tokio::test]
async fn a_timeout_in_the_middle_of_a_request_reports_what_was_last_known() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", working(1)).await;
    let proxy = FaultProxy::start_as(&shop.widget_user(&["get", "list"]).await).await.unwrap();
    let wait = shop.start_with(proxy.command(plugin()), "wait wd/a --timeout 10s", "Copying").await;
    let held = proxy.on_next("GET", "/widgets", Fault::Hold);
    let output = ends(&wait, 3).await;
    assert!(held.was_hit());
    assert!(output.split_once("timed out").unwrap().1.contains("the story of Copying"), "{output}");

    let _held = proxy.on_next("GET", "/apis", Fault::Hold);
    shop.run_with(proxy.command(plugin()), "wait wd/a --timeout 1s")
        .await
        .exits(3)
        .complains("has not answered");
}

#[tokio::test]
async fn a_user_who_may_not_watch_gets_an_answer_by_polling() {
    let shop = Shop::open().await;
    for (name, verbs) in [("a", &["get", "list"][..]), ("b", &["get"]), ("c", &["list"])] {
        shop.add("Widget", name, working(1)).await;
        let wait = shop
            .start_with(
                shop.widget_user(verbs).await.command(plugin()),
                &format!("wait wd/{name}"),
                "Copying",
            )
            .await;
        shop.set_status("Widget", name, ready(1)).await;
        ends(&wait, 0).await;
    }
}

#[tokio::test]
async fn a_refusal_names_the_verb_the_resource_and_the_namespace() {
    let shop = Shop::open().await;
    let user = shop.widget_user(&["create"]).await;
    for (words, attempt) in
        [("wait wd/a", "get widgets.plugin.test \"a\""), ("wait wd", "list widgets.plugin.test")]
    {
        shop.run_with(user.command(plugin()), words)
            .await
            .exits(2)
            .complains(&format!("can't {attempt} in namespace {}", shop.namespace));
    }
    shop.run_with(user.command(plugin()), "wait toys").await.exits(2);
}

#[tokio::test]
async fn degraded_ends_the_wait_only_on_request() {
    let degraded = status(
        1,
        &[("Ready", "True", "Ready"), ("Synced", "False", "Hiccup"), ("Reconciling", "True", "Retrying")],
    );
    let widget = stored("Widget", "a", 1, degraded).to_string();
    local("wait", &widget).await.exits(3).complains("Hiccup");
    local("wait --fail-on degraded", &widget).await.exits(1).complains("Hiccup");
    local("wait --for condition=Ready --fail-on degraded", &widget).await.exits(0);
}

#[tokio::test]
async fn waits_for_a_condition_in_any_status() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", ready(1)).await;
    let wait = shop.start("wait wd/a --for=condition=ready=false", "has Ready=True").await;
    let in_vain = shop.start("wait wd/a --for condition=Other", "has no condition Other").await;
    shop.set_status("Widget", "a", stalled(1)).await;
    ends(&wait, 0).await;
    ends(&in_vain, 1).await;
}

#[tokio::test]
async fn a_release_with_paused_and_silent_objects_succeeds_with_the_flags_that_are_named() {
    let shop = Shop::open().await;
    let release = [
        object("Widget", "paused"),
        object("Gizmo", "silent"),
        object("Gizmo", "cryptic"),
        object("ConfigMap", "plain"),
    ];
    for object in &release {
        shop.create(object.clone()).await;
    }
    shop.set_status("Widget", "paused", status(1, &[("Paused", "True", "Paused")])).await;
    shop.set_status("Gizmo", "cryptic", json!({"colour": "blue"})).await;
    let files =
        folder(&[("release.json", &lines(&release)), ("kustomization.yaml", "resources: [release.json]")]);
    let wait = format!("wait --timeout 0 -f {}", files.path().display());

    let flags = ["--accept-suspended", "--accept-no-status=Gizmo", "--accept-unknown"];
    for missing in flags {
        let others: Vec<_> = flags.into_iter().filter(|flag| *flag != missing).collect();
        shop.run(&format!("{wait} {}", others.join(" "))).await.exits(3).complains(missing);
    }
    shop.run(&format!("{wait} {}", flags.join(" "))).await.exits(0);
    local("wait --accept-no-status", object("Gizmo", "a").to_string()).await.exits(0);
    local("wait --accept-no-status", object("Deployment", "a").to_string()).await.exits(3);
}

#[tokio::test]
async fn a_wait_for_deletion_names_the_pause_that_blocks_it() {
    let shop = Shop::open().await;
    shop.create(with(object("Widget", "a"), json!({"metadata": {"finalizers": ["plugin.test/hold"]}}))).await;
    shop.run("pause wd/a").await.exits(0);
    shop.set_status(
        "Widget",
        "a",
        status(1, &[("Paused", "True", "Paused"), ("Stalled", "True", "BadSpec")]),
    )
    .await;
    shop.delete("Widget", "a").await;

    let cure = format!("kubectl conditions resume widget.plugin.test/a -n {}", shop.namespace);
    shop.run("explain wd/a").await.exits(0).prints("it is paused, and its deletion waits").prints(&cure);
    let wait = shop.start("wait wd/a --for delete", &cure).await;
    shop.patch("Widget", "a", json!({"metadata": {"finalizers": null}})).await;
    shop.create(object("Widget", "a")).await;
    assert!(ends(&wait, 0).await.contains("is gone"));
}

#[tokio::test]
async fn what_never_existed_counts_as_deleted_unless_its_type_is_unknown() {
    let shop = Shop::open().await;
    shop.run("wait wd/never --for delete").await.exits(0);
    shop.run("wait wd -l none=such --for delete").await.exits(0);
    shop.run("wait widgts/a --for delete").await.exits(2);
}

#[tokio::test]
async fn a_wait_outlives_a_restart_of_the_api_server() {
    let plane = ControlPlane::start().await.unwrap();
    let shop = Shop::on(&plane).await;
    shop.add("Widget", "a", working(1)).await;
    let wait = shop.start("wait wd/a", "Copying").await;
    plane.stop_api_server().await.unwrap();
    wait.wait_for_output("Check that the cluster is up").await.unwrap();
    shop.run("wait wd/a").await.exits(2).complains("can't reach the cluster");
    plane.start_api_server().await.unwrap();
    shop.set_status("Widget", "a", ready(1)).await;
    ends(&wait, 0).await;
}
