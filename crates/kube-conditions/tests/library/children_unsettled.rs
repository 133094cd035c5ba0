//! Children that don't settle, under `Operator`: fights, denials, and making them again.

use crate::{children::*, running::*, widget::*};
use futures::TryStreamExt;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, ResourceQuota, Secret},
};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams, PropagationPolicy::Background},
    runtime::{WatchStreamExt, watcher},
};
use kube_conditions::{ChildOptions, Pass};
use kube_conditions_testkit::{Fault, HistoryRecorder};
use serde_json::{Value, json};
use std::time::Duration;

fn frozen(widget: &Widget) -> ConfigMap {
    child("config", json!({"immutable": true, "data": {"size": widget.spec.size.to_string()}}))
}

fn recreating() -> ChildOptions {
    ChildOptions::new().recreate_if_immutable(Background).ignore_health()
}

const RECREATE: Step = step!(|widget, pass| pass.apply_with(&frozen(&widget), recreating()).await?);

fn stateful_set(mut spec: Value, storage: &str) -> StatefulSet {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}});
    let deployment = json!(deployment("db").spec);
    (spec["selector"], spec["template"]) = (deployment["selector"].clone(), deployment["template"].clone());
    spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    child("db", json!({"spec": spec}))
}

fn on_config_maps(operation: &str) -> Value {
    json!({"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["configmaps"]}]})
}

#[tokio::test]
async fn a_fight_over_a_child_is_paced_and_named_until_it_ends() -> Test {
    let bench = bench_with_controllers!();
    let _operator = bench.run(step!(|_, pass| pass.apply(&config(json!({"key": "ours"}))).await?));
    bench.until_done(ONE).await?;
    let (maps, log) = (bench.api::<ConfigMap>(), bench.plane.audit_log().starting_now()?);
    let recorder = HistoryRecorder::object(&bench.api, ONE).await?;
    let (as_rival, theirs) = (PatchParams::apply("rival"), Patch::Merge(json!({"data": {"key": "theirs"}})));
    let changes =
        watcher(maps.clone(), watcher::Config::default().fields("metadata.name=config")).applied_objects();
    let rival = changes.try_for_each(async |_| {
        let _may_conflict = maps.patch("config", &as_rival, &theirs).await;
        Ok(())
    });
    let complaint = tokio::join!(
        tokio::time::timeout(Duration::from_secs(15), rival),
        bench.until_failed(ONE, "ChildContested")
    )
    .1?;
    let applies = bench
        .requests(&log)?
        .iter()
        .filter(|it| it.resource() == Some("configmaps") && it.is_write())
        .count();
    assert!(applies <= 12, "{applies}");
    assert!(
        complaint.starts_with("ConfigMap config: the field manager rival keeps changing data.key,"),
        "{complaint}"
    );

    bench.until_done(ONE).await?;
    assert_eq!(json!(maps.get("config").await?.data), json!({"key": "ours"}));
    recorder.history().await?.assert_went("Synced", &["True", "False", "True"]);
    Ok(())
}

#[tokio::test]
async fn a_child_whose_other_fields_change_all_the_time_is_no_failure() -> Test {
    let mut bench = Bench::new().await?;
    let proxy = bench.behind_proxy().await?;
    let apply =
        async |pass: &mut Pass<Widget>| pass.apply(&config(json!({"key": "1"}))).await.and(done(pass).await);
    bench.pass(apply).await??;
    for (key, applies) in [("theirs", 0), ("key", 1)] {
        let edit = Patch::Merge(json!({"data": {key: "2"}}));
        bench.api::<ConfigMap>().patch("config", &Default::default(), &edit).await?;
        let conflicts = [409; 2].map(|code| proxy.on_next("PATCH", "/config", Fault::Refuse(code)));
        let writes = bench.writes("configmaps")?;
        bench.pass(apply).await??;
        assert!(conflicts.iter().all(|conflict| conflict.was_hit()));
        assert_eq!(bench.writes("configmaps")? - writes, applies);
        assert_eq!(json!(bench.api::<ConfigMap>().get("config").await?.data)["key"], "1");
    }
    Ok(())
}

#[tokio::test]
async fn a_child_that_met_an_outage_is_retried_soon_although_another_stalls_the_parent() -> Test {
    let mut bench = Bench::new().await?;
    let proxy = bench.behind_proxy().await?;
    let children = [child("Invalid!", json!({})), config(json!({}))];
    let apply = async |pass: &mut Pass<Widget>| pass.apply_all(&children).await.and(done(pass).await);
    let _outage = [500; 3].map(|code| proxy.on_next("PATCH", "/config", Fault::Refuse(code)));
    let passed = bench.pass(apply).await?;
    assert!(delay(&passed) < Duration::from_secs(60), "{passed:?}");
    assert!(bench.stored().await?.is("Stalled", "True"));
    assert!(delay(&bench.pass(apply).await?) > Duration::from_secs(60));
    Ok(())
}

#[tokio::test]
async fn the_denial_of_a_dry_run_does_not_leak_a_secret() -> Test {
    let bench = bench_with_controllers!();
    let secrets = bench.api::<Secret>();
    secrets.create(&Default::default(), &child("login", json!({"stringData": {"user": "app"}}))).await?;
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]}]);
    let rule = json!({"expression": "!('password' in object.data)", "messageExpression": "'too weak: ' + object.data.password"});
    let weak = Patch::Merge(json!({"stringData": {"password": "1"}}));
    let is_denied = async || secrets.patch("login", &PatchParams::default().dry_run(), &weak).await.is_err();
    let policy = json!({"matchConstraints": {"resourceRules": rules}, "validations": [rule]});
    bench.admit("Validating", policy, is_denied).await?;
    let _operator = bench.run(step!(|_, pass| {
        // With the Secret cached, the dry run of the adoption is the first request that has the password.
        pass.get::<Secret>("login").await?;
        let login: Secret = child("login", json!({"stringData": {"password": "Zq7wXk2pLm9vRt4n"}}));
        pass.apply_with(&login, ChildOptions::new().adopt()).await?
    }));
    let denial = bench.until_failed(ONE, "ChildForbidden").await?;
    assert!(denial.contains("too weak: [redacted]"), "{denial}");
    Ok(())
}

#[tokio::test]
async fn a_denial_is_retried_whatever_its_words() -> Test {
    let bench = bench_with_controllers!();
    let _operator = bench.run(step!(|widget, pass| {
        pass.apply_with(&config(json!({"size": widget.spec.size.to_string()})), recreating()).await?
    }));
    bench.until_done(ONE).await?;
    let maps = bench.api::<ConfigMap>();
    let child = maps.get("config").await?;
    let rule = json!({"expression": "'thaw' in namespaceObject.metadata.labels", "message": "data cannot be changed during the freeze"});
    let is_denied = async || {
        maps.patch("config", &PatchParams::default().dry_run(), &Patch::Merge(json!({}))).await.is_err()
    };
    bench
        .admit(
            "Validating",
            json!({"matchConstraints": on_config_maps("UPDATE"), "validations": [rule]}),
            is_denied,
        )
        .await?;
    bench.resize(1).await?;
    assert!(
        bench.until_failed(ONE, "ChildForbidden").await?.ends_with("cannot be changed during the freeze")
    );
    assert_eq!(maps.get("config").await?, child);

    let thaw = Patch::Merge(json!({"metadata": {"labels": {"thaw": ""}}}));
    let namespaces = kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(bench.client.clone());
    namespaces.patch(&bench.namespace, &Default::default(), &thaw).await?;
    bench.until_done(ONE).await?;
    assert_eq!(maps.get("config").await?.uid(), child.uid());
    Ok(())
}

#[tokio::test]
async fn a_child_is_made_again_once_for_one_manifest_even_across_restarts() -> Test {
    let bench = bench_with_controllers!();
    let (maps, log) = (bench.api::<ConfigMap>(), bench.plane.audit_log().starting_now()?);
    let mutation = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{data: {'size': 'overruled'}}"}});
    let policy = json!({"matchConstraints": on_config_maps("CREATE"), "reinvocationPolicy": "Never", "mutations": [mutation]});
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let is_mutated =
        async || maps.create(&dry_run, &child("probe", json!({}))).await.is_ok_and(|it| it.data.is_some());
    bench.admit("Mutating", policy, is_mutated).await?;
    for _ in 0..3 {
        let _operator = bench.run(RECREATE);
        bench.ask_for_retry(&fastrand::u64(..).to_string()).await?;
        let retry = bench.get().await?.annotations()["kube-conditions/retry"].clone();
        bench.wait().until("a pass", |it| it.status()["lastHandledRetry"] == retry).await?;
    }
    assert!(bench.until_failed(ONE, "ChildRefused").await?.contains("that didn't help the last time"));
    assert_eq!(bench.requests(&log)?.iter().filter(|request| request.verb() == "delete").count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_stateful_set_is_not_made_again_where_that_would_delete_its_claims() -> Test {
    let bench = bench_with_controllers!();
    let _operator = bench.run(step!(|widget, pass| {
        let policy = json!({"whenDeleted": "Delete"});
        let spec = json!({"serviceName": format!("s{}", widget.spec.size), "persistentVolumeClaimRetentionPolicy": policy});
        pass.apply_with(&stateful_set(spec, "1024Mi"), recreating()).await?
    }));
    bench.until_done(ONE).await?;
    let uid = bench.api::<StatefulSet>().get("db").await?.uid();
    bench.resize(1).await?;
    assert!(bench.until_failed(ONE, "ChildRefused").await?.contains("would delete its claims"));
    assert_eq!(bench.api::<StatefulSet>().get("db").await?.uid(), uid);
    Ok(())
}

#[tokio::test]
async fn an_author_who_resizes_the_claims_may_change_their_template() -> Test {
    let bench = bench_with_controllers!();
    let _operator = bench.run(step!(|widget, pass| {
        let set = stateful_set(json!({}), &format!("{}Gi", widget.spec.size + 1));
        pass.apply_with(&set, recreating().resizes_claims()).await?
    }));
    bench.until_done(ONE).await?;
    bench.resize(1).await?;
    bench.until_done(ONE).await?;
    let set = json!(bench.api::<StatefulSet>().get("db").await?);
    assert_eq!(set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"], "2Gi");
    Ok(())
}

#[tokio::test]
async fn a_workload_that_can_make_no_pod_is_explained_by_its_warning() -> Test {
    let bench = bench_with_controllers!();
    let quota: ResourceQuota = child("none", json!({"spec": {"hard": {"pods": "0"}}}));
    bench.api().create(&Default::default(), &quota).await?;
    let _operator = bench.run(step!(|_, pass| {
        pass.apply_with(&stateful_set(json!({}), "1Gi"), ChildOptions::new().explain_by_pods()).await?
    }));
    let says_why =
        |it: &_| ["FailedCreate: ", "quota"].iter().all(|word| message(it, "Reconciling").contains(word));
    Ok(bench.wait().until("the quota", says_why).await.map(drop)?)
}
