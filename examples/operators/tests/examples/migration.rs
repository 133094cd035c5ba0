//! Unsafe work runs once, whatever happens to the API server, the operator's rights and the status.

use crate::scene::{Mode, PATIENCE, Scene, Test, in_both_modes, is_done};
use futures::future::try_join_all;
use kube::{
    api::Patch,
    runtime::{WatchStreamExt, watcher},
};
use kube_conditions_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};
use std::{collections::HashSet, pin::pin, time::Duration};

in_both_modes!(
    no_step_runs_twice_while_the_role_binding_is_gone,
    no_step_runs_twice_after_an_older_status_is_written_back,
    no_step_runs_twice_while_another_controller_drops_the_record,
);

const COUNT: usize = 30;

fn names() -> impl Iterator<Item = String> {
    (0..COUNT).map(|number| format!("m{number}"))
}

impl Scene<'_> {
    /// The name and the number of each step that has run.
    fn steps(&self) -> Test<Vec<(String, String)>> {
        let text = |line: &Value, key: &str| line[key].as_str().unwrap_or_default().to_owned();
        Ok(self.call_log()?.iter().map(|line| (text(line, "name"), text(line, "phase"))).collect())
    }

    /// Creates the Migrations, and returns when all are in mid-run.
    async fn begin_migrations(&self, spec: Value) -> Test {
        try_join_all(names().map(async |name| self.create(&name, spec.clone()).await)).await?;
        self.wait_for_step("0", 1).await
    }

    async fn wait_for_step(&self, step: &str, times: usize) -> Test {
        let reached = || async {
            let count = self.steps()?.iter().filter(|(_, number)| number == step).count();
            anyhow::ensure!(count >= COUNT * times, "it ran {count} times");
            Ok(())
        };
        Ok(eventually(&format!("step {step}"), PATIENCE, reached).await?)
    }

    /// Waits until all are done, and asserts that each of `steps` has run once after the first `skipped` calls.
    async fn assert_each_step_ran_once(&self, steps: usize, skipped: usize) -> Test {
        for name in names() {
            self.wait(&name).timeout(PATIENCE * 3).until("done", is_done).await?;
        }
        let ran = self.steps()?.split_off(skipped);
        assert_eq!((ran.len(), HashSet::<_>::from_iter(&ran).len()), (COUNT * steps, COUNT * steps));
        Ok(())
    }
}

#[tokio::test]
async fn no_step_runs_twice_through_kills_of_the_api_server() -> Test {
    through_kills(2).await
}

#[tokio::test]
#[ignore = "takes a few minutes"]
async fn no_step_runs_twice_through_ten_kills_of_the_api_server() -> Test {
    through_kills(10).await
}

async fn through_kills(kills: usize) -> Test {
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "Migration", Mode::Operator).await?;
    let _operator = scene.operator()?;
    // While the server is away each waits at its checkpoint, so all kills come in mid-run.
    let steps = kills * 3 + 2;
    scene.begin_migrations(json!({"steps": steps, "stepMillis": 1000})).await?;
    for _ in 0..kills {
        let before = scene.steps()?.len();
        plane.stop_api_server().await?;
        plane.start_api_server().await?;
        scene.wait_for_calls((before + 1).min(COUNT * steps)).await?;
    }
    eventually("the kind to be served", PATIENCE, || scene.api.get_opt("any")).await?;
    scene.assert_each_step_ran_once(steps, 0).await
}

async fn no_step_runs_twice_while_the_role_binding_is_gone(mode: Mode) -> Test {
    let scene = Scene::new("Migration", mode).await?;
    let _operator = scene.operator()?;
    scene.begin_migrations(json!({"steps": 6})).await?;
    scene.plane.revoke(&scene.user).await?;
    // This is the fault's length, and no wait for something to happen.
    tokio::time::sleep(Duration::from_secs(2)).await;
    scene.plane.grant(&scene.user).await?;
    scene.assert_each_step_ran_once(6, 0).await
}

async fn no_step_runs_twice_after_an_older_status_is_written_back(mode: Mode) -> Test {
    let scene = Scene::new("Migration", mode).await?;
    let _operator = scene.operator()?;
    scene.begin_migrations(json!({"steps": 1, "stepMillis": 0})).await?;
    scene.assert_each_step_ran_once(1, 0).await?;
    let older = scene.api.list(&Default::default()).await?;
    try_join_all(names().map(async |name| scene.edit(&name, json!({"steps": 6, "stepMillis": 500})).await))
        .await?;
    scene.wait_for_step("0", 2).await?;
    for mut object in older {
        object.data["status"]["operation"]["checkpoint"] = Value::Null;
        let patch = Patch::Merge(json!({"status": object.data["status"]}));
        scene.api.patch_status(object.metadata.name.as_deref().unwrap(), &Default::default(), &patch).await?;
    }
    scene.assert_each_step_ran_once(6, COUNT).await
}

async fn no_step_runs_twice_while_another_controller_drops_the_record(mode: Mode) -> Test {
    let scene = Scene::new("Migration", mode).await?;
    let _operator = scene.operator()?;
    let drop_records = async {
        let mut changes = pin!(watcher(scene.api.clone(), Default::default()).applied_objects());
        while let Some(object) = futures::TryStreamExt::try_next(&mut changes).await? {
            if !object.data["status"]["operation"].is_null() {
                let patch = Patch::Merge(json!({"status": {"operation": null}}));
                scene
                    .api
                    .patch_status(object.metadata.name.as_deref().unwrap(), &Default::default(), &patch)
                    .await?;
            }
        }
        anyhow::bail!("the watch ended")
    };
    let migrate = async {
        scene.begin_migrations(json!({"steps": 2})).await?;
        scene.assert_each_step_ran_once(2, 0).await
    };
    tokio::select! {
        failed = drop_records => failed,
        migrated = migrate => migrated,
    }
}
