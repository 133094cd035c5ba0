//! Bundle: dependencies that are selected by label. It joins the files of all matching ConfigMaps into one.

use BundleCondition::Populated;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{CustomResource, ResourceExt, api::ObjectMeta};
use kube_conditions::{CommonStatus, ConditionType, Failure, HasCommonStatus, Outcome, Pass, Reconciler};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug)]
#[kube(group = "example.com", version = "v1", kind = "Bundle", namespaced, status = "BundleStatus")]
pub struct BundleSpec {
    /// The ConfigMaps to take the files from.
    pub selector: LabelSelector,
}

#[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
pub enum BundleCondition {
    /// The bundle has at least one file.
    #[condition(gates_ready)]
    Populated,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
pub struct BundleStatus {
    #[serde(flatten)]
    pub common: CommonStatus<BundleCondition>,
}

pub struct Bundles;

impl Reconciler for Bundles {
    type Kind = Bundle;

    async fn apply(&self, bundle: Arc<Bundle>, pass: &mut Pass<Bundle>) -> Result<Outcome, Failure> {
        let sources = pass.list::<ConfigMap>(&bundle.spec.selector).await?;
        pass.apply(&ConfigMap {
            metadata: ObjectMeta { name: Some(bundle.name_any()), ..ObjectMeta::default() },
            data: Some(sources.iter().filter(|source| !is_a_bundle(source)).flat_map(files).collect()),
            ..ConfigMap::default()
        })
        .await?;
        Ok(Outcome::Done)
    }

    async fn set_conditions(&self, bundle: Arc<Bundle>, pass: &mut Pass<Bundle>) -> Result<(), Failure> {
        let joined = pass.get::<ConfigMap>(bundle.name_any()).await?.filter(is_a_bundle);
        let count = joined.and_then(|joined| joined.data).map_or(0, |files| files.len());
        pass.set(Populated.when(count > 0, "HasFiles", "NoFiles").message(format!("files: {count}")));
        Ok(())
    }
}

/// Bundles are left out of the sources: an empty selector matches them too, and each pass would then grow them.
fn is_a_bundle(map: &ConfigMap) -> bool {
    map.owner_references().iter().any(|owner| owner.kind == "Bundle")
}

/// No ConfigMap's name has an underscore, so these names can't collide.
fn files(source: &ConfigMap) -> BTreeMap<String, String> {
    let files = source.data.iter().flatten();
    files.map(|(name, text)| (format!("{}_{name}", source.name_any()), text.clone())).collect()
}
