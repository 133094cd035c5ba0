//! Each fault that a run has found, on its own.

use crate::{
    database::quick,
    scene::{Mode, ONE, Scene, Test},
};
use kube_conditions_testkit::{Fault, Process};
use serde_json::json;

/// Creates an object whose first requests of this sort get these faults, and asserts how `Synced` went.
async fn assert_synced_went(method: &str, path: &str, faults: &[Fault], went: &[&str]) -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let proxy = scene.proxy().await?;
    faults.iter().for_each(|fault| drop(proxy.on_next(method, path, *fault)));
    let _operator = Process::spawn(scene.command().env("KUBECONFIG", proxy.kubeconfig()))?;
    scene.secret("login", json!({"password": "unguessable"})).await?;
    let mut spec = quick("a");
    spec["passwordSecret"] = "login".into();
    scene.create(ONE, spec).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    assert_eq!(proxy.injected(), faults);
    scene.history().await?.assert_went("Synced", went);
    Ok(())
}

#[tokio::test]
async fn a_hiccup_in_a_childs_apply_does_not_flip_synced() -> Test {
    assert_synced_went("PATCH", "/configmaps/one", &[Fault::DropReply, Fault::Refuse(500)], &["True"]).await
}

#[tokio::test]
async fn an_outage_in_a_childs_apply_does() -> Test {
    assert_synced_went("PATCH", "/configmaps/one", &[Fault::Refuse(500); 3], &["False", "True"]).await
}

#[tokio::test]
async fn a_hiccup_in_reading_the_secret_does_not_flip_synced() -> Test {
    assert_synced_went("GET", "/secrets/login", &[Fault::Refuse(500); 2], &["True"]).await
}
