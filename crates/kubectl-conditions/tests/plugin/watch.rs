use kube_conditions_testkit::{Fault, FaultProxy, PodBehavior};
use serde_json::json;

use crate::{
    support::*,
    workloads::{Site, workload},
};

#[tokio::test]
async fn each_transition_is_a_line_with_its_time_and_generation() {
    let shop = Shop::open().await;
    let watch = shop.start("watch wd", "No objects found yet").await;
    shop.add("Widget", "a", working(1)).await;
    shop.patch("Widget", "a", json!({"metadata": {"labels": {"no": "transition"}}})).await;
    shop.set_status("Widget", "a", ready(1)).await;
    shop.patch("Widget", "a", json!({"spec": {"size": 2}})).await;
    shop.delete("Widget", "a").await;
    watch.wait_for_output("deleted").await.unwrap();

    let output = watch.output();
    let told = output.lines().skip(1).map(|line| {
        let (time, rest) = line.split_once("  Widget/a  generation ").unwrap();
        time.parse::<k8s_openapi::jiff::Timestamp>().unwrap();
        rest.split(" (").next().unwrap()
    });
    let expected = [
        "1  created, Progressing",
        "1  Ready: False",
        "1  Reconciling: True",
        "1  Ready: False → True",
        "1  Reconciling: True → absent",
        "1  Progressing → Healthy",
        "2  spec changed",
        "2  Healthy → Progressing",
        "2  deleted",
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn after_a_410_a_new_list_tells_what_was_missed() {
    let shop = Shop::open().await;
    for name in ["changed", "removed", "same"] {
        shop.add("Widget", name, working(1)).await;
    }
    let proxy = FaultProxy::start(shop.plane).await.unwrap();
    let _list = proxy.on_next("GET", "/widgets", Fault::Delay(Default::default()));
    let _watch = proxy.on_next("GET", "/widgets", Fault::Refuse(410));
    let second_list = proxy.on_next("GET", "/widgets", Fault::Hold);
    let watch = shop.start_with(proxy.command(plugin()), "watch wd", "Widget/same").await;
    second_list.hit().await.unwrap();
    shop.delete("Widget", "removed").await;
    shop.set_status("Widget", "changed", ready(1)).await;
    second_list.release();
    watch.wait_for_output("Widget/removed  generation 1  deleted").await.unwrap();
    watch.wait_for_output("Progressing → Healthy").await.unwrap();
    shop.add("Widget", "later", ready(1)).await;
    watch.wait_for_output("Widget/later").await.unwrap();
    assert_eq!(watch.output().matches("Widget/same").count(), 1);
}

#[tokio::test]
async fn a_broken_watch_goes_on_from_its_last_version() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", working(1)).await;
    let proxy = FaultProxy::start(shop.plane).await.unwrap();
    let _list = proxy.on_next("GET", "/widgets", Fault::Delay(Default::default()));
    let _watch = proxy.on_next("GET", "/widgets", Fault::DropReply);
    let second_watch = proxy.on_next("GET", "/widgets", Fault::Hold);
    let watch = shop.start_with(proxy.command(plugin()), "watch wd", "Widget/a").await;
    second_watch.hit().await.unwrap();
    shop.set_status("Widget", "a", stalled(1)).await;
    shop.set_status("Widget", "a", ready(1)).await;
    second_watch.release();
    watch.wait_for_output("Failed → Healthy").await.unwrap();
}

#[tokio::test]
async fn no_version_of_a_deployment_that_is_rolled_back_reads_failed() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_image("bad", PodBehavior::unready());
    // With one replica, the counts just after the rollback are those of the failure.
    let release = |image, deadline| {
        let spec = json!({"replicas": 1, "progressDeadlineSeconds": deadline});
        [with(workload("Deployment", "api", image), json!({"spec": spec}))]
    };
    site.apply(&release("good", 600)).await;
    site.shop.run("wait deploy/api").await.exits(0);
    site.apply(&release("bad", 3)).await;
    site.shop.run("wait deploy/api").await.exits(1).complains("ProgressDeadlineExceeded");

    let watch = site.shop.start("watch deploy/api", "Failed").await;
    site.kubectl("rollout undo deploy/api", "").await;
    watch.wait_for_output("→ Healthy").await.unwrap();
    assert!(!watch.output().contains("→ Failed"), "{}", watch.output());
}
