//! Applying children, and their health in the parent's status.

use crate::widget::*;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, PersistentVolumeClaim, Secret, ServiceAccount},
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PostParams},
};
use kube_conditions::{
    ChildOptions, Failure, Outcome, Pass,
    health::{Health, Verdict},
};
use kube_conditions_testkit::RbacRule;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::time::Duration;

pub(crate) fn child<C: DeserializeOwned>(name: &str, mut fields: Value) -> C {
    fields["metadata"]["name"] = name.into();
    serde_json::from_value(fields).unwrap()
}

pub(crate) fn config(data: Value) -> ConfigMap {
    child("config", json!({"data": data}))
}

pub(crate) fn deployment(name: &str) -> Deployment {
    let template =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    child(
        name,
        json!({"spec": {"replicas": 2, "selector": {"matchLabels": {"a": "b"}}, "template": template}}),
    )
}

impl Bench<'_> {
    pub(crate) fn api<C: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
    ) -> Api<C> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

#[tokio::test]
async fn an_unready_child_stops_no_other_and_its_complaint_rolls_up() -> Test {
    let bench = Bench::new().await?;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim: PersistentVolumeClaim = child("data", json!({"spec": spec}));
    let applying = async |pass: &mut Pass<Widget>| {
        pass.apply(&claim).await?;
        pass.apply(&deployment("web")).await?;
        done(pass).await
    };
    assert_eq!(
        row(&bench.after(applying).await?),
        "Ready=False/ChildNotReady Synced=True/ReconcileSuccess Reconciling=True/ChildNotReady"
    );

    let rollout = async |condition: Value| {
        let status = json!({"observedGeneration": 1, "replicas": 2, "readyReplicas": 2, "availableReplicas": 2, "conditions": [condition]});
        bench
            .api::<Deployment>()
            .patch_status("web", &Default::default(), &Patch::Merge(json!({"status": status})))
            .await?;
        bench.restart_pacing().await?;
        bench.after(applying).await
    };
    let held = rollout(json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "exceeded quota"})).await?;
    let complaint = message(&held, "Reconciling");
    assert!(
        ["Deployment web: 0 of 2", "exceeded quota", "PersistentVolumeClaim data"]
            .iter()
            .all(|part| complaint.contains(part)),
        "{complaint}"
    );
    let failed =
        rollout(json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}))
            .await?;
    assert_eq!(show(&failed, &["Synced", "Stalled"]), "Synced=False/ChildFailed Stalled=True/ChildFailed");

    let ignoring = async |pass: &mut Pass<Widget>| {
        pass.apply_with(&claim, ChildOptions::new().ignore_health()).await.and(done(pass).await)
    };
    assert!(bench.after(ignoring).await?.is("Ready", "True"));
    Ok(())
}

#[tokio::test]
async fn children_are_mirrored_and_summed_up_by_polarity_in_any_order() -> Test {
    let bench = Bench::new().await?;
    let well = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
    let mut children = ["a", "b", "c", "d", "e"].map(deployment);
    children[2].status = serde_json::from_value(well)?;
    for _ in 0..2 {
        children.reverse();
        bench.restart_pacing().await?;
        let stored = bench
            .after(async |pass| {
                pass.mirror(Available, &children[2]);
                pass.summarize(Broken, &children);
                Ok(Outcome::Done)
            })
            .await?;
        assert_eq!(
            show(&stored, &["Available", "example.com/Broken"]),
            "Available=True/Healthy example.com/Broken=True/NotAllReady"
        );
        let summary = message(&stored, "example.com/Broken");
        assert!(
            summary.starts_with("4 of 5 not ready: Deployment a: ") && summary.ends_with("; and 1 more"),
            "{summary}"
        );
    }
    assert_eq!(bench.writes("status")?, 1);
    Ok(())
}

#[tokio::test]
async fn a_child_in_another_namespace_needs_the_option_and_a_forbidden_one_is_retried() -> Test {
    let mut bench = Bench::new().await?;
    let mut far = config(json!({}));
    far.metadata.namespace = Some(bench.plane.namespace("far").await?);
    let refused = bench.after(async |pass| pass.apply(&far).await.and(Ok(Outcome::Done))).await?;
    assert!(message(&refused, "Stalled").contains("without_owner"), "{refused}");
    let (dynamic, kind): (DynamicObject, _) =
        (serde_json::from_value(json!(far))?, ApiResource::erase::<ConfigMap>(&()));
    let unowned = async |pass: &mut Pass<Widget>| {
        assert!(
            pass.apply_dynamic(&dynamic, &kind, ChildOptions::new().without_owner())
                .await?
                .owner_references()
                .is_empty()
        );
        pass.delete(&far).await.and(done(pass).await)
    };
    bench.pass(unowned).await??;

    let user = bench
        .plane
        .user("status", [RbacRule::new("test.example.com", &["widgets", "widgets/status"], &["*"])])
        .await?;
    bench.reporter = reporter(user.client()).build();
    let forbidden =
        bench.after(async |pass| pass.apply(&config(json!({}))).await.and(Ok(Outcome::Done))).await?;
    assert_eq!(
        show(&forbidden, &["Synced", "Reconciling"]),
        "Synced=False/ChildForbidden Reconciling=True/Retrying"
    );
    assert!(message(&forbidden, "Synced").contains("cannot patch resource \"configmaps\""), "{forbidden}");
    Ok(())
}

#[tokio::test]
async fn a_secrets_data_is_hidden_though_nobody_asked() -> Test {
    let (bench, log) = (Bench::new().await?, Log::capture());
    let fields = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{\"a\": Ωmega-hunter2}"}});
    let (invalid, valid): (Secret, Secret) =
        (child("bad", fields), child("good", json!({"data": {"key": "aHVudGVyMg=="}})));
    let refused = bench.after(async |pass| pass.apply(&invalid).await.and(Ok(Outcome::Done))).await?;
    assert_eq!(
        message(&refused, "Stalled"),
        "failed to apply Secret bad: the API server answered 422, data[.dockerconfigjson]: FieldValueInvalid \
         (its message is left out, since it may quote the Secret)"
    );
    let quoting = bench
        .after(async |pass| pass.apply(&valid).await.and(Err(Failure::from("sent hunter2, or aHVudGVyMg=="))))
        .await?;
    assert_eq!(message(&quoting, "Synced"), "sent [redacted], or [redacted]==");
    assert!(!(log.text() + &bench.notes(2).await?.concat()).contains("hunter2"));
    Ok(())
}

#[tokio::test]
async fn fields_of_an_earlier_release_go_once_they_are_taken_over() -> Test {
    let bench = Bench::new().await?;
    let as_manager = |name: &str| PostParams { field_manager: Some(name.into()), ..PostParams::default() };
    let mut made =
        bench.api().create(&as_manager("old"), &config(json!({"kept": "1", "dropped": "1"}))).await?;
    made.data.get_or_insert_default().insert("theirs".into(), "1".into());
    bench.api().replace("config", &as_manager("somebody"), &made).await?;
    let keys = async |options| {
        let applying = async |pass: &mut Pass<Widget>| {
            pass.apply_with(&config(json!({"kept": "1"})), options).await.and(done(pass).await)
        };
        bench.builder().build().reconcile(&bench.get().await?, applying).await?;
        Test::Ok(Vec::from_iter(
            bench.api::<ConfigMap>().get("config").await?.data.unwrap_or_default().into_keys(),
        ))
    };
    assert!(keys(ChildOptions::new().take_over("another")).await.is_err());
    assert_eq!(keys(ChildOptions::new().adopt()).await?, ["dropped", "kept", "theirs"]);
    assert_eq!(keys(ChildOptions::new().take_over("old")).await?, ["kept", "theirs"]);
    Ok(())
}

#[tokio::test]
async fn only_our_own_child_is_deleted() -> Test {
    let bench = Bench::new().await?;
    let deleting =
        async |pass: &mut Pass<Widget>| pass.delete(&config(json!({}))).await.and(done(pass).await);
    bench.pass(async |pass| pass.apply(&config(json!({}))).await.and(deleting(pass).await)).await??;
    bench.pass(deleting).await??;
    bench.api().create(&Default::default(), &config(json!({}))).await?;
    assert_eq!(show(&bench.after(deleting).await?, &["Stalled"]), "Stalled=True/ChildNotOwned");
    assert!(bench.api::<ConfigMap>().get_opt("config").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_secret_in_a_childs_complaint_is_hidden_though_it_is_registered_later() -> Test {
    let bench = Bench::new().await?;
    let secret = "correct horse ".repeat(30);
    let failing =
        json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": secret});
    let children = ["a", "b"].map(|name| Deployment {
        status: serde_json::from_value(json!({"observedGeneration": 1, "conditions": [failing]})).ok(),
        ..deployment(name)
    });
    let stored = bench
        .after(async |pass| {
            pass.summarize(Broken, &children);
            pass.redact(&secret);
            done(pass).await
        })
        .await?;
    let summary = message(&stored, "example.com/Broken");
    assert!(summary.contains("[redacted]") && !summary.contains("horse"), "{summary}");
    Ok(())
}

#[tokio::test]
async fn a_gate_that_a_failed_pass_did_not_reach_is_unknown_only_while_a_child_is_unready() -> Test {
    let bench = Bench::new().await?;
    bench.pass(done).await??;
    let well =
        bench.after(async |pass| pass.apply(&config(json!({}))).await.and(Err("a bug".into()))).await?;
    assert_eq!(show(&well, &["Ready"]), "Ready=True/Ready");
    let unready =
        bench.after(async |pass| pass.apply(&deployment("web")).await.and(Err("a bug".into()))).await?;
    assert_eq!(
        show(&unready, &["Available", "Ready"]),
        "Available=Unknown/NotEvaluated Ready=Unknown/NotEvaluated"
    );

    bench.restart_pacing().await?;
    let set_gate = async |pass: &mut Pass<Widget>| done(pass).await.map(drop);
    let panicked = bench.after(async |pass| pass.finally(async |_| panic!("a bug"), set_gate).await).await?;
    assert_eq!(
        show(&panicked, &["Available", "Synced"]),
        "Available=True/Running Synced=False/ReconcileError"
    );
    Ok(())
}

#[tokio::test]
async fn a_childs_complaint_shows_beside_the_authors_own_wait_and_times_out() -> Test {
    let mut bench = Bench::new().await?;
    let applying = |limit| {
        async move |pass: &mut Pass<Widget>| {
            pass.apply_with(&deployment("web"), ChildOptions::new().deadline(Duration::from_secs(limit)))
                .await?;
            Ok(Outcome::waiting("Warming", "the cache is cold"))
        }
    };
    assert!(delay(&bench.pass(applying(60)).await?) <= Duration::from_secs(61));
    assert!(
        message(&bench.stored().await?, "Reconciling").starts_with("the cache is cold; Deployment web: ")
    );
    skip(Duration::from_secs(61)).await;
    for _ in 0..2 {
        let late = bench.after(applying(60)).await?;
        assert_eq!(
            show(&late, &["Synced", "Reconciling"]),
            "Synced=False/ChildTimedOut Reconciling=True/Retrying"
        );
        bench.restart();
    }
    bench.resize(2).await?;
    assert!(bench.after(applying(60)).await?.is("Synced", "True"));
    Ok(())
}

#[tokio::test]
async fn an_authors_rule_decides_on_the_health_of_its_kind() -> Test {
    let mut bench = Bench::new().await?;
    let rule = |map: &ConfigMap| {
        Some(Verdict::custom("ours", Health::Failed, "Bad", map.data.as_ref()?.get("error")?))
    };
    bench.reporter = bench.builder().health_rule(rule).build();
    let applying =
        |data| async move |pass: &mut Pass<Widget>| pass.apply(&config(data)).await.and(done(pass).await);
    assert!(bench.after(applying(json!({}))).await?.is("Ready", "True"));
    assert_eq!(
        message(&bench.after(applying(json!({"error": "no"}))).await?, "Stalled"),
        "ConfigMap config: no"
    );
    Ok(())
}

#[tokio::test]
async fn a_child_goes_through_another_client_and_blocks_its_owners_deletion_if_asked() -> Test {
    let bench = Bench::new().await?;
    let remote = bench
        .plane
        .user("remote", [RbacRule::new("", &["serviceaccounts"], &["create", "patch", "get", "delete"])])
        .await?;
    let options = || ChildOptions::new().client(remote.client());
    let account: ServiceAccount = child("far", json!({"automountServiceAccountToken": false}));
    let applying = async |pass: &mut Pass<Widget>| {
        assert!(pass.apply_with(&account, options()).await?.owner_references().is_empty());
        pass.ensure_absent_with::<ServiceAccount>("far", options()).await?;
        let blocking =
            pass.apply_with(&config(json!({})), ChildOptions::new().block_owner_deletion()).await?;
        let as_read = pass.apply(&blocking).await?;
        assert_eq!(as_read.owner_references()[0].block_owner_deletion, Some(true));
        done(pass).await
    };
    bench.pass(applying).await??;
    assert!(bench.api::<ServiceAccount>().get_opt("far").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn another_parents_child_is_left_alone_also_by_a_new_process() -> Test {
    let mut bench = Bench::new().await?;
    let applying = async |pass: &mut Pass<Widget>| pass.apply(&config(json!({}))).await.and(done(pass).await);
    bench.reporter.reconcile(&bench.create("first").await?, applying).await?;
    for _ in 0..2 {
        bench.restart();
        let stalled = bench.after(applying).await?;
        assert!(
            message(&stalled, "Stalled")
                .starts_with("ConfigMap config is controlled by the Widget first, so")
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_child_that_another_parent_has_adopted_is_not_taken_back() -> Test {
    let bench = Bench::new().await?;
    let applying = async |pass: &mut Pass<Widget>| pass.apply(&config(json!({}))).await.and(done(pass).await);
    bench.pass(applying).await??;
    let disown = Patch::Merge(json!({"metadata": {"ownerReferences": null}}));
    bench.api::<ConfigMap>().patch("config", &Default::default(), &disown).await?;
    let adopting = async |pass: &mut Pass<Widget>| {
        pass.apply_with(&config(json!({})), ChildOptions::new().adopt()).await.and(done(pass).await)
    };
    bench.reporter.reconcile(&bench.create("second").await?, adopting).await?;
    assert_eq!(show(&bench.after(applying).await?, &["Stalled"]), "Stalled=True/ChildNotOwned");
    Ok(())
}
