//! The outcome table, `Ready`, backoff and pacing.

use crate::widget::*;
use kube::{Api, CustomResource, ResourceExt, api::DeleteParams};
use kube_conditions::{
    CommonStatus, ConditionType, Failure, Notice, Outcome, Pass, StatusReporter, WithReason,
};
use kube_conditions_testkit::{ControlPlane, RbacRule, Wait, eventually};
use serde_json::json;
use std::time::Duration;

async fn refused(_: &mut Pass<Widget>) -> Result<Outcome, Failure> {
    Err("refused".into())
}

#[tokio::test]
async fn each_end_of_a_pass_has_its_row() -> Test {
    let bench = Bench::new().await?;
    let unevaluated = bench.after(async |_| Ok(Outcome::Done)).await?;
    assert_eq!(
        row(&unevaluated),
        "Ready=Unknown/Pending Synced=True/ReconcileSuccess Reconciling=True/GateNotMet"
    );
    assert_eq!(message(&unevaluated, "Ready"), "Available was not evaluated yet");
    assert_eq!(show(&unevaluated, &["example.com/Broken"]), "example.com/Broken=Unknown/Pending");
    let waiting = bench
        .after(async |pass| done(pass).await.and(Ok(Outcome::waiting("Warming", "the cache is cold"))))
        .await?;
    assert_eq!(row(&waiting), "Ready=False/Warming Synced=True/ReconcileSuccess Reconciling=True/Warming");
    bench.restart_pacing().await?;
    assert_eq!(row(&bench.after(done).await?), "Ready=True/Ready Synced=True/ReconcileSuccess");

    bench.resize(2).await?;
    let failing = bench.after(refused).await?;
    assert_eq!(row(&failing), "Ready=True/Ready Synced=False/ReconcileError Reconciling=True/Retrying");
    assert!(!failing.is_current("Ready") && !failing.is_current("Available") && failing.is_current("Synced"));
    assert_eq!(message(&failing, "Ready"), "refused");
    let stalled = bench.after(async |pass| refused(pass).await.terminal("InvalidSpec")).await?;
    assert_eq!(row(&stalled), "Ready=True/Ready Synced=False/InvalidSpec Stalled=True/InvalidSpec");
    let stale_gate = bench.after(async |_| Ok(Outcome::Done)).await?;
    assert_eq!(message(&stale_gate, "Reconciling"), "Available was not evaluated for this generation");
    bench.restart_pacing().await?;
    let down = bench
        .after(async |pass| done(pass).await.inspect(|_| pass.set(Available.is(false, "Crashed"))))
        .await?;
    assert_eq!(row(&down), "Ready=False/Crashed Synced=True/ReconcileSuccess Reconciling=True/GateNotMet");
    Ok(())
}

impl Bench<'_> {
    /// Somebody else's change, so that the next pass is no echo.
    pub(crate) async fn restart_pacing(&self) -> Test<Widget> {
        self.patch(json!({"metadata": {"labels": {"touched": self.get().await?.resource_version()}}})).await
    }
}

#[tokio::test]
async fn by_option_ready_follows_the_pass() -> Test {
    let mut bench = Bench::new().await?;
    bench.reporter = bench.builder().ready_follows_pass().build();
    assert!(bench.after(done).await?.is("Ready", "True"));
    assert_eq!(show(&bench.after(refused).await?, &["Ready"]), "Ready=False/ReconcileError");
    Ok(())
}

#[derive(CustomResource, serde::Serialize, serde::Deserialize, schemars::JsonSchema, Clone, Debug)]
#[kube(group = "test.example.com", version = "v1", kind = "Zone", status = "CommonStatus")]
struct ZoneSpec {}

#[tokio::test]
async fn a_cluster_scoped_kind_with_a_long_name_gets_status_events_and_clean_up() -> Test {
    let plane = ControlPlane::shared().await?;
    plane.install_crd(&kube_conditions::crd::<Zone>()).await?;
    let (zones, name) = (Api::<Zone>::all(plane.client()), format!("{}.z", "z".repeat(251)));
    let reporter = {
        let rules = [
            RbacRule::new("test.example.com", &["zones"], &["get", "patch"]),
            RbacRule::new("test.example.com", &["zones/status"], &["patch"]),
            RbacRule::new("events.k8s.io", &["events"], &["create"]),
        ];
        StatusReporter::new(plane.user("zones", rules).await?.client(), "Zone Operator")
    };
    let pass = async |ends: Result<Outcome, Failure>| {
        let zone = zones.get(&name).await?;
        let result = reporter
            .reconcile_with_cleanup(&zone, "example.com/zone", async |_| panic!("a bug"), async |_| ends)
            .await;
        Test::Ok((result, Wait::on(&zones, &name)))
    };
    zones.create(&Default::default(), &Zone::new(&name, ZoneSpec {})).await?;
    let (result, zone) = pass(Ok(Outcome::Done)).await?;
    assert_eq!(result.unwrap_err().to_string(), "the reconciler panicked: a bug");
    assert_eq!(
        row(&zone.condition("Synced", "False").await?),
        "Ready=False/ReconcileError Synced=False/ReconcileError Reconciling=True/Retrying"
    );
    let events = Api::<k8s_openapi::api::events::v1::Event>::namespaced(plane.client(), "default");
    let regarding = kube::api::ListParams::default().fields(&format!("regarding.name={name}"));
    eventually("an event", PATIENCE, || async {
        events.list(&regarding).await?.items.pop().ok_or(anyhow::anyhow!("none"))
    })
    .await?;

    zones.delete(&name, &Default::default()).await?;
    pass(Err(Failure::retryable("InUse", "it has tenants"))).await?.0.unwrap_err();
    assert_eq!(
        row(&zone.condition("Synced", "False").await?),
        "Ready=False/Deleting Synced=False/InUse Reconciling=True/Retrying"
    );
    pass(Ok(Outcome::Done)).await?.0?;
    assert!(zones.get_opt(&name).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn backoff_is_each_objects_own_and_starts_over_after_a_success_or_a_retry() -> Test {
    let mut bench = Bench::new().await?;
    bench.reporter = bench.builder().backoff(Duration::from_millis(100), Duration::from_secs(60)).build();
    let (shortest, mut last) = (Duration::from_millis(130), Duration::ZERO);
    for fresh_start in ["success", "retry"] {
        while last < shortest * 2 {
            // The backoff goes by the wall clock, so the test comes back when it is told to, as a controller would.
            tokio::time::sleep(last).await;
            last = delay(&bench.pass(refused).await?);
        }
        assert!(
            delay(&bench.reporter.reconcile(&bench.create(fresh_start).await?, refused).await) < shortest
        );
        match fresh_start {
            "success" => assert!(delay(&bench.pass(done).await?) > Duration::from_secs(400)),
            _ => drop(bench.ask_for_retry("now").await?),
        }
        last = delay(&bench.pass(refused).await?);
        assert!(last < shortest, "{last:?} after a {fresh_start}");
    }
    assert_eq!(bench.stored().await?.status()["lastHandledRetry"], "now");
    Ok(())
}

#[tokio::test]
async fn noise_in_an_error_is_no_news_but_another_code_is() -> Test {
    let bench = Bench::new().await?;
    for (round, code) in [403, 403, 403, 404].into_iter().enumerate() {
        bench.restart_pacing().await?;
        let text = format!(
            "status code {code}: {:x}\n2026-12-25T08:13:4{round}.62636291{round}Z tool: denied",
            fastrand::u128(1 << 64..)
        );
        bench.pass(async |_| Err(text.into())).await?.unwrap_err();
    }
    assert_eq!(bench.writes("status")?, 2);
    let notes = bench.notes(2).await?;
    assert_eq!(
        notes.iter().map(|note| &note[..15]).collect::<Vec<_>>(),
        ["status code 403", "status code 404"]
    );
    Ok(())
}

#[tokio::test]
async fn a_field_that_changes_on_every_echo_is_paced_named_in_the_log_and_stored_in_the_end() -> Test {
    let (bench, log) = (Bench::new().await?, Log::capture());
    let shuffle = async |pass: &mut Pass<Widget>| {
        let round = pass.status().nodes.len();
        pass.status_mut().nodes.insert(0, round.to_string());
        done(pass).await
    };
    bench.pass(shuffle).await??;
    let held = bench.pass(shuffle).await?;
    assert!(delay(&held) <= Duration::from_millis(2010) && bench.writes("status")? == 1);
    assert!(!log.text().contains("on the echo"), "once may be a rollout: {}", log.text());
    tokio::time::sleep(delay(&held)).await;
    assert_eq!(bench.after(done).await?.status()["nodes"], json!(["1", "0"]));
    assert!(delay(&bench.pass(shuffle).await?) > Duration::from_millis(2010));
    assert!(log.text().contains("status.nodes changed on the echo"), "{}", log.text());
    bench.reporter.shutdown(Duration::ZERO).await;
    assert_eq!(bench.stored().await?.status()["nodes"], json!(["2", "1", "0"]));
    Ok(())
}

#[tokio::test]
async fn what_the_author_removes_goes_at_any_depth_and_the_next_pass_sends_nothing() -> Test {
    let bench = Bench::new().await?;
    bench
        .set_status(json!({"id": "x", "zones": {"a": {"gone": "1", "kept": "2"}, "b": {"gone": "3"}}}))
        .await?;
    for _ in 0..2 {
        let removing = async |pass: &mut Pass<Widget>| {
            pass.status_mut().id = None;
            pass.status_mut().zones = [("a".into(), [("kept".into(), "2".into())].into())].into();
            done(pass).await
        };
        let stored = bench.after(removing).await?;
        assert_eq!(
            [&stored.status()["id"], &stored.status()["zones"], &stored.status()["count"]],
            [&json!(null), &json!({"a": {"kept": "2"}}), &json!(0)]
        );
    }
    assert_eq!(bench.writes("status")?, 2);
    Ok(())
}

#[tokio::test]
async fn a_stale_copy_is_no_baseline() -> Test {
    let bench = Bench::new().await?;
    bench.pass(done).await??;
    let stale = bench.restart_pacing().await?;
    bench
        .pass(async |pass| {
            pass.status_mut().id = Some("x".into());
            refused(pass).await
        })
        .await?
        .unwrap_err();
    bench
        .reporter
        .reconcile(&stale, async |pass| {
            assert_eq!(pass.status().id.as_deref(), Some("x"));
            done(pass).await
        })
        .await?;
    assert_eq!(row(&bench.stored().await?), "Ready=True/Ready Synced=True/ReconcileSuccess");
    Ok(())
}

#[tokio::test]
async fn a_newer_generations_result_stays_but_one_from_a_backup_is_void() -> Test {
    let mut bench = Bench::new().await?;
    let old = bench.get().await?;
    bench.resize(2).await?;
    let newer = bench.after(done).await?;
    bench.restart();
    bench.reporter.reconcile(&old, refused).await.ok();
    assert_eq!(bench.stored().await?.status(), newer.status());

    let mut restored = newer
        .status()
        .to_string()
        .replace("Generation\":2", "Generation\":7")
        .parse::<serde_json::Value>()?;
    restored["operation"] =
        json!({"uid": "another", "name": "Apply", "id": "1", "generation": 7, "state": "Running"});
    bench.set_status(restored).await?;
    let waiting = bench.after(async |_| Ok(Outcome::Done)).await?;
    assert_eq!(
        row(&waiting),
        "Ready=False/GateNotMet Synced=True/ReconcileSuccess Reconciling=True/GateNotMet"
    );
    assert_eq!(
        ["observedGeneration", "lastDoneGeneration", "operation"].map(|key| waiting.status()[key].as_i64()),
        [Some(2), None, None]
    );
    assert!(waiting.status()["operation"].is_null());
    Ok(())
}

#[tokio::test]
async fn a_long_error_keeps_its_cause_and_loses_its_secret_everywhere() -> Test {
    let (bench, log) = (Bench::new().await?, Log::capture());
    let noise = "planning…\n".repeat(2500);
    let failing = async |pass: &mut Pass<Widget>| {
        pass.set(Broken.is(true, "Login").message("hunter2 was refused"));
        pass.publish(Notice::normal("Tried", "tried hunter2"));
        pass.redact("hunter2");
        Err(format!("{noise}the first cause, hunter2\n{noise}\u{1b}[31mthe last cause, hunter2").into())
    };
    let returned = bench.pass(failing).await?.unwrap_err();
    let (stored, notes) = (bench.stored().await?, bench.notes(2).await?);
    assert!(
        message(&stored, "Synced").len() <= 4096
            && message(&stored, "Synced").ends_with("\nthe last cause, [redacted]")
    );
    assert!(log.text().contains("the first cause, [redacted]") && log.text().contains("pass{kind=Widget"));
    for text in [stored.json().to_string(), notes.concat(), log.text(), format!("{returned:?}")] {
        assert!(text.contains("the last cause") && !text.contains("hunter2"));
    }
    Ok(())
}

#[tokio::test]
async fn no_pass_runs_over_an_object_that_lingers_in_a_foreground_deletion() -> Test {
    let bench = Bench::new().await?;
    bench.pass(done).await??;
    bench.api.delete(ONE, &DeleteParams::foreground()).await?;
    let deleting = bench.after(refused).await?;
    assert_eq!(row(&deleting), "Ready=False/Deleting Synced=True/ReconcileSuccess Reconciling=True/Deleting");
    Ok(())
}

#[tokio::test]
async fn a_deletion_that_another_finalizer_holds_up_says_so_in_the_column() -> Test {
    let bench = Bench::new().await?;
    bench.reporter.reconcile_with_cleanup(&bench.get().await?, "example.com/old", done, done).await?;
    bench.api.delete(ONE, &Default::default()).await?;
    bench.reporter.reconcile_with_cleanup(&bench.get().await?, "example.com/new", done, done).await?;
    assert_eq!(message(&bench.stored().await?, "Ready"), "Waiting for the object's finalizers");
    assert_eq!(bench.get().await?.finalizers(), ["example.com/old"]);
    Ok(())
}

#[tokio::test]
async fn a_clean_up_that_fails_in_a_terminating_namespace_still_shows() -> Test {
    let bench = Bench::new().await?;
    let missing = async |_: &mut Pass<Widget>| {
        Err(Failure::retryable("SecretMissing", "the Secret login doesn't exist"))
    };
    bench.reporter.reconcile_with_cleanup(&bench.get().await?, "example.com/widget", done, missing).await?;
    Api::<k8s_openapi::api::core::v1::Namespace>::all(bench.client.clone())
        .delete(&bench.namespace, &Default::default())
        .await?;
    bench.api.delete(ONE, &Default::default()).await?;
    bench
        .reporter
        .reconcile_with_cleanup(&bench.get().await?, "example.com/widget", done, missing)
        .await
        .unwrap_err();
    assert_eq!(message(&bench.stored().await?, "Ready"), "the Secret login doesn't exist");
    assert_eq!(bench.get().await?.finalizers(), ["example.com/widget"]);
    Ok(())
}

#[tokio::test]
async fn state_is_freed_once_the_store_has_lost_the_object() -> Test {
    let bench = Bench::new().await?;
    let (store, mut writer) = kube::runtime::reflector::store();
    bench.reporter.use_store(store);
    let widgets = [bench.get().await?, bench.create("two").await?];
    for widget in &widgets {
        writer.apply_watcher_event(&kube::runtime::watcher::Event::Apply(widget.clone()));
        bench.reporter.reconcile(widget, done).await?;
    }
    writer.apply_watcher_event(&kube::runtime::watcher::Event::Delete(widgets[0].clone()));
    let tracked = || async {
        Some(bench.reporter.tracked_objects()).filter(|count| *count < 2).ok_or("both are tracked")
    };
    assert_eq!(eventually("a sweep", PATIENCE, tracked).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_panic_in_an_errors_display_is_a_failure_of_that_object() -> Test {
    let bench = Bench::new().await?;
    let failed = bench.after(async |_| Err(Unprintable.into())).await?;
    assert!(
        failed.is("Synced", "False") && message(&failed, "Synced").contains("panicked: no words"),
        "{failed}"
    );
    Ok(())
}

#[tokio::test]
async fn an_early_pass_that_is_told_when_to_retry_obeys() -> Test {
    let bench = Bench::new().await?;
    bench.reporter.reconcile(&bench.get().await?, refused).await.unwrap_err();
    bench.restart_pacing().await?;
    let throttled = Failure::retryable("Throttled", "slow down").retry_after(Duration::from_secs(90));
    assert!(delay(&bench.pass(async |_| Err(throttled)).await?) > Duration::from_secs(80));
    Ok(())
}

#[tokio::test]
async fn an_error_about_another_resource_is_news() -> Test {
    let bench = Bench::new().await?;
    for text in ["subnet-0aaa1111bbb not found", "subnet-0ccc2222ddd not found"] {
        bench.restart_pacing().await?;
        assert_eq!(message(&bench.after(async |_| Err(text.into())).await?, "Synced"), text);
    }
    Ok(())
}
