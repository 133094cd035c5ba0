//! Orders of events that would cost a request. Each test runs the passes itself, to choose the order.

use crate::scene::{Mode, ONE, Scene, Test};
use example_operators::database::{Database, DatabaseCondition::Available};
use futures::{TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::ObjectMeta,
    runtime::{reflector, watcher::Event},
};
use kube_conditions::{ConditionType, Outcome, Pass, StatusReporter};
use kube_conditions_testkit::Fault;
use serde_json::json;

async fn one_database() -> Test<(Scene<'static>, Database)> {
    let scene = Scene::new("Database", Mode::Streams).await?;
    scene.create(ONE, json!({"parameterGroup": "a"})).await?;
    let db = scene.api.get(ONE).await?.try_parse()?;
    Ok((scene, db))
}

/// Its child store stays empty, as when the watch is slow.
fn reporter_with_a_lagging_store(client: Client) -> StatusReporter<Database> {
    let reporter = StatusReporter::new(client, "test");
    reporter.use_child_store(reflector::store::<ConfigMap>().0);
    reporter
}

async fn apply_child(reporter: &StatusReporter<Database>, db: &Database) -> Test {
    let metadata = ObjectMeta { name: Some(ONE.into()), ..ObjectMeta::default() };
    let apply = async |pass: &mut Pass<_>| {
        pass.apply(&ConfigMap { metadata, ..ConfigMap::default() }).await?;
        Ok(Outcome::Done)
    };
    Ok(reporter.reconcile(db, apply).await.map(drop)?)
}

/// How many of `events` get through the filter.
async fn triggers(reporter: &StatusReporter<Database>, events: Vec<Event<ConfigMap>>) -> Test<usize> {
    let passed = reporter.filter_child_echoes(stream::iter(events.into_iter().map(Ok)));
    Ok(passed.try_collect::<Vec<_>>().await?.len())
}

fn children(scene: &Scene<'_>) -> Api<ConfigMap> {
    Api::namespaced(scene.client.clone(), &scene.namespace)
}

#[tokio::test]
async fn a_child_is_not_applied_again_until_the_watch_has_news_of_it() -> Test {
    let (scene, db) = one_database().await?;
    let (reporter, children) = (reporter_with_a_lagging_store(scene.client.clone()), children(&scene));
    triggers(&reporter, Vec::new()).await?;
    apply_child(&reporter, &db).await?;
    let child = children.get(ONE).await?;
    children.delete(ONE, &Default::default()).await?;

    apply_child(&reporter, &db).await?;
    assert!(children.get_opt(ONE).await?.is_none(), "it was applied again");
    assert_eq!(triggers(&reporter, vec![Event::Apply(child.clone()), Event::Delete(child)]).await?, 1);
    apply_child(&reporter, &db).await?;
    assert!(children.get_opt(ONE).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn without_the_filter_a_child_that_the_store_lacks_is_applied_again() -> Test {
    let (scene, db) = one_database().await?;
    let reporter = reporter_with_a_lagging_store(scene.client.clone());
    for _ in 0..2 {
        apply_child(&reporter, &db).await?;
        children(&scene).delete(ONE, &Default::default()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_echo_of_a_child_that_comes_before_the_reply_triggers_no_pass() -> Test {
    let (scene, db) = one_database().await?;
    // The same apply again returns this very version.
    apply_child(&StatusReporter::new(scene.client.clone(), "test"), &db).await?;
    let echo = Event::Apply(children(&scene).get(ONE).await?);

    let proxy = scene.proxy().await?;
    let held = proxy.on_next("PATCH", "/configmaps/one", Fault::Hold);
    let reporter = reporter_with_a_lagging_store(proxy.client());
    let hear_early = async {
        held.hit().await?;
        tokio::join!(biased; triggers(&reporter, vec![echo]), async { held.release() }).0
    };
    assert_eq!(tokio::try_join!(apply_child(&reporter, &db), hear_early)?.1, 0);
    Ok(())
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
