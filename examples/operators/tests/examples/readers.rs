//! What the real kubectl and Helm make of a Database's status.

use crate::{
    database::quick,
    scene::{Mode, ONE, Scene, Test},
};
use kube_conditions_testkit::Program;
use serde_json::{Value, json};
use std::{fs, path::Path, process::Output};

fn live_group(scene: &Scene<'_>) -> Test<Value> {
    let instance = fs::read(scene.cloud.path().join(format!("{}.{ONE}.json", scene.namespace)))?;
    Ok(serde_json::from_slice::<Value>(&instance)?["parameterGroup"].clone())
}

async fn kubectl(scene: &Scene<'_>, arguments: &[&str]) -> Test<Output> {
    Ok(scene.plane.kubectl().args(["-n", &scene.namespace]).args(arguments).output().await?)
}

#[tokio::test]
async fn kubectl_wait_returns_once_the_change_is_live_and_get_shows_the_error() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let _operator = scene.operator()?;
    let wait = async |timeout| {
        Test::Ok(kubectl(&scene, &["wait", "--for=condition=Ready", "database/one", timeout]).await?.status)
    };
    scene.create(ONE, quick("a")).await?;
    assert!(wait("--timeout=60s").await?.success());
    scene.edit(ONE, json!({"parameterGroup": "b", "applyMillis": 2000})).await?;
    assert!(wait("--timeout=60s").await?.success());
    assert_eq!(live_group(&scene)?, "b");

    scene.edit(ONE, quick("denied")).await?;
    scene.wait(ONE).condition("Synced", "False").await?;
    assert!(!wait("--timeout=2s").await?.success());
    let table = String::from_utf8(kubectl(&scene, &["get", "databases"]).await?.stdout)?;
    let words: Vec<_> = table.split_whitespace().take(10).collect();
    assert_eq!(
        words,
        ["NAME", "READY", "SYNCED", "STATUS", "AGE", "one", "True", "False", "access", "denied,"]
    );
    Ok(())
}

pub fn write_chart(folder: &Path, kind: &str, spec: &str) -> Test {
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(folder.join("Chart.yaml"), "apiVersion: v2\nname: db\nversion: 1.0.0\n")?;
    let template = format!(
        "apiVersion: example.com/v1\nkind: {kind}\nmetadata: {{name: '{{{{ .Release.Name }}}}'}}\nspec: {spec}\n"
    );
    Ok(fs::write(folder.join("templates/db.yaml"), template)?)
}

#[tokio::test]
async fn helm_succeeds_only_once_the_change_is_live() -> Test {
    let Some(helm) = Program::HELM.find_or_skip().await else { return Ok(()) };
    let scene = Scene::new("Database", Mode::Operator).await?;
    let (_operator, chart) = (scene.operator()?, scene.cloud.path().join("chart"));
    write_chart(&chart, "Database", "{parameterGroup: '{{ .Values.group }}', applyMillis: 1500}")?;
    let upgrade = async |group: &str, timeout: &str| {
        let mut command = scene.plane.command(&helm);
        command
            .args(["upgrade", "--install", "--wait", "-n", &scene.namespace, "--timeout", timeout, ONE])
            .arg(&chart);
        let output = command.args(["--set", &format!("group={group}")]).output().await?;
        Test::Ok((output.status.success(), String::from_utf8(output.stderr)?))
    };
    for group in ["a", "b"] {
        let (succeeded, stderr) = upgrade(group, "60s").await?;
        assert!(succeeded, "{stderr}");
        assert_eq!(live_group(&scene)?, group);
    }
    let (succeeded, stderr) = upgrade("missing", "8s").await?;
    assert!(!succeeded && stderr.contains("deadline exceeded"), "{stderr}");
    let (succeeded, stderr) = upgrade("invalid", "120s").await?;
    assert!(
        !succeeded && stderr.contains("not valid for this engine") && !stderr.contains("deadline exceeded"),
        "{stderr}"
    );
    scene.history().await?.since(|version| version.is("Ready", "True")).assert_went("Ready", &["True"]);
    Ok(())
}
