//! Each check fails when what it guards against is done on purpose.

use super::{
    checks::{self, Check, PASSWORD},
    evidence::{Evidence, Life},
    script::{Action, Writer},
    users::Users,
};
use crate::{
    database::quick,
    scene::{Mode, Scene, Test},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::Patch};
use serde_json::{Value, json};
use std::fs;

/// In the order of `Check`, and then of the names.
const CAUGHT: [(Check, &str); 14] = [
    (Check::NoLintFinding, "retimed"),
    (Check::NoLostForeignEntry, "erased"),
    (Check::NoLostForeignEntry, "rolled-back"),
    (Check::NoStartWhilePaused, "paused"),
    (Check::NoLeakedPassword, ""),
    (Check::NoLeakedPassword, "leaky"),
    (Check::OneOperationAtATime, "doubled"),
    (Check::NoCallWithoutRecord, "unrecorded"),
    (Check::NoOtherPanic, ""),
    (Check::NoOrphan, "orphaned"),
    (Check::EndState, "childless"),
    (Check::EndState, "edited"),
    (Check::EndState, "paused"),
    (Check::EndState, "vanished"),
];

#[tokio::test]
async fn each_check_catches_its_fault_and_no_other() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    let (operator, mut users) = (scene.operator()?, Users::new(&scene));
    let names = || CAUGHT.iter().map(|(_, name)| *name).filter(|name| !name.is_empty());
    for name in names() {
        users.act(name, &Action::Put(quick("a"))).await?;
        users.act(name, &Action::Audit(Writer::LockedMerge)).await?;
    }
    for name in names() {
        scene.wait(name).condition("Ready", "True").await?;
    }
    operator.kill().await?;
    let mut life = Life::after(&[], &scene, operator.output())?;
    assert_eq!(violations(&scene, &life, &users).await?, []);

    let earlier = scene.api.get("rolled-back").await?.data["status"].take();
    users.act("rolled-back", &Action::Audit(Writer::Apply)).await?;
    tamper(&scene, "rolled-back", |status| *status = earlier).await?;
    tamper(&scene, "erased", |status| entries(status).retain(|entry| entry["reason"] != "Passed")).await?;
    tamper(&scene, "retimed", |status| ready(status)["lastTransitionTime"] = "2020-01-01T00:00:00Z".into())
        .await?;
    tamper(&scene, "leaky", |status| ready(status)["message"] = PASSWORD.into()).await?;
    users.act("paused", &Action::Pause).await?;
    tamper(&scene, "paused", |status| {
        (status["operation"]["state"], status["operation"]["attempt"]) = ("Running".into(), 9.into());
    })
    .await?;
    scene.patch("orphaned", json!({"metadata": {"finalizers": null}})).await?;
    scene.delete("orphaned").await?;
    scene.edit("edited", quick("b")).await?;
    Api::<ConfigMap>::namespaced(scene.client.clone(), &scene.namespace)
        .delete("childless", &Default::default())
        .await?;
    fs::remove_file(scene.instance_file("vanished"))?;
    let start = life.calls.iter().position(|call| call.name == "doubled").unwrap();
    life.calls.insert(start, life.calls[start].clone());
    life.calls.iter_mut().filter(|call| call.name == "unrecorded").for_each(|call| call.id = "other".into());
    life.output += &format!("{PASSWORD}\nthread 'main' panicked at src/lib.rs:1:1:\n");

    assert_eq!(
        violations(&scene, &life, &users).await?,
        CAUGHT.map(|(check, name)| (check, name.to_owned()))
    );
    Ok(())
}

async fn violations(scene: &Scene<'_>, life: &Life, users: &Users<'_>) -> Test<Vec<(Check, String)>> {
    let evidence = Evidence::gather(scene, vec![life.clone()], users.audits.clone()).await?;
    let found = checks::of_the_past(&evidence).into_iter().chain(checks::of_the_end(&evidence));
    let mut found: Vec<_> = found.map(|violation| (violation.check, violation.name)).collect();
    found.sort();
    Ok(found)
}

async fn tamper(scene: &Scene<'_>, name: &str, change: impl FnOnce(&mut Value)) -> Test {
    let mut status = scene.api.get(name).await?.data["status"].take();
    change(&mut status);
    scene.api.patch_status(name, &Default::default(), &Patch::Merge(json!({"status": status}))).await?;
    Ok(())
}

fn entries(status: &mut Value) -> &mut Vec<Value> {
    status["conditions"].as_array_mut().unwrap()
}

fn ready(status: &mut Value) -> &mut Value {
    entries(status).iter_mut().find(|entry| entry["type"] == "Ready").unwrap()
}
