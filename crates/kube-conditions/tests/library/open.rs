//! What `Operator` leaves open to its author: selectors, triggers, a client, kinds of any type. And its deadline and queue.

use crate::{
    running::{Running, Script, Step, step},
    widget::*,
};
use futures::channel::mpsc;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, Patch},
    runtime::reflector::ObjectRef,
};
use kube_conditions::{
    ChildOptions, Failure, Operator, Outcome, Pass, Reconciler, prometheus_client::encoding::text::encode,
};
use kube_conditions_testkit::{PassTester, eventually};
use serde_json::{Value, from_value, json};
use std::{future::pending, sync::Arc};
use tokio_util::task::AbortOnDropHandle;

fn script(apply: Step) -> Script {
    Script(apply, step!(|_, _| {}))
}

fn operator(bench: &Bench<'_>) -> Operator {
    let operator = Operator::new(MANAGER).client(bench.operator_client.clone()).without_lease();
    operator.namespaces([&bench.namespace]).shutdown_on(pending())
}

fn spawn(operator: Operator) -> Running {
    AbortOnDropHandle::new(tokio::spawn(operator.run()))
}

fn tester<R: Reconciler<Kind = Widget>>(reconciler: R) -> PassTester<R> {
    PassTester::new(reconciler, Widget::new(ONE, from_value(json!({"size": 1})).unwrap()))
}

async fn until_nodes(bench: &Bench<'_>, nodes: Value) -> Test {
    bench.wait().until(&nodes.to_string(), |it| it.status()["nodes"] == nodes).await?;
    Ok(())
}

fn maps(bench: &Bench<'_>) -> Api<ConfigMap> {
    Api::namespaced(bench.client.clone(), &bench.namespace)
}

async fn create_map(bench: &Bench<'_>, name: &str, team: &str) -> Test {
    let map = json!({"metadata": {"name": name, "labels": {"team": team}}, "data": {"text": name}});
    maps(bench).create(&Default::default(), &from_value(map)?).await?;
    Ok(())
}

#[tokio::test]
async fn a_match_that_comes_changes_or_goes_sets_off_a_pass() -> Test {
    let bench = Bench::new().await?;
    create_map(&bench, "a", "red").await?;
    create_map(&bench, "other", "blue").await?;
    let _operator = bench.run(step!(|_, pass| {
        let maps = pass.list::<ConfigMap>(&from_value(json!({"matchLabels": {"team": "red"}}))?).await?;
        pass.status_mut().nodes =
            maps.into_iter().flat_map(|map| map.data.unwrap_or_default().into_values()).collect();
    }));
    let patch = async |name, patch| maps(&bench).patch(name, &Default::default(), &Patch::Merge(patch)).await;
    until_nodes(&bench, json!(["a"])).await?;
    create_map(&bench, "b", "red").await?;
    until_nodes(&bench, json!(["a", "b"])).await?;
    patch("b", json!({"data": {"text": "changed"}})).await?;
    until_nodes(&bench, json!(["a", "changed"])).await?;
    patch("other", json!({"metadata": {"labels": {"team": "red"}}})).await?;
    until_nodes(&bench, json!(["a", "changed", "other"])).await?;
    patch("a", json!({"metadata": {"labels": null}})).await?;
    until_nodes(&bench, json!(["changed", "other"])).await?;
    maps(&bench).delete("b", &Default::default()).await?;
    until_nodes(&bench, json!(["other"])).await
}

#[tokio::test]
async fn a_trigger_sets_off_a_pass_that_reads_with_its_client() -> Test {
    let bench = Bench::new().await?;
    let (trigger, triggers) = mpsc::unbounded();
    let reconciler = script(step!(|widget, pass| {
        let maps = Api::<ConfigMap>::namespaced(pass.client(), &widget.namespace().unwrap_or_default());
        pass.status_mut().nodes =
            maps.list(&Default::default()).await?.iter().map(ResourceExt::name_any).collect();
    }));
    let _operator = spawn(operator(&bench).triggers::<Widget>(triggers).reconciler(reconciler));
    bench.until_done(ONE).await?;
    create_map(&bench, "unwatched", "red").await?;
    for name in ["absent", ONE] {
        trigger.unbounded_send(ObjectRef::new(name).within(&bench.namespace))?;
    }
    until_nodes(&bench, json!(["unwatched"])).await?;

    let alone = operator(&bench).triggers::<Widget>(futures::stream::empty()).run().await;
    assert!(alone.is_err_and(|error| error.to_string().contains("triggers for Widget")));
    Ok(())
}

struct Issuer;

impl Reconciler for Issuer {
    type Kind = Widget;

    async fn apply(&self, _: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        pass.get::<Secret>("key").await?;
        Ok(pass.operation("Issue", async |op| {
            let key: Secret =
                from_value(json!({"metadata": {"name": "key"}, "stringData": {"key": "s3cr3t-k3y-0001"}}))?;
            let stored = op.apply(&key).await?;
            let again = Api::<Secret>::namespaced(op.client(), &stored.namespace().unwrap_or_default())
                .get("key")
                .await?;
            Err(Failure::terminal(
                "Revoked",
                format!("s3cr3t-k3y-0001 of {}", again.owner_references()[0].name),
            ))
        }))
    }
}

#[tokio::test]
async fn an_operation_applies_a_child_whose_secret_stays_hidden() -> Test {
    let bench = Bench::new().await?;
    let _operator = bench.run_reconciler(Issuer);
    assert!(bench.until_failed(ONE, "Revoked").await?.ends_with(&format!("[redacted] of {ONE}")));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_operation_applies_and_reads_under_a_pass_tester_too() {
    let mut test = tester(Issuer);
    test.pass().await;
    assert!(message(&test.run_operation().await, "Synced").ends_with(&format!("[redacted] of {ONE}")));
}

#[tokio::test]
async fn a_kind_that_is_known_at_run_time_is_read_listed_and_pruned() -> Test {
    let bench = Bench::new().await?;
    let _operator = bench.run(step!(|widget, pass| {
        let (kind, namespace) =
            (ApiResource::erase::<ConfigMap>(&()), widget.namespace().unwrap_or_default());
        let name = format!("size-{}", widget.spec.size);
        pass.apply_dynamic(&DynamicObject::new(&name, &kind).within(&namespace), &kind, ChildOptions::new())
            .await?;
        pass.prune_dynamic(&kind).await?;
        let all = pass.list_dynamic(&kind, Some(&namespace), &Default::default()).await?;
        let first = pass.get_dynamic(&kind, Some(&namespace), "size-7").await?;
        pass.status_mut().nodes = all.iter().chain(&first).map(ResourceExt::name_any).collect();
    }));
    bench.resize(7).await?;
    until_nodes(&bench, json!(["size-7", "size-7"])).await?;
    bench.resize(8).await?;
    until_nodes(&bench, json!(["size-8"])).await
}

#[tokio::test(start_paused = true)]
async fn a_pass_that_hangs_fails_after_five_minutes_and_still_sets_its_conditions() {
    let (mut test, began) =
        (tester(script(step!(|_, _| pending::<()>().await))), tokio::time::Instant::now());
    let pass = test.pass().await;
    assert_eq!(
        (pass.object().condition("Synced")["reason"].as_str(), began.elapsed().as_secs()),
        (Some("PassTimedOut"), 300)
    );
    assert!(pass.object().is("Available", "True"));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_a_test_makes_ready_stays_so_through_unchanged_applies() {
    let mut test = tester(script(step!(|_, pass| {
        let spec = json!({"replicas": 2, "selector": {}, "template": {}});
        pass.apply::<Deployment>(&from_value(json!({"metadata": {"name": "web"}, "spec": spec}))?).await?
    })));
    assert!(test.pass().await.object().is("Reconciling", "True"));
    test.make_ready::<Deployment>("web");
    let ready = test.get::<Deployment>("web");
    assert_eq!(row(test.pass().await.object()), "Ready=True/Ready Synced=True/ReconcileSuccess");
    assert_eq!(test.get::<Deployment>("web"), ready);
}

#[tokio::test]
async fn passes_that_hang_in_one_namespace_hold_up_no_other_and_show_in_the_metrics() -> Test {
    let (slow, other) = (Bench::new().await?, Bench::new().await?);
    for number in 0..70 {
        slow.create(&format!("hangs-{number}")).await?;
    }
    let operator = operator(&slow).namespaces([&slow.namespace, &other.namespace]);
    let registry = operator.registry();
    let _operator = spawn(operator.reconciler(script(step!(|widget, _| {
        if widget.name_any().starts_with("hangs") {
            pending::<()>().await;
        }
    }))));
    let shows = async |line: &str| {
        let has_it = || async {
            let mut text = String::new();
            encode(&mut text, &registry.lock().unwrap()).unwrap();
            if text.contains(line) { Ok(()) } else { Err(text) }
        };
        eventually(line, PATIENCE, has_it).await
    };
    other.until_done(ONE).await?;
    shows("controller_runtime_active_workers{controller=\"widget\"} 28").await?;
    other.create("later").await?;
    other.until_done("later").await?;
    shows("workqueue_depth{controller=\"widget\",name=\"widget\"} 4").await?;
    shows("controller_runtime_reconcile_errors_total{controller=\"widget\"} 0").await?;
    Ok(shows("controller_runtime_reconcile_time_seconds_count{controller=\"widget\"}").await?)
}
