//! An object, cut down to what the walk reads, so that a large dump fits in little memory.

mod custom;
mod labels;
mod parts;
mod pod;
mod ports;
mod workload;

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Health, Kstatus, ObjectView, Verdict};
use serde::Deserialize;
use serde_json::Value;

use self::parts::{Part, Parts};
pub(super) use self::{
    custom::{Custom, Lease, Release},
    labels::Labels,
    pod::{Pod, Stage, UnwellPod},
    ports::Service,
    workload::{HASH_LABEL, Revision, Workload},
};
use super::{
    Id, Role, clock, items,
    links::{self, Link},
    text, words,
};
use crate::{item::Item, json::field, persistence::Persistence};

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
    /// The newest time that it records.
    pub(super) touched: Option<i64>,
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
    Pod(Box<Pod>),
    Workload(Box<Workload>),
    CronJob {
        is_running: bool,
        pod_labels: Labels,
    },
    Revision(Box<Revision>),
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
    /// A webhook configuration, with the names of its webhooks.
    Webhooks(Box<[String]>),
    Lease(Box<Lease>),
    Custom(Box<Custom>),
    Other,
}

impl Object {
    pub(crate) fn new(item: &Item, now: Timestamp) -> Self {
        let (view, id) = (&item.object, Id::of(&item.object));
        let parts: Parts<'_> = serde_json::from_str(view.json()).unwrap_or_default();
        let is_healthy = item.verdict.health() == Health::Healthy;
        let (details, links) = details(&id, item, &parts, is_healthy);
        let finalizers = if view.is_deleting() { parts.metadata.finalizers.value() } else { Value::Null };
        let created = clock::seconds(&parts.metadata.creation_timestamp.text());
        let has_own_words = !id.is_built_in() || id.is("", "Namespace");
        Self {
            verdict: item.verdict.clone(),
            kstatus: view.kstatus(now),
            persistence: Persistence::of(item),
            is_deleting: view.is_deleting(),
            expects_status: id.is_built_in() || item.kind_info.is_some(),
            created: created.unwrap_or_default(),
            touched: clock::newest(view.json()),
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

    pub(super) fn pod(&self) -> Option<&Pod> {
        match &self.details {
            Details::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub(super) fn unwell_pod(&self) -> Option<&UnwellPod> {
        self.pod()?.unwell.as_ref()
    }

    pub(super) fn custom(&self) -> Option<&Custom> {
        match &self.details {
            Details::Custom(custom) => Some(custom),
            _ => None,
        }
    }

    pub(super) fn lease(&self) -> Option<&Lease> {
        match &self.details {
            Details::Lease(lease) => Some(lease),
            _ => None,
        }
    }

    /// Since when it has been as its verdict says, or at least unchanged.
    pub(super) fn since(&self) -> Option<i64> {
        self.verdict.since().map(Timestamp::as_second).or(self.touched)
    }

    /// Whether it is a Pod or a Job that has run to its end.
    pub(super) fn has_ended(&self) -> bool {
        match self.pod().map(|pod| &pod.unwell) {
            Some(Some(pod)) => pod.stage == Stage::Ended,
            Some(None) => self.verdict.reason() == "Succeeded",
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

fn details(id: &Id, item: &Item, parts: &Parts<'_>, is_healthy: bool) -> (Details, Vec<Link>) {
    let (view, Parts { metadata, spec, status, .. }) = (&item.object, parts);
    let mut links = Vec::new();
    let details = match (id.group(), id.kind()) {
        ("", "Pod") => Details::Pod(Pod::read(id, view, parts, is_healthy, &mut links).into()),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Details::Workload(Workload::read(id, parts, is_healthy).into()),
        ("batch", "CronJob") => Details::CronJob {
            is_running: items(&status.at(&["active"])).next().is_some(),
            pod_labels: Labels::read(&spec.at(&["jobTemplate", "spec", "template", "metadata", "labels"])),
        },
        ("apps", "ControllerRevision") => Details::Revision(Revision::read(view.json(), metadata).into()),
        ("coordination.k8s.io", "Lease") => Details::Lease(Lease::read(parts).into()),
        ("", "Service") => Details::Service(Service::read(&spec.value()).into()),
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
        _ if id.is_built_in() => {
            links = custom::built_in_links(id, parts, is_healthy);
            match parts.webhooks.value() {
                Value::Array(hooks) => {
                    Details::Webhooks(hooks.iter().map(|hook| text(&hook["name"]).to_owned()).collect())
                }
                _ => Details::Other,
            }
        }
        _ => {
            let (custom, links) = Custom::read(id, view, &item.verdict, parts, is_healthy);
            return (Details::Custom(custom.into()), links);
        }
    };
    (details, links)
}
