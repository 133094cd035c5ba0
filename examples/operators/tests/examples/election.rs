//! The default Lease, on the real server.

use crate::{
    database::quick,
    scene::{Mode, ONE, PATIENCE, Scene, Test, is_done},
};
use anyhow::Context;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace};
use kube::{Api, ResourceExt};
use kube_conditions_testkit::{Fault, Process, eventually};
use serde_json::{Value, from_value, json};
use std::time::Duration;

const LEADS: &str = "holding the Lease";
const WAITS: &str = "waiting for the Lease";

async fn start(scene: &Scene<'_>, arguments: &[&str], says: &str) -> Test<Process> {
    let process = Process::spawn(scene.command_with_lease().args(arguments))?;
    process.wait_for_output(says).await?;
    Ok(process)
}

/// The namespace's only one.
async fn lease(scene: &Scene<'_>) -> Test<Lease> {
    let find = || async { scene.all::<Lease>().list(&Default::default()).await?.items.pop().context("none") };
    Ok(eventually("a Lease", PATIENCE, find).await?)
}

async fn put_lease(scene: &Scene<'_>, name: &str, annotations: Value, spec: Value) -> Test {
    let lease = from_value(json!({"metadata": {"name": name, "annotations": annotations}, "spec": spec}))?;
    scene.all::<Lease>().create(&Default::default(), &lease).await?;
    Ok(())
}

#[tokio::test]
async fn a_rolling_update_with_a_deletion_in_mid_create_leaves_nothing_in_the_cloud() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let old = start(&scene, &[], LEADS).await?;
    let lease = lease(&scene).await?;
    assert!(lease.name_any().starts_with("example-operator-"));
    assert_eq!(lease.annotations()["kube-conditions/kinds"], "Database.example.com");
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": 5000})).await?;
    scene.wait_for_calls(1).await?;
    let new = start(&scene, &[], WAITS).await?;
    old.send_sigterm()?;
    scene.delete(ONE).await?;
    assert!(old.wait(PATIENCE).await?.success());
    scene.wait(ONE).gone().await?;
    assert!(!scene.has_instance(ONE) && !new.output().contains("other kinds"));
    Ok(())
}

#[tokio::test]
async fn a_deleted_lease_is_made_again_by_its_leader() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    put_lease(&scene, "chart", json!({}), json!({})).await?;
    let leader = start(&scene, &["--lease=chart"], LEADS).await?;
    let standby = start(&scene, &["--lease=chart"], WAITS).await?;
    let holder = json!(lease(&scene).await?)["spec"]["holderIdentity"].take();
    scene.all::<Lease>().delete("chart", &Default::default()).await?;
    assert_eq!(json!(lease(&scene).await?)["spec"]["holderIdentity"], holder);
    assert!(leader.exit_status().is_none() && !standby.output().contains(LEADS));
    Ok(())
}

#[tokio::test]
async fn a_dead_holder_whose_clock_was_ahead_is_replaced_and_its_other_kinds_are_a_warning() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let spec = json!({"holderIdentity": "dead", "leaseDurationSeconds": 3, "renewTime": "2100-01-01T00:00:00.000000Z"});
    put_lease(&scene, "shared", json!({"kube-conditions/kinds": "Site.example.com"}), spec).await?;
    let output = start(&scene, &["--lease=shared"], LEADS).await?.output();
    assert_eq!(output.matches("reconciles other kinds").count(), 1, "{output}");
    Ok(())
}

#[tokio::test]
async fn a_late_claim_leaves_a_holder_whose_clock_is_behind_alone() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    put_lease(&scene, "shared", json!({}), json!({"holderIdentity": "dead", "leaseDurationSeconds": 2}))
        .await?;
    let proxy = scene.proxy().await?;
    let slow = Process::spawn(
        scene.command_with_lease().arg("--lease=shared").env("KUBECONFIG", proxy.kubeconfig()),
    )?;
    slow.wait_for_output(WAITS).await?;
    let claim = proxy.on_next("PATCH", "/leases/shared", Fault::Hold);
    claim.hit().await?;
    let spec = json!({"holderIdentity": "behind", "leaseDurationSeconds": 600, "renewTime": "2000-01-01T00:00:00.000000Z"});
    let patch = kube::api::Patch::Merge(json!({"spec": spec}));
    scene.all::<Lease>().patch("shared", &Default::default(), &patch).await?;
    claim.release();
    slow.wait_for_output("behind").await?;
    assert_eq!(json!(lease(&scene).await?)["spec"], spec);
    Ok(())
}

#[tokio::test]
async fn a_leader_goes_on_while_nobody_else_can_have_its_lease() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let proxy = scene.proxy().await?;
    let leader =
        Process::spawn(scene.command_with_lease().arg("--lease=own").env("KUBECONFIG", proxy.kubeconfig()))?;
    scene.create(ONE, quick("a")).await?;
    scene.wait(ONE).until("done", is_done).await?;
    proxy.on_next("PATCH", "/leases/own", Fault::DropReply).hit().await?;
    Api::<Namespace>::all(scene.client.clone()).delete(&scene.namespace, &Default::default()).await?;
    scene.all::<Lease>().delete("own", &Default::default()).await?;
    assert!(leader.wait(Duration::from_secs(13)).await.is_err(), "{}", leader.output());
    scene.delete(ONE).await?;
    Ok(scene.wait(ONE).gone().await?)
}
