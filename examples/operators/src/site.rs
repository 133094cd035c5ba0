//! Site: many children, some optional, dependencies, and a `phase` that users rely on.

use crate::database::Database;
use SiteCondition::Serving;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Secret, Service},
};
use kube::{CustomResource, ResourceExt, api::PropagationPolicy::Orphan};
use kube_conditions::{
    ChildOptions, CommonStatus, ConditionList, ConditionType, Failure, HasCommonStatus, Outcome, Pass,
    Reconciler, StatusReporterBuilder,
    names::{PAUSED, READY, RECONCILING, STALLED},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};
use std::{collections::BTreeMap, sync::Arc};

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
#[kube(group = "example.com", version = "v1", kind = "Site", namespaced, status = "SiteStatus")]
pub struct SiteSpec {
    /// The web server's container image.
    pub image: String,
    /// 1 by default.
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: Option<i32>,
    /// Passed on to the container as it is.
    #[serde(default)]
    pub env: Vec<Variable>,
    /// The size of each replica's volume: `1Gi` by default. It can't be changed.
    pub storage: Option<String>,
    /// Whether the replicas start side by side. A change makes the StatefulSet again, and keeps its Pods.
    #[serde(default)]
    pub parallel: bool,
    /// Texts by name. Each becomes a ConfigMap.
    #[serde(default)]
    pub pages: BTreeMap<String, String>,
    /// Whether there is a Service.
    #[serde(default)]
    pub expose: bool,
    /// A Secret that has to exist first.
    pub secret: Option<String>,
    /// A Database that has to be healthy first.
    pub database: Option<String>,
    /// Whether the operator leaves it alone.
    #[serde(default)]
    pub suspend: bool,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub value: Option<String>,
}

#[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteCondition {
    /// A replica is ready, or none is wanted.
    #[condition(gates_ready)]
    Serving,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
pub struct SiteStatus {
    #[serde(flatten)]
    pub common: CommonStatus<SiteCondition>,
    /// The conditions in one word.
    #[serde(default)]
    pub phase: Phase,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Updating,
    Ready,
    Failed,
    Suspended,
}

pub struct Sites;

impl Reconciler for Sites {
    type Kind = Site;

    async fn apply(&self, site: Arc<Site>, pass: &mut Pass<Site>) -> Result<Outcome, Failure> {
        if let Some(name) = &site.spec.secret {
            pass.require::<Secret>(name).await?;
        }
        if let Some(name) = &site.spec.database {
            pass.require_healthy::<Database>(name).await?;
        }
        pass.apply_all(&pages(&site)?).await?;
        let options = ChildOptions::new().recreate_if_immutable(Orphan).explain_by_pods();
        pass.apply_with(&stateful_set(&site)?, options).await?;
        if site.spec.expose {
            pass.apply(&service(&site)?).await?;
        } else {
            pass.ensure_absent::<Service>(site.name_any()).await?;
        }
        pass.prune::<ConfigMap>().await?;
        Ok(Outcome::Done)
    }

    async fn set_conditions(&self, site: Arc<Site>, pass: &mut Pass<Site>) -> Result<(), Failure> {
        let serving = match pass.get::<StatefulSet>(site.name_any()).await? {
            // A StatefulSet that is being recreated reports no ready Pods, though they keep serving.
            Some(set) if is_being_recreated(&set) => pass.status().conditions().is_true(Serving),
            Some(set) => {
                set.spec.replicas == Some(0) || set.status.and_then(|it| it.ready_replicas) > Some(0)
            }
            None => false,
        };
        pass.set(Serving.when(serving, "ReplicaReady", "NoReplicaReady"));
        Ok(())
    }

    fn configure(&self, builder: StatusReporterBuilder<Site>) -> StatusReporterBuilder<Site> {
        builder
            .pause_when("spec.suspend", |site| site.spec.suspend)
            .computed_fields(|status| status.phase = phase(status))
    }
}

fn phase(status: &SiteStatus) -> Phase {
    let is = |type_| status.conditions().is_true(type_);
    if is(PAUSED) {
        Phase::Suspended
    } else if is(STALLED) {
        Phase::Failed
    } else if !is(READY) {
        Phase::Pending
    } else if is(RECONCILING) {
        Phase::Updating
    } else {
        Phase::Ready
    }
}

fn is_being_recreated(set: &StatefulSet) -> bool {
    let is_new = set.status.as_ref().is_none_or(|status| status.observed_generation.is_none());
    is_new || set.finalizers().iter().any(|finalizer| finalizer == "orphan")
}

fn stateful_set(site: &Site) -> serde_json::Result<StatefulSet> {
    let labels = json!({"example.com/site": site.name_any()});
    let secrets = Vec::from_iter(site.spec.secret.iter().map(|name| json!({"secretRef": {"name": name}})));
    from_value(json!({
        "metadata": {"name": site.name_any()},
        "spec": {
            "replicas": site.spec.replicas.unwrap_or(1),
            "podManagementPolicy": if site.spec.parallel { "Parallel" } else { "OrderedReady" },
            "serviceName": site.name_any(),
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{
                    "name": "web",
                    "image": site.spec.image,
                    "env": site.spec.env,
                    "envFrom": secrets,
                    "volumeMounts": [{"name": "data", "mountPath": "/data"}],
                }]},
            },
            "volumeClaimTemplates": [{
                "metadata": {"name": "data"},
                "spec": {
                    "accessModes": ["ReadWriteOnce"],
                    "resources": {"requests": {"storage": site.spec.storage.as_deref().unwrap_or("1Gi")}},
                },
            }],
        },
    }))
}

fn pages(site: &Site) -> serde_json::Result<Vec<ConfigMap>> {
    let page = |(key, text): (&String, &String)| {
        from_value(json!({"metadata": {"name": format!("{}-{key}", site.name_any())}, "data": {key: text}}))
    };
    site.spec.pages.iter().map(page).collect()
}

fn service(site: &Site) -> serde_json::Result<Service> {
    from_value(json!({
        "metadata": {"name": site.name_any()},
        "spec": {"selector": {"example.com/site": site.name_any()}, "ports": [{"name": "http", "port": 80}]},
    }))
}
