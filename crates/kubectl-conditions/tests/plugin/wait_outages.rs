//! Waits while the API server, the user's rights or the served versions change.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, api::Patch};
use kube_conditions_testkit::{ControlPlane, Fault, FaultProxy, RbacRule, eventually};
use serde_json::json;

use crate::support::*;

/// Starts `waits` waits as a ServiceAccount, and sees that all outlive the restarts.
async fn outlive(waits: usize, restarts: usize) {
    let plane = ControlPlane::start().await.unwrap();
    let shop = Shop::on(&plane).await;
    shop.add("Widget", "a", working(1)).await;
    let user = shop.widget_user(&["get", "list", "watch"]).await;
    let start = |_| shop.start_with(user.command(plugin()), "wait wd/a --timeout 1h", "Copying");
    let waits = futures::future::join_all((0..waits).map(start)).await;
    for restart in 0..restarts {
        plane.stop_api_server().await.unwrap();
        plane.start_api_server().await.unwrap();
        let step = format!("Step{restart}");
        shop.set_status(
            "Widget",
            "a",
            status(1, &[("Ready", "False", &step), ("Reconciling", "True", &step)]),
        )
        .await;
        for wait in &waits {
            wait.wait_for_output(&step).await.unwrap();
        }
    }
    shop.set_status("Widget", "a", ready(1)).await;
    for wait in &waits {
        ends(wait, 0).await;
    }
}

#[tokio::test]
async fn a_service_accounts_waits_outlive_a_restart() {
    outlive(5, 1).await;
}

#[tokio::test]
#[ignore = "takes a minute or more"]
async fn thirty_waits_outlive_ten_restarts() {
    outlive(30, 10).await;
}

#[tokio::test]
async fn a_refusal_after_a_first_success_is_an_outage() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", working(1)).await;
    let proxy = FaultProxy::start_as(&shop.widget_user(&["get"]).await).await.unwrap();
    let wait = shop.start_with(proxy.command(plugin()), "wait wd/a", "Copying").await;
    for code in [403, 401] {
        proxy.on_next("GET", "/widgets/a", Fault::Refuse(code));
        wait.wait_for_output(&format!("({code})")).await.unwrap();
    }
    shop.set_status("Widget", "a", ready(1)).await;
    ends(&wait, 0).await;
}

#[tokio::test]
async fn an_object_is_not_gone_when_its_version_is_no_longer_served() {
    let shop = Shop::open().await;
    shop.install("Mover").await;
    shop.create(object("Mover", "a")).await;
    let mut waits = Vec::new();
    for verbs in [&["get", "list", "watch"][..], &["get"]] {
        let user = shop.plane.user("user", [RbacRule::new(GROUP, &["movers"], verbs)]).await.unwrap();
        waits.push(
            shop.start_with(user.command(plugin()), "wait mover/a --for delete", "not being deleted").await,
        );
    }
    let v1 = crd("Mover")["spec"]["versions"][0].take();
    let versions =
        [with(v1.clone(), json!({"served": false})), with(v1, json!({"name": "v2", "storage": false}))];
    let crds = Api::<CustomResourceDefinition>::all(shop.plane.client());
    let patch = Patch::Merge(json!({"spec": {"versions": versions}}));
    crds.patch(&format!("movers.{GROUP}"), &Default::default(), &patch).await.unwrap();

    // A change that only the new version can show proves that the waits went on.
    let kubectl = async |words: &str| {
        let done = eventually(words, PATIENCE, || async {
            let ran = shop.run_with(shop.plane.kubectl(), words).await;
            if ran.code == Some(0) { Ok(()) } else { Err(ran.stderr) }
        });
        done.await.unwrap();
    };
    let mover = format!("movers.v2.{GROUP}/a");
    kubectl(&format!(
        r#"patch {mover} --type=merge -p {{"metadata":{{"finalizers":["plugin.test/hold"]}}}}"#
    ))
    .await;
    kubectl(&format!("delete {mover} --wait=false")).await;
    for wait in &waits {
        wait.wait_for_output("plugin.test/hold").await.unwrap();
    }
    kubectl(&format!(r#"patch {mover} --type=merge -p {{"metadata":{{"finalizers":null}}}}"#)).await;
    for wait in &waits {
        ends(wait, 0).await;
    }
}
