//! Reading a failure, waiting through `?`, and mistakes that must not go unnoticed.
#![forbid(unsafe_code)]

use crate::{children::*, widget::*};
use k8s_openapi::jiff::Timestamp;
use kube_conditions::{
    ConditionList, ConditionType, Failure, FailureClass, FailureReason, Observation, Outcome, Pass,
};
use serde_json::json;
use std::time::Duration;

/// No reporter is told of it.
#[derive(Debug, thiserror::Error, FailureReason)]
enum CloudError {
    #[error("no such engine")]
    #[reason(terminal)]
    UnknownEngine,
    #[error("the zone is starting")]
    #[reason(waiting)]
    ZoneStarting,
}

#[derive(Debug, thiserror::Error, FailureReason)]
enum Named {
    #[error("failed to create")]
    Create(#[source] CloudError),
}

#[test]
fn a_failure_can_be_read_and_keeps_its_class_through_another_type() {
    let failure = Failure::from(Named::Create(CloudError::UnknownEngine));
    assert_eq!((failure.reason(), failure.class()), (Some("Create".into()), FailureClass::Terminal));
    assert_eq!(failure.message(), "failed to create: no such engine");
    assert!(
        matches!(failure.downcast_ref(), Some(CloudError::UnknownEngine)) && failure.api_status().is_none()
    );
    assert_eq!(failure.into_retryable().class(), FailureClass::Retryable);
    assert_eq!(Outcome::waiting("A", "b"), Outcome::waiting("A", "b"));
}

#[tokio::test]
async fn a_wait_that_travels_through_an_error_is_no_failure_and_is_tried_again() -> Test {
    let bench = Bench::new().await?;
    let waited = bench.pass(async |_| Err(CloudError::ZoneStarting.into())).await??;
    assert!(delay(&Ok(waited)) < Duration::from_secs(2));
    assert_eq!(
        show(&bench.stored().await?, &["Synced", "Reconciling"]),
        "Synced=True/ReconcileSuccess Reconciling=True/ZoneStarting"
    );
    bench.restart_pacing().await?;
    let timed = Failure::waiting("Night", "until morning").retry_after(Duration::from_secs(300));
    assert!(delay(&bench.pass(async |_| Err(timed)).await?) > Duration::from_secs(290));

    bench.resize(2).await?;
    let error = bench.pass(async |_| Err(CloudError::UnknownEngine.into())).await?.unwrap_err();
    assert_eq!(error.reason(), Some(&"UnknownEngine".into()));
    assert!(bench.stored().await?.is("Stalled", "True"));
    assert_eq!(bench.notes(1).await?, ["no such engine"]);
    Ok(())
}

#[tokio::test]
async fn a_refusal_has_the_servers_status() -> Test {
    let bench = Bench::new().await?;
    let looking = async |pass: &mut Pass<Widget>| {
        let refusal = pass.apply(&config(json!({"not a key": ""}))).await.unwrap_err();
        assert_eq!(refusal.api_status().map(|status| status.code), Some(422));
        done(pass).await
    };
    Ok(bench.pass(looking).await?.map(drop)?)
}

#[tokio::test]
async fn a_condition_that_cannot_be_stored_is_loud() -> Test {
    let bench = Bench::new().await?;
    let stored = bench
        .after(async |pass| {
            let conditions = pass.status_mut().common.conditions_mut();
            conditions.set_condition(Available.is(true, "Running"), None, Timestamp::now());
            conditions.set_condition(Observation::new("Undeclared", true, "Set"), None, Timestamp::now());
            Err(CloudError::UnknownEngine.into())
        })
        .await?;
    assert_eq!(show(&stored, &["Available", "Undeclared"]), "Available=True/Running Undeclared absent");
    assert!(
        bench.notes(2).await?.concat().contains("Undeclared is not stored: it came through `status_mut`")
    );
    Ok(())
}
