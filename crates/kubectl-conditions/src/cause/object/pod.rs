//! What the walk reads of a Pod.

use kube_conditions::health::{Crash, ObjectView};
use serde_json::Value;

use super::{Labels, parts::Parts, ports::PodPorts};
use crate::cause::{Id, Role, items, links::Link, text};

pub(in crate::cause) struct Pod {
    pub(in crate::cause) labels: Labels,
    pub(in crate::cause) ports: PodPorts,
    /// The most telling first. Some may be long past.
    pub(in crate::cause) crashes: Box<[Crash]>,
    pub(in crate::cause) has_probe: bool,
    pub(in crate::cause) has_liveness_probe: bool,
    pub(in crate::cause) unwell: Option<UnwellPod>,
}

/// How far a Pod has come. What it needed for an earlier stage can't be the cause of its trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cause) enum Stage {
    Unscheduled,
    /// A container waits for its volumes, its network or its configuration.
    Creating,
    Pulling,
    Started,
    Ended,
}

pub(in crate::cause) struct UnwellPod {
    pub(in crate::cause) stage: Stage,
    /// Whether its node threw it out or turned it away, which `status.reason` then says.
    pub(in crate::cause) is_evicted: bool,
    /// The scheduler that it asks for, as long as none has looked at it.
    pub(in crate::cause) awaited_scheduler: Option<Box<str>>,
    /// Whether its containers are ready, and a readiness gate is not.
    pub(in crate::cause) is_gated: bool,
}

impl Pod {
    /// Adds the Pod's links to `links`.
    pub(super) fn read(
        id: &Id,
        view: &ObjectView<'_>,
        Parts { metadata, spec, status, .. }: &Parts<'_>,
        is_healthy: bool,
        links: &mut Vec<Link>,
    ) -> Self {
        // Those of a healthy Pod too: it holds up their deletion.
        if spec.contains("\"persistentVolumeClaim\"") || spec.contains("\"ephemeral\"") {
            links.extend(claims(id, &spec.at(&["volumes"])));
        }
        let unwell = (!is_healthy).then(|| {
            let spec = spec.value();
            let pod = UnwellPod::read(view, &spec, &status.value());
            links.extend(pod.links(id.namespace(), &spec));
            pod
        });
        Self {
            labels: Labels::read(&metadata.labels.value()),
            ports: PodPorts::read(*spec),
            crashes: view.crashes().into(),
            has_probe: spec.contains("Probe\""),
            has_liveness_probe: spec.contains("\"livenessProbe\""),
            unwell,
        }
    }
}

impl UnwellPod {
    fn read(view: &ObjectView<'_>, spec: &Value, status: &Value) -> Self {
        let containers =
            || items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
        let waits_for = |words: &[&str]| {
            let reasons = containers().map(|container| text(&container["state"]["waiting"]["reason"]));
            reasons.into_iter().any(|reason| words.iter().any(|word| reason.contains(word)))
        };
        let has_run = containers().any(|container| {
            container["state"]["running"].is_object() || container["lastState"]["terminated"].is_object()
        });
        let stage = match text(&status["phase"]) {
            "Succeeded" | "Failed" => Stage::Ended,
            _ if waits_for(&["CreateContainer"]) => Stage::Creating,
            _ if waits_for(&["Image", "Registry", "Signature"]) => Stage::Pulling,
            phase if has_run || phase == "Running" => Stage::Started,
            _ if text(&spec["nodeName"]).is_empty() && containers().next().is_none() => Stage::Unscheduled,
            _ => Stage::Creating,
        };
        // A manifest has no phase either, and waits for nothing.
        let is_unseen = stage == Stage::Unscheduled
            && status["phase"] == "Pending"
            && view.condition("PodScheduled").is_none();
        Self {
            stage,
            is_evicted: stage == Stage::Ended && !text(&status["reason"]).is_empty(),
            awaited_scheduler: is_unseen
                .then(|| spec["schedulerName"].as_str().unwrap_or("default-scheduler").into()),
            is_gated: view.condition("Ready").is_some_and(|ready| ready.reason() == "ReadinessGatesNotReady"),
        }
    }

    /// What the Pod needs at its stage.
    fn links(&self, namespace: &str, spec: &Value) -> Vec<Link> {
        let mut links = Vec::from_iter(Link::named(Role::RunsOn, "v1", "Node", "", text(&spec["nodeName"])));
        let mut need =
            |kind: &str, name: &str| links.extend(Link::named(Role::Needs, "v1", kind, namespace, name));
        if self.stage == Stage::Creating {
            configuration(spec).for_each(|(kind, name)| need(kind, name));
            need("ServiceAccount", text(&spec["serviceAccountName"]));
        }
        if self.stage == Stage::Pulling {
            items(&spec["imagePullSecrets"]).for_each(|secret| need("Secret", text(&secret["name"])));
        }
        links
    }
}

/// The claims that a Pod mounts. That of an ephemeral volume is named after the Pod.
fn claims<'a>(pod: &'a Id, volumes: &'a Value) -> impl Iterator<Item = Link> + 'a {
    items(volumes).filter_map(|volume| {
        let name = match volume.get("ephemeral") {
            Some(_) => format!("{}-{}", pod.name(), text(&volume["name"])),
            None => text(&volume["persistentVolumeClaim"]["claimName"]).to_owned(),
        };
        Link::named(Role::Needs, "v1", "PersistentVolumeClaim", pod.namespace(), &name)
    })
}

/// The kind and name of each ConfigMap and Secret that is not optional. A name may be empty.
fn configuration(spec: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    let volumes = items(&spec["volumes"]);
    let volumes = volumes.clone().chain(volumes.flat_map(|volume| items(&volume["projected"]["sources"])));
    let containers = items(&spec["initContainers"]).chain(items(&spec["containers"]));
    let variables = containers.flat_map(|container| {
        items(&container["envFrom"]).chain(items(&container["env"]).map(|variable| &variable["valueFrom"]))
    });
    const KEYS: [(&str, &str); 6] = [
        ("configMap", "ConfigMap"),
        ("configMapRef", "ConfigMap"),
        ("configMapKeyRef", "ConfigMap"),
        ("secret", "Secret"),
        ("secretRef", "Secret"),
        ("secretKeyRef", "Secret"),
    ];
    volumes.chain(variables).flat_map(|source| KEYS.map(|(key, kind)| (kind, &source[key]))).filter_map(
        |(kind, named)| {
            let name = named.get("secretName").or(named.get("name"))?;
            (named["optional"] != true).then(|| (kind, text(name)))
        },
    )
}
