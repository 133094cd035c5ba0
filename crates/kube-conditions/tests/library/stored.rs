//! What a release stored in a cluster must open whole, and mean the same, in every later one.
//!
//! The samples under `stored/` never change. A new format gets a file of its own beside them.

use crate::widget::*;
use kube_conditions::{Declaration, OperationSpec, Pass, Polarity};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const ID: &str = "6f1f7a52-3c0e-4b7d-a1c9-0d5e8b2a4c11";

#[derive(Deserialize)]
struct Sample {
    status: Value,
    finalizers: Vec<String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    #[serde(default)]
    deleting: bool,
}

fn samples() -> BTreeMap<String, Sample> {
    serde_json::from_str(include_str!("stored/format-1.json")).unwrap()
}

/// Records of unsafe work that has a key. The one that `Apply` asks for is `order 1`.
fn samples_with_keys() -> BTreeMap<String, Sample> {
    serde_json::from_str(include_str!("stored/format-1-keys.json")).unwrap()
}

#[test]
fn each_status_is_read_and_written_back_whole_with_what_a_later_release_adds() {
    for (name, Sample { mut status, .. }) in samples().into_iter().chain(samples_with_keys()) {
        status["operation"]["addedLater"] = json!({"a": [1]});
        let read: WidgetStatus = serde_json::from_value(status.clone()).unwrap();
        assert_eq!(json!(read.common), status, "{name}");
    }
}

#[test]
fn the_annotation_of_a_crd_is_read() {
    let text =
        r#"{"synced":"Reconcilable","types":[{"name":"Broken","polarity":"negative","gatesReady":true}]}"#;
    let declaration: Declaration = text.parse().unwrap();
    let broken = &declaration.types()[0];
    assert_eq!(
        (declaration.synced(), broken.name(), broken.polarity(), broken.gates_ready()),
        ("Reconcilable", "Broken", Polarity::Negative, true)
    );
}

/// What a new process does with a sample, in words.
async fn resume(mut sample: Sample) -> Test<String> {
    let bench = Bench::new().await?;
    let widget = bench
        .patch(json!({"metadata": {"annotations": sample.annotations, "finalizers": sample.finalizers}}))
        .await?;
    if sample.deleting {
        bench.api.delete(ONE, &Default::default()).await?;
    }
    let has_key = sample.status["operation"]["key"].is_string();
    sample.status["operation"]["uid"] = json!(widget.metadata.uid);
    let widget = bench.set_status(sample.status).await?;
    let step = |name| {
        async move |pass: &mut Pass<Widget>| {
            let spec = OperationSpec::new(name);
            let spec = if has_key { spec.unsafe_to_repeat("order 1") } else { spec };
            done(pass).await.and(Ok(pass.operation_once(spec, async |_| std::future::pending().await)))
        }
    };
    bench
        .reporter
        .reconcile_with_cleanup(&widget, "example.com/widget", step("Apply"), step("Delete"))
        .await?;

    let stored = bench.stored().await?;
    let record = &stored.status()["operation"];
    let listed =
        ["Paused", "Stalled", "Reconciling", "Ready"].into_iter().find(|type_| stored.is(type_, "True"));
    let id = if record["id"] == ID { "the same id" } else { "a new id" };
    Ok(format!(
        "{}, attempt {} with {id} and checkpoint {}",
        show(&stored, &[listed.unwrap_or("Ready"), "Synced"]),
        record["attempt"],
        record["checkpoint"]
    ))
}

#[tokio::test]
async fn each_state_goes_on_as_it_would_have() -> Test {
    let mut seen = Vec::new();
    for (name, sample) in samples() {
        seen.push(format!("{name}: {}", resume(sample).await?));
    }
    assert_eq!(
        seen,
        [
            "cleaning up: Reconciling=True/Deleting Synced=True/ReconcileSuccess, attempt 2 with the same id and checkpoint null",
            "done: Ready=True/Ready Synced=True/ReconcileSuccess, attempt 1 with the same id and checkpoint null",
            "failed: Reconciling=True/OperationRunning Synced=False/ReconcileError, attempt 4 with a new id and checkpoint null",
            "failed for good: Stalled=True/Quota Synced=False/Quota, attempt 1 with the same id and checkpoint null",
            "interrupted, then another name: Reconciling=True/OperationRunning Synced=True/ReconcileSuccess, attempt 3 with the same id and checkpoint \"step 2\"",
            "outcome unknown: Stalled=True/OutcomeUnknown Synced=False/OutcomeUnknown, attempt 1 with the same id and checkpoint null",
            "paused: Paused=True/Paused Synced=True/ReconcileSuccess, attempt 1 with the same id and checkpoint null",
            "running: Reconciling=True/OperationRunning Synced=True/ReconcileSuccess, attempt 2 with the same id and checkpoint \"step 2\"",
            "running, unsafe to repeat: Stalled=True/OutcomeUnknown Synced=False/OutcomeUnknown, attempt 1 with the same id and checkpoint null",
            "succeeded: Ready=True/Ready Synced=True/ReconcileSuccess, attempt 1 with the same id and checkpoint null",
        ]
    );
    Ok(())
}

#[tokio::test]
async fn no_stored_work_with_a_key_runs_again() -> Test {
    for (name, sample) in samples_with_keys() {
        let state = if name == "failed" { "Stalled=True/DiskFull" } else { "Ready=True/Ready" };
        let resumed = resume(sample).await?;
        assert!(
            resumed.starts_with(state) && resumed.contains("attempt 1 with the same id"),
            "{name}: {resumed}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_state_that_a_later_release_adds_never_repeats_unsafe_work() -> Test {
    let mut sample = samples().remove("running, unsafe to repeat").unwrap();
    sample.status["operation"]["state"] = "AddedLater".into();
    assert!(resume(sample).await?.starts_with("Stalled=True/OutcomeUnknown"));
    Ok(())
}
