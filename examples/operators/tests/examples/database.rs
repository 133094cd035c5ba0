//! What status costs, and how it lives beside other writers.

use crate::scene::{Mode, ONE, PATIENCE, Scene, Test, in_all_modes};
use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube_conditions_testkit::{ObjectVersion, Wait, eventually};
use serde_json::{Value, json};

in_all_modes!(
    lasting_errors_and_settled_objects_cost_few_writes,
    a_second_writer_loses_nothing,
    an_entry_dated_9999_is_kept_and_stops_nothing,
    a_deleted_child_and_a_recreated_parent_are_noticed,
);

pub fn quick(group: &str) -> Value {
    json!({"parameterGroup": group, "applyMillis": 300})
}

async fn lasting_errors_and_settled_objects_cost_few_writes(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let operator = scene.operator()?;
    for group in ["denied", "noisy", "invalid", "good"] {
        scene.create(group, quick(group)).await?;
    }
    scene.wait("good").condition("Ready", "True").await?;
    // Unpaced, hundreds of writes would have been made by the time of the fourth.
    let fourth = || async { (scene.status_requests("noisy")? >= 4).then_some(()).context("fewer") };
    eventually("four writes", PATIENCE, fourth).await?;
    assert!(scene.status_requests("noisy")? <= 6);

    operator.terminate().await?;
    let _operator = scene.operator()?;
    scene.create("later", quick("good")).await?;
    scene.wait("later").condition("Ready", "True").await?;
    let to_ready = if mode == Mode::Plain { 3 } else { 2 };
    assert_eq!([scene.status_requests("denied")?, scene.status_requests("invalid")?], [1, 1]);
    assert!(scene.status_requests("good")? <= to_ready);

    let history = scene.history().await?;
    ["denied", "noisy", "invalid"]
        .into_iter()
        .for_each(|name| history.named(name).assert_went("Synced", &["False"]));
    history.named("denied").assert_went("Reconciling", &["True"]);
    history.named("invalid").assert_went("Stalled", &["True"]);
    let reason = |name| history.named(name).last().map(|last| last.condition("Synced")["reason"].clone());
    assert_eq!(
        ["denied", "noisy", "invalid"].map(reason),
        ["AccessDenied", "ReconcileError", "InvalidParameter"].map(|r| Some(r.into()))
    );
    let events = scene
        .events(|events| events.iter().any(|event| event.reason.as_deref() == Some("AccessDenied")))
        .await?;
    assert_eq!(events.iter().filter(|event| event.reason.as_deref() == Some("AccessDenied")).count(), 1);
    Ok(())
}

fn foreign(message: impl ToString, time: &str) -> Value {
    json!({"type": "Audited", "status": "True", "reason": "Passed", "message": message.to_string(), "lastTransitionTime": time})
}

async fn a_second_writer_loses_nothing(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let operator = scene.operator()?;
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": 20})).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    for count in 1..=100 {
        scene.set_foreign(ONE, &foreign(count, "2026-01-01T00:00:00Z")).await?;
        if count % 5 == 0 {
            scene.edit(ONE, json!({"parameterGroup": format!("g{count}")})).await?;
        }
    }
    scene.wait(ONE).condition("Ready", "True").await?;

    let history = scene.history().await?;
    let audited = history.since(|version| version.is("Audited", "True"));
    let mut counts: Vec<_> =
        audited.versions().iter().map(|version| version.condition("Audited")["message"].clone()).collect();
    counts.dedup();
    assert_eq!(counts, (1..=100).map(|count| json!(count.to_string())).collect::<Vec<_>>());
    history.assert_went("Synced", &["True"]);
    assert!(!operator.output().contains("WARN"), "{}", operator.output());
    Ok(())
}

async fn an_entry_dated_9999_is_kept_and_stops_nothing(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let entry = foreign("", "9999-12-31T23:59:59Z");
    let operator = scene.operator()?;
    scene.create(ONE, quick("a")).await?;
    scene.set_foreign(ONE, &entry).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    operator.kill().await?;

    let _operator = scene.operator()?;
    scene.edit(ONE, quick("b")).await?;
    assert_eq!(*scene.wait(ONE).condition("Ready", "True").await?.condition("Audited"), entry);
    Ok(())
}

async fn a_deleted_child_and_a_recreated_parent_are_noticed(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let _operator = scene.operator()?;
    let children = Api::<ConfigMap>::namespaced(scene.client.clone(), &scene.namespace);
    for _ in 0..2 {
        scene.create(ONE, quick("a")).await?;
        let parent = scene.wait(ONE).condition("Ready", "True").await?;
        let is_owned =
            |child: &ObjectVersion| child.json()["metadata"]["ownerReferences"][0]["uid"] == parent.uid();
        Wait::on(&children, ONE).until("the child", is_owned).await?;
        children.delete(ONE, &Default::default()).await?;
        eventually("the child to be back", PATIENCE, || children.get(ONE)).await?;
        scene.delete(ONE).await?;
        scene.wait(ONE).gone().await?;
    }
    assert_eq!(scene.history().await?.objects().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_missing_secret_is_named_and_forgotten_in_one_write() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"parameterGroup": "a", "passwordSecret": "login", "applyMillis": 300})).await?;
    let failed = scene.wait(ONE).condition("Synced", "False").await?;
    assert_eq!(failed.condition("Synced")["reason"], "SecretMissing");
    assert_eq!(failed.condition("Ready")["message"], "the Secret login doesn't exist");

    scene.secret("login", json!({"password": "hunter2"})).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    let recovered = scene.history().await?.since(|version| version.is("Synced", "True"));
    recovered.assert_never("the old complaint", |version| version.status().to_string().contains("login"));
    Ok(())
}

#[tokio::test]
async fn a_paused_object_is_left_alone_and_its_deletion_waits() -> Test {
    let scene = Scene::new("Database", Mode::Streams).await?;
    let _operator = scene.operator()?;
    let pause = |value: Value| {
        scene.patch(ONE, json!({"metadata": {"annotations": {"kube-conditions/paused": value}}}))
    };
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": 2000})).await?;
    scene.wait(ONE).condition("AsyncOperation", "False").await?;
    pause("true".into()).await?;
    scene.edit(ONE, quick("b")).await?;
    let paused =
        scene.wait(ONE).until("the outcome", |version| version.is("LastAsyncOperation", "True")).await?;
    assert!(paused.is("Paused", "True") && paused.status()["observedGeneration"] == 1, "{paused}");

    scene.delete(ONE).await?;
    let held = scene.wait(ONE).condition("Paused", "True").await?;
    assert!(held.condition("Paused")["message"].to_string().contains("Deletion waits"), "{held}");
    assert!(scene.has_instance(ONE) && scene.calls()?.len() == 2);
    pause(Value::Null).await?;
    scene.wait(ONE).gone().await?;
    assert!(!scene.has_instance(ONE));
    scene.history().await.map(drop)
}

#[tokio::test]
async fn a_database_whose_secret_and_instance_are_gone_is_not_ready() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let _operator = scene.operator()?;
    scene.secret("login", json!({"password": "hunter2"})).await?;
    scene.create(ONE, json!({"parameterGroup": "a", "passwordSecret": "login", "applyMillis": 0})).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    scene.all::<k8s_openapi::api::core::v1::Secret>().delete("login", &Default::default()).await?;
    // A pass that still had the Secret would make the instance again.
    scene.wait(ONE).condition("Synced", "False").await?;
    std::fs::remove_file(scene.instance_file(ONE))?;
    let down = scene.wait(ONE).condition("Ready", "False").await?;
    assert_eq!(
        [&down.condition("Ready")["reason"], &down.condition("Synced")["reason"]],
        ["NotCreated", "SecretMissing"]
    );
    Ok(())
}
