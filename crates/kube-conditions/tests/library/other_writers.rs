//! The reporter beside writers that put an old status back, drop the record, or disagree.

use crate::{puppet::*, widget::*};
use futures::{StreamExt, future::try_join_all};
use kube::{Api, CustomResource, runtime::Controller};
use kube_conditions::{
    CommonStatus, ConditionType, Failure, Outcome, Pass, ReportedKind, StatusReporter, error_policy,
};
use kube_conditions_testkit::{ControlPlane, RbacRule};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use std::{fmt::Debug, sync::Arc, time::Duration};

async fn charge_once(pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
    pass.set(Available.is(true, "Running"));
    Ok(pass.operation_once(charge(), async |_| Ok(())))
}

#[tokio::test]
async fn an_older_status_that_is_written_back_is_no_take_over() -> Test {
    let bench = Bench::new().await?;
    let older = bench.end(bench.ask(charge().key("an earlier order")).await?, Ok(())).await?;
    bench.resize(2).await?;
    let mut running = bench.ask(charge()).await?;
    let op = running.op().await?;

    bench.replace_status(older.status()).await?;
    op.checkpoint("step 1").await.unwrap();
    assert_eq!(bench.stored().await?.status()["operation"]["checkpoint"], "step 1");
    bench.end(running, Ok(())).await?;
    bench.replace_status(older.status()).await?;
    let done = bench.after(charge_once).await?;
    assert!(done.is("Ready", "True") && done.is_current("Ready"), "{done}");
    assert_eq!(done.status()["operation"]["id"], op.id());
    Ok(())
}

#[tokio::test]
async fn a_checkpoint_fails_once_another_process_has_taken_over() -> Test {
    let mut bench = Bench::new().await?;
    let first = bench.ask("Copy").await?.op().await?;
    bench.restart();
    bench.ask("Copy").await?.op().await?;
    assert!(first.checkpoint("step 1").await.is_err());
    assert!(bench.stored().await?.status()["operation"]["checkpoint"].is_null());
    Ok(())
}

#[tokio::test]
async fn a_record_that_is_dropped_again_and_again_repeats_no_work_and_is_put_back_at_a_pace() -> Test {
    let bench = Bench::new().await?;
    let id = bench.end(bench.ask(charge()).await?, Ok(())).await?.status()["operation"]["id"].clone();
    let mut put_back = 0;
    for _ in 0..30 {
        bench.set_status(json!({"operation": null})).await?;
        let record = bench.after(charge_once).await?.status()["operation"].clone();
        assert!(record.is_null() || record["id"] == id, "{record}");
        put_back += usize::from(!record.is_null());
    }
    assert!((1..=15).contains(&put_back), "{put_back} writes");
    Ok(())
}

#[tokio::test]
async fn an_unknown_outcome_outlives_its_record_and_a_handled_retry_is_not_handled_again() -> Test {
    let mut bench = Bench::new().await?;
    bench.ask_for_retry("1").await?;
    bench.ask(charge()).await?.op().await?;
    bench.restart();
    assert!(bench.ask(charge()).await?.never_ran());
    bench.set_status(json!({"operation": null, "lastHandledRetry": null})).await?;
    for _ in 0..2 {
        assert!(bench.ask(charge()).await?.never_ran());
        bench.restart();
    }
    Ok(())
}

#[derive(CustomResource, Serialize, Deserialize, schemars::JsonSchema, Clone, Debug, Default)]
#[kube(group = "test.example.com", version = "v1", kind = "Ungated", namespaced, status = "CommonStatus")]
struct UngatedSpec {}

/// Runs a controller whose passes are done and one whose passes fail for 25 s, and counts each one's status writes.
async fn disagree<K>(object: K, names: [&str; 2], set_gates: fn(&mut Pass<K>)) -> Test<Vec<usize>>
where
    K: ReportedKind<Scope = k8s_openapi::NamespaceResourceScope> + Serialize + DeserializeOwned + Debug,
{
    let plane = ControlPlane::shared().await?;
    plane.install_crd(&kube_conditions::crd::<Ungated>()).await?;
    plane.install_crd(&kube_conditions::crd::<Widget>()).await?;
    let namespace = &plane.namespace("disagree").await?;
    Api::namespaced(plane.client(), namespace).create(&Default::default(), &object).await?;
    let process = async |(name, is_broken): (&str, bool)| {
        let rules = [
            RbacRule::new("test.example.com", &[&K::plural(&())], &["get", "list", "watch"]),
            RbacRule::new("test.example.com", &[&format!("{}/status", K::plural(&()))], &["patch"]),
        ];
        let (user, audit_log) = (plane.user("operator", rules).await?, plane.audit_log().starting_now()?);
        let reconcile = move |object: Arc<K>, reporter: Arc<StatusReporter<K>>| async move {
            let apply = async |pass: &mut Pass<K>| {
                set_gates(pass);
                if is_broken { Err("a bug".into()) } else { Ok(Outcome::Done) }
            };
            reporter.reconcile(&object, apply).await
        };
        let controller = Controller::new(Api::<K>::namespaced(user.client(), namespace), Default::default());
        let passes =
            controller.run(reconcile, error_policy, Arc::new(StatusReporter::new(user.client(), name)));
        passes.take_until(tokio::time::sleep(Duration::from_secs(25))).count().await;
        let requests = audit_log.entries()?;
        Test::Ok(requests.iter().filter(|it| it.user() == user.name() && it.is_status_write()).count())
    };
    try_join_all(names.into_iter().zip([false, true]).map(process)).await
}

#[tokio::test]
async fn two_processes_that_disagree_are_paced_and_say_so() -> Test {
    let log = Log::capture();
    let gated = |names| {
        disagree(Widget::new(ONE, Default::default()), names, |pass| pass.set(Available.is(true, "Up")))
    };
    let ungated = |names| disagree(Ungated::new(ONE, UngatedSpec {}), names, |_| {});
    let (one_name, two_names) = (["operator", "operator"], ["operator", "another"]);
    let counts = tokio::try_join!(gated(one_name), gated(two_names), ungated(one_name), ungated(two_names))?;
    let counts = <[_; 4]>::from(counts).concat();
    println!("status writes: {counts:?}");
    assert!(counts.iter().all(|count| (2..=15).contains(count)), "{counts:?}");
    assert!(log.text().contains("somebody else writes"), "{}", log.text());
    Ok(())
}

#[tokio::test]
async fn a_writer_that_answers_each_of_our_writes_with_one_of_its_own_makes_no_loop() -> Test {
    let bench = Bench::new().await?;
    for round in 0..40 {
        bench.restart_pacing().await?;
        bench
            .pass(async |pass| {
                pass.status_mut().id = Some(round.to_string());
                done(pass).await
            })
            .await??;
    }
    assert!(bench.writes("status")? <= 15, "{} writes", bench.writes("status")?);
    Ok(())
}
