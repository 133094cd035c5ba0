//! Objects that a pass reads and doesn't own.

use crate::{children::*, widget::*};
use k8s_openapi::api::core::v1::{ConfigMap, LimitRange, Secret};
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
        bench.after(async |pass| pass.require::<LimitRange>("web").await.and(done(pass).await)).await?;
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
        pass.apply_with::<Secret>(&child("token", json!({})), kube_conditions::ChildOptions::new().adopt())
            .await?;
        Err("issued-elsewhere was refused".into())
    };
    assert_eq!(message(&bench.after(quoting).await?, "Synced"), "[redacted] was refused");
    Ok(())
}
