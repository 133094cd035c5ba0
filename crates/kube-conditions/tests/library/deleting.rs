//! Pruning, making again and `ensure_absent`: above all, what they must not touch.

use crate::{children::*, widget::*};
use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PropagationPolicy},
};
use kube_conditions::{ChildOptions, Failure, Outcome, Pass};
use kube_conditions_testkit::Fault;
use serde_json::{Value, json};

fn page(name: &str) -> ConfigMap {
    child(name, json!({}))
}

fn frozen(value: &str) -> ConfigMap {
    child("frozen", json!({"immutable": true, "data": {"key": value}}))
}

fn recreating() -> ChildOptions {
    ChildOptions::new().recreate_if_immutable(PropagationPolicy::Background)
}

async fn prune(pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
    pass.prune::<ConfigMap>().await.and(done(pass).await)
}

async fn refreeze(pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
    pass.apply_with(&frozen("new"), recreating()).await.and(done(pass).await)
}

impl Bench<'_> {
    async fn apply(&self, children: &[ConfigMap]) -> Test {
        Ok(self.pass(async |pass| pass.apply_all(children).await.and(done(pass).await)).await?.map(drop)?)
    }

    async fn names(&self) -> Test<Vec<String>> {
        Ok(self.api::<ConfigMap>().list(&Default::default()).await?.iter().map(|it| it.name_any()).collect())
    }

    async fn edit_child(&self, name: &str, patch: Value) -> Test<ConfigMap> {
        Ok(self.api().patch(name, &Default::default(), &Patch::Merge(patch)).await?)
    }

    /// Deletes a child, and makes an object of its name that is nobody's.
    async fn replace_by_namesake(&self, namesake: &ConfigMap) -> Test {
        self.api::<ConfigMap>().delete(&namesake.name_any(), &Default::default()).await?;
        Ok(self.api().create(&Default::default(), namesake).await.map(drop)?)
    }
}

#[tokio::test]
async fn only_what_this_parent_controls_and_this_operator_applied_is_pruned() -> Test {
    for has_cache in [false, true] {
        let bench = Bench::new().await?;
        let _wakeups = has_cache.then(|| bench.reporter.wakeups());
        bench.apply(&["kept", "disowned", "replaced", "unwanted"].map(page)).await?;
        let sibling =
            async |pass: &mut Pass<Widget>| pass.apply(&page("siblings")).await.and(done(pass).await);
        bench.reporter.reconcile(&bench.create("two").await?, sibling).await?;
        let owners = bench.api::<ConfigMap>().get("kept").await?.metadata.owner_references;
        let by_another = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "by-another", "ownerReferences": owners}});
        bench
            .api::<ConfigMap>()
            .patch("by-another", &PatchParams::apply("another"), &Patch::Apply(by_another))
            .await?;
        bench.edit_child("disowned", json!({"metadata": {"ownerReferences": null}})).await?;
        bench.replace_by_namesake(&page("replaced")).await?;

        bench.pass(async |pass| pass.apply(&page("kept")).await.and(prune(pass).await)).await??;
        assert_eq!(bench.names().await?, ["by-another", "disowned", "kept", "replaced", "siblings"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_namesake_that_is_made_between_the_read_and_the_delete_stays() -> Test {
    for pruning in [true, false] {
        let mut bench = Bench::new().await?;
        let proxy = bench.behind_proxy().await?;
        bench.apply(&[frozen("old")]).await?;
        let delete = proxy.on_next("DELETE", "/frozen", Fault::Hold);
        let swap = async {
            delete.hit().await?;
            bench.replace_by_namesake(&frozen("theirs")).await?;
            delete.release();
            Test::Ok(())
        };
        let pass = bench.pass(async |pass| if pruning { prune(pass).await } else { refreeze(pass).await });
        assert_eq!(tokio::try_join!(pass, swap)?.0.is_ok(), pruning);
        assert_eq!(bench.api::<ConfigMap>().get("frozen").await?.data, frozen("theirs").data);
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_pruned_or_made_again_after_a_failure_or_for_an_outdated_spec() -> Test {
    let bench = Bench::new().await?;
    bench.apply(&[page("unwanted"), frozen("old")]).await?;
    let delete_both = async |pass: &mut Pass<Widget>| {
        refreeze(pass).await.ok();
        prune(pass).await
    };
    let going_on_after_a_refusal = async |pass: &mut Pass<Widget>| {
        assert!(pass.apply(&page("Not_Valid")).await.is_err());
        delete_both(pass).await
    };
    let going_on_without_a_dependency = async |pass: &mut Pass<Widget>| {
        assert!(pass.require::<ConfigMap>("absent").await.is_err());
        delete_both(pass).await
    };
    let going_on_after_a_failed_read = async |pass: &mut Pass<Widget>| {
        assert!(pass.get::<k8s_openapi::api::core::v1::LimitRange>("forbidden").await.is_err());
        delete_both(pass).await
    };
    let edited_meanwhile = async |pass: &mut Pass<Widget>| {
        bench.resize(2).await?;
        prune(pass).await.ok();
        refreeze(pass).await
    };
    bench.pass(going_on_after_a_refusal).await??;
    bench.pass(going_on_without_a_dependency).await??;
    bench.pass(going_on_after_a_failed_read).await??;
    bench.pass(edited_meanwhile).await??;
    assert_eq!(bench.names().await?, ["frozen", "unwanted"]);
    assert_eq!(bench.api::<ConfigMap>().get("frozen").await?.data, frozen("old").data);

    bench.pass(delete_both).await??;
    assert_eq!(bench.names().await?, ["frozen"]);
    assert_eq!(bench.api::<ConfigMap>().get("frozen").await?.data, frozen("new").data);
    Ok(())
}

#[tokio::test]
async fn a_child_is_not_made_again_if_the_new_one_is_invalid_too() -> Test {
    let bench = Bench::new().await?;
    bench.apply(&[frozen("old")]).await?;
    let _wakeups = bench.reporter.wakeups();
    let invalid: ConfigMap = child("frozen", json!({"immutable": true, "data": {"not a key": ""}}));
    let refused = bench
        .after(async |pass| pass.apply_with(&invalid, recreating()).await.and(Ok(Outcome::Done)))
        .await?;
    assert_eq!(show(&refused, &["Stalled"]), "Stalled=True/ChildRefused");

    assert_eq!(bench.api::<ConfigMap>().get("frozen").await?.data, frozen("old").data);
    Ok(())
}

#[tokio::test]
async fn a_child_that_is_on_its_way_out_is_waited_for_and_stalls_nothing() -> Test {
    let bench = Bench::new().await?;
    bench.apply(&[frozen("old")]).await?;
    bench.edit_child("frozen", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await?;
    let by_hand = async |pass: &mut Pass<Widget>| {
        pass.delete(&frozen("")).await?;
        pass.apply(&frozen("new")).await.and(Ok(Outcome::Done))
    };
    let waiting = bench.after(by_hand).await?;
    assert_eq!(
        show(&waiting, &["Synced", "Reconciling"]),
        "Synced=True/ReconcileSuccess Reconciling=True/ChildNotReady"
    );
    bench.edit_child("frozen", json!({"metadata": {"finalizers": null}})).await?;
    bench.pass(refreeze).await??;
    Ok(())
}

#[tokio::test]
async fn a_failed_job_that_the_pass_deletes_counts_no_more() -> Test {
    let bench = Bench::new().await?;
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}});
    let job: Job = child("build", json!({"spec": {"template": template}}));
    let replacing = async |pass: &mut Pass<Widget>| {
        let status = serde_json::from_value(json!({"conditions": [{"type": "Failed", "status": "True"}]}))?;
        let failed = Job { status, ..pass.apply(&job).await? };
        pass.observe(&failed);
        pass.delete(&job).await.and(Ok(Outcome::waiting("Rebuilding", "again")))
    };
    let waiting = bench.after(replacing).await?;
    assert!(waiting.is("Synced", "True") && message(&waiting, "Reconciling") == "again", "{waiting}");
    Ok(())
}

#[tokio::test]
async fn a_clean_up_waits_until_our_child_is_gone_and_leaves_a_users_alone() -> Test {
    let bench = Bench::new().await?;
    let _wakeups = bench.reporter.wakeups();
    let apply = async |pass: &mut Pass<Widget>| pass.apply(&page("ours")).await.and(done(pass).await);
    let clean_up = async |pass: &mut Pass<Widget>| {
        tokio::try_join!(pass.ensure_absent::<ConfigMap>("ours"), pass.ensure_absent::<ConfigMap>("theirs"))?;
        Ok(Outcome::Done)
    };
    let pass = async || {
        Test::Ok(
            bench
                .reporter
                .reconcile_with_cleanup(&bench.get().await?, "example.com/w", apply, clean_up)
                .await?,
        )
    };
    pass().await?;
    // A user may tie an object's life to the parent's, which doesn't make it the parent's child.
    let owners = json!([{"apiVersion": "test.example.com/v1", "kind": "Widget", "name": ONE, "uid": bench.get().await?.uid()}]);
    bench
        .api::<ConfigMap>()
        .create(&Default::default(), &child("theirs", json!({"metadata": {"ownerReferences": owners}})))
        .await?;
    bench.edit_child("ours", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await?;
    bench.api.delete(ONE, &Default::default()).await?;
    pass().await?;
    assert_eq!(message(&bench.stored().await?, "Reconciling"), "ConfigMap ours: it is being deleted");

    bench.edit_child("ours", json!({"metadata": {"finalizers": null}})).await?;
    bench.restart_pacing().await?;
    pass().await?;
    assert!(bench.api.get_opt(ONE).await?.is_none());
    assert_eq!(bench.names().await?, ["theirs"]);
    Ok(())
}
