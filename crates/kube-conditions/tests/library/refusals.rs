//! Outdated CRDs, missing permissions, refused writes, and objects that go in mid-pass.

use crate::widget::*;
use kube_conditions::{Failure, Outcome, Pass, WriteErrorKind};
use kube_conditions_testkit::{ControlPlane, Fault, RbacRule};
use serde_json::{Value, json};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

const STATUS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status";

async fn install(plane: &ControlPlane, change: impl FnOnce(&mut Value)) -> Test {
    let mut crd = json!(kube_conditions::crd::<Widget>());
    change(&mut crd);
    Ok(plane.install_crd(&serde_json::from_value(crd)?).await?)
}

fn status_fields(crd: &mut Value) -> &mut Value {
    &mut crd.pointer_mut(STATUS).unwrap()["properties"]
}

/// These change the CRD, so they share a control plane of their own, one after another.
#[tokio::test]
async fn outdated_crds() -> Test {
    let plane = ControlPlane::start().await?;
    let bench = Bench::on(&plane, &kube_conditions::crd::<Widget>()).await?;
    a_missing_subresource_is_told_from_a_missing_object(&bench).await?;
    an_earlier_releases_entries_are_mended_in_one_write(&bench).await?;
    a_crd_that_prunes_the_record_stalls_until_it_is_updated(&bench).await
}

async fn a_missing_subresource_is_told_from_a_missing_object(bench: &Bench<'_>) -> Test {
    install(bench.plane, |crd| crd["spec"]["versions"][0]["subresources"] = json!({})).await?;
    let error = bench.pass(done).await?.unwrap_err();
    assert_eq!(error.write_error_kind(), Some(WriteErrorKind::NoStatusSubresource));
    assert!(
        error.to_string().contains("the CRD widgets.test.example.com has no status subresource"),
        "{error}"
    );
    Ok(())
}

async fn an_earlier_releases_entries_are_mended_in_one_write(bench: &Bench<'_>) -> Test {
    let loose =
        json!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    install(bench.plane, |crd| status_fields(crd)["conditions"] = loose).await?;
    let time = "2020-01-01T00:00:00Z";
    let entry = |type_, status: Value, reason| json!({"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": time, "observedGeneration": 1});
    let old = [
        entry("Ready", "True".into(), "Ready"),
        entry("example.com/Broken", false.into(), ""),
        entry("Ready", "False".into(), "Old"),
        entry("Legacy", "True".into(), "Old"),
        entry("Reconciling", "False".into(), "Old"),
    ];
    bench.set_status(json!({"conditions": old})).await?;
    install(bench.plane, |crd| {
        status_fields(crd)["conditions"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !key.starts_with("x-kubernetes"));
    })
    .await?;

    let before = bench.writes("status")?;
    let mended = bench.after(done).await?;
    let types: Vec<_> =
        mended.status()["conditions"].as_array().unwrap().iter().map(|entry| &entry["type"]).collect();
    assert_eq!(types, ["Ready", "example.com/Broken", "Available", "Synced"]);
    assert_eq!(
        [mended.condition("Ready"), mended.condition("example.com/Broken")],
        [&old[0], &entry("example.com/Broken", "False".into(), "Unspecified")]
    );
    assert_eq!(bench.writes("status")?, before + 1);
    Ok(())
}

/// Asks for an operation that counts its runs.
fn counting(
    runs: &Arc<AtomicUsize>,
) -> impl AsyncFnOnce(&mut Pass<Widget>) -> Result<Outcome, Failure> + use<> {
    let runs = runs.clone();
    let spec = kube_conditions::OperationSpec::new("Charge").unsafe_to_repeat("order 1");
    async move |pass| {
        Ok(pass.operation_once(spec, async move |_| {
            runs.fetch_add(1, Ordering::SeqCst);
            Ok(())
        }))
    }
}

async fn a_crd_that_prunes_the_record_stalls_until_it_is_updated(bench: &Bench<'_>) -> Test {
    install(bench.plane, |crd| drop(status_fields(crd).as_object_mut().unwrap().remove("operation"))).await?;
    let runs = Arc::default();
    let stalled = bench.after(counting(&runs)).await?;
    assert_eq!(
        show(&stalled, &["Stalled", "AsyncOperation"]),
        "Stalled=True/StatusSchemaOutdated AsyncOperation absent"
    );
    bench.restart_pacing().await?;
    let before = bench.writes("status")?;
    bench.pass(counting(&runs)).await?.unwrap_err();
    assert_eq!((bench.writes("status")?, runs.load(Ordering::SeqCst)), (before, 0));

    install(bench.plane, |_| {}).await?;
    bench.pass(counting(&runs)).await??;
    assert!(!bench.wait().condition("LastAsyncOperation", "True").await?.is("Stalled", "True"));
    Ok(())
}

#[tokio::test]
async fn a_missing_verb_is_named_and_no_work_begins() -> Test {
    let mut bench = Bench::new().await?;
    let user =
        bench.plane.user("reader", [RbacRule::new("test.example.com", &["widgets"], &["get"])]).await?;
    bench.reporter = reporter(user.client()).build();
    let runs = Arc::default();
    let status = bench.pass(counting(&runs)).await?.unwrap_err();
    assert!(
        status.to_string().ends_with(
            "Grant the operator `patch` on `widgets/status` in the API group \"test.example.com\""
        ),
        "{status}"
    );

    let rules = [RbacRule::new("test.example.com", &["widgets/status"], &["patch"])];
    bench.reporter = reporter(bench.plane.user("writer", rules).await?.client()).build();
    bench
        .reporter
        .reconcile_with_cleanup(&bench.get().await?, "example.com/w", counting(&runs), done)
        .await
        .unwrap_err();
    let refused = bench.stored().await?;
    assert_eq!(show(&refused, &["Synced"]), "Synced=False/FinalizerRefused");
    assert!(message(&refused, "Synced").contains("`patch` on `widgets` in"), "{refused}");
    assert_eq!(
        (status.write_error_kind(), runs.load(Ordering::SeqCst)),
        (Some(WriteErrorKind::Forbidden), 0)
    );
    Ok(())
}

#[tokio::test]
async fn a_refused_or_oversized_field_shows_as_a_failure() -> Test {
    let bench = Bench::new().await?;
    let invalid = bench
        .after(async |pass| {
            pass.status_mut().count = 11;
            done(pass).await
        })
        .await?;
    assert_eq!(
        row(&invalid),
        "Ready=False/StatusRefused Synced=False/StatusRefused Reconciling=True/Retrying"
    );
    assert!(message(&invalid, "Synced").contains("status.count"), "{invalid}");
    for megabytes in [2, 4] {
        bench.resize(megabytes).await?;
        let id = Some("x".repeat(megabytes as usize * 900_000));
        let oversized = bench
            .after(async |pass| {
                pass.status_mut().id = id;
                done(pass).await
            })
            .await?;
        assert!(
            oversized.is_current("Synced") && message(&oversized, "Synced").contains("Keep less in status"),
            "{oversized}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_object_that_goes_or_is_made_again_in_mid_pass_is_left_alone() -> Test {
    for made_again in [false, true] {
        let (bench, runs) = (Bench::new().await?, Arc::default());
        let passed = bench.pass(async |pass| {
            bench.api.delete(ONE, &Default::default()).await?;
            if made_again {
                bench.create(ONE).await?;
            }
            counting(&runs)(pass).await
        });
        assert_eq!(passed.await??, kube::runtime::controller::Action::await_change());
        // The work holds the other reference until it has run, or is dropped.
        assert_eq!((Arc::strong_count(&runs), runs.load(Ordering::SeqCst)), (1, 0));
        if made_again {
            assert_eq!(*bench.stored().await?.status(), json!({"observedGeneration": -1, "count": 0}));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_start_whose_reply_is_lost_is_no_unknown_outcome() -> Test {
    let mut bench = Bench::new().await?;
    let (proxy, runs) = (bench.behind_proxy().await?, Arc::default());
    let _faults = [Fault::DropReply, Fault::Refuse(500), Fault::Refuse(500)]
        .map(|fault| proxy.on_next("PATCH", "/status", fault));
    assert_eq!(
        bench.pass(counting(&runs)).await?.unwrap_err().write_error_kind(),
        Some(WriteErrorKind::Unavailable)
    );
    assert!(bench.stored().await?.is("AsyncOperation", "False") && runs.load(Ordering::SeqCst) == 0);

    bench.pass(counting(&runs)).await??;
    let ended = bench.wait().condition("LastAsyncOperation", "True").await?;
    assert!(ended.is("Synced", "True") && runs.load(Ordering::SeqCst) == 1, "{ended}");
    Ok(())
}

#[tokio::test]
async fn a_status_that_cannot_be_written_does_not_hold_a_deletion_up() -> Test {
    let mut bench = Bench::new().await?;
    let user =
        bench.plane.user("no-status", [RbacRule::new("test.example.com", &["widgets"], &["*"])]).await?;
    bench.reporter = reporter(user.client()).build();
    bench
        .reporter
        .reconcile_with_cleanup(&bench.get().await?, "example.com/w", done, done)
        .await
        .unwrap_err();
    bench.api.delete(ONE, &Default::default()).await?;
    bench.reporter.reconcile_with_cleanup(&bench.get().await?, "example.com/w", done, done).await?;
    assert!(bench.api.get_opt(ONE).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn neither_a_proxys_404_nor_a_lost_reply_loses_the_object_or_its_events() -> Test {
    let mut bench = Bench::new().await?;
    let proxy = bench.behind_proxy().await?;
    let _lost = proxy.on_next("PATCH", "/status", Fault::DropReply);
    let _missing = [404, 404].map(|code| proxy.on_next("GET", ONE, Fault::Refuse(code)));
    let failing = async |pass: &mut Pass<Widget>| {
        pass.publish(kube_conditions::Notice::normal("Rotated", "only once"));
        Err("refused".into())
    };
    assert_eq!(bench.pass(failing).await?.unwrap_err().write_error_kind(), Some(WriteErrorKind::Unavailable));
    assert!(bench.after(done).await?.is("Ready", "True"));
    let mut notes = bench.notes(2).await?;
    notes.sort();
    assert_eq!(notes, ["only once", "refused"]);
    Ok(())
}

/// Pads the object until it is within `room` bytes of what etcd takes.
async fn fill_up(bench: &Bench<'_>, room: usize) -> Test {
    let pad = async |bytes: usize| bench.set_status(json!({"id": "x".repeat(bytes)})).await;
    let (mut fits, mut too_large) = (1_560_000, 1_580_000);
    while too_large - fits > 16 {
        let middle = (fits + too_large) / 2;
        *(if pad(middle).await.is_ok() { &mut fits } else { &mut too_large }) = middle;
    }
    pad(fits - room).await.map(drop)
}

#[tokio::test]
async fn a_failure_that_does_not_fit_the_object_is_shortened_or_else_an_event() -> Test {
    let bench = Bench::new().await?;
    let failing = async |_: &mut Pass<Widget>| Err(format!("the cause{}", " and more".repeat(400)).into());
    bench.pass(done).await??;
    fill_up(&bench, 0).await?;
    bench.resize(2).await?;
    assert_eq!(bench.pass(failing).await?.unwrap_err().write_error_kind(), Some(WriteErrorKind::Refused));
    let notes = bench.notes(2).await?.concat();
    assert!(notes.contains("the cause") && notes.contains("Keep less in status"), "{notes}");

    fill_up(&bench, 2000).await?;
    let shortened = bench.after(failing).await?;
    assert!(shortened.is("Synced", "False") && message(&shortened, "Synced").starts_with("the cause"));
    Ok(())
}

#[tokio::test]
async fn a_burst_of_passes_whose_writes_are_refused_does_not_lengthen_the_backoff() -> Test {
    let bench = Bench::new().await?;
    bench.plane.revoke(&bench.operator).await?;
    for _ in 0..12 {
        bench.pass(done).await?.unwrap_err();
    }
    let passed = bench.pass(done).await?;
    assert!(passed.is_err());
    let delay = delay(&passed);
    assert!(delay < std::time::Duration::from_secs(60), "{delay:?}");
    Ok(())
}
