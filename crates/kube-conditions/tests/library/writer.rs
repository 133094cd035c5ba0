//! The status writer, without the reporter.

use crate::widget::{Bench, ONE, PATIENCE, Test, skip};
use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Node, events::v1::Event, rbac::v1::ClusterRole},
    apimachinery::pkg::apis::meta::v1::Condition,
    jiff::Timestamp,
};
use kube::{Api, CustomResource, CustomResourceExt, api::Patch};
use kube_conditions::{ConditionList, Notice, Observation, StatusWriter, WriteErrorKind, Written};
use kube_conditions_testkit::{ControlPlane, Fault, FaultProxy, RbacRule, User, Wait, eventually};
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};
use std::time::Duration;

#[derive(CustomResource, Serialize, Deserialize, schemars::JsonSchema, Clone, Debug)]
#[kube(group = "test.example.com", version = "v1", kind = "Plain", namespaced, status = "PlainStatus")]
struct PlainSpec {
    size: u32,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema, Clone, Debug, Default)]
#[serde(rename_all = "camelCase")]
struct PlainStatus {
    #[serde(default, deserialize_with = "kube_conditions::plain::deserialize")]
    #[schemars(schema_with = "kube_conditions::plain::schema")]
    conditions: Vec<Condition>,
    observed_generation: Option<i64>,
    note: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parents: Vec<String>,
    /// Required by the schema, and never changed from its default.
    phase: String,
}

/// An object whose CRD lets other writers store fields that `PlainStatus` doesn't know.
async fn plain() -> Test<(Api<Plain>, Plain, StatusWriter)> {
    let (plane, mut crd) = (ControlPlane::shared().await?, json!(Plain::crd()));
    let status = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    status["x-kubernetes-preserve-unknown-fields"] = true.into();
    status["properties"]["conditions"]["items"]["x-kubernetes-preserve-unknown-fields"] = true.into();
    plane.install_crd(&from_value(crd)?).await?;
    let api = Api::namespaced(plane.client(), &plane.namespace("plain").await?);
    let object = api.create(&Default::default(), &Plain::new(ONE, PlainSpec { size: 1 })).await?;
    Ok((
        api,
        object,
        StatusWriter::new(may_write("test.example.com", "plains").await?.client(), "plain-operator"),
    ))
}

/// A user with the rights that the writer's documentation names.
pub(crate) async fn may_write(group: &str, resource: &str) -> Test<User> {
    let rules = [
        RbacRule::new(group, &[resource], &["get"]),
        RbacRule::new(group, &[&format!("{resource}/status")], &["patch"]),
        RbacRule::new("events.k8s.io", &["events"], &["create"]),
    ];
    Ok(ControlPlane::shared().await?.user("writer", rules).await?)
}

async fn another_writer() -> Test<StatusWriter> {
    Ok(StatusWriter::new(may_write("test.example.com", "plains").await?.client(), "other"))
}

async fn report(writer: &StatusWriter, object: &Plain, ready: bool, message: &str) -> Test<Written> {
    let generation = object.metadata.generation;
    let change = |status: &mut PlainStatus| {
        for ready in [!ready, ready] {
            status.conditions.set_condition(
                Observation::new("Ready", ready, "Seen").message(message),
                generation,
                Timestamp::MAX,
            );
        }
        status.observed_generation = generation;
    };
    Ok(writer.update(object, change).await?)
}

async fn status(api: &Api<Plain>) -> Test<Value> {
    Ok(Wait::on(api, ONE).until("the object", |_| true).await?.status().clone())
}

#[tokio::test]
async fn other_writers_data_survives_whole_and_a_flip_within_a_write_leaves_no_trace() -> Test {
    let (api, stale, writer) = plain().await?;
    let entry = |type_, time| json!({"type": type_, "status": "False", "reason": "R", "message": "", "lastTransitionTime": time, "severity": "Info"});
    let list = [
        entry("Far", "9999-12-31T23:59:59Z"),
        entry("Fine", "2020-01-01T00:00:00.5+02:00"),
        entry("Ready", "2020-01-01T00:00:00Z"),
    ];
    api.patch_status(
        ONE,
        &Default::default(),
        &Patch::Merge(json!({"status": {"conditions": list, "theirs": 1, "phase": ""}})),
    )
    .await?;

    assert_eq!(report(&writer, &stale, false, "request id: 1").await?, Written::Stored);
    let stored = status(&api).await?;
    assert_eq!(
        [&stored["conditions"][0], &stored["conditions"][1], &stored["theirs"]],
        [&list[0], &list[1], &json!(1)]
    );
    assert_eq!(stored["conditions"][2]["lastTransitionTime"], "2020-01-01T00:00:00Z");
    for object in [stale, api.get(ONE).await?] {
        assert_eq!(report(&writer, &object, false, "request id: 2").await?, Written::Unchanged);
    }
    Ok(())
}

#[tokio::test]
async fn a_late_write_reaches_neither_a_newer_generation_nor_a_successor() -> Test {
    let (api, old, writer) = plain().await?;
    let other = another_writer().await?;
    let newer = api.patch(ONE, &Default::default(), &Patch::Merge(json!({"spec": {"size": 2}}))).await?;
    report(&other, &newer, true, "").await?;
    assert_eq!(report(&writer, &old, false, "").await?, Written::Superseded);

    api.delete(ONE, &Default::default()).await?;
    api.create(&Default::default(), &Plain::new(ONE, PlainSpec { size: 1 })).await?;
    assert_eq!(report(&other, &newer, false, "").await?, Written::Gone);
    assert!(status(&api).await?.is_null());
    Ok(())
}

#[tokio::test]
async fn a_loop_is_deferred_and_its_last_change_is_stored() -> Test {
    let (api, _, writer) = plain().await?;
    let mut written = Vec::new();
    for note in ["a", "b"] {
        written.push(
            writer
                .update(&api.get(ONE).await?, |status| status.note.get_or_insert_default().push_str(note))
                .await?,
        );
    }
    assert_eq!(written, [Written::Stored, Written::Deferred]);
    Wait::on(&api, ONE).until("the deferred change", |version| version.status()["note"] == "ab").await?;
    assert_eq!(writer.update(&api.get(ONE).await?, |status| status.note = None).await?, Written::Deferred);
    writer.flush().await?;
    assert!(status(&api).await?["note"].is_null());
    Ok(())
}

#[tokio::test]
async fn a_condition_on_a_built_in_kind_is_sent_once_whatever_the_server_drops() -> Test {
    let bench = Bench::new().await?;
    let (nodes, deployments) = (
        Api::<Node>::all(bench.client.clone()),
        Api::<Deployment>::namespaced(bench.client.clone(), &bench.namespace),
    );
    let beat = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2020-01-01T00:00:00Z", "lastTransitionTime": null});
    nodes
        .create(
            &Default::default(),
            &from_value(json!({"metadata": {"name": bench.namespace}, "status": {"conditions": [beat]}}))?,
        )
        .await?;
    let template =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": template});
    deployments
        .create(&Default::default(), &from_value(json!({"metadata": {"name": ONE}, "spec": spec}))?)
        .await?;

    let seen = || Observation::new("example.com/Checked", true, "Checked");
    for expected in [Written::Stored, Written::Unchanged] {
        let writer = StatusWriter::new(may_write("", "nodes").await?.client(), "checker");
        assert_eq!(writer.set_condition(&nodes.get(&bench.namespace).await?, seen()).await?, expected);
        let writer = StatusWriter::new(may_write("apps", "deployments").await?.client(), "checker");
        assert_eq!(writer.set_condition(&deployments.get(ONE).await?, seen()).await?, expected);
        let invalid =
            writer.set_condition(&bench.get().await?, Observation::new("not valid", true, "Checked")).await;
        assert_eq!(invalid.unwrap_err().kind(), WriteErrorKind::Refused);
    }
    assert_eq!(
        *Wait::on(&nodes, &bench.namespace)
            .until("it", |node| node.is("example.com/Checked", "True"))
            .await?
            .condition("Ready"),
        beat
    );
    Ok(())
}

#[tokio::test]
async fn events_for_a_name_with_a_colon_are_accepted_cut_and_limited() -> Test {
    let plane = ControlPlane::shared().await?;
    let role = Api::<ClusterRole>::all(plane.client()).get("system:basic-user").await?;
    let writer = StatusWriter::new(may_write("", "nodes").await?.client(), "auditor");
    (0..100).for_each(|_| {
        writer.publish(&role, Notice::warning("é".to_owned() + &"R".repeat(200), "é".repeat(1000)))
    });
    let (events, regarding) = (
        Api::<Event>::namespaced(plane.client(), "default"),
        kube::api::ListParams::default().fields("regarding.kind=ClusterRole"),
    );
    let burst =
        || async { events.list(&regarding).await?.items.get(19).map(drop).ok_or(anyhow::anyhow!("fewer")) };
    eventually("a burst of events", PATIENCE, burst).await?;
    writer.flush().await?;
    assert_eq!(events.list(&regarding).await?.items.len(), 20);
    Ok(())
}

#[tokio::test]
async fn a_loop_is_paced_also_when_each_reconcile_makes_two_calls() -> Test {
    let (api, _, writer) = plain().await?;
    let mut written = Vec::new();
    for note in ["a", "b"] {
        let object = api.get(ONE).await?;
        written.push(report(&writer, &object, true, "").await?);
        written.push(writer.update(&object, |status| status.note = Some(note.into())).await?);
    }
    assert_eq!(written, [Written::Stored, Written::Stored, Written::Unchanged, Written::Deferred]);
    Ok(())
}

#[tokio::test]
async fn an_edit_never_replaces_a_value_that_has_changed_since() -> Test {
    let (api, object, writer) = plain().await?;
    let other = another_writer().await?;
    let first = |status: &mut PlainStatus| (status.parents, status.phase) = (vec!["a".into()], "Up".into());
    assert_eq!(writer.update(&object, first).await?, Written::Stored);
    let push = |status: &mut PlainStatus| status.parents.push("b".into());
    let contended = other.update(&object, push).await.unwrap_err();
    assert!(
        contended.kind() == WriteErrorKind::Contended && contended.to_string().contains("status.parents")
    );

    assert_eq!(other.update(&object, push).await?, Written::Stored);
    // Its copy has no status, and the defaults of its type must not undo the others' fields.
    another_writer().await?.update(&object, |status| status.note = Some("mine".into())).await?;
    let stored = status(&api).await?;
    assert_eq!(
        json!([stored["parents"], stored["phase"], stored["note"]]),
        json!([["a", "b"], "Up", "mine"])
    );
    Ok(())
}

#[tokio::test]
async fn a_version_that_went_backwards_or_stays_behind_is_read_again() -> Test {
    let (api, first, writer) = plain().await?;
    let note = |status: &mut PlainStatus| status.note = Some("a".into());
    let wipe = Patch::Merge(json!({"status": {"note": null}}));
    writer.update(&first, note).await?;

    // After a restore of etcd, this is how the object looks from here.
    api.patch_status(ONE, &Default::default(), &wipe).await?;
    skip(Duration::from_secs(31)).await;
    assert_eq!(writer.update(&first, note).await?, Written::Stored);
    let mut restored = api.patch_status(ONE, &Default::default(), &wipe).await?;
    restored.metadata.resource_version = Some("1".into());
    assert_eq!(writer.update(&restored, note).await?, Written::Stored);
    Ok(())
}

#[tokio::test]
async fn a_deferred_change_outlives_a_later_call_that_fails_or_is_dropped() -> Test {
    for fault in [Fault::Refuse(403), Fault::Hold] {
        let (api, _, _) = plain().await?;
        let proxy = FaultProxy::start_as(&may_write("test.example.com", "plains").await?).await?;
        let writer = StatusWriter::new(proxy.client(), "plain-operator");
        for (note, written) in [("a", Written::Stored), ("b", Written::Deferred)] {
            let set = |status: &mut PlainStatus| status.note = Some(note.into());
            assert_eq!(writer.update(&api.get(ONE).await?, set).await?, written);
        }
        let (object, write) = (api.get(ONE).await?, proxy.on_next("PATCH", "/status", fault));
        tokio::select! {
            written = report(&writer, &object, true, "") => assert!(written.is_err()),
            hit = write.hit(), if fault == Fault::Hold => hit?,
        }
        writer.flush().await?;
        assert_eq!(status(&api).await?["note"], "b", "after {fault:?}");
    }
    Ok(())
}

#[tokio::test]
async fn an_event_can_be_published_from_a_thread_outside_the_runtime() -> Test {
    let (api, object, writer) = plain().await?;
    let events = Api::<Event>::namespaced(api.into_client(), object.metadata.namespace.as_deref().unwrap());
    let publish = || writer.publish(&object, Notice::normal("Rotated", "from a thread"));
    assert!(std::thread::scope(|scope| scope.spawn(publish).join()).is_ok());
    writer.flush().await?;
    assert_eq!(events.list(&Default::default()).await?.items.len(), 1);
    Ok(())
}

#[tokio::test]
async fn after_an_edit_a_message_with_another_id_shows_though_conditions_have_no_generation() -> Test {
    let (api, _, writer) = plain().await?;
    for (size, id) in
        [(2, "3f2a9c1e-77aa-4b1c-9d3e-0a1b2c3d4e5f"), (3, "deadbeef-1234-4abc-8def-abcdefabcdef")]
    {
        let edited =
            api.patch(ONE, &Default::default(), &Patch::Merge(json!({"spec": {"size": size}}))).await?;
        let seen = Observation::new("Ready", false, "NotFound").message(format!("no network {id}"));
        writer
            .update(&edited, |status| _ = status.conditions.set_condition(seen, None, Timestamp::now()))
            .await?;
        assert_eq!(status(&api).await?["conditions"][0]["message"], format!("no network {id}"));
    }
    Ok(())
}

#[tokio::test]
async fn two_writers_that_disagree_are_paced() -> Test {
    let (api, _, writer) = plain().await?;
    let (writers, mut stored) = ([(writer, true), (another_writer().await?, false)], 0);
    for (writer, ready) in writers.iter().cycle().take(60) {
        stored += usize::from(report(writer, &api.get(ONE).await?, *ready, "").await? == Written::Stored);
    }
    assert!((2..=30).contains(&stored), "{stored} writes");
    Ok(())
}

#[tokio::test]
async fn a_message_that_the_closure_cuts_keeps_no_piece_of_a_secret() -> Test {
    const SECRET: &str = "Zq7vK2mX9pL4wR8tB3nY6cH1";
    let (api, object, writer) = plain().await?;
    let mut redactor = kube_conditions::Redactor::new();
    redactor.add(SECRET);
    report(&writer.with_redactor(redactor), &object, false, &SECRET.repeat(2000)).await?;
    let stored = status(&api).await?.to_string();
    assert!(stored.contains("[cut]") && (0..=16).all(|at| !stored.contains(&SECRET[at..at + 8])), "{stored}");
    Ok(())
}

#[tokio::test]
async fn a_long_secret_leaves_most_of_a_message_that_the_closure_cuts() -> Test {
    let mut rng = fastrand::Rng::with_seed(1);
    let token = String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(3000));
    let (api, object, writer) = plain().await?;
    let mut redactor = kube_conditions::Redactor::new();
    redactor.add(&token);
    let words = "no luck. ".repeat(150);
    report(&writer.with_redactor(redactor), &object, false, &format!("First: {words}{token}{words}Last"))
        .await?;
    let stored = status(&api).await?.to_string();
    assert!(stored.contains("First: no luck") && stored.contains("no luck. Last"), "{stored}");
    assert!((0..2992).all(|at| !stored.contains(&token[at..at + 8])), "{stored}");
    Ok(())
}
