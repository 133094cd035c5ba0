//! Objects that come and go during a wait.

use serde_json::json;

use crate::support::*;

async fn add_pod(shop: &Shop<'_>, name: &str) {
    shop.create(with(object("Pod", name), json!({"metadata": {"labels": {"app": "web"}}}))).await;
}

async fn make_ready(shop: &Shop<'_>, name: &str) {
    shop.set_status(
        "Pod",
        name,
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    )
    .await;
}

#[tokio::test]
async fn a_job_that_completes_and_is_removed_stays_done() {
    let shop = Shop::open().await;
    let labels = json!({"metadata": {"labels": {"release": "1"}}});
    shop.create(with(object("Job", "migrate"), labels.clone())).await;
    shop.create(with(object("Widget", "slow"), labels)).await;
    let by_name = shop.start("wait job/migrate wd/slow", "Job/migrate").await;
    let by_label = shop.start("wait jobs,wd -l release=1", "Job/migrate").await;
    shop.set_status("Job", "migrate", job_ended(true)).await;
    shop.delete("Job", "migrate").await;
    shop.set_status("Widget", "slow", working(1)).await;
    for wait in [&by_name, &by_label] {
        wait.wait_for_output("Copying").await.unwrap();
    }
    shop.set_status("Widget", "slow", ready(1)).await;
    for wait in [by_name, by_label] {
        assert!(ends(&wait, 0).await.contains(&format!("Job/migrate in {} is Healthy", shop.namespace)));
    }
}

#[tokio::test]
async fn a_job_first_seen_finished_when_it_is_being_deleted_is_judged_by_its_result() {
    let shop = Shop::open().await;
    for (name, succeeded, code) in [("good", true, 0), ("bad", false, 1)] {
        shop.create(with(object("Job", name), json!({"metadata": {"finalizers": ["plugin.test/hold"]}})))
            .await;
        shop.set_status("Job", name, job_ended(succeeded)).await;
        shop.delete("Job", name).await;
        shop.run(&format!("wait job/{name} --timeout 30s")).await.exits(code);
    }
}

#[tokio::test]
async fn any_other_object_that_is_deleted_is_waited_for_again() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", ready(1)).await;
    let wait = shop.start("wait wd a b", "Widget/b").await;
    shop.delete("Widget", "a").await;
    shop.add("Widget", "b", ready(1)).await;
    wait.wait_for_output("was deleted").await.unwrap();
    shop.add("Widget", "a", stalled(1)).await;
    ends(&wait, 1).await;
}

#[tokio::test]
async fn a_replaced_pod_drops_out_and_its_successor_is_waited_for() {
    let shop = Shop::open().await;
    add_pod(&shop, "steady").await;
    make_ready(&shop, "steady").await;
    add_pod(&shop, "old").await;
    shop.patch("Pod", "old", json!({"metadata": {"finalizers": ["plugin.test/hold"]}})).await;
    let wait = shop.start("wait pods -l app=web", "Pod/old").await;
    shop.delete("Pod", "old").await;
    add_pod(&shop, "new").await;
    shop.set_status("Pod", "old", json!({"phase": "Failed"})).await;
    wait.wait_for_output("Pod/new").await.unwrap();
    make_ready(&shop, "new").await;
    assert!(ends(&wait, 0).await.contains(&format!("Pod/new in {} is Healthy", shop.namespace)));
}

#[tokio::test]
async fn a_pod_that_leaves_with_no_successor_does_not_block() {
    let shop = Shop::open().await;
    add_pod(&shop, "steady").await;
    make_ready(&shop, "steady").await;
    add_pod(&shop, "surplus").await;
    let wait = shop.start("wait pods -l app=web", "Pod/surplus").await;
    shop.patch("Pod", "surplus", json!({"metadata": {"labels": {"app": "other"}}})).await;
    ends(&wait, 0).await;
}

#[tokio::test]
async fn a_selector_that_matches_nothing_is_waited_on() {
    let shop = Shop::open().await;
    shop.run("wait pods -l app=web --timeout 0")
        .await
        .exits(3)
        .complains("nothing ever matched: pods -l app=web");
    let wait = shop.start("wait pods,jobs -l app=web", "nothing ever matched").await;
    add_pod(&shop, "first").await;
    make_ready(&shop, "first").await;
    ends(&wait, 0).await;
}
