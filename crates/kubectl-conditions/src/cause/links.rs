//! The objects that an object names. References are known by their shape, whatever the API group.

use serde::Serialize;
use serde_json::Value;

use super::{Id, items, text, words::is_name};

/// What one object is to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    /// The target has an owner reference to it.
    Owns,
    /// It has applied the target, and lists that in its status.
    Applies,
    /// Its spec names the target, with a kind.
    Needs,
    /// It may need the target: the reference is in its status, or the kind is a guess from the field's name.
    Mentions,
    /// It sends traffic to the target, a Service.
    Routes,
    /// Its selector matches the target's labels.
    Selects,
    /// It is a Pod on the target.
    RunsOn,
    /// It is being deleted, and waits for the target to go.
    Awaits,
    /// It is a Secret that doesn't exist, and the target should make it.
    MadeBy,
    /// The target is the Lease of its operator, or what should hold that Lease.
    ReconciledBy,
}

#[derive(Clone, Debug)]
pub(super) struct Link {
    pub(super) role: Role,
    /// Has the namespace of the referrer unless it gives another, also where the kind has no namespaces.
    pub(super) to: Id,
    /// The number or name of the port that traffic goes to. It may be empty.
    pub(super) port: Box<str>,
}

impl Link {
    /// `None` if the name is empty.
    pub(super) fn named(
        role: Role,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Option<Self> {
        let to = Id::new(api_version, kind, namespace, name, "");
        (!name.is_empty() && !kind.is_empty()).then(|| Self { role, to, port: Box::default() })
    }
}

/// Whether objects of this kind send traffic to the Services that they name.
pub(super) fn is_router(id: &Id) -> bool {
    let kind = id.kind();
    ["Route", "Ingress", "Proxy"].iter().any(|word| kind.contains(word))
        || kind.ends_with("WebhookConfiguration")
        || kind == "APIService"
}

/// The links in the `spec` and `status` of the object `id`.
pub(super) fn by_shape(id: &Id, spec: &Value, status: &Value) -> Vec<Link> {
    let mut scan = Scan { from: id, is_router: is_router(id), links: Vec::new() };
    scan.value(spec, Role::Needs);
    scan.value(status, Role::Mentions);
    scan.peers(&spec["dependsOn"]);
    scan.inventory(status);
    scan.paths(status);
    scan.certificates(spec);
    scan.links
}

struct Scan<'a> {
    from: &'a Id,
    is_router: bool,
    links: Vec<Link>,
}

impl<'a> Scan<'a> {
    /// Recursion is safe: serde_json reads nothing deeper than 128 levels.
    fn value(&mut self, value: &Value, role: Role) {
        for (key, member) in value.as_object().into_iter().flatten() {
            for entry in member.as_array().map_or(std::slice::from_ref(member), Vec::as_slice) {
                self.member(key, entry, role);
                self.value(entry, role);
            }
        }
    }

    fn member(&mut self, key: &str, entry: &Value, role: Role) {
        let stem =
            ["Ref", "Refs", "Reference", "References"].iter().find_map(|suffix| key.strip_suffix(suffix));
        let is_backend = matches!(key, "backendRef" | "backendRefs")
            || (self.is_router && matches!(key, "service" | "services" | "to" | "alternateBackends"));
        match (stem, entry["kind"].as_str()) {
            // A `claimRef` points back at the object that this one serves.
            _ if entry["optional"] == true || entry["weight"] == 0 || key == "claimRef" => {}
            (_, None | Some("Service")) if is_backend && role == Role::Needs => self.backend(entry),
            (Some(_), Some(kind)) => self.reference(role, kind, entry),
            (None, Some(kind)) if is_backend || matches!(key, "ref" | "refs" | "dependsOn") => {
                self.reference(role, kind, entry)
            }
            (Some(stem), None) => self.reference(Role::Mentions, &kind_from(stem), entry),
            (None, _) if key.ends_with("ClassName") => {
                let kind = kind_from(key.trim_end_matches("Name"));
                self.links.extend(Link::named(role, "", &kind, "", text(entry)));
            }
            (None, _) => {}
        }
    }

    fn reference(&mut self, role: Role, kind: &str, entry: &Value) {
        let group = entry["apiGroup"].as_str().or(entry["group"].as_str());
        let api_version = match (text(&entry["apiVersion"]), group) {
            ("", Some("" | "core")) => "v1".to_owned(),
            ("", Some(group)) => format!("{group}/{}", text(&entry["version"])),
            ("", None) if matches!(kind, "Secret" | "ConfigMap" | "Service") => "v1".to_owned(),
            (api_version, _) => api_version.to_owned(),
        };
        self.links.extend(Link::named(
            role,
            &api_version,
            kind,
            self.namespace_of(entry),
            text(&entry["name"]),
        ));
    }

    fn backend(&mut self, entry: &Value) {
        // The Service of another group, such as Knative's, is no Service of ours.
        if !matches!(text(&entry["group"]), "" | "core") {
            return self.reference(Role::Needs, "Service", entry);
        }
        let port = &entry["port"];
        let port = [port, &port["number"], &port["name"]].into_iter().find_map(port_text).unwrap_or_default();
        // The backend is an action that an annotation describes.
        if port == "use-annotation" {
            return;
        }
        let link = Link::named(Role::Routes, "v1", "Service", self.namespace_of(entry), text(&entry["name"]));
        self.links.extend(link.map(|link| Link { port: port.into(), ..link }));
    }

    /// An entry of `dependsOn` without a kind is of the object's own: `{name}`, `NAME` or `NAMESPACE/NAME`.
    fn peers(&mut self, depends_on: &Value) {
        for entry in items(depends_on).filter(|entry| entry["kind"].is_null()) {
            let (namespace, name) = match entry.as_str() {
                Some(path) => path.split_once('/').unwrap_or((self.from.namespace(), path)),
                None => (self.namespace_of(entry), text(&entry["name"])),
            };
            self.links.extend(Link::named(
                Role::Needs,
                self.from.api_version(),
                self.from.kind(),
                namespace,
                name,
            ));
        }
    }

    /// Ids of the form `NAMESPACE_NAME_GROUP_KIND`, and a plain list of `resources`.
    fn inventory(&mut self, status: &Value) {
        let inventory = &status["inventory"];
        for entry in items(&inventory["entries"]).chain(items(inventory)) {
            let parts = || {
                let (namespace, rest) = text(&entry["id"]).split_once('_')?;
                let (rest, kind) = rest.rsplit_once('_')?;
                let (name, group) = rest.rsplit_once('_')?;
                let api_version =
                    if group.is_empty() { "v1".into() } else { format!("{group}/{}", text(&entry["v"])) };
                // The colons in the name of a role are written as two underscores.
                Link::named(Role::Applies, &api_version, kind, namespace, &name.replace("__", ":"))
            };
            self.links.extend(parts());
        }
        for entry in items(&status["resources"]) {
            self.reference(Role::Applies, text(&entry["kind"]), entry);
        }
    }

    /// A field of the status that is named after a kind and holds `NAMESPACE/NAME`, as `helmChart` does.
    fn paths(&mut self, status: &Value) {
        for (key, value) in status.as_object().into_iter().flatten() {
            if let Some((namespace, name)) = text(value).split_once('/')
                && is_name(namespace)
                && is_name(name)
            {
                self.links.extend(Link::named(Role::Mentions, "", &kind_from(key), namespace, name));
            }
        }
    }

    /// The TLS Secrets of an Ingress.
    fn certificates(&mut self, spec: &Value) {
        for tls in items(&spec["tls"]).filter(|_| self.from.kind() == "Ingress") {
            let name = text(&tls["secretName"]);
            self.links.extend(Link::named(Role::Needs, "v1", "Secret", self.from.namespace(), name));
        }
    }

    fn namespace_of<'v>(&self, entry: &'v Value) -> &'v str
    where
        'a: 'v,
    {
        entry["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(self.from.namespace())
    }
}

/// A port's number or name.
pub(super) fn port_text(port: &Value) -> Option<String> {
    port.as_u64().map(|number| number.to_string()).or(port.as_str().map(str::to_owned))
}

/// The kind that a field is named after: `providerConfig` is `ProviderConfig`, and `passwordSecretKey` a `Secret`.
fn kind_from(stem: &str) -> String {
    let mut kind = stem.trim_end_matches("Key").to_owned();
    if let Some(initial) = kind.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    ["Secret", "ConfigMap"].into_iter().find(|known| kind.ends_with(known)).map_or(kind, str::to_owned)
}
