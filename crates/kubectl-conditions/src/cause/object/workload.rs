//! What the walk reads of the kinds that make Pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Labels,
    parts::{Metadata, Part, Parts},
};
use crate::{
    cause::{Id, text},
    json::{field, field_text},
};

pub(in crate::cause) const HASH_LABEL: &str = "controller-revision-hash";

/// A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet or Job.
pub(in crate::cause) struct Workload {
    /// As JSON. Only a request needs it.
    selector: Box<str>,
    pub(in crate::cause) pod_labels: Labels,
    /// The current revision, as its children are marked with it. It may be empty.
    pub(in crate::cause) revision: Box<str>,
    /// The Pod template of a ReplicaSet, as JSON.
    pub(in crate::cause) template: Box<str>,
    /// The Helm release that it belongs to, as [`Release::marks`](super::Release::marks).
    pub(in crate::cause) release: Option<Box<str>>,
    /// How many Pods of the current revision it counts, unless it is healthy.
    pub(in crate::cause) updated: usize,
    pub(in crate::cause) wants_no_pods: bool,
    /// Whether it has made as many Pods as it wants.
    pub(in crate::cause) has_all_pods: bool,
    /// Whether it is a Deployment whose Pods are all of earlier revisions. Under the strategy `Recreate`, its
    /// revision is then still the old one.
    pub(in crate::cause) has_only_old_pods: bool,
    pub(in crate::cause) is_rolling_out: bool,
}

/// A ControllerRevision: one template of a StatefulSet or a DaemonSet.
pub(in crate::cause) struct Revision {
    pub(in crate::cause) number: Option<u64>,
    pub(in crate::cause) hash: Box<str>,
    /// As JSON.
    pub(in crate::cause) template: Box<str>,
}

impl Workload {
    pub(super) fn read(id: &Id, Parts { metadata, spec, status, .. }: &Parts<'_>, is_healthy: bool) -> Self {
        #[derive(Deserialize, Default)]
        #[serde(default)]
        struct Spec<'a> {
            #[serde(borrow)]
            selector: Part<'a>,
            replicas: Part<'a>,
            template: Part<'a>,
        }
        let spec: Spec<'_> = spec.read();
        let counts = if is_healthy { Value::Null } else { status.value() };
        let count = |key| counts[key].as_i64().unwrap_or_default();
        let wanted = spec.replicas.value().as_f64().map(|replicas| replicas as i64);
        let (total, updated) = match id.kind() {
            "DaemonSet" => (count("desiredNumberScheduled"), count("updatedNumberScheduled")),
            _ => (count("replicas"), count("updatedReplicas")),
        };
        let revision = match id.kind() {
            "StatefulSet" => counts["updateRevision"].clone(),
            "DaemonSet" if is_healthy => Value::Null,
            "DaemonSet" => metadata.annotations.at(&["deprecated.daemonset.template.generation"]),
            _ => metadata.annotations.at(&["deployment.kubernetes.io/revision"]),
        };
        Self {
            selector: spec.selector.json().into(),
            pod_labels: Labels::read(&spec.template.read::<Parts<'_>>().metadata.labels.value()),
            revision: text(&revision).into(),
            template: if id.kind() == "ReplicaSet" { spec.template.json().into() } else { Box::default() },
            release: if id.kind() == "ReplicaSet" { None } else { release_of(metadata) },
            updated: updated.try_into().unwrap_or_default(),
            wants_no_pods: wanted == Some(0),
            has_all_pods: match id.kind() {
                "DaemonSet" => (1..=updated).contains(&total),
                _ => wanted.is_some_and(|wanted| total >= wanted),
            },
            has_only_old_pods: id.kind() == "Deployment" && total > 0 && updated == 0,
            is_rolling_out: match id.kind() {
                "Deployment" => !is_healthy && !status.contains("NewReplicaSetAvailable"),
                "StatefulSet" => counts["currentRevision"] != counts["updateRevision"],
                _ => updated < total,
            },
        }
    }

    /// Its selector, for a request. One that can't be read is empty, and so selects all.
    pub(in crate::cause) fn selector(&self, id: &Id) -> String {
        let selector: Value = field(&self.selector, &[]);
        if id.kind() == "ReplicationController" {
            return Labels::read(&selector).as_str().to_owned();
        }
        let selector = LabelSelector::deserialize(&selector).ok().and_then(|it| Selector::try_from(it).ok());
        selector.map(|selector| selector.to_string()).unwrap_or_default()
    }
}

/// Flux's labels name the HelmRelease. Helm's own name the release.
fn release_of(Metadata { labels, annotations, .. }: &Metadata<'_>) -> Option<Box<str>> {
    if !labels.contains("helm") && !labels.contains("Helm") && !annotations.contains("meta.helm.sh") {
        return None;
    }
    let labels = labels.value();
    let of_flux = labels["helm.toolkit.fluxcd.io/name"].as_str();
    let of_flux = of_flux.map(|name| format!("{}/{name}", text(&labels["helm.toolkit.fluxcd.io/namespace"])));
    let annotated = annotations.at(&["meta.helm.sh/release-name"]);
    let of_helm = annotated.as_str().or(labels["app.kubernetes.io/instance"].as_str());
    of_flux.as_deref().or(of_helm).map(Box::from)
}

impl Revision {
    pub(super) fn read(json: &str, metadata: &Metadata<'_>) -> Self {
        Self {
            number: field(json, &["revision"]),
            hash: text(&metadata.labels.at(&[HASH_LABEL])).into(),
            template: field_text(json, &["data", "spec", "template"]).unwrap_or_default().into(),
        }
    }
}
