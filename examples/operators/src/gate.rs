//! Gate: a condition on somebody else's object, without the reporter.

use crate::setup::{OPERATOR, Setup};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::{Controller, controller::Action, watcher},
};
use kube_conditions::{Observation, StatusWriter, WriteError};
use std::{sync::Arc, time::Duration};

const REGISTERED: &str = "example.com/registered";

async fn reconcile(pod: Arc<DynamicObject>, writer: Arc<StatusWriter>) -> Result<Action, WriteError> {
    let mut gates = pod.data["spec"]["readinessGates"].as_array().into_iter().flatten();
    if gates.any(|gate| gate["conditionType"] == REGISTERED) {
        writer.set_condition_dynamic(&pod, &pods(), Observation::new(REGISTERED, true, "Registered")).await?;
    }
    Ok(Action::await_change())
}

/// Pods are read untyped. `Pod` can't parse a time in the year 9999, and one such Pod would stop the watch for all.
fn pods() -> ApiResource {
    ApiResource::erase::<Pod>(&())
}

pub async fn run(setup: Setup) -> anyhow::Result<()> {
    let api = match &setup.namespace {
        Some(namespace) => Api::namespaced_with(setup.client.clone(), namespace, &pods()),
        None => Api::all_with(setup.client.clone(), &pods()),
    };
    let writer = Arc::new(StatusWriter::new(setup.client.clone(), OPERATOR));
    let results = Controller::new_with(api, watcher::Config::default(), pods())
        .graceful_shutdown_on(setup.stopped())
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), writer.clone());
    let logged = results.for_each(async |result| {
        if let Err(error) = result {
            tracing::warn!("{error}");
        }
    });
    setup.drive(logged).await;
    Ok(writer.flush().await?)
}
