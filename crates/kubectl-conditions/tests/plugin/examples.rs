//! The plugin beside the example operators, which run in this process.

use std::collections::BTreeSet;

use example_operators::{Kind, setup::Setup};
use kube_conditions_testkit::{ControlPlane, HistoryRecorder, Process, Program, RbacRule, Wait, eventually};
use serde_json::{Value, json};

use crate::{interpreters::Checks, support::*};

/// Plays `story` against the operator of `kind`. Then every version that it went through must be free of
/// findings, and the exports must agree with `get` on it. The story must reach all of `healths`.
async fn play(shop: &Shop<'_>, kind: Kind, healths: &[&str], story: impl Future<Output = ()>) {
    let name = format!("{kind:?}");
    let crd = example_operators::crds().into_iter().find(|crd| crd.spec.names.kind == name).unwrap();
    shop.plane.install_crd(&crd).await.unwrap();
    let recorder = HistoryRecorder::all(&shop.api(&name)).await.unwrap();
    let lint = shop.start(&format!("lint {name} --watch 1h"), "Watching").await;
    let cloud = folder(&[]);
    let setup =
        Setup { namespace: Some(shop.namespace.clone()), ..Setup::new(shop.plane.client(), cloud.path()) };
    tokio::select! {
        ended = kind.run(setup) => panic!("the operator ended: {ended:?}"),
        () = story => {}
    }

    interrupt(&lint).await;
    assert!(ends(&lint, 0).await.contains("No findings in 1 object"), "{}", lint.output());
    let history = recorder.history().await.unwrap();
    history.assert_no_lint_findings();
    let versions: Vec<Value> = history.versions().iter().map(|version| version.json().clone()).collect();
    let crd = json!(crd);
    assert_eq!(local("lint", lines([&crd].into_iter().chain(&versions))).await.exits(0).stdout, "");
    let seen = Checks::export(&crd).await.assert_agree_with_get(&crd, &versions).await;
    let seen: BTreeSet<_> = seen.iter().map(String::as_str).collect();
    assert!(healths.iter().all(|health| seen.contains(health)), "{seen:?}");
}

async fn interrupt(process: &Process) {
    run(offline("sh").args(["-c", &format!("kill -INT {}", process.id())]), b"").await.exits(0);
}

#[tokio::test]
async fn the_crds_give_no_finding_in_a_file_or_in_the_cluster() {
    let shop = Shop::open().await;
    for crd in example_operators::crds() {
        shop.plane.install_crd(&crd).await.unwrap();
        let words = format!("lint crd/{} -o json", crd.metadata.name.as_ref().unwrap());
        assert_eq!(shop.run(&words).await.exits(0).stdout, "[]\n");
        assert_eq!(local("lint -o json", json!(crd).to_string()).await.exits(0).stdout, "[]\n");
    }
}

#[tokio::test]
async fn the_plugin_follows_a_database_through_its_life() {
    let shop = Shop::open().await;
    let set_group =
        async |group| shop.patch("Database", "db", json!({"spec": {"parameterGroup": group}})).await;
    let story = async {
        let wait = shop.start("wait database/db", "does not exist yet").await;
        shop.create(with(
            object("Database", "db"),
            json!({"spec": {"parameterGroup": "small", "applyMillis": 100}}),
        ))
        .await;
        ends(&wait, 0).await;
        set_group("missing").await;
        shop.run("wait database/db --for condition=Synced=False").await.exits(0);
        shop.run("get database/db").await.prints("Degraded");
        set_group("invalid").await;
        shop.run("wait database/db").await.exits(1).complains("Failed");
        shop.run("retry database/db").await.exits(0);
        shop.run("wait database/db").await.exits(1);
        set_group("large").await;
        shop.run("wait database/db").await.exits(0);

        shop.run("pause database/db").await.exits(0);
        shop.run("wait database/db --for condition=Paused").await.exits(0);
        shop.delete("Database", "db").await;
        let wait = shop.start("wait database/db --for delete", "kubectl conditions resume").await;
        shop.run("resume database/db").await.exits(0);
        ends(&wait, 0).await;
    };
    play(
        &shop,
        Kind::Database,
        &["Progressing", "Healthy", "Degraded", "Failed", "Suspended", "Terminating"],
        story,
    )
    .await;
}

#[tokio::test]
async fn an_image_stays_usable_when_its_second_build_fails() {
    let shop = Shop::open().await;
    let end_build = async |generation: i64, succeeded| {
        let selector =
            kube::api::ListParams::default().labels(&format!("example.com/generation={generation}"));
        let job = eventually("the build", PATIENCE, || async {
            shop.api("Job").list(&selector).await.unwrap().items.pop().ok_or("none")
        });
        shop.set_status("Job", &job.await.unwrap().metadata.name.unwrap(), job_ended(succeeded)).await;
    };
    let story = async {
        shop.create(with(object("Image", "app"), json!({"spec": {"source": "v1"}}))).await;
        end_build(1, true).await;
        shop.run("wait image/app").await.exits(0);
        shop.patch("Image", "app", json!({"spec": {"source": "v2"}})).await;
        end_build(2, false).await;
        shop.run("wait image/app").await.exits(1);
        shop.run("explain image/app").await.prints("Yes, as it was at generation 1");
        assert!(shop.run("tree image/app").await.line_with("◀ cause").contains("Job/app-"));
    };
    play(&shop, Kind::Image, &["Progressing", "Healthy", "Failed"], story).await;
}

#[tokio::test]
async fn a_brokers_tree_points_at_its_present_cause() {
    if Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await.is_none() {
        return;
    }
    let plane = ControlPlane::builder().controller_manager().start().await.unwrap();
    let shop = Shop::on(&plane).await;
    let story = async {
        shop.create(with(object("Broker", "mq"), json!({"spec": {"image": "typo"}}))).await;
        Wait::on(&shop.api("Pod"), "mq-0").until("the pod", |_| true).await.unwrap();
        let container = |state| json!([{"name": "broker", "image": "typo", "imageID": "", "ready": false, "restartCount": 0, "state": state}]);
        shop.set_status(
            "Pod",
            "mq-0",
            json!({"containerStatuses": container(json!({"waiting": {"reason": "ImagePullBackOff"}}))}),
        )
        .await;
        let tree = shop.run("tree broker/mq").await.exits(0).prints("StatefulSet/mq");
        assert!(
            ["Pod/mq-0", "ImagePullBackOff"].iter().all(|text| tree.line_with("◀ cause").contains(text)),
            "{tree:?}"
        );
        let lister =
            plane.user("lister", [RbacRule::new("example.com", &["brokers"], &["list"])]).await.unwrap();
        let tree = shop
            .run_with(lister.command(plugin()), "tree broker/mq")
            .await
            .exits(0)
            .complains("statefulsets.apps");
        assert!(tree.line_with("◀ cause").contains("Broker/mq"));

        let running = json!({"phase": "Running", "containerStatuses": null, "conditions": [{"type": "Ready", "status": "True"}]});
        shop.set_status("Pod", "mq-0", running).await;
        shop.run("wait broker/mq").await.exits(0);
        shop.patch("Broker", "mq", json!({"spec": {"serviceType": "Bogus"}})).await;
        shop.run("wait broker/mq").await.exits(1).complains("spec.type");
        let tree = shop.run("tree broker/mq").await.prints("Service/mq");
        assert!(
            ["Broker/mq", "spec.type"].iter().all(|text| tree.line_with("◀ cause").contains(text)),
            "{tree:?}"
        );
    };
    play(&shop, Kind::Broker, &["Progressing", "Healthy", "Failed"], story).await;
}

#[tokio::test]
async fn the_plugin_follows_a_workspace_through_its_life() {
    if Program::TOFU.find_or_skip().await.is_none() {
        return;
    }
    let shop = Shop::open().await;
    let running = |name: &str, command| {
        let resource = json!({name: {"provisioner": [{"local-exec": {"command": command}}]}});
        json!({"spec": {"config": json!({"resource": {"terraform_data": resource}}).to_string()}})
    };
    let story = async {
        shop.create(with(object("Workspace", "net"), running("first", "true"))).await;
        shop.run("wait workspace/net").await.exits(0);
        shop.patch("Workspace", "net", running("second", "false")).await;
        shop.run("wait workspace/net --for condition=LastAsyncOperation=False").await.exits(0);
        shop.delete("Workspace", "net").await;
        shop.run("wait workspace/net --for delete").await.exits(0);
    };
    play(&shop, Kind::Workspace, &["Progressing", "Healthy", "Degraded", "Terminating"], story).await;
}
