//! The kinds that a cluster serves, and the words that name them.

use std::{collections::HashSet, fmt, rc::Rc};

use futures::future::{join_all, try_join};
use kube::core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2;
use kube_conditions::health::ObjectView;
use serde_json::{Value, json};

use super::{Cluster, RequestError};
use crate::json::{items, text};

/// One kind at one version.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
    has_status_subresource: bool,
    singular: String,
    short_names: Vec<String>,
    categories: Vec<String>,
    verbs: Vec<String>,
}

impl Resource {
    pub(crate) fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    pub(crate) fn is_crd(&self) -> bool {
        self.group == "apiextensions.k8s.io" && self.kind == "CustomResourceDefinition"
    }

    /// As much of its CRD as discovery tells.
    pub(super) fn as_crd(&self) -> ObjectView<'static> {
        let subresources = self.has_status_subresource.then(|| json!({"status": {}}));
        let versions = [json!({"name": self.version, "subresources": subresources})];
        ObjectView::of(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "spec": {"group": self.group, "names": {"kind": self.kind}, "versions": versions},
        }))
    }

    fn is_named(&self, name: &str) -> bool {
        self.plural == name || self.singular == name || self.kind.eq_ignore_ascii_case(name)
    }

    /// Whether `qualifier` is this kind's `GROUP` or `VERSION.GROUP`.
    fn is_in(&self, qualifier: &str) -> bool {
        self.group == qualifier || qualifier.split_once('.') == Some((&self.version, &self.group))
    }
}

/// As RBAC rules and the names of CRDs spell it: `deployments.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plural)?;
        if self.group.is_empty() { Ok(()) } else { write!(f, ".{}", self.group) }
    }
}

#[derive(Default)]
pub(crate) struct Discovery {
    /// In the server's order of preference, of groups and then of versions.
    resources: Vec<Rc<Resource>>,
    /// The `GROUP/VERSION`s that don't answer.
    pub(crate) down: Vec<String>,
}

impl Cluster {
    /// The answers are read as plain JSON: each extension server writes its own part, some with `null` for a list,
    /// and a strict type would lose every group to the oddity of one.
    pub(crate) async fn discover(&self) -> Result<Discovery, RequestError> {
        let (core, named) = try_join(self.index("/api"), self.index("/apis")).await?;
        let mut discovery = Discovery::default();
        for root in [core, named] {
            items(&root["items"]).for_each(|group| discovery.add_aggregated(group));

            // A server that doesn't aggregate only names its versions.
            let versions = items(&root["groups"]).flat_map(|group| items(&group["versions"]));
            let versions = items(&root["versions"]).chain(versions.map(|version| &version["groupVersion"]));
            let versions: Vec<_> = versions.filter_map(Value::as_str).collect();
            let lists =
                join_all(versions.iter().map(async |version| self.index(&api_root(version)).await)).await;
            for (version, list) in versions.into_iter().zip(lists) {
                match list {
                    Ok(list) => discovery.add_list(version, &list),
                    Err(_) => discovery.down.push(version.to_owned()),
                }
            }
        }
        Ok(discovery)
    }

    async fn index(&self, path: &str) -> Result<Value, RequestError> {
        let request = http::Request::get(path).header(http::header::ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2);
        let request = request.body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
        self.send(format!("reach the cluster at {}", self.server), request).await
    }
}

pub(super) fn api_root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// The group and the version of an `apiVersion`.
pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

fn texts(list: &Value) -> Vec<String> {
    items(list).map(|it| text(it).to_owned()).collect()
}

impl Discovery {
    fn add_aggregated(&mut self, found: &Value) {
        let group = text(&found["metadata"]["name"]).to_owned();
        for served in items(&found["versions"]) {
            let version = text(&served["version"]).to_owned();
            if served["freshness"] == "Stale" {
                self.down.push(format!("{group}/{version}"));
                continue;
            }
            for resource in items(&served["resources"]) {
                self.add(Resource {
                    group: group.clone(),
                    version: version.clone(),
                    kind: text(&resource["responseKind"]["kind"]).to_owned(),
                    plural: text(&resource["resource"]).to_owned(),
                    namespaced: resource["scope"] == "Namespaced",
                    has_status_subresource: items(&resource["subresources"])
                        .any(|s| s["subresource"] == "status"),
                    singular: text(&resource["singularResource"]).to_owned(),
                    short_names: texts(&resource["shortNames"]),
                    categories: texts(&resource["categories"]),
                    verbs: texts(&resource["verbs"]),
                });
            }
        }
    }

    fn add_list(&mut self, api_version: &str, list: &Value) {
        let (group, version) = split_api_version(api_version);
        let names: HashSet<_> = items(&list["resources"]).map(|resource| text(&resource["name"])).collect();
        for resource in items(&list["resources"]) {
            let plural = text(&resource["name"]).to_owned();
            self.add(Resource {
                group: group.to_owned(),
                version: version.to_owned(),
                kind: text(&resource["kind"]).to_owned(),
                namespaced: resource["namespaced"] == true,
                has_status_subresource: names.contains(&*format!("{plural}/status")),
                plural,
                singular: text(&resource["singularName"]).to_owned(),
                short_names: texts(&resource["shortNames"]),
                categories: texts(&resource["categories"]),
                verbs: texts(&resource["verbs"]),
            });
        }
    }

    /// Leaves out subresources, and the entry with no kind that stands in for one's missing parent.
    fn add(&mut self, resource: Resource) {
        if !resource.kind.is_empty() && !resource.plural.is_empty() && !resource.plural.contains('/') {
            self.resources.push(Rc::new(resource));
        }
    }

    /// Every kind that can be listed, once, at its preferred version.
    pub(crate) fn listable(&self) -> impl Iterator<Item = &Rc<Resource>> {
        let mut seen = HashSet::new();
        self.resources.iter().filter(move |resource| {
            // The first is another view of the core group's events. The second is deprecated, and is not stored.
            let redundant = matches!(
                (&*resource.group, &*resource.plural),
                ("events.k8s.io", "events") | ("", "componentstatuses")
            );
            !redundant
                && resource.verbs.iter().any(|verb| verb == "list")
                && seen.insert(resource.to_string())
        })
    }

    pub(crate) fn category(&self, word: &str) -> Vec<Rc<Resource>> {
        self.listable().filter(|resource| resource.categories.iter().any(|c| c == word)).cloned().collect()
    }

    /// The kind that kubectl would take `word` for: `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`.
    pub(crate) fn by_word(&self, word: &str) -> Option<Rc<Resource>> {
        let word = word.to_ascii_lowercase();
        let (name, qualifier) =
            word.split_once('.').map_or((&*word, None), |(name, rest)| (name, Some(rest)));
        let find = |in_group: &dyn Fn(&Resource) -> bool| {
            let mut candidates = self.resources.iter().filter(|resource| in_group(resource));
            let by_name = candidates.clone().find(|resource| resource.is_named(name));
            by_name
                .or_else(|| candidates.find(|resource| resource.short_names.iter().any(|s| s == name)))
                .cloned()
        };
        find(&|resource| qualifier.is_none_or(|qualifier| resource.is_in(qualifier)))
            .or_else(|| find(&|resource| qualifier.is_some_and(|prefix| resource.group.starts_with(prefix))))
    }

    /// The kind of a manifest, at its own version if that is served.
    pub(crate) fn by_kind(&self, api_version: &str, kind: &str) -> Option<Rc<Resource>> {
        let (group, version) = split_api_version(api_version);
        let mut candidates = self.resources.iter().filter(|r| r.group == group && r.kind == kind);
        candidates.clone().find(|resource| resource.version == version).or_else(|| candidates.next()).cloned()
    }

    pub(crate) fn is_down(&self, group: &str) -> bool {
        self.down.iter().any(|api_version| split_api_version(api_version).0 == group)
    }
}
