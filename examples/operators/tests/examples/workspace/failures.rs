//! What a failing apply shows, and what it must not.

use super::{running, scene, spec};
use crate::scene::{Mode, ONE, Test, in_both_modes, says};
use kube_conditions_testkit::{ObjectVersion, Process};
use serde_json::{Value, json};

in_both_modes!(good_bad_and_fixed_spec_flip_synced_twice, no_password_shows_however_it_is_echoed);

async fn good_bad_and_fixed_spec_flip_synced_twice(mode: Mode) -> Test {
    let Some(scene) = scene(mode).await? else { return Ok(()) };
    let (_operator, workspace) = (scene.operator()?, scene.wait(ONE));
    scene.create(ONE, spec(json!({"a": {}}))).await?;
    workspace.condition("Ready", "True").await?;
    scene.edit(ONE, spec(json!({"b": running("echo DBParameterGroupNotFound >&2; exit 1")}))).await?;
    let third_failure = |version: &ObjectVersion| {
        version.status()["operation"]["attempt"].as_i64() >= Some(3) && version.is("AsyncOperation", "True")
    };
    workspace.until("three failures", third_failure).await?;

    scene.edit(ONE, spec(json!({"b": running(&scene.hold())}))).await?;
    let progress = |version: &ObjectVersion| {
        says(version, "AsyncOperation", "create terraform_data.b") && version.is_current("AsyncOperation")
    };
    let fixing = workspace.until("progress", progress).await?;
    assert!(fixing.is("AsyncOperation", "False") && fixing.is("LastAsyncOperation", "False"), "{fixing}");
    let started = Some("Apply started (attempt 1, generation 3)");
    scene.events(|events| events.iter().any(|event| event.note.as_deref() == started)).await?;
    scene.release()?;
    workspace.condition("Ready", "True").await?;

    let history = scene.history().await?;
    history.assert_went("Synced", &["True", "False", "True"]);
    history.assert_went("Ready", &["False", "True"]);
    let error = "terraform_data.b: local-exec provisioner error: exit status 1: DBParameterGroupNotFound";
    history.assert_always("the one error in both conditions, or in neither", |version| {
        let both = ["Synced", "LastAsyncOperation"];
        both.iter().all(|type_| version.condition(type_)["message"] == error)
            || both.iter().all(|type_| !version.is(type_, "False"))
    });
    Ok(())
}

const PASSWORD: &str = r#"Kilo"Lima\nMike&Oscar"Papa'Romeo&Tango'"#;
const PIECES: [&str; 7] = ["Kilo", "Lima", "Mike", "Oscar", "Papa", "Romeo", "Tango"];

fn configs_with_a_password() -> [(&'static str, Value); 6] {
    // In a template, between the quotes of a shell, and outside them.
    let echoing = |value: &str| {
        running(&format!("echo {value}; echo \"{value}\" '{value}'; wait; echo TheCause; exit 1"))
    };
    let config = |variable, resource| json!({"variable": {"login": variable}, "resource": {"terraform_data": {"a": resource}}});
    let mut keyed = echoing("${self.input.password}");
    keyed["input"] = json!({"password": PASSWORD});
    let quoted = PASSWORD.replace('\'', r"'\''");
    let precondition =
        json!({"condition": "${var.login == \"\"}", "error_message": "TheCause: ${jsonencode(var.login)}"});
    [
        (
            "secret",
            config(
                json!({"sensitive": true}),
                running("echo ${var.login}; wait; printenv TF_VAR_login; echo TheCause; exit 1"),
            ),
        ),
        ("secret-checked", config(json!({}), json!({"lifecycle": {"precondition": [precondition]}}))),
        (
            "default",
            config(json!({"default": PASSWORD}), running("echo ${var.login}; wait; echo TheCause; exit 1")),
        ),
        ("keyed", config(json!({"default": ""}), keyed)),
        (
            "flag",
            config(
                json!({"default": ""}),
                running(&format!("set -x; echo --password='{quoted}' TheCause; exit 1")),
            ),
        ),
        ("bare", config(json!({"default": ""}), echoing(PASSWORD))),
    ]
}

async fn no_password_shows_however_it_is_echoed(mode: Mode) -> Test {
    let Some(scene) = scene(mode).await? else { return Ok(()) };
    let operator = scene.operator()?;
    scene.secret("vars", json!({"login": PASSWORD, "ca.crt": "no variable"})).await?;
    for (name, config) in configs_with_a_password() {
        let secret = name.starts_with("secret").then_some("vars");
        scene.create(name, json!({"config": config.to_string(), "variablesSecret": secret})).await?;
        let failed = scene.wait(name).condition("Synced", "False").await?;
        let message = failed.condition("Synced")["message"].as_str().unwrap_or_default();
        assert!(message.contains("TheCause") && message.contains("[redacted]"), "{name}: {message}");
        assert!(message.lines().count() <= 7, "{name}: {message}");
        scene
            .events(|events| {
                events.iter().any(|event| {
                    event.note.as_deref().is_some_and(|note| note.contains("TheCause"))
                        && event.regarding.as_ref().is_some_and(|object| object.name.as_deref() == Some(name))
                })
            })
            .await?;
        scene.delete(name).await?;
    }
    let history = scene.history().await?;
    let statuses: Vec<_> = history.versions().iter().map(ObjectVersion::status).collect();
    for text in
        [json!(statuses).to_string(), json!(scene.events(|_| true).await?).to_string(), operator.output()]
    {
        assert!(text.contains("TheCause") && PIECES.iter().all(|piece| !text.contains(piece)), "{text}");
    }
    Ok(())
}

#[tokio::test]
async fn a_configuration_that_cannot_be_used_says_why() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"config": "{\"password\": hunter2"})).await?;
    let stalled = scene.wait(ONE).condition("Stalled", "True").await?;
    assert_eq!(
        stalled.condition("Synced")["message"],
        "spec.config is not JSON: expected value at line 1 column 14"
    );

    // `init` refuses the first, and `apply` the second.
    for (config, cause) in
        [(json!({"resources": {}}), "resources"), (json!({"variable": {"size": {}}}), "\"size\" is not set")]
    {
        scene.edit(ONE, json!({"config": config.to_string()})).await?;
        scene.wait(ONE).until(cause, |version| says(version, "Synced", cause)).await?;
    }
    scene.delete(ONE).await?;
    scene.wait(ONE).gone().await?;
    assert!(!scene.folder().exists());
    Ok(())
}

#[tokio::test]
async fn the_operators_environment_stays_with_the_operator() -> Test {
    let Some(scene) = scene(Mode::Operator).await? else { return Ok(()) };
    let _operator = Process::spawn(scene.command().env("CLOUD_LOGIN", "the operator's"))?;
    scene.secret("vars", json!({"size": "large"})).await?;
    let mut spec = spec(json!({"a": running("env > environment")}));
    spec["variablesSecret"] = "vars".into();
    scene.create(ONE, spec).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    let environment = std::fs::read_to_string(scene.folder().join("environment"))?;
    assert!(environment.contains("TF_VAR_size=large"));
    assert!(!environment.contains("KUBECONFIG") && !environment.contains("CLOUD_LOGIN"));
    Ok(())
}
