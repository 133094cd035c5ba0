//! The upgrade from a hand-written operator and the rollback, step by step as docs/adopting.md tells them.

use crate::{
    readers::write_chart,
    scene::{Mode, ONE, PATIENCE, Scene, Test, is_done},
};
use anyhow::{Context, ensure};
use example_operators::database::Database;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch},
    runtime::{WatchStreamExt, watcher},
};
use kube_conditions::{crd, crd_without_initial_status};
use kube_conditions_testkit::{ControlPlane, Program, eventually};
use serde_json::{Value, from_value, json};
use std::{path::PathBuf, process::Output};

/// Its status has no schema to speak of, so nothing that the new release stored is ever pruned.
fn old_crd() -> Test<CustomResourceDefinition> {
    let mut old = json!(crd::<Database>());
    old["metadata"]["annotations"].take();
    old["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    Ok(from_value(old)?)
}

/// It sets `Ready`, leaves other conditions alone, and never writes `observedGeneration`.
async fn old_release(api: Api<DynamicObject>) -> Test {
    let mut objects = watcher(api.clone(), Default::default()).applied_objects().boxed();
    while let Some(object) = objects.try_next().await? {
        let mut list = object.data["status"]["conditions"].as_array().cloned().unwrap_or_default();
        let ready = json!({"type": "Ready", "status": "True", "reason": "Old", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        if !list.contains(&ready) {
            list.retain(|entry| entry["type"] != "Ready");
            list.push(ready);
            let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": {"conditions": list}});
            api.patch_status(&object.name_any(), &Default::default(), &Patch::Merge(patch)).await.ok();
        }
    }
    Ok(())
}

struct Walk<'a> {
    scene: Scene<'a>,
    helm: PathBuf,
    jq: PathBuf,
}

impl Walk<'_> {
    async fn helm(&self, name: &str, group: &str, timeout: &str) -> Test<Output> {
        let chart = self.scene.cloud.path().join("chart");
        write_chart(&chart, "Database", &format!("{{parameterGroup: {group}, applyMillis: 1000}}"))?;
        let mut command = self.scene.plane.command(&self.helm);
        command.args([
            "upgrade",
            "--install",
            "--wait",
            "-n",
            &self.scene.namespace,
            "--timeout",
            timeout,
            name,
        ]);
        Ok(command.arg(&chart).output().await?)
    }

    async fn helm_succeeds(&self, name: &str, step: &str) -> Test {
        let output = self.helm(name, step, "60s").await?;
        ensure!(output.status.success(), "{name} at {step}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Helm upgrades the object that is there, and installs a new one.
    async fn helm_works(&self, step: &str) -> Test {
        self.helm_succeeds(ONE, step).await?;
        self.helm_succeeds(step, step).await
    }

    /// Returns once a new object gets this CRD's initial status.
    async fn apply_crd(&self, crd: &CustomResourceDefinition, initial_generation: Value) -> Test {
        let crds = Api::<CustomResourceDefinition>::all(self.scene.client.clone());
        let mut replacement = crd.clone();
        replacement.metadata.resource_version = crds.get(&crd.name_any()).await?.resource_version();
        crds.replace(&crd.name_any(), &Default::default(), &replacement).await?;
        let probe = from_value(
            json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "probe"}, "spec": {"parameterGroup": "a"}}),
        )?;
        let dry_run = kube::api::PostParams { dry_run: true, field_manager: None };
        let is_served = || async {
            ensure!(
                self.scene.api.create(&dry_run, &probe).await?.data["status"]["observedGeneration"]
                    == initial_generation
            );
            Ok(())
        };
        Ok(eventually("the CRD", PATIENCE, is_served).await?)
    }

    /// Runs the page's own command.
    async fn remove_what_the_old_release_never_writes(&self) -> Test {
        let page = include_str!("../../../../docs/adopting.md");
        let script =
            page.split("```sh\n").nth(1).and_then(|rest| rest.split("```").next()).context("no command")?;
        let kubectl = self.scene.plane.kubectl();
        let script = format!("set -o pipefail\n{script}").replace("caches", "databases");
        let script = script.replace("kubectl ", r#""$KUBECTL" "#).replace("jq ", r#""$JQ" "#);
        let mut shell = self.scene.plane.command("bash");
        let output = shell
            .env("KUBECTL", kubectl.as_std().get_program())
            .env("JQ", &self.jq)
            .args(["-c", &script])
            .output()
            .await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

#[tokio::test]
async fn helm_waits_rightly_at_each_step_of_the_upgrade_and_the_rollback() -> Test {
    let Some(helm) = Program::HELM.find_or_skip().await else { return Ok(()) };
    let Some(jq) = Program::conda_forge("jq", "jq").find_or_skip().await else { return Ok(()) };
    let plane = ControlPlane::start().await?;
    let walk = Walk { scene: Scene::on(&plane, "Database", Mode::Operator).await?, helm, jq };
    let scene = &walk.scene;
    let transitional = crd_without_initial_status(crd::<Database>());
    walk.apply_crd(&old_crd()?, Value::Null).await?;
    let old = tokio::spawn(old_release(scene.api.clone()));
    walk.helm_works("before").await?;

    walk.apply_crd(&transitional, Value::Null).await?;
    walk.helm_works("new-crd").await?;
    old.abort();
    let new = scene.operator()?;
    scene.wait(ONE).until("the first pass", |it| it.is("Synced", "True") && is_done(it)).await?;
    walk.helm_succeeds(ONE, "new-operator").await?;
    // Helm stops waiting for an object without a status, and may then see the operator's first write.
    let install = walk.helm("new-operator", "new-operator", "60s").await?;
    let stderr = String::from_utf8(install.stderr)?;
    let saw_first_write = stderr.contains("status: InProgress") && !stderr.contains("deadline exceeded");
    assert!(install.status.success() || saw_first_write, "{stderr}");
    scene.wait("new-operator").until("the new object", is_done).await?;
    assert_eq!(scene.instance_group(ONE).as_deref(), Some("new-operator"));
    walk.apply_crd(&crd::<Database>(), json!(-1)).await?;
    walk.helm_works("final-crd").await?;
    assert_eq!(scene.instance_group("final-crd").as_deref(), Some("final-crd"));

    // The rollback comes while the new release has stalled on an edit.
    assert!(!walk.helm(ONE, "invalid", "60s").await?.status.success());
    walk.apply_crd(&transitional, Value::Null).await?;
    new.terminate().await?;
    let _old = tokio::spawn(old_release(scene.api.clone()));
    let without_the_last_step = walk.helm("before", "edited", "3s").await?;
    assert!(String::from_utf8(without_the_last_step.stderr)?.contains("latest observed generation"));
    scene.wait(ONE).until("the old release", |it| it.condition("Ready")["reason"] == "Old").await?;
    walk.remove_what_the_old_release_never_writes().await?;
    walk.helm_works("rolled-back").await?;
    walk.apply_crd(&old_crd()?, Value::Null).await?;
    walk.helm_works("old-crd").await
}
