use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, api::Patch};
use kube_conditions_testkit::{ControlPlane, HistoryRecorder, ObjectVersion, Wait};
use serde_json::json;

use crate::{Outcome, Widgets, assert_contains, panic_of};

const BRIEF: Duration = Duration::from_millis(200);

#[tokio::test]
async fn assertions_judge_every_version_and_print_them_on_failure() -> Outcome {
    let widgets = Widgets::on(ControlPlane::shared().await?).await?;
    let recorder = HistoryRecorder::object(&widgets.api, "a").await?;
    widgets.create("bystander").await?;
    widgets.create("a").await?;
    widgets.set_synced("a", &["True", "True", "False", "True"]).await?;
    widgets.api.patch("a", &Default::default(), &Patch::Merge(json!({"spec": {"size": 2}}))).await?;
    widgets.set_status("a", json!({"conditions": []})).await?;
    let history = recorder.history().await?;

    history.assert_went("Synced", &["True", "False", "True", "absent"]);
    history.assert_went("Stalled", &[]);
    history
        .since(|version| version.is("Synced", "False"))
        .assert_went("Synced", &["False", "True", "absent"]);
    history.assert_status_written_at_most(4);
    history.assert_always("named a", |version| version.name() == "a");
    history.assert_never("unknown", |version| version.is("Synced", "Unknown"));

    let failure = panic_of(|| history.assert_went("Synced", &["True"]));
    assert_contains(
        &failure,
        &["Synced went [True, False, True, absent], not [True]", "Synced=False Tested"],
    );
    assert_contains(
        &panic_of(|| history.assert_status_written_at_most(3)),
        &["written 4 times", "6 versions"],
    );
    let failure = panic_of(|| history.assert_never("failing", |version| version.is("Synced", "False")));
    assert_contains(failure.lines().find(|line| line.starts_with("->")).unwrap(), &["Synced=False"]);
    let failure = panic_of(|| history.assert_always("synced", |version| version.is("Synced", "True")));
    assert_contains(&failure, &["expected always: synced"]);
    assert_contains(&panic_of(|| history.named("typo").assert_status_written_at_most(9)), &["is empty"]);
    Ok(())
}

#[tokio::test]
async fn an_object_made_again_is_another_object() -> Outcome {
    let widgets = Widgets::on(ControlPlane::shared().await?).await?;
    widgets.create("a").await?;
    let recorder = HistoryRecorder::all(&widgets.api).await?;
    widgets.set_synced("a", &["False"]).await?;
    widgets.delete("a").await?;
    widgets.create("a").await?;
    widgets.set_synced("a", &["True"]).await?;

    let [first, second] = &recorder.history().await?.objects()[..] else { panic!("not two objects") };
    first.assert_went("Synced", &["False"]);
    assert!(first.last().unwrap().is_deleted());
    second.assert_went("Synced", &["True"]);

    widgets.delete("a").await?;
    assert!(recorder.history().await?.last().unwrap().is_deleted());
    Ok(())
}

#[tokio::test]
async fn a_listed_built_in_object_knows_its_kind() -> Outcome {
    let namespaces = Api::<Namespace>::all(ControlPlane::shared().await?.client());
    let version =
        Wait::on(&namespaces, "default").until("active", |it| it.status()["phase"] == "Active").await?;
    assert_eq!((&version.json()["apiVersion"], &version.json()["kind"]), (&json!("v1"), &json!("Namespace")));
    assert_eq!(version.parse::<Namespace>()?.metadata.uid.as_deref(), Some(version.uid()));
    Ok(())
}

#[tokio::test]
async fn a_wait_sees_a_brief_state() -> Outcome {
    let widgets = Widgets::on(ControlPlane::shared().await?).await?;
    widgets.create("a").await?;
    let (wait, watching) = (Wait::on(&widgets.api, "a"), tokio::sync::Notify::new());
    let failing = wait.until("a failure", |version| {
        watching.notify_one();
        version.is("Synced", "False")
    });
    let (seen, written) = tokio::join!(failing, async {
        watching.notified().await;
        widgets.set_synced("a", &["False", "True"]).await
    });
    written?;
    assert_eq!(seen?.condition("Synced")["status"], "False");
    Ok(())
}

#[tokio::test]
async fn a_wait_ignores_a_stale_condition_and_prints_the_last_status() -> Outcome {
    let widgets = Widgets::on(ControlPlane::shared().await?).await?;
    let wait = Wait::on(&widgets.api, "a").timeout(BRIEF);
    assert_contains(&wait.condition("Synced", "True").await.unwrap_err().to_string(), &["no such object"]);
    wait.gone().await?;

    widgets.create("a").await?;
    widgets.set_synced("a", &["True"]).await?;
    wait.condition("Synced", "True").await?;
    widgets.api.patch("a", &Default::default(), &Patch::Merge(json!({"spec": {"size": 2}}))).await?;
    let failure = wait.condition("Synced", "True").await.unwrap_err().to_string();
    assert_contains(
        &failure,
        &["Synced=True", "/widgets/a", "generation=2 observed=1", r#""reason": "Tested""#],
    );
    assert_contains(&wait.gone().await.unwrap_err().to_string(), &["the object to go"]);
    Ok(())
}

#[tokio::test]
async fn a_recorder_waits_for_all_objects() -> Outcome {
    let widgets = Widgets::on(ControlPlane::shared().await?).await?;
    let recorder = HistoryRecorder::all(&widgets.api).await?;
    let all_synced = |objects: &[ObjectVersion]| objects.iter().all(|object| object.is("Synced", "True"));
    widgets.create("a").await?;
    widgets.create("b").await?;
    widgets.set_synced("a", &["True"]).await?;
    let failure = recorder.wait_until("all synced", BRIEF, all_synced).await.unwrap_err().to_string();
    assert_contains(&failure, &["all synced", "2 objects exist"]);

    widgets.set_synced("b", &["True"]).await?;
    assert_eq!(recorder.wait_until("all synced", BRIEF, all_synced).await?.len(), 2);
    Ok(())
}
