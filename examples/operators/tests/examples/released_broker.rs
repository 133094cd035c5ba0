//! Broker: child resources and long rollouts.

use crate::setup::Setup;
use BrokerCondition::{AllReplicasReady, ClusterAvailable};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Service};
use kube::{CustomResource, ResourceExt, runtime::controller::Action};
use kube_conditions::{
    CommonStatus, ConditionType, HasCommonStatus, Outcome, ReconcileError, StatusReporter,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};
use std::sync::Arc;

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug)]
#[kube(group = "example.com", version = "v1", kind = "Broker", namespaced, status = "BrokerStatus")]
#[serde(rename_all = "camelCase")]
pub struct BrokerSpec {
    /// 1 by default.
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: Option<i32>,
    /// The broker's container image.
    pub image: String,
    /// Passed on to the Service as it is: `ClusterIP` by default.
    pub service_type: Option<String>,
}

#[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
#[condition(synced = "Reconcilable")]
pub enum BrokerCondition {
    /// At least one replica is ready.
    #[condition(gates_ready)]
    ClusterAvailable,
    /// Every replica is ready.
    AllReplicasReady,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
pub struct BrokerStatus {
    #[serde(flatten)]
    pub common: CommonStatus<BrokerCondition>,
}

async fn reconcile(
    broker: Arc<Broker>,
    reporter: Arc<StatusReporter<Broker>>,
) -> Result<Action, ReconcileError> {
    reporter
        .reconcile(&broker, async |pass| {
            let applied = pass.apply(&stateful_set(&broker)?).await?;
            let ready = applied.status.and_then(|status| status.ready_replicas).unwrap_or(0);
            let wanted = broker.spec.replicas.unwrap_or(1);
            pass.set(ClusterAvailable.when(ready > 0, "ReplicaReady", "NoReplicaReady"));
            let all_ready = AllReplicasReady.when(ready >= wanted, "AllReady", "NotAllReady");
            pass.set(all_ready.message(format!("{ready} of {wanted} replicas are ready")));

            pass.apply(&service(&broker)?).await?;
            Ok(Outcome::Done)
        })
        .await
}

fn stateful_set(broker: &Broker) -> serde_json::Result<StatefulSet> {
    let (name, labels) = (broker.name_any(), json!({"example.com/broker": broker.name_any()}));
    from_value(json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": broker.spec.replicas.unwrap_or(1),
            "serviceName": name,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "broker", "image": broker.spec.image}]},
            },
        },
    }))
}

fn service(broker: &Broker) -> serde_json::Result<Service> {
    from_value(json!({
        "metadata": {"name": broker.name_any()},
        "spec": {
            "type": broker.spec.service_type.as_deref().unwrap_or("ClusterIP"),
            "selector": {"example.com/broker": broker.name_any()},
            "ports": [{"name": "amqp", "port": 5672}],
        },
    }))
}

pub async fn run(setup: Setup) -> anyhow::Result<()> {
    let reporter = setup.reporter().build();
    setup.controller(&reporter).owns::<StatefulSet>().owns::<Service>().run(reconcile, reporter).await
}
