//! What the walk reads of a Pod that is not well.

use serde_json::Value;

use super::{Role, items, links::Link, text};

/// How far a Pod has come. What it needed for an earlier stage can't be the cause of its trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Unscheduled,
    /// A container waits for its volumes, its network or its configuration.
    Creating,
    Pulling,
    Started,
    Ended,
}

pub(super) struct UnwellPod {
    pub(super) stage: Stage,
    pub(super) crash: Option<Crash>,
    /// Whether its node threw it out or turned it away, which `status.reason` then says.
    pub(super) is_evicted: bool,
}

/// The last bad end of a container that is not ready.
pub(super) struct Crash {
    pub(super) container: String,
    pub(super) exit_code: i64,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) restarts: i64,
}

impl UnwellPod {
    pub(super) fn read(spec: &Value, status: &Value) -> Self {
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
            _ if waits_for(&["Image"]) => Stage::Pulling,
            phase if has_run || phase == "Running" => Stage::Started,
            _ if text(&spec["nodeName"]).is_empty() && containers().next().is_none() => Stage::Unscheduled,
            _ => Stage::Creating,
        };
        // A sidecar is stopped with SIGTERM when the Pod's own containers have ended.
        let crash = containers().filter_map(Crash::read).min_by_key(|crash| crash.exit_code == 143);
        Self { stage, crash, is_evicted: stage == Stage::Ended && !text(&status["reason"]).is_empty() }
    }

    /// What the Pod needs at its stage.
    pub(super) fn links(&self, namespace: &str, spec: &Value) -> Vec<Link> {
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

impl Crash {
    fn read(container: &Value) -> Option<Self> {
        let (now, before) = (&container["state"]["terminated"], &container["lastState"]["terminated"]);
        let end = if now.is_object() { now } else { before };
        let exit_code = end["exitCode"].as_i64()?;
        // A server that keeps exiting with 0 is in a crash loop too.
        let is_bad = exit_code != 0 || container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
        (is_bad && container["ready"] != true).then(|| Self {
            container: text(&container["name"]).to_owned(),
            exit_code,
            reason: text(&end["reason"]).to_owned(),
            message: text(&end["message"]).trim().to_owned(),
            restarts: container["restartCount"].as_i64().unwrap_or_default(),
        })
    }

    pub(super) fn describe(&self) -> String {
        let Self { container, exit_code, reason, message, restarts } = self;
        let mut words = format!("container {container} exited with code {exit_code}");
        if !matches!(reason.as_str(), "" | "Error") {
            words += &format!(" ({reason})");
        }
        if *restarts > 0 {
            words += &format!(" after {restarts} restart{}", if *restarts == 1 { "" } else { "s" });
        }
        if message.is_empty() { words } else { format!("{words}: {message}") }
    }
}

/// The claims that a Pod mounts. That of an ephemeral volume is named after the Pod.
pub(super) fn claims<'a>(pod: &'a super::Id, volumes: &'a Value) -> impl Iterator<Item = Link> + 'a {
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
