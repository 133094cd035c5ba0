//! The reporter beside writers that put an old status back, drop the record, or disagree.

use crate::{puppet::*, widget::*};
use kube_conditions::{ConditionType, Failure, Outcome, Pass, StatusReporter};
use serde_json::json;

async fn charge_once(pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
    pass.set(Available.is(true, "Running"));
    Ok(pass.operation_once(charge(), async |_| Ok(())))
}

#[tokio::test]
async fn an_older_status_that_is_written_back_is_no_take_over() -> Test {
    let bench = Bench::new().await?;
    bench.end(bench.ask(charge()).await?, Ok(())).await?;
    let older = bench.after(charge_once).await?;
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

#[tokio::test]
async fn two_processes_that_disagree_are_paced_and_say_so() -> Test {
    for name in ["widget-operator", "another-operator"] {
        let (bench, log) = (Bench::new().await?, Log::capture());
        let failing = StatusReporter::new(bench.operator.client(), name);
        for _ in 0..30 {
            // Each also has a pass on its own echo, which finds nothing to do.
            for _ in 0..2 {
                bench.pass(done).await?.ok();
            }
            for _ in 0..2 {
                failing.reconcile(&bench.get().await?, async |_| Err("a bug".into())).await.ok();
            }
        }
        assert!(bench.writes("status")? <= 30, "{} writes", bench.writes("status")?);
        assert!(log.text().contains("somebody else writes"), "{}", log.text());
    }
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
