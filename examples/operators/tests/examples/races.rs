//! Orders of events that would cost a request. Each test runs the passes itself, to choose the order.

use crate::scene::{Mode, ONE, Scene, Test};
use example_operators::database::{Database, DatabaseCondition::Available};
use kube_conditions::{ConditionType, Outcome, Pass, StatusReporter};
use serde_json::json;

async fn one_database() -> Test<(Scene<'static>, Database)> {
    let scene = Scene::new("Database", Mode::Streams).await?;
    scene.create(ONE, json!({"parameterGroup": "a"})).await?;
    let db = scene.api.get(ONE).await?.try_parse()?;
    Ok((scene, db))
}

#[tokio::test]
async fn a_pass_during_which_an_operation_ends_leaves_the_write_to_the_next() -> Test {
    let (scene, db) = one_database().await?;
    let reporter = StatusReporter::new(scene.client.clone(), "test");
    let (finish, finished) = tokio::sync::oneshot::channel();
    let start = async |pass: &mut Pass<Database>| {
        pass.set(Available.is(false, "NotCreated"));
        Ok(pass.operation("Apply", async move |_| Ok(finished.await?)))
    };
    reporter.reconcile(&db, start).await?;

    let see_it_done = |pass: &mut Pass<Database>| {
        pass.set(Available.is(true, "Running"));
        Ok(Outcome::Done)
    };
    let overlap = async |pass: &mut _| {
        finish.send(()).ok();
        scene.wait(ONE).condition("LastAsyncOperation", "True").await?;
        see_it_done(pass)
    };
    reporter.reconcile(&db, overlap).await?;
    reporter.reconcile(&db, async |pass| see_it_done(pass)).await?;

    scene.wait(ONE).condition("Ready", "True").await?;
    scene.history().await?.assert_status_written_at_most(3);
    Ok(())
}
