//! Broker: child resources and long rollouts.

use BrokerCondition::{AllReplicasReady, ClusterAvailable};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Service};
use kube::{CustomResource, ResourceExt};
use kube_conditions::{CommonStatus, ConditionType, Failure, HasCommonStatus, Outcome, Pass, Reconciler};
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
    /// At least one replica is ready, or none is wanted.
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

pub struct Brokers;

impl Reconciler for Brokers {
    type Kind = Broker;

    async fn apply(&self, broker: Arc<Broker>, pass: &mut Pass<Broker>) -> Result<Outcome, Failure> {
        pass.apply(&stateful_set(&broker)?).await?;
        pass.apply(&service(&broker)?).await?;
        Ok(Outcome::Done)
    }

    async fn set_conditions(&self, broker: Arc<Broker>, pass: &mut Pass<Broker>) -> Result<(), Failure> {
        let set = pass.get::<StatefulSet>(broker.name_any()).await?.unwrap_or_default();
        let ready = set.status.and_then(|status| status.ready_replicas).unwrap_or(0);
        let wanted = set.spec.replicas.or(broker.spec.replicas).unwrap_or(1);
        pass.set(match wanted {
            0 => ClusterAvailable.is(true, "ScaledToZero"),
            _ => ClusterAvailable.when(ready > 0, "ReplicaReady", "NoReplicaReady"),
        });
        let all_ready = AllReplicasReady.when(ready >= wanted, "AllReady", "NotAllReady");
        pass.set(all_ready.message(format!("{ready} of {wanted} replicas are ready")));
        Ok(())
    }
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
