//! What the walk reads of custom objects, and of the Leases of their operators.

use kube_conditions::health::{ObjectView, Verdict};
use kube_conditions::names::KINDS_ANNOTATION;
use serde::Deserialize;
use serde_json::{Value, json};

use super::parts::{Part, Parts};
use crate::cause::{
    Id, clock,
    links::{self, Link},
    text,
};

#[derive(Default)]
pub(in crate::cause) struct Custom {
    /// The field manager that wrote its status last. It may be empty.
    pub(in crate::cause) manager: Box<str>,
    /// Whether its spec has changed since it was created.
    pub(in crate::cause) is_edited: bool,
    /// When its spec was written last, if that is on record.
    pub(in crate::cause) spec_written: Option<i64>,
    /// Whether its status is absent, or is still the default of its CRD.
    pub(in crate::cause) is_untouched: bool,
    /// Whether what it names and has applied is in another cluster.
    pub(in crate::cause) is_remote: bool,
    /// The Secret that it should make, unless it is healthy. It may be empty.
    pub(in crate::cause) secret: Box<str>,
    pub(in crate::cause) release: Option<Release>,
}

/// What a HelmRelease has installed.
pub(in crate::cause) struct Release {
    pub(in crate::cause) namespace: String,
    /// What its workloads are marked with: its own `namespace/name`, or the name of the release.
    pub(in crate::cause) marks: [String; 2],
}

pub(in crate::cause) struct Lease {
    pub(in crate::cause) holder: Box<str>,
    pub(in crate::cause) manager: Box<str>,
    kinds: Box<str>,
    pub(in crate::cause) renewed: Option<i64>,
    duration: Option<i64>,
}

/// An entry of `metadata.managedFields`.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Write<'a> {
    manager: &'a str,
    time: Option<&'a str>,
    #[serde(borrow)]
    fields_v1: Part<'a>,
}

/// The last write to the top-level field with this key in `managedFields`.
fn last_write<'w>(writes: &'w [Write<'w>], key: &str) -> Option<&'w Write<'w>> {
    writes.iter().filter(|write| write.fields_v1.contains(key)).max_by_key(|write| write.time)
}

impl Custom {
    pub(super) fn read(
        id: &Id,
        view: &ObjectView<'_>,
        verdict: &Verdict,
        parts: &Parts<'_>,
        is_healthy: bool,
    ) -> (Self, Vec<Link>) {
        let writes: Vec<Write<'_>> = parts.metadata.managed_fields.read();
        let mut custom = Self {
            manager: last_write(&writes, "\"f:status\"").map_or("", |write| write.manager).into(),
            is_edited: view.generation() > Some(1),
            spec_written: last_write(&writes, "\"f:spec\"").and_then(|write| clock::seconds(write.time?)),
            is_untouched: verdict.reason() == Verdict::NO_STATUS
                || (verdict.is_stale() && view.observed_generation().is_some_and(|seen| seen <= 0)),
            ..Self::default()
        };
        let is_release = id.kind() == "HelmRelease";
        let says_nothing = view.conditions().next().is_none();
        if is_healthy && !says_nothing && !is_release && !may_lead_on(id, parts) {
            return (custom, Vec::new());
        }
        let (spec, status) = (parts.spec.value(), parts.status.value());
        custom.is_remote = is_remote(&spec);
        custom.secret = if is_healthy { Box::default() } else { secret_of(id, &spec).into() };
        custom.release = (is_release && !custom.is_remote).then(|| Release::read(id, &spec, &status));
        let mut links = links::by_shape(id, &spec, &status);
        if custom.is_remote {
            links.retain(|link| link.role != links::Role::Applies);
        }
        (custom, links)
    }
}

/// The links of a built-in kind that has no reader of its own.
pub(super) fn built_in_links(id: &Id, parts: &Parts<'_>, is_healthy: bool) -> Vec<Link> {
    if is_healthy && !may_lead_on(id, parts) {
        return Vec::new();
    }
    let spec = match parts.spec.json() {
        "" => json!({"webhooks": parts.webhooks.value()}),
        _ => parts.spec.value(),
    };
    links::by_shape(id, &spec, &parts.status.value())
}

/// Whether the object may send traffic or have an inventory, of which a healthy status says nothing.
fn may_lead_on(id: &Id, Parts { spec, status, .. }: &Parts<'_>) -> bool {
    links::is_router(id)
        || spec.contains("\"backendRef")
        || status.contains("\"inventory\"")
        || status.contains("\"resources\"")
}

/// By Flux's `kubeConfig`, or Argo CD's `destination`.
fn is_remote(spec: &Value) -> bool {
    let (server, name) = (text(&spec["destination"]["server"]), text(&spec["destination"]["name"]));
    let is_here = match server {
        "" => matches!(name, "" | "in-cluster"),
        server => server.starts_with("https://kubernetes.default"),
    };
    spec["kubeConfig"].is_object() || !is_here
}

fn secret_of<'a>(id: &'a Id, spec: &'a Value) -> &'a str {
    let is_about_secrets = id.kind().ends_with("Secret");
    let named = [&spec["writeConnectionSecretToRef"]["name"], &spec["secretName"]];
    let targets = [&spec["target"]["name"], &spec["destination"]["name"]];
    let mut names = named.into_iter().chain(targets.into_iter().filter(|_| is_about_secrets));
    names.find_map(Value::as_str).unwrap_or(if is_about_secrets { id.name() } else { "" })
}

impl Release {
    fn read(id: &Id, spec: &Value, status: &Value) -> Self {
        let target = spec["targetNamespace"].as_str();
        let by_default =
            target.map_or_else(|| id.name().to_owned(), |target| format!("{target}-{}", id.name()));
        let name = status["history"][0]["name"].as_str().or(spec["releaseName"].as_str());
        Self {
            namespace: target.unwrap_or(id.namespace()).to_owned(),
            marks: [format!("{}/{}", id.namespace(), id.name()), name.map_or(by_default, str::to_owned)],
        }
    }
}

impl Lease {
    pub(super) fn read(Parts { metadata, spec, .. }: &Parts<'_>) -> Self {
        let (spec, writes) = (spec.value(), metadata.managed_fields.read::<Vec<Write<'_>>>());
        Self {
            holder: text(&spec["holderIdentity"]).into(),
            manager: last_write(&writes, "\"f:spec\"").map_or("", |write| write.manager).into(),
            kinds: text(&metadata.annotations.at(&[KINDS_ANNOTATION])).into(),
            renewed: clock::seconds(text(&spec["renewTime"])),
            duration: spec["leaseDurationSeconds"].as_i64(),
        }
    }

    /// Whether its holder says that it reconciles the kind of `id`.
    pub(in crate::cause) fn is_for(&self, id: &Id) -> bool {
        self.kinds.split(',').any(|kind| kind.trim().split_once('.') == Some((id.kind(), id.group())))
    }

    pub(in crate::cause) fn names_its_kinds(&self) -> bool {
        !self.kinds.is_empty()
    }

    /// When it runs out. One that was given up has done so.
    pub(in crate::cause) fn end(&self) -> Option<i64> {
        match &*self.holder {
            "" => self.renewed.or(self.duration.map(|_| 0)),
            _ => Some(self.renewed?.saturating_add(self.duration?)),
        }
    }
}
