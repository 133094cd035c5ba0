//! A Site's children and dependencies, with the real controllers and a stand-in kubelet.

use crate::scene::{Mode, ONE, PATIENCE, Scene, Test, in_both_modes, in_modes, is_done, says};
use anyhow::{Context, ensure};
use example_operators::database::Database;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Pod, Service},
};
use kube::{ResourceExt, api::Patch};
use kube_conditions_testkit::{Fault, ObjectVersion, PodBehavior, Process, Program, Wait, eventually};
use serde_json::{Value, from_value, json};
use std::time::{Duration, Instant};

in_both_modes!(
    a_refused_edit_does_not_hide_an_outage,
    a_site_waits_for_its_dependencies_and_goes_on_when_they_come,
    only_its_own_unwanted_children_are_removed,
    a_child_that_is_taken_or_cannot_be_typed_stalls,
    a_crash_shows_in_status_and_holds_still,
    the_phase_agrees_with_the_conditions_in_every_version,
);

macro_rules! site_scene {
    ($mode:expr) => {
        match Scene::with_pods("Site", $mode).await? {
            Some(started) => started,
            None => return Ok(()),
        }
    };
}

fn reason(type_: &'static str, wanted: &'static str) -> impl Fn(&ObjectVersion) -> bool {
    move |version| version.condition(type_)["reason"] == wanted && version.is_current(type_)
}

impl Scene<'_> {
    async fn pages(&self) -> Test<Vec<String>> {
        let names =
            self.all::<ConfigMap>().list(&Default::default()).await?.into_iter().map(|it| it.name_any());
        Ok(names.filter(|name| name != "kube-root-ca.crt").collect())
    }

    async fn pod_uids(&self) -> Test<Vec<Option<String>>> {
        Ok(self.all::<Pod>().list(&Default::default()).await?.into_iter().map(|pod| pod.uid()).collect())
    }
}

async fn a_refused_edit_does_not_hide_an_outage(mode: Mode) -> Test {
    let (scene, kubelet) = site_scene!(mode);
    let _operator = scene.operator()?;
    crate::broker::refuse_an_edit_and_lose_the_pods(&scene, &kubelet).await
}

async fn a_site_waits_for_its_dependencies_and_goes_on_when_they_come(mode: Mode) -> Test {
    let (scene, _kubelet) = site_scene!(mode);
    let _operator = scene.operator()?;
    scene
        .create(ONE, json!({"image": "web:1", "secret": "login", "database": "db", "pages": {"a": ""}}))
        .await?;
    let waits_for = async |wanted: &'static str, text: &str| {
        let asked = Instant::now();
        let has_it = |version: &ObjectVersion| {
            reason("Reconciling", wanted)(version) && says(version, "Reconciling", text)
        };
        scene.wait(ONE).until(text, has_it).await?;
        println!("{text:?} after {:?}", asked.elapsed());
        assert_eq!(scene.pages().await?, [""; 0]);
        Test::Ok(())
    };
    waits_for("DependencyMissing", "Secret login").await?;
    scene.secret("login", json!({"password": "hunter2"})).await?;
    waits_for("DependencyMissing", "Database db").await?;

    let databases = scene.all::<Database>();
    databases
        .create(&Default::default(), &Database::new("db", from_value(json!({"parameterGroup": "a"}))?))
        .await?;
    let report = async |type_: &str, message: &str| {
        let entry = json!({"type": type_, "status": "True", "reason": "Seen", "message": message, "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"status": {"observedGeneration": 1, "conditions": [entry]}});
        databases.patch_status("db", &Default::default(), &Patch::Merge(status)).await
    };
    report("Stalled", "hunter2 was refused").await?;
    waits_for("DependencyNotReady", "Database db: [redacted] was refused").await?;
    report("Ready", "").await?;
    scene.wait(ONE).until("done", is_done).await?;

    let history = scene.history().await?;
    history.assert_went("Synced", &["True"]);
    history.assert_went("Stalled", &[]);
    let events = scene.events(|_| true).await?;
    assert!(
        events.iter().all(|event| event.reporting_controller.as_deref() != Some("example-operator")),
        "{events:?}"
    );
    Ok(())
}

async fn only_its_own_unwanted_children_are_removed(mode: Mode) -> Test {
    let (scene, _kubelet) = site_scene!(mode);
    let (operator, services) = (scene.operator()?, scene.all::<Service>());
    scene.create(ONE, json!({"image": "web:1", "expose": true, "pages": {"a": "1", "b": "2"}})).await?;
    scene.wait(ONE).until("done", is_done).await?;
    operator.kill().await?;

    scene.edit(ONE, json!({"expose": false, "pages": {"b": null}})).await?;
    let _operator = scene.operator()?;
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(scene.pages().await?, ["one-a"]);
    assert!(services.get_opt(ONE).await?.is_none());

    let users = json!({"metadata": {"name": ONE}, "spec": {"ports": [{"port": 8080}]}});
    let users = services.create(&Default::default(), &from_value(users)?).await?;
    scene.edit(ONE, json!({"pages": {"c": "3"}})).await?;
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(services.get(ONE).await?, users);
    scene.history().await?.assert_went("Synced", &["True"]);
    Ok(())
}

async fn a_child_that_is_taken_or_cannot_be_typed_stalls(mode: Mode) -> Test {
    let (scene, _kubelet) = site_scene!(mode);
    let _operator = scene.operator()?;
    scene.create("a", json!({"image": "web:1", "pages": {"b-c": "first"}})).await?;
    scene.wait("a").until("done", is_done).await?;
    let page = scene.all::<ConfigMap>().get("a-b-c").await?;
    scene.create("a-b", json!({"image": "web:1", "pages": {"c": "second"}})).await?;
    let second = scene.wait("a-b").until("ChildNotOwned", reason("Stalled", "ChildNotOwned")).await?;
    assert!(says(&second, "Stalled", "controlled by the Site a,"), "{second}");
    assert_eq!(scene.all::<ConfigMap>().get("a-b-c").await?, page);

    scene.edit("a", json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]})).await?;
    let refused = scene.wait("a").until("ChildRefused", reason("Stalled", "ChildRefused")).await?;
    assert!(says(&refused, "Stalled", "duplicate") && refused.is("Ready", "True"), "{refused}");
    Ok(())
}

async fn a_crash_shows_in_status_and_holds_still(mode: Mode) -> Test {
    let (scene, kubelet) = site_scene!(mode);
    let _operator = scene.operator()?;
    kubelet.set_default(PodBehavior::pending());
    scene.create(ONE, json!({"image": "web:1"})).await?;
    scene
        .wait(ONE)
        .until("the count", |version| says(version, "Reconciling", "0 of 1 replicas available"))
        .await?;
    // The StatefulSet's status is the same for a Pod that is pending and one that crashes.
    let crash = PodBehavior::crash(3, "no such table: pages");
    kubelet.set_default(crash.clone());
    let shown =
        scene.wait(ONE).until("the crash", |version| says(version, "Ready", "no such table: pages")).await?;

    kubelet.set_default(crash.restarts(9));
    let has_restarted =
        |pod: &ObjectVersion| pod.status()["containerStatuses"][0]["restartCount"].as_i64() >= Some(9);
    Wait::on(&scene.all::<Pod>(), "one-0").until("more restarts", has_restarted).await?;
    let audit = scene.plane.audit_log().starting_now()?;
    let looked_twice = || async {
        let lists = audit
            .entries()?
            .into_iter()
            .filter(|it| it.user() == scene.user.name() && it.resource() == Some("pods"));
        (lists.count() >= 2).then_some(()).context("not yet")
    };
    eventually("two more passes", PATIENCE, looked_twice).await?;
    assert_eq!(scene.api.get(ONE).await?.data["status"], *shown.status());
    Ok(())
}

async fn the_phase_agrees_with_the_conditions_in_every_version(mode: Mode) -> Test {
    let (scene, _kubelet) = site_scene!(mode);
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"image": "web:1"})).await?;
    let steps = [
        (json!({}), "Ready"),
        (json!({"secret": "missing"}), "Updating"),
        (json!({"secret": null, "image": ""}), "Failed"),
        (json!({"image": "web:1", "pages": {"a": ""}, "suspend": true}), "Suspended"),
        (json!({"suspend": false}), "Ready"),
    ];
    for (edit, phase) in steps {
        assert_eq!(scene.pages().await?, [""; 0]);
        scene.edit(ONE, edit).await?;
        scene.wait(ONE).until(phase, |version| version.status()["phase"] == phase).await?;
    }
    assert_eq!(scene.pages().await?, ["one-a"]);
    scene.history().await?.assert_always("the phase follows from the conditions", |version| {
        let is_live =
            version.condition("Ready")["observedGeneration"] == version.status()["observedGeneration"];
        let phases = [
            ("Suspended", version.is("Paused", "True")),
            ("Failed", version.is("Stalled", "True")),
            ("Ready", version.is("Ready", "True") && is_live && version.is("Reconciling", "absent")),
            ("Updating", version.is("Ready", "True")),
        ];
        version.status()["phase"]
            == phases.iter().find(|(_, holds)| *holds).map_or("Pending", |(phase, _)| phase)
    });
    Ok(())
}

#[tokio::test]
async fn helm_makes_the_stateful_set_again_four_times_and_the_pods_stay() -> Test {
    let Some(helm) = Program::HELM.find_or_skip().await else { return Ok(()) };
    let (scene, _kubelet) = site_scene!(Mode::Operator);
    let (_operator, chart) = (scene.operator()?, scene.cloud.path().join("chart"));
    let spec = "{image: 'web:1', replicas: 2, parallel: {{ .Values.parallel }} }";
    crate::readers::write_chart(&chart, "Site", spec)?;
    let mut pods = None;
    for parallel in [false, true, false, true, false] {
        let mut command = scene.plane.command(&helm);
        command
            .args(["upgrade", "--install", "--wait", "--timeout", "120s", "-n", &scene.namespace, ONE])
            .arg(&chart);
        let output = command.args(["--set", &format!("parallel={parallel}")]).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let set = json!(scene.all::<StatefulSet>().get(ONE).await?);
        assert_eq!(set["spec"]["podManagementPolicy"] == "Parallel", parallel);
        assert_eq!(*pods.get_or_insert(scene.pod_uids().await?), scene.pod_uids().await?);
    }
    let history = scene.history().await?;
    history.assert_went("Synced", &["True"]);
    history.assert_went("Stalled", &[]);
    Ok(())
}

#[tokio::test]
async fn a_paused_site_with_no_replica_is_not_ready() -> Test {
    let (scene, kubelet) = site_scene!(Mode::Operator);
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"image": "web:1"})).await?;
    scene.wait(ONE).until("done", is_done).await?;
    scene.edit(ONE, json!({"suspend": true})).await?;
    scene.wait(ONE).condition("Paused", "True").await?;
    for (behavior, ready) in [(PodBehavior::unready(), "False"), (PodBehavior::ready(), "True")] {
        kubelet.set_default(behavior);
        let seen = scene.wait(ONE).until(ready, |version| version.is("Ready", ready)).await?;
        assert_eq!(seen.status()["observedGeneration"], 1);
    }
    scene.history().await.map(drop)
}

#[tokio::test]
async fn a_change_of_storage_is_refused() -> Test {
    let (scene, _kubelet) = site_scene!(Mode::Operator);
    let _operator = scene.operator()?;
    scene.create(ONE, json!({"image": "web:1"})).await?;
    scene.wait(ONE).until("done", is_done).await?;
    let set = scene.all::<StatefulSet>().get(ONE).await?;
    scene.edit(ONE, json!({"storage": "2Gi", "parallel": true})).await?;
    let refused = scene.wait(ONE).until("ChildRefused", reason("Stalled", "ChildRefused")).await?;
    assert!(says(&refused, "Stalled", "the claims that exist wouldn't follow"), "{refused}");
    assert_eq!(scene.all::<StatefulSet>().get(ONE).await?.uid(), set.uid());
    Ok(())
}

#[tokio::test]
async fn a_site_that_is_deleted_while_its_stateful_set_is_made_again_leaves_no_pods() -> Test {
    let (scene, _kubelet) = site_scene!(Mode::Operator);
    let (proxy, sets) = (scene.proxy().await?, scene.all::<StatefulSet>());
    let _slow_delete = proxy.on_next("DELETE", "/statefulsets/one", Fault::Delay(Duration::from_secs(1)));
    let _operator = Process::spawn(scene.command().env("KUBECONFIG", proxy.kubeconfig()))?;
    scene.create(ONE, json!({"image": "web:1"})).await?;
    scene.wait(ONE).until("done", is_done).await?;
    let hold = |finalizers: Value| Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
    sets.patch(ONE, &Default::default(), &hold(json!(["example.com/hold"]))).await?;
    scene.edit(ONE, json!({"parallel": true})).await?;
    let has_no_owner = |pod: &ObjectVersion| pod.json()["metadata"]["ownerReferences"].is_null();
    Wait::on(&scene.all::<Pod>(), "one-0").until("the orphaning", has_no_owner).await?;
    scene.delete(ONE).await?;
    sets.patch(ONE, &Default::default(), &hold(Value::Null)).await?;
    Wait::on(&scene.all::<Pod>(), "one-0").gone().await?;
    Ok(Wait::on(&sets, ONE).gone().await?)
}

#[tokio::test]
async fn a_broken_pod_of_a_revision_that_was_since_mended_is_named_with_its_cure() -> Test {
    let (scene, kubelet) = site_scene!(Mode::Operator);
    let _operator = scene.operator()?;
    kubelet.set_image("web:bad", PodBehavior::crash(3, "no such table"));
    scene.create(ONE, json!({"image": "web:bad"})).await?;
    scene.wait(ONE).until("the crash", |version| says(version, "Reconciling", "no such table")).await?;
    scene.edit(ONE, json!({"image": "web:2"})).await?;
    let stuck =
        scene.wait(ONE).until("the cure", |version| says(version, "Reconciling", "delete it")).await?;
    assert!(says(&stuck, "Reconciling", "Pod one-0: CrashLoopBackOff"), "{stuck}");
    scene.all::<Pod>().delete("one-0", &Default::default()).await?;
    Ok(scene.wait(ONE).until("done", is_done).await.map(drop)?)
}

in_modes!(fifty_pages_are_applied_side_by_side_and_cost_nothing_on_a_resync: operator Operator, streams Streams);

async fn fifty_pages_are_applied_side_by_side_and_cost_nothing_on_a_resync(mode: Mode) -> Test {
    let (scene, _kubelet) = site_scene!(mode);
    let proxy = scene.proxy().await?;
    let held = ["one-p00", "one-p07"].map(|name| proxy.on_next("PATCH", name, Fault::Hold));
    let mut command = scene.command();
    command
        .args(["--resync", "1"])
        .env("KUBECONFIG", proxy.kubeconfig())
        .env("RUST_LOG", "kube_conditions=trace");
    let operator = Process::spawn(&mut command)?;
    let pages = Value::from_iter((0..50).map(|number| (format!("p{number:02}"), "text")));
    scene.create(ONE, json!({"image": "web:1", "pages": pages})).await?;
    tokio::try_join!(held[0].hit(), held[1].hit())?;
    drop(held);
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(scene.pages().await?.len(), 50);

    let passes = || operator.output().matches("the pass has ended").count();
    let two_more = async || {
        let wanted = passes() + 2;
        eventually("a resync", PATIENCE, || async { (passes() >= wanted).then_some(()).context("not yet") })
            .await
    };
    two_more().await?;
    let audit = scene.plane.audit_log().starting_now()?;
    two_more().await?;
    let sent: Vec<_> = audit.entries()?.into_iter().filter(|it| it.user() == scene.user.name()).collect();
    assert!(sent.is_empty(), "{sent:?}");
    Ok(())
}
