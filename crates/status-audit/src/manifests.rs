//! The user's files: the sample, the CRDs, and what the sample needs beside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{GroupVersion, GroupVersionKind};
use kube_conditions_testkit::ControlPlane;
use kubectl_conditions::shared::read_objects;
use serde_json::Value;

use crate::json::{self, text};

/// What a server adds, and a file that came from `kubectl get` therefore has.
const STORED_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "ownerReferences",
];

pub(crate) struct Manifests {
    pub(crate) sample: Value,
    pub(crate) kind: GroupVersionKind,
    pub(crate) with: Vec<Value>,
    crds: Vec<CustomResourceDefinition>,
}

impl Manifests {
    pub(crate) fn read(sample: &Path, crd_paths: &[PathBuf], with_paths: &[PathBuf]) -> Result<Self> {
        let (mut crds, mut with) = (Vec::new(), Vec::new());
        for path in crd_paths {
            let found = definitions(&read(path)?).with_context(|| format!("--crds {}", path.display()))?;
            ensure!(!found.is_empty(), "--crds {} holds no CustomResourceDefinition", path.display());
            crds.extend(found);
        }
        for path in with_paths {
            let objects = read(path)?;
            crds.extend(definitions(&objects).with_context(|| format!("--with {}", path.display()))?);
            for object in objects.into_iter().filter(|it| !is_crd(it) && it["kind"] != "Kustomization") {
                with.push(named(object).with_context(|| format!("--with {}", path.display()))?);
            }
        }
        let in_sample = || format!("--sample {}", sample.display());
        let sample = match <[Value; 1]>::try_from(read(sample)?) {
            Ok([object]) => named(object).with_context(in_sample)?,
            Err(all) => {
                bail!("{} holds {} objects: it takes one, and --with the others", in_sample(), all.len())
            }
        };
        Ok(Self { kind: kind_of(&sample)?, sample, with, crds })
    }

    /// The sample, as `Kind/name`.
    pub(crate) fn label(&self) -> String {
        label(&self.sample)
    }

    pub(crate) fn crd_of_sample(&self) -> Option<&CustomResourceDefinition> {
        self.crds
            .iter()
            .find(|crd| crd.spec.group == self.kind.group && crd.spec.names.kind == self.kind.kind)
    }

    pub(crate) async fn install_crds(&self, plane: &ControlPlane) -> Result<()> {
        futures::future::try_join_all(self.crds.iter().map(|crd| plane.install_crd(crd))).await?;
        Ok(())
    }
}

pub(crate) fn label(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

pub(crate) fn kind_of(object: &Value) -> Result<GroupVersionKind> {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    ensure!(!api_version.is_empty() && !kind.is_empty(), "an object has no apiVersion or no kind");
    Ok(api_version.parse::<GroupVersion>()?.with_kind(kind))
}

fn read(path: &Path) -> Result<Vec<Value>> {
    let mut objects = read_objects(path.to_owned())?;
    for object in &mut objects {
        json::remove(object, "", "status");
        STORED_METADATA.iter().for_each(|key| json::remove(object, "/metadata", key));
    }
    Ok(objects)
}

/// Checks what identifies an object. A `generateName` becomes a name, so that all copies have the same.
fn named(mut object: Value) -> Result<Value> {
    let kind = kind_of(&object)?.kind;
    if text(&object["metadata"]["name"]).is_empty() {
        let prefix = object["metadata"]["generateName"].as_str();
        let name = format!("{}audit", prefix.with_context(|| format!("the {kind} has no metadata.name"))?);
        object["metadata"]["name"] = name.into();
    }
    Ok(object)
}

fn is_crd(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition"
}

/// The whole CRDs. Kubebuilder's `config/crd` also has patches of them, which name no kind.
fn definitions(objects: &[Value]) -> Result<Vec<CustomResourceDefinition>> {
    let definition = |object: &Value| {
        let crd = serde_json::from_value::<CustomResourceDefinition>(object.clone());
        let mut crd = crd.with_context(|| label(object))?;
        // No webhook runs on this plane, and the API server must not dial one elsewhere.
        crd.spec.conversion = None;
        Ok(crd)
    };
    objects.iter().filter(|it| is_crd(it) && it["spec"]["names"].is_object()).map(definition).collect()
}
