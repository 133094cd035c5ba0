use std::time::Duration;

use kube::api::{ListParams, VersionMatch};
use kube_conditions_testkit::{ControlPlane, FaultProxy, FaultRates, HistoryRecorder, Wait, eventually};
use serde_json::json;

use crate::{Outcome, Widgets, assert_contains, code_of, panic_of};

/// Records through a proxy that then refuses all, so that the watch stays down after its next break.
async fn recorder_that_is_shut_out(
    plane: &ControlPlane,
    widgets: &Widgets,
) -> Outcome<(FaultProxy, HistoryRecorder)> {
    let proxy = FaultProxy::start(plane).await?;
    let recorder = HistoryRecorder::all(&widgets.through(proxy.client()).api).await?;
    proxy.set_rates(FaultRates::default().server_error(1.0));
    Ok((proxy, recorder))
}

#[tokio::test]
async fn data_and_every_version_survive_restarts_of_the_api_server() -> Outcome {
    let plane = ControlPlane::start().await?;
    let widgets = Widgets::on(&plane).await?;
    widgets.create("a").await?;
    let (proxy, recorder) = recorder_that_is_shut_out(&plane, &widgets).await?;
    widgets.set_synced("a", &["True", "False", "True"]).await?;
    widgets.create("brief").await?;
    widgets.set_synced("brief", &["Unknown"]).await?;
    widgets.delete("brief").await?;

    plane.stop_api_server().await?;
    assert!(widgets.api.get("a").await.is_err());
    plane.start_api_server().await?;
    widgets.set_synced("a", &["False", "True"]).await?;
    assert_eq!(recorder.history_so_far().versions().len(), 1);
    proxy.set_rates(FaultRates::default());

    let history = recorder.history().await?;
    history.named("a").assert_went("Synced", &["True", "False", "True", "False", "True"]);
    history.named("brief").assert_went("Synced", &["Unknown"]);
    assert_eq!(history.versions().len(), 9, "{history}");
    assert_eq!(plane.audit_log().entries()?.iter().filter(|entry| entry.is_status_write()).count(), 6);

    widgets.set_synced("a", &["Unknown"]).await?;
    assert_eq!(recorder.history().await?.versions().len(), 10);
    Ok(())
}

#[tokio::test]
async fn versions_that_etcd_has_compacted_are_reported_as_a_gap() -> Outcome {
    let options = ControlPlane::builder().api_server_arg("--etcd-compaction-interval=500ms");
    let plane = options.api_server_arg("--watch-cache=false").start().await?;
    let widgets = Widgets::on(&plane).await?;
    let created = widgets.create("a").await?.metadata.resource_version.unwrap();
    let (proxy, recorder) = recorder_that_is_shut_out(&plane, &widgets).await?;
    widgets.set_synced("a", &["False", "Unknown", "True"]).await?;
    let missed =
        ListParams::default().at(&(created.parse::<u64>()? + 3).to_string()).matching(VersionMatch::Exact);
    eventually("compaction", Duration::from_secs(60), || async {
        (code_of(widgets.api.list(&missed).await) == Some(410)).then_some(()).ok_or("it is still there")
    })
    .await?;
    proxy.set_rates(FaultRates::default());

    let history = recorder.history().await?;
    assert!(history.last().unwrap().is("Synced", "True"));
    assert_contains(&panic_of(|| history.assert_status_written_at_most(9)), &["incomplete", "compacted"]);
    Ok(())
}

#[tokio::test]
async fn a_live_watch_loses_none_of_the_writes_around_a_crash() -> Outcome {
    let plane = ControlPlane::start().await?;
    let widgets = Widgets::on(&plane).await?;
    let recorder = HistoryRecorder::object(&widgets.api, "a").await?;
    widgets.create("a").await?;
    let writer = async {
        for count in 1..=100 {
            let write = || widgets.set_status("a", json!({"count": count}));
            eventually("a write", Duration::from_secs(180), write).await?;
        }
        Ok(())
    };
    let crash = async {
        Wait::on(&widgets.api, "a")
            .until("some writes", |it| it.status()["count"].as_u64() > Some(20))
            .await?;
        plane.stop_api_server().await?;
        plane.start_api_server().await
    };
    tokio::try_join!(writer, crash)?;

    let history = recorder.history().await?;
    let counts = history.versions().iter().filter_map(|version| version.status()["count"].as_u64());
    assert!(counts.eq(1..=100) && history.gaps().is_empty(), "{history}");
    Ok(())
}
