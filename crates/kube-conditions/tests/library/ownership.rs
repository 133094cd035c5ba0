//! Whose a child is, under `Operator`: the library changes or deletes no object that isn't this parent's.

use crate::{children::*, running::*, widget::*};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use kube_conditions::{ChildOptions, names::PARENT_ANNOTATION};
use kube_conditions_testkit::{Fault, FaultProxy, ObjectVersion};
use serde_json::{Value, json};

/// The key `dropped` goes with the first edit.
fn sized(widget: &Widget) -> ConfigMap {
    config(if widget.spec.size == 0 { json!({"key": "1", "dropped": "1"}) } else { json!({"key": "1"}) })
}

const APPLY: Step = step!(|widget, pass| pass.apply(&sized(&widget)).await?);
const APPLY_UNOWNED: Step = step!(|widget, pass| pass.apply_with(&sized(&widget), unowned()).await?);
const REMOVE_UNOWNED: Step =
    step!(|_, pass| pass.ensure_absent_with::<ConfigMap>("config", unowned()).await?);

fn unowned() -> ChildOptions {
    ChildOptions::new().without_owner()
}

fn by(manager: &str) -> PostParams {
    PostParams { field_manager: Some(manager.into()), ..PostParams::default() }
}

fn keys(object: &ConfigMap) -> Vec<&str> {
    object.data.iter().flatten().map(|(key, _)| key.as_str()).collect()
}

impl Bench<'_> {
    async fn config(&self) -> Test<ConfigMap> {
        Ok(self.api().get("config").await?)
    }
}

#[tokio::test]
async fn a_pass_over_a_stale_parent_does_not_undo_cascade_orphan() -> Test {
    let mut bench = bench_with_controllers!();
    let proxy = FaultProxy::start_as(&bench.operator).await?;
    bench.operator_client = proxy.client();
    let _operator = bench.run(APPLY);
    bench.until_done(ONE).await?;
    let child = bench.config().await?;

    // The edit's apply arrives after the garbage collector has taken the owner away.
    let apply = proxy.on_next("PATCH", "/configmaps/config", Fault::Hold);
    bench.resize(1).await?;
    apply.hit().await?;
    bench.api.delete(ONE, &DeleteParams::orphan()).await?;
    let is_released =
        |it: &ObjectVersion| it.json()["metadata"]["finalizers"] == json!(["example.com/widget"]);
    bench.wait().timeout(PATIENCE * 2).until("the orphaning", is_released).await?;
    apply.release();
    bench.wait().gone().await?;
    let kept = bench.config().await?;
    assert_eq!((kept.uid(), kept.owner_references(), &kept.data), (child.uid(), &[][..], &child.data));

    let parent = bench.create(ONE).await?;
    bench.until_done(ONE).await?;
    let taken_back = bench.config().await?;
    assert_eq!(
        (taken_back.uid(), Some(taken_back.owner_references()[0].uid.clone())),
        (child.uid(), parent.uid())
    );
    Ok(())
}

#[tokio::test]
async fn a_clean_up_keeps_the_children_under_cascade_orphan() -> Test {
    let bench = bench_with_controllers!();
    let _operator = bench
        .run_reconciler(Script(APPLY, step!(|_, pass| pass.ensure_absent::<ConfigMap>("config").await?)));
    bench.until_done(ONE).await?;
    bench.remove(ONE, DeleteParams::orphan()).await?;
    assert!(bench.config().await?.owner_references().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_stranger_stays_as_it_is_until_a_person_hands_it_over() -> Test {
    let bench = bench_with_controllers!();
    let stranger = bench.api().create(&by("helm"), &config(json!({"theirs": "1"}))).await?;
    let _operator = bench.run(APPLY);
    let refusal = bench.until_failed(ONE, "ChildNotOwned").await?;
    assert!(refusal.starts_with("ConfigMap config is managed by helm, so it is left as it is"), "{refusal}");
    assert_eq!(bench.config().await?, stranger);

    let patch = json!({"metadata": {"annotations": {PARENT_ANNOTATION: refusal.rsplit(' ').next()}}});
    bench.api::<ConfigMap>().patch("config", &Default::default(), &Patch::Merge(patch)).await?;
    bench.until_done(ONE).await?;
    assert_eq!(keys(&bench.config().await?), ["dropped", "key", "theirs"]);
    Ok(())
}

#[tokio::test]
async fn a_stranger_is_not_read_as_the_child_that_it_keeps_out() -> Test {
    let bench = bench_with_controllers!();
    bench.api().create(&by("helm"), &config(json!({}))).await?;
    let _operator = bench.run(step!(|widget, pass| {
        let refused = pass.apply(&sized(&widget)).await;
        pass.status_mut().id = pass.get::<ConfigMap>("config").await?.and_then(|it| it.uid());
        refused?
    }));
    bench.until_failed(ONE, "ChildNotOwned").await?;
    assert_eq!(bench.stored().await?.status()["id"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn create_once_refuses_what_names_another_parent() -> Test {
    let bench = bench_with_controllers!();
    let annotations = json!({PARENT_ANNOTATION: "Widget.test.example.com/two,ConfigMap/config"});
    let theirs: ConfigMap = child("config", json!({"metadata": {"annotations": annotations}}));
    bench.api().create(&Default::default(), &theirs).await?;
    let _operator = bench.run(step!(|widget, pass| pass.create_once(&sized(&widget)).await?));
    let refusal = bench.until_failed(ONE, "ChildNotOwned").await?;
    assert!(refusal.contains("belongs to Widget.test.example.com/two"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn delete_takes_a_child_that_names_no_parent_only_in_a_clean_up_that_keeps_no_children() -> Test {
    const DELETE: Step = step!(|_, pass| pass.delete(&config(json!({}))).await?);
    for (params, is_kept) in [(DeleteParams::orphan(), true), (DeleteParams::background(), false)] {
        let bench = bench_with_controllers!();
        let unmarked = Patch::Apply(config(json!({"key": "1"})));
        bench.api::<ConfigMap>().patch("config", &PatchParams::apply(MANAGER), &unmarked).await?;
        let _operator = bench.run_reconciler(Script(DELETE, DELETE));
        assert!(bench.until_failed(ONE, "ChildNotOwned").await?.contains("may be another parent's"));
        bench.remove(ONE, params).await?;
        assert_eq!(bench.config().await.is_ok(), is_kept);
    }
    Ok(())
}

#[tokio::test]
async fn a_proxys_404_is_not_taken_for_a_missing_dependency() -> Test {
    const BY_NAME: Step = step!(|widget, pass| {
        if widget.spec.size == 0 || pass.get::<Secret>("wish").await?.is_some() {
            pass.apply(&config(json!({}))).await?;
        }
        pass.prune::<ConfigMap>().await?
    });
    const BY_LABEL: Step = step!(|_, pass| {
        if !pass.list::<Secret>(&Default::default()).await?.is_empty() {
            pass.apply(&config(json!({}))).await?;
        }
        pass.prune::<ConfigMap>().await?
    });
    for (apply, path) in [(BY_NAME, "/secrets/wish"), (BY_LABEL, "/namespaces/NAMESPACE/secrets")] {
        let mut bench = bench_with_controllers!();
        let proxy = FaultProxy::start_as(&bench.operator).await?;
        bench.operator_client = proxy.client();
        bench.api::<Secret>().create(&Default::default(), &child("wish", json!({}))).await?;
        let _operator = bench.run(apply);
        bench.until_done(ONE).await?;
        let made = bench.config().await?;

        let path = path.replace("NAMESPACE", &bench.namespace);
        let refusals = [404; 3].map(|code| proxy.on_next("GET", &path, Fault::Refuse(code)));
        bench.resize(1).await?;
        bench.until_failed(ONE, "DependencyUnavailable").await?;
        bench.until_done(ONE).await?;
        assert!(refusals.iter().all(|refusal| refusal.was_hit()));
        assert_eq!(bench.config().await?, made);
    }
    Ok(())
}

#[tokio::test]
async fn a_stranger_outlives_the_parent() -> Test {
    let bench = bench_with_controllers!();
    let stranger = bench.api().create(&by("helm"), &config(json!({}))).await?;
    let _operator = bench.run_reconciler(Script(APPLY, REMOVE_UNOWNED));
    bench.until_failed(ONE, "ChildNotOwned").await?;
    bench.remove(ONE, DeleteParams::foreground()).await?;
    assert_eq!(bench.config().await?, stranger);
    Ok(())
}

#[tokio::test]
async fn a_copy_of_a_child_is_a_stranger_whose_deletion_sets_off_a_pass() -> Test {
    let bench = bench_with_controllers!();
    let annotations = json!({PARENT_ANNOTATION: "Widget.test.example.com/one,ConfigMap/original"});
    let copy: ConfigMap = child("config", json!({"metadata": {"annotations": annotations}}));
    bench.api().create(&Default::default(), &copy).await?;
    let _operator = bench.run(APPLY);
    bench.until_failed(ONE, "ChildNotOwned").await?;
    bench.api::<ConfigMap>().delete("config", &Default::default()).await?;
    bench.until_done(ONE).await.map(drop)
}

#[tokio::test]
async fn an_author_may_adopt_a_stranger() -> Test {
    let bench = bench_with_controllers!();
    let stranger = bench.api().create(&by("helm"), &config(json!({"key": "0"}))).await?;
    let _operator = bench
        .run(step!(|widget, pass| pass.apply_with(&sized(&widget), ChildOptions::new().adopt()).await?));
    bench.until_done(ONE).await?;
    let adopted = bench.config().await?;
    assert_eq!((adopted.uid(), &*adopted.owner_references()[0].name), (stranger.uid(), ONE));
    Ok(())
}

#[tokio::test]
async fn a_child_that_was_restored_into_another_namespace_follows_its_manifest_again() -> Test {
    let original = Bench::new().await?;
    let _operator = original.run(APPLY);
    original.until_done(ONE).await?;
    for keeps_old_owner in [false, true] {
        // The garbage collector would delete a child with a dead owner before any operator came to it.
        let bench = if keeps_old_owner { Bench::new().await? } else { bench_with_controllers!() };
        let mut backup = original.config().await?;
        let kept = backup.metadata;
        backup.metadata =
            child::<ConfigMap>("config", json!({"metadata": {"annotations": kept.annotations}})).metadata;
        backup.metadata.owner_references = kept.owner_references.filter(|_| keeps_old_owner);
        backup.data.get_or_insert_default().insert("theirs".into(), "1".into());
        let restored = bench.api().create(&by("velero"), &backup).await?;
        let _operator = bench.run(APPLY);
        bench.until_done(ONE).await?;
        let parent = bench.resize(1).await?;
        bench.until_done(ONE).await?;
        let child = bench.config().await?;
        assert_eq!((child.uid(), keys(&child)), (restored.uid(), vec!["key", "theirs"]));
        assert_eq!(
            Vec::from_iter(child.owner_references().iter().map(|it| Some(it.uid.clone()))),
            [parent.uid()]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_child_without_an_owner_is_shared_only_while_it_is_equal_and_goes_only_with_its_own_parent() -> Test
{
    let bench = bench_with_controllers!();
    let _operator = bench.run_reconciler(Script(APPLY_UNOWNED, REMOVE_UNOWNED));
    bench.until_done(ONE).await?;
    let child = bench.config().await?;
    bench.create("two").await?;
    bench.until_done("two").await?;
    bench.api.patch("two", &Default::default(), &Patch::Merge(json!({"spec": {"size": 1}}))).await?;
    assert!(
        bench.until_failed("two", "ChildNotOwned").await?.contains("belongs to Widget.test.example.com/one")
    );
    bench.remove("two", Default::default()).await?;
    assert_eq!(bench.config().await?, child);
    bench.remove(ONE, Default::default()).await?;
    assert!(bench.config().await.is_err());
    Ok(())
}

#[tokio::test]
async fn delete_takes_neither_what_the_parent_co_owns_nor_what_we_wrote_the_status_of() -> Test {
    let bench = bench_with_controllers!();
    let owners = json!([{"apiVersion": "test.example.com/v1", "kind": "Widget", "name": ONE, "uid": bench.get().await?.uid()}]);
    bench
        .api::<ConfigMap>()
        .create(&by("user"), &child("config", json!({"metadata": {"ownerReferences": owners}})))
        .await?;
    let services = bench.api::<Service>();
    services
        .create(
            &by("user"),
            &child("web", json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}})),
        )
        .await?;
    let status = json!({"apiVersion": "v1", "kind": "Service", "status": {"loadBalancer": {"ingress": [{"hostname": "a.example.com"}]}}});
    services.patch_status("web", &PatchParams::apply(MANAGER), &Patch::Apply(status)).await?;
    let _operator = bench.run(step!(|_, pass| {
        pass.delete::<ConfigMap>(&child("config", json!({}))).await.ok();
        pass.delete::<Service>(&child("web", json!({}))).await?
    }));
    assert!(bench.until_failed(ONE, "ChildNotOwned").await?.starts_with("Service web is managed by user,"));
    assert!(bench.config().await.is_ok() && services.get_opt("web").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn prune_spares_what_the_pass_read_by_name() -> Test {
    let bench = bench_with_controllers!();
    let _operator = bench.run(step!(|widget, pass| {
        match widget.spec.size {
            0 => drop(pass.apply(&sized(&widget)).await?),
            1 => drop(pass.get::<ConfigMap>("config").await?),
            _ => drop(pass.children::<ConfigMap>().await?),
        }
        pass.prune::<ConfigMap>().await?
    }));
    let mut exists = Vec::new();
    for size in 0..3 {
        bench.resize(size).await?;
        bench.until_done(ONE).await?;
        exists.push(bench.config().await.is_ok());
    }
    assert_eq!(exists, [true, true, false]);
    Ok(())
}

#[tokio::test]
async fn what_is_made_once_is_not_overwritten_by_a_process_that_believes_it_absent() -> Test {
    const GENERATE: Step = step!(|_, pass| {
        let secret: Secret =
            child("login", json!({"stringData": {"password": fastrand::u64(..).to_string()}}));
        pass.status_mut().id = pass.create_once(&secret).await?.resource_version();
        pass.prune::<Secret>().await?
    });
    let mut bench = bench_with_controllers!();
    let proxy = FaultProxy::start_as(&bench.operator).await?;
    let create = proxy.on_next("PATCH", "/secrets/login", Fault::Hold);
    let direct = std::mem::replace(&mut bench.operator_client, proxy.client());
    let _slow = bench.run(GENERATE);
    create.hit().await?;
    bench.operator_client = direct;
    let fast = bench.run(GENERATE);
    bench.until_done(ONE).await?;
    let made = bench.api::<Secret>().get("login").await?;
    drop(fast);

    create.release();
    bench.resize(1).await?;
    assert_eq!(bench.until_done(ONE).await?.status()["id"], json!(made.resource_version()));
    assert_eq!(bench.api::<Secret>().get("login").await?, made);
    Ok(())
}

#[tokio::test]
async fn a_key_that_is_taken_out_of_string_data_goes() -> Test {
    let bench = bench_with_controllers!();
    let _operator = bench.run(step!(|widget, pass| {
        pass.apply::<Secret>(&child("login", json!({"stringData": sized(&widget).data}))).await?
    }));
    bench.until_done(ONE).await?;
    bench.resize(1).await?;
    bench.until_done(ONE).await?;
    assert_eq!(json!(bench.api::<Secret>().get("login").await?.data), json!({"key": "MQ=="}));
    Ok(())
}

/// The sample is what `3e529d5` stored for these three applies.
#[tokio::test]
async fn the_children_of_format_1_stay_their_parents() -> Test {
    const APPLY_ALL: Step = step!(|widget, pass| {
        let data = sized(&widget).data;
        pass.apply::<ConfigMap>(&child("owned", json!({"data": data}))).await?;
        pass.apply_with::<ConfigMap>(&child("unowned", json!({"data": data})), unowned()).await?;
        pass.apply::<Secret>(&child("login", json!({"stringData": data}))).await?
    });
    const CLEAN_UP: Step = step!(|_, pass| pass.ensure_absent::<ConfigMap>("unowned").await?);
    for is_orphaned in [false, true] {
        let bench = bench_with_controllers!();
        let sample = include_str!("stored/children-format-1.json")
            .replace("PARENT-UID", &bench.get().await?.uid().unwrap());
        let mut uids = Vec::new();
        for mut object in serde_json::from_str::<Vec<Value>>(&sample)? {
            if is_orphaned {
                object["metadata"]["ownerReferences"].take();
            }
            let path = format!(
                "/api/v1/namespaces/{}/{}s",
                bench.namespace,
                object["kind"].as_str().unwrap().to_lowercase()
            );
            let managers = json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
            let (collection, name) =
                (kube::core::Request::new(path), object["metadata"]["name"].as_str().unwrap());
            bench.client.request_text(collection.create(&by("test"), object.to_string().into())?).await?;
            let stored: Value = bench
                .client
                .request(collection.patch(name, &Default::default(), &Patch::Merge(managers))?)
                .await?;
            uids.push(stored["metadata"]["uid"].clone());
        }
        let _operator = bench.run_reconciler(Script(APPLY_ALL, CLEAN_UP));
        bench.until_done(ONE).await?;
        bench.resize(1).await?;
        bench.until_done(ONE).await?;

        let (maps, login) = (bench.api::<ConfigMap>(), bench.api::<Secret>().get("login").await?);
        let children = [json!(maps.get("owned").await?), json!(maps.get("unowned").await?), json!(login)];
        assert_eq!(uids, children.each_ref().map(|it| it["metadata"]["uid"].clone()));
        assert_eq!(
            children.each_ref().map(|it| it["metadata"]["ownerReferences"][0]["name"] == ONE),
            [true, false, true]
        );
        assert!(children.iter().all(|child| child["data"]["dropped"].is_null()), "{children:?}");
        bench.remove(ONE, Default::default()).await?;
        assert!(maps.get_opt("unowned").await?.is_none());
    }
    Ok(())
}
