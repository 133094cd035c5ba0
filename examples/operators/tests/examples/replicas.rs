//! Handover through a Lease, and two processes that are active at once. docs/replicas.md rests on these.

use crate::{
    database::quick,
    scene::{Mode, ONE, PATIENCE, Scene, Test, in_both_modes, is_done},
};
use anyhow::Context;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, api::Patch};
use kube_conditions_testkit::{FaultRates, ObjectVersion, Process, eventually};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::process::Command;

in_both_modes!(
    a_standby_takes_over_an_interrupted_operation_with_its_id,
    an_overlap_runs_an_operation_twice_with_one_id,
    an_overlap_keeps_status_sound_and_either_process_finishes_alone,
    a_late_operation_for_an_old_spec_is_put_right,
);

const LEASE: [&str; 2] = ["--lease", "leader"];
const LEADS: &str = "holding the Lease";

/// Long enough for the test to act meanwhile.
fn slow(group: &str) -> Value {
    json!({"parameterGroup": group, "applyMillis": 6000})
}

async fn start(scene: &Scene<'_>, says: &str) -> Test<Process> {
    let process = Process::spawn(scene.command_with_lease().args(LEASE))?;
    process.wait_for_output(says).await?;
    Ok(process)
}

/// A process that stands still in mid-operation, as on a node that hangs.
struct Frozen(Process);

impl Frozen {
    async fn applying(scene: &Scene<'_>, group: &str) -> Test<Self> {
        let frozen = Self(scene.operator()?);
        scene.create(ONE, slow(group)).await?;
        scene.wait_for_calls(1).await?;
        frozen.signal("STOP").await?;
        Ok(frozen)
    }

    async fn thaw(&self) -> Test {
        self.signal("CONT").await
    }

    async fn signal(&self, name: &str) -> Test {
        let sent =
            Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.0.id())]).status().await?;
        sent.success().then_some(()).context("kill failed")
    }
}

fn leases(scene: &Scene<'_>) -> Api<Lease> {
    Api::namespaced(scene.client.clone(), &scene.namespace)
}

/// The calls, which all have the same id.
fn calls_with_one_id(scene: &Scene<'_>) -> Test<Vec<String>> {
    let (calls, ids): (Vec<_>, Vec<_>) = scene.calls()?.into_iter().unzip();
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    Ok(calls)
}

async fn a_standby_takes_over_an_interrupted_operation_with_its_id(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let leader = start(&scene, LEADS).await?;
    let standby = start(&scene, "waiting for the Lease").await?;
    scene.create("earlier", json!({"parameterGroup": "denied"})).await?;
    scene.wait("earlier").condition("Synced", "False").await?;
    scene.create(ONE, slow("a")).await?;
    scene.wait_for_calls(1).await?;
    assert!(!standby.output().contains("earlier"), "the standby worked: {}", standby.output());
    leader.kill().await?;

    standby.wait_for_output(LEADS).await?;
    let done = scene.wait(ONE).condition("Ready", "True").await?;
    assert_eq!(calls_with_one_id(&scene)?, ["apply start", "apply start", "apply end"]);
    assert_eq!(done.status()["operation"]["attempt"], 2);
    let history = scene.history().await?.named(ONE);
    history.assert_went("Synced", &["True"]);
    history.assert_went("AsyncOperation", &["False", "True"]);
    Ok(())
}

#[tokio::test]
async fn sigterm_releases_the_lease_only_once_its_holder_has_finished() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let leader = start(&scene, LEADS).await?;
    let holder =
        async || Test::Ok(leases(&scene).get(LEASE[1]).await?.spec.and_then(|spec| spec.holder_identity));
    assert!(start(&scene, "waiting for the Lease").await?.terminate().await?.success());
    assert!(holder().await?.is_some());

    scene.create(ONE, json!({"parameterGroup": "a"})).await?;
    scene.wait_for_calls(1).await?;
    assert!(leader.terminate().await?.success());
    assert!(scene.has_instance(ONE));
    assert_eq!(holder().await?, None);
    Ok(())
}

async fn assert_gives_up(leader: &Process) -> Test {
    let status = leader.wait(PATIENCE).await?;
    assert!(!status.success() && leader.output().contains("lost the Lease"), "{status}: {}", leader.output());
    Ok(())
}

#[tokio::test]
async fn a_leader_exits_when_its_lease_is_taken() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let leader = start(&scene, LEADS).await?;
    let taken = Patch::Merge(json!({"spec": {"holderIdentity": "another"}}));
    leases(&scene).patch(LEASE[1], &Default::default(), &taken).await?;
    assert_gives_up(&leader).await
}

#[tokio::test]
async fn a_leader_that_is_cut_off_exits_in_mid_operation() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let proxy = scene.proxy().await?;
    let leader =
        Process::spawn(scene.command_with_lease().args(LEASE).env("KUBECONFIG", proxy.kubeconfig()))?;
    scene.create(ONE, json!({"parameterGroup": "a", "applyMillis": 3_600_000})).await?;
    scene.wait_for_calls(1).await?;
    proxy.set_rates(FaultRates::default().delay(1.0, Duration::from_secs(1_000_000)));
    let standby = start(&scene, "waiting for the Lease").await?;
    assert_gives_up(&leader).await?;
    standby.wait_for_output(LEADS).await?;
    scene.wait_for_calls(3).await?;
    assert_eq!(calls_with_one_id(&scene)?, ["apply start", "apply end", "apply start"]);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_lease_begins_nothing_when_it_thaws() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let leader = Frozen(start(&scene, LEADS).await?);
    scene.create(ONE, slow("a")).await?;
    scene.wait_for_calls(1).await?;
    leader.signal("STOP").await?;
    // Its work is due and this event is on its way, so it has much to do when it thaws.
    scene.create("later", quick("a")).await?;

    let other = Scene::new("Database", Mode::Operator).await?;
    let standby =
        Process::spawn(scene.command_with_lease().args(LEASE).env("KUBECONFIG", other.user.kubeconfig()))?;
    standby.wait_for_output(LEADS).await?;
    scene.wait("later").until("done", is_done).await?;
    let audit = scene.plane.audit_log().starting_now()?;
    leader.thaw().await?;
    assert_gives_up(&leader.0).await?;
    scene.wait(ONE).until("done", is_done).await?;

    let mut writes = audit.entries()?;
    writes.retain(|it| it.user() == scene.user.name() && it.is_write() && it.resource() != Some("leases"));
    assert!(writes.is_empty(), "{writes:?}");
    let calls = scene.call_log()?;
    let starts = |name| {
        Vec::from_iter(
            calls.iter().filter(|it| it["name"] == name && it["phase"] == "start").map(|it| &it["id"]),
        )
    };
    assert!(
        matches!(starts(ONE)[..], [first, second] if first == second) && starts("later").len() == 1,
        "{calls:?}"
    );
    Ok(())
}

async fn an_overlap_runs_an_operation_twice_with_one_id(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let first = Frozen::applying(&scene, "a").await?;
    let _second = scene.operator()?;
    scene.wait_for_calls(2).await?;
    first.thaw().await?;
    scene.wait_for_calls(4).await?;
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(calls_with_one_id(&scene)?, ["apply start", "apply start", "apply end", "apply end"]);
    let history = scene.history().await?;
    history.assert_went("Synced", &["True"]);
    history.assert_went("Ready", &["False", "True"]);
    Ok(())
}

async fn an_overlap_keeps_status_sound_and_either_process_finishes_alone(mode: Mode) -> Test {
    const GROUPS: [&str; 6] = ["good", "missing", "panic", "denied", "noisy", "invalid"];
    let scene = Scene::new("Database", mode).await?;
    let processes = [scene.operator()?, scene.operator()?];
    let entry = json!({"type": "Audited", "status": "True", "reason": "Passed", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1});
    for group in GROUPS {
        scene.create(group, quick(group)).await?;
        scene.set_foreign(group, &entry).await?;
    }
    for process in &processes {
        process.wait_for_output("noisy").await?;
    }
    let is_retried = |version: &ObjectVersion| version.status()["operation"]["attempt"].as_i64() >= Some(4);
    scene.wait("missing").until("a fourth attempt", is_retried).await?;
    let history = scene.history().await?;
    history.assert_status_written_at_most(40);
    history.named("denied").assert_status_written_at_most(2);
    history.named("missing").since(|version| version.is("Synced", "False")).assert_went("Synced", &["False"]);

    for group in GROUPS {
        scene.edit(group, json!({"parameterGroup": "fixed", "applyMillis": 1500})).await?;
    }
    scene
        .wait("good")
        .until("the edit to be seen", |version| version.status()["observedGeneration"] == 2)
        .await?;
    processes[usize::from(mode == Mode::Operator)].kill().await?;
    for group in GROUPS {
        scene.wait(group).until("done", is_done).await?;
        assert_eq!(scene.instance_group(group).as_deref(), Some("fixed"));
    }
    let audited = scene.history().await?.since(|version| version.is("Audited", "True"));
    audited.assert_always("the foreign entry", |version| *version.condition("Audited") == entry);
    Ok(())
}

async fn a_late_operation_for_an_old_spec_is_put_right(mode: Mode) -> Test {
    let scene = Scene::new("Database", mode).await?;
    let first = Frozen::applying(&scene, "old").await?;
    scene.edit(ONE, quick("new")).await?;
    let second = scene.operator()?;
    scene.wait(ONE).until("done", is_done).await?;
    second.kill().await?;
    first.thaw().await?;

    // The old spec lands after the new one, and then the new one again.
    scene.wait_for_calls(6).await?;
    let calls = scene.calls()?;
    assert_eq!(calls[3], ("apply end".into(), calls[0].1.clone()));
    scene.wait(ONE).until("done", is_done).await?;
    assert_eq!(scene.instance_group(ONE).as_deref(), Some("new"));
    scene.history().await.map(drop)
}

/// The damage that the library can't prevent.
#[tokio::test]
async fn an_overlap_can_orphan_what_a_late_operation_creates() -> Test {
    let scene = Scene::new("Database", Mode::Plain).await?;
    let first = Frozen::applying(&scene, "a").await?;
    scene.delete(ONE).await?;
    let _second = scene.operator()?;
    scene.wait(ONE).gone().await?;
    first.thaw().await?;
    Ok(eventually("the orphan", PATIENCE, || async { scene.instance_group(ONE).map(drop).context("none") })
        .await?)
}
