//! What an existing status may need: external, optional and named types, computed fields, and a pause of its own.

use crate::{
    widget::{ONE, PATIENCE, Test, message, row, show, skip},
    writer::may_write,
};
use ClusterCondition::*;
use kube::{
    Api, CustomResource,
    api::Patch,
    core::DeserializeGuard,
    runtime::{reflector, watcher},
};
use kube_conditions::{
    CommonStatus, ConditionList, ConditionType, Failure, HasCommonStatus, Operator, Outcome, Pass,
    Reconciler, Redactor, StatusReporter, StatusReporterBuilder, StatusWriter, Written,
};
use kube_conditions_testkit::{
    ControlPlane, HistoryRecorder, ObjectVersion, RbacRule, User, Wait, eventually,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};
use std::{sync::Arc, time::Duration};

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
#[kube(group = "test.example.com", version = "v1", kind = "Cluster", namespaced, status = "ClusterStatus")]
struct ClusterSpec {
    size: u32,
    paused: bool,
}

#[derive(ConditionType, Clone, Copy, Debug)]
enum ClusterCondition {
    #[condition(external, gates_ready)]
    Seeded,
    #[condition(optional, gates_ready)]
    Encrypted,
    #[condition(prefix = "Pod-", gates_ready)]
    Pod,
    Observed,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
struct ClusterStatus {
    #[serde(flatten)]
    common: CommonStatus<ClusterCondition>,
    /// The first letters of the types that are True.
    #[schemars(length(max = 12))]
    summary: Option<String>,
}

fn summary(status: &ClusterStatus) -> String {
    let is_true = |type_: &&str| status.conditions().is_true(type_) && *type_ != "Seeded";
    status.conditions().iter().map(|entry| entry.type_()).filter(is_true).map(|type_| &type_[..1]).collect()
}

struct Clusters;

impl Reconciler for Clusters {
    type Kind = Cluster;

    async fn apply(&self, _: Arc<Cluster>, _: &mut Pass<Cluster>) -> Result<Outcome, Failure> {
        Ok(Outcome::Done)
    }

    fn configure(&self, builder: StatusReporterBuilder<Cluster>) -> StatusReporterBuilder<Cluster> {
        builder
            .pause_when("spec.paused", |cluster| cluster.spec.paused)
            .computed_fields(|status| status.summary = Some(summary(status)))
    }
}

struct Scene {
    namespace: String,
    api: Api<Cluster>,
    operator: User,
    reporter: StatusReporter<Cluster>,
    /// Somebody else's, with its own rights.
    job: StatusWriter,
}

impl Scene {
    async fn new() -> Test<Self> {
        let plane = ControlPlane::shared().await?;
        plane.install_crd(&kube_conditions::crd::<Cluster>()).await?;
        let namespace = plane.namespace("contracts").await?;
        let api = Api::namespaced(plane.client(), &namespace);
        api.create(&Default::default(), &Cluster::new(ONE, ClusterSpec::default())).await?;
        let rights = [
            RbacRule::new("test.example.com", &["clusters"], &["get", "list", "watch", "patch"]),
            RbacRule::new("test.example.com", &["clusters/status"], &["patch"]),
            RbacRule::new("events.k8s.io", &["events"], &["create"]),
        ];
        let operator = plane.user("operator", rights).await?;
        let reporter = Clusters.configure(StatusReporter::builder(operator.client(), "operator")).build();
        let job = StatusWriter::new(may_write("test.example.com", "clusters").await?.client(), "job");
        Ok(Self { namespace, api, operator, reporter, job })
    }

    /// With the external gate set for all generations.
    async fn seeded() -> Test<Self> {
        let scene = Self::new().await?;
        scene
            .job
            .set_condition_for_all_generations(&scene.api.get(ONE).await?, Seeded.is(true, "Done"))
            .await?;
        Ok(scene)
    }

    async fn edit(&self, spec: Value) -> Test {
        self.api.patch(ONE, &Default::default(), &Patch::Merge(json!({"spec": spec}))).await?;
        Ok(())
    }

    /// The object after an edit and a pass, so that no pacing holds the write back.
    async fn after(
        &self,
        apply: impl FnOnce(&mut Pass<Cluster>) -> Result<Outcome, Failure>,
    ) -> Test<ObjectVersion> {
        self.edit(json!({"size": self.api.get(ONE).await?.spec.size + 1})).await?;
        self.reporter.reconcile(&self.api.get(ONE).await?, async |pass| apply(pass)).await.ok();
        Ok(self.wait().until("the object", |_| true).await?)
    }

    fn wait(&self) -> Wait {
        Wait::on(&self.api, ONE)
    }
}

fn pods(version: &ObjectVersion) -> Vec<&str> {
    let types =
        version.status()["conditions"].as_array().into_iter().flatten().filter_map(|it| it["type"].as_str());
    types.filter(|type_| type_.starts_with("Pod-")).collect()
}

fn set_pods(pass: &mut Pass<Cluster>, names: &[&str]) {
    names.iter().for_each(|name| pass.set(Pod.is(true, "Running").named(name)));
}

fn is_in_step(version: &ObjectVersion) -> bool {
    let status: ClusterStatus = from_value(version.status().clone()).unwrap();
    status.summary.clone().unwrap_or_default() == summary(&status)
}

#[tokio::test]
async fn ready_follows_an_external_gate_which_the_reporter_never_writes() -> Test {
    let scene = Scene::new().await?;
    let recorder = HistoryRecorder::all(&scene.api).await?;
    let operator = Operator::new("operator")
        .without_lease()
        .client(scene.operator.client())
        .namespaces([&scene.namespace]);
    let operator = tokio::spawn(operator.reconciler(Clusters).shutdown_on(std::future::pending()).run());
    let first = scene.wait().condition("Ready", "Unknown").await?;
    assert_eq!((message(&first, "Ready"), first.is("Seeded", "absent")), ("Seeded was not set yet", true));

    let mut entries = vec![Value::Null];
    for (good, ready) in
        [(false, "False/Failed"), (true, "True/Ready"), (false, "False/Failed"), (true, "True/Ready")]
    {
        scene.job.set_condition(&scene.api.get(ONE).await?, Seeded.when(good, "Done", "Failed")).await?;
        let followed =
            scene.wait().until(ready, |it| show(it, &["Ready"]) == format!("Ready={ready}")).await?;
        entries.push(followed.condition("Seeded").clone());
    }
    scene.edit(json!({"size": 2})).await?;
    let edited = scene.wait().until("the edit", |it| it.is_current("Reconciling")).await?;
    assert_eq!(row(&edited), "Ready=True/Ready Synced=True/ReconcileSuccess Reconciling=True/GateNotMet");
    assert_eq!(message(&edited, "Reconciling"), "Seeded was not evaluated for this generation");
    operator.abort();

    let history = recorder.history().await?;
    let mut stored: Vec<_> = history.versions().iter().map(|it| it.condition("Seeded").clone()).collect();
    stored.dedup();
    assert_eq!(stored, entries);
    history.assert_status_written_at_most(1 + 4 * 2 + 1);
    history.assert_no_lint_findings();
    Ok(())
}

#[tokio::test]
async fn a_job_that_read_the_object_long_ago_stores_its_field_and_sets_its_gate_for_good() -> Test {
    let scene = Scene::new().await?;
    let old = scene.api.get(ONE).await?;
    scene.job.set_condition(&old, Seeded.is(true, "Done")).await?;
    assert!(scene.after(|_| Ok(Outcome::Done)).await?.is("Reconciling", "True"));
    assert_eq!(
        scene.job.set_condition_for_all_generations(&old, Seeded.is(true, "Done")).await?,
        Written::Stored
    );
    assert!(scene.after(|_| Ok(Outcome::Done)).await?.is("Reconciling", "absent"));

    assert_eq!(
        scene.job.edit(&old, |status: &mut Value| status["summary"] = "job".into()).await?,
        Written::Stored
    );
    let late = scene.job.edit(&old, |status: &mut Value| status["observedGeneration"] = 1.into()).await?;
    assert_eq!(late, Written::Superseded);
    Ok(())
}

#[tokio::test]
async fn an_operators_own_gate_is_quoted_as_its_redactor_left_it() -> Test {
    let mut scene = Scene::seeded().await?;
    let builder = StatusReporter::builder(scene.operator.client(), "operator");
    scene.reporter = builder.redactor(Redactor::new().without_patterns()).build();
    let after = scene
        .after(|pass| {
            pass.set(Encrypted.is(false, "NoKey").message("password=Shard-7x9 has no owner"));
            Ok(Outcome::Done)
        })
        .await?;
    assert_eq!(message(&after, "Ready"), "password=Shard-7x9 has no owner");
    Ok(())
}

#[tokio::test]
async fn an_odd_external_entry_is_left_as_it_is_and_its_words_are_redacted_where_they_are_quoted() -> Test {
    let scene = Scene::new().await?;
    let odd = json!({"type": "Seeded", "status": "False", "reason": "Refused", "message": "at https://me:hunter2@example.com",
        "lastTransitionTime": "9999-12-31T23:59:59Z", "observedGeneration": 99});
    scene
        .api
        .patch_status(ONE, &Default::default(), &Patch::Merge(json!({"status": {"conditions": [odd]}})))
        .await?;
    let after = scene
        .after(|pass| {
            pass.set(Seeded.is(true, "Mine"));
            Ok(Outcome::Done)
        })
        .await?;
    assert_eq!((after.condition("Seeded"), show(&after, &["Ready"])), (&odd, "Ready=False/Refused".into()));
    assert_eq!(after.status().to_string().matches("hunter2").count(), 1, "{after}");
    Ok(())
}

#[tokio::test]
async fn an_optional_type_is_absent_until_set_and_gates_only_while_it_is_there() -> Test {
    let scene = Scene::seeded().await?;
    let after = async |change: fn(&mut Pass<Cluster>)| {
        let version = scene
            .after(|pass| {
                change(pass);
                Ok(Outcome::Done)
            })
            .await?;
        Test::Ok(show(&version, &["Encrypted", "Observed", "Ready"]))
    };
    let off = "Encrypted absent Observed=Unknown/Pending Ready=True/Ready";
    let bad = "Encrypted=False/NoKey Observed=Unknown/Pending Ready=False/NoKey";
    assert_eq!(after(|_| {}).await?, off);
    assert_eq!(after(|pass| pass.set(Encrypted.is(false, "NoKey"))).await?, bad);
    assert_eq!(after(|pass| pass.unset(Observed)).await?, bad);
    assert_eq!(after(|pass| pass.unset(Encrypted)).await?, off);
    Ok(())
}

#[tokio::test]
async fn named_types_come_and_go_with_what_a_pass_sets_and_a_failed_pass_removes_none() -> Test {
    let scene = Scene::seeded().await?;
    let after = async |names: &[&str], result: Result<Outcome, Failure>| {
        scene
            .after(|pass| {
                set_pods(pass, names);
                result
            })
            .await
    };
    assert_eq!(pods(&after(&["0", "1", "2"], Ok(Outcome::Done)).await?), ["Pod-0", "Pod-1", "Pod-2"]);
    assert_eq!(pods(&after(&["3"], Err("it broke".into())).await?), ["Pod-0", "Pod-1", "Pod-2", "Pod-3"]);
    assert_eq!(pods(&after(&[], Err(Failure::waiting("Later", ""))).await?).len(), 4);
    assert_eq!(pods(&scene.after(|_| panic!("a bug")).await?).len(), 4);
    assert_eq!(pods(&after(&["1"], Ok(Outcome::waiting("Later", ""))).await?), ["Pod-1"]);

    let long = "x".repeat(400);
    let odd = after(&["a b", "a/b", "", "é", "a-", &long], Ok(Outcome::Done)).await?;
    assert_eq!((pods(&odd).len(), row(&odd)), (6, "Ready=True/Ready Synced=True/ReconcileSuccess".into()));
    assert_eq!(pods(&odd)[2], "Pod-811c9dc5");

    let one_is_down = scene
        .after(|pass| {
            pass.set(Pod.is(true, "Unnamed"));
            let conditions = pass.status_mut().common.conditions_mut();
            conditions.set_condition(Pod.is(true, "Edited").named(8), None, Default::default());
            pass.set(Pod.is(false, "Crashed").named(7));
            Ok(Outcome::Done)
        })
        .await?;
    assert_eq!(
        (pods(&one_is_down), message(&one_is_down, "Ready")),
        (vec!["Pod-7"], "Pod-7 is False: Crashed")
    );
    Ok(())
}

#[tokio::test]
async fn a_computed_field_agrees_with_the_conditions_whoever_writes() -> Test {
    let scene = Scene::seeded().await?;
    let recorder = HistoryRecorder::all(&scene.api).await?;
    scene.after(|_| Ok(Outcome::Done)).await?;
    scene.after(|_| Err(Failure::terminal("Bad", ""))).await?;
    scene.after(|_| panic!("a bug")).await?;
    scene.after(|pass| Ok(pass.operation("Grow", async |_| Ok(())))).await?;
    scene.wait().condition("LastAsyncOperation", "True").await?;
    scene.edit(json!({"paused": true})).await?;
    scene.after(|_| Ok(Outcome::Done)).await?;

    let history = recorder.history().await?;
    history.assert_always("the summary is in step", is_in_step);
    assert_eq!(history.status_writes(), 6);
    Ok(())
}

#[tokio::test]
async fn a_fault_in_a_computed_field_does_not_keep_the_conditions_from_being_stored() -> Test {
    let mut scene = Scene::seeded().await?;
    let too_long = scene
        .after(|pass| {
            set_pods(pass, &Vec::from_iter("abcdefghijklm".split_terminator("").skip(1)));
            Ok(Outcome::Done)
        })
        .await?;
    assert_eq!(show(&too_long, &["Synced"]), "Synced=False/StatusRefused");
    assert!(message(&too_long, "Synced").contains("status.summary"), "{too_long}");

    scene.reporter = StatusReporter::builder(scene.operator.client(), "operator")
        .computed_fields(|_| panic!("a bug"))
        .build();
    assert!(scene.after(|_| Ok(Outcome::Done)).await?.is("Synced", "True"));
    Ok(())
}

#[tokio::test]
async fn a_field_of_the_spec_pauses_as_the_annotation_does() -> Test {
    let scene = Scene::seeded().await?;
    let (end, ended) = tokio::sync::oneshot::channel::<()>();
    let running = scene.after(|pass| Ok(pass.operation("Grow", async |_| Ok(ended.await?)))).await?;
    scene.edit(json!({"paused": true})).await?;
    let must_not_run = async |_: &mut Pass<Cluster>| Err("it ran".into());
    scene
        .reporter
        .reconcile_with_cleanup(&scene.api.get(ONE).await?, "example.com/it", must_not_run, must_not_run)
        .await?;
    end.send(()).ok();
    let paused = scene.wait().until("the outcome", |it| it.is("LastAsyncOperation", "True")).await?;
    assert_eq!(message(&paused, "Paused"), "Nothing is reconciled while spec.paused pauses it");
    assert_eq!(paused.status()["observedGeneration"], running.status()["observedGeneration"]);
    assert!(paused.json()["metadata"]["finalizers"].is_null());

    scene.edit(json!({"paused": false})).await?;
    let resumed = scene.after(|_| Ok(Outcome::Done)).await?;
    assert_eq!(show(&resumed, &["Paused", "Ready"]), "Paused absent Ready=True/Ready");
    Ok(())
}

#[tokio::test]
async fn a_store_of_guarded_objects_frees_the_state_of_one_that_is_gone() -> Test {
    let scene = Scene::new().await?;
    let (store, mut cache) = reflector::store::<DeserializeGuard<Cluster>>();
    let object = DeserializeGuard(Ok(scene.api.get(ONE).await?));
    cache.apply_watcher_event(&watcher::Event::Apply(object.clone()));
    scene.reporter.use_guarded_store(store);
    scene.after(|_| Ok(Outcome::Done)).await?;
    assert_eq!(scene.reporter.tracked_objects(), 1);

    cache.apply_watcher_event(&watcher::Event::Delete(object));
    skip(Duration::from_secs(5)).await;
    let is_freed = || async { (scene.reporter.tracked_objects() == 0).then_some(()).ok_or("it is tracked") };
    Ok(eventually("the sweep", PATIENCE, is_freed).await?)
}

#[test]
fn the_annotation_tells_the_kinds_of_types_apart() {
    let text = kube_conditions::Declaration::of::<ClusterCondition>().to_string();
    let types = &serde_json::from_str::<Value>(&text).unwrap()["types"];
    assert_eq!([&types[0]["external"], &types[1]["optional"], &types[2]["prefix"]], [true; 3]);
    assert_eq!(types[3], json!({"name": "Observed", "polarity": "positive", "gatesReady": false}));
}
