//! All that a run leaves behind, read into memory.

use crate::scene::{Scene, Test};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use kube_conditions_testkit::History;
use serde::Deserialize;
use serde_json::Value;
use std::{collections::HashMap, fs};

pub struct Evidence {
    pub history: History,
    pub lives: Vec<Life>,
    /// The second writer's accepted entries, by uid.
    pub audits: HashMap<String, Vec<Value>>,
    /// The parameter group of each instance in the cloud, by name.
    pub instances: HashMap<String, Option<String>>,
    pub children: HashMap<String, ConfigMap>,
}

/// One process of the operator.
#[derive(Clone, Default)]
pub struct Life {
    pub calls: Vec<Call>,
    pub output: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub call: String,
    pub name: String,
    pub id: String,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Start,
    End,
}

impl Life {
    /// The process that ran after all of `earlier`.
    pub fn after(earlier: &[Self], scene: &Scene<'_>, output: String) -> Test<Self> {
        let log = fs::read_to_string(scene.cloud.path().join("calls.jsonl")).unwrap_or_default();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let own = whole_lines.skip(earlier.iter().map(|life| life.calls.len()).sum());
        Ok(Self { calls: own.map(serde_json::from_str).collect::<Result<_, _>>()?, output })
    }
}

impl Evidence {
    /// `lives` were read before, so that the history covers all their calls.
    pub async fn gather(
        scene: &Scene<'_>,
        lives: Vec<Life>,
        audits: HashMap<String, Vec<Value>>,
    ) -> Test<Self> {
        let history = scene.recorder.history().await?;
        let children = Api::<ConfigMap>::namespaced(scene.client.clone(), &scene.namespace);
        let children = children.list(&Default::default()).await?;
        let children = children.into_iter().map(|child| (child.name_any(), child)).collect();
        Ok(Self { history, lives, audits, instances: instances(scene)?, children })
    }
}

fn instances(scene: &Scene<'_>) -> Test<HashMap<String, Option<String>>> {
    let (prefix, mut instances) = (format!("{}.", scene.namespace), HashMap::new());
    for file in fs::read_dir(scene.cloud.path())? {
        let file = file?.file_name().to_string_lossy().into_owned();
        if let Some(name) = file.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".json")) {
            instances.insert(name.to_owned(), scene.instance_group(name));
        }
    }
    Ok(instances)
}
