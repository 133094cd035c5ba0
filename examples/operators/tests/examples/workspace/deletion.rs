//! Deletion destroys what was applied, whatever the spec has become.

use super::{scene, spec};
use crate::scene::{Mode, ONE, Test, in_both_modes, says};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::json;

in_both_modes!(deletion_waits_for_the_running_apply, a_broken_spec_is_destroyed_as_it_was_applied);

async fn deletion_waits_for_the_running_apply(mode: Mode) -> Test {
    let Some(scene) = scene(mode).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    scene.create(ONE, spec(json!({"a": scene.resource("a", &scene.hold())}))).await?;
    scene.wait_for_log(1).await?;
    scene.delete(ONE).await?;
    scene.wait(ONE).until("Deleting", |version| version.condition("Ready")["reason"] == "Deleting").await?;
    scene.release()?;
    scene.wait(ONE).gone().await?;
    assert_eq!(scene.log(), ["create a", "destroy a"]);
    assert!(!scene.folder().exists());
    scene.history().await.map(drop)
}

async fn a_broken_spec_is_destroyed_as_it_was_applied(mode: Mode) -> Test {
    let Some(scene) = scene(mode).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    scene.create(ONE, spec(json!({"a": scene.resource("a", "true")}))).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    scene.edit(ONE, spec(json!({"a": {"input": "${var.undeclared}"}}))).await?;
    scene.wait(ONE).condition("Synced", "False").await?;
    scene.edit(ONE, json!({"config": "no JSON", "variablesSecret": "absent"})).await?;
    assert!(scene.wait(ONE).condition("Stalled", "True").await?.is("Ready", "True"));
    scene.delete(ONE).await?;
    scene.wait(ONE).gone().await?;
    assert_eq!(scene.log(), ["create a", "destroy a"]);
    scene.history().await.map(drop)
}

#[tokio::test]
async fn a_missing_secret_holds_up_only_the_deletion_that_needs_it() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    scene.secret("vars", json!({"size": "large"})).await?;
    for (name, variable) in [(ONE, "size"), ("other", "unrelated")] {
        let config = json!({
            "variable": {variable: {"default": "small"}},
            "resource": {"terraform_data": {"a": scene.resource(name, "true")}},
        });
        scene.create(name, json!({"config": config.to_string(), "variablesSecret": "vars"})).await?;
        scene.wait(name).condition("Ready", "True").await?;
    }
    Api::<Secret>::namespaced(scene.client.clone(), &scene.namespace)
        .delete("vars", &Default::default())
        .await?;
    scene.delete(ONE).await?;
    scene.delete("other").await?;
    scene.wait("other").gone().await?;
    let held = scene.wait(ONE).condition("LastAsyncOperation", "False").await?;
    assert!(held.condition("Synced")["reason"] == "SecretMissing" && says(&held, "Synced", "vars"), "{held}");

    scene.secret("vars", json!({"size": "large"})).await?;
    scene.wait(ONE).gone().await?;
    assert_eq!(scene.log(), ["create one", "create other", "destroy other", "destroy one"]);
    Ok(())
}

#[tokio::test]
async fn an_edit_after_the_deletion_mends_a_destroy_that_fails() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    let failing =
        json!({"provisioner": [{"local-exec": {"when": "destroy", "command": "echo InUse; exit 1"}}]});
    scene.create(ONE, spec(json!({"a": failing}))).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    scene.delete(ONE).await?;
    let held = scene.wait(ONE).condition("Synced", "False").await?;
    assert!(
        held.condition("LastAsyncOperation")["reason"] == "DestroyFailure" && says(&held, "Synced", "InUse"),
        "{held}"
    );
    scene.edit(ONE, spec(json!({"a": scene.resource("a", "true")}))).await?;
    scene.wait(ONE).gone().await?;
    assert_eq!(scene.log(), ["destroy a"]);
    Ok(())
}
