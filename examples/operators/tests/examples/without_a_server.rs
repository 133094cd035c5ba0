//! The examples' stories as unit tests, and the proof that each gives the same status as on a real API server.

use crate::scene::{Mode, ONE, PATIENCE, Scene, Test};
use anyhow::ensure;
use example_operators::{
    cloud::Cloud,
    database::{Database, Databases},
    site::{Site, Sites},
    stand_in::StandIn,
};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Secret},
};
use kube_conditions_testkit::{ObjectVersion, PassTester, eventually};
use serde_json::{Value, from_value, json};
use std::time::Duration;

const REFUSAL: &str =
    r#"StatefulSet.apps "one" is invalid: spec.template.spec.containers[0].image: Required value"#;

fn site_spec() -> Value {
    json!({"image": "web:1", "secret": "login", "expose": true, "pages": {"a": "1", "b": "2"}})
}

/// A status without what differs from run to run: times, ids, and the order of conditions.
fn steady(version: &ObjectVersion) -> Value {
    let mut status = version.status().clone();
    let conditions = status["conditions"].as_array_mut().unwrap();
    conditions.sort_by_key(|entry| entry["type"].to_string());
    for entry in conditions {
        entry["lastTransitionTime"].take();
        entry["message"] = entry["message"].as_str().unwrap().split("request id").next().into();
    }
    if let Some(record) = status.get_mut("operation") {
        *record = json!([record["name"], record["state"], record["attempt"], record["failure"]["reason"]]);
    }
    status
}

/// The status at each turn of the story.
async fn site_story() -> Test<Vec<Value>> {
    let mut test = PassTester::new(Sites, Site::new(ONE, from_value(site_spec())?));
    let waiting = test.pass().await;
    assert_eq!(waiting.object().condition("Reconciling")["reason"], "DependencyMissing");
    assert_eq!((waiting.applied().len(), waiting.next_pass()), (0, Some(Duration::from_secs(1))));

    test.put::<Secret>(&from_value(json!({"metadata": {"name": "login"}}))?);
    let applied = test.pass().await;
    assert_eq!(applied.applied(), ["ConfigMap/one-a", "ConfigMap/one-b", "StatefulSet/one", "Service/one"]);
    assert_eq!(json!(applied.manifest::<ConfigMap>("one-b").unwrap().data), json!({"b": "2"}));
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    test.put(&StatefulSet { status: from_value(status)?, ..test.get(ONE).unwrap() });
    let ready = test.pass().await;
    assert!(ready.object().is("Ready", "True"));

    test.edit(|site| {
        site.spec.pages.remove("b");
        site.spec.expose = false;
    });
    let pruned = test.pass().await;
    assert_eq!(pruned.deleted(), ["Service/one", "ConfigMap/one-b"]);

    test.edit(|site| site.spec.image.clear());
    test.refuse("PATCH", "/statefulsets/one", 422, REFUSAL);
    let refused = test.pass().await;
    assert!(refused.object().is("Stalled", "True") && refused.events()[0].starts_with("ChildRefused: "));
    Ok([waiting, applied, ready, pruned, refused].iter().map(|pass| steady(pass.object())).collect())
}

async fn database_story() -> Test<Vec<Value>> {
    let folder = tempfile::tempdir()?;
    let databases = Databases { cloud: Cloud::open(folder.path().into())? };
    let mut test =
        PassTester::new(databases, Database::new(ONE, from_value(json!({"parameterGroup": "missing"}))?));
    let started = test.pass().await;
    assert_eq!(started.operation(), Some("Apply"));
    let failed = test.run_operation().await;
    assert_eq!(failed.condition("Synced")["reason"], "ParameterGroupNotFound");
    let early = test.pass().await;
    assert_eq!(early.operation(), None);
    test.advance(early.next_pass().unwrap() + Duration::from_millis(10)).await;
    let retried = test.pass().await;
    assert_eq!(retried.operation(), Some("Apply"));
    test.end_operation(Err("refused".into())).await;

    test.delete();
    let cleaning = test.pass().await;
    assert_eq!(cleaning.operation(), Some("Delete"));
    test.run_operation().await;
    assert!(test.pass().await.object().is_deleted());
    Ok([started.object(), &failed, retried.object()].map(steady).into())
}

#[tokio::test(start_paused = true)]
async fn a_sites_story_plays_without_a_server() -> Test {
    site_story().await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_databases_story_plays_without_a_server() -> Test {
    database_story().await.map(drop)
}

/// Runs a story on a paused clock, apart from the test's own.
fn told<F: Future<Output = Test<Vec<Value>>>>(story: fn() -> F) -> Test<Vec<Value>> {
    let play = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?
            .block_on(story())
    };
    std::thread::scope(|scope| scope.spawn(play).join().unwrap())
}

async fn comes_to(scene: &Scene<'_>, wanted: &Value) -> Test {
    let seen = || async {
        let history = scene.recorder.history_so_far();
        let statuses: Vec<_> =
            history.versions().iter().filter(|it| it.status()["conditions"].is_array()).map(steady).collect();
        ensure!(statuses.contains(wanted), "wanted {wanted}\nseen {}", json!(statuses.last()));
        Ok(())
    };
    Ok(eventually("the unit test's status", PATIENCE, seen).await?)
}

#[tokio::test]
async fn each_story_gives_the_same_status_on_a_real_api_server() -> Test {
    let (site, scene) = (told(site_story)?, Scene::new("Site", Mode::Operator).await?);
    let _operator = scene.operator()?;
    scene.create(ONE, site_spec()).await?;
    comes_to(&scene, &site[0]).await?;
    scene.secret("login", json!({})).await?;
    comes_to(&scene, &site[1]).await?;
    StandIn::new(&scene.client, &scene.namespace).roll(ONE, 1, 1).await?;
    comes_to(&scene, &site[2]).await?;
    scene.edit(ONE, json!({"pages": {"b": null}, "expose": false})).await?;
    comes_to(&scene, &site[3]).await?;
    scene.edit(ONE, json!({"image": ""})).await?;
    comes_to(&scene, &site[4]).await?;

    let scene = Scene::new("Database", Mode::Operator).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"parameterGroup": "missing", "applyMillis": 0})).await?;
    for status in told(database_story)? {
        comes_to(&scene, &status).await?;
    }
    Ok(())
}
