//! Unsafe work runs once, whatever happens to the API server, the operator's rights and the status.

use crate::scene::{Mode, ONE, PATIENCE, Scene, Test, in_both_modes, is_done, says};
use futures::future::try_join_all;
use kube::{
    ResourceExt,
    api::{DynamicObject, Patch},
    runtime::{WatchStreamExt, watcher},
};
use kube_conditions_testkit::{ControlPlane, ObjectVersion, eventually};
use serde_json::{Value, from_value, json};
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

impl Scene<'_> {
    /// The numbers of the steps that have run, in order.
    fn numbers(&self) -> Test<String> {
        Ok(self.steps()?.into_iter().map(|(_, number)| number).collect())
    }

    /// Asks for a retry, and waits until a pass has acted on that.
    async fn retry(&self, name: &str) -> Test<ObjectVersion> {
        let value = fastrand::u64(..).to_string();
        self.patch(name, json!({"metadata": {"annotations": {"kube-conditions/retry": value}}})).await?;
        Ok(self.wait(name).until("the retry", |it| it.status()["lastHandledRetry"] == value).await?)
    }

    /// Deletes the object, and makes it again as a backup tool does: with its annotations, and without status.
    async fn restore(&self, backup: &DynamicObject) -> Test {
        self.delete(ONE).await?;
        let mut restored = backup.clone();
        restored.metadata = from_value(json!({"name": ONE, "annotations": backup.annotations()}))?;
        Ok(self.api.create(&Default::default(), &restored).await.map(drop)?)
    }

    async fn set_status(&self, name: &str, status: &Value) -> Test {
        Ok(self
            .api
            .patch_status(name, &Default::default(), &Patch::Merge(json!({"status": status})))
            .await
            .map(drop)?)
    }
}

#[tokio::test]
async fn an_error_stalls_and_a_retry_goes_on_from_the_checkpoint() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"steps": 4, "stepMillis": 1000})).await?;
    scene.wait_for_calls(1).await?;
    // A folder in the log's place makes the next step fail.
    let (log, aside) = (scene.cloud.path().join("calls.jsonl"), scene.cloud.path().join("aside"));
    std::fs::rename(&log, &aside).and_then(|()| std::fs::create_dir(&log))?;
    let stalled = scene.wait(ONE).condition("Stalled", "True").await?;
    assert!(
        says(&stalled, "Stalled", "directory") && says(&stalled, "Stalled", "kube-conditions/retry"),
        "{stalled}"
    );
    std::fs::remove_dir(&log).and_then(|()| std::fs::rename(&aside, &log))?;
    scene.edit(ONE, json!({"stepMillis": 0})).await?;
    scene.wait(ONE).condition("Stalled", "True").await?;
    scene.retry(ONE).await?;
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(scene.numbers()?, "0123");
    Ok(())
}

#[tokio::test]
async fn a_longer_timeout_and_a_retry_go_on_from_the_checkpoint() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let _operator = scene.operator()?;
    // It listens, so it ends the step that it is in.
    scene
        .create(ONE, json!({"steps": 4, "stepMillis": 600, "timeoutMillis": 700, "cancelOnChange": true}))
        .await?;
    scene.wait(ONE).condition("Stalled", "True").await?;
    scene.edit(ONE, json!({"timeoutMillis": 600_000})).await?;
    scene.wait(ONE).condition("Stalled", "True").await?;
    scene.retry(ONE).await?;
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(scene.numbers()?, "0123");
    Ok(())
}

#[tokio::test]
async fn only_a_change_of_its_key_runs_it_anew() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"steps": 2, "stepMillis": 300})).await?;
    scene.wait_for_calls(1).await?;
    for edit in [json!({"suspend": false}), json!({"suspend": null, "stepMillis": 0}), json!({"steps": 3})] {
        scene.edit(ONE, json!({"suspend": true})).await?;
        scene
            .wait(ONE)
            .until("the pause", |it| it.is("Paused", "True") && says(it, "Ready", "Paused by spec.suspend"))
            .await?;
        scene.edit(ONE, json!({"suspend": false})).await?;
        scene.edit(ONE, edit).await?;
        scene.wait(ONE).until("done", is_done).await?;
    }
    assert_eq!(scene.numbers()?, "01012");
    scene.history().await.map(drop)
}

#[tokio::test]
async fn a_restore_stalls_until_its_status_or_a_retry_comes() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"steps": 2, "stepMillis": 0})).await?;
    scene.wait(ONE).until("done", is_done).await?;
    scene.retry(ONE).await?;
    let backup = scene.api.get(ONE).await?;
    let is_unknown = |it: &ObjectVersion| it.condition("Stalled")["reason"] == "OutcomeUnknown";

    scene.restore(&backup).await?;
    scene.wait(ONE).until("the stall", is_unknown).await?;
    scene.set_status(ONE, &backup.data["status"]).await?;
    let is_adopted = |it: &ObjectVersion| is_done(it) && it.status()["operation"]["uid"] == it.uid();
    scene.wait(ONE).until("the restored success", is_adopted).await?;
    assert_eq!(scene.numbers()?, "01");

    scene.restore(&backup).await?;
    scene.wait(ONE).until("the stall", is_unknown).await?;
    scene.retry(ONE).await?;
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(scene.numbers()?, "0101");
    Ok(())
}

/// The sample is what `3e529d5` stored.
#[tokio::test]
async fn migrations_of_format_1_stay_finished_and_stalled() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let samples: Value = serde_json::from_str(include_str!("migrations-format-1.json"))?;
    for (name, sample) in [("finished", "finished"), ("stalled", "stalled"), ("edited", "finished")] {
        let mut sample = samples[sample].clone();
        scene.create(name, sample["spec"].clone()).await?;
        sample["status"]["operation"]["uid"] = scene.api.get(name).await?.uid().into();
        scene.set_status(name, &sample["status"]).await?;
    }
    scene.edit("edited", json!({"stepMillis": 0})).await?;
    let _operator = scene.operator()?;
    for name in ["finished", "stalled"] {
        let is_stamped = |it: &ObjectVersion| {
            it.status()["operation"]["key"].is_string()
                && it.json()["metadata"]["annotations"]["kube-conditions/started"].is_string()
        };
        let stamped = scene.wait(name).until("the key", is_stamped).await?;
        assert_eq!(stamped.status()["conditions"], samples[name]["status"]["conditions"]);
        scene.edit(name, json!({"stepMillis": 0, "timeoutMillis": null})).await?;
    }
    scene.wait("finished").until("done", is_done).await?;
    for name in ["stalled", "edited"] {
        assert_eq!(
            scene.wait(name).condition("Stalled", "True").await?.condition("Stalled")["reason"],
            "OutcomeUnknown"
        );
    }
    assert_eq!(scene.numbers()?, "");
    scene.retry("stalled").await?;
    scene.wait("stalled").until("done", is_done).await?;
    assert_eq!(scene.numbers()?, "123");
    Ok(())
}
