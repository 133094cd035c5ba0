//! The real OpenTofu, with its built-in `terraform_data` alone, so that it needs no registry.

mod deletion;
mod failures;
mod restarts;

use crate::scene::{Mode, ONE, PATIENCE, Scene, Test};
use kube_conditions_testkit::{Program, eventually};
use serde_json::{Value, json};
use std::{fs, path::PathBuf};

/// `None`: the test is skipped.
async fn scene(mode: Mode) -> Test<Option<Scene<'static>>> {
    match Program::TOFU.find_or_skip().await {
        Some(_) => Scene::new("Workspace", mode).await.map(Some),
        None => Ok(None),
    }
}

fn spec(resources: Value) -> Value {
    json!({"config": json!({"resource": {"terraform_data": resources}}).to_string()})
}

fn running(command: &str) -> Value {
    json!({"provisioner": [{"local-exec": {"command": command}}]})
}

/// What the resources of a configuration did, and the means to hold one up.
impl Scene<'_> {
    /// A resource that logs its creation and its destruction. `then` is the rest of its creation.
    fn resource(&self, name: &str, then: &str) -> Value {
        let log = |what| self.logging(&format!("{what} {name}"));
        json!({"provisioner": [
            {"local-exec": {"command": format!("{}; {then}", log("create"))}},
            {"local-exec": {"when": "destroy", "command": log("destroy")}},
        ]})
    }

    fn logging(&self, line: &str) -> String {
        format!("echo {line} >> '{}/log'", self.cloud.path().display())
    }

    /// A command that runs until [`release`](Self::release), or until the test is over.
    fn hold(&self) -> String {
        let cloud = self.cloud.path().display();
        format!("while [ -d '{cloud}' ] && [ ! -e '{cloud}/released' ]; do sleep 0.1; done")
    }

    fn release(&self) -> Test {
        Ok(fs::write(self.cloud.path().join("released"), "")?)
    }

    fn log(&self) -> Vec<String> {
        let log = fs::read_to_string(self.cloud.path().join("log")).unwrap_or_default();
        log.lines().map(String::from).collect()
    }

    async fn wait_for_log(&self, lines: usize) -> Test {
        let logged = || async { (self.log().len() >= lines).then_some(()).ok_or(self.log().join(", ")) };
        Ok(eventually("a provisioner", PATIENCE, logged).await?)
    }

    fn folder(&self) -> PathBuf {
        self.cloud.path().join("workspaces").join(&self.namespace).join(ONE)
    }
}
