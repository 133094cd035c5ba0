//! Deletion destroys what was applied, whatever the spec has become.

use super::{scene, spec};
use crate::scene::{Mode, ONE, Scene, Test, in_both_modes, says};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::{Value, json};
use std::{fs, path::PathBuf};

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
async fn a_deletion_ends_although_its_secret_went_first() -> Test {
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
    scene.wait(ONE).gone().await?;
    let mut log = scene.log();
    log.sort();
    assert_eq!(log, ["create one", "create other", "destroy one", "destroy other"]);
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

/// A `terraform` block that encrypts the state with the first passphrase, and reads it with any.
fn encrypting(passphrases: &[&str]) -> Value {
    let mut encryption = json!({"state": {"method": format!("method.aes_gcm.{}", passphrases[0])}});
    for name in passphrases {
        encryption["key_provider"]["pbkdf2"][name] =
            json!({"passphrase": format!("{name}-horse-battery-staple"), "iterations": 200_000});
        encryption["method"]["aes_gcm"][name] = json!({"keys": format!("${{key_provider.pbkdf2.{name}}}")});
    }
    if let Some(old) = passphrases.get(1) {
        encryption["state"]["fallback"] = json!({"method": format!("method.aes_gcm.{old}")});
    }
    json!({"encryption": encryption})
}

fn config(blocks: Value) -> Value {
    json!({"config": blocks.to_string()})
}

impl Scene<'_> {
    /// Another project's state, which the built-in data source can read.
    fn remote_state(&self) -> Test<(PathBuf, Value)> {
        let path = self.cloud.path().join("network.tfstate");
        let outputs = json!({"subnet": {"value": "a", "type": "string"}});
        fs::write(&path, json!({"version": 4, "outputs": outputs}).to_string())?;
        let data = json!({"terraform_remote_state": {"net": {"backend": "local", "config": {"path": path}}}});
        Ok((path, data))
    }

    async fn deletion_destroys_a(&self) -> Test {
        self.delete(ONE).await?;
        self.wait(ONE).gone().await?;
        assert_eq!(self.log(), ["create a", "destroy a"]);
        assert!(!self.folder().exists());
        Ok(())
    }
}

#[tokio::test]
async fn what_an_encrypted_state_holds_is_destroyed() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    let resource = json!({"terraform_data": {"a": scene.resource("a", "true")}});
    scene.create(ONE, config(json!({"terraform": encrypting(&["first"]), "resource": resource}))).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    assert!(fs::read_to_string(scene.folder().join("terraform.tfstate"))?.contains("encrypted_data"));
    scene.deletion_destroys_a().await
}

#[tokio::test]
async fn a_state_is_destroyed_with_the_key_that_a_failed_apply_gave_it() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    let mut resource = json!({"terraform_data": {"a": scene.resource("a", "true")}});
    scene.create(ONE, config(json!({"terraform": encrypting(&["first"]), "resource": resource}))).await?;
    scene.wait(ONE).condition("Ready", "True").await?;

    // This is checked only once the plan is accepted, so the state is written and no resource is touched.
    let late = json!({"condition": "${timestamp() == path.module}", "error_message": "TooLate"});
    resource["terraform_data"]["a"]["lifecycle"] = json!({"precondition": [late]});
    let terraform = encrypting(&["second", "first"]);
    scene.edit(ONE, config(json!({"terraform": terraform, "resource": resource}))).await?;
    scene.wait(ONE).until("the failure", |version| says(version, "Synced", "TooLate")).await?;
    scene.deletion_destroys_a().await
}

#[tokio::test]
async fn a_plan_that_read_a_data_source_and_failed_does_not_count_as_applied() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    scene.create(ONE, spec(json!({"a": scene.resource("a", "true")}))).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    let broken =
        json!({"terraform_data": {"b": {"input": "${data.terraform_remote_state.net.outputs.typo}"}}});
    scene.edit(ONE, config(json!({"data": scene.remote_state()?.1, "resource": broken}))).await?;
    scene.wait(ONE).until("the failed plan", |version| says(version, "Synced", "typo")).await?;
    scene.deletion_destroys_a().await
}

#[tokio::test]
async fn a_data_source_that_is_gone_does_not_hold_up_the_deletion() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    let (path, data) = scene.remote_state()?;
    let mut a = scene.resource("a", "true");
    a["input"] = "${data.terraform_remote_state.net.outputs.subnet}".into();
    scene.create(ONE, config(json!({"data": data, "resource": {"terraform_data": {"a": a}}}))).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    fs::remove_file(path)?;
    scene.deletion_destroys_a().await
}
