//! Conditions that are a function of the Jobs observed.

use crate::scene::{Mode, ONE, PATIENCE, Scene, Test, in_both_modes, says};
use example_operators::stand_in::{Build, StandIn};
use kube::{ResourceExt, api::Patch};
use kube_conditions_testkit::{ObjectVersion, eventually};
use serde_json::json;

in_both_modes!(
    a_failed_second_build_shows_three_answers_even_after_a_wipe,
    a_failed_first_build_leaves_no_image,
    a_missing_secret_is_named_by_synced_alone,
    only_the_current_and_the_last_completed_job_stay,
);

fn answers(version: &ObjectVersion) -> [&str; 3] {
    ["Ready", "UpToDate", "BuildFailing"]
        .map(|type_| version.condition(type_)["status"].as_str().unwrap_or("absent"))
}

fn stand_in(scene: &Scene<'_>) -> StandIn {
    StandIn::new(&scene.client, &scene.namespace)
}

/// Makes the Image's next generation, ends its build, and gives the status that follows.
async fn build(scene: &Scene<'_>, generation: i64, end: Build) -> Test<ObjectVersion> {
    let spec = json!({"source": format!("v{generation}")});
    if generation == 1 {
        scene.create(ONE, spec).await?
    } else {
        scene.edit(ONE, spec).await?
    }
    let building = scene.wait(ONE).condition("Reconciling", "True").await?;
    assert_eq!(answers(&building)[1..], ["False", "False"]);
    stand_in(scene).end_build(ONE, generation, end).await?;
    Ok(scene.wait(ONE).condition(if end == Build::Fails { "Stalled" } else { "Ready" }, "True").await?)
}

async fn jobs_become(scene: &Scene<'_>, generations: &[&str]) -> Test {
    let listed = || async {
        let jobs = stand_in(scene).jobs.list(&Default::default()).await?;
        let found: Vec<_> = jobs.iter().map(|job| job.labels()["example.com/generation"].as_str()).collect();
        anyhow::ensure!(found == generations, "{found:?}");
        Ok(())
    };
    Ok(eventually(&format!("the Jobs {generations:?}"), PATIENCE, listed).await?)
}

async fn a_failed_second_build_shows_three_answers_even_after_a_wipe(mode: Mode) -> Test {
    let scene = Scene::new("Image", mode).await?;
    let _operator = scene.operator()?;
    assert_eq!(answers(&build(&scene, 1, Build::Completes).await?), ["True", "True", "False"]);
    let failed = build(&scene, 2, Build::Fails).await?;
    assert_eq!(answers(&failed), ["True", "False", "True"]);
    assert!(failed.is("Synced", "False") && says(&failed, "Stalled", "backoff limit"), "{failed}");
    scene.history().await?.assert_went("Ready", &["False", "True"]);

    let table = scene.plane.kubectl().args(["get", "images", "-n", &scene.namespace]).output().await?.stdout;
    let table = String::from_utf8(table)?;
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    let cell = |name| Some(rows[1][rows[0].iter().position(|column| *column == name)?]);
    assert_eq!(["READY", "UPTODATE", "BUILDFAILING"].map(cell), answers(&failed).map(Some), "{table}");

    let wipe = async |status| {
        scene.api.patch_status(ONE, &Default::default(), &Patch::Merge(json!({"status": status}))).await?;
        Test::Ok(scene.wait(ONE).condition("Stalled", "True").await?)
    };
    assert_eq!(answers(&wipe(json!({"conditions": []})).await?), answers(&failed));
    // Without `lastDoneGeneration`, `Ready` has no generation to be True at. Its gate still knows.
    let bare = wipe(json!(null)).await?;
    assert!(bare.is("Built", "True") && answers(&bare)[1..] == ["False", "True"], "{bare}");
    Ok(())
}

async fn a_failed_first_build_leaves_no_image(mode: Mode) -> Test {
    let scene = Scene::new("Image", mode).await?;
    let _operator = scene.operator()?;
    assert_eq!(answers(&build(&scene, 1, Build::Fails).await?), ["False", "False", "True"]);
    scene.history().await.map(drop)
}

async fn a_missing_secret_is_named_by_synced_alone(mode: Mode) -> Test {
    let scene = Scene::new("Image", mode).await?;
    let _operator = scene.operator()?;
    build(&scene, 1, Build::Completes).await?;
    scene.edit(ONE, json!({"pullSecret": "registry"})).await?;
    let failed = scene.wait(ONE).condition("Synced", "False").await?;
    assert_eq!(failed.condition("Synced")["reason"], "SecretMissing");
    assert!(says(&failed, "Synced", "registry") && failed.is("Stalled", "absent"), "{failed}");
    assert_eq!(answers(&failed), ["True", "False", "False"]);
    jobs_become(&scene, &["1"]).await?;

    scene.secret("registry", json!({"token": "abc"})).await?;
    scene.wait(ONE).condition("Synced", "True").await?;
    jobs_become(&scene, &["1", "2"]).await?;
    scene.history().await.map(drop)
}

async fn only_the_current_and_the_last_completed_job_stay(mode: Mode) -> Test {
    let scene = Scene::new("Image", mode).await?;
    let _operator = scene.operator()?;
    let steps: [(Build, &[&str]); 4] = [
        (Build::Completes, &["1"]),
        (Build::Fails, &["1", "2"]),
        (Build::Fails, &["1", "3"]),
        (Build::Completes, &["4"]),
    ];
    for (generation, (end, jobs)) in (1..).zip(steps) {
        build(&scene, generation, end).await?;
        jobs_become(&scene, jobs).await?;
    }
    scene.history().await?.assert_went("Ready", &["False", "True"]);
    Ok(())
}
