//! OpenTofu's state outlives the operator, however that ends.

use super::{running, scene, spec};
use crate::scene::{Mode, ONE, Test, in_both_modes, says};
use serde_json::json;

in_both_modes!(
    a_run_that_outlives_a_killed_operator_is_waited_for,
    shutdown_stops_opentofu_with_its_state_saved
);

async fn a_run_that_outlives_a_killed_operator_is_waited_for(mode: Mode) -> Test {
    let Some(scene) = scene(mode).await? else { return Ok(()) };
    let (killed, workspace) = (scene.operator()?, scene.wait(ONE));
    scene.create(ONE, spec(json!({"bad": running("exit 1")}))).await?;
    let failed = workspace.condition("Synced", "False").await?;
    scene.edit(ONE, spec(json!({"a": scene.resource("a", &scene.hold())}))).await?;
    scene.wait_for_log(1).await?;
    let id = workspace.condition("AsyncOperation", "False").await?.status()["operation"]["id"].clone();
    killed.kill().await?;

    let _operator = scene.operator()?;
    let waiting =
        workspace.until("the wait", |version| says(version, "AsyncOperation", "earlier run")).await?;
    assert_eq!(waiting.status()["operation"]["id"], id);
    scene.release()?;
    workspace.condition("Ready", "True").await?;
    assert_eq!(scene.log(), ["create a"], "the first run saved its state");

    let history = scene.history().await?;
    history.assert_went("Synced", &["True", "False", "True"]);
    history.assert_never("another error", |version| {
        version.is("Synced", "False")
            && version.condition("Synced")["message"] != failed.condition("Synced")["message"]
    });
    Ok(())
}

async fn shutdown_stops_opentofu_with_its_state_saved(mode: Mode) -> Test {
    let Some(scene) = scene(mode).await? else { return Ok(()) };
    let operator = scene.operator()?;
    // OpenTofu kills a provisioner's shell, but not what that has started.
    let in_a_subshell = format!("({}; {}) & wait", scene.hold(), scene.logging("end b"));
    let mut second = scene.resource("b", &in_a_subshell);
    second["depends_on"] = json!(["terraform_data.a"]);
    scene.create(ONE, spec(json!({"a": scene.resource("a", "true"), "b": second}))).await?;
    scene.wait_for_log(2).await?;
    assert!(operator.terminate().await?.success());
    let state = std::fs::read_to_string(scene.folder().join("terraform.tfstate"))?;
    assert!(state.contains("tainted"), "{state}");

    scene.release()?;
    let _operator = scene.operator()?;
    scene.wait(ONE).condition("Ready", "True").await?;
    assert_eq!(scene.log(), ["create a", "create b", "create b", "end b"]);
    scene.history().await?.assert_went("Synced", &["True"]);
    Ok(())
}

#[tokio::test]
async fn a_lost_folder_takes_ready_away_until_it_is_applied_again() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let operator = scene.operator()?;
    scene.create(ONE, spec(json!({"a": scene.resource("a", "true")}))).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    operator.terminate().await?;
    std::fs::remove_dir_all(scene.folder())?;

    let _operator = scene.operator()?;
    scene.wait_for_log(2).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    scene.history().await?.assert_went("Ready", &["False", "True", "False", "True"]);
    Ok(())
}
