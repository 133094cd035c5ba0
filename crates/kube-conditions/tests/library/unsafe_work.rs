//! Work that is known by a key, and above all work that is unsafe to repeat.

use crate::{puppet::*, widget::*};
use kube::ResourceExt;
use kube_conditions::{Failure, OperationSpec, Outcome, Pass};
use kube_conditions_testkit::{Fault, RbacRule, eventually};
use serde_json::json;
use std::time::Duration;

async fn is_done_with(bench: &Bench<'_>, spec: OperationSpec) -> Test<bool> {
    let mut is_done = false;
    let asking = async |pass: &mut Pass<Widget>| {
        is_done = pass.operation_once(spec, async |_| Ok(())).is_done();
        Err::<Outcome, _>("so that nothing starts".into())
    };
    bench.pass(asking).await?.ok();
    Ok(is_done)
}

#[tokio::test]
async fn a_success_with_a_key_stands_through_edits_and_other_operations() -> Test {
    let bench = Bench::new().await?;
    let backup = |key| OperationSpec::new("Backup").key(key);
    let stored = bench.end(bench.ask(backup("hunter2")).await?, Ok(())).await?;
    assert_eq!(
        stored.status()["operation"]["key"],
        "f52fbd32b2b3b86ff88ef6c490628285f482af15ddcb29541f94bcf526a3f6c7"
    );
    bench.pass(done).await??;
    bench.resize(2).await?;
    bench.end(bench.ask("Other").await?, Ok(())).await?;
    assert!(is_done_with(&bench, backup("hunter2")).await? && !is_done_with(&bench, backup("other")).await?);
    Ok(())
}

#[tokio::test]
async fn only_an_error_without_effect_is_tried_again_by_itself() -> Test {
    let bench = Bench::new().await?;
    let mut first = bench.ask(charge()).await?;
    first.op().await?.checkpoint("step 1").await.unwrap();
    bench.end(first, Err(Failure::from("no connection").without_effect())).await?;
    bench.until_retry_is_due().await?;
    let mut second = bench.ask(charge()).await?;
    assert_eq!(second.op().await?.last_checkpoint(), Some("step 1"));
    let stalled = bench.end(second, Err(Failure::retryable("DiskFull", "no space"))).await?;
    assert_eq!(show(&stalled, &["Stalled"]), "Stalled=True/DiskFull");
    assert!(bench.ask(charge()).await?.never_ran());
    Ok(())
}

#[tokio::test]
async fn a_pass_that_is_done_without_the_failed_work_does_not_let_it_start_again() -> Test {
    let bench = Bench::new().await?;
    let mut failing = bench.ask(charge()).await?;
    failing.op().await?;
    bench.end(failing, Err("no space".into())).await?;
    bench.resize(2).await?;
    assert!(bench.after(done).await?.is("Ready", "True"));
    bench.resize(3).await?;
    assert!(bench.ask(charge()).await?.never_ran() && bench.stored().await?.is("Stalled", "True"));
    bench.ask(charge().key("order 2")).await?.op().await.map(drop)
}

#[tokio::test]
async fn a_success_stands_until_work_with_another_key_has_succeeded() -> Test {
    let mut bench = Bench::new().await?;
    for (key, result) in
        [("order 1", Ok(())), ("typo", Err("no such order")), ("other typo", Err("no such order"))]
    {
        let mut work = bench.ask(charge().key(key)).await?;
        work.op().await?;
        assert!(!is_done_with(&bench, charge()).await?, "while it runs with {key}");
        bench.end(work, result.map_err(Failure::from)).await?;
        bench.restart();
        assert!(
            is_done_with(&bench, charge()).await? && bench.ask(charge()).await?.never_ran(),
            "after {key}"
        );
    }
    bench.end(bench.ask(charge().key("order 2")).await?, Ok(())).await?;
    assert!(!is_done_with(&bench, charge()).await?);
    Ok(())
}

#[tokio::test]
async fn a_new_key_does_not_end_an_unknown_outcome() -> Test {
    let mut bench = Bench::new().await?;
    bench.ask(charge()).await?.op().await?;
    bench.restart();
    assert!(bench.ask(charge().key("order 2")).await?.never_ran());
    assert_eq!(show(&bench.stored().await?, &["Stalled"]), "Stalled=True/OutcomeUnknown");
    Ok(())
}

#[tokio::test]
async fn the_note_of_a_start_means_nothing_on_a_copy_under_another_name() -> Test {
    let bench = Bench::new().await?;
    bench.ask(charge()).await?.op().await?;
    let mut copy = Widget::new("copy", Default::default());
    copy.metadata.annotations = Some(bench.get().await?.annotations().clone());
    assert_eq!(copy.annotations()["kube-conditions/started"], r#"{"object":"one","operations":["Charge"]}"#);
    bench.api.create(&Default::default(), &copy).await?;
    bench.ask_of("copy", charge()).await?.op().await.map(drop)
}

#[tokio::test]
async fn without_the_right_to_note_its_start_the_work_does_not_begin() -> Test {
    let mut bench = Bench::new().await?;
    let rights = [
        RbacRule::new("test.example.com", &["widgets"], &["get"]),
        RbacRule::new("test.example.com", &["widgets/status"], &["patch"]),
    ];
    bench.reporter = reporter(bench.plane.user("no-patch", rights).await?.client()).build();
    let mut puppet = bench.ask(charge()).await?;
    let failed = bench.finished().await?;
    assert!(
        message(&failed, "Synced").contains("`patch` on `widgets` in") && !failed.is("Stalled", "True"),
        "{failed}"
    );
    assert!(puppet.op().await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_namesake_waits_for_the_operation_of_its_predecessor() -> Test {
    let bench = Bench::new().await?;
    let mut old = bench.ask("Apply").await?;
    old.op().await?;
    bench.api.delete(ONE, &Default::default()).await?;
    bench.create(ONE).await?;
    assert!(bench.ask("Apply").await?.never_ran());
    assert_eq!(show(&bench.stored().await?, &["Reconciling"]), "Reconciling=True/Queued");
    old.end.send(Ok(())).ok();
    Ok(eventually("its turn", PATIENCE, || async { bench.ask("Apply").await?.op().await.map(drop) }).await?)
}

#[tokio::test]
async fn work_whose_start_is_stored_during_the_shutdown_is_left_to_the_next_process() -> Test {
    let mut bench = Bench::new().await?;
    let proxy = bench.behind_proxy().await?;
    let start = proxy.on_next("PATCH", "/status", Fault::Hold);
    let shut_down = async {
        start.hit().await?;
        tokio::join!(biased; bench.reporter.shutdown(Duration::from_secs(30)), async { start.release() });
        Test::Ok(())
    };
    let (mut puppet, ()) = tokio::try_join!(bench.ask(charge()), shut_down)?;
    assert!(puppet.never_ran());
    bench.restart();
    bench.ask(charge()).await?.op().await?;
    assert_eq!(bench.stored().await?.condition("Synced")["status"], json!("True"));
    Ok(())
}

/// One operation for each version of a schema.
struct Versions;

impl kube_conditions::Reconciler for Versions {
    type Kind = Widget;

    async fn apply(&self, _: std::sync::Arc<Widget>, pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        let mut steps = (0..40).map(|version| {
            pass.operation_once(
                OperationSpec::new(format!("V{version}")).unsafe_to_repeat("schema"),
                async |_| Ok(()),
            )
        });
        Ok(steps.find(|outcome| !outcome.is_done()).unwrap_or(Outcome::Done))
    }
}

#[tokio::test(start_paused = true)]
async fn the_successes_of_many_names_stand_through_an_edit() {
    let mut tester = kube_conditions_testkit::PassTester::new(Versions, Widget::new(ONE, Default::default()));
    while tester.pass().await.operation().is_some() {
        tester.run_operation().await;
    }
    tester.edit(|widget| widget.spec.size += 1);
    let pass = tester.pass().await;
    assert!(pass.operation().is_none() && pass.object().is("Synced", "True"), "{}", pass.object().status());
    assert_eq!(pass.object().status()["operation"]["name"], "V39");
}
