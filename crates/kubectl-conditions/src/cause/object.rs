//! An object, cut down to what the walk reads, so that a large dump fits in little memory.

use std::borrow::Cow;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::LabelSelector, jiff::Timestamp};
use kube::core::Selector;
use kube_conditions::health::{Health, Kstatus, ObjectView, Verdict};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Id, Role, items,
    links::{self, Link},
    pod::{self, Stage, UnwellPod},
    text, words,
};
use crate::{
    item::{Item, field},
    persistence::Persistence,
};

pub(crate) struct Object {
    pub(crate) id: Id,
    pub(crate) verdict: Verdict,
    pub(crate) kstatus: Kstatus,
    pub(crate) persistence: Persistence,
    pub(crate) is_deleting: bool,
    /// Whether it is known that objects of its kind get a status.
    pub(super) expects_status: bool,
    /// In seconds since 1970.
    pub(super) created: i64,
    /// Its controller comes first.
    pub(super) owners: Box<[Id]>,
    /// Of a healthy object, only those that the walk may follow from it.
    pub(super) links: Box<[Link]>,
    pub(super) finalizers: Box<[String]>,
    /// The messages of failing conditions that the verdict doesn't cite.
    pub(super) complaints: Box<str>,
    pub(super) details: Details,
}

/// What matters of particular kinds.
pub(super) enum Details {
    Pod {
        labels: Labels,
        revision: Box<str>,
        unwell: Option<Box<UnwellPod>>,
    },
    Workload(Box<Workload>),
    CronJob {
        is_running: bool,
    },
    Service(Box<Service>),
    EndpointSlice {
        service: Box<str>,
        is_empty: bool,
    },
    Budget {
        selector: Labels,
    },
    Claim {
        has_consumer: bool,
    },
    StorageClass {
        waits_for_consumer: bool,
    },
    Node {
        is_down: bool,
    },
    /// With the kind that it defines, as an [`Id`] without a name.
    Crd(Box<Id>),
    Other,
}

/// A Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet or Job.
pub(super) struct Workload {
    /// For a request. It is empty, and so selects all, for a healthy workload.
    pub(super) selector: Box<str>,
    pub(super) pod_labels: Labels,
    /// The current revision, as its children are marked with it. It may be empty.
    pub(super) revision: Box<str>,
    pub(super) wants_no_pods: bool,
    /// Whether it has made as many Pods as it wants.
    pub(super) has_all_pods: bool,
    /// Whether it is a Deployment whose Pods are all of earlier revisions. Under the strategy `Recreate`, its
    /// revision is then still the old one.
    pub(super) has_only_old_pods: bool,
}

pub(super) struct Service {
    pub(super) selector: Labels,
    /// The number and the name of each port.
    pub(super) ports: Vec<String>,
    pub(super) is_external: bool,
}

/// Labels, or a selector that has only equalities, as `key=value,key=value`. No valid label has a comma.
#[derive(Default)]
pub(super) struct Labels(Box<str>);

impl Labels {
    fn read(map: &Value) -> Self {
        let pairs =
            map.as_object().into_iter().flatten().map(|(key, value)| [key, "=", text(value)].concat());
        Self(pairs.collect::<Vec<_>>().join(",").into())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    /// Each `key=value`.
    pub(super) fn pairs(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(',')
    }

    pub(super) fn selects(&self, labels: &Self) -> bool {
        self.pairs().all(|wanted| labels.pairs().any(|pair| pair == wanted))
    }
}

/// The parts of an object that may be read, each still as text. Most are never parsed.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Parts<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Part<'a>,
    status: Part<'a>,
    webhooks: Part<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    creation_timestamp: Part<'a>,
    labels: Part<'a>,
    annotations: Part<'a>,
    owner_references: Part<'a>,
    finalizers: Part<'a>,
}

#[derive(Deserialize, Default, Clone, Copy)]
struct Part<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Part<'a> {
    fn read<T: Deserialize<'a> + Default>(self) -> T {
        self.0.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// A string, copied only if it has escapes. It is empty for anything else.
    fn text(self) -> Cow<'a, str> {
        self.read::<Option<&str>>().map_or_else(|| Cow::Owned(self.read()), Cow::Borrowed)
    }

    fn value(self) -> Value {
        self.read()
    }

    /// The value at `path`, without building the rest.
    fn at(self, path: &[&str]) -> Value {
        self.0.map(|raw| field(raw.get(), path)).unwrap_or_default()
    }

    fn contains(self, word: &str) -> bool {
        self.0.is_some_and(|raw| raw.get().contains(word))
    }
}

impl Object {
    pub(crate) fn new(item: &Item, now: Timestamp) -> Self {
        let (view, id) = (&item.object, Id::of(&item.object));
        let parts: Parts<'_> = serde_json::from_str(view.json()).unwrap_or_default();
        let is_healthy = item.verdict.health() == Health::Healthy;
        let (details, links) = details(&id, view, &parts, is_healthy);
        let finalizers = if view.is_deleting() { parts.metadata.finalizers.value() } else { Value::Null };
        let created = parts.metadata.creation_timestamp.text().parse().map(Timestamp::as_second);
        let has_own_words = !id.is_built_in() || id.is("", "Namespace");
        Self {
            verdict: item.verdict.clone(),
            kstatus: view.kstatus(now),
            persistence: Persistence::of(item),
            is_deleting: view.is_deleting(),
            expects_status: id.is_built_in() || item.kind_info.is_some(),
            created: created.unwrap_or_default(),
            owners: owners(&id, parts.metadata.owner_references),
            links: links.into(),
            finalizers: items(&finalizers).map(|name| text(name).to_owned()).collect(),
            complaints: if has_own_words && !is_healthy { complaints(view).into() } else { Box::default() },
            details,
            id,
        }
    }

    pub(crate) fn health(&self) -> Health {
        self.verdict.health()
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.health() == Health::Healthy
    }

    pub(super) fn workload(&self) -> Option<&Workload> {
        match &self.details {
            Details::Workload(workload) => Some(workload),
            _ => None,
        }
    }

    /// Of a Deployment or a ReplicaSet.
    pub(super) fn revision_number(&self) -> Option<u64> {
        self.workload()?.revision.parse().ok()
    }

    pub(super) fn unwell_pod(&self) -> Option<&UnwellPod> {
        match &self.details {
            Details::Pod { unwell, .. } => unwell.as_deref(),
            _ => None,
        }
    }

    /// Whether it is a Pod or a Job that has run to its end.
    pub(super) fn has_ended(&self) -> bool {
        match &self.details {
            Details::Pod { unwell: Some(pod), .. } => pod.stage == Stage::Ended,
            Details::Pod { unwell: None, .. } => self.verdict.reason() == "Succeeded",
            _ => self.id.is("batch", "Job") && matches!(self.health(), Health::Healthy | Health::Failed),
        }
    }

    pub(super) fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }
}

fn owners(id: &Id, references: Part<'_>) -> Box<[Id]> {
    #[derive(Deserialize, Default)]
    #[serde(default, rename_all = "camelCase")]
    struct Owner<'a> {
        #[serde(borrow)]
        api_version: Part<'a>,
        kind: Part<'a>,
        name: Part<'a>,
        uid: Part<'a>,
        controller: Part<'a>,
    }
    let mut owners: Vec<Owner<'_>> = references.read();
    owners.sort_by_key(|owner| !owner.controller.read::<bool>());
    let read = |Owner { api_version, kind, name, uid, .. }: &Owner<'_>| {
        Id::new(&api_version.text(), &kind.text(), id.namespace(), &name.text(), &uid.text())
    };
    owners.iter().map(read).collect()
}

fn complaints(view: &ObjectView<'_>) -> String {
    const MAX_CONDITIONS: usize = 4;
    let failing = view.conditions().filter(|condition| {
        // A Namespace says what is left in it in conditions that are True.
        let is_bad = match view.kind() {
            Some("Namespace") => condition.is_true(),
            _ => condition.is_false() && words::has_any(condition.reason(), &["fail", "err"]),
        };
        is_bad && (view.is_deleting() || !condition.is_stale(view.generation()))
    });
    let mut complaints = String::new();
    failing.take(MAX_CONDITIONS).for_each(|condition| words::append(&mut complaints, condition.message()));
    complaints
}

fn details(id: &Id, view: &ObjectView<'_>, parts: &Parts<'_>, is_healthy: bool) -> (Details, Vec<Link>) {
    let Parts { metadata, spec, status, .. } = parts;
    let mut links = Vec::new();
    let details = match (id.group(), id.kind()) {
        ("", "Pod") => return pod_details(id, parts, is_healthy),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Details::Workload(workload(id, parts, is_healthy).into()),
        ("batch", "CronJob") => {
            Details::CronJob { is_running: items(&status.at(&["active"])).next().is_some() }
        }
        ("", "Service") => {
            let spec = spec.value();
            let ports = items(&spec["ports"]).flat_map(|port| [&port["port"], &port["name"]]);
            Details::Service(Box::new(Service {
                selector: Labels::read(&spec["selector"]),
                ports: ports.filter_map(links::port_text).collect(),
                is_external: spec["type"] == "ExternalName",
            }))
        }
        ("discovery.k8s.io", "EndpointSlice") => Details::EndpointSlice {
            service: text(&metadata.labels.at(&["kubernetes.io/service-name"])).into(),
            is_empty: !view.json().contains("\"addresses\""),
        },
        ("policy", "PodDisruptionBudget") => {
            Details::Budget { selector: Labels::read(&spec.at(&["selector", "matchLabels"])) }
        }
        ("", "PersistentVolumeClaim") if !is_healthy => {
            let spec = spec.value();
            // A claim that names its volume binds without the class.
            links.extend(match text(&spec["volumeName"]) {
                "" => Link::named(
                    Role::Needs,
                    "storage.k8s.io/v1",
                    "StorageClass",
                    "",
                    text(&spec["storageClassName"]),
                ),
                volume => Link::named(Role::Needs, "v1", "PersistentVolume", "", volume),
            });
            links.extend(
                links::by_shape(id, &spec, &Value::Null)
                    .into_iter()
                    .filter(|link| link.to.kind() != "StorageClass"),
            );
            Details::Claim {
                has_consumer: metadata.annotations.contains("volume.kubernetes.io/selected-node"),
            }
        }
        ("", "PersistentVolume") if view.is_deleting() => {
            let claim = spec.at(&["claimRef"]);
            let (namespace, name) = (text(&claim["namespace"]), text(&claim["name"]));
            links.extend(Link::named(Role::Mentions, "v1", "PersistentVolumeClaim", namespace, name));
            Details::Other
        }
        ("storage.k8s.io", "StorageClass") => Details::StorageClass {
            waits_for_consumer: field::<String>(view.json(), &["volumeBindingMode"])
                == "WaitForFirstConsumer",
        },
        ("", "Node") => {
            Details::Node { is_down: view.condition("Ready").is_some_and(|ready| !ready.is_true()) }
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") if view.is_deleting() => {
            let (group, kind) = (spec.at(&["group"]), spec.at(&["names", "kind"]));
            Details::Crd(Id::new(&format!("{}/", text(&group)), text(&kind), "", "", "").into())
        }
        ("apiextensions.k8s.io" | "", _) => Details::Other,
        _ => {
            let says_nothing = view.conditions().next().is_none() && !id.is_built_in();
            let may_lead_on = links::is_router(id)
                || spec.contains("\"backendRef")
                || status.contains("\"inventory\"")
                || status.contains("\"resources\"");
            if !is_healthy || says_nothing || may_lead_on {
                // A webhook configuration has its list where others have a spec.
                let spec =
                    if spec.0.is_some() { spec.value() } else { json!({"webhooks": parts.webhooks.value()}) };
                let has_links = ["Ref", "ref", "dependsOn", "inventory", "resources"]
                    .iter()
                    .any(|key| status.contains(key));
                links = links::by_shape(id, &spec, &if has_links { status.value() } else { Value::Null });
            }
            Details::Other
        }
    };
    (details, links)
}

fn pod_details(
    id: &Id,
    Parts { metadata, spec, status, .. }: &Parts<'_>,
    is_healthy: bool,
) -> (Details, Vec<Link>) {
    let mut links = Vec::new();
    // Those of a healthy Pod too: it holds up their deletion.
    if spec.contains("\"persistentVolumeClaim\"") || spec.contains("\"ephemeral\"") {
        links.extend(pod::claims(id, &spec.at(&["volumes"])));
    }
    let unwell = (!is_healthy).then(|| {
        let spec = spec.value();
        let pod = UnwellPod::read(&spec, &status.value());
        links.extend(pod.links(id.namespace(), &spec));
        Box::new(pod)
    });
    let labels = metadata.labels.value();
    let revision = labels.get("pod-template-generation").unwrap_or(&labels["controller-revision-hash"]);
    let revision = if is_healthy { "" } else { text(revision) };
    (Details::Pod { labels: Labels::read(&labels), revision: revision.into(), unwell }, links)
}

fn workload(id: &Id, Parts { metadata, spec, status, .. }: &Parts<'_>, is_healthy: bool) -> Workload {
    #[derive(Deserialize, Default)]
    #[serde(default)]
    struct Spec<'a> {
        #[serde(borrow)]
        selector: Part<'a>,
        replicas: Part<'a>,
        template: Parts<'a>,
    }
    let spec: Spec<'_> = spec.0.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
    let (selector, status) =
        if is_healthy { Default::default() } else { (spec.selector.value(), status.value()) };
    let count = |key| status[key].as_i64().unwrap_or_default();
    let wanted = spec.replicas.value().as_i64();
    let revision = match id.kind() {
        "StatefulSet" => status["updateRevision"].clone(),
        "DaemonSet" => metadata.annotations.at(&["deprecated.daemonset.template.generation"]),
        _ => metadata.annotations.at(&["deployment.kubernetes.io/revision"]),
    };
    let selector = match id.kind() {
        "ReplicationController" => Labels::read(&selector).0,
        _ => {
            let selector =
                LabelSelector::deserialize(&selector).ok().and_then(|it| Selector::try_from(it).ok());
            selector.map(|selector| selector.to_string().into()).unwrap_or_default()
        }
    };
    Workload {
        selector,
        pod_labels: Labels::read(&spec.template.metadata.labels.value()),
        revision: text(&revision).into(),
        wants_no_pods: wanted == Some(0),
        has_all_pods: match id.kind() {
            "DaemonSet" => (1..=count("updatedNumberScheduled")).contains(&count("desiredNumberScheduled")),
            _ => wanted.is_some_and(|wanted| count("replicas") >= wanted),
        },
        has_only_old_pods: id.kind() == "Deployment"
            && count("replicas") > 0
            && count("updatedReplicas") == 0,
    }
}
