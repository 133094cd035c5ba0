//! Children's refusals and rollouts, as their parent shows them.

use crate::scene::{Mode, ONE, Scene, Test, in_both_modes, is_done, says};
use example_operators::{setup::Setup, stand_in::StandIn};
use k8s_openapi::api::core::v1::Service;
use kube::Api;
use kube_conditions_testkit::{Kubelet, PodBehavior, Process, RbacRule, Wait};
use serde_json::json;

in_both_modes!(
    a_refused_service_stalls_and_names_the_field,
    a_rollout_shows_moving_counts_and_ready_stays,
    a_pass_over_a_settled_broker_writes_no_status,
    losing_every_replica_takes_ready_away,
    a_refused_edit_does_not_hide_an_outage,
);

async fn settled(mode: Mode) -> Test<(Scene<'static>, Process, StandIn)> {
    let scene = Scene::new("Broker", mode).await?;
    let operator = scene.operator()?;
    let stand_in = StandIn::new(&scene.client, &scene.namespace);
    scene.create(ONE, json!({"replicas": 3, "image": "broker:1"})).await?;
    let waiting = scene.wait(ONE).condition("Reconciling", "True").await?;
    assert!(waiting.is("Ready", "False") && waiting.is("Reconcilable", "True"), "{waiting}");
    stand_in.roll(ONE, 3, 3).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    Ok((scene, operator, stand_in))
}

async fn a_refused_service_stalls_and_names_the_field(mode: Mode) -> Test {
    let (scene, _operator, _) = settled(mode).await?;
    scene.edit(ONE, json!({"serviceType": "Bogus"})).await?;
    let stalled = scene.wait(ONE).condition("Stalled", "True").await?;
    assert!(stalled.is("Reconcilable", "False") && stalled.is("Reconciling", "absent"), "{stalled}");
    assert!(stalled.is("Ready", "True") && !stalled.is_current("Ready"), "{stalled}");
    for type_ in ["Reconcilable", "Stalled"] {
        assert!(["Service", ONE, "spec.type"].iter().all(|word| says(&stalled, type_, word)), "{stalled}");
    }

    scene.edit(ONE, json!({"serviceType": "ClusterIP"})).await?;
    scene.wait(ONE).condition("Ready", "True").await?;
    let history = scene.history().await?;
    history.assert_went("Reconcilable", &["True", "False", "True"]);
    history.assert_went("Stalled", &["True", "absent"]);
    history.assert_went("Synced", &[]);
    Ok(())
}

async fn a_rollout_shows_moving_counts_and_ready_stays(mode: Mode) -> Test {
    let (scene, _operator, stand_in) = settled(mode).await?;
    scene.edit(ONE, json!({"image": "broker:2"})).await?;
    scene.wait(ONE).condition("Reconciling", "True").await?;
    for (updated, ready, counts) in [
        (0, 3, "0 of 3 replicas updated"),
        (1, 2, "1 of 3 replicas updated"),
        (2, 2, "2 of 3 replicas updated"),
        (3, 2, "2 of 3 replicas available"),
    ] {
        stand_in.roll(ONE, updated, ready).await?;
        let rolling = scene.wait(ONE).until(counts, |version| says(version, "Reconciling", counts)).await?;
        assert!(
            rolling.is("AllReplicasReady", "True") == (ready == 3) && !rolling.is_current("Ready"),
            "{rolling}"
        );
    }
    stand_in.roll(ONE, 3, 3).await?;
    scene.wait(ONE).condition("Ready", "True").await?;

    let history = scene.history().await?;
    history.assert_went("Ready", &["False", "True"]);
    history.assert_went("Reconcilable", &["True"]);
    history.assert_went("Reconciling", &["True", "absent", "True", "absent"]);
    Ok(())
}

async fn a_pass_over_a_settled_broker_writes_no_status(mode: Mode) -> Test {
    let (scene, operator, _) = settled(mode).await?;
    let services = Api::<Service>::namespaced(scene.client.clone(), &scene.namespace);
    // A child that is back proves a pass, and passes over one object never overlap. Five deletions would be a fight.
    let force_passes = async || {
        for _ in 0..2 {
            services.delete(ONE, &Default::default()).await?;
            Wait::on(&services, ONE).until("the Service", |_| true).await?;
        }
        Test::Ok(())
    };
    let writes = || {
        let entries = scene.audit_log.entries()?;
        let ours = entries.iter().filter(|entry| entry.namespace() == Some(&scene.namespace));
        Test::Ok(ours.filter(|entry| entry.resource() == Some("brokers") && entry.is_status_write()).count())
    };
    force_passes().await?;
    let before = writes()?;
    force_passes().await?;
    operator.terminate().await?;
    let _operator = scene.operator()?;
    force_passes().await?;
    assert!(before > 0);
    assert_eq!(writes()?, before);
    scene.history().await?.since(|version| version.is("Ready", "True")).assert_status_written_at_most(0);
    Ok(())
}

async fn losing_every_replica_takes_ready_away(mode: Mode) -> Test {
    let (scene, _operator, stand_in) = settled(mode).await?;
    stand_in.roll(ONE, 3, 0).await?;
    let down = scene.wait(ONE).condition("Ready", "False").await?;
    assert_eq!(down.condition("Ready")["reason"], "NoReplicaReady");
    assert!(down.is("ClusterAvailable", "False") && down.is("Reconcilable", "True"), "{down}");
    stand_in.roll(ONE, 3, 1).await?;
    let back = scene.wait(ONE).condition("Ready", "True").await?;
    assert!(back.is("AllReplicasReady", "False") && back.is("Reconciling", "True"), "{back}");
    scene.history().await.map(drop)
}

/// A ready object gets an edit that its StatefulSet refuses, and then its Pods go.
pub async fn refuse_an_edit_and_lose_the_pods(scene: &Scene<'_>, kubelet: &Kubelet) -> Test {
    scene.create(ONE, json!({"replicas": 2, "image": "app:1"})).await?;
    scene.wait(ONE).until("done", is_done).await?;
    scene.edit(ONE, json!({"image": ""})).await?;
    assert!(scene.wait(ONE).condition("Stalled", "True").await?.is("Ready", "True"));

    kubelet.set_default(PodBehavior::pending());
    scene
        .all::<k8s_openapi::api::core::v1::Pod>()
        .delete_collection(&Default::default(), &Default::default())
        .await?;
    let deleted = std::time::Instant::now();
    let down = scene.wait(ONE).until("Ready to go", |version| !version.is("Ready", "True")).await?;
    println!("Ready went after {:?}", deleted.elapsed());
    assert_eq!(down.condition("Stalled")["reason"], "ChildRefused");
    scene.history().await.map(drop)
}

async fn a_refused_edit_does_not_hide_an_outage(mode: Mode) -> Test {
    let Some((scene, kubelet)) = Scene::with_pods("Broker", mode).await? else { return Ok(()) };
    let _operator = scene.operator()?;
    refuse_an_edit_and_lose_the_pods(&scene, &kubelet).await
}

#[tokio::test]
async fn list_does_as_well_as_get_on_children() -> Test {
    let Some((scene, kubelet)) = Scene::with_pods("Broker", Mode::Plain).await? else { return Ok(()) };
    let without_get = ["create", "patch", "list", "watch"];
    let rights = [
        RbacRule::new("example.com", &["brokers"], &["get", "list", "watch"]),
        RbacRule::new("example.com", &["brokers/status"], &["patch"]),
        RbacRule::new("apps", &["statefulsets"], &without_get),
        RbacRule::new("", &["services"], &without_get),
    ];
    let client = scene.plane.user("no-get", rights).await?.client();
    let setup = Setup {
        mode: Mode::Plain,
        namespace: Some(scene.namespace.clone()),
        ..Setup::new(client, scene.cloud.path())
    };
    tokio::select! {
        stopped = example_operators::Kind::Broker.run(setup) => anyhow::bail!("the operator stopped: {stopped:?}"),
        played = refuse_an_edit_and_lose_the_pods(&scene, &kubelet) => played,
    }
}

#[tokio::test]
async fn scaled_to_zero_on_purpose_is_done() -> Test {
    let (scene, _operator, stand_in) = settled(Mode::Plain).await?;
    scene.edit(ONE, json!({"replicas": 0})).await?;
    scene.wait(ONE).condition("Reconciling", "True").await?;
    stand_in.roll(ONE, 0, 0).await?;
    scene.wait(ONE).until("done", is_done).await?;
    Ok(())
}
