//! The options of long operations, one pass at a time.

use crate::{puppet::*, widget::*};
use futures::StreamExt;
use kube_conditions::{ConditionType, Failure, OperationSpec, Outcome, Pass};
use kube_conditions_testkit::{HistoryRecorder, Wait, eventually};
use serde_json::json;
use std::time::Duration;

#[tokio::test]
async fn a_rerun_has_the_id_and_the_checkpoint_and_a_new_record_has_neither() -> Test {
    let mut bench = Bench::new().await?;
    let first = bench.ask("Create").await?.op().await?;
    first.checkpoint("step 2").await.unwrap();
    first.store(|status| status.id = Some("db-7".into())).await.unwrap();
    assert_eq!(bench.stored().await?.status()["id"], "db-7");

    bench.restart();
    bench
        .pass(async |pass| {
            assert_eq!(pass.interrupted_operation(), Some("Create"));
            Err("busy".into())
        })
        .await?
        .unwrap_err();
    let mut rerun = bench.ask("Create").await?;
    let second = rerun.op().await?;
    assert_eq!((second.id(), second.attempt(), second.last_checkpoint()), (first.id(), 2, Some("step 2")));
    assert!(bench.end(rerun, Err("refused".into())).await?.status()["operation"]["retryAt"].is_string());
    assert!(second.checkpoint("too late").await.is_err());

    bench.resize(2).await?;
    let third = bench.ask("Create").await?.op().await?;
    let record = bench.stored().await?.status()["operation"].clone();
    assert!(
        third.id() != first.id() && record["checkpoint"].is_null() && record["retryAt"].is_null(),
        "{record}"
    );
    Ok(())
}

#[tokio::test]
async fn store_fails_once_another_process_has_taken_the_work_over() -> Test {
    let mut bench = Bench::new().await?;
    let mut first = bench.ask("Create").await?;
    let (old, _old_process) = (first.op().await?, bench.reporter.clone());
    bench.restart();
    let mut second = bench.ask("Create").await?;
    second.op().await?;
    let refusal = old.store(|status| status.id = Some("db-7".into())).await.unwrap_err();
    assert_eq!(refusal.message(), "another process has taken the operation over");
    Ok(())
}

#[tokio::test]
async fn an_interrupted_unsafe_operation_stalls_through_an_edit_until_a_retry() -> Test {
    let mut bench = Bench::new().await?;
    bench.ask(charge()).await?.op().await?;
    bench.restart();
    for size in [0, 2] {
        bench.resize(size).await?;
        assert!(bench.ask(charge()).await?.never_ran());
        let stalled = bench.wait().condition("Stalled", "True").await?;
        assert_eq!(
            row(&stalled),
            "Ready=False/OutcomeUnknown Synced=False/OutcomeUnknown Stalled=True/OutcomeUnknown"
        );
    }
    bench.ask_for_retry("1").await?;
    let retried = bench.ask(charge()).await?;
    assert_eq!(
        show(&bench.stored().await?, &["Reconciling", "Stalled"]),
        "Reconciling=True/OperationRunning Stalled absent"
    );
    bench.end(retried, Ok(())).await?;
    bench.ask_for_retry("2").await?;
    assert!(bench.ask(charge()).await?.never_ran());
    Ok(())
}

#[tokio::test]
async fn a_terminal_failure_stays_through_the_slow_retry_and_a_pass_can_see_it() -> Test {
    let mut bench = Bench::new().await?;
    bench.reporter = bench.builder().retry_stalled(Duration::from_millis(50)).build();
    let recorder = HistoryRecorder::all(&bench.api).await?;
    bench.end(bench.ask("Create").await?, Err(Failure::terminal("Quota", "no quota"))).await?;
    bench.until_retry_is_due().await?;
    let half_made = async |pass: &mut Pass<Widget>| match pass.failed_operation() {
        Some("Create") => Ok(pass.operation("Create", async |_| Ok(()))),
        _ => done(pass).await,
    };
    bench.pass(half_made).await??;
    bench.wait().condition("LastAsyncOperation", "True").await?;
    assert!(bench.after(half_made).await?.is("Ready", "True"));
    let failed = recorder.history().await?.since(|version| version.is("Synced", "False"));
    failed.assert_went("AsyncOperation", &["True", "False", "True"]);
    failed.assert_always("stalled until it succeeds", |version| {
        version.is("Stalled", "True") != version.is("LastAsyncOperation", "True")
    });
    Ok(())
}

#[tokio::test]
async fn a_timeout_fails_the_operation_and_lets_work_that_listens_wind_down() -> Test {
    let bench = Bench::new().await?;
    let brief = || OperationSpec::new("Apply").timeout(Duration::from_millis(200));
    let deaf = bench.ask(brief()).await?.op().await?;
    let timed_out = bench.finished().await?;
    assert_eq!(show(&timed_out, &["LastAsyncOperation"]), "LastAsyncOperation=False/ApplyFailure");
    assert_eq!(message(&timed_out, "Synced"), "Apply timed out after 200ms");

    bench.ask_for_retry("1").await?;
    let mut listening = bench.ask(brief()).await?;
    let op = listening.op().await?;
    op.cancelled().await;
    op.checkpoint("wound down").await.unwrap();
    let record = bench.end(listening, Err("stopped".into())).await?.status()["operation"].clone();
    assert_eq!(
        [&record["id"], &record["checkpoint"], &record["failure"]["message"]],
        [deaf.id(), "wound down", "Apply timed out after 200ms"]
    );
    Ok(())
}

#[tokio::test]
async fn an_edit_cancels_only_an_operation_that_asked_for_that() -> Test {
    for (spec, cancels) in
        [(OperationSpec::new("Apply"), false), (OperationSpec::new("Apply").cancel_on_change(), true)]
    {
        let bench = Bench::new().await?;
        let mut running = bench.ask(spec).await?;
        let op = running.op().await?;
        bench.resize(2).await?;
        assert!(bench.ask("Apply").await?.never_ran());
        assert_eq!(op.is_cancelled(), cancels);
        let ended = bench.end(running, Err(Failure::terminal("Stopped", "stopped"))).await?;
        assert!(ended.is("Synced", "True") == cancels && !ended.is("Stalled", "True"), "{ended}");
        assert_eq!(bench.ask("Apply").await?.op().await?.attempt(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn progress_is_paced_redacted_and_no_rival_to_a_pass() -> Test {
    let bench = Bench::new().await?;
    let op = bench.ask("Apply").await?.op().await?;
    op.redact("hunter2");
    let passed = bench.pass(async |pass| {
        (0..=1000).for_each(|step| op.progress(format!("step {step} as hunter2")));
        bench.wait().until("progress", |version| message(version, "AsyncOperation").contains("step")).await?;
        pass.set(Broken.is(false, "Fine"));
        Ok(Outcome::Done)
    });
    passed.await??;
    let stored = bench.stored().await?;
    assert_eq!(message(&stored, "AsyncOperation"), "Apply (attempt 1): step 1000 as [redacted]");
    assert_eq!(message(&stored, "Ready"), "Apply is running: step 1000 as [redacted]");
    assert!(stored.is("example.com/Broken", "False") && stored.is("Reconciling", "True"));
    assert_eq!(bench.writes("status")?, 3);
    Ok(())
}

#[tokio::test]
async fn a_pass_that_overlapped_an_operation_starts_none_and_is_not_done() -> Test {
    let bench = Bench::new().await?;
    let running = bench.ask("Apply").await?;
    let passed = bench.pass(async |pass| {
        bench.end(running, Ok(())).await?;
        Ok(pass.operation("Other", async |_| Ok(())))
    });
    assert!(delay(&passed.await?) < Duration::from_secs(1));
    assert_eq!(bench.stored().await?.status()["operation"]["name"], "Apply");
    Ok(())
}

#[tokio::test]
async fn past_the_limit_objects_say_so_and_take_turns() -> Test {
    for woken in [false, true] {
        let mut bench = Bench::new().await?;
        bench.reporter = bench.builder().max_operations(1).build();
        let wakeups = woken.then(|| bench.reporter.wakeups());
        let running = bench.ask("Apply").await?;
        for name in ["two", "three"] {
            bench.create(name).await?;
            assert!(bench.ask_of(name, "Apply").await?.never_ran());
            let queued = Wait::on(&bench.api, name).condition("Reconciling", "True").await?;
            assert_eq!(
                show(&queued, &["Reconciling", "AsyncOperation"]),
                "Reconciling=True/Queued AsyncOperation absent"
            );
        }
        bench.end(running, Err("refused".into())).await?;
        match wakeups {
            Some(wakeups) => assert!(wakeups.any(async |object| object.name == "two").await),
            None => drop(
                Wait::on(&bench.api, "two")
                    .until("its turn", |two| message(two, "Reconciling").contains("next"))
                    .await?,
            ),
        }
        assert!(bench.ask_of("three", "Apply").await?.never_ran());
        bench.ask_of("two", "Apply").await?.op().await?;
    }
    Ok(())
}

#[tokio::test]
async fn shutdown_leaves_a_stopped_operation_to_the_next_process_and_starts_none() -> Test {
    let mut bench = Bench::new().await?;
    let mut running = bench.ask("Apply").await?;
    let op = running.op().await?;
    let stopping = async {
        op.cancelled().await;
        running.end.send(Err("stopped".into())).ok();
    };
    tokio::join!(bench.reporter.shutdown(PATIENCE), stopping);
    let left = bench.stored().await?;
    assert!(left.is("Synced", "True") && left.status()["operation"]["state"] == json!("Running"), "{left}");
    bench.create("two").await?;
    assert!(bench.ask_of("two", "Apply").await?.never_ran());
    bench.restart();
    assert_eq!(bench.ask("Apply").await?.op().await?.id(), op.id());
    Ok(())
}

#[tokio::test]
async fn a_stalled_objects_turn_is_written_too() -> Test {
    let mut bench = Bench::new().await?;
    bench.reporter = bench.builder().max_operations(1).retry_stalled(Duration::ZERO).build();
    bench.end(bench.ask("Apply").await?, Err(Failure::terminal("Quota", "no quota"))).await?;
    bench.create("two").await?;
    let other = bench.ask_of("two", "Apply").await?;
    bench.until_retry_is_due().await?;
    assert!(bench.ask("Apply").await?.never_ran());
    other.end.send(Ok(())).ok();
    bench.wait().until("its turn", |version| message(version, "Stalled").contains("next")).await?;
    bench.ask("Apply").await?.op().await.map(drop)
}

#[tokio::test]
async fn a_checkpoint_waits_out_rights_that_lapse() -> Test {
    let bench = Bench::new().await?;
    let op = bench.ask(charge()).await?.op().await?;
    bench.plane.revoke(&bench.operator).await?;
    let restore = async {
        let was_refused = || async {
            let requests = bench.audit_log.entries()?;
            let refused = requests
                .iter()
                .any(|it| it.user() == bench.operator.name() && it.code() == 403 && it.is_status_write());
            refused.then_some(()).ok_or(anyhow::anyhow!("none"))
        };
        eventually("a 403", PATIENCE, was_refused).await?;
        Test::Ok(bench.plane.grant(&bench.operator).await?)
    };
    let (stored, restored) = tokio::join!(op.checkpoint("step 1"), restore);
    restored?;
    assert!(stored.is_ok());
    assert_eq!(bench.stored().await?.status()["operation"]["checkpoint"], "step 1");
    Ok(())
}

#[tokio::test]
async fn an_error_of_the_library_is_not_the_works_verdict() -> Test {
    for oversized in [true, false] {
        let bench = Bench::new().await?;
        let mut running = bench.ask(charge()).await?;
        let op = running.op().await?;
        let refused = match oversized {
            true => op.checkpoint("x".repeat(20_000)).await,
            false => op.store(|status| status.count = 11).await,
        };
        let ended = bench.end(running, refused).await?;
        assert_eq!(show(&ended, &["Stalled"]), "Stalled=True/OutcomeUnknown");
    }
    Ok(())
}

#[tokio::test]
async fn a_panic_in_the_display_of_the_works_error_fails_the_operation() -> Test {
    let bench = Bench::new().await?;
    let ended = bench.end(bench.ask("Apply").await?, Err(Unprintable.into())).await?;
    assert!(message(&ended, "Synced").contains("panicked: no words"), "{ended}");
    Ok(())
}

#[tokio::test]
async fn a_stored_retry_time_counts_no_further_than_the_longest_backoff() -> Test {
    let mut bench = Bench::new().await?;
    bench.reporter = bench.builder().backoff(Duration::from_millis(50), Duration::from_millis(200)).build();
    bench.end(bench.ask("Apply").await?, Err("refused".into())).await?;
    bench.set_status(json!({"operation": {"retryAt": "9999-01-01T00:00:00Z"}})).await?;
    let held = bench.pass(async |pass| Ok(pass.operation("Apply", async |_| Ok(())))).await?;
    assert!(delay(&held) < Duration::from_millis(300), "{held:?}");
    bench.until_retry_is_due().await?;
    assert_eq!(bench.ask("Apply").await?.op().await?.attempt(), 2);
    Ok(())
}

#[tokio::test]
async fn a_deletion_cancels_an_operation_without_a_finalizer_or_a_store() -> Test {
    let bench = Bench::new().await?;
    let op = bench.ask(OperationSpec::new("Apply").cancel_on_change()).await?.op().await?;
    bench.api.delete(ONE, &Default::default()).await?;
    Ok(tokio::time::timeout(Duration::from_secs(20), op.cancelled()).await?)
}

#[tokio::test]
async fn the_queue_ends_with_its_reporter() -> Test {
    let mut bench = Bench::new().await?;
    bench.reporter = bench.builder().max_operations(1).build();
    let running = bench.ask("Apply").await?;
    bench.create("two").await?;
    assert!(bench.ask_of("two", "Apply").await?.never_ran());
    let queued = bench.api.get("two").await?.metadata.resource_version;

    bench.restart();
    // The slot is free before this outcome is stored, so a waiter that lived on would write first.
    bench.end(running, Ok(())).await?;
    bench.notes(2).await?;
    assert_eq!(bench.api.get("two").await?.metadata.resource_version, queued);
    Ok(())
}
