//! Installing a CustomResourceDefinition.

use std::{
    collections::HashMap,
    ops::ControlFlow::{Break, Continue},
    sync::{Arc, Mutex},
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};
use serde_json::Value;

use super::{ControlPlane, get};
use crate::{
    Result,
    error::During,
    eventually, items, lock,
    poll::{PATIENCE, poll},
};

const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The last install of each CRD, by name.
#[derive(Default)]
pub(super) struct Installs(Mutex<HashMap<String, Slot>>);

/// Locked during an install. Each CRD has its own, so that different ones install at once.
type Slot = Arc<tokio::sync::Mutex<Option<Install>>>;

impl Installs {
    fn slot(&self, name: &str) -> Slot {
        lock(&self.0).entry(name.into()).or_default().clone()
    }

    pub(super) fn clear(&self) {
        lock(&self.0).clear();
    }
}

struct Install {
    given: CustomResourceDefinition,
    stored: ObjectMeta,
}

impl Install {
    /// Whether installing `crd` would change nothing, where the server now has `live`.
    fn covers(&self, crd: &CustomResourceDefinition, live: &ObjectMeta) -> bool {
        self.given == *crd && self.stored.resource_version == live.resource_version
    }
}

impl ControlPlane {
    /// Creates or updates a CRD, and waits until it is established, served and in discovery.
    ///
    /// Many tests may install the same CRD, also at once. While it is unchanged, only the first does the work.
    pub async fn install_crd(&self, crd: &CustomResourceDefinition) -> Result<()> {
        let (name, client) = (crd.name_any(), self.admin.client_without_retries());
        let slot = self.crds.slot(&name);
        let mut last = slot.lock().await;
        if let Some(last) = last.as_ref() {
            let live = Api::<CustomResourceDefinition>::all(client.clone()).get_metadata_opt(&name).await;
            let live = live.during(format_args!("read the CRD {name}"))?;
            if live.is_some_and(|live| last.covers(crd, &live.metadata)) {
                return Ok(());
            }
        }
        *last = Some(Install { stored: install(&client, crd).await?, given: crd.clone() });
        Ok(())
    }
}

/// Gives the metadata of the established CRD.
async fn install(client: &Client, crd: &CustomResourceDefinition) -> Result<ObjectMeta> {
    let (name, crds) = (crd.name_any(), Api::<CustomResourceDefinition>::all(client.clone()));
    let (params, patch) = (PatchParams::apply("kube-conditions-testkit").force(), Patch::Apply(crd));
    let action = format!("apply the CRD {name}");
    poll(&action, PATIENCE, || async {
        match crds.patch_metadata(&name, &params, &patch).await {
            // An operator may be creating its own CRD at the same moment.
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(Continue(status.message)),
            applied => applied.during(&action).map(Break),
        }
    })
    .await?;
    eventually(&format!("the CRD {name} to be served"), PATIENCE, || async {
        let stored = crds.get(&name).await?;
        established(&stored)?;
        served(client, crd).await.map(|()| stored.metadata)
    })
    .await
}

type NotYet = Box<dyn std::error::Error + Send + Sync>;

fn established(crd: &CustomResourceDefinition) -> Result<(), NotYet> {
    let conditions = crd.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default();
    if conditions.iter().any(|condition| condition.type_ == "Established" && condition.status == "True") {
        return Ok(());
    }
    Err(format!("it is not established: {}", serde_json::to_string(conditions)?).into())
}

async fn served(client: &Client, crd: &CustomResourceDefinition) -> Result<(), NotYet> {
    let (group, plural) = (crd.spec.group.as_str(), crd.spec.names.plural.as_str());
    let all: Value = serde_json::from_str(&get(client, "/apis", AGGREGATED_DISCOVERY).await?)?;
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let path = format!("/apis/{group}/{}", version.name);
        // kubectl and Helm read the aggregated document, and kube reads the group's own.
        let in_aggregated = items(&all["items"])
            .filter(|item| item["metadata"]["name"] == group)
            .flat_map(|item| items(&item["versions"]))
            .filter(|item| item["version"] == version.name)
            .any(|item| items(&item["resources"]).any(|resource| resource["resource"] == plural));
        let own: Value = serde_json::from_str(&get(client, &path, "application/json").await?)?;
        if !in_aggregated || !items(&own["resources"]).any(|resource| resource["name"] == plural) {
            return Err(format!("discovery does not list {path}/{plural}").into());
        }
        // A list without a limit is refused until the watch cache is filled, as a watch would be.
        get(client, &format!("{path}/{plural}?resourceVersion=0&labelSelector=testkit-probe"), "*/*").await?;
    }
    Ok(())
}
