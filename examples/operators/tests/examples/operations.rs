//! Long operations through failures, restarts and outages.

use crate::{
    database::quick,
    scene::{Mode, ONE, PATIENCE, Scene, Test, in_both_modes},
};
use anyhow::Context;
use kube_conditions_testkit::{ControlPlane, ObjectVersion, eventually};
use serde_json::json;

in_both_modes!(
    good_bad_and_fixed_spec_flip_synced_twice,
    a_killed_operation_runs_again_with_its_id_and_its_old_failure,
    deletion_waits_for_the_running_operation,
    a_panic_fails_one_object_which_can_still_be_deleted,
    an_outcome_outlasts_the_api_server,
    shutdown_lets_an_operation_finish,
);

const PASSWORD: &str = r#"Zq"9\x&w'<7"#;

fn names(calls: &[(String, String)]) -> Vec<&str> {
    calls.iter().map(|(call, _)| call.as_str()).collect()
}

async fn good_bad_and_fixed_spec_flip_synced_twice(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let (operator, db) = (scene.operator()?, scene.wait(ONE));
    scene.secret("login", json!({"password": PASSWORD})).await?;
    scene.create(ONE, json!({"parameterGroup": "a", "passwordSecret": "login", "applyMillis": 500})).await?;
    db.condition("Ready", "True").await?;
    scene.edit(ONE, json!({"parameterGroup": "missing"})).await?;
    let attempt = |version: &ObjectVersion| version.status()["operation"]["attempt"].as_i64();
    let failed = db
        .until("three failures", |version| {
            attempt(version) >= Some(3) && version.is("AsyncOperation", "True")
        })
        .await?;
    scene.edit(ONE, json!({"parameterGroup": "b"})).await?;
    db.condition("Ready", "True").await?;

    let history = scene.history().await?;
    let error = &failed.condition("Synced")["message"];
    assert!(error.to_string().contains("[redacted]"), "{error}");
    history.assert_went("Synced", &["True", "False", "True"]);
    history.since(|version| version.is("Ready", "True")).assert_went("Ready", &["True"]);
    history.assert_always("one error, in both conditions from the same write on", |version| {
        let shows = |type_| version.is(type_, "False").then(|| &version.condition(type_)["message"]);
        shows("Synced") == shows("LastAsyncOperation") && shows("Synced").is_none_or(|shown| shown == error)
    });
    let fixed = history.since(|version| version.status()["observedGeneration"] == 3);
    let first = &fixed.versions()[0];
    assert!(
        first.is("AsyncOperation", "False")
            && first.is_current("AsyncOperation")
            && first.is("LastAsyncOperation", "False"),
        "{first}"
    );

    let succeeded =
        |event: &&k8s_openapi::api::events::v1::Event| event.reason.as_deref() == Some("OperationSucceeded");
    let events = scene.events(|events| events.iter().filter(succeeded).count() == 2).await?;
    assert!(
        events.iter().any(|event| event.note.as_deref() == Some("Apply started (attempt 1, generation 3)"))
    );
    let statuses: Vec<_> = history.versions().iter().map(ObjectVersion::status).collect();
    for text in [json!(statuses).to_string(), json!(events).to_string(), operator.output()] {
        assert!(text.contains("masterUser") && !text.contains("&w'<7") && !text.contains("\"Zq"), "{text}");
    }
    let ids: std::collections::HashSet<_> = scene.calls()?.into_iter().map(|(_, id)| id).collect();
    assert_eq!(ids.len() * 2, scene.calls()?.len(), "each definite failure changes the id");
    Ok(())
}

async fn a_killed_operation_runs_again_with_its_id_and_its_old_failure(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let operator = scene.operator()?;
    scene.create(ONE, quick("missing")).await?;
    scene.wait(ONE).condition("Synced", "False").await?;
    scene.edit(ONE, json!({"parameterGroup": "b", "applyMillis": 4000})).await?;
    let running = scene.wait(ONE).condition("AsyncOperation", "False").await?;
    let id = running.status()["operation"]["id"].as_str().unwrap_or_default();
    let with_id = || Test::Ok(scene.calls()?.into_iter().filter(|call| call.1 == id).collect::<Vec<_>>());
    eventually("the call", PATIENCE, || async { with_id()?.pop().context("none with that id") }).await?;
    operator.kill().await?;

    let _operator = scene.operator()?;
    scene.wait(ONE).condition("Ready", "True").await?;
    assert_eq!(names(&with_id()?), ["apply start", "apply start", "apply end"]);
    let history = scene.history().await?;
    history.assert_went("Synced", &["True", "False", "True"]);
    history
        .since(|version| version.status()["operation"]["id"] == id)
        .assert_went("AsyncOperation", &["False", "True"]);
    Ok(())
}

async fn deletion_waits_for_the_running_operation(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": 3000})).await?;
    scene.wait_for_calls(1).await?;
    scene.delete(ONE).await?;
    scene.wait(ONE).gone().await?;
    assert_eq!(names(&scene.calls()?), ["apply start", "apply end", "delete start", "delete end"]);
    assert!(!scene.has_instance(ONE));
    let deleting = scene.history().await?.since(|version| version.status()["observedGeneration"] == 2);
    deleting.assert_always("Deleting", |version| {
        ["Ready", "Reconciling"].iter().all(|type_| version.condition(type_)["reason"] == "Deleting")
    });
    Ok(())
}

async fn a_panic_fails_one_object_which_can_still_be_deleted(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, quick("panic")).await?;
    let failed = scene.wait(ONE).condition("LastAsyncOperation", "False").await?;
    assert_eq!(failed.condition("LastAsyncOperation")["reason"], "ApplyFailure");
    assert_eq!(failed.condition("Synced")["message"], "Apply panicked: a bug in the cloud's client");
    scene.create("other", quick("a")).await?;
    scene.wait("other").condition("Ready", "True").await?;

    scene.delete(ONE).await?;
    scene.wait(ONE).gone().await?;
    let deleting =
        scene.history().await?.named(ONE).since(|version| version.status()["observedGeneration"] == 2);
    deleting.assert_went("Synced", &["True"]);
    Ok(())
}

async fn an_outcome_outlasts_the_api_server(mode: Mode) -> Test {
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "Database", mode).await?;
    let operator = scene.operator()?;
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": 3000})).await?;
    scene.wait_for_calls(1).await?;
    plane.stop_api_server().await?;
    operator.wait_for_output("the outcome is not stored yet").await?;
    plane.start_api_server().await?;
    assert!(scene.wait(ONE).condition("Ready", "True").await?.is("LastAsyncOperation", "True"));
    assert_eq!(names(&scene.calls()?), ["apply start", "apply end"]);
    Ok(())
}

async fn shutdown_lets_an_operation_finish(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let operator = scene.operator()?;
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": 2000})).await?;
    scene.wait_for_calls(1).await?;
    assert!(operator.terminate().await?.success());
    assert_eq!(scene.api.get(ONE).await?.data["status"]["operation"]["state"], "Succeeded");
    Ok(())
}

#[tokio::test]
async fn going_back_to_the_old_spec_makes_the_failure_moot() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, quick("a")).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    scene.edit(ONE, quick("missing")).await?;
    scene.wait(ONE).condition("Synced", "False").await?;
    scene.edit(ONE, quick("a")).await?;
    let done = scene.wait(ONE).condition("Ready", "True").await?;
    assert!(
        done.is("Synced", "True") && done.condition("LastAsyncOperation")["reason"] == "NoLongerNeeded",
        "{done}"
    );
    scene.history().await.map(drop)
}
