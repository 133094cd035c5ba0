//! Objects that a pass reads and doesn't own.

use crate::{children::*, widget::*};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube_conditions::Pass;
use serde_json::json;
use std::time::Duration;

#[tokio::test]
async fn a_dependency_in_another_namespace_is_named_and_maps_to_its_dependent_while_that_needs_it() -> Test {
    let bench = Bench::new().await?;
    let far = bench.plane.namespace("far").await?;
    let requiring =
        async |pass: &mut Pass<Widget>| pass.require::<Secret>((&far, "login")).await.and(done(pass).await);
    assert!(delay(&Ok(bench.pass(requiring).await??)) < Duration::from_secs(2));
    assert_eq!(message(&bench.stored().await?, "Reconciling"), format!("Secret {far}/login doesn't exist"));

    let dependents = |namespace: &str| {
        let secret: Secret = child("login", json!({"metadata": {"namespace": namespace}}));
        bench.reporter.dependents()(secret).into_iter().map(|parent| parent.name).collect::<Vec<_>>()
    };
    assert_eq!((dependents(&far), dependents(&bench.namespace)), (vec![ONE.to_owned()], vec![]));
    bench.pass(done).await??;
    assert!(dependents(&far).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_dependency_that_may_not_be_read_or_cannot_exist_is_not_called_missing() -> Test {
    let bench = Bench::new().await?;
    let forbidden =
        bench.after(async |pass| pass.require::<Service>("web").await.and(done(pass).await)).await?;
    assert_eq!(show(&forbidden, &["Synced"]), "Synced=False/DependencyForbidden");
    for name in ["", "..", "../secrets/login", "a?watch=1"] {
        let error = bench
            .pass(async |pass| pass.require::<ConfigMap>(name).await.and(done(pass).await))
            .await?
            .unwrap_err();
        assert!(error.to_string().contains("no object can have"), "{name}: {error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_value_that_somebody_else_put_into_our_secret_is_redacted_too() -> Test {
    let bench = Bench::new().await?;
    let filled: Secret = child("token", json!({"stringData": {"token": "issued-elsewhere"}}));
    bench.api().create(&Default::default(), &filled).await?;
    let quoting = async |pass: &mut Pass<Widget>| {
        pass.apply::<Secret>(&child("token", json!({}))).await?;
        Err("issued-elsewhere was refused".into())
    };
    assert_eq!(message(&bench.after(quoting).await?, "Synced"), "[redacted] was refused");
    Ok(())
}

#[tokio::test]
async fn a_store_that_is_behind_the_event_that_woke_the_parent_is_passed_over() -> Test {
    let bench = Bench::new().await?;
    let (store, mut writer) = kube::runtime::reflector::store();
    bench.reporter.use_child_store::<ConfigMap>(store);
    let old = bench.api().create(&Default::default(), &config(json!({"key": "old"}))).await?;
    writer.apply_watcher_event(&kube::runtime::watcher::Event::Apply(old));
    let copying = async |pass: &mut Pass<Widget>| {
        pass.status_mut().id =
            pass.require::<ConfigMap>("config").await?.data.and_then(|mut it| it.remove("key"));
        done(pass).await
    };
    bench.pass(copying).await??;
    let new = bench.api().replace("config", &Default::default(), &config(json!({"key": "new"}))).await?;
    assert_eq!(bench.reporter.dependents()(new).len(), 1);
    bench.restart_pacing().await?;
    assert_eq!(bench.after(copying).await?.status()["id"], "new");
    Ok(())
}
